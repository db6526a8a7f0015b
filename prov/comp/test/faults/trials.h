/* SPDX-License-Identifier: BSD-2-Clause */
/* Reports trials through cmocka. A program's argument picks them by a pattern. */
#ifndef FAULTS_TRIALS_H
#define FAULTS_TRIALS_H

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "world.h"

static inline void run_trial(void **state)
{
	assert_true(world_try(*state));
}

#define TRIAL_OVER(lower, function, count) \
	{ \
		.name = #function "/" lower, .test_func = run_trial, \
		.initial_state = &(struct trial){ (function), (count), (lower) }, \
	}
/* Over both providers, with so many seeds each. */
#define TRIAL(function, count) \
	TRIAL_OVER("tcp", function, count), TRIAL_OVER("verbs", function, count)

/*
 * A seed must repeat exactly, so comp gets no thread, and a target that stalls stops altogether.
 * The CUDA stand-in has threads of its own.
 */
#ifndef TRIALS_NEED_THREADS
__attribute__((visibility("default"))) int
pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg)
{
	return EAGAIN;
}
#endif

#define TRIALS_MAIN(trials) \
	int main(int argc, char **argv) \
	{ \
		if (argc > 1) \
			cmocka_set_test_filter(argv[1]); \
		return cmocka_run_group_tests(trials, NULL, NULL); \
	}

#endif /* FAULTS_TRIALS_H */
