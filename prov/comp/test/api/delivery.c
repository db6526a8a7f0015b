/* SPDX-License-Identifier: BSD-2-Clause */
/* A send that has completed arrives, whether its sender then computes or closes. */
#include "harness/harness.h"

#include <unistd.h>

#define TAG 1
#define OPEN_TAG 2

enum {
	SENDERS = 12,
	EACH = 800,
	BURST = 3000
};

/* Message i of a run is the data that begins i words into one stream. */
static void send_run(struct node *node, uint8_t *stream, size_t len, size_t count, uint64_t tag,
		     void *context)
{
	for (size_t i = 0; i < count; i++)
		POST(fi_tsend(node->ep, stream + 8 * i, len, NULL, node->other, tag, context));
}

static void receive_run(struct node *node, size_t len, size_t first, size_t end, uint64_t tag)
{
	uint8_t *in = buf_new(len);

	for (size_t i = first; i < end; i++) {
		POST(fi_trecv(node->ep, in, len, NULL, FI_ADDR_UNSPEC, tag, 0, in));
		CHECK_EQ(AWAIT(in).len, len);
		verify(in, len, NOISE, 8 * i);
	}
}

static void send_early(const struct crowd *crowd)
{
	uint8_t *stream = data_new(64 * KIB, NOISE);
	size_t done[SENDERS] = { 0 }, total;

	await_notice(0);
	for (size_t i = 0; i < SENDERS; i++) {
		send_run(crowd->members[i], stream, 64 * KIB, 1, SENDERS + i, stream);
		send_run(crowd->members[i], stream, 4 * KIB, EACH, i, &done[i]);
	}
	total = done[0] = settle(&done[0]);
	for (size_t i = 1; i < SENDERS; i++) {
		for (; completed(&done[i]); done[i]++, total++)
			AWAIT(&done[i]);
	}
	CHECK(total >= SENDERS);
	oob_send(0, done, sizeof(done));
	await_notice_stalled(0);
	for (size_t i = 0; i < SENDERS; i++) {
		AWAIT(stream);
		for (; done[i] < EACH; done[i]++)
			AWAIT(&done[i]);
	}
}

/* The two sides never run at once until all that completed has arrived. The argument is in MiB. */
static void early_senders_lose_nothing(void)
{
	struct crowd crowd = { 0 };
	size_t done[SENDERS];
	struct node *node;

	if (job.arg == 4)
		setting("MAX_MEMORY", "4M");
	node = NODE();
	crowd_grow(&crowd, node, SENDERS);
	if (job.rank == 1) {
		send_early(&crowd);
		return;
	}
	notify(1);
	while (!notice_pending(1))
		usleep(1000);
	oob_recv(1, done, sizeof(done));
	for (size_t i = 0; i < SENDERS; i++)
		receive_run(node, 4 * KIB, 0, done[i], i);
	notify(1);
	for (size_t i = 0; i < SENDERS; i++) {
		receive_run(node, 64 * KIB, 0, 1, SENDERS + i);
		receive_run(node, 4 * KIB, done[i], EACH, i);
	}
}

static void small_send_passes_an_open_one(void)
{
	struct node *node = NODE();
	uint8_t *large;

	ring_exchange(node, SMALL);
	if (job.rank == 0) {
		large = start_send(node, 1, job.arg, OPEN_TAG, MIXED);
		AWAIT(start_send(node, 1, SMALL, TAG, 1));
		await_notice_stalled(1);
		AWAIT(large);
		return;
	}
	finish_recv(start_recv(node, SMALL, TAG), SMALL, 1);
	notify(0);
	finish_recv(start_recv(node, job.arg, OPEN_TAG), job.arg, MIXED);
}

