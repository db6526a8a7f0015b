/* SPDX-License-Identifier: BSD-2-Clause */
/* What the writer and the reader of statistics files share. See docs/statistics.md. */
#ifndef COMP_RECORD_H
#define COMP_RECORD_H

#include <jansson.h>
#include <stdbool.h>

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

#endif /* COMP_RECORD_H */
