/* SPDX-License-Identifier: BSD-2-Clause */
/* A hint spares pack its searches, and costs few bytes whatever the messages turn into. */
#include "codec/catalog.h"
#include "codec/state.h"
#include "support.h"

#define LEN (4 * (size_t)PACK_BLOCK)
#define ROUNDS 32

static struct comp_codec_state *state;
static struct pack_form counting;
static size_t trials;
static uint8_t plain[LEN], coded[2 * LEN], decoded[LEN];

/* Messages, as coded with one hint and without any. */
struct series {
	struct comp_hint hint;
	size_t hinted_len, fresh_len;
	size_t hinted_trials, fresh_trials;
};

static void count_trial(const struct pack_mode *mode, const struct pack_sample *sample,
			uint16_t weights[8])
{
	trials++;
	pack_best_form()->weigh(mode, sample, weights);
}

static size_t encode(const struct pack_form *form, struct comp_hint *hint, size_t len)
{
	const uint8_t *src = memcpy(fenced(FENCE_PLAIN, len), plain, len);
	size_t coded_len;

	trials = 0;
	coded_len = pack_encode_hinted(form, &state->pack, (struct pack_known){ 0 }, hint, src, len,
				       coded, sizeof(coded));
	/* The next message may lie where this one ended. */
	state->pack.track.next = 0;
	assert_int_equal(comp_codec_pack.decode(state, coded, coded_len, decoded, len), 0);
	assert_true(memcmp(decoded, plain, len) == 0);
	return coded_len;
}

static void send_kind(struct series *series, const struct data_kind *kind)
{
	data_fill(kind, plain, LEN);
	series->fresh_len += encode(&counting, NULL, LEN);
	series->fresh_trials += trials;
	series->hinted_len += encode(&counting, &series->hint, LEN);
	series->hinted_trials += trials;
}

static void alternating_kinds_are_each_remembered(void **unused)
{
	static const char *const names[PACK_HINT_KINDS] = { "f32 weights", "smooth f64",
							    "sorted i32", "bf16 weights" };

	random_rewind(true);
	for (size_t kinds = 1; kinds <= ARRAY_SIZE(names); kinds++) {
		struct series series = { 0 };

		for (size_t i = 0; i < ROUNDS * kinds; i++)
			send_kind(&series, data_kind_named(names[i % kinds]));
		assert_in_range(series.hinted_trials, 1, series.fresh_trials / 3);
		assert_in_range(series.hinted_len, 1, series.fresh_len + series.fresh_len / 100);
	}
}

/* An empty hint gets the same search, so what differs is only that a mode is used again. */
static void remembering_costs_no_kind_a_hundredth(void **unused)
{
	random_rewind(true);
	for (size_t i = 0; i < data_kind_count; i++) {
		struct comp_hint hint = { 0 };
		size_t kept = 0, alone = 0;

		/* Enough searches for their luck to even out. */
		for (size_t round = 0; round < 4 * ROUNDS; round++) {
			data_fill(&data_kinds[i], plain, LEN);
			kept += encode(&counting, &hint, LEN);
			alone += encode(&counting, &(struct comp_hint){ 0 }, LEN);
		}
		if (kept > alone + alone / 100)
			fail_msg("%s: %zu bytes, not %zu", data_kinds[i].name, kept, alone);
	}
}

static void noise_displaces_no_kind(void **unused)
{
	struct series series = { 0 };

	random_rewind(true);
	send_kind(&series, data_kind_named("sorted i32"));
	for (size_t i = 0; i < 2 * PACK_HINT_KINDS; i++)
		send_kind(&series, data_kind_named("noise"));
	send_kind(&series, data_kind_named("sorted i32"));
	assert_int_equal(trials, 2);
}

static void no_kind_suffers_from_another(void **unused)
{
	random_rewind(true);
	for (size_t first = 0; first < data_kind_count; first++) {
		struct comp_hint before = { 0 };

		data_fill(&data_kinds[first], plain, LEN);
		encode(&counting, &before, LEN);
		for (size_t second = 0; second < data_kind_count; second++) {
			struct comp_hint used = before, empty = { 0 };
			size_t after, alone;

			/* Within a kind the luck of one search decides, so that takes a series. */
			if (second == first)
				continue;
			data_fill(&data_kinds[second], plain, LEN);
			after = encode(&counting, &used, LEN);
			alone = encode(&counting, &empty, LEN);
			if (after > alone + LEN / 32)
				fail_msg("%s after %s: %zu bytes, not %zu", data_kinds[second].name,
					 data_kinds[first].name, after, alone);
		}
	}
}