/* The receiver starts late, so that the longer bursts fill the socket. */
static void burst(bool inject)
{
	uint8_t *stream = data_new(8 * BURST + job.arg, NOISE);
	struct node *node = NODE();

	ring_exchange(node, SMALL);
	if (job.rank == 1) {
		usleep(100000);
		receive_run(node, job.arg, 0, BURST, TAG);
		notify(0);
		return;
	}
	for (size_t i = 0; i < BURST; i++) {
		if (inject) {
			POST(fi_tinject(node->ep, stream + 8 * i, job.arg, node->other, TAG));
		} else {
			post_send(node, stream + 8 * i, job.arg, TAG, 0);
			AWAIT(stream + 8 * i);
		}
	}
	await_notice_stalled(1);
}

static void end_of_a_burst_of_sends_arrives(void)
{
	burst(false);
}

static void end_of_a_burst_of_injects_arrives(void)
{
	burst(true);
}

/*
 * Injects are posted until one is refused. Over tcp, comp learns that the socket is full only from
 * those that it did not take, so 8 KiB may wait for the sender's next call. tcp holds back as much.
 */
static void injects_are_refused_when_full(void)
{
	const size_t most = 100000;
	uint8_t *stream = data_new(8 * most + job.arg, NOISE);
	struct node *node = NODE();
	size_t count = 0, held;

	/* This earns more credit than a socket has room for. */
	ring_exchange(node, 12 * MIB);
	ring_exchange(node, SMALL);
	if (job.rank == 1) {
		notify(0);
		await_notice_stalled(0);
		count = *(size_t *)job.shared;
		held = job.shm || job.test->shm ? 0 : 8 * KIB / job.arg;
		receive_run(node, job.arg, 0, count - held, TAG);
		notify(0);
		receive_run(node, job.arg, count - held, count, TAG);
		return;
	}
	await_notice(1);
	while (count < most && !fi_tinject(node->ep, stream + 8 * count, job.arg, node->other, TAG))
		count++;
	CHECK_LT(8 * KIB, count * job.arg);
	*(size_t *)job.shared = count;
	notify(1);
	await_notice_stalled(1);
}

static void close_delivers_what_completed(void)
{
	struct node *node = NODE();

	ring_exchange(node, SMALL);
	if (job.rank == 1) {
		finish_recv(start_recv(node, job.arg, TAG), job.arg, NOISE);
		return;
	}
	AWAIT(start_send(node, 1, job.arg, TAG, NOISE));
	node_close(node);
}

/* As MPICH does with a request that was freed. */
static void open_send_survives_close(void)
{
	struct node *node = NODE();

	ring_exchange(node, LARGE);
	barrier();
	if (job.rank == 1) {
		await_notice_stalled(0);
		usleep(300000);
		finish_recv(start_recv(node, job.arg, TAG), job.arg, MIXED);
		return;
	}
	start_send(node, 1, job.arg, TAG, MIXED);
	notify(1);
	node_close(node);
}

static const struct test_case cases[] = {
	AUTO_ARG(early_senders_lose_nothing, 32),
	AUTO_ARG(early_senders_lose_nothing, 4),
	AUTO_ARG(early_senders_lose_nothing, 32, .shm = true),
	AUTO_ARG(small_send_passes_an_open_one, 100000),
	AUTO_ARG(small_send_passes_an_open_one, 20 * MIB),
	AUTO_ARG(small_send_passes_an_open_one, 100000, .shm = true),
	AUTO_ARG(end_of_a_burst_of_sends_arrives, 8),
	AUTO_ARG(end_of_a_burst_of_sends_arrives, 4000),
	AUTO_ARG(end_of_a_burst_of_injects_arrives, 8),
	AUTO_ARG(end_of_a_burst_of_injects_arrives, 4000),
	AUTO_ARG(end_of_a_burst_of_injects_arrives, 4000, .shm = true),
	AUTO_ARG(injects_are_refused_when_full, 1000),
	AUTO_ARG(injects_are_refused_when_full, 1000, .shm = true),
	AUTO_ARG(close_delivers_what_completed, 100),
	AUTO_ARG(close_delivers_what_completed, 6000000),
	AUTO_ARG(close_delivers_what_completed, 6000000, .shm = true),
	AUTO_ARG(open_send_survives_close, 100000),
	AUTO_ARG(open_send_survives_close, MIB),
};

TEST_MAIN(cases)
