/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stand-in's memory. A device address is reserved but inaccessible, so host code that touches
 * it faults. Its bytes have a second address, at which AddressSanitizer checks the kernels' bounds.
 */
#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "allocation.h"

#define ON_DEVICE (MEMORY_DEVICE | MEMORY_POOLED)
/* On each side of a device allocation. A multiple of any page size. */
#define MARGIN ((size_t)1 << 16)

struct allocation_list allocations;

struct allocation *allocation_at(uint64_t address)
{
	struct allocation *found;

	LIST_FOREACH(found, &allocations, link)
		if (address - found->address < found->size)
			break;
	return found;
}

static bool may_use(const struct allocation *found, CUcontext context)
{
	if (found->kind == MEMORY_MAPPED)
		return found->access[context_ordinal(context)];
	return found->context == context || found->kind == MEMORY_MANAGED;
}

/* Only mappings of one reserved range continue each other. */
void *memory_find(CUcontext context, uint64_t address, size_t len, unsigned int kinds)
{
	const struct allocation *first = allocation_at(address), *found = first;

	while (found && found->kind & kinds && found->reservation == first->reservation &&
	       may_use(found, context)) {
		if (address + len <= found->address + found->size)
			return first->bytes + (address - first->address);
		found = found->reservation ? allocation_at(found->address + found->size) : NULL;
	}
	return NULL;
}

bool memory_copies_synchronously(CUcontext context, uint64_t address)
{
	struct allocation *found = allocation_at(address);

	return context->flags & CU_CTX_SYNC_MEMOPS ||
	       !(found->kind & (ON_DEVICE | MEMORY_MAPPED)) || found->sync_memops;
}

void context_expose_memory(CUcontext context, bool exposed)
{
	struct allocation *found;

	LIST_FOREACH(found, &allocations, link) {
		if (found->kind & (ON_DEVICE | MEMORY_MAPPED) && may_use(found, context) &&
		    !found->host_access)
			mprotect((void *)found->address, found->size,
				 exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
	}
}

static void *map(size_t size, int sharing)
{
	return need(mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0));
}

struct allocation *allocation_new(void *range, void *bytes, size_t size, enum memory_kind kind)
{
	struct allocation *new = need(malloc(sizeof(*new)));

	*new = (struct allocation){ .context = current_context(),
				    .kind = kind,
				    .address = (uintptr_t)range,
				    .size = size,
				    .bytes = bytes,
				    .id = ++standin.last_buffer_id };
	LIST_INSERT_HEAD(&allocations, new, link);
	return new;
}

static CUresult allocate(CUdeviceptr *address, size_t size, enum memory_kind kind)
{
	CUcontext context = current_context();
	char *range, *bytes;
	DRIVER_CALL(result, NEEDS_RESOURCES);

	if (result || !size)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	if (kind & ON_DEVICE && size > DEVICE_MEMORY - context->memory_used)
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (kind & ON_DEVICE) {
		bytes = (char *)map(size + 2 * MARGIN, MAP_SHARED) + MARGIN;
		range = device_view(bytes, size);
		context->memory_used += size;
		ASAN_POISON_MEMORY_REGION(bytes - MARGIN, MARGIN);
		ASAN_POISON_MEMORY_REGION(bytes + size, MARGIN);
	} else {
		bytes = range = map(size, MAP_PRIVATE);
	}
	/* Fresh memory is not zeroed. Both ends are enough to show that. */
	memset(bytes, 0xa5, MIN(size, 1 << 16));
	memset(bytes + size - MIN(size, 1 << 16), 0xa5, MIN(size, 1 << 16));
	standin.bytes_allocated += size;
	*address = allocation_new(range, bytes, size, kind)->address;
	return CUDA_SUCCESS;
}

void allocation_free(struct allocation *old)
{
	if (old->fd)
		close(old->fd);
	if (old->opens) {
		munmap(old->bytes, old->size);
		standin.ipc_mappings--;
	} else if (old->kind & ON_DEVICE) {
		old->context->memory_used -= old->size;
		ASAN_UNPOISON_MEMORY_REGION(old->bytes - MARGIN, MARGIN);
		ASAN_UNPOISON_MEMORY_REGION(old->bytes + old->size, MARGIN);
		munmap(old->bytes - MARGIN, old->size + 2 * MARGIN);
	}
	standin.bytes_allocated -= old->opens ? 0 : old->size;
	if (!old->registered)
		munmap((void *)old->address, old->size);
	LIST_REMOVE(old, link);
	free(old);
}

void context_drop_memory(CUcontext context)
{
	for (struct allocation *old = LIST_FIRST(&allocations), *next; old; old = next) {
		next = LIST_NEXT(old, link);
		if (old->context == context)
			allocation_free(old);
	}
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
	return standin.device_is_full ? CUDA_ERROR_OUT_OF_MEMORY
				      : allocate(address, size, MEMORY_DEVICE);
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
	if (!old || old->address != address || old->opens || !old->context)
		return CUDA_ERROR_INVALID_VALUE;
	result = context_drain(old->context);
	allocation_free(old);
	return result;
}

