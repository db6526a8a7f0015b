/* SPDX-License-Identifier: BSD-2-Clause */
/* Making and ending FI_EP_MSG connections. Rank 0 listens. */
#include "harness/harness.h"

#include <signal.h>

#define TAG 8

static struct cm_event expect(struct node *node, uint32_t type, struct fid *fid)
{
	struct cm_event event = await_cm(node);

	OK(event.err);
	CHECK_EQ(event.type, type);
	CHECK(event.fid == fid);
	return event;
}

static size_t data_limit(struct fid *fid)
{
	size_t limit = 0, len = sizeof(limit);

	OK(fi_getopt(fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &limit, &len));
	CHECK(limit >= 16 && limit <= sizeof((struct cm_event){ 0 }.data));
	return limit;
}

/* verbs pads connection data, so there may be more than was sent. */
static void check_data(const struct cm_event *event, size_t len, uint32_t seed)
{
	CHECK(event->len >= len);
	VERIFY(event->data, len, seed);
}

static void connection_data_travels_both_ways(void)
{
	struct node *node = node_listen(NULL);
	struct cm_event event;
	size_t len;

	if (job.rank == 1) {
		node_endpoint(node, NULL);
		len = data_limit(&node->ep->fid);
		OK(fi_connect(node->ep, node->name[0], data_new(len, NOISE | 1), len));
		event = expect(node, FI_CONNECTED, &node->ep->fid);
		check_data(&event, len, NOISE | 2);
	} else {
		len = data_limit(&node->pep->fid);
		event = expect(node, FI_CONNREQ, &node->pep->fid);
		check_data(&event, len, NOISE | 1);
		node_endpoint(node, event.info);
		fi_freeinfo(event.info);
		OK(fi_accept(node->ep, data_new(len, NOISE | 2), len));
		expect(node, FI_CONNECTED, &node->ep->fid);
	}
	ring_exchange(node, LARGE);
}

/* Over verbs both events reach a server that makes no call, by different queues below. */
static void connected_comes_before_the_next_request(void)
{
	struct cm_event event;
	struct fid_ep *second;
	struct node *node;

	if (!strstr(job.provider, "verbs"))
		skip_case("it needs verbs");
	node = node_listen(NULL);
	if (job.rank == 1) {
		node_endpoint(node, NULL);
		OK(fi_connect(node->ep, node->name[0], NULL, 0));
		expect(node, FI_CONNECTED, &node->ep->fid);
		OK(fi_endpoint(node->domain, node->info, &second, NULL));
		OK(fi_ep_bind(second, &node->eq->fid, 0));
		OK(fi_ep_bind(second, &node->cq->fid, FI_TRANSMIT | FI_RECV));
		OK(fi_connect(second, node->name[0], NULL, 0));
		progress_for(0.3);
		notify(0);
		CHECK_EQ(await_cm(node).err, FI_ECONNREFUSED);
		OK(fi_close(&second->fid));
		return;
	}
	event = expect(node, FI_CONNREQ, &node->pep->fid);
	node_endpoint(node, event.info);
	fi_freeinfo(event.info);
	OK(fi_accept(node->ep, NULL, 0));
	await_notice_stalled(1);
	expect(node, FI_CONNECTED, &node->ep->fid);
	event = expect(node, FI_CONNREQ, &node->pep->fid);
	OK(fi_reject(node->pep, event.info->handle, NULL, 0));
	fi_freeinfo(event.info);
}

static void expect_refusal(struct node *node, size_t len)
{
	struct cm_event event = await_cm(node);

	CHECK_EQ(event.err, FI_ECONNREFUSED);
	CHECK(event.fid == &node->ep->fid);
	check_data(&event, len, NOISE);
}

static void accept_next(struct node *node)
{
	struct fi_info *request = expect(node, FI_CONNREQ, &node->pep->fid).info;

	node_endpoint(node, request);
	fi_freeinfo(request);
	OK(fi_accept(node->ep, NULL, 0));
}

