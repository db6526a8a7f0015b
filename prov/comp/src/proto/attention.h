/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A compressed access needs its target, and cannot be called back to go by RDMA instead. So the
 * initiator asks first, and a target that answers makes progress until it is released.
 */
#ifndef COMP_ATTENTION_H
#define COMP_ATTENTION_H

#include "proto/proto.h"

/* For an access of len bytes. While this returns ASKED, the flow will be served again. */
enum comp_attention_state comp_attention_seek(struct comp_flow *flow, size_t len);
/* For one that is HELD. Does nothing while an access needs it. */
void comp_attention_release(struct comp_flow *flow);
bool comp_on_attend(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);
/* The connection has ended. */
void comp_attention_reset(struct comp_flow *flow);

#endif /* COMP_ATTENTION_H */
