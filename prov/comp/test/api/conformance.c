/* SPDX-License-Identifier: BSD-2-Clause */
/* Small things that the man pages promise, or that programs written for tcp expect. */
#include "harness/harness.h"

#include <arpa/inet.h>

#define TAG 1
#define KEY 1
/* Newer than the oldest headers that comp builds against. */
#define MR_SINGLE_USE (1ULL << 41)

static struct fid_cntr *remote_reads, *remote_writes;

static struct fid_cntr *bind_counter(struct node *node, uint64_t flags)
{
	struct fid_cntr *cntr;

	OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ 0 }, &cntr, NULL));
	OK(fi_ep_bind(node->ep, &cntr->fid, flags));
	node_adopt(node, &cntr->fid);
	return cntr;
}

static void bind_remote_counters(struct node *node)
{
	remote_reads = bind_counter(node, FI_REMOTE_READ);
	remote_writes = bind_counter(node, FI_REMOTE_WRITE);
}

static void fetching_atomic_counts_as_a_read(void)
{
	struct node *node =
		NODE(.caps = ALL_CAPS | FI_RMA_EVENT, .before_enable = bind_remote_counters);
	uint64_t one = 1, old;

	region_new(node, sizeof(one), REMOTE_ACCESS, KEY);
	POST(fi_fetch_atomic(node->ep, &one, 1, NULL, &old, NULL, node->other, 0, KEY, FI_UINT64,
			     FI_SUM, &old));
	AWAIT(&old);
	CHECK_EQ(fi_cntr_read(remote_reads), 1);
	CHECK_EQ(fi_cntr_read(remote_writes), 0);
	POST(fi_atomic(node->ep, &one, 1, NULL, node->other, 0, KEY, FI_UINT64, FI_SUM, &one));
	AWAIT(&one);
	CHECK_EQ(fi_cntr_read(remote_reads), 1);
	CHECK_EQ(fi_cntr_read(remote_writes), 1);
}

static void least_multi_recv_is_that_of_tcp(void)
{
	size_t least, len = sizeof(least);

	OK(fi_getopt(&NODE()->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, &len));
	CHECK_EQ(least, 16 * KIB);
}

static void endpoints_inherit_the_domains_event_queue(void)
{
	struct node *node = node_listen(NULL);
	struct fi_info *info = job.rank ? node->info : await_cm(node).info;
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_TAGGED };
	struct cm_event event;

	OK(fi_domain(node->fabric, info, &node->domain, NULL));
	OK(fi_domain_bind(node->domain, &node->eq->fid, 0));
	OK(fi_cq_open(node->domain, &attr, &node->cq, NULL));
	OK(fi_endpoint(node->domain, info, &node->ep, NULL));
	OK(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_enable(node->ep));
	OK(job.rank ? fi_connect(node->ep, node->name[0], NULL, 0) : fi_accept(node->ep, NULL, 0));
	if (job.rank == 0)
		fi_freeinfo(info);
	event = await_cm(node);
	CHECK(event.type == FI_CONNECTED && event.fid == &node->ep->fid);
	ring_exchange(node, SMALL);
}

static void region_for_a_single_use(void)
{
	struct node *node = NODE(.caps = ALL_CAPS);
	uint8_t *region = buf_new(SMALL), *out = data_new(SMALL, 1);
	struct fid_mr *mr;

	OK(fi_mr_reg(node->domain, region, SMALL, REMOTE_ACCESS, 0, KEY, MR_SINGLE_USE, &mr, NULL));
	node_adopt(node, &mr->fid);
	post_write(node, out, SMALL, 0, KEY, FI_DELIVERY_COMPLETE);
	AWAIT(out);
	VERIFY(region, SMALL, 1);
}

/* A directed receive makes the peer's record, and sends nothing to it. */
static void removed_addresses_are_freed(void)
{
	struct node *node = NODE(.caps = FI_TAGGED | FI_DIRECTED_RECV);
	const uint32_t count = 10000;
	double before = 0;

	for (uint32_t i = 0; i < 2 * count; i++) {
		struct sockaddr_in name = { AF_INET, htons(1),
					    .sin_addr = { htonl(INADDR_LOOPBACK + i) } };
		fi_addr_t address = address_of(node, &name);

		POST(fi_trecv(node->ep, NULL, 0, NULL, address, TAG, 0, node));
		OK(fi_cancel(&node->ep->fid, node));
		AWAIT_ERR(node, FI_ECANCELED);
		OK(fi_av_remove(node->av, &address, 1, 0));
		if (i == count)
			before = heap_in_use();
	}
	CHECK_LT(heap_in_use() - before, count);
}

