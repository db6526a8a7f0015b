/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The primitives on one row that the AVX2 and AVX-512 forms share. The includer has brought in the
 * intrinsics and defined VEC_TARGET and VEC_BYTES.
 */
#ifndef COMP_PACK_ROWS_X86_H
#define COMP_PACK_ROWS_X86_H

#include "codec/pack/vec.h"

/* The top bit of each byte. */
VEC_INLINE uint32_t row_mask(row_t row)
{
	return _mm256_movemask_epi8((__m256i)row);
}

VEC_INLINE row_t row_abs(row_t row)
{
	return (row_t)_mm256_abs_epi8((__m256i)row);
}

VEC_INLINE row_t row_min(row_t a, row_t b)
{
	return (row_t)_mm256_min_epu8((__m256i)a, (__m256i)b);
}

VEC_INLINE row_t row_max(row_t a, row_t b)
{
	return (row_t)_mm256_max_epu8((__m256i)a, (__m256i)b);
}

/* Takes the low four bits of each index, and gives 0 where its top bit is set. */
VEC_INLINE row_t row_lookup(const uint8_t table[16], row_t index)
{
	__m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));

	return (row_t)_mm256_shuffle_epi8(both, (__m256i)index);
}

VEC_INLINE words_t add_halves(__m256i words)
{
	return (words_t)_mm_add_epi16(_mm256_castsi256_si128(words),
				      _mm256_extracti128_si256(words, 1));
}

/* Word i is the sum of the bytes whose position is i modulo 8. */
VEC_INLINE words_t row_column_sums(row_t row)
{
	__m256i zero = _mm256_setzero_si256();

	return add_halves(_mm256_add_epi16(_mm256_unpacklo_epi8((__m256i)row, zero),
					   _mm256_unpackhi_epi8((__m256i)row, zero)));
}

/* The least word in the low 16 bits, and above them the first place that holds it. */
VEC_INLINE uint32_t words_least(words_t words)
{
	return _mm_cvtsi128_si32(_mm_minpos_epu16((__m128i)words));
}

#endif /* COMP_PACK_ROWS_X86_H */
