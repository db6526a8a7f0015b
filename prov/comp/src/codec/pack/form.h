/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stages of pack that each instruction set provides. All forms give the same results, so every
 * choice that the encoder builds on them comes out the same on every CPU.
 */
#ifndef COMP_PACK_FORM_H
#define COMP_PACK_FORM_H

#include <stddef.h>
#include <string.h>

#include "codec/pack/format.h"

enum {
	/* Bytes before a value that its prediction may draw on. */
	PACK_HISTORY = PACK_ORDER_MAX * PACK_STRIDE_MAX * PACK_SIZE_MAX,
	/* Bytes past the end of a buffer that a stage may touch, unless it is said to be exact. */
	PACK_SLACK = 1024,
	/* The most rows in a sample, so that their weights add up within a byte. */
	PACK_SAMPLE_ROWS = 24,
	/* Rows of a segment that its width is judged by. */
	PACK_PROBES = 3,
};

/* An even number of rows of PACK_ROW bytes, each with PACK_HISTORY readable bytes before it. */
struct pack_sample {
	const uint8_t *first;
	size_t step;
	unsigned int rows;
};

/*
 * What a decoder will read and write next, and how far each moves on for a cache line of work.
 * Memory and the vector units then work at the same time. Stages only prefetch here.
 */
struct pack_pace {
	const uint8_t *src;
	const uint8_t *dst;
	size_t src_step;
	size_t dst_step;
};

/* The next segment body and the next escape byte. The decoder only reads through these. */
struct pack_cursor {
	uint8_t *body;
	uint8_t *escapes;
	const uint8_t *end;
};

/*
 * What the next block will read and write. A stage only prefetches there, so neither need exist.
 * A core can wait for only a few lines at once, so every stage takes a share and moves these on.
 */
struct pack_ahead {
	const uint8_t *src;
	const uint8_t *dst;
	size_t split_step; /* for each cache line of values */
	/*
	 * Values of this block that split has yet to fetch: whole segments, from the second on.
	 * Only for orders above 0, in a form that does not split in place.
	 */
	struct {
		const uint8_t *from;
		uint8_t *to;
		size_t len;
	} copy;
};

/* The share of classify, and that of put or get, for each segment. */
#define PACK_AHEAD_STEP (PACK_SEGMENT / 2)

/* Prediction from the values one and two lags back, for grid and lossy. */
struct pack_axis {
	size_t lag; /* in bytes */
	unsigned int size;
	unsigned int order; /* 1 or 2 in a stage */
};

struct pack_form {
	const char *name;
	bool (*usable)(void);
	/* split loads each value once and folds at any order, so it can read the source. */
	bool splits_in_place;

	/*
	 * Sums pack_digit_weight() over the digits that mode makes of a sample, by byte position
	 * modulo 8. The stride may be anything that the history allows. Exact.
	 */
	void (*weigh)(const struct pack_mode *mode, const struct pack_sample *sample,
		      uint16_t weights[8]);

	/* Elements to values: drops zeros and folds. Returns the count. Reads src once, exactly. */
	size_t (*gather)(const struct pack_mode *mode, const uint8_t *src, size_t elements,
			 uint8_t *bitmap, uint8_t *values);
	/*
	 * Values, with their history before them, to planes of digits. Folds too, which only
	 * order 0 may ask for. Exact in the planes, and reads no further than whole segments.
	 */
	void (*split)(const struct pack_mode *mode, const uint8_t *values, size_t count,
		      uint8_t *const planes[], struct pack_ahead *ahead);
	/* Picks kinds for a plane padded with zeros to whole segments. Returns the bodies' sum. */
	size_t (*classify)(const uint8_t *plane, size_t count, uint8_t *kinds,
			   struct pack_ahead *ahead);
	/* Writes a plane's bodies, exactly, and its escapes. Fails once these pass at->end. */
	bool (*put)(const uint8_t *plane, size_t count, const uint8_t *kinds,
		    struct pack_cursor *at, struct pack_ahead *ahead);

	/* Undoes put, given valid kinds and bodies within bounds. Fails on bad input. */
	bool (*get)(uint8_t *plane, size_t count, const uint8_t *kinds, struct pack_cursor *at,
		    struct pack_pace *pace);
	/* Undoes split and the fold. `spare` is room for as many values. */
	void (*merge)(const struct pack_mode *mode, const uint8_t *const planes[], size_t count,
		      uint8_t *spare, uint8_t *values, struct pack_pace *pace);
	/* Puts the zeros back. */
	void (*scatter)(unsigned int size, const uint8_t *values, const uint8_t *bitmap,
			size_t elements, uint8_t *dst, struct pack_pace *pace);

