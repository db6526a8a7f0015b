/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending a small message in one packet. */
#include "proto/eager.h"

#include "base/hot.h"

/* Returns NULL unless the NIC can take the bytes from device memory, and the buffer may be lent. */
static COMP_APART struct comp_packet *gather(struct comp_flow *flow, uint64_t flags,
					     const struct comp_buffer *source)
{
	const struct comp_transport *transport = flow->peer.conn->transport;
	struct comp_packet *packet;
	struct fid_mr *mr;

	if (source->count != 1 || flags & FI_INJECT || flow->peer.peers->settings->checksum ||
	    !transport->gather_min ||
	    sizeof(struct comp_eager) + source->len < transport->gather_min ||
	    comp_p2p_reg(transport, source->segments, source->len, &mr))
		return NULL;
	packet = comp_packet_new(&flow->peer, COMP_PKT_EAGER, comp_opening_flags(flags),
				 sizeof(struct comp_eager));
	if (!packet) {
		fi_close(&mr->fid);
		return NULL;
	}
	packet->tx.payload = (struct iovec){ source->segments->base, source->len };
	packet->tx.mr = mr;
	packet->tx.gathered = true;
	return packet;
}

static int copy(struct comp_flow *flow, uint64_t flags, const struct comp_buffer *source,
		struct comp_packet **packet)
{
	int ret;

	*packet = comp_packet_new(&flow->peer, COMP_PKT_EAGER, comp_opening_flags(flags),
				  sizeof(struct comp_eager) + source->len);
	if (!*packet)
		return -FI_ENOMEM;
	ret = comp_buffer_read(source, 0, (struct comp_eager *)(*packet)->hdr + 1, source->len);
	if (ret)
		comp_packet_drop(&flow->peer, *packet, 0);
	return ret;
}

static int make(struct comp_flow *flow, uint64_t flags, const struct comp_buffer *source,
		struct comp_packet **out)
{
	struct comp_packet *packet =
		source->len && source->segments->p2p ? gather(flow, flags, source) : NULL;
	int ret = packet ? 0 : copy(flow, flags, source, &packet);

	if (ret)
		return ret;
	packet->tx.more = flags & FI_MORE;
	comp_flow_count_raw(flow, source->len);
	comp_packet_pay(&flow->peer, packet, COMP_MESSAGE_COST + source->len);
	*out = packet;
	return 0;
}

static void post(struct comp_flow *flow, struct comp_packet *packet, uint64_t id, uint64_t tag,
		 uint64_t data)
{
	struct comp_eager *eager = (struct comp_eager *)packet->hdr;

	eager->id = id;
	eager->tag = tag;
	eager->data = data;
	if (!(packet->hdr->flags & COMP_FLAG_ACK))
		flow->last_unacked = flow->peer.traffic.sent + 1;
	comp_packet_send(&flow->peer, packet);
}

static COMP_HOT void lone_done(struct comp_peer *peer, struct comp_packet *packet, int error)
{
	struct comp_flow *flow = comp_flow_of(peer);

	flow->injects -= comp_is_inject(packet->flags);
	comp_report_transmit(comp_proto_of(flow), packet->context, packet->flags, error);
}

int comp_eager_send(struct comp_flow *flow, const struct comp_request *request,
		    const struct comp_buffer *source)
{
	struct comp_packet *packet;
	int ret = make(flow, request->flags, source, &packet);

	if (ret)
		return ret;
	packet->done = lone_done;
	packet->context = request->context;
	packet->flags = request->flags;
	flow->injects += comp_is_inject(request->flags);
	post(flow, packet, 0, request->tag, request->data);
	return 0;
}

static void op_done(struct comp_peer *peer, struct comp_packet *packet, int error)
{
	comp_op_release(packet->context, error);
}

int comp_eager_start(struct comp_op *op)
{
	struct comp_packet *packet;
	int ret = make(op->flow, op->flags, &op->buffer, &packet);

	if (ret)
		return ret;
	packet->done = op_done;
	packet->context = op;
	op->holds++;
	op->offset = op->size;
	if (op->ack)
		comp_op_publish(op);
	comp_op_sent_all(op);
	post(op->flow, packet, op->id, op->tag, op->data);
	return 0;
}
