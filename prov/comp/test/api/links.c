/* SPDX-License-Identifier: BSD-2-Clause */
/* Links that are slow, or down for a while. The program makes a network namespace of its own. */
#include "harness/harness.h"

#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define TAG 1
#define EXIT_SKIP 77
#define RUN(...) run_command((char *[]){ __VA_ARGS__, NULL })

static void run_command(char **words)
{
	int status;
	pid_t pid;

	OK(posix_spawnp(&pid, words[0], NULL, NULL, words, environ));
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	OK(status);
}

static struct node *open_on_link(char *rate)
{
	struct node *node;

	if (job.rank == 0) {
		RUN("ip", "link", "set", "lo", "up", "mtu", "1500");
		RUN("tc", "qdisc", "replace", "dev", "lo", "root", "tbf", "rate", rate, "burst",
		    "160k", "limit", "8m");
	}
	barrier();
	node = NODE();
	ring_exchange(node, SMALL);
	barrier();
	return node;
}

/* The answers to the short message wait behind the long one for many seconds. */
static void busy_link_resets_nobody(void)
{
	const size_t lengths[] = { 8000000, 100000 };
	struct node *node = open_on_link("5mbit");
	uint8_t *in = start_recv(node, lengths[job.other], TAG);

	if (job.rank == 1)
		progress_for(2);
	AWAIT(start_send(node, job.other, lengths[job.rank], TAG, NOISE));
	finish_recv(in, lengths[job.other], NOISE);
	ring_exchange(node, MEDIUM);
}

/* Messages of one tag are sent before it and during it, and each must find its own receive. */
static void outage_loses_nothing(void)
{
	const size_t lengths[] = { 6 * MIB, SMALL, LARGE, MEDIUM };
	uint8_t *in[ARRAY_SIZE(lengths)], *out[ARRAY_SIZE(lengths)];
	struct node *node = open_on_link("100mbit");

	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		in[i] = start_recv(node, lengths[i], TAG);
		out[i] = start_send(node, job.other, lengths[i], TAG, NOISE + i);
		if (i == 0 && job.rank == 0)
			RUN("ip", "link", "set", "lo", "down");
		barrier();
	}
	progress_for(job.arg);
	CHECK(!completed(in[ARRAY_SIZE(lengths) - 1]));
	barrier();
	if (job.rank == 0)
		RUN("ip", "link", "set", "lo", "up");
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		finish_recv(in[i], lengths[i], NOISE + i);
		AWAIT(out[i]);
	}
}

/* Seconds of data are still in the sender's socket when its send completes. */
static void close_delivers_what_completed(void)
{
	struct node *node = open_on_link("10mbit");

	if (job.rank == 1) {
		finish_recv(start_recv(node, job.arg, TAG), job.arg, NOISE);
		return;
	}
	AWAIT(start_send(node, 1, job.arg, TAG, NOISE));
	node_close(node);
}

static const struct test_case cases[] = {
	AUTO(busy_link_resets_nobody, .seconds = 90),
	AUTO_ARG(outage_loses_nothing, 14, .seconds = 90),
	AUTO_ARG(close_delivers_what_completed, 600000, .seconds = 60),
	AUTO_ARG(close_delivers_what_completed, 6000000, .seconds = 60),
};

int main(int argc, char **argv)
{
	if (unshare(CLONE_NEWNET)) {
		perror("cannot make a network namespace");
		return EXIT_SKIP;
	}
	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
