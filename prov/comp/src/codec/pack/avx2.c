/* SPDX-License-Identifier: BSD-2-Clause */
/* The AVX2 form of pack: its primitives, and the vector stages built on them. */
#include "codec/pack/form.h"

#ifdef __x86_64__
#include <immintrin.h>

/* No pext or pdep: Zen 1 and 2 take hundreds of cycles over them. */
#define VEC_TARGET __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define VEC_BYTES 32

#include "codec/pack/rows_x86.h"
#include "codec/pack/shuffles.h"

static bool avx2_usable(void)
{
	__builtin_cpu_init();
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
	       __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
}

VEC_INLINE __m128i load16(const void *src)
{
	return _mm_loadu_si128(src);
}

VEC_INLINE __m256i load16_twice(const void *low, const void *high)
{
	return _mm256_inserti128_si256(_mm256_castsi128_si256(load16(low)), load16(high), 1);
}

/* A shuffle of eight bytes turned into one of eight 16-bit lanes. */
VEC_INLINE __m128i widen_shuffle(const uint64_t *shuffle)
{
	__m128i twice = _mm_unpacklo_epi8(load16(shuffle), load16(shuffle));

	return _mm_or_si128(_mm_add_epi8(twice, twice), _mm_set1_epi16(0x0100));
}

VEC_INLINE uint8_t *close_bytes(uint8_t *dst, __m128i bytes, uint8_t mask)
{
	_mm_storel_epi64((__m128i *)dst, _mm_shuffle_epi8(bytes, load16(&close_up[mask])));
	return dst + __builtin_popcountll(mask);
}

/* The place of the lowest bit that is set, or 64. */
VEC_INLINE size_t first_mark(uint64_t mask)
{
	return _tzcnt_u64(mask);
}

/* Spreads the next bytes of *src over the marked places of `rest`. */
VEC_INLINE vec_t spread_bytes(const uint8_t **src, const uint8_t *marks, vec_t rest)
{
	const uint8_t *from[4];
	__m256i even = load16_twice(&spread_out[marks[0]], &spread_out[marks[2]]);
	__m256i odd = load16_twice(&spread_out[marks[1]], &spread_out[marks[3]]);
	__m256i spread;

	UNROLL
	for (size_t i = 0; i < 4; i++) {
		from[i] = *src;
		*src += __builtin_popcountll(marks[i]);
	}
	spread = _mm256_unpacklo_epi64(_mm256_shuffle_epi8(load16_twice(from[0], from[2]), even),
				       _mm256_shuffle_epi8(load16_twice(from[1], from[3]), odd));
	return (vec_t)_mm256_blendv_epi8(spread, (__m256i)rest, _mm256_unpacklo_epi64(even, odd));
}

/* len is less than a vector. */
VEC_INLINE void vec_store_part(uint8_t *dst, vec_t vec, size_t len)
{
	memcpy(dst, &vec, len);
}

VEC_INLINE row_t vec_row(vec_t vec, unsigned int row)
{
	return vec;
}

VEC_INLINE vec_t vec_of_rows(const row_t *rows)
{
	return rows[0];
}

VEC_INLINE vec_t vec_min(vec_t a, vec_t b)
{
	return row_min(a, b);
}

/* These three give a bit for each byte. */
VEC_INLINE uint64_t vec_equal(vec_t vec, uint8_t byte)
{
	return row_mask((row_t)(vec == byte));
}

VEC_INLINE uint64_t vec_nonzero(vec_t vec)
{
	return vec_equal(vec, 0) ^ UINT32_MAX;
}

VEC_INLINE uint64_t vec_has_bit(vec_t vec, unsigned int bit)
{
	return row_mask(row_shl(vec, 7 - bit));
}

VEC_INLINE unsigned int vec_count_nonzero(vec_t vec)
{
	return __builtin_popcountll(vec_nonzero(vec));
}

