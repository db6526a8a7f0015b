/* SPDX-License-Identifier: BSD-2-Clause */
/* What comp advertises, and checking an application's hints against it. */
#include "fid/info.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "fid/choice.h"
#include "fid/interfaces.h"
#include "fid/mpi.h"
#include "fid/names.h"
#include "proto/proto.h"
#include "transport/ofi/lower.h"
#include "transport/ofi/private_flags.h"

#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define ACCESS_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS (KINDS | FI_SEND | FI_READ | FI_WRITE | FI_FENCE | FI_HMEM)
#define RX_CAPS \
	(KINDS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_SOURCE | \
	 FI_MULTI_RECV | FI_RMA_EVENT | FI_HMEM)
#define ALL_CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)
#define ADDRESSED_CAPS (FI_DIRECTED_RECV | FI_SOURCE)

/* A read is served bit by bit, so what follows it may overtake it. */
#define ORDERS \
	(FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_WAS | FI_ORDER_WAW | FI_ORDER_RAS | FI_ORDER_RAW | \
	 FI_ORDER_RAR | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW | \
	 FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

#define ANY_TAG_FORMAT 0xaaaaaaaaaaaaaaaaULL
/* Applications size their own arrays by the queues, so these are modest unless more is asked. */
#define QUEUE_SIZE 1024
#define OBJECT_COUNT 256

/* Stands in for the parts of the hints that are missing. */
static const struct fi_tx_attr no_tx;
static const struct fi_rx_attr no_rx;
static const struct fi_ep_attr no_ep;
static const struct fi_domain_attr no_domain;
static const struct fi_fabric_attr no_fabric;

struct wishes {
	uint64_t caps;
	const struct fi_tx_attr *tx;
	const struct fi_rx_attr *rx;
	const struct fi_ep_attr *ep;
	const struct fi_domain_attr *domain;
	const struct fi_fabric_attr *fabric;
};

static struct wishes wishes_of(const struct fi_info *hints)
{
	struct wishes wish = {
		.tx = hints && hints->tx_attr ? hints->tx_attr : &no_tx,
		.rx = hints && hints->rx_attr ? hints->rx_attr : &no_rx,
		.ep = hints && hints->ep_attr ? hints->ep_attr : &no_ep,
		.domain = hints && hints->domain_attr ? hints->domain_attr : &no_domain,
		.fabric = hints && hints->fabric_attr ? hints->fabric_attr : &no_fabric,
	};

	wish.caps = (hints ? hints->caps : 0) | wish.tx->caps | wish.rx->caps;
	return wish;
}

static const char *unmet_wish(uint32_t version, const struct wishes *wish)
{
	const struct {
		bool unmet;
		const char *what;
	} checks[] = {
		{ wish->caps & ~ALL_CAPS, "caps" },
		{ wish->ep->type && wish->ep->type != FI_EP_RDM && wish->ep->type != FI_EP_MSG,
		  "endpoint type" },
		{ wish->ep->protocol && !(wish->ep->protocol & COMP_PROTOCOL), "protocol" },
		{ wish->ep->protocol_version > COMP_WIRE_VERSION, "protocol_version" },
		{ wish->ep->max_msg_size > SSIZE_MAX && wish->ep->max_msg_size != SIZE_MAX,
		  "max_msg_size" },
		{ wish->ep->max_order_war_size > COMP_EAGER_MAX, "max_order_war_size" },
		{ wish->ep->max_order_raw_size > SSIZE_MAX, "max_order_raw_size" },
		{ wish->ep->max_order_waw_size > SSIZE_MAX, "max_order_waw_size" },
		{ wish->ep->tx_ctx_cnt > 1 || wish->ep->rx_ctx_cnt > 1,
		  "shared or multiple contexts" },
		{ (wish->tx->msg_order | wish->rx->msg_order) & ~ORDERS, "msg_order" },
		{ wish->tx->comp_order || wish->rx->comp_order, "comp_order" },
		{ wish->tx->op_flags & ~COMP_TX_OP_FLAGS, "transmit op_flags" },
		{ wish->rx->op_flags & ~COMP_RX_OP_FLAGS, "receive op_flags" },
		{ wish->tx->inject_size > COMP_EAGER_MAX, "inject_size" },
		{ wish->tx->size > COMP_TX_MAX || wish->rx->size > COMP_RX_MAX, "queue size" },
		{ wish->tx->iov_limit > COMP_IOV_MAX || wish->rx->iov_limit > COMP_IOV_MAX ||
			  wish->tx->rma_iov_limit > COMP_IOV_MAX,
		  "iov_limit" },
		{ wish->domain->cq_data_size > sizeof(uint64_t), "cq_data_size" },
		{ wish->domain->max_ep_tx_ctx > 1 || wish->domain->max_ep_rx_ctx > 1,
		  "scalable endpoints" },
	};

	for (size_t i = 0; i < sizeof(checks) / sizeof(checks[0]); i++) {
		if (checks[i].unmet)
			return checks[i].what;
	}
	/* Older applications' structs end before these fields. */
	if (FI_VERSION_GE(version, FI_VERSION(1, 5))) {
		if (wish->domain->caps & ~DOMAIN_CAPS)
			return "domain caps";
		if (wish->domain->mr_iov_limit > 1)
			return "mr_iov_limit";
		if (wish->domain->auth_key_size || wish->ep->auth_key_size)
			return "authorisation keys";
	}
	return wish->caps & FI_HMEM && !comp_device_available() ? "FI_HMEM, with no CUDA device"
								: NULL;
}

int comp_check_hints(uint32_t version, const struct fi_info *hints)
{
	struct wishes wish = wishes_of(hints);
	const char *what = unmet_wish(version, &wish);

	if (what)
		COMP_INFO("cannot meet the hints: %s", what);
	return what ? -FI_ENODATA : 0;
}

static uint64_t caps_for(const struct fi_info *hints, uint64_t wished, enum fi_ep_type type,
			 bool rdma)
{
	uint64_t caps = wished;

	if (!(wished & KINDS))
		caps |= wished & (FI_HMEM | FI_DIRECTED_RECV) ? KINDS : ALL_CAPS & ~FI_HMEM;
	/* It costs each write by RDMA a packet. */
	if (rdma && !(wished & FI_RMA_EVENT))
		caps &= ~FI_RMA_EVENT;
	if (!hints && comp_device_available())
		caps |= FI_HMEM;
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & MESSAGE_DIRECTIONS))
		caps |= MESSAGE_DIRECTIONS;
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & ACCESS_DIRECTIONS))
		caps |= ACCESS_DIRECTIONS;
	if (caps & FI_MSG && caps & FI_RECV)
		caps |= FI_MULTI_RECV;
	if (type == FI_EP_MSG)
		caps &= ~ADDRESSED_CAPS;
	return caps | DOMAIN_CAPS;
}

