/* SPDX-License-Identifier: BSD-2-Clause */
/* Offering device memory in place of its bytes, and answering such an offer. */
#include "proto/offer.h"

#include "proto/ipc.h"
#include "proto/rndv.h"

/* Each piece costs a round trip. A dozen peers can have one at once, with the default slots. */
#define PIECE_MAX COMP_MB(2)

static uint16_t flags_about(const struct comp_op *op)
{
	return comp_op_is_initiated(op) ? 0 : COMP_FLAG_REPLY;
}

static size_t piece_len(const struct comp_op *op)
{
	return op->copy ? MIN(op->limit - op->offset, PIECE_MAX) : op->limit - op->offset;
}

static void turn_to_chunks(struct comp_op *op)
{
	comp_staging_put(op->proto->peers.staging, op->copy);
	op->copy = NULL;
	op->offer = COMP_OFFER_OVER;
	comp_flow_activate(op->flow);
}

static bool send_offer(struct comp_op *op)
{
	struct comp_segment source = comp_buffer_at(&op->buffer, op->offset);
	struct comp_peer *peer = &op->flow->peer;
	struct comp_packet *packet = NULL;
	struct comp_offer *offer;
	uint64_t key;

	source.len = piece_len(op);
	if (op->copy)
		source.base = op->copy->bytes;
	key = comp_ipc_export(op->flow, &source);
	if (key)
		packet = comp_packet_new(peer, COMP_PKT_OFFER, flags_about(op), sizeof(*offer));
	if (!packet)
		return false;
	offer = (struct comp_offer *)packet->hdr;
	*offer = (struct comp_offer){ .hdr = offer->hdr,
				      .id = op->id,
				      .addr = (uintptr_t)source.base,
				      .key = key,
				      .len = source.len };
	op->offer = COMP_OFFER_OPEN;
	if (!op->published)
		comp_op_publish(op);
	comp_packet_send(peer, packet);
	return true;
}

static void staged(struct comp_op *op, size_t len, int error)
{
	if (op->state != COMP_OP_DONE && (error || !send_offer(op)))
		turn_to_chunks(op);
	comp_op_release(op, 0);
}

/* The operation keeps its slots for the later pieces. */
static bool stage_piece(struct comp_op *op)
{
	struct comp_device *device = op->buffer.segments[0].device;

	op->offer = COMP_OFFER_STAGING;
	if (!op->copy)
		op->copy = comp_staging_get_on_device(device, MIN(op->limit, PIECE_MAX));
	return op->copy && comp_ipc_stage(op, piece_len(op), staged);
}

int comp_offer_send(struct comp_op *op)
{
	bool in_place;

	/* The WRITE itself may be waiting behind chunks that are being made. */
	if (!STAILQ_EMPTY(&op->flow->encodes))
		return -FI_EAGAIN;
	in_place = op->offer == COMP_OFFER_NONE && comp_ipc_is_exportable(op);
	if (!(in_place ? send_offer(op) : stage_piece(op)))
		turn_to_chunks(op);
	return 0;
}

static void answer(struct comp_op *op, int error)
{
	struct comp_peer *peer = &op->flow->peer;
	struct comp_packet *packet =
		comp_packet_new(peer, COMP_PKT_COPIED, flags_about(op), sizeof(struct comp_ack));

	if (!packet) {
		comp_peer_fail(peer, FI_ENOMEM, "there is no memory to answer it");
		return;
	}
	((struct comp_ack *)packet->hdr)->id = op->id;
	((struct comp_ack *)packet->hdr)->error = error;
	comp_packet_send(peer, packet);
}

static void copied(struct comp_op *op, size_t len, int error)
{
	op->offer = COMP_OFFER_NONE;
	if (op->state != COMP_OP_DONE)
		answer(op, error);
	if (op->state != COMP_OP_DONE && !error) {
		comp_count_pulled(op, COMP_RECEIVED, len);
		op->offset += len;
		if (op->offset == op->limit)
			comp_op_end(op, 0);
	}
	comp_op_release(op, 0);
}

/* A write that the target has refused or ended is answered by its ACK. */
bool comp_on_offer(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_offer *offer = packet;
	struct comp_op *op = comp_op_find(flow, offer->id, offer->hdr.flags & COMP_FLAG_REPLY);

	if (!op)
		return true;
	if (op->state != COMP_OP_RECEIVING || op->offer != COMP_OFFER_NONE ||
	    offer->len > op->limit - op->offset)
		return false;
	if (comp_ipc_pull(op, offer->len, offer->addr, offer->key, copied))
		op->offer = COMP_OFFER_COPYING;
	else
		answer(op, FI_EOPNOTSUPP);
	return true;
}

bool comp_on_copied(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_ack *ack = packet;
	struct comp_op *op = comp_op_find(flow, ack->id, ack->hdr.flags & COMP_FLAG_REPLY);

	if (!op)
		return true;
	if (op->offer != COMP_OFFER_OPEN)
		return false;
	if (ack->error) {
		turn_to_chunks(op);
		return true;
	}
	op->reason = COMP_RAW_SAME_NODE;
	comp_count_pulled(op, COMP_SENT, piece_len(op));
	op->offset += piece_len(op);
	op->offer = op->offset < op->limit ? COMP_OFFER_DUE : COMP_OFFER_OVER;
	comp_flow_activate(flow);
	if (op->offer == COMP_OFFER_OVER)
		comp_op_sent_all(op);
	return true;
}
