/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that stall, close, die and come back, and connections that cross or break. */
#include <rdma/fi_tagged.h>

#include "model.h"
#include "puppet.h"
#include "trials.h"

/* More than the first credit of an endpoint with 4M. */
#define LARGE (600 * KIB)
#define CROWD_PORT 1000

static const struct settings tight = { .max_memory = "4M" };
static const struct settings raw = { "none", "256k", "32M", .checksum = "0" };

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
	const size_t count = 300;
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

/* Both post before either polls, and one connection must remain, with each side's order kept. */
static void crossed_requests(void)
{
	world_disturb();
	model_begin((struct settings){ 0 });
	for (size_t i = 0; i < 8; i++)
		post_send(i % 2, !(i % 2), FI_TAGGED, 1, some_size());
	world_settle();
	check(lower->connections == 2);
	model_finish();
	model_end();
}

/* What was open with a dead peer fails, even if another endpoint has taken over its address. */
static void killed_peer(void)
{
	bool revived = below(2);
	struct op *sends[3], *recv;

	world_disturb();
	model_begin(tight);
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
	if (below(2))
		world_settle();
	recv = post_receive(0, 1, FI_TAGGED, 1, 0, PAYLOAD_MAX);
	world_settle();
	check(sends[0]->error == FI_ECONNRESET && sends[2]->error == FI_ECONNRESET);
	check(recv->error == FI_ECONNRESET && !sends[1]->done);
	recv = post_receive(2, 0, FI_TAGGED, 1, 0, PAYLOAD_MAX);
	world_settle();
	check(succeeded(sends[1]) && succeeded(recv));
	if (!revived)
		world_revive(1);
	model_check_recovery();
	check(!alarms[0] && !alarms[1] && !alarms[2]);
	model_end();
}

static void closed_peer(void)
{
	struct op *send;

	model_begin(tight);
	send = post_send(0, 1, FI_TAGGED, 1, LARGE);
	world_settle();
	world_close_node(1);
	lower->faults++;
	world_settle();
	check(send->error == FI_ECONNRESET);

	send = post_send(0, 1, FI_TAGGED, 1, 8);
	world_settle();
	check(send->error == FI_ECONNREFUSED && !alarms[0]);
	model_end();
}

/* Nothing is open, so only the next connection can tell this from a peer that has closed. */
static void idle_connection_breaks(void)
{
	size_t first = below(2);

	world_disturb();
	model_begin(raw);
	check_transfer(0, 1);
	lower_sever(PORT_OF(0));
	nodes[!first].stalled = below(2);
	world_settle();
	post_send(first, !first, FI_TAGGED, 1, 8);
	world_settle();
	world_wake();
	world_settle();
	check(alarms[0] && alarms[1] && !alarms[2]);
	model_end();
}

/* Either side stops for a day: while connecting, under back-pressure, or within a message. */
static void no_timer_ends_a_connection(void)
{
	world_disturb();
	model_begin((struct settings){ 0 });
	if (below(2))
		check_transfer(0, 1);
	for (size_t i = 0; i < 6; i++) {
		post_receive(1, 0, FI_TAGGED, 1, 0, PAYLOAD_MAX);
		post_send(0, 1, FI_TAGGED | some_level(), 1, i % 2 ? PAYLOAD_MAX : 8);
	}
	for (size_t i = 0; i < 6; i++) {
		nodes[below(2)].stalled = true;
		for (size_t hour = 0; hour < 24; hour++)
			world_wait(3600);
		world_wake();
	}
	world_settle();
	for (const struct op *op = ops; op < ops + op_count; op++)
		check(succeeded(op));
	model_end();
}

/* The receiver is slow, and may answer an open send after its sender has gone. */
static void close_delivers_what_completed(void)
{
	struct op *first, *end;

	world_disturb();
	lower->holds_back = true;
	model_begin((struct settings){ 0 });
	check_transfer(0, 1);
	nodes[1].stalled = true;
	first = ops + op_count;
	for (size_t tag = 0; tag < 24; tag++) {
		post_send(0, 1, FI_TAGGED | (below(12) ? 0 : FI_MATCH_COMPLETE), tag,
			  below(PICK(100, 4000, 4000, 100000)));
		world_poll(0);
	}
	world_settle();
	end = ops + op_count;
	for (const struct op *send = first; send < end; send++)
		post_receive(1, 0, FI_TAGGED, send->tag, 0, send->len);
	lower->faults++;
	world_wake();
	world_close_node(0);
	world_settle();
	check(succeeded(first) || first->flags & FI_MATCH_COMPLETE || first->len > INJECT_MAX ||
	      lower->window < 64 * KIB);
	for (const struct op *send = first; send < end; send++)
		check(!succeeded(send) || (send->taker && succeeded(send->taker)));
	model_end();
}

