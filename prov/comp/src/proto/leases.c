/* SPDX-License-Identifier: BSD-2-Clause */
/* Asking for leases, granting them and ending them. */
#include "proto/leases.h"

#include <stdlib.h>

/*
 * The initiator's table. A holder may compute while a key passes to another region, and must not
 * use the old place when it returns. So where there is RDMA, the target ends a lease by writing its
 * ticket to ended[]. Elsewhere a packet does, and a stale lease only makes a failure come late.
 */
struct comp_held {
	volatile uint32_t ended[COMP_LEASES];
	struct fid_mr *pin; /* of ended[] */
	uint32_t last_ticket;
	size_t next; /* slots are used in turn */
	struct held_lease {
		uint64_t key, origin, len;
		struct comp_place place;
		uint32_t ticket; /* 0 if the slot is free */
		uint16_t rights; /* none until it is granted */
	} slots[COMP_LEASES];
};

/* The target's record of one of those slots. */
struct comp_grant {
	struct comp_region *region; /* NULL if there is no lease */
	uint32_t ticket;
	struct comp_place ended;
	bool attended; /* the progress thread stands in for the NIC */
};

struct ending {
	struct comp_rdma rdma;
	uint32_t ticket;
};

static const struct comp_transport *transport_of(const struct comp_flow *flow)
{
	return flow->peer.conn->transport;
}

static void send_lease(struct comp_flow *flow, uint16_t flags, struct comp_lease lease)
{
	struct comp_packet *packet =
		comp_packet_new(&flow->peer, COMP_PKT_LEASE, flags, sizeof(lease));

	if (!packet) {
		comp_peer_fail(&flow->peer, FI_ENOMEM, "there is no memory to send to it");
		return;
	}
	lease.hdr = *packet->hdr;
	memcpy(packet->hdr, &lease, sizeof(lease));
	comp_packet_send(&flow->peer, packet);
}

static struct comp_held *held_new(const struct comp_transport *transport)
{
	struct comp_held *held = calloc(1, sizeof(*held));

	if (held && transport->ops->pin &&
	    transport->ops->pin(transport,
				(struct iovec){ (void *)held->ended, sizeof(held->ended) },
				FI_REMOTE_WRITE, &held->pin)) {
		free(held);
		return NULL;
	}
	return held;
}

static bool is_live(const struct comp_held *held, size_t slot)
{
	return held->slots[slot].ticket && held->slots[slot].ticket != held->ended[slot];
}

/* Keys that come and go leave free slots, and so displace none that last. */
static size_t take_slot(struct comp_held *held)
{
	for (size_t slot = 0; slot < COMP_LEASES; slot++) {
		if (!is_live(held, slot))
			return slot;
	}
	return held->next++ % COMP_LEASES;
}

static void ask(struct comp_flow *flow, uint64_t key)
{
	struct comp_held *held = flow->held ? flow->held : held_new(transport_of(flow));
	struct comp_lease request = { .key = key };

	if (!held)
		return;
	flow->held = held;
	request.slot = take_slot(held);
	do
		request.ticket = ++held->last_ticket;
	while (!request.ticket || request.ticket == held->ended[request.slot]);
	if (held->pin) {
		request.addr = (uintptr_t)&held->ended[request.slot];
		request.rdma_key = fi_mr_key(held->pin);
	}
	held->slots[request.slot] = (struct held_lease){ .key = key, .ticket = request.ticket };
	send_lease(flow, 0, request);
}

static uint16_t locate_by_lease(struct comp_flow *flow, const struct comp_range *range,
				struct comp_place *place)
{
	for (size_t slot = 0; flow->held && slot < COMP_LEASES; slot++) {
		const struct held_lease *lease = &flow->held->slots[slot];

		if (lease->key != range->key || !is_live(flow->held, slot))
			continue;
		*place = (struct comp_place){ lease->place.addr + (range->addr - lease->origin),
					      lease->place.key };
		return comp_range_is_within(range, lease->origin, lease->len) ? lease->rights : 0;
	}
	ask(flow, range->key);
	return 0;
}

/* The bounds are left to the NIC, which checks none for an empty range. */
static uint16_t locate_by_key(const struct comp_range *range, struct comp_place *place)
{
	*place = (struct comp_place){ range->addr, comp_key_for_rdma(range->key) };
	return range->len && range->len <= UINT64_MAX - range->addr ? comp_key_rights(range->key)
								    : 0;
}

uint16_t comp_leases_locate(const struct comp_op *op, struct comp_place places[COMP_IOV_MAX])
{
	uint16_t needed = op->flags & FI_READ ? COMP_RIGHT_READ : COMP_RIGHT_WRITE;
	uint16_t all = needed | COMP_RIGHT_RDMA, any = 0;

	for (size_t i = 0; i < op->range_count; i++) {
		uint16_t rights = op->flow->peer.features & COMP_FEATURE_KEYS
					  ? locate_by_key(&op->ranges[i], &places[i])
					  : locate_by_lease(op->flow, &op->ranges[i], &places[i]);

		all &= rights;
		any |= rights;
	}
	return all & needed ? all | (any & COMP_RIGHT_COUNTED) : 0;
}

