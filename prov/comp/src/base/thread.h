/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef COMP_THREAD_H
#define COMP_THREAD_H

#include <pthread.h>
#include <signal.h>

/* With every signal blocked, so that the application's handlers never run on it. */
static inline int comp_thread_start(pthread_t *thread, void *(*run)(void *), void *arg)
{
	sigset_t all, old;
	int ret;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	ret = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return -ret;
}

#endif /* COMP_THREAD_H */