CUresult cuMemFreeHost(void *host)
{
	return cuMemFree((uintptr_t)host);
}

CUresult cuMemHostRegister(void *host, size_t size, unsigned int flags)
{
	DRIVER_CALL(result, NEEDS_RESOURCES);

	if (result)
		return result;
	allocation_new(host, host, size, MEMORY_PINNED)->registered = true;
	standin.bytes_allocated += size;
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *host)
{
	return cuMemFree((uintptr_t)host);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned int flags)
{
	DRIVER_CALL(result, NEEDS_RESOURCES);

	*address = (uintptr_t)memory_find(current_context(), (uintptr_t)host, 1, MEMORY_PINNED);
	return result || *address ? result : CUDA_ERROR_INVALID_VALUE;
}

static unsigned int memory_type(const struct allocation *found)
{
	if (found->kind == MEMORY_PINNED ||
	    (found->kind == MEMORY_MAPPED && found->location.type != CU_MEM_LOCATION_TYPE_DEVICE))
		return CU_MEMORYTYPE_HOST;
	return found->kind ? CU_MEMORYTYPE_DEVICE : 0;
}

/* The documentation does not say which device host memory counts as. */
static int ordinal_of(const struct allocation *found)
{
	if (found->kind == MEMORY_MAPPED)
		return memory_type(found) == CU_MEMORYTYPE_DEVICE ? found->location.id : 0;
	return found->kind ? context_ordinal(found->context) : CU_DEVICE_INVALID;
}

static CUresult get_attribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
	static const struct allocation unknown = { .kind = 0 };
	const struct reservation *reserved = reservation_at(address);
	const struct allocation *found = allocation_at(address);
	unsigned int *word = value;

	if (!found)
		found = &unknown;
	switch (attribute) {
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		*word = memory_type(found);
		break;
	case CU_POINTER_ATTRIBUTE_IS_MANAGED:
		*word = found->kind == MEMORY_MANAGED;
		break;
	case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
		*word = found->kind == MEMORY_DEVICE && !found->opens;
		break;
	case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
		*word = found->sync_memops;
		break;
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		*word = ordinal_of(found);
		break;
	case CU_POINTER_ATTRIBUTE_CONTEXT:
		*(CUcontext *)value = found->kind == MEMORY_POOLED ? NULL : found->context;
		break;
	/* Each device has one pool, and its context serves as the handle. */
	case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
		*(void **)value = found->kind == MEMORY_POOLED ? found->context : NULL;
		break;
	case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		*(CUdeviceptr *)value = reserved ? reserved->address : found->address;
		break;
	case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		*(size_t *)value = reserved ? reserved->size : found->size;
		break;
	case CU_POINTER_ATTRIBUTE_BUFFER_ID:
		*(unsigned long long *)value = found->id;
		break;
	default:
		return CUDA_ERROR_NOT_SUPPORTED;
	}
	return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute *attributes, void **values,
				CUdeviceptr address)
{
	DRIVER_CALL(result, NEEDS_INIT);

	if (!result && standin.queries_see_faults)
		result = any_fault();
	for (unsigned int i = 0; !result && i < count; i++)
		result = get_attribute(values[i], attributes[i], address);
	return result;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
	DRIVER_CALL(result, NEEDS_INIT);

	if (result || !allocation_at(address))
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	return get_attribute(value, attribute, address);
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
	const struct allocation *found;
	DRIVER_CALL(result, NEEDS_CONTEXT);

	found = allocation_at(address);
	if (result || !found)
		return result ? result : CUDA_ERROR_NOT_FOUND;
	if (base)
		*base = found->address;
	if (size)
		*size = found->size;
	return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags *flags, CUmemoryPool pool, CUmemLocation *location)
{
	DRIVER_CALL(result, NEEDS_INIT);

	if (result || !pool)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	*flags = location->id == context_ordinal((CUcontext)pool)
			 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
			 : CU_MEM_ACCESS_FLAGS_PROT_NONE;
	return CUDA_SUCCESS;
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
	if (found->kind & (MEMORY_POOLED | MEMORY_MAPPED))
		return CUDA_ERROR_NOT_SUPPORTED;
	found->sync_memops = *(const unsigned int *)value;
	context_land_copies(found->context);
	return CUDA_SUCCESS;
}

void *standin_peek(uint64_t address, size_t len, unsigned long long *id)
{
	const struct allocation *found;
	DRIVER_CALL(result, NEEDS_INIT);

	found = allocation_at(address);
	if (result || !found)
		return NULL;
	*id = found->id;
	return memory_find(found->context, address, len, MEMORY_DEVICE);
}

bool memory_is_imported(uint64_t address)
{
	const struct allocation *found = allocation_at(address);

	return found && found->opens;
}

bool memory_is_known(uint64_t address)
{
	return allocation_at(address) || reservation_at(address);
}
