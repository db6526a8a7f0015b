/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_comp run: starts a job with comp on, stands in for it, and tells what comp did. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/trim.h"
#include "job.h"

void take_job_option(struct job *job, int option)
{
	if (option == 'o')
		job->lower = parse_lower(optarg);
	else if (option == 'c')
		setenv("FI_OFI_COMP_CODEC", parse_codec(optarg), 1);
	else
		job->unchecked = true;
}

void take_command(struct job *job, char **argv)
{
	job->command = argv + optind;
	if (!job->command[0])
		usage_error("%s needs a command, as in: fi_comp %s -- mpirun -n 2 ./program",
			    argv[0], argv[0]);
	job->words = words_of(job->command);
	find_slurm_task(job);
}

bool prepare_provider(struct job *job)
{
	const char *advice;

	job->provider_folder = select_provider(job->lower, job->words, &advice);
	if (!job->provider_folder) {
		say("cannot find the provider. %s", advice);
		return false;
	}
	signal(SIGCHLD, SIG_DFL);
	return job->unchecked || probe_provider(job);
}

static int run_job(struct job *job)
{
	struct process process = { .command = job->command };
	bool started;

	prepare_launchers(job->command);
	process.environment = environ;
	started = start_process(&process) && await_process(&process, NULL);
	job->status = process.status;
	if (started && job->speaks)
		tell_outcome(job);
	if (started && job->speaks && job->capture.path && !as_json)
		tell_of_capture(job);
	close_folder(job);
	return end_like(job->status);
}

/* As the provider reads it. To be freed. */
static char *folder_setting(const char *variable)
{
	const char *text = getenv(variable);
	char *copy = must(strdup(text ? text : "")), *folder = must(strdup(comp_trim_path(copy)));

	free(copy);
	return folder;
}

static bool open_folders(struct job *job, const char *stats, const char *capture)
{
	char *stats_setting = folder_setting("FI_OFI_COMP_STATS");
	char *capture_setting = folder_setting("FI_OFI_COMP_CAPTURE");
	bool opened;

	stats = stats ? stats : stats_setting;
	capture = capture ? capture : capture_setting;
	opened = (!*capture || open_capture(job, capture)) &&
		 open_folder(job, *stats ? stats : NULL);
	free(stats_setting);
	free(capture_setting);
	return opened;
}

static int run_main(int argc, char **argv)
{
	static const struct option options[] = { { "stats", required_argument, NULL, 's' },
						 { "capture", required_argument, NULL, 'm' },
						 JOB_OPTIONS,
						 COMMON_OPTIONS };
	const char *stats = NULL, *capture = NULL;
	static struct job job;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		if (option == 's')
			stats = optarg;
		else if (option == 'm')
			capture = optarg;
		else
			take_job_option(&job, option);
	}
	take_command(&job, argv);
	if (!prepare_provider(&job))
		return EXIT_NOT_STARTED;
	hold_signals();
	return open_folders(&job, stats, capture) ? run_job(&job) : EXIT_NOT_STARTED;
}

const struct command run_command = {
	.name = "run",
	.summary = "Run a job with comp on, and tell what it saved",
	.help = "usage: fi_comp run [OPTION...] -- COMMAND [ARGUMENT...]\n\n"
		"Runs COMMAND with comp on: mpirun, mpiexec, srun, sbatch, a script that calls\n"
		"them, or any libfabric program. Then tells on standard error what comp saved, or\n"
		"why no rank used it. The exit status is COMMAND's.\n\n"
		"  --stats DIR       keep the statistics, for 'fi_comp report'\n"
		"  --capture DIR     keep a sample of the messages, for 'fi_comp bench': at most\n"
		"                    64 MiB a rank, which only you can read\n" JOB_OPTIONS_HELP
		"  --json            tell the result as JSON\n",
	.main = run_main,
};
