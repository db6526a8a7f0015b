/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sends, receives and probes. The order in which different peers' messages arrive is comp's to
 * choose, so the reference matcher judges the pairs afterwards rather than predicting them.
 */
#include <rdma/fi_tagged.h>
#include <string.h>
#include <sys/param.h>

#include "model.h"

#define KINDS (FI_MSG | FI_TAGGED)
#define ROLES (KINDS | FI_SEND | FI_RECV)
#define HIGH_BIT (1ULL << 63)

static ssize_t submit(struct op *op, uint64_t flags)
{
	struct fi_msg_tagged tagged = { .msg_iov = op->buffer.iov,
					.iov_count = op->buffer.count,
					.addr = op->peer,
					.tag = op->tag,
					.ignore = op->ignore,
					.context = op,
					.data = op - ops };
	struct fi_msg msg = { op->buffer.iov, NULL, op->buffer.count, op->peer, op, op - ops };
	struct fid_ep *ep = nodes[op->node].ep;

	flags &= ~ROLES;
	if (op->flags & FI_RECV)
		return op->flags & FI_TAGGED ? fi_trecvmsg(ep, &tagged, flags)
					     : fi_recvmsg(ep, &msg, flags);
	flags |= FI_REMOTE_CQ_DATA;
	return op->flags & FI_TAGGED ? fi_tsendmsg(ep, &tagged, flags)
				     : fi_sendmsg(ep, &msg, flags);
}

struct op *post_send(size_t node, fi_addr_t peer, uint64_t flags, uint64_t tag, size_t len)
{
	struct op *op = op_new(node, peer, flags | FI_SEND, len);

	op->tag = flags & FI_TAGGED ? tag : 0;
	op->bytes = some_payload();
	buffer_init(&op->buffer, op->bytes, len, SEGMENTS_MAX);
	/* An inject may be refused for as long as an earlier fence waits. */
	op->done = flags == (FI_TAGGED | FI_INJECT) && op->buffer.count == 1 &&
		   !fi_tinjectdata(nodes[node].ep, op->buffer.iov[0].iov_base, len, op - ops, peer,
				   tag);
	op->injected = op->done;
	if (!op->done)
		POST(submit(op, flags));
	if (flags & FI_INJECT)
		buffer_free(&op->buffer);
	return op;
}

struct op *post_receive(size_t node, fi_addr_t peer, uint64_t flags, uint64_t tag, uint64_t ignore,
			size_t len)
{
	struct op *op = op_new(node, peer, flags | FI_RECV, len);

	op->tag = flags & FI_TAGGED ? tag : 0;
	op->ignore = flags & FI_TAGGED ? ignore : 0;
	if (!(flags & FI_PEEK))
		buffer_init(&op->buffer, NULL, len, flags & FI_MULTI_RECV ? 1 : SEGMENTS_MAX);
	POST(submit(op, flags));
	return op;
}

void post_claim(struct op *op)
{
	/* A probe's answer may still be in the queue. */
	if (op->flags & FI_PEEK && !op->done)
		world_poll(op->node);
	if (!op->claiming)
		return;
	op->claiming = false;
	op->flags &= ~FI_PEEK;
	if (below(4))
		buffer_init(&op->buffer, NULL, op->len, SEGMENTS_MAX);
	else
		op->flags |= FI_DISCARD;
	POST(submit(op, op->flags));
}

static void cancel_or_claim(void)
{
	struct op *op = &ops[op_count - 1 - below(MIN(op_count, 32))];

	if (nodes[op->node].stalled)
		return;
	op->cancelled = !(op->flags & FI_CLAIM);
	if (op->cancelled)
		check(!fi_cancel(&nodes[op->node].ep->fid, op));
	else
		post_claim(op);
}

void random_message_op(size_t node)
{
	uint64_t kind = below(3) ? FI_TAGGED : FI_MSG, tag = PICK(0, 1, 2, HIGH_BIT | 1);
	uint64_t ignore = PICK(0, 0, 1, 3, HIGH_BIT, ~0ULL), flags;
	fi_addr_t peer = below(NODES), from = below(2) ? peer : FI_ADDR_UNSPEC;
	size_t len = some_size(), choice = below(100);

	if (choice < 50) {
		flags = below(10) ? some_level() : FI_MATCH_COMPLETE;
		flags |= len <= INJECT_MAX && !below(3) ? FI_INJECT : 0;
		post_send(node, peer, kind | flags, tag, len);
	} else if (choice < 80 || !op_count) {
		post_receive(node, from, kind, tag, ignore, below(2) ? len : PAYLOAD_MAX);
	} else if (choice < 83) {
		post_receive(node, from, FI_MSG | FI_MULTI_RECV, 0, 0, len + below(PAYLOAD_MAX));
	} else if (choice < 93) {
		flags = PICK(0, FI_CLAIM, FI_DISCARD);
		post_receive(node, from, FI_TAGGED | FI_PEEK | flags, tag, ignore, len);
	} else {
		cancel_or_claim();
	}
}

