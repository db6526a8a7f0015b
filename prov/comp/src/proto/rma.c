/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote writes and reads: the requests, and carrying them out at the target. */
#include "proto/rma.h"

#include "proto/rx_chunks.h"
#include "proto/tx_chunks.h"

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

void comp_rma_describe(const struct comp_op *op, enum comp_packet_type type,
		       struct comp_access *access)
{
	*access = (struct comp_access){
		.hdr = { .type = type, .flags = comp_opening_flags(op->flags) },
		.id = op->id,
		.data = op->data,
		.range_count = op->range_count,
	};
	memcpy(access->ranges, op->ranges, op->range_count * sizeof(op->ranges[0]));
	if (op->quiet)
		access->hdr.flags |= COMP_FLAG_QUIET;
	if (op->flags & FI_READ && type != COMP_PKT_READ)
		access->hdr.flags |= COMP_FLAG_FETCH;
	if (type != COMP_PKT_ATOMIC)
		return;
	access->datatype = op->datatype;
	access->op = op->atomic_op;
}

int comp_rma_request(struct comp_op *op, enum comp_packet_type type, const void *operands,
		     size_t len)
{
	size_t header_len = comp_access_len(op->range_count);
	struct comp_packet *packet = comp_packet_new(&op->flow->peer, type, 0, header_len + len);

	if (!packet)
		return -FI_ENOMEM;
	comp_rma_describe(op, type, (struct comp_access *)packet->hdr);
	if (len)
		memcpy((char *)packet->hdr + header_len, operands, len);
	packet->tx.more = op->flags & FI_MORE;
	comp_flow_count_raw(op->flow, len);
	comp_op_publish(op);
	comp_op_set_state(op, op->flags & FI_READ ? COMP_OP_RECEIVING : COMP_OP_WAITING);
	comp_packet_send(&op->flow->peer, packet);
	return 0;
}

int comp_rma_write(struct comp_op *op, const struct comp_step *step)
{
	union {
		struct comp_access access;
		char room[sizeof(struct comp_access) + sizeof(op->ranges) +
			  sizeof(struct comp_chunk_hdr)];
	} header = { .room = { 0 } };

	comp_rma_describe(op, COMP_PKT_WRITE, &header.access);
	return comp_chunks_send(op, step, &header.access.hdr,
				comp_access_len(op->range_count) + sizeof(struct comp_chunk_hdr),
				0);
}

struct comp_op *comp_rma_admit(struct comp_flow *flow, const struct comp_access *access,
			       uint64_t flags)
{
	struct comp_proto *proto = comp_proto_of(flow);
	uint64_t needed = flags & (FI_REMOTE_READ | FI_REMOTE_WRITE);
	bool quiet = access->hdr.flags & COMP_FLAG_QUIET;
	struct comp_op *op;
	int ret = -FI_ENOMEM;

	if (access->hdr.flags & COMP_FLAG_CQ_DATA)
		flags |= FI_REMOTE_CQ_DATA | FI_COMPLETION;
	/* Honest peers stay below their own limit, so this only bounds a broken one. */
	op = proto->ops.targeted < 2UL * COMP_RX_MAX ? comp_op_new(proto, flags) : NULL;
	if (!op)
		goto refuse;
	ret = comp_region_resolve(proto->regions, access->ranges, access->range_count, needed,
				  &op->buffer, op->regions);
	if (!ret && !comp_buffer_is_on_host(&op->buffer))
		ret = comp_hmem_restrict(&proto->hmem, &op->buffer);
	if (ret)
		goto discard_op;
	op->range_count = access->range_count;
	op->size = op->limit = op->allowed = op->buffer.len;
	op->context = NULL;
	op->id = access->id;
	op->tag = 0;
	op->data = access->data;
	op->ack = true;
	op->quiet = quiet;
	comp_op_attach(op, flow);
	return op;

discard_op:
	comp_op_discard(op);
refuse:
	comp_send_ack(flow, access->id, -ret, quiet);
	return NULL;
}

bool comp_on_write(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_access *access = packet;
	size_t header_len = comp_access_len(access->range_count) + sizeof(struct comp_chunk_hdr);
	struct comp_tail tail;
	struct comp_op *op;

	if (access->range_count > COMP_IOV_MAX ||
	    !comp_tail_parse(packet, len, header_len, body_len, &tail))
		return false;
	op = comp_rma_admit(flow, access, FI_RMA | FI_REMOTE_WRITE);
	if (op) {
		comp_op_set_state(op, COMP_OP_RECEIVING);
		comp_op_publish(op);
	}
	return comp_chunks_take(flow, access->id, false, &tail);
}

/*
 * In an exchange by reads, as Open MPI makes them, a read comes right behind the message that leads
 * to this side's own. That request must not queue behind the reply, or the two transfers take
 * turns.
 */
bool comp_on_read(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	struct comp_queue *received = comp_proto_of(flow)->sinks.rx;
	const struct comp_access *access = packet;
	struct comp_op *op;

	if (access->range_count > COMP_IOV_MAX || len != comp_access_len(access->range_count))
		return false;
	op = comp_rma_admit(flow, access, FI_RMA | FI_REMOTE_READ);
	if (!op)
		return true;
	comp_flow_capture(flow, &op->buffer);
	flow->yields = op->size > COMP_EAGER_MAX && received && comp_queue_front(received);
	comp_op_set_state(op, COMP_OP_SENDING);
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

static bool revoke_in(struct comp_flow *flow, const struct comp_region *region)
{
	bool in_use = false;

	for (struct comp_op *op = TAILQ_FIRST(&flow->targeted), *next; op; op = next) {
		next = TAILQ_NEXT(op, flow_entry);
		if (!touches(op, region))
			continue;
		/* The initiator may be copying what was offered, and cannot be stopped. */
		in_use |= op->holds || op->offer == COMP_OFFER_OPEN;
		if (op->state != COMP_OP_DONE && op->offer != COMP_OFFER_OPEN)
			comp_op_end(op, FI_EACCES);
	}
	return in_use;
}

/* A peer with a remote access has a connection, which holds it. */
bool comp_rma_revoke(struct comp_proto *proto, const struct comp_region *region)
{
	struct comp_peer *peer;
	bool in_use = false;

	if (!proto->ops.targeted)
		return false;
	TAILQ_FOREACH(peer, &proto->peers.all, entry)
		in_use |= revoke_in(comp_flow_of(peer), region);
	return in_use;
}
