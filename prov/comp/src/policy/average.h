/* SPDX-License-Identifier: BSD-2-Clause */
/* A running average of the time that a byte takes, weighted by bytes. */
#ifndef COMP_AVERAGE_H
#define COMP_AVERAGE_H

#include <sys/param.h>

#define COMP_KIB 1024.0
#define COMP_MIB (1024 * COMP_KIB)
#define COMP_HORIZON (4 * COMP_MIB)

struct comp_average {
	double pace;   /* nanoseconds a byte */
	double weight; /* bytes, up to COMP_HORIZON */
};

static inline void comp_average_add(struct comp_average *average, double bytes, double time)
{
	double pace = time / bytes;

	/* One very slow sample is more often a page fault or a lost time slice than news. */
	if (average->weight)
		pace = MIN(pace, 3 * average->pace);
	average->pace += (pace - average->pace) * bytes / (average->weight + bytes);
	average->weight = MIN(average->weight + bytes, COMP_HORIZON);
}

#endif /* COMP_AVERAGE_H */