static bool matches(const struct op *recv, const struct op *send)
{
	return recv->flags & FI_RECV && send->flags & FI_SEND && send->peer == recv->node &&
	       recv->flags & send->flags & KINDS && !((recv->tag ^ send->tag) & ~recv->ignore) &&
	       (recv->peer == FI_ADDR_UNSPEC || recv->peer == send->node);
}

static void check_contents(struct op *op, struct op *send, const struct fi_cq_err_entry *entry)
{
	const char *base = op->buffer.iov[0].iov_base;
	size_t room = op->len;

	if (op->flags & (FI_PEEK | FI_DISCARD)) {
		check(entry->len == send->len && !entry->err);
		return;
	}
	if (op->flags & FI_MULTI_RECV) {
		send->taken_offset = entry->buf ? (size_t)((char *)entry->buf - base) : op->len;
		check(send->taken_offset <= op->len);
		room -= send->taken_offset;
	}
	check(entry->len == MIN(send->len, room) && entry->olen == send->len - entry->len);
	check(entry->err == (entry->olen ? FI_ETRUNC : 0));
	if (op->flags & FI_MULTI_RECV)
		check(!memcmp(base + send->taken_offset, send->bytes, entry->len));
	else
		check(buffer_holds(&op->buffer, send->bytes, entry->len));
}

void receive_completed(struct op *op, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	struct op *send;

	op->claiming = op->flags & FI_PEEK && op->flags & FI_CLAIM && !entry->err;
	op->done = op->flags & FI_MULTI_RECV ? entry->flags & FI_MULTI_RECV : !op->claiming;
	if (lenient)
		return;
	if (!(entry->flags & FI_REMOTE_CQ_DATA)) {
		check(op->done && entry->err == (op->flags & FI_PEEK ? FI_ENOMSG : FI_ECANCELED));
		return;
	}
	check(entry->data < op_count);
	send = &ops[entry->data];
	check(matches(op, send) && entry->tag == send->tag && (entry->err || source == send->node));
	check((entry->flags & ROLES) == (op->flags & ROLES) && entry->err != FI_ECANCELED);
	if (op->flags & FI_CLAIM && op->found) {
		check(op->found == send);
	} else if (!(op->flags & FI_PEEK) || op->flags & (FI_CLAIM | FI_DISCARD)) {
		check(!send->taker);
		send->taker = op;
		send->taken_at = op->done_at;
		send->taken_offset = SIZE_MAX;
	}
	op->found = send;
	if (entry->err && entry->err != FI_ETRUNC)
		check(lower->faults);
	else
		check_contents(op, send, entry);
}

/* No earlier message of the same sender would have done for the receive. */
static void check_no_overtaking(const struct op *recv, const struct op *send)
{
	for (const struct op *earlier = ops; earlier < send; earlier++) {
		if (earlier->node != send->node || !matches(recv, earlier) || !earlier->taker)
			continue;
		check(earlier->taker <= recv);
		if (earlier->taker == recv && earlier->taken_offset != SIZE_MAX)
			check(earlier->taken_offset <= send->taken_offset);
	}
}

/* No earlier receive that would have done for the message was still waiting. */
static void check_none_passed_over(const struct op *recv, const struct op *send)
{
	for (const struct op *earlier = ops; earlier < recv; earlier++)
		check(earlier->error != FI_ECANCELED || earlier->done_at < send->taken_at ||
		      earlier->flags & FI_MULTI_RECV || !matches(earlier, send));
}

void check_matching(void)
{
	for (const struct op *op = ops; op < ops + op_count; op++) {
		if (op->found && op->found->taker != op) {
			check(!op->found->taker || op->found->taker > op);
			check_no_overtaking(op, op->found);
		}
		if (!(op->flags & FI_SEND))
			continue;
		if (was_cancelled(op)) {
			check(!op->taker);
		} else if (op->taker) {
			check_no_overtaking(op->taker, op);
			check_none_passed_over(op->taker, op);
		} else {
			/* Only a send that asked for no acknowledgement can be lost unawares. */
			check(lower->faults);
			check(op->error ||
			      !(op->flags &
				(FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)));
		}
	}
}
