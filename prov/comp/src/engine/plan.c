/* SPDX-License-Identifier: BSD-2-Clause */
/* How the next piece of a transfer travels: gathers the figures that the policy decides on. */
#include "engine/plan.h"

#include <sys/param.h>

#include "codec/catalog.h"
#include "engine/clock.h"
#include "engine/local.h"
#include "engine/tally.h"

/* A raw stretch costs a round trip, which a shorter one does not earn back. */
#define DIRECT_MIN (128 * 1024)
/* After this much the data and the link are looked at again. */
#define DIRECT_MAX (8 * 1024 * 1024)
#define DIRECT_SAMPLE_STEP (1024 * 1024)
/* Enough to try a codec on. */
#define TRIAL_LEN (64UL * 1024)
#define TAIL_LEN (32UL * 1024)
/* What travels with the announcement of a raw message, to cover the wait for its grant. */
#define RAW_LEAD (32UL * 1024)
/* tcp pays for each of its 64 KiB segments, full or not, and the lead takes one. */
#define TCP_RAW_LEAD (60UL * 1024)

/* How much of a raw run may go directly: up to where its data starts to be worth compressing. */
static size_t stretch_len(struct comp_op *op, const char *run, size_t len, bool adaptive)
{
	struct comp_engine *engine = op->engine;
	struct comp_policy *policy = &op->peer->policy;

	len = MIN(len, MIN(engine->link.max_direct, DIRECT_MAX));
	if (!adaptive || !comp_policy_would_pay(policy, &engine->host_costs, 0))
		return len;
	for (size_t at = DIRECT_SAMPLE_STEP; at + COMP_CHUNK_MAX <= len; at += DIRECT_SAMPLE_STEP) {
		double fraction =
			(double)comp_pack_estimate(run + at, COMP_CHUNK_MAX) / COMP_CHUNK_MAX;

		if (comp_policy_would_pay(policy, &engine->host_costs, fraction))
			return at;
	}
	return len;
}

/* Turns a plan for data that will not be compressed into a raw stretch, where there can be one. */
static void plan_stretch(struct comp_op *op, const struct comp_segment *source, bool adaptive,
			 struct comp_plan *plan)
{
	size_t left = op->limit - op->offset, run = MIN(left, source->len);
	/* Where the link has a chunk fetched, a lead would only add a round trip of its own. */
	bool leads = op->state == COMP_OP_QUEUED && !op->peer->policy.stalls;
	size_t longest = op->engine->link.polls_in_kernel ? TCP_RAW_LEAD : RAW_LEAD;
	size_t lead = leads ? MIN(longest, plan->len) : 0;

	if (!(op->flags & FI_SEND) || op->no_direct || source->device ||
	    !op->engine->link.max_direct || op->size <= COMP_CHUNK_MAX || run < lead + DIRECT_MIN)
		return;
	plan->len = lead;
	plan->direct_len = stretch_len(op, source->base + lead, run - lead, adaptive);
}

static bool is_alone(const struct comp_op *op)
{
	const struct comp_op_list *ops = comp_op_is_mine(op) ? &op->peer->mine : &op->peer->theirs;

	return TAILQ_FIRST(ops) == op && !TAILQ_NEXT(op, peer_entry);
}

/* Only a packet that has outlasted a poll is known to be waiting. */
static size_t held_by_link(const struct comp_peer *peer)
{
	const struct comp_packet *packet;
	size_t len = 0;

	TAILQ_FOREACH(packet, &peer->sent, entry) {
		if (packet->posted_at < peer->engine->arrival.at)
			len += comp_packet_wire_len(packet);
	}
	return len;
}

/* The last bytes of a message say little about the next one. */
static bool is_at_tail(const struct comp_op *op)
{
	return op->offset && op->limit - op->offset < TAIL_LEN;
}

/* Renews what the policy knows of the data, as far as that is due. */
static void look_at(struct comp_op *op, const char *data, size_t len)
{
	struct comp_engine *engine = op->engine;
	struct comp_policy *policy = &op->peer->policy;
	struct comp_plan trial = {
		.codec = comp_codec_by_id(comp_policy_trial(policy, &engine->host_costs)),
		.len = MIN(len, TRIAL_LEN),
	};

	if (len <= COMP_EAGER_MAX || is_at_tail(op))
		return;
	if (comp_policy_wants_sample(policy, &engine->host_costs))
		comp_policy_note_fraction(policy, COMP_CODEC_PACK, len,
					  comp_pack_estimate(data, len), 0);
	if (trial.codec->id != COMP_CODEC_NONE)
		comp_plan_encode(op, &trial, data, engine->scratch);
}

/* `raw` is the plan for a whole chunk with no codec. */
static struct comp_plan plan_adaptive(struct comp_op *op, const struct comp_segment *source,
				      struct comp_plan raw)
{
	struct comp_engine *engine = op->engine;
	struct comp_policy *policy = &op->peer->policy;
	struct comp_costs *costs = source->device ? &engine->device_costs : &engine->host_costs;
	size_t left = op->limit - op->offset;
	int64_t now = comp_now();
	struct comp_plan plan = raw;

