/* SPDX-License-Identifier: BSD-2-Clause */
/* The stages that grid and lossy put around pack, over a form's vectors. */
#ifndef COMP_GRID_VEC_STAGES_H
#define COMP_GRID_VEC_STAGES_H

#include "codec/grid/format.h"
#include "codec/pack/vec.h"

/* Evaluates `fn` for floats of `size` bytes, with the types of their bits and of themselves. */
#define BY_FLOAT(size, fn, ...) \
	((size) == 4 ? fn(uint32_t, int32_t, float, __VA_ARGS__) \
		     : fn(uint64_t, int64_t, double, __VA_ARGS__))

/* The lanes of a where the mask is all ones, and else of b. */
#define SELECT(mask, a, b) (((mask) & (a)) | (~(mask) & (b)))

/* As grid_quantise(). */
#define QUANTISE(U, S, F, vec, knee) \
	({ \
		typedef U bits_t __attribute__((vector_size(VEC_BYTES))); \
		typedef S signed_t __attribute__((vector_size(VEC_BYTES))); \
		const U fraction = grid_fraction_bits(sizeof(U)), one = (U)1 << fraction; \
		const U below = (knee)-1, top = 8 * sizeof(U) - 1; \
		bits_t negative = (bits_t)((signed_t)(vec) < 0); \
		bits_t magnitude = (bits_t)(vec) & ((U)-1 >> 1); \
		bits_t shift = below - (magnitude >> fraction); \
		bits_t halves = ((magnitude & (one - 1)) | one) >> (shift & top); \
		bits_t small = (halves + 1) >> 1 & (bits_t)((signed_t)shift <= (S)top); \
		bits_t steps = \
			SELECT((bits_t)((signed_t)shift < 0), magnitude - below * one, small); \
		(vec_t)((steps ^ negative) - negative); \
	})

/* As grid_dequantise(). */
#define DEQUANTISE(U, S, F, vec, knee) \
	({ \
		typedef U bits_t __attribute__((vector_size(VEC_BYTES))); \
		typedef S signed_t __attribute__((vector_size(VEC_BYTES))); \
		typedef F floats_t __attribute__((vector_size(VEC_BYTES))); \
		const U one = (U)1 << grid_fraction_bits(sizeof(U)), rest = (U)-1 >> 1; \
		bits_t negative = (bits_t)((signed_t)(vec) < 0), \
		       base = (bits_t){ 0 } + (knee)*one; \
		bits_t steps = ((bits_t)(vec) ^ negative) - negative; \
		bits_t small = (bits_t)((floats_t)(base | (steps & (one - 1))) - (floats_t)base); \
		bits_t magnitude = \
			SELECT((bits_t)((steps & -one) == 0), small, steps + (base - one)); \
		(vec_t)((magnitude & rest) | (negative & ~rest)); \
	})

VEC_INLINE size_t quantise_sized(uint32_t knee, const uint8_t *src, uint8_t *dst, size_t len,
				 unsigned int size)
{
	size_t pos = 0;

	for (; pos + VEC_BYTES <= len; pos += VEC_BYTES) {
		vec_t vec = vec_load_once(src + pos);

		fetch(src + pos + PACK_BLOCK / 2, VEC_BYTES);
		vec_store(dst + pos, BY_FLOAT(size, QUANTISE, vec, knee));
	}
	return pos;
}

VEC_STAGE void vec_quantise(unsigned int size, uint32_t knee, const uint8_t *src, uint8_t *dst,
			    size_t len)
{
	size_t done = WITH_FLOAT_SIZE(size, quantise_sized, knee, src, dst, len);

	pack_form_scalar.quantise(size, knee, src + done, dst + done, len - done);
}

VEC_INLINE size_t dequantise_sized(uint32_t knee, uint8_t *values, size_t len, unsigned int size)
{
	size_t pos = 0;

	for (; pos + VEC_BYTES <= len; pos += VEC_BYTES) {
		vec_t vec = vec_load(values + pos);

		vec_store(values + pos, BY_FLOAT(size, DEQUANTISE, vec, knee));
	}
	return pos;
}

VEC_STAGE void vec_dequantise(unsigned int size, uint32_t knee, uint8_t *values, size_t len)
{
	size_t done = WITH_FLOAT_SIZE(size, dequantise_sized, knee, values, len);

	pack_form_scalar.dequantise(size, knee, values + done, len - done);
}

VEC_INLINE vec_t predict(const uint8_t *at, struct pack_axis axis, unsigned int size)
{
	vec_t near = vec_load(at - axis.lag);

	if (axis.order == 1)
		return near;
	return vec_sub(vec_add(near, near, size), vec_load(at - 2 * axis.lag), size);
}

/* Works down from the end, and returns the length that is left. */
VEC_INLINE size_t differ_sized(struct pack_axis axis, const uint8_t *src, uint8_t *dst, size_t len,
			       unsigned int size)
{
	while (len >= VEC_BYTES) {
		len -= VEC_BYTES;
		vec_store(dst + len,
			  vec_sub(vec_load(src + len), predict(src + len, axis, size), size));
	}
	return len;
}

VEC_STAGE void vec_differ(struct pack_axis axis, const uint8_t *src, uint8_t *dst, size_t len)
{
	pack_form_scalar.differ(axis, src, dst,
				WITH_SIZE(axis.size, differ_sized, axis, src, dst, len));
}

VEC_INLINE size_t sum_sized(struct pack_axis axis, uint8_t *values, size_t len, unsigned int size)
{
	size_t pos = 0;

	for (; pos + VEC_BYTES <= len; pos += VEC_BYTES)
		vec_store(values + pos,
			  vec_add(vec_load(values + pos), predict(values + pos, axis, size), size));
	return pos;
}

VEC_STAGE void vec_sum(struct pack_axis axis, uint8_t *values, size_t len)
{
	/* At a shorter lag the lanes of one vector would depend on each other. */
	size_t done = axis.lag < VEC_BYTES ? 0 : WITH_SIZE(axis.size, sum_sized, axis, values, len);

	pack_form_scalar.sum(axis, values + done, len - done);
}

#endif /* COMP_GRID_VEC_STAGES_H */
