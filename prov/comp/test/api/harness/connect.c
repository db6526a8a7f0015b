/* SPDX-License-Identifier: BSD-2-Clause */
/* Joins two ranks with connected endpoints. Rank 0 listens. */
#include "internal.h"

struct cm_event await_cm(struct node *node)
{
	struct cm_event event = { 0 };
	_Alignas(struct fi_eq_cm_entry)
		uint8_t raw[sizeof(struct fi_eq_cm_entry) + sizeof(event.data)];
	const struct fi_eq_cm_entry *entry = (void *)raw;
	struct fi_eq_err_entry error = { .err_data = event.data,
					 .err_data_size = sizeof(event.data) };
	ssize_t len;

	while ((len = fi_eq_read(node->eq, &event.type, raw, sizeof(raw), 0)) == -FI_EAGAIN)
		progress();
	if (len == -FI_EAVAIL) {
		CHECK_EQ(fi_eq_readerr(node->eq, &error, 0), sizeof(error));
		event.err = error.err;
		event.fid = error.fid;
		event.len = error.err_data_size;
		return event;
	}
	CHECK(len >= (ssize_t)sizeof(*entry));
	event.fid = entry->fid;
	event.info = entry->info;
	event.len = len - sizeof(*entry);
	memcpy(event.data, entry->data, event.len);
	return event;
}

/* libfabric 1.17's verbs resolves the destination as it opens the endpoint, not in fi_connect(). */
static void name_destination(struct node *node)
{
	node->info->dest_addr = malloc(FI_NAME_MAX);
	CHECK(node->info->dest_addr);
	node->info->dest_addrlen = node->info->src_addrlen;
	memcpy(node->info->dest_addr, node->name[0], FI_NAME_MAX);
}

struct node *node_listen(const struct node_opts *opts)
{
	struct node *node = node_new(opts, FI_EP_MSG);
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_FD };
	size_t len = FI_NAME_MAX;

	OK(fi_eq_open(node->fabric, &attr, &node->eq, NULL));
	if (job.rank) {
		oob_recv(0, node->name[0], FI_NAME_MAX);
		if (strstr(job.provider, "verbs"))
			name_destination(node);
		return node;
	}
	OK(fi_passive_ep(node->fabric, node->info, &node->pep, NULL));
	OK(fi_pep_bind(node->pep, &node->eq->fid, 0));
	OK(fi_listen(node->pep));
	OK(fi_getname(&node->pep->fid, node->name[0], &len));
	for (int rank = 1; rank < job.size; rank++)
		oob_send(rank, node->name[0], FI_NAME_MAX);
	return node;
}

static struct cm_event expect_cm(struct node *node, uint32_t type)
{
	struct cm_event event = await_cm(node);

	OK(event.err);
	CHECK_EQ(event.type, type);
	return event;
}

struct node *node_connect(const struct node_opts *opts)
{
	struct node *node = node_listen(opts);

	if (job.rank) {
		node_endpoint(node, NULL);
		OK(fi_connect(node->ep, node->name[0], NULL, 0));
	} else {
		struct fi_info *request = expect_cm(node, FI_CONNREQ).info;

		node_endpoint(node, request);
		OK(fi_accept(node->ep, NULL, 0));
		fi_freeinfo(request);
	}
	CHECK(expect_cm(node, FI_CONNECTED).fid == &node->ep->fid);
	barrier();
	return node;
}
