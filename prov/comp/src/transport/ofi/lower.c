/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the provider below, knowing its quirks, and opening its fabric. */
#include "transport/ofi/lower.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "transport/ofi/private_flags.h"

/* The oldest library that comp runs on, so that lower providers behave alike everywhere. */
#define LOWER_API FI_VERSION(1, 17)

/* The first row that matches holds. The last is for any other provider. */
static const struct comp_quirks quirks[] = {
	{ .name = "tcp", .before = FI_VERSION(1, 18), .walks_endpoints = true },
	{ .name = "verbs", .rdma = true, .access_errno = 10 /* IBV_WC_REM_ACCESS_ERR */ },
	{ .name = NULL },
};

static const struct comp_quirks *quirks_of(const char *core)
{
	const struct comp_quirks *row = quirks;

	while (row->name && (strcasecmp(row->name, core) != 0 ||
			     (row->before && FI_VERSION_GE(fi_version(), row->before))))
		row++;
	return row;
}

/* The query borrows its name and addresses, to save copying them. */
int comp_lower_getinfo(const char *core, const char *node, const char *service, uint64_t flags,
		       const struct fi_info *upper, struct fi_info **list)
{
	struct fi_info *blank;
	int ret;

	if (flags & FI_HMEM && !quirks_of(core)->rdma)
		return -FI_ENODATA;
	blank = fi_allocinfo();
	if (!blank)
		return -FI_ENOMEM;
	struct fi_info hints = *blank;

	hints.caps = FI_MSG;
	hints.ep_attr->type = FI_EP_MSG;
	hints.tx_attr->msg_order = hints.rx_attr->msg_order = FI_ORDER_SAS;
	hints.domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints.domain_attr->threading = FI_THREAD_DOMAIN;
	hints.fabric_attr->prov_name = (char *)core;
	if (quirks_of(core)->rdma) {
		hints.caps |= FI_RMA;
		hints.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
		hints.domain_attr->mr_mode =
			FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	}
	if (flags & FI_HMEM) {
		hints.caps |= FI_HMEM;
		hints.domain_attr->mr_mode |= FI_MR_HMEM;
		flags &= ~FI_HMEM;
	}
	if (upper) {
		hints.addr_format = upper->addr_format;
		hints.src_addr = upper->src_addr;
		hints.src_addrlen = upper->src_addrlen;
		hints.dest_addr = upper->dest_addr;
		hints.dest_addrlen = upper->dest_addrlen;
	}
	ret = fi_getinfo(LOWER_API, node, service,
			 flags | COMP_GETINFO_HIDDEN | COMP_GETINFO_CORE_ONLY, &hints, list);
	hints.fabric_attr->prov_name = NULL;
	fi_freeinfo(blank);
	if (ret)
		return ret;
	/* XRC has a way of connecting of its own. */
	for (struct fi_info **at = list, *entry; (entry = *at);) {
		if (entry->ep_attr->protocol != FI_PROTO_RDMA_CM_IB_XRC) {
			at = &entry->next;
			continue;
		}
		*at = entry->next;
		entry->next = NULL;
		fi_freeinfo(entry);
	}
	return *list ? 0 : -FI_ENODATA;
}

static bool same_name(const char *a, const char *b)
{
	return !a || !b || !strcmp(a, b);
}

/* Frees all of list but the entry for upper's interface. */
static struct fi_info *pick_entry(struct fi_info *list, bool any_serves,
				  const struct fi_info *upper)
{
	struct fi_info **at = &list, *entry;

	while (*at && !(same_name((*at)->domain_attr->name, upper->domain_attr->name) &&
			same_name((*at)->fabric_attr->name, upper->fabric_attr->name)))
		at = &(*at)->next;
	if (!*at && any_serves)
		at = &list;
	entry = *at;
	if (entry) {
		*at = entry->next;
		entry->next = NULL;
	}
	fi_freeinfo(list);
	return entry;
}

int comp_lower_open(struct comp_lower *lower, const char *core, const struct fi_info *upper)
{
	const struct fi_info format = { .addr_format = upper->addr_format };
	struct fi_info *list;
	int ret;

	*lower = (struct comp_lower){ .quirks = quirks_of(core) };
	if (upper->caps & FI_HMEM && !comp_lower_getinfo(core, NULL, NULL, FI_HMEM, &format, &list))
		lower->info = pick_entry(list, false, upper);
	lower->hmem = lower->info;
	if (!lower->info) {
		ret = comp_lower_getinfo(core, NULL, NULL, 0, &format, &list);
		if (ret)
			return ret;
		/* tcp names an entry after its address, yet any domain serves any address. */
		lower->info = pick_entry(list, !lower->quirks->rdma, upper);
	}
	if (!lower->info) {
		COMP_WARN("%s has no domain named %s", core, upper->domain_attr->name);
		return -FI_EINVAL;
	}
	snprintf(lower->name, sizeof(lower->name), "%s", lower->info->fabric_attr->prov_name);
	if (upper->tx_attr)
		lower->info->tx_attr->tclass = upper->tx_attr->tclass;
	ret = fi_fabric(lower->info->fabric_attr, &lower->fabric, NULL);
	if (ret) {
		COMP_WARN("cannot open a %s fabric: %s", lower->name, fi_strerror(-ret));
		fi_freeinfo(lower->info);
	}
	return ret;
}

void comp_lower_close(struct comp_lower *lower)
{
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
