/* SPDX-License-Identifier: BSD-2-Clause */
/* Each form of pack against streams written from the format document, and against scalar. */
#include "config.h"

#include <errno.h>

#include "codec/codec.h"
#include "codec/pack/pack.h"
#include "support.h"

#define ROOM (COMP_CHUNK_MAX + 4096)

#ifdef HAVE_SIMDE
extern const struct pack_form pack_form_avx512_simde;
#define SIMDE pack_form_avx512_simde
#else
/* Stands for a form that this build lacks. */
static const struct pack_form missing __attribute__((unused));
#define SIMDE missing
#endif

static const struct pack_form *const scalar = &pack_form_scalar;
static struct pack_work work;
static uint8_t plain[COMP_CHUNK_MAX], want[ROOM], got[ROOM];

static const struct pack_form *form_or_skip(void **state)
{
	const struct pack_form *form = *state;

	if (!form->usable || !form->usable())
		skip();
	random_rewind(false);
	return form;
}

/* No result may depend on what an earlier call left behind. */
static struct pack_work *dirty_work(void)
{
	return memset(&work, (int)random_below(256), sizeof(work));
}

static int decode(const struct pack_form *form, const uint8_t *src, size_t len, uint8_t *dst,
		  size_t plain_len)
{
	uint8_t *in = memcpy(fenced(FENCE_CODED, len), src, len);
	uint8_t *out = memset(fenced(FENCE_DECODED, plain_len), 0xa5, plain_len);
	int ret = pack_decode(form, dirty_work(), in, len, out, plain_len);

	memcpy(dst, out, plain_len);
	return ret;
}

static void expect_plain(const struct pack_form *form, const uint8_t *src, size_t len,
			 const void *expected, size_t plain_len)
{
	assert_int_equal(decode(form, src, len, got, plain_len), 0);
	assert_true(memcmp(got, expected, plain_len) == 0);
}

static void expect_refusal(const struct pack_form *form, const uint8_t *src, size_t len,
			   size_t plain_len, size_t at, uint8_t byte)
{
	memcpy(want, src, len);
	want[at] = byte;
	assert_int_equal(decode(form, want, len, got, plain_len), -EINVAL);
}

static void golden_sparse(void **state)
{
	static const uint8_t stream[] = { 8, 0, 0x05, 0x00, 0xe8, 0x03, 0x01, 0x00, 1, 3 };
	static const uint8_t stored[] = { 3, 0, 'a', 'b', 'c' };
	const struct pack_form *form = form_or_skip(state);
	uint16_t values[32] = { 1000 };

	for (size_t i = 1; i < ARRAY_SIZE(values); i++)
		values[i] = 1003;
	expect_plain(form, stream, sizeof(stream), values, sizeof(values));
	expect_plain(form, stored, sizeof(stored), "abc", 3);
	expect_refusal(form, stored, sizeof(stored), 2, 0, 3);	/* longer than its plain length */
	expect_refusal(form, stream, sizeof(stream), 64, 0, 7); /* the table falls short */
	expect_refusal(form, stream, sizeof(stream), 64, 0, 9); /* and runs over */
	expect_refusal(form, stream, sizeof(stream), 64, 3, 0x04); /* skip 2 of size 2 */
	expect_refusal(form, stream, sizeof(stream), 64, 3, 0x30); /* 3 noise planes of 2 */
	expect_refusal(form, stream, sizeof(stream), 64, 6, 0x00); /* bytes left over */
	expect_refusal(form, stream, sizeof(stream), 64, 6, 0x02); /* a body past the end */
	for (unsigned int kind = 1; kind < 256; kind++) /* unknown, or without its body */
		expect_refusal(form, stream, sizeof(stream), 64, 7, kind);
}

