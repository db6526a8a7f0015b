/* SPDX-License-Identifier: BSD-2-Clause */
/* The stand-in's streams, events, copies and launches. Time is counted in ticks. */
#include <error.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

/* How long an operation waits at the head of its stream. */
#define LAUNCH_TICKS 2
#define COPY_TICKS 3
#define PAGEABLE_COPY_TICKS 1000
/* In this many, a block comes to its first wait, and one that has no work ends. */
#define SETTLE_TICKS 16

struct operation {
	STAILQ_ENTRY(operation) link;
	uint64_t number;
	unsigned int delay;
	unsigned int age; /* ticks since it began */

	void *dst;
	const void *src;
	size_t len;

	const struct simt_kernel *kernel; /* NULL for a copy */
	unsigned int threads;
	unsigned int grid, blocks_left;
	struct simt_block *blocks[DEVICE_BLOCKS];

	_Alignas(16) char data[]; /* the parameter of a kernel, or the bytes of a pageable copy */
};

struct CUevent_st {
	struct CUevent_st *next;
	CUstream stream;
	uint64_t operation;
};

/* Handles are never freed, so that using a dead one is caught. */
static LIST_HEAD(, CUstream_st) dead_streams;
static CUevent events;
static CUcontext executing;
static uint64_t last_number, changes;
static sem_t work_queued;
static void start_device(void);

static void *zeroed(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		abort();
	return memory;
}

CUstream stream_new(CUcontext context)
{
	CUstream stream = zeroed(sizeof(*stream));

	stream->context = context;
	stream->context_life = context->life;
	STAILQ_INIT(&stream->operations);
	LIST_INSERT_HEAD(&context->streams, stream, link);
	return stream;
}

static CUstream stream_of(CUstream handle)
{
	CUcontext context = current_context();

	if (!handle || handle == CU_STREAM_LEGACY)
		return context->default_stream;
	if (handle->context != context || handle->context_life != context->life)
		error(EXIT_FAILURE, 0, "CUDA stand-in: a stream is dead or from another context");
	return handle;
}

static struct operation *enqueue(CUstream stream, unsigned int delay, const void *data, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct operation *op = zeroed(sizeof(*op) + size);

	pthread_once(&once, start_device);
	sem_post(&work_queued);
	op->number = ++last_number;
	op->delay = delay;
	if (size)
		memcpy(op->data, data, size);
	STAILQ_INSERT_TAIL(&stream->operations, op, link);
	stream->queued++;
	return op;
}

static void block_end(CUcontext context, struct simt_block **block)
{
	simt_block_free(*block);
	*block = NULL;
	context->blocks_running--;
	changes++;
}

static void dequeue(CUstream stream)
{
	struct operation *op = STAILQ_FIRST(&stream->operations);

	for (int i = 0; i < DEVICE_BLOCKS; i++)
		if (op->blocks[i])
			block_end(stream->context, &op->blocks[i]);
	STAILQ_REMOVE_HEAD(&stream->operations, link);
	free(op);
	stream->finished++;
	changes++;
}

void *simt_translate(uint64_t address)
{
	return memory_find(executing, address, 1, MEMORY_ANY);
}

/* Returns whether the kernel has ended. Blocks start only where the device has room. */
static bool kernel_tick(CUcontext context, struct operation *op)
{
	bool running = false;

	executing = context;
	if (op->kernel->plain_pointers)
		context_expose_memory(context, true);
	for (int i = 0; i < DEVICE_BLOCKS && !context->fault; i++) {
		if (!op->blocks[i] && op->blocks_left && context->blocks_running < DEVICE_BLOCKS) {
			op->blocks[i] = simt_block_new(op->kernel, op->data, op->threads,
						       op->grid - op->blocks_left, op->grid);
			op->blocks_left--;
			context->blocks_running++;
			changes++;
		}
		if (!op->blocks[i])
			continue;
		switch (simt_block_run(op->blocks[i])) {
		case SIMT_RUNNING:
			running = true;
			break;
		case SIMT_DONE:
			block_end(context, &op->blocks[i]);
			break;
		case SIMT_TRAPPED:
			context->fault = CUDA_ERROR_LAUNCH_FAILED;
		}
	}
	if (op->kernel->plain_pointers)
		context_expose_memory(context, false);
	op->age += op->blocks_left < op->grid;
	return !running && !op->blocks_left;
}

static bool is_behind_another(CUcontext context, const struct operation *op)
{
	const struct operation *other;
	CUstream stream;

	LIST_FOREACH(stream, &context->streams, link) {
		STAILQ_FOREACH(other, &stream->operations, link) {
			if (other->number < op->number && (!other->kernel || other->blocks_left))
				return true;
		}
	}
	return false;
}

/* A copy from pageable memory is as late as it may be: it moves on only when a caller waits. */
static bool is_lazy(CUstream stream, const struct operation *op)
{
	return stream == stream->context->default_stream && op->src == op->data;
}

