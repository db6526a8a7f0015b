/* SPDX-License-Identifier: BSD-2-Clause */
/* What comp allocates as a job grows, and under floods. The provider below is not counted. */
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "peer/wire.h"
#include "puppet.h"
#include "trials.h"

#define CROWD_PORT 1000
#define ADDRESS_MAX 128
#define PEER_MAX (32 * KIB)
/* Past FI_OFI_COMP_MAX_MEMORY, each peer still gets this credit, and one packet of staging. */
#define CREDIT_FLOOR (128 * KIB)
#define PACKET_MAX (257 * KIB)
/* The record of an operation that the application has open. */
#define OP_MAX KIB
/* What is kept for the next burst: sixteen staging buffers, and over verbs some bounce buffers. */
#define SPARE_MAX (5 * MIB + (over_verbs ? 2 * MIB : 0))

static size_t completions[NODES], before;
static char sink[PAYLOAD_MAX];

static void count(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	completions[node] += !entry->err;
}

static void begin(const char *codec, const char *max_memory, bool alone)
{
	world_open((struct settings){ codec, "auto", max_memory, "0", .alone = alone });
	world_listener = count;
	memset(completions, 0, sizeof(completions));
	before = world_heap();
}

static size_t growth(void)
{
	size_t now = world_heap();

	return now - MIN(before, now);
}

static void check_figure(const char *what, size_t bytes, size_t limit)
{
	printf("# %s over %s: %zu bytes, of at most %zu\n", what, over_verbs ? "verbs" : "tcp",
	       bytes, limit);
	fflush(stdout);
	check(bytes <= limit);
}

static void unused_address(void)
{
	const size_t count = 100000;
	fi_addr_t last = 0;

	begin("none", "32M", true);
	puppet.port = CROWD_PORT;
	for (size_t i = 0; i < count; i++)
		last = puppet_alias(i);
	/* The endpoint's own table grows when it first meets one of them. */
	check(!fi_trecv(nodes[0].ep, NULL, 0, NULL, last, 0, 0, NULL));
	check_figure("an unused address", growth() / count, ADDRESS_MAX);
}

static void send_eager(struct link *link, size_t len)
{
	static struct {
		struct comp_eager eager;
		char bytes[INJECT_MAX];
	} packet = { .eager.hdr.type = COMP_PKT_EAGER };

	puppet_send_packet(link, &packet, sizeof(packet.eager) + len);
}

static void idle_peer(void)
{
	begin("pack", "32M", true);
	puppet_open((struct puppet){ .port = CROWD_PORT });
	for (size_t i = 0; i < LINKS_MAX; i++) {
		check(!fi_send(nodes[0].ep, some_payload(), 12000, NULL, puppet_alias(i), NULL));
		check(!fi_recv(nodes[0].ep, sink, sizeof(sink), NULL, FI_ADDR_UNSPEC, NULL));
	}
	world_settle();
	for (size_t i = 0; i < link_count; i++)
		send_eager(&links[i], INJECT_MAX);
	world_settle();
	check(completions[0] == 2 * (size_t)LINKS_MAX && lower->connections == completions[0]);
	check_figure("an idle peer among 1,000", growth() / LINKS_MAX, PEER_MAX);
}

/* Node 1 takes nothing until node 0 has posted it all. */
static void check_burst(size_t count, size_t len)
{
	begin("lz4", "32M", false);
	for (size_t i = 0; i < count; i++) {
		check(!fi_send(nodes[0].ep, some_payload(), len, NULL, 1, NULL));
		world_poll(0);
		world_poll(1);
	}
	world_settle();
	check(completions[0] < count);
	check_figure("both ends of a burst", growth(), 32 * MIB + count * OP_MAX);
	for (size_t i = 0; i < count; i++) {
		check(!fi_recv(nodes[1].ep, sink, len, NULL, 0, NULL));
		world_poll(0);
		world_poll(1);
	}
	world_settle();
	check(completions[0] == count && completions[1] == count);
	check_figure("both ends after it", growth(), 2 * SPARE_MAX);
}

static void burst_of_small_messages(void)
{
	check_burst(60000, 1000);
}

static void burst_of_large_messages(void)
{
	check_burst(100, PAYLOAD_MAX);
}

static size_t credits[LINKS_MAX];

static void take_hello(struct link *link, const uint8_t *data, size_t len)
{
	struct comp_hello hello;

	memcpy(&hello, data + CM_PREFIX, sizeof(hello));
	credits[link - links] = hello.credit;
}

static void take_credit(struct link *link, const uint8_t *message, size_t len)
{
	struct comp_hdr hdr;

	memcpy(&hdr, message + PACKET_PREFIX, sizeof(hdr));
	credits[link - links] += hdr.credit;
}

/* Returns whether there was any credit. */
static bool spend_all_and_ask(struct link *link, size_t len)
{
	const struct comp_hdr ask = { .type = COMP_PKT_STATUS,
				      .flags = COMP_FLAG_ASK | COMP_FLAG_STARVED };
	size_t count = credits[link - links] / (COMP_MESSAGE_COST + len);

	credits[link - links] -= count * (COMP_MESSAGE_COST + len);
	for (size_t i = 0; i < count; i++)
		send_eager(link, len);
	puppet_send_packet(link, &ask, sizeof(ask));
	world_settle();
	check(!link->ended);
	return count;
}

/* Each peer takes all the credit that it can get before the next one comes. */
static void check_flood(size_t peers, size_t len)
{
	begin("none", "8M", true);
	puppet_open(
		(struct puppet){ .port = CROWD_PORT, .greeted = take_hello, .heard = take_credit });
	for (size_t i = 0; i < peers; i++) {
		struct link *link = puppet_connect(NULL, 0);

		check(credits[i] >= CREDIT_FLOOR);
		while (spend_all_and_ask(link, len))
			;
	}
	check(growth() >= 3 * MIB);
	check_figure("unexpected messages", growth(),
		     4 * MIB + (peers - 1) * CREDIT_FLOOR + (peers + 1) * 2 * PEER_MAX);
	world_close();
}

static void unexpected_messages_are_bounded(void)
{
	check_flood(1, 0);
	check_flood(1, INJECT_MAX);
	check_flood(20, 1000);
}

/* Each peer alone would be given 2 MiB. Their deaths must then free it all. */
static void staging_is_bounded(void)
{
	const size_t peers = 30, each = 12;

	lower->window = 3000;
	begin("lz4", "8M", true);
	puppet_open((struct puppet){ .port = CROWD_PORT, .deaf = true });
	for (size_t i = 0; i < peers; i++) {
		fi_addr_t peer = puppet_alias(i);

		for (size_t n = 0; n < each; n++)
			check(!fi_send(nodes[0].ep, some_payload(), 256 * KIB, NULL, peer, NULL));
	}
	world_settle();
	check(growth() >= 4 * MIB);
	check_figure("staging for 30 stalled peers", growth(),
		     4 * MIB + peers * (PACKET_MAX + 2 * PEER_MAX + each * OP_MAX));
	lower_sever(CROWD_PORT);
	world_settle();
	check_figure("after their deaths", growth(), SPARE_MAX);
}

static const struct CMUnitTest trials[] = {
	TRIAL_OVER("tcp", unused_address, 1),	   TRIAL(idle_peer, 1),
	TRIAL(burst_of_small_messages, 1),	   TRIAL(burst_of_large_messages, 1),
	TRIAL(unexpected_messages_are_bounded, 1), TRIAL(staging_is_bounded, 1),
};

TRIALS_MAIN(trials)
