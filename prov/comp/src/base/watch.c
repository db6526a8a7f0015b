/* SPDX-License-Identifier: BSD-2-Clause */
/* Descriptors that rarely have news. The time between two looks doubles while they have none. */
#include "base/watch.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hot.h"

#define INTERVAL_MIN (2 * COMP_US)
/* The longest that a polling process leaves a connection request waiting. */
#define INTERVAL_MAX (500 * COMP_US)
#define BATCH 16

int comp_watch_set_open(struct comp_watch_set *set)
{
	*set = (struct comp_watch_set){ .fd = epoll_create1(EPOLL_CLOEXEC) };
	return set->fd < 0 ? -errno : 0;
}

void comp_watch_set_close(struct comp_watch_set *set)
{
	close(set->fd);
}

int comp_watch_add(struct comp_watch_set *set, int fd, struct comp_watch *watch)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watch };

	return epoll_ctl(set->fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

void comp_watch_remove(struct comp_watch_set *set, int fd)
{
	epoll_ctl(set->fd, EPOLL_CTL_DEL, fd, NULL);
}

void comp_watch_hurry(struct comp_watch_set *set)
{
	set->due_at = set->interval = 0;
}

COMP_APART bool comp_watch_look(struct comp_watch_set *set, int64_t now)
{
	struct epoll_event events[BATCH];
	int count = epoll_wait(set->fd, events, BATCH, 0);

	set->interval = count > 0 ? 0 : MIN(2 * set->interval + INTERVAL_MIN, INTERVAL_MAX);
	set->due_at = now + set->interval;
	for (int i = 0; i < count; i++) {
		struct comp_watch *watch = events[i].data.ptr;

		watch->readable(watch);
	}
	return count > 0;
}
