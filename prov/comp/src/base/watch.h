/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Descriptors that rarely have news, such as listeners. One system call looks at them all, and
 * only now and then, so that they add nothing to the cost of a poll.
 */
#ifndef COMP_WATCH_H
#define COMP_WATCH_H

#include <stdbool.h>
#include <stdint.h>

struct comp_watch {
	void (*readable)(struct comp_watch *watch);
};

struct comp_watch_set {
	int fd; /* readable while any of the watched ones is */
	int64_t due_at, interval;
};

int comp_watch_set_open(struct comp_watch_set *set);
void comp_watch_set_close(struct comp_watch_set *set);

int comp_watch_add(struct comp_watch_set *set, int fd, struct comp_watch *watch);
void comp_watch_remove(struct comp_watch_set *set, int fd);

/* Has the next polls look, since news is likely. */
void comp_watch_hurry(struct comp_watch_set *set);
/* Returns whether there was any news. A handler may remove its own watch, but no other. */
bool comp_watch_look(struct comp_watch_set *set, int64_t now);

static inline bool comp_watch_poll(struct comp_watch_set *set, int64_t now)
{
	return now >= set->due_at && comp_watch_look(set, now);
}

#endif /* COMP_WATCH_H */
