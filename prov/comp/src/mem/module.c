/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Loads the kernels into a context. Loading waits for every running kernel, and one of those may
 * be waiting for a message. So a thread does it, and jobs go through the CPU in the meantime.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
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
	if (!ret && device->wants_slots_on_device)
		comp_slots_allocate_on_device(device);
	return ret;
}

/* To stderr, once: the job goes on far more slowly, and libfabric's log is off by default. */
static void explain_failure(void)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;
	int driver = 0;

	if (atomic_flag_test_and_set(&said))
		return;
	comp_cuda.cuDriverGetVersion(&driver);
	/* A driver runs the code of any toolkit up to its own major version. */
	if (driver / 1000 < CUDA_VERSION / 1000)
		fprintf(stderr,
			"ofi_comp: the CPU codes GPU buffers, since comp was built with CUDA %d "
			"and "
			"the driver is for CUDA %d.%d; update the driver, or build with that "
			"CUDA\n",
			CUDA_VERSION / 1000, driver / 1000, driver % 1000 / 10);
	else
		fputs("ofi_comp: the CPU codes GPU buffers, since the CUDA kernels did not load; "
		      "FI_LOG_LEVEL=warn shows why\n",
		      stderr);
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
		explain_failure();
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

static void start_loader(struct comp_device *device, long wait_ms)
{
	struct timespec deadline;
	pthread_t thread;

	device->kernels = COMP_KERNELS_LOADING;
	loaders++;
	if (comp_thread_start(&thread, loader, device)) {
		loaders--;
		device->kernels = COMP_KERNELS_UNLOADED;
		return;
	}

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_nsec += wait_ms * 1000000L;
	deadline.tv_sec += deadline.tv_nsec / 1000000000;
	deadline.tv_nsec %= 1000000000;
	if (pthread_timedjoin_np(thread, NULL, &deadline)) {
		COMP_INFO("the CUDA kernels are still loading; the CPU codes until they are in");
		pthread_detach(thread);
		atexit(await_loaders);
	}
}

/*
 * Whether the work that the default stream had at the first call has ended. The event is kept,
 * since this happens once a context.
 */
static bool default_stream_moves(struct comp_device *device)
{
	CUevent event;

	if (device->busy_mark)
		return comp_cuda.cuEventQuery(device->busy_mark) == CUDA_SUCCESS;
	if (COMP_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING))
		return false;
	if (COMP_CUDA(cuEventRecord, event, CU_STREAM_LEGACY))
		comp_cuda.cuEventDestroy(event);
	else
		device->busy_mark = event;
	return false;
}

/*
 * A waiting load may hold locks that our copies need, so none starts behind a kernel that may never
 * end. A program that always overlaps has no idle moment, but its kernels are seen to end.
 */
static void load_if_safe(struct comp_device *device)
{
	CUstreamCaptureStatus status;

	/* This call fails, harmlessly, just when the others would spoil a graph capture. */
	if (comp_cuda.cuStreamIsCapturing(CU_STREAM_LEGACY, &status))
		return;
	if (comp_cuda.cuStreamQuery(CU_STREAM_LEGACY) == CUDA_SUCCESS)
		start_loader(device, LOAD_WAIT_MS);
	else if (default_stream_moves(device))
		start_loader(device, 0);
}

bool comp_kernels_ready(struct comp_device *device)
{
	if (device->kernels == COMP_KERNELS_UNLOADED)
		load_if_safe(device);
	return device->kernels == COMP_KERNELS_READY;
}

int comp_kernels_settle(struct comp_device *device)
{
	while (device->kernels != COMP_KERNELS_READY && device->kernels != COMP_KERNELS_UNUSABLE) {
		int ret = comp_device_enter(device);

		if (ret)
			return ret;
		if (device->kernels == COMP_KERNELS_UNLOADED)
			start_loader(device, LOAD_WAIT_MS);
		if (device->kernels == COMP_KERNELS_UNLOADED)
			ret = -FI_ENOMEM;
		comp_device_leave(device);
		if (ret)
			return ret;
		usleep(1000);
	}
	return 0;
}
