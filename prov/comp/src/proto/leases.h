/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an initiator knows of a peer's regions. Unless the key itself says, it asks for a lease,
 * which gives a region's bounds, rights and place until the target ends it.
 */
#ifndef COMP_LEASES_H
#define COMP_LEASES_H

#include "proto/op.h"

/* Where RDMA finds a range. */
struct comp_place {
	uint64_t addr, key;
};

/*
 * Returns no rights unless the operation is known to be allowed, and asks for the leases that it
 * lacks. RDMA is among them if it reaches every range, and COUNTED if any range is.
 */
uint16_t comp_leases_locate(const struct comp_op *op, struct comp_place places[COMP_IOV_MAX]);
bool comp_on_lease(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);
/* region->leases falls to 0 once no peer can start RDMA under one. */
void comp_leases_end(struct comp_proto *proto, struct comp_region *region);
/* The connection has ended. */
void comp_leases_reset(struct comp_flow *flow);

#endif /* COMP_LEASES_H */
