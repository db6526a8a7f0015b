/* SPDX-License-Identifier: BSD-2-Clause */
/* Packets as they arrive: whose they are, putting them back in order, and handing them on. */
#include "engine/inflow.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/feedback.h"
#include "engine/receive.h"
#include "engine/rma.h"
#include "engine/transmit.h"
#include "log.h"

/* A peer that pings this often past a gap has been running for seconds, so the gap is a loss. */
#define EARLY_PINGS_MAX 5

/* A packet that overtook an earlier one of its stream. The packet follows. */
struct comp_early {
	TAILQ_ENTRY(comp_early) entry;
	struct comp_hash_node node;
	size_t len;
};

static bool on_nothing(struct comp_peer *peer, const void *packet, size_t len)
{
	return true;
}

static bool on_bye(struct comp_peer *peer, const void *packet, size_t len)
{
	comp_peer_note_loss(peer);
	comp_peer_reset(peer, FI_ECONNRESET);
	return true;
}

static const struct {
	size_t min_len;
	bool (*handle)(struct comp_peer *peer, const void *packet, size_t len);
} packet_types[COMP_PKT_TYPES] = {
	[COMP_PKT_HELLO] = { sizeof(struct comp_hello), on_nothing },
	[COMP_PKT_EAGER] = { sizeof(struct comp_eager), comp_on_eager },
	[COMP_PKT_START] = { sizeof(struct comp_start), comp_on_start },
	[COMP_PKT_GRANT] = { sizeof(struct comp_grant), comp_on_grant },
	[COMP_PKT_DATA] = { sizeof(struct comp_data), comp_on_data },
	[COMP_PKT_OFFER] = { sizeof(struct comp_offer), comp_on_offer },
	[COMP_PKT_ACK] = { sizeof(struct comp_ack), comp_on_ack },
	[COMP_PKT_WRITE] = { sizeof(struct comp_access), comp_on_write },
	[COMP_PKT_READ] = { sizeof(struct comp_access), comp_on_read },
	[COMP_PKT_ATOMIC] = { sizeof(struct comp_access), comp_on_atomic },
	[COMP_PKT_PING] = { sizeof(struct comp_hdr), on_nothing },
	[COMP_PKT_BYE] = { sizeof(struct comp_hdr), on_bye },
	[COMP_PKT_MARK] = { sizeof(struct comp_hdr), on_nothing },
};

/* To stderr, once: the job is about to hang or fail, and libfabric's log is off by default. */
static void complain(struct comp_engine *engine, const char *what)
{
	if (!engine->complained)
		fprintf(stderr, "ofi_comp: ignoring a peer that %s\n", what);
	engine->complained = true;
}

static struct comp_peer *peer_of_stream(struct comp_engine *engine, uint64_t stream)
{
	struct comp_hash_node *node = comp_hash_first(&engine->peers_by_stream, stream);

	return node ? container_of(node, struct comp_peer, by_stream) : NULL;
}

static struct comp_peer *open_stream(struct comp_engine *engine, const struct comp_hello *hello,
				     size_t len)
{
	struct comp_name name = { 0 };
	struct comp_peer *peer;

	if (len < offsetof(struct comp_hello, name_len) || hello->magic != COMP_WIRE_MAGIC) {
		complain(engine, "does not use comp; set the same FI_PROVIDER on every rank");
		return NULL;
	}
	if (hello->version != COMP_WIRE_VERSION || len < sizeof(*hello)) {
		complain(engine, "speaks another wire version; install the same comp everywhere");
		return NULL;
	}
	if (engine->addresses && !comp_name_init(&name, hello->name)) {
		complain(engine, "has no address to reply to; bind it to an interface");
		return NULL;
	}
	peer = comp_peer_by_name(engine, &name);
	if (!peer)
		return NULL;
	/* An endpoint counts its streams up from a random number, so a jump is a new endpoint. */
	if (peer->inflow == COMP_INFLOW_OPEN && !peer->retired &&
	    hello->hdr.stream - peer->rx_stream > UINT32_MAX)
		comp_peer_note_loss(peer);
	/* Either way the peer has lost track of what is open between us. */
	if ((peer->inflow == COMP_INFLOW_OPEN && !peer->retired) ||
	    hello->dropped == peer->tx_stream)
		comp_peer_reset(peer, FI_ECONNRESET);
	if (peer->inflow != COMP_INFLOW_NONE)
		comp_hash_remove(&engine->peers_by_stream, &peer->by_stream);
	comp_hash_insert(&engine->peers_by_stream, &peer->by_stream, hello->hdr.stream);
	peer->inflow = COMP_INFLOW_OPEN;
	peer->retired = false;
	peer->rx_stream = hello->hdr.stream;
	peer->rx_seq = hello->hdr.seq;
	peer->meter = (struct comp_meter){ 0 };
	return peer;
}

