/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A second, tiny provider that lets ofi_rxm reach a core provider which FI_PROVIDER hides.
 *
 * FI_PROVIDER='comp;verbs' hides verbs, and rxm's own look-ups cannot see hidden providers. A core
 * provider named "comp" stays visible. It answers only for fabric names of the form CORE!NAME,
 * which only ofi_comp makes, and hands out the real core's objects, so no data passes through it.
 */
#include <rdma/providers/fi_prov.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "link/private_flags.h"

static int ask_core(uint32_t version, const char *node, const char *service, uint64_t flags,
		    const struct fi_info *hints, struct fi_info **info)
{
	const char *name = hints && hints->fabric_attr ? hints->fabric_attr->name : NULL;
	char *mark = name ? strchr(name, COMP_RELAY_MARK) : NULL;
	char core[FI_NAME_MAX];

	if (!mark || !(flags & COMP_GETINFO_CORE_ONLY))
		return -FI_ENODATA;
	snprintf(core, sizeof(core), "%.*s", (int)(mark - name), name);

	struct fi_fabric_attr real = { .name = mark + 1, .prov_name = core };
	struct fi_info query = *hints;

	query.fabric_attr = &real;
	return fi_getinfo(version, node, service, flags | COMP_GETINFO_HIDDEN, &query, info);
}

static int relay_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
			 const struct fi_info *hints, struct fi_info **info)
{
	int ret = ask_core(version, node, service, flags, hints, info);

	if (ret)
		return ret;
	for (struct fi_info *entry = *info; entry; entry = entry->next) {
		struct fi_fabric_attr *attr = entry->fabric_attr;

		free(attr->prov_name);
		attr->prov_name = NULL;
		free(attr->name);
		attr->name = strdup(hints->fabric_attr->name);
		if (!attr->name) {
			fi_freeinfo(*info);
			return -FI_ENOMEM;
		}
	}
	return 0;
}

static int relay_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	struct fi_info hints = { .mode = ~0ULL, .fabric_attr = attr }, *info;
	int ret = ask_core(attr->api_version, NULL, NULL, COMP_GETINFO_CORE_ONLY, &hints, &info);

	if (ret)
		return ret;
	ret = fi_fabric(info->fabric_attr, fabric, context);
	fi_freeinfo(info);
	return ret;
}

static struct fi_provider relay_prov = {
	.name = COMP_RELAY_NAME,
	.version = FI_VERSION(0, 1),
	.getinfo = relay_getinfo,
	.fabric = relay_fabric,
};

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void)
{
	relay_prov.fi_version = fi_version();
	return &relay_prov;
}
