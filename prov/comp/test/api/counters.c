/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters count the application's operations, each once, and nothing of the provider's. */
#include "harness/harness.h"

#include <sched.h>

#define KEY 1
#define TAG 2

enum {
	SEND,
	RECV,
	WRITE,
	READ,
	REMOTE_WRITE,
	REMOTE_READ,
	COUNTERS
};

static struct fid_cntr *counters[COUNTERS];

static void bind_counters(struct node *node)
{
	static const uint64_t events[COUNTERS] = { FI_SEND, FI_RECV,	     FI_WRITE,
						   FI_READ, FI_REMOTE_WRITE, FI_REMOTE_READ };
	struct fi_cntr_attr attr = { .events = FI_CNTR_EVENTS_COMP, .wait_obj = FI_WAIT_UNSPEC };

	for (int i = 0; i < COUNTERS; i++) {
		OK(fi_cntr_open(node->domain, &attr, &counters[i], NULL));
		OK(fi_ep_bind(node->ep, &counters[i]->fid, events[i]));
		node_adopt(node, &counters[i]->fid);
	}
}

static struct node *open_counted(void)
{
	return NODE(.caps = ALL_CAPS | FI_RMA_EVENT, .cq_bind_flags = FI_SELECTIVE_COMPLETION,
		    .before_enable = bind_counters);
}

/* Only counter calls drive progress until the counts are reached. They must then stay there. */
static void expect_counts(const uint64_t want[COUNTERS])
{
	for (int i = 0; i < COUNTERS; i++) {
		while (fi_cntr_read(counters[i]) < want[i])
			sched_yield();
	}
	barrier();
	progress_for(0.01);
	for (int i = 0; i < COUNTERS; i++) {
		CHECK_EQ(fi_cntr_read(counters[i]), want[i]);
		CHECK_EQ(fi_cntr_readerr(counters[i]), 0);
	}
}

static void messages_are_counted(void)
{
	static const size_t lengths[] = { 8, SMALL, MEDIUM, LARGE };
	struct node *node = open_counted();
	uint8_t *in[ARRAY_SIZE(lengths)];

	POST(fi_tinject(node->ep, data_new(8, 0), 8, node->other, TAG));
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		in[i] = start_recv(node, lengths[i], TAG);
		if (i)
			start_send(node, job.other, lengths[i], TAG, i);
	}
	OK(fi_cntr_wait(counters[RECV], ARRAY_SIZE(lengths), -1));
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++)
		VERIFY(in[i], lengths[i], i);
	expect_counts((uint64_t[COUNTERS]){ [SEND] = 4, [RECV] = 4 });
}

static void rma_and_atomics_are_counted(void)
{
	struct node *node = open_counted();
	uint8_t *region = region_new(node, 2 * MIB, REMOTE_ACCESS, KEY), *in = buf_new(LARGE);
	uint8_t *out = data_new(LARGE, 1), old;
	const uint64_t spare = 2 * MIB - 8;

	barrier();
	if (job.rank == 1) {
		OK(fi_cntr_wait(counters[REMOTE_WRITE], 1, -1));
		VERIFY(region, LARGE, 1);
		expect_counts((uint64_t[COUNTERS]){ [REMOTE_WRITE] = 3, [REMOTE_READ] = 2 });
		return;
	}
	POST(fi_write(node->ep, out, LARGE, NULL, node->other, 0, KEY, NULL));
	POST(fi_inject_write(node->ep, out, 8, node->other, spare, KEY));
	POST(fi_atomic(node->ep, out, 1, NULL, node->other, spare, KEY, FI_UINT8, FI_SUM, NULL));
	POST(fi_read(node->ep, in, LARGE, NULL, node->other, 0, KEY, NULL));
	POST(fi_fetch_atomic(node->ep, NULL, 1, NULL, &old, NULL, node->other, spare, KEY, FI_UINT8,
			     FI_ATOMIC_READ, NULL));
	OK(fi_cntr_wait(counters[READ], 2, -1));
	VERIFY(in, LARGE, 1);
	CHECK_EQ(old, (uint8_t)(2 * out[0]));
	expect_counts((uint64_t[COUNTERS]){ [WRITE] = 3, [READ] = 2 });
}

