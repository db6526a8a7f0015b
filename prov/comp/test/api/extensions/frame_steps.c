/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of frames share. */
#include "frame_steps.h"

struct iovec frame_new(struct node *node, const void *data, size_t len, const char *codec)
{
	struct fi_comp_ops *ops = comp_ops(node);
	struct iovec frame = { 0 };

	CHECK_EQ(ops->frame_encode(node->ep, data, len, codec, NULL, &frame.iov_len),
		 -FI_ETOOSMALL);
	/* A frame needs no alignment. */
	frame.iov_base = buf_new(frame.iov_len + 1) + 1;
	OK(ops->frame_encode(node->ep, data, len, codec, frame.iov_base, &frame.iov_len));
	return frame;
}

ssize_t frame_send(struct node *node, struct iovec frame, uint64_t flags)
{
	struct fi_msg_tagged msg = {
		&frame, NULL, 1, node->other, .tag = DATA_TAG, .context = frame.iov_base
	};

	return fi_tsendmsg(node->ep, &msg, FI_COMP_FRAME | flags);
}

void frame_move(struct node *node, enum route route, struct iovec frame, void *target, size_t len)
{
	struct fi_rma_iov remote = { 0, len, DATA_KEY };
	struct fi_msg_rma msg = {
		&frame, NULL, 1, node->other, &remote, 1, .context = frame.iov_base
	};
	struct fid_mr *mr = NULL;

	if (job.rank && route == BY_WRITE)
		OK(fi_mr_reg(node->domain, target, len, FI_REMOTE_WRITE, 0, DATA_KEY, 0, &mr,
			     NULL));
	barrier();
	if (!job.rank) {
		POST(route == BY_WRITE
			     ? fi_writemsg(node->ep, &msg, FI_COMP_FRAME | FI_DELIVERY_COMPLETE)
			     : frame_send(node, frame, 0));
		AWAIT(frame.iov_base);
	} else if (!mr) {
		POST(fi_trecv(node->ep, target, len, NULL, FI_ADDR_UNSPEC, DATA_TAG, 0, target));
		CHECK_EQ(AWAIT(target).len, len);
	}
	barrier();
	if (mr)
		OK(fi_close(&mr->fid));
}