/* With no hints, an application takes any mode. */
static int mr_mode_for(uint32_t version, const struct fi_info *hints, bool rdma)
{
	int offered = hints ? wishes_of(hints).domain->mr_mode : COMP_MR_RDMA;

	if (offered == COMP_MR_BASIC || offered == COMP_MR_SCALABLE)
		return offered;
	if (FI_VERSION_LT(version, FI_VERSION(1, 5)))
		return COMP_MR_SCALABLE;
	return rdma && (offered & COMP_MR_RDMA) == COMP_MR_RDMA ? COMP_MR_RDMA : 0;
}

static void describe_queues(struct fi_info *info, const struct wishes *wish)
{
	info->tx_attr->caps = info->caps & TX_CAPS;
	info->tx_attr->op_flags = wish->tx->op_flags;
	info->tx_attr->msg_order = ORDERS;
	info->tx_attr->inject_size = COMP_EAGER_MAX;
	info->tx_attr->size = MAX(wish->tx->size, QUEUE_SIZE);
	info->tx_attr->iov_limit = info->tx_attr->rma_iov_limit = COMP_IOV_MAX;

	info->rx_attr->caps = info->caps & RX_CAPS;
	info->rx_attr->op_flags = wish->rx->op_flags;
	info->rx_attr->msg_order = ORDERS;
	info->rx_attr->size = MAX(wish->rx->size, QUEUE_SIZE);
	info->rx_attr->iov_limit = COMP_IOV_MAX;
}

static void describe_endpoint(struct fi_ep_attr *attr, const struct fi_ep_attr *wish)
{
	attr->protocol = wish->protocol ? wish->protocol : COMP_PROTOCOL;
	attr->protocol_version = COMP_WIRE_VERSION;
	attr->max_msg_size = MAX(wish->max_msg_size, SSIZE_MAX);
	attr->max_order_raw_size = attr->max_order_waw_size = SSIZE_MAX;
	attr->max_order_war_size = COMP_EAGER_MAX;
	attr->mem_tag_format = wish->mem_tag_format ? wish->mem_tag_format : ANY_TAG_FORMAT;
	attr->tx_ctx_cnt = attr->rx_ctx_cnt = 1;
}

