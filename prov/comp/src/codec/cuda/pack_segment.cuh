/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One segment of pack in one warp. Each lane holds its column of eight digits in a 64-bit word,
 * row 0 lowest, and works on all eight at once.
 */
#ifndef COMP_PACK_SEGMENT_CUH
#define COMP_PACK_SEGMENT_CUH

#include "codec/cuda/simt.cuh"

namespace pack
{

constexpr u64 ONES = 0x0101010101010101, TOPS = 0x80 * ONES;

DEVICE u64 twice(u32 half)
{
	return (u64)half << 32 | half;
}

DEVICE u64 every_row(u32 byte)
{
	return twice(byte * 0x01010101);
}

/* A mark is a row's byte set to 1. */
DEVICE u64 mark_nonzero(u64 column)
{
	return (((column & ~TOPS) + ~TOPS) | column) >> 7 & ONES;
}

DEVICE u64 magnitudes(u64 column)
{
	u64 negative = column >> 7 & ONES;

	return (column ^ negative * 0xff) + negative;
}

/* Calls visit(row, rank) for this lane's marks. Ranks follow the order of positions. */
template <typename Visit> DEVICE void for_each_mark(u64 marks, Visit visit)
{
	u32 before = 0;

#pragma unroll
	for (u32 row = 0; row < PACK_ROWS; row++) {
		bool marked = marks >> 8 * row & 1;
		u32 lanes = __ballot_sync(ALL_LANES, marked);

		if (marked)
			visit(row, before + __popc(lanes & lanes_below()));
		before += __popc(lanes);
	}
}

/*
 * Finds the shortest kind, and returns it with the length of body and escapes in the bits above.
 * Digits past the end of the plane must be 0.
 */
DEVICE u32 classify(u64 column, u32 digits)
{
	u32 bits = __reduce_or_sync(ALL_LANES, (u32)column | (u32)(column >> 32));

	if (!bits)
		return PACK_SPARSE;
	bits |= bits >> 16;
	bits |= bits >> 8;

	/* Smeared downwards, a magnitude has bit w - 1 set if it would escape from width w. */
	u64 smeared = magnitudes(column);

	smeared |= smeared >> 1 & 0x7f * ONES;
	smeared |= smeared >> 2 & 0x3f * ONES;
	smeared |= smeared >> 4 & 0x0f * ONES;

	u32 high_width = 9 - __ffs(bits);
	u32 best = (high_width * PACK_ROW) << 8 | (PACK_HIGH + high_width);

#pragma unroll
	for (u32 bit = 0; bit < 4; bit++) {
		u32 nibbles = ((u32)smeared >> bit & 0x11111111) +
			      ((u32)(smeared >> 32) >> bit & 0x11111111);
		u32 pair = nibbles * 0x01010101 >> 24;
		u32 counts = warp_sum((pair & 15) | pair >> 4 << 16);
		u32 narrow = counts & 0xffff, wide = counts >> 16;

		if (bit == 0 && narrow <= PACK_SPARSE_MAX)
			best = min(best, 2 * narrow << 8 | (PACK_SPARSE + narrow));
		best = min(best, ((bit + 1) * PACK_ROW + narrow) << 8 | (PACK_LOW + bit + 1));
		if (bit < 3)
			best = min(best, ((bit + 5) * PACK_ROW + wide) << 8 | (PACK_LOW + bit + 5));
	}
	return best >> 8 < digits ? best : digits << 8 | PACK_RAW;
}

DEVICE void put_rows(u8 *body, u64 rows, u32 len)
{
#pragma unroll
	for (u32 row = 0; row < PACK_ROWS; row++)
		if (row * PACK_ROW + lane_id() < len)
			body[row * PACK_ROW + lane_id()] = rows >> 8 * row;
}

DEVICE u64 get_rows(const u8 *body, u32 len)
{
	u64 rows = 0;

#pragma unroll
	for (u32 row = 0; row < PACK_ROWS; row++)
		if (row * PACK_ROW + lane_id() < len)
			rows |= (u64)body[row * PACK_ROW + lane_id()] << 8 * row;
	return rows;
}

/* From a code in each byte to codes side by side. */
DEVICE u32 squeeze_half(u32 codes, u32 width)
{
	codes = (codes & 0x00ff00ff) | (codes >> 8 & 0x00ff00ff) << width;
	return (codes & 0xffff) | codes >> 16 << 2 * width;
}

DEVICE u64 squeeze(u64 codes, u32 width)
{
	return squeeze_half(codes, width) | (u64)squeeze_half(codes >> 32, width) << 4 * width;
}

DEVICE u32 spread_half(u32 bits, u32 width)
{
	u32 two = (1 << 2 * width) - 1, one = ((1 << width) - 1) * 0x00010001;

	bits = (bits & two) | (bits >> 2 * width & two) << 16;
	return (bits & one) | (bits >> width & one) << 8;
}

DEVICE u64 spread(u64 bits, u32 width)
{
	return spread_half(bits, width) | (u64)spread_half(bits >> 4 * width, width) << 32;
}

DEVICE void put_segment(u64 column, u32 kind, u32 len, u8 *body, u8 *escapes)
{
	u32 width = kind & PACK_NUMBER_MASK;

	if (kind == PACK_SPARSE)
		return;
	if (kind < PACK_LOW) {
		for_each_mark(mark_nonzero(column), [&](u32 row, u32 rank) {
			body[2 * rank] = row * PACK_ROW + lane_id();
			body[2 * rank + 1] = column >> 8 * row;
		});
		return;
	}
	if (kind < PACK_HIGH) {
		u64 zero = every_row(pack_zero_code(width));
		u64 marks = mark_nonzero(magnitudes(column) & ~zero);
		u64 codes = ((column & ~TOPS) + zero) | marks * 0xff;

		if (__ballot_sync(ALL_LANES, marks != 0))
			for_each_mark(marks, [&](u32 row, u32 rank) {
				escapes[rank] = column >> 8 * row;
			});
		column = squeeze(codes & every_row(pack_escape_code(width)), width);
	} else if (kind < PACK_RAW) {
		column = squeeze(column >> (8 - width), width);
	}
	put_rows(body, column, len);
}

/* Reads any segment but a sparse one. Escape codes stay, as digits that mark_escapes finds. */
DEVICE u64 get_segment(u32 kind, u32 len, const u8 *body)
{
	u32 width = kind & PACK_NUMBER_MASK;
	u64 column = get_rows(body, len);

	if (kind == PACK_RAW)
		return column;
	column = spread(column, width);
	if (kind > PACK_HIGH)
		return column << (8 - width);
	return ((column | TOPS) - every_row(pack_zero_code(width))) ^ TOPS;
}

DEVICE u64 mark_escapes(u64 column, u32 kind)
{
	u32 width = kind & PACK_NUMBER_MASK;

	return ONES ^ mark_nonzero(column ^ every_row(pack_zero_code(width) + 1));
}

} // namespace pack

#endif /* COMP_PACK_SEGMENT_CUH */
