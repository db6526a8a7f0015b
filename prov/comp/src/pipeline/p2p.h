/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * GPUDirect: which of an endpoint's device buffers the NIC may reach, and registering them for it.
 * Errors are negative FI_E* codes.
 */
#ifndef COMP_P2P_H
#define COMP_P2P_H

#include "mem/buffer.h"
#include "pipeline/staging.h"

/* How one endpoint may reach device memory. */
struct comp_hmem {
	struct comp_p2p p2p; /* for memory that the application has not registered */
	struct comp_staging_pool *staging;
	int mode; /* FI_HMEM_P2P_* */
	bool cuda_forbidden;
};

void comp_hmem_init(struct comp_hmem *hmem, struct comp_staging_pool *staging);

/* As comp_buffer_init(). desc may be NULL, and each of its entries NULL or a region's segment. */
int comp_hmem_buffer(const struct comp_hmem *hmem, struct comp_buffer *buffer,
		     const struct iovec *iov, void *const *desc, size_t count);
/* Applies the endpoint's options. Returns -FI_EOPNOTSUPP if they leave no way to the memory. */
int comp_hmem_restrict(const struct comp_hmem *hmem, struct comp_buffer *buffer);

/* Registers memory until comp_p2p_close(), and until the transfers that it was lent to are over. */
int comp_p2p_open(struct comp_transport *network, const struct comp_device_memory *memory,
		  const struct comp_p2p **p2p);
void comp_p2p_close(const struct comp_p2p *p2p);

/* As a transport's reg(), for the first len bytes of device memory. The caller closes *mr. */
int comp_p2p_reg(const struct comp_transport *transport, const struct comp_segment *segment,
		 size_t len, struct fid_mr **mr);

/* For sending from memory of either kind. Leaves *mr alone if none is needed. */
static inline int comp_reg_source(const struct comp_transport *transport,
				  const struct comp_segment *source, size_t len, struct fid_mr **mr)
{
	if (source->device)
		return comp_p2p_reg(transport, source, len, mr);
	return transport->ops->reg
		       ? transport->ops->reg(transport, (struct iovec){ source->base, len }, false,
					     mr)
		       : 0;
}

static inline bool comp_p2p_reaches(const struct comp_transport *transport,
				    const struct comp_segment *segment)
{
	return segment->p2p && segment->p2p->network == transport && transport->ops->reg_device;
}

#endif /* COMP_P2P_H */
