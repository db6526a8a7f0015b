/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors, source addresses, and peers that the application has not inserted. */
#include "harness/harness.h"

#include <netinet/in.h>
#include <stdio.h>

#define CAPS (FI_MSG | FI_TAGGED | FI_SOURCE | FI_DIRECTED_RECV)
#define TAG 5

enum {
	EXPECTED,
	UNEXPECTED
};

static const size_t lengths[] = { SMALL, MEDIUM, LARGE };

static uint8_t *start_directed(struct node *node, size_t len, int rank)
{
	uint8_t *in = buf_new(len);

	POST(fi_trecv(node->ep, in, len, NULL, node->peer[rank], TAG, 0, in));
	return in;
}

static void send_each_length(struct node *node, int rank)
{
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++)
		AWAIT(start_send(node, rank, lengths[i], TAG, i));
}

static void receive_each_length(struct node *node, fi_addr_t src)
{
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++)
		CHECK_EQ(finish_recv(start_recv(node, lengths[i], TAG), lengths[i], i).src, src);
}

static void source_is_reported(void)
{
	struct node *node = NODE(.caps = CAPS, .av_type = job.arg);

	for (int sender = 1; sender < job.size; sender++) {
		if (job.rank == sender)
			send_each_length(node, 0);
		else if (job.rank == 0)
			receive_each_length(node, node->peer[sender]);
		barrier();
	}
}

/* Rank 1's message comes first, and must pass over the receive that is meant for rank 2. */
static void directed_receive(void)
{
	struct node *node = NODE(.caps = CAPS);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint8_t *from_two;

		if (job.rank) {
			await_notice(0);
			AWAIT(start_send(node, 0, lengths[i], TAG, job.rank));
			continue;
		}
		if (job.arg == UNEXPECTED) {
			notify(1);
			CHECK_EQ(await_arrival(node, TAG, 0, NULL).src, node->peer[1]);
		}
		from_two = start_directed(node, lengths[i], 2);
		if (job.arg == EXPECTED)
			notify(1);
		finish_recv(start_directed(node, lengths[i], 1), lengths[i], 1);
		notify(2);
		finish_recv(from_two, lengths[i], 2);
	}
}

static void source_is_ignored_without_directed_recv(void)
{
	struct node *node = NODE();

	if (job.rank == 0)
		AWAIT(start_send(node, 1, SMALL, TAG, 1));
	else
		finish_recv(start_directed(node, SMALL, 1), SMALL, 1);
}

static void sender_never_inserted(void)
{
	struct node *node = NODE(.caps = CAPS, .no_insert = true);

	if (job.rank == 0) {
		node_insert(node, 1);
		send_each_length(node, 1);
	} else {
		receive_each_length(node, FI_ADDR_NOTAVAIL);
	}
}

static void sender_inserted_after_arrival(void)
{
	struct node *node = NODE(.caps = CAPS, .no_insert = true);

	if (job.rank == 0) {
		node_insert(node, 1);
		AWAIT(start_send(node, 1, job.arg, TAG, 1));
	} else {
		await_arrival(node, TAG, 0, NULL);
		node_insert(node, 0);
		CHECK_EQ(finish_recv(start_directed(node, job.arg, 0), job.arg, 1).src,
			 node->other);
	}
	ring_exchange(node, LARGE);
}

static void remove_and_insert_again(void)
{
	struct node *node = NODE(.caps = CAPS);

	for (int round = 0; round < 3; round++) {
		ring_exchange(node, LARGE);
		barrier();
		/* First one side forgets, then the other, then both. */
		if (round == job.rank || round == 2) {
			OK(fi_av_remove(node->av, &node->other, 1, 0));
			node_insert(node, job.other);
		}
		barrier();
		if (job.rank == 0)
			send_each_length(node, 1);
		else
			receive_each_length(node, node->other);
	}
}

/* Rank 2 may be given rank 1's old address, and must not inherit anything else of it. */
static void removed_address_is_reused(void)
{
	struct node *node = NODE(.caps = CAPS, .no_insert = job.rank == 0);

	if (job.rank) {
		receive_each_length(node, node->peer[0]);
		send_each_length(node, 0);
		return;
	}
	for (int rank = 1; rank < job.size; rank++) {
		node_insert(node, rank);
		send_each_length(node, rank);
		receive_each_length(node, node->peer[rank]);
		OK(fi_av_remove(node->av, &node->peer[rank], 1, 0));
	}
}

static void send_to_self(void)
{
	struct node *node = NODE(.caps = CAPS);

	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint8_t *out = start_send(node, 0, lengths[i], TAG, i);

		CHECK_EQ(await_arrival(node, TAG, 0, NULL).src, node->peer[0]);
		finish_recv(start_directed(node, lengths[i], 0), lengths[i], i);
		AWAIT(out);
		ring_exchange(node, lengths[i]);
	}
}

static size_t name_length(struct node *node)
{
	size_t len = 0;

	CHECK_EQ(fi_getname(&node->ep->fid, NULL, &len), -FI_ETOOSMALL);
	CHECK(len && len <= FI_NAME_MAX);
	return len;
}

static void table_inserts_in_bulk_and_looks_up(void)
{
	struct node *node = NODE(.av_type = FI_AV_TABLE, .no_insert = true);
	size_t len = name_length(node);
	uint8_t *names = buf_new(job.size * len);

	for (int rank = 0; rank < job.size; rank++)
		memcpy(names + rank * len, node->name[rank], len);
	CHECK_EQ(fi_av_insert(node->av, names, job.size, NULL, 0, NULL), job.size);
	for (int rank = 0; rank < job.size; rank++) {
		char name[FI_NAME_MAX], text[128];
		size_t name_len = sizeof(name), text_len = sizeof(text);

		OK(fi_av_lookup(node->av, rank, name, &name_len));
		CHECK_EQ(name_len, len);
		OK(memcmp(name, node->name[rank], len));
		CHECK(strstr(fi_av_straddr(node->av, name, text, &text_len), job.addr));
		node->peer[rank] = rank;
	}
	ring_exchange(node, LARGE);
}

static void insert_by_host_and_port(void)
{
	struct node *node = NODE(.no_insert = true);
	struct sockaddr_in name;
	char port[8];

	/* The port lies at the same place in an IPv6 address. */
	memcpy(&name, node->name[job.other], sizeof(name));
	snprintf(port, sizeof(port), "%u", ntohs(name.sin_port));
	CHECK_EQ(fi_av_insertsvc(node->av, job.addr, port, &node->peer[job.other], 0, NULL), 1);
	ring_exchange(node, LARGE);
}

static const struct test_case cases[] = {
	CASE_ARG(source_is_reported, FI_AV_TABLE, .ranks = 3),
	CASE_ARG(source_is_reported, FI_AV_MAP, .ranks = 3),
	CASE_ARG(directed_receive, EXPECTED, .ranks = 3),
	CASE_ARG(directed_receive, UNEXPECTED, .ranks = 3),
	CASE(source_is_ignored_without_directed_recv),
	CASE(sender_never_inserted),
	CASE(sender_never_inserted, .codec = "none"),
	CASE_ARG(sender_inserted_after_arrival, SMALL),
	CASE_ARG(sender_inserted_after_arrival, LARGE),
	CASE(remove_and_insert_again),
	CASE(removed_address_is_reused, .ranks = 3),
	CASE(send_to_self, .ranks = 1),
	CASE(send_to_self, .ranks = 1, .codec = "none"),
	CASE(table_inserts_in_bulk_and_looks_up, .ranks = 3),
	CASE(insert_by_host_and_port),
};

TEST_MAIN(cases)
