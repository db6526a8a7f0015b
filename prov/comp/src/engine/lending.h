/* SPDX-License-Identifier: BSD-2-Clause */
/* Which peers are lent a ring, what they are told of it, and taking their packets out in turn. */
#ifndef COMP_LENDING_H
#define COMP_LENDING_H

#include "engine/peer.h"

/* The peer has sent a packet or a raw stretch of this length. */
void comp_lending_count(struct comp_peer *peer, size_t len, bool is_stretch);
/* Enqueues a MARK with the terms of the peer's ring, and returns true, if they are due. */
bool comp_lending_tell(struct comp_peer *peer);
/* For when the peer's stream has ended. */
void comp_lending_end(struct comp_peer *peer);
/* Hands on each packet in a ring whose turn has come. */
void comp_lending_deliver(struct comp_engine *engine);

bool comp_on_mark(struct comp_peer *peer, const void *packet, size_t len);

#endif /* COMP_LENDING_H */
