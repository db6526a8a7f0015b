/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiving side of messages: posted receives, unexpected messages and probes. */
#include "engine/receive.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cache_line.h"
#include "engine/direct.h"
#include "engine/lending.h"
#include "engine/local.h"

/* The most credit that one peer is lent, in units. */
#define CREDIT_WINDOW_MAX 512
/* How much of a posted buffer is fetched ahead, and how much between two polls, at the least. */
#define WARM_LEN (64UL * 1024)
#define WARM_STEP 2048UL
/* A first chunk like the last one is fetched within this many polls. */
#define WARM_POLLS 12

/* A message as far as its first packet tells. If unexpected, its payload follows it. */
struct comp_message {
	struct comp_match match;
	uint8_t flags; /* of the packet */
	uint32_t era;  /* the peer's on arrival; another one means that the sender has given up */
	uint64_t id, data;
	size_t size, direct_len;
	struct comp_payload payload;
	size_t charged; /* its share of engine->unexpected_bytes */
};

static uint64_t completion_flags(const struct comp_message *message)
{
	return FI_RECV | (message->flags & COMP_FLAG_TAGGED ? FI_TAGGED : FI_MSG) |
	       (message->flags & COMP_FLAG_CQ_DATA ? FI_REMOTE_CQ_DATA : 0);
}

static size_t credit_cost(const struct comp_message *message)
{
	return message->flags & COMP_FLAG_CREDIT ? howmany(message->size, COMP_CREDIT_UNIT) : 0;
}

static void end_if_complete(struct comp_op *op)
{
	if (op->offset < op->limit)
		return;
	/* What follows a write in the stream may count on it being in place. */
	if (op->flags & FI_REMOTE_WRITE)
		comp_chunk_finish_decodes(op->engine);
	comp_op_end(op, 0);
}

void comp_receive_chunk(struct comp_op *op, const struct comp_payload *payload)
{
	comp_chunk_place(op, payload);
	end_if_complete(op);
}

/* Starts a message on its way into the receive that it matched. */
static void deliver(struct comp_op *op, const struct comp_message *message)
{
	struct comp_peer *peer = message->match.peer;
	bool same_stream = message->era == peer->era;
	size_t direct_len = 0;

	comp_op_set_state(op, COMP_OP_RECEIVING);
	comp_op_attach(op, peer);
	op->flags |= completion_flags(message);
	op->tag = message->match.tag;
	op->data = message->data;
	op->id = message->id;
	op->engine->first_chunk_len = message->payload.plain_len;
	op->size = message->size;
	op->limit = MIN(op->size, op->buffer.len);
	op->ack = same_stream && message->flags & COMP_FLAG_ACK;
	if (same_stream) {
		peer->credit_held -= credit_cost(message);
		peer->credit_owed += credit_cost(message);
	}

	if (message->payload.plain_len < message->size) {
		if (!same_stream) {
			comp_op_end(op, FI_ECONNRESET);
			return;
		}
		comp_op_publish(op);
		direct_len = comp_direct_grant(op, MIN(message->payload.plain_len, op->limit),
					       message->direct_len);
	}
	comp_chunk_place(op, &message->payload);
	op->offset += direct_len;
	end_if_complete(op);
}

/* Gives a message its own operation on the next part of a multi-receive buffer. */
static int carve(struct comp_op *parent, size_t size, struct comp_op **made)
{
	struct comp_segment room = comp_buffer_at(&parent->buffer, parent->offset);
	struct comp_op *op;
	int ret = comp_op_new(parent->engine, parent->flags & ~FI_MULTI_RECV, &op);
	size_t left;

	if (ret)
		return ret;
	room.len = MIN(room.len, size);
	op->buffer = (struct comp_buffer){ .len = room.len, .count = 1, .segments = { room } };
	op->context = parent->context;
	op->parent = parent;
	parent->holds++;
	parent->offset += room.len;
	left = parent->buffer.len - parent->offset;
	if (!left || left < parent->engine->min_multi_recv)
		comp_op_end(parent, 0);
	*made = op;
	return 0;
}

static int deliver_to_posted(struct comp_op *op, const struct comp_message *message)
{
	int ret = op->flags & FI_MULTI_RECV ? carve(op, message->size, &op) : 0;

	if (!ret)
		deliver(op, message);
	return ret;
}

