/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_comp compare: runs a job several times without comp and with it, and keeps the output. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

#define REPEAT 3
#define TICK_NANOSECONDS 200000000
#define TAIL_BYTES 800

struct comparison {
	struct job job;
	/* The command and the environment as the user gave them. */
	char **command, **environment;
	size_t total; /* of runs */
	char *folder;
	int input;
	off_t input_start;

	json_t *runs;
	double spent;	 /* seconds, in all of them */
	json_t *summary; /* of the latest with comp */
	int status;	 /* as from wait(), if the comparison stops */
};

/* The copy, and those of the texts, last as long as the process. Leaves out the text unwanted. */
static char **copy_texts(char *const *texts, const char *unwanted)
{
	size_t count = 0;
	char **copy;

	while (texts[count])
		count++;
	copy = must(calloc(count + 1, sizeof(*copy)));
	for (count = 0; *texts; texts++) {
		if (!unwanted || strcmp(*texts, unwanted) != 0)
			copy[count++] = must(strdup(*texts));
	}
	return copy;
}

static char *stray_statistics(const struct comparison *comparison)
{
	return format_text("%s/default.stats", comparison->folder);
}

/* A site may have turned comp on for every job. Statistics from a default run would show that. */
static void keep_default_route(struct comparison *comparison, const char *provider)
{
	char *stats = stray_statistics(comparison), *unwanted = NULL;

	if (provider && *provider != '^' && strcasestr(provider, "comp")) {
		say("the runs without comp leave out FI_PROVIDER='%s'", printable(provider));
		unwanted = format_text("FI_PROVIDER=%s", provider);
	}
	setenv("FI_OFI_COMP_STATS", stats, 1);
	comparison->environment = copy_texts(environ, unwanted);
	comparison->command = copy_texts(comparison->job.command, NULL);
	free(unwanted);
	free(stats);
}

static bool make_output_folder(struct comparison *comparison, const char *wanted)
{
	char fresh[] = "fi_comp-compare-XXXXXX";
	const char *path = wanted ? wanted : fresh;
	json_t *names = NULL;
	bool is_empty;

	if (wanted ? !mkdir(wanted, 0777) || errno == EEXIST : !!mkdtemp(fresh))
		names = list_folder(path);
	is_empty = names && !json_object_size(names);
	if (is_empty)
		comparison->folder = must(realpath(path, NULL));
	else
		say("cannot keep the output in %s: %s. Name another folder with --output",
		    printable(wanted ? wanted : "."), names ? "it is not empty" : strerror(errno));
	json_decref(names);
	return is_empty;
}

/* Every run must read the same, and only a file can be read again. */
static void choose_input(struct comparison *comparison)
{
	struct stat status = { 0 };

	fstat(STDIN_FILENO, &status);
	if (S_ISFIFO(status.st_mode))
		say("the runs get no standard input, since a pipe can be read only once; '< FILE' "
		    "works");
	comparison->input =
		S_ISREG(status.st_mode) ? STDIN_FILENO : open("/dev/null", O_RDONLY | O_CLOEXEC);
	comparison->input_start = lseek(comparison->input, 0, SEEK_CUR);
}

/* Returns its descriptor, or -1, and notes its path in the run under key. */
static int open_log(const char *stem, const char *suffix, json_t *run, const char *key)
{
	char *path = format_text("%s.%s", stem, suffix);
	int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);

	if (fd < 0)
		say("cannot write %s: %s", printable(path), strerror(errno));
	json_object_set_new(run, key, json_text(path));
	free(path);
	return fd;
}

