/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Loads the kernels into a context. Loading waits for every running kernel, and one of those may
 * be waiting for a message. So a thread does it, and jobs go through the CPU in the meantime.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "mem/context.h"

/* A load that nothing holds up is over well within this. */
#define LOAD_WAIT_MS 500
#define EXIT_WAIT_MS 2000

static atomic_int loaders;

/* Nothing is undone on failure: freeing would wait for kernels, and it happens once a context. */
static int load(struct comp_device *device)
{
	size_t scratch_size = MIN(device->stage_count, COMP_RUNNING_MAX) * COMP_SCRATCH_SIZE;
	CUmodule module;
	CUdeviceptr snapshot = 0;
	int ret = COMP_CUDA(cuMemAlloc, &snapshot, COMP_CHUNK_MAX);

	if (ret)
		return ret;
	device->snapshot = snapshot;
	ret = COMP_CUDA(cuModuleLoadData, &module, comp_kernels_image);
	/* Looking a function up also loads it, which its first launch would otherwise do. */
	for (int i = 0; !ret && i < COMP_KERNEL_COUNT; i++)
		ret = COMP_CUDA(cuModuleGetFunction, &device->functions[i], module,
				comp_kernel(i)->name);
	for (int i = 0; !ret && i < COMP_LANES; i++)
		ret = comp_stream_create(&device->lanes[i].stream);
	if (!ret)
		ret = COMP_CUDA(cuMemAlloc, &device->scratch,
				scratch_size + COMP_LANES * COMP_GATE_BYTES);
	for (int i = 0; !ret && i < COMP_LANES; i++)
		device->lanes[i].gate = device->scratch + scratch_size + i * COMP_GATE_BYTES;
	if (!ret && device->wants_slots_on_device &&
	    COMP_CUDA(cuMemAlloc, &device->slots_on_device,
		      (size_t)device->stage_count * COMP_CHUNK_MAX))
		device->slots_on_device = 0;
	return ret;
}

static void *loader(void *arg)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	struct comp_device *device = arg;
	CUcontext context;
	int ret = COMP_CUDA(cuCtxPushCurrent, device->context);

	if (!ret) {
		comp_cuda.cuThreadExchangeStreamCaptureMode(&mode);
		ret = load(device);
		comp_cuda.cuCtxPopCurrent(&context);
	}
	if (ret)
		COMP_WARN("the CUDA kernels did not load; the CPU will code device buffers");
	device->kernels = ret ? COMP_KERNELS_UNUSABLE : COMP_KERNELS_READY;
	loaders--;
	return NULL;
}

/* The driver must not be torn down under a loader. */
static void await_loaders(void)
{
	for (int ms = 0; loaders && ms < EXIT_WAIT_MS; ms++)
		usleep(1000);
}

/* A waiting load may hold locks that our copies need, so do not start one that is sure to wait. */
static bool default_stream_is_idle(void)
{
	CUstreamCaptureStatus status;

	/* The first call fails, harmlessly, just when the second would spoil a graph capture. */
	return comp_cuda.cuStreamIsCapturing(CU_STREAM_LEGACY, &status) == CUDA_SUCCESS &&
	       comp_cuda.cuStreamQuery(CU_STREAM_LEGACY) == CUDA_SUCCESS;
}

static void start_loader(struct comp_device *device)
{
	struct timespec deadline;
	sigset_t all, callers;
	pthread_t thread;
	int ret;

	device->kernels = COMP_KERNELS_LOADING;
	loaders++;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &callers);
	ret = pthread_create(&thread, NULL, loader, device);
	pthread_sigmask(SIG_SETMASK, &callers, NULL);
	if (ret) {
		loaders--;
		device->kernels = COMP_KERNELS_UNLOADED;
		return;
	}

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_nsec += LOAD_WAIT_MS * 1000000L;
	deadline.tv_sec += deadline.tv_nsec / 1000000000;
	deadline.tv_nsec %= 1000000000;
	if (pthread_timedjoin_np(thread, NULL, &deadline)) {
		COMP_INFO("the CUDA kernels are still loading; the CPU codes until they are in");
		pthread_detach(thread);
		atexit(await_loaders);
	}
}

bool comp_kernels_ready(struct comp_device *device)
{
	if (device->kernels == COMP_KERNELS_UNLOADED && default_stream_is_idle())
		start_loader(device);
	return device->kernels == COMP_KERNELS_READY;
}

int comp_kernels_settle(struct comp_device *device)
{
	while (device->kernels != COMP_KERNELS_READY && device->kernels != COMP_KERNELS_UNUSABLE) {
		int ret = comp_device_enter(device);

		if (ret)
			return ret;
		if (device->kernels == COMP_KERNELS_UNLOADED)
			start_loader(device);
		if (device->kernels == COMP_KERNELS_UNLOADED)
			ret = -FI_ENOMEM;
		comp_device_leave(device);
		if (ret)
			return ret;
		usleep(1000);
	}
	return 0;
}