/* Word i is the sum of the bytes of rows[i], each of which is below 16. */
VEC_INLINE words_t row_sums(const row_t rows[8])
{
	__m256i sums[4];

	/* Halving two rows into one first saves half the wide sums. */
	UNROLL
	for (size_t i = 0; i < 4; i++) {
		__m256i a = (__m256i)rows[2 * i], b = (__m256i)rows[2 * i + 1];

		sums[i] = _mm256_sad_epu8(
			_mm256_add_epi8(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
			_mm256_setzero_si256());
	}
	return add_halves(_mm256_packus_epi32(_mm256_packus_epi32(sums[0], sums[1]),
					      _mm256_packus_epi32(sums[2], sums[3])));
}

/* Word w - 1 is the number of probed digits that escape at width w. */
VEC_INLINE words_t count_escapes(const uint8_t *segment, unsigned int rows)
{
	/* A two-bit counter for each width, which three probes cannot overflow. */
	static const uint8_t narrow[16] = { 0, 0x01, 0x05, 0x05, 0x15, 0x15, 0x15, 0x15, 0x55 };
	static const uint8_t wide[16] = { 0, 0x01, 0x05, 0x05, 0x15, 0x15, 0x15, 0x15, 0x15 };
	row_t counters[2] = { 0 }, counts[8] = { 0 };

	UNROLL
	for (unsigned int probe = 0; probe < PACK_PROBES; probe++) {
		row_t magnitude = row_abs(row_load(segment + pack_probe_offset(rows, probe)));

		counters[0] += row_lookup(narrow, row_min(magnitude, (row_t){ 0 } + 8));
		counters[1] += row_lookup(wide, row_shr(magnitude, 4) & 15);
	}
	UNROLL
	for (unsigned int i = 0; i < 7; i++)
		counts[i] = row_shr(counters[i / 4], i % 4 * 2) & 3;
	return row_sums(counts);
}

/* pack_digit_weight() of each byte. */
VEC_INLINE vec_t vec_weights(vec_t digits)
{
	static const uint8_t low[16] = { 0, 3, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 6, 6, 6, 6 };
	static const uint8_t high[16] = { 0, 7, 8, 8, 9, 9, 9, 9, 9 };
	row_t magnitude = row_abs(digits);

	return row_max(row_lookup(low, magnitude), row_lookup(high, row_shr(magnitude, 4) & 15));
}

/* As many rows as fit, `step` bytes apart. */
VEC_INLINE vec_t vec_load_rows(const uint8_t *src, size_t step)
{
	return vec_load(src);
}

/* Appends the elements that are not zero to dst, and marks them in *kept. */
VEC_INLINE uint8_t *vec_drop_zeros(uint8_t *dst, vec_t vec, uint64_t *kept, unsigned int size)
{
	__m256i v = (__m256i)vec, zero = (__m256i)ELEMENTWISE(size, vec, (vec_t){ 0 }, x == y);
	__m128i halves[2] = { _mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1) };
	uint32_t mask;

	if (size == 1) {
		*kept = mask = ~row_mask((row_t)zero);
		UNROLL
		for (size_t i = 0; i < 2; i++) {
			dst = close_bytes(dst, halves[i], mask >> 16 * i);
			dst = close_bytes(dst, _mm_srli_si128(halves[i], 8), mask >> (16 * i + 8));
		}
		return dst;
	}
	if (size == 2) {
		mask = ~row_mask((row_t)_mm256_packs_epi16(zero, zero));
		*kept = (mask & 0xff) | (mask >> 8 & 0xff00);
		UNROLL
		for (size_t i = 0; i < 2; i++) {
			uint8_t half = mask >> 16 * i;

			_mm_storeu_si128(
				(__m128i *)dst,
				_mm_shuffle_epi8(halves[i], widen_shuffle(&close_up[half])));
			dst += 2 * (size_t)__builtin_popcount(half);
		}
		return dst;
	}
	mask = _mm256_movemask_ps((__m256)zero) ^ 0xff;
	*kept = size == 4 ? mask : (uint32_t)_mm256_movemask_pd((__m256d)zero) ^ 0xf;
	v = _mm256_permutevar8x32_epi32(v, _mm256_cvtepu8_epi32(load16(&close_up[mask])));
	vec_store(dst, (vec_t)v);
	return dst + 4 * (size_t)__builtin_popcount(mask);
}

