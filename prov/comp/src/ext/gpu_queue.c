/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Serves the requests of an application's kernels as ordinary writes, reads and atomics. Three
 * tickets follow each other round the ring:
 *
 *   retired <= signalled <= taken
 *
 * A request is taken by posting its data, signalled once that has arrived, and retired once its
 * signal has. The first failure stops all three, so no signal ever vouches for missing data.
 */
#include "ext/gpu_queue.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hot.h"
#include "base/log.h"
#include "mem/mapping.h"

/* Requests taken before the link gets a turn. */
#define BATCH 32
/* A kernel cannot wake a sleeper, so it is polled: flat out for this long after a request. */
#define EAGER_NS (10 * COMP_MS)

/* What the host and the device both see. */
struct mapped {
	struct fi_comp_gpu_status status;
	_Alignas(128) struct fi_comp_gpu_request ring[];
};

struct entry {
	struct comp_gpu_queue *queue;
	/* A copy, since a faulty kernel may change the original after it has been checked. */
	struct fi_comp_gpu_request request;
	bool open; /* its data or its signal is under way */
};

struct comp_gpu_queue {
	struct comp_endpoint *ep;
	void *context;
	struct comp_mapping mapping;
	uint64_t retired, signalled, taken;
	size_t open_ops;
	int error; /* positive FI_E* code */
	int64_t taken_at;
	size_t depth;
	struct entry entries[];
};

static struct mapped *mapped_of(const struct comp_gpu_queue *queue)
{
	return queue->mapping.host;
}

static size_t mapped_size(size_t depth)
{
	return sizeof(struct mapped) + depth * sizeof(struct fi_comp_gpu_request);
}

static struct entry *entry_of(struct comp_gpu_queue *queue, uint64_t ticket)
{
	return &queue->entries[ticket & (queue->depth - 1)];
}

static bool has_signal(const struct fi_comp_gpu_request *request)
{
	return request->op == FI_COMP_GPU_SIGNAL_SET || request->op == FI_COMP_GPU_SIGNAL_ADD;
}

static uint64_t data_flags(const struct fi_comp_gpu_request *request)
{
	return FI_RMA | (request->op == FI_COMP_GPU_GET ? FI_READ : FI_WRITE);
}

static void stop(struct comp_gpu_queue *queue, int error)
{
	queue->error = error;
	__atomic_store_n(&mapped_of(queue)->status.error, error, __ATOMIC_RELEASE);
}

static void fail(struct comp_gpu_queue *queue, const struct fi_comp_gpu_request *request, int error)
{
	struct comp_completion failure = {
		.entry = { .op_context = queue->context, .flags = data_flags(request) },
		.source = FI_ADDR_NOTAVAIL,
		.error = error,
	};

	if (queue->error)
		return;
	COMP_WARN("a kernel's request for %" PRIu64 " bytes at 0x%" PRIx64 " of peer %" PRIu64
		  ", key 0x%" PRIx64 ", has stopped its queue: %s",
		  request->len, request->offset, request->peer, request->key, fi_strerror(error));
	if (queue->ep->proto.sinks.tx)
		comp_queue_push(queue->ep->proto.sinks.tx, failure);
	stop(queue, error);
}

void comp_gpu_queue_complete(void *context, int error)
{
	struct entry *entry = context;
	struct comp_gpu_queue *queue = entry->queue;

	entry->open = false;
	queue->open_ops--;
	if (error)
		fail(queue, &entry->request, error);
}

static int post(struct comp_gpu_queue *queue, struct entry *entry, void *local,
		const struct fi_rma_iov *remote, uint64_t flags)
{
	static const struct comp_atomic_request sum = { .datatype = FI_UINT64, .op = FI_SUM };
	struct comp_request request = { .iov = &(struct iovec){ local, remote->len },
					.iov_count = 1,
					.addr = entry->request.peer,
					.context = entry,
					.flags = flags | COMP_FROM_KERNEL,
					.rma_iov = remote,
					.rma_iov_count = 1,
					.atomic = flags & FI_ATOMIC ? &sum : NULL };
	int ret;

	/* It may be over before the call returns. */
	entry->queue = queue;
	entry->open = true;
	queue->open_ops++;
	ret = comp_endpoint_transmit(queue->ep, &request);
	if (ret)
		comp_gpu_queue_complete(entry, 0);
	return ret;
}

static int post_data(struct comp_gpu_queue *queue, struct entry *entry)
{
	const struct fi_comp_gpu_request *request = &entry->request;
	struct fi_rma_iov remote = { request->offset, request->len, request->key };
	void *local = (void *)request->local;

	if (has_signal(request) ? request->signal_offset % sizeof(uint64_t)
				: request->op != FI_COMP_GPU_PUT && request->op != FI_COMP_GPU_GET)
		return -FI_EINVAL;
	if (!request->len && has_signal(request))
		return 0;
	/* To the host, a pointer to shared or local memory would be a wild one. */
	if (request->len && !comp_mapping_reaches(&queue->mapping, local, request->len,
						  request->op == FI_COMP_GPU_GET))
		return -FI_EFAULT;
	return post(queue, entry, local, &remote, data_flags(request));
}

