/* SPDX-License-Identifier: BSD-2-Clause */
/* The codecs that are told a shape: their format, their gain over guessing, and lossy's bound. */
#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <fpu_control.h>
#endif

#include "codec/catalog.h"
#include "codec/state.h"
#include "fields.h"
#include "support.h"

#define ROOM (COMP_CHUNK_MAX + 4096)
#define FOR_EACH_FORM(form) \
	for (const struct pack_form *const *next = pack_forms, *(form); ((form) = *next++);) \
		if ((form)->usable())

static struct comp_codec_state *state;
static struct grid_work work;
static uint8_t plain[COMP_CHUNK_MAX], decoded[COMP_CHUNK_MAX], coded[ROOM];

static int decode(const struct pack_form *form, bool lossy, const uint8_t *src, size_t len,
		  uint8_t *dst, size_t plain_len)
{
	uint8_t *in = memcpy(fenced(FENCE_CODED, len), src, len);
	uint8_t *out = memset(fenced(FENCE_DECODED, plain_len), 0xa5, plain_len);
	int ret = grid_decode(form, &state->pack, lossy, in, len, out, plain_len);

	memcpy(dst, out, plain_len);
	return ret;
}

static void expect_plain(bool lossy, const uint8_t *src, size_t len, const void *want,
			 size_t plain_len)
{
	FOR_EACH_FORM(form)
	{
		assert_int_equal(decode(form, lossy, src, len, decoded, plain_len), 0);
		assert_memory_equal(decoded, want, plain_len);
	}
	for (size_t cut = 0; cut < len; cut++)
		assert_int_equal(decode(pack_best_form(), lossy, src, cut, decoded, plain_len),
				 -EINVAL);
}

static void expect_refusal(const uint8_t *src, size_t len, size_t plain_len, size_t at,
			   uint8_t byte)
{
	memcpy(coded, src, len);
	coded[at] = byte;
	assert_int_equal(decode(pack_best_form(), true, coded, len, decoded, plain_len), -EINVAL);
}

static void golden_grid(void **unused)
{
	/* Bytes, at order 2 with lag 2 and order 1 with lag 6, in one stored block. */
	static const uint8_t bytes[] = { 0, 0x06, 0, 0,	 2,  0, 0, 0, 6, 0,    0,
					 0, 8,	  0, 10, 20, 1, 2, 0, 1, 0xf6, 0xeb };
	static const uint8_t bytes_plain[] = { 10, 20, 11, 22, 12, 25, 13, 27 };
	/* 16-bit values at order 1 with lag 1, after one byte of another and so with padding. */
	static const uint8_t skipped[] = { 0x05, 0x01, 0,   0, 1, 0, 0,	   0,	 0, 0,
					   0,	 0,    'h', 0, 4, 0, 0xff, 0x01, 2, 0 };

	expect_plain(false, bytes, sizeof(bytes), bytes_plain, sizeof(bytes_plain));
	expect_plain(false, skipped, sizeof(skipped), "h\xff\x01\x01\x02", 5);
	expect_refusal(bytes, sizeof(bytes), 8, 0, 0x04);     /* a skip as large as the size */
	expect_refusal(bytes, sizeof(bytes), 8, 0, 0x20);     /* a reserved bit */
	expect_refusal(bytes, sizeof(bytes), 8, 1, 0x07);     /* order 3 */
	expect_refusal(bytes, sizeof(bytes), 8, 2, 140);      /* a knee for bytes */
	expect_refusal(bytes, sizeof(bytes), 8, 4, 0);	      /* an order without a lag */
	expect_refusal(bytes, sizeof(bytes), 8, 11, 1);	      /* a lag past the end */
	expect_refusal(skipped, sizeof(skipped), 5, 0, 0x03); /* no whole element */
}

