/* SPDX-License-Identifier: BSD-2-Clause */
/* What `fi_comp run` and `compare` know of their job, and the steps before and after it. */
#ifndef JOB_H
#define JOB_H

#include <sys/types.h>
#include <time.h>

#include "tool.h"

/* As env and timeout have it. */
#define EXIT_NOT_STARTED 125

struct folder {
	char *path;
	enum {
		FOLDER_NAMED,
		FOLDER_TEMPORARY,
		FOLDER_KEPT
	} kind;
	json_t *earlier; /* files that are not this job's */
};

struct job {
	char **command;
	json_t *words;
	const char *lower; /* may be NULL */
	bool unchecked;
	const char *provider_folder;
	struct folder stats, capture;
	/* Set if this fi_comp is one of several tasks of a Slurm step, each around one rank. */
	char *step;
	bool speaks; /* for the job; of several tasks only the first does */
	int status;  /* as from wait() */
};

/* What both commands do first: run.c */

#define JOB_OPTIONS \
	{ "over", required_argument, NULL, 'o' }, { "codec", required_argument, NULL, 'c' }, \
	{ \
		"no-check", no_argument, NULL, 'n' \
	}
#define JOB_OPTIONS_HELP \
	"  --over tcp|verbs  the provider below [verbs if there is a device, else tcp]\n" \
	"  --codec NAME      use this codec even where it does not pay [auto]\n" \
	"  --no-check        start the job even if comp does not open on this host\n"

void take_job_option(struct job *job, int option);
/* What follows the options. */
void take_command(struct job *job, char **argv);
/* Selects comp in the environment. If the job may not start, that has been explained. */
bool prepare_provider(struct job *job);

/* Standing in for the command: process.c */

struct process {
	char **command, **environment;
	const int *streams; /* its standard input, output and error; NULL for those of fi_comp */
	pid_t pid;
	int status; /* as from wait() */
};

/* From here on, signals are passed to the process that is awaited. */
void hold_signals(void);
/* The signal that has asked fi_comp to stop, or 0. */
int stop_signal(void);
/* If it fails, it says why and sets the status. */
bool start_process(struct process *process);
/* Returns whether it has ended. timeout may be NULL. */
bool await_process(struct process *process, const struct timespec *timeout);
/* Returns the exit status, or dies of the same signal. */
int end_like(int status);

/* The command and its scripts: words.c */

/* An array of texts, without their quotes. An empty one ends each line of a script. */
json_t *words_of(char **command);
/* "" past the end. */
const char *word_at(const json_t *words, size_t index);
bool is_program(const char *word, const char *name);
bool mentions(const json_t *words, const char *name);
/* The real path of what execvp() would run, to be freed, or NULL. */
char *find_program(const char *name);

/* Slurm: slurm.c */

/* Sets job->step and job->speaks. */
void find_slurm_task(struct job *job);
/* Whether the ranks may start after the command has ended. */
bool is_submitted(const struct job *job);
/* Whether this host may be a login node, which runs no rank. */
bool runs_elsewhere(const struct job *job);

/* Where the ranks leave their statistics: folder.c */

/* Names it to the ranks in variable. Returns false with errno set. */
bool make_folder(struct folder *folder, const char *path, mode_t mode, const char *variable);
/* wanted may be NULL. Sets FI_OFI_COMP_STATS, or says why it cannot. */
bool open_folder(struct job *job, const char *wanted);
void close_folder(struct job *job);

/* Where they leave their messages: capture_folder.c */

bool open_capture(struct job *job, const char *wanted);
void tell_of_capture(const struct job *job);

/* Whether the job may start. If not, that has been explained: probe.c */
bool probe_provider(const struct job *job);

/* An object whose keys name the options and variables that keep the job from comp: overrides.c */
json_t *find_overrides(const struct job *job);

/* Once the command has ended: outcome.c */

json_t *summarise_job(const struct job *job);
/* On standard error. */
void tell_outcome(const struct job *job);

/* A smaller change is not worth a change of transport, however steady. */
#define LEAST_CHANGE 1.02

/* What compare makes of its result's "runs", and of the summary of one with comp: verdict.c */
void add_verdict(json_t *result, const json_t *summary);
/* That result in words: compare_text.c */
void print_comparison(const json_t *result, const json_t *summary);

#endif /* JOB_H */
