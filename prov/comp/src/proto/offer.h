/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chunks by CUDA IPC. The end that has the bytes sends an OFFER in place of DATA, and the other
 * copies them and answers. Nothing overtakes the operation meanwhile, since DATA follows if it
 * declines. Memory without an IPC handle is offered in pieces, from slots on its device.
 */
#ifndef COMP_OFFER_H
#define COMP_OFFER_H

#include "proto/op.h"

/* The operation then stays first in its list, and sends nothing. */
static inline bool comp_offer_is_under_way(const struct comp_op *op)
{
	return op->offer == COMP_OFFER_STAGING || op->offer == COMP_OFFER_OPEN;
}

/* Returns -FI_EAGAIN, or 0. What cannot be offered goes as chunks at the next turn. */
int comp_offer_send(struct comp_op *op);
bool comp_on_offer(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);
bool comp_on_copied(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);

#endif /* COMP_OFFER_H */
