/* SPDX-License-Identifier: BSD-2-Clause */
/* The stages of pack, one value at a time: the reference that the other forms are held to. */
#include "codec/grid/format.h"
#include "codec/pack/form.h"

/* For loops that are built once for each element size. */
#define STAGE_INLINE static inline __attribute__((always_inline))

static bool scalar_usable(void)
{
	return true;
}

STAGE_INLINE void store(uint8_t *dst, uint64_t value, unsigned int size)
{
	memcpy(dst, &value, size);
}

STAGE_INLINE uint64_t value_at(const struct pack_mode *mode, const uint8_t *at, unsigned int size)
{
	return mode->fold ? pack_fold(pack_load(at, size), size) : pack_load(at, size);
}

/* The digits of the value at `at`, one in each of the low `size` bytes. */
STAGE_INLINE uint64_t digits_at(const struct pack_mode *mode, const uint8_t *at, unsigned int size)
{
	size_t lag = (size_t)mode->stride * size;
	uint64_t residual = value_at(mode, at, size);

	if (mode->order == 0)
		residual -= mode->base;
	else if (mode->order == 1)
		residual -= value_at(mode, at - lag, size);
	else if (mode->order == 2)
		residual -= 2 * value_at(mode, at - lag, size) - value_at(mode, at - 2 * lag, size);
	else
		residual -=
			3 * (value_at(mode, at - lag, size) - value_at(mode, at - 2 * lag, size)) +
			value_at(mode, at - 3 * lag, size);
	return (residual + PACK_DIGIT_BIAS) ^ PACK_DIGIT_BIAS;
}

STAGE_INLINE void weigh_sized(struct pack_mode mode, const struct pack_sample *sample,
			      uint16_t *weights, unsigned int size)
{
	for (size_t row = 0; row < sample->rows; row++) {
		for (size_t pos = 0; pos < PACK_ROW; pos += size) {
			uint64_t digits =
				digits_at(&mode, sample->first + row * sample->step + pos, size);

			for (size_t p = 0; p < size; p++)
				weights[(pos + p) % 8] += pack_digit_weight(digits >> 8 * p);
		}
	}
}

static void scalar_weigh(const struct pack_mode *mode, const struct pack_sample *sample,
			 uint16_t weights[8])
{
	memset(weights, 0, 8 * sizeof(*weights));
	WITH_SIZE(mode->size, weigh_sized, *mode, sample, weights);
}

STAGE_INLINE size_t gather_sized(struct pack_mode mode, const uint8_t *src, size_t elements,
				 uint8_t *bitmap, uint8_t *values, unsigned int size)
{
	size_t count = 0;

	if (mode.zeros)
		memset(bitmap, 0, (elements + 7) / 8);
	for (size_t i = 0; i < elements; i++) {
		uint64_t value = pack_load_once(src + i * size, size);

		if (mode.fold)
			value = pack_fold(value, size);
		store(values + count * size, value, size);
		count += !mode.zeros || value;
		if (mode.zeros)
			bitmap[i / 8] |= (value != 0) << i % 8;
	}
	return count;
}

static size_t scalar_gather(const struct pack_mode *mode, const uint8_t *src, size_t elements,
			    uint8_t *bitmap, uint8_t *values)
{
	return WITH_SIZE(mode->size, gather_sized, *mode, src, elements, bitmap, values);
}

STAGE_INLINE void split_sized(struct pack_mode mode, const uint8_t *values, size_t count,
			      uint8_t *const planes[], unsigned int size)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t digits = digits_at(&mode, values + i * size, size);

#pragma GCC unroll 8
		for (unsigned int p = 0; p < size; p++)
			planes[p][i] = digits >> 8 * p;
	}
}

static void scalar_split(const struct pack_mode *mode, const uint8_t *values, size_t count,
			 uint8_t *const planes[], struct pack_ahead *ahead)
{
	if (ahead->copy.len)
		memcpy(ahead->copy.to, ahead->copy.from, ahead->copy.len);
	WITH_SIZE(mode->size, split_sized, *mode, values, count, planes);
}

static uint8_t segment_kind(const uint8_t *segment, unsigned int digits)
{
	unsigned int rows = (digits + PACK_ROW - 1) / PACK_ROW;
	unsigned int nonzero = 0, bits = 0, best = 0, best_cost = ~0U;

	for (unsigned int i = 0; i < PACK_SEGMENT; i++) {
		nonzero += segment[i] != 0;
		bits |= segment[i];
	}
	if (pack_is_sparse(digits, nonzero))
		return PACK_SPARSE + nonzero;
	for (unsigned int width = 1; width < 8; width++) {
		uint8_t escapes = 0, zero = pack_zero_code(width), escape = pack_escape_code(width);
		unsigned int cost;

		for (unsigned int probe = 0; probe < PACK_PROBES; probe++) {
			const uint8_t *row = segment + pack_probe_offset(rows, probe);

			for (unsigned int i = 0; i < PACK_ROW; i++)
				escapes += (uint8_t)(row[i] + zero) >= escape;
		}
		cost = PACK_PROBES * PACK_ROW * width + escapes * rows;
		if (cost < best_cost) {
			best = width;
			best_cost = cost;
		}
	}
	return pack_dense_kind(digits, best, best_cost, __builtin_ctz(bits));
}

