/* SPDX-License-Identifier: BSD-2-Clause */
/* A run of the model: each operation completes once, and fails only for a reason. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPS_MAX 8192
/* An end may notice a break late, so the first exchange after one may still fail. */
#define RECOVERY_ROUNDS 2

struct op ops[OPS_MAX];
size_t op_count;
size_t alarms[NODES];
bool lenient, reckless;
size_t late_refusals[NODES];
static size_t completions;
static bool finished;
static size_t alarm_times[NODES][OPS_MAX];

struct op *op_new(size_t node, fi_addr_t peer, uint64_t flags, size_t len)
{
	check(op_count < OPS_MAX);
	ops[op_count] = (struct op){
		.node = node, .peer = peer, .flags = flags, .len = len, .posted_at = completions
	};
	return &ops[op_count++];
}

/* Mostly small, and often right at a limit of the protocol. */
size_t some_size(void)
{
	size_t edge = PICK(1, INJECT_MAX, INJECT_MAX, 64 * 1024, 256 * 1024);

	if (!below(4))
		return edge - 1 + below(3);
	return below(PICK(16, 300, INJECT_MAX, 20000, 20000, 300000, PAYLOAD_MAX));
}

uint64_t some_level(void)
{
	return PICK(0, 0, 0, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE);
}

static void announced(size_t node, const struct fi_cq_err_entry *entry)
{
	struct op *write = &ops[entry->data];

	check(entry->data < op_count && write->flags & FI_WRITE && write->peer == node);
	check(!entry->err && !write->announced && entry->len == write->len);
	write->announced = true;
}

static void completed(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	struct op *op = entry->op_context;

	if (!op) {
		if (!lenient && entry->flags & FI_REMOTE_WRITE)
			announced(node, entry);
		else if (entry->err == FI_EACCES && entry->flags == (FI_RMA | FI_WRITE))
			late_refusals[node]++;
		else /* an inject has failed, or messages were lost */
			check(lenient || (entry->err && lower->faults));
		if (entry->err && entry->flags & FI_RECV) {
			check(alarms[node] < OPS_MAX);
			alarm_times[node][alarms[node]++] = ++completions;
		}
		return;
	}
	check(op >= ops && op < ops + op_count && op->node == node && !op->done);
	op->done_at = ++completions;
	op->error = entry->err;
	if (op->flags & FI_RECV) {
		receive_completed(op, entry, source);
	} else {
		op->done = true;
		check(entry->flags == (op->flags & (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC |
						    FI_SEND | FI_READ | FI_WRITE)));
		if (op->target)
			access_completed(op);
		else
			check(!op->error || lower->faults || was_cancelled(op));
	}
	if (op->done)
		buffer_free(&op->buffer);
}

void model_begin(struct settings settings)
{
	world_open(settings);
	op_count = completions = 0;
	memset(alarms, 0, sizeof(alarms));
	memset(late_refusals, 0, sizeof(late_refusals));
	lenient = finished = false;
	world_listener = completed;
}

void model_end(void)
{
	world_wake();
	close_targets();
	/* What is open with a node fails when that closes. */
	lower->faults++;
	world_close();
	for (struct op *op = ops; op < ops + op_count; op++) {
		buffer_free(&op->buffer);
		free(op->expected);
	}
}

void model_step(void)
{
	size_t node = below(NODES), choice = below(200);

	if (nodes[node].stalled)
		nodes[node].stalled = below(20);
	else if (choice < 100)
		random_message_op(node);
	else if (choice < 130)
		random_access_op(node);
	else if (choice < 195)
		world_poll(node);
	else if (choice < 198)
		nodes[node].stalled = true;
	else
		world_wait(1);
}

/* comp learns that the provider has no room only from an inject that stays behind. */
static void check_left_behind(size_t sender, size_t receiver)
{
	size_t bytes = 0;

	for (const struct op *op = ops; op < ops + op_count; op++) {
		if (!(op->flags & FI_SEND) || op->node != sender || op->peer != receiver ||
		    !op->done || op->error || (op->taker && op->taken_offset != SIZE_MAX))
			continue;
		if (op->taker && op->taker->done)
			continue;
		check(op->injected && (over_verbs ? lower->refuse : lower->window != SIZE_MAX));
		check(bytes <= INJECT_MAX);
		bytes += op->len;
	}
}

