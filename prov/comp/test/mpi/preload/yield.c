/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded into processes that may share a core: one that polls its sockets in vain gives it up.
 * MPICH and fabtests would spin out their time slices, and each message would take milliseconds.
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
