/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiving side of messages: posted receives, arrivals and probes. */
#include "proto/recv.h"

#include <limits.h>

#include "base/hot.h"
#include "proto/rndv.h"
#include "proto/rx_chunks.h"

static void deliver_chunks(struct comp_op *op, const struct comp_message *message)
{
	struct comp_stored *stored;

	if (message->prefix < message->size) {
		comp_rndv_answer(op, message);
	} else {
		comp_op_set_state(op, COMP_OP_RECEIVING);
		if (message->arrived < message->size)
			comp_op_publish(op);
	}
	STAILQ_FOREACH(stored, &message->chunks, entry) {
		comp_chunks_place(op, &stored->chunk, stored->slot);
		stored->slot = NULL;
	}
	comp_chunks_end_if_complete(op);
}

/* Starts a message on its way into the receive that it matched. */
static void deliver(struct comp_op *op, const struct comp_message *message)
{
	bool connected = message->epoch == message->flow->peer.epoch;

	comp_op_attach(op, message->flow);
	op->flags |= comp_received_flags(message->flags);
	op->tag = message->match.tag;
	op->data = message->data;
	op->id = message->id;
	op->size = message->size;
	op->limit = MIN(op->size, op->buffer.len);
	op->ack = connected && message->flags & COMP_FLAG_ACK;
	comp_message_refund(message);
	if (message->eager) {
		comp_count_raw(&op->proto->counters, COMP_RECEIVED, op->size);
		comp_op_end(op, comp_buffer_write(&op->buffer, 0, message->bytes, op->limit)
					? FI_EIO
					: 0);
	} else if (message->failed || (!connected && message->arrived < message->size)) {
		comp_op_end(op, connected ? FI_EIO : FI_ECONNRESET);
	} else {
		deliver_chunks(op, message);
	}
}

/* Gives a message its own operation on the next part of a multi-receive buffer, or returns NULL. */
static COMP_APART struct comp_op *carve(struct comp_op *parent, size_t size)
{
	struct comp_segment room = comp_buffer_at(&parent->buffer, parent->offset);
	struct comp_op *op = comp_op_new(parent->proto, parent->flags & ~FI_MULTI_RECV);
	size_t left;

	if (!op)
		return NULL;
	room.len = MIN(room.len, size);
	op->buffer.len = room.len;
	op->buffer.count = 1;
	op->buffer.segments[0] = room;
	op->context = parent->context;
	op->parent = parent;
	parent->holds++;
	parent->offset += room.len;
	left = parent->buffer.len - parent->offset;
	if (!left || left < parent->proto->min_multi_recv)
		comp_op_end(parent, 0);
	return op;
}

/* Returns the posted receive, or NULL, and fills the message's envelope in. */
static struct comp_op *find_receive(struct comp_flow *flow, uint16_t flags, uint64_t tag,
				    struct comp_match *envelope)
{
	struct comp_match *posted;

	envelope->peer = flow->peer.source;
	envelope->tag = flags & COMP_FLAG_TAGGED ? tag : 0;
	posted = comp_match_find_receive(
		comp_matcher_for(comp_proto_of(flow), comp_received_flags(flags)), envelope);
	return posted ? container_of(posted, struct comp_op, match) : NULL;
}

/* op is the receive that it matches, or NULL. Returns false if the peer had no right to send it. */
static COMP_APART bool arrive(struct comp_flow *flow, struct comp_message *message,
			      struct comp_op *op)
{
	bool taken;

	if (flow->filling || !comp_credit_hold(&flow->peer.credit, comp_message_cost(message)))
		return false;
	message->flow = flow;
	message->epoch = flow->peer.epoch;
	if (!op) {
		taken = comp_message_keep(message);
	} else {
		op = op->flags & FI_MULTI_RECV ? carve(op, message->size) : op;
		taken = op;
	}
	if (op)
		deliver(op, message);
	if (!taken) {
		comp_message_refund(message);
		comp_peer_fail(&flow->peer, FI_ENOMEM, "there is no memory for its message");
	}
	return true;
}

