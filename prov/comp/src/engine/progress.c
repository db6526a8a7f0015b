/* SPDX-License-Identifier: BSD-2-Clause */
/* Driving an engine: the link's events, the peers' work, and the watch for peers that have died. */
#include <sys/param.h>

#include "engine/chunk.h"
#include "engine/clock.h"
#include "engine/feedback.h"
#include "engine/inflow.h"
#include "engine/lending.h"
#include "engine/local.h"
#include "engine/receive.h"
#include "engine/transmit.h"

/*
 * The provider below reports a dead peer only when something is sent to it. A ping waits for a
 * few silent seconds, since one that reaches a closed socket discards what that socket had queued.
 */
#define PING_AFTER_SECONDS 3
/* tcp and ofi_rxm answer a lost connection by refusing packets while they retry for ever. */
#define REFUSED_SECONDS_MAX 6
/* Refusals last this long before a knock, and a dead peer's kernel answers one sooner than this. */
#define KNOCK_SECONDS 3U
/* A peer that pings past a gap for this long has been running, so the gap is a loss. */
#define GAP_SECONDS_MAX 5
/* Time for the link to fail by itself the packets that a lost connection was carrying. */
#define STRANDED_SECONDS 3
/* Polls after which an endpoint with no peer is taken to be spinning for another's sake. */
#define LONELY_POLLS 1024

/*
 * Whether the link holds a packet that it would fail if the connection were lost. ofi_rxm fails no
 * large one that the peer has yet to fetch.
 */
static bool link_would_tell(const struct comp_peer *peer)
{
	const struct comp_packet *packet;

	TAILQ_FOREACH(packet, &peer->sent, entry) {
		if (comp_packet_wire_len(packet) <= COMP_HEADER_MAX + COMP_EAGER_MAX)
			return true;
	}
	return false;
}

/*
 * A first connection waits for as long as the peer takes to accept it. One that the peer has made
 * serves both ways.
 */
static bool had_connection(const struct comp_peer *peer)
{
	return peer->connected || (peer->inflow == COMP_INFLOW_OPEN && !peer->retired);
}

static bool refusal_is_suspect(const struct comp_peer *peer)
{
	const struct comp_engine *engine = peer->engine;

	if (link_would_tell(peer) || comp_link_is_crowded(&engine->link, engine->link_sends))
		return false;
	return peer->lost || had_connection(peer);
}

/* A peer that computes finds all our knocks when it returns, so they come ever more rarely. */
static bool knock_finds_nobody(struct comp_peer *peer)
{
	struct comp_engine *engine = peer->engine;
	enum comp_knock_answer answer;

	peer->knocked_at = MIN(peer->knocked_at, peer->refused_seconds);
	if (!engine->knock && comp_link_can_knock(&engine->link) &&
	    peer->refused_seconds >= MAX(KNOCK_SECONDS, 2 * peer->knocked_at)) {
		engine->knock = comp_knock_start(&engine->link, peer->name.bytes, peer->name.len);
		peer->knocked_at = peer->refused_seconds;
		peer->knock_seconds = !!engine->knock;
	}
	if (!peer->knock_seconds)
		return false;
	answer = comp_knock_poll(engine->knock);
	if (answer != COMP_KNOCK_PENDING || peer->knock_seconds++ > KNOCK_SECONDS) {
		comp_knock_end(engine->knock);
		engine->knock = NULL;
		peer->knock_seconds = 0;
	}
	return answer == COMP_KNOCK_NOBODY && peer->refused_seconds;
}

static bool refusals_mean_loss(struct comp_peer *peer)
{
	return knock_finds_nobody(peer) ||
	       (peer->refused_seconds > REFUSED_SECONDS_MAX &&
		(peer->lost || comp_link_refusal_tells(&peer->engine->link)));
}

static bool is_stranded(const struct comp_packet *packet)
{
	return packet && !packet->local &&
	       (int64_t)(packet->stream - packet->peer->lost_stream) <= 0;
}

/* With no connection the link will not read their payload again. */
static void watch_stranded(struct comp_peer *peer)
{
	struct comp_packet *packet = TAILQ_FIRST(&peer->sent), *next;

	peer->stranded_seconds = is_stranded(packet) ? peer->stranded_seconds + 1 : 0;
	for (; peer->stranded_seconds > STRANDED_SECONDS && is_stranded(packet); packet = next) {
		next = TAILQ_NEXT(packet, entry);
		comp_peer_strand(packet);
	}
}

/*
 * Pings reveal a lost packet by arriving past the gap. A peer that keeps pinging is answered, since
 * it may be our last packet that was lost. Seconds count and not pings, as those that pile up while
 * we compute all overtake one fetch.
 */