/* Spreads the next elements of src over the lanes that are marked, with zeros between. */
VEC_INLINE vec_t vec_restore_zeros(const uint8_t *src, uint64_t kept, unsigned int size)
{
	static const uint8_t doubled[16] = { 0x00, 0x03, 0x0c, 0x0f, 0x30, 0x33, 0x3c, 0x3f,
					     0xc0, 0xc3, 0xcc, 0xcf, 0xf0, 0xf3, 0xfc, 0xff };
	__m256i index;

	if (size == 1)
		return spread_bytes(&src, (const uint8_t *)&kept, (vec_t){ 0 });
	if (size == 2) {
		index = _mm256_set_m128i(widen_shuffle(&spread_out[kept >> 8]),
					 widen_shuffle(&spread_out[kept & 0xff]));
		return (vec_t)_mm256_shuffle_epi8(
			load16_twice(src, src + 2 * (size_t)__builtin_popcount(kept & 0xff)),
			index);
	}
	index = _mm256_cvtepi8_epi32(load16(&spread_out[size == 4 ? kept : doubled[kept]]));
	return (vec_t)_mm256_andnot_si256(
		_mm256_srai_epi32(index, 31),
		_mm256_permutevar8x32_epi32((__m256i)vec_load(src), index));
}

/* Riffles the bytes of the first half of v with those of the second, in each 128-bit lane. */
VEC_INLINE void riffle(vec_t *v, unsigned int size)
{
	vec_t old[PACK_SIZE_MAX];

	UNROLL
	for (size_t i = 0; i < size; i++)
		old[i] = v[i];
	UNROLL
	for (size_t i = 0; i < size / 2; i++) {
		v[2 * i] = (vec_t)_mm256_unpacklo_epi8((__m256i)old[i], (__m256i)old[size / 2 + i]);
		v[2 * i + 1] =
			(vec_t)_mm256_unpackhi_epi8((__m256i)old[i], (__m256i)old[size / 2 + i]);
	}
}

/* Puts the bytes of each 128-bit lane in the order of their planes. */
VEC_INLINE vec_t sort_lanes(vec_t vec, unsigned int size)
{
	static const uint8_t orders[3][16] = {
		{ 0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15 },
		{ 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15 },
		{ 0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15 },
	};

	return (vec_t)_mm256_shuffle_epi8(
		(__m256i)vec, _mm256_broadcastsi128_si256(load16(orders[pack_size_log(size) - 1])));
}

/* Interleaves pairs of vectors in units of 2, 4 or 8 bytes, in each 128-bit lane. */
VEC_INLINE void transpose_step(vec_t *v, unsigned int unit, unsigned int size)
{
	size_t group = 16 / unit;
	__m256i old[PACK_SIZE_MAX];

	UNROLL
	for (size_t i = 0; i < size; i++)
		old[i] = (__m256i)v[i];
	UNROLL
	for (size_t i = 0; i < size; i += 2) {
		size_t to = i / group * group + i % group / 2;
		__m256i a = old[i], b = old[i + 1];

		v[to] = (vec_t)(unit == 2   ? _mm256_unpacklo_epi16(a, b)
				: unit == 4 ? _mm256_unpacklo_epi32(a, b)
					    : _mm256_unpacklo_epi64(a, b));
		v[to + group / 2] = (vec_t)(unit == 2	? _mm256_unpackhi_epi16(a, b)
					    : unit == 4 ? _mm256_unpackhi_epi32(a, b)
							: _mm256_unpackhi_epi64(a, b));
	}
}

