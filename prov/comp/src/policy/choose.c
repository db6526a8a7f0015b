/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the policy's figures into a codec and a length for the next chunk. */
#include "policy/choose.h"

#include "base/limits.h"

/* After this much raw data, the data is looked at again. */
#define RAW_RUN COMP_MB(1)
/* Enough to try a codec on. */
#define TRIAL_LEN COMP_KB(64)
#define TAIL_LEN COMP_KB(32)
/* Data that pack leaves longer than this is to blame for going raw, and the link is not. */
#define INCOMPRESSIBLE 0.95
#define CLEARLY_COMPRESSIBLE 0.9

/* The last bytes of a message say little about the next one. */
static bool is_tail(size_t done, size_t left)
{
	return done && left < TAIL_LEN;
}

/* The policy does not look at data where even a perfect ratio would not pay. */
static enum comp_reason reason_for_raw(const struct comp_policy *policy,
				       const struct comp_costs *costs)
{
	return comp_policy_would_pay(policy, costs, 0) &&
			       policy->fraction[COMP_CODEC_PACK] > INCOMPRESSIBLE
		       ? COMP_RAW_INCOMPRESSIBLE
		       : COMP_RAW_LINK_TOO_FAST;
}

static struct comp_decision go_raw(const struct comp_policy *policy, struct comp_costs *costs,
				   size_t left)
{
	bool hopeless = !comp_policy_would_pay(policy, costs, 0);
	struct comp_decision decision = { .len = MIN(left, hopeless ? 4 * RAW_RUN : RAW_RUN),
					  .reason = reason_for_raw(policy, costs),
					  .lasting = true };

	if (hopeless || policy->fraction[COMP_CODEC_PACK] < CLEARLY_COMPRESSIBLE)
		comp_costs_note_unused(costs, decision.len);
	return decision;
}

/* Renews what the policy knows of the data. Returns a codec that is due for a trial, if any. */
static enum comp_codec_id look_at(struct comp_policy *policy, const struct comp_costs *costs,
				  const struct comp_question *question)
{
	size_t len = MIN(question->run, COMP_CHUNK_MAX);

	if (len <= COMP_EAGER_MAX || is_tail(question->done, question->left) ||
	    question->after_trial)
		return COMP_CODEC_NONE;
	if (comp_policy_wants_sample(policy, costs))
		comp_policy_note_fraction(policy, COMP_CODEC_PACK, len,
					  comp_pack_estimate(question->data, len), 0);
	return comp_policy_trial(policy, costs);
}

static size_t chunk_len(const struct comp_policy *policy, const struct comp_costs *costs,
			const struct comp_question *question)
{
	if (question->chunk_len)
		return question->chunk_len;
	return question->alone ? comp_policy_chunk_len(policy, costs, question->done,
						       question->size, question->now)
			       : COMP_CHUNK_MAX;
}

struct comp_decision comp_policy_choose(struct comp_policy *policy, struct comp_prices *prices,
					const struct comp_question *question)
{
	struct comp_costs *costs = question->data ? &prices->host : &prices->device;
	enum comp_codec_id codec;
	size_t len;

	if (comp_policy_is_probing(policy, costs)) {
		len = MIN(MIN(question->left, policy->probe_left), COMP_CHUNK_MAX);
		comp_policy_note_probe(policy, len);
		return (struct comp_decision){ .len = len, .reason = COMP_RAW_PROBING };
	}
	comp_policy_note_queue(policy, question->queued, question->now);
	len = MIN(question->left, chunk_len(policy, costs, question));
	/* Only a kernel can look at device memory, and trying costs it next to nothing. */
	if (!question->data && comp_policy_wants_sample(policy, costs))
		return (struct comp_decision){ .codec = COMP_CODEC_PACK, .len = len };
	codec = question->data ? look_at(policy, costs, question) : COMP_CODEC_NONE;
	if (codec != COMP_CODEC_NONE)
		return (struct comp_decision){ .codec = codec,
					       .len = MIN(question->run, TRIAL_LEN),
					       .trial = true };
	codec = comp_policy_codec(policy, costs, len, question->size, question->now);
	if (codec != COMP_CODEC_NONE)
		return (struct comp_decision){ .codec = codec, .len = len };
	if (!comp_policy_pays(policy, costs))
		return go_raw(policy, costs, question->left);
	return (struct comp_decision){ .len = len, .reason = reason_for_raw(policy, costs) };
}

static void observe_host(struct comp_policy *policy, struct comp_costs *costs,
			 enum comp_codec_id codec, const struct comp_outcome *outcome)
{
	int64_t time = outcome->time, hidden;

	if (outcome->by == COMP_BY_CALLER && outcome->codec == COMP_CODEC_PACK)
		time -= comp_policy_interrupted(policy, costs, outcome->now - time, time);
	hidden = MAX(policy->dry_at - (outcome->now - time), 0);
	/* Giving up is quick, and says nothing of what compressing costs. */
	if (outcome->coded_len < outcome->len)
		comp_costs_note_encode(costs, codec, outcome->len, time);
	comp_policy_note_fraction(policy, codec, outcome->len, outcome->coded_len,
				  MAX(time - hidden, 0));
}

/* grid runs where the policy chose pack. It never chooses lossy or a plug-in, and is not told. */
void comp_policy_observe(struct comp_policy *policy, struct comp_prices *prices,
			 const struct comp_outcome *outcome)
{
	enum comp_codec_id codec =
		outcome->codec == COMP_CODEC_GRID ? COMP_CODEC_PACK : outcome->codec;
	double cost;

	if (codec >= COMP_CODEC_COUNT || is_tail(outcome->done, outcome->left))
		return;
	if (outcome->by == COMP_BY_CALLER || outcome->by == COMP_BY_WORKER) {
		observe_host(policy, &prices->host, codec, outcome);
		return;
	}
	cost = outcome->by == COMP_BY_KERNEL ? COMP_KERNEL_COST
					     : comp_encode_cost(&prices->host, codec);
	comp_costs_note_encode(&prices->device, codec, outcome->len,
			       (int64_t)(cost * (double)outcome->len));
	comp_policy_note_fraction(policy, codec, outcome->len, outcome->coded_len, 0);
}
