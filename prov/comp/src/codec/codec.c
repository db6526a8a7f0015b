/* SPDX-License-Identifier: BSD-2-Clause */
/* The registry of codecs, and the life cycle of their working memory. */
#include <stdlib.h>
#include <string.h>

#include "base/cache_line.h"
#include "codec/plugin.h"
#include "codec/state.h"

static const struct comp_codec *const codecs[COMP_CODEC_COUNT] = {
	[COMP_CODEC_NONE] = &comp_codec_none,	  [COMP_CODEC_PACK] = &comp_codec_pack,
	[COMP_CODEC_LZ4] = &comp_codec_lz4,	  [COMP_CODEC_ZSTD] = &comp_codec_zstd,
	[COMP_CODEC_STRONG] = &comp_codec_strong, [COMP_CODEC_842] = &comp_codec_842,
};

const struct comp_codec *comp_codec_by_id(unsigned int id)
{
	if (id < COMP_CODEC_COUNT)
		return codecs[id];
	if (id == COMP_CODEC_GRID)
		return &comp_codec_grid;
	return id == COMP_CODEC_LOSSY ? &comp_codec_lossy : comp_plugin_codec(id);
}

struct comp_codec_state *comp_codec_state_new(int zstd_level)
{
	struct comp_codec_state *state = aligned_alloc(alignof(struct pack_work), sizeof(*state));

	if (!state)
		return NULL;
	memset(state, 0, sizeof(*state));
	state->zstd_level = zstd_level;
	return state;
}

void comp_codec_state_set_level(struct comp_codec_state *state, int zstd_level)
{
	if (state->zstd_level == zstd_level)
		return;
	state->zstd_level = zstd_level;
	/* Its zstd context keeps the tuning for the old level. */
	strong_work_free(state->strong);
	state->strong = NULL;
}

void comp_codec_state_set_still(struct comp_codec_state *state, bool still)
{
	state->source_is_still = still;
}

void comp_codec_state_free(struct comp_codec_state *state)
{
	if (!state)
		return;
	ZSTD_freeCCtx(state->zstd_encoder);
	ZSTD_freeDCtx(state->zstd_decoder);
	strong_work_free(state->strong);
	free(state->lz4_encoder);
	free(state->grid);
	free(state->snapshot);
	free(state);
}

const void *codec_snapshot(struct comp_codec_state *state, const void *src, size_t len)
{
	if (state->source_is_still && len <= COMP_CHUNK_MAX)
		return src;
	if (!state->snapshot)
		state->snapshot = aligned_alloc(CACHE_LINE, COMP_CHUNK_MAX);
	if (!state->snapshot || len > COMP_CHUNK_MAX)
		return NULL;
	return len ? memcpy(state->snapshot, src, len) : state->snapshot;
}
