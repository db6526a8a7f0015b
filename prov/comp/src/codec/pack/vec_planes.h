/* SPDX-License-Identifier: BSD-2-Clause */
/* The stages between planes and coded segments, written once over a form's row primitives. */
#ifndef COMP_PACK_VEC_PLANES_H
#define COMP_PACK_VEC_PLANES_H

#include "codec/pack/vec.h"

/* Word w - 1 is the number of probed digits that escape at width w. */
VEC_INLINE words_t count_escapes(const uint8_t *segment, unsigned int rows)
{
	/* A two-bit counter for each width, which three probes cannot overflow. */
	static const uint8_t narrow[16] = { 0, 0x01, 0x05, 0x05, 0x15, 0x15, 0x15, 0x15, 0x55 };
	static const uint8_t wide[16] = { 0, 0x01, 0x05, 0x05, 0x15, 0x15, 0x15, 0x15, 0x15 };
	row_t counters[2] = { 0 }, counts[8] = { 0 };

	UNROLL
	for (unsigned int probe = 0; probe < PACK_PROBES; probe++) {
		row_t magnitude = row_abs(row_load(segment + pack_probe_offset(rows, probe)));

		counters[0] += row_lookup(narrow, row_min(magnitude, (row_t){ 0 } + 8));
		counters[1] += row_lookup(wide, row_shr(magnitude, 4) & 15);
	}
	UNROLL
	for (unsigned int i = 0; i < 7; i++)
		counts[i] = row_shr(counters[i / 4], i % 4 * 2) & 3;
	return row_sums(counts);
}

VEC_INLINE uint32_t row_nonzero(const uint8_t *row)
{
	return ~row_mask((row_t)(row_load(row) == 0));
}

VEC_INLINE uint8_t segment_kind(const uint8_t *segment, unsigned int digits)
{
	const words_t widths = { 1, 2, 3, 4, 5, 6, 7, 100 };
	uint16_t rows = (digits + PACK_ROW - 1) / PACK_ROW;
	unsigned int least, width, trailing = 0, nonzero = 0;
	row_t bits = { 0 };

	UNROLL
	for (size_t row = 0; row < PACK_ROWS; row++)
		bits |= row_load(segment + row * PACK_ROW);
	if (!row_mask(row_shl(bits, 7))) {
		if (row_mask((row_t)(bits == 0)) == UINT32_MAX)
			return PACK_SPARSE;
		do
			trailing++;
		while (!row_mask(row_shl(bits, 7 - trailing)));
	}

	least = words_least(widths * (PACK_PROBES * PACK_ROW) +
			    count_escapes(segment, rows) * rows);
	width = (least >> 16) + 1;
	if (width == 1) {
		UNROLL
		for (size_t row = 0; row < PACK_ROWS; row++)
			nonzero += __builtin_popcount(row_nonzero(segment + row * PACK_ROW));
		if (nonzero <= PACK_SPARSE_MAX && 2 * nonzero < digits)
			return PACK_SPARSE + nonzero;
	}
	return pack_dense_kind(digits, width, least & 0xffff, trailing);
}

VEC_STAGE size_t vec_classify(const uint8_t *plane, size_t count, uint8_t *kinds)
{
	size_t len = 0;

	for (; count >= PACK_SEGMENT; count -= PACK_SEGMENT, plane += PACK_SEGMENT, kinds++) {
		*kinds = segment_kind(plane, PACK_SEGMENT);
		len += pack_body_len(*kinds, PACK_SEGMENT);
	}
	if (count) {
		*kinds = segment_kind(plane, count);
		len += pack_body_len(*kinds, count);
	}
	return len;
}