/* Most small messages find a plain receive that has room, and need no record. */
static bool receive_at_once(struct comp_flow *flow, struct comp_op *op,
			    const struct comp_eager *eager, size_t size, uint64_t tag)
{
	const struct comp_segment *room = &op->buffer.segments[0];

	if (op->flags & FI_MULTI_RECV || eager->hdr.flags & COMP_FLAG_ACK || !size ||
	    !op->buffer.count || size > room->len || room->device || flow->filling ||
	    (op->proto->orders_receives && !TAILQ_EMPTY(&flow->targeted)) ||
	    !comp_credit_hold(&flow->peer.credit, COMP_MESSAGE_COST + size))
		return false;
	comp_credit_release(&flow->peer.credit, COMP_MESSAGE_COST + size);
	comp_count_raw(&op->proto->counters, COMP_RECEIVED, size);
	memcpy(room->base, eager + 1, size);
	comp_op_receive_whole(op,
			      (struct comp_completion){
				      .entry = { op->context, comp_received_flags(eager->hdr.flags),
						 size, room->base, eager->data, tag },
				      .source = comp_peer_index(flow->peer.source) });
	return true;
}

COMP_HOT bool comp_on_eager(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_eager *eager = packet;
	size_t size = len - sizeof(*eager);
	struct comp_match envelope;
	struct comp_op *op = find_receive(flow, eager->hdr.flags, eager->tag, &envelope);

	if (size > COMP_EAGER_MAX)
		return false;
	if (op && receive_at_once(flow, op, eager, size, envelope.tag))
		return true;
	return arrive(
		flow,
		&(struct comp_message){ .match = { .peer = envelope.peer, .tag = envelope.tag },
					.flags = eager->hdr.flags,
					.eager = true,
					.id = eager->id,
					.data = eager->data,
					.size = size,
					.prefix = size,
					.bytes = eager + 1,
					.arrived = size },
		op);
}

bool comp_on_rts(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_rts *rts = packet;
	struct comp_message message = { .flags = rts->hdr.flags,
					.id = rts->id,
					.data = rts->data,
					.size = rts->size,
					.prefix = rts->prefix,
					.addr = rts->addr,
					.key = rts->key };
	struct comp_tail tail;

	if (!comp_tail_parse(packet, len, sizeof(*rts), body_len, &tail) || rts->size > SSIZE_MAX ||
	    rts->prefix > rts->size || tail.hdr->plain_len > rts->prefix ||
	    (rts->prefix && rts->hdr.flags & (COMP_FLAG_READABLE | COMP_FLAG_EXPORTED)) ||
	    !arrive(flow, &message, find_receive(flow, rts->hdr.flags, rts->tag, &message.match)))
		return false;
	return !rts->prefix || comp_chunks_take(flow, rts->id, false, &tail);
}

static struct comp_message *find_message(struct comp_matcher *matcher,
					 const struct comp_match *wanted)
{
	struct comp_match *found = comp_match_find_message(matcher, wanted);

	return found ? container_of(found, struct comp_message, match) : NULL;
}

static COMP_APART void consume(struct comp_op *op, struct comp_message *message)
{
	deliver(op, message);
	comp_message_free(message);
}

static void receive(struct comp_op *op)
{
	struct comp_matcher *matcher = comp_matcher_for(op->proto, op->flags);
	struct comp_message *message;

	while ((message = find_message(matcher, &op->match))) {
		struct comp_op *target = op->flags & FI_MULTI_RECV ? carve(op, message->size) : op;
		bool last = target == op || op->state == COMP_OP_DONE;

		/* Earlier messages may be in the buffer already, so the post cannot just fail. */
		if (!target) {
			comp_op_end(op, FI_ENOMEM);
			return;
		}
		comp_match_remove_message(matcher, &message->match);
		consume(target, message);
		if (last)
			return;
	}
	comp_op_set_state(op, COMP_OP_POSTED);
}

