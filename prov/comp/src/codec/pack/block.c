/* SPDX-License-Identifier: BSD-2-Clause */
/* One block of pack in a given mode: its layout, its checks, and the order of the stages. */
#include "codec/pack/pack.h"

#include <sys/param.h>

#include "base/cache_line.h"

#define SEGMENTS_MAX (PACK_BLOCK / PACK_SEGMENT)

#define BODY(kind, len) [kind] = ((len)-PACK_NO_BODY)
#define DENSE(w) BODY(PACK_LOW + (w), (w)*PACK_ROW), BODY(PACK_HIGH + (w), (w)*PACK_ROW)
#define SPARSE2(n) BODY(n, 2 * (n)), BODY((n) + 1, 2 * (n) + 2)
#define SPARSE8(n) SPARSE2(n), SPARSE2((n) + 2), SPARSE2((n) + 4), SPARSE2((n) + 6)
const int16_t pack_body_lens[256] = {
	SPARSE8(0), SPARSE8(8), SPARSE8(16), SPARSE8(24), DENSE(1), DENSE(2),
	DENSE(3),   DENSE(4),	DENSE(5),    DENSE(6),	  DENSE(7), BODY(PACK_RAW, PACK_SEGMENT),
};

static const alignas(64) uint8_t zero_plane[PACK_BLOCK + PACK_SLACK];

static uint8_t *work_plane(struct pack_work *work, const struct pack_mode *mode, size_t plane)
{
	return work->planes + plane * (PACK_BLOCK >> pack_size_log(mode->size));
}

size_t pack_gather(const struct pack_form *form, struct pack_mode *mode, const uint8_t *src,
		   size_t elements, uint8_t *bitmap, uint8_t *values)
{
	size_t count = form->gather(mode, src + mode->skip, elements, bitmap, values);
	uint64_t copies;

	if (!mode->order)
		return count;
	mode->base = count ? pack_load(values, mode->size) : 0;
	/* With copies of the base before them, the first values need no case of their own. */
	copies = pack_repeat(mode->base, mode->size);
	for (size_t i = 0; i < PACK_HISTORY; i += sizeof(copies))
		memcpy(values - PACK_HISTORY + i, &copies, sizeof(copies));
	return count;
}

void pack_put_header(const struct pack_mode *mode, const uint8_t *src, size_t plain_len,
		     uint8_t *dst)
{
	struct pack_layout at = pack_layout_of(mode, plain_len);
	uint16_t word = pack_mode_word(mode);

	memcpy(dst, &word, sizeof(word));
	for (size_t i = 0; i < mode->size; i++)
		dst[sizeof(word) + i] = mode->base >> 8 * i;
	for (size_t i = 0; i < mode->skip; i++)
		dst[at.head + i] = src[i];
	for (size_t i = 0; i < at.tail_len; i++)
		dst[at.tail + i] = src[plain_len - at.tail_len + i];
}

bool pack_get_header(const uint8_t *src, size_t len, size_t plain_len, struct pack_mode *mode,
		     struct pack_layout *at)
{
	if (len < 2 || !pack_mode_parse(pack_load(src, 2), mode) || mode->skip > plain_len)
		return false;
	*at = pack_layout_of(mode, plain_len);
	if (at->bitmap > len)
		return false;
	mode->base = pack_load(src + 2, mode->size);
	return true;
}

void pack_get_edges(const struct pack_mode *mode, const uint8_t *src, uint8_t *dst,
		    size_t plain_len)
{
	struct pack_layout at = pack_layout_of(mode, plain_len);

	for (size_t i = 0; i < mode->skip; i++)
		dst[i] = src[at.head + i];
	for (size_t i = 0; i < at.tail_len; i++)
		dst[plain_len - at.tail_len + i] = src[at.tail + i];
}

/* Whether a plane that was taken for noise still looks like it. */
static bool still_noise(const struct pack_form *form, const uint8_t *plane, size_t count)
{
	struct pack_ahead none = { .src = plane, .dst = plane };
	uint8_t kind;

	return count >= PACK_SEGMENT && form->classify(plane + count - PACK_SEGMENT, PACK_SEGMENT,
						       &kind, &none) == PACK_SEGMENT;
}

