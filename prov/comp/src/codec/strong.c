/* SPDX-License-Identifier: BSD-2-Clause */
/* The strong codec, for slow links: pack's planes over a whole chunk, each compressed by zstd. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/cache_line.h"
#include "codec/state.h"

/* Size 1, no prediction and a base of 0: the one plane is the plain bytes. */
#define PLAIN_HEADER 3
#define SAMPLE_MIN 2048
#define SAMPLE_PIECES 8

struct strong_work {
	ZSTD_CCtx *plane_encoder;
	uint8_t values[PACK_HISTORY + COMP_CHUNK_MAX + PACK_SLACK];
	uint8_t planes[COMP_CHUNK_MAX + PACK_SLACK];
	uint8_t spare[COMP_CHUNK_MAX + PACK_SLACK];
	uint8_t bitmap[COMP_CHUNK_MAX / 8 + PACK_SLACK];
};

static struct strong_work *strong_work(struct comp_codec_state *state)
{
	if (!state->strong)
		state->strong = calloc(1, sizeof(*state->strong));
	return state->strong;
}

void strong_work_free(struct strong_work *work)
{
	if (work)
		ZSTD_freeCCtx(work->plane_encoder);
	free(work);
}

static ZSTD_CCtx *plane_encoder(struct strong_work *work, int level)
{
	if (!work->plane_encoder)
		work->plane_encoder = ZSTD_createCCtx();
	if (work->plane_encoder) {
		ZSTD_CCtx_reset(work->plane_encoder, ZSTD_reset_session_only);
		ZSTD_CCtx_setParameter(work->plane_encoder, ZSTD_c_compressionLevel, level);
	}
	return work->plane_encoder;
}

/* Whether a plane's digits are small but seldom zero, as exponents are. */
static bool is_narrow(const uint8_t *plane, size_t count)
{
	const struct pack_sample sample = { plane, count / 16, 16 };
	unsigned int total = 0;
	uint16_t weights[8];

	if (count < SAMPLE_MIN)
		return false;
	pack_best_form()->weigh(&(struct pack_mode){ .size = 1, .stride = 1 }, &sample, weights);
	for (size_t i = 0; i < 8; i++)
		total += weights[i];
	total /= sample.rows * PACK_ROW;
	return total >= 2 && total < 5;
}

/*
 * Short matches in a plane are chance, and cost both time and bits where Huffman codes would do. In
 * a narrow plane so are most long ones, and a tiny table finds only the runs. A parameter that
 * zstd refuses keeps its default, which is as correct.
 */
static void tune_for_plane(ZSTD_CCtx *encoder, const uint8_t *plane, size_t count)
{
	ZSTD_CCtx_setParameter(encoder, ZSTD_c_minMatch, 7);
	ZSTD_CCtx_setParameter(encoder, ZSTD_c_hashLog, is_narrow(plane, count) ? 6 : 12);
}

static bool put_frame(struct comp_codec_state *state, const uint8_t *src, size_t len, uint8_t *dst,
		      size_t cap, size_t *pos)
{
	ZSTD_CCtx *encoder = plane_encoder(state->strong, state->zstd_level);
	size_t coded;

	if (!encoder)
		return false;
	if (state->zstd_level == 1)
		tune_for_plane(encoder, src, len);
	coded = ZSTD_compress2(encoder, dst + *pos, cap - *pos, src, len);
	if (ZSTD_isError(coded))
		return false;
	*pos += coded;
	return true;
}

static int get_frame(struct comp_codec_state *state, const uint8_t *src, size_t len, size_t *pos,
		     uint8_t *dst, size_t plain_len)
{
	const uint8_t *frame = src + *pos;
	size_t coded = ZSTD_findFrameCompressedSize(frame, len - *pos);

	if (ZSTD_isError(coded) || coded > len - *pos)
		return -EINVAL;
	*pos += coded;
	return comp_codec_zstd.decode(state, frame, coded, dst, plain_len);
}

static size_t encode_plain(struct comp_codec_state *state, const uint8_t *src, size_t len,
			   uint8_t *dst, size_t cap)
{
	size_t coded;

	if (cap < PLAIN_HEADER)
		return 0;
	coded = comp_codec_zstd.encode(state, src, len, dst + PLAIN_HEADER, cap - PLAIN_HEADER);
	if (!coded)
		return 0;
	memset(dst, 0, PLAIN_HEADER);
	return PLAIN_HEADER + coded;
}