static size_t scalar_classify(const uint8_t *plane, size_t count, uint8_t *kinds,
			      struct pack_ahead *ahead)
{
	size_t len = 0;

	for (size_t first = 0; first < count; first += PACK_SEGMENT, kinds++) {
		unsigned int digits = pack_segment_digits(count, first);

		*kinds = segment_kind(plane + first, digits);
		len += pack_body_len(*kinds, digits);
	}
	return len;
}

/* The eight codes of a column make one number, whose bytes lie a row apart. */
static void put_codes(const uint8_t *codes, unsigned int width, uint8_t *body)
{
	for (size_t column = 0; column < PACK_ROW; column++) {
		uint64_t bits = 0;

#pragma GCC unroll 8
		for (size_t row = 0; row < PACK_ROWS; row++)
			bits |= (uint64_t)codes[row * PACK_ROW + column] << row * width;
		for (size_t row = 0; row < width; row++)
			body[row * PACK_ROW + column] = bits >> 8 * row;
	}
}

static void get_codes(uint8_t *codes, unsigned int width, const uint8_t *body)
{
	for (size_t column = 0; column < PACK_ROW; column++) {
		uint64_t bits = 0;

		for (size_t row = 0; row < width; row++)
			bits |= (uint64_t)body[row * PACK_ROW + column] << 8 * row;
#pragma GCC unroll 8
		for (size_t row = 0; row < PACK_ROWS; row++)
			codes[row * PACK_ROW + column] = bits >> row * width & ((1U << width) - 1);
	}
}

static void put_sparse(const uint8_t *segment, uint8_t *body)
{
	for (unsigned int i = 0; i < PACK_SEGMENT; i++) {
		if (segment[i]) {
			*body++ = i;
			*body++ = segment[i];
		}
	}
}

static void put_low(const uint8_t *segment, unsigned int width, struct pack_cursor *at)
{
	uint8_t codes[PACK_SEGMENT], escape = pack_escape_code(width), *out = at->escapes;

	for (unsigned int i = 0; i < PACK_SEGMENT; i++) {
		uint8_t code = segment[i] + pack_zero_code(width);

		codes[i] = code < escape ? code : escape;
		*out = segment[i];
		out += code >= escape;
	}
	at->escapes = out;
	put_codes(codes, width, at->body);
}

static void get_low(uint8_t *segment, unsigned int width, struct pack_cursor *at)
{
	get_codes(segment, width, at->body);
	for (unsigned int i = 0; i < PACK_SEGMENT; i++) {
		if (segment[i] == pack_escape_code(width))
			segment[i] = *at->escapes++;
		else
			segment[i] -= pack_zero_code(width);
	}
}

static void put_high(const uint8_t *segment, unsigned int width, uint8_t *body)
{
	uint8_t codes[PACK_SEGMENT];

	for (unsigned int i = 0; i < PACK_SEGMENT; i++)
		codes[i] = segment[i] >> (8 - width);
	put_codes(codes, width, body);
}

static void get_high(uint8_t *segment, unsigned int width, const uint8_t *body)
{
	get_codes(segment, width, body);
	for (unsigned int i = 0; i < PACK_SEGMENT; i++)
		segment[i] <<= 8 - width;
}

static bool scalar_put(const uint8_t *plane, size_t count, const uint8_t *kinds,
		       struct pack_cursor *at, struct pack_ahead *ahead)
{
	for (size_t first = 0; first < count; first += PACK_SEGMENT, kinds++) {
		unsigned int digits = pack_segment_digits(count, first);
		unsigned int width = *kinds & PACK_NUMBER_MASK;

		switch (*kinds & PACK_CLASS_MASK) {
		case PACK_SPARSE:
			put_sparse(plane + first, at->body);
			break;
		case PACK_LOW:
			put_low(plane + first, width, at);
			break;
		case PACK_HIGH:
			put_high(plane + first, width, at->body);
			break;
		default:
			memcpy(at->body, plane + first, digits);
		}
		at->body += pack_body_len(*kinds, digits);
		if (at->escapes > at->end)
			return false;
	}
	return true;
}

static bool scalar_get(uint8_t *plane, size_t count, const uint8_t *kinds, struct pack_cursor *at,
		       struct pack_pace *pace)
{
	for (size_t first = 0; first < count; first += PACK_SEGMENT, kinds++) {
		unsigned int digits = pack_segment_digits(count, first);
		unsigned int number = *kinds & PACK_NUMBER_MASK;

		switch (*kinds & PACK_CLASS_MASK) {
		case PACK_SPARSE:
			memset(plane + first, 0, PACK_SEGMENT);
			if (!pack_get_sparse(plane + first, at->body, number))
				return false;
			break;
		case PACK_LOW:
			get_low(plane + first, number, at);
			break;
		case PACK_HIGH:
			get_high(plane + first, number, at->body);
			break;
		default:
			memcpy(plane + first, at->body, digits);
		}
		at->body += pack_body_len(*kinds, digits);
		if (at->escapes > at->end)
			return false;
	}
	return true;
}

