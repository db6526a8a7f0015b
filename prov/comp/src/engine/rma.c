/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote writes, reads and atomics: the requests, and carrying them out at the target. */
#include "engine/rma.h"

#include <string.h>

#include "engine/arithmetic.h"
#include "engine/compat.h"
#include "engine/receive.h"
#include "engine/transmit.h"

_Static_assert(COMP_ATOMIC_MAX <= COMP_EAGER_MAX,
	       "an atomic and its reply are one small packet each");

static size_t header_len(size_t range_count)
{
	return sizeof(struct comp_access) + range_count * sizeof(struct comp_range) +
	       sizeof(struct comp_chunk);
}

int comp_rma_set_ranges(struct comp_op *op, const struct comp_request *request, size_t len)
{
	if (request->rma_iov_count > COMP_IOV_MAX)
		return -FI_EINVAL;
	op->range_count = request->rma_iov_count;
	for (size_t i = 0; i < op->range_count; i++) {
		const struct fi_rma_iov *iov = &request->rma_iov[i];

		if (iov->len > len)
			return -FI_EINVAL;
		len -= iov->len;
		op->ranges[i] = (struct comp_range){ iov->addr, iov->len, iov->key };
	}
	return len ? -FI_EINVAL : 0;
}

static struct comp_access *fill_request(const struct comp_op *op, struct comp_packet *packet)
{
	struct comp_access *access = (struct comp_access *)packet->data;

	access->hdr.flags = comp_transmit_flags(op);
	access->id = op->id;
	access->data = op->data;
	access->range_count = op->range_count;
	memcpy(access->ranges, op->ranges, op->range_count * sizeof(op->ranges[0]));
	return access;
}

int comp_rma_make_request(struct comp_op *op, struct comp_packet **packet)
{
	bool write = op->flags & FI_WRITE;
	struct comp_plan plan = { .codec = comp_codec_by_id(COMP_CODEC_NONE) };
	int ret;

	if (write)
		plan = comp_transmit_plan(op);
	ret = comp_chunk_make(op, &plan, write ? COMP_PKT_WRITE : COMP_PKT_READ,
			      header_len(op->range_count), packet);
	if (!ret)
		fill_request(op, *packet);
	return ret;
}

/* The payload of an atomic: the operands, unless it only reads, then what to compare with. */
static size_t atomic_payload_len(enum fi_op op, size_t len)
{
	return op == FI_ATOMIC_READ ? 0 : comp_atomic_compares(op) ? 2 * len : len;
}

static int make_atomic(struct comp_op *op, const struct comp_request *request,
		       const struct comp_atomic_request *atomic)
{
	struct comp_engine *engine = op->engine;
	bool hmem = engine->caps & FI_HMEM, fetch = op->flags & FI_READ;
	struct comp_buffer operand = op->buffer, compare;
	struct comp_access *access;
	size_t len, payload_len;
	char *payload;
	int ret = comp_buffer_init(&compare, atomic->compare, atomic->compare_count, hmem);

	if (!ret)
		ret = comp_buffer_init(&op->buffer, atomic->result, atomic->result_count, hmem);
	if (ret)
		return ret;
	len = atomic->op == FI_ATOMIC_READ ? op->buffer.len : operand.len;
	if (len > comp_atomic_max_len(atomic->op))
		return -FI_EMSGSIZE;
	if ((fetch && op->buffer.len != len) ||
	    (comp_atomic_compares(atomic->op) && compare.len != len))
		return -FI_EINVAL;
	ret = comp_rma_set_ranges(op, request, len);
	if (ret)
		return ret;
	op->size = op->limit = op->buffer.len;

	payload_len = atomic_payload_len(atomic->op, len);
	op->parked = comp_peer_packet(
		op->peer, comp_pool_for(engine, header_len(op->range_count), payload_len),
		COMP_PKT_ATOMIC, header_len(op->range_count));
	if (!op->parked)
		return -FI_ENOMEM;
	access = fill_request(op, op->parked);
	access->hdr.flags |= fetch ? COMP_FLAG_FETCH : 0;
	access->datatype = atomic->datatype;
	access->op = atomic->op;
	payload = op->parked->data + op->parked->len;
	((struct comp_chunk *)payload - 1)->plain_len = payload_len;
	op->parked->len += payload_len;
	op->peer->plain_sent += payload_len;
	engine->stats.tx_plain_bytes += payload_len;
	engine->stats.tx_codec_bytes[COMP_CODEC_NONE] += payload_len;
	ret = payload_len ? comp_buffer_read(&operand, 0, payload, len) : 0;
	return ret ? ret : comp_buffer_read(&compare, 0, payload + len, compare.len);
}

int comp_post_atomic(struct comp_engine *engine, const struct comp_request *request,
		     const struct comp_atomic_request *atomic)
{
	struct comp_op *op;
	int ret = comp_transmit_begin(engine, request, &op);

	if (ret)
		return ret;
	ret = make_atomic(op, request, atomic);
	if (ret)
		comp_op_discard(op);
	else
		comp_transmit_queue(op);
	return ret;
}

static bool parse_request(const struct comp_access *access, size_t len,
			  struct comp_payload *payload)
{
	return access->range_count <= COMP_IOV_MAX &&
	       comp_chunk_parse(access, len, header_len(access->range_count), payload);
}

