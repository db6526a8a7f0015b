/* SPDX-License-Identifier: BSD-2-Clause */
/* The stages between planes and coded segments, written once over a form's row primitives. */
#ifndef COMP_PACK_VEC_PLANES_H
#define COMP_PACK_VEC_PLANES_H

#include "codec/pack/vec.h"

/* A column is packed by itself, so a segment is taken in strips that are ROW_BYTES wide. */
#define STRIP_VECS (PACK_ROWS / VEC_ROWS)
#define STRIP_STEP (VEC_ROWS * PACK_ROW)

VEC_INLINE uint8_t dense_kind(const uint8_t *segment, unsigned int digits, unsigned int trailing)
{
	const words_t widths = { 1, 2, 3, 4, 5, 6, 7, 100 };
	uint16_t rows = (digits + PACK_ROW - 1) / PACK_ROW;
	unsigned int least = words_least(widths * (PACK_PROBES * PACK_ROW) +
					 count_escapes(segment, rows) * rows);

	return pack_dense_kind(digits, (least >> 16) + 1, least & 0xffff, trailing);
}

/* Most segments show in their probed rows that they are not sparse and have no trailing zeros. */
VEC_INLINE bool is_plainly_dense(const uint8_t *segment)
{
	unsigned int nonzero = 0;
	vec_t bits = { 0 };

	UNROLL
	for (unsigned int probe = 0; probe < PACK_PROBES; probe++) {
		const uint8_t *row = segment + pack_probe_offset(PACK_ROWS, probe);

		UNROLL
		for (size_t column = 0; column < PACK_ROW; column += VEC_BYTES) {
			nonzero += vec_count_nonzero(vec_load(row + column));
			bits |= vec_load(row + column);
		}
	}
	return nonzero > PACK_SPARSE_MAX && vec_has_bit(bits, 0);
}

VEC_INLINE uint8_t segment_kind(const uint8_t *segment, unsigned int digits)
{
	unsigned int trailing = 0, nonzero = 0;
	vec_t bits = { 0 };

	/* Wider vectors take in the whole segment about as quickly. */
	if (VEC_ROWS == 1 && is_plainly_dense(segment))
		return dense_kind(segment, digits, 0);
	UNROLL
	for (size_t pos = 0; pos < PACK_SEGMENT; pos += VEC_BYTES)
		bits |= vec_load(segment + pos);
	if (!vec_nonzero(bits))
		return PACK_SPARSE;
	UNROLL
	for (size_t pos = 0; pos < PACK_SEGMENT; pos += VEC_BYTES)
		nonzero += vec_count_nonzero(vec_load(segment + pos));
	if (pack_is_sparse(digits, nonzero))
		return PACK_SPARSE + nonzero;
	if (__builtin_expect(!vec_has_bit(bits, 0), 0)) {
		do
			trailing++;
		while (!vec_has_bit(bits, trailing));
	}
	return dense_kind(segment, digits, trailing);
}

VEC_STAGE size_t vec_classify(const uint8_t *plane, size_t count, uint8_t *kinds,
			      struct pack_ahead *ahead)
{
	struct pack_ahead next = *ahead;
	size_t len = 0;

	for (; count >= PACK_SEGMENT; count -= PACK_SEGMENT, plane += PACK_SEGMENT, kinds++) {
		fetch_ahead(&next, PACK_AHEAD_STEP, PACK_AHEAD_STEP);
		*kinds = segment_kind(plane, PACK_SEGMENT);
		len += pack_whole_body_len(*kinds);
	}
	*ahead = next;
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
	uint8_t marks[PACK_BLOCK / PACK_SEGMENT][PACK_SEGMENT / 8];
	uint16_t firsts[PACK_BLOCK / PACK_SEGMENT];
};

