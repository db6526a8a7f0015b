/* SPDX-License-Identifier: BSD-2-Clause */
/* The endpoint: what the application has bound to it, around the protocols' own. */
#ifndef COMP_EP_H
#define COMP_EP_H

#include <rdma/fi_ext_comp_gpu.h>

#include "ep/endpoint.h"
#include "ext/gpu_queue.h"
#include "fid/av.h"
#include "fid/cq.h"
#include "fid/eq.h"

struct comp_ep {
	struct fid_ep fid;
	struct comp_domain *domain;
	TAILQ_ENTRY(comp_ep) entry;
	bool enabled;

	/* For calls that take no flags. */
	uint64_t tx_op_flags, rx_op_flags;
	uint64_t not_for_sends; /* of tx_op_flags */
	/* FI_COMPLETION, or 0 under FI_SELECTIVE_COMPLETION. */
	uint64_t tx_always, rx_always;

	struct comp_av *av;
	struct comp_cq *tx_cq, *rx_cq;
	struct comp_cntr *cntrs[COMP_DIRECTION_COUNT];
	struct comp_eq_source source;
	struct comp_name dest; /* from the fi_info, for fi_connect() with no address */

	struct comp_gpu_queue *gpu_queue; /* NULL unless kernels start RMA */
	LIST_ENTRY(comp_ep) gpu_entry;

	struct comp_endpoint base;
};

static inline struct comp_ep *comp_ep_of(struct fid_ep *fid)
{
	return container_of(fid, struct comp_ep, fid);
}

static inline struct comp_ep *comp_ep_of_fid(struct fid *fid)
{
	return container_of(fid, struct comp_ep, fid.fid);
}

int comp_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		 void *context);
int comp_ep_enable(struct comp_ep *ep);
/* Needs the domain's lock. Waits until closing would lose nothing that counts as sent. */
void comp_ep_drain(struct comp_ep *ep);

int comp_ep_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);
/* The FI_OPT_COMP_* options. Any other gives -FI_ENOPROTOOPT. */
int comp_ep_get_extension(struct comp_ep *ep, int option, void *value, size_t *len);
int comp_ep_set_extension(struct comp_ep *ep, int option, const void *value, size_t len);

extern struct fi_ops_ep comp_ep_ops;
extern struct fi_ops_cm comp_cm_ops;
extern struct fi_ops_msg comp_msg_ops;
extern struct fi_ops_tagged comp_tagged_ops;
extern struct fi_ops_rma comp_rma_ops;
extern struct fi_ops_atomic comp_atomic_ops;
extern struct fi_comp_gpu_ops comp_gpu_ops;

#endif /* COMP_EP_H */
