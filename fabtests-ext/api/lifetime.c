/* SPDX-License-Identifier: BSD-2-Clause */
/* Processes that close, exit, fork, stall or die while transfers are under way. */
#include "harness/harness.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define TAG 1
#define KEY 1
#define BULK (16 * MIB)
/* How long an operation on a dead peer may take to fail. */
#define DEATH_SECONDS 20

static void sender_exits_after_completion(void)
{
	struct node *node = NODE();

	if (job.rank == 1) {
		finish_recv(start_recv(node, job.arg, TAG), job.arg, MIXED);
		return;
	}
	AWAIT(start_send(node, 1, job.arg, TAG, MIXED));
	node_close(node);
	exit(EXIT_SUCCESS);
}

/* Injects have no completion to wait for, so closing has to flush them. */
static void sender_closes_after_injecting(void)
{
	enum {
		COUNT = 500
	};
	struct node *node = NODE();
	size_t len = node->info->tx_attr->inject_size;

	for (uint32_t i = 0; i < COUNT; i++) {
		if (job.rank == 0)
			POST(fi_tinject(node->ep, data_new(len, i), len, node->other, TAG));
		else
			finish_recv(start_recv(node, len, TAG), len, i);
	}
	if (job.rank == 0)
		node_close(node);
}

static void sender_is_gone_before_the_receiver_looks(void)
{
	struct node *node = NODE();

	ring_exchange(node, SMALL);
	barrier();
	if (job.rank == 0) {
		AWAIT(start_send(node, 1, SMALL, TAG, 1));
		AWAIT(start_send(node, 1, MEDIUM, TAG, 2));
		node_close(node);
		notify(1);
		return;
	}
	await_notice_stalled(0);
	progress_for(0.02);
	finish_recv(start_recv(node, SMALL, TAG), SMALL, 1);
	finish_recv(start_recv(node, MEDIUM, TAG), MEDIUM, 2);
}

/* Leaves work in every state: posted, unexpected, claimed, streaming and queued. */
static struct node *open_busy(enum fi_progress mode)
{
	static struct fi_context claim;
	struct node *node = NODE(.caps = ALL_CAPS, .progress = mode);
	uint8_t *out = data_new(BULK, MIXED), *in = buf_new(BULK);

	region_new(node, BULK, REMOTE_ACCESS, KEY);
	start_recv(node, SMALL, 99);
	start_recv(node, BULK, TAG);
	post_send(node, out, LARGE, 2, 0);
	await_arrival(node, 2, FI_CLAIM, &claim);
	node->opts.own_cq = true;
	post_send(node, out, SMALL, 3, 0);
	post_send(node, out, LARGE, 3, 0);
	barrier();
	post_send(node, out, BULK, TAG, 0);
	post_write(node, out, BULK, 0, KEY, 0);
	post_read(node, in, BULK, 0, KEY, 0);
	progress_for(0);
	return node;
}

/* A build with sanitizers also finds whatever is leaked or used after it was freed. */
static void close_with_work_in_flight(void)
{
	struct node *node = open_busy(job.arg);
	double start = now();

	node_close(node);
	CHECK_LT(now() - start, 10 * job.slowdown);
	ring_exchange(NODE(), LARGE);
}

static void exit_with_work_in_flight(void)
{
	open_busy(job.arg);
	exit(EXIT_SUCCESS);
}

static void fork_during_transfers(void)
{
	struct node *node = NODE(.progress = job.arg);

	for (uint32_t way = 0; way < 3; way++) {
		uint8_t *in = start_recv(node, 4 * MIB, TAG);
		uint8_t *out = start_send(node, job.other, 4 * MIB, TAG, MIXED | way);
		int status;
		pid_t child;

		progress_for(0);
		child = fork();
		CHECK(child >= 0);
		if (!child) {
			alarm(10 * job.slowdown);
			if (way == 0)
				_exit(EXIT_SUCCESS);
			if (way == 1)
				exit(EXIT_SUCCESS);
			execlp("true", "true", NULL);
			_exit(EXIT_FAILURE);
		}
		PROGRESS_UNTIL(waitpid(child, &status, WNOHANG) == child);
		OK(status);
		finish_recv(in, 4 * MIB, MIXED | way);
		AWAIT(out);
	}
}

static void exchange_with(struct node *node, int rank)
{
	for (uint32_t i = 0; i < 4; i++) {
		size_t len = i % 2 ? SMALL : 2 * LARGE;
		uint8_t *in = start_recv(node, len, 50), *out = start_send(node, rank, len, 50, i);

		finish_recv(in, len, i);
		AWAIT(out);
	}
}

