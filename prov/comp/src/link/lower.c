/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the provider below, and opening its fabric and domain. */
#include "link/lower.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "link/private_flags.h"
#include "log.h"

/* The oldest library that comp runs on, so that lower providers behave alike everywhere. */
#define LOWER_API FI_VERSION(1, 17)

/* The query borrows its name and addresses, to save copying them. */
static int query(const char *prov_name, enum fi_ep_type type, const char *node, const char *service,
		 uint64_t flags, const struct fi_info *upper, struct fi_info **list)
{
	struct fi_info *blank = fi_allocinfo();
	int ret;

	if (!blank)
		return -FI_ENOMEM;
	struct fi_info hints = *blank;

	hints.caps = type == FI_EP_RDM ? FI_MSG | FI_TAGGED : FI_MSG;
	if (!strcasecmp(prov_name, "tcp;ofi_rxm"))
		hints.caps |= FI_RMA; /* for rings */
	hints.ep_attr->type = type;
	hints.tx_attr->msg_order = hints.rx_attr->msg_order = FI_ORDER_SAS;
	hints.domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints.domain_attr->data_progress = FI_PROGRESS_MANUAL;
	/* comp serialises its calls, but a connected endpoint also progresses through its EQ. */
	hints.domain_attr->threading = type == FI_EP_RDM ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
	hints.fabric_attr->prov_name = (char *)prov_name;
	if (upper) {
		hints.addr_format = upper->addr_format;
		hints.src_addr = upper->src_addr;
		hints.src_addrlen = upper->src_addrlen;
		hints.dest_addr = upper->dest_addr;
		hints.dest_addrlen = upper->dest_addrlen;
	}
	ret = fi_getinfo(LOWER_API, node, service, flags, &hints, list);
	hints.fabric_attr->prov_name = NULL;
	fi_freeinfo(blank);
	return ret;
}

int comp_lower_getinfo(const struct comp_route *route, enum fi_ep_type type, const char *node,
		       const char *service, uint64_t flags, const struct fi_info *hints,
		       struct fi_info **list)
{
	char layered[sizeof(route->core) + sizeof(";ofi_rxm")];
	int ret = -FI_ENODATA;

	flags |= COMP_GETINFO_HIDDEN;
	if (!route->rxm)
		ret = query(route->core, type, node, service, flags | COMP_GETINFO_CORE_ONLY, hints,
			    list);
	if (ret != -FI_ENODATA || type != FI_EP_RDM)
		return ret;
	snprintf(layered, sizeof(layered), "%s;ofi_rxm", route->core);
	return query(layered, type, node, service, flags, hints, list);
}

static bool same_name(const char *a, const char *b)
{
	return !a || !b || !strcmp(a, b);
}

/* Frees all of list but the entry for upper's interface. */
static struct fi_info *pick_entry(struct fi_info *list, const struct comp_route *route,
				  const struct fi_info *upper)
{
	struct fi_info **at = &list, *entry;

	while (*at && !(same_name((*at)->domain_attr->name, upper->domain_attr->name) &&
			same_name((*at)->fabric_attr->name, upper->fabric_attr->name)))
		at = &(*at)->next;
	/* tcp names an entry after its address, yet any of its domains serves any address. */
	if (!*at && !strcasecmp(route->core, "tcp"))
		at = &list;
	entry = *at;
	if (entry) {
		*at = entry->next;
		entry->next = NULL;
	}
	fi_freeinfo(list);
	return entry;
}

/* Renames an ofi_rxm entry so that rxm finds its core through the relay, if it has to. */
static int reach_hidden_core(struct fi_fabric_attr *attr, const char *core)
{
	struct fi_info *visible;
	char *name;

	if (!query(core, FI_EP_MSG, NULL, NULL, COMP_GETINFO_CORE_ONLY, NULL, &visible)) {
		fi_freeinfo(visible);
		return 0;
	}
	if (asprintf(&name, "%s%c%s", core, COMP_RELAY_MARK, attr->name) < 0)
		return -FI_ENOMEM;
	free(attr->name);
	attr->name = name;
	free(attr->prov_name);
	attr->prov_name = strdup(COMP_RELAY_NAME ";ofi_rxm");
	return attr->prov_name ? 0 : -FI_ENOMEM;
}

