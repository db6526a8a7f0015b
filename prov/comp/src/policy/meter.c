/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures a link from its receiving end. */
#include "policy/meter.h"

#include <sys/param.h>

/* Two crystals differ by at most this share. */
#define DRIFT 200e-6
/* The sums fade over this many bytes, and count once they hold the second number. */
#define HORIZON_BYTES (4.0 * 1024 * 1024)
#define ENOUGH_BYTES (48.0 * 1024)
#define HINT_WEIGHT (1.0 / 16)
#define HINT_GAIN 1.1
#define BEHIND_BYTES (3 * 1024 * 1024)

/* How much longer than the least delay the packet took. Negative if it was quicker. */
static int64_t extra_delay(const struct comp_meter *meter, int64_t at, uint32_t timestamp)
{
	return (int64_t)(int32_t)(comp_timestamp(at) - timestamp - meter->least_delay) *
	       COMP_TICK_NS;
}

void comp_meter_mark(struct comp_meter *meter, struct comp_arrival arrival, uint32_t timestamp)
{
	int64_t change = extra_delay(meter, arrival.at, timestamp);

	/* A longer delay is a queue, except for the little that the clocks may have drifted. */
	if (meter->least_delay_at)
		change = MIN(change,
			     (int64_t)(DRIFT * (double)(arrival.at - meter->least_delay_at)));
	meter->least_delay += (uint32_t)(change / COMP_TICK_NS);
	if (change / COMP_TICK_NS || !meter->least_delay_at)
		meter->least_delay_at = arrival.at;
	meter->calibrated |= comp_arrival_is_prompt(arrival);
}

static void add_sample(struct comp_meter *meter, double bytes, double time)
{
	double keep = HORIZON_BYTES / (HORIZON_BYTES + bytes);

	meter->bytes = meter->bytes * keep + bytes;
	meter->time = meter->time * keep + time;
}

/*
 * A coded packet that met no queue shows how fast it was made and taken, not what the link can do.
 * It may only nudge the estimate up, until raw data tests the link again.
 */
static void add_hint(struct comp_meter *meter, double bytes, double time)
{
	double speed = comp_meter_speed(meter);

	if (speed)
		add_sample(meter, bytes * HINT_WEIGHT,
			   MIN(time, bytes / speed / HINT_GAIN) * HINT_WEIGHT);
}

static bool is_timely(struct comp_arrival arrival, int64_t time)
{
	return arrival.doubt < MAX(COMP_PROMPT_NS, time / 4);
}

static void count(struct comp_meter *meter, struct comp_arrival arrival, int64_t earliest,
		  bool earliest_known, size_t len, bool coded)
{
	int64_t queued = meter->last.at - earliest, time = arrival.at - earliest - MAX(queued, 0);
	bool timely = is_timely(arrival, time);

	if (timely && (queued > 0 ? is_timely(meter->last, time) : earliest_known))
		(coded && queued < time ? add_hint : add_sample)(meter, (double)len, (double)time);
	meter->last = arrival;
	meter->received += len;
	meter->unwaited = timely ? 0 : meter->unwaited + len;
}

void comp_meter_packet(struct comp_meter *meter, struct comp_arrival arrival, uint32_t timestamp,
		       size_t len, bool coded)
{
	int64_t delay = extra_delay(meter, arrival.at, timestamp);

	if (delay < 0)
		comp_meter_mark(meter, (struct comp_arrival){ arrival.at, COMP_UNKNOWN },
				timestamp);
	count(meter, arrival, arrival.at - MAX(delay, 0), meter->calibrated, len, coded);
}

void comp_meter_stretch(struct comp_meter *meter, struct comp_arrival arrival, int64_t asked_at,
			size_t len)
{
	count(meter, arrival, asked_at, true, len, false);
}

double comp_meter_speed(const struct comp_meter *meter)
{
	return meter->bytes < ENOUGH_BYTES ? 0 : meter->bytes / MAX(meter->time, 1);
}

bool comp_meter_is_behind(const struct comp_meter *meter)
{
	return meter->unwaited > BEHIND_BYTES;
}
