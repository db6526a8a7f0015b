/* SPDX-License-Identifier: BSD-2-Clause */
/* Receive buffers that take many messages. */
#include "harness/harness.h"

#define CAPS (FI_MSG | FI_TAGGED | FI_MULTI_RECV)
#define MESSAGES 24
#define BUFFERS 8

enum {
	EXPECTED,
	UNEXPECTED
};

static void set_minimum(struct node *node, size_t minimum)
{
	size_t got = 0, len = sizeof(got);

	OK(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, len));
	OK(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &got, &len));
	CHECK_EQ(got, minimum);
}

static uint8_t *start_multi(struct node *node, size_t room)
{
	struct iovec iov = { buf_new(room), room };
	struct fi_msg msg = { &iov, NULL, 1, FI_ADDR_UNSPEC, .context = iov.iov_base };

	POST(fi_recvmsg(node->ep, &msg, FI_MULTI_RECV));
	return iov.iov_base;
}

/* Each message carries its number as CQ data and as seed. */
static void send_all(struct node *node, const size_t *lengths, size_t count)
{
	uint8_t *out[count];

	barrier();
	for (size_t i = 0; i < count; i++) {
		out[i] = data_new(lengths[i], i);
		POST(fi_senddata(node->ep, out[i], lengths[i], NULL, i, node->other, out[i]));
	}
	if (job.arg == UNEXPECTED)
		flush_to_receiver(node);
	for (size_t i = 0; i < count; i++)
		AWAIT(out[i]);
}

static void post_buffers(struct node *node, uint8_t **buffers, size_t count, size_t room)
{
	if (job.arg == UNEXPECTED) {
		barrier();
		flush_to_receiver(node);
	}
	for (size_t i = 0; i < count; i++)
		buffers[i] = start_multi(node, room);
	if (job.arg == EXPECTED)
		barrier();
}

/* A release comes with the buffer's last completion or on its own, but never before that. */
static void await_release(uint8_t *buffer, struct completion last)
{
	if (!(last.flags & FI_MULTI_RECV))
		CHECK_EQ(AWAIT(buffer).flags & (FI_MULTI_RECV | FI_RECV), FI_MULTI_RECV);
}

/* Messages may complete in any order, but they lie in the order of sending. */
static void collect(uint8_t *buffer, const size_t *lengths, size_t first, size_t end, bool full)
{
	uint8_t *place[MESSAGES] = { 0 }, *free_from = buffer;
	struct completion done = { 0 };

	for (size_t i = first; i < end; i++) {
		CHECK(!(done.flags & FI_MULTI_RECV));
		done = AWAIT(buffer);
		CHECK(done.flags & FI_RECV && done.data >= first && done.data < end);
		CHECK_EQ(done.len, lengths[done.data]);
		VERIFY(done.buf, done.len, done.data);
		place[done.data] = done.buf;
	}
	for (size_t i = first; i < end; i++) {
		CHECK(place[i] && place[i] >= free_from);
		free_from = place[i] + lengths[i];
	}
	if (full)
		await_release(buffer, done);
	else
		CHECK(!(done.flags & FI_MULTI_RECV));
}

static void buffers_fill_in_turn(void)
{
	/* Multiples of 64, so that no rule of alignment changes what fits. */
	static const size_t cycle[] = { 600 * KIB, 64, 20 * KIB, 300 * KIB, 4 * KIB, 0, 128 };
	const size_t minimum = 600 * KIB, room = 1500 * KIB;
	struct node *node = NODE(.caps = CAPS);
	size_t lengths[MESSAGES], next = 0;
	uint8_t *buffers[BUFFERS];

	for (size_t i = 0; i < MESSAGES; i++)
		lengths[i] = cycle[i % ARRAY_SIZE(cycle)];
	if (job.rank == 0) {
		send_all(node, lengths, MESSAGES);
		return;
	}
	set_minimum(node, minimum);
	post_buffers(node, buffers, BUFFERS, room);
	for (size_t i = 0; i < BUFFERS; i++) {
		size_t first = next, left = room;

		while (next < MESSAGES && left >= minimum)
			left -= lengths[next++];
		collect(buffers[i], lengths, first, next, left < minimum);
		if (left >= minimum) {
			OK(fi_cancel(&node->ep->fid, buffers[i]));
			AWAIT_ERR(buffers[i], FI_ECANCELED);
		}
	}
	CHECK_EQ(next, MESSAGES);
}

