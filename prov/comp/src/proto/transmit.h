/* SPDX-License-Identifier: BSD-2-Clause */
/* The sending side: taking operations in, and serving them in order within a window. */
#ifndef COMP_TRANSMIT_H
#define COMP_TRANSMIT_H

#include "proto/op.h"

/* A send, write, read or atomic. After -FI_EAGAIN, progress may make room. */
int comp_transmit_post(struct comp_flow *flow, const struct comp_request *request);
/* Sends what it can, and leaves in flow->pause why it stopped. */
void comp_transmit_pump(struct comp_flow *flow);
/* Returns whether there was an operation with this context that had not begun. */
bool comp_transmit_cancel(struct comp_proto *proto, void *context);

#endif /* COMP_TRANSMIT_H */
