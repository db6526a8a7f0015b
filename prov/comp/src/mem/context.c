/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the context of a pointer, sets contexts up, and copies to and from them. */
#include "mem/context.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "mem/access.h"
#include "mem/gdr.h"

static size_t staging_limit = 256 << 20;
static int codec_zstd_level = 1;
static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static struct comp_device *devices;

void comp_device_configure(size_t staging_bytes, int zstd_level)
{
	staging_limit = staging_bytes;
	codec_zstd_level = zstd_level;
}

/* Returns 0 for an address that the driver does not know. */
static unsigned long long buffer_id(const void *ptr)
{
	CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
	unsigned long long id = 0;
	void *value = &id;

	if (comp_cuda.cuPointerGetAttributes(1, &attribute, &value, (CUdeviceptr)ptr))
		return 0;
	return id;
}

/* A reset frees our streams and memory yet keeps the context's handle. Buffer ids never repeat. */
bool comp_device_is_alive(const struct comp_device *device)
{
	return buffer_id(device->pinned) == device->pinned_id;
}

/* In any other capture mode, our polling would spoil a graph that some thread is capturing. */
static int context_push(CUcontext context, CUstreamCaptureMode *callers_mode)
{
	int ret = COMP_CUDA(cuCtxPushCurrent, context);

	if (ret)
		return ret;
	*callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	comp_cuda.cuThreadExchangeStreamCaptureMode(callers_mode);
	return 0;
}

static void context_pop(CUstreamCaptureMode callers_mode)
{
	CUcontext context;

	comp_cuda.cuThreadExchangeStreamCaptureMode(&callers_mode);
	comp_cuda.cuCtxPopCurrent(&context);
}

int comp_device_enter(struct comp_device *device)
{
	int ret;

	if (!comp_device_is_alive(device))
		return -FI_ENODEV;
	pthread_mutex_lock(&device->lock);
	ret = context_push(device->context, &device->callers_mode);
	if (ret)
		pthread_mutex_unlock(&device->lock);
	return ret;
}

void comp_device_leave(struct comp_device *device)
{
	context_pop(device->callers_mode);
	pthread_mutex_unlock(&device->lock);
}

/* Our blocks are short and someone is waiting for them, so they go ahead of the application's. */
int comp_stream_create(CUstream *stream)
{
	int lowest, highest;
	int ret = COMP_CUDA(cuCtxGetStreamPriorityRange, &lowest, &highest);

	if (ret)
		return ret;
	return COMP_CUDA(cuStreamCreateWithPriority, stream, CU_STREAM_NON_BLOCKING, highest);
}

/* Pinned memory comes last, because freeing it would wait for the application's kernels. */
static int device_setup(struct comp_device *device)
{
	CUstream *streams[] = { &device->direct, &device->to_host, &device->to_device };
	unsigned int stream_count;
	int ret;

	for (stream_count = 0; stream_count < sizeof(streams) / sizeof(*streams); stream_count++) {
		ret = comp_stream_create(streams[stream_count]);
		if (ret)
			goto destroy_streams;
	}
	ret = COMP_CUDA(cuMemHostAlloc, (void **)&device->pinned, sizeof(*device->pinned), 0);
	if (ret)
		goto destroy_streams;

	device->pinned_id = buffer_id(device->pinned);
	comp_slots_open(device);
	pthread_mutex_init(&device->lock, NULL);
	comp_kernels_ready(device);
	return 0;

destroy_streams:
	while (stream_count--)
		comp_cuda.cuStreamDestroy(*streams[stream_count]);
	return ret;
}