void model_check_arrival(size_t sender)
{
	const struct op *end = ops + op_count;

	world_wake();
	world_poll(sender);
	nodes[sender].stalled = true;
	for (const struct op *op = ops; op < end; op++) {
		if (op->flags & FI_SEND && op->node == sender && op->peer != sender && !op->taker)
			post_receive(op->peer, sender, op->flags & (FI_MSG | FI_TAGGED), 0, ~0ULL,
				     some_size());
	}
	for (struct op *op = ops; op < end; op++) {
		if (op->node != sender)
			post_claim(op);
	}
	world_settle();
	check(nodes[sender].stalled);
	for (size_t receiver = 0; receiver < NODES; receiver++) {
		if (receiver != sender)
			check_left_behind(sender, receiver);
	}
}

static void check_all_done(void)
{
	for (struct op *op = ops; op < ops + op_count; op++) {
		if (!op->done)
			fprintf(stderr, "open: %td on node %zu with %zd, %zu bytes, %s\n", op - ops,
				op->node, (ssize_t)op->peer, op->len,
				fi_tostr(&op->flags, FI_TYPE_CAPS));
	}
	for (struct op *op = ops; op < ops + op_count; op++)
		check(op->done);
}

/* Keeps a receive for anything posted on each node, until no more messages come. */
static void sweep(struct op *sweepers[NODES][2])
{
	for (bool again = true; again; world_settle()) {
		again = false;
		for (size_t i = 0; i < 2 * NODES; i++) {
			struct op **op = &sweepers[i / 2][i % 2];

			while (!*op || (*op)->done_at || (*op)->found) {
				*op = post_receive(i / 2, FI_ADDR_UNSPEC,
						   i % 2 ? FI_TAGGED : FI_MSG, 0, ~0ULL,
						   some_size());
				world_settle();
				again = true;
			}
		}
	}
}

static void check_counters(void)
{
	for (size_t node = 0; node < NODES; node++) {
		size_t posted = late_refusals[node];

		for (struct op *op = ops; op < ops + op_count; op++)
			posted += op->node == node && !(op->flags & FI_RECV);
		check(fi_cntr_read(nodes[node].cntr) + fi_cntr_readerr(nodes[node].cntr) == posted);
	}
}

void model_finish(void)
{
	struct op *sweepers[NODES][2] = { 0 };

	lower->sever = lower->damage = lower->fail_pin = 0;
	world_wake();
	for (struct op *op = ops; op < ops + op_count; op++)
		post_claim(op);
	sweep(sweepers);
	for (struct op *op = ops; op < ops + op_count; op++) {
		if (!op->done && op->flags & FI_RECV)
			check(!fi_cancel(&nodes[op->node].ep->fid, op));
	}
	world_settle();
	if (lenient)
		return;
	finished = true;
	check_all_done();
	check_counters();
	check_matching();
	check_targets();
}

/* The receiver is told after the send, and before any later message of that sender completes. */
static void check_loss_was_told(const struct op *lost, const struct op *end)
{
	const size_t *times = alarm_times[lost->peer];
	size_t i = 0;

	while (i < alarms[lost->peer] && times[i] <= lost->posted_at)
		i++;
	check(i < alarms[lost->peer]);
	for (const struct op *later = lost; later < end; later++) {
		if (later->taker && later->node == lost->node && later->peer == lost->peer)
			check(later->taken_at > times[i]);
	}
}

void model_check_recovery(void)
{
	const struct op *end = ops + op_count;

	for (size_t round = 1; round <= RECOVERY_ROUNDS; round++) {
		struct op *first = ops + op_count;

		for (size_t i = 0; i < NODES * NODES; i++) {
			post_receive(i % NODES, i / NODES, FI_TAGGED, round, 0, 300000);
			post_send(i / NODES, i % NODES, FI_TAGGED | FI_DELIVERY_COMPLETE, round,
				  below(300000));
		}
		world_settle();
		for (struct op *op = first; op < ops + op_count; op++)
			check(round < RECOVERY_ROUNDS || (op->done && !op->error));
	}
	for (const struct op *op = ops; op < end && finished; op++) {
		if (op->flags & FI_SEND && !op->error && !op->taker && !op->injected)
			check_loss_was_told(op, end);
	}
}