static bool is_short(const struct comp_message *message)
{
	return sizeof(*message) + message->payload.len <= COMP_SHORT_MESSAGE_SIZE;
}

/* A payload that the sender still has is dropped when memory is short, and asked for again. */
static int keep(struct comp_engine *engine, struct comp_message *message)
{
	struct comp_message *kept;

	if (message->size > COMP_EAGER_MAX && !(message->flags & COMP_FLAG_CREDIT)) {
		if (engine->unexpected_bytes + message->payload.len > comp_unexpected_max(engine)) {
			message->payload.plain_len = message->payload.len = 0;
			message->direct_len = 0;
		}
		message->charged = message->payload.len;
	}
	/* If that fails the channel ends here, and the send has not completed. */
	if (message->payload.bytes == engine->local.lent &&
	    comp_local_borrow(engine, engine->local.lent, message->payload.len))
		return 0;
	kept = is_short(message) ? comp_records_get(&engine->short_messages)
				 : malloc(sizeof(*kept) + message->payload.len);
	if (!kept)
		return -FI_ENOMEM;
	*kept = *message;
	kept->payload.bytes = memcpy(kept + 1, message->payload.bytes, message->payload.len);
	engine->unexpected_bytes += kept->charged;
	engine->kept_bytes += sizeof(*kept) + kept->payload.len;
	engine->kept_peak = MAX(engine->kept_peak, engine->kept_bytes);
	comp_match_add_message(comp_matcher_for(engine, completion_flags(kept)), &kept->match);

	if (kept->payload.plain_len == kept->size &&
	    (kept->flags & (COMP_FLAG_ACK | COMP_FLAG_MATCH)) == COMP_FLAG_ACK) {
		comp_peer_ack(kept->match.peer, kept->id, COMP_FLAG_REPLY, 0);
		kept->flags &= ~COMP_FLAG_ACK;
	}
	return 0;
}

static void forget(struct comp_engine *engine, struct comp_message *message)
{
	engine->unexpected_bytes -= message->charged;
	engine->kept_bytes -= sizeof(*message) + message->payload.len;
	if (is_short(message))
		comp_records_put(&engine->short_messages, message);
	else
		free(message);
}

static void arrive(struct comp_peer *peer, struct comp_message *message)
{
	struct comp_engine *engine = peer->engine;
	struct comp_match *posted;
	int ret;

	message->match.peer = peer;
	message->era = peer->era;
	if (!(message->flags & COMP_FLAG_TAGGED))
		message->match.tag = 0;
	posted = comp_match_find_receive(comp_matcher_for(engine, completion_flags(message)),
					 &message->match);
	if (posted)
		ret = deliver_to_posted(container_of(posted, struct comp_op, match), message);
	else
		ret = keep(engine, message);
	if (ret)
		comp_peer_lose_messages(peer, -ret, "cannot take a message");
}

bool comp_on_eager(struct comp_peer *peer, const void *packet, size_t len)
{
	const struct comp_eager *eager = packet;
	size_t size = len - sizeof(*eager);
	struct comp_message message = {
		.match.tag = eager->tag,
		.flags = eager->hdr.flags & (COMP_FLAG_TAGGED | COMP_FLAG_CQ_DATA),
		.data = eager->data,
		.size = size,
		.payload = { .codec = comp_codec_by_id(COMP_CODEC_NONE),
			     .plain_len = size,
			     .bytes = eager + 1,
			     .len = size },
	};

	if (size > COMP_EAGER_MAX)
		return false;
	arrive(peer, &message);
	return true;
}

/* A peer that has run out of credit gets twice as much, while the endpoint can afford it. */
static void lend_more(struct comp_peer *peer)
{
	struct comp_engine *engine = peer->engine;
	size_t more = peer->credit_window;

	if (peer->credit_window + more > CREDIT_WINDOW_MAX ||
	    (engine->credit_lent + more) * COMP_CREDIT_UNIT > comp_unexpected_max(engine))
		return;
	engine->credit_lent += more;
	peer->credit_window += more;
	peer->credit_owed += more;
}

