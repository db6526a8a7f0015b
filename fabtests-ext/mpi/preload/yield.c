/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded into jobs that have more ranks than cores: a rank that polls its sockets in vain gives
 * up the core. MPICH would spin out its time slice, and each message would take milliseconds.
 */
#include <sched.h>
#include <stddef.h>
#include <sys/epoll.h>

int epoll_wait(int fd, struct epoll_event *events, int most, int timeout)
{
	int ready = epoll_pwait(fd, events, most, timeout, NULL);

	if (!ready && !timeout)
		sched_yield();
	return ready;
}
