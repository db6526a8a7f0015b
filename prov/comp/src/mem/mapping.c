/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that comp shares with the application's kernels, and checking the addresses they give. */
#include "mem/mapping.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "mem/access.h"
#include "mem/context.h"

static int map(struct comp_mapping *mapping, size_t host_len, size_t device_len)
{
	int ret =
		COMP_CUDA(cuMemHostRegister, mapping->host, host_len, CU_MEMHOSTREGISTER_DEVICEMAP);

	if (ret)
		return ret;
	ret = COMP_CUDA(cuMemHostGetDevicePointer, (CUdeviceptr *)&mapping->host_on_device,
			mapping->host, 0);
	if (!ret)
		ret = COMP_CUDA(cuMemAlloc, (CUdeviceptr *)&mapping->on_device, device_len);
	if (ret)
		comp_cuda.cuMemHostUnregister(mapping->host);
	return ret;
}

int comp_mapping_open(struct comp_mapping *mapping, size_t host_len, size_t device_len)
{
	size_t page = sysconf(_SC_PAGESIZE);
	int ret = comp_device_current(&mapping->device);

	/* A later load would wait for the very kernel that needs our copies, and may block them. */
	if (!ret)
		ret = comp_kernels_settle(mapping->device);
	if (ret)
		return ret;
	host_len = roundup(host_len, page);
	mapping->host = aligned_alloc(page, host_len);
	if (!mapping->host)
		return -FI_ENOMEM;
	ret = map(mapping, host_len, device_len);
	if (ret)
		free(mapping->host);
	else
		mapping->device->mappings++;
	return ret;
}

/* The device's lock is not taken, since other endpoints need it to serve their own kernels. */
void comp_mapping_close(struct comp_mapping *mapping)
{
	CUcontext context = mapping->device->context;

	if (comp_device_is_alive(mapping->device) && !COMP_CUDA(cuCtxPushCurrent, context)) {
		comp_cuda.cuCtxSynchronize();
		comp_cuda.cuMemFree((CUdeviceptr)mapping->on_device);
		comp_cuda.cuMemHostUnregister(mapping->host);
		comp_cuda.cuCtxPopCurrent(&context);
	}
	mapping->device->mappings--;
	free(mapping->host);
}

/* A reserved range may have holes, and each of its mappings has grants of its own. */
static bool is_granted(const struct comp_mapping *mapping, const char *ptr, size_t len,
		       bool writable)
{
	CUmemAccess_flags needed =
		writable ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_READ;
	struct comp_device *device, *entered;
	const char *end = ptr + len;
	CUdeviceptr base;
	CUdevice ordinal;
	size_t size;

	if (comp_device_of(ptr, &device))
		return false;
	entered = device ? device : mapping->device;
	if (comp_device_enter(entered))
		return false;
	while (ptr < end && !comp_cuda.cuCtxGetDevice(&ordinal) &&
	       !comp_cuda.cuMemGetAddressRange(&base, &size, (CUdeviceptr)ptr) &&
	       (device ? (comp_access_of(ptr, NULL, ordinal) & needed) == needed
		       : comp_cpu_can_read(ptr)))
		ptr = (const char *)base + size;
	comp_device_leave(entered);
	return ptr >= end;
}

bool comp_mapping_reaches(const struct comp_mapping *mapping, const void *ptr, size_t len,
			  bool writable)
{
	CUpointer_attribute attributes[] = {
		CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
		CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_CONTEXT,
		CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
	};
	CUdeviceptr address = (CUdeviceptr)ptr, start = 0;
	CUcontext context = NULL;
	CUmemoryPool pool = NULL;
	unsigned int type = 0;
	size_t size = 0;
	void *values[] = { &type, &start, &size, &context, &pool };

	if (comp_cuda.cuPointerGetAttributes(sizeof(values) / sizeof(*values), attributes, values,
					     address) ||
	    !type || len > size || address - start > size - len)
		return false;
	return context || pool || is_granted(mapping, ptr, len, writable);
}

bool comp_device_has_queue(const struct comp_device *device)
{
	return device->mappings;
}

int comp_device_ordinal_for_p2p(const void *ptr)
{
	CUpointer_attribute attributes[] = { CU_POINTER_ATTRIBUTE_IS_MANAGED,
					     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL };
	unsigned int managed = 0;
	int ordinal = -1;
	void *values[] = { &managed, &ordinal };

	comp_cuda.cuPointerGetAttributes(2, attributes, values, (CUdeviceptr)ptr);
	return managed || ordinal < 0 ? -FI_EOPNOTSUPP : ordinal;
}