static void golden_switches(void **state)
{
	static const uint8_t stream[] = {
		23,   0,    0x9a, 0x13, /* size 4, order 2, stride 2, fold, zeros, skip 1, noise 1
					 */
		0,    0,    0,	  0x7f, /* the base is 1.0f, folded */
		'h',  't',  'u',	/* head and tail */
		0x1d, 0x02,		/* of 10 elements, 0, 2, 3, 4 and 9 */
		0,    1,    2,	  0xfe, 0,	    /* plane 0 */
		0x00, 0x00, 0x02, 1,	1, 4, 0xff, /* planes 1 to 3, and a body */
	};
	/* Folded and less the base: 0, 0x01000001, 2, 0x02000000, 0xff000004. */
	static const uint32_t values[10] = { [0] = 0x3f800000,
					     [2] = 0xc0000000,
					     [3] = 0x3f800001,
					     [4] = 0x40800000,
					     [9] = 0x3f000002 };
	const struct pack_form *form = form_or_skip(state);
	uint8_t expected[43] = { 'h', [41] = 't', 'u' };

	memcpy(expected + 1, values, sizeof(values));
	expect_plain(form, stream, sizeof(stream), expected, sizeof(expected));
	expect_refusal(form, stream, sizeof(stream), 43, 12, 0x04); /* keeps element 10 */
	expect_refusal(form, stream, sizeof(stream), 43, 23, 1);    /* a position twice */
}

static void golden_dense(void **state)
{
	/* Size 1, base 100: a low segment of width 3, a high one of width 1, and 2 raw digits. */
	uint8_t stream[8 + 96 + 32 + 2 + 2] = {
		sizeof(stream) - 2, 0, 0, 0, 100, 0x23, 0x41, 0x60
	};
	const struct pack_form *form = form_or_skip(state);
	uint8_t *low = stream + 8, *high = low + 96, expected[514];

	/* Code 0 is the digit -3. Column 5 has code 6 in row 0, 7 in row 2 and 1 in row 7. */
	memset(expected, 97, 256);
	low[5] = 0xc6;
	low[32 + 5] = 0x01;
	low[64 + 5] = 0x20;
	expected[5] = 103;
	expected[2 * 32 + 5] = 100 - 50;
	expected[7 * 32 + 5] = 98;
	/* An escape in row 1 comes before that in row 2, though its column is later. */
	low[9] = 0x38;
	expected[32 + 9] = 100 + 60;
	memset(expected + 256, 100, 256);
	high[31] = 0x02;
	expected[256 + 32 + 31] = 228;
	memcpy(high + 32, (uint8_t[]){ 1, 0xff, 60, (uint8_t)-50 }, 4);
	expected[512] = 101;
	expected[513] = 99;

	expect_plain(form, stream, sizeof(stream), expected, sizeof(expected));
	expect_refusal(form, stream, sizeof(stream), 514, 8, 0x07);  /* an escape too many */
	expect_refusal(form, stream, sizeof(stream), 514, 8 + 9, 0); /* and one too few */
}

/* Damage either stops both forms or gives both the same bytes. */
static void agree_on_damage(const struct pack_form *form, const uint8_t *src, size_t len,
			    size_t plain_len)
{
	static uint8_t damaged[ROOM], reference[COMP_CHUNK_MAX];
	int ret;

	random_damage(memcpy(damaged, src, len), len);
	ret = decode(scalar, damaged, len, reference, plain_len);
	assert_int_equal(decode(form, damaged, len, got, plain_len), ret);
	assert_true(ret == -EINVAL || memcmp(got, reference, plain_len) == 0);
}

static void chunks_match_scalar(void **state)
{
	const struct pack_form *form = form_or_skip(state);

	for (size_t i = 0; i < 400; i++) {
		size_t len = random_length(i % 4 ? 3 * PACK_BLOCK : COMP_CHUNK_MAX), coded;
		uint8_t *src = fenced(FENCE_PLAIN, len), *dst;

		data_fill_mixed(src, len);
		coded = pack_encode(scalar, dirty_work(), src, len, want, ROOM);
		dst = fenced(FENCE_CODED, coded);
		assert_int_equal(pack_encode(form, dirty_work(), src, len, dst, coded), coded);
		assert_true(memcmp(dst, want, coded) == 0);
		expect_plain(form, want, coded, src, len);
		agree_on_damage(form, want, coded, len);
	}
}