static COMP_APART void peek(struct comp_op *op)
{
	struct comp_inbox *inbox = &op->proto->inbox;
	struct comp_message *message = find_message(&inbox->tagged, &op->match);
	struct comp_completion done = {
		.entry = { .op_context = op->context,
			   .flags = FI_RECV | FI_TAGGED,
			   .tag = op->tag },
		.source = FI_ADDR_NOTAVAIL,
		.error = FI_ENOMSG,
	};

	if (message && op->flags & (FI_CLAIM | FI_DISCARD))
		comp_match_remove_message(&inbox->tagged, &message->match);
	if (message && op->flags & FI_DISCARD) {
		consume(op, message);
		return;
	}
	if (message) {
		done.entry.flags = comp_received_flags(message->flags);
		done.entry.len = message->size;
		done.entry.data = message->data;
		done.entry.tag = message->match.tag;
		done.source = comp_peer_index(message->match.peer);
		done.error = 0;
	}
	if (message && op->flags & FI_CLAIM) {
		TAILQ_INSERT_TAIL(&inbox->claimed_list, &message->match, entry);
		comp_hash_insert(&inbox->claimed, &message->match.node, (uintptr_t)op->context);
	}
	if (op->proto->sinks.rx)
		comp_queue_push(op->proto->sinks.rx, done);
	comp_op_discard(op);
}

/* The context alone names a claimed message: Open MPI passes no address with it. */
static COMP_APART int receive_claimed(struct comp_op *op)
{
	struct comp_inbox *inbox = &op->proto->inbox;
	struct comp_hash_node *node = comp_hash_first(&inbox->claimed, (uintptr_t)op->context);
	struct comp_message *message;

	if (!node) {
		comp_op_discard(op);
		return -FI_EINVAL;
	}
	message = container_of(node, struct comp_message, match.node);
	comp_hash_remove(&inbox->claimed, node);
	TAILQ_REMOVE(&inbox->claimed_list, &message->match, entry);
	consume(op, message);
	return 0;
}

int comp_recv_post(struct comp_proto *proto, const struct comp_request *request)
{
	bool claimed = (request->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
	struct comp_peer *peer = NULL;
	struct comp_op *op;
	int ret = 0;

	if (proto->caps & FI_DIRECTED_RECV && request->addr != FI_ADDR_UNSPEC && !claimed)
		ret = comp_peer_by_index(&proto->peers, request->addr, &peer);
	if (!ret)
		ret = comp_op_from_request(proto, request, &op);
	if (ret)
		return ret;
	if (claimed)
		return receive_claimed(op);
	op->match.peer = peer;
	op->match.tag = request->tag;
	op->match.ignore = request->ignore;
	if (request->flags & FI_PEEK)
		peek(op);
	else
		receive(op);
	return 0;
}

static bool cancel_in(struct comp_match_list *list, void *context)
{
	struct comp_match *posted;

	TAILQ_FOREACH(posted, list, entry) {
		struct comp_op *op = container_of(posted, struct comp_op, match);

		if (op->context == context) {
			comp_op_end(op, FI_ECANCELED);
			return true;
		}
	}
	return false;
}

bool comp_recv_cancel(struct comp_proto *proto, void *context)
{
	struct comp_inbox *inbox = &proto->inbox;

	return cancel_in(&inbox->tagged.hashed, context) ||
	       cancel_in(&inbox->tagged.odd, context) ||
	       cancel_in(&inbox->untagged.hashed, context) ||
	       cancel_in(&inbox->untagged.odd, context);
}

int comp_inbox_init(struct comp_inbox *inbox)
{
	TAILQ_INIT(&inbox->claimed_list);
	if (comp_matcher_init(&inbox->tagged) || comp_matcher_init(&inbox->untagged))
		return -FI_ENOMEM;
	return comp_hash_init(&inbox->claimed);
}

static void clear_matcher(struct comp_matcher *matcher)
{
	struct comp_match *match;

	while ((match = TAILQ_FIRST(&matcher->hashed)) || (match = TAILQ_FIRST(&matcher->odd)))
		comp_op_end(container_of(match, struct comp_op, match), FI_ECANCELED);
	while ((match = TAILQ_FIRST(&matcher->arrived))) {
		comp_match_remove_message(matcher, match);
		comp_message_free(container_of(match, struct comp_message, match));
	}
	comp_matcher_destroy(matcher);
}

void comp_inbox_destroy(struct comp_inbox *inbox)
{
	clear_matcher(&inbox->tagged);
	clear_matcher(&inbox->untagged);
	for (struct comp_match *match = TAILQ_FIRST(&inbox->claimed_list), *next; match;
	     match = next) {
		next = TAILQ_NEXT(match, entry);
		comp_message_free(container_of(match, struct comp_message, match));
	}
	comp_hash_destroy(&inbox->claimed);
}
