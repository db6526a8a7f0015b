/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses how each chunk to one peer travels. docs/policy.md gives the reasoning. */
#include "policy/policy.h"

#include <sys/param.h>

#define KIB 1024.0
#define MIB (1024 * KIB)

/* An idle link costs more than a long queue, so the link is taken to be a little faster. */
#define SPEED_MARGIN 1
/* Feedback is stale by about this much: a chunk arriving, one being decoded, one being sent. */
#define FEEDBACK_LAG (512 * KIB)
#define PROBE_BYTES (4 * 1024 * 1024)
#define HASTE_MAX 64

/* What a sample and a trial of another codec may cost: these are 2% of the link time between. */
#define SAMPLE_INTERVAL 200e3
#define TRIAL_BYTES (16 * MIB)

/* Less than this is lost in the copy and the packets that the pipeline adds. */
#define LEAST_GAIN 0.04
/* The CPU time of one more packet, on both sides together. */
#define PACKET_COST 15e3
#define FULL_LINK_SURCHARGE 1.4
#define MIXING_MARGIN 1.1
#define PACK_COST_MIN 0.08
#define CHUNK_MIN (32 * 1024)

static double blend(double old, double sample, double weight)
{
	return old + (sample - old) * MIN(weight, 1);
}

/* First guesses, soon replaced by measurements. Only pack has a kernel that outruns a link. */
void comp_costs_init(struct comp_costs *costs, bool on_device)
{
	static const struct comp_costs host = {
		.encode = { [COMP_CODEC_PACK] = 0.2,
			    [COMP_CODEC_LZ4] = 1.2,
			    [COMP_CODEC_STRONG] = 2 },
		.decode_share = { [COMP_CODEC_PACK] = 0.8,
				  [COMP_CODEC_LZ4] = 0.25,
				  [COMP_CODEC_STRONG] = 0.5 },
	};
	static const struct comp_costs device = { .encode = { [COMP_CODEC_PACK] = 0.02 },
						  .decode_share = { [COMP_CODEC_PACK] = 1 } };

	*costs = on_device ? device : host;
	costs->chunk = PACKET_COST / 2 / COMP_CHUNK_MAX;
}

/* One slow call is more often a page fault or a lost time slice than news. */
static double follow_cost(double cost, size_t len, int64_t time)
{
	double sample = (double)time / (double)len;

	return blend(cost, MIN(sample, 2 * cost + 0.1), MAX((double)len / MIB, 0.05));
}

void comp_costs_note_encode(struct comp_costs *costs, enum comp_codec_id codec, size_t len,
			    int64_t time)
{
	if (costs->encode[codec])
		costs->encode[codec] = follow_cost(costs->encode[codec], len, MAX(time, 1));
}

void comp_costs_note_send(struct comp_costs *costs, size_t len, int64_t time)
{
	costs->send = follow_cost(costs->send, len, time);
}

/* Costs are measured only in use, so one that rules pack out must fade, or it would for ever. */
void comp_costs_note_unused(struct comp_costs *costs, size_t len)
{
	double keep = 1 / (1 + (double)len / (128 * MIB));
	double *pack = &costs->encode[COMP_CODEC_PACK];

	if (*pack * keep > PACK_COST_MIN) {
		*pack *= keep;
		costs->send *= keep;
	}
}

void comp_policy_init(struct comp_policy *policy, double speed, bool pinned, bool stalls)
{
	*policy = (struct comp_policy){
		.speed = speed, .pinned = pinned, .stalls = stalls, .haste = 1
	};
	for (size_t i = 0; i < COMP_CODEC_COUNT; i++)
		policy->fraction[i] = 1;
}

static double speed_of(const struct comp_policy *policy)
{
	return policy->speed * policy->haste * SPEED_MARGIN;
}

static double backlog_of(const struct comp_policy *policy, int64_t now)
{
	return (double)MAX(policy->dry_at - now, 0);
}

