/* SPDX-License-Identifier: BSD-2-Clause */
/* Describing buffers without a bound: what it changes on the wire, and what is refused. */
#include <math.h>

#include "support.h"

#define ROW (FIELD_NX * sizeof(double))
#define FIELD_LEN (200 * ROW)
#define GRID DESCRIPTION(.type = FI_COMP_F64, .nx = FIELD_NX)

/* Both ranks pass the same data. Returns the bytes that it took on the wire. */
static uint64_t move_exactly(struct node *node, enum route route, void *data, size_t len)
{
	struct fi_comp_stats before = stats_of(node), after;
	uint8_t *got = buf_new(len);

	move(node, route, data, got, len);
	CHECK(!job.rank || !memcmp(got, data, len));
	after = stats_of(node);
	return job.rank ? after.rx_wire_bytes - before.rx_wire_bytes
			: after.tx_wire_bytes - before.tx_wire_bytes;
}

static void grid_beats_guessing_until_withdrawn(void)
{
	struct node *node = NODE(.caps = ALL_CAPS);
	void *field = field_new(FI_COMP_F64, FIELD_LEN);
	uint64_t guessed = move_exactly(node, job.arg, field, FIELD_LEN);

	OK(fi_comp_describe(field, FIELD_LEN, GRID));
	CHECK_LT(move_exactly(node, job.arg, field, FIELD_LEN), guessed / 2.0);
	CHECK_EQ(bytes_by(node, "grid"), FIELD_LEN);
	OK(fi_comp_withdraw(field));
	move_exactly(node, job.arg, field, FIELD_LEN);
	CHECK_EQ(bytes_by(node, "pack"), 2 * FIELD_LEN);
}

static void auto_still_decides(void)
{
	void *field = field_new(FI_COMP_F64, FIELD_LEN);
	struct node *node;

	setting("LINK_SPEED", job.arg ? "2G" : "1000G");
	node = NODE();
	OK(fi_comp_describe(field, FIELD_LEN, GRID));
	for (int round = 0; round < 4; round++)
		move_exactly(node, BY_SEND, field, FIELD_LEN);
	if (job.arg)
		CHECK(!bytes_by(node, "pack"));
	else
		CHECK_EQ(bytes_by(node, "none"), 4 * FIELD_LEN);
}

/* A wrong description may cost ratio, but no bit: NaN payloads, -0 and subnormals included. */
static void any_type_and_layout_is_exact(void)
{
	static const uint32_t layouts[][3] = { { 0 }, { 3 }, { 40 }, { 0, 500 }, { 2, 50, 10 } };
	const size_t len = 72000;
	struct node *node = NODE();

	for (enum fi_comp_type type = FI_COMP_BYTES; type <= FI_COMP_F64; type++) {
		enum fi_comp_type real = type == FI_COMP_F32 ? type : FI_COMP_F64;
		uint8_t *field = field_new(real, len);

		field_add_oddities(field, real, len);
		for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
			OK(fi_comp_describe(field, len,
					    DESCRIPTION(.type = type, .fields = layouts[i][0],
							.nx = layouts[i][1], .ny = layouts[i][2])));
			move_exactly(node, BY_SEND, field + i, len - 2 * i);
			OK(fi_comp_withdraw(field));
		}
	}
	CHECK_LT(bytes_by(node, "none"),
		 stats_of(node).tx_plain_bytes + stats_of(node).rx_plain_bytes);
}

static void message_is_cut_at_each_range(void)
{
	struct node *node = NODE(.caps = ALL_CAPS);
	uint8_t *data = data_new(LARGE, 1);

	OK(fi_comp_describe(data + 10001, 300000, DESCRIPTION(.codec = "lz4")));
	OK(fi_comp_describe(data + 310001, 50000, DESCRIPTION(.codec = "ZSTD")));
	OK(fi_comp_describe(data + 500000, 4096, DESCRIPTION(.codec = "zstd")));
	OK(fi_comp_describe(data + 600000, 70000, DESCRIPTION(.codec = "none")));
	OK(fi_comp_describe(data + 700000, 50000, DESCRIPTION(.codec = "auto")));
	OK(fi_comp_describe(data + LARGE - 20000, 20000, DESCRIPTION(.codec = "842")));
	move_exactly(node, job.arg, data, LARGE - 5000);
	CHECK_EQ(bytes_by(node, "lz4"), 300000);
	CHECK_EQ(bytes_by(node, "zstd"), 50000);
	CHECK_EQ(bytes_by(node, "none"), 70000);
	CHECK_EQ(bytes_by(node, "842"), 15000);
}