/* fi_endpoint(3) counts these as reads. The region's counter counts them as modifications. */
static void fetching_atomics_count_as_reads(void)
{
	struct fi_cntr_attr attr = { .events = FI_CNTR_EVENTS_COMP };
	struct node *node = open_counted();
	uint64_t *word = (uint64_t *)job.shared, one = 1, seven = 7, old[2];
	struct fid_cntr *modified;
	struct fid_mr *mr;

	OK(fi_cntr_open(node->domain, &attr, &modified, NULL));
	OK(fi_mr_reg(node->domain, word, sizeof(*word), REMOTE_ACCESS, 0, KEY, 0, &mr, NULL));
	OK(fi_mr_bind(mr, &modified->fid, FI_REMOTE_WRITE));
	barrier();
	if (job.rank == 0) {
		POST(fi_fetch_atomic(node->ep, &one, 1, NULL, &old[0], NULL, node->other, 0, KEY,
				     FI_UINT64, FI_SUM, NULL));
		POST(fi_compare_atomic(node->ep, &seven, 1, NULL, &one, NULL, &old[1], NULL,
				       node->other, 0, KEY, FI_UINT64, FI_CSWAP, NULL));
	}
	expect_counts((uint64_t[COUNTERS]){
		[READ] = job.rank ? 0 : 2, [REMOTE_READ] = job.rank ? 2 : 0 });
	CHECK_EQ(*word, 7);
	CHECK_EQ(fi_cntr_read(modified), job.rank ? 2 : 0);
	OK(fi_close(&mr->fid));
	OK(fi_close(&modified->fid));
}

static void failures_are_counted_apart(void)
{
	struct node *node = open_counted();
	uint8_t *in = buf_new(LARGE), *cut = start_recv(node, 1, TAG);

	post_read(node, in, LARGE, 0, KEY, 0);
	/* The failure may come before the wait, which then has nothing to wake it. */
	while (!fi_cntr_readerr(counters[READ]))
		CHECK(fi_cntr_wait(counters[READ], 1, 100) < 0);
	CHECK(await_any(in).err);
	start_send(node, job.other, SMALL, TAG, 1);
	AWAIT_ERR(cut, FI_ETRUNC);
	barrier();
	CHECK_EQ(fi_cntr_readerr(counters[READ]), 1);
	CHECK_EQ(fi_cntr_readerr(counters[RECV]), 1);
	CHECK_EQ(fi_cntr_read(counters[READ]), 0);
	CHECK_EQ(fi_cntr_read(counters[RECV]), 0);
	CHECK_EQ(fi_cntr_read(counters[REMOTE_READ]), 0);
}

static void failure_ends_a_wait(void)
{
	struct node *node = open_counted();
	uint8_t *in = buf_new(SMALL);

	if (job.rank == 1)
		return;
	post_read(node, in, SMALL, 0, KEY, 0);
	CHECK_EQ(fi_cntr_wait(counters[READ], 1, -1), -FI_EAVAIL);
	CHECK(await_any(in).err);
}

static void set_add_and_time_out(void)
{
	struct fid_cntr *counter;
	double start;

	open_counted();
	counter = counters[SEND];
	OK(fi_cntr_set(counter, 1ULL << 40));
	OK(fi_cntr_add(counter, 2));
	CHECK_EQ(fi_cntr_read(counter), (1ULL << 40) + 2);
	OK(fi_cntr_wait(counter, (1ULL << 40) + 2, 0));
	start = now();
	CHECK_EQ(fi_cntr_wait(counter, (1ULL << 40) + 3, 50), -FI_ETIMEDOUT);
	CHECK_LT(0.045, now() - start);
	OK(fi_cntr_seterr(counter, 7));
	OK(fi_cntr_adderr(counter, 1));
	CHECK_EQ(fi_cntr_readerr(counter), 8);
	CHECK_EQ(fi_close(&counter->fid), -FI_EBUSY);
}

static const struct test_case cases[] = {
	CASE(messages_are_counted),
	CASE(messages_are_counted, .codec = "none"),
	CASE(messages_are_counted, .connected = true),
	CASE(rma_and_atomics_are_counted),
	CASE(rma_and_atomics_are_counted, .codec = "none"),
	CASE(fetching_atomics_count_as_reads),
	CASE(failures_are_counted_apart),
	CASE(failure_ends_a_wait),
	CASE(set_add_and_time_out, .ranks = 1),
};

TEST_MAIN(cases)
