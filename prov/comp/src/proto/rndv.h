/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages that begin with an RTS: announcing them, and fetching what is not pushed. */
#ifndef COMP_RNDV_H
#define COMP_RNDV_H

#include "proto/message.h"
#include "proto/select.h"

/* The sender's side. They return as comp_chunks_send() does. */
int comp_rndv_push(struct comp_op *op, const struct comp_step *step);
int comp_rndv_offer(struct comp_op *op, const struct comp_step *step);
int comp_rndv_export(struct comp_op *op, const struct comp_step *step);
bool comp_on_cts(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);
bool comp_on_ack(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);

/* The receiver's, for a receive that has matched a message longer than its prefix. */
void comp_rndv_answer(struct comp_op *op, const struct comp_message *message);
void comp_rndv_fetched(struct comp_rx *rx, int error);

/* Counts bytes of an operation that the receiver has fetched, in no packet. */
void comp_count_pulled(const struct comp_op *op, enum comp_side side, size_t len);

#endif /* COMP_RNDV_H */
