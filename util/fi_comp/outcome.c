/* SPDX-License-Identifier: BSD-2-Clause */
/* What `fi_comp run` says after its job: what comp saved, or why it was not used. */
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

#define LEAD "fi_comp: "
#define RULE "***********************************************************"
/* MPI_Finalize has the ranks end together, but a file server may take a while to show it. */
#define TASK_WAIT_SECONDS 5
#define TASK_POLL_MICROSECONDS 200000

json_t *summarise_job(const struct job *job)
{
	json_t *names = list_folder(job->stats.path), *summary, *unused;
	const char *name;

	/* Another task's rank may have written before this task first looked. */
	json_object_foreach(job->step ? NULL : job->stats.earlier, name, unused)
		json_object_del(names, name);
	summary = summarise(job->stats.path, names, job->step, NULL);
	json_decref(names);
	return summary;
}

static bool lacks_ranks(const json_t *summary)
{
	return number_of(summary, "ranks_reporting") < number_of(summary, "ranks");
}

static bool is_partial(const json_t *summary)
{
	return lacks_ranks(summary) || number_of(summary, "unfinished");
}

static json_t *await_summary(const struct job *job)
{
	time_t deadline = time(NULL) + TASK_WAIT_SECONDS;
	json_t *summary = summarise_job(job);

	while (job->step && !job->status && is_partial(summary) && time(NULL) < deadline) {
		usleep(TASK_POLL_MICROSECONDS);
		json_decref(summary);
		summary = summarise_job(job);
	}
	return summary;
}

/* Returns whether there were any. */
static bool name_overrides(const struct job *job)
{
	json_t *overrides = find_overrides(job), *unused;
	bool any = json_object_size(overrides);
	const char *sentence;

	json_object_foreach(overrides, sentence, unused)
		say("%s", sentence);
	json_decref(overrides);
	return any;
}

static void name_job_failure(int status)
{
	if (WIFEXITED(status))
		say("The job failed with status %d before any rank had opened comp.",
		    WEXITSTATUS(status));
	else
		say("The job was ended by signal %d (%s) before any rank had opened comp.",
		    WTERMSIG(status), strsignal(WTERMSIG(status)));
}

static void suggest_missing_comp(const struct job *job)
{
	say("Every host needs comp in %s;", printable(job->provider_folder));
	say("'fi_comp check' on a host shows whether it has.");
}

static void warn_of_no_use(const struct job *job, const json_t *summary)
{
	bool explained;

	say(RULE);
	say("WARNING: no rank used comp.");
	explained = print_failures(stderr, LEAD, summary);
	explained |= name_overrides(job);
	if (!explained && job->status) {
		name_job_failure(job->status);
		say("See its own messages above. If they tell of no network or provider:");
		suggest_missing_comp(job);
	} else if (!explained) {
		say("If a line from ofi_comp above says that it cannot write, comp was used:");
		say("give --stats a folder that every host shares. Otherwise the MPI was");
		say("built without libfabric (ofi), or the hosts lack comp.");
		suggest_missing_comp(job);
	}
	say(RULE);
}

static void explain_missing_ranks(const struct job *job, const json_t *summary)
{
	if (print_failures(stderr, LEAD, summary) || name_overrides(job))
		return;
	say("Rank %.0f left no statistics. Unless a line from ofi_comp above says that it",
	    number_of(summary, "first_missing_rank"));
	say("cannot write, its host probably lacks comp.");
	suggest_missing_comp(job);
}

static void explain_no_data(const struct job *job, const json_t *summary)
{
	if (number_of(summary, "hosts") == 1) {
		say("no rank sent data through comp; within one host an MPI uses its own shared "
		    "memory");
		return;
	}
	say(RULE);
	say("WARNING: comp was opened, but no rank sent data through it.");
	if (!name_overrides(job))
		say("The MPI chose another transport, or the ranks exchanged nothing.");
	say(RULE);
}

static void tell_of_use(const struct job *job, const json_t *summary)
{
	const json_t *sent = member(member(summary, "totals"), "sent");

	if (!as_json)
		print_figures(stderr, LEAD, summary);
	if (job->step && !job->status && is_partial(summary)) {
		say("other tasks are still running, or do not share this folder, so the totals are "
		    "too low");
		return;
	}
	if (!as_json)
		print_gaps(stderr, LEAD, summary);
	if (lacks_ranks(summary))
		explain_missing_ranks(job, summary);
	else if (!number_of(sent, "plain_bytes") && !number_of(summary, "unfinished"))
		explain_no_data(job, summary);
}

/* All on standard error, since standard output is the job's. */
void tell_outcome(const struct job *job)
{
	json_t *summary = await_summary(job);
	bool used = number_of(summary, "processes");
	bool pending = is_submitted(job) && (!used || is_partial(summary));

	if (!pending)
		name_skipped_files(summary);
	if (pending && !job->status) {
		name_overrides(job);
		say("once the job has ended, see what comp saved with: fi_comp report %s",
		    quoted(job->stats.path));
	} else if (!used) {
		warn_of_no_use(job, summary);
	} else {
		tell_of_use(job, summary);
		if (job->stats.kind == FOLDER_KEPT)
			say("the statistics are kept: fi_comp report %s", quoted(job->stats.path));
	}
	if (as_json && job->stats.kind != FOLDER_TEMPORARY)
		json_object_set_new(summary, "folder", json_text(job->stats.path));
	if (as_json && job->capture.path)
		json_object_set_new(summary, "capture", json_text(job->capture.path));
	if (as_json)
		print_json(stderr, summary);
	json_decref(summary);
}
