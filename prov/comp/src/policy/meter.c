/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures a link from its receiving end. */
#include "policy/meter.h"

#include <sys/param.h>

/* Two crystals differ by at most this share. */
#define DRIFT 200e-6
/* An average counts once it has seen this much. */
#define ENOUGH_BYTES (48 * COMP_KIB)
/* What is left of the weight of an estimate that nothing has tested for long. */
#define UNTESTED_BYTES (512 * COMP_KIB)
/* A shaped link lets a lone packet pass faster than it can sustain. */
#define BURST_ALLOWANCE 1.6
/* A pause of more packets' time than this ends a flow. */
#define FLOW_PAUSE_MAX 2
#define SHAPER_BURST (256 * COMP_KIB)
/* A run of this many packets is as likely to show the receiver's speed as the link's. */
#define RUN_LIMIT 4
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

static double speed_of(const struct comp_meter *meter)
{
	if (meter->all.weight < ENOUGH_BYTES)
		return 0;
	if (meter->tested.weight < ENOUGH_BYTES)
		return 1 / meter->all.pace;
	return 1 / MIN(meter->tested.pace, meter->all.pace * BURST_ALLOWANCE);
}

/* A coded packet that met no queue shows how fast it was made, and not what the link can do. */
static void add_packet(struct comp_meter *meter, double bytes, double time, bool tests_link)
{
	struct comp_average *tested = &meter->tested;

	comp_average_add(&meter->all, bytes, time);
	if (tests_link)
		comp_average_add(tested, bytes, time);
	else if (tested->weight > UNTESTED_BYTES)
		tested->weight = MAX(tested->weight - bytes / 2, UNTESTED_BYTES);
	meter->speed = speed_of(meter);
}

static bool is_timely(struct comp_arrival arrival, int64_t time)
{
	return arrival.doubt < MAX(COMP_PROMPT_NS, time / 4);
}

/* The first packets find the receiver cold, so a few of them are no ground to doubt the rest. */
static bool is_settled(const struct comp_meter *meter)
{
	return meter->tested.weight >= UNTESTED_BYTES;
}

/*
 * A shaper saves up pauses and spends them on later packets. So within a flow, a packet shows a
 * faster link only if the pauses before it cannot explain its speed.
 */
static void add_shaped(struct comp_meter *meter, size_t len, double time, double pause,
		       bool tests_link)
{
	double expected = is_settled(meter) ? meter->tested.pace * (double)len : 0;
	double saved = MIN(meter->saved + pause, meter->tested.pace * SHAPER_BURST);
	double left = saved - MAX(expected - time, 0);

	/* A packet that took its full time found nothing saved. */
	meter->saved = tests_link && time >= expected ? 0 : MAX(left, 0);
	if (left >= 0 && pause <= expected * FLOW_PAUSE_MAX)
		time = MAX(time, expected);
	add_packet(meter, (double)len, time, tests_link);
}

/* Leaving out the packets that came too soon to be waited for would keep only the slow ones. */
static void extend_run(struct comp_run *run, int64_t earliest, size_t len)
{
	run->len += len;
	run->room = earliest < run->since && run->room ? run->room - 1 : 0;
}

static void count(struct comp_meter *meter, struct comp_arrival arrival, int64_t earliest,
		  size_t len, bool coded)
{
	int64_t queued = meter->last.at - earliest, time = arrival.at - earliest - MAX(queued, 0);
	bool timely = is_timely(arrival, time);
	bool tests_link = !coded || queued >= time;
	struct comp_run *run = &meter->run;

	extend_run(run, earliest, len);
	if (timely && (queued > 0 ? is_timely(meter->last, time) : meter->calibrated))
		add_shaped(meter, len, (double)MAX(time, 1), (double)MAX(-queued, 0), tests_link);
	else if (timely && run->room && is_settled(meter))
		add_shaped(meter, run->len, (double)MAX(arrival.at - run->since, 1), 0, tests_link);
	if (timely)
		*run = (struct comp_run){ .since = arrival.at, .room = RUN_LIMIT };
	meter->last = arrival;
	meter->received += len;
	meter->unwaited = arrival.doubt == COMP_UNKNOWN ? meter->unwaited + len : 0;
}

void comp_meter_packet(struct comp_meter *meter, struct comp_arrival arrival, uint32_t timestamp,
		       size_t len, bool coded)
{
	int64_t delay = extra_delay(meter, arrival.at, timestamp);

	if (delay < 0)
		comp_meter_mark(meter, (struct comp_arrival){ arrival.at, COMP_UNKNOWN },
				timestamp);
	count(meter, arrival, arrival.at - MAX(delay, 0), len, coded);
}

bool comp_meter_is_tested(const struct comp_meter *meter)
{
	return meter->tested.weight > COMP_HORIZON / 2;
}

bool comp_meter_is_behind(const struct comp_meter *meter)
{
	return meter->unwaited > BEHIND_BYTES;
}
