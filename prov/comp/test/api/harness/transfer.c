/* SPDX-License-Identifier: BSD-2-Clause */
/* The transfers that most cases are made of. */
#include "internal.h"

#define RING_TAG 0x72696e67
#define FLUSH_TAG 0x666c7573

uint8_t *start_send(struct node *node, int rank, size_t len, uint64_t tag, uint32_t seed)
{
	uint8_t *buf = data_new(len, seed);

	POST(fi_tsend(node->ep, buf, len, NULL, node->peer[rank], tag, buf));
	return buf;
}

uint8_t *start_recv(struct node *node, size_t len, uint64_t tag)
{
	uint8_t *buf = buf_new(len);

	POST(fi_trecv(node->ep, buf, len, NULL, FI_ADDR_UNSPEC, tag, 0, buf));
	return buf;
}

struct completion finish_recv(uint8_t *buf, size_t len, uint32_t seed)
{
	struct completion done = AWAIT(buf);

	CHECK_EQ(done.len, len);
	VERIFY(buf, len, seed);
	return done;
}

void ring_exchange(struct node *node, size_t len)
{
	uint8_t *in = start_recv(node, len, RING_TAG);
	uint8_t *out = start_send(node, job.other, len, RING_TAG, job.other);

	finish_recv(in, len, job.rank);
	AWAIT(out);
}

void post_probe(struct node *node, uint64_t tag, uint64_t flags, struct fi_context *context)
{
	struct fi_msg_tagged msg = { .addr = FI_ADDR_UNSPEC, .tag = tag, .context = context };

	POST(fi_trecvmsg(node->ep, &msg, flags | FI_COMPLETION));
}

struct completion await_arrival(struct node *node, uint64_t tag, uint64_t flags,
				struct fi_context *context)
{
	struct completion done;
	struct fi_context own;

	if (!context)
		context = &own;
	do {
		post_probe(node, tag, FI_PEEK | flags, context);
		done = await_any(context);
	} while (done.err == FI_ENOMSG);
	OK(done.err);
	return done;
}

void post_send(struct node *node, void *buf, size_t len, uint64_t tag, uint64_t flags)
{
	struct iovec iov = { buf, len };
	struct fi_msg_tagged msg = { &iov, NULL, 1, node->other, .tag = tag, .context = buf };

	POST(fi_tsendmsg(node->ep, &msg, flags));
}

void flush_to_receiver(struct node *node)
{
	struct fi_context context;

	if (job.rank == 0) {
		POST(fi_tinject(node->ep, NULL, 0, node->other, FLUSH_TAG));
	} else if (job.rank == 1) {
		post_probe(node, FLUSH_TAG, 0, &context);
		AWAIT(&context);
	}
}

uint8_t *region_new(struct node *node, size_t len, uint64_t access, uint64_t key)
{
	uint8_t *buf = buf_new(len);
	struct fid_mr *mr;

	OK(fi_mr_reg(node->domain, buf, len, access, 0, key, 0, &mr, NULL));
	CHECK_EQ(fi_mr_key(mr), key);
	node_adopt(node, &mr->fid);
	return buf;
}

static void post_rma(ssize_t (*call)(struct fid_ep *, const struct fi_msg_rma *, uint64_t),
		     struct node *node, void *buf, struct fi_rma_iov remote, uint64_t flags)
{
	struct iovec iov = { buf, remote.len };
	struct fi_msg_rma msg = { &iov, NULL, 1, node->other, &remote, 1, .context = buf };

	POST(call(node->ep, &msg, flags));
}

void post_write(struct node *node, void *buf, size_t len, uint64_t offset, uint64_t key,
		uint64_t flags)
{
	post_rma(fi_writemsg, node, buf, (struct fi_rma_iov){ offset, len, key }, flags);
}

void post_read(struct node *node, void *buf, size_t len, uint64_t offset, uint64_t key,
	       uint64_t flags)
{
	post_rma(fi_readmsg, node, buf, (struct fi_rma_iov){ offset, len, key }, flags);
}
