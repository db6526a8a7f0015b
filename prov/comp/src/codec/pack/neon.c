/* SPDX-License-Identifier: BSD-2-Clause */
/* The NEON form of pack, for every 64-bit Arm CPU. avx2.c says what each primitive does. */
#include "codec/pack/form.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define VEC_TARGET
#define VEC_BYTES 16

#include "codec/pack/shuffles.h"
#include "codec/pack/vec.h"

static bool neon_usable(void)
{
	return true;
}

/* Each byte's own position. */
VEC_INLINE vec_t positions(void)
{
	return (vec_t){ 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
}

/* A bit for each element that is not zero. NEON has to add them up. */
VEC_INLINE uint64_t nonzero_elements(vec_t vec, unsigned int size)
{
	const uint16x8_t bits16 = { 1, 2, 4, 8, 16, 32, 64, 128 };
	const uint32x4_t bits32 = { 1, 2, 4, 8 };
	const uint64x2_t bits64 = { 1, 2 };
	vec_t set = ELEMENTWISE(size, vec, (vec_t){ 0 }, x != y);

	if (size == 1) {
		set &= (vec_t)vec_repeat(0x8040201008040201, 8);
		return vaddvq_u16((uint16x8_t)vzip1q_u8(set, vextq_u8(set, set, 8)));
	}
	if (size == 2)
		return vaddvq_u16((uint16x8_t)set & bits16);
	if (size == 4)
		return vaddvq_u32((uint32x4_t)set & bits32);
	return vaddvq_u64((uint64x2_t)set & bits64);
}

VEC_INLINE uint64_t vec_nonzero(vec_t vec)
{
	return nonzero_elements(vec, 1);
}

VEC_INLINE uint64_t vec_equal(vec_t vec, uint8_t byte)
{
	return vec_nonzero((vec_t)(vec == byte));
}

VEC_INLINE uint64_t vec_has_bit(vec_t vec, unsigned int bit)
{
	return vec_nonzero(vec & (uint8_t)(1 << bit));
}

VEC_INLINE vec_t vec_min(vec_t a, vec_t b)
{
	return vminq_u8(a, b);
}

VEC_INLINE unsigned int vec_count_nonzero(vec_t vec)
{
	return vaddvq_u8(vec_min(vec, vdupq_n_u8(1)));
}

VEC_INLINE row_t vec_row(vec_t vec, unsigned int row)
{
	return vec;
}

VEC_INLINE vec_t vec_of_rows(const row_t *rows)
{
	return rows[0];
}

VEC_INLINE vec_t vec_load_rows(const uint8_t *src, size_t step)
{
	return vec_load(src);
}

VEC_INLINE void vec_store_part(uint8_t *dst, vec_t vec, size_t len)
{
	memcpy(dst, &vec, len);
}

VEC_INLINE words_t row_column_sums(row_t row)
{
	return vaddl_u8(vget_low_u8(row), vget_high_u8(row));
}

VEC_INLINE uint32_t words_least(words_t words)
{
	const words_t places = { 0, 1, 2, 3, 4, 5, 6, 7 };
	uint16_t least = vminvq_u16(words);

	return (uint32_t)vminvq_u16(places | (words_t)(words != least)) << 16 | least;
}

VEC_INLINE words_t count_escapes(const uint8_t *segment, unsigned int rows)
{
	vec_t counts[8] = { 0 };

	UNROLL
	for (unsigned int probe = 0; probe < PACK_PROBES; probe++) {
		const uint8_t *row = segment + pack_probe_offset(rows, probe);

		UNROLL
		for (size_t column = 0; column < PACK_ROW; column += VEC_BYTES) {
			vec_t magnitude = (vec_t)vabsq_s8((int8x16_t)vec_load(row + column));

			/* A comparison gives -1 where it holds. */
			UNROLL
			for (unsigned int width = 1; width < 8; width++)
				counts[width - 1] -=
					(vec_t)(magnitude > (uint8_t)pack_zero_code(width));
		}
	}
	return vpaddlq_u8(vpaddq_u8(
		vpaddq_u8(vpaddq_u8(counts[0], counts[1]), vpaddq_u8(counts[2], counts[3])),
		vpaddq_u8(vpaddq_u8(counts[4], counts[5]), vpaddq_u8(counts[6], counts[7]))));
}

VEC_INLINE vec_t vec_weights(vec_t digits)
{
	vec_t magnitude = (vec_t)vqabsq_s8((int8x16_t)digits);

	return (10 - (vec_t)vclzq_u8(magnitude)) & (vec_t)(digits != 0);
}

VEC_INLINE size_t first_mark(uint64_t mask)
{
	return mask ? __builtin_ctzll(mask) : 64;
}

VEC_INLINE vec_t load16(const void *src)
{
	return vec_load(src);
}

VEC_INLINE uint8_t *close_bytes(uint8_t *dst, vec_t bytes, uint8_t mask)
{
	vst1_u8(dst, vqtbl1_u8(bytes, vcreate_u8(close_up[mask])));
	return dst + __builtin_popcount(mask);
}

VEC_INLINE vec_t spread_bytes(const uint8_t **src, const uint8_t *marks, vec_t rest)
{
	uint8_t low = __builtin_popcount(marks[0]);
	vec_t index = vcombine_u8(vcreate_u8(spread_out[marks[0]]),
				  vcreate_u8(spread_out[marks[1]]) + low);
	vec_t bytes = vec_load(*src);

	*src += low + __builtin_popcount(marks[1]);
	return vqtbx1q_u8(rest, bytes, index);
}

/* Applies a shuffle of lanes to elements. A lane that is out of range stays so, and gives zero. */
VEC_INLINE vec_t shuffle_elements(vec_t vec, const uint64_t *shuffle, unsigned int size)
{
	vec_t lanes = vqtbl1q_u8(load16(shuffle), positions() >> pack_size_log(size));
	vec_t starts = vqshlq_u8(lanes, vdupq_n_s8((int8_t)pack_size_log(size)));

	return vqtbl1q_u8(vec, starts | (positions() & (uint8_t)(size - 1)));
}

VEC_INLINE uint8_t *vec_drop_zeros(uint8_t *dst, vec_t vec, uint64_t *kept, unsigned int size)
{
	*kept = nonzero_elements(vec, size);
	if (size == 1)
		return close_bytes(close_bytes(dst, vec, *kept), vextq_u8(vec, vec, 8), *kept >> 8);
	vec_store(dst, shuffle_elements(vec, &close_up[*kept], size));
	return dst + (size_t)__builtin_popcountll(*kept) * size;
}

VEC_INLINE vec_t vec_restore_zeros(const uint8_t *src, uint64_t kept, unsigned int size)
{
	if (size == 1)
		return spread_bytes(&src, (const uint8_t *)&kept, (vec_t){ 0 });
	return shuffle_elements(vec_load(src), &spread_out[kept], size);
}

/* Each round deals the even bytes to the first half of v and the odd ones to the second. */
VEC_INLINE void vec_to_planes(vec_t *v, unsigned int size)
{
	vec_t old[PACK_SIZE_MAX];

	UNROLL
	for (unsigned int round = 0; round < pack_size_log(size); round++) {
		UNROLL
		for (size_t i = 0; i < size; i++)
			old[i] = v[i];
		UNROLL
		for (size_t i = 0; i < size / 2; i++) {
			v[i] = vuzp1q_u8(old[2 * i], old[2 * i + 1]);
			v[size / 2 + i] = vuzp2q_u8(old[2 * i], old[2 * i + 1]);
		}
	}
}

VEC_INLINE void vec_from_planes(vec_t *v, unsigned int size)
{
	vec_t old[PACK_SIZE_MAX];

	UNROLL
	for (unsigned int round = 0; round < pack_size_log(size); round++) {
		UNROLL
		for (size_t i = 0; i < size; i++)
			old[i] = v[i];
		UNROLL
		for (size_t i = 0; i < size / 2; i++) {
			v[2 * i] = vzip1q_u8(old[i], old[size / 2 + i]);
			v[2 * i + 1] = vzip2q_u8(old[i], old[size / 2 + i]);
		}
	}
}

/* A sum across so short a vector takes few steps. */
#define VEC_RUN 1

VEC_INLINE void vec_runs_from_planes(vec_t *v, unsigned int lag, unsigned int size)
{
	vec_from_planes(v, size);
}

VEC_INLINE void vec_runs_to_values(vec_t *v, unsigned int lag)
{
}

/* A lag may span four vectors. */
#define VEC_SLIDES 0

struct vec_scan {
	vec_t carry;
};

VEC_INLINE vec_t vec_scan(struct vec_scan *scan, vec_t vec, unsigned int lag, unsigned int size)
{
	const vec_t zero = { 0 }, last = positions() | (uint8_t)(VEC_BYTES - lag);
	vec_t carry = scan->carry;

	if (lag <= 1)
		vec = vec_add(vec, vextq_u8(zero, vec, VEC_BYTES - 1), size);
	if (lag <= 2)
		vec = vec_add(vec, vextq_u8(zero, vec, VEC_BYTES - 2), size);
	if (lag <= 4)
		vec = vec_add(vec, vextq_u8(zero, vec, VEC_BYTES - 4), size);
	vec = vec_add(vec, vextq_u8(zero, vec, VEC_BYTES - 8), size);
	scan->carry = vec_add(carry, vqtbl1q_u8(vec, last), size);
	return vec_add(vec, carry, size);
}

#include "codec/grid/vec_stages.h"
#include "codec/pack/vec_marks.h"
#include "codec/pack/vec_planes.h"
#include "codec/pack/vec_values.h"

const struct pack_form pack_form_neon = { .name = "neon", .usable = neon_usable, VEC_STAGES };
#endif /* __aarch64__ */
