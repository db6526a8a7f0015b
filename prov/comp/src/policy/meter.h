/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Measures at the receiver how long each byte of a peer's keeps it waiting. Times are nanoseconds,
 * and the caller supplies them.
 *
 * The wait for a packet runs from when it was sent, or when the one before it arrived, until it
 * arrives itself. So it does not depend on how slowly the sender feeds the link, and on a link that
 * several ranks share it shows this one's part.
 */
#ifndef COMP_METER_H
#define COMP_METER_H

#include <stdbool.h>
#include <stddef.h>

#include "policy/average.h"

#define COMP_UNKNOWN INT64_MAX

struct comp_arrival {
	int64_t at;
	int64_t doubt; /* how much earlier it may really have come; unknown if nobody waited */
	/* The time that the receiver has so far spent in the application, and in codecs. */
	int64_t away, coding;
};

struct comp_meter {
	/* An empty packet's delay plus the offset between the two clocks, as a timestamp does. */
	uint32_t least_delay;
	int64_t least_delay_at; /* 0 until a packet has come */
	bool calibrated;
	struct comp_arrival last;
	struct comp_average all, tested; /* tested: of the packets that no codec had held up */
	uint64_t received;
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

/* The wait for a byte, or 0 if too little has been seen. */
double comp_meter_pace(const struct comp_meter *meter);
/* If not, the pace is old or rough, and only raw data would show the true one. */
bool comp_meter_is_tested(const struct comp_meter *meter);

#endif /* COMP_METER_H */
