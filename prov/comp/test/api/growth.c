/* SPDX-License-Identifier: BSD-2-Clause */
/* Many endpoints, connections and waiting messages: they work, and make no call dearer. */
#include "harness/harness.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#define TAG 1
#define LAST_TAG 2
#define SAMPLES 9
/* Far more than any of these calls takes, and far less than a walk of a long queue. */
#define STEPS_MAX 30000

static int by_instructions(const void *a, const void *b)
{
	const struct work *first = a, *second = b;

	return (int)first->instructions - (int)second->instructions;
}

/* The median, since reading the clock starts over if a tick falls in it. */
static struct work usual_work(void (*function)(void *arg), void *arg)
{
	struct work samples[SAMPLES];

	for (size_t i = 0; i < SAMPLES; i++)
		samples[i] = work_of(function, arg, STEPS_MAX);
	qsort(samples, SAMPLES, sizeof(*samples), by_instructions);
	CHECK(samples[SAMPLES / 2].instructions < STEPS_MAX);
	return samples[SAMPLES / 2];
}

static void check_no_dearer(struct work few, struct work many)
{
	printf("instructions: %zu, then %zu; system calls: %zu, then %zu\n", few.instructions,
	       many.instructions, few.system_calls, many.system_calls);
	CHECK(many.system_calls <= few.system_calls);
	CHECK(many.descriptors <= few.descriptors);
	CHECK_LT(many.instructions, 1.25 * few.instructions);
}

static void poll_in_vain(void *arg)
{
	struct fi_cq_tagged_entry entry;
	struct node *node = arg;

	/* Listeners are looked at only now and then, and this makes it every time. */
	usleep(1000);
	CHECK_EQ(fi_cq_read(node->cq, &entry, 1), -FI_EAGAIN);
}

static struct work idle_work(struct node *node)
{
	struct work work = { 0 };

	barrier();
	if (job.rank == 1) {
		await_notice_stalled(0);
		return work;
	}
	/* Peers on the node count as idle after two periods, each of which must see a poll. */
	for (int period = 0; period < 4; period++)
		progress_for(0.03);
	work = usual_work(poll_in_vain, node);
	notify(1);
	return work;
}

static void idle_poll_is_flat_in_peers(void)
{
	struct node *node = NODE();
	struct crowd crowd = { 0 };
	struct work few, many;

	crowd_grow(&crowd, node, 10);
	few = idle_work(node);
	crowd_grow(&crowd, node, job.arg);
	many = idle_work(node);
	if (job.rank == 0)
		check_no_dearer(few, many);
	/* An idle peer is still heard and reached, whichever end speaks first. */
	for (size_t i = 0; i < crowd.count; i += crowd.count / 10 + 1) {
		struct node *own = job.rank ? crowd.members[i] : node;
		size_t len = i % 3 ? SMALL : LARGE;

		if (job.rank == 0)
			node->peer[1] = crowd.addresses[i];
		if ((size_t)job.rank == i % 2)
			AWAIT(start_send(own, job.other, len, TAG, i));
		else
			finish_recv(start_recv(own, len, TAG), len, i);
	}
}

static struct fid_ep *add_connection(struct node *node)
{
	struct fi_info *info = job.rank ? node->info : await_cm(node).info;
	struct fid_ep *ep;

	CHECK(info);
	OK(fi_endpoint(node->domain, info, &ep, NULL));
	OK(fi_ep_bind(ep, &node->eq->fid, 0));
	OK(fi_ep_bind(ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_enable(ep));
	OK(job.rank ? fi_connect(ep, node->name[0], NULL, 0) : fi_accept(ep, NULL, 0));
	if (job.rank == 0)
		fi_freeinfo(info);
	CHECK_EQ(await_cm(node).type, FI_CONNECTED);
	return ep;
}

static void connections_share_a_waitable_queue(void)
{
	enum {
		COUNT = 200
	};
	struct node *node = NODE(.cq_attr.wait_obj = FI_WAIT_FD);
	uint8_t *out = data_new(SMALL, job.other);
	struct work few = { 0 }, many;
	struct fid_ep *eps[COUNT];

	for (size_t i = 0; i < COUNT; i++) {
		eps[i] = add_connection(node);
		notify(job.other);
		await_notice(job.other);
		if (i == 9)
			few = idle_work(node);
	}
	for (size_t i = 0; i < COUNT; i++) {
		uint8_t *in = buf_new(SMALL);

		POST(fi_recv(eps[i], in, SMALL, NULL, 0, in));
		POST(fi_send(eps[i], out, SMALL, NULL, 0, out));
		finish_recv(in, SMALL, job.rank);
		AWAIT(out);
	}
	many = idle_work(node);
	if (job.rank == 0)
		check_no_dearer(few, many);
	for (size_t i = 0; i < COUNT; i++)
		OK(fi_close(&eps[i]->fid));
}

/* As many as are advertised, up to the argument. Each has a waitable queue for each direction. */
static void endpoints_with_waitable_queues(void)
{
	struct node *node = NODE();
	const struct fi_domain_attr *limits = node->info->domain_attr;
	size_t count = MIN(MIN(limits->ep_cnt, limits->cq_cnt / 2) - 1, job.arg);
	struct {
		struct fid_ep *ep;
		struct fid_cq *cqs[2];
	} all[count];
	uint8_t *out = data_new(SMALL, 1);

	need_descriptors(16 * count);
	for (size_t i = 0; i < count; i++) {
		struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_CONTEXT,
					   .wait_obj = FI_WAIT_UNSPEC };

		OK(fi_endpoint(node->domain, node->info, &all[i].ep, NULL));
		OK(fi_ep_bind(all[i].ep, &node->av->fid, 0));
		for (size_t side = 0; side < 2; side++) {
			OK(fi_cq_open(node->domain, &attr, &all[i].cqs[side], NULL));
			OK(fi_ep_bind(all[i].ep, &all[i].cqs[side]->fid,
				      side ? FI_RECV : FI_TRANSMIT));
		}
		OK(fi_enable(all[i].ep));
	}
	for (size_t i = 0; i < count; i++) {
		struct fi_cq_entry entry;

		POST(fi_tsend(all[i].ep, out, SMALL, NULL, node->peer[0], TAG, out));
		CHECK_EQ(fi_cq_sread(all[i].cqs[0], &entry, 1, NULL, -1), 1);
		finish_recv(start_recv(node, SMALL, TAG), SMALL, 1);
	}
	for (size_t i = 0; i < count; i++) {
		OK(fi_close(&all[i].ep->fid));
		OK(fi_close(&all[i].cqs[0]->fid));
		OK(fi_close(&all[i].cqs[1]->fid));
	}
}

