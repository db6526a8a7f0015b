/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions. They live in comp's own key table; the provider below never sees them. */
#include <stdlib.h>

#include "fid/cntr.h"
#include "fid/ep.h"
#include "fid/progress.h"
#include "fid/unsupported.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct comp_mr {
	struct fid_mr fid;
	struct comp_domain *domain;
	struct comp_region region;
};

static int mr_close(struct fid *fid)
{
	struct comp_mr *mr = container_of(fid, struct comp_mr, fid.fid);
	struct comp_domain *domain = mr->domain;
	struct comp_ep *ep;

	if (mr->region.access & REMOTE_ACCESS) {
		comp_lock(domain);
		comp_hash_remove(&domain->regions, &mr->region.node);
		TAILQ_FOREACH(ep, &domain->endpoints, entry)
			comp_engine_forget_region(&ep->engine, &mr->region);
		comp_unlock(domain);
	}
	if (mr->region.counter)
		comp_cntr_of_counter(mr->region.counter)->users--;
	domain->users--;
	free(mr);
	return 0;
}

static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct comp_mr *mr = container_of(fid, struct comp_mr, fid.fid);
	struct comp_cntr *cntr = container_of(other, struct comp_cntr, fid.fid);

	if (other->fclass != FI_CLASS_CNTR || cntr->domain != mr->domain || mr->region.counter)
		return -FI_EINVAL;
	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	cntr->users++;
	comp_lock(mr->domain);
	mr->region.counter = &cntr->counter;
	comp_unlock(mr->domain);
	return 0;
}

static int mr_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops mr_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = mr_close,
	.bind = mr_bind,
	.control = mr_control,
	.ops_open = COMP_NOSYS,
};

/* Keys matter only to peers, so regions for local use may all ask for the same one. */
static int publish(struct comp_mr *mr, uint64_t requested_key)
{
	struct comp_domain *domain = mr->domain;
	int ret = 0;

	comp_lock(domain);
	mr->fid.key = domain->mr_mode & FI_MR_PROV_KEY ? ++domain->last_key : requested_key;
	if (mr->region.access & REMOTE_ACCESS)
		ret = comp_region_add(&domain->regions, &mr->region, mr->fid.key);
	comp_unlock(domain);
	return ret;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t requested_key, uint64_t flags, struct fid_mr **out,
		   void *context)
{
	struct comp_domain *domain = container_of(fid, struct comp_domain, fid.fid);
	struct comp_buffer buffer;
	struct comp_mr *mr;
	int ret;

	if (flags & ~(FI_RMA_EVENT | FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC))
		return -FI_EBADFLAGS;
	if (count != 1 || offset)
		return -FI_EINVAL;
	ret = comp_buffer_init(&buffer, iov, 1, domain->caps & FI_HMEM);
	if (ret)
		return ret;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->fid.fid = (struct fid){ FI_CLASS_MR, context, &mr_fid_ops };
	mr->fid.mem_desc = mr;
	mr->domain = domain;
	mr->region.memory = buffer.segments[0];
	mr->region.origin = domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)iov->iov_base : 0;
	mr->region.access = access;
	ret = publish(mr, requested_key);
	if (ret) {
		free(mr);
		return ret;
	}
	domain->users++;
	*out = &mr->fid;
	return 0;
}

static int mr_reg(struct fid *fid, const void *buf, size_t len, uint64_t access, uint64_t offset,
		  uint64_t requested_key, uint64_t flags, struct fid_mr **mr, void *context)
{
	struct iovec iov = { (void *)buf, len };

	return mr_regv(fid, &iov, 1, access, offset, requested_key, flags, mr, context);
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **mr)
{
	struct comp_domain *domain = container_of(fid, struct comp_domain, fid.fid);

	/* Older applications' structs have no iface. */
	if (FI_VERSION_GE(domain->fabric->fid.api_version, FI_VERSION(1, 10)) &&
	    attr->iface != FI_HMEM_SYSTEM &&
	    (attr->iface != FI_HMEM_CUDA || !(domain->caps & FI_HMEM)))
		return -FI_ENOSYS;
	return mr_regv(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
		       attr->requested_key, flags, mr, attr->context);
}

struct fi_ops_mr comp_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