/* Returns whether work remains. */
static bool advance(CUcontext context, bool waited_for)
{
	bool busy = false;
	CUstream stream;

	LIST_FOREACH(stream, &context->streams, link) {
		struct operation *op = STAILQ_FIRST(&stream->operations);

		if (!op || context->fault || (!waited_for && is_lazy(stream, op)))
			continue;
		if (op->delay) {
			op->delay--;
		} else if (standin.one_queue && is_behind_another(context, op)) {
			/* It keeps its place. */
		} else if (!op->kernel) {
			__atomic_thread_fence(__ATOMIC_RELEASE);
			memcpy(op->dst, op->src, op->len);
			dequeue(stream);
		} else if (kernel_tick(context, op)) {
			dequeue(stream);
		}
		busy |= stream->finished < stream->queued;
	}
	return busy && !context->fault;
}

static bool tick(CUcontext context)
{
	return advance(context, true);
}

static bool tick_unasked(CUcontext context)
{
	return standin.paused || advance(context, false);
}

static void *run_device(void *unused)
{
	for (;;) {
		sem_wait(&work_queued);
		while (contexts_run(tick_unasked))
			if (standin.paused)
				usleep(1000);
	}
	return NULL;
}

static void start_device(void)
{
	sigset_t all, callers;
	pthread_t thread;

	sem_init(&work_queued, 0, 0);
	sigfillset(&all);
	sigdelset(&all, SIGSEGV);
	pthread_sigmask(SIG_SETMASK, &all, &callers);
	if (pthread_create(&thread, NULL, run_device, NULL))
		abort();
	pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

static CUresult status_of(CUstream stream, uint64_t operation)
{
	if (stream->context->fault)
		return stream->context->fault;
	return stream->finished >= operation ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static bool all_has_begun(CUstream stream)
{
	const struct operation *op;

	STAILQ_FOREACH(op, &stream->operations, link) {
		if (op->age < SETTLE_TICKS)
			return false;
	}
	return true;
}

/*
 * A GPU starts work that it has room for in microseconds, while the thread here may get no CPU at
 * all. So a query makes up for that, and finds work waiting only if something is in its way.
 */
static CUresult query(CUstream stream, uint64_t operation)
{
	uint64_t seen = changes;

	for (unsigned int quiet = 0, ticks = 0;
	     !standin.paused && status_of(stream, operation) == CUDA_ERROR_NOT_READY &&
	     quiet < 2 * SETTLE_TICKS && (ticks < SETTLE_TICKS || !all_has_begun(stream));
	     ticks++) {
		tick(stream->context);
		quiet = changes == seen ? quiet + 1 : 0;
		seen = changes;
	}
	return status_of(stream, operation);
}

static CUresult stream_drain(CUstream stream)
{
	uint64_t last = stream->queued;
	CUresult result;

	for (unsigned int i = 1; (result = status_of(stream, last)) == CUDA_ERROR_NOT_READY; i++) {
		tick(stream->context);
		if (i % 64 == 0)
			call_yield();
	}
	return result;
}

CUresult context_drain(CUcontext context)
{
	for (unsigned int i = 1; tick(context); i++)
		if (i % 64 == 0)
			call_yield();
	return context->fault;
}

CUresult context_finish_queued(CUcontext context)
{
	CUstream stream;

	LIST_FOREACH(stream, &context->streams, link)
		if (stream->finished < stream->queued)
			stream_drain(stream);
	return context->fault;
}

void context_land_copies(CUcontext context)
{
	struct operation *op;

	while ((op = STAILQ_FIRST(&context->default_stream->operations)) && !op->kernel) {
		memcpy(op->dst, op->src, op->len);
		dequeue(context->default_stream);
	}
}

static void stream_drop(CUstream stream)
{
	while (stream->finished < stream->queued)
		dequeue(stream);
	stream->context_life = -1;
	LIST_REMOVE(stream, link);
	LIST_INSERT_HEAD(&dead_streams, stream, link);
}

void context_drop_work(CUcontext context)
{
	while (!LIST_EMPTY(&context->streams))
		stream_drop(LIST_FIRST(&context->streams));
}

/* Streams that synchronise with the default one are not modelled. */
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned int flags, int priority)
{
	DRIVER_CALL(result, NEEDS_RESOURCES);

	if (flags != CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!result)
		*stream = stream_new(current_context());
	return result;
}

/* Open MPI asks for such a stream, and never mixes its work with the default one's. */
CUresult cuStreamCreate(CUstream *stream, unsigned int flags)
{
	return cuStreamCreateWithPriority(stream, CU_STREAM_NON_BLOCKING, 0);
}

CUresult cuStreamDestroy(CUstream stream)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	if (result)
		return result;
	result = stream_drain(stream_of(stream));
	stream_drop(stream);
	return result;
}

CUresult cuStreamQuery(CUstream stream)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	return result ? result : query(stream_of(stream), stream_of(stream)->queued);
}

CUresult cuStreamSynchronize(CUstream stream)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	return result ? result : stream_drain(stream_of(stream));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	*status = CU_STREAM_CAPTURE_STATUS_NONE;
	return result;
}