/* tcp has reported them all sent, though the socket has taken less than half. */
static void close_pushes_out_what_tcp_holds_back(void)
{
	const size_t count = 7;

	lower->window = 3000;
	lower->holds_back = true;
	model_begin(raw);
	check_transfer(0, 1);
	nodes[1].stalled = true;
	for (size_t i = 0; i < count; i++) {
		struct op *send = post_send(0, 1, FI_TAGGED, 1, 1000);

		world_settle();
		check(succeeded(send));
	}
	world_wake();
	world_close_node(0);
	world_settle();
	for (size_t i = 0; i < count; i++) {
		struct op *recv = post_receive(1, 0, FI_TAGGED, 1, 0, 1000);

		world_settle();
		check(succeeded(recv));
	}
	model_end();
}

static void check_others_work(void)
{
	struct op *first = ops + op_count;

	check_transfer(0, 1);
	check_transfer(1, 0);
	for (size_t i = 0; i < 12; i++)
		random_access_op(below(2));
	world_settle();
	for (struct op *op = first; op < ops + op_count; op++)
		check(op->done);
}

/* Node 0 sends to many peers that never take a packet, far past its memory. */
static void stalled_crowd_blocks_nobody(void)
{
	size_t len = PICK(INJECT_MAX, 200 * KIB);

	lower->window = 3000;
	model_begin(
		(struct settings){ below(2) ? "pack" : "auto", "256k", "4M", .checksum = NULL });
	puppet_open((struct puppet){ .port = CROWD_PORT, .deaf = true });
	/* The crowd's sends have no operation in the model. */
	for (size_t i = 0; i < 60; i++) {
		fi_addr_t peer = puppet_alias(i);

		for (size_t n = 0; n < 600 * KIB / len; n++) {
			struct iovec iov = { (void *)some_payload(), len };

			check(!fi_sendmsg(nodes[0].ep,
					  &(struct fi_msg){ &iov, NULL, 1, peer, NULL, 0 },
					  FI_TRANSMIT_COMPLETE));
		}
	}
	world_settle();
	check(link_count == 60);
	check_others_work();
	model_end();
}

/* Each peer stops in the middle of a large packet. */
static void stalled_senders_block_nobody(void)
{
	/* A body of 200,000 bytes, and DATA for no operation. */
	static const uint8_t start[48] = { 0x40, 0x0d, 0x03, [8] = 0x05, [32] = 0x40, 0x0d, 0x03 };

	model_begin(tight);
	puppet_open((struct puppet){ .port = CROWD_PORT });
	for (size_t i = 0; i < 60; i++)
		puppet_send(puppet_connect(NULL, 0), start, sizeof(start));
	check_others_work();
	for (size_t i = 0; i < link_count; i++)
		check(!links[i].ended);
	model_end();
}

/* Each poll of tcp is a system call. A caller that comes seldom must still hear a first peer. */
static void endpoint_with_no_peer_polls_nothing(void)
{
	struct op *recv;

	model_begin(raw);
	for (size_t i = 0; i < 1000; i++)
		world_poll(1);
	check(!lower->polls);
	recv = post_receive(1, FI_ADDR_UNSPEC, FI_TAGGED, 1, 0, 8);
	post_send(0, 1, FI_TAGGED, 1, 8);
	for (int i = 0; i < 4; i++) {
		world_poll(0);
		world_skip(1);
		world_poll(1);
	}
	check(succeeded(recv));
	model_end();
}

static const struct CMUnitTest trials[] = {
	TRIAL(last_tag_first, 1),
	TRIAL(crossed_requests, 12),
	TRIAL(killed_peer, 12),
	TRIAL(closed_peer, 1),
	TRIAL(idle_connection_breaks, 12),
	TRIAL(no_timer_ends_a_connection, 8),
	TRIAL(close_delivers_what_completed, 24),
	TRIAL_OVER("tcp", close_pushes_out_what_tcp_holds_back, 1),
	TRIAL(stalled_crowd_blocks_nobody, 4),
	TRIAL_OVER("tcp", stalled_senders_block_nobody, 1),
	TRIAL(endpoint_with_no_peer_polls_nothing, 1),
};

TRIALS_MAIN(trials)
