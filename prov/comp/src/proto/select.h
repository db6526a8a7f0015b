/* SPDX-License-Identifier: BSD-2-Clause */
/* The one place that decides how an operation travels, and how each of its chunks does. */
#ifndef COMP_SELECT_H
#define COMP_SELECT_H

#include "proto/op.h"

enum comp_protocol {
	COMP_EAGER, /* one packet */
	COMP_PUSH,  /* an RTS, and chunks as far as credit goes; any rest after a CTS */
	COMP_PULL,  /* an RTS, and the receiver reads the message */
	COMP_IPC,   /* the same, from device to device on one node */
	COMP_WRITE,
	COMP_READ,
	COMP_ATOMIC,
	COMP_NATIVE, /* a write or a read by RDMA */
	COMP_LATER,  /* none yet; the flow will be served again */
};

/* An operation's next chunk. One that is raw and longer than COMP_CHUNK_MAX can only be lent. */
struct comp_step {
	struct comp_plan plan;
	enum comp_reason reason;
	bool lasting;  /* it is raw, and so would the next be */
	float sampled; /* as in the policy's decision */
};

static inline bool comp_select_is_eager(const struct comp_flow *flow, uint64_t flags, size_t size)
{
	return size <= COMP_EAGER_MAX && !(flags & FI_COMP_FRAME) &&
	       COMP_MESSAGE_COST + size <=
		       comp_credit_spendable(&flow->peer.credit, comp_is_inject(flags));
}

/* For a QUEUED operation. Sets op->allowed, and the first step where chunks are to follow. */
enum comp_protocol comp_select_protocol(struct comp_op *op, struct comp_step *step);
/* Whether an operation that has bytes to send is to make an OFFER of them instead. */
bool comp_select_is_offer(const struct comp_op *op);
/* For what lies between op->offset and op->allowed. */
struct comp_step comp_select_step(struct comp_op *op);

#endif /* COMP_SELECT_H */
