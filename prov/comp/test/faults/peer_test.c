/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that stall, close, die and come back, under each habit of the providers below. */
#include <netinet/in.h>
#include <rdma/fi_tagged.h>
#include <unistd.h>

#include "model.h"
#include "trials.h"

#define KIB ((size_t)1024)
#define FETCH_SIZE (16 * KIB)
#define LARGE (600 * KIB)
#define MIB (KIB * KIB)
/* Longer than all of comp's timeouts in a row. */
#define LONG_SECONDS 60

static const struct settings packing = {
	.codec = "pack", .chunk_size = "256k", .max_memory = "4M", .checksum = "0"
};
static const struct settings raw = {
	.codec = "none", .chunk_size = "256k", .max_memory = "32M", .checksum = "0"
};

static bool succeeded(const struct op *op)
{
	return op->done && !op->error;
}

static void check_transfer(size_t from, size_t to)
{
	struct op *recv = post_receive(to, from, FI_TAGGED, 99, 0, LARGE);
	struct op *send = post_send(from, to, FI_TAGGED, 99, LARGE);

	world_settle();
	check(succeeded(send) && succeeded(recv));
}

/* Messages that wait for their receives must not keep a later one from being sent. */
static void last_tag_first(void)
{
	const size_t count = 600;
	struct op *last;

	model_begin(raw);
	for (size_t tag = 1; tag <= count; tag++) {
		post_send(0, 1, FI_TAGGED, tag, 300 * KIB);
		world_poll(0);
	}
	last = post_receive(1, 0, FI_TAGGED, count, 0, LARGE);
	world_settle();
	check(succeeded(last));
	model_end();
}

/* What was open with a dead peer fails, even if another endpoint has taken over its address. */
static void killed_peer(void)
{
	bool revived = below(2);
	struct op *sends[3], *recv;

	world_disturb();
	lower->refuses_dead = below(2);
	model_begin((struct settings){ 0 });
	sends[0] = post_send(0, 1, FI_TAGGED, 1, PAYLOAD_MAX);
	sends[1] = post_send(0, 2, FI_TAGGED, 1, PAYLOAD_MAX);
	post_send(1, 0, FI_TAGGED, 1, PAYLOAD_MAX);
	world_settle();
	nodes[1].stalled = true;
	sends[2] = post_send(0, 1, FI_TAGGED, 2, PAYLOAD_MAX);
	world_settle();
	world_kill(1);
	if (revived)
		world_revive(1);
	recv = post_receive(0, 1, FI_TAGGED, 1, 0, PAYLOAD_MAX);
	world_wait(LONG_SECONDS);
	check(sends[0]->error && sends[2]->error && recv->error && !sends[1]->done);
	recv = post_receive(2, 0, FI_TAGGED, 1, 0, PAYLOAD_MAX);
	world_settle();
	check(succeeded(sends[1]) && succeeded(recv));
	if (!revived)
		world_revive(1);
	model_check_recovery();
	model_end();
}

/* The grant would be the first packet to that peer. */
static void sender_dies_before_the_match(void)
{
	struct op *recv;

	lower->refuses_dead = true;
	model_begin(packing);
	post_send(1, 0, FI_TAGGED, 1, LARGE);
	world_settle();
	world_kill(1);
	recv = post_receive(0, 1, FI_TAGGED, 1, 0, LARGE);
	world_wait(LONG_SECONDS);
	check(recv->error == FI_ECONNRESET);
	model_end();
}

static void goodbye_from_a_silent_peer(void)
{
	struct op *send;

	lower->refuses_dead = true;
	model_begin(packing);
	send = post_send(0, 1, FI_TAGGED, 1, LARGE);
	world_settle();
	world_close_node(1);
	lower->faults++;
	world_settle();
	check(send->error == FI_ECONNRESET);

	send = post_send(0, 1, FI_TAGGED, 1, LARGE);
	world_wait(LONG_SECONDS);
	check(send->error == FI_ECONNRESET);
	model_end();
}

static void check_survives_stall(size_t stalled, size_t waiting)
{
	struct op *send = post_send(0, waiting, FI_TAGGED, 1, LARGE), *recv;

	world_wait(LONG_SECONDS);
	nodes[stalled].stalled = false;
	recv = post_receive(waiting, 0, FI_TAGGED, 1, 0, LARGE);
	world_settle();
	check(succeeded(send) && succeeded(recv));
}

/* Pings alone use up the window. */
static void flow_control_is_not_death(void)
{
	lower->window = 8;
	model_begin(packing);
	check_transfer(0, 1);
	nodes[1].stalled = true;
	check_survives_stall(1, 1);
	model_end();
}

/* On waking, the peer sees a minute of pings before the large packet that came first. */
static void piled_up_pings_are_not_a_loss(void)
{
	lower->fetch_size = FETCH_SIZE;
	model_begin(raw);
	check_transfer(0, 1);
	nodes[1].stalled = true;
	check_survives_stall(1, 1);
	model_end();
}

static void full_queue_is_not_death(void)
{
	lower->queue_size = 4;
	lower->fetch_size = FETCH_SIZE;
	model_begin(raw);
	check_transfer(0, 1);
	check_transfer(0, 2);
	nodes[2].stalled = true;
	for (size_t i = 0; i < lower->queue_size; i++)
		post_send(0, 2, FI_TAGGED, 2, 2 * FETCH_SIZE);
	check_survives_stall(2, 1);
	model_end();
}

static void ignore_packet(const void *packet, size_t len)
{
}

