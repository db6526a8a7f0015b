/* SPDX-License-Identifier: BSD-2-Clause */
/* Error bounds: they hold, and nothing but the range that has one ever changes. */
#include <pthread.h>
#include <stdatomic.h>

#include "support.h"

#define LEN ((size_t)800000)
#define BOUNDED(element) DESCRIPTION(.type = (element), .nx = FIELD_NX, .error_bound = FIELD_BOUND)

static void check_bound(struct node *node, enum route route, enum fi_comp_type type)
{
	uint8_t *field = field_new(type, LEN), *original = buf_new(LEN), *got = buf_new(LEN);
	uint64_t before = bytes_by(node, "lossy");

	field_add_oddities(field, type, LEN);
	memcpy(original, field, LEN);
	OK(fi_comp_describe(field, LEN, BOUNDED(type)));
	move(node, route, field, got, LEN);
	CHECK_EQ(bytes_by(node, "lossy") - before, LEN);
	OK(memcmp(field, original, LEN));
	if (job.rank)
		CHECK_LT(LEN / 16.0, field_verify(got, field, type, LEN));
}

static void check_every_route(void)
{
	struct node *node = NODE(.caps = ALL_CAPS);
	struct fi_comp_stats stats;

	for (enum route route = BY_SEND; route <= BY_READ; route++) {
		check_bound(node, route, FI_COMP_F32);
		check_bound(node, route, FI_COMP_F64);
	}
	stats = stats_of(node);
	CHECK_LT(stats.tx_wire_bytes + stats.rx_wire_bytes, 6 * LEN / 2.0);
}

static void holds_and_spares_what_is_not_finite(void)
{
	setting("LINK_SPEED", "1000G");
	check_every_route();
}

static void holds_with_checksums(void)
{
	setting("CHECKSUM", "1");
	check_every_route();
}

static void holds_with_codec_threads(void)
{
	setting("THREADS", "2");
	check_every_route();
}

static void holds_in_chunks_that_would_split_values(void)
{
	setting("CHUNK_SIZE", "40003");
	check_every_route();
}

/* The message starts within a value that is not described. */
static void neighbours_stay_exact(void)
{
	const size_t start = 100000, len = 400000, end = start + len;
	struct node *node = NODE(.caps = ALL_CAPS);
	uint8_t *field = field_new(FI_COMP_F64, LEN), *got = buf_new(LEN);

	OK(fi_comp_describe(field + start, len, BOUNDED(FI_COMP_F64)));
	OK(fi_comp_describe(field + end, 100000, DESCRIPTION(.type = FI_COMP_F64, .nx = FIELD_NX)));
	move(node, job.arg, field + 3, got + 3, LEN - 3);
	CHECK_EQ(bytes_by(node, "lossy"), len);
	if (!job.rank)
		return;
	OK(memcmp(got + 3, field + 3, start - 3));
	CHECK(field_verify(got + start, field + start, FI_COMP_F64, len));
	OK(memcmp(got + end, field + end, LEN - end));
}

static void split_values_stay_exact(void)
{
	struct node *node = NODE();
	uint8_t *field = field_new(FI_COMP_F64, LEN), *got = buf_new(LEN);

	OK(fi_comp_describe(field, LEN, BOUNDED(FI_COMP_F64)));
	move(node, BY_SEND, field + 3, got + 3, LEN - 5);
	if (!job.rank)
		return;
	OK(memcmp(got + 3, field + 3, 5));
	CHECK(field_verify(got + 8, field + 8, FI_COMP_F64, LEN - 16));
	OK(memcmp(got + LEN - 8, field + LEN - 8, 6));
}

static void check_exact(struct node *node, void *field, void *got, size_t len)
{
	wipe(got, len);
	move(node, BY_SEND, field, got, len);
	CHECK(!job.rank || !memcmp(got, field, len));
	CHECK_EQ(bytes_by(node, "lossy"), 0);
}

static void only_the_source_counts_and_only_while_described(void)
{
	struct node *node = NODE();
	uint8_t *field = field_new(FI_COMP_F64, LEN), *got = buf_new(LEN);

	OK(fi_comp_describe(got, LEN, BOUNDED(FI_COMP_F64)));
	check_exact(node, field, got, LEN);
	OK(fi_comp_describe(field, LEN, BOUNDED(FI_COMP_F64)));
	check_exact(node, field, got, 4 * KIB);
	OK(fi_comp_withdraw(field));
	check_exact(node, field, got, LEN);
}

/* Under the codec "none", and on one node. */
static void does_not_apply(void)
{
	struct node *node = NODE();
	uint8_t *field = field_new(FI_COMP_F64, LEN);

	OK(fi_comp_describe(field, LEN, BOUNDED(FI_COMP_F64)));
	check_exact(node, field, buf_new(LEN), LEN);
	CHECK_EQ(bytes_by(node, "none"), LEN);
}

struct churn {
	uint8_t *start;
	size_t len;
	atomic_bool stop;
};

static void *describe_and_withdraw(void *arg)
{
	struct churn *churn = arg;

	for (size_t round = 0; !churn->stop; round++) {
		OK(fi_comp_describe(churn->start, churn->len,
				    round % 2 ? BOUNDED(FI_COMP_F64)
					      : DESCRIPTION(.codec = "strong")));
		for (double until = now() + 1e-4; now() < until;)
			;
		OK(fi_comp_withdraw(churn->start));
	}
	return NULL;
}

static void descriptions_change_in_another_thread(void)
{
	const size_t start = 100000, len = 600000, end = start + len;
	uint8_t *field = field_new(FI_COMP_F64, LEN), *got = buf_new(LEN);
	struct churn churn = { field + start, len, job.rank };
	struct node *node;
	pthread_t thread;

	setting("CHUNK_SIZE", "20001");
	node = NODE(.caps = ALL_CAPS);
	OK(pthread_create(&thread, NULL, describe_and_withdraw, &churn));
	for (int round = 0; round < 12 || !bytes_by(node, "lossy") || !bytes_by(node, "strong");
	     round++) {
		wipe(got, LEN);
		move(node, round % 3, field, got, LEN);
		if (!job.rank)
			continue;
		OK(memcmp(got, field, start));
		field_verify(got + start, field + start, FI_COMP_F64, len);
		OK(memcmp(got + end, field + end, LEN - end));
	}
	churn.stop = true;
	OK(pthread_join(thread, NULL));
}

static const struct test_case cases[] = {
	CASE(holds_and_spares_what_is_not_finite, .codec = "auto"),
	CASE(holds_and_spares_what_is_not_finite, .codec = "zstd", .connected = true),
	CASE(holds_with_checksums),
	CASE(holds_with_codec_threads),
	CASE(holds_in_chunks_that_would_split_values),
	CASE_ARG(neighbours_stay_exact, BY_SEND),
	CASE_ARG(neighbours_stay_exact, BY_WRITE),
	CASE_ARG(neighbours_stay_exact, BY_READ),
	CASE(split_values_stay_exact),
	CASE(only_the_source_counts_and_only_while_described),
	CASE(does_not_apply, .codec = "none"),
	CASE(does_not_apply, .shm = true),
	CASE(descriptions_change_in_another_thread),
};

TEST_MAIN(cases)
