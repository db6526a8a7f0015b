/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions. They live in comp's own key table, and are pinned where there is RDMA. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "fid/cntr.h"
#include "fid/ep.h"
#include "fid/progress.h"
#include "fid/unsupported.h"
#include "proto/leases.h"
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

static void end_leases(struct comp_mr *mr)
{
	struct comp_ep *ep;

	TAILQ_FOREACH(ep, &mr->domain->endpoints, entry)
		comp_leases_end(&ep->base.proto, &mr->region);
}

static void make_progress(struct comp_domain *domain)
{
	if (!comp_core_progress(&domain->core))
		comp_progress_sleep(domain, -1, comp_now() + COMP_MS);
}

static bool has_endings(const struct comp_monitor *monitor)
{
	const struct comp_monitored *pages;

	LIST_FOREACH(pages, &monitor->ranges, entry) {
		if (container_of(pages, struct comp_region, pages)->endings)
			return true;
	}
	return false;
}

/* A holder that has not been told would go on writing to the old pages, so the NIC must refuse. */
static void unpin_unended(struct comp_monitor *monitor)
{
	for (struct comp_monitored *pages = LIST_FIRST(&monitor->ranges), *next; pages;
	     pages = next) {
		struct comp_region *region = container_of(pages, struct comp_region, pages);

		next = LIST_NEXT(pages, entry);
		if (region->endings)
			comp_region_unpin(region);
	}
}

/* Other pins stay, since the NIC would break the connection over an access that is under way. */
void comp_mr_pages_changed(struct comp_monitor *monitor)
{
	struct comp_domain *domain = container_of(monitor, struct comp_domain, core.monitor);
	int64_t deadline = comp_now() + COMP_MONITOR_HOLD / 2;
	struct comp_monitored *pages;

	comp_lock(domain);
	LIST_FOREACH(pages, &monitor->ranges, entry)
		end_leases(container_of(pages, struct comp_mr, region.pages));
	while (has_endings(monitor) && comp_time_left(deadline))
		make_progress(domain);
	unpin_unended(monitor);
	comp_unlock(domain);
	COMP_INFO("pages have changed under an open region, so RMA to this domain goes in packets");
}

static bool is_in_use(struct comp_mr *mr)
{
	struct comp_ep *ep;
	bool in_use = mr->region.endings;

	TAILQ_FOREACH(ep, &mr->domain->endpoints, entry)
		in_use |= comp_rma_revoke(&ep->base.proto, &mr->region);
	return in_use;
}

static void unpublish(struct comp_mr *mr)
{
	if (mr->published)
		comp_hash_remove(&mr->domain->core.regions, &mr->region.node);
	mr->published = false;
}

/*
 * The key stops working at once, but a body that is under way cannot be called back. The key may be
 * used again afterwards, so each lease must have ended at its holder.
 */
static int withdraw(struct comp_mr *mr)
{
	struct comp_domain *domain = mr->domain;
	int64_t deadline = comp_now() + CLOSE_WAIT;
	bool in_use;

	comp_lock(domain);
	unpublish(mr);
	end_leases(mr);
	while ((in_use = is_in_use(mr)) && comp_time_left(deadline))
		make_progress(domain);
	comp_region_unpin(&mr->region);
	comp_unlock(domain);
	return in_use ? -FI_EBUSY : 0;
}

/* Keys matter only to peers, so regions for local use may all ask for the same one. */
static int publish(struct comp_mr *mr, uint64_t requested_key)
{
	struct comp_domain *domain = mr->domain;
	int ret;

	mr->fid.key = domain->mr_mode & FI_MR_PROV_KEY
			      ? comp_key_make(&mr->region, ++domain->last_key)
			      : requested_key;
	if (!(mr->region.access & REMOTE_ACCESS))
		return 0;
	ret = comp_region_add(&domain->core.regions, &mr->region, mr->fid.key);
	mr->published = !ret;
	return ret;
}

/* For an application that did not ask for FI_RMA_EVENT. A key that shows RDMA has to change. */
static void begin_counting(struct comp_mr *mr)
{
	mr->region.counted = true;
	end_leases(mr);
	if (!mr->domain->keys_show_rdma || !mr->region.pin)
		return;
	unpublish(mr);
	publish(mr, 0);
}