	/* The stages of grid and lossy, on len bytes of whole elements. Exact. dst may be src. */
	void (*quantise)(unsigned int size, uint32_t knee, const uint8_t *src, uint8_t *dst,
			 size_t len);
	void (*dequantise)(unsigned int size, uint32_t knee, uint8_t *values, size_t len);
	/* These two also read the values that predict the first ones. */
	void (*differ)(struct pack_axis axis, const uint8_t *src, uint8_t *dst, size_t len);
	void (*sum)(struct pack_axis axis, uint8_t *values, size_t len);
};

extern const struct pack_form pack_form_scalar;
#ifdef __x86_64__
extern const struct pack_form pack_form_avx2;
extern const struct pack_form pack_form_avx512;
#endif
#ifdef __aarch64__
extern const struct pack_form pack_form_neon;
#endif

/* Calls fn with the size as a last argument that is a constant. */
#define WITH_SIZE(size, fn, ...) \
	((size) == 1   ? fn(__VA_ARGS__, 1) \
	 : (size) == 2 ? fn(__VA_ARGS__, 2) \
	 : (size) == 4 ? fn(__VA_ARGS__, 4) \
		       : fn(__VA_ARGS__, 8))
#define WITH_FLOAT_SIZE(size, fn, ...) ((size) == 4 ? fn(__VA_ARGS__, 4) : fn(__VA_ARGS__, 8))

static inline uint64_t pack_load(const uint8_t *src, unsigned int size)
{
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;

	switch (size) {
	case 1:
		return *src;
	case 2:
		memcpy(&u16, src, sizeof(u16));
		return u16;
	case 4:
		memcpy(&u32, src, sizeof(u32));
		return u32;
	default:
		memcpy(&u64, src, sizeof(u64));
		return u64;
	}
}

/* For memory that may be changing: the compiler cannot load it again for a second use. */
static inline uint64_t pack_load_once(const uint8_t *src, unsigned int size)
{
	uint64_t value = pack_load(src, size);

	__asm__("" : "+r"(value));
	return value;
}

static inline uint64_t pack_value_at(const uint8_t *at, unsigned int size, bool fold)
{
	uint64_t value = pack_load(at, size);

	return fold ? pack_fold(value, size) : value;
}

/* Eight bytes filled with copies of a value. */
static inline uint64_t pack_repeat(uint64_t value, unsigned int size)
{
	for (unsigned int bits = 8 * size; bits < 64; bits *= 2)
		value |= value << bits;
	return value;
}

static inline unsigned int pack_digit_magnitude(uint8_t digit)
{
	return digit < 128 ? digit : 256 - digit;
}

/* Roughly the bits that a digit costs among others like it. */
static inline unsigned int pack_digit_weight(uint8_t digit)
{
	return digit ? 34 - __builtin_clz(pack_digit_magnitude(digit) - (digit == 128)) : 0;
}

/* The offset in a segment, of which this many rows hold digits, of one of its probed rows. */
static inline size_t pack_probe_offset(unsigned int rows, unsigned int probe)
{
	return (size_t)(rows * (2 * probe + 1) / (2 * PACK_PROBES)) * PACK_ROW;
}

/* pack_body_len() of a whole segment, without a branch. An unknown kind gets PACK_NO_BODY. */
#define PACK_NO_BODY (2 * PACK_BLOCK)
extern const int16_t pack_body_lens[256];

static inline size_t pack_whole_body_len(uint8_t kind)
{
	return pack_body_lens[kind] + PACK_NO_BODY;
}

static inline bool pack_is_sparse(unsigned int digits, unsigned int nonzero)
{
	return nonzero <= PACK_SPARSE_MAX && 2 * nonzero < digits;
}

/*
 * The kind for a segment that is not sparse. At its best width it would take low_cost bytes over
 * PACK_PROBES, and all its digits end in `trailing` zero bits.
 */
static inline uint8_t pack_dense_kind(unsigned int digits, unsigned int width,
				      unsigned int low_cost, unsigned int trailing)
{
	/* A raw segment is much the fastest, so the others have to beat it by a margin. */
	unsigned int raw_cost = PACK_PROBES * (digits - digits / 8);
	unsigned int high_cost = PACK_PROBES * PACK_ROW * (8 - trailing);

	if (trailing && high_cost <= low_cost && high_cost <= raw_cost)
		return PACK_HIGH + 8 - trailing;
	return low_cost <= raw_cost ? PACK_LOW + width : PACK_RAW;
}

/* Fills a segment from the body of a sparse one. Fails unless the positions rise. */
static inline bool pack_get_sparse(uint8_t *segment, const uint8_t *body, unsigned int listed)
{
	int last = -1;

	for (; listed; listed--, body += 2) {
		if (body[0] <= last)
			return false;
		last = body[0];
		segment[last] = body[1];
	}
	return true;
}

#endif /* COMP_PACK_FORM_H */
