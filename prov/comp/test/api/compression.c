/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings take effect, the statistics show it, and every bit survives. */
#include <glob.h>
#include <sched.h>

#include "harness/harness.h"

#define TAG 1
#define KEY 1

/* Moves one message from rank 0 to rank 1. */
static void transfer(struct node *node, size_t len, uint32_t seed)
{
	if (job.rank == 0)
		AWAIT(start_send(node, 1, len, TAG, seed));
	else
		finish_recv(start_recv(node, len, TAG), len, seed);
	barrier();
}

/* The statistics of one direction. */
struct flow {
	uint64_t plain;
	uint64_t wire;
	uint64_t direct;
	uint64_t by_codec;
};

static struct flow flow_of(struct node *node, bool sent, const char *name)
{
	struct fi_comp_stats stats = stats_of(node);
	const uint64_t *by_codec = sent ? stats.tx_codec_bytes : stats.rx_codec_bytes;
	struct flow flow = {
		.plain = sent ? stats.tx_plain_bytes : stats.rx_plain_bytes,
		.wire = sent ? stats.tx_wire_bytes : stats.rx_wire_bytes,
		.direct = sent ? stats.tx_direct_bytes : stats.rx_direct_bytes,
		.by_codec = by_codec[codec_number(node, name)],
	};
	uint64_t sum = 0;

	for (size_t i = 0; i < FI_COMP_MAX_CODECS; i++)
		sum += by_codec[i];
	CHECK_EQ(sum, flow.plain);
	return flow;
}

static void check_shrunk(struct flow flow, size_t len)
{
	CHECK_EQ(flow.plain, len);
	CHECK_EQ(flow.by_codec, len);
	CHECK_EQ(flow.direct, 0);
	CHECK_LT(0, flow.wire);
	CHECK_LT(flow.wire, len / 2.0);
}

static void named_codec_shrinks_messages(void)
{
	struct node *node = NODE();

	transfer(node, MEDIUM, 1);
	transfer(node, 2 * MIB, 2);
	check_shrunk(flow_of(node, job.rank == 0, job.test->codec), MEDIUM + 2 * MIB);
	CHECK_EQ(flow_of(node, job.rank != 0, job.test->codec).plain, 0);
}

static void named_codec_shrinks_rma(void)
{
	struct node *node = NODE(.caps = FI_RMA);
	uint8_t *out = data_new(2 * MIB, 1), *in = buf_new(MIB);

	region_new(node, 2 * MIB, REMOTE_ACCESS, KEY);
	barrier();
	if (job.rank == 0) {
		post_write(node, out, 2 * MIB, 0, KEY, 0);
		post_read(node, in, MIB, 0, KEY, 0);
		AWAIT(out);
		AWAIT(in);
		VERIFY(in, MIB, 1);
	}
	barrier();
	check_shrunk(flow_of(node, job.rank == 0, job.test->codec), 2 * MIB);
	check_shrunk(flow_of(node, job.rank != 0, job.test->codec), MIB);
}

static int count_threads(void)
{
	glob_t tasks;
	int count;

	OK(glob("/proc/self/task/*", 0, NULL, &tasks));
	count = (int)tasks.gl_pathc;
	globfree(&tasks);
	return count;
}

static void codec_threads_move_the_same_bytes(void)
{
	struct node *node;
	uint8_t *out = data_new(4 * MIB, 3), *in = buf_new(4 * MIB);
	int before = count_threads();
	cpu_set_t cpus;

	setting("THREADS", "3");
	node = NODE(.caps = FI_TAGGED | FI_RMA);
	OK(sched_getaffinity(0, sizeof(cpus), &cpus));
	CHECK(CPU_COUNT(&cpus) == 1 || count_threads() >= before + 3);
	region_new(node, 4 * MIB, REMOTE_ACCESS, KEY);
	transfer(node, 8 * MIB + MEDIUM, 1);
	check_shrunk(flow_of(node, job.rank == 0, job.test->codec), 8 * MIB + MEDIUM);
	barrier();
	transfer(node, 2 * LARGE, MIXED);
	if (job.rank == 0) {
		post_write(node, out, 4 * MIB, 0, KEY, 0);
		post_read(node, in, 4 * MIB, 0, KEY, 0);
		AWAIT(out);
		AWAIT(in);
		VERIFY(in, 4 * MIB, 3);
	}
	barrier();
}

/* With the link's speed pinned, the choice does not depend on this machine's. */
static void auto_follows_the_link_and_the_data(void)
{
	const size_t len = 16 * MIB;
	struct node *node;
	struct flow raw;

	setting("LINK_SPEED", job.arg ? "10T" : "100M");
	node = NODE();
	transfer(node, len, NOISE);
	transfer(node, len, 1);
	raw = flow_of(node, job.rank == 0, "none");
	if (job.arg) {
		CHECK_EQ(raw.by_codec, 2 * len);
		CHECK_LT(1.9 * len, raw.direct);
	} else {
		CHECK_LT(raw.by_codec, 1.1 * len);
		CHECK_LT(raw.wire, 1.6 * len);
	}
}

