/* SPDX-License-Identifier: BSD-2-Clause */
/* Who may touch a piece of memory: the CPU, which devices, and whether others can map it. */
#include "mem/access.h"

#include <errno.h>
#include <linux/futex.h>
#include <rdma/fi_errno.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"

/* Requeueing no waiters only loads the word. It needs no descriptor, and no sandbox forbids it. */
bool comp_cpu_can_read(const void *ptr)
{
	uintptr_t word = (uintptr_t)ptr & -sizeof(uint32_t);

	return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL, word, 0) >= 0 ||
	       errno != EFAULT;
}

/* The driver keeps no grants for other memory without a context, such as a graph's. */
CUmemAccess_flags comp_access_of(const void *ptr, CUmemoryPool pool, int ordinal)
{
	CUmemLocation location = { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal };
	CUmemAccess_flags of_pool;
	unsigned long long of_mapping;

	if (pool && !comp_cuda.cuMemPoolGetAccess(&of_pool, pool, &location))
		return of_pool;
	if (!pool && !comp_cuda.cuMemGetAccess(&of_mapping, &location, (CUdeviceptr)ptr))
		return (CUmemAccess_flags)of_mapping;
	return CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

int comp_accessor_of(const void *ptr, CUmemoryPool pool, CUmemorytype type, int owner)
{
	int first = owner, count = 0, reader = -FI_EFAULT;

	if (type == CU_MEMORYTYPE_DEVICE &&
	    (pool || comp_access_of(ptr, NULL, owner) == CU_MEM_ACCESS_FLAGS_PROT_READWRITE))
		return owner;
	/* Any device but the caller's would need a new context. */
	if (comp_cuda.cuCtxGetDevice(&first))
		first = 0;
	comp_cuda.cuDeviceGetCount(&count);
	for (int i = 0; i < count; i++) {
		int ordinal = (first + i) % count;
		CUmemAccess_flags access = comp_access_of(ptr, pool, ordinal);

		if (access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
			return ordinal;
		if (access && reader < 0)
			reader = ordinal;
	}
	if (reader < 0)
		COMP_WARN("no device has access to the memory at %p; see cuMemSetAccess", ptr);
	return reader;
}

bool comp_allocation_at(const void *ptr, struct comp_allocation *allocation)
{
	CUpointer_attribute attributes[] = { CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
					     CU_POINTER_ATTRIBUTE_BUFFER_ID,
					     CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
					     CU_POINTER_ATTRIBUTE_RANGE_SIZE };
	unsigned int capable = 0;
	void *values[] = { &capable, &allocation->id, &allocation->base, &allocation->size };

	return !comp_cuda.cuPointerGetAttributes(sizeof(values) / sizeof(*values), attributes,
						 values, (CUdeviceptr)ptr) &&
	       capable;
}