void comp_policy_note_sent(struct comp_policy *policy, size_t wire_len, int64_t now)
{
	double time = (double)wire_len / speed_of(policy), share = (double)wire_len / MIB;

	policy->sent += wire_len;
	policy->codec_time /= 1 + share / 4;
	policy->codec_bytes = policy->codec_bytes / (1 + share / 4) + (double)wire_len;
	policy->dry_at = MAX(policy->dry_at, now) + (int64_t)time;
	for (size_t i = 0; i < COMP_CODEC_COUNT; i++)
		policy->fresh_for[i] -= time;
	policy->haste *= policy->behind ? 1 + 0.05 * share : 1 / (1 + 0.05 * share);
	policy->haste = MIN(MAX(policy->haste, 1), HASTE_MAX);
}

void comp_policy_note_codec_time(struct comp_policy *policy, int64_t time)
{
	policy->codec_time += (double)time;
}

/* A queue in front of a busy receiver is no reason to give it more to decode. */
void comp_policy_note_queue(struct comp_policy *policy, size_t len, int64_t now)
{
	int64_t least = (int64_t)(((double)len - FEEDBACK_LAG) / speed_of(policy));

	if (!policy->behind && least > 0)
		policy->dry_at = MAX(policy->dry_at, now + least);
}

/* A link that our own codec has stalled looks slow, which would argue for yet more compression. */
static double unstalled(const struct comp_policy *policy, double speed)
{
	double stall = policy->stalls ? policy->codec_time / MAX(policy->codec_bytes, 1) : 0;

	return speed / MAX(1 - stall * speed, 1.0 / 3);
}

/* Dead reckoning drifts, so it is held between the least and the most that can be in flight. */
void comp_policy_note_feedback(struct comp_policy *policy, const struct comp_feedback *feedback,
			       int64_t now)
{
	if (feedback->speed && !policy->pinned) {
		policy->speed = unstalled(policy, feedback->speed);
		policy->measured = true;
	}
	policy->behind = feedback->behind && !policy->pinned;
	policy->dry_at = MIN(policy->dry_at,
			     now + (int64_t)((double)feedback->in_flight / speed_of(policy)));
	if (!feedback->stale)
		comp_policy_note_queue(policy, feedback->in_flight, now);
}

void comp_policy_note_fraction(struct comp_policy *policy, enum comp_codec_id codec, size_t len,
			       size_t coded_len)
{
	double weight = policy->fresh_for[codec] > 0 ? 0.3 : 1;

	policy->fraction[codec] =
		blend(policy->fraction[codec], (double)coded_len / (double)len, weight);
	policy->fresh_for[codec] =
		codec == COMP_CODEC_PACK ? SAMPLE_INTERVAL : TRIAL_BYTES / speed_of(policy);
}

/* The time that a plain byte of a long flow takes, in each of the ways that it can go. */
struct pace {
	double raw;
	double packed; /* every chunk */
	double mixed;  /* as many chunks as the link's work leaves time for */
};

static struct pace pace_of(const struct comp_policy *policy, const struct comp_costs *costs,
			   double fraction)
{
	double link = 1 / speed_of(policy), saved = 1 - fraction;
	double encode = costs->encode[COMP_CODEC_PACK] + costs->chunk;
	double spare = MAX(link - costs->send * FULL_LINK_SURCHARGE, 0);
	double share = MIN(spare / (encode + spare * saved), 1);

	return (struct pace){
		.raw = link,
		.packed = MAX(encode + costs->send * fraction, link * fraction),
		.mixed = link * (1 - share * saved),
	};
}

bool comp_policy_pays(const struct comp_policy *policy, const struct comp_costs *costs,
		      double fraction)
{
	struct pace pace = pace_of(policy, costs, fraction);

	return MIN(pace.packed, pace.mixed) < pace.raw * (1 - LEAST_GAIN);
}

double comp_policy_best_fraction(const struct comp_policy *policy, const struct comp_costs *costs)
{
	double best = 1;

	for (size_t i = 0; i < COMP_CODEC_COUNT; i++) {
		if (costs->encode[i] && (i == COMP_CODEC_PACK || policy->fresh_for[i] > 0))
			best = MIN(best, policy->fraction[i]);
	}
	return best;
}

