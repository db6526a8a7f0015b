/* SPDX-License-Identifier: BSD-2-Clause */
/* Several endpoints on one domain, CQ or AV, and several threads on one endpoint. */
#include "harness/harness.h"

#include <pthread.h>

#define TAG 6
#define KEY 6
#define ENDPOINTS 3
#define THREADS 4
#define ROUNDS 40
#define THREAD_ROOM (300 * KIB)

enum {
	DOMAIN_ONLY = 0,
	CQ = 1,
	AV = 2
};

/* Equal tags on every endpoint, so a message that strays to a neighbour shows. */
static void endpoints_share(void)
{
	struct node *nodes[ENDPOINTS];
	uint8_t *in[ENDPOINTS], *out[ENDPOINTS];

	for (int i = 0; i < ENDPOINTS; i++)
		nodes[i] = NODE(.caps = FI_TAGGED | FI_SOURCE, .parent = i ? nodes[0] : NULL,
				.share_cq = i && job.arg & CQ, .share_av = i && job.arg & AV);
	for (int i = 0; i < ENDPOINTS; i++)
		out[i] = start_send(nodes[i], job.other, LARGE, TAG, MIXED | i);
	for (int i = ENDPOINTS; i--;)
		in[i] = start_recv(nodes[i], LARGE, TAG);
	for (int i = 0; i < ENDPOINTS; i++) {
		CHECK_EQ(finish_recv(in[i], LARGE, MIXED | i).src, nodes[i]->other);
		AWAIT(out[i]);
	}
	barrier();
	node_close(nodes[1]);
	ring_exchange(nodes[0], LARGE);
	ring_exchange(nodes[2], LARGE);
}

static void region_serves_every_endpoint_of_its_domain(void)
{
	struct node *first = NODE(.caps = FI_RMA), *second = NODE(.caps = FI_RMA, .parent = first);
	struct node *foreign = NODE(.caps = FI_RMA);
	uint8_t *in = buf_new(LARGE);

	fill(region_new(first, LARGE, FI_REMOTE_READ, KEY), LARGE, job.rank, 0);
	barrier();
	post_read(foreign, in, LARGE, 0, KEY, 0);
	CHECK(await_any(in).err);
	post_read(second, in, LARGE, 0, KEY, 0);
	AWAIT(in);
	VERIFY(in, LARGE, job.other);
}

static ssize_t read_one(struct fid_cq *cq, struct fi_cq_entry *entry)
{
	ssize_t ret;

	PROGRESS_UNTIL((ret = fi_cq_read(cq, entry, 1)) != -FI_EAGAIN);
	return ret;
}

/* The AV is filled before the endpoint exists, and each direction has a CQ of its own. */
static void endpoint_with_two_queues(void)
{
	struct node *node = NODE();
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_CONTEXT };
	uint8_t *out = data_new(LARGE, 1), *in = buf_new(LARGE),
		*echo = start_recv(node, LARGE, TAG);
	size_t len = FI_NAME_MAX;
	struct fi_cq_entry entry;
	struct fid_cq *tx, *rx;
	struct fid_ep *ep;

	OK(fi_cq_open(node->domain, &attr, &tx, NULL));
	OK(fi_cq_open(node->domain, &attr, &rx, NULL));
	OK(fi_endpoint(node->domain, node->info, &ep, NULL));
	node_adopt(node, &tx->fid);
	node_adopt(node, &rx->fid);
	node_adopt(node, &ep->fid);
	OK(fi_ep_bind(ep, &node->av->fid, 0));
	OK(fi_ep_bind(ep, &tx->fid, FI_TRANSMIT));
	OK(fi_ep_bind(ep, &rx->fid, FI_RECV));
	OK(fi_enable(ep));

	POST(fi_trecv(ep, in, LARGE, NULL, FI_ADDR_UNSPEC, TAG, 0, in));
	PROGRESS_UNTIL(fi_cq_read(tx, &entry, 0) <= 0 &&
		       !fi_tsend(ep, out, LARGE, NULL, node->other, TAG, out));
	CHECK(read_one(tx, &entry) == 1 && entry.op_context == out);
	PROGRESS_UNTIL(fi_cq_read(tx, &entry, 1) == -FI_EAGAIN && completed(echo));
	finish_recv(echo, LARGE, 1);

	OK(fi_getname(&ep->fid, node->name[1], &len));
	node_insert(node, 1);
	PROGRESS_UNTIL(fi_cq_read(rx, &entry, 0) <= 0 &&
		       !fi_tsend(node->ep, echo, LARGE, NULL, node->peer[1], TAG, echo));
	CHECK(read_one(rx, &entry) == 1 && entry.op_context == in);
	VERIFY(in, LARGE, 1);
	PROGRESS_UNTIL(fi_cq_read(rx, &entry, 1) == -FI_EAGAIN && completed(echo));
	AWAIT(echo);
}

struct worker {
	pthread_t thread;
	struct node *node;
	uint32_t id;
};

/* A lost completion hangs its thread, and a repeated one is left over as a stray. */
static void *work(void *arg)
{
	static const size_t lengths[] = { SMALL, MEDIUM, 8, THREAD_ROOM, 4 * KIB };
	const struct worker *worker = arg;
	struct node *node = worker->node;
	uint8_t *written = buf_new(THREAD_ROOM), *fetched = buf_new(THREAD_ROOM);

	for (uint32_t round = 0; round < ROUNDS; round++) {
		size_t len = lengths[(round + worker->id) % ARRAY_SIZE(lengths)];
		uint32_t seed = (round % 3 ? 0 : NOISE) | worker->id << 8 | round;
		uint8_t *out = start_send(node, job.other, len, worker->id, seed);
		uint8_t *in = start_recv(node, len, worker->id);

		fill(written, len, seed + 1, 0);
		post_write(node, written, len, worker->id * THREAD_ROOM, KEY, FI_DELIVERY_COMPLETE);
		AWAIT(written);
		post_read(node, fetched, len, worker->id * THREAD_ROOM, KEY, 0);
		AWAIT(fetched);
		VERIFY(fetched, len, seed + 1);
		finish_recv(in, len, seed);
		AWAIT(out);
	}
	return NULL;
}

static void threads_complete_each_operation_once(void)
{
	struct node *node =
		NODE(.caps = ALL_CAPS, .threading = FI_THREAD_SAFE, .progress = job.arg);
	struct worker workers[THREADS];

	region_new(node, THREADS * THREAD_ROOM, REMOTE_ACCESS, KEY);
	barrier();
	for (uint32_t i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ .node = node, .id = i };
		OK(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (uint32_t i = 0; i < THREADS; i++)
		OK(pthread_join(workers[i].thread, NULL));
}

static const struct test_case cases[] = {
	CASE_ARG(endpoints_share, DOMAIN_ONLY),
	CASE_ARG(endpoints_share, CQ),
	CASE_ARG(endpoints_share, AV),
	CASE_ARG(endpoints_share, CQ | AV),
	CASE_ARG(endpoints_share, CQ | AV, .codec = "none"),
	CASE(region_serves_every_endpoint_of_its_domain),
	CASE(endpoint_with_two_queues, .ranks = 1),
	CASE_ARG(threads_complete_each_operation_once, FI_PROGRESS_MANUAL),
	CASE_ARG(threads_complete_each_operation_once, FI_PROGRESS_AUTO, .codec = "zstd"),
	CASE_ARG(threads_complete_each_operation_once, FI_PROGRESS_MANUAL, .codec = "auto"),
	CASE_ARG(threads_complete_each_operation_once, FI_PROGRESS_MANUAL, .connected = true),
};

TEST_MAIN(cases)
