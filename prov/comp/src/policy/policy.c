/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses how each chunk to one peer travels. docs/policy.md gives the reasoning. */
#include "policy/policy.h"

#include "policy/constants.h"

#define DEVICE_KIND COMP_KINDS

static const enum comp_codec_id codecs[COMP_LEVELS] = { COMP_CODEC_NONE, COMP_CODEC_PACK,
							COMP_CODEC_LZ4, COMP_CODEC_STRONG };

/* One way to send the next bytes. */
struct option {
	enum comp_level level;
	double fraction, encode;
	size_t len;  /* of a chunk */
	double wait; /* until the transfer is in place */
};

/* What one decision works from. */
struct scene {
	const struct comp_policy *policy;
	const struct comp_habits *habits;
	const struct comp_question *question;
	double backlog; /* the time for which the link still has work */
	float sampled;
	bool hopeless; /* no ratio would pay for the fastest codec */
	/* Of the faster way to run pack on device memory; 0 for the host's. */
	struct comp_kernel_cost device;
	bool by_cpu;
};

void comp_policy_init(struct comp_policy *policy, double pace, bool pinned)
{
	*policy = (struct comp_policy){ .link = pace ? pace : FIRST_LINK_PACE,
					.pinned = pinned,
					.back_off = 1 };
}

void comp_policy_note_sent(struct comp_policy *policy, size_t wire_len, int64_t now)
{
	policy->sent += wire_len;
	policy->dry_at = MAX(policy->dry_at, now) + (int64_t)((double)wire_len * policy->link);
}

/* Dead reckoning drifts, so it is held to what can still be in flight. */
void comp_policy_note_report(struct comp_policy *policy, const struct comp_report *report,
			     int64_t now)
{
	if (report->pace && !policy->pinned)
		policy->link = report->pace;
	policy->tested = report->tested;
	policy->dry_at =
		MIN(policy->dry_at, now + (int64_t)((double)report->in_flight * policy->link));
}

static size_t kind_of(float sampled, bool on_device)
{
	return on_device ? DEVICE_KIND : MIN((size_t)(sampled * COMP_KINDS), COMP_KINDS - 1);
}

/*
 * The first chunk's encoding and the last one's decoding overlap nothing, so a lone transfer wants
 * short chunks at its ends, until their packets cost as much as that saves.
 */
static size_t chunk_len(const struct scene *scene, double encode, double backlog)
{
	const struct comp_question *question = scene->question;
	double coding = encode * (1 + DECODE_SHARE);
	size_t len = COMP_CHUNK_MAX;

	if (question->chunk_len)
		return MIN(question->left, question->chunk_len);
	while (question->alone && len > CHUNK_MIN &&
	       (encode * (double)len > backlog || 2 * len > question->left) &&
	       coding * (double)len / 2 > PACKET_TIME * (double)question->size / (double)len)
		len /= 2;
	return MIN(question->left, len);
}

/* The transfer takes as long as the busier of the link and the CPU, and its ends. */
static double wait_with(const struct scene *scene, const struct option *option)
{
	const struct comp_habits *habits = scene->habits;
	double left = (double)scene->question->left, len = (double)option->len;
	double last = scene->question->alone ? (double)chunk_len(scene, option->encode, 0) * left /
						       (double)scene->question->size
					     : 0;
	double wire = scene->policy->link * option->fraction,
	       decode = option->encode * DECODE_SHARE;
	double transport = MIN(habits->transport.pace * (1 + habits->duplex), scene->policy->link);
	double cpu = (option->encode + habits->duplex * decode) / habits->threads +
		     transport * option->fraction;
	/* Each end launches once for a whole transfer, and its chunks share that. */
	double launch = option->level == COMP_RAW
				? 0
				: scene->device.launch * left / (double)scene->question->size;
	double first = launch + option->encode * len;
	double tail = decode * last + (scene->question->alone ? launch : 0);

	/* Link time that the application spends computing is free, but a codec's never is. */
	if (scene->question->data && comp_habits_overlap(habits))
		return (MAX(wire - habits->hidden, 0) + 2 * (option->encode + decode)) * left;
	return MAX(MAX(scene->backlog, first) + wire * left + tail,
		   cpu * left + (1 - habits->duplex) * tail) +
	       CPU_WEIGHT * option->encode * left;
}

