/* SPDX-License-Identifier: BSD-2-Clause */
/* Bytes sent over time, in a bounded number of slots. */
#include "stats/timeline.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

/* Far beyond any clock, and small enough for exact sums in a double. */
#define KEY_DIGITS_MAX 15

static uint64_t now_in_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void double_slots(struct comp_timeline *timeline)
{
	for (size_t i = 1; i < COMP_SLOTS; i++) {
		struct comp_bytes bytes = timeline->slots[i];
		struct comp_bytes *to = &timeline->slots[(i + timeline->first % 2) / 2];

		timeline->slots[i] = (struct comp_bytes){ 0 };
		to->plain += bytes.plain;
		to->coded += bytes.coded;
	}
	timeline->first /= 2;
	timeline->shift++;
}

void comp_timeline_add(struct comp_timeline *timeline, struct comp_bytes bytes)
{
	/* The clock may be set back. */
	uint64_t now = MAX(now_in_ms(), timeline->first << timeline->shift);
	struct comp_bytes *slot;

	if (!bytes.plain)
		return;
	if (!timeline->plain)
		timeline->first = now;
	while ((now >> timeline->shift) - timeline->first >= COMP_SLOTS)
		double_slots(timeline);
	slot = &timeline->slots[(now >> timeline->shift) - timeline->first];
	slot->plain += bytes.plain;
	slot->coded += bytes.coded;
	timeline->plain += bytes.plain;
}

/* Takes the slot over. */
static void add_slot(json_t *timeline, uint64_t start, json_t *slot)
{
	char key[24];

	snprintf(key, sizeof(key), "%" PRIu64, start);
	if (json_object_get(timeline, key))
		comp_record_add(json_object_get(timeline, key), slot);
	else
		json_object_set(timeline, key, slot);
	json_decref(slot);
}

json_t *comp_timeline_describe(const struct comp_timeline *timeline)
{
	json_t *slots = json_object();

	for (size_t i = 0; i < COMP_SLOTS; i++) {
		if (timeline->slots[i].plain)
			add_slot(slots, (timeline->first + i) << timeline->shift,
				 comp_record_of_bytes(timeline->slots[i].plain,
						      timeline->slots[i].coded));
	}
	return slots;
}

int64_t comp_timeline_start_of(const char *key)
{
	size_t digits = strspn(key, "0123456789");

	return digits && digits <= KEY_DIGITS_MAX && !key[digits] ? strtoll(key, NULL, 10) : -1;
}

int64_t comp_timeline_fold(json_t *timeline)
{
	json_t *parts = json_copy(timeline), *slot;
	int64_t first = INT64_MAX, last = 0, step = 1;
	const char *key;

	json_object_foreach(parts, key, slot) {
		first = MIN(first, comp_timeline_start_of(key));
		last = MAX(last, comp_timeline_start_of(key));
	}
	while (last / step - first / step >= COMP_SLOTS)
		step *= 2;
	json_object_clear(timeline);
	json_object_foreach(parts, key, slot)
		add_slot(timeline, comp_timeline_start_of(key) / step * step, json_incref(slot));
	json_decref(parts);
	return step;
}
