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

constexpr u32 ONES = 0x01010101, TOPS = 0x80 * ONES;

DEVICE u64 join(u32 low, u32 high)
{
	return (u64)high << 32 | low;
}

/* Arithmetic on the rows goes half a column at a time, as no carry passes between them. */
template <typename Op> DEVICE u64 by_halves(u64 column, Op op)
{
	return join(op((u32)column), op((u32)(column >> 32)));
}

DEVICE u32 every_row(u32 byte)
{
	return byte * ONES;
}

/* A mark is the top bit of a row's byte. */
DEVICE u32 mark_nonzero(u32 half)
{
	return (((half & ~TOPS) + ~TOPS) | half) & TOPS;
}

DEVICE u32 magnitudes(u32 half)
{
	const u32 negative = half >> 7 & ONES;

	return (half ^ negative * 0xff) + negative;
}

/* Calls visit(row, rank) for this lane's marks. Ranks follow the order of positions. */
template <typename Visit> DEVICE void for_each_mark(u64 marks, Visit visit)
{
	u32 before = 0;

#pragma unroll
	for (u32 row = 0; row < PACK_ROWS; row++) {
		bool marked = (u32)(marks >> row / 4 * 32) & 0x80u << row % 4 * 8;
		u32 lanes = __ballot_sync(ALL_LANES, marked);

		if (marked)
			visit(row, before + __popc(lanes & lanes_below()));
		before += __popc(lanes);
	}
}

/* The top bit of each byte whose digit lies outside -32 to 31. */
DEVICE u32 large_digits(u32 half)
{
	const u32 changes = half ^ half << 1;

	return (changes | changes << 1) & TOPS;
}

/* Noise has 192 large digits, give or take 7. With this many, no low width saves much. */
constexpr u32 NOISE_LARGE_DIGITS = 172;

/*
 * Finds the shortest kind, and returns it with the length of body and escapes in the bits above.
 * Digits past the end of the plane must be 0.
 */
DEVICE u32 classify(u64 column, u32 digits)
{
	constexpr u32 NIBBLES = 0x11111111;
	const u32 raw = digits << 8 | PACK_RAW;
	u32 bits = __reduce_or_sync(ALL_LANES, (u32)column | (u32)(column >> 32));

	if (!bits)
		return PACK_SPARSE;
	if (bits & ONES && warp_sum(__popc(large_digits(column) |
					   large_digits(column >> 32) >> 1)) >= NOISE_LARGE_DIGITS)
		return raw;
	bits |= bits >> 16;
	bits |= bits >> 8;

	/* The lower and the upper nibbles of the eight magnitudes. */
	const u32 first = magnitudes(column), second = magnitudes(column >> 32);
	u32 lower = (first & 0x0f0f0f0f) | (second << 4 & 0xf0f0f0f0);
	u32 upper = (first >> 4 & 0x0f0f0f0f) | (second & 0xf0f0f0f0);

	/* Smeared downwards, a magnitude has bit w - 1 set if it would escape from width w. */
	upper |= upper >> 1 & 7 * NIBBLES;
	upper |= upper >> 2 & 3 * NIBBLES;
	lower |= lower >> 1 & 7 * NIBBLES;
	lower |= lower >> 2 & 3 * NIBBLES;
	lower |= (upper & NIBBLES) * 15;

	const u32 high_width = 9 - __ffs(bits);
	u32 best = (high_width * PACK_ROW) << 8 | (PACK_HIGH + high_width);

#pragma unroll
	for (u32 bit = 0; bit < 4; bit++) {
		const u32 counts = warp_sum(__popc(lower & NIBBLES << bit) +
					    (bit < 3 ? __popc(upper & NIBBLES << bit) << 16 : 0));
		const u32 narrow = counts & 0xffff, wide = counts >> 16;

		/* No kind that takes a bit for each digit could be shorter. */
		if (bit == 0 && 2 * narrow <= PACK_ROW)
			return 2 * narrow < digits ? 2 * narrow << 8 | (PACK_SPARSE + narrow) : raw;
		if (bit == 0 && narrow <= PACK_SPARSE_MAX)
			best = min(best, 2 * narrow << 8 | (PACK_SPARSE + narrow));
		best = min(best, (((bit + 1) * PACK_ROW + narrow) << 8) + PACK_LOW + bit + 1);
		if (bit < 3)
			best = min(best, (((bit + 5) * PACK_ROW + wide) << 8) + PACK_LOW + bit + 5);
	}
	return best >> 8 < digits ? best : raw;
}

DEVICE void put_rows(u8 *body, u64 rows, u32 len)
{
	const int left = len - lane_id();

	body += lane_id();
	if (len == PACK_SEGMENT) {
#pragma unroll
		for (int row = 0; row < PACK_ROWS; row++)
			body[row * PACK_ROW] = rows >> 8 * row;
		return;
	}
#pragma unroll
	for (int row = 0; row < PACK_ROWS; row++)
		if (row * PACK_ROW < left)
			body[row * PACK_ROW] = rows >> 8 * row;
}

/* Reads a whole segment's worth, whatever the length of the body. */
DEVICE u64 get_rows(const u8 *body)
{
	u32 halves[2] = {};

#pragma unroll
	for (u32 row = 0; row < PACK_ROWS; row++)
		halves[row / 4] += (u32)body[row * PACK_ROW + lane_id()] << row % 4 * 8;
	return join(halves[0], halves[1]);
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

/* len is that of the body and the escapes together. */
DEVICE void put_segment(u64 column, u32 kind, u32 len, u8 *body, u8 *escapes)
{
	const u32 width = kind & PACK_NUMBER_MASK;

	if (kind < PACK_LOW) {
		for_each_mark(by_halves(column, mark_nonzero), [&](u32 row, u32 rank) {
			body[2 * rank] = row * PACK_ROW + lane_id();
			body[2 * rank + 1] = column >> 8 * row;
		});
		return;
	}
	if (kind < PACK_HIGH) {
		const u32 zero = every_row(pack_zero_code(width));
		u64 codes = by_halves(column, [&](u32 half) { return (half & ~TOPS) + zero; });

		if (len > width * PACK_ROW) {
			len = width * PACK_ROW;

			const u64 marks = by_halves(column, [&](u32 half) {
				return (magnitudes(half) + (~TOPS - zero)) & TOPS;
			});

			for_each_mark(marks, [&](u32 row, u32 rank) {
				escapes[rank] = column >> 8 * row;
			});
			codes |= by_halves(marks, [](u32 half) { return half - (half >> 7); });
		}
		column = squeeze(
			by_halves(codes, [&](u32 half) { return half & (2 * zero + ONES); }),
			width);
	} else if (kind < PACK_RAW) {
		column = squeeze(column >> (8 - width), width);
	}
	put_rows(body, column, len);
}

/* The digits that the codes of a low segment stand for. An escape code gives 2^(width - 1). */
DEVICE u64 low_digits(u64 codes, u32 width)
{
	const u32 shift = TOPS - every_row(pack_zero_code(width));

	return by_halves(codes, [&](u32 half) { return (half + shift) ^ TOPS; });
}

DEVICE u64 mark_escapes(u64 codes, u32 width)
{
	const u32 shift = TOPS - every_row(pack_escape_code(width));

	return by_halves(codes, [&](u32 half) { return (half + shift) & TOPS; });
}

} // namespace pack

#endif /* COMP_PACK_SEGMENT_CUH */