static struct option weigh(const struct scene *scene, enum comp_level level, double fraction,
			   double encode)
{
	struct option option = { level, MIN(fraction, 1), encode,
				 chunk_len(scene, encode, scene->backlog), 0 };

	option.wait = wait_with(scene, &option);
	return option;
}

static double pack_pace(const struct scene *scene)
{
	return scene->question->data ? scene->habits->pack.pace : scene->device.pace;
}

/* The CPU's way has a copy at this end, and still a launch at the other. */
static void choose_executor(struct scene *scene)
{
	const struct comp_kernel_cost *kernel = &scene->habits->kernel;
	struct comp_kernel_cost cpu = { MIN(kernel->launch, FIRST_LAUNCH),
					scene->habits->pack.pace };
	double size = (double)scene->question->size;

	scene->by_cpu = scene->question->no_kernel ||
			cpu.launch + cpu.pace * size < kernel->launch + kernel->pace * size;
	scene->device = scene->by_cpu ? cpu : *kernel;
}

static double slow_pace(const struct comp_result *result)
{
	return result->pace ? result->pace : FIRST_SLOW_PACE;
}

/*
 * A level that has not run on this kind of data is guessed at. strong entropy-codes what pack
 * leaves, so it is taken to be a little better, even where figures from different chunks say
 * otherwise.
 */
static struct option option_for(const struct scene *scene, enum comp_level level)
{
	bool on_device = !scene->question->data;
	const struct comp_result *results =
		scene->policy->results[kind_of(scene->sampled, on_device)];
	double packed = on_device ? 0 : scene->sampled, fraction = results[level].fraction;

	if (results[COMP_PACK].fraction)
		packed = results[COMP_PACK].fraction;
	if (level == COMP_PACK)
		return weigh(scene, level, packed, pack_pace(scene));
	if (!fraction)
		fraction = level == COMP_STRONG ? packed * FIRST_GAIN : 1;
	if (level == COMP_STRONG && fraction < 1 - LEAST_GAIN)
		fraction = MIN(fraction, packed * (1 - LEAST_GAIN));
	return weigh(scene, level, fraction, slow_pace(&results[level]));
}

static bool beats(const struct scene *scene, const struct option *option, const struct option *raw)
{
	return option->wait <
	       raw->wait - LEAST_GAIN * scene->policy->link * (double)scene->question->left;
}

static struct option best_option(const struct scene *scene, const struct option *raw)
{
	enum comp_level top = scene->question->data ? COMP_STRONG : COMP_PACK;
	struct option best = *raw;

	for (enum comp_level level = COMP_PACK; level <= top; level++) {
		struct option option = option_for(scene, level);

		if (option.wait < best.wait && beats(scene, &option, raw))
			best = option;
	}
	return best;
}

static void take_sample(struct scene *scene)
{
	size_t len = MIN(scene->question->run, COMP_CHUNK_MAX);

	scene->sampled = 1;
	if (scene->question->data && len > COMP_EAGER_MAX)
		scene->sampled =
			(float)MAX(comp_pack_estimate(scene->question->data, len), 1) / (float)len;
}

/* pack is tried on a real chunk: a short trial, with cold code and tables, is half as fast. */
static size_t pack_try_len(const struct comp_question *question)
{
	return MIN(question->left, question->chunk_len ? question->chunk_len : COMP_CHUNK_MAX);
}