static void show_tail(int log, const char *path)
{
	off_t start = MAX(lseek(log, 0, SEEK_END) - TAIL_BYTES, 0);
	char text[TAIL_BYTES + 1] = "", *rest;

	if (pread(log, text, TAIL_BYTES, start) <= 0)
		return;
	say("the end of %s:", printable(path));
	for (char *line = strtok_r(text + (start ? strcspn(text, "\n") : 0), "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest))
		fprintf(stderr, "  | %s\n", printable(line));
}

/* Until one run has ended, nothing tells how long they take. */
static double time_process(const struct comparison *comparison, struct process *process)
{
	double start = wall_seconds(), done = (double)json_array_size(comparison->runs);
	char label[48];

	snprintf(label, sizeof(label), "run %.0f of %zu", done + 1, comparison->total);
	if (!start_process(process))
		return 0;
	while (!await_process(process, &(struct timespec){ .tv_nsec = TICK_NANOSECONDS })) {
		double part =
			done ? fmin((wall_seconds() - start) * done / comparison->spent, 1) : 0;

		show_progress((done + part) / (double)comparison->total, label);
	}
	hide_progress();
	return wall_seconds() - start;
}

static const char *judge_default_run(const struct comparison *comparison)
{
	char *stats = stray_statistics(comparison);
	json_t *names = list_folder(stats), *summary = summarise(stats, names, NULL, NULL);
	bool used = number_of(summary, "processes");

	json_decref(summary);
	json_decref(names);
	free(stats);
	return used ? "the job used comp without being told to. Turn it off in the command, the "
		      "environment or the site's files"
		    : NULL;
}

static const char *judge_comp_run(struct comparison *comparison, int log, const json_t *run)
{
	json_decref(comparison->summary);
	comparison->summary = summarise_job(&comparison->job);
	if (number_of(member(member(comparison->summary, "totals"), "sent"), "plain_bytes"))
		return NULL;
	show_tail(log, text_of(run, "errors"));
	tell_outcome(&comparison->job);
	return "no data went through comp, so there is nothing to compare";
}

static const char *explain_failure(struct comparison *comparison, const struct process *process,
				   const json_t *run)
{
	int status = process->status;

	comparison->status = status;
	show_tail(process->streams[STDOUT_FILENO], text_of(run, "output"));
	show_tail(process->streams[STDERR_FILENO], text_of(run, "errors"));
	if (WIFEXITED(status))
		say("the job failed with status %d", WEXITSTATUS(status));
	else
		say("the job was ended by signal %d (%s)", WTERMSIG(status),
		    strsignal(WTERMSIG(status)));
	return "a run failed";
}

/* These two return why the comparison must stop, or NULL. */
static const char *run_logged(struct comparison *comparison, bool with_comp, const int *streams,
			      json_t *run)
{
	struct process process = { .command = with_comp ? comparison->job.command
							: comparison->command,
				   .environment = with_comp ? environ : comparison->environment,
				   .streams = streams };
	size_t number = json_array_size(comparison->runs) + 1;
	double seconds;

	lseek(comparison->input, comparison->input_start, SEEK_SET);
	seconds = time_process(comparison, &process);
	comparison->spent += seconds;
	json_object_update_new(run, json_pack("{sf si}", "seconds", seconds, "status",
					      WIFEXITED(process.status)
						      ? WEXITSTATUS(process.status)
						      : 128 + WTERMSIG(process.status)));
	json_array_append(comparison->runs, run);
	say("run %zu of %zu, %-12s %s", number, comparison->total,
	    with_comp ? "with comp:" : "default:", seconds_text(seconds));
	if (stop_signal()) {
		comparison->status = W_EXITCODE(0, stop_signal());
		return "interrupted";
	}
	if (process.status)
		return explain_failure(comparison, &process, run);
	return with_comp ? judge_comp_run(comparison, streams[STDERR_FILENO], run)
			 : judge_default_run(comparison);
}

static const char *run_once(struct comparison *comparison, bool with_comp)
{
	const char *route = with_comp ? "comp" : "default", *problem = "a run could not be started";
	char *stem = format_text("%s/%zu-%s", comparison->folder,
				 json_array_size(comparison->runs) + 1, route);
	char *stats = format_text("%s.stats", stem);
	json_t *run = must(json_pack("{ss}", "transport", route));
	int streams[] = { comparison->input, open_log(stem, "out", run, "output"),
			  open_log(stem, "err", run, "errors") };

	if (streams[1] >= 0 && streams[2] >= 0 &&
	    (!with_comp || open_folder(&comparison->job, stats))) {
		problem = run_logged(comparison, with_comp, streams, run);
		if (with_comp)
			close_folder(&comparison->job);
	}
	for (size_t i = STDOUT_FILENO; i < ARRAY_SIZE(streams); i++) {
		if (streams[i] >= 0)
			close(streams[i]);
	}
	json_decref(run);
	free(stats);
	free(stem);
	return problem;
}

/* Default, comp, comp, default and so on, so that neither gains by a drift or by going second. */
static int compare(struct comparison *comparison)
{
	const char *problem = NULL;
	json_t *result;

	comparison->runs = must(json_array());
	comparison->status = W_EXITCODE(EXIT_FAILURE, 0);
	say("running the job %zu times; the output is kept in %s", comparison->total,
	    printable(comparison->folder));
	for (size_t i = 0; i < comparison->total && !problem; i++)
		problem = run_once(comparison, (i + 1) / 2 % 2);
	result = must(json_pack("{ss si so so ss*}", "format", "fi_comp compare", "version", 1,
				"folder", json_text(comparison->folder), "runs", comparison->runs,
				"error", problem));
	if (problem)
		say("stopped with no verdict: %s", problem);
	else
		add_verdict(result, comparison->summary);
	if (as_json)
		print_json(stdout, result);
	else if (!problem)
		print_comparison(result, comparison->summary);
	json_decref(comparison->summary);
	json_decref(result);
	return problem ? end_like(comparison->status) : EXIT_SUCCESS;
}

static int compare_main(int argc, char **argv)
{
	static const struct option options[] = { { "repeat", required_argument, NULL, 'r' },
						 { "output", required_argument, NULL, 'd' },
						 JOB_OPTIONS,
						 COMMON_OPTIONS };
	static struct comparison comparison = { .total = 2 * (size_t)REPEAT };
	struct job *job = &comparison.job;
	const char *output = NULL;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		if (option == 'r')
			comparison.total = 2 * (size_t)parse_count("repeat", optarg);
		else if (option == 'd')
			output = optarg;
		else
			take_job_option(job, option);
	}
	take_command(job, argv);
	if (job->step || mentions(job->words, "sbatch"))
		usage_error("compare must time the launcher itself. Put it in the batch script, as "
			    "in: fi_comp compare -- srun ./program");
	if (!make_output_folder(&comparison, output))
		return EXIT_NOT_STARTED;
	keep_default_route(&comparison, getenv("FI_PROVIDER"));
	if (!prepare_provider(job)) {
		rmdir(comparison.folder);
		return EXIT_NOT_STARTED;
	}
	prepare_launchers(job->command);
	choose_input(&comparison);
	hold_signals();
	return compare(&comparison);
}

const struct command compare_command = {
	.name = "compare",
	.summary = "Time a job without comp and with it, and give a verdict",
	.help = "usage: fi_comp compare [OPTION...] -- COMMAND [ARGUMENT...]\n\n"
		"Runs the job SEVERAL TIMES, six by default: on the MPI's default transport and\n"
		"with comp, in alternating order. So it must be safe to repeat. Then prints both\n"
		"times, the speed-up, the bytes saved, and whether to leave comp on. It stops at\n"
		"a run that fails.\n\n"
		"  --repeat N        run N times each way [3]\n"
		"  --output DIR      keep each run's output here [a new "
		"fi_comp-compare-XXXXXX]\n" JOB_OPTIONS_HELP
		"  --json            print the result as JSON\n",
	.main = compare_main,
};