CUresult cuEventCreate(CUevent *event, unsigned int flags)
{
	DRIVER_CALL(result, NEEDS_RESOURCES);

	if (result)
		return result;
	*event = zeroed(sizeof(**event));
	**event = (struct CUevent_st){ events, stream_of(NULL), 0 };
	events = *event;
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	return result;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	DRIVER_CALL(result, NEEDS_RESOURCES);

	if (result)
		return result;
	stream_of(event->stream);
	event->stream = stream_of(stream);
	event->operation = event->stream->queued;
	return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	return result ? result : query(stream_of(event->stream), event->operation);
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
			unsigned int grid_z, unsigned int threads_x, unsigned int threads_y,
			unsigned int threads_z, unsigned int shared, CUstream stream, void **params,
			void **extra)
{
	const struct simt_kernel *kernel = (const struct simt_kernel *)function;
	struct operation *op;
	DRIVER_CALL(result, NEEDS_RESOURCES);

	if (result)
		return result;
	if (!grid_x || !threads_x || threads_x % 32 || threads_x > 1024 || shared || extra ||
	    grid_y * grid_z * threads_y * threads_z != 1)
		return CUDA_ERROR_INVALID_VALUE;
	op = enqueue(stream_of(stream), LAUNCH_TICKS, params[0], kernel->param_size);
	op->kernel = kernel;
	op->threads = threads_x;
	op->grid = op->blocks_left = grid_x;
	standin.launches++;
	return CUDA_SUCCESS;
}

static CUresult copy(CUstream stream, void *dst, const void *src, size_t len)
{
	struct operation *op;

	if (!dst || !src)
		return CUDA_ERROR_INVALID_VALUE;
	op = enqueue(stream_of(stream), COPY_TICKS, NULL, 0);
	op->dst = dst;
	op->src = src;
	op->len = len;
	return CUDA_SUCCESS;
}

static void *device_range(CUdeviceptr address, size_t len)
{
	return memory_find(current_context(), address, len, MEMORY_ANY & ~MEMORY_PINNED);
}

/* With pageable memory the real driver may block, so here it is refused. */
static void *pinned_range(const void *host, size_t len)
{
	standin.bytes_copied += len;
	return memory_find(current_context(), (uintptr_t)host, len, MEMORY_PINNED);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void *src, size_t len, CUstream stream)
{
	DRIVER_CALL(result, NEEDS_RESOURCES);

	return result ? result : copy(stream, device_range(dst, len), pinned_range(src, len), len);
}

CUresult cuMemcpyDtoHAsync(void *dst, CUdeviceptr src, size_t len, CUstream stream)
{
	DRIVER_CALL(result, NEEDS_RESOURCES);

	return result ? result : copy(stream, pinned_range(dst, len), device_range(src, len), len);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dst, CUdeviceptr src, size_t len, CUstream stream)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	if (result)
		return result;
	standin.ipc_bytes += memory_is_imported(src) ? len : 0;
	return copy(stream, device_range(dst, len), device_range(src, len), len);
}

static void *any_range(CUdeviceptr address, size_t len)
{
	return memory_is_known(address) ? memory_find(current_context(), address, len, MEMORY_ANY)
					: (void *)address;
}

/* With pageable memory it waits, as the real driver may. */
CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t len, CUstream stream)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	if (!result)
		result = copy(stream, any_range(dst, len), any_range(src, len), len);
	if (result)
		return result;
	standin.ipc_bytes += memory_is_imported(src) ? len : 0;
	standin.bytes_copied += !device_range(dst, 1) != !device_range(src, 1) ? len : 0;
	return memory_is_known(dst) && memory_is_known(src) ? CUDA_SUCCESS
							    : stream_drain(stream_of(stream));
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
			      unsigned int flags)
{
	struct operation *op;
	void *word;
	DRIVER_CALL(result, NEEDS_RESOURCES);

	if (result)
		return result;
	word = memory_find(current_context(), address, sizeof(value), MEMORY_ANY & ~MEMORY_MANAGED);
	if (!word || address % sizeof(value) || flags != CU_STREAM_WRITE_VALUE_DEFAULT)
		return CUDA_ERROR_INVALID_VALUE;
	op = enqueue(stream_of(stream), 0, &value, sizeof(value));
	op->dst = word;
	op->src = op->data;
	op->len = sizeof(value);
	return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *dst, CUdeviceptr src, size_t len)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	if (!result)
		result = copy(NULL, dst, device_range(src, len), len);
	return result ? result : stream_drain(stream_of(NULL));
}

/* Returns once the bytes are staged, long before they land, unless SYNC_MEMOPS is set. */
CUresult cuMemcpyHtoD(CUdeviceptr dst, const void *src, size_t len)
{
	struct operation *op;
	DRIVER_CALL(result, NEEDS_CONTEXT);

	if (!result)
		result = stream_drain(stream_of(NULL));
	if (result || !device_range(dst, len))
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	op = enqueue(stream_of(NULL), PAGEABLE_COPY_TICKS, src, len);
	op->dst = device_range(dst, len);
	op->src = op->data;
	op->len = len;
	if (memory_copies_synchronously(current_context(), dst))
		context_land_copies(current_context());
	return CUDA_SUCCESS;
}
