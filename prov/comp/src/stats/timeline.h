/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Bytes sent over time, in a bounded number of slots. A slot lasts a power of two of milliseconds
 * and starts at a multiple of that since 1970, so those of any two processes add up exactly.
 */
#ifndef COMP_TIMELINE_H
#define COMP_TIMELINE_H

#include <stdint.h>

#include "stats/record.h"

#define COMP_SLOTS 64

struct comp_bytes {
	uint64_t plain, coded;
};

/* All zero at first. */
struct comp_timeline {
	unsigned int shift; /* a slot lasts 2^shift ms */
	uint64_t first;	    /* the start of slots[0], in slots since 1970 */
	uint64_t plain;	    /* in all slots */
	struct comp_bytes slots[COMP_SLOTS];
};

/* Adds to the present slot. */
void comp_timeline_add(struct comp_timeline *timeline, struct comp_bytes bytes);
/* A record's "timeline". NULL when out of memory. */
json_t *comp_timeline_describe(const struct comp_timeline *timeline);

/* The start of the slot with this key, in ms since 1970, or -1 if it is no such key. */
int64_t comp_timeline_start_of(const char *key);
/* Merges the slots of a sum of timelines until they fit again. Returns their length in ms. */
int64_t comp_timeline_fold(json_t *timeline);

#endif /* COMP_TIMELINE_H */