static void each_piece_of_an_iovec_has_its_own(void)
{
	struct node *node = NODE();
	struct pieces pieces = pieces_new(LARGE, 2);

	pieces_fill(&pieces, 1);
	OK(fi_comp_describe(pieces.iov[2].iov_base, pieces.iov[2].iov_len,
			    DESCRIPTION(.codec = "lz4")));
	if (job.rank) {
		finish_recv(start_recv(node, LARGE, DATA_TAG), LARGE, 1);
	} else {
		POST(fi_tsendv(node->ep, pieces.iov, NULL, pieces.count, node->other, DATA_TAG,
			       node));
		AWAIT(node);
	}
	CHECK_EQ(bytes_by(node, "lz4"), pieces.iov[2].iov_len);
}

/* The link is too fast for auto, so all the rest goes raw, and in stretches that are not copied. */
static void named_codec_interrupts_a_raw_stretch(void)
{
	uint8_t *data = data_new(4 * MIB, 1);
	struct node *node;

	setting("LINK_SPEED", "1000G");
	node = NODE();
	OK(fi_comp_describe(data + MIB, 100000, DESCRIPTION(.codec = "lz4")));
	move_exactly(node, BY_SEND, data, 4 * MIB);
	CHECK_EQ(bytes_by(node, "lz4"), 100000);
	CHECK_LT(3 * MIB, stats_of(node).tx_direct_bytes + stats_of(node).rx_direct_bytes);
}

static void unknown_codec_is_named_and_ignored(void)
{
	struct node *node = NODE();
	void *field = field_new(FI_COMP_F64, FIELD_LEN);

	OK(fi_comp_describe(field, FIELD_LEN, DESCRIPTION(.type = FI_COMP_F64, .codec = "lossy")));
	capture_stderr();
	move_exactly(node, BY_SEND, field, FIELD_LEN);
	CHECK_EQ(!!strstr(captured_stderr(), "ignoring the codec 'lossy'"), !job.rank);
	CHECK_EQ(bytes_by(node, "pack"), FIELD_LEN);
}

static void check_refused(const void *addr, size_t len,
			  const struct fi_comp_description *description, int error,
			  const char *words)
{
	CHECK_EQ(fi_comp_describe(addr, len, description), -error);
	if (!strstr(fi_comp_last_error(), words))
		die("the reason is \"%s\"", fi_comp_last_error());
}

static void overlap_is_refused(void)
{
	static const size_t clashes[][2] = {
		{ 10000, 10000 }, { 0, 10001 }, { 19999, 1 }, { 15000, 8 }, { 0, 30000 }
	};
	uint8_t *buf = buf_new(30000);

	OK(fi_comp_describe(buf + 10000, 10000, DESCRIPTION()));
	for (size_t i = 0; i < ARRAY_SIZE(clashes); i++)
		check_refused(buf + clashes[i][0], clashes[i][1], DESCRIPTION(), FI_EADDRINUSE,
			      "overlaps the 10000 bytes");
	OK(fi_comp_describe(buf, 10000, DESCRIPTION()));
	OK(fi_comp_describe(buf + 20000, 1, DESCRIPTION()));
	CHECK_EQ(fi_comp_withdraw(buf + 10001), -FI_ENOENT);
	OK(fi_comp_withdraw(buf + 10000));
	CHECK_EQ(fi_comp_withdraw(buf + 10000), -FI_ENOENT);
	OK(fi_comp_describe(buf + 15000, 8, DESCRIPTION()));
	OK(fi_comp_withdraw(buf + 20000));
	OK(fi_comp_withdraw(buf));
}