/* These two mark the digits that escape, and return whether there are any. */
VEC_INLINE uint64_t put_low_strip(const uint8_t *strip, uint8_t *body, uint8_t *marks,
				  unsigned int width)
{
	uint8_t escape = pack_escape_code(width), zero = pack_zero_code(width);
	row_t held = { 0 };
	uint64_t any = 0;

	UNROLL
	for (size_t i = 0; i < STRIP_VECS; i++) {
		vec_t codes =
			vec_min(vec_load(strip + i * STRIP_STEP) + zero, (vec_t){ 0 } + escape);
		uint64_t escaped = vec_equal(codes, escape);

		memcpy(marks + i * STRIP_STEP / 8, &escaped, VEC_BYTES / 8);
		any |= escaped;
		UNROLL
		for (size_t row = 0; row < VEC_ROWS; row++)
			held = put_row(body, held, vec_row(codes, row), i * VEC_ROWS + row, width);
	}
	return any;
}

VEC_INLINE uint64_t get_low_strip(uint8_t *strip, const uint8_t *body, uint8_t *marks,
				  unsigned int width)
{
	uint8_t escape = pack_escape_code(width), zero = pack_zero_code(width);
	vec_t codes[STRIP_VECS];
	uint64_t any = 0;

	UNROLL
	for (size_t i = 0; i < STRIP_VECS; i++) {
		row_t rows[VEC_ROWS];
		uint64_t escaped;

		UNROLL
		for (size_t row = 0; row < VEC_ROWS; row++)
			rows[row] = get_row(body, i * VEC_ROWS + row, width);
		codes[i] = vec_of_rows(rows);
		escaped = vec_equal(codes[i], escape);
		memcpy(marks + i * STRIP_STEP / 8, &escaped, VEC_BYTES / 8);
		any |= escaped;
	}
	UNROLL
	for (size_t i = 0; i < STRIP_VECS; i++)
		vec_store(strip + i * STRIP_STEP, codes[i] - zero);
	return any;
}

VEC_INLINE bool put_low(const uint8_t *segment, uint8_t *body, uint8_t *marks, unsigned int width)
{
	uint64_t any = 0;

	for (size_t column = 0; column < PACK_ROW; column += ROW_BYTES)
		any |= put_low_strip(segment + column, body + column, marks + column / 8, width);
	return any;
}

VEC_INLINE bool get_low(uint8_t *segment, const uint8_t *body, uint8_t *marks, unsigned int width)
{
	uint64_t any = 0;

	for (size_t column = 0; column < PACK_ROW; column += ROW_BYTES)
		any |= get_low_strip(segment + column, body + column, marks + column / 8, width);
	return any;
}

VEC_INLINE void put_high(const uint8_t *segment, uint8_t *body, unsigned int width)
{
	for (size_t column = 0; column < PACK_ROW; column += ROW_BYTES) {
		row_t held = { 0 };

		UNROLL
		for (size_t row = 0; row < PACK_ROWS; row++) {
			row_t digits = row_load(segment + row * PACK_ROW + column);

			held = put_row(body + column, held, row_shr(digits, 8 - width), row, width);
		}
	}
}

VEC_INLINE void get_high(uint8_t *segment, const uint8_t *body, unsigned int width)
{
	for (size_t column = 0; column < PACK_ROW; column += ROW_BYTES) {
		UNROLL
		for (size_t row = 0; row < PACK_ROWS; row++)
			row_store(segment + row * PACK_ROW + column,
				  row_shl(get_row(body + column, row, width), 8 - width));
	}
}

#define WITH_WIDTH(width, fn, ...) \
	((width) == 1	? fn(__VA_ARGS__, 1) \
	 : (width) == 2 ? fn(__VA_ARGS__, 2) \
	 : (width) == 3 ? fn(__VA_ARGS__, 3) \
	 : (width) == 4 ? fn(__VA_ARGS__, 4) \
	 : (width) == 5 ? fn(__VA_ARGS__, 5) \
	 : (width) == 6 ? fn(__VA_ARGS__, 6) \
			: fn(__VA_ARGS__, 7))

VEC_INLINE void copy_segment(uint8_t *dst, const uint8_t *src)
{
	UNROLL
	for (size_t pos = 0; pos < PACK_SEGMENT; pos += VEC_BYTES)
		vec_store(dst + pos, vec_load(src + pos));
}

