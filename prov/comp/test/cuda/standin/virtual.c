/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stand-in's virtual memory management. A reserved range has no memory until some is mapped,
 * and nobody may touch that until access is granted. One handle mapped twice is not modelled.
 */
#include <string.h>

#include "allocation.h"

#define GRANULARITY ((size_t)1 << 16)
#define HANDLES_MAX 1024

static LIST_HEAD(, reservation) reservations;
/* A handle is an index of this. Its bytes belong to the range that it is mapped in. */
static CUmemLocation locations[HANDLES_MAX];
static size_t handle_count;

const struct reservation *reservation_at(uint64_t address)
{
	const struct reservation *found;

	LIST_FOREACH(found, &reservations, link)
		if (address - found->address < found->size)
			break;
	return found;
}

static struct allocation *mapping_at(uint64_t address)
{
	struct allocation *found = allocation_at(address);

	return found && found->kind == MEMORY_MAPPED ? found : NULL;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
				       CUmemAllocationGranularity_flags option)
{
	*granularity = GRANULARITY;
	return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wish,
			     unsigned long long flags)
{
	struct reservation *new;
	DRIVER_CALL(result, NEEDS_INIT);

	if (result || size % GRANULARITY)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	new = need(malloc(sizeof(*new)));
	new->size = size;
	new->bytes =
		need(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	*address = new->address = (uintptr_t)device_view(new->bytes, size);
	LIST_INSERT_HEAD(&reservations, new, link);
	return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
		     const CUmemAllocationProp *properties, unsigned long long flags)
{
	DRIVER_CALL(result, NEEDS_INIT);

	if (result || handle_count == HANDLES_MAX)
		return result ? result : CUDA_ERROR_OUT_OF_MEMORY;
	locations[handle_count] = properties->location;
	*handle = handle_count++;
	return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
		  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
	const struct reservation *range;
	struct allocation *new;
	DRIVER_CALL(result, NEEDS_INIT);

	range = reservation_at(address);
	if (result || !range || range != reservation_at(address + size - 1) || size % GRANULARITY ||
	    allocation_at(address) || handle >= handle_count)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	new = allocation_new((void *)address, range->bytes + (address - range->address), size,
			     MEMORY_MAPPED);
	new->context = NULL;
	new->reservation = range;
	new->location = locations[handle];
	return CUDA_SUCCESS;
}

static CUresult grant(struct allocation *mapping, const CUmemAccessDesc *access)
{
	if (access->location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
		mapping->access[access->location.id] = access->flags;
		return CUDA_SUCCESS;
	}
	if (mapping->location.type == CU_MEM_LOCATION_TYPE_DEVICE)
		return CUDA_ERROR_NOT_SUPPORTED;
	mapping->host_access = true;
	mprotect((void *)mapping->address, mapping->size, PROT_READ | PROT_WRITE);
	return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *accesses,
			size_t count)
{
	DRIVER_CALL(result, NEEDS_INIT);

	for (CUdeviceptr end = address + size; !result && address < end;) {
		struct allocation *mapping = mapping_at(address);

		if (!mapping)
			return CUDA_ERROR_INVALID_VALUE;
		for (size_t i = 0; !result && i < count; i++)
			result = grant(mapping, &accesses[i]);
		address += mapping->size;
	}
	return result;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location,
			CUdeviceptr address)
{
	const struct allocation *mapping;
	DRIVER_CALL(result, NEEDS_INIT);

	mapping = mapping_at(address);
	if (result || !mapping || location->type != CU_MEM_LOCATION_TYPE_DEVICE)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	if (location->id < 0 || location->id >= DEVICE_COUNT)
		return CUDA_ERROR_INVALID_DEVICE;
	*flags = mapping->access[location->id];
	return CUDA_SUCCESS;
}

/* Any handle with the same properties serves, since handles hold nothing else. */
CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
	const struct allocation *mapping;
	DRIVER_CALL(result, NEEDS_INIT);

	mapping = mapping_at((uintptr_t)address);
	if (result || !mapping)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	for (*handle = 0; memcmp(&locations[*handle], &mapping->location, sizeof(*locations)) != 0;)
		++*handle;
	return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
						CUmemGenericAllocationHandle handle)
{
	DRIVER_CALL(result, NEEDS_INIT);

	if (result || handle >= handle_count)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	*properties = (CUmemAllocationProp){ .type = CU_MEM_ALLOCATION_TYPE_PINNED,
					     .location = locations[handle] };
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
	DRIVER_CALL(result, NEEDS_INIT);

	return result || handle < handle_count ? result : CUDA_ERROR_INVALID_VALUE;
}
