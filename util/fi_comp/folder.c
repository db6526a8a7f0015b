/* SPDX-License-Identifier: BSD-2-Clause */
/* The folder in which a job's ranks leave their statistics. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/trim.h"
#include "job.h"

/* Hosts rarely share /tmp, but nearly always the working directory. */
static char *writable_base(void)
{
	const char *bases[] = { ".", getenv("HOME"), getenv("TMPDIR"), "/tmp" };

	for (size_t i = 0; i < ARRAY_SIZE(bases); i++) {
		char *base = bases[i] && !access(bases[i], W_OK) ? realpath(bases[i], NULL) : NULL;

		if (base)
			return base;
	}
	return NULL;
}

/*
 * The provider makes only a path's last folder, so with two new ones nothing is left behind on a
 * host that sees neither.
 */
static char *make_temporary(void)
{
	const char *bases[] = { ".", getenv("HOME"), getenv("TMPDIR"), "/tmp" };
	char *path = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(bases) && !path; i++) {
		char *outer = format_text("%s/.fi_comp.XXXXXX", bases[i] ? bases[i] : ".");

		if (mkdtemp(outer))
			path = format_text("%s/stats", outer);
		free(outer);
	}
	return path;
}

/* For ranks that outlast this fi_comp. The tasks of a step must all come to the same name. */
static char *name_kept(const char *step)
{
	char *base = writable_base(), *path;

	if (!base)
		return NULL;
	path = format_text("%s/fi_comp-%s", base, step ? step : "XXXXXX");
	free(base);
	if (step || mkdtemp(path))
		return path;
	free(path);
	return NULL;
}

/* The provider would trim a last blank or quote that is really part of the name. */
static void name_folder(const struct folder *folder, const char *variable)
{
	char last = folder->path[strlen(folder->path) - 1];
	char *setting = format_text("%s%s", folder->path, strchr(COMP_PADDING, last) ? "/" : "");

	setenv(variable, setting, 1);
	free(setting);
}

bool make_folder(struct folder *folder, const char *path, mode_t mode, const char *variable)
{
	folder->earlier = NULL;
	if (mkdir(path, mode) && errno != EEXIST)
		return false;
	folder->path = realpath(path, NULL);
	if (folder->path && !access(folder->path, W_OK))
		folder->earlier = list_folder(folder->path);
	if (folder->earlier)
		name_folder(folder, variable);
	return folder->earlier;
}

bool open_folder(struct job *job, const char *wanted)
{
	struct folder *folder = &job->stats;
	char *path;

	if (wanted) {
		folder->kind = FOLDER_NAMED;
		path = must(strdup(wanted));
	} else if (job->step || is_submitted(job)) {
		folder->kind = FOLDER_KEPT;
		path = name_kept(job->step);
	} else {
		folder->kind = FOLDER_TEMPORARY;
		path = make_temporary();
	}
	if (!path || !make_folder(folder, path, 0777, "FI_OFI_COMP_STATS"))
		say("cannot keep statistics in %s: %s. Name another folder with --stats",
		    printable(path ? path : "."), strerror(errno));
	free(path);
	return folder->earlier;
}

static void remove_temporary(char *folder)
{
	json_t *names = list_folder(folder), *unused;
	const char *name;

	json_object_foreach(names, name, unused) {
		char *path = format_text("%s/%s", folder, name);

		unlink(path);
		free(path);
	}
	json_decref(names);
	rmdir(folder);
	*strrchr(folder, '/') = '\0';
	rmdir(folder);
}

void close_folder(struct job *job)
{
	struct folder *folder = &job->stats;

	if (folder->kind == FOLDER_TEMPORARY)
		remove_temporary(folder->path);
	/* If it is empty, nothing was submitted. Another task may be about to use it, though. */
	if (folder->kind == FOLDER_KEPT && job->status && !job->step)
		rmdir(folder->path);
	json_decref(folder->earlier);
	free(folder->path);
}
