/* SPDX-License-Identifier: BSD-2-Clause */
/* The message calls, tagged and untagged. */
#include <rdma/fi_tagged.h>

#include "base/hot.h"
#include "fid/post.h"

static COMP_HOT ssize_t post_recv(struct fid_ep *ep, uint64_t kind, const struct iovec *iov,
				  void **desc, size_t count, fi_addr_t addr, uint64_t tag,
				  uint64_t ignore, void *context, uint64_t flags)
{
	struct comp_request request = { .iov = iov,
					.desc = desc,
					.iov_count = count,
					.addr = addr,
					.context = context,
					.tag = tag,
					.ignore = ignore };

	return comp_receive(ep, &request, kind, flags);
}

static COMP_HOT ssize_t post_send(struct fid_ep *ep, uint64_t kind, const struct iovec *iov,
				  void **desc, size_t count, fi_addr_t addr, uint64_t tag,
				  uint64_t data, void *context, uint64_t flags)
{
	struct comp_request request = { .iov = iov,
					.desc = desc,
					.iov_count = count,
					.addr = addr,
					.context = context,
					.tag = tag,
					.data = flags & FI_REMOTE_CQ_DATA ? data : 0 };

	return comp_transmit(ep, &request, kind | FI_SEND, flags, NULL);
}

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	return post_recv(ep, FI_MSG, COMP_ONE_IOV(buf, len), &desc, 1, addr, 0, 0, context,
			 COMP_DEFAULTS);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t addr, void *context)
{
	return post_recv(ep, FI_MSG, iov, desc, count, addr, 0, 0, context, COMP_DEFAULTS);
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return post_recv(ep, FI_MSG, msg->msg_iov, msg->desc, msg->iov_count, msg->addr, 0, 0,
			 msg->context, flags);
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	return post_send(ep, FI_MSG, COMP_ONE_IOV(buf, len), &desc, 1, addr, 0, 0, context,
			 COMP_DEFAULTS);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t addr, void *context)
{
	return post_send(ep, FI_MSG, iov, desc, count, addr, 0, 0, context, COMP_DEFAULTS);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return post_send(ep, FI_MSG, msg->msg_iov, msg->desc, msg->iov_count, msg->addr, 0,
			 msg->data, msg->context, flags);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr)
{
	return post_send(ep, FI_MSG, COMP_ONE_IOV(buf, len), NULL, 1, addr, 0, 0, NULL,
			 COMP_INJECT);
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t addr, void *context)
{
	return post_send(ep, FI_MSG, COMP_ONE_IOV(buf, len), &desc, 1, addr, 0, data, context,
			 COMP_DEFAULTS | FI_REMOTE_CQ_DATA);
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
			      fi_addr_t addr)
{
	return post_send(ep, FI_MSG, COMP_ONE_IOV(buf, len), NULL, 1, addr, 0, data, NULL,
			 COMP_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg comp_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t addr,
			   uint64_t tag, uint64_t ignore, void *context)
{
	return post_recv(ep, FI_TAGGED, COMP_ONE_IOV(buf, len), &desc, 1, addr, tag, ignore,
			 context, COMP_DEFAULTS);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context)
{
	return post_recv(ep, FI_TAGGED, iov, desc, count, addr, tag, ignore, context,
			 COMP_DEFAULTS);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return post_recv(ep, FI_TAGGED, msg->msg_iov, msg->desc, msg->iov_count, msg->addr,
			 msg->tag, msg->ignore, msg->context, flags);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			   fi_addr_t addr, uint64_t tag, void *context)
{
	return post_send(ep, FI_TAGGED, COMP_ONE_IOV(buf, len), &desc, 1, addr, tag, 0, context,
			 COMP_DEFAULTS);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, uint64_t tag, void *context)
{
	return post_send(ep, FI_TAGGED, iov, desc, count, addr, tag, 0, context, COMP_DEFAULTS);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return post_send(ep, FI_TAGGED, msg->msg_iov, msg->desc, msg->iov_count, msg->addr,
			 msg->tag, msg->data, msg->context, flags);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr,
			     uint64_t tag)
{
	return post_send(ep, FI_TAGGED, COMP_ONE_IOV(buf, len), NULL, 1, addr, tag, 0, NULL,
			 COMP_INJECT);
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t addr, uint64_t tag, void *context)
{
	return post_send(ep, FI_TAGGED, COMP_ONE_IOV(buf, len), &desc, 1, addr, tag, data, context,
			 COMP_DEFAULTS | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
				 fi_addr_t addr, uint64_t tag)
{
	return post_send(ep, FI_TAGGED, COMP_ONE_IOV(buf, len), NULL, 1, addr, tag, data, NULL,
			 COMP_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged comp_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