	engine->active_at = now;
	if (comp_policy_is_probing(policy, costs)) {
		plan_stretch(op, source, false, &plan);
		plan.direct_len = MIN(plan.direct_len, policy->probe_left);
		comp_policy_note_probe(policy, plan.len + plan.direct_len);
		return plan;
	}
	comp_policy_note_queue(policy, held_by_link(op->peer), now);
	if (!engine->settings.chunk_size && is_alone(op))
		plan.len =
			MIN(left, comp_policy_chunk_len(policy, costs, op->offset, op->size, now));
	if (!source->device) {
		look_at(op, source->base, MIN(MIN(left, source->len), COMP_CHUNK_MAX));
	} else if (comp_policy_wants_sample(policy, costs)) {
		/* Only a kernel can look at device memory, and trying costs it next to nothing. */
		plan.codec = comp_codec_by_id(COMP_CODEC_PACK);
		return plan;
	}
	plan.codec = comp_codec_by_id(comp_policy_codec(policy, costs, plan.len, op->size, now));
	if (plan.codec->id == COMP_CODEC_NONE && !comp_policy_pays(policy, costs)) {
		plan = raw;
		plan_stretch(op, source, true, &plan);
		if (policy->fraction[COMP_CODEC_PACK] < 0.9 ||
		    !comp_policy_would_pay(policy, costs, 0))
			comp_costs_note_unused(costs, plan.len + plan.direct_len);
	}
	return plan;
}

struct comp_plan comp_plan_guess(struct comp_op *op)
{
	const struct comp_settings *settings = &op->engine->settings;
	struct comp_segment source = comp_buffer_at(&op->buffer, op->offset);
	bool exempt = op->size <= MAX(settings->min_size, COMP_EAGER_MAX);
	struct comp_plan plan = {
		.codec = comp_codec_by_id(COMP_CODEC_NONE),
		.len = MIN(op->limit - op->offset,
			   settings->chunk_size ? settings->chunk_size : COMP_CHUNK_MAX),
	};

	if (comp_peer_is_local(op->peer))
		return comp_local_plan(op);
	if (!exempt && !settings->codec)
		return plan_adaptive(op, &source, plan);
	if (!exempt)
		plan.codec = settings->codec;
	if (plan.codec->id == COMP_CODEC_NONE)
		plan_stretch(op, &source, false, &plan);
	return plan;
}

/* grid runs where the policy chose pack. It never chooses lossy or a plug-in, and is not told. */
static bool is_policys(enum comp_codec_id *codec)
{
	if (*codec == COMP_CODEC_GRID)
		*codec = COMP_CODEC_PACK;
	return *codec < COMP_CODEC_COUNT;
}

void comp_plan_note_outcome(struct comp_peer *peer, enum comp_codec_id codec, size_t len,
			    size_t coded_len, int64_t time)
{
	int64_t hidden = MAX(peer->policy.dry_at - (comp_now() - time), 0);

	if (!is_policys(&codec))
		return;
	/* Giving up is quick, and says nothing of what compressing costs. */
	if (coded_len)
		comp_costs_note_encode(&peer->engine->host_costs, codec, len, time);
	comp_policy_note_fraction(&peer->policy, codec, len, coded_len ? coded_len : len,
				  MAX(time - hidden, 0));
}

void comp_plan_note_job(struct comp_op *op, enum comp_codec_id codec, const struct comp_job *job)
{
	struct comp_engine *engine = op->engine;
	double cost;

	if (job->plain_len < MIN(op->size, TAIL_LEN) || !is_policys(&codec))
		return;
	cost = job->by_kernel ? COMP_KERNEL_COST : comp_encode_cost(&engine->host_costs, codec);
	comp_costs_note_encode(&engine->device_costs, codec, job->plain_len,
			       (int64_t)(cost * (double)job->plain_len));
	comp_policy_note_fraction(&op->peer->policy, codec, job->plain_len, job->coded_len, 0);
}

size_t comp_plan_encode(struct comp_op *op, const struct comp_plan *plan, const void *plain,
			void *coded)
{
	struct comp_engine *engine = op->engine;
	int64_t start = comp_now();
	size_t len = comp_codec_encode(plan->codec, engine->codec_state, &plan->shape, plain,
				       plan->len, coded, plan->len - 1);
	int64_t time = comp_now() - start;

	comp_tally_time(engine, true, plan->codec->id, time);
	if (plan->codec->id == COMP_CODEC_PACK)
		time -= comp_policy_interrupted(&op->peer->policy, &engine->host_costs, start,
						time);
	if (!is_at_tail(op))
		comp_plan_note_outcome(op->peer, plan->codec->id, plan->len, len, time);
	return len;
}
