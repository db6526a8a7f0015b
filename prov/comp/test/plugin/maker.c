/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes plug-ins at run time from a test's own functions. */
#include "maker.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "runs.h"

#define MOST 32

size_t plugin_encode(const struct fi_comp_chunk *chunk)
{
	CHECK_EQ(chunk->size, sizeof(*chunk));
	return runs_encode(chunk->plain, chunk->plain_len, chunk->coded, chunk->coded_len);
}

int plugin_decode(const struct fi_comp_chunk *chunk)
{
	CHECK_EQ(chunk->size, sizeof(*chunk));
	return runs_decode(chunk->coded, chunk->coded_len, chunk->plain, chunk->plain_len);
}

struct fi_comp_plugin *plugin_calls(const char *name)
{
	static struct fi_comp_plugin made[MOST];
	static size_t count;

	CHECK(count < MOST);
	made[count] = (struct fi_comp_plugin){ .size = sizeof(made[count]),
					       .name = name,
					       .format = 1,
					       .encode = plugin_encode,
					       .decode = plugin_decode };
	return &made[count++];
}

/* The copy stays open, so that no later one has the same path. */
const char *plugin_file(const struct fi_comp_plugin *calls)
{
	static char paths[MOST][32];
	static size_t count;
	const char *given = getenv("COMP_TEST_PLUGIN");
	int blank = open(given ? given : BLANK_PATH, O_RDONLY), copy = memfd_create("plug-in", 0);
	const struct fi_comp_plugin **slot;
	void *library;

	CHECK(count < MOST && blank >= 0 && copy >= 0);
	CHECK_LT(0, sendfile(copy, blank, NULL, 16 * MIB));
	close(blank);
	snprintf(paths[count], sizeof(paths[count]), "/proc/self/fd/%d", copy);
	library = dlopen(paths[count], RTLD_NOW);
	if (!library)
		die("%s", dlerror());
	slot = dlsym(library, "blank_calls");
	*slot = calls;
	return paths[count++];
}

void plugin_add(const struct fi_comp_plugin *calls)
{
	static char list[MOST * 32];
	size_t used = strlen(list);

	snprintf(list + used, sizeof(list) - used, "%s%s", used ? ":" : "", plugin_file(calls));
	setting("PLUGINS", list);
}