static void short_last_chunk_does_not_stop_auto(void)
{
	const size_t len = 256 * KIB + 8, count = 16;
	struct node *node;

	setting("LINK_SPEED", "100M");
	setting("CHUNK_SIZE", "256k");
	node = NODE();
	for (size_t i = 0; i < count; i++)
		transfer(node, len, 1);
	CHECK_LT(flow_of(node, job.rank == 0, "none").by_codec, len);
}

static void raw_data_is_not_copied(void)
{
	const size_t len = 8 * MIB;
	struct node *node = NODE();
	struct flow flow;

	transfer(node, len, job.arg);
	flow = flow_of(node, job.rank == 0, "none");
	CHECK_EQ(flow.plain, len);
	CHECK_EQ(flow.by_codec, len);
	CHECK_LT(0.75 * len, flow.direct);
	CHECK_LT(len, flow.wire);
	CHECK_LT(flow.wire, 1.01 * len);
}

static void noise_does_not_grow(void)
{
	struct node *node = NODE();

	transfer(node, LARGE, NOISE);
	CHECK_LT(flow_of(node, job.rank == 0, "none").wire, 1.01 * LARGE);
}

static void named_codec_resumes_after_noise(void)
{
	struct node *node = NODE();

	transfer(node, 4 * MIB, NOISE);
	transfer(node, MIB, 1);
	CHECK(flow_of(node, job.rank == 0, "pack").by_codec >= MIB);
}

static void minimum_size_is_obeyed(void)
{
	struct node *node;

	setting("MIN_SIZE", "32k");
	node = NODE();
	transfer(node, 32 * KIB - 1, 1);
	CHECK_EQ(flow_of(node, job.rank == 0, "pack").by_codec, 0);
	barrier();
	transfer(node, 32 * KIB + 1, 2);
	CHECK_EQ(flow_of(node, job.rank == 0, "pack").by_codec, 32 * KIB + 1);
}

static void ranks_with_different_settings(void)
{
	static const char *const settings[MAX_RANKS][4] = {
		{ "pack", "4k", "4k", "8M" },
		{ " ZSTD ", "256K", "0", "64m" },
		{ "none", "64k", "1M", "32M" },
		{ "Lz4", "20000", "8k", "16M" },
	};
	static const char *const codecs[MAX_RANKS] = { "pack", "zstd", "none", "lz4" };
	struct node *node;

	setting("CODEC", settings[job.rank][0]);
	setting("CHUNK_SIZE", settings[job.rank][1]);
	setting("MIN_SIZE", settings[job.rank][2]);
	setting("MAX_MEMORY", settings[job.rank][3]);
	node = NODE();
	for (int step = 1; step < job.size; step++) {
		uint8_t *in = start_recv(node, LARGE, step);
		uint8_t *out = start_send(node, (job.rank + step) % job.size, LARGE, step, step);

		finish_recv(in, LARGE, step);
		AWAIT(out);
	}
	barrier();
	for (int rank = 0; rank < job.size; rank++)
		CHECK(flow_of(node, rank == job.rank, codecs[rank]).by_codec >= MIB);
}

static void chunk_size_limits(void)
{
	struct node *node;

	setting("CHUNK_SIZE", job.arg == 4 ? "4k" : "256k");
	node = NODE();
	for (size_t chunks = 1; chunks <= 3; chunks++) {
		for (size_t len = chunks * job.arg * KIB - 1; len <= chunks * job.arg * KIB + 1;
		     len++)
			transfer(node, len, len % 2 ? NOISE : 0);
	}
	transfer(node, 2 * LARGE, MIXED);
}

static void checksums_on_one_rank(void)
{
	struct node *node;

	setting("CHECKSUM", job.rank ? "off" : "on");
	node = NODE();
	for (size_t len = 1; len < 8 * MIB; len = 5 * len + 3)
		ring_exchange(node, len);
}

static void odd_buffer_addresses(void)
{
	struct node *node = NODE();

	for (uint32_t offset = 1; offset < 8; offset++) {
		size_t len = 300 * KIB + offset;
		uint8_t *buf = buf_new(len + 8) + (job.rank ? 8 - offset : offset);

		if (job.rank == 0) {
			fill(buf, len, offset, 0);
			post_send(node, buf, len, TAG, 0);
			AWAIT(buf);
		} else {
			POST(fi_trecv(node->ep, buf, len, NULL, FI_ADDR_UNSPEC, TAG, 0, buf));
			finish_recv(buf, len, offset);
			CHECK(untouched(buf - 1, 1) && untouched(buf + len, 1));
		}
	}
}

