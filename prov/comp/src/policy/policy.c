/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses how each chunk to one peer travels. docs/policy.md gives the reasoning. */
#include "policy/policy.h"

#include <sys/param.h>

/* Feedback is stale by about this much: a chunk arriving, one being decoded, one being sent. */
#define FEEDBACK_LAG (512 * COMP_KIB)
/* So that one long absence is soon forgotten. */
#define AWAY_MAX 25e6
#define HASTE_MAX 64
#define HASTE_PER_MIB 0.05

/* The shares of time that learning may take: for raw probes, and for each codec's trials. */
#define PROBE_COST 0.01
#define TRIAL_COST 0.004
#define PROBE_BYTES (2UL * 1024 * 1024)
#define PROBE_INTERVAL_MIN (8 * COMP_MIB)
#define PROBE_SLACK_MAX 2.5
#define SAMPLE_INTERVAL 200e3
#define SAMPLE_DELAY (4 * SAMPLE_INTERVAL)
#define TRIAL_INTERVAL_MIN 5e6
#define TRIAL_INTERVAL_MAX 250e6
#define NEW_DATA_STEP 0.2
/* A general codec may be this much faster on other data than it was on the last. */
#define TRIAL_OPTIMISM 4

/* Less than this is lost in the copy and the packets that the pipeline adds. */
#define LEAST_GAIN 0.04
/* Where the CPU is the limit the figures scatter by this, and each change of mind costs time. */
#define COMEBACK_GAIN 0.12
/* Sending costs more once packets queue, so a full link must be clearly worth it. */
#define FULL_LINK_SURCHARGE 1.4
/* Raw chunks cost more than the long runs that their cost is mostly measured on. */
#define RAW_CHUNK_SURCHARGE 1.15
#define MIXING_MARGIN 1.1
/* On a full link, tcp was seen to take up to this share of an encoding's time. */
#define INTERRUPT_SHARE_MAX 0.5
/* A slower codec is considered only while the link takes this much longer than the CPU. */
#define SLACK_MARGIN 1.5
/* strong entropy-codes what pack leaves, which saves at least this share of it. */
#define STRONG_EDGE 0.03
#define CHUNK_MIN (32UL * 1024)
/* Down to this length a packet was seen to delay a transfer by only a third of its cost. */
#define CHEAP_CHUNK_MIN (128UL * 1024)

void comp_policy_init(struct comp_policy *policy, double speed, bool pinned)
{
	*policy = (struct comp_policy){ .speed = speed, .pinned = pinned, .haste = 1 };
	for (size_t i = 0; i < COMP_CODEC_COUNT; i++)
		policy->fraction[i] = 1;
}

static double link_pace(const struct comp_policy *policy)
{
	return 1 / (policy->speed * policy->haste);
}

static double backlog_of(const struct comp_policy *policy, int64_t now)
{
	return (double)MAX(policy->dry_at - now, 0);
}

void comp_policy_age(struct comp_policy *policy, size_t wire_len)
{
	for (size_t i = 0; i < COMP_CODEC_COUNT; i++)
		policy->fresh_for[i] -= (double)wire_len * link_pace(policy);
}

void comp_policy_note_sent(struct comp_policy *policy, size_t wire_len, int64_t now)
{
	double time = (double)wire_len * link_pace(policy);
	double step = 1 + HASTE_PER_MIB * (double)wire_len / COMP_MIB;

	policy->sent += wire_len;
	policy->away *= COMP_HORIZON / (COMP_HORIZON + (double)wire_len);
	policy->dry_at = MAX(policy->dry_at, now) + (int64_t)time;
	comp_policy_age(policy, wire_len);
	policy->haste = policy->behind ? MIN(policy->haste * step, HASTE_MAX)
				       : MAX(policy->haste / step, 1);
}

/* A queue in front of a busy receiver is no reason to give it more to decode. */
void comp_policy_note_queue(struct comp_policy *policy, size_t len, int64_t now)
{
	int64_t least = (int64_t)(((double)len - FEEDBACK_LAG) * link_pace(policy));

	if (!policy->behind && least > 0)
		policy->dry_at = MAX(policy->dry_at, now + least);
}

/* To the receiver our own absence looks like a slow link, so only what it cannot explain counts. */
static double believable_speed(const struct comp_policy *policy, double reported)
{
	double bytes = MIN((double)policy->sent + 1, COMP_HORIZON);
	double unexplained = 1 / reported - policy->away / bytes;

	return MAX(reported, 1 / MAX(unexplained, 1 / policy->speed));
}

