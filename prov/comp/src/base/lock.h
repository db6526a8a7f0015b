/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A mutex whose uncontended path is one atomic instruction each way. Every call into comp takes
 * one, and glibc's would add a quarter to what comp spends on a small message.
 */
#ifndef COMP_LOCK_H
#define COMP_LOCK_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	COMP_UNLOCKED,
	COMP_LOCKED,
	COMP_CONTENDED
};

struct comp_mutex {
	atomic_int state;
};

static inline void comp_mutex_lock(struct comp_mutex *mutex)
{
	int seen = COMP_UNLOCKED;

	if (__builtin_expect(atomic_compare_exchange_strong(&mutex->state, &seen, COMP_LOCKED), 1))
		return;
	while (atomic_exchange(&mutex->state, COMP_CONTENDED) != COMP_UNLOCKED)
		syscall(SYS_futex, &mutex->state, FUTEX_WAIT_PRIVATE, COMP_CONTENDED, NULL);
}

static inline void comp_mutex_unlock(struct comp_mutex *mutex)
{
	if (__builtin_expect(atomic_exchange(&mutex->state, COMP_UNLOCKED) == COMP_CONTENDED, 0))
		syscall(SYS_futex, &mutex->state, FUTEX_WAKE_PRIVATE, 1);
}

#endif /* COMP_LOCK_H */
