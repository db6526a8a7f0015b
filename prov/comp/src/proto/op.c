/* SPDX-License-Identifier: BSD-2-Clause */
/* An operation, from its posting or arrival to its completion. */
#include "proto/op.h"

#include <assert.h>

#include "base/hot.h"

#define REPORTED_FLAGS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | COMP_DIRECTIONS | FI_MULTI_RECV)
/* While reads arrive raw, one in this many asks the target to try a codec. */
#define READ_PAUSE_MAX 127

int comp_ops_init(struct comp_ops *ops)
{
	comp_pool_init(&ops->pool, sizeof(struct comp_op));
	return comp_hash_init(&ops->by_id);
}

void comp_ops_destroy(struct comp_ops *ops)
{
	assert(!ops->initiated && !ops->targeted);
	comp_hash_destroy(&ops->by_id);
	comp_pool_destroy(&ops->pool);
}

static size_t *count_of_kind(struct comp_ops *ops, uint64_t flags)
{
	return flags & (FI_SEND | FI_READ | FI_WRITE) ? &ops->initiated : &ops->targeted;
}

struct comp_op *comp_op_new(struct comp_proto *proto, uint64_t flags)
{
	struct comp_op *op = comp_pool_get(&proto->ops.pool);

	if (!op)
		return NULL;
	memset(op, 0, offsetof(struct comp_op, context));
	op->proto = proto;
	op->flags = flags;
	++*count_of_kind(&proto->ops, flags);
	return op;
}

int comp_op_from_request(struct comp_proto *proto, const struct comp_request *request,
			 struct comp_op **out)
{
	struct comp_op *op;
	int ret;

	if (*count_of_kind(&proto->ops, request->flags) >=
	    (request->flags & FI_RECV ? COMP_RX_MAX : COMP_TX_MAX))
		return -FI_EAGAIN;
	op = comp_op_new(proto, request->flags);
	if (!op)
		return -FI_ENOMEM;
	ret = comp_proto_buffer(proto, &op->buffer, request->iov, request->desc,
				request->iov_count);
	if (ret) {
		comp_op_discard(op);
		return ret;
	}
	op->context = request->context;
	op->tag = request->tag;
	op->data = request->data;
	op->id = ++proto->ops.last_id;
	*out = op;
	return 0;
}

static struct comp_op_list *list_of(struct comp_op *op)
{
	return comp_op_is_initiated(op) ? &op->flow->initiated : &op->flow->targeted;
}

void comp_op_attach(struct comp_op *op, struct comp_flow *flow)
{
	assert(!op->flow);
	op->flow = flow;
	comp_peer_hold(&flow->peer);
	TAILQ_INSERT_TAIL(list_of(op), op, flow_entry);
}

void comp_op_discard(struct comp_op *op)
{
	struct comp_proto *proto = op->proto;

	assert(!op->holds && !op->published);
	if (op->flow) {
		TAILQ_REMOVE(list_of(op), op, flow_entry);
		comp_peer_release(&op->flow->peer);
	}
	if (op->copy)
		comp_staging_put(proto->peers.staging, op->copy);
	if (op->mr)
		fi_close(&op->mr->fid);
	--*count_of_kind(&proto->ops, op->flags);
	comp_pool_put(&proto->ops.pool, op);
}

static void leave_state(struct comp_op *op)
{
	switch (op->state) {
	case COMP_OP_POSTED:
		comp_match_remove_receive(comp_matcher_for(op->proto, op->flags), &op->match);
		if (op->match.peer)
			comp_peer_release(op->match.peer);
		break;
	case COMP_OP_QUEUED:
	case COMP_OP_PUSHING:
		TAILQ_REMOVE(&op->flow->queued, op, entry);
		break;
	case COMP_OP_SENDING:
		TAILQ_REMOVE(&op->flow->sending, op, entry);
		break;
	default:
		break;
	}
}

void comp_op_set_state(struct comp_op *op, enum comp_op_state state)
{
	assert(state > op->state);
	leave_state(op);
	op->state = state;
	switch (state) {
	case COMP_OP_POSTED:
		if (op->match.peer)
			comp_peer_hold(op->match.peer);
		comp_match_add_receive(comp_matcher_for(op->proto, op->flags), &op->match);
		break;
	case COMP_OP_QUEUED:
		TAILQ_INSERT_TAIL(&op->flow->queued, op, entry);
		break;
	case COMP_OP_PUSHING:
		TAILQ_INSERT_HEAD(&op->flow->queued, op, entry);
		break;
	case COMP_OP_SENDING:
		TAILQ_INSERT_TAIL(&op->flow->sending, op, entry);
		comp_flow_activate(op->flow);
		break;
	default:
		break;
	}
}

