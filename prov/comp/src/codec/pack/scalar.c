/* SPDX-License-Identifier: BSD-2-Clause */
/* The stages of pack, one value at a time: the reference that every other form is tested against.
 */
#include "codec/pack/form.h"

static bool scalar_usable(void)
{
	return true;
}

static void store(uint8_t *dst, uint64_t value, unsigned int size)
{
	for (unsigned int i = 0; i < size; i++)
		dst[i] = value >> 8 * i;
}

/* The digits of the value at `at`, one in each of the low mode->size bytes. */
static inline uint64_t digits_at(const struct pack_mode *mode, const uint8_t *at)
{
	uint64_t v[PACK_ORDER_MAX + 1] = { 0 }, residual;

	for (size_t i = 0; i <= mode->order; i++) {
		v[i] = pack_load(at - i * mode->stride * mode->size, mode->size);
		if (mode->fold)
			v[i] = pack_fold(v[i], mode->size);
	}
	if (mode->order == 0)
		residual = v[0] - mode->base;
	else if (mode->order == 1)
		residual = v[0] - v[1];
	else if (mode->order == 2)
		residual = v[0] - 2 * v[1] + v[2];
	else
		residual = v[0] - 3 * v[1] + 3 * v[2] - v[3];
	return (residual + PACK_DIGIT_BIAS) ^ PACK_DIGIT_BIAS;
}

static void scalar_weigh(const struct pack_mode *mode, const struct pack_sample *sample,
			 uint16_t weights[8])
{
	memset(weights, 0, 8 * sizeof(*weights));
	for (size_t row = 0; row < sample->rows; row++) {
		for (size_t pos = 0; pos < PACK_ROW; pos += mode->size) {
			const uint8_t *at = sample->first + row * sample->step + pos;
			uint64_t digits = digits_at(mode, at);

			for (size_t p = 0; p < mode->size; p++)
				weights[(pos + p) % 8] += pack_digit_weight(digits >> 8 * p);
		}
	}
}

static size_t scalar_gather(const struct pack_mode *mode, const uint8_t *src, size_t elements,
			    uint8_t *bitmap, uint8_t *values)
{
	unsigned int size = mode->size;
	size_t count = 0;

	if (mode->zeros)
		memset(bitmap, 0, (elements + 7) / 8);
	for (size_t i = 0; i < elements; i++) {
		uint64_t value = pack_load(src + i * size, size);

		if (mode->zeros) {
			if (!value)
				continue;
			bitmap[i / 8] |= 1 << i % 8;
		}
		store(values + count++ * size, mode->fold ? pack_fold(value, size) : value, size);
	}
	return count;
}

static void scalar_split(const struct pack_mode *mode, const uint8_t *values, size_t count,
			 uint8_t *const planes[], const uint8_t *ahead)
{
	const struct pack_mode m = *mode;

	for (size_t i = 0; i < count; i++) {
		uint64_t digits = digits_at(&m, values + i * m.size);

		for (unsigned int p = 0; p < m.size; p++)
			planes[p][i] = digits >> 8 * p;
	}
}

static uint8_t segment_kind(const uint8_t *segment, unsigned int digits)
{
	unsigned int rows = (digits + PACK_ROW - 1) / PACK_ROW;
	unsigned int nonzero = 0, bits = 0, best = 0, best_cost = ~0U;

	for (unsigned int i = 0; i < PACK_SEGMENT; i++) {
		nonzero += segment[i] != 0;
		bits |= segment[i];
	}
	for (unsigned int width = 1; width < 8; width++) {
		unsigned int cost = PACK_PROBES * PACK_ROW * width;

		for (unsigned int probe = 0; probe < PACK_PROBES; probe++) {
			const uint8_t *row = segment + pack_probe_offset(rows, probe);

			for (unsigned int i = 0; i < PACK_ROW; i++) {
				if (pack_digit_magnitude(row[i]) > pack_zero_code(width))
					cost += rows;
			}
		}
		if (cost < best_cost) {
			best = width;
			best_cost = cost;
		}
	}
	if (best == 1 && nonzero <= PACK_SPARSE_MAX && 2 * nonzero < digits)
		return PACK_SPARSE + nonzero;
	return pack_dense_kind(digits, best, best_cost, __builtin_ctz(bits));
}

static size_t scalar_classify(const uint8_t *plane, size_t count, uint8_t *kinds)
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
	uint8_t codes[PACK_SEGMENT];

	for (unsigned int i = 0; i < PACK_SEGMENT; i++) {
		codes[i] = segment[i] + pack_zero_code(width);
		if (codes[i] >= pack_escape_code(width)) {
			codes[i] = pack_escape_code(width);
			*at->escapes++ = segment[i];
		}
	}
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
		       struct pack_cursor *at)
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

static bool scalar_get(uint8_t *plane, size_t count, const uint8_t *kinds, struct pack_cursor *at)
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

static void scalar_merge(const struct pack_mode *mode, const uint8_t *const planes[], size_t count,
			 uint8_t *spare, uint8_t *values)
{
	const struct pack_mode m = *mode;
	uint64_t sums[PACK_STRIDE_MAX][PACK_ORDER_MAX] = { 0 };
	unsigned int phase = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t value = 0;

		for (unsigned int p = 0; p < m.size; p++)
			value |= (uint64_t)planes[p][i] << 8 * p;
		value = (value ^ PACK_DIGIT_BIAS) - PACK_DIGIT_BIAS;
		for (unsigned int order = 0; order < m.order; order++)
			value = sums[phase][order] += value;
		phase = phase + 1 == m.stride ? 0 : phase + 1;
		value = (value + m.base) & ~0ULL >> (64 - 8 * m.size);
		store(values + i * m.size, m.fold ? pack_unfold(value, m.size) : value, m.size);
	}
}

static void scalar_scatter(unsigned int size, const uint8_t *values, const uint8_t *bitmap,
			   size_t elements, uint8_t *dst)
{
	for (size_t i = 0; i < elements; i++) {
		bool kept = bitmap[i / 8] >> i % 8 & 1;

		store(dst + i * size, kept ? pack_load(values, size) : 0, size);
		values += kept ? size : 0;
	}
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
};
