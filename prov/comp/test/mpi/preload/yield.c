/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded into processes that may share a core: one that polls its sockets in vain gives it up.
 * MPICH and fabtests would spin out their time slices, and each message would take milliseconds.
 * Open MPI yields by itself in most loops, and a second yield would be one that its control lacks.
 */
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local bool has_yielded; /* since the last poll */

int sched_yield(void)
{
	has_yielded = true;
	return (int)syscall(SYS_sched_yield);
}

int epoll_wait(int fd, struct epoll_event *events, int most, int timeout)
{
	int ready = epoll_pwait(fd, events, most, timeout, NULL);

	if (!ready && !timeout && !has_yielded)
		sched_yield();
	has_yielded = false;
	return ready;
}
