/* SPDX-License-Identifier: BSD-2-Clause */
/* What this process pays for each codec and for the link. */
#include "policy/costs.h"

#include "base/hot.h"

#define GUESS_WEIGHT (256 * COMP_KIB)
#define FADE_BYTES (128 * COMP_MIB)
/* Each retry costs a cold chunk, so they come more rarely for as long as they fail. */
#define UNUSED_MAX (1024 * COMP_MIB)
#define UNUSED_FORGIVEN 16
#define DOUBT_BYTES (16 * COMP_MIB)
#define PACK_COST_MIN 0.08
/* Of raw data's cost. A retry is too short to renew this figure, which would fade to nothing. */
#define SEND_SHARE_MIN 0.8
#define SAMPLE_BYTES (1024UL * 1024)

/* First guesses, soon replaced by measurements. Only pack has a kernel that outruns a link. */
void comp_costs_init(struct comp_costs *costs, bool on_device)
{
	static const struct comp_costs host = {
		.encode = { [COMP_CODEC_PACK] = { .pace = 0.2, .weight = GUESS_WEIGHT },
			    [COMP_CODEC_LZ4] = { .pace = 1.2, .weight = GUESS_WEIGHT / 16 },
			    [COMP_CODEC_STRONG] = { .pace = 2, .weight = GUESS_WEIGHT / 16 } },
		.decode_share = { [COMP_CODEC_PACK] = 0.8,
				  [COMP_CODEC_LZ4] = 0.25,
				  [COMP_CODEC_STRONG] = 0.5 },
	};
	static const struct comp_costs device = {
		.encode = { [COMP_CODEC_PACK] = { .pace = COMP_KERNEL_COST,
						  .weight = GUESS_WEIGHT } },
		.decode_share = { [COMP_CODEC_PACK] = 1 },
	};

	*costs = on_device ? device : host;
	costs->threads = 1;
}

void comp_costs_note_encode(struct comp_costs *costs, enum comp_codec_id codec, size_t len,
			    int64_t time)
{
	struct comp_average *cost = &costs->encode[codec];

	if (!cost->pace)
		return;
	/* The other codecs' speed depends on the data, and they may run only in short trials. */
	if (codec != COMP_CODEC_PACK)
		cost->weight = MIN(cost->weight, 2 * (double)len);
	else
		costs->unused = MAX(costs->unused - UNUSED_FORGIVEN * (double)len, 0);
	comp_average_add(cost, (double)len, (double)MAX(time, 1));
}

void comp_costs_note_send(struct comp_costs *costs, size_t len, int64_t time)
{
	comp_average_add(&costs->send, (double)len, (double)MAX(time, 1));
}

void comp_costs_note_send_raw(struct comp_costs *costs, size_t len, int64_t time)
{
	comp_average_add(&costs->send_raw, (double)len, (double)MAX(time, 1));
	/* Otherwise one bad figure could rule out the very chunks that would correct it. */
	costs->send.pace = MIN(costs->send.pace, costs->send_raw.pace);
}

COMP_APART void comp_costs_note_work(struct comp_costs *costs, enum comp_work_kind kind, size_t len,
				     int64_t time)
{
	struct comp_work *work = &costs->work[kind];

	work->bytes += len;
	work->time += time;
	if (work->bytes < SAMPLE_BYTES)
		return;
	if (kind == COMP_WORK_RAW)
		comp_costs_note_send_raw(costs, work->bytes, work->time);
	else
		comp_costs_note_send(costs, work->bytes, work->time);
	*work = (struct comp_work){ 0 };
}

/* Costs are measured only in use, so those that rule pack out must fade, or they would for ever. */
void comp_costs_note_unused(struct comp_costs *costs, size_t len)
{
	double span = MAX(costs->unused, FADE_BYTES), keep = span / (span + (double)len);
	struct comp_average *pack = &costs->encode[COMP_CODEC_PACK];

	costs->unused = MIN(costs->unused + (double)len, UNUSED_MAX);
	if (pack->pace * keep > PACK_COST_MIN) {
		pack->pace *= keep;
		if (costs->send.pace > costs->send_raw.pace * SEND_SHARE_MIN)
			costs->send.pace *= keep;
	}
	/* A faded figure is only a guess, which a chunk or two should be enough to overturn. */
	if (pack->weight > GUESS_WEIGHT)
		pack->weight *= DOUBT_BYTES / (DOUBT_BYTES + (double)len);
}
