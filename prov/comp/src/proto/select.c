/* SPDX-License-Identifier: BSD-2-Clause */
/* The one place that decides how an operation travels, and how each of its chunks does. */
#include "proto/select.h"

#include "base/clock.h"
#include "pipeline/described.h"
#include "proto/attention.h"
#include "proto/ipc.h"
#include "proto/leases.h"

/* Where bodies are pulled anyway, a longer message waits for its receive, and saves a copy. */
#define PUSH_MAX COMP_KB(512)
/* Accesses by RDMA that are open to one peer. Each may pin its buffer. */
#define NATIVE_MAX 64

static struct comp_plan plan_of(enum comp_codec_id codec, size_t len)
{
	return (struct comp_plan){ .codec = comp_codec_by_id(codec), .len = len };
}

static struct comp_step raw_step(size_t len, enum comp_reason reason)
{
	return (struct comp_step){ plan_of(COMP_CODEC_NONE, len), reason, true, 0 };
}

static size_t chunk_len_of(const struct comp_settings *settings)
{
	return settings->chunk_size ? settings->chunk_size : COMP_CHUNK_MAX;
}

/* Returns COMP_TRIED if a codec may run. Shared memory is faster than any. */
static enum comp_reason bar_to_coding(const struct comp_op *op)
{
	const struct comp_settings *settings = &op->proto->settings;

	if (op->size <= MAX(settings->min_size, COMP_EAGER_MAX))
		return COMP_RAW_SMALL;
	if (comp_peer_is_local(&op->flow->peer))
		return COMP_RAW_SAME_NODE;
	if (comp_buffer_at(&op->buffer, op->offset).device == &comp_device_opaque)
		return COMP_RAW_TURNED_OFF;
	return settings->codec && settings->codec->id == COMP_CODEC_NONE ? COMP_RAW_TURNED_OFF
									 : COMP_TRIED;
}

static bool is_alone(const struct comp_op *op)
{
	const struct comp_flow *flow = op->flow;

	return TAILQ_FIRST(comp_op_is_initiated(op) ? &flow->initiated : &flow->targeted) == op &&
	       !TAILQ_NEXT(op, flow_entry);
}

static void run_trial(struct comp_op *op, const struct comp_decision *decision, const void *data)
{
	struct comp_plan plan = plan_of(decision->codec, decision->len);
	struct comp_outcome outcome = { .codec = decision->codec,
					.sampled = decision->sampled,
					.len = decision->len };

	outcome.coded_len = comp_encode_trial(&op->proto->coder, &plan, data, &outcome.time);
	comp_policy_observe(&op->flow->peer.link.policy, &op->proto->peers.timing->habits,
			    &outcome);
}

static struct comp_step ask_policy(struct comp_op *op, size_t left)
{
	struct comp_segment source = comp_buffer_at(&op->buffer, op->offset);
	struct comp_peer *peer = &op->flow->peer;
	struct comp_question question = { .data = source.device ? NULL : source.base,
					  .run = MIN(source.len, left),
					  .left = left,
					  .size = op->size,
					  .chunk_len = op->proto->settings.chunk_size,
					  .alone = is_alone(op),
					  .now = comp_now(),
					  .no_kernel = source.device &&
						       !comp_device_launches(source.device) };
	struct comp_decision decision;
	struct comp_plan plan;

	/* Marks would fill the receive queue of a target that computes, and then stop RDMA too. */
	if ((op->route != COMP_ROUTE_OPEN || op->flow->attention.state == COMP_ATTENTION_HELD) &&
	    comp_feedback_wants_mark(&peer->link, question.now))
		comp_packet_status(peer, 0);
	for (;;) {
		decision = comp_policy_choose(&peer->link.policy, &peer->peers->timing->habits,
					      &question);
		if (!decision.trial)
			break;
		run_trial(op, &decision, question.data);
	}
	plan = plan_of(decision.codec, decision.len);
	plan.by_cpu = decision.by_cpu;
	return (struct comp_step){ plan, decision.reason, decision.lasting, decision.sampled };
}

static struct comp_step step_for_plain(struct comp_op *op, size_t left)
{
	const struct comp_settings *settings = &op->proto->settings;

	if (!settings->codec)
		return ask_policy(op, left);
	return (struct comp_step){ .plan = { .codec = settings->codec,
					     .len = MIN(left, chunk_len_of(settings)) } };
}

/*
 * A bound or a codec is obeyed however fast the link, so that a result does not depend on timing.
 * A layout alone leaves the choice to the policy, and improves on pack where that is chosen.
 */
