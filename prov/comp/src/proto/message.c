/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeping an unexpected message until its receive is posted. */
#include "proto/message.h"

#include <stdlib.h>

_Static_assert(sizeof(struct comp_message) + sizeof(size_t) <= COMP_MESSAGE_COST,
	       "credit must cover a message's record");

static size_t footprint(const struct comp_message *message)
{
	return COMP_MESSAGE_COST + (message->eager ? message->size : 0);
}

static void account(struct comp_proto *proto, size_t bytes)
{
	proto->inbox.bytes += bytes;
	comp_count_memory(&proto->counters, proto->inbox.bytes + proto->peers.staging->used);
}

static void note_progress(struct comp_message *message)
{
	message->flow->filling = message->arrived < message->prefix ? message : NULL;
	if (message->arrived < message->size ||
	    (message->flags & (COMP_FLAG_ACK | COMP_FLAG_MATCH)) != COMP_FLAG_ACK)
		return;
	message->flags &= ~COMP_FLAG_ACK;
	comp_send_ack(message->flow, message->id, 0, false);
}

bool comp_message_keep(const struct comp_message *message)
{
	struct comp_message *kept = malloc(sizeof(*kept) + (message->eager ? message->size : 0));
	struct comp_proto *proto = comp_proto_of(message->flow);

	if (!kept)
		return false;
	*kept = *message;
	STAILQ_INIT(&kept->chunks);
	if (kept->eager)
		kept->bytes = memcpy(kept + 1, message->bytes, message->size);
	comp_peer_hold(&kept->flow->peer);
	account(proto, footprint(kept));
	comp_match_add_message(comp_matcher_for(proto, comp_received_flags(kept->flags)),
			       &kept->match);
	note_progress(kept);
	return true;
}

void comp_message_add(struct comp_flow *flow, struct comp_stored *stored)
{
	struct comp_message *message = flow->filling;

	if (!stored) {
		message->failed = true;
		flow->filling = NULL;
		return;
	}
	STAILQ_INSERT_TAIL(&message->chunks, stored, entry);
	message->arrived += stored->chunk.plain_len;
	account(comp_proto_of(flow), stored->chunk.len);
	note_progress(message);
}

void comp_message_refund(const struct comp_message *message)
{
	struct comp_peer *peer = &message->flow->peer;

	if (message->epoch == peer->epoch)
		comp_credit_release(&peer->credit, comp_message_cost(message));
	else
		comp_credit_forget(&peer->peers->credit, comp_message_cost(message));
}

void comp_message_free(struct comp_message *message)
{
	struct comp_flow *flow = message->flow;
	struct comp_inbox *inbox = &comp_proto_of(flow)->inbox;

	for (struct comp_stored *stored = STAILQ_FIRST(&message->chunks), *next; stored;
	     stored = next) {
		next = STAILQ_NEXT(stored, entry);
		inbox->bytes -= stored->chunk.len;
		comp_staging_put(flow->peer.peers->staging, stored->slot);
		free(stored);
	}
	inbox->bytes -= footprint(message);
	if (flow->filling == message)
		flow->filling = NULL;
	free(message);
	comp_peer_release(&flow->peer);
}
