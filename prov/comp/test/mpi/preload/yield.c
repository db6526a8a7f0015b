/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded into processes that may share a core: one that polls its sockets in vain gives it up.
 * MPICH and fabtests would spin out their time slices, and each message would take milliseconds.
 * Open MPI yields by itself in most loops, where a further yield would be one that its control
 * lacks.
 */
#include <sched.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

/* More than Open MPI makes between two yields of its own while it awaits an answer. */
#define POLLS_PER_YIELD 8

static _Thread_local int polls_left;

int sched_yield(void)
{
	polls_left = POLLS_PER_YIELD;
	return (int)syscall(SYS_sched_yield);
}

int epoll_wait(int fd, struct epoll_event *events, int most, int timeout)
{
	int ready = epoll_pwait(fd, events, most, timeout, NULL);

	if (ready || timeout)
		return ready;
	if (polls_left)
		polls_left--;
	else
		syscall(SYS_sched_yield);
	return 0;
}