static struct comp_step step_for_described(struct comp_op *op, size_t left)
{
	struct comp_piece piece = comp_piece_at(&op->buffer, op->offset, op->allowed);
	struct comp_step step = { .plan = { .codec = piece.codec,
					    .len = chunk_len_of(&op->proto->settings) } };

	if (!piece.codec)
		step = step_for_plain(op, left);
	if (!piece.codec && piece.shape.type && step.plan.codec->id == COMP_CODEC_PACK)
		step.plan.codec = comp_codec_for_shape(&piece.shape);
	step.plan.len = comp_piece_chunk_len(&piece, step.plan.len);
	step.plan.shape = piece.shape;
	step.lasting &= piece.len == left;
	return step;
}

struct comp_step comp_select_step(struct comp_op *op)
{
	size_t left = op->allowed - op->offset;
	enum comp_reason bar = bar_to_coding(op);

	/* A frame's chunks have been chosen already. */
	if (op->flags & FI_COMP_FRAME || !left)
		return (struct comp_step){ .plan = plan_of(COMP_CODEC_NONE, left), .reason = bar };
	if (bar != COMP_TRIED)
		return raw_step(MIN(left, COMP_BODY_MAX), bar);
	return comp_described_any() ? step_for_described(op, left) : step_for_plain(op, left);
}

/* A frame's chunks and a description's pieces cannot be cut just anywhere. */
static size_t prefix_for(const struct comp_op *op)
{
	size_t credit = comp_credit_spendable(&op->flow->peer.credit, false);

	if (credit <= COMP_MESSAGE_COST)
		return 0;
	credit -= COMP_MESSAGE_COST;
	if (op->size <= credit)
		return op->size;
	if (op->flags & FI_COMP_FRAME || comp_described_any())
		return 0;
	return credit - credit % COMP_CHUNK_MAX;
}

static bool suits_pulling(const struct comp_op *op, size_t prefix)
{
	const struct comp_conn *conn = op->flow->peer.conn;
	const struct comp_segment *source = op->buffer.segments;

	return conn->transport->pulls && op->size > conn->packet_max &&
	       (op->size > PUSH_MAX || prefix < op->size) && op->buffer.count == 1 &&
	       (!source->device || comp_p2p_reaches(conn->transport, source)) &&
	       !op->proto->settings.checksum;
}

/* What fits a packet completes without the peer, as it does from the host's memory. */
static bool suits_ipc(const struct comp_op *op)
{
	const struct comp_segment *source = op->buffer.segments;
	const struct comp_peer *peer = &op->flow->peer;

	return op->size > peer->conn->packet_max && op->buffer.count == 1 &&
	       comp_ipc_may_use(op->proto, source) && comp_peer_is_local(peer) &&
	       !op->proto->settings.checksum && !comp_device_has_queue(source->device);
}

bool comp_select_is_offer(const struct comp_op *op)
{
	if (op->offer != COMP_OFFER_NONE)
		return op->offer == COMP_OFFER_DUE;
	return op->flags & FI_RMA && !op->offset && suits_ipc(op);
}

static enum comp_protocol select_for_message(struct comp_op *op, struct comp_step *step)
{
	size_t prefix = prefix_for(op);

	if (comp_select_is_eager(op->flow, op->flags, op->size))
		return COMP_EAGER;
	if (suits_ipc(op)) {
		op->allowed = 0;
		*step = raw_step(0, COMP_RAW_SAME_NODE);
		return COMP_IPC;
	}
	if (suits_pulling(op, prefix)) {
		op->allowed = prefix ? prefix : op->size;
		*step = comp_select_step(op);
		op->allowed = step->lasting ? 0 : prefix;
		step->plan.len = MIN(step->plan.len, op->allowed);
		return step->lasting ? COMP_PULL : COMP_PUSH;
	}
	op->allowed = prefix;
	*step = comp_select_step(op);
	return COMP_PUSH;
}

/* A description's bound or codec must be obeyed, whether or not the target polls. */
static bool insists_on_codec(const struct comp_op *op)
{
	struct comp_piece piece = { 0 };

	if (!(op->flags & FI_WRITE) || !comp_described_any() || bar_to_coding(op) != COMP_TRIED)
		return false;
	for (size_t at = 0; at < op->size && !piece.codec; at += piece.len)
		piece = comp_piece_at(&op->buffer, at, op->size);
	return piece.codec;
}

/* A fence vouches for earlier sends too, and only the target can. */
static bool must_see_target(struct comp_op *op)
{
	struct comp_flow *flow = op->flow;
	bool must = flow->routes.must_follow;

	flow->routes.must_follow = false;
	if (!(op->flags & FI_FENCE))
		return must;
	must |= flow->routes.pushed || flow->last_unacked > flow->peer.traffic.confirmed;
	flow->routes.pushed = false;
	return must;
}

