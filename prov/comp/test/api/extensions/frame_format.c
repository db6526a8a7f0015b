/* SPDX-License-Identifier: BSD-2-Clause */
/* Stored frames: golden, damaged and newer ones. The offsets are those of docs/frame-format.md. */
#include <limits.h>
#include <stdio.h>
#include <xxhash.h>

#include "frame_steps.h"

#define NX 64
#define VALUES (NX * (size_t)32)
#define LEN (VALUES * sizeof(float))
#define BOUND (1.0 / 64)
#define SUM_SIZE 8

/* Exact in any arithmetic. The ripple is what the bound lets go. */
static float *golden_field(bool ripple)
{
	float *field = (float *)buf_new(LEN);

	for (size_t i = 0; i < VALUES; i++) {
		size_t x = i % NX, y = i / NX;

		field[i] = (float)(x * x % 23 + y) / 8 + (ripple ? (float)(x % 3) / 1024 : 0);
	}
	return field;
}

static _Noreturn void offer_golden(struct node *node, const char *codec)
{
	bool lossy = !strcmp(codec, "lossy"), shaped = lossy || !strcmp(codec, "grid");
	float *field = golden_field(true);
	struct iovec frame;
	FILE *file = fopen(codec, "wb");

	if (shaped)
		OK(fi_comp_describe(field, LEN,
				    DESCRIPTION(.type = FI_COMP_F32, .nx = NX,
						.error_bound = lossy ? BOUND : 0)));
	frame = frame_new(node, field, LEN, shaped ? NULL : codec);
	CHECK(file && fwrite(frame.iov_base, frame.iov_len, 1, file) == 1 && !fclose(file));
	die("%s has no golden frame; move the file of that name to " GOLDEN_DIR, codec);
}

static struct iovec golden_frame(struct node *node, const char *codec)
{
	struct iovec frame = { buf_new(2 * LEN), 0 };
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), GOLDEN_DIR "/%s", codec);
	file = fopen(path, "rb");
	if (!file)
		offer_golden(node, codec);
	frame.iov_len = fread(frame.iov_base, 1, 2 * LEN, file);
	OK(fclose(file));
	return frame;
}

static void golden_frame_of_each_codec(void)
{
	struct node *node = NODE();

	for (unsigned int number = 0; number < FI_COMP_MAX_CODECS; number++) {
		const char *codec = comp_ops(node)->codec_name(number);
		uint8_t *got = buf_new(LEN);

		if (!codec || !strcmp(codec, "missing"))
			continue;
		if (job.rank)
			frame_move(node, BY_SEND, (struct iovec){ 0 }, got, LEN);
		else
			frame_move(node, BY_SEND, golden_frame(node, codec), NULL, LEN);
		CHECK_EQ(bytes_by(node, codec), LEN);
		CHECK(!job.rank || !memcmp(got, (void *)golden_field(strcmp(codec, "lossy")), LEN));
	}
}

static void written_as_documented(void)
{
	static const char expected[] = "\xc7"
				       "compfr\n"
				       "\1\0\0\0\0\0\0\0"
				       "\x37\0\0\0\0\0\0\0"
				       "\3\0\0\0\0\0\0\0"
				       "\3\0\0\0\3\0\0\0\0\0\0\0"
				       "abc";
	const size_t len = sizeof(expected) - 1;
	struct iovec frame = frame_new(NODE(), "abc", 3, NULL);
	uint64_t sum = XXH3_64bits(expected, len);

	CHECK_EQ(frame.iov_len, len + SUM_SIZE);
	OK(memcmp(frame.iov_base, expected, len));
	OK(memcmp((char *)frame.iov_base + len, &sum, SUM_SIZE));
}

static int check_frame(struct node *node, struct iovec frame)
{
	size_t len;

	return comp_ops(node)->frame_check(frame.iov_base, frame.iov_len, &len);
}

static void any_damage_is_refused(void)
{
	struct node *node = NODE();
	struct iovec frame = golden_frame(node, "zstd");
	uint8_t *bytes = frame.iov_base;

	for (size_t at = 0; at < frame.iov_len; at++) {
		int error = at < 8 ? -FI_EINVAL : -FI_ECRC;

		bytes[at] ^= 1 << at % 8;
		CHECK_EQ(check_frame(node, frame), error);
		CHECK_EQ(frame_send(node, frame, 0), error);
		bytes[at] ^= 1 << at % 8;
		CHECK_EQ(check_frame(node, (struct iovec){ bytes, at }), error);
	}
	CHECK_EQ(check_frame(node, (struct iovec){ bytes, frame.iov_len + 1 }), -FI_ECRC);
	CHECK_EQ(check_frame(node, (struct iovec){ NULL, frame.iov_len }), -FI_EINVAL);
	CHECK_EQ(stats_of(node).tx_wire_bytes, 0);
	barrier();
	ring_exchange(node, MEDIUM);
}

/* Changes a byte as a writer would have, with a checksum to match. */
static struct iovec rewritten(struct node *node, size_t at, uint8_t value)
{
	struct iovec frame = golden_frame(node, "zstd");
	uint8_t *bytes = frame.iov_base;
	uint64_t sum;

	bytes[at] = value;
	sum = XXH3_64bits(bytes, frame.iov_len - SUM_SIZE);
	memcpy(bytes + frame.iov_len - SUM_SIZE, &sum, SUM_SIZE);
	return frame;
}

static void newer_or_false_frame_is_explained(void)
{
	static const struct {
		size_t at;
		uint8_t value;
		int error;
		const char *words;
	} changes[] = {
		{ 8, 2, FI_EOPNOTSUPP, "version is newer" },
		{ 12, 1, FI_EOPNOTSUPP, "version is newer" },
		{ 40, 31, FI_EOPNOTSUPP, "needs a codec" },
		{ 43, 1, FI_EOPNOTSUPP, "field that is newer" },
		{ 24, 1, FI_EINVAL, "do not add up" },
		{ 34, 5, FI_EINVAL, "impossible lengths" },
		{ 37, 31, FI_EINVAL, "impossible lengths" },
		{ 40, 0, FI_EINVAL, "impossible lengths" },
	};
	struct node *node;

	OK(setenv("FI_LOG_LEVEL", "warn", 1));
	OK(setenv("FI_LOG_PROV", "ofi_comp", 1));
	node = NODE();
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		struct iovec frame = rewritten(node, changes[i].at, changes[i].value);
		ssize_t ret;

		capture_stderr();
		ret = frame_send(node, frame, 0);
		CHECK(strstr(captured_stderr(), changes[i].words));
		CHECK_EQ(ret, -changes[i].error);
	}
}

static void chunk_that_does_not_decode_fails_the_receive(void)
{
	struct node *node = NODE();
	struct iovec frame = rewritten(node, 44, 0);

	if (job.rank) {
		AWAIT_ERR(start_recv(node, LEN, DATA_TAG), FI_EIO);
	} else {
		POST(frame_send(node, frame, 0));
		AWAIT(frame.iov_base);
	}
	ring_exchange(node, MEDIUM);
}

static const struct test_case cases[] = {
	CASE(golden_frame_of_each_codec),
	CASE(written_as_documented, .ranks = 1),
	CASE(any_damage_is_refused),
	CASE(newer_or_false_frame_is_explained, .ranks = 1),
	CASE(chunk_that_does_not_decode_fails_the_receive),
};

TEST_MAIN(cases)
