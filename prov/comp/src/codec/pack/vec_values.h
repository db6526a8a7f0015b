/* SPDX-License-Identifier: BSD-2-Clause */
/* The stages between elements and planes, written once over a form's vector primitives. */
#ifndef COMP_PACK_VEC_VALUES_H
#define COMP_PACK_VEC_VALUES_H

#include "codec/pack/vec.h"

#define VEC_ROWS (VEC_BYTES / PACK_ROW)
#define CACHE_LINE 64

/* v[i] holds the values i strides back. */
VEC_INLINE vec_t digits_of(const vec_t *v, vec_t base, unsigned int size, unsigned int order)
{
	vec_t bias = vec_repeat(PACK_DIGIT_BIAS, 8), residual, inner;

	if (order == 0)
		return vec_add(v[0], vec_sub(bias, base, size), size) ^ bias;
	residual = vec_sub(v[0], v[order == 3 ? 3 : 1], size);
	if (order > 1) {
		inner = vec_sub(v[1], v[2], size);
		residual = vec_sub(residual, inner, size);
		if (order == 3)
			residual = vec_sub(residual, vec_add(inner, inner, size), size);
	}
	return vec_add(residual, bias, size) ^ bias;
}

VEC_INLINE row_t row_weights(row_t digits)
{
	static const uint8_t low[16] = { 0, 3, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 6, 6, 6, 6 };
	static const uint8_t high[16] = { 0, 7, 8, 8, 9, 9, 9, 9, 10 };
	row_t magnitude = row_abs(digits);

	return row_max(row_lookup(low, magnitude), row_lookup(high, row_shr(magnitude, 4) & 15));
}

VEC_INLINE row_t weigh_rows(const struct pack_mode *mode, const struct pack_sample *sample,
			    unsigned int size, unsigned int order)
{
	size_t lag = (size_t)mode->stride * size;
	vec_t base = vec_repeat(mode->base, size), v[PACK_ORDER_MAX + 1];
	const uint8_t *at = sample->first;
	row_t sums = { 0 };

	for (size_t row = 0; row < sample->rows; row += VEC_ROWS, at += VEC_ROWS * sample->step) {
		vec_t digits;

		UNROLL
		for (size_t i = 0; i <= order; i++)
			v[i] = vec_load_rows(at - i * lag, sample->step);
		if (mode->fold) {
			UNROLL
			for (size_t i = 0; i <= order; i++)
				v[i] = vec_fold(v[i], size);
		}
		digits = digits_of(v, base, size, order);
		UNROLL
		for (unsigned int i = 0; i < VEC_ROWS; i++)
			sums += row_weights(vec_row(digits, i));
	}
	return sums;
}

VEC_INLINE row_t weigh_sized(const struct pack_mode *mode, const struct pack_sample *sample,
			     unsigned int size)
{
	return WITH_ORDER(mode->order, weigh_rows, mode, sample, size);
}

VEC_STAGE void vec_weigh(const struct pack_mode *mode, const struct pack_sample *sample,
			 uint16_t weights[8])
{
	words_t sums = row_column_sums(WITH_SIZE(mode->size, weigh_sized, mode, sample));

	memcpy(weights, &sums, sizeof(sums));
}

/* A step covers whole bytes of the bitmap. */
VEC_INLINE size_t step_vecs(unsigned int size)
{
	return VEC_BYTES / size < 8 ? 2 : 1;
}

VEC_INLINE uint8_t *gather_step(const uint8_t *src, uint8_t *bitmap, uint8_t *values, bool fold,
				bool zeros, unsigned int size)
{
	uint64_t bits = 0;

	UNROLL
	for (size_t i = 0; i < step_vecs(size); i++) {
		vec_t vec = vec_load(src + i * VEC_BYTES);
		uint64_t kept;

		if (fold)
			vec = vec_fold(vec, size);
		if (zeros) {
			values = vec_drop_zeros(values, vec, &kept, size);
			bits |= kept << i * VEC_BYTES / size;
		} else {
			vec_store(values, vec);
			values += VEC_BYTES;
		}
	}
	if (zeros)
		memcpy(bitmap, &bits, step_vecs(size) * VEC_BYTES / size / 8);
	return values;
}

