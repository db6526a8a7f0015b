/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiving side of messages: posted receives, arrivals and probes. */
#ifndef COMP_RECV_H
#define COMP_RECV_H

#include "proto/op.h"

int comp_inbox_init(struct comp_inbox *inbox);
/* Cancels the receives, and drops the messages. */
void comp_inbox_destroy(struct comp_inbox *inbox);

/* A receive, peek, claim or discard, as request->flags say. */
int comp_recv_post(struct comp_proto *proto, const struct comp_request *request);
/* Returns whether there was a posted receive with this context. */
bool comp_recv_cancel(struct comp_proto *proto, void *context);

bool comp_on_eager(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);
bool comp_on_rts(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);

#endif /* COMP_RECV_H */
