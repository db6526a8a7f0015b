/* SPDX-License-Identifier: BSD-2-Clause */
/* Asking a target to make progress for a compressed access, and promising it. */
#include "proto/attention.h"

#include "base/clock.h"

#define WAIT_MAX (10 * COMP_MS)

static void send_attend(struct comp_flow *flow, uint16_t flags)
{
	struct comp_packet *packet =
		comp_packet_new(&flow->peer, COMP_PKT_ATTEND, flags, sizeof(struct comp_hdr));

	if (packet)
		comp_packet_send(&flow->peer, packet);
	else
		comp_peer_fail(&flow->peer, FI_ENOMEM, "there is no memory to send to it");
}

/* A codec can save no more than the time that the bytes would take raw. */
static int64_t longest_wait(const struct comp_flow *flow, size_t len)
{
	double raw = (double)len * flow->peer.link.policy.link;

	if (!flow->attention.quickest)
		return WAIT_MAX;
	return (int64_t)MIN(raw + 2 * (double)flow->attention.quickest, WAIT_MAX);
}

enum comp_attention_state comp_attention_seek(struct comp_flow *flow, size_t len)
{
	struct comp_attention *attention = &flow->attention;
	int64_t now;

	if (attention->state > COMP_ATTENTION_ASKED)
		return attention->state;
	now = comp_now();
	if (attention->state == COMP_ATTENTION_NONE) {
		attention->state = COMP_ATTENTION_ASKED;
		attention->asked_at = now;
		attention->waits_from = 0;
		send_attend(flow, 0);
	}
	/* Behind RDMA the request is late, but the link is busy, and a completion will come. */
	if (flow->routes.open[COMP_ROUTE_NATIVE])
		return attention->state;
	if (!attention->waits_from)
		attention->waits_from = now;
	if (now - attention->waits_from > longest_wait(flow, len))
		attention->state = COMP_ATTENTION_OVERDUE;
	else
		comp_flow_activate(flow);
	return attention->state;
}

void comp_attention_release(struct comp_flow *flow)
{
	const uint32_t *open = flow->routes.open;

	if (open[COMP_ROUTE_CODED] || open[COMP_ROUTE_PACKETS] || open[COMP_ROUTE_FOLLOWS])
		return;
	flow->attention.state = COMP_ATTENTION_NONE;
	send_attend(flow, COMP_FLAG_END);
}

static void give(struct comp_flow *flow, bool on)
{
	struct comp_proto *proto = comp_proto_of(flow);

	if (flow->attention.given != on)
		proto->attend(proto, on);
	flow->attention.given = on;
}

static bool take_answer(struct comp_flow *flow)
{
	struct comp_attention *attention = &flow->attention;
	int64_t took = MAX(comp_now() - attention->asked_at, 1);

	if (attention->state != COMP_ATTENTION_ASKED && attention->state != COMP_ATTENTION_OVERDUE)
		return false;
	attention->state = COMP_ATTENTION_HELD;
	attention->quickest = attention->quickest ? MIN(attention->quickest, took) : took;
	comp_flow_activate(flow);
	return true;
}

bool comp_on_attend(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_hdr *hdr = packet;

	if (!flow->peer.conn->transport->ops->rdma)
		return false;
	if (hdr->flags & COMP_FLAG_REPLY)
		return take_answer(flow);
	give(flow, !(hdr->flags & COMP_FLAG_END));
	if (flow->attention.given)
		send_attend(flow, COMP_FLAG_REPLY);
	return true;
}

void comp_attention_reset(struct comp_flow *flow)
{
	give(flow, false);
	flow->attention.state = COMP_ATTENTION_NONE;
}
