/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages that begin with an RTS: announcing them, and fetching what is not pushed. */
#include "proto/rndv.h"

#include <stdlib.h>

#include "proto/ipc.h"
#include "proto/tx_chunks.h"
#include "stats/report.h"

struct pull {
	struct comp_rx rx;
	struct comp_op *op;
};

static struct comp_rts rts_of(const struct comp_op *op)
{
	return (struct comp_rts){
		.hdr = { .type = COMP_PKT_RTS, .flags = comp_opening_flags(op->flags) },
		.id = op->id,
		.tag = op->tag,
		.data = op->data,
		.size = op->size,
		.prefix = op->allowed,
	};
}

int comp_rndv_push(struct comp_op *op, const struct comp_step *step)
{
	struct comp_rts rts = rts_of(op);

	if (op->allowed < op->size || !op->size)
		rts.hdr.flags |= COMP_FLAG_STARVED;
	/* An empty message that has not been paid for must hold its sender up too. */
	if (!op->size) {
		rts.hdr.flags |= COMP_FLAG_ACK | COMP_FLAG_MATCH;
		op->ack = true;
	}
	return comp_chunks_send(op, step, &rts.hdr, sizeof(rts),
				rts.prefix ? COMP_MESSAGE_COST + rts.prefix : 0);
}

/* Memory that cannot be registered is announced like any other, and sent after a CTS. */
int comp_rndv_offer(struct comp_op *op, const struct comp_step *step)
{
	const struct comp_transport *transport = op->flow->peer.conn->transport;
	const struct comp_segment *source = op->buffer.segments;
	struct comp_rts rts = rts_of(op);

	if (!comp_reg_source(transport, source, op->size, &op->mr)) {
		rts.hdr.flags |= COMP_FLAG_READABLE;
		rts.addr = (uintptr_t)source->base;
		rts.key = op->mr ? fi_mr_key(op->mr) : 0;
		op->offered = true;
		op->reason = step->reason;
	}
	return comp_chunks_send(op, step, &rts.hdr, sizeof(rts), 0);
}

/* So is memory that cannot be exported. If it has no handle, OFFERs follow the CTS. */
int comp_rndv_export(struct comp_op *op, const struct comp_step *step)
{
	struct comp_rts rts = rts_of(op);

	if (comp_ipc_is_exportable(op))
		rts.key = comp_ipc_export(op->flow, op->buffer.segments);
	else
		op->offer = COMP_OFFER_DUE;
	if (rts.key) {
		rts.hdr.flags |= COMP_FLAG_EXPORTED;
		rts.addr = (uintptr_t)op->buffer.segments[0].base;
		op->offered = true;
		op->reason = step->reason;
	}
	return comp_chunks_send(op, step, &rts.hdr, sizeof(rts), 0);
}

/* A packet for an operation that has already ended is no breach: the two may have crossed. */
bool comp_on_cts(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_cts *cts = packet;
	struct comp_op *op = comp_op_find(flow, cts->id, true);

	if (!op)
		return true;
	if (!(op->flags & FI_SEND) || op->state > COMP_OP_ANNOUNCED || cts->limit > op->size)
		return false;
	op->offered = false;
	op->allowed = op->limit = cts->limit;
	if (op->offset < op->limit)
		comp_op_set_state(op, COMP_OP_SENDING);
	else
		comp_op_sent_all(op);
	comp_flow_activate(flow);
	return true;
}

static void send_cts(struct comp_op *op)
{
	struct comp_peer *peer = &op->flow->peer;
	struct comp_packet *packet =
		comp_packet_new(peer, COMP_PKT_CTS, 0, sizeof(struct comp_cts));

	comp_op_set_state(op, COMP_OP_RECEIVING);
	comp_op_publish(op);
	if (!packet) {
		comp_peer_fail(peer, FI_ENOMEM, "there is no memory to answer it");
		return;
	}
	((struct comp_cts *)packet->hdr)->id = op->id;
	((struct comp_cts *)packet->hdr)->limit = op->limit;
	comp_packet_send(peer, packet);
}

void comp_count_pulled(const struct comp_op *op, enum comp_side side, size_t len)
{
	struct comp_counters *counters = &op->proto->counters;
	struct comp_peer *peer = &op->flow->peer;

	comp_count_wire(counters, side, len, comp_peer_is_local(peer));
	if (side == COMP_RECEIVED) {
		comp_count_raw(counters, COMP_RECEIVED, len);
		counters->totals.rx_direct_bytes += len;
		comp_report_renew(counters);
		return;
	}
	comp_flow_count_raw(op->flow, len);
	comp_count_sending(counters, op->limit, (struct comp_bytes){ len, len });
	comp_count_reason(counters, op->reason, len);
	if (!op->copy)
		counters->totals.tx_direct_bytes += len;
	if (peer->counters)
		peer->counters->wire += len;
}

/* What cannot be read is asked for. If the connection is ending, that fails in its turn. */
static void pulled(struct comp_op *op, size_t len, int error)
{
	if (op->state != COMP_OP_DONE && error) {
		send_cts(op);
	} else if (op->state != COMP_OP_DONE) {
		comp_count_pulled(op, COMP_RECEIVED, len);
		op->ack = true;
		comp_op_end(op, 0);
	}
	comp_op_release(op, 0);
}

/* The transport registers host memory as it goes. */
static bool may_pull_into(struct comp_op *op)
{
	const struct comp_segment *target = op->buffer.segments;

	return comp_buffer_is_on_host(&op->buffer) ||
	       (target->len >= op->limit &&
		!comp_p2p_reg(op->flow->peer.conn->transport, target, op->limit, &op->mr));
}

void comp_rndv_answer(struct comp_op *op, const struct comp_message *message)
{
	struct comp_conn *conn = op->flow->peer.conn;
	bool readable = message->flags & COMP_FLAG_READABLE && conn->transport->pulls &&
			op->limit && may_pull_into(op);
	struct pull *pull = readable ? malloc(sizeof(*pull)) : NULL;

	if (!pull && message->flags & COMP_FLAG_EXPORTED &&
	    comp_ipc_pull(op, op->limit, message->addr, message->key, pulled)) {
		comp_op_set_state(op, COMP_OP_PULLING);
		return;
	}
	if (!pull) {
		send_cts(op);
		return;
	}
	*pull = (struct pull){ .rx = { .mr = op->mr, .addr = message->addr, .key = message->key },
			       .op = op };
	pull->rx.count = comp_buffer_iov(&op->buffer, 0, op->limit, pull->rx.iov);
	comp_op_set_state(op, COMP_OP_PULLING);
	op->holds++;
	conn->transport->ops->read(conn, &pull->rx);
}

void comp_rndv_fetched(struct comp_rx *rx, int error)
{
	struct pull *pull = container_of(rx, struct pull, rx);
	struct comp_op *op = pull->op;

	free(pull);
	pulled(op, op->limit, error);
}

/* A receive that is too short has all that it wants before the sender has finished. */
bool comp_on_ack(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_ack *ack = packet;
	struct comp_op *op = comp_op_find(flow, ack->id, true);

	if (ack->error > INT16_MAX || (op && !ack->error && op->state == COMP_OP_RECEIVING))
		return false;
	/* The write has completed already, so this failure has no context, like an inject's. */
	if (!op && ack->error && ack->hdr.flags & COMP_FLAG_QUIET)
		comp_report_transmit(comp_proto_of(flow), NULL, FI_RMA | FI_WRITE, (int)ack->error);
	if (!op)
		return true;
	if (op->offered)
		comp_count_pulled(op, COMP_SENT, op->limit);
	comp_op_end(op, (int)ack->error);
	return true;
}