bool comp_on_start(struct comp_peer *peer, const void *packet, size_t len)
{
	const struct comp_start *start = packet;
	struct comp_message message = {
		.match.tag = start->tag,
		.flags = start->hdr.flags,
		.id = start->id,
		.data = start->data,
		.size = start->size,
		.direct_len = start->direct_len,
	};

	if (!comp_chunk_parse(packet, len, sizeof(*start), &message.payload) ||
	    message.payload.plain_len > message.size)
		return false;
	if (message.flags & COMP_FLAG_CREDIT) {
		if (message.payload.plain_len < message.size ||
		    peer->credit_held + credit_cost(&message) > CREDIT_WINDOW_MAX)
			return false;
		peer->credit_held += credit_cost(&message);
	} else if (message.payload.plain_len == message.size && message.size > COMP_EAGER_MAX) {
		lend_more(peer);
	}
	arrive(peer, &message);
	return true;
}

bool comp_on_data(struct comp_peer *peer, const void *packet, size_t len)
{
	const struct comp_data *data = packet;
	struct comp_op *op = comp_op_find(peer, &data->hdr, data->id);
	struct comp_payload payload;

	if (!op)
		return true;
	if (op->state != COMP_OP_RECEIVING ||
	    !comp_chunk_parse(packet, len, sizeof(*data), &payload) ||
	    payload.plain_len > op->limit - op->offset)
		return false;
	if (data->hdr.flags & COMP_FLAG_REPORT) {
		op->ack = true;
		if (!comp_lending_tell(peer))
			comp_peer_control(peer, COMP_PKT_MARK, sizeof(struct comp_hdr));
		comp_peer_flush(peer);
	}
	comp_receive_chunk(op, &payload);
	return true;
}

bool comp_on_offer(struct comp_peer *peer, const void *packet, size_t len)
{
	const struct comp_offer *offer = packet;
	struct comp_op *op = comp_op_find(peer, &offer->hdr, offer->id);

	if (!op)
		return true;
	if (op->state != COMP_OP_RECEIVING || !(op->flags & FI_RECV))
		return false;
	op->offset += comp_direct_grant(op, op->offset, offer->direct_len);
	end_if_complete(op);
	return true;
}

static struct comp_message *find_message(struct comp_matcher *matcher,
					 const struct comp_match *wanted)
{
	struct comp_match *found = comp_match_find_message(matcher, wanted);

	return found ? container_of(found, struct comp_message, match) : NULL;
}

static void consume(struct comp_op *op, struct comp_message *message)
{
	struct comp_engine *engine = op->engine;

	deliver(op, message);
	forget(engine, message);
}

static void note_cold(struct comp_engine *engine, const struct comp_segment *segment)
{
	size_t most = MAX(engine->first_chunk_len, WARM_LEN);

	if (!segment->device && !engine->cold.iov_len)
		engine->cold = (struct iovec){ segment->base, MIN(segment->len, most) };
}

static void receive(struct comp_op *op)
{
	struct comp_matcher *matcher = comp_matcher_for(op->engine, op->flags);
	struct comp_message *message;

	while ((message = find_message(matcher, &op->match))) {
		struct comp_op *target = op;
		bool last;

		/* Earlier messages may be in the buffer already, so the post cannot just fail. */
		if (op->flags & FI_MULTI_RECV && carve(op, message->size, &target)) {
			comp_op_end(op, FI_ENOMEM);
			return;
		}
		last = target == op || op->state == COMP_OP_DONE;
		comp_match_remove_message(matcher, &message->match);
		consume(target, message);
		if (last)
			return;
	}
	comp_op_set_state(op, COMP_OP_POSTED);
	if (op->buffer.count)
		note_cold(op->engine, &op->buffer.segments[0]);
}

/* A payload is copied once more than it would be without comp. In the cache that is cheap. */
void comp_receive_warm(struct comp_engine *engine)
{
	size_t len =
		MIN(engine->cold.iov_len, MAX(engine->first_chunk_len / WARM_POLLS, WARM_STEP));
	char *start = engine->cold.iov_base;

	for (size_t at = 0; at < len; at += CACHE_LINE)
		__builtin_prefetch(start + at, 1);
	engine->cold = (struct iovec){ start + len, engine->cold.iov_len - len };
}

