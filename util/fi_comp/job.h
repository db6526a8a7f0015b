/* SPDX-License-Identifier: BSD-2-Clause */
/* What `fi_comp run` knows of its job, and the steps before and after it. */
#ifndef JOB_H
#define JOB_H

#include "tool.h"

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
	const char *provider_folder;
	struct folder stats;
	/* Set if this fi_comp is one of several tasks of a Slurm step, each around one rank. */
	char *step;
	bool speaks; /* for the job; of several tasks only the first does */
	int status;  /* as from wait() */
};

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

/* wanted may be NULL. Sets FI_OFI_COMP_STATS, or says why it cannot. */
bool open_folder(struct job *job, const char *wanted);
void close_folder(struct job *job);

/* Whether the job may start. If not, that has been explained: probe.c */
bool probe_provider(const struct job *job);

/* An object whose keys name the options and variables that keep the job from comp: overrides.c */
json_t *find_overrides(const struct job *job);

/* Once the command has ended, on standard error: outcome.c */
void tell_outcome(const struct job *job);

#endif /* JOB_H */