/* The small message uses the buffer up while the large one is still arriving into it. */
static void release_waits_for_every_message(void)
{
	static const size_t lengths[] = { 4 * MIB, 1024 };
	struct node *node = NODE(.caps = CAPS);
	uint8_t *buffer;

	if (job.rank == 0) {
		send_all(node, lengths, ARRAY_SIZE(lengths));
		return;
	}
	set_minimum(node, 1024);
	post_buffers(node, &buffer, 1, 4 * MIB + 1024 + 64);
	collect(buffer, lengths, 0, ARRAY_SIZE(lengths), true);
}

static void oversized_message_is_truncated(void)
{
	static const size_t lengths[] = { LARGE, 64 * KIB };
	struct node *node = NODE(.caps = CAPS);
	struct completion done;
	uint8_t *buffers[2];

	if (job.rank == 0) {
		send_all(node, lengths, ARRAY_SIZE(lengths));
		return;
	}
	set_minimum(node, 64);
	post_buffers(node, buffers, 2, 64 * KIB);
	done = AWAIT_ERR(buffers[0], FI_ETRUNC);
	CHECK_EQ(done.olen, LARGE - 64 * KIB);
	VERIFY(buffers[0], 64 * KIB, 0);
	await_release(buffers[0], done);
	collect(buffers[1], lengths, 1, 2, true);
}

static void release_is_reported_under_selective_completion(void)
{
	struct node *node = NODE(.caps = CAPS, .cq_bind_flags = FI_SELECTIVE_COMPLETION);
	uint8_t *buffer;

	if (job.rank == 0) {
		for (uint32_t i = 0; i < 4; i++)
			POST(fi_inject(node->ep, data_new(64, i), 64, node->other));
		return;
	}
	set_minimum(node, 64);
	buffer = start_multi(node, 4 * 64);
	CHECK(AWAIT(buffer).flags & FI_MULTI_RECV);
	for (uint32_t i = 0; i < 4; i++)
		VERIFY(buffer + i * 64, 64, i);
}

static void multi_recv_by_default(struct fi_info *hints)
{
	hints->rx_attr->op_flags = FI_MULTI_RECV;
}

static void default_flag_applies_to_fi_recv(void)
{
	static const size_t lengths[] = { 64, 8 * KIB, 64 };
	struct node *node = NODE(.caps = CAPS, .edit_hints = multi_recv_by_default);
	const size_t room = 8 * KIB + 128;
	uint8_t *buffer = buf_new(room);

	if (job.rank == 0) {
		send_all(node, lengths, ARRAY_SIZE(lengths));
		return;
	}
	set_minimum(node, 64);
	POST(fi_recv(node->ep, buffer, room, NULL, FI_ADDR_UNSPEC, buffer));
	barrier();
	collect(buffer, lengths, 0, ARRAY_SIZE(lengths), true);
}

static const struct test_case cases[] = {
	CASE_ARG(buffers_fill_in_turn, EXPECTED),
	CASE_ARG(buffers_fill_in_turn, UNEXPECTED),
	CASE_ARG(buffers_fill_in_turn, EXPECTED, .codec = "none"),
	CASE_ARG(release_waits_for_every_message, EXPECTED),
	CASE_ARG(release_waits_for_every_message, UNEXPECTED),
	CASE_ARG(oversized_message_is_truncated, EXPECTED),
	CASE_ARG(oversized_message_is_truncated, UNEXPECTED),
	CASE(release_is_reported_under_selective_completion),
	CASE(default_flag_applies_to_fi_recv),
};

TEST_MAIN(cases)
