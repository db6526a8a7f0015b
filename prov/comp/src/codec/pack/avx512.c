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
			      "avx512vbmi,avx512vbmi2")))
#endif
#define VEC_BYTES 64

#include "codec/pack/rows_x86.h"

/* The compiler's test also asks XCR0 whether the system saves the 512-bit registers. */
static bool avx512_usable(void)
{
	return pack_form_avx2.usable() && __builtin_cpu_supports("avx512f") &&
	       __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
	       __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
	       __builtin_cpu_supports("avx512vbmi2");
}

/* Compressing stays between registers, since Zen 4 is very slow to compress to memory. */
VEC_INLINE uint8_t *segment_put_marked(uint8_t *dst, const uint8_t *segment, const uint8_t *marks)
{
	UNROLL
	for (size_t pos = 0; pos < PACK_SEGMENT; pos += VEC_BYTES) {
		__m512i v = (__m512i)vec_load(segment + pos);
		uint64_t mask = pack_load(marks + pos / 8, 8);

		vec_store(dst, (vec_t)_mm512_mask_compress_epi8(v, mask, v));
		dst += __builtin_popcountll(mask);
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

VEC_INLINE vec_t vec_of_row(row_t row)
{
	return (vec_t)_mm512_castsi256_si512((__m256i)row);
}

VEC_INLINE row_t vec_row(vec_t vec, unsigned int row)
{
	return (row_t)(row ? _mm512_extracti64x4_epi64((__m512i)vec, 1)
			   : _mm512_castsi512_si256((__m512i)vec));
}

VEC_INLINE vec_t vec_load_rows(const uint8_t *src, size_t step)
{
	return (vec_t)_mm512_inserti64x4((__m512i)vec_of_row(row_load(src)),
					 (__m256i)row_load(src + step), 1);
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

VEC_INLINE vec_t pick(vec_t index, vec_t a, vec_t b)
{
	return (vec_t)_mm512_permutex2var_epi8((__m512i)a, (__m512i)index, (__m512i)b);
}

/* Each round deals the even bytes to the first half of v and the odd ones to the second. */
VEC_INLINE void vec_to_planes(vec_t *v, unsigned int size)
{
	vec_t even = positions() + positions(), old[PACK_SIZE_MAX];

	UNROLL
	for (unsigned int round = 0; round < pack_size_log(size); round++) {
		UNROLL
		for (size_t i = 0; i < size; i++)
			old[i] = v[i];
		UNROLL
		for (size_t i = 0; i < size / 2; i++) {
			v[i] = pick(even, old[2 * i], old[2 * i + 1]);
			v[size / 2 + i] = pick(even + 1, old[2 * i], old[2 * i + 1]);
		}
	}
}

VEC_INLINE void vec_from_planes(vec_t *v, unsigned int size)
{
	vec_t low = positions() >> 1 | (positions() & 1) << 6, old[PACK_SIZE_MAX];

	UNROLL
	for (unsigned int round = 0; round < pack_size_log(size); round++) {
		UNROLL
		for (size_t i = 0; i < size; i++)
			old[i] = v[i];
		UNROLL
		for (size_t i = 0; i < size / 2; i++) {
			v[2 * i] = pick(low, old[i], old[size / 2 + i]);
			v[2 * i + 1] = pick(low + VEC_BYTES / 2, old[i], old[size / 2 + i]);
		}
	}
}

struct vec_scan {
	vec_t carry;
};

VEC_INLINE vec_t vec_scan(struct vec_scan *scan, vec_t vec, unsigned int lag, unsigned int size)
{
	vec_t last = positions() | (uint8_t)(VEC_BYTES - lag), carry = scan->carry;

	UNROLL
	for (unsigned int log = pack_size_log(lag); log < 6; log++) {
		__m512i index = (__m512i)(positions() - (uint8_t)(1 << log));

		vec = vec_add(vec,
			      (vec_t)_mm512_maskz_permutexvar_epi8(~0ULL << (1 << log), index,
								   (__m512i)vec),
			      size);
	}
	scan->carry =
		vec_add(carry, (vec_t)_mm512_permutexvar_epi8((__m512i)last, (__m512i)vec), size);
	return vec_add(vec, carry, size);
}

#include "codec/pack/vec_planes.h"
#include "codec/pack/vec_values.h"

const struct pack_form pack_form_avx512 = { .name = "avx512", .usable = avx512_usable, VEC_STAGES };
#endif /* __x86_64__ */
