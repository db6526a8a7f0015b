/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of tcp's interfaces comp offers, and in what order. An MPI takes the first. */
#include "fid/interfaces.h"

#include <glob.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/subnet.h"
#include "base/trim.h"
#include "fid/mpi.h"
#include "settings/settings.h"
#include "stats/file.h"

#define SEPARATORS "," COMP_PADDING
#define ITEM_MAX 64
#define UNLISTED INT_MAX
/* A bridge on a VLAN on a bond on a NIC, and one to spare. */
#define STACK_DEPTH 4

/* How likely an interface is to lead to the other hosts. */
enum reach {
	REACH_NETWORK,
	REACH_CONTAINERS,
	REACH_LINK
};

static bool is_tcp(const struct comp_route *route)
{
	return !strcmp(route->core, "tcp");
}

static const char *name_of(const struct fi_info *entry)
{
	return entry->domain_attr->name ? entry->domain_attr->name : "";
}

static bool has_hardware_below(const char *folder)
{
	char pattern[PATH_MAX];
	size_t len = (size_t)snprintf(pattern, sizeof(pattern), "%s", folder);
	bool found = false;

	for (int depth = 0; depth < STACK_DEPTH && !found; depth++) {
		glob_t paths;

		len += (size_t)snprintf(pattern + len, sizeof(pattern) - len, "/lower_*");
		snprintf(pattern + len, sizeof(pattern) - len, "/device");
		found = !glob(pattern, GLOB_NOSORT, NULL, &paths);
		globfree(&paths);
	}
	return found;
}

/* tcp ranks by speed, and such a bridge claims 10 Gb/s where a virtual NIC claims none. */
static bool is_container_bridge(const char *name)
{
	char folder[ITEM_MAX], path[2 * ITEM_MAX];

	/* What follows a colon labels an address. */
	snprintf(folder, sizeof(folder), "/sys/class/net/%.*s", (int)strcspn(name, ":"), name);
	snprintf(path, sizeof(path), "%s/bridge", folder);
	return !access(path, F_OK) && !has_hardware_below(folder);
}

static enum reach reach_of(const struct fi_info *entry)
{
	if (comp_is_loopback(entry->src_addr) || comp_is_link_local(entry->src_addr))
		return REACH_LINK;
	return is_container_bridge(name_of(entry)) ? REACH_CONTAINERS : REACH_NETWORK;
}

/* Copies the list's next item and steps over it. Returns false at the end. */
static bool next_item(const char **list, char item[ITEM_MAX])
{
	size_t len;

	*list += strspn(*list, SEPARATORS);
	len = strcspn(*list, SEPARATORS);
	snprintf(item, ITEM_MAX, "%.*s", (int)len, *list);
	*list += len;
	return len;
}

static bool is_in(const struct fi_info *entry, const char *item)
{
	struct comp_subnet subnet;

	return comp_subnet_parse(&subnet, item) && comp_subnet_has(&subnet, entry->src_addr);
}

/* As in btl tcp, a name is a prefix, and a subnet rules out the whole of an interface. */
static bool is_excluded(const struct fi_info *entry, const struct fi_info *all, const char *item)
{
	for (; all; all = all->next) {
		if (!strcmp(name_of(all), name_of(entry)) && is_in(all, item))
			return true;
	}
	return !strncmp(name_of(entry), item, strlen(item));
}

/* The place in the user's list, which is the same on every host, or UNLISTED. */
static int place_of(const struct fi_info *entry, const struct fi_info *all,
		    const struct comp_mpi_network *network)
{
	const char *list = network->list;
	char item[ITEM_MAX];

	for (int place = 0; list && next_item(&list, item); place++) {
		if (network->excludes && is_excluded(entry, all, item))
			return UNLISTED;
		if (!network->excludes && (!strcmp(name_of(entry), item) || is_in(entry, item)))
			return place;
	}
	return !list || network->excludes ? 0 : UNLISTED;
}

static bool leaves_any(const struct comp_mpi_network *network, const struct fi_info *all)
{
	for (const struct fi_info *entry = all; entry; entry = entry->next) {
		if (place_of(entry, all, network) != UNLISTED)
			return true;
	}
	return false;
}

