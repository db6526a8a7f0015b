/* SPDX-License-Identifier: BSD-2-Clause */
/* The MPI's settings, through Open MPI's registry or from what a launcher left its ranks. */
#include "fid/mpi.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/trim.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* From opal/mca/base/mca_base_var.h, where Open MPI 4 and 5 agree. */
enum {
	OPAL_SOURCE_DEFAULT = 0,
	OPAL_LEVEL_1 = 0,
	OPAL_SCOPE_READONLY = 1,
	OPAL_TYPE_UNSIGNED = 1,
	OPAL_TYPE_STRING = 5
};

struct opal {
	int (*find)(const char *project, const char *framework, const char *component,
		    const char *name);
	int (*add)(const char *project, const char *framework, const char *component,
		   const char *name, const char *help, int type, void *enumerator, int bind,
		   int flags, int level, int scope, void *storage);
	int (*get)(int index, const void *storage, int *source, const char **file);
};

/* These lie together in struct mca_btl_base_module_t. */
struct opal_btl_ranking {
	unsigned int exclusivity, latency, bandwidth, flags;
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;

static struct parameter {
	const char *name, *setting, *variable;
	bool excludes;
	char *storage; /* Open MPI's to fill and free */
} parameters[] = {
	{ "if_include", "btl_tcp_if_include", "OMPI_MCA_btl_tcp_if_include", false, NULL },
	{ "if_exclude", "btl_tcp_if_exclude", "OMPI_MCA_btl_tcp_if_exclude", true, NULL },
};

/* Whether this process runs Open MPI. By soname, so that an unknown interface is never called. */
static bool find_opal(struct opal *opal)
{
	static const char *const sonames[] = { "libopen-pal.so.40", "libopen-pal.so.80" };
	const bool *initialised;
	void *library = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(sonames) && !library; i++)
		library = dlopen(sonames[i], RTLD_LAZY | RTLD_NOLOAD);
	if (!library)
		return false;
	initialised = dlsym(library, "mca_base_var_initialized");
	opal->find = dlsym(library, "mca_base_var_find");
	opal->add = dlsym(library, "mca_base_var_register");
	opal->get = dlsym(library, "mca_base_var_get_value");
	dlclose(library);
	return initialised && *initialised && opal->find && opal->add && opal->get;
}

/*
 * Only Open MPI knows which parameter files it has read. It looks a parameter up when that is
 * registered, which btl tcp does not do in a job that leaves it out.
 */
static const char *ask_opal(const struct opal *opal, struct parameter *parameter)
{
	int index, source = OPAL_SOURCE_DEFAULT;
	char **value = NULL;

	pthread_mutex_lock(&registry_lock);
	index = opal->find("opal", "btl", "tcp", parameter->name);
	if (index < 0)
		index = opal->add("opal", "btl", "tcp", parameter->name, "Read by ofi_comp",
				  OPAL_TYPE_STRING, NULL, 0, 0, OPAL_LEVEL_1, OPAL_SCOPE_READONLY,
				  &parameter->storage);
	if (index >= 0)
		opal->get(index, &value, &source, NULL);
	pthread_mutex_unlock(&registry_lock);
	return value && source != OPAL_SOURCE_DEFAULT ? *value : NULL;
}

static bool take(struct comp_mpi_network *network, const char *setting, const char *list)
{
	if (!list || !list[strspn(list, "," COMP_PADDING)])
		return false;
	*network = (struct comp_mpi_network){ .setting = setting, .list = strdup(list) };
	return network->list;
}

/* From the environment if opal is NULL. */
static bool read_open_mpi(struct comp_mpi_network *network, const struct opal *opal)
{
	for (size_t i = 0; i < ARRAY_SIZE(parameters); i++) {
		struct parameter *parameter = &parameters[i];

		if (take(network, parameter->setting,
			 opal ? ask_opal(opal, parameter) : getenv(parameter->variable))) {
			network->excludes = parameter->excludes;
			network->binding = opal;
			return true;
		}
	}
	return false;
}

/* Each launcher hands its -iface on in a variable, which outranks the one that users set. */
static bool read_hydra(struct comp_mpi_network *network)
{
	return take(network, "-iface", getenv("HYDRA_BSTRAP_IFACE")) ||
	       take(network, "-iface", getenv("MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE")) ||
	       take(network, "I_MPI_HYDRA_IFACE", getenv("I_MPI_HYDRA_IFACE")) ||
	       take(network, "HYDRA_IFACE", getenv("HYDRA_IFACE"));
}

bool comp_mpi_network_read(struct comp_mpi_network *network)
{
	struct opal opal;

	if (find_opal(&opal))
		return read_open_mpi(network, &opal);
	/* With PMI_RANK this is another MPI, to which Open MPI's variables mean nothing. */
	return read_hydra(network) || (!getenv("PMI_RANK") && read_open_mpi(network, NULL));
}

static void *storage_in_btl_ofi(const struct opal *opal, const char *name)
{
	int index = opal->find("opal", "btl", "ofi", name);
	void *storage = NULL;

	if (index >= 0)
		opal->get(index, &storage, NULL, NULL);
	return storage;
}

bool comp_mpi_btl_reads_after_each_send(void)
{
	struct opal opal;
	const int *threshold =
		find_opal(&opal) ? storage_in_btl_ofi(&opal, "progress_threshold") : NULL;

	return threshold && !*threshold;
}

/*
 * Every btl with RDMA has this parameter but btl ofi, which registers its own before it knows that
 * it will have RDMA. It is the only way to keep 4.1's osc rdma off one btl and not off the others.
 */
void comp_mpi_register_latency(void)
{
	struct opal_btl_ranking *ranking;
	struct opal opal;

	if (!find_opal(&opal))
		return;
	pthread_mutex_lock(&registry_lock);
	ranking = storage_in_btl_ofi(&opal, "exclusivity");
	if (ranking && storage_in_btl_ofi(&opal, "flags") == &ranking->flags &&
	    !storage_in_btl_ofi(&opal, "latency"))
		opal.add("opal", "btl", "ofi", "latency", "Registered by ofi_comp",
			 OPAL_TYPE_UNSIGNED, NULL, 0, 0, OPAL_LEVEL_1, OPAL_SCOPE_READONLY,
			 &ranking->latency);
	pthread_mutex_unlock(&registry_lock);
}

/* The component is a module of its own, or the only user of libfabric's endpoints within OPAL. */
bool comp_mpi_is_btl_ofi(const void *code)
{
	Dl_info object;

	return dladdr(code, &object) && (strstr(object.dli_fname, "/mca_btl_ofi.so") ||
					 strstr(object.dli_fname, "/libopen-pal.so"));
}