static void watch_pings(struct comp_peer *peer)
{
	bool may_ping = !link_would_tell(peer) && TAILQ_EMPTY(&peer->outbox);

	if (peer->pinged_past_gap && ++peer->gap_seconds > GAP_SECONDS_MAX)
		comp_peer_fault(peer, FI_EIO, "one of its packets was lost");
	if (TAILQ_EMPTY(&peer->mine) && TAILQ_EMPTY(&peer->theirs))
		peer->silent_seconds = 0;
	else
		peer->silent_seconds++;
	peer->pinged_seconds += peer->pinged;
	if (may_ping && peer->silent_seconds >= PING_AFTER_SECONDS)
		comp_peer_ping(peer, 0);
	else if (may_ping && peer->pinged && peer->pinged_seconds >= PING_AFTER_SECONDS)
		comp_peer_ping(peer, COMP_FLAG_REPLY);
	peer->pinged = peer->pinged_past_gap = false;
}

static void watch(struct comp_peer *peer)
{
	bool stuck = peer->refused && !comp_peer_is_local(peer) && refusal_is_suspect(peer);

	peer->refused_seconds = stuck ? peer->refused_seconds + 1 : 0;
	if (refusals_mean_loss(peer)) {
		comp_peer_note_loss(peer);
		comp_peer_fault(peer, FI_ECONNRESET, "the connection is lost");
		peer->stranded_seconds = STRANDED_SECONDS;
	}
	watch_stranded(peer);
	if (comp_peer_is_local(peer))
		comp_local_watch(peer->neighbour);
	else
		watch_pings(peer);
}

/* Counts the seconds in which it ran, so time that the application spends elsewhere is free. */
static void watch_peers(struct comp_engine *engine)
{
	struct comp_peer *peer;

	if (engine->arrival.at - engine->watched_at < COMP_SECOND)
		return;
	engine->watched_at = engine->arrival.at;
	engine->pinged = false;
	TAILQ_FOREACH(peer, &engine->peers, entry)
		watch(peer);
}

void comp_engine_pump(struct comp_engine *engine)
{
	/* Pumping a peer takes no other off the list. */
	for (struct comp_peer *peer = TAILQ_FIRST(&engine->active), *next; peer; peer = next) {
		next = TAILQ_NEXT(peer, active_entry);
		comp_transmit_pump(peer);
	}
}

/*
 * Open MPI polls this endpoint while it waits on its own shared memory, where a system call would
 * double the latency. Until there is a peer, the link is polled once in LONELY_POLLS calls, and in
 * each tick of the coarse clock for a caller that comes seldom.
 */
static bool may_skip_poll(struct comp_engine *engine)
{
	int64_t tick;

	if (!TAILQ_EMPTY(&engine->peers) || !engine->addresses || !engine->link.polls_in_kernel ||
	    engine->link.slept || ++engine->lonely_polls < LONELY_POLLS)
		return false;
	tick = comp_coarse_now();
	if (tick == engine->lonely_tick && engine->lonely_polls % LONELY_POLLS)
		return true;
	engine->lonely_tick = tick;
	return false;
}

void comp_engine_progress(struct comp_engine *engine)
{
	struct comp_link_event events[COMP_LINK_BATCH];
	size_t count = 0;
	bool has_news = false;

	if (!engine->runnable && may_skip_poll(engine))
		return;
	engine->runnable = false;
	if (!engine->local.in_use || !comp_local_progress(engine))
		has_news = comp_feedback_poll(engine, events, &count);
	engine->runnable |= has_news;
	comp_lending_deliver(engine);
	for (struct comp_link_event *event = events; event < events + count; event++) {
		if (!event->slot) {
			comp_peer_packet_done(event->context, event->len, event->error);
			continue;
		}
		if (!event->error)
			comp_inflow_take(engine, event->slot, event->len);
		comp_link_repost(&engine->link, event->slot);
		comp_lending_deliver(engine);
	}
	comp_chunk_poll_decodes(engine);
	if (!has_news && engine->cold.iov_len)
		comp_receive_warm(engine);
	if (!has_news && (engine->peer_ops || engine->pinged || !TAILQ_EMPTY(&engine->active)))
		watch_peers(engine);
	comp_engine_pump(engine);
	if (!engine->tx_ops)
		engine->active_at = 0;
}

int comp_engine_patience(const struct comp_engine *engine)
{
	int local_ms = engine->local.in_use ? comp_local_patience(engine) : -1;
	const struct comp_peer *peer;

	if (engine->runnable || !local_ms || !TAILQ_EMPTY(&engine->decodes))
		return 0;
	TAILQ_FOREACH(peer, &engine->active, active_entry) {
		if (!peer->refused && !TAILQ_EMPTY(&peer->outbox))
			return 0;
	}
	if (!TAILQ_EMPTY(&engine->active) || engine->link.wait_fd < 0 || local_ms > 0)
		return 1;
	return engine->peer_ops ? 1000 : -1;
}

void comp_engine_disconnected(struct comp_engine *engine)
{
	struct comp_peer *peer;

	/* What arrived before the end still counts. */
	do
		comp_engine_progress(engine);
	while (engine->runnable);
	engine->link.down = true;
	TAILQ_FOREACH(peer, &engine->peers, entry)
		comp_peer_reset(peer, FI_ECONNRESET);
}
