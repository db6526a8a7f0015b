/* SPDX-License-Identifier: BSD-2-Clause */
/* The domain: one lock, and one point of progress, for all its endpoints. */
#include "fid/domain.h"

#include <stdlib.h>

#include "fid/cntr.h"
#include "fid/cq.h"
#include "fid/ep.h"
#include "fid/info.h"
#include "fid/progress.h"
#include "fid/unsupported.h"

static int domain_close(struct fid *fid)
{
	struct comp_domain *domain = container_of(fid, struct comp_domain, fid.fid);

	if (domain->users)
		return -FI_EBUSY;
	comp_monitor_close(&domain->core.monitor);
	comp_progress_stop(domain);
	comp_core_close(&domain->core);
	if (domain->eq)
		domain->eq->users--;
	domain->fabric->users--;
	free(domain);
	return 0;
}

/* FI_REG_MR would ask for asynchronous registration, which is not offered. */
static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct comp_domain *domain = container_of(fid, struct comp_domain, fid.fid);

	if (other->fclass != FI_CLASS_EQ || domain->eq)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	domain->eq = container_of(other, struct comp_eq, fid.fid);
	domain->eq->users++;
	return 0;
}

static int domain_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
			    uint64_t flags, void *context)
{
	return flags ? -FI_EBADFLAGS : comp_ep_open(domain, info, ep, context);
}

static struct fi_ops domain_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = domain_close,
	.bind = domain_bind,
	.control = COMP_NOSYS,
	.ops_open = COMP_NOSYS,
};

static struct fi_ops_domain domain_ops = {
	.size = sizeof(struct fi_ops_domain),
	.av_open = comp_av_open,
	.cq_open = comp_cq_open,
	.endpoint = comp_ep_open,
	.scalable_ep = COMP_NOSYS,
	.cntr_open = comp_cntr_open,
	.poll_open = COMP_NOSYS,
	.stx_ctx = COMP_NOSYS,
	.srx_ctx = COMP_NOSYS,
	.query_atomic = comp_query_atomic,
	.query_collective = COMP_NOSYS,
	.endpoint2 = domain_endpoint2,
};

int comp_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		     void *context)
{
	bool automatic = info->domain_attr->data_progress == FI_PROGRESS_AUTO;
	struct comp_domain *domain = calloc(1, sizeof(*domain));
	int ret;

	if (!domain)
		return -FI_ENOMEM;
	domain->fid = (struct fid_domain){ { FI_CLASS_DOMAIN, context, &domain_fid_ops },
					   &domain_ops,
					   &comp_mr_ops };
	domain->fabric = container_of(fabric, struct comp_fabric, fid);
	domain->caps = info->caps;
	domain->mr_mode = info->domain_attr->mr_mode;
	if (domain->mr_mode == COMP_MR_BASIC)
		domain->mr_mode = COMP_MR_RDMA;
	TAILQ_INIT(&domain->endpoints);

	ret = comp_settings_read(&domain->settings);
	if (!ret)
		ret = comp_core_open(&domain->core, domain->fabric->route.core, info,
				     &domain->settings);
	if (ret)
		goto free_domain;
	domain->core.monitor.pages_changed = comp_mr_pages_changed;
	domain->keys_show_rdma = domain->core.network->ops->rdma && domain->settings.native_rma &&
				 (domain->mr_mode & COMP_MR_RDMA) == COMP_MR_RDMA;
	ret = comp_progress_start(domain);
	if (ret)
		goto close_core;
	comp_lock(domain);
	ret = automatic ? comp_progress_watch(domain) : 0;
	comp_unlock(domain);
	if (ret)
		goto stop_progress;
	domain->fabric->users++;
	*out = &domain->fid;
	return 0;

stop_progress:
	comp_progress_stop(domain);
close_core:
	comp_core_close(&domain->core);
free_domain:
	free(domain);
	return ret;
}
