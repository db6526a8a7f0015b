/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A second plug-in, which only holds the name "comp" as a core provider. FI_PROVIDER='comp;tcp'
 * hides every other core, and Intel MPI's libfabric asks no utility provider unless one is visible.
 */
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>

static int offer_nothing(uint32_t version, const char *node, const char *service, uint64_t flags,
			 const struct fi_info *hints, struct fi_info **info)
{
	return -FI_ENODATA;
}

static int open_nothing(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	return -FI_ENODATA;
}

static struct fi_provider holder = {
	.name = "comp",
	.version = FI_VERSION(0, 1),
	.getinfo = offer_nothing,
	.fabric = open_nothing,
};

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void)
{
	holder.fi_version = fi_version();
	return &holder;
}