static int post_signal(struct comp_gpu_queue *queue, struct entry *entry)
{
	struct fi_comp_gpu_request *request = &entry->request;
	struct fi_rma_iov remote = { request->signal_offset, sizeof(uint64_t),
				     request->signal_key };

	if (!has_signal(request))
		return 0;
	return post(queue, entry, &request->signal_value, &remote,
		    FI_WRITE | (request->op == FI_COMP_GPU_SIGNAL_ADD ? FI_ATOMIC : FI_RMA));
}

/* Returns whether to go on to the next request. */
static bool went_through(struct comp_gpu_queue *queue, const struct entry *entry, int ret)
{
	if (ret && ret != -FI_EAGAIN)
		fail(queue, &entry->request, -ret);
	return !ret;
}

static bool take_next(struct comp_gpu_queue *queue)
{
	struct entry *entry = entry_of(queue, queue->taken);
	const struct fi_comp_gpu_request *slot = &mapped_of(queue)->ring[entry - queue->entries];

	if (queue->taken - queue->retired == queue->depth ||
	    __atomic_load_n(&slot->stamp, __ATOMIC_ACQUIRE) != queue->taken + 1)
		return false;
	entry->request = *slot;
	queue->taken_at = comp_now();
	return went_through(queue, entry, post_data(queue, entry));
}

static bool signal_next(struct comp_gpu_queue *queue)
{
	struct entry *entry = entry_of(queue, queue->signalled);

	return queue->signalled != queue->taken && !entry->open &&
	       went_through(queue, entry, post_signal(queue, entry));
}

COMP_APART void comp_gpu_queue_serve(struct comp_gpu_queue *queue)
{
	uint64_t retired = queue->retired;

	for (int count = 0; count < BATCH && !queue->error && take_next(queue); count++)
		queue->taken++;
	while (!queue->error && signal_next(queue))
		queue->signalled++;
	while (!queue->error && retired != queue->signalled && !entry_of(queue, retired)->open)
		retired++;
	if (retired == queue->retired)
		return;
	queue->retired = retired;
	__atomic_store_n(&mapped_of(queue)->status.retired, retired, __ATOMIC_RELEASE);
}

int64_t comp_gpu_queue_timeout(const struct comp_gpu_queue *queue)
{
	if (queue->error)
		return INT64_MAX;
	return comp_now() - queue->taken_at < EAGER_NS ? 0 : COMP_MS;
}

struct fi_comp_gpu *comp_gpu_queue_handle(const struct comp_gpu_queue *queue)
{
	return queue->mapping.on_device;
}

int comp_gpu_queue_status(struct comp_gpu_queue *queue)
{
	return -queue->error;
}

int comp_gpu_queue_cancel(struct comp_gpu_queue *queue)
{
	if (!queue->error)
		stop(queue, FI_ECANCELED);
	return 0;
}

int comp_gpu_queue_reset(struct comp_gpu_queue *queue)
{
	struct mapped *on_device = queue->mapping.host_on_device;
	const struct fi_comp_gpu fresh = { .size = sizeof(fresh),
					   .depth = queue->depth,
					   .ring = on_device->ring,
					   .status = &on_device->status };
	int ret;

	if (queue->open_ops)
		return -FI_EBUSY;
	ret = comp_device_write(queue->mapping.device, queue->mapping.on_device, &fresh,
				sizeof(fresh));
	if (ret)
		return ret;
	memset(mapped_of(queue), 0, mapped_size(queue->depth));
	queue->retired = queue->signalled = queue->taken = 0;
	queue->error = 0;
	return 0;
}

int comp_gpu_queue_open(struct comp_endpoint *ep, size_t depth, void *context,
			struct comp_gpu_queue **out)
{
	struct comp_gpu_queue *queue = calloc(1, sizeof(*queue) + depth * sizeof(*queue->entries));
	int ret;

	if (!queue)
		return -FI_ENOMEM;
	queue->ep = ep;
	queue->context = context;
	queue->depth = depth;
	ret = comp_mapping_open(&queue->mapping, mapped_size(depth), sizeof(struct fi_comp_gpu));
	if (ret) {
		free(queue);
		return ret;
	}
	ret = comp_gpu_queue_reset(queue);
	if (ret)
		comp_gpu_queue_close(queue);
	else
		*out = queue;
	return ret;
}

void comp_gpu_queue_close(struct comp_gpu_queue *queue)
{
	comp_gpu_queue_cancel(queue);
	comp_mapping_close(&queue->mapping);
	free(queue);
}
