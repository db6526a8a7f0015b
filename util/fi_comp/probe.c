/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Opens the provider before a job starts. That happens in a child, since libfabric installs signal
 * handlers, reads its settings only once, and may crash or hang in a driver.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"
#include "loop.h"

#define PROBE_SECONDS 60

static void explain(const char *problem, const char *advice)
{
	say("%s", printable(problem));
	say("what to do: %s", advice);
}

static bool opens(const char *folder)
{
	char *problem = load_provider(folder);
	struct loop loop;
	int ret;

	if (problem) {
		explain(problem, ADVICE_TO_LOAD);
		free(problem);
		return false;
	}
	ret = loop_open(&loop, 0);
	loop_close(&loop);
	if (!ret)
		return true;
	problem = format_text("%s: %s: %s", getenv("FI_PROVIDER"), loop.step,
			      libfabric.strerror(-ret));
	explain(problem, advice_for(ret));
	free(problem);
	return false;
}

/* Without a device the child asks for what every host has, to tell its lack from other faults. */
static bool child_opens(const char *folder, bool with_device, int output)
{
	pid_t child = fork();
	int status;

	if (!child) {
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		unsetenv("FI_OFI_COMP_STATS");
		if (!with_device) {
			setenv("FI_PROVIDER", "comp;tcp", 1);
			setenv("FI_TCP_IFACE", "lo", 1);
		}
		alarm(PROBE_SECONDS);
		_exit(!opens(folder));
	}
	if (child < 0 || waitpid(child, &status, 0) < 0) {
		dprintf(output, "fi_comp: cannot start a process: %s\n", strerror(errno));
		return false;
	}
	if (WIFSIGNALED(status))
		dprintf(output, "fi_comp: opening it %s\nfi_comp: what to do: %s\n",
			WTERMSIG(status) == SIGALRM ? "hung" : "crashed", ADVICE_TO_LOG);
	return !status;
}

static void replay(int output, off_t len)
{
	char *text = must(malloc((size_t)len + 1));
	ssize_t count = pread(output, text, (size_t)len, 0);

	fwrite(text, 1, count > 0 ? (size_t)count : 0, stderr);
	free(text);
}

/* What the child prints is shown only if it fails, since each rank repeats any warning. */
bool probe_provider(const struct job *job)
{
	int output = memfd_create("probe", MFD_CLOEXEC);
	bool good;
	off_t len;

	if (output < 0) {
		say("cannot check that comp opens: %s", strerror(errno));
		return true;
	}
	good = child_opens(job->provider_folder, true, output);
	len = lseek(output, 0, SEEK_CUR);
	if (!good && runs_elsewhere(job) && child_opens(job->provider_folder, false, output)) {
		say("this host has no device for %s, so the job's nodes must have one",
		    printable(getenv("FI_PROVIDER")));
		good = true;
	}
	if (!good) {
		say("comp does not open on this host, so the job was not started");
		replay(output, len);
		say("if the ranks run on other hosts or use another libfabric, add --no-check");
	}
	close(output);
	return good;
}