/* To stderr, since libfabric's log is off by default and the error code says nothing. */
static void explain_missing_relay(const struct comp_lower *lower)
{
	const char *name = lower->info->fabric_attr->prov_name;

	if (name && !strcmp(name, COMP_RELAY_NAME ";ofi_rxm"))
		fprintf(stderr,
			"ofi_comp: cannot reach %s; is libcomp-relay-fi.so beside libcomp-fi.so?\n",
			lower->name);
}

int comp_lower_open(struct comp_lower *lower, const struct comp_route *route,
		    const struct fi_info *upper)
{
	const struct fi_info format = { .addr_format = upper->addr_format };
	struct fi_info *list;
	int ret;

	memset(lower, 0, sizeof(*lower));
	ret = comp_lower_getinfo(route, upper->ep_attr->type, NULL, NULL, 0, &format, &list);
	if (ret)
		return ret;
	lower->info = pick_entry(list, route, upper);
	if (!lower->info) {
		COMP_WARN("%s has no domain named %s", route->core, upper->domain_attr->name);
		return -FI_EINVAL;
	}
	snprintf(lower->name, sizeof(lower->name), "%s", lower->info->fabric_attr->prov_name);
	if (strchr(lower->name, ';'))
		ret = reach_hidden_core(lower->info->fabric_attr, route->core);
	if (!ret)
		ret = fi_fabric(lower->info->fabric_attr, &lower->fabric, NULL);
	if (ret) {
		COMP_WARN("cannot open a %s fabric: %s", lower->name, fi_strerror(-ret));
		explain_missing_relay(lower);
		fi_freeinfo(lower->info);
	}
	return ret;
}

int comp_lower_open_shm(struct comp_lower *lower, const char *name, size_t inject_size)
{
	int ret;

	*lower = (struct comp_lower){ .name = "shm" };
	ret = query(lower->name, FI_EP_RDM, NULL, name,
		    FI_SOURCE | COMP_GETINFO_HIDDEN | COMP_GETINFO_CORE_ONLY, NULL, &lower->info);
	if (ret)
		return ret;
	if (lower->info->tx_attr->inject_size < inject_size)
		ret = -FI_ENODATA;
	else
		ret = fi_fabric(lower->info->fabric_attr, &lower->fabric, NULL);
	if (ret)
		fi_freeinfo(lower->info);
	return ret;
}

int comp_lower_open_domain(struct comp_lower *lower)
{
	int ret = fi_domain(lower->fabric, lower->info, &lower->domain, NULL);

	if (ret) {
		COMP_WARN("cannot open a %s domain: %s", lower->name, fi_strerror(-ret));
		lower->domain = NULL;
	}
	return ret;
}

void comp_lower_close(struct comp_lower *lower)
{
	if (lower->domain)
		fi_close(&lower->domain->fid);
	fi_close(&lower->fabric->fid);
	fi_freeinfo(lower->info);
}

struct fi_info comp_lower_entry(const struct comp_lower *lower, const struct fi_info *upper)
{
	struct fi_info entry = *lower->info;

	if (upper->src_addr) {
		entry.src_addr = upper->src_addr;
		entry.src_addrlen = upper->src_addrlen;
	}
	entry.dest_addr = upper->dest_addr;
	entry.dest_addrlen = upper->dest_addrlen;
	return entry;
}

int comp_lower_register(struct comp_lower *lower, const void *buf, size_t len, uint64_t access,
			struct fid_mr **mr)
{
	*mr = NULL;
	if (!comp_lower_needs_registration(lower))
		return 0;
	return fi_mr_reg(lower->domain, buf, len, access, 0, ++lower->last_key, 0, mr, NULL);
}