static void describe_domain(struct fi_domain_attr *attr, const struct fi_domain_attr *wish)
{
	attr->threading = wish->threading ? wish->threading : FI_THREAD_SAFE;
	attr->control_progress = wish->control_progress ? wish->control_progress : FI_PROGRESS_AUTO;
	attr->data_progress = wish->data_progress ? wish->data_progress : FI_PROGRESS_MANUAL;
	attr->resource_mgmt = wish->resource_mgmt ? wish->resource_mgmt : FI_RM_ENABLED;
	attr->av_type = wish->av_type;
	attr->mr_key_size = attr->cq_data_size = sizeof(uint64_t);
	attr->cq_cnt = attr->ep_cnt = attr->cntr_cnt = OBJECT_COUNT;
	attr->tx_ctx_cnt = attr->rx_ctx_cnt = OBJECT_COUNT;
	attr->max_ep_tx_ctx = attr->max_ep_rx_ctx = 1;
	attr->mr_iov_limit = 1;
	attr->mr_cnt = UINT32_MAX;
	attr->caps = DOMAIN_CAPS;
}

static void *duplicate(const void *bytes, size_t len, bool *failed)
{
	void *copy = bytes ? malloc(len) : NULL;

	*failed |= bytes && !copy;
	return copy ? memcpy(copy, bytes, len) : NULL;
}

static char *duplicate_text(const char *text, bool *failed)
{
	return duplicate(text, text ? strlen(text) + 1 : 0, failed);
}

struct fi_info *comp_make_entry(uint32_t version, enum fi_ep_type type, const struct fi_info *lower,
				const struct fi_info *hints, const char *prov_name,
				const struct comp_settings *settings)
{
	struct wishes wish = wishes_of(hints);
	struct fi_info *info = fi_allocinfo();
	bool rdma = settings->native_rma && lower->domain_attr->mr_mode & FI_MR_PROV_KEY;
	bool failed = false;

	if (!info)
		return NULL;
	info->caps = caps_for(hints, wish.caps, type, rdma);
	info->handle = hints ? hints->handle : NULL;
	info->ep_attr->type = type;
	describe_queues(info, &wish);
	describe_endpoint(info->ep_attr, wish.ep);
	describe_domain(info->domain_attr, wish.domain);
	info->domain_attr->mr_mode =
		mr_mode_for(version, hints, rdma && info->caps & (FI_RMA | FI_ATOMIC));

	info->tx_attr->tclass = wish.tx->tclass;
	info->addr_format = lower->addr_format;
	info->src_addr = duplicate(lower->src_addr, lower->src_addrlen, &failed);
	info->src_addrlen = lower->src_addrlen;
	info->dest_addr = duplicate(lower->dest_addr, lower->dest_addrlen, &failed);
	info->dest_addrlen = lower->dest_addrlen;
	info->domain_attr->name = duplicate_text(lower->domain_attr->name, &failed);
	info->fabric_attr->name = duplicate_text(lower->fabric_attr->name, &failed);
	info->fabric_attr->prov_name = duplicate_text(prov_name, &failed);
	info->fabric_attr->prov_version = comp_prov.version;
	info->fabric_attr->api_version = version;
	info->nic = comp_choice_nic(lower->nic, settings);
	if (info->nic && !failed)
		return info;
	fi_freeinfo(info);
	return NULL;
}

static bool has_names(const struct fi_info *info, const char *fabric, const char *domain)
{
	return (!fabric || (info->fabric_attr->name && !strcmp(fabric, info->fabric_attr->name))) &&
	       (!domain || (info->domain_attr->name && !strcmp(domain, info->domain_attr->name)));
}

/* The ports of one HCA may share their names, and then only their addresses differ. */
static bool is_same_port(const struct fi_info *a, const struct fi_info *b)
{
	return a->addr_format == b->addr_format &&
	       has_names(a, b->fabric_attr->name, b->domain_attr->name) &&
	       (a->ep_attr->protocol == FI_PROTO_SOCK_TCP || a->src_addrlen != b->src_addrlen ||
		!a->src_addr || !b->src_addr || !memcmp(a->src_addr, b->src_addr, a->src_addrlen));
}

