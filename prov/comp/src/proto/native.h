/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote writes and reads by RDMA, which need no call at the target. */
#ifndef COMP_NATIVE_H
#define COMP_NATIVE_H

#include "proto/op.h"

/* Returns false, having sent nothing of it, if the operation must go in packets after all. */
bool comp_native_start(struct comp_op *op);
bool comp_on_notice(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);

#endif /* COMP_NATIVE_H */
