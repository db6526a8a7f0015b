/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that are known by another address than their own, are not there, or are cut off. */
#include "harness/harness.h"

#include <sys/socket.h>

#define TAG 1
#define KEY 1

/* Rank 1 never learns rank 0's address, as a server would not. */
static void use_server(struct node *node)
{
	const size_t lengths[] = { 8, LARGE, 20 * MIB };
	uint8_t *in = buf_new(LARGE);

	if (job.rank == 1)
		fill(region_new(node, LARGE, REMOTE_ACCESS, KEY), LARGE, 2, 0);
	barrier();
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		if (job.rank == 0)
			AWAIT(start_send(node, 1, lengths[i], TAG, 1));
		else
			finish_recv(start_recv(node, lengths[i], TAG), lengths[i], 1);
	}
	for (size_t i = 0; job.rank == 0 && i < 2; i++) {
		post_read(node, in, lengths[i], 0, KEY, 0);
		AWAIT(in);
		VERIFY(in, lengths[i], 2);
	}
}

static struct node *open_behind_relay(void)
{
	struct node *node = NODE(.caps = ALL_CAPS, .no_insert = true);
	struct sockaddr_in address;

	if (job.rank == 0) {
		memcpy(&address, node->name[1], sizeof(address));
		address = relay_start(&address);
		node->other = node->peer[1] = address_of(node, &address);
	}
	return node;
}

static void server_behind_a_port_forward(void)
{
	use_server(open_behind_relay());
}

static void server_bound_to_any_address(void)
{
	struct sockaddr_in address;
	struct node *node;

	if (job.rank == 1)
		job.addr = "0.0.0.0";
	node = NODE(.caps = ALL_CAPS, .no_insert = true);
	if (job.rank == 0) {
		memcpy(&address, node->name[1], sizeof(address));
		address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		node->other = node->peer[1] = address_of(node, &address);
	}
	use_server(node);
}

static void send_to_a_closed_port_fails(void)
{
	struct node *node = NODE(.caps = ALL_CAPS);
	uint8_t *data = data_new(job.arg, 1);
	struct sockaddr_in address;

	loopback_socket(&address);
	node->other = address_of(node, &address);
	post_send(node, data, job.arg, TAG, 0);
	AWAIT_ERR(data, FI_ECONNREFUSED);
	post_read(node, data, job.arg, 0, KEY, 0);
	AWAIT_ERR(data, FI_ECONNREFUSED);
	CHECK(fi_tinject(node->ep, data, 8, node->other, TAG) < 0);
}

/* The port takes the connection and never answers. */
static void send_that_has_not_left_is_cancelled(void)
{
	struct node *node = NODE();
	struct sockaddr_in address;
	uint8_t *small, *large;

	OK(listen(loopback_socket(&address), 1));
	node->peer[0] = address_of(node, &address);
	small = start_send(node, 0, SMALL, TAG, 1);
	large = start_send(node, 0, LARGE, TAG, 1);
	progress_for(0.05);
	OK(fi_cancel(&node->ep->fid, large));
	AWAIT_ERR(large, FI_ECANCELED);
	CHECK(!completed(small));
	OK(fi_cancel(&node->ep->fid, small));
	AWAIT_ERR(small, FI_ECANCELED);
}

static void reset_fails_both_ends_of_a_transfer(void)
{
	const size_t len = 40 * MIB;
	struct node *node = open_behind_relay();
	uint8_t *buf;

	if (job.rank == 1) {
		await_arrival(node, TAG, 0, NULL);
		notify(0);
		await_notice(0);
		AWAIT_ERR(start_recv(node, len, TAG), FI_ECONNRESET);
		return;
	}
	buf = start_send(node, 1, len, TAG, 1);
	await_notice(1);
	relay_cut();
	notify(1);
	AWAIT_ERR(buf, FI_ECONNRESET);
}

/* Otherwise the next message would take the lost one's receive, and nobody would know. */
static void reset_that_loses_a_message_raises_an_error(void)
{
	struct node *node = open_behind_relay();
	struct completion alarm;
	uint8_t *in;

	if (job.rank == 1) {
		finish_recv(start_recv(node, SMALL, TAG), SMALL, 1);
		in = start_recv(node, SMALL, TAG);
		notify(0);
		alarm = AWAIT_ERR(NULL, FI_ECONNRESET);
		CHECK(alarm.order < finish_recv(in, SMALL, 3).order);
		return;
	}
	AWAIT(start_send(node, 1, SMALL, TAG, 1));
	await_notice(1);
	relay_swallow();
	AWAIT(start_send(node, 1, SMALL, TAG, 2));
	PROGRESS_UNTIL(relay_swallowed() > SMALL);
	relay_cut();
	progress_for(0.1);
	AWAIT(start_send(node, 1, SMALL, TAG, 3));
	AWAIT_ERR(NULL, FI_ECONNRESET);
}

static const struct test_case cases[] = {
	AUTO(server_behind_a_port_forward),
	AUTO(server_behind_a_port_forward, .shm = true),
	AUTO(server_bound_to_any_address),
	AUTO(server_bound_to_any_address, .shm = true),
	AUTO_ARG(send_to_a_closed_port_fails, 8, .ranks = 1),
	AUTO_ARG(send_to_a_closed_port_fails, LARGE, .ranks = 1, .shm = true),
	AUTO(send_that_has_not_left_is_cancelled, .ranks = 1),
	AUTO(reset_fails_both_ends_of_a_transfer),
	AUTO(reset_that_loses_a_message_raises_an_error),
};

TEST_MAIN(cases)