static uint64_t id_key(const struct comp_flow *flow, uint64_t id)
{
	return comp_hash_mix((uintptr_t)flow, id);
}

void comp_op_publish(struct comp_op *op)
{
	assert(!op->published);
	op->published = true;
	comp_hash_insert(&op->proto->ops.by_id, &op->by_id, id_key(op->flow, op->id));
}

struct comp_op *comp_op_find(struct comp_flow *flow, uint64_t id, bool initiated)
{
	comp_hash_for_each(node, &comp_proto_of(flow)->ops.by_id, id_key(flow, id)) {
		struct comp_op *op = container_of(node, struct comp_op, by_id);

		if (op->id == id && op->flow == flow && comp_op_is_initiated(op) == initiated)
			return op;
	}
	return NULL;
}

void comp_report_transmit(struct comp_proto *proto, void *context, uint64_t flags, int error)
{
	const struct comp_sinks *sinks = &proto->sinks;

	if (flags & COMP_FROM_KERNEL) {
		sinks->from_kernel(context, error);
		return;
	}
	if (sinks->tx && (flags & FI_COMPLETION || error))
		comp_queue_push(sinks->tx, (struct comp_completion){
						   .entry = { .op_context = context,
							      .flags = flags & REPORTED_FLAGS },
						   .source = FI_ADDR_NOTAVAIL,
						   .error = error,
					   });
	comp_counter_count(sinks->counters[comp_direction_index(flags)], error);
}

static void report_targeted(struct comp_op *op)
{
	const struct comp_sinks *sinks = &op->proto->sinks;
	size_t len = op->flags & FI_DISCARD ? op->size : op->limit;
	int error = !op->error && len < op->size ? FI_ETRUNC : op->error;

	/* A failed remote access is the initiator's to hear about. */
	if (error && op->flags & (FI_REMOTE_READ | FI_REMOTE_WRITE))
		return;
	if (sinks->rx && (op->flags & (FI_COMPLETION | FI_MULTI_RECV) || error))
		comp_queue_push(
			sinks->rx,
			(struct comp_completion){
				.entry = { op->context,
					   op->flags & (REPORTED_FLAGS | FI_REMOTE_CQ_DATA), len,
					   op->buffer.count ? op->buffer.segments[0].base : NULL,
					   op->data, op->tag },
				.source = op->flow ? comp_peer_index(op->flow->peer.source)
						   : FI_ADDR_NOTAVAIL,
				.overflow = op->size - len,
				.error = error,
			});
	comp_counter_count(sinks->counters[comp_direction_index(op->flags)], error);
	for (size_t i = 0; op->flags & FI_REMOTE_WRITE && i < op->range_count; i++) {
		if (!i || op->regions[i] != op->regions[i - 1])
			comp_counter_count(op->regions[i]->counter, 0);
	}
}

static void complete_targeted(struct comp_op *op)
{
	struct comp_op *parent = op->parent;
	bool last = parent && !--parent->holds && parent->state == COMP_OP_DONE;

	/* The data of a read is its own acknowledgement. */
	if (op->ack && (op->error || !(op->flags & FI_REMOTE_READ || op->quiet)))
		comp_send_ack(op->flow, op->id, op->error, op->quiet);
	/* Messages finish in any order, and the last of them gives the buffer back. */
	if (last && !parent->error)
		op->flags |= FI_MULTI_RECV;
	report_targeted(op);
	if (last && parent->error)
		report_targeted(parent);
	if (last)
		comp_op_discard(parent);
	comp_op_discard(op);
}

static COMP_APART void leave_route(struct comp_op *op)
{
	struct comp_flow *flow = op->flow;
	struct comp_routes *routes = &flow->routes;

	if (op->route >= COMP_ROUTE_PACKETS && op->flags & FI_WRITE && op->error &&
	    op->error != FI_EACCES && flow->peer.state == COMP_PEER_UP)
		routes->must_follow = true;
	if (op->route >= COMP_ROUTE_PACKETS && op->flags & FI_READ && op->size > COMP_EAGER_MAX &&
	    !op->error) {
		routes->read_pause = op->coded ? 0 : routes->read_back_off;
		routes->read_back_off =
			op->coded ? 0 : MIN(2 * routes->read_back_off + 1, READ_PAUSE_MAX);
	}
	comp_op_set_route(op, COMP_ROUTE_NONE);
	if (flow->attention.state == COMP_ATTENTION_HELD)
		comp_flow_activate(flow);
}

