/* SPDX-License-Identifier: BSD-2-Clause */
/* The sending side: taking operations in, and serving them in order within a window. */
#include "proto/transmit.h"

#include "base/hot.h"
#include "base/log.h"
#include "peer/wireup.h"
#include "pipeline/frame.h"
#include "proto/atomic.h"
#include "proto/attention.h"
#include "proto/eager.h"
#include "proto/native.h"
#include "proto/offer.h"
#include "proto/rma.h"
#include "proto/rndv.h"
#include "proto/tx_chunks.h"

/* What may be under way to one peer. A device codes one batch while the last is on the link. */
#define WINDOW COMP_MB(2)
#define DEVICE_WINDOW COMP_MB(6)
/* More would save little, and leave the target idle meanwhile. */
#define DEFERRED_MAX 64

/* Past the domain's limit each peer gets one packet, so that stalled ones hold up no other. */
static bool has_window(const struct comp_flow *flow, size_t window)
{
	size_t weight = flow->peer.traffic.weight + flow->encoding;

	return !weight || (weight < window && !comp_staging_is_tight(flow->peer.peers->staging));
}

static int start(struct comp_op *op)
{
	struct comp_step step;
	enum comp_protocol protocol = comp_select_protocol(op, &step);

	if (protocol == COMP_NATIVE) {
		if (comp_native_start(op))
			return 0;
		comp_op_set_route(op, COMP_ROUTE_PACKETS);
		protocol = comp_select_protocol(op, &step);
	}
	switch (protocol) {
	case COMP_LATER:
		op->flow->routes.blocked = true;
		return 0;
	case COMP_EAGER:
		return comp_eager_start(op);
	case COMP_PUSH:
		return comp_rndv_push(op, &step);
	case COMP_PULL:
		return comp_rndv_offer(op, &step);
	case COMP_IPC:
		return comp_rndv_export(op, &step);
	case COMP_WRITE:
		return comp_rma_write(op, &step);
	case COMP_READ:
		return comp_rma_request(op, COMP_PKT_READ, NULL, 0);
	default:
		return comp_atomic_start(op);
	}
}

static bool may_start(const struct comp_op *op)
{
	const struct comp_flow *flow = op->flow;

	if (flow->routes.blocked || (op->flags & FI_FENCE && op != TAILQ_FIRST(&flow->initiated)))
		return false;
	/* A packet with no chunk would overtake those that are being made. */
	return STAILQ_EMPTY(&flow->encodes) ||
	       (op->size > COMP_EAGER_MAX && !(op->flags & (FI_READ | FI_ATOMIC)));
}

static struct comp_op *next_op(struct comp_flow *flow)
{
	struct comp_op *queued = TAILQ_FIRST(&flow->queued), *sending = TAILQ_FIRST(&flow->sending);

	if (queued && queued->state == COMP_OP_QUEUED && !may_start(queued))
		queued = NULL;
	if (queued && comp_offer_is_under_way(queued))
		queued = NULL;
	if (sending && comp_offer_is_under_way(sending))
		sending = NULL;
	/* A read's request is short, and starts a transfer the other way. */
	return queued && (!sending || flow->queued_next || queued->flags & FI_READ) ? queued
										    : sending;
}

/* Returns -FI_EAGAIN if nothing could be sent. */
static int advance(struct comp_op *op)
{
	int ret;

	op->flow->queued_next = op->state == COMP_OP_SENDING;
	if (op->state != COMP_OP_QUEUED)
		return comp_select_is_offer(op) ? comp_offer_send(op) : comp_chunks_send_next(op);
	ret = start(op);
	if (ret && ret != -FI_EAGAIN)
		comp_op_end(op, -ret);
	return ret;
}

/* A device's chunks pass the window in batches, since one at a time each would have a launch. */
static bool may_pass(const struct comp_op *op, unsigned int *batch_left)
{
	if (comp_buffer_is_on_host(&op->buffer))
		return has_window(op->flow, WINDOW);
	if (!*batch_left && has_window(op->flow, DEVICE_WINDOW))
		*batch_left = COMP_LAUNCH_MAX;
	if (!*batch_left)
		return false;
	--*batch_left;
	return true;
}

