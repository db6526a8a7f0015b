/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The AVX-512 form of pack, for Ice Lake, Zen 4 and later. avx2.c says what each primitive does.
 * A test may bring its own intrinsics, and then defines VEC_TARGET.
 */
#include "codec/pack/form.h"

#ifdef __x86_64__
#ifndef VEC_TARGET
#include <immintrin.h>
#define VEC_TARGET \
	__attribute__((target("avx2,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl," \
			      "avx512vbmi,avx512vbmi2,avx512bitalg,gfni")))
#endif
#define VEC_BYTES 64

#include "codec/pack/rows_x86.h"

/* The compiler's test also asks XCR0 whether the system saves the 512-bit registers. */
static bool avx512_usable(void)
{
	return pack_form_avx2.usable() && __builtin_cpu_supports("avx512f") &&
	       __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
	       __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
	       __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bitalg") &&
	       __builtin_cpu_supports("gfni");
}

/* Compressing a vector is cheap enough to do for every segment. */
#define VEC_DEFERS_MARKS 0

/* Compressing stays between registers, since Zen 4 is very slow to compress to memory. */
VEC_INLINE uint8_t *segment_put_marked(uint8_t *dst, const uint8_t *segment, const uint8_t *marks)
{
	UNROLL
	for (size_t pos = 0; pos < PACK_SEGMENT; pos += VEC_BYTES) {
		__m512i v = (__m512i)vec_load(segment + pos);
		uint64_t mask = pack_load(marks + pos / 8, 8);
		size_t count = __builtin_popcountll(mask);

		/* A store off alignment is slow, and half a vector nearly always does. */
		v = _mm512_mask_compress_epi8(v, mask, v);
		row_store(dst, (row_t)_mm512_castsi512_si256(v));
		if (__builtin_expect(count > PACK_ROW, 0))
			vec_store(dst, (vec_t)v);
		dst += count;
	}
	return dst;
}

VEC_INLINE const uint8_t *segment_get_marked(const uint8_t *src, uint8_t *segment,
					     const uint8_t *marks)
{
	UNROLL
	for (size_t pos = 0; pos < PACK_SEGMENT; pos += VEC_BYTES) {
		__m512i v = (__m512i)vec_load(segment + pos);
		uint64_t mask = pack_load(marks + pos / 8, 8);

		vec_store(segment + pos,
			  (vec_t)_mm512_mask_expand_epi8(v, mask, (__m512i)vec_load(src)));
		src += __builtin_popcountll(mask);
	}
	return src;
}

VEC_INLINE void vec_store_part(uint8_t *dst, vec_t vec, size_t len)
{
	_mm512_mask_storeu_epi8(dst, (1ULL << len) - 1, (__m512i)vec);
}

VEC_INLINE row_t vec_row(vec_t vec, unsigned int row)
{
	return (row_t)(row ? _mm512_extracti64x4_epi64((__m512i)vec, 1)
			   : _mm512_castsi512_si256((__m512i)vec));
}

VEC_INLINE vec_t vec_of_rows(const row_t *rows)
{
	return (vec_t)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)rows[0]), (__m256i)rows[1],
					 1);
}

VEC_INLINE vec_t vec_load_rows(const uint8_t *src, size_t step)
{
	return vec_of_rows((row_t[]){ row_load(src), row_load(src + step) });
}

VEC_INLINE vec_t vec_min(vec_t a, vec_t b)
{
	return (vec_t)_mm512_min_epu8((__m512i)a, (__m512i)b);
}

VEC_INLINE uint64_t vec_equal(vec_t vec, uint8_t byte)
{
	return _mm512_cmpeq_epi8_mask((__m512i)vec, _mm512_set1_epi8((char)byte));
}

VEC_INLINE uint64_t vec_nonzero(vec_t vec)
{
	return _mm512_test_epi8_mask((__m512i)vec, (__m512i)vec);
}

VEC_INLINE uint64_t vec_has_bit(vec_t vec, unsigned int bit)
{
	return _mm512_test_epi8_mask((__m512i)vec, _mm512_set1_epi8((char)(1 << bit)));
}

VEC_INLINE unsigned int vec_count_nonzero(vec_t vec)
{
	return __builtin_popcountll(vec_nonzero(vec));
}

