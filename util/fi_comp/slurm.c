/* SPDX-License-Identifier: BSD-2-Clause */
/* Where fi_comp stands in a Slurm job: around sbatch, around srun, or inside it. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "job.h"
#include "stats/file.h"

/* `srun --pty` starts a shell in the first task, and what is typed there is a job of its own. */
void find_slurm_task(struct job *job)
{
	json_t *self = must(comp_stats_file_header());
	const char *step = text_of(self, "slurm_step");

	if (step && number_of(self, "ranks") > 1 && !getenv("SLURM_PTY_PORT"))
		job->step = must(strdup(step));
	job->speaks = !job->step || !number_of(self, "rank");
	json_decref(self);
}

static bool is_file(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode);
}

/*
 * Whether --wait is among the options that start at index. They end with the line, at the script or
 * at --wrap, after which a -W is some other program's.
 */
static bool options_wait(const json_t *words, size_t index)
{
	bool may_be_value = false;

	for (; index < json_array_size(words); index++) {
		const char *word = word_at(words, index);

		if (!strcmp(word, "--wait") || !strcmp(word, "-W"))
			return true;
		if (!*word || !strncmp(word, "--wrap", strlen("--wrap")) ||
		    (*word != '-' && (!may_be_value || is_file(word))))
			break;
		may_be_value = *word == '-' && !strchr(word, '=');
	}
	return false;
}

bool is_submitted(const struct job *job)
{
	for (size_t i = 0; i < json_array_size(job->words); i++) {
		const char *word = word_at(job->words, i);

		if ((is_program(word, "sbatch") || !strcmp(word, "#SBATCH")) &&
		    options_wait(job->words, i + 1))
			return false;
	}
	return mentions(job->words, "sbatch");
}

/* salloc's shell has the job's number, but only a node of the job has a name from slurmd. */
bool runs_elsewhere(const struct job *job)
{
	return mentions(job->words, "srun") || mentions(job->words, "sbatch") ||
	       mentions(job->words, "salloc") ||
	       (getenv("SLURM_JOB_ID") && !getenv("SLURMD_NODENAME"));
}
