/* SPDX-License-Identifier: BSD-2-Clause */
/* Driving an engine: the link's events, the peers' work, and the watch for peers that have died. */
#include <time.h>

#include "engine/chunk.h"
#include "engine/inflow.h"
#include "engine/transmit.h"

/*
 * The provider below reports a dead peer only when something is sent to it. A ping waits for a
 * few silent seconds, since one that reaches a closed socket discards what that socket had queued.
 */
#define PING_AFTER_SECONDS 3
/* tcp and ofi_rxm answer a lost connection by refusing packets while they retry for ever. */
#define REFUSED_SECONDS_MAX 6

static void watch(struct comp_peer *peer)
{
	bool stuck = peer->refused && peer->connected && TAILQ_EMPTY(&peer->sent);

	peer->refused_seconds = stuck ? peer->refused_seconds + 1 : 0;
	if (peer->refused_seconds > REFUSED_SECONDS_MAX)
		comp_peer_fault(peer, FI_ECONNRESET, "the connection is lost");
	if (TAILQ_EMPTY(&peer->mine) && TAILQ_EMPTY(&peer->theirs))
		peer->silent_seconds = 0;
	else if (++peer->silent_seconds >= PING_AFTER_SECONDS && TAILQ_EMPTY(&peer->sent) &&
		 TAILQ_EMPTY(&peer->outbox))
		comp_peer_control(peer, COMP_PKT_PING, sizeof(struct comp_hdr));
}

/* Counts the seconds in which it ran, so time that the application spends elsewhere is free. */
static void watch_peers(struct comp_engine *engine)
{
	struct comp_peer *peer;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	if (now.tv_sec == engine->last_watch)
		return;
	engine->last_watch = now.tv_sec;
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

void comp_engine_progress(struct comp_engine *engine)
{
	struct comp_link_event events[COMP_LINK_BATCH];
	size_t count = comp_link_poll(&engine->link, events);

	engine->runnable = count;
	for (struct comp_link_event *event = events; event < events + count; event++) {
		if (!event->slot) {
			comp_peer_packet_done(event->context, event->len, event->error);
			continue;
		}
		if (!event->error)
			comp_inflow_take(engine, event->slot, event->len);
		comp_link_repost(&engine->link, event->slot);
	}
	comp_chunk_poll_decodes(engine);
	if (!count && (engine->peer_ops || !TAILQ_EMPTY(&engine->active)))
		watch_peers(engine);
	comp_engine_pump(engine);
}

int comp_engine_patience(const struct comp_engine *engine)
{
	const struct comp_peer *peer;

	if (engine->runnable || !TAILQ_EMPTY(&engine->decodes))
		return 0;
	TAILQ_FOREACH(peer, &engine->active, active_entry) {
		if (!peer->refused && !TAILQ_EMPTY(&peer->outbox))
			return 0;
	}
	if (!TAILQ_EMPTY(&engine->active) || engine->link.wait_fd < 0)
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