/* The kernel allows four levels above a descriptor, and tcp's queue is the first of them. */
static void queue_descriptor_nests(void)
{
	struct node *node = NODE(.cq_attr.wait_obj = FI_WAIT_FD);
	struct epoll_event event = { .events = EPOLLIN };
	struct fid *cq = &node->cq->fid;
	uint8_t *in;
	int fd;

	OK(fi_control(cq, FI_GETWAIT, &fd));
	for (int level = 0; level < 3; level++) {
		int outer = epoll_create1(0);

		OK(epoll_ctl(outer, EPOLL_CTL_ADD, fd, &event));
		fd = outer;
	}
	if (job.rank == 0) {
		await_notice(1);
		AWAIT(start_send(node, 1, LARGE, TAG, 1));
		return;
	}
	in = start_recv(node, LARGE, TAG);
	PROGRESS_UNTIL(!fi_trywait(node->fabric, &cq, 1));
	notify(0);
	CHECK_EQ(epoll_wait(fd, &event, 1, -1), 1);
	finish_recv(in, LARGE, 1);
}

struct backlog {
	struct node *node;
	uint64_t word, next;
};

/* Three patterns in turn: any source, that source, and a look for a range that is not there. */
static void probe_and_receive(void *arg)
{
	struct backlog *backlog = arg;
	struct node *node = backlog->node;
	struct fi_context context;
	struct fi_msg_tagged absent = {
		.addr = FI_ADDR_UNSPEC, .tag = 0x100, .ignore = 0xff, .context = &context
	};

	POST(fi_trecvmsg(node->ep, &absent, FI_PEEK | FI_COMPLETION));
	AWAIT_ERR(&context, FI_ENOMSG);
	await_arrival(node, TAG, 0, NULL);
	POST(fi_trecv(node->ep, &backlog->word, 8, NULL, node->other, TAG, 0, backlog));
	AWAIT(backlog);
	CHECK_EQ(backlog->word, backlog->next++);
}

/* Half of the messages are wanted last, and lie in front of the others. */
static struct work work_on_backlog(struct node *node, uint64_t count)
{
	struct backlog backlog = { .node = node };
	struct work work = { 0 };

	for (uint64_t i = 0; job.rank == 0 && i < 2 * count; i++)
		POST(fi_tinject(node->ep, &(uint64_t){ i - count }, 8, node->other,
				i < count ? LAST_TAG : TAG));
	flush_to_receiver(node);
	if (job.rank == 0) {
		await_notice_stalled(1);
		return work;
	}
	probe_and_receive(&backlog);
	work = usual_work(probe_and_receive, &backlog);
	while (backlog.next < count)
		probe_and_receive(&backlog);
	for (uint64_t i = 0; i < count; i++)
		await_arrival(node, LAST_TAG, FI_DISCARD, NULL);
	notify(0);
	return work;
}

static void matching_is_flat_in_the_backlog(void)
{
	struct node *node = NODE(.caps = FI_TAGGED | FI_DIRECTED_RECV);
	struct work few = work_on_backlog(node, 20), many = work_on_backlog(node, job.arg);

	/* The number of polls in a step varies with the clock, so system calls are left out. */
	if (job.rank == 1)
		CHECK_LT(many.instructions, 1.5 * few.instructions);
}

static const struct test_case cases[] = {
	AUTO_ARG(idle_poll_is_flat_in_peers, 1000, .seconds = 120),
	AUTO_ARG(idle_poll_is_flat_in_peers, 1000, .seconds = 120, .shm = true),
	AUTO(connections_share_a_waitable_queue, .connected = true, .seconds = 60),
	AUTO_ARG(endpoints_with_waitable_queues, 256, .ranks = 1, .seconds = 60),
	AUTO(queue_descriptor_nests),
	AUTO(queue_descriptor_nests, .shm = true),
	AUTO_ARG(matching_is_flat_in_the_backlog, 20000, .seconds = 60),
};

TEST_MAIN(cases)
