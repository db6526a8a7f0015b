/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Intel MPI brings a libfabric of its own, in which tcp and verbs are plug-ins too. That libfabric
 * searches only the first folder of FI_PROVIDER_PATH, but also loads each file named with a +.
 */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

static char *plugins_in(const char *base, const char *rest)
{
	char *file = format_text("%s/%s/libtcp-fi.so", base, rest);
	char *folder = access(file, R_OK) ? NULL : realpath(dirname(file), NULL);

	free(file);
	return folder;
}

static char *plugins_on(const char *variable)
{
	const char *path = getenv(variable);
	char *list = must(strdup(path ? path + (*path == '@') : "")), *rest, *folder = NULL;

	for (char *item = strtok_r(list, ":", &rest); item && !folder;
	     item = strtok_r(NULL, ":", &rest))
		folder = plugins_in(item, ".");
	free(list);
	return folder;
}

static char *plugins_near_launcher(const json_t *words)
{
	char *folder = NULL;

	for (size_t i = 0; i < json_array_size(words) && !folder; i++) {
		const char *word = word_at(words, i);
		char *launcher = NULL;

		if (is_program(word, "mpirun") || is_program(word, "mpiexec") ||
		    is_program(word, "mpiexec.hydra"))
			launcher = find_program(word);
		if (launcher)
			folder = plugins_in(dirname(launcher), "../lib");
		free(launcher);
	}
	return folder;
}

char *find_intel_plugins(const json_t *words)
{
	char *folder = plugins_on("FI_PROVIDER_PATH");

	if (!folder)
		folder = plugins_on("LD_LIBRARY_PATH");
	return folder ? folder : plugins_near_launcher(words);
}

/* It outranks FI_PROVIDER, and can say what to run over just as well. */
void adopt_intel_provider(void)
{
	const char *name = getenv("I_MPI_OFI_PROVIDER"), *other = getenv("FI_PROVIDER");

	if (name && *name && !(other && strcasestr(other, "comp")))
		setenv("FI_PROVIDER", name, 1);
	unsetenv("I_MPI_OFI_PROVIDER");
}

/* The rest of the path stays, for any other libfabric that the job may use. */
void load_beside_intel_plugins(const char *plugins, const char *provider_folder)
{
	const char *path = getenv("FI_PROVIDER_PATH");
	char *files = format_text(":+%s/libcomp-fi.so:+%s/libcomp-name-fi.so", provider_folder,
				  provider_folder);
	char *first, *longer;
	bool ordered, leads;

	if (!path)
		path = "";
	ordered = *path == '@';
	path += ordered;
	first = must(strndup(path, strcspn(path, ":")));
	longer = plugins_in(first, ".");
	leads = longer;
	free(longer);
	longer = format_text("%s%s%s%s%s", ordered ? "@" : "", leads ? "" : plugins,
			     leads ? "" : ":", path, strstr(path, files) ? "" : files);
	setenv("FI_PROVIDER_PATH", longer, 1);
	free(longer);
	free(first);
	free(files);
}
