/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's name and, for FI_EP_MSG, its connection. */
#include <rdma/fi_cm.h>

#include "fid/ep.h"
#include "fid/progress.h"
#include "fid/unsupported.h"

static int cm_getname(fid_t fid, void *name, size_t *len)
{
	struct comp_ep *ep = comp_ep_of_fid(fid);
	struct fid *lower;
	int ret;

	comp_lock(ep->domain);
	lower = comp_endpoint_lower(&ep->base);
	ret = lower ? fi_getname(lower, name, len) : -FI_ENOTCONN;
	comp_unlock(ep->domain);
	return ret;
}

static int cm_setname(fid_t fid, void *name, size_t len)
{
	struct comp_ep *ep = comp_ep_of_fid(fid);
	int ret;

	comp_lock(ep->domain);
	ret = ep->enabled ? -FI_EOPBADSTATE : fi_setname(comp_endpoint_lower(&ep->base), name, len);
	comp_unlock(ep->domain);
	return ret;
}

static int cm_getpeer(struct fid_ep *fid, void *name, size_t *len)
{
	struct comp_ep *ep = comp_ep_of(fid);
	struct fid *lower;
	int ret;

	if (!ep->base.peer)
		return -FI_ENOSYS;
	comp_lock(ep->domain);
	lower = comp_endpoint_lower(&ep->base);
	ret = lower ? fi_getpeer(container_of(lower, struct fid_ep, fid), name, len) : -FI_ENOTCONN;
	comp_unlock(ep->domain);
	return ret;
}

static int join_peer(struct comp_ep *ep, const void *name, const void *data, size_t len)
{
	int ret = ep->base.peer ? comp_ep_enable(ep) : -FI_ENOSYS;

	if (ret)
		return ret;
	comp_lock(ep->domain);
	ret = comp_endpoint_join(&ep->base, name, data, len);
	comp_unlock(ep->domain);
	return ret;
}

static int cm_connect(struct fid_ep *fid, const void *name, const void *data, size_t len)
{
	struct comp_ep *ep = comp_ep_of(fid);

	if (!name && !ep->dest.len && ep->base.peer)
		return -FI_EINVAL;
	return join_peer(ep, name ? name : ep->dest.bytes, data, len);
}

static int cm_accept(struct fid_ep *fid, const void *data, size_t len)
{
	return join_peer(comp_ep_of(fid), NULL, data, len);
}

static int cm_shutdown(struct fid_ep *fid, uint64_t flags)
{
	struct comp_ep *ep = comp_ep_of(fid);

	if (!ep->base.peer)
		return -FI_ENOSYS;
	if (!ep->enabled)
		return -FI_EOPBADSTATE;
	comp_lock(ep->domain);
	comp_ep_drain(ep);
	comp_endpoint_disconnect(&ep->base);
	comp_unlock(ep->domain);
	return 0;
}

struct fi_ops_cm comp_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = cm_setname,
	.getname = cm_getname,
	.getpeer = cm_getpeer,
	.connect = cm_connect,
	.listen = COMP_NOSYS,
	.accept = cm_accept,
	.reject = COMP_NOSYS,
	.shutdown = cm_shutdown,
	.join = COMP_NOSYS,
};
