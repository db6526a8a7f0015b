/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stand-in's memory. A device address is reserved but inaccessible, so host code that touches
 * it faults. Its bytes lie on the heap, where AddressSanitizer checks the kernels' bounds.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "driver.h"

#define ON_DEVICE (MEMORY_DEVICE | MEMORY_POOLED)

struct allocation {
	LIST_ENTRY(allocation) link;
	CUcontext context;
	enum memory_kind kind;
	uint64_t address;
	size_t size;
	char *bytes;
	unsigned long long id;
	unsigned int sync_memops;
};

static LIST_HEAD(, allocation) allocations;

static struct allocation *allocation_at(uint64_t address)
{
	struct allocation *found;

	LIST_FOREACH(found, &allocations, link)
		if (address - found->address < found->size)
			break;
	return found;
}

void *memory_find(CUcontext context, uint64_t address, size_t len, unsigned int kinds)
{
	struct allocation *found = allocation_at(address);

	if (!found || !(found->kind & kinds) || address + len > found->address + found->size ||
	    (found->context != context && found->kind != MEMORY_MANAGED))
		return NULL;
	return found->bytes + (address - found->address);
}

bool memory_copies_synchronously(CUcontext context, uint64_t address)
{
	struct allocation *found = allocation_at(address);

	return context->flags & CU_CTX_SYNC_MEMOPS || !(found->kind & ON_DEVICE) ||
	       found->sync_memops;
}

static CUresult allocate(CUdeviceptr *address, size_t size, enum memory_kind kind)
{
	static unsigned long long last_id;
	CUcontext context = current_context();
	struct allocation *new;
	void *range, *bytes;
	DRIVER_CALL(result, NEEDS_RESOURCES);

	if (result || !size)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	if (kind & ON_DEVICE && size > DEVICE_MEMORY - context->memory_used)
		return CUDA_ERROR_OUT_OF_MEMORY;
	new = malloc(sizeof(*new));
	bytes = range = mmap(NULL, size, kind & ON_DEVICE ? PROT_NONE : PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (!new || range == MAP_FAILED || (kind & ON_DEVICE && posix_memalign(&bytes, 256, size)))
		abort();
	/* Fresh memory is not zeroed. Both ends are enough to show that. */
	memset(bytes, 0xa5, MIN(size, 1 << 16));
	memset((char *)bytes + size - MIN(size, 1 << 16), 0xa5, MIN(size, 1 << 16));

	*address = (uintptr_t)range;
	*new = (struct allocation){ .context = context,
				    .kind = kind,
				    .address = *address,
				    .size = size,
				    .bytes = bytes,
				    .id = ++last_id };
	LIST_INSERT_HEAD(&allocations, new, link);
	context->memory_used += kind & ON_DEVICE ? size : 0;
	standin.bytes_allocated += size;
	return CUDA_SUCCESS;
}

static void release(struct allocation *old)
{
	if (old->kind & ON_DEVICE) {
		old->context->memory_used -= old->size;
		free(old->bytes);
	}
	standin.bytes_allocated -= old->size;
	munmap((void *)old->address, old->size);
	LIST_REMOVE(old, link);
	free(old);
}

void context_drop_memory(CUcontext context)
{
	for (struct allocation *old = LIST_FIRST(&allocations), *next; old; old = next) {
		next = LIST_NEXT(old, link);
		if (old->context == context)
			release(old);
	}
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
	return allocate(address, size, MEMORY_DEVICE);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
	return allocate(address, size, MEMORY_POOLED);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned int flags)
{
	return allocate(address, size, MEMORY_MANAGED);
}

CUresult cuMemHostAlloc(void **host, size_t size, unsigned int flags)
{
	CUdeviceptr address;
	CUresult result = allocate(&address, size, MEMORY_PINNED);

	if (!result)
		*host = (void *)address;
	return result;
}

/* Waits for running kernels, as the real driver does. */
CUresult cuMemFree(CUdeviceptr address)
{
	struct allocation *old;
	DRIVER_CALL(result, NEEDS_CONTEXT);

	if (result)
		return result;
	old = allocation_at(address);
	if (!old || old->address != address)
		return CUDA_ERROR_INVALID_VALUE;
	result = context_drain(old->context);
	release(old);
	return result;
}

CUresult cuMemFreeHost(void *host)
{
	return cuMemFree((uintptr_t)host);
}

CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute *attributes, void **values,
				CUdeviceptr address)
{
	static const struct allocation unknown = { .kind = 0 };
	const struct allocation *found;
	DRIVER_CALL(result, NEEDS_INIT);

	found = allocation_at(address);
	if (!found)
		found = &unknown;
	for (unsigned int i = 0; !result && i < count; i++) {
		unsigned int *word = values[i];

		switch (attributes[i]) {
		case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
			*word = found->kind == MEMORY_PINNED ? CU_MEMORYTYPE_HOST
				: found->kind		     ? CU_MEMORYTYPE_DEVICE
							     : 0;
			break;
		case CU_POINTER_ATTRIBUTE_IS_MANAGED:
			*word = found->kind == MEMORY_MANAGED;
			break;
		case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
			*word = found->sync_memops;
			break;
		case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
			*word = found->kind ? context_ordinal(found->context) : CU_DEVICE_INVALID;
			break;
		case CU_POINTER_ATTRIBUTE_CONTEXT:
			*(CUcontext *)values[i] =
				found->kind == MEMORY_POOLED ? NULL : found->context;
			break;
		case CU_POINTER_ATTRIBUTE_BUFFER_ID:
			*(unsigned long long *)values[i] = found->id;
			break;
		default:
			result = CUDA_ERROR_NOT_SUPPORTED;
		}
	}
	return result;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
			       CUdeviceptr address)
{
	struct allocation *found;
	DRIVER_CALL(result, NEEDS_CONTEXT);

	if (result)
		return result;
	found = allocation_at(address);
	if (!found || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
		return CUDA_ERROR_INVALID_VALUE;
	if (found->kind == MEMORY_POOLED)
		return CUDA_ERROR_NOT_SUPPORTED;
	found->sync_memops = *(const unsigned int *)value;
	context_land_copies(found->context);
	return CUDA_SUCCESS;
}
