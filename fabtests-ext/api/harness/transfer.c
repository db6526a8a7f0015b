/* SPDX-License-Identifier: BSD-2-Clause */
/* The tagged transfers that most cases are made of. */
#include "internal.h"

#define RING_TAG 0x72696e67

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
