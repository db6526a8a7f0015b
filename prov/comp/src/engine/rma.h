/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote writes, reads and atomics: the requests, and carrying them out at the target. */
#ifndef COMP_RMA_H
#define COMP_RMA_H

#include "engine/chunk.h"
#include "engine/peer.h"

/* Copies the remote ranges, which must add up to len. */
int comp_rma_set_ranges(struct comp_op *op, const struct comp_request *request, size_t len);
/* Makes the opening packet of a write or a read. */
int comp_rma_make_request(struct comp_op *op, struct comp_packet **packet);

/* Packet handlers. They return false for a packet that breaks the protocol. */
bool comp_on_write(struct comp_peer *peer, const void *packet, size_t len);
bool comp_on_read(struct comp_peer *peer, const void *packet, size_t len);
bool comp_on_atomic(struct comp_peer *peer, const void *packet, size_t len);

#endif /* COMP_RMA_H */