static void golden_lossy(void **unused)
{
	/* Steps of 0.25, and differences from one value to the next. */
	static const uint8_t f32[] = { 0x02, 0x01, 148, 0, 1,	 0, 0, 0, 0,	0,
				       0,    0,	   16,	0, 5,	 0, 0, 0, 0xf8, 0xff,
				       0xff, 0xff, 4,	0, 0x80, 0, 0, 0, 0xc0, 0x35 };
	static const uint32_t f32_plain[] = { 0x3fa00000, 0xbf400000, 0x4a000001, 0x7fc00001 };
	/* Steps of 2. */
	static const uint8_t f64[] = {
		0x03, 0, 0x34, 0x04, 0, 0, 0, 0, 0, 0, 0, 0, 16, 0,    3,
		0,    0, 0,    0,    0, 0, 0, 0, 0, 0, 0, 0, 0,	 0x40, 0xc3
	};
	const double f64_plain[] = { 6, -INFINITY };

	expect_plain(true, f32, sizeof(f32), f32_plain, sizeof(f32_plain));
	expect_plain(true, f64, sizeof(f64), f64_plain, sizeof(f64_plain));
	expect_refusal(f32, sizeof(f32), 16, 2, 24);
	expect_refusal(f32, sizeof(f32), 16, 2, 255);
	expect_refusal(f64, sizeof(f64), 16, 3, 0x08);
	assert_int_equal(
		comp_codec_by_id(COMP_CODEC_GRID)->decode(state, f32, sizeof(f32), decoded, 16),
		-EINVAL);
}

static void only_a_bound_selects_lossy(void **unused)
{
	const double no_bounds[] = { 0, -0.0, -1, NAN, -NAN, INFINITY, DBL_TRUE_MIN };
	struct comp_shape shape = { .bound = 0.5 };

	assert_null(comp_codec_choose("lossy"));
	assert_null(comp_codec_choose("grid"));
	for (shape.type = COMP_TYPE_UNKNOWN; shape.type <= COMP_TYPE_F64 + 1; shape.type++) {
		bool fits = shape.type == COMP_TYPE_F32 || shape.type == COMP_TYPE_F64;

		assert_int_equal(comp_codec_for_shape(&shape)->id,
				 fits ? COMP_CODEC_LOSSY : COMP_CODEC_PACK);
	}
	for (size_t i = 0; i < 2 * ARRAY_SIZE(no_bounds); i++) {
		shape = (struct comp_shape){ COMP_TYPE_F32 + i % 2, .nx = 100,
					     .bound = no_bounds[i / 2] };
		assert_int_equal(comp_codec_for_shape(&shape)->id, COMP_CODEC_GRID);
	}
	assert_int_equal(
		comp_encode_shaped(&comp_codec_lossy, state, NULL, plain, 4096, coded, ROOM), 0);
}

static size_t round_trip(const struct comp_codec *codec, const struct comp_shape *shape, size_t len)
{
	size_t coded_len = comp_encode_shaped(codec, state, shape, plain, len, coded, ROOM);

	assert_int_not_equal(coded_len, 0);
	assert_int_equal(comp_codec_by_id(codec->id)->decode(state, coded, coded_len, decoded, len),
			 0);
	if (codec->id == COMP_CODEC_LOSSY)
		assert_true(within_bound(shape, plain, decoded, len));
	else
		assert_true(memcmp(plain, decoded, len) == 0);
	return coded_len;
}

/* Also with a bound, which every codec but lossy has to ignore. */
static void any_shape_suits_any_data(void **unused)
{
	static const enum comp_codec_id ids[] = { COMP_CODEC_PACK, COMP_CODEC_STRONG,
						  COMP_CODEC_LZ4, COMP_CODEC_GRID,
						  COMP_CODEC_LOSSY };

	random_rewind(false);
	for (size_t i = 0; i < 500; i++) {
		size_t len = 15 + random_length(i % 8 ? 3 * PACK_BLOCK : COMP_CHUNK_MAX - 15);
		struct comp_shape shape = random_shape();

		data_fill_mixed(plain, len);
		round_trip(comp_codec_by_id(ids[i % ARRAY_SIZE(ids)]), &shape, len);
	}
}