static void uncork(struct comp_conn *conn)
{
	if (conn && conn->corked)
		conn->transport->ops->uncork(conn);
}

/* Short operations that are waiting together leave together. */
static void cork_for(const struct comp_op *op)
{
	struct comp_conn *conn = op->flow->peer.conn;

	if (op->size > COMP_EAGER_MAX)
		uncork(conn);
	else if (TAILQ_NEXT(op, entry) && conn->transport->ops->uncork)
		conn->corked = true;
}

/* After a chunk that this thread has coded, the transport and the other peers get a turn. */
static enum comp_pause serve(struct comp_flow *flow)
{
	const struct comp_coder *coder = &comp_proto_of(flow)->coder;
	int64_t codec_time = coder->pipeline->codec_time;
	unsigned int batch_left = 0;
	struct comp_op *op;

	while (flow->peer.state == COMP_PEER_UP && (op = next_op(flow))) {
		if (!may_pass(op, &batch_left))
			return COMP_PAUSE_FULL;
		if (coder->pipeline->codec_time != codec_time ||
		    (coder->workers && comp_workers_are_busy(coder->workers, true)))
			return COMP_PAUSE_BUSY;
		cork_for(op);
		if (advance(op) == -FI_EAGAIN)
			return COMP_PAUSE_FULL;
	}
	return COMP_PAUSE_IDLE;
}

void comp_transmit_pump(struct comp_flow *flow)
{
	comp_chunks_flush(flow);
	flow->routes.blocked = false;
	flow->deferred = 0;
	flow->pause = serve(flow);
	uncork(flow->peer.conn);
	if (flow->attention.state == COMP_ATTENTION_HELD)
		comp_attention_release(flow);
	if (flow->pause == COMP_PAUSE_BUSY || !STAILQ_EMPTY(&flow->encodes)) {
		comp_flow_activate(flow);
		/* This launches the kernels. */
		comp_chunks_flush(flow);
	}
}

static int prepare_frame(struct comp_op *op)
{
	const struct comp_segment *frame = &op->buffer.segments[0];

	if (op->flags & FI_INJECT)
		return -FI_EBADFLAGS;
	if (op->buffer.count != 1 || frame->device) {
		COMP_WARN("refusing a frame: it must be one piece of host memory");
		return -FI_EINVAL;
	}
	op->frame_cursor = 0;
	return comp_frame_check(frame->base, frame->len, &op->size);
}

/* FI_INJECT promises that the buffer is free on return. */
static int prepare_copy(struct comp_op *op)
{
	int ret;

	if (op->size > COMP_EAGER_MAX)
		return -FI_EMSGSIZE;
	op->copy = comp_staging_get(op->proto->peers.staging, op->size);
	if (!op->copy)
		return -FI_ENOMEM;
	ret = comp_buffer_read(&op->buffer, 0, op->copy->bytes, op->size);
	return ret ? ret
		   : comp_buffer_init(&op->buffer, &(struct iovec){ op->copy->bytes, op->size }, 1,
				      false);
}

static int prepare(struct comp_op *op, const struct comp_request *request)
{
	int ret = 0;

	op->size = op->buffer.len;
	/* Only the target can say whether a remote access was allowed. */
	op->ack = !(op->flags & FI_SEND) || op->flags & COMP_ACKED_LEVELS;
	if (op->flags & FI_ATOMIC)
		return comp_atomic_prepare(op, request);
	if (op->flags & FI_COMP_FRAME)
		ret = prepare_frame(op);
	else if (op->flags & FI_INJECT)
		ret = prepare_copy(op);
	op->limit = op->size;
	return !ret && op->flags & FI_RMA ? comp_rma_set_ranges(op, request, op->size) : ret;
}

