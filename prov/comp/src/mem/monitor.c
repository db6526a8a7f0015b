/* SPDX-License-Identifier: BSD-2-Clause */
/* Noticing that the pages under a region change. */
#include "mem/monitor.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"

/* Each range may split a mapping in three, and Linux allows a process 65,530. */
#define RANGES_MAX 4096
/* Newer than the oldest kernel headers that comp builds against. It needs no privilege. */
#define USER_MODE_ONLY 1

static void unregister(const struct comp_monitor *monitor, uintptr_t start, uintptr_t end)
{
	ioctl(monitor->events_fd, UFFDIO_UNREGISTER, &(struct uffdio_range){ start, end - start });
}

/* Returns false when the monitor closes. */
static bool await_event(const struct comp_monitor *monitor)
{
	struct pollfd fds[] = { { .fd = monitor->stop_fd, .events = POLLIN },
				{ .fd = monitor->events_fd, .events = POLLIN } };

	while (poll(fds, 2, -1) <= 0)
		;
	return !fds[0].revents;
}

/* Reading an event lets the call that caused it return. */
static void release_caller(const struct comp_monitor *monitor)
{
	struct uffd_msg message;

	if (read(monitor->events_fd, &message, sizeof(message)) > 0 &&
	    message.event == UFFD_EVENT_REMAP)
		unregister(monitor, message.arg.remap.to,
			   message.arg.remap.to + message.arg.remap.len);
}

/*
 * The held call may be a free() that has malloc's lock, or the owner's. So this thread takes no
 * lock, and leaves telling the owner to another, for which it does not wait for ever.
 */
static void *listen_for_changes(void *arg)
{
	struct comp_monitor *monitor = arg;

	if (await_event(monitor))
		monitor->state = COMP_MONITOR_TRIPPED;
	sem_post(&monitor->alarm);
	poll(&(struct pollfd){ .fd = monitor->told_fd, .events = POLLIN }, 1,
	     COMP_MONITOR_HOLD / COMP_MS);
	while (await_event(monitor))
		release_caller(monitor);
	return NULL;
}

static void *tell_owner(void *arg)
{
	struct comp_monitor *monitor = arg;

	while (sem_wait(&monitor->alarm))
		;
	if (monitor->state == COMP_MONITOR_TRIPPED)
		monitor->pages_changed(monitor);
	eventfd_write(monitor->told_fd, 1);
	return NULL;
}

static int open_events(void)
{
	struct uffdio_api api = { .api = UFFD_API,
				  .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
					      UFFD_FEATURE_EVENT_REMAP };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY);

	if (fd < 0 || !ioctl(fd, UFFDIO_API, &api))
		return fd;
	close(fd);
	return -1;
}

static void release(struct comp_monitor *monitor)
{
	const int fds[] = { monitor->events_fd, monitor->stop_fd, monitor->told_fd };

	for (size_t i = 0; i < sizeof(fds) / sizeof(fds[0]); i++) {
		if (fds[i] >= 0)
			close(fds[i]);
	}
	sem_destroy(&monitor->alarm);
}

static int start_threads(struct comp_monitor *monitor)
{
	int ret = comp_thread_start(&monitor->teller, tell_owner, monitor);

	if (ret)
		return ret;
	ret = comp_thread_start(&monitor->listener, listen_for_changes, monitor);
	if (ret) {
		sem_post(&monitor->alarm);
		pthread_join(monitor->teller, NULL);
	}
	return ret;
}

static void start(struct comp_monitor *monitor)
{
	int ret;

	sem_init(&monitor->alarm, 0, 0);
	monitor->stop_fd = eventfd(0, EFD_CLOEXEC);
	monitor->told_fd = eventfd(0, EFD_CLOEXEC);
	monitor->events_fd = open_events();
	ret = monitor->stop_fd < 0 || monitor->told_fd < 0 || monitor->events_fd < 0
		      ? -errno
		      : start_threads(monitor);
	monitor->state = ret ? COMP_MONITOR_UNAVAILABLE : COMP_MONITOR_WATCHING;
	if (!ret)
		return;
	COMP_WARN("cannot monitor memory with userfaultfd (%s), so RDMA needs FI_MR_ALLOCATED",
		  strerror(-ret));
	release(monitor);
}

/* No page is ever protected, so the mode brings the events and no faults. */
static bool subscribe(struct comp_monitor *monitor, const struct comp_monitored *range)
{
	struct uffdio_register request = { .range = { range->start, range->end - range->start },
					   .mode = UFFDIO_REGISTER_MODE_WP };

	if (monitor->state == COMP_MONITOR_UNUSED)
		start(monitor);
	return monitor->state == COMP_MONITOR_WATCHING && monitor->count < RANGES_MAX &&
	       !ioctl(monitor->events_fd, UFFDIO_REGISTER, &request);
}

bool comp_monitor_add(struct comp_monitor *monitor, struct comp_monitored *range,
		      struct iovec memory)
{
	size_t page = sysconf(_SC_PAGESIZE);

	assert(!range->monitor);
	range->start = (uintptr_t)memory.iov_base / page * page;
	range->end = roundup((uintptr_t)memory.iov_base + memory.iov_len, page);
	if (!subscribe(monitor, range))
		return false;
	range->monitor = monitor;
	LIST_INSERT_HEAD(&monitor->ranges, range, entry);
	monitor->count++;
	return true;
}

/* The kernel keeps no count, so pages that another range has too stay registered. */
void comp_monitor_remove(struct comp_monitored *range)
{
	struct comp_monitor *monitor = range->monitor;
	const struct comp_monitored *other;

	if (!monitor)
		return;
	LIST_REMOVE(range, entry);
	monitor->count--;
	range->monitor = NULL;
	for (uintptr_t at = range->start; at < range->end;) {
		uintptr_t shared_to = at, own_to = range->end;

		LIST_FOREACH(other, &monitor->ranges, entry) {
			if (other->start <= at)
				shared_to = MAX(shared_to, other->end);
			else
				own_to = MIN(own_to, other->start);
		}
		if (shared_to == at)
			unregister(monitor, at, own_to);
		at = shared_to == at ? own_to : shared_to;
	}
}

void comp_monitor_close(struct comp_monitor *monitor)
{
	assert(!monitor->count);
	if (monitor->state < COMP_MONITOR_WATCHING)
		return;
	eventfd_write(monitor->stop_fd, 1);
	pthread_join(monitor->teller, NULL);
	pthread_join(monitor->listener, NULL);
	release(monitor);
}
