/* SPDX-License-Identifier: BSD-2-Clause */
/* Rings over tcp;ofi_rxm: who gets one, and that one changes nothing but the speed. */
#include "harness/harness.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define TAG 1
#define KEY 1
#define RECEIVER 1
/* More than a ring holds, and than a sender needs to be lent one. */
#define BULK (4 * MIB)
#define CHUNK (256 * KIB)
#define FD_MAX 256

static struct node *open_with_rings(struct node_opts opts)
{
	if (!strstr(job.provider, "tcp") || job.shm || fi_version() >= FI_VERSION(1, 18))
		skip_case("only the tcp of libfabric 1.17 needs rings");
	return node_open(&opts);
}

static void transfer(struct node *node, int sender, size_t len, uint32_t seed)
{
	if (job.rank == sender)
		AWAIT(start_send(node, RECEIVER, len, TAG, seed));
	else if (job.rank == RECEIVER)
		finish_recv(start_recv(node, len, TAG), len, seed);
}

/* The terms come no later than the answer to the second message. */
static void earn_ring(struct node *node, int sender)
{
	transfer(node, sender, BULK, NOISE);
	transfer(node, sender, LARGE, NOISE);
	barrier();
}

/* Only a send that goes into a ring can complete while the receiver makes no call. */
static void check_ring(struct node *node, int sender, bool is_lent)
{
	uint8_t *buf;

	if (job.rank == RECEIVER) {
		notify(sender);
		await_notice_stalled(sender);
		transfer(node, sender, MEDIUM, NOISE);
	} else if (job.rank == sender) {
		await_notice(RECEIVER);
		buf = start_send(node, RECEIVER, MEDIUM, TAG, NOISE);
		if (is_lent)
			PROGRESS_UNTIL(completed(buf));
		else
			progress_for(0.05);
		CHECK_EQ(completed(buf), is_lent);
		notify(RECEIVER);
		AWAIT(buf);
	}
	barrier();
}

static void only_a_busy_sender_gets_one(void)
{
	struct node *node = open_with_rings((struct node_opts){ 0 });

	transfer(node, 0, LARGE, NOISE);
	check_ring(node, 0, false);
	earn_ring(node, 0);
	check_ring(node, 0, true);
}

static void checksummed_sender_gets_none(void)
{
	struct node *node;

	setting("CHECKSUM", job.rank == RECEIVER ? "0" : "1");
	node = open_with_rings((struct node_opts){ 0 });
	earn_ring(node, 0);
	check_ring(node, 0, false);
}

static void last_ring_passes_on_when_its_borrower_closes(void)
{
	struct node *node;

	setting("MAX_MEMORY", "8M");
	node = open_with_rings((struct node_opts){ 0 });
	earn_ring(node, 0);
	earn_ring(node, 2);
	check_ring(node, 0, true);
	check_ring(node, 2, false);
	if (job.rank == 0)
		node_close(node);
	barrier();
	earn_ring(node, 2);
	check_ring(node, 2, true);
	transfer(node, 2, BULK, MIXED);
}

static size_t length_of(uint32_t i)
{
	return i % 3 ? 16 * KIB - 200 + (size_t)i * 7919 % (CHUNK + 64 * KIB) : SMALL;
}

/* Each write overfills the ring, so the packets behind it take all three ways. */
static void order_holds_while_it_wraps_and_overflows(void)
{
	enum {
		ROUNDS = 4,
		COUNT = 48
	};
	struct node *node = open_with_rings((struct node_opts){ .caps = ALL_CAPS });
	uint8_t *region = region_new(node, BULK, REMOTE_ACCESS, KEY), *bufs[COUNT + 1];

	earn_ring(node, 0);
	for (uint32_t first = 0; first < ROUNDS * COUNT; first += COUNT) {
		if (job.rank == 0) {
			bufs[COUNT] = data_new(BULK, NOISE | first);
			await_notice(RECEIVER);
			post_write(node, bufs[COUNT], BULK, 0, KEY, FI_DELIVERY_COMPLETE);
			progress_for(0.02);
			notify(RECEIVER);
			for (uint32_t i = 0; i < COUNT; i++)
				bufs[i] = start_send(node, RECEIVER, length_of(first + i), TAG,
						     MIXED | (first + i));
			for (uint32_t i = 0; i <= COUNT; i++)
				AWAIT(bufs[i]);
		} else {
			notify(0);
			await_notice_stalled(0);
			for (uint32_t i = first; i < first + COUNT; i++)
				transfer(node, 0, length_of(i), MIXED | i);
		}
		barrier();
		if (job.rank == RECEIVER)
			VERIFY(region, BULK, NOISE | first);
	}
	earn_ring(node, 0);
	check_ring(node, 0, true);
}

