/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_comp run: starts a job with comp on, stands in for it, and tells what comp did. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/trim.h"
#include "job.h"

/* As env and timeout have them. */
#define EXIT_NOT_STARTED 125
#define EXIT_NOT_RUNNABLE 126
#define EXIT_NOT_FOUND 127

/* Returns 0 once the job runs, or else the errno of fork() or exec(). */
static int start(char **command, const sigset_t *mask, pid_t *job)
{
	int report[2], error = 0;

	if (pipe2(report, O_CLOEXEC))
		return errno;
	*job = fork();
	if (!*job) {
		/* SIGKILL cannot be forwarded. */
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		sigprocmask(SIG_SETMASK, mask, NULL);
		execvp(command[0], command);
		error = errno;
		_exit(write(report[1], &error, sizeof(error)) < 0);
	}
	if (*job < 0)
		error = errno;
	close(report[1]);
	if (*job > 0 && read(report[0], &error, sizeof(error)) > 0)
		waitpid(*job, NULL, 0);
	close(report[0]);
	return error;
}

/* The terminal signals the job itself, and a second Ctrl-C makes mpirun skip its clean-up. */
static bool job_has_it_too(const siginfo_t *signal)
{
	return signal->si_code == SI_KERNEL &&
	       (signal->si_signo == SIGINT || signal->si_signo == SIGQUIT);
}

static int await(pid_t job, const sigset_t *signals)
{
	siginfo_t signal;
	int status;

	while (waitpid(job, &status, WNOHANG) != job) {
		if (sigwaitinfo(signals, &signal) > 0 && signal.si_signo != SIGCHLD &&
		    !job_has_it_too(&signal))
			kill(job, signal.si_signo);
	}
	return status;
}

/* A shell tells a death by signal from an exit, and stops a script only for the first. */
static int end_like(int status)
{
	sigset_t only;

	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}

static int run_job(struct job *job, const char *stats)
{
	static const int held[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
				    SIGUSR2, SIGALRM, SIGPIPE, SIGCHLD };
	sigset_t signals, before;
	pid_t child = 0;
	int error;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		sigaddset(&signals, held[i]);
	sigprocmask(SIG_BLOCK, &signals, &before);
	if (!open_folder(job, stats))
		return EXIT_NOT_STARTED;
	prepare_launchers(job->command);
	error = start(job->command, &before, &child);
	if (error) {
		say("cannot run %s: %s", printable(job->command[0]), strerror(error));
		job->status = W_EXITCODE(error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE, 0);
	} else {
		job->status = await(child, &signals);
		if (job->speaks)
			tell_outcome(job);
	}
	close_folder(job);
	return end_like(job->status);
}

/* As the provider reads it. */
static const char *stats_setting(void)
{
	const char *text = getenv("FI_OFI_COMP_STATS");
	static char *copy;

	copy = must(strdup(text ? text : ""));
	return comp_trim_path(copy);
}

static int run_main(int argc, char **argv)
{
	static const struct option options[] = { { "over", required_argument, NULL, 'o' },
						 { "codec", required_argument, NULL, 'c' },
						 { "stats", required_argument, NULL, 's' },
						 { "no-check", no_argument, NULL, 'n' },
						 COMMON_OPTIONS };
	const char *lower = NULL, *stats = stats_setting(), *advice;
	static struct job job;
	bool check = true;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		if (option == 'o')
			lower = parse_lower(optarg);
		else if (option == 'c')
			setenv("FI_OFI_COMP_CODEC", parse_codec(optarg), 1);
		else if (option == 'n')
			check = false;
		else
			stats = optarg;
	}
	if (optind == argc)
		usage_error("run needs a command, as in: fi_comp run -- mpirun -n 2 ./program");
	job.command = argv + optind;
	job.words = words_of(job.command);
	find_slurm_task(&job);
	job.provider_folder = select_provider(lower, job.words, &advice);
	if (!job.provider_folder) {
		say("cannot find the provider. %s", advice);
		return EXIT_NOT_STARTED;
	}
	signal(SIGCHLD, SIG_DFL);
	if (check && !probe_provider(&job))
		return EXIT_NOT_STARTED;
	return run_job(&job, *stats ? stats : NULL);
}

const struct command run_command = {
	.name = "run",
	.summary = "Run a job with comp on, and tell what it saved",
	.help = "usage: fi_comp run [OPTION...] -- COMMAND [ARGUMENT...]\n\n"
		"Runs COMMAND with comp on: mpirun, mpiexec, srun, sbatch, a script that calls\n"
		"them, or any libfabric program. Then tells on standard error what comp saved, or\n"
		"why no rank used it. The exit status is COMMAND's.\n\n"
		"  --over tcp|verbs  the provider below [verbs if there is a device, else tcp]\n"
		"  --codec NAME      use this codec even where it does not pay [auto]\n"
		"  --stats DIR       keep the statistics, for 'fi_comp report'\n"
		"  --no-check        start the job even if comp does not open on this host\n"
		"  --json            tell the result as JSON\n",
	.main = run_main,
};
