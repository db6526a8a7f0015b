/* SPDX-License-Identifier: BSD-2-Clause */
/* The clock that comp measures with. */
#ifndef COMP_CLOCK_H
#define COMP_CLOCK_H

#include <stdint.h>
#include <time.h>

#define COMP_US 1000LL
#define COMP_MS (1000 * COMP_US)
#define COMP_SECOND (1000 * COMP_MS)

/* In nanoseconds. */
static inline int64_t comp_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * COMP_SECOND + now.tv_nsec;
}

#endif /* COMP_CLOCK_H */
