/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * CUDA IPC. Opening or closing a handle may wait for running kernels, and a copy within one device
 * may need room to run. So none of it is done while kernels may be waiting for comp's RMA queue.
 */
#include "mem/ipc.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/log.h"
#include "mem/access.h"
#include "mem/context.h"

_Static_assert(sizeof(CUipcMemHandle) == COMP_IPC_HANDLE_SIZE, "handles travel in packets");

/* An import in one context. */
struct comp_view {
	SLIST_ENTRY(comp_view) entry; /* in its import, and then in the device's unused ones */
	struct comp_device *device;
	CUdeviceptr base; /* 0 if it cannot be opened, which is slow to find out */
};

struct comp_import {
	struct comp_allocation allocation;
	CUipcMemHandle handle;
	bool own; /* a process cannot open its own handles, and need not */
	unsigned int refs;
	SLIST_HEAD(, comp_view) views;
};

bool comp_allocation_find(struct comp_device *device, const void *ptr, size_t len,
			  struct comp_allocation *allocation)
{
	struct comp_allocation found;

	if (device->mappings || !comp_allocation_at(ptr, &found) ||
	    len > found.base + found.size - (uintptr_t)ptr)
		return false;
	*allocation = found;
	return true;
}

bool comp_allocation_is_live(const struct comp_allocation *allocation)
{
	struct comp_allocation now;

	return comp_allocation_at((void *)allocation->base, &now) &&
	       !memcmp(&now, allocation, sizeof(now));
}

int comp_allocation_export(struct comp_device *device, const struct comp_allocation *allocation,
			   uint8_t handle[COMP_IPC_HANDLE_SIZE])
{
	int ret = comp_device_enter(device);

	if (ret)
		return ret;
	ret = COMP_CUDA(cuIpcGetMemHandle, (CUipcMemHandle *)handle, allocation->base);
	comp_device_leave(device);
	return ret;
}

struct comp_import *comp_import_new(const struct comp_allocation *allocation, const uint8_t *handle)
{
	struct comp_import *import = calloc(1, sizeof(*import));

	if (!import)
		return NULL;
	import->allocation = *allocation;
	import->own = !handle;
	import->refs = 1;
	if (handle)
		memcpy(&import->handle, handle, sizeof(import->handle));
	return import;
}

static void close_unused(struct comp_device *device)
{
	struct comp_view *view;

	while (!device->mappings && (view = SLIST_FIRST(&device->unused_views))) {
		SLIST_REMOVE_HEAD(&device->unused_views, entry);
		COMP_CUDA(cuIpcCloseMemHandle, view->base);
		free(view);
	}
}

/* A context that cannot be entered has lost its mappings. */
static void view_close(struct comp_view *view)
{
	struct comp_device *device = view->device;

	if (!view->base || comp_device_enter(device)) {
		free(view);
		return;
	}
	SLIST_INSERT_HEAD(&device->unused_views, view, entry);
	close_unused(device);
	comp_device_leave(device);
}

void comp_import_release(struct comp_import *import)
{
	struct comp_view *view;

	if (--import->refs)
		return;
	while ((view = SLIST_FIRST(&import->views))) {
		SLIST_REMOVE_HEAD(&import->views, entry);
		view_close(view);
	}
	free(import);
}

/* Returns NULL after a failure that may pass. */
static struct comp_view *view_open(struct comp_import *import, struct comp_device *device)
{
	struct comp_view *view = calloc(1, sizeof(*view));
	CUresult result;

	if (!view)
		return NULL;
	close_unused(device);
	result = comp_cuda.cuIpcOpenMemHandle(&view->base, import->handle,
					      CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
	if (comp_cuda_check(result, "cuIpcOpenMemHandle"))
		view->base = 0;
	else
		COMP_INFO("opened %zu bytes of a peer's device memory by CUDA IPC",
			  (size_t)import->allocation.size);
	/* What was at the same address may still be open, for a copy or for another endpoint. */
	if (result == CUDA_ERROR_ALREADY_MAPPED || result == CUDA_ERROR_OUT_OF_MEMORY) {
		free(view);
		return NULL;
	}
	view->device = device;
	SLIST_INSERT_HEAD(&import->views, view, entry);
	return view;
}

/* Where the allocation starts in the device's context, or 0. */
static CUdeviceptr base_in(struct comp_import *import, struct comp_device *device)
{
	struct comp_view *view = SLIST_FIRST(&import->views);

	if (import->own)
		return comp_allocation_is_live(&import->allocation) ? import->allocation.base : 0;
	while (view && view->device != device)
		view = SLIST_NEXT(view, entry);
	if (!view)
		view = view_open(import, device);
	return view ? view->base : 0;
}

static int enqueue(struct comp_ipc_copy *copy, CUdeviceptr dst, uint64_t src, size_t len)
{
	struct comp_device *device = copy->device;
	int ret = device->from_peers ? 0 : comp_stream_create(&device->from_peers);

	if (ret || !device->mapped)
		return ret ? ret : -FI_ENOMEM;
	copy->number = ++device->peer_copies;
	copy->due_at = comp_now() + COMP_PATIENCE;
	ret = COMP_CUDA(cuMemcpyDtoDAsync, dst, src, len, device->from_peers);
	if (!ret)
		ret = COMP_CUDA(cuStreamWriteValue32, device->from_peers,
				comp_mapped_address(device, &device->mapped->peer_copies_done),
				copy->number, CU_STREAM_WRITE_VALUE_DEFAULT);
	/* The copy must not outlive its failure. */
	if (ret)
		comp_cuda.cuStreamSynchronize(device->from_peers);
	return ret;
}

static int enqueue_from_import(struct comp_ipc_copy *copy, CUdeviceptr dst, uint64_t src,
			       size_t len)
{
	const struct comp_allocation *allocation = &copy->import->allocation;
	uint64_t offset = src - allocation->base;
	CUdeviceptr base;
	int ret;

	if (len > allocation->size || offset > allocation->size - len)
		return -FI_EINVAL;
	base = base_in(copy->import, copy->device);
	ret = base ? enqueue(copy, dst, base + offset, len) : -FI_EIO;
	if (!ret)
		copy->import->refs++;
	return ret;
}

int comp_ipc_copy_start(struct comp_ipc_copy *copy, void *dst, uint64_t src, size_t len)
{
	int ret = copy->device->mappings ? -FI_EBUSY : comp_device_enter(copy->device);

	if (ret)
		return ret;
	ret = (copy->import ? enqueue_from_import : enqueue)(copy, (CUdeviceptr)dst, src, len);
	comp_device_leave(copy->device);
	return ret;
}

/* A context that fails sets no word, so the driver is asked now and then. */
static int copy_status(struct comp_ipc_copy *copy)
{
	struct comp_device *device = copy->device;
	uint32_t done = __atomic_load_n(&device->mapped->peer_copies_done, __ATOMIC_ACQUIRE);
	int ret;

	if ((int32_t)(done - copy->number) >= 0)
		return 0;
	if (comp_now() < copy->due_at)
		return -FI_EINPROGRESS;
	ret = comp_stream_check(device, device->from_peers);
	copy->due_at = comp_now() + COMP_PATIENCE;
	return ret ? ret : -FI_EINPROGRESS;
}

int comp_ipc_copy_poll(struct comp_ipc_copy *copy)
{
	int ret = copy_status(copy);

	if (ret != -FI_EINPROGRESS && copy->import)
		comp_import_release(copy->import);
	return ret;
}