/* As a server's clients come and go. */
static void removed_peers_that_have_closed_are_freed(void)
{
	struct node *node = NODE();
	const size_t count = 50;
	double before = 0;

	for (size_t i = 0; i <= 2 * count; i++) {
		char name[FI_NAME_MAX];
		struct node *client;
		fi_addr_t address;

		if (job.rank == 1) {
			client = node_alone(&(struct node_opts){ .parent = node });
			oob_send(0, client->name[1], FI_NAME_MAX);
			AWAIT(start_recv(client, 0, TAG));
			node_close(client);
			notify(0);
			continue;
		}
		oob_recv(1, name, sizeof(name));
		address = address_of(node, name);
		POST(fi_tsend(node->ep, NULL, 0, NULL, address, TAG, node));
		AWAIT(node);
		await_notice(1);
		OK(fi_av_remove(node->av, &address, 1, 0));
		if (i % count == 0)
			progress_for(0.05);
		if (i == count)
			before = heap_in_use();
	}
	if (job.rank == 0)
		CHECK_LT(heap_in_use() - before, 200 * count);
}

/* FI_MORE is only a hint, so the send after it must bring both. */
static void sends_with_more_to_come_arrive(void)
{
	struct node *node = NODE();
	uint8_t *first = data_new(SMALL, 1);

	ring_exchange(node, SMALL);
	if (job.rank == 0) {
		post_send(node, first, SMALL, TAG, FI_MORE);
		AWAIT(start_send(node, 1, SMALL, TAG, 2));
		AWAIT(first);
		await_notice_stalled(1);
		return;
	}
	finish_recv(start_recv(node, SMALL, TAG), SMALL, 1);
	finish_recv(start_recv(node, SMALL, TAG), SMALL, 2);
	notify(0);
}

static void ask_for_deep_queues(struct fi_info *hints)
{
	hints->tx_attr->size = hints->rx_attr->size = job.arg;
	hints->tx_attr->tclass = FI_TC_BULK_DATA;
}

/* With no connection yet and no poll, every one of them has to be queued. */
static void queues_are_as_deep_as_asked(void)
{
	struct node *node = NODE(.edit_hints = ask_for_deep_queues);
	uint8_t *out = data_new(job.arg, NOISE), *in = buf_new(job.arg);

	CHECK_EQ(node->info->tx_attr->tclass, FI_TC_BULK_DATA);
	for (size_t i = 0; i < job.arg; i++) {
		OK(fi_recv(node->ep, in + i, 1, NULL, FI_ADDR_UNSPEC, node));
		OK(fi_send(node->ep, out + i, 1, NULL, node->other, node));
	}
	for (size_t i = 0; i < 2 * job.arg; i++)
		AWAIT(node);
	VERIFY(in, job.arg, NOISE);
}

static void infiniband_address_shows_its_port(void)
{
	/* struct sockaddr_ib, whose service id ends in the port space and the port. */
	struct {
		uint16_t family, pkey;
		uint32_t flowinfo;
		struct in6_addr gid;
		uint16_t service[4];
		uint64_t mask, scope;
	} name = { AF_IB, 0xffff, .service = { 0, 0, htons(0x13f), htons(4791) } };
	char text[128];
	size_t len = sizeof(text);

	CHECK_EQ(inet_pton(AF_INET6, "fe80::1", &name.gid), 1);
	fi_av_straddr(NODE()->av, &name, text, &len);
	OK(strcmp(text, "fi_sockaddr_ib://[fe80::1]:0xffff:0x13f:0x0:4791"));
}

static const struct test_case cases[] = {
	AUTO(fetching_atomic_counts_as_a_read, .ranks = 1),
	AUTO(least_multi_recv_is_that_of_tcp, .ranks = 1),
	AUTO(endpoints_inherit_the_domains_event_queue, .connected = true),
	AUTO(region_for_a_single_use, .ranks = 1),
	AUTO(removed_addresses_are_freed, .ranks = 1),
	AUTO(removed_peers_that_have_closed_are_freed, .seconds = 60),
	AUTO(sends_with_more_to_come_arrive),
	AUTO_ARG(queues_are_as_deep_as_asked, 20000, .ranks = 1),
	AUTO(infiniband_address_shows_its_port, .ranks = 1),
};

TEST_MAIN(cases)
