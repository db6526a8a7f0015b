/* SPDX-License-Identifier: BSD-2-Clause */
/* Blocking: it wakes for work, it sleeps when idle, and automatic progress needs no calls. */
#include "harness/harness.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#define TAG 4
#define KEY 4
#define IDLE_MS 250

static const size_t lengths[] = { SMALL, MEDIUM, LARGE, 8 * MIB, SMALL };

/* Each way of waiting returns as fi_cq_sread() does. */
enum {
	SREAD,
	TRYWAIT
};

static ssize_t wait_on_fd(struct node *node, struct fi_cq_tagged_entry *entry, int timeout)
{
	struct pollfd fd = { .events = POLLIN };
	struct fid *fid = &node->cq->fid;
	double end = now() + timeout / 1e3;
	ssize_t ret;

	OK(fi_control(fid, FI_GETWAIT, &fd.fd));
	while ((ret = fi_cq_read(node->cq, entry, 1)) == -FI_EAGAIN &&
	       (timeout < 0 || now() < end)) {
		int busy = fi_trywait(node->fabric, &fid, 1);

		if (busy)
			CHECK_EQ(busy, -FI_EAGAIN);
		else
			poll(&fd, 1, timeout);
	}
	return ret;
}

static ssize_t wait_for_entry(struct node *node, struct fi_cq_tagged_entry *entry, int timeout)
{
	if (job.arg == TRYWAIT)
		return wait_on_fd(node, entry, timeout);
	return fi_cq_sread(node->cq, entry, 1, NULL, timeout);
}

static struct node *open_waitable(void)
{
	return NODE(.caps = ALL_CAPS,
		    .cq_attr.wait_obj = job.arg == TRYWAIT ? FI_WAIT_FD : FI_WAIT_UNSPEC);
}

/* With no timeout, one lost wake-up is a hang. */
static void block_for(struct node *node, void *context)
{
	struct fi_cq_tagged_entry entry;

	CHECK_EQ(wait_for_entry(node, &entry, -1), 1);
	CHECK(entry.op_context == context);
}

static void transfers_finish_while_blocked(void)
{
	struct node *node = open_waitable();

	for (uint32_t i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i / 2];
		uint8_t *buf;

		if (job.rank == (int)i % 2) {
			/* Lets the receiver fall asleep first. */
			usleep(2000);
			buf = data_new(len, MIXED | i);
			node->opts.own_cq = true;
			post_send(node, buf, len, TAG, 0);
		} else {
			buf = start_recv(node, len, TAG);
		}
		block_for(node, buf);
		VERIFY(buf, len, MIXED | i);
	}
}

/* The target has no completion to wake up for until the very end. */
static void blocked_target_serves_rma(void)
{
	struct node *node = open_waitable();
	uint8_t *in = buf_new(LARGE);

	fill(region_new(node, LARGE, REMOTE_ACCESS, KEY), LARGE, MIXED, 0);
	barrier();
	node->opts.own_cq = true;
	if (job.rank == 1) {
		block_for(node, start_recv(node, SMALL, TAG));
		return;
	}
	post_read(node, in, LARGE, 0, KEY, 0);
	block_for(node, in);
	VERIFY(in, LARGE, MIXED);
	block_for(node, start_send(node, 1, SMALL, TAG, 1));
}

struct idle {
	double wall;
	double cpu;
};

static struct idle idle_begin(void)
{
	return (struct idle){ now(), cpu_seconds() };
}

/* A spinning process gets well over this share of a core, even on a busy machine. */
static void idle_end(struct idle start)
{
	CHECK_LT(0.9 * IDLE_MS / 1e3, now() - start.wall);
	CHECK_LT(cpu_seconds() - start.cpu, 0.1 * IDLE_MS / 1e3 * job.slowdown);
}

/* A send that waits for its receiver is no reason to spin either. */
static void idle_wait_sleeps(void)
{
	struct node *node = open_waitable();
	struct fi_cq_tagged_entry entry;
	struct idle idle;
	uint8_t *out;

	ring_exchange(node, LARGE);
	out = start_send(node, job.other, UNBUFFERED, TAG, 1);
	await_arrival(node, TAG, 0, NULL);
	/* This follows all that the peer sends of it unasked. */
	AWAIT(start_send(node, job.other, SMALL, TAG + 1, 2));
	finish_recv(start_recv(node, SMALL, TAG + 1), SMALL, 2);
	barrier();
	idle = idle_begin();
	CHECK_EQ(wait_for_entry(node, &entry, IDLE_MS), -FI_EAGAIN);
	idle_end(idle);
	barrier();
	finish_recv(start_recv(node, UNBUFFERED, TAG), UNBUFFERED, 1);
	AWAIT(out);
}

