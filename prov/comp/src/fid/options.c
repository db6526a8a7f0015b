/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's standard options, and cancelling. */
#include <limits.h>
#include <string.h>

#include "fid/ep.h"
#include "fid/progress.h"
#include "fid/unsupported.h"
#include "peer/wireup.h"

/* Options that are newer than the oldest headers that comp builds against. */
enum {
	OPT_SHARED_MEMORY_PERMITTED = COMP_OPT_CUDA_API_PERMITTED + 1,
	OPT_MAX_MSG_SIZE,
	OPT_MAX_TAGGED_SIZE,
	OPT_MAX_RMA_SIZE,
	OPT_MAX_ATOMIC_SIZE,
	OPT_INJECT_MSG_SIZE,
	OPT_INJECT_TAGGED_SIZE,
	OPT_INJECT_RMA_SIZE,
	OPT_INJECT_ATOMIC_SIZE,
};

/* An operation that has been matched, or has begun to leave, runs its course. */
static ssize_t ep_cancel(fid_t fid, void *context)
{
	struct comp_ep *ep = comp_ep_of_fid(fid);

	comp_lock(ep->domain);
	comp_endpoint_cancel(&ep->base, context);
	comp_unlock(ep->domain);
	return 0;
}

static int size_option(struct comp_ep *ep, int option, size_t *size)
{
	struct fid *lower = comp_endpoint_lower(&ep->base);

	switch (option) {
	case FI_OPT_MIN_MULTI_RECV:
		*size = ep->base.proto.min_multi_recv;
		return 0;
	case FI_OPT_CM_DATA_SIZE:
		if (!ep->base.peer)
			return -FI_ENOPROTOOPT;
		return lower ? comp_wireup_data_size(lower, size) : -FI_ENOTCONN;
	case OPT_MAX_MSG_SIZE ... OPT_MAX_RMA_SIZE:
		*size = SSIZE_MAX;
		return 0;
	case OPT_MAX_ATOMIC_SIZE ... OPT_INJECT_ATOMIC_SIZE:
		*size = COMP_EAGER_MAX;
		return 0;
	default:
		return -FI_ENOPROTOOPT;
	}
}

static int ep_getopt(fid_t fid, int level, int option, void *value, size_t *len)
{
	struct comp_ep *ep = comp_ep_of_fid(fid);
	size_t size;
	int ret;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (option < 0)
		return comp_ep_get_extension(ep, option, value, len);
	comp_lock(ep->domain);
	ret = size_option(ep, option, &size);
	comp_unlock(ep->domain);
	if (ret)
		return ret;
	if (*len < sizeof(size))
		ret = -FI_ETOOSMALL;
	else
		memcpy(value, &size, sizeof(size));
	*len = sizeof(size);
	return ret;
}

/* Peers keep the route that they have, so it is too late to forbid one that is in use. */
static int permit_shm(struct comp_ep *ep, bool permitted)
{
	int ret = 0;

	comp_lock(ep->domain);
	if (!permitted && comp_endpoint_has_local_peer(&ep->base))
		ret = -FI_EOPBADSTATE;
	else
		ep->base.proto.settings.shm = permitted && ep->domain->settings.shm;
	comp_unlock(ep->domain);
	return ret;
}

static int set_p2p(struct comp_ep *ep, int mode)
{
	struct comp_hmem *hmem = &ep->base.proto.hmem;
	int ret = 0;

	if (mode < FI_HMEM_P2P_ENABLED || mode > FI_HMEM_P2P_DISABLED)
		return -FI_EINVAL;
	comp_lock(ep->domain);
	if (mode == FI_HMEM_P2P_REQUIRED ? !ep->domain->core.network->reaches_devices
					 : mode == FI_HMEM_P2P_DISABLED && hmem->cuda_forbidden)
		ret = -FI_EOPNOTSUPP;
	else
		hmem->mode = mode;
	comp_unlock(ep->domain);
	return ret;
}

/* Only descriptors can then tell device memory, and only the NIC can reach it. */
static bool can_do_without_cuda(struct comp_ep *ep)
{
	struct comp_transport *network = ep->domain->core.network;

	return ep->domain->mr_mode & FI_MR_HMEM &&
	       ep->base.proto.hmem.mode != FI_HMEM_P2P_DISABLED &&
	       network->ops->works_without_cuda && network->ops->works_without_cuda(network);
}

static int permit_cuda(struct comp_ep *ep, bool permitted)
{
	struct comp_proto *proto = &ep->base.proto;
	int ret = 0;

	if (!(proto->caps & FI_HMEM))
		return 0;
	comp_lock(ep->domain);
	if (permitted) {
		proto->hmem.cuda_forbidden = false;
	} else if (can_do_without_cuda(ep)) {
		proto->hmem.cuda_forbidden = true;
		ep->domain->cuda_forbidden = true;
		/* Shared memory could reach the device only through the NIC. */
		proto->settings.shm = false;
	} else {
		ret = -FI_EOPNOTSUPP;
	}
	comp_unlock(ep->domain);
	return ret;
}

static int ep_setopt(fid_t fid, int level, int option, const void *value, size_t len)
{
	struct comp_ep *ep = comp_ep_of_fid(fid);

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	switch (option) {
	case FI_OPT_MIN_MULTI_RECV:
		if (len != sizeof(size_t))
			return -FI_EINVAL;
		comp_lock(ep->domain);
		memcpy(&ep->base.proto.min_multi_recv, value, len);
		comp_unlock(ep->domain);
		return 0;
	case FI_OPT_FI_HMEM_P2P:
		return len == sizeof(int) ? set_p2p(ep, *(const int *)value) : -FI_EINVAL;
	case COMP_OPT_CUDA_API_PERMITTED:
		return len == sizeof(bool) ? permit_cuda(ep, *(const bool *)value) : -FI_EINVAL;
	case OPT_SHARED_MEMORY_PERMITTED:
		return len == sizeof(bool) ? permit_shm(ep, *(const bool *)value) : -FI_EINVAL;
	default:
		return comp_ep_set_extension(ep, option, value, len);
	}
}

struct fi_ops_ep comp_ep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	.tx_ctx = COMP_NOSYS,
	.rx_ctx = COMP_NOSYS,
	.rx_size_left = COMP_NOSYS,
	.tx_size_left = COMP_NOSYS,
};