/* NaNs with payloads, infinities, -0 and subnormals, strewn over doubles and then floats. */
static void special_floats_are_exact(void)
{
	static const uint64_t odd_doubles[] = {
		0x7ff8000000000000, 0xfff8dead0000beef, 0x7ff0000000000001, 0x7ff0000000000000,
		0xfff0000000000000, 0x8000000000000000, 0x0000000000000001, 0x800fffffffffffff,
	};
	static const uint32_t odd_floats[] = { 0x7fc00000, 0xffc0beef, 0x7f800001, 0x7f800000,
					       0xff800000, 0x80000000, 0x00000001, 0x807fffff };
	enum {
		COUNT = 65536,
		EVERY = 997
	};
	struct node *node = NODE();
	struct {
		double doubles[COUNT];
		float floats[COUNT];
	} *out = (void *)buf_new(sizeof(*out));
	uint8_t *in = start_recv(node, sizeof(*out), TAG);

	for (size_t i = 0; i < COUNT; i++) {
		out->doubles[i] = 1 + (double)(i >> 3) / 1024;
		out->floats[i] = (float)out->doubles[i];
		if (i % EVERY)
			continue;
		memcpy(&out->doubles[i], &odd_doubles[i / EVERY % 8], sizeof(double));
		memcpy(&out->floats[i], &odd_floats[i / EVERY % 8], sizeof(float));
	}
	post_send(node, out, sizeof(*out), TAG, 0);
	AWAIT(out);
	AWAIT(in);
	OK(memcmp(in, (const uint8_t *)out, sizeof(*out)));
	CHECK_EQ(flow_of(node, false, job.test->codec).by_codec, sizeof(*out));
}

/* A program built on an older header passes a shorter structure. */
static void statistics_respect_the_callers_size(void)
{
	struct node *node = NODE();
	struct fi_comp_ops *ops = comp_ops(node);
	size_t size = offsetof(struct fi_comp_stats, tx_wire_bytes);
	struct fi_comp_stats *stats = (void *)buf_new(sizeof(*stats) + 8);

	ring_exchange(node, SMALL);
	stats->size = size;
	OK(ops->get_stats(node->ep, stats));
	CHECK_EQ(stats->size, size);
	CHECK_EQ(stats->tx_plain_bytes, SMALL);
	CHECK_EQ(stats->rx_plain_bytes, SMALL);
	CHECK(untouched(&stats->tx_wire_bytes, sizeof(*stats) - size));

	stats->size = sizeof(*stats) + 8;
	OK(ops->get_stats(node->ep, stats));
	CHECK_EQ(stats->size, sizeof(*stats));
	CHECK_EQ(codec_number(node, "none"), 0);
	CHECK(!ops->codec_name(FI_COMP_MAX_CODECS));
}

static const struct test_case cases[] = {
	CASE(named_codec_shrinks_messages, .codec = "pack"),
	CASE(named_codec_shrinks_messages, .codec = "lz4"),
	CASE(named_codec_shrinks_messages, .codec = "zstd"),
	CASE(named_codec_shrinks_messages, .codec = "pack", .connected = true),
	CASE(named_codec_shrinks_rma, .codec = "pack"),
	CASE(named_codec_shrinks_rma, .codec = "lz4", .connected = true),
	CASE(named_codec_shrinks_messages, .codec = "strong"),
	CASE(named_codec_shrinks_messages, .codec = "842"),
	CASE(named_codec_shrinks_rma, .codec = "842"),
	CASE(codec_threads_move_the_same_bytes, .codec = "842"),
	CASE(codec_threads_move_the_same_bytes, .codec = "pack"),
	CASE(codec_threads_move_the_same_bytes, .codec = "zstd"),
	CASE_ARG(auto_follows_the_link_and_the_data, false, .codec = "auto"),
	CASE_ARG(auto_follows_the_link_and_the_data, true, .codec = "auto"),
	CASE(short_last_chunk_does_not_stop_auto, .codec = "auto"),
	CASE_ARG(raw_data_is_not_copied, 0, .codec = "none"),
	CASE_ARG(raw_data_is_not_copied, NOISE, .codec = "auto"),
	CASE(noise_does_not_grow, .codec = "pack"),
	CASE(noise_does_not_grow, .codec = "lz4"),
	CASE(noise_does_not_grow, .codec = "zstd"),
	CASE(named_codec_resumes_after_noise),
	CASE(minimum_size_is_obeyed),
	CASE(ranks_with_different_settings, .ranks = 4),
	CASE_ARG(chunk_size_limits, 4),
	CASE_ARG(chunk_size_limits, 256),
	CASE(checksums_on_one_rank),
	CASE(checksums_on_one_rank, .codec = "none"),
	CASE(checksums_on_one_rank, .codec = "lz4", .connected = true),
	CASE(odd_buffer_addresses),
	CASE(special_floats_are_exact, .codec = "pack"),
	CASE(special_floats_are_exact, .codec = "lz4"),
	CASE(special_floats_are_exact, .codec = "zstd"),
	CASE(statistics_respect_the_callers_size),
};

TEST_MAIN(cases)