/* Gives the latest memory a mode that does badly, and that the message in plain is sure to get. */
static void mislead(struct comp_hint *hint, struct pack_mode mode)
{
	hint->kinds[0].choice.mode = mode;
	pack_hint_learn(&counting, &hint->kinds[0], plain);
}

static void a_mode_that_does_badly_is_dropped(void **unused)
{
	struct comp_hint hint = { 0 };
	size_t best;

	random_rewind(true);
	data_fill(data_kind_named("sorted i32"), plain, LEN);
	best = encode(&counting, &hint, LEN);
	mislead(&hint, (struct pack_mode){ .size = 1, .stride = 1 });
	/* It costs one block, and nothing in the next message. */
	assert_in_range(encode(&counting, &hint, LEN), best + PACK_BLOCK / 4, best + PACK_BLOCK);
	assert_in_range(encode(&counting, &hint, LEN), 1, best + best / 100);
}

static void a_mode_that_seems_to_do_well_is_still_reviewed(void **unused)
{
	struct comp_hint hint = { 0 };
	size_t best, len, messages = 1;

	random_rewind(true);
	data_fill(data_kind_named("sorted i32"), plain, LEN);
	best = encode(&counting, &hint, LEN);
	mislead(&hint, (struct pack_mode){ .size = 4, .order = 3, .stride = 1 });
	len = encode(&counting, &(struct comp_hint){ { hint.kinds[0] } }, PACK_BLOCK);
	hint.kinds[0].choice.first_len = hint.kinds[0].choice.expected = len;
	while (encode(&counting, &hint, LEN) > best + best / 100)
		assert_in_range(++messages, 0, 8);
	assert_in_range(messages, 2, 8);
}

static void forms_agree_on_any_series(void **unused)
{
	static uint8_t want[sizeof(coded)];
	struct comp_hint scalar = { 0 }, best = { 0 };
	size_t len = LEN;

	random_rewind(false);
	for (size_t i = 0; i < 200; i++) {
		size_t coded_len;

		if (!i || random_below(2))
			data_fill_mixed(plain, LEN);
		if (random_below(2))
			len = random_below(2) ? random_length(LEN) : LEN - random_below(LEN);
		coded_len = encode(&pack_form_scalar, &scalar, len);
		memcpy(want, coded, coded_len);
		assert_int_equal(encode(pack_best_form(), &best, len), coded_len);
		assert_true(memcmp(coded, want, coded_len) == 0);
	}
}

static void only_pack_takes_the_hint(void **unused)
{
	const struct comp_shape shape = { .type = COMP_TYPE_I32 };

	data_fill(data_kind_named("sorted i32"), plain, LEN);
	for (unsigned int i = 0; i < 2 * COMP_CODEC_COUNT; i++) {
		struct comp_hint hint = { 0 };

		state->pack.track.next = 0;
		assert_true(comp_codec_encode_hinted(comp_codec_by_id(i / 2), state,
						     i % 2 ? &shape : NULL, &hint, plain, LEN,
						     coded, sizeof(coded)));
		assert_int_equal(hint.kinds[0].choice.pays, i / 2 == COMP_CODEC_PACK);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(alternating_kinds_are_each_remembered),
		cmocka_unit_test(remembering_costs_no_kind_a_hundredth),
		cmocka_unit_test(noise_displaces_no_kind),
		cmocka_unit_test(no_kind_suffers_from_another),
		cmocka_unit_test(a_mode_that_does_badly_is_dropped),
		cmocka_unit_test(a_mode_that_seems_to_do_well_is_still_reviewed),
		cmocka_unit_test(forms_agree_on_any_series),
		cmocka_unit_test(only_pack_takes_the_hint),
	};
	int failed;

	random_start();
	counting = *pack_best_form();
	counting.weigh = count_trial;
	state = comp_codec_state_new(1);
	failed = !state || cmocka_run_group_tests(tests, NULL, NULL);
	comp_codec_state_free(state);
	return failed;
}
