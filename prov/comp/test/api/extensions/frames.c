/* SPDX-License-Identifier: BSD-2-Clause */
/* Making frames and sending them. */
#include "frame_steps.h"

#define ROUNDS 6
/* More than a packet's header, a greeting and what else goes with one chunk. */
#define OVERHEAD 500

/* The endpoint would not compress, or not with zstd, so these bytes can only be the stored ones. */
static void travels_many_times_as_stored(void)
{
	struct node *node = NODE(.caps = ALL_CAPS);
	uint8_t *data = data_new(LARGE, 1), *got = buf_new(LARGE);
	struct iovec frame = frame_new(node, data, LARGE, "zstd");
	struct fi_comp_stats stats;

	wipe(data, LARGE);
	for (int round = 0; round < ROUNDS; round++) {
		wipe(got, LARGE);
		frame_move(node, round % 2 ? BY_WRITE : BY_SEND, frame, got, LARGE);
		if (job.rank)
			VERIFY(got, LARGE, 1);
	}
	stats = stats_of(node);
	CHECK_EQ(bytes_by(node, "zstd"), ROUNDS * LARGE);
	CHECK_LT(job.rank ? stats.rx_wire_bytes : stats.tx_wire_bytes,
		 ROUNDS * (frame.iov_len + 5 * OVERHEAD));
	CHECK_EQ(!!stats.rx_shm_bytes, job.test->shm);
}

static void travels_with_checksums_and_threads(void)
{
	setting(job.rank ? "THREADS" : "CHECKSUM", "1");
	travels_many_times_as_stored();
}

static void any_length_and_content(void)
{
	static const size_t lengths[] = {
		0, 1, SMALL, 4096, MEDIUM, 256 * KIB, 256 * KIB + 1, LARGE
	};
	static const uint32_t seeds[] = { 1, NOISE, MIXED };
	struct node *node = NODE(.caps = ALL_CAPS);

	for (size_t i = 0; i < ARRAY_SIZE(lengths) * ARRAY_SIZE(seeds); i++) {
		size_t len = lengths[i / ARRAY_SIZE(seeds)], plain_len = SIZE_MAX;
		uint32_t seed = seeds[i % ARRAY_SIZE(seeds)];
		struct iovec frame = frame_new(node, data_new(len, seed), len, NULL);
		uint8_t *got = buf_new(len);

		OK(comp_ops(node)->frame_check(frame.iov_base, frame.iov_len, &plain_len));
		CHECK_EQ(plain_len, len);
		frame_move(node, len && i % 2 ? BY_WRITE : BY_SEND, frame, got, len);
		if (job.rank)
			VERIFY(got, len, seed);
	}
}

static void untagged_send_carries_cq_data(void)
{
	struct node *node = NODE();
	struct iovec frame = frame_new(node, data_new(MEDIUM, 1), MEDIUM, "lz4");
	struct fi_msg msg = { &frame, NULL, 1, node->other, .context = node, .data = 77 };
	uint8_t *got = buf_new(MEDIUM);

	if (job.rank) {
		POST(fi_recv(node->ep, got, MEDIUM, NULL, FI_ADDR_UNSPEC, got));
		CHECK_EQ(finish_recv(got, MEDIUM, 1).data, 77);
	} else {
		POST(fi_sendmsg(node->ep, &msg, FI_COMP_FRAME | FI_REMOTE_CQ_DATA));
		AWAIT(node);
	}
}

static void receive_is_truncated(void)
{
	static const size_t rooms[] = { 0, 1, MEDIUM, 256 * KIB, 256 * KIB + 1, LARGE - 1 };
	struct node *node = NODE();
	struct iovec frame = frame_new(node, data_new(LARGE, 1), LARGE, "pack");

	for (size_t i = 0; i < ARRAY_SIZE(rooms); i++) {
		uint8_t *got = job.rank ? start_recv(node, rooms[i], DATA_TAG) : NULL;

		if (got) {
			CHECK_EQ(AWAIT_ERR(got, FI_ETRUNC).olen, LARGE - rooms[i]);
			VERIFY(got, rooms[i], 1);
		} else {
			POST(frame_send(node, frame, 0));
			AWAIT(frame.iov_base);
		}
	}
}