/* Rank 1 is turned away, and then the same listener takes rank 2. */
static void reject_carries_data(void)
{
	struct node *node = node_listen(NULL);

	if (job.rank == 0) {
		struct fi_info *request = expect(node, FI_CONNREQ, &node->pep->fid).info;

		OK(fi_reject(node->pep, request->handle, data_new(16, NOISE), 16));
		fi_freeinfo(request);
		notify(2);
		accept_next(node);
	} else {
		if (job.rank == 2)
			await_notice(0);
		node_endpoint(node, NULL);
		OK(fi_connect(node->ep, node->name[0], NULL, 0));
	}
	if (job.rank == 1) {
		expect_refusal(node, 16);
		return;
	}
	expect(node, FI_CONNECTED, &node->ep->fid);
	if (job.rank == 0)
		finish_recv(start_recv(node, LARGE, TAG), LARGE, 1);
	else
		AWAIT(start_send(node, 0, LARGE, TAG, 1));
}

/* Receives are posted before the connection exists, and each side sends as soon as it does. */
static void traffic_starts_at_once(void)
{
	struct node *node = node_listen(NULL);
	uint8_t *in, *out;

	if (job.rank == 0) {
		accept_next(node);
		in = start_recv(node, LARGE, TAG);
	} else {
		node_endpoint(node, NULL);
		in = start_recv(node, LARGE, TAG);
		OK(fi_connect(node->ep, node->name[0], NULL, 0));
	}
	expect(node, FI_CONNECTED, &node->ep->fid);
	out = start_send(node, job.other, LARGE, TAG, job.rank);
	finish_recv(in, LARGE, job.other);
	AWAIT(out);
}

static void ends_know_each_other(void)
{
	struct node *node = NODE();
	char mine[FI_NAME_MAX] = "", theirs[FI_NAME_MAX], peer[FI_NAME_MAX] = "";
	size_t len = FI_NAME_MAX;

	OK(fi_getname(&node->ep->fid, mine, &len));
	oob_send(job.other, mine, sizeof(mine));
	oob_recv(job.other, theirs, sizeof(theirs));
	OK(fi_getpeer(node->ep, peer, &len));
	OK(memcmp(peer, theirs, len));
}

static void blocking_event_wait(void)
{
	struct node *node = node_listen(NULL);
	struct fi_eq_cm_entry *entry = (void *)buf_new(KIB);
	uint32_t event;

	if (job.rank == 0) {
		CHECK(fi_eq_sread(node->eq, &event, entry, KIB, -1, 0) >= (ssize_t)sizeof(*entry));
		CHECK_EQ(event, FI_CONNREQ);
		node_endpoint(node, entry->info);
		fi_freeinfo(entry->info);
		OK(fi_accept(node->ep, NULL, 0));
	} else {
		node_endpoint(node, NULL);
		OK(fi_connect(node->ep, node->name[0], NULL, 0));
	}
	CHECK(fi_eq_sread(node->eq, &event, entry, KIB, -1, 0) >= (ssize_t)sizeof(*entry));
	CHECK_EQ(event, FI_CONNECTED);
	ring_exchange(node, SMALL);
}

enum {
	SHUTDOWN,
	CLOSE,
	KILL
};

/* What was sent before the end still arrives, and what was pending at the end fails. */
static void peer_learns_of_the_end(void)
{
	struct node *node = NODE();
	uint8_t *pending;

	if (job.rank == 1) {
		await_arrival(node, TAG, 0, NULL);
		AWAIT(start_send(node, 0, SMALL, TAG, 2));
		if (job.arg == SHUTDOWN) {
			OK(fi_shutdown(node->ep, 0));
		} else if (job.arg == CLOSE) {
			node_close(node);
		} else {
			await_notice(0);
			raise(SIGKILL);
		}
		return;
	}
	pending = start_send(node, 1, UNBUFFERED, TAG, 1);
	finish_recv(start_recv(node, SMALL, TAG), SMALL, 2);
	if (job.arg == KILL)
		notify(1);
	expect(node, FI_SHUTDOWN, &node->ep->fid);
	CHECK(await_any(pending).err);
}

static const struct test_case cases[] = {
	CASE(connection_data_travels_both_ways),
	CASE(reject_carries_data, .ranks = 3),
	CASE(connected_comes_before_the_next_request),
	CASE(traffic_starts_at_once),
	CASE(ends_know_each_other, .connected = true),
	CASE(blocking_event_wait),
	CASE_ARG(peer_learns_of_the_end, SHUTDOWN, .connected = true),
	CASE_ARG(peer_learns_of_the_end, CLOSE, .connected = true),
	CASE_ARG(peer_learns_of_the_end, KILL, .connected = true, .killed = 1 << 1),
};

TEST_MAIN(cases)