/* Adds one row of codes to the bits held over, and writes each row of the body as it fills. */
VEC_INLINE row_t put_row(uint8_t *body, row_t held, row_t codes, size_t row, unsigned int width)
{
	unsigned int shift = row * width % 8;
	row_t moved = row_shl(codes, shift);

	if (shift + width > 8)
		moved &= (uint8_t)(0xff << shift);
	held = shift ? held | moved : moved;
	if (shift + width >= 8)
		row_store(body + row * width / 8 * PACK_ROW, held);
	if (shift + width > 8)
		held = row_shr(codes, 8 - shift) & (uint8_t)(0xff >> (8 - shift));
	return held;
}

VEC_INLINE row_t get_row(const uint8_t *body, size_t row, unsigned int width)
{
	const uint8_t *at = body + row * width / 8 * PACK_ROW;
	unsigned int shift = row * width % 8;
	uint8_t all = pack_escape_code(width), low = all & 0xff >> shift;
	row_t codes = row_shr(row_load(at), shift) & low;

	if (low != all)
		codes |= row_shl(row_load(at + PACK_ROW), 8 - shift) & (uint8_t)(all - low);
	return codes;
}

/*
 * The low segments of a plane that have escapes. These are moved in a loop of their own: right
 * behind the masks that steer them, they would fill the CPU's scheduler with waiting work.
 */
struct escapes {
	uint32_t masks[PACK_BLOCK / PACK_SEGMENT][PACK_ROWS];
	uint16_t firsts[PACK_BLOCK / PACK_SEGMENT];
};

/* These two return whether any digit escapes, and mark those that do in masks. */
VEC_INLINE bool put_dense(const uint8_t *segment, bool low, uint8_t *body, uint32_t *masks,
			  unsigned int width)
{
	uint8_t escape = pack_escape_code(width), zero = pack_zero_code(width);
	row_t held = { 0 };
	uint32_t any = 0;

	if (low) {
		UNROLL
		for (size_t row = 0; row < PACK_ROWS; row++, segment += PACK_ROW) {
			row_t codes = row_min(row_load(segment) + zero, (row_t){ 0 } + escape);

			any |= masks[row] = row_mask((row_t)(codes == escape));
			held = put_row(body, held, codes, row, width);
		}
	} else {
		UNROLL
		for (size_t row = 0; row < PACK_ROWS; row++, segment += PACK_ROW)
			held = put_row(body, held, row_shr(row_load(segment), 8 - width), row,
				       width);
	}
	return any;
}

/* Leaves zero in the digits that escape. */
VEC_INLINE bool get_dense(uint8_t *segment, bool low, const uint8_t *body, uint32_t *masks,
			  unsigned int width)
{
	uint8_t escape = pack_escape_code(width), zero = pack_zero_code(width);
	uint32_t any = 0;

	if (low) {
		UNROLL
		for (size_t row = 0; row < PACK_ROWS; row++, segment += PACK_ROW) {
			row_t codes = get_row(body, row, width), escaped = (row_t)(codes == escape);

			any |= masks[row] = row_mask(escaped);
			row_store(segment, (codes - zero) & ~escaped);
		}
	} else {
		UNROLL
		for (size_t row = 0; row < PACK_ROWS; row++, segment += PACK_ROW)
			row_store(segment, row_shl(get_row(body, row, width), 8 - width));
	}
	return any;
}

#define WITH_WIDTH(width, fn, ...) \
	((width) == 1	? fn(__VA_ARGS__, 1) \
	 : (width) == 2 ? fn(__VA_ARGS__, 2) \
	 : (width) == 3 ? fn(__VA_ARGS__, 3) \
	 : (width) == 4 ? fn(__VA_ARGS__, 4) \
	 : (width) == 5 ? fn(__VA_ARGS__, 5) \
	 : (width) == 6 ? fn(__VA_ARGS__, 6) \
			: fn(__VA_ARGS__, 7))