static void mr_free(struct comp_mr *mr)
{
	if (mr->region.memory.p2p) {
		comp_lock(mr->domain);
		comp_p2p_close(mr->region.memory.p2p);
		comp_unlock(mr->domain);
	}
	free(mr);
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
	mr_free(mr);
	domain->users--;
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
	if (!mr->region.counted)
		begin_counting(mr);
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

/* Where CUDA cannot be asked, or does not know a dmabuf, only the NIC can reach the memory. */
static int find_device(const struct comp_domain *domain, struct comp_device_memory *memory,
		       struct comp_device **device)
{
	bool unmapped = memory->dmabuf && !memory->dmabuf->base_addr;
	int ret = 0;

	*device = NULL;
	if (!(domain->caps & FI_HMEM) || !memory->range.iov_len)
		return 0;
	if (!domain->cuda_forbidden && !unmapped)
		ret = comp_device_of(memory->range.iov_base, device);
	if (*device) {
		memory->iface = FI_HMEM_CUDA;
		if (domain->core.network->ops->reg_device)
			memory->ordinal = comp_device_ordinal_for_p2p(memory->range.iov_base);
	} else if (unmapped || (memory->iface == FI_HMEM_CUDA && domain->cuda_forbidden)) {
		*device = &comp_device_opaque;
	}
	return ret;
}

/* What the NIC cannot reach goes through staging, if CUDA can. */
static int locate(struct comp_domain *domain, struct comp_device_memory memory,
		  struct comp_segment *segment)
{
	int ret;

	*segment =
		(struct comp_segment){ .base = memory.range.iov_base, .len = memory.range.iov_len };
	ret = find_device(domain, &memory, &segment->device);
	if (ret || !segment->device)
		return ret;
	comp_lock(domain);
	ret = memory.ordinal < 0 ? -FI_EOPNOTSUPP
				 : comp_p2p_open(domain->core.network, &memory, &segment->p2p);
	comp_unlock(domain);
	return segment->device == &comp_device_opaque ? ret : 0;
}

static int mr_open(struct fid *fid, const struct comp_device_memory *memory, uint64_t access,
		   uint64_t offset, uint64_t requested_key, uint64_t flags, struct fid_mr **out,
		   void *context)
{
	struct comp_domain *domain = container_of(fid, struct comp_domain, fid.fid);
	struct comp_mr *mr;
	int ret;

	if (flags & ~(FI_RMA_EVENT | FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC | MR_SINGLE_USE))
		return -FI_EBADFLAGS;
	if (offset)
		return -FI_EINVAL;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	ret = locate(domain, *memory, &mr->region.memory);
	if (ret) {
		free(mr);
		return ret;
	}
	mr->fid.fid = (struct fid){ FI_CLASS_MR, context, &mr_fid_ops };
	mr->fid.mem_desc = &mr->region.memory;
	mr->domain = domain;
	mr->region.origin =
		domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)memory->range.iov_base : 0;
	mr->region.access = access;
	mr->region.counted = (domain->caps | flags) & FI_RMA_EVENT;
	comp_lock(domain);
	if (domain->keys_show_rdma && access & REMOTE_ACCESS)
		comp_region_pin(&mr->region, domain->core.network);
	ret = publish(mr, requested_key);
	if (ret)
		comp_region_unpin(&mr->region);
	comp_unlock(domain);
	if (ret) {
		mr_free(mr);
		return ret;
	}
	domain->users++;
	*out = &mr->fid;
	return 0;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t requested_key, uint64_t flags, struct fid_mr **mr,
		   void *context)
{
	if (count != 1)
		return -FI_EINVAL;
	return mr_open(fid, &(struct comp_device_memory){ .range = *iov }, access, offset,
		       requested_key, flags, mr, context);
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
	struct comp_device_memory memory = { .iface = FI_HMEM_SYSTEM };

	/* Older applications' structs have no iface. */
	if (FI_VERSION_GE(domain->fabric->fid.api_version, FI_VERSION(1, 10)) &&
	    attr->iface != FI_HMEM_SYSTEM) {
		if (attr->iface != FI_HMEM_CUDA || !(domain->caps & FI_HMEM))
			return -FI_ENOSYS;
		memory.iface = attr->iface;
		memory.ordinal = attr->device.cuda;
	}
	if (attr->iov_count != 1)
		return -FI_EINVAL;
	if (flags & COMP_MR_DMABUF && domain->caps & FI_HMEM) {
		memory.dmabuf = (const void *)attr->mr_iov;
		memory.range.iov_base =
			(void *)((uintptr_t)memory.dmabuf->base_addr + memory.dmabuf->offset);
		memory.range.iov_len = memory.dmabuf->len;
		flags &= ~COMP_MR_DMABUF;
	} else {
		memory.range = *attr->mr_iov;
	}
	return mr_open(fid, &memory, attr->access, attr->offset, attr->requested_key, flags, mr,
		       attr->context);
}

struct fi_ops_mr comp_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
