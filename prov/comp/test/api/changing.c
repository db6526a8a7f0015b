/* SPDX-License-Identifier: BSD-2-Clause */
/* A source changes during a transfer. The words that did not change must arrive right. */
#include "../codec/churn.h"
#include "../plugin/maker.h"
#include "extensions/frame_steps.h"

#define LEN ((size_t)300007)
#define ROUNDS 20
#define CHANGES 300
/* pack is quick, and open to harm only between two nearby loads of a word. */
#define PACK_CHANGES 30000

enum way {
	PLAINLY,
	ON_THREADS,
	WITH_CHECKSUMS,
	IN_FRAMES,
};

/* Steps of a few words give runs to the plug-in, matches to LZ and differences to pack. */
static uint8_t *steps_new(void)
{
	uint8_t *buf = buf_new(LEN);

	for (size_t i = 0; i < LEN / sizeof(uint64_t); i++)
		memcpy(buf + i * sizeof(uint64_t), &(uint64_t){ (i / 7 + 1) * 1000003 },
		       sizeof(uint64_t));
	return buf;
}

static uint8_t *source;

/* Changes the source itself, since no signal stops a codec thread in mid-chunk. */
static size_t encode_beside_a_change(const struct fi_comp_chunk *chunk)
{
	static unsigned int round;
	void *before = malloc(chunk->plain_len);

	CHECK(before);
	memcpy(before, chunk->plain, chunk->plain_len);
	churn_once(source, LEN, round++);
	CHECK(!memcmp(before, chunk->plain, chunk->plain_len));
	free(before);
	return plugin_encode(chunk);
}

static void carry(struct node *node, enum route route, uint8_t *buf)
{
	struct iovec frame = { 0 };

	if (job.arg != IN_FRAMES) {
		move(node, route, buf, buf, LEN);
		return;
	}
	if (job.rank == 0)
		frame = frame_new(node, buf, LEN, job.test->codec);
	frame_move(node, route, frame, buf, LEN);
}

static void check_route(struct node *node, enum route route)
{
	uint8_t *want = steps_new(), *buf = steps_new();
	uint64_t before = bytes_by(node, job.test->codec);
	unsigned int changes = strcmp(job.test->codec, "pack") ? CHANGES : PACK_CHANGES;
	bool more = true;

	source = buf;
	if (job.rank == 0)
		churn_start(buf, LEN);
	for (int round = 1; more; round++) {
		if (job.rank == 1)
			wipe(buf, LEN);
		carry(node, route, buf);
		if (job.rank == 0) {
			more = round < ROUNDS || churn_count() < changes;
			oob_send(1, &more, sizeof(more));
		} else {
			churn_mask(buf, want, LEN);
			CHECK(!memcmp(buf, want, LEN));
			oob_recv(0, &more, sizeof(more));
		}
	}
	if (job.rank == 0)
		churn_stop();
	CHECK_LT(ROUNDS * LEN - 1, bytes_by(node, job.test->codec) - before);
}

static void other_words_arrive_right(void)
{
	struct fi_comp_plugin *calls = plugin_calls("runs");
	struct node *node;

	calls->encode = encode_beside_a_change;
	plugin_add(calls);
	if (job.arg == ON_THREADS)
		setting("THREADS", "1");
	if (job.arg == WITH_CHECKSUMS)
		setting("CHECKSUM", "1");
	node = NODE(.caps = ALL_CAPS);
	check_route(node, BY_SEND);
	check_route(node, BY_WRITE);
	if (job.arg != IN_FRAMES)
		check_route(node, BY_READ);
}

static const struct test_case cases[] = {
	CASE_ARG(other_words_arrive_right, PLAINLY, .codec = "pack"),
	CASE_ARG(other_words_arrive_right, PLAINLY, .codec = "lz4"),
	CASE_ARG(other_words_arrive_right, PLAINLY, .codec = "zstd"),
	CASE_ARG(other_words_arrive_right, PLAINLY, .codec = "strong"),
	CASE_ARG(other_words_arrive_right, PLAINLY, .codec = "842"),
	CASE_ARG(other_words_arrive_right, PLAINLY, .codec = "runs"),
	CASE_ARG(other_words_arrive_right, ON_THREADS, .codec = "pack"),
	CASE_ARG(other_words_arrive_right, ON_THREADS, .codec = "runs"),
	CASE_ARG(other_words_arrive_right, WITH_CHECKSUMS, .codec = "pack"),
	CASE_ARG(other_words_arrive_right, WITH_CHECKSUMS, .codec = "none"),
	CASE_ARG(other_words_arrive_right, IN_FRAMES, .codec = "runs"),
	CASE_ARG(other_words_arrive_right, IN_FRAMES, .codec = "842"),
};

TEST_MAIN(cases)
