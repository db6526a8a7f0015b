/* SPDX-License-Identifier: BSD-2-Clause */
/* Hands what happens to a peer to the protocol that it concerns. */
#include <stdlib.h>

#include "ep/endpoint.h"
#include "proto/atomic.h"
#include "proto/attention.h"
#include "proto/ipc.h"
#include "proto/leases.h"
#include "proto/native.h"
#include "proto/offer.h"
#include "proto/recv.h"
#include "proto/rma.h"
#include "proto/rndv.h"
#include "proto/rx_chunks.h"
#include "proto/tx_chunks.h"

static bool on_status(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	return true;
}

static const struct {
	/* Returns false if the packet is malformed. */
	bool (*take)(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);
	size_t least_len;
	bool has_chunk;
} handlers[COMP_PKT_TYPES] = {
	[COMP_PKT_STATUS] = { on_status, sizeof(struct comp_hdr), false },
	[COMP_PKT_EAGER] = { comp_on_eager, sizeof(struct comp_eager), false },
	[COMP_PKT_RTS] = { comp_on_rts, sizeof(struct comp_rts), true },
	[COMP_PKT_CTS] = { comp_on_cts, sizeof(struct comp_cts), false },
	[COMP_PKT_DATA] = { comp_on_data, sizeof(struct comp_data), true },
	[COMP_PKT_ACK] = { comp_on_ack, sizeof(struct comp_ack), false },
	[COMP_PKT_WRITE] = { comp_on_write, sizeof(struct comp_access), true },
	[COMP_PKT_READ] = { comp_on_read, sizeof(struct comp_access), false },
	[COMP_PKT_ATOMIC] = { comp_on_atomic, sizeof(struct comp_access), false },
	[COMP_PKT_EXPORT] = { comp_on_export, sizeof(struct comp_export), false },
	[COMP_PKT_OFFER] = { comp_on_offer, sizeof(struct comp_offer), false },
	[COMP_PKT_COPIED] = { comp_on_copied, sizeof(struct comp_ack), false },
	[COMP_PKT_NOTICE] = { comp_on_notice, sizeof(struct comp_access), false },
	[COMP_PKT_LEASE] = { comp_on_lease, sizeof(struct comp_lease), false },
	[COMP_PKT_ATTEND] = { comp_on_attend, sizeof(struct comp_hdr), false },
};

static struct comp_endpoint *endpoint_of(struct comp_peers *peers)
{
	return container_of(peers, struct comp_endpoint, proto.peers);
}

static struct comp_peer *make(void)
{
	struct comp_flow *flow = calloc(1, sizeof(*flow));

	if (!flow)
		return NULL;
	TAILQ_INIT(&flow->initiated);
	TAILQ_INIT(&flow->targeted);
	TAILQ_INIT(&flow->queued);
	TAILQ_INIT(&flow->sending);
	STAILQ_INIT(&flow->encodes);
	STAILQ_INIT(&flow->in.decodes);
	STAILQ_INIT(&flow->ipc.copies);
	return &flow->peer;
}

static void on_up(struct comp_peer *peer, const void *data, size_t len)
{
	struct comp_endpoint *ep = endpoint_of(peer->peers);

	ep->was_up = true;
	if (ep->notify)
		ep->notify(ep, FI_CONNECTED, 0, data, len);
	comp_flow_activate(comp_flow_of(peer));
}

static bool on_packet(struct comp_peer *peer, const struct comp_hdr *hdr, size_t len,
		      size_t body_len)
{
	struct comp_flow *flow = comp_flow_of(peer);

	if (hdr->type >= COMP_PKT_TYPES || !handlers[hdr->type].take ||
	    len < handlers[hdr->type].least_len || (body_len && !handlers[hdr->type].has_chunk))
		return false;
	/* A connection that is ending delivers even while it is paused. */
	if (!STAILQ_EMPTY(&flow->in.decodes) &&
	    (hdr->flags & COMP_FLAG_FENCE || peer->conn->paused))
		comp_chunks_finish_decodes(flow);
	return handlers[hdr->type].take(flow, hdr, len, body_len);
}

static void on_fetched(struct comp_peer *peer, struct comp_rx *rx, int error)
{
	struct comp_flow *flow = comp_flow_of(peer);

	if (rx == &flow->in.rx)
		comp_chunks_fetched(flow, error);
	else
		comp_rndv_fetched(rx, error);
}

static void on_room(struct comp_peer *peer)
{
	struct comp_flow *flow = comp_flow_of(peer);

	if (!TAILQ_EMPTY(&flow->queued) || !TAILQ_EMPTY(&flow->sending))
		comp_flow_activate(flow);
}

/* A chunk that is still being made must not leave on a later connection, nor one land after it. */
static void on_down(struct comp_peer *peer, int error, const void *data, size_t len)
{
	struct comp_endpoint *ep = endpoint_of(peer->peers);
	struct comp_flow *flow = comp_flow_of(peer);

	flow->filling = NULL;
	flow->last_unacked = 0;
	flow->pause = COMP_PAUSE_IDLE;
	flow->routes.must_follow = flow->routes.pushed = false;
	comp_attention_reset(flow);
	comp_leases_reset(flow);
	comp_op_fail_all(flow, error);
	comp_ipc_forget(flow);
	while (!STAILQ_EMPTY(&flow->encodes))
		comp_chunks_flush(flow);
	comp_chunks_finish_decodes(flow);
	if (ep->notify)
		ep->notify(ep, FI_SHUTDOWN, ep->was_up ? 0 : error, data, len);
}

static void on_alarm(struct comp_peers *peers, int error)
{
	const struct comp_sinks *sinks = &endpoint_of(peers)->proto.sinks;
	struct comp_completion alarm = { .entry.flags = FI_RECV,
					 .source = FI_ADDR_NOTAVAIL,
					 .error = error };

	if (sinks->rx)
		comp_queue_push(sinks->rx, alarm);
	comp_counter_count(sinks->counters[comp_direction_index(FI_RECV)], error);
}

const struct comp_peer_events comp_dispatch = {
	.make = make,
	.up = on_up,
	.packet = on_packet,
	.fetched = on_fetched,
	.room = on_room,
	.down = on_down,
	.alarm = on_alarm,
};
