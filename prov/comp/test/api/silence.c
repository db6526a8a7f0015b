/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that fall silent with nothing in flight. Some have died, and one only computes. */
#include "harness/harness.h"

#include <signal.h>

#define SMALL_TAG MAX_RANKS
#define SMALL_LEN (4 * KIB)
/* More than a peer has buffers for, over verbs. */
#define SMALL_ONES 200
#define DEATH_SECONDS 20
#define STALL_SECONDS 9

enum {
	SURVIVOR,
	DEAD_RECEIVER,
	DEAD_SENDER,
	STALLED,
};

/* It has sent nothing to the last two ranks until they fall silent. */
static void survive(struct node *node)
{
	uint8_t *unwanted = start_send(node, DEAD_RECEIVER, UNBUFFERED, SURVIVOR, 1);
	uint8_t *small = data_new(SMALL_LEN, NOISE), *orphan, *late;
	double start;

	await_arrival(node, DEAD_SENDER, 0, NULL);
	await_arrival(node, STALLED, 0, NULL);
	await_notice(DEAD_RECEIVER);
	progress_for(0.1 * job.slowdown);
	for (int rank = DEAD_RECEIVER; rank <= STALLED; rank++)
		notify(rank);
	await_notice(STALLED);
	/* A socket that its process has closed is readable. */
	PROGRESS_UNTIL(notice_pending(DEAD_RECEIVER) && notice_pending(DEAD_SENDER));
	progress_for(0.1 * job.slowdown);

	start = now();
	orphan = start_recv(node, UNBUFFERED, DEAD_SENDER);
	late = start_recv(node, LARGE, STALLED);
	for (int i = 0; i < SMALL_ONES; i++)
		POST(fi_tsend(node->ep, small, SMALL_LEN, NULL, node->peer[STALLED], SMALL_TAG,
			      small));
	CHECK(await_any(unwanted).err);
	CHECK(await_any(orphan).err);
	CHECK_LT(now() - start, DEATH_SECONDS * job.slowdown);
	PROGRESS_UNTIL(now() - start > STALL_SECONDS);

	notify(STALLED);
	finish_recv(late, LARGE, STALLED);
	for (int i = 0; i < SMALL_ONES; i++)
		AWAIT(small);
}

static void stall(struct node *node)
{
	uint8_t *out = start_send(node, SURVIVOR, LARGE, STALLED, STALLED);

	await_notice(SURVIVOR);
	notify(SURVIVOR);
	await_notice_stalled(SURVIVOR);
	AWAIT(out);
	for (int i = 0; i < SMALL_ONES; i++)
		finish_recv(start_recv(node, SMALL_LEN, SMALL_TAG), SMALL_LEN, NOISE);
}

static void death_is_told_from_a_stall(void)
{
	struct node *node = NODE();

	switch (job.rank) {
	case SURVIVOR:
		survive(node);
		return;
	case STALLED:
		stall(node);
		return;
	case DEAD_RECEIVER:
		await_arrival(node, SURVIVOR, 0, NULL);
		notify(SURVIVOR);
		break;
	default:
		start_send(node, SURVIVOR, UNBUFFERED, DEAD_SENDER, 1);
	}
	await_notice(SURVIVOR);
	raise(SIGKILL);
}

static const struct test_case cases[] = {
	CASE(death_is_told_from_a_stall, .ranks = 4,
	     .killed = 1 << DEAD_RECEIVER | 1 << DEAD_SENDER, .seconds = 40),
};

TEST_MAIN(cases)
