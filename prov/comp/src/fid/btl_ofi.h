/* SPDX-License-Identifier: BSD-2-Clause */
/* What Open MPI's btl ofi needs of an endpoint, beyond what it asks for. */
#ifndef COMP_BTL_OFI_H
#define COMP_BTL_OFI_H

#include "fid/cq.h"
#include "fid/ep.h"

/* For an endpoint that btl ofi has just opened. */
void comp_btl_adapt(struct comp_ep *ep);
/* In place of comp_cq_take(), for the queue of its receives. */
ssize_t comp_btl_take(struct comp_cq *cq, void *buf, size_t count, fi_addr_t *sources);

#endif /* COMP_BTL_OFI_H */
