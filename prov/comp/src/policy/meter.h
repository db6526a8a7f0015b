/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Measures a link from its receiving end. Times are nanoseconds, and the caller supplies them.
 *
 * A packet occupies the link from when it was sent, or when the one before it arrived, until it
 * arrives itself. So the result is the link's speed, however slowly the sender feeds it.
 */
#ifndef COMP_METER_H
#define COMP_METER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "policy/average.h"

struct comp_arrival {
	int64_t at;
	int64_t doubt; /* how much earlier it may really have come; unknown if nobody waited */
};

#define COMP_UNKNOWN INT64_MAX
#define COMP_PROMPT_NS 50000

static inline bool comp_arrival_is_prompt(struct comp_arrival arrival)
{
	return arrival.doubt < COMP_PROMPT_NS;
}

/* The packets since the last arrival whose time is known. */
struct comp_run {
	int64_t since;
	size_t len;
	unsigned int room; /* 0 if they are too many, or one had not been sent by then */
};

struct comp_meter {
	/* An empty packet's delay plus the offset between the two clocks, as a timestamp does. */
	uint32_t least_delay;
	int64_t least_delay_at; /* 0 until a packet has come */
	bool calibrated;
	struct comp_arrival last;
	struct comp_run run;

	struct comp_average all, tested; /* tested: of the packets that only the link held up */
	double saved;			 /* of recent pauses, which a shaper may yet spend */
	double speed;			 /* bytes a nanosecond, or 0 if too little has been seen */
	uint64_t received;
	size_t unwaited; /* bytes since the receiver last had to wait for any */
};

/* The form in which a time travels. It wraps, so only differences mean anything. */
#define COMP_TICK_NS 64

static inline uint32_t comp_timestamp(int64_t now)
{
	return (uint32_t)(now / COMP_TICK_NS);
}

/* A packet that is too small to take any time on the link. */
void comp_meter_mark(struct comp_meter *meter, struct comp_arrival arrival, uint32_t timestamp);
void comp_meter_packet(struct comp_meter *meter, struct comp_arrival arrival, uint32_t timestamp,
		       size_t len, bool coded);

/* If not, the link may be faster than its speed says, and only raw data would show it. */
bool comp_meter_is_tested(const struct comp_meter *meter);
/* Whether the receiver, and not the link, is what holds the data up. */
bool comp_meter_is_behind(const struct comp_meter *meter);

#endif /* COMP_METER_H */
