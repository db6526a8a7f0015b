/* SPDX-License-Identifier: BSD-2-Clause */
/* Provider names: whether the user asked for comp, over what, and what to call the result. */
#include "fid/names.h"

#include <ctype.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SUFFIX ";" COMP_PROV_NAME

static const char *const default_cores[] = { "verbs", "tcp" };

bool comp_parse_name(const char *name, struct comp_route *route)
{
	bool named = false;

	memset(route, 0, sizeof(*route));
	while (*name && *name != ',') {
		char word[sizeof(route->core)] = "";
		size_t len = strcspn(name, ";, \t\r\n'\"");

		for (size_t i = 0; i < len && i < sizeof(word) - 1; i++)
			word[i] = (char)tolower((unsigned char)name[i]);
		if (!strcmp(word, "comp") || !strcmp(word, COMP_PROV_NAME))
			named = true;
		else if (!strcmp(word, "ofi_rxm"))
			route->rxm = true;
		else if (len && word[0] != '^')
			memcpy(route->core, word, sizeof(word));
		name += len ? len : 1;
	}
	return named;
}

/*
 * libfabric keeps an entry only if its name equals an item of FI_PROVIDER, or starts with the item
 * and a semicolon. So the label repeats the item, if there is one, as it was typed.
 */
static void label(struct comp_choice *choice, const char *item)
{
	const char *core = choice->route.core;
	int len = item ? (int)strcspn(item, ",") : 0, suffix = sizeof(SUFFIX) - 1;
	struct comp_route typed = { 0 };

	if (item)
		comp_parse_name(item, &typed);
	if (len > suffix && !strncasecmp(item + len - suffix, SUFFIX, suffix))
		len -= suffix;
	snprintf(choice->label, sizeof(choice->label), "%.*s%s%s%s", len, item ? item : "",
		 item && !typed.core[0] ? ";" : "", typed.core[0] ? "" : core,
		 choice->route.rxm && !typed.rxm ? ";ofi_rxm" : "");
}

static size_t add(struct comp_choice *choices, size_t count, const struct comp_route *route,
		  const char *item)
{
	size_t cores = route->core[0] ? 1 : sizeof(default_cores) / sizeof(default_cores[0]);

	for (size_t i = 0; i < cores && count < COMP_CHOICES_MAX; i++) {
		struct comp_choice *choice = &choices[count++];

		choice->route = *route;
		if (!route->core[0])
			snprintf(choice->route.core, sizeof(route->core), "%s", default_cores[i]);
		label(choice, item);
	}
	return count;
}

static bool is_default_core(const char *core)
{
	for (size_t i = 0; i < sizeof(default_cores) / sizeof(default_cores[0]); i++) {
		if (!strcmp(core, default_cores[i]))
			return true;
	}
	return false;
}

/* To stderr, once: an MPI would fall back to another transport without a word. */
void comp_explain_no_core(const struct comp_route *route)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	if (!is_default_core(route->core) && !atomic_flag_test_and_set(&said))
		fprintf(stderr, "ofi_comp: cannot run over '%s'; use 'comp;tcp' or 'comp;verbs'\n",
			route->core);
}

size_t comp_choose(const char *hinted, struct comp_choice *choices)
{
	struct comp_route hint, route;
	bool named_by_hint = comp_parse_name(hinted ? hinted : "", &hint), named_by_filter = false;
	char *filter = NULL;
	size_t count = 0;

	fi_param_get_str(NULL, "provider", &filter);
	if (filter && filter[0] == '^')
		filter = NULL;
	for (const char *item = filter; item; item = strchr(item, ',')) {
		item += *item == ',';
		if (!comp_parse_name(item, &route))
			continue;
		named_by_filter = true;
		/* Open MPI asks for efa by name first, which is no mistake of the user's. */
		if (!route.core[0] && hint.core[0] && !named_by_hint && !is_default_core(hint.core))
			continue;
		if (!route.core[0])
			memcpy(route.core, hint.core, sizeof(route.core));
		route.rxm |= hint.rxm;
		if (!hint.core[0] || !strcmp(hint.core, route.core))
			count = add(choices, count, &route, item);
	}
	return named_by_hint && !named_by_filter ? add(choices, 0, &hint, NULL) : count;
}