STAGE_INLINE void merge_sized(struct pack_mode mode, const uint8_t *const planes[], size_t count,
			      uint8_t *values, unsigned int size)
{
	for (size_t phase = 0; phase < mode.stride; phase++) {
		/* sums[n] is the residuals summed n times over. */
		uint64_t sums[PACK_ORDER_MAX + 1] = { 0 };

		for (size_t i = phase; i < count; i += mode.stride) {
			uint64_t digits = 0, value;

#pragma GCC unroll 8
			for (unsigned int p = 0; p < size; p++)
				digits |= (uint64_t)planes[p][i] << 8 * p;
			value = sums[0] = (digits ^ PACK_DIGIT_BIAS) - PACK_DIGIT_BIAS;
#pragma GCC unroll 3
			for (unsigned int n = 1; n <= PACK_ORDER_MAX; n++) {
				sums[n] += sums[n - 1];
				value = n == mode.order ? sums[n] : value;
			}
			value = (value + mode.base) & ~0ULL >> (64 - 8 * size);
			store(values + i * size, mode.fold ? pack_unfold(value, size) : value,
			      size);
		}
	}
}

static void scalar_merge(const struct pack_mode *mode, const uint8_t *const planes[], size_t count,
			 uint8_t *spare, uint8_t *values, struct pack_pace *pace)
{
	WITH_SIZE(mode->size, merge_sized, *mode, planes, count, values);
}

STAGE_INLINE void scatter_sized(const uint8_t *values, const uint8_t *bitmap, size_t elements,
				uint8_t *dst, unsigned int size)
{
	for (size_t i = 0; i < elements; i++) {
		uint64_t kept = bitmap[i / 8] >> i % 8 & 1;

		store(dst + i * size, kept * pack_load(values, size), size);
		values += kept * size;
	}
}

static void scalar_scatter(unsigned int size, const uint8_t *values, const uint8_t *bitmap,
			   size_t elements, uint8_t *dst, struct pack_pace *pace)
{
	WITH_SIZE(size, scatter_sized, values, bitmap, elements, dst);
}

STAGE_INLINE void quantise_sized(uint32_t knee, const uint8_t *src, uint8_t *dst, size_t len,
				 unsigned int size)
{
	for (size_t pos = 0; pos < len; pos += size)
		store(dst + pos, grid_quantise(pack_load_once(src + pos, size), knee, size), size);
}

static void scalar_quantise(unsigned int size, uint32_t knee, const uint8_t *src, uint8_t *dst,
			    size_t len)
{
	WITH_FLOAT_SIZE(size, quantise_sized, knee, src, dst, len);
}

STAGE_INLINE void dequantise_sized(uint32_t knee, uint8_t *values, size_t len, unsigned int size)
{
	for (uint8_t *at = values; at < values + len; at += size)
		store(at, grid_dequantise(pack_load(at, size), knee, size), size);
}

static void scalar_dequantise(unsigned int size, uint32_t knee, uint8_t *values, size_t len)
{
	WITH_FLOAT_SIZE(size, dequantise_sized, knee, values, len);
}

STAGE_INLINE uint64_t predict(const uint8_t *at, struct pack_axis axis, unsigned int size)
{
	return grid_predict(axis.order, pack_load(at - axis.lag, size),
			    pack_load(at - axis.order * axis.lag, size));
}

STAGE_INLINE void differ_sized(struct pack_axis axis, const uint8_t *src, uint8_t *dst, size_t len,
			       unsigned int size)
{
	while (len) {
		len -= size;
		store(dst + len, pack_load(src + len, size) - predict(src + len, axis, size), size);
	}
}

static void scalar_differ(struct pack_axis axis, const uint8_t *src, uint8_t *dst, size_t len)
{
	WITH_SIZE(axis.size, differ_sized, axis, src, dst, len);
}

STAGE_INLINE void sum_sized(struct pack_axis axis, uint8_t *values, size_t len, unsigned int size)
{
	for (uint8_t *at = values; at < values + len; at += size)
		store(at, pack_load(at, size) + predict(at, axis, size), size);
}

static void scalar_sum(struct pack_axis axis, uint8_t *values, size_t len)
{
	WITH_SIZE(axis.size, sum_sized, axis, values, len);
}

const struct pack_form pack_form_scalar = {
	.name = "scalar",
	.usable = scalar_usable,
	.weigh = scalar_weigh,
	.gather = scalar_gather,
	.split = scalar_split,
	.classify = scalar_classify,
	.put = scalar_put,
	.get = scalar_get,
	.merge = scalar_merge,
	.scatter = scalar_scatter,
	.quantise = scalar_quantise,
	.dequantise = scalar_dequantise,
	.differ = scalar_differ,
	.sum = scalar_sum,
};
