/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Open MPI unpacks a derived datatype wrongly when its fragments are out of order, as they never
 * are over btl tcp. So receives from one peer complete in order. btl ofi also reads its queue from
 * within its own sends, and so from within the handling of a fragment. Such a read reports no
 * receive, which would overtake that one.
 */
#include "fid/btl_ofi.h"

#include "base/hot.h"
#include "fid/mpi.h"
#include "fid/progress.h"

static struct fi_ops_msg msg_ops;
static bool reads_after_each_send;
static _Thread_local bool within_send;

static ssize_t btl_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	ssize_t ret = comp_msg_ops.send(ep, buf, len, desc, addr, context);

	within_send = !ret && reads_after_each_send;
	return ret;
}

/* btl ofi posts a receive again when it has handled the fragment. */
static ssize_t btl_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	struct comp_cq *cq = comp_ep_of(ep)->rx_cq;
	ssize_t ret = comp_msg_ops.recv(ep, buf, len, desc, addr, context);

	if (ret || !cq)
		return ret;
	comp_lock(cq->domain);
	cq->btl.reads = true;
	cq->btl.unhandled -= !!cq->btl.unhandled;
	comp_unlock(cq->domain);
	return 0;
}

static void set_up(void)
{
	msg_ops = comp_msg_ops;
	msg_ops.send = btl_send;
	msg_ops.recv = btl_recv;
	reads_after_each_send = comp_mpi_btl_reads_after_each_send();
}

/*
 * FI_DELIVERY_COMPLETE is its default for the sake of its puts. Acknowledging its sends too doubles
 * the packets, and deadlocks Open MPI 4.1 where osc pt2pt sends from within a wait. osc rdma makes
 * a put or a get of each block of a datatype, and MPI promises none before it has polled.
 */
void comp_btl_adapt(struct comp_ep *ep)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, set_up);
	ep->fid.msg = &msg_ops;
	ep->not_for_sends = FI_DELIVERY_COMPLETE;
	ep->base.proto.defers_rma = true;
	ep->base.proto.orders_receives = true;
}

static bool is_fragment(const struct comp_completion *done)
{
	return done->entry.flags & FI_RECV && !done->error;
}

/* Moves up to count other completions ahead of the fragments, and returns how many. */
static size_t pass_fragments(struct comp_queue *queue, size_t count)
{
	size_t passed = 0;

	for (size_t at = queue->head; at != queue->tail && passed < count; at++) {
		struct comp_completion other = *comp_queue_at(queue, at);

		if (is_fragment(&other))
			continue;
		for (size_t to = at; to != queue->head + passed; to--)
			*comp_queue_at(queue, to) = *comp_queue_at(queue, to - 1);
		*comp_queue_at(queue, queue->head + passed++) = other;
	}
	return passed;
}

COMP_APART ssize_t comp_btl_take(struct comp_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	bool nested = within_send || cq->btl.unhandled;
	size_t at = cq->queue.head;
	ssize_t ret;

	within_send = false;
	if (nested)
		count = pass_fragments(&cq->queue, count);
	ret = comp_cq_take(cq, buf, count, sources);
	for (; at != cq->queue.head; at++)
		cq->btl.unhandled += is_fragment(comp_queue_at(&cq->queue, at));
	return ret ? ret : -FI_EAGAIN;
}