VEC_INLINE size_t gather_all(const uint8_t *src, size_t elements, uint8_t *bitmap, uint8_t *values,
			     bool fold, bool zeros, unsigned int size)
{
	size_t step = step_vecs(size) * VEC_BYTES, left = elements * size;
	uint8_t *out = values;

#pragma GCC unroll 2
	for (; left >= step; left -= step, src += step, bitmap += step / size / 8)
		out = gather_step(src, bitmap, out, fold, zeros, size);
	if (left) {
		uint8_t last[2 * VEC_BYTES] = { 0 };

		memcpy(last, src, left);
		out = gather_step(last, bitmap, out, fold, zeros, size);
	}
	return zeros ? (size_t)(out - values) / size : elements;
}

VEC_INLINE size_t gather_sized(const struct pack_mode *mode, const uint8_t *src, size_t elements,
			       uint8_t *bitmap, uint8_t *values, unsigned int size)
{
	if (mode->zeros)
		return gather_all(src, elements, bitmap, values, mode->fold, true, size);
	if (mode->fold)
		return gather_all(src, elements, bitmap, values, true, false, size);
	return gather_all(src, elements, bitmap, values, false, false, size);
}

VEC_STAGE size_t vec_gather(const struct pack_mode *mode, const uint8_t *src, size_t elements,
			    uint8_t *bitmap, uint8_t *values)
{
	return WITH_SIZE(mode->size, gather_sized, mode, src, elements, bitmap, values);
}

VEC_INLINE void split_all(const struct pack_mode *mode, const uint8_t *values, size_t count,
			  uint8_t *const planes[], const uint8_t *ahead, bool fold,
			  unsigned int size, unsigned int order)
{
	size_t lag = (size_t)mode->stride * size, steps = (count + VEC_BYTES - 1) / VEC_BYTES;
	vec_t base = vec_repeat(mode->base, size);
	/* The last step runs over into the next plane, so it goes first and is written over. */
	size_t first = (steps - 1) * VEC_BYTES;
	uint8_t *to[PACK_SIZE_MAX];

	UNROLL
	for (size_t p = 0; p < size; p++)
		to[p] = planes[p];
	for (size_t step = 0; step < steps; first = step++ * VEC_BYTES) {
		const uint8_t *from[PACK_ORDER_MAX + 1];
		vec_t digits[PACK_SIZE_MAX], v[PACK_ORDER_MAX + 1];

		UNROLL
		for (size_t back = 0; back <= order; back++)
			from[back] = values + first * size - back * lag;
		UNROLL
		for (size_t i = 0; i < size; i++) {
			vec_t done;

			if (i * VEC_BYTES % CACHE_LINE == 0)
				__builtin_prefetch(ahead + first * size + i * VEC_BYTES, 0, 2);
			UNROLL
			for (size_t back = 0; back <= order; back++)
				v[back] = vec_load(from[back] + i * VEC_BYTES);
			if (fold)
				v[0] = vec_fold(v[0], size);
			done = digits_of(v, base, size, order);
			VEC_SETTLE(done);
			digits[i] = done;
		}
		vec_to_planes(digits, size);
		UNROLL
		for (size_t p = 0; p < size; p++)
			vec_store(to[p] + first, digits[p]);
	}
}

VEC_INLINE void split_sized(const struct pack_mode *mode, const uint8_t *values, size_t count,
			    uint8_t *const planes[], const uint8_t *ahead, unsigned int size)
{
	if (mode->fold)
		split_all(mode, values, count, planes, ahead, true, size, 0);
	else
		WITH_ORDER(mode->order, split_all, mode, values, count, planes, ahead, false, size);
}

VEC_STAGE void vec_split(const struct pack_mode *mode, const uint8_t *values, size_t count,
			 uint8_t *const planes[], const uint8_t *ahead)
{
	WITH_SIZE(mode->size, split_sized, mode, values, count, planes, ahead);
}

/* Planes to values, for a lag that is a power of two and so can be summed inside a vector. */
VEC_INLINE void merge_scan(const uint8_t *const planes[], size_t count, uint8_t *values,
			   uint64_t base_value, bool fold, unsigned int lag, unsigned int size,
			   unsigned int order)
{
	vec_t bias = vec_repeat(PACK_DIGIT_BIAS, 8), base = vec_repeat(base_value, size);
	vec_t offset = order ? bias : vec_sub(bias, base, size);
	struct vec_scan scans[PACK_ORDER_MAX] = { 0 };
	const uint8_t *from[PACK_SIZE_MAX];

	if (order)
		scans[order - 1].carry = base;
	UNROLL
	for (size_t p = 0; p < size; p++)
		from[p] = planes[p];
	for (size_t first = 0; first < count; first += VEC_BYTES) {
		vec_t v[PACK_SIZE_MAX];

		UNROLL
		for (size_t p = 0; p < size; p++)
			v[p] = vec_load(from[p] + first);
		vec_from_planes(v, size);
		UNROLL
		for (size_t i = 0; i < size; i++)
			v[i] = vec_sub(v[i] ^ bias, offset, size);
		/* A pass over all the vectors at a time gives the CPU independent work. */
		UNROLL
		for (size_t pass = 0; pass < order; pass++) {
			UNROLL
			for (size_t i = 0; i < size; i++)
				v[i] = vec_scan(&scans[pass], v[i], lag, size);
		}
		if (fold) {
			UNROLL
			for (size_t i = 0; i < size; i++)
				v[i] = vec_unfold(v[i], size);
		}
		UNROLL
		for (size_t i = 0; i < size; i++, values += VEC_BYTES)
			vec_store(values, v[i]);
	}
}

