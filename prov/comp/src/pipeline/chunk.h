/* SPDX-License-Identifier: BSD-2-Clause */
/* A chunk: a piece of a payload that decodes on its own. */
#ifndef COMP_CHUNK_H
#define COMP_CHUNK_H

#include <stdbool.h>
#include <stdint.h>

#include "codec/shape.h"

/* Only a raw chunk may be longer than COMP_CHUNK_MAX. */
struct comp_chunk {
	const struct comp_codec *codec;
	size_t plain_len;
	const void *bytes;
	size_t len;
	bool checked;
	uint64_t sum; /* of the plain bytes, if checked */
};

/* How the next chunk of a buffer is to be made. */
struct comp_plan {
	const struct comp_codec *codec;
	size_t len;
	struct comp_shape shape;
	struct comp_hint *hint; /* for the calling thread alone; may be NULL */
	bool by_cpu;		/* even if a kernel could code it */
	bool by_nic;		/* the transport may take it from device memory */
};

static inline bool comp_chunk_is_raw(const struct comp_chunk *chunk)
{
	return chunk->codec->id == COMP_CODEC_NONE;
}

#endif /* COMP_CHUNK_H */
