/* SPDX-License-Identifier: BSD-2-Clause */
/* What an encoder may be told about a chunk. Decoders need none of it. */
#ifndef COMP_SHAPE_H
#define COMP_SHAPE_H

#include <stdint.h>

#include "codec/codec.h"
#include "codec/pack/hint.h"

/* Integers may be signed or not. */
enum comp_type {
	COMP_TYPE_UNKNOWN,
	COMP_TYPE_I8,
	COMP_TYPE_I16,
	COMP_TYPE_I32,
	COMP_TYPE_I64,
	COMP_TYPE_F16,
	COMP_TYPE_BF16,
	COMP_TYPE_F32,
	COMP_TYPE_F64,
};

/*
 * A range of memory as the C array type[...][ny][nx][fields]. A count of 0 is the same as 1, so a
 * plain array sets none, a 2-D grid sets nx, and a 3-D grid ny too. All zero means no description.
 */
struct comp_shape {
	enum comp_type type;
	uint32_t fields;
	uint32_t nx;
	uint32_t ny;
	uint64_t offset; /* of the chunk in the range, in bytes; it may split an element */
	double bound;	 /* the absolute error that f32 and f64 values may take on, or 0 */
};

/* Returns 0 for an unknown type. */
static inline unsigned int comp_type_size(enum comp_type type)
{
	static const uint8_t sizes[] = { 0, 1, 2, 4, 8, 2, 2, 4, 8 };

	return (unsigned int)type < sizeof(sizes) ? sizes[type] : 0;
}

/* The fast codec that makes the most of a shape. It loses nothing unless the shape has a bound. */
const struct comp_codec *comp_codec_for_shape(const struct comp_shape *shape);

/*
 * As codec->encode, for any codec. One that has no use for the shape or the hint ignores it, and
 * either may be NULL. The hint spares pack a search: keep one for each peer and size of message.
 */
size_t comp_encode_hinted(const struct comp_codec *codec, struct comp_codec_state *state,
			  const struct comp_shape *shape, struct comp_hint *hint, const void *src,
			  size_t len, void *dst, size_t cap);

static inline size_t comp_encode_shaped(const struct comp_codec *codec,
					struct comp_codec_state *state,
					const struct comp_shape *shape, const void *src, size_t len,
					void *dst, size_t cap)
{
	return comp_encode_hinted(codec, state, shape, NULL, src, len, dst, cap);
}

#endif /* COMP_SHAPE_H */