struct ranked {
	struct fi_info *entry;
	enum reach reach;
	int place, order;
};

static int compare(const void *first, const void *second)
{
	const struct ranked *a = first, *b = second;

	if (a->reach != b->reach)
		return (int)a->reach - (int)b->reach;
	return a->place != b->place ? a->place - b->place : a->order - b->order;
}

static void sort(struct fi_info **list, const struct comp_mpi_network *network)
{
	struct fi_info *entry;
	struct ranked *table;
	int count = 0;

	for (entry = *list; entry; entry = entry->next)
		count++;
	table = count ? calloc((size_t)count, sizeof(*table)) : NULL;
	if (!table) {
		/* Rather no entry than one on the wrong network. */
		fi_freeinfo(*list);
		*list = NULL;
		return;
	}
	entry = *list;
	for (int i = 0; i < count; i++, entry = entry->next)
		table[i] = (struct ranked){ entry, reach_of(entry), place_of(entry, *list, network),
					    i };
	qsort(table, (size_t)count, sizeof(*table), compare);
	*list = NULL;
	for (int i = 0; i < count; i++) {
		table[i].entry->next = NULL;
		if (table[i].place == UNLISTED) {
			fi_freeinfo(table[i].entry);
			continue;
		}
		*list = table[i].entry;
		list = &(*list)->next;
	}
	free(table);
}

/* A mistyped subnet would otherwise exclude nothing, in silence. */
static void warn_of_bad_subnets(const struct comp_mpi_network *network)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;
	const char *list = network->list;
	struct comp_subnet subnet;
	char item[ITEM_MAX];

	while (next_item(&list, item)) {
		if (strchr(item, '/') && !comp_subnet_parse(&subnet, item) &&
		    !atomic_flag_test_and_set(&said))
			fprintf(stderr,
				"ofi_comp: '%s' in %s is not a subnet such as 10.1.0.0/16\n", item,
				network->setting);
	}
}

/* To stderr, once: an MPI says only that it found no provider. */
static void tell_of_no_match(const struct comp_mpi_network *network, bool fatal)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;
	char host[HOST_NAME_MAX + 1] = "", cause[256];

	if (atomic_flag_test_and_set(&said))
		return;
	gethostname(host, sizeof(host));
	snprintf(cause, sizeof(cause), "%s '%.128s' leaves no interface that is up",
		 network->setting, network->list);
	fprintf(stderr, "ofi_comp: on %s, %s; %s\n", host, cause,
		fatal ? "correct it, or set FI_TCP_IFACE" : "choosing one without it");
	if (fatal)
		comp_stats_file_note_failure(comp_settings_stats_folder(), cause);
}

static bool read_network(struct comp_mpi_network *network)
{
	const char *own = getenv("FI_TCP_IFACE");

	return (!own || !*own) && comp_mpi_network_read(network);
}

/* The latest list was emptied by the user's choice. That matters only if verbs has no entry. */
static _Thread_local bool emptied;

void comp_interfaces_arrange(const struct comp_route *route, struct fi_info **list)
{
	struct comp_mpi_network network = { 0 };

	if (!is_tcp(route))
		return;
	if (read_network(&network)) {
		warn_of_bad_subnets(&network);
		/* Without comp such a job would run, since -iface binds only the launcher. */
		if (!network.binding && !leaves_any(&network, *list)) {
			tell_of_no_match(&network, false);
			free(network.list);
			network.list = NULL;
		}
	}
	sort(list, &network);
	emptied = !*list;
	free(network.list);
}

void comp_interfaces_explain_none(const struct comp_route *route)
{
	struct comp_mpi_network network;
	char cause[2 * FI_NAME_MAX];

	if (is_tcp(route) && emptied && read_network(&network)) {
		tell_of_no_match(&network, true);
		free(network.list);
		return;
	}
	snprintf(cause, sizeof(cause), "libfabric found no %s device", route->core);
	comp_stats_file_note_failure(comp_settings_stats_folder(), cause);
}
