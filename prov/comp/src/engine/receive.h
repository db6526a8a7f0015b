/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiving side of messages: posted receives, unexpected messages and probes. */
#ifndef COMP_RECEIVE_H
#define COMP_RECEIVE_H

#include "engine/chunk.h"
#include "engine/peer.h"

/* Places the next chunk of a RECEIVING operation, and ends it after the last. */
void comp_receive_chunk(struct comp_op *op, const struct comp_payload *payload);

/* Drops every posted receive and unexpected message. */
/* For idle moments. */
void comp_receive_warm(struct comp_engine *engine);

void comp_receive_clear(struct comp_engine *engine);

/* Packet handlers. They return false for a packet that breaks the protocol. */
bool comp_on_eager(struct comp_peer *peer, const void *packet, size_t len);
bool comp_on_start(struct comp_peer *peer, const void *packet, size_t len);
bool comp_on_data(struct comp_peer *peer, const void *packet, size_t len);
bool comp_on_offer(struct comp_peer *peer, const void *packet, size_t len);

#endif /* COMP_RECEIVE_H */