/* The slot may have been given to another key meanwhile. */
static void take_answer(struct comp_held *held, const struct comp_lease *answer)
{
	struct held_lease *lease = &held->slots[answer->slot];

	if (lease->ticket != answer->ticket)
		return;
	*lease = (struct held_lease){ .key = lease->key,
				      .origin = answer->origin,
				      .len = answer->len,
				      .place = { answer->addr, answer->rdma_key },
				      .ticket = answer->rights ? answer->ticket : 0,
				      .rights = answer->rights };
}

static void forget(struct comp_flow *flow, struct comp_grant *grant)
{
	struct comp_proto *proto = comp_proto_of(flow);

	if (grant->region)
		grant->region->leases--;
	if (grant->attended)
		proto->attend(proto, false);
	*grant = (struct comp_grant){ 0 };
}

/*
 * The application has not said that its memory is allocated, so a region that is sparse or cannot
 * be monitored stays unpinned. Its target may still compute, as it could with RDMA.
 */
static void open_to_passive_access(struct comp_flow *flow, struct comp_grant *grant)
{
	struct comp_proto *proto = comp_proto_of(flow);
	struct comp_region *region = grant->region;

	comp_region_pin_monitored(region, transport_of(flow), proto->monitor,
				  proto->settings.max_memory);
	grant->attended = !region->memory.device && !(comp_region_rights(region) & COMP_RIGHT_RDMA);
	if (grant->attended)
		proto->attend(proto, true);
}

static void grant(struct comp_flow *flow, const struct comp_lease *request)
{
	struct comp_proto *proto = comp_proto_of(flow);
	struct comp_region *region = comp_region_find(proto->regions, request->key);
	struct comp_lease answer = { .key = request->key,
				     .ticket = request->ticket,
				     .slot = request->slot };

	if (!flow->grants)
		flow->grants = calloc(COMP_LEASES, sizeof(*flow->grants));
	if (flow->grants)
		forget(flow, &flow->grants[request->slot]);
	if (flow->grants && region) {
		flow->grants[request->slot] =
			(struct comp_grant){ .region = region,
					     .ticket = request->ticket,
					     .ended = { request->addr, request->rdma_key } };
		region->leases++;
		if (proto->settings.native_rma && transport_of(flow)->ops->rdma)
			open_to_passive_access(flow, &flow->grants[request->slot]);
		answer.rights = comp_region_rights(region);
		answer.origin = region->origin;
		answer.len = region->memory.len;
	}
	if (answer.rights & COMP_RIGHT_RDMA) {
		answer.addr = (uintptr_t)region->memory.base;
		answer.rdma_key = fi_mr_key(region->pin);
	}
	send_lease(flow, COMP_FLAG_REPLY, answer);
}

bool comp_on_lease(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_lease *lease = packet;
	bool answers = lease->hdr.flags & COMP_FLAG_REPLY;

	if (lease->slot >= COMP_LEASES || (answers && !flow->held))
		return false;
	if (answers)
		take_answer(flow->held, lease);
	else
		grant(flow, lease);
	return true;
}

/* If this fails, so has the connection, and the lease with it. */
static void ended(struct comp_rdma *rdma, int error)
{
	((struct comp_region *)rdma->context)->endings--;
	free(container_of(rdma, struct ending, rdma));
}

static void end_by_rdma(struct comp_flow *flow, const struct comp_grant *grant)
{
	struct ending *ending = malloc(sizeof(*ending));

	if (!ending) {
		comp_peer_fail(&flow->peer, FI_ENOMEM, "there is no memory to end its lease");
		return;
	}
	ending->ticket = grant->ticket;
	ending->rdma =
		(struct comp_rdma){ .tx.payload = { &ending->ticket, sizeof(ending->ticket) },
				    .writes = true,
				    .addr = grant->ended.addr,
				    .key = grant->ended.key,
				    .done = ended,
				    .context = grant->region };
	grant->region->endings++;
	transport_of(flow)->ops->rdma(flow->peer.conn, &ending->rdma);
}

static void end_in(struct comp_flow *flow, const struct comp_region *region)
{
	for (size_t slot = 0; flow->grants && slot < COMP_LEASES; slot++) {
		struct comp_grant *grant = &flow->grants[slot];

		if (grant->region != region)
			continue;
		if (transport_of(flow)->ops->rdma)
			end_by_rdma(flow, grant);
		else
			send_lease(flow, COMP_FLAG_REPLY,
				   (struct comp_lease){ .key = region->node.key,
							.ticket = grant->ticket,
							.slot = slot });
		forget(flow, grant);
	}
}

void comp_leases_end(struct comp_proto *proto, struct comp_region *region)
{
	struct comp_peer *peer;

	if (!region->leases)
		return;
	TAILQ_FOREACH(peer, &proto->peers.all, entry)
		end_in(comp_flow_of(peer), region);
}

void comp_leases_reset(struct comp_flow *flow)
{
	for (size_t slot = 0; flow->grants && slot < COMP_LEASES; slot++)
		forget(flow, &flow->grants[slot]);
	if (flow->held && flow->held->pin)
		fi_close(&flow->held->pin->fid);
	free(flow->grants);
	free(flow->held);
	flow->grants = NULL;
	flow->held = NULL;
}