VEC_INLINE words_t count_escapes(const uint8_t *segment, unsigned int rows)
{
	/* By magnitude and by its upper half, a bit for each width that is too narrow. */
	static const uint8_t narrow[16] = {
		0, 1, 3, 3, 7, 7, 7, 7, 15, 15, 15, 15, 15, 15, 15, 15
	};
	static const uint8_t wide[16] = { 0, 31, 63, 63, 127, 127, 127, 127, 127 };
	const __m256i transpose = _mm256_set1_epi64x((long long)0x8040201008040201);
	row_t counts = { 0 };
	__m128i half;

	UNROLL
	for (unsigned int probe = 0; probe < PACK_PROBES; probe++) {
		row_t magnitude = row_abs(row_load(segment + pack_probe_offset(rows, probe)));
		row_t escapes = row_lookup(narrow, magnitude) |
				row_lookup(wide, row_shr(magnitude, 4) & 15);

		counts += (row_t)_mm256_popcnt_epi8(
			_mm256_gf2p8affine_epi64_epi8(transpose, (__m256i)escapes, 0));
	}
	half = _mm_add_epi8(_mm256_castsi256_si128((__m256i)counts),
			    _mm256_extracti128_si256((__m256i)counts, 1));
	return (words_t)_mm_cvtepu8_epi16(_mm_add_epi8(half, _mm_unpackhi_epi64(half, half)));
}

VEC_INLINE uint8_t *vec_drop_zeros(uint8_t *dst, vec_t vec, uint64_t *kept, unsigned int size)
{
	__m512i v = (__m512i)vec;

	if (size == 1) {
		*kept = _mm512_test_epi8_mask(v, v);
		v = _mm512_mask_compress_epi8(v, *kept, v);
	} else if (size == 2) {
		*kept = _mm512_test_epi16_mask(v, v);
		v = _mm512_mask_compress_epi16(v, *kept, v);
	} else if (size == 4) {
		*kept = _mm512_test_epi32_mask(v, v);
		v = _mm512_mask_compress_epi32(v, *kept, v);
	} else {
		*kept = _mm512_test_epi64_mask(v, v);
		v = _mm512_mask_compress_epi64(v, *kept, v);
	}
	vec_store(dst, (vec_t)v);
	return dst + (size_t)__builtin_popcountll(*kept) * size;
}

VEC_INLINE vec_t vec_restore_zeros(const uint8_t *src, uint64_t kept, unsigned int size)
{
	__m512i v = (__m512i)vec_load(src);

	if (size == 1)
		return (vec_t)_mm512_maskz_expand_epi8(kept, v);
	if (size == 2)
		return (vec_t)_mm512_maskz_expand_epi16(kept, v);
	if (size == 4)
		return (vec_t)_mm512_maskz_expand_epi32(kept, v);
	return (vec_t)_mm512_maskz_expand_epi64(kept, v);
}

/* Each byte's own position. */
VEC_INLINE vec_t positions(void)
{
	return (vec_t)((vec64_t){ 0, 1, 2, 3, 4, 5, 6, 7 } * 0x0808080808080808ULL +
		       0x0706050403020100ULL);
}

/* Moves units of `grain` bytes. Intel's cores take twice as long over bytes as over dwords. */
VEC_INLINE vec_t pick(vec_t index, vec_t a, vec_t b, unsigned int grain)
{
	if (grain >= 4)
		return (vec_t)_mm512_permutex2var_epi32((__m512i)a, (__m512i)((vec32_t)index >> 2),
							(__m512i)b);
	return (vec_t)_mm512_permutex2var_epi8((__m512i)a, (__m512i)index, (__m512i)b);
}

VEC_INLINE vec_t vec_weights(vec_t digits)
{
	const vec_t at = positions(), most = (vec_t){ 0 } + 9;
	/* A comparison gives -1 where it holds. */
	const vec_t table =
		(vec_t)(0 - 3 * (at > 0) - (at > 1) - (at > 3) - (at > 7) - (at > 15) - (at > 31));

	return pick(vec_min((vec_t)_mm512_abs_epi8((__m512i)digits), (vec_t){ 0 } + VEC_BYTES),
		    table, most, 1);
}

/*
 * Deals the even units to the first half of v and the odd ones to the second. Byte i of each vector
 * is then taken from its byte order[i].
 */
VEC_INLINE void deal(vec_t *v, unsigned int count, unsigned int grain, vec_t order)
{
	vec_t even = order + (order & (uint8_t)-grain), old[PACK_SIZE_MAX];

	UNROLL
	for (size_t i = 0; i < count; i++)
		old[i] = v[i];
	UNROLL
	for (size_t i = 0; i < count / 2; i++) {
		v[i] = pick(even, old[2 * i], old[2 * i + 1], 1);
		v[count / 2 + i] = pick(even + (uint8_t)grain, old[2 * i], old[2 * i + 1], 1);
	}
}