/*
 * Residuals to values at any lag, one lag at a time. Lanes past the lag hold rubbish, which the
 * next step writes over.
 */
VEC_INLINE void sum_records(const struct pack_mode *mode, const uint8_t *residuals, size_t count,
			    uint8_t *values, unsigned int rows, unsigned int size,
			    unsigned int order)
{
	size_t lag = (size_t)mode->stride * size;
	vec_t sums[2][PACK_ORDER_MAX + 1] = { 0 };
	bool fold = mode->fold;

	sums[0][order] = sums[1][order] = vec_repeat(mode->base, size);
	for (size_t pos = 0; pos < count * size; pos += lag) {
		UNROLL
		for (size_t row = 0; row < rows; row++) {
			vec_t vec = vec_of_row(row_load(residuals + pos + row * PACK_ROW));

			UNROLL
			for (size_t pass = 1; pass <= order; pass++)
				vec = sums[row][pass] = vec_add(sums[row][pass], vec, size);
			if (fold)
				vec = vec_unfold(vec, size);
			row_store(values + pos + row * PACK_ROW, vec_row(vec, 0));
		}
	}
}

VEC_INLINE void merge_all(const struct pack_mode *mode, const uint8_t *const planes[], size_t count,
			  uint8_t *spare, uint8_t *values, unsigned int size, unsigned int order)
{
	if (!order || mode->stride == 1) {
		merge_scan(planes, count, values, mode->base, mode->fold, size, size, order);
	} else if (size < 8 && mode->stride == 2) {
		merge_scan(planes, count, values, mode->base, mode->fold, 2 * size, size, order);
	} else if (size < 4 && mode->stride == 4) {
		merge_scan(planes, count, values, mode->base, mode->fold, 4 * size, size, order);
	} else {
		merge_scan(planes, count, spare, 0, false, size, size, 0);
		if (mode->stride * size <= PACK_ROW)
			sum_records(mode, spare, count, values, 1, size, order);
		else if (size == 8)
			sum_records(mode, spare, count, values, 2, size, order);
	}
}

VEC_INLINE void merge_sized(const struct pack_mode *mode, const uint8_t *const planes[],
			    size_t count, uint8_t *spare, uint8_t *values, unsigned int size)
{
	WITH_ORDER(mode->order, merge_all, mode, planes, count, spare, values, size);
}

VEC_STAGE void vec_merge(const struct pack_mode *mode, const uint8_t *const planes[], size_t count,
			 uint8_t *spare, uint8_t *values)
{
	WITH_SIZE(mode->size, merge_sized, mode, planes, count, spare, values);
}

VEC_INLINE void scatter_sized(const uint8_t *values, const uint8_t *bitmap, size_t elements,
			      uint8_t *dst, unsigned int size)
{
	size_t lanes = VEC_BYTES / size, step = step_vecs(size) * lanes;

	for (size_t first = 0; first < elements; first += step) {
		uint64_t bits = pack_load(bitmap + first / 8, step / 8);

		UNROLL
		for (size_t i = 0; i < step_vecs(size); i++, dst += VEC_BYTES) {
			uint64_t kept = bits >> i * lanes & ~0ULL >> (64 - lanes);

			vec_store(dst, vec_restore_zeros(values, kept, size));
			values += (size_t)__builtin_popcountll(kept) * size;
		}
	}
}

VEC_STAGE void vec_scatter(unsigned int size, const uint8_t *values, const uint8_t *bitmap,
			   size_t elements, uint8_t *dst)
{
	WITH_SIZE(size, scatter_sized, values, bitmap, elements, dst);
}

#endif /* COMP_PACK_VEC_VALUES_H */