/* Dead reckoning drifts, so it is held between the least and the most that can be in flight. */
void comp_policy_note_feedback(struct comp_policy *policy, const struct comp_feedback *feedback,
			       int64_t now)
{
	policy->away = MIN(policy->away + (double)feedback->away, AWAY_MAX);
	if (feedback->speed && !policy->pinned)
		policy->speed = believable_speed(policy, feedback->speed);
	if (feedback->tested)
		policy->tested_at = MAX(policy->tested_at, policy->sent);
	policy->behind = feedback->behind && !policy->pinned;
	policy->dry_at = MIN(policy->dry_at,
			     now + (int64_t)((double)feedback->in_flight * link_pace(policy)));
	if (!feedback->stale)
		comp_policy_note_queue(policy, feedback->in_flight, now);
}

/* Counted as encoding, that time would make a full link seem to call for still more raw data. */
int64_t comp_policy_interrupted(const struct comp_policy *policy, const struct comp_costs *costs,
				int64_t start, int64_t time)
{
	double share = MIN(costs->send.pace / link_pace(policy), INTERRUPT_SHARE_MAX);

	return (int64_t)(MIN(backlog_of(policy, start), (double)time) * share);
}

/* Returns how long pack's fraction holds: not at all if it is a bad patch in better data. */
static double note_usual(struct comp_policy *policy, size_t len)
{
	double change = policy->fraction[COMP_CODEC_PACK] - policy->usual_fraction;

	if (!policy->usual_fraction) {
		policy->usual_fraction = change;
		return SAMPLE_INTERVAL;
	}
	policy->usual_fraction += change * (double)len / ((double)len + COMP_HORIZON);
	return change > NEW_DATA_STEP ? 0 : SAMPLE_INTERVAL;
}

void comp_policy_note_fraction(struct comp_policy *policy, enum comp_codec_id codec, size_t len,
			       size_t coded_len, int64_t delay)
{
	double change = (double)coded_len / (double)len - policy->fraction[codec];
	double interval =
		MIN(MAX((double)delay / TRIAL_COST, TRIAL_INTERVAL_MIN), TRIAL_INTERVAL_MAX);
	/* Chunks of one kind of data scatter; a step this large is another kind. */
	bool is_news =
		policy->fraction[codec] == 1 || change > NEW_DATA_STEP || change < -NEW_DATA_STEP;

	policy->fraction[codec] += is_news ? change : change / 8;
	policy->fresh_for[codec] = codec == COMP_CODEC_PACK ? note_usual(policy, len) : interval;
}

/* The time that a plain byte of a long flow takes with one codec. */
struct flow {
	double cpu;   /* the sender's, when every chunk is coded */
	double coded; /* when every chunk is coded */
	double mixed; /* when as many are as the link's work leaves time for */
};

static struct flow flow_of(const struct comp_policy *policy, const struct comp_costs *costs,
			   enum comp_codec_id codec, double fraction)
{
	double link = link_pace(policy), saved = 1 - fraction;
	double encode = comp_encode_cost(costs, codec) / costs->threads +
			COMP_PACKET_COST / 2 / COMP_CHUNK_MAX;
	double raw = MAX(costs->send.pace * FULL_LINK_SURCHARGE,
			 costs->send_raw.pace * RAW_CHUNK_SURCHARGE);
	double spare = MAX(link - raw, 0);
	double share = MIN(spare / (encode + spare * saved), 1);
	double cpu = encode + costs->send.pace * fraction;

	return (struct flow){ cpu, MAX(cpu, link * fraction), link * (1 - share * saved) };
}

static bool is_fresh(const struct comp_policy *policy, enum comp_codec_id codec)
{
	return codec == COMP_CODEC_PACK || policy->fresh_for[codec] > 0;
}

/* Averages over different chunks scatter by more than strong's edge, so that is taken as given. */
static double fraction_of(const struct comp_policy *policy, enum comp_codec_id codec)
{
	double own = is_fresh(policy, codec) ? policy->fraction[codec] : 1;
	double packed = policy->fraction[COMP_CODEC_PACK];

	if (codec == COMP_CODEC_STRONG && packed < 1 - LEAST_GAIN)
		return MIN(own, packed * (1 - STRONG_EDGE));
	return own;
}

