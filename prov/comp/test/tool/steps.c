/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An application that does what its arguments say, in order, and then exits with all left open:
 *
 *	open, close		a pair of endpoints; pairs nest
 *	small, zeros, noise	one message between the latest pair, of 100 bytes or of a million
 *	series			200 such messages, each filled with its number; odd ones are short
 *	fork			the child takes the steps up to "exit", and the parent the rest
 *	chdir, sleep, kill
 */
#include <dlfcn.h>
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

#define LARGE 1000000

static struct loop loops[32];
static size_t depth;
static char from[LARGE], to[LARGE];

static int transfer(size_t len, bool noisy)
{
	for (size_t at = 0; at < len; at++)
		from[at] = noisy ? (char)(random() >> 8) : 0;
	return loop_transfer(&loops[depth - 1], from, to, len) || memcmp(from, to, len) != 0;
}

static int send_series(void)
{
	int ret = 0;

	for (int i = 0; i < 200 && !ret; i++) {
		memset(from, i, LARGE);
		ret = loop_transfer(&loops[depth - 1], from, to, i % 2 ? LARGE / 10 : LARGE);
	}
	return ret;
}

static int take(const char *step)
{
	if (!strcmp(step, "open"))
		return loop_open(&loops[depth++], 0);
	if (!strcmp(step, "close")) {
		loop_close(&loops[--depth]);
		return 0;
	}
	if (!strcmp(step, "small"))
		return transfer(100, false);
	if (!strcmp(step, "zeros") || !strcmp(step, "noise"))
		return transfer(LARGE, step[0] == 'n');
	if (!strcmp(step, "series"))
		return send_series();
	if (!strcmp(step, "chdir"))
		return chdir("/");
	if (!strcmp(step, "sleep"))
		return usleep(1100000);
	return !strcmp(step, "kill") ? raise(SIGKILL) : -1;
}

/* Returns the step that is to count as taken. */
static char **fork_at(char **step)
{
	pid_t child = fork();
	int status;

	if (!child)
		return step;
	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		errx(1, "the child failed");
	while (step[1] && strcmp(*step, "exit") != 0)
		step++;
	return step;
}

int main(int argc, char **argv)
{
	if (!find_libfabric(dlopen("libfabric.so.1", RTLD_NOW)))
		errx(1, "cannot load libfabric");
	for (char **step = argv + 1; *step && strcmp(*step, "exit") != 0; step++) {
		if (!strcmp(*step, "fork"))
			step = fork_at(step);
		else if (take(*step))
			errx(1, "%s failed", *step);
	}
	return 0;
}