/* Node 0 sends to so many peers that never take a packet, until the provider refuses. */
static void send_to_stalled_crowd(size_t peers, size_t messages, size_t len)
{
	lower->sink = ignore_packet;
	for (size_t i = 0; i < peers; i++) {
		struct sockaddr_in name = { .sin_family = AF_INET,
					    .sin_port = htons(1000 + i),
					    .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
		const uint8_t *bytes = some_payload();
		fi_addr_t peer;

		check(fi_av_insert(nodes[0].av, &name, 1, &peer, 0, NULL) == 1);
		for (size_t n = 0; n < messages; n++) {
			ssize_t ret = fi_tsend(nodes[0].ep, bytes, len, NULL, peer, 1, NULL);

			check(!ret || (n && ret == -FI_EAGAIN));
		}
	}
	world_settle();
	world_wait(1);
}

/* All that an endpoint sends from is registered here, and it may take half of 32M. */
static void check_crowd_blocks_nobody(const char *codec, size_t peers, size_t messages, size_t len)
{
	size_t idle;

	lower->fetch_size = KIB;
	lower->queue_size = SIZE_MAX;
	lower->needs_registration = true;
	model_begin((struct settings){ codec, "256k", "32M", .checksum = NULL });
	idle = lower->registered;
	send_to_stalled_crowd(peers, messages, len);
	check(lower->registered - idle <= 16 * MIB);

	check_transfer(0, 1);
	for (size_t i = 0; i < 12; i++)
		random_access_op(below(2));
	world_settle();
	for (struct op *op = ops; op < ops + op_count; op++)
		check(op->done);
	model_end();
}

static void stalled_crowd_with_large_messages(void)
{
	check_crowd_blocks_nobody(below(2) ? "pack" : "auto", 200, 2, 200 * KIB);
}

static void stalled_crowd_with_small_messages(void)
{
	check_crowd_blocks_nobody("pack", 100, 300, INJECT_MAX);
}

/* Each death strands a few chunks, and together they are more than the pool holds. */
static void dead_peers_give_their_buffers_back(void)
{
	lower->fetch_size = FETCH_SIZE;
	lower->refuses_dead = below(2);
	lower->needs_registration = true;
	model_begin(packing);
	for (size_t round = 0; round < 8; round++) {
		struct op *first;

		model_check_recovery();
		nodes[1].stalled = true;
		first = ops + op_count;
		for (size_t i = 0; i < 8; i++)
			post_send(0, 1, FI_TAGGED, 1000, 200 * KIB);
		world_settle();
		world_kill(1);
		world_wait(LONG_SECONDS);
		for (struct op *op = first; op < ops + op_count; op++)
			check(op->done);
		check_transfer(0, 2);
		world_revive(1);
	}
	model_end();
}

/* Returns how many slots node 0 then has posted. */
static size_t slots_after_messages(size_t from, size_t len)
{
	for (size_t i = 0; i < 64; i++) {
		struct op *recv = post_receive(0, from, FI_TAGGED, 1, 0, len);

		post_send(from, 0, FI_TAGGED, 1, len);
		world_settle();
		check(succeeded(recv));
	}
	return lower_posted(PORT_OF(0));
}

/* Every sender may stall in the middle of a packet, and a new one must still get through. */
static void large_packets_leave_a_slot_for_each_sender_and_one_more(void)
{
	model_begin(raw);
	check(slots_after_messages(1, 64 * KIB) == 2);
	check(slots_after_messages(2, 64 * KIB) == 3);
	check(slots_after_messages(1, 100) == 31);
	check(slots_after_messages(1, 64 * KIB) == 3);
	model_end();
}

/* Over verbs a packet that finds no slot is refused or copied. */
static void other_providers_keep_all_slots(void)
{
	model_begin(raw);
	check(slots_after_messages(1, 64 * KIB) == 31);
	model_end();
}

static size_t polls_below(size_t node, size_t polls)
{
	size_t before = lower->polls;

	while (polls--)
		world_poll(node);
	return lower->polls - before;
}

/* Each poll of tcp is a system call. A caller that comes seldom must still hear a first peer. */
static void endpoint_with_no_peer_polls_seldom(void)
{
	const size_t polls = 100000;
	struct op *recv;

	model_begin(raw);
	check(polls_below(1, polls) < polls / 10);
	recv = post_receive(1, FI_ADDR_UNSPEC, FI_TAGGED, 1, 0, 8);
	post_send(0, 1, FI_TAGGED, 1, 8);
	for (int i = 0; i < 4; i++) {
		world_poll(0);
		usleep(20000);
		world_poll(1);
	}
	check(succeeded(recv));
	check(polls_below(1, polls) >= polls);
	model_end();
}

static const struct CMUnitTest trials[] = {
	TRIAL(last_tag_first, .seeds = 1),
	TRIAL(killed_peer, .seeds = 12, .lower_name = "tcp"),
	TRIAL(sender_dies_before_the_match, .seeds = 1, .lower_name = "tcp"),
	TRIAL(goodbye_from_a_silent_peer, .seeds = 1),
	TRIAL(flow_control_is_not_death, .seeds = 1),
	TRIAL(piled_up_pings_are_not_a_loss, .seeds = 1),
	TRIAL(full_queue_is_not_death, .seeds = 1, .lower_name = "tcp"),
	TRIAL(stalled_crowd_with_large_messages, .seeds = 4),
	TRIAL(stalled_crowd_with_small_messages, .seeds = 1),
	TRIAL(dead_peers_give_their_buffers_back, .seeds = 2, .lower_name = "tcp"),
	TRIAL(large_packets_leave_a_slot_for_each_sender_and_one_more, .seeds = 1,
	      .lower_name = "tcp"),
	TRIAL(other_providers_keep_all_slots, .seeds = 1),
	TRIAL(endpoint_with_no_peer_polls_seldom, .seeds = 1, .lower_name = "tcp"),
};

TRIALS_MAIN(trials)