static void nonsense_is_refused(void)
{
	static const double bounds[] = { -1e-3, NAN, INFINITY };
	uint8_t *buf = buf_new(ROW);

	check_refused(NULL, ROW, GRID, FI_EINVAL, "NULL");
	check_refused(buf, 0, GRID, FI_EINVAL, "length 0");
	check_refused(buf, SIZE_MAX, DESCRIPTION(), FI_EOVERFLOW, "end of memory");
	check_refused(buf, ROW - 8, GRID, FI_EINVAL, "not a multiple");
	check_refused(buf, ROW, DESCRIPTION(.type = FI_COMP_F64 + 1), FI_EINVAL, "element type");
	check_refused(buf, ROW, DESCRIPTION(.ny = 2), FI_EINVAL, "nx is not");
	check_refused(buf, ROW, DESCRIPTION(.fields = ~0U, .nx = ~0U, .ny = ~0U), FI_EOVERFLOW,
		      "multiply");
	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
		check_refused(buf, ROW, DESCRIPTION(.type = FI_COMP_F64, .error_bound = bounds[i]),
			      FI_EINVAL, "finite and not negative");
	check_refused(buf, ROW, DESCRIPTION(.type = FI_COMP_F16, .error_bound = 1), FI_EINVAL,
		      "only f32 and f64");
	check_refused(buf, ROW, DESCRIPTION(.type = FI_COMP_F32, .error_bound = 1, .codec = "lz4"),
		      FI_EINVAL, "not both");
	check_refused(buf, ROW, DESCRIPTION(.codec = ""), FI_EINVAL, "1 to 15");
	check_refused(buf, ROW, DESCRIPTION(.codec = "sixteen_letters_"), FI_EINVAL, "1 to 15");
	CHECK_EQ(fi_comp_withdraw(buf), -FI_ENOENT);
}

static void struct_may_grow(void)
{
	struct {
		struct fi_comp_description known;
		uint64_t later;
	} newer = { .known.size = sizeof(newer) };
	uint8_t *buf = buf_new(ROW);

	OK(fi_comp_describe(buf, ROW, &newer.known));
	OK(fi_comp_withdraw(buf));
	newer.later = 1;
	check_refused(buf, ROW, &newer.known, FI_E2BIG, "newer than comp");
	newer.known.size = sizeof(newer.known) - 1;
	check_refused(buf, ROW, &newer.known, FI_EINVAL, "size is not set");
	newer.known.size = SIZE_MAX;
	check_refused(buf, ROW, &newer.known, FI_EINVAL, "size is not set");
	check_refused(buf, ROW, NULL, FI_EINVAL, "no description");
}

static const struct test_case cases[] = {
	CASE_ARG(grid_beats_guessing_until_withdrawn, BY_SEND),
	CASE_ARG(grid_beats_guessing_until_withdrawn, BY_WRITE),
	CASE_ARG(grid_beats_guessing_until_withdrawn, BY_READ),
	CASE_ARG(grid_beats_guessing_until_withdrawn, BY_SEND, .connected = true),
	CASE_ARG(auto_still_decides, true, .codec = "auto"),
	CASE_ARG(auto_still_decides, false, .codec = "auto"),
	CASE(any_type_and_layout_is_exact),
	CASE(any_type_and_layout_is_exact, .codec = "strong"),
	CASE_ARG(message_is_cut_at_each_range, BY_SEND),
	CASE_ARG(message_is_cut_at_each_range, BY_WRITE),
	CASE_ARG(message_is_cut_at_each_range, BY_READ),
	CASE(each_piece_of_an_iovec_has_its_own),
	CASE(named_codec_interrupts_a_raw_stretch, .codec = "auto"),
	CASE(unknown_codec_is_named_and_ignored),
	CASE(overlap_is_refused, .ranks = 1),
	CASE(nonsense_is_refused, .ranks = 1),
	CASE(struct_may_grow, .ranks = 1),
};

TEST_MAIN(cases)
