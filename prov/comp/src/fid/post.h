/* SPDX-License-Identifier: BSD-2-Clause */
/* What every data transfer call shares: its flags, and handing it on under the lock. */
#ifndef COMP_POST_H
#define COMP_POST_H

#include "fid/ep.h"
#include "fid/info.h"
#include "fid/progress.h"

/* Given in place of an operation's flags by a call that takes none. */
#define COMP_DEFAULTS (1ULL << 62)
/* Likewise by the inject calls, which never complete. */
#define COMP_INJECT (1ULL << 63)

#define COMP_REFUSED_FLAGS (FI_TRIGGER | FI_MULTICAST | FI_COMMIT_COMPLETE)

#define COMP_ONE_IOV(buf, len) (&(struct iovec){ (void *)(buf), (len) })

/* kind says what the operation is, as its completion will. atomic may be NULL. */
static inline ssize_t comp_transmit(struct fid_ep *fid, struct comp_request *request, uint64_t kind,
				    uint64_t flags, const struct comp_atomic_request *atomic)
{
	struct comp_ep *ep = comp_ep_of(fid);
	int ret;

	if (flags & (COMP_REFUSED_FLAGS | (kind & (FI_READ | FI_ATOMIC) ? FI_COMP_FRAME : 0)))
		return -FI_EBADFLAGS;
	if (flags & COMP_DEFAULTS)
		flags |= ep->tx_op_flags & ~(kind & FI_SEND ? ep->not_for_sends : 0);
	flags |= flags & COMP_INJECT ? FI_INJECT : ep->tx_always;
	if (kind == (FI_RMA | FI_READ))
		flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
	request->flags = kind | (flags & (COMP_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_FENCE |
					  FI_MORE | FI_COMP_FRAME));
	request->atomic = atomic;

	comp_lock(ep->domain);
	ret = ep->enabled ? comp_endpoint_transmit(&ep->base, request) : -FI_EOPBADSTATE;
	comp_unlock(ep->domain);
	return ret;
}

/* kind is FI_MSG or FI_TAGGED. */
static inline ssize_t comp_receive(struct fid_ep *fid, struct comp_request *request, uint64_t kind,
				   uint64_t flags)
{
	const uint64_t probes = FI_PEEK | FI_CLAIM | FI_DISCARD;
	struct comp_ep *ep = comp_ep_of(fid);
	int ret;

	if (flags & (COMP_REFUSED_FLAGS | FI_COMP_FRAME |
		     (kind == FI_MSG ? probes : FI_MULTI_RECV)) ||
	    (flags & probes) == FI_DISCARD)
		return -FI_EBADFLAGS;
	if (flags & COMP_DEFAULTS)
		flags |= ep->rx_op_flags & (kind == FI_MSG ? COMP_RX_OP_FLAGS : FI_COMPLETION);
	if (flags & FI_MULTI_RECV && request->iov_count != 1)
		return -FI_EINVAL;
	if (flags & (FI_PEEK | FI_DISCARD))
		request->iov_count = 0;
	request->flags = kind | FI_RECV | ep->rx_always | (flags & (COMP_RX_OP_FLAGS | probes));

	comp_lock(ep->domain);
	ret = ep->enabled ? comp_endpoint_receive(&ep->base, request) : -FI_EOPBADSTATE;
	comp_unlock(ep->domain);
	return ret;
}

#endif /* COMP_POST_H */
