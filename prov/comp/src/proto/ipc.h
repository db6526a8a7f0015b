/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Device memory that peers on one node show each other. Each end keeps a table of the allocations
 * that it has exported, and EXPORT packets keep the other's copy of that table up to date.
 */
#ifndef COMP_PROTO_IPC_H
#define COMP_PROTO_IPC_H

#include "proto/op.h"

static inline bool comp_ipc_may_use(const struct comp_proto *proto,
				    const struct comp_segment *segment)
{
	return segment->device && segment->device != &comp_device_opaque &&
	       proto->settings.gpu_ipc && proto->hmem.mode != FI_HMEM_P2P_DISABLED;
}

/* Whether the operation's buffer has an IPC handle of its own. */
bool comp_ipc_is_exportable(const struct comp_op *op);
/* Makes device memory known to the peer, and returns the key for it, or 0. */
uint64_t comp_ipc_export(struct comp_flow *flow, const struct comp_segment *source);
bool comp_on_export(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);

/* This must release the operation. error is a positive FI_E* code. */
typedef void comp_ipc_done(struct comp_op *op, size_t len, int error);

/*
 * These start to copy the len bytes at op->offset, from the peer's addr or to op->copy, and hold
 * the operation. They return false if they cannot.
 */
bool comp_ipc_pull(struct comp_op *op, size_t len, uint64_t addr, uint64_t key,
		   comp_ipc_done *done);
bool comp_ipc_stage(struct comp_op *op, size_t len, comp_ipc_done *done);
/* Returns whether copies are still under way. */
bool comp_ipc_poll(struct comp_flow *flow);

/* For a connection that has ended. */
void comp_ipc_forget(struct comp_flow *flow);

#endif /* COMP_PROTO_IPC_H */
