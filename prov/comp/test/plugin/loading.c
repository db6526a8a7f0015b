/* SPDX-License-Identifier: BSD-2-Clause */
/* Which plug-ins load, and what is said of those that do not. */
#include <stdio.h>
#include <unistd.h>

#include "../api/extensions/support.h"
#include "maker.h"

#define BUILT_IN "auto, none, pack, lz4, zstd, strong, 842"
#define SOLO(function) CASE(function, .ranks = 1)

static int get_any_info(struct fi_info **info)
{
	struct fi_info *hints = hints_new(0);
	int ret = get_info(hints, info);

	fi_freeinfo(hints);
	return ret;
}

static void check_codecs(const char *codecs)
{
	const struct fi_comp_attr *attr;
	struct fi_info *info;

	OK(get_any_info(&info));
	attr = info->nic->prov_attr;
	if (strcmp(attr->codecs, codecs) != 0)
		die("the codecs are %s, not %s", attr->codecs, codecs);
	fi_freeinfo(info);
}

static void check_refused(const char *list, const char *why)
{
	struct fi_info *info;
	const char *said;
	int ret;

	setting("PLUGINS", list);
	capture_stderr();
	ret = get_any_info(&info);
	said = captured_stderr();
	if (!strstr(said, "of FI_OFI_COMP_PLUGINS") || !strstr(said, why))
		die("for '%s', comp said \"%s\" and not \"%s\"", list, said, why);
	CHECK_EQ(ret, -FI_ENODATA);
}

/* A plug-in stays loaded, so each form has one that is new. */
static void setting_as_people_type_it(void)
{
	static const char *const forms[] = { "::%s:", " %s : ", "%s\r\n", "\"%s\"",
					     "'%1$s':\t'%1$s'" };
	static const char *const names[] = { "a", "b", "c", "d", "e" };
	char list[256], codecs[256] = BUILT_IN;

	setting("PLUGINS", " : ");
	check_codecs(codecs);
	for (size_t i = 0, used = strlen(codecs); i < ARRAY_SIZE(forms); i++) {
		snprintf(list, sizeof(list), forms[i], plugin_file(plugin_calls(names[i])));
		used += snprintf(codecs + used, sizeof(codecs) - used, ", %s", names[i]);
		setting("PLUGINS", list);
		check_codecs(codecs);
	}
}

static void mistakes_in_the_setting(void)
{
	const char *path = plugin_file(plugin_calls("one"));
	char list[256];

	check_refused("/no/such.so", "'/no/such.so'");
	check_refused("/no/such.so", "No such file");
	check_refused("/tmp", "Is a directory");
	check_refused("~/one.so", "no shell has expanded it");
	for (const char *between = ",; "; *between; between++) {
		snprintf(list, sizeof(list), "%s%c%s", path, *between, path);
		check_refused(list, "put a colon between");
	}
	snprintf(list, sizeof(list), "%s:/no/such.so", path);
	check_refused(list, "'/no/such.so'");
	OK(chdir("/proc/self/fd"));
	check_refused(strrchr(path, '/') + 1, "with ./");
}

static void not_a_plugin(void)
{
	struct fi_comp_plugin *calls = plugin_calls("one");
	const char *path = plugin_file(calls);

	check_refused("libm.so.6", "does not define fi_comp_plugin_v1");
	check_refused(plugin_file(NULL), "declined to start");
	calls->encode = NULL;
	check_refused(path, "lacks a size, an encoder or a decoder");
	*calls = *plugin_calls("one");
	calls->decode = NULL;
	check_refused(path, "lacks a size, an encoder or a decoder");
	*calls = *plugin_calls("one");
	calls->size = offsetof(struct fi_comp_plugin, decode);
	check_refused(path, "lacks a size, an encoder or a decoder");
	setting("PLUGINS", "");
	check_codecs(BUILT_IN);
}

static void bad_names(void)
{
	static const char *const names[] = { NULL, "", "Zfp", "a b", "a,b", "sixteen_letters_" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		check_refused(plugin_file(plugin_calls(names[i])), "its name is not");
	plugin_add(plugin_calls("fifteen-letters"));
	check_codecs(BUILT_IN ", fifteen-letters");
}

static void names_that_are_taken(void)
{
	static const char *const names[] = { "auto", "none",  "pack",	 "842",
					     "grid", "lossy", "missing", "one" };

	plugin_add(plugin_calls("one"));
	check_codecs(BUILT_IN ", one");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		check_refused(plugin_file(plugin_calls(names[i])), "another codec has its name");
}

static void one_too_many(void)
{
	static const char *const names[] = { "a", "b", "c", "d", "e" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		plugin_add(plugin_calls(names[i]));
	check_codecs(BUILT_IN ", a, b, c, d, e");
	check_refused(plugin_file(plugin_calls("f")), "only 5 plug-ins");
}

/* Each struct is just as long as it says, so that a sanitizer sees a read beyond it. */
static void older_and_newer_structs(void)
{
	const size_t sizes[] = { offsetof(struct fi_comp_plugin, device_encode),
				 sizeof(struct fi_comp_plugin) + 4096 };
	struct fi_comp_plugin *calls = plugin_calls("one");
	size_t size = sizes[job.rank];
	void *exact = memset(malloc(size), 0xff, size);
	struct node *node;

	calls->size = size;
	memcpy(exact, calls, job.rank ? sizeof(*calls) : size);
	plugin_add(exact);
	node = NODE();
	ring_exchange(node, LARGE);
	CHECK_EQ(bytes_by(node, "one"), 2 * LARGE);
}

/* Compiled plug-ins have these offsets. */
static void layouts_stay(void)
{
	CHECK_EQ(offsetof(struct fi_comp_plugin, format), 16);
	CHECK_EQ(offsetof(struct fi_comp_plugin, encode), 24);
	CHECK_EQ(offsetof(struct fi_comp_plugin, device_decode), 48);
	CHECK_EQ(offsetof(struct fi_comp_chunk, coded), 24);
	CHECK_EQ(offsetof(struct fi_comp_chunk, description), 40);
	CHECK_EQ(offsetof(struct fi_comp_chunk, result), 64);
}

static const struct test_case cases[] = {
	SOLO(setting_as_people_type_it),
	SOLO(mistakes_in_the_setting),
	SOLO(not_a_plugin),
	SOLO(bad_names),
	SOLO(names_that_are_taken),
	SOLO(one_too_many),
	CASE(older_and_newer_structs, .codec = "one"),
	SOLO(layouts_stay),
};

TEST_MAIN(cases)
