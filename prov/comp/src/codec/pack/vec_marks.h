/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moves the marked bytes of a segment, for the forms that have no instruction to compress or expand
 * a vector. Such a form supplies close_bytes(), spread_bytes() and first_mark().
 */
#ifndef COMP_PACK_VEC_MARKS_H
#define COMP_PACK_VEC_MARKS_H

#include "codec/pack/vec.h"

/*
 * Up to this many marks in a segment are moved one by one, in rounds of four so that the branch is
 * easy to predict. A round that runs out of marks strays to byte 64.
 */
#define FEW_MARKS 28
#define ROUND 4

VEC_INLINE bool few_marks(const uint8_t *marks)
{
	unsigned int count = 0;

	UNROLL
	for (size_t i = 0; i < PACK_SEGMENT / 8; i += 8)
		count += __builtin_popcountll(pack_load(marks + i, 8));
	return count <= FEW_MARKS;
}

/* Whether marked bytes move so slowly that it pays to skip the segments without any. */
#define VEC_DEFERS_MARKS 1

/* Appends to dst those bytes of a segment whose bits are set in marks. */
VEC_INLINE uint8_t *segment_put_marked(uint8_t *dst, const uint8_t *segment, const uint8_t *marks)
{
	if (!few_marks(marks)) {
		UNROLL
		for (size_t i = 0; i < PACK_SEGMENT / 8; i++)
			dst = close_bytes(dst, load16(segment + 8 * i), marks[i]);
		return dst;
	}
	UNROLL
	for (size_t first = 0; first < PACK_SEGMENT; first += 64) {
		uint64_t mask = pack_load(marks + first / 8, 8);
		uint8_t *out = dst;

		dst += __builtin_popcountll(mask);
		do {
			UNROLL
			for (size_t i = 0; i < ROUND; i++, mask &= mask - 1)
				*out++ = segment[first + first_mark(mask)];
		} while (mask);
	}
	return dst;
}

/* Fills the marked bytes of a segment from src. Returns where src goes on. */
VEC_INLINE const uint8_t *segment_get_marked(const uint8_t *src, uint8_t *segment,
					     const uint8_t *marks)
{
	if (!few_marks(marks)) {
		UNROLL
		for (size_t pos = 0; pos < PACK_SEGMENT; pos += VEC_BYTES)
			vec_store(segment + pos,
				  spread_bytes(&src, marks + pos / 8, vec_load(segment + pos)));
		return src;
	}
	UNROLL
	for (size_t first = 0; first < PACK_SEGMENT; first += 64) {
		uint64_t mask = pack_load(marks + first / 8, 8);
		uint8_t strayed = segment[first + 64];
		const uint8_t *in = src;

		src += __builtin_popcountll(mask);
		do {
			UNROLL
			for (size_t i = 0; i < ROUND; i++, mask &= mask - 1)
				segment[first + first_mark(mask)] = *in++;
		} while (mask);
		segment[first + 64] = strayed;
	}
	return src;
}

/* Rounds of four pairs keep the branch predictable; what they write too much is put back. */
VEC_INLINE void put_sparse(const uint8_t *segment, size_t listed, uint8_t *body)
{
	uint64_t after = pack_load(body + 2 * listed, 8);

	UNROLL
	for (size_t first = 0; first < PACK_SEGMENT; first += 64) {
		uint8_t *out = body;
		uint64_t mask = 0;

		UNROLL
		for (size_t pos = 0; pos < 64; pos += VEC_BYTES)
			mask |= vec_nonzero(vec_load(segment + first + pos)) << pos;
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

#endif /* COMP_PACK_VEC_MARKS_H */
