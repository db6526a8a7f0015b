/* SPDX-License-Identifier: BSD-2-Clause */
/* One process's statistics file: its name, who wrote it, and replacing it whole. */
#include "stats/file.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/trim.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

/* The kernel allows any bytes, but these suit both a file name and JSON. */
static const char *host_name(char name[HOST_NAME_MAX + 1])
{
	if (gethostname(name, HOST_NAME_MAX + 1))
		return "unknown";
	for (char *at = name; *(at += strspn(at, HOST_CHARACTERS));)
		*at = '_';
	return name;
}

/* Containers share host names and pids, and pids come round again, so a random part follows. */
char *comp_process_file_name(const char *setting, mode_t mode, const char *suffix)
{
	char host[HOST_NAME_MAX + 1], *cwd = NULL, *copy, *folder, *path;
	uint64_t random;

	copy = getentropy(&random, sizeof(random)) ? NULL : strdup(setting);
	if (!copy)
		return NULL;
	folder = comp_trim_path(copy);
	/* The application may change its directory later. A failure shows when the file is made. */
	if (folder[0] != '/')
		cwd = getcwd(NULL, 0);
	mkdir(folder, mode);
	if (asprintf(&path, "%s%s%s/comp-%s-%d-%016" PRIx64 "%s", cwd ? cwd : "", cwd ? "/" : "",
		     folder, host_name(host), getpid(), random, suffix) < 0)
		path = NULL;
	free(cwd);
	free(copy);
	return path;
}

static json_t *number_from(const char *variable)
{
	const char *text = getenv(variable);
	char *end;
	long value = text ? strtol(text, &end, 10) : -1;

	return value >= 0 && value <= INT_MAX && end != text && !*end ? json_integer(value) : NULL;
}

/* A copy of a file keeps it, whatever the copy is called. */
static json_t *new_id(void)
{
	uint64_t random;

	return getentropy(&random, sizeof(random)) ? NULL : json_sprintf("%016" PRIx64, random);
}

static json_t *slurm_step(void)
{
	json_t *job = number_from("SLURM_JOB_ID"), *step = number_from("SLURM_STEP_ID");
	json_t *name = NULL;

	if (job && step)
		name = json_sprintf("%lld.%lld", json_integer_value(job), json_integer_value(step));
	json_decref(job);
	json_decref(step);
	return name;
}

json_t *comp_stats_file_header(void)
{
	/* Slurm's come last, since a launcher that it started hands them down to every rank. */
	static const struct {
		const char *rank, *ranks;
	} launchers[] = {
		{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" },
		{ "PMI_RANK", "PMI_SIZE" },
		{ "SLURM_PROCID", "SLURM_STEP_NUM_TASKS" },
	};
	json_t *rank = NULL, *ranks = NULL;
	char host[HOST_NAME_MAX + 1];

	for (size_t i = 0; i < sizeof(launchers) / sizeof(launchers[0]) && !rank; i++) {
		rank = number_from(launchers[i].rank);
		ranks = rank ? number_from(launchers[i].ranks) : NULL;
	}
	return json_pack("{ss si ss si so* so* so* so*}", "format", COMP_RECORD_FORMAT, "version",
			 COMP_RECORD_VERSION, "host", host_name(host), "pid", getpid(), "id",
			 new_id(), "rank", rank, "ranks", ranks, "slurm_step", slurm_step());
}

static int write_new(const char *path, const json_t *record)
{
	FILE *file = fopen(path, "wxe");
	bool failed;

	if (!file)
		return -errno;
	failed = json_dumpf(record, file, JSON_INDENT(1)) || fputc('\n', file) == EOF;
	if (fclose(file))
		return -errno;
	return failed ? -EIO : 0;
}

int comp_stats_file_write(const char *path, const json_t *record)
{
	char *draft;
	int ret;

	if (asprintf(&draft, "%s.part", path) < 0)
		return -ENOMEM;
	ret = write_new(draft, record);
	if (!ret && rename(draft, path))
		ret = -errno;
	if (ret)
		unlink(draft);
	free(draft);
	return ret;
}

void comp_stats_file_note_failure(const char *setting, const char *cause)
{
	static atomic_flag noted = ATOMIC_FLAG_INIT;
	json_t *record;
	char *path;

	if (!setting || atomic_flag_test_and_set(&noted))
		return;
	path = comp_stats_file_name(setting);
	record = comp_stats_file_header();
	if (path && !json_object_update_new(record, json_pack("{ss ss}", "format",
							      COMP_FAILURE_FORMAT, "cause", cause)))
		comp_stats_file_write(path, record);
	json_decref(record);
	free(path);
}