static struct flow present_flow(const struct comp_policy *policy, const struct comp_costs *costs,
				enum comp_codec_id codec)
{
	return flow_of(policy, costs, codec, fraction_of(policy, codec));
}

/* Whether raw data alone takes all of the sender's time, so that the link may be faster still. */
static bool is_cpu_bound(const struct comp_policy *policy, const struct comp_costs *costs)
{
	return link_pace(policy) < costs->send_raw.pace * FULL_LINK_SURCHARGE;
}

static bool beats_raw(const struct comp_policy *policy, const struct comp_costs *costs, double pace)
{
	bool is_comeback = costs->unused && is_cpu_bound(policy, costs);

	return pace < link_pace(policy) * (1 - (is_comeback ? COMEBACK_GAIN : LEAST_GAIN));
}

static bool flow_pays(const struct comp_policy *policy, const struct comp_costs *costs,
		      struct flow flow)
{
	return beats_raw(policy, costs, MIN(flow.coded, flow.mixed));
}

bool comp_policy_would_pay(const struct comp_policy *policy, const struct comp_costs *costs,
			   double fraction)
{
	return flow_pays(policy, costs, flow_of(policy, costs, COMP_CODEC_PACK, fraction));
}

bool comp_policy_pays(const struct comp_policy *policy, const struct comp_costs *costs)
{
	for (enum comp_codec_id id = 0; id < COMP_CODEC_COUNT; id++) {
		if (comp_encode_cost(costs, id) &&
		    flow_pays(policy, costs, present_flow(policy, costs, id)))
			return true;
	}
	return false;
}

/* Early probes come sooner than their cost allows, since the first figures are the worst. */
static bool is_probe_due(const struct comp_policy *policy, const struct comp_costs *costs)
{
	/* A probe outlasts many chunks, so the latest one does not say what it costs. */
	double fraction = policy->usual_fraction ? policy->usual_fraction : 1;
	struct flow flow = flow_of(policy, costs, COMP_CODEC_PACK, fraction);
	double lost = PROBE_BYTES * (link_pace(policy) - flow.coded);
	double affordable = lost / PROBE_COST / flow.coded * fraction;
	double interval = MAX(MIN(affordable, 3 * (double)policy->tested_at), PROBE_INTERVAL_MIN);

	/* No link is too fast for packing that saves more CPU than it costs. */
	if (policy->pinned || flow.cpu < costs->send.pace)
		return false;
	/* Packets that arrive far more slowly than they are made have measured the link already. */
	return flow.coded < flow.cpu * PROBE_SLACK_MAX &&
	       (double)policy->sent > (double)policy->tested_at + interval;
}

bool comp_policy_is_probing(struct comp_policy *policy, const struct comp_costs *costs)
{
	if (!policy->probe_left && is_probe_due(policy, costs)) {
		policy->probe_left = PROBE_BYTES;
		policy->tested_at = policy->sent + PROBE_BYTES;
	}
	return policy->probe_left;
}

void comp_policy_note_probe(struct comp_policy *policy, size_t len)
{
	policy->probe_left -= MIN(len, policy->probe_left);
}

/* Where the CPU is the limit, a sample holds up the link and can win little. */
bool comp_policy_wants_sample(const struct comp_policy *policy, const struct comp_costs *costs)
{
	double delay = is_cpu_bound(policy, costs) ? SAMPLE_DELAY : 0;

	return policy->fresh_for[COMP_CODEC_PACK] + delay <= 0 &&
	       comp_policy_would_pay(policy, costs, 0);
}

enum comp_codec_id comp_policy_trial(const struct comp_policy *policy,
				     const struct comp_costs *costs)
{
	for (enum comp_codec_id id = COMP_CODEC_PACK + 1; id < COMP_CODEC_COUNT; id++) {
		double cost = comp_encode_cost(costs, id);

		if (cost && policy->fresh_for[id] <= 0 && cost < link_pace(policy) * TRIAL_OPTIMISM)
			return id;
	}
	return COMP_CODEC_NONE;
}

/* What the packets of a transfer add to its time if its chunks of len are halved. */
static double cost_of_halving(size_t len, size_t size)
{
	double each = len / 2 < CHEAP_CHUNK_MIN ? COMP_PACKET_COST : COMP_PACKET_COST / 3;

	return each * (double)size / (double)len;
}

