/* SPDX-License-Identifier: BSD-2-Clause */
/* From the elements of a block to planes of digits, for pack's encoder and for its trials. */
#ifndef COMP_PACK_SPLIT_CUH
#define COMP_PACK_SPLIT_CUH

#include "codec/cuda/pack_block.cuh"

namespace pack
{

/* An array in a buffer. */
struct values {
	const u8 *bytes;
	u32 count;
};

DEVICE values elements_of(const u8 *plain, u32 len, const pack_mode &mode)
{
	return { plain + mode.skip, (len - mode.skip) >> pack_size_log(mode.size) };
}

/* As on the host, the encoder never folds single bytes. */
template <typename T> DEVICE reg<T> value_of(T element, const pack_mode &mode)
{
	return sizeof(T) > 1 ? fold(element, mode.fold) : element;
}

template <typename T> DEVICE T value_at(const values &v, const pack_mode &mode, u32 i)
{
	return value_of(load<T>(v.bytes + i * sizeof(T)), mode);
}

/* Each row of this lane becomes op(value, row), for the value that lies `back` before its own. */
template <typename T, bool aligned, typename Op>
DEVICE void combine(const values &v, const pack_mode &mode, u32 first, u32 pitch, u32 back,
		    reg<T> (&rows)[PACK_ROWS], Op op)
{
	static_assert(PACK_ORDER_MAX * PACK_STRIDE_MAX <= PACK_ROW, "only row 0 reaches the start");
	const int i = first + lane_id() - back;

	/* With differences the base is the first value, so that one stands for all before it. */
	rows[0] =
		op(value_of(load<T, aligned>(v.bytes + max(i, 0) * (int)sizeof(T)), mode), rows[0]);
#pragma unroll
	for (u32 row = 1; row < PACK_ROWS; row++)
		rows[row] = op(value_of(load<T, aligned>(v.bytes + i * (int)sizeof(T),
							 row * (pitch / 4) * sizeof(T)),
					mode),
			       rows[row]);
}

/*
 * Makes a segment of each plane from eight rows that start pitch values apart, which is a multiple
 * of 4. Only rows that follow each other may run past the last value. Their digits there are 0.
 */
template <typename T, bool aligned>
DEVICE void split(const values &v, const pack_mode &mode, u32 first, u32 pitch,
		  u64 (&columns)[sizeof(T)])
{
	using R = reg<T>;
	const u32 order = mode.order;
	R rows[PACK_ROWS];

#pragma unroll
	for (u32 row = 0; row < PACK_ROWS; row++)
		rows[row] = mode.base;
	/* The prediction, from its furthest term on. Up to order 3 the inner weights are equal. */
	if (order)
		combine<T, aligned>(v, mode, first, pitch, order * mode.stride, rows,
				    [](R value, R) { return value; });
#pragma unroll 1
	for (u32 term = 1; term < order; term++)
		combine<T, aligned>(v, mode, first, pitch, (order - term) * mode.stride, rows,
				    [&](R value, R rest) { return order * value - rest; });
	combine<T, aligned>(v, mode, first, pitch, 0, rows, [](R value, R predicted) {
		return value - predicted + (R)PACK_DIGIT_BIAS;
	});

#pragma unroll
	for (u32 low = 0; low < sizeof(T); low += 4) {
		u32 quads[2][4];

#pragma unroll
		for (u32 row = 0; row < PACK_ROWS; row++)
			quads[row / 4][row % 4] = (u64)rows[row] >> 8 * low;
		transpose(quads[0]);
		transpose(quads[1]);
#pragma unroll
		for (u32 plane = 0; plane < min(4u, (u32)sizeof(T)); plane++)
			columns[low + plane] = join(quads[0][plane] ^ TOPS, quads[1][plane] ^ TOPS);
	}
	if (v.count - first < PACK_SEGMENT) {
		const u32 filled = (v.count - first + PACK_ROW - 1 - lane_id()) / PACK_ROW;
		const u64 mask = filled < PACK_ROWS ? (1ULL << 8 * filled) - 1 : ~0ULL;

#pragma unroll
		for (u32 plane = 0; plane < sizeof(T); plane++)
			columns[plane] &= mask;
	}
}

struct kept_values {
	buffer values;
	u32 bitmap[BITMAP_WORDS];
	u32 counts[WARPS];
};

template <typename T> DEVICE u32 drop_zeros(kept_values &kept, const values &v)
{
	const u32 warp = uniform_warp_id(), first = warp * WARP_ROWS<T> * PACK_ROW + lane_id();
	const int left = v.count - first;
	auto element_at = [&](int row) {
		const T element =
			load<T>(v.bytes + first * sizeof(T), row * (PACK_ROW / 4) * sizeof(T));

		return row * PACK_ROW < left ? element : (T)0;
	};
	u32 count = 0;

#pragma unroll 8
	for (u32 row = 0; row < WARP_ROWS<T>; row++)
		count += element_at(row) != 0;
	count = warp_sum(count);
	if (lane_id() == 0)
		kept.counts[warp] = count;
	__syncthreads();
	count = lane_id() < WARPS ? kept.counts[lane_id()] : 0;

	T *gathered = reinterpret_cast<T *>(kept.values.bytes);
	u32 before = warp_sum(lane_id() < warp ? count : 0);

#pragma unroll 8
	for (u32 row = 0; row < WARP_ROWS<T>; row++) {
		const T element = element_at(row);
		const u32 word = __ballot_sync(ALL_LANES, element != 0);

		if (lane_id() == 0)
			kept.bitmap[warp * WARP_ROWS<T> + row] = word;
		if (element)
			gathered[before + __popc(word & lanes_below())] = element;
		before += __popc(word);
	}
	__syncthreads();
	return warp_sum(count);
}

/* Gathers the elements that are not zero, and fills the bitmap. Returns their number. */
DEVICE u32 drop_zeros(kept_values &kept, const values &v, u32 size)
{
	u32 count = 0;

	with_type(size, [&](auto type) { count = drop_zeros<decltype(type)>(kept, v); });
	return count;
}

} // namespace pack

#endif /* COMP_PACK_SPLIT_CUH */
