/* SPDX-License-Identifier: BSD-2-Clause */
/* The stages between elements and planes, written once over a form's vector primitives. */
#ifndef COMP_PACK_VEC_VALUES_H
#define COMP_PACK_VEC_VALUES_H

#include "codec/pack/vec.h"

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

VEC_INLINE row_t weigh_rows(const struct pack_mode *mode, const struct pack_sample *sample,
			    size_t column, unsigned int size, unsigned int order)
{
	size_t lag = (size_t)mode->stride * size;
	vec_t base = vec_repeat(mode->base, size), v[PACK_ORDER_MAX + 1];
	const uint8_t *at = sample->first + column;
	vec_t sums = { 0 };

	for (size_t row = 0; row < sample->rows; row += VEC_ROWS, at += VEC_ROWS * sample->step) {
		UNROLL
		for (size_t i = 0; i <= order; i++)
			v[i] = vec_load_rows(at - i * lag, sample->step);
		if (mode->fold) {
			UNROLL
			for (size_t i = 0; i <= order; i++)
				v[i] = vec_fold(v[i], size);
		}
		sums += vec_weights(digits_of(v, base, size, order));
	}
	return VEC_ROWS == 1 ? vec_row(sums, 0) : vec_row(sums, 0) + vec_row(sums, 1);
}

VEC_INLINE row_t weigh_sized(const struct pack_mode *mode, const struct pack_sample *sample,
			     size_t column, unsigned int size)
{
	return WITH_ORDER(mode->order, weigh_rows, mode, sample, column, size);
}

VEC_STAGE void vec_weigh(const struct pack_mode *mode, const struct pack_sample *sample,
			 uint16_t weights[8])
{
	words_t sums = { 0 };

	for (size_t column = 0; column < PACK_ROW; column += ROW_BYTES)
		sums += row_column_sums(WITH_SIZE(mode->size, weigh_sized, mode, sample, column));
	memcpy(weights, &sums, sizeof(sums));
}

/* A step covers whole bytes of the bitmap. */
VEC_INLINE size_t step_vecs(unsigned int size)
{
	return VEC_BYTES / size < 8 ? 8 * size / VEC_BYTES : 1;
}

