/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns a shape into a choice of codec and a plan for a chunk. */
#include <sys/param.h>

#include "codec/state.h"

/*
 * A step is twice the largest power of two within the bound. The bound is read as bits, so that no
 * floating-point state can sway it. One too small for any knee leaves the values exact.
 */
static uint32_t knee_of(const struct comp_shape *shape)
{
	unsigned int size = comp_type_size(shape->type);
	int exponent = (int)(pack_load((const uint8_t *)&shape->bound, 8) >> 52), knee;

	/* A negative bound has its sign above the exponent, and fails like a non-finite one. */
	if ((shape->type != COMP_TYPE_F32 && shape->type != COMP_TYPE_F64) || exponent >= 2047)
		return 0;
	knee = exponent + 1 + (int)grid_fraction_bits(size) - (size == 4 ? 1023 - 127 : 0);
	return knee < (int)grid_knee_min(size) ? 0 : MIN((uint32_t)knee, grid_knee_max(size));
}

/* The first two of record, row and plane that lie beyond pack's reach and well within the chunk. */
static void find_axes(const struct comp_shape *shape, size_t count, struct grid_mode *mode)
{
	const uint32_t extents[] = { shape->fields, shape->nx, shape->ny };
	size_t room = count / 2, axes = 0;
	uint64_t lag = 1;

	for (size_t i = 0; i < 3 && axes < GRID_AXES && lag <= room; i++) {
		lag *= MAX(extents[i], 1);
		if (extents[i] <= 1 || lag <= PACK_STRIDE_MAX || lag > room)
			continue;
		mode->lags[axes] = lag;
		mode->orders[axes] = MIN(room / lag, GRID_ORDER_MAX);
		room -= mode->orders[axes++] * lag;
	}
}

struct grid_plan grid_plan_of(const struct comp_shape *shape, enum comp_codec_id codec, size_t len)
{
	unsigned int size = shape ? comp_type_size(shape->type) : 0;
	struct grid_plan plan = { 0 };

	if (!size || len > COMP_CHUNK_MAX || len < size + -shape->offset % size)
		return plan;
	plan.mode.size = size;
	plan.mode.skip = -shape->offset % size;
	plan.mode.knee = codec == COMP_CODEC_LOSSY ? knee_of(shape) : 0;
	find_axes(shape, grid_layout_of(&plan.mode, len).count, &plan.mode);
	plan.stride = shape->fields <= PACK_STRIDE_MAX ? MAX(shape->fields, 1) : 1;
	return plan;
}

const struct comp_codec *comp_codec_for_shape(const struct comp_shape *shape)
{
	struct grid_mode mode = grid_plan_of(shape, COMP_CODEC_LOSSY, COMP_CHUNK_MAX).mode;

	if (mode.knee)
		return &comp_codec_lossy;
	return mode.orders[0] ? &comp_codec_grid : &comp_codec_pack;
}

size_t comp_encode_hinted(const struct comp_codec *codec, struct comp_codec_state *state,
			  const struct comp_shape *shape, struct comp_hint *hint, const void *src,
			  size_t len, void *dst, size_t cap)
{
	struct grid_plan plan = grid_plan_of(shape, codec->id, len);
	struct pack_known known = { .size = plan.mode.size,
				    .skip = plan.mode.skip,
				    .stride = plan.stride };

	if (codec->id == COMP_CODEC_PACK)
		return pack_encode_hinted(pack_best_form(), &state->pack, known, hint, src, len,
					  dst, cap);
	if (!known.size)
		return codec->encode(state, src, len, dst, cap);
	switch (codec->id) {
	case COMP_CODEC_STRONG:
		return strong_encode_known(state, known, src, len, dst, cap);
	case COMP_CODEC_GRID:
	case COMP_CODEC_LOSSY:
		return grid_encode_planned(state, &plan, src, len, dst, cap);
	default:
		return codec->encode(state, src, len, dst, cap);
	}
}
