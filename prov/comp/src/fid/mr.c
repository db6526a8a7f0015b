/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions. They live in comp's own key table; the provider below never sees them. */
#include <stdlib.h>

#include "base/clock.h"
#include "fid/cntr.h"
#include "fid/ep.h"
#include "fid/progress.h"
#include "fid/unsupported.h"
#include "proto/rma.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)
/* Newer than the oldest headers that comp builds against. It is only a hint. */
#define MR_SINGLE_USE (1ULL << 41)
/* How long closing waits for a transport to let go of a region. */
#define CLOSE_WAIT COMP_SECOND

struct comp_mr {
	struct fid_mr fid;
	struct comp_domain *domain;
	struct comp_region region;
	bool published;
};

static bool is_in_use(struct comp_mr *mr)
{
	struct comp_ep *ep;
	bool in_use = false;

	TAILQ_FOREACH(ep, &mr->domain->endpoints, entry)
		in_use |= comp_rma_revoke(&ep->base.proto, &mr->region);
	return in_use;
}

/* The key stops working at once, but a body that is under way cannot be called back. */
static int withdraw(struct comp_mr *mr)
{
	struct comp_domain *domain = mr->domain;
	int64_t deadline = comp_now() + CLOSE_WAIT;
	bool in_use;

	comp_lock(domain);
	if (mr->published)
		comp_hash_remove(&domain->core.regions, &mr->region.node);
	mr->published = false;
	while ((in_use = is_in_use(mr)) && comp_time_left(deadline)) {
		if (!comp_core_progress(&domain->core))
			comp_progress_sleep(domain, -1, comp_now() + COMP_MS);
	}
	comp_unlock(domain);
	return in_use ? -FI_EBUSY : 0;
}

static int mr_close(struct fid *fid)
{
	struct comp_mr *mr = container_of(fid, struct comp_mr, fid.fid);
	struct comp_domain *domain = mr->domain;
	int ret = mr->region.access & REMOTE_ACCESS ? withdraw(mr) : 0;

	if (ret)
		return ret;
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
	mr->published = mr->region.access & REMOTE_ACCESS;
	if (mr->published)
		ret = comp_region_add(&domain->core.regions, &mr->region, mr->fid.key);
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

	if (flags & ~(FI_RMA_EVENT | FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC | MR_SINGLE_USE))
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