/* Makes the target's side of a request, or refuses it and returns NULL. */
static struct comp_op *admit(struct comp_peer *peer, const struct comp_access *access,
			     uint64_t flags, uint64_t needed)
{
	struct comp_engine *engine = peer->engine;
	struct comp_op *op;
	int ret;

	if (access->hdr.flags & COMP_FLAG_CQ_DATA)
		flags |= FI_REMOTE_CQ_DATA | FI_COMPLETION;
	/* Honest peers stay below their own limit, so this only bounds a broken one. */
	ret = engine->rx_ops < 2 * COMP_RX_MAX ? comp_op_new(engine, flags, &op) : -FI_ENOMEM;
	if (ret)
		goto refuse;
	ret = comp_region_resolve(engine->regions, access->ranges, access->range_count, needed,
				  &op->buffer, op->regions);
	if (ret)
		goto discard_op;
	op->range_count = access->range_count;
	op->size = op->limit = op->buffer.len;
	op->id = access->id;
	op->data = access->data;
	op->ack = true;
	comp_op_attach(op, peer);
	return op;

discard_op:
	comp_op_discard(op);
refuse:
	comp_peer_ack(peer, access->id, COMP_FLAG_REPLY, -ret);
	return NULL;
}

bool comp_on_write(struct comp_peer *peer, const void *packet, size_t len)
{
	struct comp_payload payload;
	struct comp_op *op;

	if (!parse_request(packet, len, &payload))
		return false;
	op = admit(peer, packet, FI_RMA | FI_REMOTE_WRITE, FI_REMOTE_WRITE);
	if (!op)
		return true;
	if (payload.plain_len > op->size)
		return false;
	comp_op_set_state(op, COMP_OP_RECEIVING);
	if (payload.plain_len < op->size)
		comp_op_publish(op);
	comp_receive_chunk(op, &payload);
	return true;
}

bool comp_on_read(struct comp_peer *peer, const void *packet, size_t len)
{
	struct comp_payload payload;
	struct comp_op *op;

	if (!parse_request(packet, len, &payload))
		return false;
	if (((const struct comp_access *)packet)->id == COMP_QUESTION_ID) {
		comp_compat_on_question(peer);
		return true;
	}
	op = admit(peer, packet, FI_RMA | FI_REMOTE_READ, FI_REMOTE_READ);
	if (op) {
		comp_op_set_state(op, COMP_OP_SENDING);
		comp_peer_activate(peer);
	}
	return true;
}

/* The reply is made first, so that no update is left without one. The old values then fill it. */
static int carry_out(struct comp_op *op, const struct comp_access *access, const char *operands)
{
	struct comp_atomic atomic = { .datatype = access->datatype,
				      .op = access->op,
				      .operands = operands,
				      .compare = comp_atomic_compares(access->op)
							 ? operands + op->size
							 : NULL };
	struct comp_packet *reply = NULL;
	int ret;

	if (access->hdr.flags & COMP_FLAG_FETCH) {
		struct comp_plan plan = { .codec = comp_codec_by_id(COMP_CODEC_NONE),
					  .len = op->size };

		ret = comp_chunk_make(op, &plan, COMP_PKT_DATA, sizeof(struct comp_data), &reply);
		if (ret)
			return ret;
		atomic.old = reply->data + sizeof(struct comp_data);
	}
	ret = comp_atomic_execute(&atomic, &op->buffer);
	if (reply && ret) {
		comp_peer_drop(reply, 0);
	} else if (reply) {
		struct comp_data *data = (struct comp_data *)reply->data;

		data->hdr.flags = COMP_FLAG_REPLY;
		data->id = op->id;
		op->ack = false;
		comp_peer_enqueue(reply, NULL);
	}
	return ret;
}

bool comp_on_atomic(struct comp_peer *peer, const void *packet, size_t len)
{
	const struct comp_access *access = packet;
	bool fetch = access->hdr.flags & COMP_FLAG_FETCH, reads_only = access->op == FI_ATOMIC_READ;
	uint64_t directions = (fetch ? FI_REMOTE_READ : 0) | (reads_only ? 0 : FI_REMOTE_WRITE);
	struct comp_payload payload;
	struct comp_op *op;

	if (!parse_request(access, len, &payload) || payload.codec->id != COMP_CODEC_NONE ||
	    !comp_atomic_is_valid(access->datatype, access->op) || (reads_only && !fetch))
		return false;
	/* With both, the endpoint counts a read, and the region a write. */
	op = admit(peer, access, FI_ATOMIC | directions, directions);
	if (!op)
		return true;
	if (op->size > comp_atomic_max_len(access->op) ||
	    op->size % comp_atomic_size(access->datatype) ||
	    payload.len != atomic_payload_len(access->op, op->size))
		return false;
	peer->engine->stats.rx_plain_bytes += payload.len;
	peer->engine->stats.rx_codec_bytes[COMP_CODEC_NONE] += payload.len;
	comp_op_end(op, -carry_out(op, access, payload.bytes));
	return true;
}

static bool touches(const struct comp_op *op, const struct comp_region *region)
{
	for (size_t i = 0; i < op->range_count; i++) {
		if (op->regions[i] == region)
			return true;
	}
	return false;
}

void comp_engine_forget_region(struct comp_engine *engine, const struct comp_region *region)
{
	struct comp_peer *peer;

	if (!engine->peer_ops)
		return;
	comp_chunk_finish_decodes(engine);
	TAILQ_FOREACH(peer, &engine->peers, entry) {
		comp_peer_settle(peer);
		for (struct comp_op *op = TAILQ_FIRST(&peer->theirs), *next; op; op = next) {
			next = TAILQ_NEXT(op, peer_entry);
			if (op->state != COMP_OP_DONE && touches(op, region))
				comp_op_end(op, FI_EACCES);
		}
	}
}
