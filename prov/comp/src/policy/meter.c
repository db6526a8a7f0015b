/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures at the receiver how long each byte of a peer's keeps it waiting. */
#include "policy/meter.h"

#include <sys/param.h>

#include "policy/constants.h"

/* How much longer than the least delay the packet took. Negative if it was quicker. */
static int64_t extra_delay(const struct comp_meter *meter, int64_t at, uint32_t timestamp)
{
	return (int64_t)(int32_t)(comp_timestamp(at) - timestamp - meter->least_delay) *
	       COMP_TICK_NS;
}

void comp_meter_mark(struct comp_meter *meter, struct comp_arrival arrival, uint32_t timestamp)
{
	int64_t change = extra_delay(meter, arrival.at, timestamp);
	double drift = CLOCK_DRIFT * (double)(arrival.at - meter->least_delay_at);

	/* A longer delay is a queue, except for the little that the clocks may have drifted. */
	if (meter->least_delay_at)
		change = MIN(change, (int64_t)drift);
	meter->least_delay += (uint32_t)(change / COMP_TICK_NS);
	if (change / COMP_TICK_NS || !meter->least_delay_at)
		meter->least_delay_at = arrival.at;
	meter->calibrated |= (double)arrival.doubt < PROMPT;
}

static bool is_slight(int64_t part, int64_t time)
{
	return (double)part < MAX(PROMPT, (double)time / 4);
}

/*
 * A packet that the receiver was polling for shows the link. A raw one that it was too busy to wait
 * for shows what raw data costs it, unless the application kept it busy.
 */
static int64_t wait_for(const struct comp_meter *meter, struct comp_arrival arrival, int64_t time,
			bool queued, bool coded)
{
	int64_t away = arrival.away - meter->last.away,
		coding = arrival.coding - meter->last.coding;

	if (is_slight(arrival.doubt, time) &&
	    (queued ? is_slight(meter->last.doubt, time) : meter->calibrated))
		return time;
	if (!coded && queued && away < time / 4)
		return MAX(time - away - coding, 1);
	return COMP_UNKNOWN;
}

void comp_meter_packet(struct comp_meter *meter, struct comp_arrival arrival, uint32_t timestamp,
		       size_t len, bool coded)
{
	int64_t delay = extra_delay(meter, arrival.at, timestamp);
	int64_t queued = MAX(meter->last.at - (arrival.at - delay), 0), wait;

	if (delay < 0)
		comp_meter_mark(meter,
				(struct comp_arrival){ .at = arrival.at, .doubt = COMP_UNKNOWN },
				timestamp);
	wait = wait_for(meter, arrival, MAX(delay - queued, 1), queued, coded);
	if (wait != COMP_UNKNOWN)
		comp_average_add(&meter->all, (double)len, (double)wait);
	/* A coded packet that met no queue may have found the link rested, as a burst does. */
	if (wait != COMP_UNKNOWN && (!coded || queued >= wait))
		comp_average_add(&meter->tested, (double)len, (double)wait);
	else
		comp_average_age(&meter->tested, (double)len);
	meter->last = arrival;
	meter->received += len;
}

double comp_meter_pace(const struct comp_meter *meter)
{
	if (meter->tested.weight >= TRY_LEN)
		return meter->tested.pace;
	return meter->all.weight >= TRY_LEN ? meter->all.pace : 0;
}

bool comp_meter_is_tested(const struct comp_meter *meter)
{
	return meter->tested.weight > 2 * TRY_LEN;
}
