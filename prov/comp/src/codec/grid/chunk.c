/* SPDX-License-Identifier: BSD-2-Clause */
/* A chunk of grid or lossy: its header, and the order of the stages around pack. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "codec/state.h"

/* Below this, choosing the orders would take longer than coding the chunk. */
#define PREDICTED_MIN (48 * 1024)
/* The trial takes one piece for so many bytes. */
#define TRIAL_PITCH (64 * 1024)
#define TRIAL_PIECE_LEN 2048

static struct pack_axis axis_of(const struct grid_mode *mode, unsigned int axis)
{
	return (struct pack_axis){ (size_t)mode->lags[axis] * mode->size, mode->size,
				   mode->orders[axis] };
}

/* The first rows have too few before them, and so take lower orders. */
void grid_differ(const struct pack_form *form, struct pack_axis axis, const uint8_t *src,
		 uint8_t *dst, size_t len)
{
	for (; axis.order; axis.order--) {
		size_t start = MIN(axis.order * axis.lag, len);

		form->differ(axis, src + start, dst + start, len - start);
		len = start;
	}
	if (dst != src)
		memcpy(dst, src, len);
}

static void sum(const struct pack_form *form, struct pack_axis axis, uint8_t *values, size_t len)
{
	const unsigned int highest = axis.order;

	for (axis.order = 1; axis.order <= highest && axis.order * axis.lag < len; axis.order++) {
		size_t start = axis.order * axis.lag, rest = len - start;

		form->sum(axis, values + start, axis.order < highest ? MIN(axis.lag, rest) : rest);
	}
}

static void put_header(const struct grid_mode *mode, struct grid_layout at, const uint8_t *src,
		       uint8_t *dst)
{
	const uint32_t header[] = { grid_mode_word(mode), mode->lags[0], mode->lags[1] };

	dst[at.body - 1] = 0;
	memcpy(dst, header, GRID_HEADER);
	for (size_t i = 0; i < at.edges; i++)
		dst[GRID_HEADER + i] = src[grid_edge_at(mode, at.count, i)];
}

struct encoder {
	const struct pack_form *form;
	struct pack_work *pack;
	struct grid_work *work;
	struct pack_known known;
	size_t len; /* of the whole elements */
};

static size_t piece_cost(const struct encoder *enc, const uint8_t *piece, size_t len)
{
	uint8_t coded[2 + PACK_BLOCK_ROOM(TRIAL_PIECE_LEN)];

	return pack_encode_known(enc->form, enc->pack, enc->known, piece, len, coded,
				 sizeof(coded));
}

/* As piece_cost(), of the residuals. The piece must lie where the full orders hold. */
static size_t predicted_cost(const struct encoder *enc, const struct grid_mode *mode,
			     const uint8_t *piece, size_t len)
{
	const struct pack_axis rows = axis_of(mode, 0), planes = axis_of(mode, 1);
	uint8_t stack[(GRID_ORDER_MAX + 1) * TRIAL_PIECE_LEN], *top = stack + planes.order * len;

	for (size_t back = 0; back <= planes.order; back++) {
		if (rows.order)
			enc->form->differ(rows, piece - back * planes.lag, top - back * len, len);
		else
			memcpy(top - back * len, piece - back * planes.lag, len);
	}
	if (planes.order)
		enc->form->differ((struct pack_axis){ len, planes.size, planes.order }, top, top,
				  len);
	return piece_cost(enc, top, len);
}

/* The search cannot see prediction spoil zeros or trailing zero bits, so pack tries some pieces. */
static bool prediction_pays(const struct encoder *enc, const struct grid_mode *mode,
			    const uint8_t *values)
{
	const size_t first = (size_t)grid_lead_in(mode) * mode->size;
	const size_t pieces = howmany(enc->len, TRIAL_PITCH);
	const size_t step = (enc->len - first) / pieces & ~7UL;
	const size_t len = MIN(step, TRIAL_PIECE_LEN);
	size_t with = 0, without = 0;

	for (size_t i = 0; first && i < pieces; i++) {
		const uint8_t *piece = values + first + i * step + (step - len) / 16 * 8;

		with += predicted_cost(enc, mode, piece, len);
		without += piece_cost(enc, piece, len);
	}
	return grid_price(with, mode->orders[0] + mode->orders[1]) < without;
}

