/* SPDX-License-Identifier: BSD-2-Clause */
/* The general-purpose codecs: a plain copy, one LZ4 block and one zstd frame. */
#include <errno.h>
#include <limits.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>

#include "codec/state.h"

static size_t none_encode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			  size_t cap)
{
	if (!len || len > cap)
		return 0;
	memcpy(dst, src, len);
	return len;
}

static int none_decode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
		       size_t plain_len)
{
	if (len != plain_len)
		return -EINVAL;
	if (len)
		memcpy(dst, src, len);
	return 0;
}

const struct comp_codec comp_codec_none = { "none", COMP_CODEC_NONE, none_encode, none_decode };

static size_t lz4_encode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			 size_t cap)
{
	/* LZ4 would keep these 16 KiB on the stack, which may be a user-level thread's. */
	if (!state->lz4_encoder)
		state->lz4_encoder = malloc(LZ4_sizeofState());
	src = codec_snapshot(state, src, len);
	if (!state->lz4_encoder || !src)
		return 0;
	return LZ4_compress_fast_extState(state->lz4_encoder, src, dst, (int)len,
					  cap > INT_MAX ? INT_MAX : (int)cap, 1);
}

static int lz4_decode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
		      size_t plain_len)
{
	if (len > INT_MAX || plain_len > COMP_CHUNK_MAX)
		return -EINVAL;
	if (LZ4_decompress_safe(src, dst, (int)len, (int)plain_len) != (int)plain_len)
		return -EINVAL;
	return 0;
}

const struct comp_codec comp_codec_lz4 = { "lz4", COMP_CODEC_LZ4, lz4_encode, lz4_decode };

static size_t zstd_encode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			  size_t cap)
{
	size_t ret;

	if (!state->zstd_encoder)
		state->zstd_encoder = ZSTD_createCCtx();
	src = codec_snapshot(state, src, len);
	if (!state->zstd_encoder || !src)
		return 0;
	ret = ZSTD_compressCCtx(state->zstd_encoder, dst, cap, src, len, state->zstd_level);
	return ZSTD_isError(ret) ? 0 : ret;
}

/*
 * The one-shot decoder uses dst as its window, so it allocates nothing by the frame's claims.
 * The decoders of zstd's legacy formats do, hence the look at the magic number and frame length.
 */
static int zstd_decode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
		       size_t plain_len)
{
	const unsigned int magic = ZSTD_MAGICNUMBER;

	if (len < sizeof(magic) || memcmp(src, &magic, sizeof(magic)) != 0 ||
	    ZSTD_findFrameCompressedSize(src, len) != len)
		return -EINVAL;
	if (!state->zstd_decoder)
		state->zstd_decoder = ZSTD_createDCtx();
	if (!state->zstd_decoder)
		return -ENOMEM;
	if (ZSTD_decompressDCtx(state->zstd_decoder, dst, plain_len, src, len) != plain_len)
		return -EINVAL;
	return 0;
}

const struct comp_codec comp_codec_zstd = { "zstd", COMP_CODEC_ZSTD, zstd_encode, zstd_decode };