/* Data that a mode suits, made by running its prediction forward over digits of every kind. */
static void fill_for_mode(const struct pack_mode *mode, size_t len)
{
	size_t elements = (len - mode->skip) / mode->size;
	const uint8_t *planes[PACK_SIZE_MAX];
	uint8_t bitmap[PACK_BLOCK / 8];

	for (size_t first = 0; first < PACK_BLOCK; first += PACK_SEGMENT) {
		size_t width = random_below(9), odds = random_length(PACK_SEGMENT);
		size_t shift = random_below(4) ? 0 : 8 - width;

		for (size_t i = first; i < first + PACK_SEGMENT; i++) {
			size_t digit = random_below(1 << width) - (1 << width) / 2;

			got[i] = (random_below(odds) ? digit : random_next()) << shift;
		}
	}
	for (size_t p = 0; p < mode->size; p++)
		planes[p] = got + p * (PACK_BLOCK / mode->size);
	for (size_t i = 0; i < sizeof(bitmap); i++)
		bitmap[i] = mode->zeros ? random_next() : 0xff;
	scalar->merge(mode, planes, elements, NULL, want, NULL);
	for (size_t i = 0; i < len; i++)
		plain[i] = i;
	scalar->scatter(mode->size, want, bitmap, elements, plain + mode->skip, NULL);
}

/* The search reaches few of the modes, but another encoder may use any. */
static void every_mode_matches_scalar(void **state)
{
	const struct pack_form *form = form_or_skip(state);
	size_t shrunk = 0;

	for (uint16_t word = 0; word < 3 * 512; word++) {
		size_t len = word < 512 ? PACK_BLOCK : 16 + random_below(PACK_BLOCK - 16);
		struct pack_mode mode, copy;
		uint16_t coded;
		uint8_t *src;

		assert_true(pack_mode_parse(word % 512, &mode));
		mode.skip = random_below(2) * random_below(mode.size);
		mode.noise = random_below(2) * random_below(mode.size + mode.zeros);
		mode.base = random_next() >> (64 - 8 * mode.size);
		fill_for_mode(&mode, len);
		src = memcpy(fenced(FENCE_PLAIN, len), plain, len);

		copy = mode;
		coded = pack_block_encode(scalar, dirty_work(), &copy, src, len, want + 2);
		assert_int_equal(pack_block_encode(form, dirty_work(), &mode, src, len, got),
				 coded);
		if (coded == len)
			continue;
		shrunk++;
		assert_true(memcmp(got, want + 2, coded) == 0);
		memcpy(want, &coded, 2);
		expect_plain(form, want, 2 + coded, plain, len);
		agree_on_damage(form, want, 2 + coded, len);
	}
	assert_in_range(shrunk, 1024, 3 * 512);
}

static void best_form_is_the_last_usable(void **state)
{
	const struct pack_form *last = NULL;

	for (size_t i = 0; pack_forms[i]; i++)
		last = pack_forms[i]->usable() ? pack_forms[i] : last;
	assert_ptr_equal(pack_best_form(), last);
	assert_string_equal(comp_pack_isa(), pack_best_form()->name);
	print_message("pack runs as %s\n", comp_pack_isa());
}

#define FORM_TEST(test, label, form) \
	{ \
#test "/" label, test, NULL, NULL, (void *)&(form) \
	}
#define FORM_TESTS(label, form) \
	FORM_TEST(golden_sparse, label, form), FORM_TEST(golden_switches, label, form), \
		FORM_TEST(golden_dense, label, form), FORM_TEST(chunks_match_scalar, label, form), \
		FORM_TEST(every_mode_matches_scalar, label, form)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FORM_TESTS("scalar", pack_form_scalar),
#ifdef __x86_64__
		FORM_TESTS("avx2", pack_form_avx2),
		FORM_TESTS("avx512", pack_form_avx512),
		FORM_TESTS("avx512 source on SIMDe", SIMDE),
#endif
#ifdef __aarch64__
		FORM_TESTS("neon", pack_form_neon),
#endif
		cmocka_unit_test(best_form_is_the_last_usable),
	};

	random_start();
	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
