/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote writes and reads: the requests, and carrying them out at the target. */
#ifndef COMP_RMA_H
#define COMP_RMA_H

#include "proto/select.h"

static inline size_t comp_access_len(size_t range_count)
{
	return sizeof(struct comp_access) + range_count * sizeof(struct comp_range);
}

/* The ranges must add up to len. */
int comp_rma_set_ranges(struct comp_op *op, const struct comp_request *request, size_t len);
/* Fills in comp_access_len() bytes. */
void comp_rma_describe(const struct comp_op *op, enum comp_packet_type type,
		       struct comp_access *access);
/* Sends a READ or an ATOMIC. */
int comp_rma_request(struct comp_op *op, enum comp_packet_type type, const void *operands,
		     size_t len);
int comp_rma_write(struct comp_op *op, const struct comp_step *step);

/* Makes the target's side of a request, or refuses it and returns NULL. */
struct comp_op *comp_rma_admit(struct comp_flow *flow, const struct comp_access *access,
			       uint64_t flags);
bool comp_on_write(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);
bool comp_on_read(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);

/* Fails the accesses to a region. Returns whether a transport or a codec is still using it. */
bool comp_rma_revoke(struct comp_proto *proto, const struct comp_region *region);

#endif /* COMP_RMA_H */
