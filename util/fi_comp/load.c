/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads the provider into this process, and knows what to do when it does not open. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "loop.h"
#include "tool.h"

/* Intel's plug-ins need the libfabric beside them, which need not be on the loader's path. */
static void prefer_intel_libfabric(void)
{
	char *plugins = find_intel_plugins(NULL), *path;

	if (!plugins)
		return;
	path = format_text("%s/libfabric.so.1", plugins);
	dlopen(path, RTLD_NOW);
	free(path);
	free(plugins);
}

/* libfabric passes over a plug-in that it cannot load, and does not say why. */
char *load_provider(const char *folder)
{
	char *path = format_text("%s/libcomp-fi.so", folder);
	void *library;

	prefer_intel_libfabric();
	library = dlopen(path, RTLD_NOW);
	free(path);
	if (!library || !find_libfabric(library))
		return format_text("cannot load %s", dlerror());
	return NULL;
}

const char *advice_for(int error)
{
	const char *provider = getenv("FI_PROVIDER");

	if (error == -FI_ENODATA && provider && strstr(provider, "verbs"))
		return "If a line above names a setting, correct it. Otherwise see that "
		       "'ibv_devinfo' shows an active port with an IP address, or use --over tcp";
	if (error == -FI_ENODATA)
		return "If a line above names a setting, correct it. Otherwise see that "
		       "'fi_info -p tcp' lists an interface, and that FI_TCP_IFACE is right";
	if (error == -FI_ENOMEM)
		return "Raise 'ulimit -l' for verbs, or lower FI_OFI_COMP_MAX_MEMORY";
	if (error == -FI_EMFILE)
		return "Raise 'ulimit -n'";
	if (error == -FI_ETIMEDOUT || error == -FI_ECONNREFUSED)
		return "See that no firewall blocks the interface, or choose another with "
		       "FI_TCP_IFACE or FI_VERBS_IFACE";
	return ADVICE_TO_LOG;
}
