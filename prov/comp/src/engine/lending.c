/* SPDX-License-Identifier: BSD-2-Clause */
/* Which peers are lent a ring, what they are told of it, and taking their packets out in turn. */
#include "engine/lending.h"

#include "engine/inflow.h"

/* Rings are few and are kept, so none goes to a peer that has sent only a message or two. */
#define FIRST_TERMS_BYTES (2UL * 1024 * 1024)
#define NEXT_TERMS_BYTES ((size_t)COMP_RING_UNITS * COMP_RING_UNIT / 4)

void comp_lending_count(struct comp_peer *peer, size_t len, bool is_stretch)
{
	/* A ring's packet waits unread for its turn, so a damaged number would pass for a gap. */
	if (comp_ring_is_wanted(&peer->engine->link, len) && !peer->checked &&
	    !comp_peer_is_local(peer) && !(is_stretch && peer->ring))
		peer->untold += len;
}

bool comp_lending_tell(struct comp_peer *peer)
{
	struct comp_engine *engine = peer->engine;
	struct comp_terms *terms;
	struct comp_loan loan;

	if (peer->untold < (peer->ring ? NEXT_TERMS_BYTES : FIRST_TERMS_BYTES) ||
	    !comp_peer_is_heard(peer))
		return false;
	peer->untold = 0;
	if (!peer->ring)
		peer->ring = comp_ring_lend(&engine->link, peer, comp_rings_max(engine));
	terms = peer->ring ? comp_peer_control(peer, COMP_PKT_MARK, sizeof(*terms)) : NULL;
	if (!terms)
		return false;
	loan = comp_ring_terms(&engine->link, peer->ring);
	terms->stream = peer->rx_stream;
	terms->addr = loan.addr;
	terms->key = loan.key;
	terms->limit = loan.limit;
	return true;
}

/* The link keeps the peer's packets in order, but a channel may have overtaken them. */
void comp_lending_end(struct comp_peer *peer)
{
	if (peer->ring)
		comp_ring_reclaim(peer->ring, !comp_peer_is_local(peer));
	peer->ring = NULL;
	peer->untold = 0;
}

static void deliver_from(struct comp_engine *engine, struct comp_ring *ring)
{
	struct iovec packet;

	while ((packet = comp_ring_peek(&engine->link, ring)).iov_base) {
		struct comp_peer *peer = ring->borrower;
		const struct comp_hdr *hdr = packet.iov_base;

		if (comp_peer_is_heard(peer) && hdr->seq != peer->rx_seq)
			return;
		if (!ring->taken)
			comp_meter_end_stalls(&peer->meter);
		comp_inflow_take(engine, hdr, packet.iov_len);
		comp_ring_release(ring, packet.iov_len);
	}
}

void comp_lending_deliver(struct comp_engine *engine)
{
	for (size_t i = 0; i < engine->link.ring_count; i++)
		deliver_from(engine, &engine->link.rings[i]);
}

bool comp_on_mark(struct comp_peer *peer, const void *packet, size_t len)
{
	const struct comp_terms *terms = packet;
	struct comp_loan *loan = &peer->loan;

	if (len < sizeof(*terms) || terms->stream != peer->tx_stream ||
	    !peer->engine->link.has_rings)
		return true;
	if (terms->key != loan->key)
		loan->written = 0;
	loan->addr = terms->addr;
	loan->key = terms->key;
	loan->limit = terms->limit;
	peer->policy.stalls = false;
	peer->engine->link.has_borrowed = true;
	return true;
}
