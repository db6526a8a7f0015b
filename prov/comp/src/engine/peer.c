/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding and making peers, and giving up on them. */
#include "engine/peer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "engine/feedback.h"
#include "log.h"

static void start_stream(struct comp_peer *peer)
{
	struct comp_engine *engine = peer->engine;

	peer->tx_stream = ++engine->last_stream;
	peer->tx_seq = 0;
	peer->routed = peer->greeted = peer->connected = peer->refused = false;
	peer->credit = COMP_CREDIT_FIRST;
	peer->codecs = COMP_CODECS_UNKNOWN;
	peer->loan = (struct comp_loan){ 0 };
	peer->silent_seconds = peer->refused_seconds = 0;
	comp_feedback_reset(peer);
}

static struct comp_peer *find(const struct comp_engine *engine, const struct comp_name *name)
{
	comp_hash_for_each(node, &engine->peers_by_name, comp_name_key(name)) {
		struct comp_peer *peer = container_of(node, struct comp_peer, by_name);

		if (!memcmp(peer->name.bytes, name->bytes, sizeof(name->bytes)))
			return peer;
	}
	return NULL;
}

struct comp_peer *comp_peer_by_name(struct comp_engine *engine, const struct comp_name *name)
{
	struct comp_peer *peer = find(engine, name);

	if (peer)
		return peer;
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->engine = engine;
	peer->name = *name;
	peer->index = peer->link_addr = FI_ADDR_NOTAVAIL;
	TAILQ_INIT(&peer->mine);
	TAILQ_INIT(&peer->theirs);
	TAILQ_INIT(&peer->queued);
	TAILQ_INIT(&peer->sending);
	TAILQ_INIT(&peer->outbox);
	TAILQ_INIT(&peer->sent);
	TAILQ_INIT(&peer->posted);
	peer->credit_window = COMP_CREDIT_FIRST;
	peer->lost_stream = engine->last_stream;
	start_stream(peer);
	TAILQ_INSERT_TAIL(&engine->peers, peer, entry);
	comp_hash_insert(&engine->peers_by_name, &peer->by_name, comp_name_key(name));
	return peer;
}

static int grow_index(struct comp_engine *engine, size_t count)
{
	struct comp_peer **table = reallocarray(engine->peers_by_index, count, sizeof(*table));

	if (!table)
		return -FI_ENOMEM;
	memset(table + engine->index_count, 0, (count - engine->index_count) * sizeof(*table));
	engine->peers_by_index = table;
	engine->index_count = count;
	return 0;
}

int comp_peer_by_index(struct comp_engine *engine, fi_addr_t index, struct comp_peer **peer)
{
	struct comp_name name = { 0 };

	/* A connected endpoint has one peer, with no name. */
	if (!engine->addresses)
		index = 0;
	if (index >= engine->index_count || !engine->peers_by_index[index]) {
		if (engine->addresses && comp_addresses_get(engine->addresses, index, &name))
			return -FI_EINVAL;
		if (index >= engine->index_count &&
		    grow_index(engine, engine->addresses ? engine->addresses->size : 1))
			return -FI_ENOMEM;
		engine->peers_by_index[index] = comp_peer_by_name(engine, &name);
		if (!engine->peers_by_index[index])
			return -FI_ENOMEM;
	}
	*peer = engine->peers_by_index[index];
	return 0;
}

fi_addr_t comp_peer_source(struct comp_peer *peer)
{
	struct comp_engine *engine = peer->engine;

	if (!(engine->caps & FI_SOURCE) || !engine->addresses)
		return FI_ADDR_NOTAVAIL;
	if (peer->index == FI_ADDR_NOTAVAIL)
		peer->index = comp_addresses_find(engine->addresses, &peer->name);
	return peer->index;
}

/*
 * The peer itself stays, since a live endpoint would carry on with its stream. Greeting it again
 * lets a new endpoint at the same address join ours.
 */
void comp_engine_forget_address(struct comp_engine *engine, fi_addr_t index)
{
	struct comp_name name;
	struct comp_peer *peer =
		comp_addresses_get(engine->addresses, index, &name) ? NULL : find(engine, &name);

	if (!peer)
		return;
	if (index < engine->index_count)
		engine->peers_by_index[index] = NULL;
	peer->index = FI_ADDR_NOTAVAIL;
	peer->greeted = peer->connected = false;
	peer->retired = true;
	peer->loan.limit = 0; /* until we hear that the ring is still there */
	if (peer->codecs != COMP_CODECS_ASKED)
		peer->codecs = COMP_CODECS_UNKNOWN;
	if (comp_peer_is_local(peer))
		peer->routed = false;
}

void comp_peer_activate(struct comp_peer *peer)
{
	if (!peer->active)
		TAILQ_INSERT_TAIL(&peer->engine->active, peer, active_entry);
	peer->active = true;
}

void comp_peer_fault(struct comp_peer *peer, int error, const char *why)
{
	char name[COMP_NAME_TEXT_MAX];

	if (peer->fault)
		return;
	COMP_WARN("giving up on peer %s: %s: %s", comp_name_print(&peer->name, name, sizeof(name)),
		  why, fi_strerror(error));
	peer->fault = error;
	peer->engine->runnable = true;
	comp_peer_activate(peer);
}

void comp_engine_alarm(struct comp_engine *engine, int error)
{
	struct comp_completion alarm = { .entry.flags = FI_RECV,
					 .source = FI_ADDR_NOTAVAIL,
					 .error = error };

	if (engine->rx_queue)
		comp_queue_push(engine->rx_queue, &alarm);
	comp_counter_count(engine->counters[comp_direction_index(FI_RECV)], error);
}

/* Their sends may have completed, and then later messages would take their receives unnoticed. */
void comp_peer_lose_messages(struct comp_peer *peer, int error, const char *why)
{
	if (!peer->fault)
		comp_engine_alarm(peer->engine, error);
	comp_peer_fault(peer, error, why);
}

void comp_peer_note_loss(struct comp_peer *peer)
{
	peer->lost = true;
	peer->lost_stream = peer->tx_stream;
}

static void end_all(struct comp_op_list *ops, int error)
{
	for (struct comp_op *op = TAILQ_FIRST(ops), *next; op; op = next) {
		next = TAILQ_NEXT(op, peer_entry);
		op->ack = false;
		if (op->state != COMP_OP_DONE)
			comp_op_end(op, error);
	}
}

void comp_peer_forget_theirs(struct comp_peer *peer, int error)
{
	struct comp_engine *engine = peer->engine;
	struct comp_packet *packet;

	end_all(&peer->theirs, error);
	/* These keep their operations open until the link lets go of the application's memory. */
	TAILQ_FOREACH(packet, &peer->posted, entry) {
		if (engine->link.ep && !packet->cancelled && !packet->local)
			comp_link_cancel(&engine->link, packet);
		packet->cancelled = true;
	}
	engine->credit_lent -= peer->credit_window - COMP_CREDIT_FIRST;
	peer->credit_window = COMP_CREDIT_FIRST;
	peer->credit_held = peer->credit_owed = 0;
	peer->era++;
}

void comp_peer_reset(struct comp_peer *peer, int error)
{
	comp_peer_settle(peer);
	end_all(&peer->mine, error);
	comp_peer_forget_theirs(peer, error);
	comp_peer_drop_all(&peer->outbox, error);
	if (peer->inflow == COMP_INFLOW_OPEN)
		peer->inflow = COMP_INFLOW_BROKEN;
	peer->fault = 0;
	start_stream(peer);
}
