/* SPDX-License-Identifier: BSD-2-Clause */
/* Packets as they arrive: whose they are, putting them back in order, and handing them on. */
#include "engine/inflow.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/checksum.h"
#include "engine/feedback.h"
#include "engine/lending.h"
#include "engine/local.h"
#include "engine/receive.h"
#include "engine/rma.h"
#include "engine/transmit.h"
#include "log.h"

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
	comp_lending_end(peer);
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
	[COMP_PKT_PING] = { sizeof(struct comp_hello), on_nothing },
	[COMP_PKT_BYE] = { sizeof(struct comp_hdr), on_bye },
	[COMP_PKT_MARK] = { sizeof(struct comp_hdr), comp_on_mark },
};

/* To stderr, once: the job is about to hang or fail, and libfabric's log is off by default. */
static void complain(struct comp_engine *engine, const char *what)
{
	if (!engine->complained)
		fprintf(stderr, "ofi_comp: ignoring a peer that %s\n", what);
	engine->complained = true;
	/* It may just as well have been damage. */
	if (engine->settings.checksum)
		comp_engine_alarm(engine, FI_ECRC);
}

static struct comp_peer *peer_of_stream(struct comp_engine *engine, uint64_t stream)
{
	struct comp_hash_node *node = comp_hash_first(&engine->peers_by_stream, stream);

