/* SPDX-License-Identifier: BSD-2-Clause */
/* The plug-in's entry point. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "fid/fabric.h"
#include "fid/info.h"
#include "fid/names.h"
#include "pipeline/described.h"
#include "settings/settings.h"

struct fi_provider comp_prov = {
	.name = COMP_PROV_NAME,
	.version = FI_VERSION(0, 1),
	.getinfo = comp_getinfo,
	.fabric = comp_fabric_open,
};

/*
 * When a socket is full, tcp copies a short send to a buffer of its own and reports it complete,
 * though it leaves only in a later poll. The variable is the only switch, and tcp reads it after
 * plug-ins have loaded. A process that has not named comp keeps tcp as it is.
 */
static void keep_tcp_from_staging(void)
{
	const char *providers = getenv("FI_PROVIDER");

	if (providers && *providers != '^' && strcasestr(providers, "comp"))
		setenv("FI_TCP_STAGING_SBUF_SIZE", "0", 0);
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void)
{
	/* The running library's, not the headers', or libfabric skips comp for newer programs. */
	comp_prov.fi_version = fi_version();
	keep_tcp_from_staging();
	comp_settings_define();
	comp_described_attach();
	return &comp_prov;
}