/* May drop the orders in mode. */
static const uint8_t *residuals_of(const struct encoder *enc, struct grid_mode *mode,
				   const uint8_t *values)
{
	uint8_t *residuals = enc->work->residuals;

	if (mode->knee) {
		enc->form->quantise(mode->size, mode->knee, values, residuals, enc->len);
		values = residuals;
	}
	if (!prediction_pays(enc, mode, values))
		memset(mode->orders, 0, sizeof(mode->orders));
	for (unsigned int axis = 0; axis < GRID_AXES; axis++) {
		if (!mode->orders[axis])
			continue;
		/* Each value is read again to predict others, so it must hold still. */
		if (values != residuals)
			values = memcpy(residuals, values, enc->len);
		grid_differ(enc->form, axis_of(mode, axis), residuals, residuals, enc->len);
	}
	return values;
}

/* Residuals change their nature wherever the order of an axis rises. */
static uint32_t changes_of(const struct grid_mode *mode)
{
	uint32_t blocks = 0;

	for (unsigned int axis = 0; axis < GRID_AXES; axis++) {
		for (size_t order = 1; order <= mode->orders[axis]; order++)
			blocks |= 1U << pack_blocks(order * axis_of(mode, axis).lag);
	}
	return blocks;
}

size_t grid_encode(const struct pack_form *form, struct pack_work *pack, struct grid_work *work,
		   const struct grid_plan *plan, const void *src, size_t len, void *dst, size_t cap)
{
	struct grid_mode mode = plan->mode;
	const struct grid_layout at = grid_layout_of(&mode, len);
	struct encoder enc = {
		form, pack, work, { .size = mode.size, .stride = plan->stride }, len - at.edges
	};
	const uint8_t *elements = (const uint8_t *)src + mode.skip, *residuals;
	size_t coded;

	if (cap < at.body)
		return 0;
	grid_search(form, work, &mode, plan->stride, elements, at.count);
	residuals = residuals_of(&enc, &mode, elements);
	enc.known.changes = changes_of(&mode);
	coded = pack_encode_known(form, pack, enc.known, residuals, enc.len,
				  (uint8_t *)dst + at.body, cap - at.body);
	if (!coded)
		return 0;
	put_header(&mode, at, src, dst);
	return at.body + coded;
}

int grid_decode(const struct pack_form *form, struct pack_work *pack, bool lossy, const void *src,
		size_t len, void *dst, size_t plain_len)
{
	uint32_t header[1 + GRID_AXES];
	const uint8_t *in = src;
	uint8_t *out = dst, *values;
	struct grid_layout at;
	struct grid_mode mode;
	size_t bytes;
	int ret;

	if (len < GRID_HEADER || len > UINT32_MAX || plain_len > COMP_CHUNK_MAX)
		return -EINVAL;
	memcpy(header, in, GRID_HEADER);
	if (!grid_mode_parse(header, lossy, len, plain_len, &mode))
		return -EINVAL;
	at = grid_layout_of(&mode, plain_len);
	values = out + mode.skip;
	bytes = plain_len - at.edges;

	ret = pack_decode(form, pack, in + at.body, len - at.body, values, bytes);
	if (ret)
		return ret;
	for (unsigned int axis = GRID_AXES; axis--;)
		sum(form, axis_of(&mode, axis), values, bytes);
	if (mode.knee)
		form->dequantise(mode.size, mode.knee, values, bytes);
	for (size_t i = 0; i < at.edges; i++)
		out[grid_edge_at(&mode, at.count, i)] = in[GRID_HEADER + i];
	return 0;
}

size_t grid_encode_planned(struct comp_codec_state *state, const struct grid_plan *plan,
			   const void *src, size_t len, void *dst, size_t cap)
{
	struct grid_plan afforded = *plan;

	if (len < PREDICTED_MIN)
		memset(afforded.mode.orders, 0, sizeof(afforded.mode.orders));
	if (!state->grid)
		state->grid = aligned_alloc(alignof(struct grid_work), sizeof(*state->grid));
	if (!state->grid)
		return 0;
	return grid_encode(pack_best_form(), &state->pack, state->grid, &afforded, src, len, dst,
			   cap);
}

static size_t decline(struct comp_codec_state *state, const void *src, size_t len, void *dst,
		      size_t cap)
{
	return 0;
}

static int decode_exact(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			size_t plain_len)
{
	return grid_decode(pack_best_form(), &state->pack, false, src, len, dst, plain_len);
}

static int decode_lossy(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			size_t plain_len)
{
	return grid_decode(pack_best_form(), &state->pack, true, src, len, dst, plain_len);
}

const struct comp_codec comp_codec_grid = { "grid", COMP_CODEC_GRID, decline, decode_exact };
const struct comp_codec comp_codec_lossy = { "lossy", COMP_CODEC_LOSSY, decline, decode_lossy };
