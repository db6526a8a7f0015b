/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes the place of the C library's clock_gettime(). */
#include "clock.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

static _Atomic int64_t stopped_at;

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
	int64_t at = stopped_at;

	if (clock != CLOCK_MONOTONIC || !at)
		return (int)syscall(SYS_clock_gettime, clock, now);
	*now = (struct timespec){ at / COMP_SECOND, at % COMP_SECOND };
	return 0;
}

void clock_stop(void)
{
	stopped_at = comp_now();
}

void clock_skip(int64_t ns)
{
	stopped_at += ns;
}

void clock_resume(void)
{
	stopped_at = 0;
}