static size_t encode(const struct pack_form *form, const struct grid_plan *plan, const uint8_t *src,
		     size_t len, uint8_t *dst, size_t cap)
{
	/* No result may depend on what an earlier call left behind. */
	memset(&state->pack, (int)random_below(256), sizeof(state->pack));
	memset(&work, (int)random_below(256), 4 * PACK_BLOCK);
	return grid_encode(form, &state->pack, &work, plan, src, len, dst, cap);
}

static void forms_agree(void **unused)
{
	static uint8_t damaged[ROOM], want[COMP_CHUNK_MAX], want_damaged[COMP_CHUNK_MAX];
	const struct pack_form *scalar = &pack_form_scalar;
	size_t predicted[GRID_AXES] = { 0 };

	random_rewind(false);
	for (size_t i = 0; i < 300; i++) {
		size_t len = 15 + random_length(i % 4 ? 4 * PACK_BLOCK : COMP_CHUNK_MAX - 15),
		       coded_len;
		struct comp_shape shape = random_shape();
		struct grid_plan plan = grid_plan_of(&shape, COMP_CODEC_LOSSY, len);
		uint8_t *src = fenced(FENCE_PLAIN, len);
		int verdict;

		field_fill(&shape, src, len);
		coded_len = encode(scalar, &plan, src, len, coded, ROOM);
		predicted[0] += (coded[1] & 3) != 0;
		predicted[1] += coded[1] >> 2 != 0;
		assert_int_equal(decode(scalar, true, coded, coded_len, want, len), 0);
		assert_true(within_bound(&shape, src, want, len));
		random_damage(memcpy(damaged, coded, coded_len), coded_len);
		verdict = decode(scalar, true, damaged, coded_len, want_damaged, len);

		FOR_EACH_FORM(form)
		{
			size_t cap = random_below(coded_len);
			uint8_t *dst = fenced(FENCE_CODED, coded_len);

			assert_int_equal(encode(form, &plan, src, len, dst, coded_len), coded_len);
			assert_true(memcmp(dst, coded, coded_len) == 0);
			assert_int_equal(
				encode(form, &plan, src, len, fenced(FENCE_CODED, cap), cap), 0);
			assert_int_equal(decode(form, true, coded, coded_len, decoded, len), 0);
			assert_true(memcmp(decoded, want, len) == 0);
			assert_int_equal(decode(form, true, damaged, coded_len, decoded, len),
					 verdict);
			assert_true(verdict || memcmp(decoded, want_damaged, len) == 0);
		}
	}
	assert_true(predicted[0] && predicted[1]);
}

/* Rounding modes, flushing to zero, and traps on every exception. */
static void set_environment(size_t choice)
{
	static const int roundings[] = { FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO };

	fesetround(roundings[choice % 4]);
#ifdef __x86_64__
	if (choice / 4 % 2)
		_mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
	if (choice / 4 % 2) {
		fpu_control_t control;

		_FPU_GETCW(control);
		_FPU_SETCW(control | 1 << 24);
	}
#endif
	feclearexcept(FE_ALL_EXCEPT);
	feenableexcept(FE_ALL_EXCEPT);
}

/* The bounds run through every exponent of f32, and over the whole range of f64. */
static void bound_holds_for_every_value(void **unused)
{
	static uint8_t want[PACK_BLOCK];
	const size_t len = sizeof(want);

	random_rewind(false);
	for (int exponent = -1074; exponent < 1024;
	     exponent += abs(exponent) < 160 || abs(exponent) > 960 ? 1 : 37) {
		for (enum comp_type type = COMP_TYPE_F32; type <= COMP_TYPE_F64; type++) {
			double factor = random_below(2) ? 1 : 1 + (double)random_below(1000) / 1000;
			struct comp_shape shape = { type, .nx = 24,
						    .bound = ldexp(factor, exponent) };
			struct grid_plan plan = grid_plan_of(&shape, COMP_CODEC_LOSSY, len);

			awkward_fill(&shape, plain, len);
			round_trip(&comp_codec_lossy, &shape, len);
			memcpy(want, decoded, len);
			FOR_EACH_FORM(form)
			{
				size_t coded_len;
				int ret;

				set_environment(random_below(8));
				coded_len = encode(form, &plan, plain, len, coded, ROOM);
				ret = decode(form, true, coded, coded_len, decoded, len);
				fesetenv(FE_DFL_ENV);
				assert_int_equal(ret, 0);
				assert_true(memcmp(decoded, want, len) == 0);
			}

			/* Values that are already rounded take on no more error. */
			memcpy(plain, want, len);
			round_trip(&comp_codec_lossy, &shape, len);
			assert_true(memcmp(decoded, want, len) == 0);
		}
	}
}

