/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps changing scattered words of a buffer. */
#include "churn.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORD 8
/* An odd number of words, so that they fall in every lane of a vector. */
#define PITCH (33 * (size_t)WORD)
#define PAUSE_NS 30000

static timer_t timer;
static uint8_t *_Atomic churned;
static size_t churned_len;
/* Rounds go on from one start to the next, since a repeated round would change nothing. */
static atomic_uint rounds;
static unsigned int rounds_at_start;

void churn_once(uint8_t *buf, size_t len, unsigned int round)
{
	for (size_t at = 0; at + PITCH <= len; at += PITCH) {
		/* Like its neighbour, a word suits the predictor and can be part of a match. */
		memcpy(buf + at, buf + at + WORD, WORD);
		if (round % 3 == 1)
			buf[at] ^= 1;
		else if (round % 3 == 2 && at / PITCH % 8 == 0)
			memset(buf + at, 0, WORD);
	}
}

void churn_mask(uint8_t *dst, const uint8_t *src, size_t len)
{
	for (size_t at = 0; at + PITCH <= len; at += PITCH)
		memcpy(dst + at, src + at, WORD);
}

/* The pause starts afresh each time, so a slow handler cannot starve the program. */
static void arm(long pause_ns)
{
	timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = pause_ns }, NULL);
}

static void on_timer(int signal)
{
	if (!churned)
		return;
	churn_once(churned, churned_len, rounds++);
	arm(PAUSE_NS);
}

void churn_start(uint8_t *buf, size_t len)
{
	struct sigaction action = { .sa_handler = on_timer, .sa_flags = SA_RESTART };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2 };

	if (sigaction(SIGUSR2, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &timer))
		abort();
	rounds_at_start = rounds;
	churned_len = len;
	churned = buf;
	/* A fast encoder sees only the first change, which must be able to fall anywhere in it. */
	arm(1 + random() % PAUSE_NS);
}

void churn_stop(void)
{
	churned = NULL;
	timer_delete(timer);
}

unsigned int churn_count(void)
{
	return rounds - rounds_at_start;
}