/*
 * A split that is not in place loads a value again to predict the next ones, so it needs a copy
 * that holds still. Only the first segment is copied here. It copies the rest as it goes, at less
 * cost.
 */
static const uint8_t *start_copy(const struct pack_form *form, struct pack_work *work,
				 struct pack_mode *mode, const uint8_t *src, size_t count,
				 struct pack_ahead *ahead)
{
	const size_t lead = (size_t)PACK_SEGMENT * mode->size;
	uint8_t *values = work->values + PACK_HISTORY;

	pack_gather(form, mode, src, PACK_SEGMENT, NULL, values);
	ahead->copy.from = src + mode->skip + lead;
	ahead->copy.to = values + lead;
	ahead->copy.len = count * mode->size - lead;
	return values;
}

size_t pack_block_encode(const struct pack_form *form, struct pack_work *work,
			 struct pack_mode *mode, const uint8_t *src, size_t len, uint8_t *dst)
{
	const uint8_t *values = src + mode->skip;
	struct pack_mode rest = *mode; /* what is left for the split to do */
	uint8_t *planes[PACK_SIZE_MAX], *kinds, *noise;
	size_t lens[PACK_SIZE_MAX] = { 0 }, count, segments, bodies = 0, trusted = mode->noise;
	struct pack_cursor cursor = { .end = dst + len - 1 };
	/* Only split sees the noise, so it takes the share of those planes. */
	struct pack_ahead ahead = { .src = src + len,
				    .dst = dst + len / 2,
				    .split_step =
					    CACHE_LINE * trusted >> pack_size_log(mode->size) };
	bool needs_history = mode->order && !form->splits_in_place, copied;
	struct pack_layout at;

	if (len <= 2U + mode->size + mode->skip)
		return len;
	at = pack_layout_of(mode, len);
	copied = (needs_history && mode->fold) || mode->zeros || at.elements % PACK_SEGMENT;
	if (copied) {
		count = pack_gather(form, mode, src, at.elements, dst + at.bitmap,
				    work->values + PACK_HISTORY);
		values = work->values + PACK_HISTORY;
		rest.fold = false;
	} else {
		count = at.elements;
		if (needs_history)
			values = start_copy(form, work, mode, src, count, &ahead);
		else if (mode->order)
			mode->base = pack_value_at(values, mode->size, mode->fold);
	}
	rest.base = mode->base;
	segments = pack_segments(count);

	noise = dst + at.noise;
	for (size_t p = 0; p < mode->size; p++)
		planes[p] = p < trusted ? noise + p * count : work_plane(work, mode, p);
	form->split(&rest, values, count, planes, &ahead);

	kinds = noise + trusted * count;
	for (size_t p = trusted; p < mode->size; p++) {
		if (count % PACK_SEGMENT)
			memset(planes[p] + count, 0, segments * PACK_SEGMENT - count);
		lens[p] = form->classify(planes[p], count, kinds + (p - mode->noise) * segments,
					 &ahead);
		if (p == mode->noise && lens[p] == count) {
			memcpy(kinds, planes[p], count);
			kinds += count;
			mode->noise++;
		} else {
			bodies += lens[p];
		}
	}

	cursor.body = kinds + (mode->size - mode->noise) * segments;
	if ((size_t)(cursor.body - dst) + bodies >= len)
		goto store;
	cursor.escapes = cursor.body + bodies;
	for (size_t p = mode->noise; p < mode->size; p++, kinds += segments) {
		if (!form->put(planes[p], count, kinds, &cursor, &ahead))
			goto store;
	}

	pack_put_header(mode, src, len, dst);
	if (trusted && !still_noise(form, planes[0], count))
		mode->noise = 0;
	else if (trusted > 1 && !still_noise(form, planes[trusted - 1], count))
		mode->noise = trusted - 1;
	return cursor.escapes - dst;

store:
	mode->noise = 0;
	return len;
}

