/* SPDX-License-Identifier: BSD-2-Clause */
/* How the next piece of a transfer travels: gathers the figures that the policy decides on. */
#include "engine/plan.h"

#include <sys/param.h>

#define DIRECT_MIN (128 * 1024)
#define DIRECT_MAX (8 * 1024 * 1024)
#define RAW_LEAD (64 * 1024)

static const struct comp_codec *choose_codec(struct comp_op *op, const struct comp_segment *source,
					     size_t len)
{
	const struct comp_settings *settings = &op->engine->settings;

	if (op->size <= MAX(settings->min_size, COMP_EAGER_MAX))
		return comp_codec_by_id(COMP_CODEC_NONE);
	if (settings->codec)
		return settings->codec;
	if (source->device || source->len < len ||
	    comp_pack_estimate(source->base, len) < len - len / 16)
		return comp_codec_by_id(COMP_CODEC_PACK);
	return comp_codec_by_id(COMP_CODEC_NONE);
}

struct comp_plan comp_plan_next(struct comp_op *op)
{
	struct comp_engine *engine = op->engine;
	struct comp_segment source = comp_buffer_at(&op->buffer, op->offset);
	size_t left = op->limit - op->offset, run = MIN(left, source.len);
	struct comp_plan plan = { .len = MIN(left, engine->settings.chunk_size) };
	size_t lead = op->state == COMP_OP_QUEUED ? MIN(RAW_LEAD, plan.len) : 0;

	plan.codec = choose_codec(op, &source, plan.len);
	if (plan.codec->id == COMP_CODEC_NONE && op->flags & FI_SEND && !op->no_direct &&
	    !source.device && engine->link.max_direct && left > COMP_CHUNK_MAX &&
	    run >= lead + DIRECT_MIN) {
		plan.len = lead;
		plan.direct_len = MIN(run - lead, MIN(engine->link.max_direct, DIRECT_MAX));
	}
	return plan;
}

size_t comp_plan_encode(struct comp_op *op, const struct comp_plan *plan, const void *plain,
			void *coded)
{
	return plan->codec->encode(op->engine->codec_state, plain, plan->len, coded, plan->len - 1);
}