static double price_of_trying_pack(const struct scene *scene, const struct option *best)
{
	const struct comp_question *question = scene->question;
	struct option pack = scene->sampled ? option_for(scene, COMP_PACK)
					    : weigh(scene, COMP_PACK, 1, pack_pace(scene));

	if (question->left <= COMP_EAGER_MAX || !best->wait ||
	    (best->level == COMP_RAW && scene->policy->last_reason == COMP_RAW_INCOMPRESSIBLE))
		return 0;
	return PACKET_TIME + MAX(pack.wait - best->wait, 0) * (double)pack_try_len(question) /
				     (double)question->left;
}

/* The device may have been busy when it was measured, but what could never pay is not launched. */
static double price_of_trying_device(const struct scene *scene, const struct option *best)
{
	const struct comp_kernel_cost *kernel = &scene->habits->kernel;
	struct scene hoped = *scene;
	struct option raw = weigh(scene, COMP_RAW, 1, 0), ideal;

	if (best->level == COMP_PACK && (!scene->by_cpu || scene->question->no_kernel))
		return 0;
	hoped.device.launch = MIN(kernel->launch, FIRST_LAUNCH);
	ideal = weigh(&hoped, COMP_PACK, 0, MIN(kernel->pace, FIRST_GPU_PACE));
	return beats(scene, &ideal, &raw)
		       ? 2 * kernel->launch + kernel->pace * (double)pack_try_len(scene->question)
		       : 0;
}

/* The time that trying a level would lose, or 0 if it could teach nothing. */
static double price_of_trying(const struct scene *scene, const struct option *best,
			      enum comp_level level)
{
	const struct comp_question *question = scene->question;
	double link = scene->policy->link;

	if (!question->data && level != COMP_RAW)
		return level == COMP_PACK ? price_of_trying_device(scene, best) : 0;
	if (level == best->level)
		return 0;
	if (level == COMP_RAW)
		return scene->policy->tested || scene->policy->pinned
			       ? 0
			       : link * (1 - best->fraction) * (double)MIN(question->size, RAW_RUN);
	if (level == COMP_PACK)
		return price_of_trying_pack(scene, best);
	if (question->run <= COMP_EAGER_MAX || scene->hopeless || FIRST_SLOW_PACE > 4 * link)
		return 0;
	return PACKET_TIME + FIRST_SLOW_PACE * (double)MIN(question->run, TRY_LEN);
}

/* The other levels take turns. Returns one that can be afforded now, or COMP_LEVELS. */
static enum comp_level level_to_try(struct comp_policy *policy, const struct scene *scene,
				    const struct option *best)
{
	for (int i = 0; i < COMP_LEVELS; i++) {
		enum comp_level level = policy->next_try;
		double price = price_of_trying(scene, best, level);
		bool too_late = level == COMP_RAW &&
				scene->question->left < MIN(scene->question->size, RAW_RUN);

		if (price && (price > policy->savings || too_late))
			return COMP_LEVELS;
		policy->next_try = (level + 1) % COMP_LEVELS;
		if (price) {
			policy->savings = 0;
			if (best->level == COMP_RAW)
				policy->back_off = MIN(2 * policy->back_off, BACK_OFF_MAX);
			return level;
		}
	}
	return COMP_LEVELS;
}

static struct comp_decision try_level(struct scene *scene, enum comp_level level)
{
	const struct comp_question *question = scene->question;

	if (level == COMP_RAW)
		return (struct comp_decision){ .len = MIN(question->left, RAW_RUN),
					       .reason = COMP_RAW_PROBING };
	if (!scene->sampled)
		take_sample(scene);
	return (struct comp_decision){
		.codec = codecs[level],
		.len = level == COMP_PACK ? pack_try_len(question) : MIN(question->run, TRY_LEN),
		.trial = level != COMP_PACK,
		.sampled = scene->sampled,
		.by_cpu = question->no_kernel,
	};
}

/* One bad patch in better data costs only a chunk. */
static struct comp_decision go_raw(struct comp_policy *policy, const struct scene *scene)
{
	bool lasting = policy->last == COMP_RAW || scene->hopeless;

