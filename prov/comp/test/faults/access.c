/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes, reads and atomics, against a shadow of each region that applies them as posted. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "model.h"

#define TARGETS_MAX 256
#define TARGET_LEN (700 * 1024)

/* A region that only one node accesses, so that the order of posting decides its contents. */
struct target {
	struct fid_mr *mr; /* NULL once closed */
	size_t node;
	struct fi_rma_iov whole;
	size_t open; /* operations */
	struct buffer memory;
	uint8_t *shadow;
	size_t reads;	    /* open ones, which a later write may overtake */
	struct op *spoiler; /* the first change that failed, and so may be half done */
};

static struct target targets[TARGETS_MAX], *current[NODES][NODES];
static size_t target_count;

/* Whether it may have completed before the target had seen it. */
static bool is_quiet(const struct op *op)
{
	return !over_verbs && op->flags & FI_RMA && op->flags & FI_WRITE &&
	       !(op->flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE));
}

/* It takes the key of the one before, if nothing that was meant for that can still arrive. */
static struct target *open_target(size_t node, const struct target *before)
{
	struct target *target = &targets[target_count++];
	bool reuses = before && !before->open && over_verbs && !lower->faults;

	check(target_count <= TARGETS_MAX);
	*target = (struct target){ .node = node, .shadow = malloc(TARGET_LEN) };
	check(target->shadow);
	memcpy(target->shadow, some_payload(), TARGET_LEN);
	buffer_init(&target->memory, target->shadow, TARGET_LEN, 1);
	check(!fi_mr_reg(nodes[node].domain, target->memory.iov[0].iov_base, TARGET_LEN,
			 FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
			 reuses ? before->whole.key : target_count, 0, &target->mr, NULL));
	target->whole =
		world_range(node, target->mr, target->memory.iov[0].iov_base, 0, TARGET_LEN);
	return target;
}

static void close_target(struct target *target)
{
	struct fid_mr *mr = target->mr;

	/* Closing waits for a body that is under way. */
	world_wake();
	target->mr = NULL;
	lower->faults += over_verbs && mr && target->open;
	if (mr)
		world_close_fid(target->node, &mr->fid);
	buffer_free(&target->memory);
}

static void expect(struct op *op, size_t at, const uint8_t *bytes, size_t len)
{
	if (!op->expected)
		op->expected = malloc(op->len + 1);
	check(op->expected);
	memcpy(op->expected + at, bytes, len);
}

static void post_rma(struct op *op, uint64_t flags)
{
	struct fi_rma_iov ranges[SEGMENTS_MAX];
	struct fi_msg_rma msg = { .msg_iov = op->buffer.iov,
				  .addr = op->peer,
				  .rma_iov = ranges,
				  .rma_iov_count = 1 + below(SEGMENTS_MAX),
				  .context = op,
				  .data = op - ops };
	struct fid_ep *ep = nodes[op->node].ep;
	const struct fi_rma_iov *whole = &op->target->whole;
	bool write = op->flags & FI_WRITE, keyed = nodes[op->peer].keyed;
	bool astray = !below(20) && (reckless || !keyed);

	op->bytes = write ? some_payload() : NULL;
	buffer_init(&op->buffer, op->bytes, op->len, SEGMENTS_MAX);
	msg.iov_count = op->buffer.count;
	op->astray = astray;
	op->doomed |= astray;
	lower->faults += op->doomed && keyed;
	for (size_t i = 0, at = 0; i < msg.rma_iov_count; at += ranges[i++].len) {
		size_t len = i + 1 == msg.rma_iov_count ? op->len - at : below(op->len - at + 1);
		size_t offset = below(TARGET_LEN - len + 1);

		ranges[i] = (struct fi_rma_iov){ whole->addr + offset, len, whole->key };
		if (!write)
			expect(op, at, op->target->shadow + offset, len);
		else if (!op->doomed)
			memcpy(op->target->shadow + offset, op->bytes + at, len);
	}
	if (astray) {
		struct fi_rma_iov *range = &ranges[below(msg.rma_iov_count)];

		range->addr = PICK(whole->addr + TARGET_LEN + 1 - range->len, whole->addr - 1,
				   UINT64_MAX - below(4));
	}
	POST(write ? fi_writemsg(ep, &msg, flags) : fi_readmsg(ep, &msg, flags));
	if (flags & FI_INJECT)
		buffer_free(&op->buffer);
}