/* The NIC checks no key for an empty access, and knows nothing of comp's checksums. */
static bool may_be_native(struct comp_op *op)
{
	const struct comp_settings *settings = &op->proto->settings;
	struct comp_place places[COMP_IOV_MAX];

	return settings->native_rma && !settings->checksum && !op->flow->peer.sealed && op->size &&
	       !(op->flags & (FI_ATOMIC | FI_COMP_FRAME)) && comp_buffer_is_on_host(&op->buffer) &&
	       !insists_on_codec(op) && comp_leases_locate(op, places) & COMP_RIGHT_RDMA;
}

/* A raw run that the policy sends to measure the link must be seen by the target too. */
static bool wants_codec(struct comp_op *op, struct comp_step *step)
{
	struct comp_routes *routes = &op->flow->routes;

	if (op->flags & FI_READ) {
		if (bar_to_coding(op) != COMP_TRIED)
			return false;
		if (!routes->read_pause)
			return true;
		routes->read_pause--;
		return false;
	}
	*step = comp_select_step(op);
	op->reason = step->reason;
	return step->plan.codec->id != COMP_CODEC_NONE || step->reason == COMP_RAW_PROBING ||
	       (!step->lasting && step->plan.len < op->size);
}

/*
 * RDMA would overtake an access that the target has yet to carry out, so a raw one follows that in
 * packets. Behind followers alone it waits, or a stream would never leave that route.
 */
static enum comp_rma_route route_for_raw(const struct comp_op *op)
{
	const uint32_t *open = op->flow->routes.open;

	if (open[COMP_ROUTE_PACKETS])
		return COMP_ROUTE_FOLLOWS;
	if (comp_is_inject(op->flags))
		return open[COMP_ROUTE_FOLLOWS] ? COMP_ROUTE_FOLLOWS : COMP_ROUTE_NATIVE;
	if (open[COMP_ROUTE_FOLLOWS] || open[COMP_ROUTE_NATIVE] >= NATIVE_MAX ||
	    !STAILQ_EMPTY(&op->flow->encodes))
		return COMP_ROUTE_RAW;
	return COMP_ROUTE_NATIVE;
}

/* Sets *step if it asks the policy. A lease may end while an access waits, so it looks anew. */
static enum comp_rma_route select_route(struct comp_op *op, struct comp_step *step)
{
	bool possible = may_be_native(op), coded = op->route == COMP_ROUTE_CODED;

	if (must_see_target(op) || !possible)
		return COMP_ROUTE_PACKETS;
	if (op->route == COMP_ROUTE_NONE) {
		comp_op_set_route(op, COMP_ROUTE_OPEN);
		coded = wants_codec(op, step);
	}
	if (!coded)
		return route_for_raw(op);
	switch (comp_attention_seek(op->flow, op->size)) {
	case COMP_ATTENTION_HELD:
		return COMP_ROUTE_PACKETS;
	case COMP_ATTENTION_ASKED:
		return COMP_ROUTE_CODED;
	default:
		op->reason = COMP_RAW_TARGET_AWAY;
		return route_for_raw(op);
	}
}

/* Over tcp, a write that a lease covers need not wait to hear that it was allowed. */
static bool may_be_quiet(struct comp_op *op)
{
	struct comp_place places[COMP_IOV_MAX];

	return !(op->flags & (COMP_ACKED_LEVELS | COMP_FROM_KERNEL)) &&
	       !op->flow->peer.conn->transport->pulls && comp_leases_locate(op, places);
}

static enum comp_protocol select_for_access(struct comp_op *op, struct comp_step *step)
{
	step->plan.codec = NULL;
	if (op->flow->peer.conn->transport->ops->rdma && op->route < COMP_ROUTE_PACKETS)
		comp_op_set_route(op, select_route(op, step));
	if (op->route == COMP_ROUTE_NATIVE)
		return COMP_NATIVE;
	if (op->route == COMP_ROUTE_RAW || op->route == COMP_ROUTE_CODED)
		return COMP_LATER;
	if (op->flags & FI_ATOMIC)
		return COMP_ATOMIC;
	if (op->flags & FI_READ)
		return COMP_READ;
	op->quiet = may_be_quiet(op);
	op->ack = !op->quiet;
	if (comp_select_is_offer(op))
		*step = raw_step(0, COMP_RAW_SAME_NODE);
	else if (!step->plan.codec)
		*step = comp_select_step(op);
	return COMP_WRITE;
}

enum comp_protocol comp_select_protocol(struct comp_op *op, struct comp_step *step)
{
	op->allowed = op->size;
	return op->flags & FI_SEND ? select_for_message(op, step) : select_for_access(op, step);
}
