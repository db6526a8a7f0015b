/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's name and, for FI_EP_MSG, its connection. */
#include <rdma/fi_cm.h>

#include "fid/ep.h"
#include "fid/progress.h"
#include "fid/unsupported.h"

static int cm_getname(fid_t fid, void *name, size_t *len)
{
	struct comp_ep *ep = comp_ep_of_fid(fid);
	int ret;

	comp_lock(ep->domain);
	ret = comp_link_getname(&ep->engine.link, name, len);
	comp_unlock(ep->domain);
	return ret;
}

static int cm_setname(fid_t fid, void *name, size_t len)
{
	struct comp_ep *ep = comp_ep_of_fid(fid);
	int ret;

	comp_lock(ep->domain);
	ret = ep->enabled ? -FI_EOPBADSTATE : comp_link_setname(&ep->engine.link, name, len);
	comp_unlock(ep->domain);
	return ret;
}

static int cm_getpeer(struct fid_ep *fid, void *name, size_t *len)
{
	struct comp_ep *ep = comp_ep_of(fid);
	int ret;

	comp_lock(ep->domain);
	ret = ep->source.cm ? comp_link_getpeer(&ep->engine.link, name, len) : -FI_ENOSYS;
	comp_unlock(ep->domain);
	return ret;
}

/* Enabling posts the slots, which must be there before the peer can send. */
static int join_peer(struct comp_ep *ep, const void *name, const void *data, size_t len)
{
	struct comp_link *link = &ep->engine.link;
	int ret;

	if (!ep->source.cm)
		return -FI_ENOSYS;
	comp_lock(ep->domain);
	ret = comp_ep_enable(ep);
	if (!ret)
		ret = name ? comp_link_connect(link, name, data, len)
			   : comp_link_accept(link, data, len);
	comp_unlock(ep->domain);
	return ret;
}

static int cm_connect(struct fid_ep *fid, const void *name, const void *data, size_t len)
{
	struct comp_ep *ep = comp_ep_of(fid);

	if (!name && !ep->dest.len && ep->source.cm)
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
	int ret;

	if (!ep->source.cm)
		return -FI_ENOSYS;
	if (!ep->enabled)
		return -FI_EOPBADSTATE;
	comp_lock(ep->domain);
	comp_engine_flush(&ep->engine, false);
	ret = comp_link_shutdown(&ep->engine.link);
	comp_engine_disconnected(&ep->engine);
	comp_unlock(ep->domain);
	return ret;
}

int comp_ep_notice(struct comp_eq_source *source, struct comp_cm_event *event,
		   struct fi_info **info)
{
	struct comp_ep *ep = container_of(source, struct comp_ep, source);

	if (ep->enabled && (event->error || event->type == FI_SHUTDOWN))
		comp_engine_disconnected(&ep->engine);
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
