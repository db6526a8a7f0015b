/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that stall, close or die affect only the operations that involve them. */
#include "harness/harness.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define TAG 1
#define KEY 1
#define BULK (16 * MIB)
/* How long an operation on a dead peer may take to fail. */
#define DEATH_SECONDS 20
#define STALL_SECONDS 9
#define GOODBYE_SECONDS 2

/* Whether the peer has ever sent anything. */
enum {
	SILENT,
	SPOKEN
};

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
	int sent = 0;

	if (job.rank == 0) {
		for (int i = 0; i < STREAMS; i++)
			post_send(node, data, LEN, TAG, 0);
		flush_to_receiver(node);
		await_notice(1);
		/* Sends to the stalled rank may be refused until it wakes. */
		while (sent < SMALL_ONES &&
		       !fi_tsend(node->ep, data, 4 * KIB, NULL, node->other, 2, data))
			sent++;
		progress_for(0.05);
		exchange_with(node, 2);
		notify(1);
		for (; sent < SMALL_ONES; sent++)
			post_send(node, data, 4 * KIB, 2, 0);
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

/* A rank may compute for as long as it likes. Its peer's queues fill. */
static void long_stall_is_not_death(void)
{
	enum {
		COUNT = 2000,
		LEN = 4 << 10
	};
	struct node *node = NODE();
	uint8_t *data = data_new(LEN, NOISE);

	ring_exchange(node, SMALL);
	barrier();
	if (job.rank == 0) {
		uint8_t *large = start_send(node, 1, LARGE, TAG, 1);

		for (int i = 0; i < COUNT; i++)
			POST(fi_tinject(node->ep, data, LEN, node->other, 2));
		AWAIT(large);
		return;
	}
	sleep(STALL_SECONDS);
	finish_recv(start_recv(node, LARGE, TAG), LARGE, 1);
	for (int i = 0; i < COUNT; i++)
		finish_recv(start_recv(node, LEN, 2), LEN, NOISE);
}

static void send_to_a_peer_that_closes_fails(void)
{
	struct node *node = NODE();

	if (job.arg == SPOKEN)
		ring_exchange(node, SMALL);
	if (job.rank == 0) {
		uint8_t *out = start_send(node, 1, UNBUFFERED, TAG, 1);
		double closed;

		await_notice(1);
		closed = now();
		CHECK(await_any(out).err);
		CHECK_LT(now() - closed, GOODBYE_SECONDS * job.slowdown);
	} else {
		await_arrival(node, TAG, 0, NULL);
		node_close(node);
		notify(0);
	}
}

/* As when FI_PROVIDER fails to reach one host of a job. */
static void peer_without_comp_is_named(void)
{
	int capture = memfd_create("stderr", 0), saved = dup(STDERR_FILENO);
	char message[256] = "";
	struct node *node;

	if (job.rank == 1) {
		job.provider = strstr(job.provider, "verbs") ? "verbs" : "tcp";
		OK(setenv("FI_PROVIDER", job.provider, 1));
	}
	node = NODE();
	if (job.rank == 1) {
		await_notice(0);
		/* The connection is refused, so this fails or never leaves. */
		node->opts.own_cq = true;
		while (!notice_pending(0)) {
			fi_tsend(node->ep, message, 8, NULL, node->other, TAG, NULL);
			fi_cq_read(node->cq, NULL, 0);
			usleep(1000);
		}
		await_notice(0);
		node_close(node);
		return;
	}
	CHECK(capture >= 0 && saved >= 0 && dup2(capture, STDERR_FILENO) >= 0);
	notify(1);
	PROGRESS_UNTIL(pread(capture, message, sizeof(message) - 1, 0) > 0);
	CHECK(dup2(saved, STDERR_FILENO) >= 0);
	CHECK(strstr(message, "does not use comp"));
	notify(1);
}

static void outlive_rank_1(struct node *node)
{
	uint8_t *pending[] = { NULL, NULL, data_new(BULK, NOISE), buf_new(BULK), data_new(8, 1) };
	double died;

	await_arrival(node, TAG, 0, NULL);
	notify(1);
	await_notice(1);
	pending[0] = start_recv(node, BULK, TAG);
	pending[1] = start_send(node, 1, UNBUFFERED, TAG, 1);
	post_write(node, pending[2], BULK, 0, KEY, FI_DELIVERY_COMPLETE);
	post_read(node, pending[3], BULK, 0, KEY, 0);
	post_send(node, pending[4], 8, TAG, FI_DELIVERY_COMPLETE);
	progress_for(0.02);
	notify(1);
	died = now();

	exchange_with(node, 2);
	/* On one node, the receiver may have read the whole message from the stalled sender. */
	if (!await_any(pending[0]).err) {
		CHECK(job.shm);
		VERIFY(pending[0], BULK, MIXED);
	}
	for (size_t i = 1; i < ARRAY_SIZE(pending); i++)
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
	CASE(stalled_receiver_blocks_nobody_else, .ranks = 3),
	CASE(stalled_receiver_blocks_nobody_else, .ranks = 3, .codec = "none"),
	CASE(long_stall_is_not_death, .seconds = 40),
	CASE_ARG(send_to_a_peer_that_closes_fails, SILENT),
	CASE_ARG(send_to_a_peer_that_closes_fails, SPOKEN),
	CASE(peer_without_comp_is_named),
	CASE(killed_peer_fails_only_its_own_operations, .ranks = 3, .killed = 1 << 1,
	     .seconds = 40),
};

TEST_MAIN(cases)
