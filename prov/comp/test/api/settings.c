/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings of chunk size and checksums, seen by what they do on the wire. */
#include "harness/harness.h"

#include <stdio.h>

#define TAG 1
#define LEN (8 * MIB)
#define PERIOD (2 * KIB)

static void set_chunk_size(void)
{
	char text[32];

	snprintf(text, sizeof(text), "%zu", (size_t)job.arg);
	setting("CHUNK_SIZE", text);
}

static struct fi_comp_stats send_to_self(const uint8_t *data)
{
	struct node *node = NODE();
	uint8_t *in = start_recv(node, LEN, TAG);

	POST(fi_tsend(node->ep, data, LEN, NULL, node->other, TAG, node));
	AWAIT(node);
	AWAIT(in);
	OK(memcmp(in, data, LEN));
	return stats_of(node);
}

/* Chunks are coded apart, so noise that repeats costs one period in each. */
static void chunks_have_the_size_that_is_set(void)
{
	const double chunks = (double)LEN / job.arg;
	uint8_t *data = buf_new(LEN);
	double wire;

	for (size_t at = 0; at < LEN; at += PERIOD)
		fill(data + at, PERIOD, NOISE, 0);
	set_chunk_size();
	wire = send_to_self(data).tx_wire_bytes;
	CHECK_LT(chunks * PERIOD, wire);
	CHECK_LT(wire, 1.25 * chunks * PERIOD);
}

/* Zeros shrink to almost nothing under any codec, which leaves the 40 bytes that head a chunk. */
static void policy_keeps_to_the_chunk_size(void)
{
	struct fi_comp_stats stats;
	double coded;

	set_chunk_size();
	setting("LINK_SPEED", "10M");
	stats = send_to_self(memset(buf_new(LEN), 0, LEN));
	coded = LEN - stats.tx_codec_bytes[0];
	CHECK_LT(0.5 * LEN, coded);
	CHECK_LT(40 * coded / job.arg, stats.tx_wire_bytes - stats.tx_codec_bytes[0]);
}

/* One bit in the middle of a message of noise flips on its way. Returns the receive on rank 1. */
static uint8_t *send_damaged(const char *checksum)
{
	struct sockaddr_in address;
	struct node *node;
	uint8_t *in;

	if (job.rank == 0)
		setting("CHECKSUM", checksum);
	node = NODE(.no_insert = true);
	if (job.rank == 1) {
		finish_recv(start_recv(node, job.arg, TAG), job.arg, NOISE);
		in = start_recv(node, job.arg, TAG);
		notify(0);
		return in;
	}
	memcpy(&address, node->name[1], sizeof(address));
	address = relay_start(&address);
	node->peer[1] = address_of(node, &address);
	AWAIT(start_send(node, 1, job.arg, TAG, NOISE));
	await_notice(1);
	relay_damage(job.arg / 3);
	await_any(start_send(node, 1, job.arg, TAG, NOISE));
	return NULL;
}

/* A small message shares its checksum with its tag, so the error cannot name a receive. */
static void checksum_catches_damage(void)
{
	uint8_t *in = send_damaged("1");

	if (!in)
		return;
	PROGRESS_UNTIL(completed(in) || completed(NULL));
	AWAIT_ERR(completed(in) ? in : NULL, FI_ECRC);
}

static void damage_passes_without_a_checksum(void)
{
	uint8_t *in = send_damaged("0"), *sent = data_new(job.arg, NOISE);
	size_t wrong = 0;

	if (!in)
		return;
	AWAIT(in);
	for (size_t i = 0; i < job.arg; i++)
		wrong += in[i] != sent[i];
	CHECK_EQ(wrong, 1);
}

static const struct test_case cases[] = {
	CASE_ARG(chunks_have_the_size_that_is_set, 4 * KIB, .codec = "zstd", .ranks = 1),
	CASE_ARG(chunks_have_the_size_that_is_set, 48 * KIB, .codec = "zstd", .ranks = 1),
	CASE_ARG(chunks_have_the_size_that_is_set, 128 * KIB, .codec = "zstd", .ranks = 1),
	AUTO_ARG(policy_keeps_to_the_chunk_size, 4 * KIB, .ranks = 1),
	AUTO_ARG(checksum_catches_damage, 3000),
	AUTO_ARG(checksum_catches_damage, MEDIUM),
	AUTO_ARG(checksum_catches_damage, LARGE),
	CASE_ARG(checksum_catches_damage, LARGE, .codec = "none"),
	CASE_ARG(checksum_catches_damage, LARGE, .codec = "lz4"),
	AUTO_ARG(damage_passes_without_a_checksum, 3000),
	AUTO_ARG(damage_passes_without_a_checksum, LARGE),
};

TEST_MAIN(cases)