/* Whether a packet made now would be the next to go. */
static bool is_clear(const struct comp_flow *flow, uint64_t flags)
{
	struct comp_conn *conn = flow->peer.conn;

	if (flow->peer.state != COMP_PEER_UP || !TAILQ_EMPTY(&flow->queued) ||
	    !STAILQ_EMPTY(&flow->encodes) || (flags & FI_FENCE && !TAILQ_EMPTY(&flow->initiated)))
		return false;
	return comp_is_inject(flags) ? conn->transport->ops->has_room(conn)
				     : has_window(flow, WINDOW);
}

/* An inject must leave at once, and copies must not pile up. */
static bool must_wait(struct comp_flow *flow, const struct comp_op *op)
{
	if (!comp_is_inject(op->flags))
		return op->copy && !TAILQ_EMPTY(&flow->queued) &&
		       comp_staging_is_tight(flow->peer.peers->staging);
	if (!is_clear(flow, op->flags))
		return true;
	if (!(op->flags & FI_SEND) || comp_select_is_eager(flow, op->flags, op->size))
		return false;
	comp_packet_ask_for_credit(&flow->peer);
	return true;
}

static int ensure_connection(struct comp_peer *peer)
{
	if (peer->peers->addresses)
		return peer->state == COMP_PEER_IDLE ? comp_wireup_connect(peer) : 0;
	return peer->state == COMP_PEER_IDLE || peer->state == COMP_PEER_CLOSING ? -FI_ENOTCONN : 0;
}

/*
 * A short access behind an open operation waits for others to share its segment. The application
 * may poll once between two posts, so only a second poll shows that no more are coming.
 */
static bool defer(struct comp_flow *flow, const struct comp_op *op)
{
	if (!op->proto->defers_rma || !(op->flags & FI_RMA) || op->size > COMP_EAGER_MAX ||
	    op == TAILQ_FIRST(&flow->initiated) || flow->peer.state != COMP_PEER_UP ||
	    !flow->peer.conn->transport->ops->uncork || ++flow->deferred == DEFERRED_MAX)
		return false;
	flow->yields = true;
	comp_flow_activate(flow);
	return true;
}

static COMP_APART int post_op(struct comp_flow *flow, const struct comp_request *request)
{
	struct comp_op *op;
	int ret = comp_op_from_request(comp_proto_of(flow), request, &op);

	if (ret)
		return ret;
	ret = prepare(op, request);
	if (!ret)
		ret = ensure_connection(&flow->peer);
	if (!ret && must_wait(flow, op))
		ret = -FI_EAGAIN;
	if (ret) {
		comp_op_discard(op);
		return ret;
	}
	if (!(op->flags & (FI_READ | FI_ATOMIC | FI_COMP_FRAME)))
		comp_flow_capture(flow, &op->buffer);
	comp_op_attach(op, flow);
	comp_op_set_state(op, COMP_OP_QUEUED);
	if (comp_is_inject(op->flags))
		advance(op);
	else if (!defer(flow, op))
		comp_transmit_pump(flow);
	return 0;
}

int comp_transmit_post(struct comp_flow *flow, const struct comp_request *request)
{
	struct comp_buffer source;
	int ret;

	if ((request->flags & (FI_SEND | COMP_ACKED_LEVELS)) != FI_SEND ||
	    request->iov_count != 1 ||
	    !comp_select_is_eager(flow, request->flags, request->iov->iov_len) ||
	    !is_clear(flow, request->flags))
		return post_op(flow, request);
	ret = comp_proto_buffer(comp_proto_of(flow), &source, request->iov, request->desc, 1);
	if (ret)
		return ret;
	comp_flow_capture(flow, &source);
	return comp_eager_send(flow, request, &source);
}

bool comp_transmit_cancel(struct comp_proto *proto, void *context)
{
	struct comp_peer *peer;
	struct comp_op *op;

	TAILQ_FOREACH(peer, &proto->peers.all, entry) {
		TAILQ_FOREACH(op, &comp_flow_of(peer)->queued, entry) {
			if (op->state == COMP_OP_QUEUED && op->context == context) {
				comp_op_end(op, FI_ECANCELED);
				return true;
			}
		}
	}
	return false;
}