static void dispatch(struct comp_peer *peer, const struct comp_hdr *hdr, size_t len)
{
	peer->rx_seq++;
	peer->early_pings = 0;
	peer->credit += hdr->credit;
	comp_feedback_take(peer, hdr);
	if (hdr->flags & COMP_FLAG_FENCE)
		comp_chunk_finish_decodes(peer->engine);
	if (hdr->type >= COMP_PKT_TYPES || len < packet_types[hdr->type].min_len ||
	    !packet_types[hdr->type].handle(peer, hdr, len))
		comp_peer_fault(peer, FI_EIO, "it sent a malformed packet");
}

static const struct comp_hdr *packet_of(const struct comp_early *early)
{
	return (const struct comp_hdr *)(early + 1);
}

static void unlink_early(struct comp_engine *engine, struct comp_early *early)
{
	TAILQ_REMOVE(&engine->early_list, early, entry);
	comp_hash_remove(&engine->early, &early->node);
	engine->early_bytes -= sizeof(*early) + early->len;
}

static void lose(struct comp_engine *engine, uint64_t stream, const char *why)
{
	struct comp_peer *peer = peer_of_stream(engine, stream);

	if (peer && peer->inflow == COMP_INFLOW_OPEN)
		comp_peer_fault(peer, FI_EIO, why);
}

/* ofi_rxm completes a small packet before a large one that it is still fetching. */
static void keep_early(struct comp_engine *engine, const struct comp_hdr *hdr, size_t len)
{
	struct comp_early *early = malloc(sizeof(*early) + len);

	if (!early) {
		lose(engine, hdr->stream, "no memory to reorder its packets");
		return;
	}
	early->len = len;
	memcpy(early + 1, hdr, len);
	TAILQ_INSERT_TAIL(&engine->early_list, early, entry);
	comp_hash_insert(&engine->early, &early->node, comp_hash_mix(hdr->stream, hdr->seq));
	engine->early_bytes += sizeof(*early) + len;

	for (struct comp_early *oldest = TAILQ_FIRST(&engine->early_list), *next;
	     oldest && engine->early_bytes > engine->settings.max_memory; oldest = next) {
		next = TAILQ_NEXT(oldest, entry);
		lose(engine, packet_of(oldest)->stream, "too many of its packets are out of order");
		unlink_early(engine, oldest);
		free(oldest);
	}
}

static struct comp_early *next_early(struct comp_peer *peer)
{
	comp_hash_for_each(node, &peer->engine->early,
			   comp_hash_mix(peer->rx_stream, peer->rx_seq)) {
		struct comp_early *early = container_of(node, struct comp_early, node);

		if (packet_of(early)->stream == peer->rx_stream &&
		    packet_of(early)->seq == peer->rx_seq)
			return early;
	}
	return NULL;
}

static bool is_listening(const struct comp_peer *peer)
{
	return peer->inflow == COMP_INFLOW_OPEN && !peer->fault;
}

void comp_inflow_take(struct comp_engine *engine, const void *packet, size_t len)
{
	const struct comp_hdr *hdr = packet;
	struct comp_early *early;
	struct comp_peer *peer;

	engine->stats.rx_wire_bytes += len;
	if (len < sizeof(*hdr) || hdr->mark != COMP_WIRE_MARK) {
		complain(engine, "does not use comp; set the same FI_PROVIDER on every rank");
		return;
	}
	peer = peer_of_stream(engine, hdr->stream);
	if (!peer && hdr->type == COMP_PKT_HELLO) {
		peer = open_stream(engine, packet, len);
		if (!peer)
			return;
	}
	if (peer && !is_listening(peer)) {
		/* Our new HELLO tells a peer that carries on regardless to start again. */
		if (!peer->fault && hdr->type != COMP_PKT_BYE)
			comp_peer_greet(peer);
		return;
	}
	if (peer) {
		peer->silent_seconds = 0;
		comp_feedback_measure(peer, hdr, len);
	}
	if (!peer || hdr->seq != peer->rx_seq) {
		if (peer && hdr->type == COMP_PKT_PING && ++peer->early_pings > EARLY_PINGS_MAX)
			comp_peer_fault(peer, FI_EIO, "one of its packets was lost");
		keep_early(engine, hdr, len);
		return;
	}

	dispatch(peer, hdr, len);
	while (engine->early.count && is_listening(peer) && (early = next_early(peer))) {
		unlink_early(engine, early);
		dispatch(peer, packet_of(early), early->len);
		free(early);
	}
}

void comp_inflow_clear(struct comp_engine *engine)
{
	for (struct comp_early *early = TAILQ_FIRST(&engine->early_list), *next; early;
	     early = next) {
		next = TAILQ_NEXT(early, entry);
		free(early);
	}
}
