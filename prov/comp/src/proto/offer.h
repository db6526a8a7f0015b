/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * RMA by CUDA IPC. The end that has the bytes sends an OFFER in place of DATA, and the other copies
 * them and answers. Nothing overtakes the operation meanwhile, since DATA follows if it declines.
 */
#ifndef COMP_OFFER_H
#define COMP_OFFER_H

#include "proto/op.h"

/* For a write or a remote read that has sent no bytes. Returns -FI_EAGAIN, or 0. */
int comp_offer_send(struct comp_op *op);
bool comp_on_offer(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);
bool comp_on_copied(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);

#endif /* COMP_OFFER_H */