static void sender_may_reinsert_the_address(void)
{
	struct node *node = open_with_rings((struct node_opts){ 0 });

	earn_ring(node, 0);
	if (job.rank == 0) {
		OK(fi_av_remove(node->av, &node->other, 1, 0));
		node_insert(node, RECEIVER);
	}
	earn_ring(node, 0);
	check_ring(node, 0, true);
}

/* A packet in a ring gives the provider below no completion to wake anyone for. */
static void sleeping_receiver_wakes(void)
{
	struct node *node = open_with_rings((struct node_opts){ .cq_attr.wait_obj = FI_WAIT_FD });
	struct fi_cq_tagged_entry entry;

	earn_ring(node, 0);
	for (uint32_t i = 0; i < 200; i++) {
		uint8_t *buf;

		if (job.rank == 0) {
			await_notice(RECEIVER);
			usleep(i);
			transfer(node, 0, MEDIUM, NOISE | i);
			continue;
		}
		buf = start_recv(node, MEDIUM, TAG);
		notify(0);
		CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, -1), 1);
		VERIFY(buf, MEDIUM, NOISE | i);
	}
}

static void sender_is_gone_before_the_receiver_looks(void)
{
	struct node *node = open_with_rings((struct node_opts){ 0 });

	earn_ring(node, 0);
	if (job.rank == 0) {
		await_notice(RECEIVER);
		for (uint32_t i = 0; i < 4; i++)
			transfer(node, 0, MEDIUM, NOISE | i);
		node_close(node);
		notify(RECEIVER);
		return;
	}
	notify(0);
	await_notice_stalled(0);
	progress_for(0.02);
	for (uint32_t i = 0; i < 4; i++)
		transfer(node, 0, MEDIUM, NOISE | i);
}

/* Returns on the receiver with part of a chunk read, and on the sender with the rest unsent. */
static struct node *stop_half_way(void)
{
	struct node *node = open_with_rings((struct node_opts){ 0 });
	int size = 16 * KIB;
	uint8_t *buf;

	earn_ring(node, 0);
	for (int fd = 0; fd < FD_MAX; fd++) {
		setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
	}
	if (job.rank == 0) {
		await_notice(RECEIVER);
		start_send(node, RECEIVER, CHUNK, TAG, NOISE);
		notify(RECEIVER);
		await_notice_stalled(RECEIVER);
	} else {
		notify(0);
		await_notice_stalled(0);
		buf = start_recv(node, CHUNK, TAG);
		progress_for(0.05);
		CHECK(!completed(buf) && untouched(buf, CHUNK));
		OK(fi_cancel(&node->ep->fid, buf));
		AWAIT_ERR(buf, FI_ECANCELED);
	}
	return node;
}

static void half_a_packet_from_a_killed_sender_is_dropped(void)
{
	struct node *node = stop_half_way();
	struct fi_context context;

	if (job.rank == 0)
		raise(SIGKILL);
	notify(0);
	progress_for(0.3);
	post_probe(node, TAG, FI_PEEK, &context);
	AWAIT_ERR(&context, FI_ENOMSG);
}

static void receiver_closes_on_half_a_packet(void)
{
	struct node *node = stop_half_way();

	if (job.rank == 0)
		exit(EXIT_SUCCESS);
	node_close(node);
	notify(0);
}

static const struct test_case cases[] = {
	CASE(only_a_busy_sender_gets_one),
	CASE(only_a_busy_sender_gets_one, .codec = "none"),
	CASE(checksummed_sender_gets_none),
	CASE(last_ring_passes_on_when_its_borrower_closes, .ranks = 3),
	CASE(order_holds_while_it_wraps_and_overflows),
	CASE(order_holds_while_it_wraps_and_overflows, .codec = "auto"),
	CASE(sender_may_reinsert_the_address),
	CASE(sleeping_receiver_wakes),
	CASE(sender_is_gone_before_the_receiver_looks),
	CASE(half_a_packet_from_a_killed_sender_is_dropped, .killed = 1 << 0),
	CASE(receiver_closes_on_half_a_packet),
};

TEST_MAIN(cases)
