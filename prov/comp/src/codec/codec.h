/* SPDX-License-Identifier: BSD-2-Clause */
/* The interface to every codec. A codec turns one chunk into bytes that decode on their own. */
#ifndef COMP_CODEC_H
#define COMP_CODEC_H

#include <stdbool.h>
#include <stddef.h>

/* The most plain bytes that one call may carry. */
#define COMP_CHUNK_MAX (256 * 1024)

/* These numbers travel on the wire. */
enum comp_codec_id {
	COMP_CODEC_NONE,
	COMP_CODEC_PACK,
	COMP_CODEC_LZ4,
	COMP_CODEC_ZSTD,
	COMP_CODEC_STRONG,
	COMP_CODEC_842,
	COMP_CODEC_COUNT,
	/* These encode only from a shape, so they are not counted and no name finds them. */
	COMP_CODEC_GRID = 32,
	COMP_CODEC_LOSSY,
	COMP_CODEC_PLUGIN = 64, /* see plugin.h */
};

/* Working memory that codecs keep between calls. One thread uses it at a time. */
struct comp_codec_state;

struct comp_codec {
	const char *name;
	enum comp_codec_id id;
	/*
	 * Returns the coded length, or 0 if that would pass cap. Stays within dst[0, cap). src may
	 * change meanwhile: the chunk is still valid, and right wherever src did not change.
	 */
	size_t (*encode)(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			 size_t cap);
	/*
	 * src is untrusted. Returns 0 once exactly plain_len bytes are written, else -EINVAL or
	 * -ENOMEM. Never reads outside src[0, len) or writes outside dst[0, plain_len).
	 */
	int (*decode)(struct comp_codec_state *state, const void *src, size_t len, void *dst,
		      size_t plain_len);
};

/* Returns NULL for an unknown codec. */
const struct comp_codec *comp_codec_by_id(unsigned int id);

/* Returns NULL when out of memory. */
struct comp_codec_state *comp_codec_state_new(int zstd_level);
void comp_codec_state_free(struct comp_codec_state *state);
void comp_codec_state_set_level(struct comp_codec_state *state, int zstd_level);
/* While this is set, no source changes during its encoding, so none is copied first. */
void comp_codec_state_set_still(struct comp_codec_state *state, bool still);

/* The length that pack would give, judged from a sample of about 2 KiB. */
size_t comp_pack_estimate(const void *src, size_t len);

/* The form of pack that this CPU runs: "scalar", "avx2", "avx512" or "neon". */
const char *comp_pack_isa(void);

#endif /* COMP_CODEC_H */