/* Interleaves the units of all the vectors. */
VEC_INLINE void interleave(vec_t *v, unsigned int count, unsigned int grain)
{
	vec_t at = positions(), old[PACK_SIZE_MAX];
	vec_t low = (at >> 1 & (uint8_t)-grain) | (at & (uint8_t)(grain - 1)) |
		    (at & (uint8_t)grain) << (6 - pack_size_log(grain));

	UNROLL
	for (unsigned int round = 0; round < pack_size_log(count); round++) {
		UNROLL
		for (size_t i = 0; i < count; i++)
			old[i] = v[i];
		UNROLL
		for (size_t i = 0; i < count / 2; i++) {
			v[2 * i] = pick(low, old[i], old[count / 2 + i], grain);
			v[2 * i + 1] = pick(low + VEC_BYTES / 2, old[i], old[count / 2 + i], grain);
		}
	}
}

VEC_INLINE void put_sparse(const uint8_t *segment, size_t listed, uint8_t *body)
{
	vec_t pairs = positions() >> 1 | (positions() & 1) << 6;

	UNROLL
	for (size_t first = 0; first < PACK_SEGMENT; first += VEC_BYTES) {
		__m512i digits = (__m512i)vec_load(segment + first),
			at = (__m512i)(positions() + (uint8_t)first);
		uint64_t mask = vec_nonzero((vec_t)digits);
		size_t len = 2 * (size_t)__builtin_popcountll(mask);

		at = _mm512_mask_compress_epi8(at, mask, at);
		digits = _mm512_mask_compress_epi8(digits, mask, digits);
		vec_store_part(body, pick(pairs, (vec_t)at, (vec_t)digits, 1), len);
		body += len;
	}
}

VEC_INLINE void vec_to_planes(vec_t *v, unsigned int size)
{
	UNROLL
	for (unsigned int round = 0; round < pack_size_log(size); round++)
		deal(v, size, 1, positions());
}

VEC_INLINE void vec_from_planes(vec_t *v, unsigned int size)
{
	interleave(v, size, 1);
}

/* Sums across a vector are slow, so a lane takes eight records and one sum serves them all. */
#define VEC_RUN 8

VEC_INLINE void vec_runs_from_planes(vec_t *v, unsigned int lag, unsigned int size)
{
	unsigned int log = pack_size_log(size);
	vec_t at = positions();

	deal(v, VEC_RUN, lag / size, at);
	deal(v, VEC_RUN, lag / size, at);
	/* Each vector is about to hold its planes end to end, and they interleave on the way. */
	deal(v, VEC_RUN, lag / size, at >> log | (at & (uint8_t)(size - 1)) << (6 - log));
}

VEC_INLINE void vec_runs_to_values(vec_t *v, unsigned int lag)
{
	interleave(v, VEC_RUN, lag);
}

#define VEC_SLIDES 1

/* The bytes that stand `lag` before those of vec, for a lag of up to a whole vector. */
VEC_INLINE vec_t vec_slide(vec_t before, vec_t vec, uint8_t lag, unsigned int size)
{
	return pick(positions() + (uint8_t)(VEC_BYTES - lag), before, vec, size);
}

struct vec_scan {
	vec_t carry;
};

VEC_INLINE vec_t vec_scan(struct vec_scan *scan, vec_t vec, unsigned int lag, unsigned int size)
{
	vec_t last = positions() | (uint8_t)(VEC_BYTES - lag), carry = scan->carry;

	/* Shifts have a third of the latency of permutes. */
	UNROLL
	for (unsigned int log = pack_size_log(lag); log < 3; log++)
		vec = vec_add(vec, (vec_t)((vec64_t)vec << (8 << log)), size);
	UNROLL
	for (unsigned int log = 3; log < 6; log++) {
		/* The upper half of each stretch gains the last record of the lower half. */
		vec_t index =
			(positions() & (uint8_t) - (2 << log)) | (last & (uint8_t)((1 << log) - 1));
		uint64_t upper = ~(~0ULL / ((1ULL << (1 << log)) + 1));
		__m512i gain =
			log == 3 ? _mm512_maskz_shuffle_epi8(upper, (__m512i)vec, (__m512i)index)
				 : _mm512_maskz_permutexvar_epi8(upper, (__m512i)index,
								 (__m512i)vec);

		vec = vec_add(vec, (vec_t)gain, size);
	}
	scan->carry =
		vec_add(carry, (vec_t)_mm512_permutexvar_epi8((__m512i)last, (__m512i)vec), size);
	return vec_add(vec, carry, size);
}

#include "codec/grid/vec_stages.h"
#include "codec/pack/vec_planes.h"
#include "codec/pack/vec_values.h"

const struct pack_form pack_form_avx512 = { .name = "avx512", .usable = avx512_usable, VEC_STAGES };
#endif /* __x86_64__ */
