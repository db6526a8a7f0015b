/* SPDX-License-Identifier: BSD-2-Clause */
/* RMA by CUDA IPC: offering device memory in place of its bytes, and answering such an offer. */
#include "proto/offer.h"

#include "proto/ipc.h"
#include "proto/rndv.h"

static uint16_t flags_about(const struct comp_op *op)
{
	return comp_op_is_initiated(op) ? 0 : COMP_FLAG_REPLY;
}

/* What cannot be offered goes as chunks at the next turn. */
int comp_offer_send(struct comp_op *op)
{
	struct comp_peer *peer = &op->flow->peer;
	struct comp_packet *packet = NULL;
	struct comp_offer *offer;
	uint64_t key;

	/* The WRITE itself may be waiting behind chunks that are being made. */
	if (!STAILQ_EMPTY(&op->flow->encodes))
		return -FI_EAGAIN;
	key = comp_ipc_export(op);
	if (key)
		packet = comp_packet_new(peer, COMP_PKT_OFFER, flags_about(op), sizeof(*offer));
	op->offer = packet ? COMP_OFFER_OPEN : COMP_OFFER_OVER;
	if (!packet)
		return 0;
	offer = (struct comp_offer *)packet->hdr;
	offer->id = op->id;
	offer->addr = (uintptr_t)op->buffer.segments[0].base;
	offer->key = key;
	if (!op->published)
		comp_op_publish(op);
	comp_packet_send(peer, packet);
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

static void copied(struct comp_op *op, int error)
{
	if (op->state != COMP_OP_DONE) {
		answer(op, error);
		if (!error) {
			comp_count_pulled(op, COMP_RECEIVED);
			comp_op_end(op, 0);
		}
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
	if (!(op->flags & FI_RMA) || op->state != COMP_OP_RECEIVING || op->offset || op->offer)
		return false;
	op->offer = COMP_OFFER_OVER;
	if (!comp_ipc_pull(op, offer->addr, offer->key, copied))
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
	op->offer = COMP_OFFER_OVER;
	comp_flow_activate(flow);
	if (ack->error)
		return true;
	op->reason = COMP_RAW_SAME_NODE;
	comp_count_pulled(op, COMP_SENT);
	op->offset = op->limit;
	comp_op_sent_all(op);
	return true;
}
