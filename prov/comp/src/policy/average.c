/* SPDX-License-Identifier: BSD-2-Clause */
/* A running average of the time that a byte takes, weighted by bytes. */
#include "policy/average.h"

#include <stddef.h>
#include <sys/param.h>

#include "policy/constants.h"

void comp_average_add(struct comp_average *average, double bytes, double time)
{
	double pace = MAX(time, 1) / bytes, most = average->pace * (1.5 + average->slow_run);

	/* One slow sample is more often a page fault or a lost time slice; a run is news. */
	if (average->weight && pace > most) {
		pace = most;
		average->slow_run++;
	} else {
		average->slow_run = 0;
	}
	average->pace += (pace - average->pace) * bytes / (average->weight + bytes);
	average->weight = MIN(average->weight + bytes, HORIZON);
}

void comp_average_age(struct comp_average *average, double bytes)
{
	if (average->weight > TRY_LEN)
		average->weight = MAX(average->weight - bytes / 2, TRY_LEN);
}
