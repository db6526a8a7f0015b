/* SPDX-License-Identifier: BSD-2-Clause */
/* What is buffered for a receiver that is behind, and that no peer holds up another. */
#include "harness/harness.h"

#define TAG 1
#define BULK_TAG 2
/* The default of FI_OFI_COMP_MAX_MEMORY. */
#define MAX_MEMORY (32.0 * MIB)
#define EACH 8

/* Ranks 0 and 2 work while rank 1 makes no call. */
static void talk_past_rank_1(struct node *node)
{
	const int other = 2 - job.rank;

	for (size_t len = 8; len <= 8 * MIB; len *= 16) {
		uint8_t *in = start_recv(node, len, TAG);

		AWAIT(start_send(node, other, len, TAG, MIXED));
		finish_recv(in, len, MIXED);
	}
}

/* Some of the stalled messages have a receive, and the longer ones stop part of the way. */
static void stall_senders(size_t senders, size_t len)
{
	uint8_t *data = job.rank == 1 ? data_new(len, NOISE) : buf_new(len);
	struct node *node = NODE();
	struct crowd crowd = { 0 };

	if (job.rank == 2) {
		await_notice_stalled(0);
		talk_past_rank_1(node);
		return;
	}
	crowd_grow(&crowd, node, senders);
	if (job.rank == 1) {
		await_notice(0);
		for (size_t i = 0; i < EACH * senders; i++)
			post_send(crowd.members[i / EACH], data, len, BULK_TAG, 0);
		notify(0);
		await_notice_stalled(0);
		for (size_t i = 0; i < EACH * senders; i++)
			AWAIT(data);
		return;
	}
	for (size_t i = 0; i < EACH * senders; i++) {
		if (i == senders) {
			notify(1);
			await_notice_stalled(1);
			progress_for(0.1);
			notify(2);
			talk_past_rank_1(node);
			notify(1);
		}
		POST(fi_trecv(node->ep, data, len, NULL, FI_ADDR_UNSPEC, BULK_TAG, 0, data));
	}
	for (size_t i = 0; i < EACH * senders; i++)
		CHECK_EQ(AWAIT(data).len, len);
	VERIFY(data, len, NOISE);
}

static void stalled_senders_delay_nobody(void)
{
	stall_senders(job.arg, 64 * KIB);
}

static void senders_stalled_in_a_body_delay_nobody(void)
{
	stall_senders(job.arg, 3 * MIB);
}

static void stalled_receivers_delay_nobody(void)
{
	const size_t receivers = job.arg, each = 200, len = 4 * KIB;
	uint8_t *data = job.rank ? buf_new(len) : data_new(len, NOISE);
	struct node *node = NODE();
	struct crowd crowd = { 0 };

	if (job.rank == 2) {
		await_notice_stalled(0);
		talk_past_rank_1(node);
		return;
	}
	crowd_grow(&crowd, node, receivers);
	if (job.rank == 1) {
		notify(0);
		await_notice_stalled(0);
		for (size_t i = 0; i < each * receivers; i++) {
			POST(fi_trecv(crowd.members[i / each]->ep, data, len, NULL, FI_ADDR_UNSPEC,
				      BULK_TAG, 0, data));
		}
	} else {
		await_notice(1);
		for (size_t i = 0; i < each * receivers; i++)
			POST(fi_tsend(node->ep, data, len, NULL, crowd.addresses[i / each],
				      BULK_TAG, data));
		notify(2);
		talk_past_rank_1(node);
		notify(1);
	}
	for (size_t i = 0; i < each * receivers; i++)
		AWAIT(data);
	VERIFY(data, len, NOISE);
}

/* Sends as a blocking MPI_Send() would, a few at a time, and returns once it is held up. */
static size_t send_until_held_up(struct node *node, uint8_t *data, size_t len)
{
	const size_t window = 16;
	size_t posted = 0, done = 0;

	for (double until = now() + 10; now() < until; progress()) {
		for (; completed(data); done++) {
			AWAIT(data);
			until = now() + 0.3 * job.slowdown;
		}
		for (; posted < done + window; posted++)
			post_send(node, data, len, TAG, 0);
		/* A message costs its receiver at least a tag and two links. */
		CHECK_LT(done * (len + 24), MAX_MEMORY);
	}
	oob_send(1, &posted, sizeof(posted));
	return posted - done;
}