static void complete_initiated(struct comp_op *op)
{
	comp_report_transmit(op->proto, op->context, op->flags, op->error);
	if (op->route)
		leave_route(op);
	/* A fenced operation may be waiting for this one, or one for another route. */
	if (!TAILQ_EMPTY(&op->flow->queued))
		comp_flow_activate(op->flow);
	comp_op_discard(op);
}

static struct comp_op *first_receive(const struct comp_flow *flow)
{
	struct comp_op *op = TAILQ_FIRST(&flow->targeted);

	while (op && !(op->flags & FI_RECV))
		op = TAILQ_NEXT(op, flow_entry);
	return op;
}

/* A message that waits for a CTS or a decode is overtaken by later ones that do not. */
static void complete_in_order(struct comp_flow *flow)
{
	struct comp_op *op;

	comp_peer_hold(&flow->peer);
	while ((op = first_receive(flow)) && op->state == COMP_OP_DONE && !op->holds)
		complete_targeted(op);
	comp_peer_release(&flow->peer);
}

static void complete(struct comp_op *op)
{
	if (comp_op_is_initiated(op))
		complete_initiated(op);
	else if (op->proto->orders_receives && op->flags & FI_RECV && op->flow)
		complete_in_order(op->flow);
	else
		complete_targeted(op);
}

COMP_APART void comp_op_end(struct comp_op *op, int error)
{
	if (!op->error)
		op->error = error;
	if (op->published)
		comp_hash_remove(&op->proto->ops.by_id, &op->by_id);
	op->published = false;
	comp_op_set_state(op, COMP_OP_DONE);
	if (!op->holds)
		complete(op);
	else if (op->flow && !STAILQ_EMPTY(&op->flow->in.decodes))
		comp_flow_activate(op->flow); /* its decodes may be waiting for more chunks */
}

void comp_op_release(struct comp_op *op, int error)
{
	assert(op->holds);
	if (!op->error)
		op->error = error;
	if (!--op->holds && op->state == COMP_OP_DONE)
		complete(op);
}

void comp_op_sent_all(struct comp_op *op)
{
	if (op->offset < op->limit)
		comp_op_set_state(op, COMP_OP_ANNOUNCED);
	else if (op->ack && comp_op_is_initiated(op))
		comp_op_set_state(op, COMP_OP_WAITING);
	else
		comp_op_end(op, 0);
}

void comp_op_receive_whole(struct comp_op *op, struct comp_completion done)
{
	struct comp_proto *proto = op->proto;

	assert(op->state == COMP_OP_POSTED);
	leave_state(op);
	if (proto->sinks.rx && op->flags & FI_COMPLETION)
		comp_queue_push(proto->sinks.rx, done);
	comp_counter_count(proto->sinks.counters[comp_direction_index(FI_RECV)], 0);
	proto->ops.targeted--;
	comp_pool_put(&proto->ops.pool, op);
}

/* Ending one may complete later ones that were DONE, so those are passed first. */
static void fail_list(struct comp_op_list *list, int error)
{
	struct comp_op *op, *next;

	/* Their ids mean nothing on a later connection. */
	TAILQ_FOREACH(op, list, flow_entry)
		op->ack = false;
	for (op = TAILQ_FIRST(list); op; op = next) {
		next = TAILQ_NEXT(op, flow_entry);
		while (next && next->state == COMP_OP_DONE)
			next = TAILQ_NEXT(next, flow_entry);
		if (op->state != COMP_OP_DONE)
			comp_op_end(op, error);
	}
}

void comp_op_fail_all(struct comp_flow *flow, int error)
{
	fail_list(&flow->initiated, error);
	fail_list(&flow->targeted, error);
}

void comp_send_ack(struct comp_flow *flow, uint64_t id, int error, bool quiet)
{
	struct comp_packet *packet = comp_packet_new(
		&flow->peer, COMP_PKT_ACK, quiet ? COMP_FLAG_QUIET : 0, sizeof(struct comp_ack));

	if (!packet) {
		comp_peer_fail(&flow->peer, FI_ENOMEM, "there is no memory to answer it");
		return;
	}
	((struct comp_ack *)packet->hdr)->id = id;
	((struct comp_ack *)packet->hdr)->error = error;
	comp_packet_send(&flow->peer, packet);
}
