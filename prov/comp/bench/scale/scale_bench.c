/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a message costs as the queues that it is matched in grow. The provider below is the one of
 * the tests, with no faults, so the figures are comp's own.
 */
#include <malloc.h>
#include <math.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#include "../../test/faults/world.h"

#define MESSAGES_MIN 10000UL
#define RUNS 5
/* A prime, so that multiplying by it visits every tag in a scattered order. */
#define SCATTER 7919

static size_t completions;

static void count(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	check(!entry->err);
	completions++;
}

static void begin(const char *codec)
{
	world_reset(1);
	world_open((struct settings){ codec, "auto", "1G", "0", .alone = true });
	world_listener = count;
	/* The connection is made before the clock starts. */
	check(!fi_send(nodes[0].ep, NULL, 0, NULL, 0, NULL));
	world_settle();
	completions = 0;
}

static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void send_to_self(const void *buf, size_t len, uint64_t tag)
{
	while (fi_tsend(nodes[0].ep, buf, len, NULL, 0, tag, NULL) == -FI_EAGAIN)
		world_poll(0);
	world_poll(0);
}

/* Fills one of the two queues, and empties it in another order. */
static void match_all(size_t depth, bool unexpected)
{
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < depth; i++) {
			uint64_t tag = pass ? i * SCATTER % depth : i;

			if (pass != unexpected)
				send_to_self(NULL, 0, tag);
			else
				check(!fi_trecv(nodes[0].ep, NULL, 0, NULL, 0, tag, 0, NULL));
		}
		world_poll(0);
	}
}

/* Each run has a new endpoint and no warm heap, so every depth pays for the memory it takes. */
static double matching_ns(size_t depth, bool unexpected)
{
	size_t messages = MAX(depth, MESSAGES_MIN);
	double start, each;

	begin("none");
	malloc_trim(0);
	start = cpu_ns();
	for (size_t done = 0; done < messages; done += depth)
		match_all(depth, unexpected);
	world_settle();
	each = (cpu_ns() - start) / (double)messages;
	check(completions == 2 * messages);
	world_close();
	return each;
}

static void matching(size_t depth, bool unexpected)
{
	double best = INFINITY;

	for (size_t i = 0; i < RUNS; i++) {
		double each = matching_ns(depth, unexpected);

		best = MIN(best, each);
	}
	printf("message, among %6zu %-12s %6.0f ns\n", depth, unexpected ? "unexpected" : "posted",
	       best);
}

int main(void)
{
	world_load("tcp");
	for (int unexpected = 0; unexpected < 2; unexpected++) {
		matching(10, unexpected);
		matching(10000, unexpected);
		matching(100000, unexpected);
	}
	return 0;
}