/*
 * The first chunk's encoding and the last one's decoding overlap nothing, so a transfer that finds
 * the link idle wants small chunks, until their packets cost as much as that saves. A backlog of
 * its own making hides nothing at its end.
 */
size_t comp_policy_chunk_len(const struct comp_policy *policy, const struct comp_costs *costs,
			     size_t done, size_t size, int64_t now)
{
	double encode = comp_encode_cost(costs, COMP_CODEC_PACK);
	double exposed = encode + comp_decode_cost(costs, COMP_CODEC_PACK);
	double earlier = backlog_of(policy, now) - (double)done * link_pace(policy);
	size_t len = COMP_CHUNK_MAX;

	if (size > len && earlier < encode * (double)len) {
		while (len > CHUNK_MIN && exposed * (double)len / 2 > cost_of_halving(len, size))
			len /= 2;
	}
	return len;
}

/* The codec for every chunk of a flow, if raw ones between them would add too little. */
static enum comp_codec_id steady_codec(const struct comp_policy *policy,
				       const struct comp_costs *costs)
{
	enum comp_codec_id cheapest = COMP_CODEC_PACK;
	struct flow flow = present_flow(policy, costs, cheapest);

	if (comp_encode_cost(costs, COMP_CODEC_LZ4) &&
	    present_flow(policy, costs, COMP_CODEC_LZ4).cpu < flow.cpu) {
		cheapest = COMP_CODEC_LZ4;
		flow = present_flow(policy, costs, cheapest);
	}
	if (beats_raw(policy, costs, flow.coded) && flow.coded < flow.mixed * MIXING_MARGIN)
		return cheapest;
	return COMP_CODEC_NONE;
}

static bool has_slack(const struct comp_policy *policy, const struct comp_costs *costs,
		      enum comp_codec_id codec)
{
	return link_pace(policy) * fraction_of(policy, codec) >
	       present_flow(policy, costs, codec).cpu * SLACK_MARGIN;
}

static bool may_step(const struct comp_policy *policy, const struct comp_costs *costs,
		     enum comp_codec_id from, enum comp_codec_id to)
{
	if (!comp_encode_cost(costs, to) ||
	    !flow_pays(policy, costs, present_flow(policy, costs, to)))
		return false;
	return from == COMP_CODEC_NONE || has_slack(policy, costs, from);
}

/* The codec that next saves the most bytes for its extra time, or `from` if none is worth it. */
static enum comp_codec_id step_up(const struct comp_policy *policy, const struct comp_costs *costs,
				  enum comp_codec_id from)
{
	enum comp_codec_id best = from;
	double best_yield = 0;

	for (enum comp_codec_id id = 0; id < COMP_CODEC_COUNT; id++) {
		double saved = fraction_of(policy, from) - fraction_of(policy, id);
		double extra = comp_encode_cost(costs, id) - comp_encode_cost(costs, from);
		double yield = saved / MAX(extra, 1e-3);

		if (saved > 0.02 * fraction_of(policy, from) && yield > best_yield &&
		    may_step(policy, costs, from, id)) {
			best = id;
			best_yield = yield;
		}
	}
	return best;
}

/* How long a plain byte takes to arrive, if the link's backlog hides `cover` of its encoding. */
static double latency_of(const struct comp_policy *policy, const struct comp_costs *costs,
			 enum comp_codec_id codec, double cover)
{
	return MAX(comp_encode_cost(costs, codec) - cover, 0) +
	       fraction_of(policy, codec) * link_pace(policy) + comp_decode_cost(costs, codec);
}

enum comp_codec_id comp_policy_codec(const struct comp_policy *policy,
				     const struct comp_costs *costs, size_t len, size_t size,
				     int64_t now)
{
	double cover = backlog_of(policy, now) / (double)len;
	bool flowing = size > COMP_CHUNK_MAX ||
		       (double)(now - policy->dry_at) < link_pace(policy) * (double)len / 2;
	enum comp_codec_id codec = flowing ? steady_codec(policy, costs) : COMP_CODEC_NONE, next;

	while ((next = step_up(policy, costs, codec)) != codec) {
		/* A slower codec must leave enough behind for the quicker one to carry on. */
		double needed = comp_encode_cost(costs, next) + 2 * comp_encode_cost(costs, codec);

		if (cover < needed && latency_of(policy, costs, next, cover) >=
					      latency_of(policy, costs, codec, cover))
			break;
		codec = next;
	}
	return codec;
}