static void idle_counter_wait_sleeps(void)
{
	struct node *node = NODE();
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fid_cntr *counter;
	struct idle idle;

	OK(fi_cntr_open(node->domain, &attr, &counter, NULL));
	node_adopt(node, &counter->fid);
	ring_exchange(node, LARGE);
	idle = idle_begin();
	CHECK_EQ(fi_cntr_wait(counter, 1, IDLE_MS), -FI_ETIMEDOUT);
	idle_end(idle);
}

static void trywait_refuses_while_entries_wait(void)
{
	struct node *node = NODE(.cq_attr.wait_obj = FI_WAIT_FD, .own_cq = true);
	uint8_t *in = start_recv(node, SMALL, TAG);
	struct fid *fid = &node->cq->fid;
	struct fi_cq_tagged_entry entry;

	OK(fi_cancel(&node->ep->fid, in));
	CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, -1), -FI_EAVAIL);
	CHECK_EQ(fi_trywait(node->fabric, &fid, 1), -FI_EAGAIN);
	node->opts.own_cq = false;
	AWAIT_ERR(in, FI_ECANCELED);
	PROGRESS_UNTIL(!fi_trywait(node->fabric, &fid, 1));
}

static void *signal_later(void *node)
{
	usleep(20000);
	OK(fi_cq_signal(((struct node *)node)->cq));
	return NULL;
}

static void signal_ends_a_wait(void)
{
	struct node *node = NODE(.threading = FI_THREAD_SAFE, .cq_attr.wait_obj = FI_WAIT_UNSPEC);
	struct fi_cq_tagged_entry entry;
	pthread_t thread;
	ssize_t ret;

	OK(pthread_create(&thread, NULL, signal_later, node));
	ret = fi_cq_sread(node->cq, &entry, 1, NULL, -1);
	CHECK(ret == -FI_EAGAIN || ret == -FI_ECANCELED);
	OK(pthread_join(thread, NULL));
}

static void *send_later(void *node)
{
	usleep(20000);
	post_send(node, data_new(LARGE, 1), LARGE, TAG, 0);
	return NULL;
}

/* The thread that posts never drives progress, so the one that sleeps has to notice the work. */
static void post_from_another_thread_wakes_a_wait(void)
{
	struct node *node = NODE(.threading = FI_THREAD_SAFE, .cq_attr.wait_obj = FI_WAIT_UNSPEC,
				 .own_cq = job.rank == 0);
	struct fi_cq_tagged_entry entry;
	pthread_t thread;

	if (job.rank == 1) {
		finish_recv(start_recv(node, LARGE, TAG), LARGE, 1);
		return;
	}
	OK(pthread_create(&thread, NULL, send_later, node));
	CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, -1), 1);
	OK(pthread_join(thread, NULL));
}

static void event_queue_carries_user_events(void)
{
	struct node *node = NODE();
	struct fi_eq_attr attr = { .size = 8, .flags = FI_WRITE, .wait_obj = FI_WAIT_FD };
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_entry entry = { 0 };
	struct idle idle;
	struct fid_eq *eq;
	uint32_t event;

	OK(fi_eq_open(node->fabric, &attr, &eq, NULL));
	node_adopt(node, &eq->fid);
	CHECK_EQ(fi_eq_readerr(eq, &error, 0), -FI_EAGAIN);
	for (entry.data = 0; entry.data < 3; entry.data++)
		CHECK_EQ(fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0), sizeof(entry));
	CHECK_EQ(fi_trywait(node->fabric, &(struct fid *){ &eq->fid }, 1), -FI_EAGAIN);
	for (uint64_t i = 0; i < 3; i++) {
		CHECK_EQ(fi_eq_read(eq, &event, &entry, sizeof(entry), FI_PEEK), sizeof(entry));
		CHECK_EQ(fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0), sizeof(entry));
		CHECK(event == FI_NOTIFY && entry.data == i);
	}
	idle = idle_begin();
	CHECK_EQ(fi_eq_sread(eq, &event, &entry, sizeof(entry), IDLE_MS, 0), -FI_EAGAIN);
	idle_end(idle);
}

