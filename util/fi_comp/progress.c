/* SPDX-License-Identifier: BSD-2-Clause */
/* A progress bar on standard error, for a terminal only, and only once a run proves long. */
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "tool.h"

#define QUIET_SECONDS 0.5
#define REDRAW_SECONDS 0.1
#define BAR_MAX 40

static double due_at;
static bool shown;

double wall_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void show_progress(double fraction, const char *label)
{
	struct winsize terminal = { 0 };
	double now = wall_seconds();
	int width;

	if (!due_at)
		due_at = now + QUIET_SECONDS;
	if (now < due_at || ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal))
		return;
	due_at = now + REDRAW_SECONDS;
	/* A line that wraps cannot be drawn over. */
	width = terminal.ws_col ? MIN(terminal.ws_col - 24, BAR_MAX) : BAR_MAX;
	fputs("\r[", stderr);
	for (int i = 0; i < width; i++)
		fputc(i < fraction * width ? '#' : '.', stderr);
	fprintf(stderr, "] %3.0f%% %.12s\033[K", 100 * fraction, label);
	shown = true;
}

void hide_progress(void)
{
	if (shown)
		fputs("\r\033[K", stderr);
	shown = false;
}
