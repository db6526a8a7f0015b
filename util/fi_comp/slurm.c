/* SPDX-License-Identifier: BSD-2-Clause */
/* Where fi_comp stands in a Slurm job: around sbatch, around srun, or inside it. */
#include <stdlib.h>
#include <string.h>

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

bool is_submitted(const struct job *job)
{
	return mentions(job->words, "sbatch") && !mentions(job->words, "--wait") &&
	       !mentions(job->words, "-W");
}

/* salloc's shell has the job's number, but only a node of the job has a name from slurmd. */
bool runs_elsewhere(const struct job *job)
{
	return mentions(job->words, "srun") || mentions(job->words, "sbatch") ||
	       mentions(job->words, "salloc") ||
	       (getenv("SLURM_JOB_ID") && !getenv("SLURMD_NODENAME"));
}
