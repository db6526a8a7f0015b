/* SPDX-License-Identifier: BSD-2-Clause */
/* Matching messages with receives, in order, at a cost that does not grow with the queues. */
#ifndef COMP_MATCH_H
#define COMP_MATCH_H

#include <stdbool.h>

#include "base/hash.h"

/* What a receive asks for, or, with nothing ignored, what a message is. */
struct comp_match {
	TAILQ_ENTRY(comp_match) entry;
	struct comp_hash_node node; /* a receive's; a message's is free for the caller to use */
	struct comp_peer *peer;	    /* NULL for any */
	uint64_t tag, ignore;
	uint64_t turn; /* its place in the order of posting or arrival */
	union {
		struct comp_pattern *pattern;  /* that a receive is hashed by */
		struct comp_listing *listings; /* of a message, in the views */
	};
};

TAILQ_HEAD(comp_match_list, comp_match);

/* The parts of an envelope that a receive looks at. Programs use very few different ones. */
struct comp_pattern {
	uint64_t ignore;
	bool directed;
	size_t users;
};

#define COMP_PATTERNS 8

/*
 * The hash over a list. It catches up only when a search has to look past the head of the list, so
 * matching in order needs none, and a long list is entered in one pass through memory.
 */
struct comp_match_index {
	struct comp_hash hash;
	struct comp_match *pending; /* this and all later entries are not in it yet; may be NULL */
	size_t length;		    /* of the list */
};

/* The unexpected messages as receives of one pattern see them. It too catches up lazily. */
struct comp_match_view {
	struct comp_pattern pattern;
	struct comp_match *pending;
	uint64_t used_at;
};

struct comp_matcher {
	/* Receives are hashed by what their pattern looks at. Those that found no room are odd. */
	struct comp_match_list hashed, odd;
	struct comp_match_index receives;
	struct comp_pattern patterns[COMP_PATTERNS];
	uint64_t turns;

	/* Unexpected messages are hashed once for each pattern that has searched them. */
	struct comp_match_list arrived;
	struct comp_hash listings;
	struct comp_match_view views[COMP_PATTERNS];
	size_t view_count;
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
