/* SPDX-License-Identifier: BSD-2-Clause */
/* What the writer and the reader of statistics files share. See docs/statistics.md. */
#ifndef COMP_RECORD_H
#define COMP_RECORD_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/limits.h"

#define COMP_RECORD_FORMAT "fi_comp statistics"
/* That of the file which a process leaves if comp has nothing to offer it. */
#define COMP_FAILURE_FORMAT "fi_comp failure"
/* Raised only when a key goes or changes its meaning. Readers pass over keys that are new. */
#define COMP_RECORD_VERSION 1

/*
 * Adds a tree of objects and counts to another, key by key. Returns false, with part of it added,
 * if the two differ in shape, a count is negative or overflows, or memory runs out.
 */
bool comp_record_add(json_t *sum, json_t *part);

/* The count under key; 0 if there is none. */
static inline json_int_t comp_record_count(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline json_t *comp_record_of_bytes(uint64_t plain, uint64_t coded)
{
	return json_pack("{sI sI}", "plain_bytes", (json_int_t)plain, "coded_bytes",
			 (json_int_t)coded);
}

/* Messages are counted by size. The first class ends at 4 KiB, and each next at four times that. */
#define COMP_SIZE_CLASSES 8

static inline unsigned int comp_size_class(uint64_t size)
{
	unsigned int index = 0;

	while (index < COMP_SIZE_CLASSES - 1 && size > (uint64_t)COMP_EAGER_MAX << 2 * index)
		index++;
	return index;
}

/* Its key in a record's "sizes". */
static inline const char *comp_size_class_key(unsigned int index)
{
	static const char *const keys[COMP_SIZE_CLASSES] = { "4K", "16K", "64K", "256K",
							     "1M", "4M",  "16M", "more" };

	return keys[index];
}

#endif /* COMP_RECORD_H */