/* The receiver has no room for them all, so the last ones wait, and none is sent twice. */
static void many_arrive_unexpected(void)
{
	const size_t len = 300 * KIB, count = 12;
	struct fi_context context;
	struct iovec frame;
	struct node *node;

	setting("MAX_MEMORY", "4M");
	node = NODE();
	frame = frame_new(node, data_new(len, NOISE), len, NULL);
	for (size_t i = 0; !job.rank && i < count; i++)
		POST(frame_send(node, frame, 0));
	flush_to_receiver(node);
	if (job.rank)
		CHECK_EQ(await_arrival(node, DATA_TAG, 0, &context).len, len);
	else
		CHECK_LT(bytes_by(node, "none"), count * len);
	barrier();
	for (size_t i = 0; i < count; i++) {
		if (job.rank)
			finish_recv(start_recv(node, len, DATA_TAG), len, NOISE);
		else
			AWAIT(frame.iov_base);
	}
	CHECK_EQ(bytes_by(node, "none"), count * len);
}

static void descriptions_apply_unless_a_codec_is_named(void)
{
	const size_t len = 800000, half = len / 2;
	struct node *node = NODE();
	uint8_t *field = field_new(FI_COMP_F64, len), *got = buf_new(len);

	OK(fi_comp_describe(field, half, DESCRIPTION(.type = FI_COMP_F64, .nx = FIELD_NX)));
	OK(fi_comp_describe(field + half, half,
			    DESCRIPTION(.type = FI_COMP_F64, .error_bound = FIELD_BOUND)));
	frame_move(node, BY_SEND, frame_new(node, field, len, "pack"), got, len);
	CHECK(!job.rank || !memcmp(got, field, len));
	frame_move(node, BY_SEND, frame_new(node, field, len, NULL), got, len);
	CHECK_EQ(bytes_by(node, "grid"), half);
	CHECK_EQ(bytes_by(node, "lossy"), half);
	CHECK(!job.rank ||
	      (!memcmp(got, field, half) && field_verify(got, field, FI_COMP_F64, len)));
}

/* Noise, in the shortest ranges that count and with a byte between them. */
static void asked_room_suffices_at_worst(void)
{
	const size_t step = 4098, len = 100 * step;
	struct node *node = NODE();
	uint8_t *data = data_new(len, NOISE), *got = buf_new(len);

	for (size_t at = 0; at < len; at += step)
		OK(fi_comp_describe(data + at + 1, step - 1, DESCRIPTION(.codec = "lz4")));
	frame_move(node, BY_SEND, frame_new(node, data, len, NULL), got, len);
	VERIFY(job.rank ? got : data, len, NOISE);
}

static void misuse_is_refused(void)
{
	struct node *node = NODE(.caps = ALL_CAPS);
	uint8_t *data = data_new(MEDIUM, 1), *room = buf_new(MEDIUM);
	struct iovec frame = frame_new(node, data, MEDIUM, NULL), halves[] = { frame, frame };
	struct fi_rma_iov remote = { 0, frame.iov_len, DATA_KEY };
	struct fi_msg_rma rma = { &frame, NULL, 1, node->other, &remote, 1, .context = node };
	struct fi_msg msg = { halves, NULL, 2, node->other, .context = node };
	size_t len = MEDIUM;

	CHECK_EQ(comp_ops(node)->frame_encode(node->ep, data, MEDIUM, NULL, room, &len),
		 -FI_ETOOSMALL);
	CHECK(len > MEDIUM && untouched(room, MEDIUM));
	CHECK_EQ(comp_ops(node)->frame_encode(node->ep, data, MEDIUM, "lossy", NULL, &len),
		 -FI_ENODATA);
	CHECK_EQ(frame_send(node, frame, FI_INJECT), -FI_EBADFLAGS);
	CHECK_EQ(fi_sendmsg(node->ep, &msg, FI_COMP_FRAME), -FI_EINVAL);
	CHECK_EQ(fi_recvmsg(node->ep, &msg, FI_COMP_FRAME), -FI_EBADFLAGS);
	CHECK_EQ(fi_readmsg(node->ep, &rma, FI_COMP_FRAME), -FI_EBADFLAGS);
	/* The remote range counts plain bytes. */
	CHECK_EQ(fi_writemsg(node->ep, &rma, FI_COMP_FRAME), -FI_EINVAL);
	ring_exchange(node, MEDIUM);
}

static const struct test_case cases[] = {
	CASE(travels_many_times_as_stored, .codec = "none"),
	CASE(travels_many_times_as_stored, .codec = "auto", .connected = true),
	CASE(travels_many_times_as_stored, .shm = true),
	CASE(travels_with_checksums_and_threads),
	CASE(any_length_and_content),
	CASE(any_length_and_content, .codec = "auto", .shm = true),
	CASE(untagged_send_carries_cq_data),
	CASE(receive_is_truncated),
	CASE(receive_is_truncated, .codec = "auto", .shm = true),
	CASE(many_arrive_unexpected),
	CASE(descriptions_apply_unless_a_codec_is_named),
	CASE(asked_room_suffices_at_worst),
	CASE(misuse_is_refused),
};

TEST_MAIN(cases)
