/* SPDX-License-Identifier: BSD-2-Clause */
/* Matching messages with receives, in order, at a cost that does not grow with the queues. */
#ifndef COMP_MATCH_H
#define COMP_MATCH_H

#include <stdbool.h>

#include "engine/hash.h"

/* What a receive asks for, or, with nothing ignored, what a message is. */
struct comp_match {
	TAILQ_ENTRY(comp_match) entry;
	struct comp_hash_node node;
	struct comp_peer *peer; /* NULL for any */
	uint64_t tag, ignore;
	uint64_t turn;		      /* receives only: the order of posting */
	struct comp_pattern *pattern; /* receives only */
};

TAILQ_HEAD(comp_match_list, comp_match);

/* The parts of an envelope that a receive looks at. Programs use very few different ones. */
struct comp_pattern {
	uint64_t ignore;
	bool directed;
	size_t users;
};

#define COMP_PATTERNS 8

struct comp_matcher {
	/* Receives are hashed by what their pattern looks at. Those that found no room are odd. */
	struct comp_match_list hashed, odd;
	struct comp_hash receives;
	struct comp_pattern patterns[COMP_PATTERNS];
	uint64_t turns;

	/* Unexpected messages are hashed by the pattern of the latest search. */
	struct comp_match_list arrived;
	struct comp_hash messages;
	struct comp_pattern index;
};

int comp_matcher_init(struct comp_matcher *matcher);
void comp_matcher_destroy(struct comp_matcher *matcher);

void comp_match_add_receive(struct comp_matcher *matcher, struct comp_match *receive);
void comp_match_remove_receive(struct comp_matcher *matcher, struct comp_match *receive);
struct comp_match *comp_match_find_receive(struct comp_matcher *matcher,
					   const struct comp_match *message);

void comp_match_add_message(struct comp_matcher *matcher, struct comp_match *message);
void comp_match_remove_message(struct comp_matcher *matcher, struct comp_match *message);
struct comp_match *comp_match_find_message(struct comp_matcher *matcher,
					   const struct comp_match *receive);

#endif /* COMP_MATCH_H */
