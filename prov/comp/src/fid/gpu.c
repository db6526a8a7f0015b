/* SPDX-License-Identifier: BSD-2-Clause */
/* The host's calls for RMA that kernels start. */
#include "fid/ep.h"
#include "fid/progress.h"

#define DEFAULT_DEPTH 256

/* A longer struct is welcome as long as it asks for nothing that we do not know. */
static bool is_valid(const struct fi_comp_gpu_attr *attr)
{
	if (attr->size < sizeof(*attr))
		return false;
	for (size_t at = sizeof(*attr); at < attr->size; at++) {
		if (((const char *)attr)[at])
			return false;
	}
	return attr->depth <= FI_COMP_GPU_DEPTH_MAX && !(attr->depth & (attr->depth - 1));
}

static int attach(struct comp_ep *ep, struct comp_gpu_queue *queue)
{
	int ret = 0;

	comp_lock(ep->domain);
	if (!ep->enabled)
		ret = -FI_EOPBADSTATE;
	else if (ep->gpu_queue)
		ret = -FI_EALREADY;
	if (!ret && queue) {
		ep->gpu_queue = queue;
		ep->base.proto.sinks.from_kernel = comp_gpu_queue_complete;
		LIST_INSERT_HEAD(&ep->domain->gpu_endpoints, ep, gpu_entry);
	}
	comp_unlock(ep->domain);
	return ret;
}

static int gpu_open(struct fid_ep *fid, const struct fi_comp_gpu_attr *attr,
		    struct fi_comp_gpu **handle)
{
	static const struct fi_comp_gpu_attr defaults = { .size = sizeof(defaults) };
	struct comp_ep *ep = comp_ep_of(fid);
	struct comp_gpu_queue *queue;
	int ret;

	attr = attr ? attr : &defaults;
	if (!handle || !is_valid(attr))
		return -FI_EINVAL;
	if ((ep->base.proto.caps & (FI_RMA | FI_HMEM)) != (FI_RMA | FI_HMEM) ||
	    ep->base.proto.hmem.cuda_forbidden)
		return -FI_EOPNOTSUPP;
	/* Undoing a queue waits for running kernels, so what is sure to be refused is not begun. */
	ret = attach(ep, NULL);
	if (!ret)
		ret = comp_gpu_queue_open(&ep->base, attr->depth ? attr->depth : DEFAULT_DEPTH,
					  attr->context, &queue);
	if (ret)
		return ret;
	ret = attach(ep, queue);
	if (ret)
		comp_gpu_queue_close(queue);
	else
		*handle = comp_gpu_queue_handle(queue);
	return ret;
}

static int with_queue(struct fid_ep *fid, int (*call)(struct comp_gpu_queue *queue))
{
	struct comp_ep *ep = comp_ep_of(fid);
	int ret;

	comp_lock(ep->domain);
	ret = ep->gpu_queue ? call(ep->gpu_queue) : -FI_EOPBADSTATE;
	comp_unlock(ep->domain);
	return ret;
}

static int gpu_status(struct fid_ep *ep)
{
	return with_queue(ep, comp_gpu_queue_status);
}

static int gpu_cancel(struct fid_ep *ep)
{
	return with_queue(ep, comp_gpu_queue_cancel);
}

static int gpu_reset(struct fid_ep *ep)
{
	return with_queue(ep, comp_gpu_queue_reset);
}

struct fi_comp_gpu_ops comp_gpu_ops = {
	.size = sizeof(struct fi_comp_gpu_ops),
	.open = gpu_open,
	.status = gpu_status,
	.cancel = gpu_cancel,
	.reset = gpu_reset,
};