/* Rank 1 asks for more than any socket holds and then stops. Ranks 0 and 2 must not notice. */
static void stalled_receiver_blocks_nobody_else(void)
{
	enum {
		STREAMS = 8,
		SMALL_ONES = 300,
		LEN = 4 << 20
	};
	struct node *node = NODE();
	uint8_t *data = data_new(LEN, NOISE), *in[STREAMS];

	if (job.rank == 0) {
		for (int i = 0; i < STREAMS; i++)
			post_send(node, data, LEN, TAG, 0);
		flush_to_receiver(node);
		await_notice(1);
		for (int i = 0; i < SMALL_ONES; i++)
			post_send(node, data, 4 * KIB, 2, 0);
		progress_for(0.05);
		exchange_with(node, 2);
		notify(1);
		for (int i = 0; i < STREAMS + SMALL_ONES; i++)
			AWAIT(data);
	} else if (job.rank == 1) {
		flush_to_receiver(node);
		for (int i = 0; i < STREAMS; i++)
			in[i] = start_recv(node, LEN, TAG);
		progress();
		notify(0);
		await_notice_stalled(0);
		for (int i = 0; i < STREAMS; i++)
			finish_recv(in[i], LEN, NOISE);
		for (int i = 0; i < SMALL_ONES; i++)
			finish_recv(start_recv(node, 4 * KIB, 2), 4 * KIB, NOISE);
	} else {
		exchange_with(node, 0);
	}
}

/* An endpoint that closes can say so, and its peers need not wait to find out. */
static void send_to_a_peer_that_closes_fails(void)
{
	struct node *node = NODE();

	if (job.rank == 0) {
		CHECK(await_any(start_send(node, 1, LARGE, TAG, 1)).err);
	} else {
		await_arrival(node, TAG, 0, NULL);
		node_close(node);
	}
}

static void outlive_rank_1(struct node *node)
{
	uint8_t *pending[] = { NULL, NULL, data_new(BULK, NOISE), buf_new(BULK), data_new(8, 1) };
	double died;

	await_arrival(node, TAG, 0, NULL);
	notify(1);
	await_notice(1);
	pending[0] = start_recv(node, BULK, TAG);
	pending[1] = start_send(node, 1, LARGE, TAG, 1);
	post_write(node, pending[2], BULK, 0, KEY, FI_DELIVERY_COMPLETE);
	post_read(node, pending[3], BULK, 0, KEY, 0);
	post_send(node, pending[4], 8, TAG, FI_DELIVERY_COMPLETE);
	progress_for(0.02);
	notify(1);
	died = now();

	exchange_with(node, 2);
	for (size_t i = 0; i < ARRAY_SIZE(pending); i++)
		CHECK(await_any(pending[i]).err);
	CHECK_LT(now() - died, DEATH_SECONDS * job.slowdown);
	exchange_with(node, 2);
}

static void killed_peer_fails_only_its_own_operations(void)
{
	struct node *node = NODE(.caps = ALL_CAPS);

	if (job.rank == 0) {
		outlive_rank_1(node);
	} else if (job.rank == 1) {
		region_new(node, BULK, REMOTE_ACCESS, KEY);
		start_send(node, 0, BULK, TAG, MIXED);
		await_notice(0);
		notify(0);
		await_notice_stalled(0);
		raise(SIGKILL);
	} else {
		exchange_with(node, 0);
		exchange_with(node, 0);
	}
}

static const struct test_case cases[] = {
	CASE_ARG(sender_exits_after_completion, SMALL),
	CASE_ARG(sender_exits_after_completion, MEDIUM),
	CASE_ARG(sender_exits_after_completion, BULK),
	CASE_ARG(sender_exits_after_completion, BULK, .codec = "none"),
	CASE_ARG(sender_exits_after_completion, BULK, .connected = true),
	CASE(sender_closes_after_injecting),
	CASE(sender_closes_after_injecting, .connected = true),
	CASE(sender_is_gone_before_the_receiver_looks),
	CASE_ARG(close_with_work_in_flight, FI_PROGRESS_MANUAL),
	CASE_ARG(close_with_work_in_flight, FI_PROGRESS_MANUAL, .codec = "none"),
	CASE_ARG(close_with_work_in_flight, FI_PROGRESS_AUTO),
	CASE_ARG(close_with_work_in_flight, FI_PROGRESS_MANUAL, .connected = true),
	CASE_ARG(exit_with_work_in_flight, FI_PROGRESS_MANUAL),
	CASE_ARG(exit_with_work_in_flight, FI_PROGRESS_AUTO),
	CASE_ARG(fork_during_transfers, FI_PROGRESS_MANUAL),
	CASE_ARG(fork_during_transfers, FI_PROGRESS_AUTO),
	CASE(stalled_receiver_blocks_nobody_else, .ranks = 3),
	CASE(stalled_receiver_blocks_nobody_else, .ranks = 3, .codec = "none"),
	CASE(send_to_a_peer_that_closes_fails),
	CASE(killed_peer_fails_only_its_own_operations, .ranks = 3, .killed = 1 << 1,
	     .seconds = 40),
};

TEST_MAIN(cases)