static void post_sum(struct op *op, uint64_t flags)
{
	size_t addr = below(TARGET_LEN - op->len + 1);
	uint8_t *shadow = op->target->shadow + addr;
	struct fi_ioc operands = { (void *)some_payload(), op->len }, results[SEGMENTS_MAX];
	struct fi_rma_ioc range = { op->target->whole.addr + addr, op->len, op->target->whole.key };
	struct fi_msg_atomic msg = { &operands, NULL,	  1,	  op->peer, &range,
				     1,		FI_UINT8, FI_SUM, op,	    0 };
	struct fid_ep *ep = nodes[op->node].ep;

	if (op->flags & FI_READ) {
		expect(op, 0, shadow, op->len);
		buffer_init(&op->buffer, NULL, op->len, SEGMENTS_MAX);
	}
	for (size_t i = 0; i < op->buffer.count; i++)
		results[i] =
			(struct fi_ioc){ op->buffer.iov[i].iov_base, op->buffer.iov[i].iov_len };
	for (size_t i = 0; i < op->len; i++)
		shadow[i] += ((const uint8_t *)operands.addr)[i];
	POST(op->flags & FI_READ
		     ? fi_fetch_atomicmsg(ep, &msg, results, NULL, op->buffer.count, flags)
		     : fi_atomicmsg(ep, &msg, flags));
}

static bool only_reads(uint64_t flags)
{
	return flags & FI_RMA && flags & FI_READ;
}

void random_access_op(size_t node)
{
	uint64_t kind = (below(3) ? FI_RMA : FI_ATOMIC) | (below(2) ? FI_READ : FI_WRITE);
	uint64_t flags = some_level();
	size_t peer = below(NODES), len = some_size();
	struct target **target = &current[node][peer];
	struct op *op;

	if (!*target || (!(*target)->mr && (below(2) || (nodes[peer].keyed && !reckless))))
		*target = open_target(peer, *target);
	if (!only_reads(kind) && (*target)->reads) {
		if (below(2))
			return;
		flags |= FI_FENCE;
	}
	len %= (kind & FI_RMA ? TARGET_LEN : INJECT_MAX) + 1;
	if (kind == (FI_RMA | FI_WRITE))
		flags |= PICK(0, FI_REMOTE_CQ_DATA) | (len <= INJECT_MAX ? PICK(0, FI_INJECT) : 0);
	op = op_new(node, peer, kind | flags, len);
	op->target = *target;
	op->doomed = !op->target->mr;
	op->target->reads += only_reads(kind);
	op->target->open++;
	if (kind & FI_RMA)
		post_rma(op, flags);
	else
		post_sum(op, flags);
	if (below(12))
		return;
	for (size_t polls = below(4); polls; polls--) {
		world_poll(node);
		world_poll(peer);
	}
	if (over_verbs && !reckless)
		world_settle();
	if (!over_verbs || reckless || !op->target->open)
		close_target(op->target);
}

static void spoil(struct op *op)
{
	if (!op->target->spoiler || op < op->target->spoiler)
		op->target->spoiler = op;
}

void access_completed(struct op *op)
{
	struct target *target = op->target;

	target->reads -= only_reads(op->flags);
	target->open--;
	if (lenient)
		return;
	if (!op->error) {
		check(!op->astray && (!op->doomed || is_quiet(op)));
		/* Judged later, since the failure of an earlier write may be yet to show. */
		op->misread = op->expected && !buffer_holds(&op->buffer, op->expected, op->len);
		return;
	}
	check(lower->faults || was_cancelled(op) ||
	      (op->error == FI_EACCES && (op->doomed || !target->mr)));
	if (!op->doomed && !only_reads(op->flags))
		spoil(op);
}

/* A quiet write that meets a closed region is refused late, and nothing else is. */
static void check_refusals(size_t node)
{
	size_t least = 0, most = 0;

	for (const struct op *op = ops; op < ops + op_count; op++) {
		if (op->node != node || !is_quiet(op) || op->target->mr)
			continue;
		most++;
		least += !op->error &&
			 (op->doomed || (op->flags & FI_REMOTE_CQ_DATA && !op->announced));
	}
	check(late_refusals[node] <= most && (lower->faults || late_refusals[node] >= least));
}

/* Like a completed send, a quiet write or a notice may be lost with its connection. */
void check_targets(void)
{
	for (struct op *op = ops; op < ops + op_count; op++) {
		bool may_be_lost = over_verbs ? lower->faults
					      : is_quiet(op) && (lower->faults || !op->target->mr);

		if (is_quiet(op) && lower->faults && !op->doomed)
			spoil(op);
		if (op->misread)
			check(op->target->spoiler && op->target->spoiler < op);
		if (op->target && !op->error && (op->announced || !may_be_lost))
			check(op->announced == !!(op->flags & FI_REMOTE_CQ_DATA));
	}
	for (size_t node = 0; node < NODES; node++)
		check_refusals(node);
	for (const struct target *target = targets; target < targets + target_count; target++)
		check(target->spoiler || buffer_holds(&target->memory, target->shadow, TARGET_LEN));
}

void close_targets(void)
{
	for (struct target *target = targets; target < targets + target_count; target++) {
		close_target(target);
		free(target->shadow);
	}
	target_count = 0;
	memset(current, 0, sizeof(current));
}
