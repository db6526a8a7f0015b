/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 1 loads the first release from the folder COMP_TEST_RELEASED. See suites/released. */
#include "frame_steps.h"

#define LEN ((size_t)800000)

static struct node *mixed_node(void)
{
	const char *folder = getenv("COMP_TEST_RELEASED");
	struct node *node;

	CHECK(folder);
	if (job.rank) {
		OK(setenv("FI_PROVIDER_PATH", folder, 1));
		setting("CODEC", "pack");
	}
	node = NODE(.caps = ALL_CAPS);
	CHECK_EQ(comp_ops(node)->size < sizeof(struct fi_comp_ops), job.rank);
	return node;
}

static void check_arrives_exactly(struct node *node, void *field, const char *codec)
{
	uint8_t *got = buf_new(LEN);

	move(node, job.arg, field, got, LEN);
	CHECK(!job.rank || !memcmp(got, field, LEN));
	CHECK_EQ(bytes_by(node, codec), LEN);
	ring_exchange(node, LARGE);
}

static void old_codec_is_used(void)
{
	check_arrives_exactly(mixed_node(), data_new(LEN, 1), job.test->codec);
}

/* On libfabric 1.17 that is enough to be offered a ring, which the first release passes over. */
static void long_exchange_needs_no_ring(void)
{
	struct node *node = mixed_node();

	for (int i = 0; i < 8; i++)
		ring_exchange(node, 4 * MIB);
}

static void later_codec_gives_way(void)
{
	check_arrives_exactly(mixed_node(), data_new(LEN, 1), "pack");
}

static void grid_and_bound_give_way(void)
{
	struct node *node = mixed_node();
	uint8_t *field = field_new(FI_COMP_F64, LEN);

	OK(fi_comp_describe(field, LEN / 2, DESCRIPTION(.type = FI_COMP_F64, .nx = FIELD_NX)));
	OK(fi_comp_describe(field + LEN / 2, LEN / 2,
			    DESCRIPTION(.type = FI_COMP_F64, .error_bound = FIELD_BOUND)));
	check_arrives_exactly(node, field, "pack");
}

static void frame_is_decoded_for_it_if_need_be(void)
{
	struct node *node = mixed_node();
	uint8_t *data = data_new(LEN, 1), *got = buf_new(LEN);
	struct iovec frame = { 0 };

	OK(fi_comp_describe(data, LEN / 2, DESCRIPTION(.codec = "842")));
	if (!job.rank)
		frame = frame_new(node, data, LEN, NULL);
	frame_move(node, job.arg, frame, got, LEN);
	VERIFY(job.rank ? got : data, LEN, 1);
	CHECK_EQ(bytes_by(node, "none"), LEN / 2);
	CHECK_EQ(bytes_by(node, "pack"), LEN / 2);
}

static const struct test_case cases[] = {
	CASE(long_exchange_needs_no_ring),
	CASE_ARG(old_codec_is_used, BY_SEND, .codec = "pack", .shm = true),
	CASE_ARG(old_codec_is_used, BY_WRITE, .codec = "lz4"),
	CASE_ARG(old_codec_is_used, BY_READ, .codec = "strong"),
	CASE_ARG(later_codec_gives_way, BY_SEND, .codec = "842"),
	CASE_ARG(later_codec_gives_way, BY_SEND, .codec = "842", .connected = true),
	CASE_ARG(grid_and_bound_give_way, BY_SEND),
	CASE_ARG(grid_and_bound_give_way, BY_WRITE),
	CASE_ARG(grid_and_bound_give_way, BY_READ),
	CASE_ARG(frame_is_decoded_for_it_if_need_be, BY_SEND),
	CASE_ARG(frame_is_decoded_for_it_if_need_be, BY_WRITE),
};

TEST_MAIN(cases)