/* Rounds of four pairs keep the branch predictable; what they write too much is put back. */
VEC_INLINE void put_sparse(const uint8_t *segment, size_t listed, uint8_t *body)
{
	uint64_t after = pack_load(body + 2 * listed, 8);

	UNROLL
	for (size_t first = 0; first < PACK_SEGMENT; first += 64) {
		uint64_t mask = row_nonzero(segment + first) |
				(uint64_t)row_nonzero(segment + first + PACK_ROW) << 32;
		uint8_t *out = body;

		body += 2 * (size_t)__builtin_popcountll(mask);
		do {
			uint64_t pairs = 0;

			UNROLL
			for (size_t i = 0; i < 4; i++, mask &= mask - 1) {
				size_t pos = first + __builtin_ctzll(mask | 1ULL << 63);

				pairs |= (pos | (uint64_t)segment[pos] << 8) << 16 * i;
			}
			memcpy(out, &pairs, sizeof(pairs));
			out += sizeof(pairs);
		} while (mask);
	}
	memcpy(body, &after, sizeof(after));
}

VEC_INLINE void copy_segment(uint8_t *dst, const uint8_t *src)
{
	UNROLL
	for (size_t pos = 0; pos < PACK_SEGMENT; pos += VEC_BYTES)
		vec_store(dst + pos, vec_load(src + pos));
}

VEC_STAGE bool vec_put(const uint8_t *plane, size_t count, const uint8_t *kinds,
		       struct pack_cursor *at)
{
	uint8_t *body = at->body, *out = at->escapes;
	struct escapes escapes;
	size_t pending = 0;

	for (size_t first = 0; first < count; first += PACK_SEGMENT) {
		unsigned int digits = pack_segment_digits(count, first), kind = *kinds++;

		if (kind == PACK_SPARSE)
			continue;
		if (kind < PACK_LOW) {
			put_sparse(plane + first, kind, body);
		} else if (kind != PACK_RAW) {
			uint32_t *masks = escapes.masks[pending];

			escapes.firsts[pending] = first;
			pending += WITH_WIDTH(kind & 7, put_dense, plane + first, kind < PACK_HIGH,
					      body, masks);
		} else if (digits == PACK_SEGMENT) {
			copy_segment(body, plane + first);
		} else {
			memcpy(body, plane + first, digits);
		}
		body += pack_body_len(kind, digits);
	}
	for (size_t i = 0; i < pending; i++) {
		out = segment_put_marked(out, plane + escapes.firsts[i],
					 (uint8_t *)escapes.masks[i]);
		if (out > at->end)
			return false;
	}
	at->body = body;
	at->escapes = out;
	return true;
}

VEC_STAGE bool vec_get(uint8_t *plane, size_t count, const uint8_t *kinds, struct pack_cursor *at)
{
	const uint8_t *in = at->escapes;
	uint8_t *body = at->body;
	struct escapes escapes;
	size_t pending = 0;

	for (size_t first = 0; first < count; first += PACK_SEGMENT) {
		unsigned int kind = *kinds++;

		if (kind < PACK_LOW) {
			UNROLL
			for (size_t pos = 0; pos < PACK_SEGMENT; pos += VEC_BYTES)
				vec_store(plane + first + pos, (vec_t){ 0 });
			if (!pack_get_sparse(plane + first, body, kind))
				return false;
		} else if (kind != PACK_RAW) {
			uint32_t *masks = escapes.masks[pending];

			escapes.firsts[pending] = first;
			pending += WITH_WIDTH(kind & 7, get_dense, plane + first, kind < PACK_HIGH,
					      body, masks);
		} else {
			copy_segment(plane + first, body);
		}
		body += pack_body_len(kind, pack_segment_digits(count, first));
	}
	for (size_t i = 0; i < pending; i++) {
		in = segment_get_marked(in, plane + escapes.firsts[i], (uint8_t *)escapes.masks[i]);
		if (in > at->end)
			return false;
	}
	at->body = body;
	at->escapes = (uint8_t *)in;
	return true;
}

#endif /* COMP_PACK_VEC_PLANES_H */
