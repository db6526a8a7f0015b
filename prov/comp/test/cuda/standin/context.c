/* SPDX-License-Identifier: BSD-2-Clause */
/* The stand-in's devices, contexts and modules. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

#define STACK_DEPTH 8
#define FATBIN_MAGIC "\x50\xed\x55\xba"

static void *nic_view(const void *address, size_t len)
{
	return memory_find(current_context(), (uintptr_t)address, len, MEMORY_DEVICE);
}

struct standin_controls standin = { .nic_view = nic_view };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint callers; /* that want the lock */
static bool initialised;
static struct CUctx_st contexts[DEVICE_COUNT];
static __thread CUcontext stack[STACK_DEPTH];
static __thread unsigned int depth;
static __thread CUstreamCaptureMode capture_mode;

CUcontext current_context(void)
{
	return depth ? stack[depth - 1] : NULL;
}

int context_ordinal(CUcontext context)
{
	return context - contexts;
}

static void count_call(void)
{
	__atomic_fetch_add(&standin.calls, 1, __ATOMIC_RELAXED);
}

CUresult any_fault(void)
{
	for (int i = 0; i < DEVICE_COUNT; i++)
		if (contexts[i].fault)
			return contexts[i].fault;
	return CUDA_SUCCESS;
}

CUresult call_begin(enum call_needs needs)
{
	CUcontext context = current_context();
	CUresult injected = standin.fail_result;

	count_call();
	callers++;
	pthread_mutex_lock(&lock);
	if (needs >= NEEDS_INIT && !initialised)
		return CUDA_ERROR_NOT_INITIALIZED;
	if (needs < NEEDS_CONTEXT)
		return CUDA_SUCCESS;
	if (!context)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (!context->active)
		return CUDA_ERROR_CONTEXT_IS_DESTROYED;
	if (needs == NEEDS_RESOURCES && injected && !standin.fail_after--) {
		standin.fail_result = CUDA_SUCCESS;
		return injected;
	}
	return context->fault;
}

void call_end(const CUresult *result)
{
	callers--;
	pthread_mutex_unlock(&lock);
}

bool contexts_run(bool (*tick)(CUcontext context))
{
	bool busy = false;

	while (callers)
		usleep(20);
	pthread_mutex_lock(&lock);
	for (int i = 0; i < DEVICE_COUNT; i++)
		busy |= tick(&contexts[i]);
	pthread_mutex_unlock(&lock);
	return busy;
}

void call_yield(void)
{
	pthread_mutex_unlock(&lock);
	usleep(1);
	pthread_mutex_lock(&lock);
}

CUresult cuInit(unsigned int flags)
{
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	DRIVER_CALL(result, NEEDS_NOTHING);

	if (!initialised && visible && !*visible)
		return CUDA_ERROR_NO_DEVICE;
	initialised = true;
	return result;
}

CUresult cuDriverGetVersion(int *version)
{
	*version = standin.driver_version ? standin.driver_version : CUDA_VERSION;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
	*name = "error from the stand-in";
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	DRIVER_CALL(result, NEEDS_INIT);

	if (!result)
		*count = DEVICE_COUNT;
	return result;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	DRIVER_CALL(result, NEEDS_INIT);

	*device = ordinal;
	return ordinal < 0 || ordinal >= DEVICE_COUNT ? CUDA_ERROR_INVALID_DEVICE : result;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice device)
{
	strncpy(name, "stand-in, not a GPU", len);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	switch (attribute) {
	case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
		*value = DEVICE_BLOCKS;
		return CUDA_SUCCESS;
	case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
		*value = 1;
		return CUDA_SUCCESS;
	default:
		return CUDA_ERROR_NOT_SUPPORTED;
	}
}

CUresult cuDeviceGetPCIBusId(char *name, int len, CUdevice device)
{
	snprintf(name, len, "0000:%02x:00.0", 0xf0 + device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
	*can = device != peer && !standin.no_peer_access;
	return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
						     size_t shared)
{
	*blocks = 1;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device)
{
	CUcontext context = &contexts[device];
	DRIVER_CALL(result, NEEDS_INIT);

	if (result)
		return result;
	if (!context->active)
		context->default_stream = stream_new(context);
	context->active = true;
	context->references++;
	*out = context;
	return CUDA_SUCCESS;
}

static void context_reset(CUcontext context)
{
	context_drop_work(context);
	context_drop_memory(context);
	context->active = false;
	context->fault = CUDA_SUCCESS;
	context->flags = 0;
	context->life++;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
	DRIVER_CALL(result, NEEDS_INIT);

	if (!contexts[device].references)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (!--contexts[device].references)
		context_reset(&contexts[device]);
	return result;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
	DRIVER_CALL(result, NEEDS_INIT);

	context_reset(&contexts[device]);
	return result;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int *flags, int *active)
{
	DRIVER_CALL(result, NEEDS_INIT);

	*flags = contexts[device].flags;
	*active = contexts[device].active;
	return result;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
	count_call();
	if (!context || depth == STACK_DEPTH)
		return CUDA_ERROR_INVALID_VALUE;
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
	count_call();
	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	*context = stack[--depth];
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	depth -= depth > 0;
	return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	DRIVER_CALL(result, NEEDS_INIT);

	*context = current_context();
	return result;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	if (!result)
		*device = context_ordinal(current_context());
	return result;
}

CUresult cuCtxGetFlags(unsigned int *flags)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	if (!result)
		*flags = current_context()->flags;
	return result;
}

CUresult cuCtxSetFlags(unsigned int flags)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	if (result)
		return result;
	current_context()->flags = flags;
	context_land_copies(current_context());
	return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *lowest, int *highest)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	*lowest = 0;
	*highest = -5;
	return result;
}

CUresult cuCtxSynchronize(void)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	return result ? result : context_drain(current_context());
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode old = capture_mode;

	count_call();
	capture_mode = *mode;
	*mode = old;
	return CUDA_SUCCESS;
}

/* Waits for running kernels, as the real driver may. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	DRIVER_CALL(result, NEEDS_RESOURCES);

	if (result)
		return result;
	if (memcmp(image, FATBIN_MAGIC, 4) != 0)
		return CUDA_ERROR_INVALID_IMAGE;
	/* A driver runs the code of any toolkit up to its own major version. */
	if (standin.driver_version && standin.driver_version / 1000 < CUDA_VERSION / 1000)
		return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
	*module = (CUmodule)image;
	return context_finish_queued(current_context());
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	DRIVER_CALL(result, NEEDS_RESOURCES);

	for (const struct simt_kernel *kernel = simt_kernels; kernel->name; kernel++) {
		*function = (CUfunction)kernel;
		if (!strcmp(kernel->name, name))
			return result;
	}
	return CUDA_ERROR_NOT_FOUND;
}