	return node ? container_of(node, struct comp_peer, by_stream) : NULL;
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

static void drop_early(struct comp_engine *engine, uint64_t stream)
{
	for (struct comp_early *early = TAILQ_FIRST(&engine->early_list), *next; early;
	     early = next) {
		next = TAILQ_NEXT(early, entry);
		if (packet_of(early)->stream == stream) {
			unlink_early(engine, early);
			free(early);
		}
	}
}

static struct comp_peer *peer_of_hello(struct comp_engine *engine, const struct comp_hello *hello,
				       size_t len)
{
	struct comp_name name = { 0 };

	if (len < offsetof(struct comp_hello, name_len) || hello->magic != COMP_WIRE_MAGIC)
		complain(engine, "does not use comp; set the same FI_PROVIDER on every rank");
	else if (hello->version != COMP_WIRE_VERSION || len != sizeof(*hello))
		complain(engine, "speaks another wire version; install the same comp everywhere");
	else if (engine->addresses && !comp_name_init(&name, hello->name))
		complain(engine, "has no address to reply to; bind it to an interface");
	else
		return comp_peer_by_name(engine, &name);
	return NULL;
}

/* An endpoint counts its streams up from a random number. */
static bool comes_after(uint64_t stream, uint64_t other)
{
	return stream - other <= UINT32_MAX;
}

/*
 * Our own stream goes on if the peer has forgotten none of it. Were every new stream answered
 * with a new one, two that crossed would never stop.
 */
static void end_old_stream(struct comp_peer *peer, const struct comp_hello *hello)
{
	bool was_open = peer->inflow == COMP_INFLOW_OPEN && !peer->retired;
	bool restarted = was_open && !comes_after(hello->hdr.stream, peer->rx_stream);

	if (restarted || hello->dropped == peer->tx_stream) {
		comp_peer_note_loss(peer);
		comp_peer_reset(peer, FI_ECONNRESET);
	} else if (peer->fault) {
		comp_peer_reset(peer, peer->fault);
	} else if (was_open) {
		comp_peer_forget_theirs(peer, FI_ECONNRESET);
	}
	if (peer->inflow != COMP_INFLOW_NONE) {
		comp_hash_remove(&peer->engine->peers_by_stream, &peer->by_stream);
		drop_early(peer->engine, peer->rx_stream);
	}
}

/* A PING opens a stream too, in case its HELLO was lost or went to an earlier endpoint. */
static struct comp_peer *open_stream(struct comp_engine *engine, const struct comp_hello *hello,
				     size_t len)
{
	struct comp_peer *peer = peer_of_hello(engine, hello, len);

	if (!peer ||
	    (peer->inflow != COMP_INFLOW_NONE && comes_after(peer->rx_stream, hello->hdr.stream)))
		return NULL;
	end_old_stream(peer, hello);
	comp_lending_end(peer);
	comp_hash_insert(&engine->peers_by_stream, &peer->by_stream, hello->hdr.stream);
	peer->inflow = COMP_INFLOW_OPEN;
	peer->retired = false;
	peer->checked = hello->hdr.checked;
	peer->rx_stream = hello->hdr.stream;
	peer->rx_seq = hello->hdr.type == COMP_PKT_HELLO ? hello->hdr.seq : 0;
	peer->gap_seconds = 0;
	peer->meter = (struct comp_meter){ .stalls = engine->link.stalls };
	return peer;
}

static void dispatch(struct comp_peer *peer, const struct comp_hdr *hdr, size_t len)
{
	if (hdr->checked != peer->checked) {
		comp_peer_lose_messages(peer, FI_ECRC, "one of its packets was damaged");
		return;
	}
	peer->rx_seq++;
	peer->gap_seconds = 0;
	peer->credit += hdr->credit;
	comp_feedback_take(peer, hdr);
	if (hdr->flags & COMP_FLAG_FENCE)
		comp_chunk_finish_decodes(peer->engine);
	if (hdr->type >= COMP_PKT_TYPES || len < packet_types[hdr->type].min_len ||
	    !packet_types[hdr->type].handle(peer, hdr, len))
		comp_peer_lose_messages(peer, FI_EIO, "it sent a malformed packet");
}

static void lose(struct comp_engine *engine, uint64_t stream, const char *why)
{
	struct comp_peer *peer = peer_of_stream(engine, stream);

	if (peer && peer->inflow == COMP_INFLOW_OPEN)
		comp_peer_lose_messages(peer, FI_EIO, why);
}

/* ofi_rxm completes a small packet before a large one that it is still fetching. */
static void keep_early(struct comp_engine *engine, const struct comp_hdr *hdr, size_t len)
{
	size_t most = engine->settings.max_memory -
		      engine->link.ring_count * comp_ring_size(&engine->link);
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
	     oldest && engine->early_bytes > most; oldest = next) {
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

/* Even the stream's name may be wrong, and then the gap that it leaves shows later. */
static void reject_damaged(struct comp_engine *engine, struct comp_peer *peer)
{
	if (peer && comp_peer_is_heard(peer))
		comp_peer_lose_messages(peer, FI_ECRC, "one of its packets was damaged");
	else
		comp_engine_alarm(engine, FI_ECRC);
}

/* Tells a peer that carries on with a broken stream to start again. */
static void repeat_refusal(struct comp_peer *peer, const struct comp_hdr *hdr)
{
	if (peer->fault || hdr->type == COMP_PKT_BYE)
		return;
	if (!peer->greeted)
		comp_peer_greet(peer);
	else if (hdr->type == COMP_PKT_PING && TAILQ_EMPTY(&peer->outbox))
		comp_peer_ping(peer, COMP_FLAG_REPLY);
}

/* A ping does not show that the peer hears us, so it leaves our own pings running. */
static void note_heard(struct comp_peer *peer, const struct comp_hdr *hdr)
{
	if (hdr->type != COMP_PKT_PING) {
		peer->silent_seconds = peer->pinged_seconds = 0;
		return;
	}
	peer->engine->pinged = true;
	peer->pinged |= !(hdr->flags & COMP_FLAG_REPLY);
	peer->pinged_past_gap |= hdr->seq != peer->rx_seq;
}

void comp_inflow_take(struct comp_engine *engine, const void *packet, size_t len)
{
	const struct comp_hdr *hdr = packet;
	size_t wire_len = len;
	struct comp_early *early;
	struct comp_peer *peer;

	engine->stats.rx_wire_bytes += len;
	if (len < sizeof(*hdr) || hdr->mark != COMP_WIRE_MARK) {
		comp_link_note_sender(&engine->link);
		complain(engine, "does not use comp; set the same FI_PROVIDER on every rank");
		return;
	}
	peer = peer_of_stream(engine, hdr->stream);
	if (!peer)
		comp_link_note_sender(&engine->link);
	if (hdr->checked && !comp_checksum_strip(packet, &len)) {
		reject_damaged(engine, peer);
		return;
	}
	if (!peer && hdr->type == COMP_PKT_SUMMONS) {
		comp_local_on_summons(engine);
		return;
	}
	if (!peer && (hdr->type == COMP_PKT_HELLO || hdr->type == COMP_PKT_PING)) {
		peer = open_stream(engine, packet, len);
		if (!peer)
			return;
	}
	if (peer && !comp_peer_is_heard(peer)) {
		repeat_refusal(peer, hdr);
		return;
	}
	if (peer) {
		note_heard(peer, hdr);
		comp_feedback_measure(peer, hdr, wire_len);
		comp_lending_count(peer, wire_len, false);
	}
	if (!peer || hdr->seq != peer->rx_seq) {
		keep_early(engine, hdr, len);
		return;
	}

	dispatch(peer, hdr, len);
	while (engine->early.count && comp_peer_is_heard(peer) && (early = next_early(peer))) {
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
