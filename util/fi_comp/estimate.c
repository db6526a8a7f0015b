/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a link would gain. The rule is that of docs/policy.md: each chunk goes raw or through one of
 * auto's codecs, whichever is soonest, and takes as long as the busier of the link and the core.
 */
#include <math.h>

#include "bench.h"

enum pattern {
	STREAM,	  /* one way, and message after message: the best case */
	EXCHANGE, /* both ways at once, and one message at a time: the worst */
};

static double time_of(const struct link *link, enum pattern pattern, const struct cost *cost,
		      uint64_t size)
{
	double wire = (double)cost->coded_len * 8 * link->ranks / link->speed;
	double transport = (double)cost->coded_len * link->cpu;
	double coding = cost->encoding + cost->decoding;

	if (pattern == STREAM)
		return fmax(wire, fmax(cost->encoding, cost->decoding) + transport);
	/* A message's first encoding and last decoding overlap nothing. */
	return fmax(wire + coding * fmin(COMP_CHUNK_MAX / (double)size, 1), coding + 2 * transport);
}

static double speedup(const struct link *link, enum pattern pattern, const struct sample *sample,
		      struct cost *const *costs)
{
	static const enum comp_codec_id choices[] = { COMP_CODEC_PACK, COMP_CODEC_LZ4,
						      COMP_CODEC_STRONG };
	double before = time_of(link, pattern, &(struct cost){ .coded_len = sample->small }, 1);
	double after = before;

	for (size_t i = 0; i < sample->count; i++) {
		const struct piece *piece = &sample->pieces[i];
		double raw = time_of(link, pattern, &(struct cost){ .coded_len = piece->len }, 1);
		double best = raw;

		for (size_t j = 0; j < ARRAY_SIZE(choices) && piece->size > COMP_EAGER_MAX; j++)
			best = fmin(best,
				    time_of(link, pattern, &costs[choices[j]][i], piece->size));
		before += raw;
		after += best * LEAST_GAIN < raw ? best : raw;
	}
	return before / after;
}

static const char *obstacle(const struct sample *sample, struct cost *const *costs)
{
	/* So slow that coding is free. */
	const struct link slow = { .speed = 1, .ranks = 1 };

	if (sample->small > sample->len || sample->len <= COMP_EAGER_MAX)
		return "small";
	return speedup(&slow, STREAM, sample, costs) < LEAST_GAIN ? "incompressible"
								  : "link_too_fast";
}

json_t *estimate(const struct link *link, const struct sample *sample, struct cost *const *costs)
{
	double stream = speedup(link, STREAM, sample, costs);
	double exchange = speedup(link, EXCHANGE, sample, costs);
	bool may_gain = fmax(stream, exchange) >= LEAST_GAIN;
	const char *verdict = fmin(stream, exchange) >= LEAST_GAIN ? "should help" : "may help";

	return must(json_pack("{sf sI ss sf sf ss ss*}", "link_bits_per_second", link->speed,
			      "ranks_per_link", (json_int_t)link->ranks, "over", link->lower,
			      "stream_speedup", stream, "exchange_speedup", exchange, "verdict",
			      may_gain ? verdict : "no gain", "reason",
			      may_gain ? NULL : obstacle(sample, costs)));
}
