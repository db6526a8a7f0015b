/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory monitor. Without FI_MR_ALLOCATED a program may change the pages under an open region,
 * and the NIC would go on using the old ones. userfaultfd holds the call that does so until the
 * owner has turned RDMA away. A program that does it once will do it again, so nothing is
 * monitored afterwards. Callers hold the owner's lock.
 */
#ifndef COMP_MONITOR_H
#define COMP_MONITOR_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/uio.h>

#include "base/clock.h"

/* The longest that the program's call is held. The owner has to finish well within it. */
#define COMP_MONITOR_HOLD COMP_SECOND

struct comp_monitored {
	LIST_ENTRY(comp_monitored) entry;
	struct comp_monitor *monitor; /* NULL unless it has been added */
	uintptr_t start, end;
};

struct comp_monitor {
	/* The owner sets this. It runs once at most, on a thread of the monitor's, with no lock. */
	void (*pages_changed)(struct comp_monitor *monitor);
	LIST_HEAD(, comp_monitored) ranges;
	size_t count;
	/* UNUSED -> UNAVAILABLE, or UNUSED -> WATCHING [-> TRIPPED] */
	_Atomic enum comp_monitor_state {
		COMP_MONITOR_UNUSED,
		COMP_MONITOR_UNAVAILABLE,
		COMP_MONITOR_WATCHING,
		COMP_MONITOR_TRIPPED
	} state;
	int events_fd, stop_fd, told_fd;
	sem_t alarm;
	pthread_t listener, teller;
};

/* Returns false if a change of these pages would go unnoticed. */
bool comp_monitor_add(struct comp_monitor *monitor, struct comp_monitored *range,
		      struct iovec memory);
void comp_monitor_remove(struct comp_monitored *range);
/* Without the lock, once every range is removed. */
void comp_monitor_close(struct comp_monitor *monitor);

static inline bool comp_monitor_doubts(const struct comp_monitored *range)
{
	return range->monitor && range->monitor->state == COMP_MONITOR_TRIPPED;
}

#endif /* COMP_MONITOR_H */
