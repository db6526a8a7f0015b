/* SPDX-License-Identifier: BSD-2-Clause */
/* What the codecs share behind codec.h: their working memory and their descriptions. */
#ifndef COMP_CODEC_STATE_H
#define COMP_CODEC_STATE_H

#include <zstd.h>

#include "codec/codec.h"
#include "codec/grid/grid.h"
#include "codec/pack/pack.h"

struct comp_codec_state {
	struct pack_work pack;
	int zstd_level;
	bool source_is_still;
	/* The rest is allocated on first use, since most jobs only ever run pack. */
	void *lz4_encoder;
	ZSTD_CCtx *zstd_encoder;
	ZSTD_DCtx *zstd_decoder;
	struct strong_work *strong;
	struct grid_work *grid;
	void *snapshot;
};

/*
 * The chunk or a copy, which holds still until the next call, for an encoder that reads a byte more
 * than once. NULL if len is more than a chunk, or when out of memory.
 */
const void *codec_snapshot(struct comp_codec_state *state, const void *src, size_t len);

void strong_work_free(struct strong_work *work);

/* As encode in struct comp_codec, with what a shape has settled. */
size_t strong_encode_known(struct comp_codec_state *state, struct pack_known known, const void *src,
			   size_t len, void *dst, size_t cap);
size_t grid_encode_planned(struct comp_codec_state *state, const struct grid_plan *plan,
			   const void *src, size_t len, void *dst, size_t cap);

extern const struct comp_codec comp_codec_none;
extern const struct comp_codec comp_codec_pack;
extern const struct comp_codec comp_codec_lz4;
extern const struct comp_codec comp_codec_zstd;
extern const struct comp_codec comp_codec_strong;
extern const struct comp_codec comp_codec_842;
extern const struct comp_codec comp_codec_grid;
extern const struct comp_codec comp_codec_lossy;

#endif /* COMP_CODEC_STATE_H */
