/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens and closes an endpoint with everything that it needs. */
#include "internal.h"

#define MAX_ADOPTED 64

struct node *open_nodes[MAX_NODES];
_Atomic size_t node_count;

static struct {
	struct node *node;
	struct fid *fid;
} adopted[MAX_ADOPTED];
static size_t adopted_count;

uint32_t api_version(void)
{
	uint32_t headers = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);

	return headers < fi_version() ? headers : fi_version();
}

struct fi_info *hints_new(uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo();

	CHECK(hints);
	hints->caps = caps ? caps : FI_MSG | FI_TAGGED;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	return hints;
}

int get_info(const struct fi_info *hints, struct fi_info **info)
{
	return fi_getinfo(api_version(), job.addr, NULL, FI_SOURCE, hints, info);
}

static bool is_comp(const struct node *node)
{
	return strstr(node->info->fabric_attr->prov_name, "ofi_comp");
}

struct node *node_new(const struct node_opts *opts, enum fi_ep_type type)
{
	struct node *node = calloc(1, sizeof(*node));
	struct fi_info *hints;

	CHECK(node && node_count < MAX_NODES);
	open_nodes[node_count++] = node;
	if (opts)
		node->opts = *opts;
	opts = &node->opts;

	hints = hints_new(opts->caps);
	hints->ep_attr->type = type;
	if (opts->threading)
		hints->domain_attr->threading = opts->threading;
	hints->domain_attr->data_progress = opts->progress;
	hints->domain_attr->av_type = opts->av_type;
	if (opts->edit_hints)
		opts->edit_hints(hints);
	OK(get_info(hints, &node->info));
	fi_freeinfo(hints);
	CHECK(is_comp(node) || !strstr(job.provider, "comp"));

	if (opts->parent)
		node->fabric = opts->parent->fabric;
	else
		OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	return node;
}

static void bind_av(struct node *node)
{
	struct fi_av_attr attr = { .type = node->opts.av_type };

	if (node->opts.share_av)
		node->av = node->opts.parent->av;
	else
		OK(fi_av_open(node->domain, &attr, &node->av, NULL));
	OK(fi_ep_bind(node->ep, &node->av->fid, 0));
}

static void bind_cq(struct node *node)
{
	struct fi_cq_attr attr = node->opts.cq_attr;

	if (!attr.format)
		attr.format = FI_CQ_FORMAT_TAGGED;
	if (node->opts.share_cq)
		node->cq = node->opts.parent->cq;
	else
		OK(fi_cq_open(node->domain, &attr, &node->cq, NULL));
	OK(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV | node->opts.cq_bind_flags));
}

void node_endpoint(struct node *node, struct fi_info *request)
{
	struct fi_info *info = request ? request : node->info;

	if (node->opts.parent)
		node->domain = node->opts.parent->domain;
	else
		OK(fi_domain(node->fabric, info, &node->domain, NULL));
	OK(fi_endpoint(node->domain, info, &node->ep, NULL));
	if (node->eq)
		OK(fi_ep_bind(node->ep, &node->eq->fid, 0));
	else
		bind_av(node);
	bind_cq(node);
	if (node->opts.before_enable)
		node->opts.before_enable(node);
	OK(fi_enable(node->ep));
}

void node_insert(struct node *node, int rank)
{
	CHECK_EQ(fi_av_insert(node->av, node->name[rank], 1, &node->peer[rank], 0, NULL), 1);
	if (rank == job.other)
		node->other = node->peer[rank];
}

struct node *node_open(const struct node_opts *opts)
{
	size_t len = FI_NAME_MAX;
	struct node *node;

	if (job.test->connected)
		return node_connect(opts);

	node = node_new(opts, FI_EP_RDM);
	node_endpoint(node, NULL);
	OK(fi_getname(&node->ep->fid, node->name[job.rank], &len));
	for (int rank = 0; rank < job.size; rank++) {
		if (rank != job.rank)
			oob_send(rank, node->name[job.rank], FI_NAME_MAX);
	}
	for (int rank = 0; rank < job.size; rank++) {
		if (rank != job.rank)
			oob_recv(rank, node->name[rank], FI_NAME_MAX);
		if (!node->opts.no_insert)
			node_insert(node, rank);
	}
	barrier();
	return node;
}

void node_adopt(struct node *node, struct fid *fid)
{
	CHECK(adopted_count < MAX_ADOPTED);
	adopted[adopted_count].node = node;
	adopted[adopted_count++].fid = fid;
}

void node_close(struct node *node)
{
	for (size_t i = 0; i < node_count; i++) {
		if (open_nodes[i] == node)
			open_nodes[i] = NULL;
	}
	/* Or else a run over shared memory could pass without using any. */
	if (job.shm && node->av && node->ep && is_comp(node) && stats_of(node).rx_plain_bytes)
		CHECK(stats_of(node).rx_shm_bytes);
	if (node->ep)
		OK(fi_close(&node->ep->fid));
	for (size_t i = adopted_count; i--;) {
		if (adopted[i].node == node) {
			OK(fi_close(adopted[i].fid));
			adopted[i].node = NULL;
		}
	}
	if (node->pep)
		OK(fi_close(&node->pep->fid));
	if (node->cq && !node->opts.share_cq)
		OK(fi_close(&node->cq->fid));
	if (node->av && !node->opts.share_av)
		OK(fi_close(&node->av->fid));
	if (node->domain && !node->opts.parent)
		OK(fi_close(&node->domain->fid));
	if (node->eq)
		OK(fi_close(&node->eq->fid));
	if (!node->opts.parent)
		OK(fi_close(&node->fabric->fid));
	fi_freeinfo(node->info);
	free(node);
}

void nodes_close_all(void)
{
	for (size_t i = node_count; i--;) {
		if (open_nodes[i])
			node_close(open_nodes[i]);
	}
}

struct fi_comp_ops *comp_ops(struct node *node)
{
	void *ops;

	if (!is_comp(node))
		skip_case("the rest needs comp's statistics");
	OK(fi_open_ops(&node->ep->fid, FI_COMP_OPS, 0, &ops, NULL));
	return ops;
}

struct fi_comp_stats stats_of(struct node *node)
{
	struct fi_comp_stats stats = { .size = sizeof(stats) };

	OK(comp_ops(node)->get_stats(node->ep, &stats));
	return stats;
}

unsigned int codec_number(struct node *node, const char *name)
{
	for (unsigned int codec = 0; codec < FI_COMP_MAX_CODECS; codec++) {
		const char *found = comp_ops(node)->codec_name(codec);

		if (found && !strcmp(found, name))
			return codec;
	}
	die("no codec is named %s", name);
}