static int device_open(CUcontext context, struct comp_device **out)
{
	bool on_device = comp_slots_are_wanted_on_device();
	unsigned int count = comp_stages_allowed(staging_limit, on_device);
	struct comp_device *device = calloc(1, sizeof(*device) + count * sizeof(*device->stages));
	CUstreamCaptureMode callers_mode;
	int ret = -FI_ENOMEM;

	if (!device)
		return ret;
	device->context = context;
	device->stage_count = count;
	device->wants_slots_on_device = on_device;
	device->may_have_slots_on_device = count == comp_stages_allowed(staging_limit, true);
	device->codec_state = comp_codec_state_new(codec_zstd_level);
	if (!device->codec_state)
		goto free_device;
	comp_codec_state_set_still(device->codec_state, true);
	ret = context_push(context, &callers_mode);
	if (ret)
		goto free_state;
	ret = device_setup(device);
	context_pop(callers_mode);
	if (ret)
		goto free_state;

	COMP_INFO("CUDA context %p stages %u chunks", (void *)context, device->stage_count);
	device->next = devices;
	devices = device;
	*out = device;
	return 0;

free_state:
	comp_codec_state_free(device->codec_state);
free_device:
	free(device);
	return ret;
}

static int device_get(CUcontext context, struct comp_device **out)
{
	struct comp_device *device;
	int ret = 0;

	pthread_mutex_lock(&devices_lock);
	for (device = devices; device && device->context != context; device = device->next)
		;
	/* The newest comes first, so any later match is dead too. */
	if (device && comp_device_is_alive(device))
		*out = device;
	else
		ret = device_open(context, out);
	pthread_mutex_unlock(&devices_lock);
	return ret;
}

int comp_device_current(struct comp_device **device)
{
	CUcontext context;

	if (!comp_cuda_load() || comp_cuda.cuCtxGetCurrent(&context) || !context)
		return -FI_ENODEV;
	return device_get(context, device);
}

struct comp_device *comp_device_prepare(void)
{
	struct comp_device *device;

	return comp_device_current(&device) ? NULL : device;
}

/* Memory from cuMemMap and from pools belongs to a device and to no context. */
static int primary_device_get(int ordinal, struct comp_device **out)
{
	CUcontext context;
	CUdevice handle;
	int ret = COMP_CUDA(cuDeviceGet, &handle, ordinal);

	if (!ret)
		ret = COMP_CUDA(cuDevicePrimaryCtxRetain, &context, handle);
	if (ret)
		return ret;
	ret = device_get(context, out);
	/* One reference stays, since our streams live in the context. */
	if (ret || atomic_exchange(&(*out)->retained, true))
		comp_cuda.cuDevicePrimaryCtxRelease(handle);
	return ret;
}

/* Otherwise cudaMemcpy may return before its bytes land, and our streams would overtake it. */
static int sync_memops(struct comp_device *device, const void *ptr)
{
	unsigned int on = 1, flags;
	int ret = comp_device_enter(device);

	if (ret)
		return ret;
	ret = COMP_CUDA(cuCtxGetFlags, &flags);
	/* Mapped memory has no such attribute, which leaves the switch for the whole context. */
	if (!ret && !(flags & CU_CTX_SYNC_MEMOPS) &&
	    comp_cuda.cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
					    (CUdeviceptr)ptr))
		ret = COMP_CUDA(cuCtxSetFlags, flags | CU_CTX_SYNC_MEMOPS);
	comp_device_leave(device);
	return ret;
}

/* Host memory from cuMemCreate or from a pool may have been granted to devices alone. */
static bool is_closed_to_cpu(const void *ptr, CUmemorytype type, CUcontext context)
{
	return type == CU_MEMORYTYPE_HOST && !context && !comp_cpu_can_read(ptr);
}