VEC_STAGE bool vec_put(const uint8_t *plane, size_t count, const uint8_t *kinds,
		       struct pack_cursor *at, struct pack_ahead *ahead)
{
	struct pack_ahead next = *ahead;
	uint8_t *body = at->body, *out = at->escapes;
	struct escapes escapes;
	size_t pending = 0;

	for (size_t first = 0; first < count; first += PACK_SEGMENT) {
		unsigned int digits = pack_segment_digits(count, first), kind = *kinds++;

		fetch_ahead(&next, PACK_AHEAD_STEP, PACK_AHEAD_STEP);
		if (kind == PACK_SPARSE)
			continue;
		if (kind < PACK_LOW) {
			put_sparse(plane + first, kind, body);
		} else if (kind < PACK_HIGH && !VEC_DEFERS_MARKS) {
			uint8_t marks[PACK_SEGMENT / 8];

			WITH_WIDTH(kind & 7, put_low, plane + first, body, marks);
			out = segment_put_marked(out, plane + first, marks);
			if (out > at->end)
				return false;
		} else if (kind < PACK_HIGH) {
			escapes.firsts[pending] = first;
			pending += WITH_WIDTH(kind & 7, put_low, plane + first, body,
					      escapes.marks[pending]);
		} else if (kind != PACK_RAW) {
			WITH_WIDTH(kind & 7, put_high, plane + first, body);
		} else if (digits == PACK_SEGMENT) {
			copy_segment(body, plane + first);
		} else {
			memcpy(body, plane + first, digits);
			body += digits;
			break;
		}
		body += pack_whole_body_len(kind);
	}
	for (size_t i = 0; i < pending; i++) {
		out = segment_put_marked(out, plane + escapes.firsts[i], escapes.marks[i]);
		if (out > at->end)
			return false;
	}
	at->body = body;
	at->escapes = out;
	*ahead = next;
	return true;
}

VEC_STAGE bool vec_get(uint8_t *plane, size_t count, const uint8_t *kinds, struct pack_cursor *at,
		       struct pack_pace *pace)
{
	struct pack_pace next = *pace;
	const uint8_t *in = at->escapes;
	uint8_t *body = at->body;
	struct escapes escapes;
	size_t pending = 0;

	for (size_t first = 0; first < count; first += PACK_SEGMENT) {
		unsigned int kind = *kinds++;

		fetch_paced(&next, PACK_AHEAD_STEP);
		if (kind < PACK_LOW) {
			UNROLL
			for (size_t pos = 0; pos < PACK_SEGMENT; pos += VEC_BYTES)
				vec_store(plane + first + pos, (vec_t){ 0 });
			if (!pack_get_sparse(plane + first, body, kind))
				return false;
		} else if (kind < PACK_HIGH && !VEC_DEFERS_MARKS) {
			uint8_t marks[PACK_SEGMENT / 8];

			WITH_WIDTH(kind & 7, get_low, plane + first, body, marks);
			in = segment_get_marked(in, plane + first, marks);
			if (in > at->end)
				return false;
		} else if (kind < PACK_HIGH) {
			escapes.firsts[pending] = first;
			pending += WITH_WIDTH(kind & 7, get_low, plane + first, body,
					      escapes.marks[pending]);
		} else if (kind != PACK_RAW) {
			WITH_WIDTH(kind & 7, get_high, plane + first, body);
		} else {
			copy_segment(plane + first, body);
			body += pack_segment_digits(count, first);
			continue;
		}
		body += pack_whole_body_len(kind);
	}
	for (size_t i = 0; i < pending; i++) {
		in = segment_get_marked(in, plane + escapes.firsts[i], escapes.marks[i]);
		if (in > at->end)
			return false;
	}
	at->body = body;
	at->escapes = (uint8_t *)in;
	*pace = next;
	return true;
}

#endif /* COMP_PACK_VEC_PLANES_H */