/* A frame for each plane gives each its own entropy tables. */
static size_t encode_planes(struct comp_codec_state *state, struct pack_mode mode,
			    const uint8_t *src, size_t len, uint8_t *dst, size_t cap)
{
	const struct pack_form *form = pack_best_form();
	struct pack_layout at = pack_layout_of(&mode, len);
	struct strong_work *work = state->strong;
	uint8_t *values = work->values + PACK_HISTORY, *planes[PACK_SIZE_MAX];
	size_t pos = at.bitmap, count;
	struct pack_mode rest;

	if (cap < pos)
		return 0;
	count = pack_gather(form, &mode, src, at.elements, work->bitmap, values);
	rest = mode;
	rest.fold = false;
	for (size_t p = 0; p < mode.size; p++)
		planes[p] = work->planes + p * count;
	form->split(&rest, values, count, planes,
		    &(struct pack_ahead){ .src = values, .dst = values });

	pack_put_header(&mode, src, len, dst);
	if (mode.zeros && !put_frame(state, work->bitmap, at.noise - at.bitmap, dst, cap, &pos))
		return 0;
	for (size_t p = 0; p < mode.size; p++) {
		if (!put_frame(state, planes[p], count, dst, cap, &pos))
			return 0;
	}
	return pos;
}

/* A hopeful guess at what zstd alone would make of src, since a sample finds fewer matches. */
static size_t guess_plain(struct comp_codec_state *state, const uint8_t *src, size_t len)
{
	size_t sample = MAX(len / 16, SAMPLE_MIN) & ~63UL, piece = sample / SAMPLE_PIECES, coded;
	struct strong_work *work = state->strong;

	if (len <= sample)
		return 0;
	for (size_t i = 0; i < SAMPLE_PIECES; i++)
		memcpy(work->values + i * piece, src + i * (len / SAMPLE_PIECES & ~7UL), piece);
	coded = comp_codec_zstd.encode(state, work->values, sample, work->spare, sample);
	if (!coded)
		return len;
	return (coded - MIN((sample - coded) / 2, coded / 12)) * len / sample;
}

size_t strong_encode_known(struct comp_codec_state *state, struct pack_known known, const void *src,
			   size_t len, void *dst, size_t cap)
{
	struct pack_mode mode;
	size_t coded, plain;

	if (len > COMP_CHUNK_MAX)
		return 0;
	if (pack_search(pack_best_form(), src, len, PACK_THOROUGH, known, &mode) == len ||
	    (mode.size == 1 && !mode.order) || !strong_work(state))
		return encode_plain(state, src, len, dst, cap);

	coded = encode_planes(state, mode, src, len, dst, cap);
	if (!coded)
		return encode_plain(state, src, len, dst, cap);
	/* At high ratios the frames' own headers count, and a second try is quick. */
	if (coded > len / 8 && guess_plain(state, src, len) >= coded)
		return coded;
	plain = encode_plain(state, src, len, state->strong->spare, coded < len ? coded : len);
	if (!plain)
		return coded;
	memcpy(dst, state->strong->spare, plain);
	return plain;
}

static size_t strong_encode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			    size_t cap)
{
	return strong_encode_known(state, (struct pack_known){ 0 }, src, len, dst, cap);
}

static int strong_decode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			 size_t plain_len)
{
	const struct pack_form *form = pack_best_form();
	const uint8_t *planes[PACK_SIZE_MAX], *in = src;
	struct strong_work *work;
	struct pack_layout at;
	struct pack_pace pace;
	struct pack_mode mode;
	size_t pos, count;
	int ret;

	if (plain_len > COMP_CHUNK_MAX || !pack_get_header(in, len, plain_len, &mode, &at) ||
	    mode.noise)
		return -EINVAL;
	if (!pack_mode_word(&mode) && !mode.base)
		return comp_codec_zstd.decode(state, in + PLAIN_HEADER, len - PLAIN_HEADER, dst,
					      plain_len);
	work = strong_work(state);
	if (!work)
		return -ENOMEM;

	pos = at.bitmap;
	count = at.elements;
	if (mode.zeros) {
		ret = get_frame(state, in, len, &pos, work->bitmap, at.noise - at.bitmap);
		if (ret)
			return ret;
		if (!pack_count_kept(work->bitmap, at.elements, &count))
			return -EINVAL;
	}
	for (size_t p = 0; p < mode.size; p++) {
		planes[p] = work->planes + p * count;
		ret = get_frame(state, in, len, &pos, work->planes + p * count, count);
		if (ret)
			return ret;
	}
	if (pos != len)
		return -EINVAL;

	pace = (struct pack_pace){ work->planes, work->values + PACK_BLOCK / 2, CACHE_LINE,
				   CACHE_LINE };
	form->merge(&mode, planes, count, work->spare, work->values, &pace);
	if (mode.zeros)
		form->scatter(mode.size, work->values, work->bitmap, at.elements, work->spare,
			      &pace);
	memcpy((uint8_t *)dst + mode.skip, mode.zeros ? work->spare : work->values,
	       (size_t)at.elements * mode.size);
	pack_get_edges(&mode, in, dst, plain_len);
	return 0;
}

const struct comp_codec comp_codec_strong = { "strong", COMP_CODEC_STRONG, strong_encode,
					      strong_decode };