int comp_device_of(const void *ptr, struct comp_device **device)
{
	CUpointer_attribute attributes[] = {
		CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
		CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
		CU_POINTER_ATTRIBUTE_CONTEXT,	  CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
	};
	unsigned int type = 0, managed = 0, synced = 0;
	int ordinal = 0, ret;
	CUcontext context = NULL;
	CUmemoryPool pool = NULL;
	void *values[] = { &type, &managed, &synced, &ordinal, &context, &pool };
	struct comp_device *found;
	CUresult result;

	*device = NULL;
	if (!comp_cuda_load())
		return 0;
	result = comp_cuda.cuPointerGetAttributes(sizeof(values) / sizeof(*values), attributes,
						  values, (CUdeviceptr)ptr);
	switch (result) {
	case CUDA_SUCCESS:
		break;
	case CUDA_ERROR_NOT_INITIALIZED:
	case CUDA_ERROR_DEINITIALIZED:
	case CUDA_ERROR_NO_DEVICE:
	case CUDA_ERROR_INVALID_CONTEXT:
	case CUDA_ERROR_INVALID_VALUE:
		return 0;
	default:
		/* Once a kernel has crashed, any call may fail, even for the host's memory. */
		return comp_cpu_can_read(ptr) ? 0
					      : comp_cuda_check(result, "cuPointerGetAttributes");
	}
	/* The CPU could touch managed memory, but would drag it off the device page by page. */
	if (type != CU_MEMORYTYPE_DEVICE && !managed && !is_closed_to_cpu(ptr, type, context))
		return 0;

	if (context) {
		ret = device_get(context, &found);
	} else {
		ordinal = comp_accessor_of(ptr, pool, type, ordinal);
		ret = ordinal < 0 ? ordinal : primary_device_get(ordinal, &found);
	}
	if (!ret && !synced)
		ret = sync_memops(found, ptr);
	if (!ret)
		*device = found;
	return ret;
}

static int read_now(struct comp_device *device, void *pinned, CUdeviceptr src, size_t len)
{
	int ret = COMP_CUDA(cuMemcpyDtoHAsync, pinned, src, len, device->direct);

	return ret ? ret : COMP_CUDA(cuStreamSynchronize, device->direct);
}

static int write_now(struct comp_device *device, CUdeviceptr dst, const void *pinned, size_t len)
{
	int ret = COMP_CUDA(cuMemcpyHtoDAsync, dst, pinned, len, device->direct);

	return ret ? ret : COMP_CUDA(cuStreamSynchronize, device->direct);
}

/* Copies go through pinned memory, because the driver may serialise those from pageable memory. */
static int bounce_read(struct comp_device *device, void *host, CUdeviceptr src, size_t len)
{
	for (size_t done = 0; done < len; done += COMP_BOUNCE_SIZE) {
		size_t part = MIN(len - done, COMP_BOUNCE_SIZE);
		int ret = read_now(device, device->pinned->bounce, src + done, part);

		if (ret)
			return ret;
		memcpy((char *)host + done, device->pinned->bounce, part);
	}
	return 0;
}

static int bounce_write(struct comp_device *device, CUdeviceptr dst, const void *host, size_t len)
{
	int ret = 0;

	for (size_t done = 0; !ret && done < len; done += COMP_BOUNCE_SIZE) {
		size_t part = MIN(len - done, COMP_BOUNCE_SIZE);

		memcpy(device->pinned->bounce, (const char *)host + done, part);
		ret = write_now(device, dst + done, device->pinned->bounce, part);
	}
	return ret;
}

/* gdrcopy promises no order to a kernel that is running, as one with an RMA queue is. */
int comp_device_read(struct comp_device *device, void *host, const void *src, size_t len)
{
	int ret;

	if (!device->mappings && comp_gdr_read(host, src, len))
		return 0;
	ret = comp_device_enter(device);
	if (ret)
		return ret;
	ret = comp_slots_hold(device, host) ? read_now(device, host, (CUdeviceptr)src, len)
					    : bounce_read(device, host, (CUdeviceptr)src, len);
	comp_device_leave(device);
	return ret;
}

int comp_device_write(struct comp_device *device, void *dst, const void *host, size_t len)
{
	int ret;

	if (!device->mappings && comp_gdr_write(dst, host, len))
		return 0;
	ret = comp_device_enter(device);
	if (ret)
		return ret;
	ret = comp_slots_hold(device, host) ? write_now(device, (CUdeviceptr)dst, host, len)
					    : bounce_write(device, (CUdeviceptr)dst, host, len);
	comp_device_leave(device);
	return ret;
}
