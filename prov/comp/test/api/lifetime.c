/* SPDX-License-Identifier: BSD-2-Clause */
/* Processes that close, exit or fork while transfers are under way. */
#include "harness/harness.h"

#include <sys/wait.h>
#include <unistd.h>

#define TAG 1
#define KEY 1
#define BULK (16 * MIB)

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
	post_send(node, data_new(UNBUFFERED, MIXED), UNBUFFERED, 2, 0);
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

/* The sender stops with more on its way than the sockets hold. */
static void close_while_the_sender_stalls(void)
{
	struct node *node = NODE();
	uint8_t *buf = job.rank ? NULL : data_new(4 * BULK, NOISE);

	ring_exchange(node, SMALL);
	node->opts.own_cq = true;
	if (job.rank == 0) {
		post_send(node, buf, 4 * BULK, TAG, 0);
		for (; !job.shared[0]; usleep(10000))
			progress();
		await_notice_stalled(1);
		exit(EXIT_SUCCESS);
	}
	buf = start_recv(node, 4 * BULK, TAG);
	PROGRESS_UNTIL(!untouched(buf + MIB, 64));
	job.shared[0] = 1;
	node_close(node);
	notify(0);
}

static void ends_close_together(void)
{
	for (int round = 0; round < 8; round++) {
		struct node *node = NODE();

		ring_exchange(node, SMALL);
		barrier();
		usleep(job.rank * round * 150);
		node_close(node);
	}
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
	CASE(close_while_the_sender_stalls, .codec = "none"),
	CASE(ends_close_together),
	CASE_ARG(exit_with_work_in_flight, FI_PROGRESS_MANUAL),
	CASE_ARG(exit_with_work_in_flight, FI_PROGRESS_AUTO),
	CASE_ARG(fork_during_transfers, FI_PROGRESS_MANUAL),
	CASE_ARG(fork_during_transfers, FI_PROGRESS_AUTO),
};

TEST_MAIN(cases)
