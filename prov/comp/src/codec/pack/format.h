/* SPDX-License-Identifier: BSD-2-Clause */
/* The pack format of docs/pack-format.md as constants and helpers, for C and for CUDA C++. */
#ifndef COMP_PACK_FORMAT_H
#define COMP_PACK_FORMAT_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define PACK_FN static inline __host__ __device__
#else
#define PACK_FN static inline
#endif

enum {
	PACK_BLOCK = 8192, /* plain bytes in every block but the last */
	PACK_ROW = 32,	   /* digits in a row: one for each lane of a warp */
	PACK_ROWS = 8,
	PACK_SEGMENT = PACK_ROWS * PACK_ROW,
	PACK_SIZE_MAX = 8,
	PACK_ORDER_MAX = 3,
	PACK_STRIDE_MAX = 8,
	PACK_SPARSE_MAX = 31,
};

/* A segment's kind is one of these classes plus a number in the low five bits. */
enum {
	PACK_SPARSE = 0x00, /* plus the number of digits listed */
	PACK_LOW = 0x20,    /* plus the width, 1 to 7 */
	PACK_HIGH = 0x40,   /* plus the width, 1 to 7 */
	PACK_RAW = 0x60,
	PACK_CLASS_MASK = 0xe0,
	PACK_NUMBER_MASK = 0x1f,
};

/* Adding this to a residual, then flipping the same bits, leaves one signed digit in each byte. */
#define PACK_DIGIT_BIAS 0x8080808080808080ULL

struct pack_mode {
	uint8_t size;	/* bytes in an element: 1, 2, 4 or 8 */
	uint8_t order;	/* times that differences are taken */
	uint8_t stride; /* elements between the two sides of a difference */
	uint8_t skip;	/* bytes before the first element */
	uint8_t noise;	/* lowest planes that are stored as they are */
	bool fold;	/* rotate left by one bit, which moves a float's sign to the bottom */
	bool zeros;	/* drop zero elements behind a bitmap */
	uint64_t base;
};

/* Where the parts of a coded block start, as far as its mode and plain length settle it. */
struct pack_layout {
	uint32_t elements;
	uint32_t tail_len;
	uint32_t head;
	uint32_t tail;
	uint32_t bitmap;
	uint32_t noise;
};

PACK_FN uint32_t pack_blocks(uint32_t plain_len)
{
	return (plain_len + PACK_BLOCK - 1) / PACK_BLOCK;
}

PACK_FN uint32_t pack_segments(uint32_t count)
{
	return (count + PACK_SEGMENT - 1) / PACK_SEGMENT;
}

/* The number of digits in the segment that starts at digit `first` of a plane of `count`. */
PACK_FN uint32_t pack_segment_digits(uint32_t count, uint32_t first)
{
	return count - first < (uint32_t)PACK_SEGMENT ? count - first : (uint32_t)PACK_SEGMENT;
}

PACK_FN uint32_t pack_size_log(uint32_t size)
{
	return size / 2 - size / 8;
}

PACK_FN uint16_t pack_mode_word(const struct pack_mode *mode)
{
	return (uint16_t)(pack_size_log(mode->size) | mode->order << 2 | (mode->stride - 1) << 4 |
			  mode->fold << 7 | mode->zeros << 8 | mode->skip << 9 | mode->noise << 12);
}

/* Fills all but the base. Returns false for a word that no block may carry. */
PACK_FN bool pack_mode_parse(uint16_t word, struct pack_mode *mode)
{
	mode->size = (uint8_t)(1 << (word & 3));
	mode->order = word >> 2 & 3;
	mode->stride = (word >> 4 & 7) + 1;
	mode->fold = word >> 7 & 1;
	mode->zeros = word >> 8 & 1;
	mode->skip = word >> 9 & 7;
	mode->noise = word >> 12;
	return mode->skip < mode->size && mode->noise <= mode->size;
}

/* plain_len must be at least mode->skip. */
PACK_FN struct pack_layout pack_layout_of(const struct pack_mode *mode, uint32_t plain_len)
{
	struct pack_layout at;

	at.elements = (plain_len - mode->skip) >> pack_size_log(mode->size);
	at.tail_len = plain_len - mode->skip - at.elements * mode->size;
	at.head = 2 + mode->size;
	at.tail = at.head + mode->skip;
	at.bitmap = at.tail + at.tail_len;
	at.noise = at.bitmap + (mode->zeros ? (at.elements + 7) / 8 : 0);
	return at;
}

PACK_FN bool pack_kind_valid(uint32_t kind)
{
	return kind <= PACK_SPARSE_MAX || kind == PACK_RAW || kind - (PACK_LOW + 1) < 7 ||
	       kind - (PACK_HIGH + 1) < 7;
}

/* The length of the body of a segment that holds this many digits. */
PACK_FN uint32_t pack_body_len(uint32_t kind, uint32_t digits)
{
	return kind == PACK_RAW ? digits
				: (kind & PACK_NUMBER_MASK) * (kind < PACK_LOW ? 2 : PACK_ROW);
}

/* In a low segment, the code that stands for the next escape byte. */
PACK_FN uint32_t pack_escape_code(uint32_t width)
{
	return (1U << width) - 1;
}

/* In a low segment, the code of the digit 0. */
PACK_FN uint32_t pack_zero_code(uint32_t width)
{
	return (1U << (width - 1)) - 1;
}

/* These two take and give values of `size` bytes, with the bits above them clear. */
PACK_FN uint64_t pack_fold(uint64_t value, uint32_t size)
{
	return (value << 1 | value >> (8 * size - 1)) & ~0ULL >> (64 - 8 * size);
}

PACK_FN uint64_t pack_unfold(uint64_t value, uint32_t size)
{
	return value >> 1 | (value & 1) << (8 * size - 1);
}

#endif /* COMP_PACK_FORMAT_H */
