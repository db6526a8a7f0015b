/* SPDX-License-Identifier: BSD-2-Clause */
/* The remote read and write calls. */
#include <rdma/fi_rma.h>

#include "fid/post.h"

static ssize_t post_msg(struct fid_ep *ep, uint64_t direction, const struct fi_msg_rma *msg,
			uint64_t flags)
{
	struct comp_request request = { .iov = msg->msg_iov,
					.desc = msg->desc,
					.iov_count = msg->iov_count,
					.addr = msg->addr,
					.context = msg->context,
					.data = flags & FI_REMOTE_CQ_DATA ? msg->data : 0,
					.rma_iov = msg->rma_iov,
					.rma_iov_count = msg->rma_iov_count };

	/* MPIs count injects as writes, so a call that names no level has the endpoint's. */
	if (!(flags & (FI_INJECT_COMPLETE | COMP_ACKED_LEVELS)))
		flags |= comp_ep_of(ep)->tx_op_flags & COMP_ACKED_LEVELS;
	return comp_transmit(ep, &request, FI_RMA | direction, flags, NULL);
}

/* For the calls whose remote side is one range, as long as the local side. */
static ssize_t post(struct fid_ep *ep, uint64_t direction, const struct iovec *iov, void **desc,
		    size_t count, fi_addr_t peer, uint64_t addr, uint64_t key, uint64_t data,
		    void *context, uint64_t flags)
{
	struct fi_rma_iov range = { .addr = addr, .key = key };
	struct fi_msg_rma msg = { iov, desc, count, peer, &range, 1, context, data };

	for (size_t i = 0; i < count && i < COMP_IOV_MAX; i++)
		range.len += iov[i].iov_len;
	return post_msg(ep, direction, &msg, flags);
}

static ssize_t rma_read(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t peer,
			uint64_t addr, uint64_t key, void *context)
{
	return post(ep, FI_READ, COMP_ONE_IOV(buf, len), &desc, 1, peer, addr, key, 0, context,
		    COMP_DEFAULTS);
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return post(ep, FI_READ, iov, desc, count, peer, addr, key, 0, context, COMP_DEFAULTS);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_msg(ep, FI_READ, msg, flags);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t peer,
			 uint64_t addr, uint64_t key, void *context)
{
	return post(ep, FI_WRITE, COMP_ONE_IOV(buf, len), &desc, 1, peer, addr, key, 0, context,
		    COMP_DEFAULTS);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return post(ep, FI_WRITE, iov, desc, count, peer, addr, key, 0, context, COMP_DEFAULTS);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_msg(ep, FI_WRITE, msg, flags);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer,
			  uint64_t addr, uint64_t key)
{
	return post(ep, FI_WRITE, COMP_ONE_IOV(buf, len), NULL, 1, peer, addr, key, 0, NULL,
		    COMP_INJECT);
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t peer, uint64_t addr, uint64_t key,
			     void *context)
{
	return post(ep, FI_WRITE, COMP_ONE_IOV(buf, len), &desc, 1, peer, addr, key, data, context,
		    COMP_DEFAULTS | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
			      fi_addr_t peer, uint64_t addr, uint64_t key)
{
	return post(ep, FI_WRITE, COMP_ONE_IOV(buf, len), NULL, 1, peer, addr, key, data, NULL,
		    COMP_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma comp_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
