/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote atomic operations. Each is one small packet, and so is its answer. */
#ifndef COMP_PROTO_ATOMIC_H
#define COMP_PROTO_ATOMIC_H

#include "proto/op.h"

/* Copies the operands, and leaves op->buffer describing the result. */
int comp_atomic_prepare(struct comp_op *op, const struct comp_request *request);
int comp_atomic_start(struct comp_op *op);
bool comp_on_atomic(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);

#endif /* COMP_PROTO_ATOMIC_H */