static void slow_consumer_holds_its_sender_up(void)
{
	const size_t len = job.arg;
	uint8_t *data = job.rank ? buf_new(len) : data_new(len, NOISE);
	struct node *node = NODE();
	double before;
	size_t count;

	ring_exchange(node, SMALL);
	before = heap_in_use();
	barrier();
	if (job.rank == 0) {
		for (count = send_until_held_up(node, data, len); count; count--)
			AWAIT(data);
		return;
	}
	oob_recv(0, &count, sizeof(count));
	CHECK_LT(MIB, heap_in_use() - before);
	CHECK_LT(heap_in_use() - before, MAX_MEMORY);
	for (; count; count--) {
		POST(fi_trecv(node->ep, data, len, NULL, FI_ADDR_UNSPEC, TAG, 0, data));
		finish_recv(data, len, NOISE);
	}
	progress_for(0.05);
	CHECK_LT(heap_in_use() - before, 2 * MIB);
}

/* The heap includes that of the provider below. The first burst is short, and fills the pools. */
static void burst_of_small_sends_leaves_little_behind(void)
{
	const size_t len = job.arg, counts[] = { 100, 8000 };
	uint8_t *data = job.rank ? buf_new(len) : data_new(len, NOISE);
	struct node *node = NODE();
	double before = 0;

	for (size_t burst = 0; burst < ARRAY_SIZE(counts); burst++) {
		before = heap_in_use();
		if (job.rank == 1)
			await_notice_stalled(0);
		for (size_t i = 0; job.rank == 0 && i < counts[burst]; i++)
			post_send(node, data, len, TAG, 0);
		if (job.rank == 0)
			notify(1);
		for (size_t i = 0; i < counts[burst]; i++) {
			if (job.rank == 1)
				POST(fi_trecv(node->ep, data, len, NULL, FI_ADDR_UNSPEC, TAG, 0,
					      data));
			AWAIT(data);
		}
		barrier();
	}
	CHECK_LT(heap_in_use() - before, MAX_MEMORY / 4);
}

static void send_before_receiving(size_t count, size_t len)
{
	struct node *node = NODE();

	for (uint32_t i = 0; i < count; i++) {
		AWAIT(start_send(node, job.other, len, TAG, NOISE + i));
		/* Like a socket's buffer, credit grows only while the receiver keeps reading. */
		if (i % 64 == 63)
			ring_exchange(node, SMALL);
	}
	barrier();
	for (uint32_t i = 0; i < count; i++)
		finish_recv(start_recv(node, len, TAG), len, NOISE + i);
}

static void both_send_before_receiving(void)
{
	send_before_receiving(1, job.arg);
}

static void many_sends_complete_unreceived(void)
{
	send_before_receiving(job.arg, 8 * KIB);
}

static const struct test_case cases[] = {
	AUTO_ARG(stalled_senders_delay_nobody, 4, .ranks = 3),
	AUTO_ARG(stalled_senders_delay_nobody, 48, .ranks = 3),
	AUTO_ARG(stalled_senders_delay_nobody, 48, .ranks = 3, .shm = true),
	AUTO_ARG(senders_stalled_in_a_body_delay_nobody, 8, .ranks = 3),
	AUTO_ARG(stalled_receivers_delay_nobody, 48, .ranks = 3),
	AUTO_ARG(slow_consumer_holds_its_sender_up, 0),
	AUTO_ARG(slow_consumer_holds_its_sender_up, 1000),
	AUTO_ARG(slow_consumer_holds_its_sender_up, 20000),
	AUTO_ARG(slow_consumer_holds_its_sender_up, 300000),
	AUTO_ARG(slow_consumer_holds_its_sender_up, 1000, .shm = true),
	AUTO_ARG(burst_of_small_sends_leaves_little_behind, 1000),
	AUTO_ARG(both_send_before_receiving, 300000),
	AUTO_ARG(both_send_before_receiving, 3 * MIB),
	AUTO_ARG(both_send_before_receiving, 300000, .shm = true),
	AUTO_ARG(many_sends_complete_unreceived, 64),
	AUTO_ARG(many_sends_complete_unreceived, 1200),
	AUTO_ARG(many_sends_complete_unreceived, 64, .shm = true),
};

TEST_MAIN(cases)