/* Rank 1 posts a send and a receive, and then makes no call until rank 0 has seen it all done. */
static void automatic_progress_needs_no_calls(void)
{
	struct node *node = NODE(.caps = ALL_CAPS, .progress = FI_PROGRESS_AUTO);
	uint8_t *region = region_new(node, LARGE, REMOTE_ACCESS, KEY);
	uint8_t *in = start_recv(node, LARGE, TAG), *out = data_new(LARGE, MIXED);

	barrier();
	post_send(node, out, LARGE, TAG, FI_DELIVERY_COMPLETE);
	if (job.rank == 1) {
		await_notice_stalled(0);
		/* This drives nothing, but its lock shows ThreadSanitizer the order of events. */
		stats_of(node);
		VERIFY(in, LARGE, MIXED);
		VERIFY(region, LARGE, MIXED);
	}
	finish_recv(in, LARGE, MIXED);
	AWAIT(out);
	if (job.rank == 0) {
		post_write(node, out, LARGE, 0, KEY, FI_DELIVERY_COMPLETE);
		AWAIT(out);
		post_read(node, region, LARGE, 0, KEY, 0);
		AWAIT(region);
		VERIFY(region, LARGE, MIXED);
		notify(1);
	}
}

/* With no peer, most reads of an empty queue return at once. None may miss a completion. */
static void automatic_progress_hides_no_completion(void)
{
	struct node *node = NODE(.progress = FI_PROGRESS_AUTO);
	struct fi_cq_tagged_entry entry;

	for (int reads = 1; reads < 100; reads++) {
		uint8_t *in = start_recv(node, SMALL, TAG);

		for (int i = 0; i < reads; i++)
			CHECK_EQ(fi_cq_read(node->cq, &entry, 1), -FI_EAGAIN);
		OK(fi_cancel(&node->ep->fid, in));
		CHECK_EQ(fi_cq_read(node->cq, &entry, 1), -FI_EAVAIL);
		AWAIT_ERR(in, FI_ECANCELED);
	}
}

static void automatic_progress_sleeps_when_idle(void)
{
	struct idle idle;

	ring_exchange(NODE(.progress = FI_PROGRESS_AUTO), LARGE);
	barrier();
	idle = idle_begin();
	usleep(IDLE_MS * 1000);
	idle_end(idle);
}

/* The progress thread takes the packets, so it has to wake the application's thread. */
static void automatic_progress_wakes_a_wait(void)
{
	struct node *node =
		NODE(.progress = FI_PROGRESS_AUTO, .cq_attr.wait_obj = FI_WAIT_FD, .own_cq = true);

	for (uint32_t i = 0; i < 100; i++) {
		size_t len = i % 10 ? SMALL : LARGE;

		block_for(node, job.rank == (int)i % 2 ? start_send(node, job.other, len, TAG, i)
						       : start_recv(node, len, TAG));
	}
}

static const struct test_case cases[] = {
	CASE_ARG(transfers_finish_while_blocked, SREAD),
	CASE_ARG(transfers_finish_while_blocked, TRYWAIT),
	CASE_ARG(transfers_finish_while_blocked, SREAD, .codec = "none"),
	CASE_ARG(transfers_finish_while_blocked, TRYWAIT, .codec = "auto"),
	CASE_ARG(transfers_finish_while_blocked, TRYWAIT, .connected = true),
	CASE_ARG(blocked_target_serves_rma, SREAD),
	CASE_ARG(blocked_target_serves_rma, TRYWAIT),
	CASE_ARG(idle_wait_sleeps, SREAD),
	CASE_ARG(idle_wait_sleeps, TRYWAIT),
	CASE_ARG(idle_wait_sleeps, SREAD, .connected = true),
	CASE(idle_counter_wait_sleeps),
	CASE(trywait_refuses_while_entries_wait, .ranks = 1),
	CASE(signal_ends_a_wait, .ranks = 1),
	CASE(post_from_another_thread_wakes_a_wait),
	CASE(event_queue_carries_user_events, .ranks = 1),
	CASE(automatic_progress_needs_no_calls),
	CASE(automatic_progress_needs_no_calls, .connected = true),
	CASE(automatic_progress_hides_no_completion, .ranks = 1),
	CASE(automatic_progress_sleeps_when_idle),
	CASE_ARG(automatic_progress_wakes_a_wait, SREAD),
	CASE_ARG(automatic_progress_wakes_a_wait, TRYWAIT),
};

TEST_MAIN(cases)