static void shapes_gain(void **unused)
{
	static const struct {
		struct comp_shape shape;
		double gain; /* the least, over pack's guess */
	} cases[] = {
		{ { COMP_TYPE_I16, .nx = 300 }, 1.5 },
		{ { COMP_TYPE_I32, .nx = 20, .ny = 30 }, 1.5 },
		{ { COMP_TYPE_F32, .fields = 23 }, 1.5 },
		{ { COMP_TYPE_F64, .fields = 3, .nx = 24, .ny = 24 }, 1.1 },
		{ { COMP_TYPE_F32, .nx = 500, .bound = 0.01 }, 3 },
		{ { COMP_TYPE_F64, .nx = 40, .ny = 40, .offset = 3, .bound = 0.01 }, 6 },
	};

	random_rewind(true);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct comp_shape *shape = &cases[i].shape;
		double guessed;

		field_fill(shape, plain, COMP_CHUNK_MAX);
		guessed = (double)round_trip(&comp_codec_pack, NULL, COMP_CHUNK_MAX);
		assert_in_range(round_trip(comp_codec_for_shape(shape), shape, COMP_CHUNK_MAX), 1,
				(size_t)(guessed / cases[i].gain));
	}
}

/* The type is always right. Half of the time the data is also, wrongly, said to be a grid. */
static void shapes_cost_little(void **unused)
{
	random_rewind(true);
	for (size_t i = 0; i < 2 * data_kind_count; i++) {
		const struct data_kind *kind = &data_kinds[i / 2];
		struct comp_shape shape = { COMP_TYPE_I8 + pack_size_log(kind->size),
					    .nx = i % 2 * 100, .ny = i % 2 * 20 };
		size_t guessed = 0, told = 0;

		for (size_t chunk = 0; chunk < 8; chunk++) {
			data_fill(kind, plain, COMP_CHUNK_MAX);
			guessed += round_trip(&comp_codec_pack, NULL, COMP_CHUNK_MAX) + GRID_HEADER;
			told += round_trip(comp_codec_for_shape(&shape), &shape, COMP_CHUNK_MAX);
		}
		assert_in_range(told, 1, guessed + guessed / (shape.nx ? 16 : 200));
	}
}

static void only_long_chunks_pay_for_a_search(void **unused)
{
	const struct comp_shape shape = { COMP_TYPE_I16, .nx = 300 };

	field_fill(&shape, plain, COMP_CHUNK_MAX);
	round_trip(&comp_codec_grid, &shape, COMP_CHUNK_MAX / 8);
	assert_int_equal(coded[1], 0);
	round_trip(&comp_codec_grid, &shape, COMP_CHUNK_MAX / 4);
	assert_int_not_equal(coded[1], 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(golden_grid),
		cmocka_unit_test(golden_lossy),
		cmocka_unit_test(only_a_bound_selects_lossy),
		cmocka_unit_test(any_shape_suits_any_data),
		cmocka_unit_test(forms_agree),
		cmocka_unit_test(bound_holds_for_every_value),
		cmocka_unit_test(shapes_gain),
		cmocka_unit_test(shapes_cost_little),
		cmocka_unit_test(only_long_chunks_pay_for_a_search),
	};
	int failed;

	random_start();
	state = comp_codec_state_new(1);
	failed = !state || cmocka_run_group_tests(tests, NULL, NULL);
	comp_codec_state_free(state);
	return failed;
}