/* Turns `size` vectors of elements into one vector for each of their bytes. */
VEC_INLINE void vec_to_planes(vec_t *v, unsigned int size)
{
	__m256i old[PACK_SIZE_MAX];

	UNROLL
	for (size_t i = 0; i < size; i++)
		old[i] = (__m256i)v[i];
	UNROLL
	for (size_t i = 0; i < size / 2; i++) {
		v[2 * i] = (vec_t)_mm256_permute2x128_si256(old[i], old[size / 2 + i], 0x20);
		v[2 * i + 1] = (vec_t)_mm256_permute2x128_si256(old[i], old[size / 2 + i], 0x31);
	}
	if (size < 2)
		return;
	UNROLL
	for (size_t i = 0; i < size; i++)
		v[i] = sort_lanes(v[i], size);
	UNROLL
	for (unsigned int unit = 16 / size; unit < 16; unit *= 2)
		transpose_step(v, unit, size);
}

VEC_INLINE void vec_from_planes(vec_t *v, unsigned int size)
{
	__m256i old[PACK_SIZE_MAX];

	UNROLL
	for (unsigned int i = 0; i < pack_size_log(size); i++)
		riffle(v, size);
	UNROLL
	for (size_t i = 0; i < size; i++)
		old[i] = (__m256i)v[i];
	UNROLL
	for (size_t i = 0; i < size / 2; i++) {
		v[i] = (vec_t)_mm256_permute2x128_si256(old[2 * i], old[2 * i + 1], 0x20);
		v[size / 2 + i] =
			(vec_t)_mm256_permute2x128_si256(old[2 * i], old[2 * i + 1], 0x31);
	}
}

/*
 * A run is the records that one lane sums by itself, one from each of as many vectors. With only
 * 16 registers and slow shuffles between lanes, it is best left at one.
 */
#define VEC_RUN 1

/* v holds a stretch of each plane in turn, and fills at least a run. */
VEC_INLINE void vec_runs_from_planes(vec_t *v, unsigned int lag, unsigned int size)
{
	vec_from_planes(v, size);
}

VEC_INLINE void vec_runs_to_values(vec_t *v, unsigned int lag)
{
}

/* Whether vec_slide() exists. Without it, earlier values are loaded again. */
#define VEC_SLIDES 0

/* A running sum. It starts from `carry`, with all else zero. */
struct vec_scan {
	vec_t carry;
	vec_t totals; /* of each 128-bit lane of the vector before */
};

/* Adds to each element the sum that stands `lag` bytes before it: 1, 2, 4 or 8. */
VEC_INLINE vec_t vec_scan(struct vec_scan *scan, vec_t vec, unsigned int lag, unsigned int size)
{
	uint64_t last = pack_repeat(0x0f0e0d0c0b0a0908ULL >> (64 - 8 * lag), lag);
	vec_t totals, between;

	if (lag <= 1)
		vec = vec_add(vec, (vec_t)_mm256_slli_si256((__m256i)vec, 1), size);
	if (lag <= 2)
		vec = vec_add(vec, (vec_t)_mm256_slli_si256((__m256i)vec, 2), size);
	if (lag <= 4)
		vec = vec_add(vec, (vec_t)_mm256_slli_si256((__m256i)vec, 4), size);
	vec = vec_add(vec, (vec_t)_mm256_slli_si256((__m256i)vec, 8), size);

	/* A lane's carry gains the two lanes before it, so no slow shuffle waits on the carry. */
	totals = (vec_t)_mm256_shuffle_epi8((__m256i)vec, (__m256i)vec_repeat(last, 8));
	between = (vec_t)_mm256_permute2x128_si256((__m256i)scan->totals, (__m256i)totals, 0x21);
	scan->carry = vec_add(scan->carry, vec_add(scan->totals, between, size), size);
	scan->totals = totals;
	return vec_add(vec, scan->carry, size);
}

#include "codec/grid/vec_stages.h"
#include "codec/pack/vec_marks.h"
#include "codec/pack/vec_planes.h"
#include "codec/pack/vec_values.h"

const struct pack_form pack_form_avx2 = { .name = "avx2", .usable = avx2_usable, VEC_STAGES };
#endif /* __x86_64__ */
