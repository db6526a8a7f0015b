/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The source of pack's AVX-512 form, built on SIMDe's portable intrinsics so that any x86 CPU can
 * test its logic. It says nothing of speed, or of the instructions that the real build emits.
 */
#include "config.h"

#include "codec/pack/form.h"

#ifdef HAVE_SIMDE

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/gfni.h>

/* SIMDe 0.7 lacks most of the instructions that move marked lanes. */
static simde__m512i move_lanes(simde__m512i rest, uint64_t mask, simde__m512i src, size_t size,
			       bool expand)
{
	for (size_t lane = 0, rank = 0; lane < sizeof(src) / size; lane++) {
		if (!(mask >> lane & 1))
			continue;
		memcpy((char *)&rest + (expand ? lane : rank) * size,
		       (char *)&src + (expand ? rank : lane) * size, size);
		rank++;
	}
	return rest;
}

static void store_marked(uint8_t *dst, uint64_t mask, simde__m512i src)
{
	for (size_t lane = 0; lane < sizeof(src); lane++) {
		if (mask >> lane & 1)
			dst[lane] = ((uint8_t *)&src)[lane];
	}
}

/* SIMDe's own shifts an int by 31, which UBSan rejects. */
static uint32_t test_halves(simde__m512i a, simde__m512i b)
{
	uint16_t left[32], right[32];
	uint32_t mask = 0;

	memcpy(left, &a, sizeof(left));
	memcpy(right, &b, sizeof(right));
	for (unsigned int lane = 0; lane < 32; lane++)
		mask |= (uint32_t)((left[lane] & right[lane]) != 0) << lane;
	return mask;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): these are the intrinsics' own names */
#undef _mm512_mask_compress_epi8
#undef _mm512_mask_compress_epi16
#undef _mm512_mask_expand_epi8
#undef _mm512_maskz_expand_epi8
#undef _mm512_maskz_expand_epi16
#undef _mm512_maskz_expand_epi32
#undef _mm512_maskz_expand_epi64
#undef _mm512_mask_compress_epi32
#undef _mm512_mask_compress_epi64
#undef _mm512_mask_storeu_epi8
#undef _mm512_test_epi16_mask
#define _mm512_test_epi16_mask test_halves
#define _mm512_mask_storeu_epi8 store_marked
#define _mm512_mask_compress_epi8(rest, mask, v) move_lanes(rest, mask, v, 1, false)
#define _mm512_mask_compress_epi16(rest, mask, v) move_lanes(rest, mask, v, 2, false)
#define _mm512_mask_compress_epi32(rest, mask, v) move_lanes(rest, mask, v, 4, false)
#define _mm512_mask_compress_epi64(rest, mask, v) move_lanes(rest, mask, v, 8, false)
#define _mm512_mask_expand_epi8(rest, mask, v) move_lanes(rest, mask, v, 1, true)
#define _mm512_maskz_expand_epi8(mask, v) move_lanes(_mm512_setzero_si512(), mask, v, 1, true)
#define _mm512_maskz_expand_epi16(mask, v) move_lanes(_mm512_setzero_si512(), mask, v, 2, true)
#define _mm512_maskz_expand_epi32(mask, v) move_lanes(_mm512_setzero_si512(), mask, v, 4, true)
#define _mm512_maskz_expand_epi64(mask, v) move_lanes(_mm512_setzero_si512(), mask, v, 8, true)

#define __builtin_cpu_supports(feature) ((feature)[0] != 0)
/* NOLINTEND(bugprone-reserved-identifier) */

/* Inlining every stage in every size would take minutes to compile. */
#define VEC_TARGET
#define VEC_INLINE static __attribute__((unused, noinline))
#define VEC_SETTLE(vec) (void)(vec)
#define UNROLL
#define pack_form_avx512 pack_form_avx512_simde

#include "codec/pack/avx512.c" /* NOLINT(bugprone-suspicious-include) */
#endif			       /* HAVE_SIMDE */
