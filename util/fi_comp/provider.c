/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the provider's files, and has libfabric load and choose them. */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "tool.h"

static const char *known_lower(const char *text)
{
	static const char *const names[] = { "tcp", "verbs" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcasecmp(text, names[i]))
			return names[i];
	}
	return NULL;
}

const char *parse_lower(const char *text)
{
	if (!known_lower(text))
		usage_error("--over takes tcp or verbs, not '%s'", printable(text));
	return known_lower(text);
}

/* The real path of base/rest, if the provider is there. */
static char *provider_in(const char *base, const char *rest)
{
	char *file = format_text("%s/%s/libcomp-fi.so", base, rest);
	char *folder = access(file, R_OK) ? NULL : realpath(dirname(file), NULL);

	free(file);
	return folder;
}

static char *find_on_path(const char *path)
{
	/* libfabric reads a leading @ or + as a request about order. */
	char *list = must(strdup(path + strspn(path, "@+"))), *rest, *folder = NULL;

	for (char *item = strtok_r(list, ":", &rest); item && !folder;
	     item = strtok_r(NULL, ":", &rest))
		folder = provider_in(item, ".");
	free(list);
	return folder;
}

/* A prefix may have been moved since it was configured, or this may be the build tree. */
static char *find_near_tool(void)
{
	static const char *const places[] = { "../lib/libfabric", "../../prov/comp/.libs" };
	char *self = realpath("/proc/self/exe", NULL), *folder = NULL;
	const char *home = self ? dirname(self) : NULL;

	for (size_t i = 0; home && !folder && i < ARRAY_SIZE(places); i++)
		folder = provider_in(home, places[i]);
	free(self);
	return folder ? folder : provider_in(PROVIDER_DIR, ".");
}

/* Without --over, an FI_PROVIDER that is set already says what to run over. */
static void name_provider(const char *lower)
{
	const char *before = getenv("FI_PROVIDER");
	char *name;

	if (!lower && before && *before) {
		if (*before != '^' && strcasestr(before, "comp"))
			return;
		name = must(strndup(before, strcspn(before, ";")));
		lower = known_lower(name);
		free(name);
		if (!lower)
			say("using FI_PROVIDER=comp in place of '%s'", printable(before));
	}
	name = format_text("comp%s%s", lower ? ";" : "", lower ? lower : "");
	setenv("FI_PROVIDER", name, 1);
	free(name);
}

static const char *put_on_path(const char **advice)
{
	const char *path = getenv("FI_PROVIDER_PATH");
	static char *folder;
	char *longer;

	folder = path ? find_on_path(path) : NULL;
	if (folder)
		return folder;
	folder = find_near_tool();
	if (!folder) {
		*advice = "Run 'make install', or set FI_PROVIDER_PATH to the folder of "
			  "libcomp-fi.so";
		return NULL;
	}
	if (strchr(folder, ':')) {
		*advice = "Install comp under a path with no ':', which splits FI_PROVIDER_PATH";
		return NULL;
	}
	longer = path && *path ? format_text("%s:%s", path, folder) : format_text("%s", folder);
	setenv("FI_PROVIDER_PATH", longer, 1);
	free(longer);
	return folder;
}

const char *select_provider(const char *lower, const json_t *words, const char **advice)
{
	char *intel_plugins = find_intel_plugins(words);
	const char *folder = put_on_path(advice);

	if (intel_plugins)
		adopt_intel_provider();
	name_provider(lower);
	if (intel_plugins && folder)
		load_beside_intel_plugins(intel_plugins, folder);
	free(intel_plugins);
	return folder;
}