bool comp_policy_is_probing(const struct comp_policy *policy)
{
	return !policy->pinned && !policy->measured && policy->sent < PROBE_BYTES;
}

bool comp_policy_wants_sample(const struct comp_policy *policy, const struct comp_costs *costs)
{
	return policy->fresh_for[COMP_CODEC_PACK] <= 0 && comp_policy_pays(policy, costs, 0);
}

/*
 * The first chunk's encoding and the last one's decoding overlap nothing, so a transfer that finds
 * the link idle wants small chunks, until their packets cost as much as that saves.
 */
size_t comp_policy_chunk_len(const struct comp_policy *policy, const struct comp_costs *costs,
			     size_t size, int64_t now)
{
	double encode = costs->encode[COMP_CODEC_PACK];
	double exposed = encode * (1 + costs->decode_share[COMP_CODEC_PACK]);
	size_t len = COMP_CHUNK_MAX;

	if (size > len && backlog_of(policy, now) < encode * (double)len) {
		while (len > CHUNK_MIN &&
		       exposed * (double)len / 2 > PACKET_COST * (double)size / (double)len)
			len /= 2;
	}
	return len;
}

/* The codec that next saves the most bytes for its extra time, or `from` if none saves any. */
static enum comp_codec_id step_up(const struct comp_policy *policy, const struct comp_costs *costs,
				  enum comp_codec_id from)
{
	enum comp_codec_id best = from;
	double best_yield = 0;

	for (enum comp_codec_id id = 0; id < COMP_CODEC_COUNT; id++) {
		double saved = policy->fraction[from] - policy->fraction[id];
		double yield = saved / MAX(costs->encode[id] - costs->encode[from], 1e-3);

		if (costs->encode[id] && saved > 0.02 && yield > best_yield) {
			best = id;
			best_yield = yield;
		}
	}
	return best;
}

/* Whether the chunk arrives sooner even though the link must wait for it. */
static bool is_worth_a_wait(const struct comp_policy *policy, const struct comp_costs *costs,
			    enum comp_codec_id from, enum comp_codec_id to, double cover)
{
	double delay = MAX(costs->encode[to] - cover, 0) - MAX(costs->encode[from] - cover, 0) +
		       costs->encode[to] * costs->decode_share[to] -
		       costs->encode[from] * costs->decode_share[from];

	return delay < (policy->fraction[from] - policy->fraction[to]) / speed_of(policy);
}

/* Whether raw chunks would add too little, in a flow that has not paused. */
static bool packs_everything(const struct comp_policy *policy, const struct comp_costs *costs,
			     size_t len, int64_t now)
{
	struct pace pace = pace_of(policy, costs, policy->fraction[COMP_CODEC_PACK]);

	return (double)(now - policy->dry_at) < pace.raw * (double)len / 2 &&
	       pace.packed < MIN(pace.raw * (1 - LEAST_GAIN), pace.mixed * MIXING_MARGIN);
}

enum comp_codec_id comp_policy_codec(const struct comp_policy *policy,
				     const struct comp_costs *costs, size_t len, int64_t now)
{
	double cover = backlog_of(policy, now) / (double)len, reserve = 0;
	enum comp_codec_id codec = COMP_CODEC_NONE, next;

	/* pack is sampled instead. The others are tried when the link would hide the cost twice. */
	for (enum comp_codec_id id = COMP_CODEC_PACK + 1; id < COMP_CODEC_COUNT; id++) {
		if (costs->encode[id] && policy->fresh_for[id] <= 0 &&
		    cover > 2 * costs->encode[id])
			return id;
	}
	if (packs_everything(policy, costs, len, now)) {
		codec = COMP_CODEC_PACK;
		reserve = 2 * costs->encode[codec];
	}
	while ((next = step_up(policy, costs, codec)) != codec) {
		if (cover < costs->encode[next] + reserve &&
		    !is_worth_a_wait(policy, costs, codec, next, cover))
			break;
		codec = next;
		/* A slower codec must leave enough behind for the quicker one to carry on. */
		reserve += 2 * costs->encode[codec];
	}
	return codec;
}
