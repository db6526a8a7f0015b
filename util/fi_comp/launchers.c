/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Has each MPI use libfabric and pass FI_* to its ranks. It all goes in the environment, where each
 * MPI ignores the others' part, so the launcher may as well be inside a script.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tool.h"

#define ENV_LIST "mca_base_env_list"

/*
 * Open MPI's other ways between hosts. Most would share the traffic with ofi or outrank it, and
 * tcp would take over in silence from a provider that fails to open.
 */
#define OTHER_NETWORKS "tcp,openib,uct,usnic,ugni,portals4"

/* list may be NULL. */
static char *with_fi_names(const char *list, const char *delimiter)
{
	char *names = must(strdup(list ? list : ""));

	for (char **variable = environ; *variable; variable++) {
		char *shorter = names;

		if (strncmp(*variable, "FI_", 3) != 0)
			continue;
		names = format_text("%s%s%.*s", shorter, *shorter ? delimiter : "",
				    (int)strcspn(*variable, "="), *variable);
		free(shorter);
	}
	return names;
}

static void extend(const char *variable, const char *fallback, const char *delimiter)
{
	char *list = with_fi_names(getenv(variable) ? getenv(variable) : fallback, delimiter);

	setenv(variable, list, 1);
	free(list);
}

/* The value of `--mca name value` on the command line, or NULL. */
static char **mca_argument(char **command, const char *name)
{
	for (; command[0] && command[1] && command[2]; command++) {
		if (command[0][0] == '-' && strstr(command[0], "mca") && !strcmp(command[1], name))
			return &command[2];
	}
	return NULL;
}

static bool is_listed(const char *name, const char *list)
{
	char *item = format_text(",%s,", name), *items = format_text(",%s,", list);
	bool found = strstr(items, item);

	free(item);
	free(items);
	return found;
}

/* The user's list of btls, with ofi as its only network. One that excludes ofi by name stands. */
static char *btls_with_ofi(const char *list)
{
	char *names, *rest, *kept;

	if (!list || !*list)
		return must(strdup("^" OTHER_NETWORKS));
	if (*list == '^')
		return is_listed("ofi", list + 1) ? must(strdup(list))
						  : format_text("%s," OTHER_NETWORKS, list);
	names = must(strdup(list));
	kept = must(strdup("ofi"));
	for (char *name = strtok_r(names, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
		char *shorter = kept;

		if (is_listed(name, "ofi," OTHER_NETWORKS))
			continue;
		kept = format_text("%s,%s", shorter, name);
		free(shorter);
	}
	free(names);
	return kept;
}

/*
 * pml ob1 keeps Open MPI's own shared memory, and 4.1's pml cm gives wrong results. These settings
 * outrank the files of a site or a distribution, but leave the user's other variables alone.
 */
static void route_open_mpi(char **command)
{
	char **typed = mca_argument(command, "btl");
	char *btls = btls_with_ofi(getenv("OMPI_MCA_btl"));

	setenv("OMPI_MCA_btl", btls, 1);
	free(btls);
	if (typed)
		*typed = btls_with_ofi(*typed);
	/* By default btl ofi carries only one-sided calls. */
	setenv("OMPI_MCA_btl_ofi_mode", "2", 0);
	/* A rank that polls its own window never calls btl ofi, yet must serve the other ranks. */
	setenv("OMPI_MCA_btl_ofi_progress_mode", "auto", 0);
	/*
	 * comp needs no cache of registrations, and its hooks abort a program that frees a window's
	 * memory before the window. mpi_leave_pinned=0 would also cut messages into small pieces.
	 */
	setenv("OMPI_MCA_memory", "^patcher", 0);
	setenv("OMPI_MCA_pml", "ob1", 0);
	/* A job's own list, such as ^ucx, may let cm compete. */
	setenv("OMPI_MCA_pml_ob1_priority", "100", 0);
	/* osc ucx would bypass comp. */
	setenv("OMPI_MCA_osc", "^ucx", 0);
	/*
	 * Over btl ofi, 4.1's osc rdma crashes on some atomics, and sends each block of a strided
	 * type alone. It takes no btl with this latency, so each window gets what it has over tcp:
	 * osc rdma on shared memory within a host, and osc pt2pt across hosts.
	 */
	setenv("OMPI_MCA_btl_ofi_latency", "2147483647", 0);
	/*
	 * osc pt2pt answers a compare-and-swap with a blocking send, which over btl ofi polls. If
	 * it then receives a second request, that waits for ever for the first one's lock.
	 */
	setenv("OMPI_MCA_osc_pt2pt_receive_count", "1", 0);
	/*
	 * Above MPI_THREAD_SINGLE that send must not wait at all, or it queues behind the wait that
	 * it runs within. btl ofi then polls after each send, and finds it complete.
	 */
	setenv("OMPI_MCA_btl_ofi_progress_threshold", "0", 0);
}

/*
 * Open MPI 4.1 refuses a job that has both mca_base_env_list and -x. So that list is extended only
 * if the job has one. Otherwise the names go in the one that stands for -x lines in a file.
 */
static void forward_in_open_mpi_4(char **command)
{
	char **typed = mca_argument(command, ENV_LIST);
	char **typed_delimiter = mca_argument(command, ENV_LIST "_delimiter");
	const char *delimiter =
		typed_delimiter ? *typed_delimiter : getenv("OMPI_MCA_" ENV_LIST "_delimiter");

	if (!delimiter)
		delimiter = ";";
	if (typed)
		*typed = with_fi_names(*typed, delimiter);
	else if (getenv("OMPI_MCA_" ENV_LIST))
		extend("OMPI_MCA_" ENV_LIST, NULL, delimiter);
	else
		extend("OMPI_MCA_" ENV_LIST "_internal", NULL, ";");
}

/* MPICH's launcher and srun pass on the whole environment by themselves. */
void prepare_launchers(char **command)
{
	setenv("MPIR_CVAR_CH4_NETMOD", "ofi", 0);
	/*
	 * MPICH takes FI_HMEM whenever it is offered, yet by default copies device buffers to the
	 * host itself. -1 lets it pass them on, and unlike 1 also serves a node that has no GPU.
	 */
	setenv("MPIR_CVAR_CH4_OFI_ENABLE_HMEM", "-1", 0);
	route_open_mpi(command);
	forward_in_open_mpi_4(command);
	extend("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*", ",");
}