/* Open MPI spreads its ranks over the entries, so each interface and format gets only one. */
static bool is_wanted(const struct fi_info *lower, const struct fi_info *list,
		      const struct wishes *wish)
{
	for (; list != lower; list = list->next) {
		if (is_same_port(list, lower))
			return false;
	}
	return lower->addr_format >= FI_SOCKADDR && lower->addr_format <= FI_SOCKADDR_IB &&
	       has_names(lower, wish->fabric->name, wish->domain->name);
}

struct query {
	uint32_t version;
	const char *node, *service;
	uint64_t flags;
	const struct fi_info *hints;
	const struct comp_settings *settings;
	struct fi_info **tail;
};

static bool leaves_interface_open(const struct query *query)
{
	const struct fi_info *hints = query->hints;
	struct wishes wish = wishes_of(hints);

	return !query->node && !query->service && !wish.domain->name && !wish.fabric->name &&
	       !(hints && (hints->src_addr || hints->dest_addr));
}

/* Descriptors save registering each buffer anew, and are the only guide where CUDA is forbidden. */
static void ask_for_descriptors(const struct query *query, const char *core,
				struct fi_info *entries)
{
	struct wishes wish = wishes_of(query->hints);
	struct fi_info *list;

	if (!(wish.caps & FI_HMEM) || !(wish.domain->mr_mode & FI_MR_HMEM) ||
	    comp_lower_getinfo(core, query->node, query->service, query->flags | FI_HMEM,
			       query->hints, &list))
		return;
	for (struct fi_info *entry = entries; entry; entry = entry->next) {
		for (const struct fi_info *lower = list; lower; lower = lower->next) {
			if (has_names(lower, entry->fabric_attr->name, entry->domain_attr->name))
				entry->domain_attr->mr_mode |= FI_MR_HMEM;
		}
	}
	fi_freeinfo(list);
}

static int add_entries(struct query *query, const struct comp_choice *choice, enum fi_ep_type type)
{
	struct wishes wish = wishes_of(query->hints);
	struct fi_info *list, **first = query->tail;
	int ret = 0;

	if ((wish.ep->type && wish.ep->type != type) ||
	    (type == FI_EP_MSG && wish.caps & ADDRESSED_CAPS))
		return 0;
	if (comp_lower_getinfo(choice->route.core, query->node, query->service, query->flags,
			       query->hints, &list))
		return 0;
	if (leaves_interface_open(query))
		comp_interfaces_arrange(&choice->route, &list);
	for (struct fi_info *lower = list; lower && !ret; lower = lower->next) {
		if (!is_wanted(lower, list, &wish))
			continue;
		*query->tail = comp_make_entry(query->version, type, lower, query->hints,
					       choice->label, query->settings);
		if (*query->tail)
			query->tail = &(*query->tail)->next;
		else
			ret = -FI_ENOMEM;
	}
	fi_freeinfo(list);
	ask_for_descriptors(query, choice->route.core, *first);
	return ret;
}

int comp_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		 const struct fi_info *hints, struct fi_info **info)
{
	struct fi_info *list = NULL;
	struct comp_choice choices[COMP_CHOICES_MAX];
	struct comp_settings settings;
	struct query query = { version, node, service, flags, hints, &settings, &list };
	size_t count;
	int ret;

	/* Answering other providers, or our own look-ups, would recurse without end. */
	if (flags & COMP_GETINFO_PRIVATE)
		return -FI_ENODATA;
	count = comp_choose(wishes_of(hints).fabric->prov_name, choices);
	if (!count)
		return -FI_ENODATA;
	ret = comp_settings_read(&settings);
	if (ret)
		return ret;
	comp_mpi_register_latency();
	comp_device_configure(settings.gpu_memory, (int)settings.zstd_level);
	comp_device_permit_gdrcopy(settings.gdrcopy);
	ret = comp_check_hints(version, hints);
	if (!ret)
		ret = comp_choice_apply(wishes_of(hints).ep->protocol, &settings);
	for (size_t i = 0; i < count && !ret; i++) {
		ret = add_entries(&query, &choices[i], FI_EP_RDM);
		if (!ret)
			ret = add_entries(&query, &choices[i], FI_EP_MSG);
		if (!ret && !list)
			comp_explain_no_core(&choices[i].route);
	}
	if (!ret && !list && leaves_interface_open(&query))
		comp_interfaces_explain_none(&choices[count - 1].route);
	if (ret || !list) {
		fi_freeinfo(list);
		return ret ? ret : -FI_ENODATA;
	}
	*info = list;
	return 0;
}
