/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_domain(3) makes control calls thread safe under every model, FI_THREAD_DOMAIN included. */
#include "harness/harness.h"

#include <pthread.h>
#include <stdatomic.h>

#define THREADS 3
#define BATCH 64

struct worker {
	pthread_t thread;
	struct node *node;
	void (*step)(struct worker *worker);
	uint32_t number, steps;
};

static atomic_int working;

static void *work(void *arg)
{
	struct worker *worker = arg;

	for (; worker->steps < job.arg; worker->steps++)
		worker->step(worker);
	working--;
	return NULL;
}

/* The main thread keeps data moving meanwhile, through the same address vector and domain. */
static void run_workers(void (*step)(struct worker *worker))
{
	struct node *node = NODE(.caps = ALL_CAPS);
	uint8_t *region = region_new(node, SMALL, REMOTE_ACCESS, 0), *in = buf_new(SMALL);
	struct worker workers[THREADS];

	fill(region, SMALL, 1, 0);
	working = THREADS;
	for (uint32_t i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ .node = node, .step = step, .number = i + 1 };
		OK(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	do {
		wipe(in, SMALL);
		post_read(node, in, SMALL, 0, 0, 0);
		AWAIT(in);
		VERIFY(in, SMALL, 1);
	} while (working);
	for (size_t i = 0; i < THREADS; i++)
		OK(pthread_join(workers[i].thread, NULL));
}

/* Half of the addresses stay, so that the table keeps growing. Nothing is sent to any. */
static void insert_addresses(struct worker *worker)
{
	struct fid_av *av = worker->node->av;

	for (uint32_t i = 0; i < BATCH; i++) {
		uint32_t host = INADDR_LOOPBACK + worker->steps * BATCH + i;
		struct sockaddr_in name = { AF_INET, htons(worker->number),
					    .sin_addr = { htonl(host) } };
		fi_addr_t address = address_of(worker->node, &name);
		struct sockaddr_in found;
		size_t len = sizeof(found);

		OK(fi_av_lookup(av, address, &found, &len));
		OK(memcmp(&found, &name, sizeof(name)));
		if (i % 2)
			OK(fi_av_remove(av, &address, 1, 0));
	}
}

static void register_regions(struct worker *worker)
{
	struct fid_mr *regions[BATCH];

	for (uint64_t i = 0; i < BATCH; i++) {
		uint64_t key = (uint64_t)worker->number * BATCH + i;

		OK(fi_mr_reg(worker->node->domain, worker, sizeof(*worker), REMOTE_ACCESS, 0, key,
			     0, &regions[i], NULL));
		CHECK_EQ(fi_mr_key(regions[i]), key);
	}
	for (size_t i = 0; i < BATCH; i++)
		OK(fi_close(&regions[i]->fid));
}

static void open_objects(struct worker *worker)
{
	struct node *node = worker->node;
	struct fid_cntr *cntr;
	struct fid_cq *cq;
	struct fid_ep *ep;

	OK(fi_cq_open(node->domain, &(struct fi_cq_attr){ .wait_obj = FI_WAIT_FD }, &cq, NULL));
	OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ 0 }, &cntr, NULL));
	OK(fi_endpoint(node->domain, node->info, &ep, NULL));
	OK(fi_ep_bind(ep, &node->av->fid, 0));
	OK(fi_ep_bind(ep, &cq->fid, FI_RECV));
	OK(fi_ep_bind(ep, &node->cq->fid, FI_TRANSMIT));
	OK(fi_ep_bind(ep, &cntr->fid, FI_SEND));
	OK(fi_enable(ep));
	OK(fi_close(&ep->fid));
	OK(fi_close(&cntr->fid));
	OK(fi_close(&cq->fid));
}

static void threads_insert_addresses(void)
{
	run_workers(insert_addresses);
}

static void threads_register_regions(void)
{
	run_workers(register_regions);
}

static void threads_open_objects(void)
{
	run_workers(open_objects);
}

static const struct test_case cases[] = {
	AUTO_ARG(threads_insert_addresses, 500, .ranks = 1),
	AUTO_ARG(threads_register_regions, 1000, .ranks = 1),
	AUTO_ARG(threads_open_objects, 50, .ranks = 1),
};

TEST_MAIN(cases)