VEC_INLINE uint8_t *gather_step(const uint8_t *src, uint8_t *bitmap, uint8_t *values, bool fold,
				bool zeros, unsigned int size)
{
	uint64_t bits = 0;

	UNROLL
	for (size_t i = 0; i < step_vecs(size); i++) {
		vec_t vec = vec_load_once(src + i * VEC_BYTES);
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
	for (; left >= step; left -= step, src += step, bitmap += step / size / 8) {
		/* With few values left, the later stages would not fetch all of the next block. */
		if (zeros)
			fetch(src + PACK_BLOCK, step);
		out = gather_step(src, bitmap, out, fold, zeros, size);
	}
	if (left) {
		uint8_t last[8 * PACK_SIZE_MAX] = { 0 };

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

#if VEC_SLIDES
/* before[n] is the previous vector with differences taken n times. */
VEC_INLINE vec_t next_digits(const uint8_t *at, vec_t *before, size_t lag, bool fold,
			     unsigned int size, unsigned int order)
{
	vec_t vec = vec_load_once(at);

	if (fold)
		vec = vec_fold(vec, size);
	UNROLL
	for (size_t n = 0; n < order; n++) {
		vec_t earlier = vec_slide(before[n], vec, lag, size);

		before[n] = vec;
		vec = vec_sub(vec, earlier, size);
	}
	return digits_of(&vec, order ? (vec_t){ 0 } : before[0], size, 0);
}
#else
VEC_INLINE vec_t next_digits(const uint8_t *at, vec_t *before, size_t lag, bool fold,
			     unsigned int size, unsigned int order)
{
	vec_t v[PACK_ORDER_MAX + 1];

	UNROLL
	for (size_t back = 0; back <= order; back++)
		v[back] = order ? vec_load(at - back * lag) : vec_load_once(at);
	if (fold)
		v[0] = vec_fold(v[0], size);
	return digits_of(v, before[0], size, order);
}
#endif

VEC_INLINE void split_all(const struct pack_mode *mode, const uint8_t *values, size_t count,
			  uint8_t *const planes[], struct pack_ahead *ahead, bool fold,
			  unsigned int size, unsigned int order)
{
	vec_t before[PACK_ORDER_MAX] = { vec_repeat(mode->base, size) };
	size_t lag = (size_t)mode->stride * size;
	struct pack_ahead next = *ahead;
	uint8_t *to[PACK_SIZE_MAX];

	UNROLL
	for (size_t p = 0; p < size; p++)
		to[p] = planes[p];
	for (size_t first = 0; first < count; first += VEC_BYTES) {
		vec_t digits[PACK_SIZE_MAX];

		/* A segment ahead, so that the stores have landed when their values are loaded. */
		if (!VEC_SLIDES && order && first * size < next.copy.len) {
			UNROLL
			for (size_t i = 0; i < size; i++) {
				size_t pos = first * size + i * VEC_BYTES;

				vec_store(next.copy.to + pos, vec_load_once(next.copy.from + pos));
			}
		}
		UNROLL
		for (size_t i = 0; i < size; i++) {
			size_t pos = first * size + i * VEC_BYTES;
			vec_t done = next_digits(values + pos, before, lag, fold, size, order);

			if (i * VEC_BYTES % CACHE_LINE == 0)
				fetch_ahead(&next, CACHE_LINE, next.split_step);
			VEC_SETTLE(done);
			digits[i] = done;
		}
		vec_to_planes(digits, size);
		if (__builtin_expect(count - first < VEC_BYTES, 0)) {
			UNROLL
			for (size_t p = 0; p < size; p++)
				vec_store_part(to[p] + first, digits[p], count - first);
			break;
		}
		UNROLL
		for (size_t p = 0; p < size; p++)
			vec_store(to[p] + first, digits[p]);
	}
	ahead->src = next.src;
	ahead->dst = next.dst;
}

VEC_INLINE void split_sized(const struct pack_mode *mode, const uint8_t *values, size_t count,
			    uint8_t *const planes[], struct pack_ahead *ahead, unsigned int size)
{
	if (!mode->fold)
		WITH_ORDER(mode->order, split_all, mode, values, count, planes, ahead, false, size);
	else
		WITH_ORDER(VEC_SLIDES ? mode->order : 0, split_all, mode, values, count, planes,
			   ahead, true, size);
}

VEC_STAGE void vec_split(const struct pack_mode *mode, const uint8_t *values, size_t count,
			 uint8_t *const planes[], struct pack_ahead *ahead)
{
	WITH_SIZE(mode->size, split_sized, mode, values, count, planes, ahead);
}

/* Sums the records of one run, and adds all that came before them. */
VEC_INLINE void sum_run(struct vec_scan *scan, vec_t *v, unsigned int lag, unsigned int size)
{
	vec_t total, earlier;

	UNROLL
	for (size_t i = 1; i < VEC_RUN; i++)
		v[i] = vec_add(v[i], v[i - 1], size);
	total = vec_scan(scan, v[VEC_RUN - 1], lag, size);
	earlier = vec_sub(total, v[VEC_RUN - 1], size);
	UNROLL
	for (size_t i = 1; i < VEC_RUN; i++)
		v[i - 1] = vec_add(v[i - 1], earlier, size);
	v[VEC_RUN - 1] = total;
}

/* Planes to values, for a lag that is a power of two and so can be summed inside a vector. */
VEC_INLINE void merge_scan(const uint8_t *const planes[], size_t count, uint8_t *values,
			   struct pack_pace *pace, uint64_t base_value, bool fold, unsigned int lag,
			   unsigned int size, unsigned int order)
{
	vec_t bias = vec_repeat(PACK_DIGIT_BIAS, 8), base = vec_repeat(base_value, size);
	vec_t offset = order ? bias : vec_sub(bias, base, size);
	/* A group of vectors is transposed as one. With two, each fills the other's waits. */
	size_t group = order && VEC_RUN > size ? VEC_RUN : size, each = group / size;
	size_t groups = order > 1 && VEC_RUN > 1 ? 2 : 1;
	struct vec_scan scans[PACK_ORDER_MAX] = { 0 };
	const uint8_t *from[PACK_SIZE_MAX];
	struct pack_pace next = *pace;

	if (order)
		scans[order - 1].carry = base;
	UNROLL
	for (size_t p = 0; p < size; p++)
		from[p] = planes[p];
	for (size_t first = 0; first < count;) {
		vec_t v[2][PACK_SIZE_MAX];

		UNROLL
		for (size_t g = 0; g < groups; g++, first += each * VEC_BYTES) {
			UNROLL
			for (size_t i = 0; i < group; i++)
				v[g][i] = vec_load(from[i / each] + first + i % each * VEC_BYTES);
			if (order)
				vec_runs_from_planes(v[g], lag, size);
			else
				vec_from_planes(v[g], size);
			UNROLL
			for (size_t i = 0; i < group; i++)
				v[g][i] = size == 1 && order
						  ? v[g][i]
						  : vec_sub(v[g][i] ^ bias, offset, size);
		}
		/* A pass over all the vectors at a time gives the CPU independent work. */
		UNROLL
		for (size_t pass = 0; pass < order; pass++) {
			UNROLL
			for (size_t i = 0; i < groups * group; i += VEC_RUN)
				sum_run(&scans[pass], &v[i / group][i % group], lag, size);
		}
		UNROLL
		for (size_t g = 0; g < groups; g++) {
			fetch_paced(&next, group * VEC_BYTES);
			if (fold) {
				UNROLL
				for (size_t i = 0; i < group; i++)
					v[g][i] = vec_unfold(v[g][i], size);
			}
			if (order)
				vec_runs_to_values(v[g], lag);
			UNROLL
			for (size_t i = 0; i < group; i++, values += VEC_BYTES)
				vec_store(values, v[g][i]);
		}
	}
	*pace = next;
}

/*
 * Residuals to values at any lag, one lag at a time. Lanes past the lag hold rubbish, which the
 * next step writes over.
 */
VEC_INLINE void sum_rows(const struct pack_mode *mode, const uint8_t *residuals, size_t count,
			 uint8_t *values, struct pack_pace *pace, bool fold, unsigned int rows,
			 unsigned int size, unsigned int order)
{
	size_t lag = (size_t)mode->stride * size;
	row_t sums[PACK_STRIDE_MAX * PACK_SIZE_MAX / ROW_BYTES][PACK_ORDER_MAX + 1] = { 0 };
	struct pack_pace next = *pace;

	UNROLL
	for (size_t i = 0; i < rows; i++)
		sums[i][order] = vec_row(vec_repeat(mode->base, size), 0);
#pragma GCC unroll 2
	for (size_t pos = 0; pos < count * size; pos += lag) {
		fetch_share(&next, lag);
		UNROLL
		for (size_t i = 0; i < rows; i++) {
			row_t row = row_load(residuals + pos + i * ROW_BYTES);

			UNROLL
			for (size_t pass = 1; pass <= order; pass++)
				row = sums[i][pass] = row_add(sums[i][pass], row, size);
			row_store(values + pos + i * ROW_BYTES, fold ? row_unfold(row, size) : row);
		}
	}
	*pace = next;
}

VEC_INLINE void sum_records(const struct pack_mode *mode, const uint8_t *residuals, size_t count,
			    uint8_t *values, struct pack_pace *pace, unsigned int rows,
			    unsigned int size, unsigned int order)
{
	if (mode->fold)
		sum_rows(mode, residuals, count, values, pace, true, rows, size, order);
	else
		sum_rows(mode, residuals, count, values, pace, false, rows, size, order);
}

VEC_INLINE void merge_all(const struct pack_mode *mode, const uint8_t *const planes[], size_t count,
			  uint8_t *spare, uint8_t *values, struct pack_pace *pace,
			  unsigned int size, unsigned int order)
{
	if (!order || mode->stride == 1) {
		merge_scan(planes, count, values, pace, mode->base, mode->fold, size, size, order);
	} else if (size < 8 && mode->stride == 2) {
		merge_scan(planes, count, values, pace, mode->base, mode->fold, 2 * size, size,
			   order);
	} else if (size < 4 && mode->stride == 4) {
		merge_scan(planes, count, values, pace, mode->base, mode->fold, 4 * size, size,
			   order);
	} else {
		const unsigned int longest = PACK_STRIDE_MAX * size;

		/* Two passes share the work. */
		pace->src_step = (pace->src_step + 1) / 2;
		pace->dst_step = (pace->dst_step + 1) / 2;
		merge_scan(planes, count, spare, pace, 0, false, size, size, 0);
		if (longest <= ROW_BYTES || mode->stride * size <= ROW_BYTES)
			sum_records(mode, spare, count, values, pace, 1, size, order);
		else if (longest <= 2 * ROW_BYTES || mode->stride * size <= 2 * ROW_BYTES)
			sum_records(mode, spare, count, values, pace, 2, size, order);
		else
			sum_records(mode, spare, count, values, pace, longest / ROW_BYTES, size,
				    order);
	}
}

VEC_INLINE void merge_sized(const struct pack_mode *mode, const uint8_t *const planes[],
			    size_t count, uint8_t *spare, uint8_t *values, struct pack_pace *pace,
			    unsigned int size)
{
	WITH_ORDER(mode->order, merge_all, mode, planes, count, spare, values, pace, size);
}

VEC_STAGE void vec_merge(const struct pack_mode *mode, const uint8_t *const planes[], size_t count,
			 uint8_t *spare, uint8_t *values, struct pack_pace *pace)
{
	WITH_SIZE(mode->size, merge_sized, mode, planes, count, spare, values, pace);
}

VEC_INLINE void scatter_sized(const uint8_t *values, const uint8_t *bitmap, size_t elements,
			      uint8_t *dst, struct pack_pace pace, unsigned int size)
{
	size_t lanes = VEC_BYTES / size, step = step_vecs(size) * lanes;

	for (size_t first = 0; first < elements; first += step) {
		uint64_t bits = pack_load(bitmap + first / 8, step / 8);

		fetch_paced(&pace, step * size);
		UNROLL
		for (size_t i = 0; i < step_vecs(size); i++, dst += VEC_BYTES) {
			uint64_t kept = bits >> i * lanes & ~0ULL >> (64 - lanes);

			vec_store(dst, vec_restore_zeros(values, kept, size));
			values += (size_t)__builtin_popcountll(kept) * size;
		}
	}
}

VEC_STAGE void vec_scatter(unsigned int size, const uint8_t *values, const uint8_t *bitmap,
			   size_t elements, uint8_t *dst, struct pack_pace *pace)
{
	WITH_SIZE(size, scatter_sized, values, bitmap, elements, dst, *pace);
}

#endif /* COMP_PACK_VEC_VALUES_H */