static void peek(struct comp_op *op)
{
	struct comp_engine *engine = op->engine;
	struct comp_completion done = {
		.entry = { .op_context = op->context,
			   .flags = FI_RECV | FI_TAGGED,
			   .tag = op->tag },
		.source = FI_ADDR_NOTAVAIL,
		.error = FI_ENOMSG,
	};
	struct comp_message *message;

	/* A loop of probes must see a late message even if it never finds the queue empty. */
	comp_engine_progress(engine);
	message = find_message(&engine->tagged, &op->match);
	if (message && op->flags & (FI_CLAIM | FI_DISCARD))
		comp_match_remove_message(&engine->tagged, &message->match);
	if (message && op->flags & FI_DISCARD) {
		consume(op, message);
		return;
	}
	if (message) {
		done.entry.flags = completion_flags(message);
		done.entry.len = message->size;
		done.entry.data = message->data;
		done.entry.tag = message->match.tag;
		done.source = comp_peer_source(message->match.peer);
		done.error = 0;
	}
	if (message && op->flags & FI_CLAIM) {
		TAILQ_INSERT_TAIL(&engine->claimed_list, &message->match, entry);
		comp_hash_insert(&engine->claimed, &message->match.node, (uintptr_t)op->context);
	}
	if (engine->rx_queue)
		comp_queue_push(engine->rx_queue, &done);
	comp_op_discard(op);
}

/* The context alone names a claimed message: Open MPI passes no address with it. */
static int receive_claimed(struct comp_op *op)
{
	struct comp_engine *engine = op->engine;
	struct comp_hash_node *node = comp_hash_first(&engine->claimed, (uintptr_t)op->context);
	struct comp_message *message;

	if (!node)
		return -FI_EINVAL;
	message = container_of(node, struct comp_message, match.node);
	comp_hash_remove(&engine->claimed, node);
	TAILQ_REMOVE(&engine->claimed_list, &message->match, entry);
	consume(op, message);
	return 0;
}

int comp_post_receive(struct comp_engine *engine, const struct comp_request *request)
{
	bool claimed = (request->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
	struct comp_peer *peer = NULL;
	struct comp_op *op;
	int ret = 0;

	if (engine->caps & FI_DIRECTED_RECV && request->addr != FI_ADDR_UNSPEC && !claimed)
		ret = comp_peer_by_index(engine, request->addr, &peer);
	if (!ret)
		ret = comp_op_from_request(engine, request, &op);
	if (ret)
		return ret;
	op->match.peer = peer;
	op->match.tag = request->tag;
	op->match.ignore = request->ignore;
	if (claimed)
		ret = receive_claimed(op);
	else if (request->flags & FI_PEEK)
		peek(op);
	else
		receive(op);
	if (ret)
		comp_op_discard(op);
	/* The sender may be waiting for an answer, and the application may not call again soon. */
	comp_engine_pump(engine);
	return ret;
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

void comp_cancel_receive(struct comp_engine *engine, void *context)
{
	struct comp_match_list *lists[] = { &engine->tagged.hashed, &engine->tagged.odd,
					    &engine->untagged.hashed, &engine->untagged.odd };

	for (size_t i = 0; i < sizeof(lists) / sizeof(lists[0]); i++) {
		if (cancel_in(lists[i], context))
			return;
	}
}

static void forget_all(struct comp_engine *engine, struct comp_match_list *list)
{
	for (struct comp_match *match = TAILQ_FIRST(list), *next; match; match = next) {
		next = TAILQ_NEXT(match, entry);
		forget(engine, container_of(match, struct comp_message, match));
	}
}

static void clear_matcher(struct comp_engine *engine, struct comp_matcher *matcher)
{
	struct comp_match *posted;

	while ((posted = TAILQ_FIRST(&matcher->hashed)) || (posted = TAILQ_FIRST(&matcher->odd)))
		comp_op_end(container_of(posted, struct comp_op, match), FI_ECANCELED);
	forget_all(engine, &matcher->arrived);
}

void comp_receive_clear(struct comp_engine *engine)
{
	clear_matcher(engine, &engine->tagged);
	clear_matcher(engine, &engine->untagged);
	forget_all(engine, &engine->claimed_list);
}
