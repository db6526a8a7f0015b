/* SPDX-License-Identifier: BSD-2-Clause */
/* Reports trials through cmocka. A program's argument picks them by a pattern. */
#ifndef FAULTS_TRIALS_H
#define FAULTS_TRIALS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "world.h"
#ifndef TRIALS_NEED_THREADS
#include "threadless.h"
#endif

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

#define TRIALS_MAIN(trials) \
	int main(int argc, char **argv) \
	{ \
		if (argc > 1) \
			cmocka_set_test_filter(argv[1]); \
		return cmocka_run_group_tests(trials, NULL, NULL); \
	}

#endif /* FAULTS_TRIALS_H */
