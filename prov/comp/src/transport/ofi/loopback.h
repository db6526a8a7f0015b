/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection from a domain to itself, over which its NIC copies what the CPU cannot touch. */
#ifndef COMP_OFI_LOOPBACK_H
#define COMP_OFI_LOOPBACK_H

#include <rdma/fi_endpoint.h>
#include <sys/uio.h>

#include "transport/ofi/lower.h"

struct comp_loopback;

/* Returns once it is connected. Errors are negative FI_E* codes. */
int comp_loopback_open(const struct comp_lower *lower, struct fid_domain *domain,
		       struct comp_loopback **loopback);
void comp_loopback_close(struct comp_loopback *loopback);
/* For asking the provider below about its options. */
struct fid_ep *comp_loopback_ep(const struct comp_loopback *loopback);

/*
 * Copies memory, which mr covers with FI_READ and FI_REMOTE_READ, out to host or in from there.
 * Returns once the bytes have arrived. After a failure the loopback can only be closed.
 */
int comp_loopback_copy(struct comp_loopback *loopback, struct iovec memory, struct fid_mr *mr,
		       void *host, bool out);

#endif /* COMP_OFI_LOOPBACK_H */