/* Baseline x86 has no instruction for this, and the compiler would call its library. */
static inline size_t count_bits(uint64_t bits)
{
	bits -= bits >> 1 & 0x5555555555555555;
	bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
	return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

bool pack_count_kept(const uint8_t *bitmap, size_t elements, size_t *count)
{
	size_t bytes = (elements + 7) / 8, i = 0;

	if (elements % 8 && bitmap[bytes - 1] >> elements % 8)
		return false;
	*count = 0;
	for (; i + 8 <= bytes; i += 8)
		*count += count_bits(pack_load(bitmap + i, 8));
	for (; i < bytes; i++)
		*count += count_bits(bitmap[i]);
	return true;
}

/* The length of the bodies of one plane, or more than any block has if a kind is unknown. */
static size_t measure_plane(const uint8_t *kinds, size_t count)
{
	size_t segments = pack_segments(count), len = 0;

	for (size_t i = 0; i < segments; i++)
		len += pack_whole_body_len(kinds[i]);
	if (count % PACK_SEGMENT && kinds[segments - 1] == PACK_RAW)
		len -= segments * PACK_SEGMENT - count;
	return len;
}

bool pack_block_is_exact(const uint8_t *src, size_t len, size_t plain_len)
{
	struct pack_mode mode;

	return plain_len == PACK_BLOCK && len >= 2 && pack_mode_parse(pack_load(src, 2), &mode) &&
	       !mode.skip && (!mode.order || mode.stride == 1);
}

/* Spreads what is left to fetch of the next block over this many bytes of work. */
static void set_pace(struct pack_pace *pace, const struct pack_next *next, size_t work)
{
	unsigned int lines = work / CACHE_LINE + 1;
	int src_left = next->src + next->src_len - pace->src;
	int dst_left = next->dst + next->dst_len - pace->dst;

	pace->src_step = howmany((unsigned int)MAX(src_left, 0), lines);
	pace->dst_step = howmany((unsigned int)MAX(dst_left, 0), lines);
}

bool pack_block_decode(const struct pack_form *form, struct pack_work *work, const uint8_t *src,
		       size_t len, uint8_t *dst, size_t plain_len, const struct pack_next *next)
{
	const uint8_t *planes[PACK_SIZE_MAX];
	struct pack_cursor cursor = { .end = src + len };
	struct pack_pace pace = { .src = next->src, .dst = next->dst };
	size_t lens[PACK_SIZE_MAX], count, segments, coded, pos;
	uint8_t kinds[SEGMENTS_MAX];
	struct pack_layout at;
	struct pack_mode mode;

	if (!pack_get_header(src, len, plain_len, &mode, &at) || at.noise > len)
		return false;
	count = at.elements;
	if (mode.zeros && !pack_count_kept(src + at.bitmap, at.elements, &count))
		return false;

	segments = pack_segments(count);
	coded = mode.size - mode.noise;
	pos = at.noise + mode.noise * count;
	if (pos + coded * segments > len)
		return false;
	/* The fixed length makes this one move; the slack covers what it takes too much. */
	memcpy(kinds, src + pos, sizeof(kinds));
	pos += coded * segments;
	cursor.body = (uint8_t *)src + pos;
	for (size_t p = 0; p < coded; p++) {
		lens[p] = measure_plane(kinds + p * segments, count);
		pos += lens[p];
	}
	if (pos > len)
		return false;
	cursor.escapes = (uint8_t *)src + pos;

	set_pace(&pace, next, PACK_BLOCK);
	for (size_t p = 0; p < mode.noise; p++)
		planes[p] = src + at.noise + p * count;
	for (size_t p = 0; p < coded; p++) {
		uint8_t *plane = work_plane(work, &mode, p);

		planes[mode.noise + p] = lens[p] ? plane : zero_plane;
		if (lens[p] && !form->get(plane, count, kinds + p * segments, &cursor, &pace))
			return false;
	}
	if (cursor.escapes != cursor.end)
		return false;

	set_pace(&pace, next, count * mode.size + (mode.zeros ? plain_len : 0));
	if (mode.zeros) {
		/* dst is free until the scatter, and takes the merge's leavings. */
		form->merge(&mode, planes, count, dst, work->values, &pace);
		form->scatter(mode.size, work->values, src + at.bitmap, at.elements,
			      dst + mode.skip, &pace);
	} else {
		form->merge(&mode, planes, count, work->values, dst + mode.skip, &pace);
	}
	pack_get_edges(&mode, src, dst, plain_len);
	return true;
}
