/* SPDX-License-Identifier: BSD-2-Clause */
/* What fi_comp makes of invented figures: link speeds, times of runs, and costs of codecs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bench.h"
#include "job.h"
#include "settings/units.h"
#include "stats/timeline.h"

#define assert_near(value, expected) assert_float_equal((value) / (expected), 1, 1e-4)
#define RUNS_MAX 7
#define TIMES(...) ((const double[RUNS_MAX]){ __VA_ARGS__ })

static void speeds_are_read_as_people_paste_them(void **state)
{
	static const struct {
		const char *text;
		double gigabits;
	} speeds[] = {
		{ "25G", 25 },
		{ "25gbit", 25 },
		{ "10GBit/s", 10 },
		{ " 9.41 Gbits/sec\r", 9.41 },
		{ "10GbE", 10 },
		{ "10GBE", 10 },
		{ "10 GigE", 10 },
		{ "100\u00a0Gbps", 100 },
		{ "40 Gigabit Ethernet", 40 },
		{ "2.5GBASE-T", 2.5 },
		{ "1000baseT/Full", 1 },
		{ "\tSpeed: 25000Mb/s", 25 },
		{ "100 Gb/sec (4X EDR)", 100 },
		{ "1.25 GBytes/sec", 10 },
		{ "1000000000", 1 },
	};
	static const char *const refused[] = {
		"",	     "fast",	    "10GB/s", "10GB",	"10 GBps", "10GiB/s",
		"9,41 Gb/s", "10,000 Mb/s", "-10G",   "2x100G", "10G 25G", "10G (4X",
	};
	double value;

	for (size_t i = 0; i < ARRAY_SIZE(speeds); i++) {
		if (!comp_parse_speed(speeds[i].text, &value))
			fail_msg("'%s' was refused", speeds[i].text);
		assert_near(value / 1e9, speeds[i].gigabits);
	}
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		if (comp_parse_speed(refused[i], &value))
			fail_msg("'%s' was read as %g", refused[i], value);
	}
}

static json_t *judge(const double *plain, const double *comp)
{
	json_t *result = json_pack("{s[]}", "runs");
	json_t *summary = json_pack("{s{s{si si}}}", "totals", "network", "plain_bytes", 900,
				    "wire_bytes", 500);

	for (size_t i = 0; i < RUNS_MAX && plain[i]; i++) {
		json_array_append_new(
			member(result, "runs"),
			json_pack("{ss sf}", "transport", "comp", "seconds", comp[i]));
		json_array_append_new(
			member(result, "runs"),
			json_pack("{ss sf}", "transport", "default", "seconds", plain[i]));
	}
	add_verdict(result, summary);
	json_decref(summary);
	return result;
}

static void expect_verdict(const double *plain, const double *comp, const char *verdict)
{
	json_t *result = judge(plain, comp);

	assert_string_equal(text_of(result, "verdict"), verdict);
	json_decref(result);
}

static void speedup_is_of_medians_and_its_spread_of_pairs(void **state)
{
	json_t *result = judge(TIMES(30, 14.2, 13), TIMES(10, 11, 6.5));
	const json_t *speedup = member(result, "speedup");

	assert_near(number_of(speedup, "median"), 1.42);
	assert_near(number_of(speedup, "least"), 14.2 / 11);
	assert_near(number_of(speedup, "most"), 3);
	assert_int_equal(number_of(result, "saved_bytes"), 400);
	assert_string_equal(text_of(result, "verdict"), "leave it on");
	json_decref(result);
}

static void verdict_needs_a_steady_change_of_some_size(void **state)
{
	expect_verdict(TIMES(10, 10.1, 10.2), TIMES(11, 11.1, 11.2), "leave it off");
	expect_verdict(TIMES(10, 10.01, 10.02), TIMES(9.9, 9.91, 9.92), "no difference");
	expect_verdict(TIMES(10, 14, 12), TIMES(9, 11, 10.5), "no difference");
	expect_verdict(TIMES(9, 11, 10.5), TIMES(10, 14, 12), "no difference");
	expect_verdict(TIMES(10), TIMES(7), "leave it on");
	expect_verdict(TIMES(14, 14, 14, 14, 14, 14, 14), TIMES(10, 10, 10, 50, 10, 10, 10),
		       "leave it on");
}

/* Only pack shrinks this data, to a half, at 2 GB/s each way. */
static void expect_estimate(struct link link, uint64_t size, uint64_t small, double exchange,
			    double stream, const char *verdict)
{
	struct cost halved = { 100000, 1e-4, 1e-4 }, kept = { 200000, 1e-4, 1e-4 };
	struct cost *costs[COMP_NUMBER_COUNT] = {
		[COMP_CODEC_PACK] = &halved, [COMP_CODEC_LZ4] = &kept, [COMP_CODEC_STRONG] = &kept
	};
	struct piece piece = { .len = 200000, .size = size };
	struct sample sample = { .len = piece.len, .pieces = &piece, .count = 1, .small = small };
	json_t *result;

	link.lower = "tcp";
	result = estimate(&link, &sample, costs);
	assert_near(number_of(result, "exchange_speedup"), exchange);
	assert_near(number_of(result, "stream_speedup"), stream);
	assert_string_equal(text_of(result, member(result, "reason") ? "reason" : "verdict"),
			    verdict);
	json_decref(result);
}

static void estimate_follows_the_busier_of_link_and_core(void **state)
{
	const uint64_t huge = (uint64_t)1 << 40;
	const struct link slow = { .speed = 1e9, .ranks = 1 };

	expect_estimate(slow, huge, 0, 2, 2, "should help");
	expect_estimate(slow, 200000, 0, 1.6, 2, "should help");
	expect_estimate(slow, huge, 200000, 4.0 / 3, 4.0 / 3, "should help");
	expect_estimate(slow, huge, 199800000, 1.0005, 1.0005, "small");
	expect_estimate((struct link){ .speed = 1e10, .ranks = 1 }, huge, 0, 1, 1.6, "may help");
	expect_estimate((struct link){ .speed = 1e10, .ranks = 1, .cpu = 6e-10 }, huge, 0, 1, 1,
			"link_too_fast");
	expect_estimate((struct link){ .speed = 1e11, .ranks = 1 }, huge, 0, 1, 1, "link_too_fast");
	expect_estimate((struct link){ .speed = 1e11, .ranks = 100 }, huge, 0, 2, 2, "should help");
}

static void timelines_fold_until_they_fit(void **state)
{
	json_t *timeline =
		json_pack("{so so so}", "1001", comp_record_of_bytes(1, 1), "1003",
			  comp_record_of_bytes(2, 1), "1255", comp_record_of_bytes(4, 1));

	for (int again = 0; again < 2; again++) {
		assert_int_equal(comp_timeline_fold(timeline), 4);
		assert_int_equal(json_object_size(timeline), 2);
		assert_int_equal(number_of(member(timeline, "1000"), "plain_bytes"), 3);
		assert_int_equal(number_of(member(timeline, "1252"), "plain_bytes"), 4);
	}
	json_decref(timeline);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(speeds_are_read_as_people_paste_them),
		cmocka_unit_test(speedup_is_of_medians_and_its_spread_of_pairs),
		cmocka_unit_test(verdict_needs_a_steady_change_of_some_size),
		cmocka_unit_test(estimate_follows_the_busier_of_link_and_core),
		cmocka_unit_test(timelines_fold_until_they_fit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