	if (scene->hopeless)
		policy->last_reason = COMP_RAW_LINK_TOO_FAST;
	else if (scene->sampled)
		policy->last_reason = option_for(scene, COMP_PACK).fraction > 1 - 2 * LEAST_GAIN
					      ? COMP_RAW_INCOMPRESSIBLE
					      : COMP_RAW_LINK_TOO_FAST;
	if (scene->sampled && lasting)
		policy->sample_pause = SAMPLE_PAUSE * policy->back_off;
	return (struct comp_decision){
		.len = MIN(scene->question->left, lasting ? RAW_RUN : COMP_CHUNK_MAX),
		.reason = policy->last_reason,
		.lasting = lasting,
	};
}

static void account(struct comp_policy *policy, struct comp_habits *habits, enum comp_level level,
		    size_t len)
{
	double time = policy->link * (double)len;

	policy->savings += time * TRY_SHARE / policy->back_off;
	policy->sample_pause -= time;
	policy->last = level;
	if (level != COMP_RAW) {
		policy->back_off = 1;
		return;
	}
	comp_average_age(&habits->pack, (double)len);
}

struct comp_decision comp_policy_choose(struct comp_policy *policy, struct comp_habits *habits,
					const struct comp_question *question)
{
	struct scene scene = { .policy = policy,
			       .habits = habits,
			       .question = question,
			       .backlog = (double)MAX(policy->dry_at - question->now, 0) };
	struct option raw = weigh(&scene, COMP_RAW, 1, 0), best = raw, ideal;
	struct comp_decision decision;
	enum comp_level level;

	if (!question->data)
		choose_executor(&scene);
	/* Data is not even looked at where no ratio would pay. */
	ideal = weigh(&scene, COMP_PACK, 0, pack_pace(&scene));
	scene.hopeless = !beats(&scene, &ideal, &raw);
	if (!scene.hopeless && policy->sample_pause <= 0) {
		take_sample(&scene);
		best = best_option(&scene, &raw);
	}
	level = level_to_try(policy, &scene, &best);
	if (level != COMP_LEVELS)
		return try_level(&scene, level);
	if (best.level == COMP_RAW)
		decision = go_raw(policy, &scene);
	else
		decision = (struct comp_decision){ .codec = codecs[best.level],
						   .len = best.len,
						   .sampled = scene.sampled,
						   .by_cpu = scene.by_cpu };
	account(policy, habits, best.level, decision.len);
	return decision;
}

static void blend(float *figure, double news, double len)
{
	*figure =
		(float)(*figure ? *figure + (news - *figure) * len / (len + COMP_CHUNK_MAX) : news);
}

/* grid runs where the policy chose pack. A codec that it did not choose comes with no sample. */
void comp_policy_observe(struct comp_policy *policy, struct comp_habits *habits,
			 const struct comp_outcome *outcome)
{
	double len = (double)outcome->len, pace = (double)outcome->time / len;
	enum comp_level level = COMP_STRONG;
	struct comp_result *result;

	if (!outcome->sampled || outcome->len <= COMP_EAGER_MAX)
		return;
	while (level > COMP_PACK && codecs[level] != outcome->codec)
		level--;
	result = &policy->results[kind_of(outcome->sampled, outcome->by != COMP_BY_CPU)][level];
	blend(&result->fraction, (double)outcome->coded_len / len, len);
	if (!outcome->time)
		return;
	if (outcome->by == COMP_BY_KERNEL)
		comp_habits_note_kernel(habits, outcome->len, outcome->batch_len, outcome->time);
	else if (level != COMP_PACK)
		blend(&result->pace, MIN(pace, 2 * slow_pace(result)), len);
	/* Giving up is quick, and says nothing of what compressing costs. */
	else if (outcome->coded_len < outcome->len)
		comp_average_add(&habits->pack, len, (double)outcome->time);
}
