/* SPDX-License-Identifier: BSD-2-Clause */
/* What a completion holds, when it may come, and when it must not. */
#include "harness/harness.h"

#define TAG 3
#define CQ_DATA 0x0102030405060708
/* Long enough for a completion that is going to come too early. */
#define QUIET_TIME 0.03

static const size_t lengths[] = { SMALL, MEDIUM, LARGE };

/* Each format is a prefix of the tagged one. */
static void cq_format(void)
{
	static const size_t sizes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	struct node *node = NODE(.cq_attr.format = job.arg, .own_cq = true);
	size_t size = sizes[job.arg], count = ARRAY_SIZE(lengths), got = 0;
	uint8_t *entries = buf_new(count * size), *bufs[ARRAY_SIZE(lengths)];

	for (size_t i = 0; i < count; i++) {
		bufs[i] = job.rank ? start_recv(node, LARGE, i) : data_new(lengths[i], i);
		if (job.rank == 0)
			POST(fi_tsenddata(node->ep, bufs[i], lengths[i], NULL, CQ_DATA + i,
					  node->other, i, bufs[i]));
	}
	/* Lets entries gather, so that one call returns several. */
	progress_for(QUIET_TIME);
	while (got < count) {
		ssize_t read;

		PROGRESS_UNTIL((read = fi_cq_read(node->cq, entries + got * size, count - got)) !=
			       -FI_EAGAIN);
		CHECK(read > 0);
		got += read;
	}
	for (size_t i = 0; i < count; i++) {
		struct fi_cq_tagged_entry entry = { 0 };

		for (size_t at = 0; at < count && entry.op_context != bufs[i]; at++)
			memcpy(&entry, entries + at * size, size);
		CHECK(entry.op_context == bufs[i]);
		if (job.rank == 0)
			continue;
		VERIFY(bufs[i], lengths[i], i);
		CHECK(job.arg < FI_CQ_FORMAT_MSG || entry.len == lengths[i]);
		CHECK(job.arg < FI_CQ_FORMAT_MSG || entry.flags & FI_RECV);
		CHECK(job.arg < FI_CQ_FORMAT_DATA || entry.data == CQ_DATA + i);
		CHECK(job.arg < FI_CQ_FORMAT_TAGGED || entry.tag == i);
	}
	CHECK_EQ(fi_cq_read(node->cq, entries, 1), -FI_EAGAIN);
}

static void error_entries(void)
{
	struct node *node = NODE(.own_cq = true);
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_tagged_entry entry;
	uint8_t *in = start_recv(node, SMALL, TAG);
	char text[128];

	CHECK_EQ(fi_cq_readerr(node->cq, &error, 0), -FI_EAGAIN);
	OK(fi_cancel(&node->ep->fid, in));
	PROGRESS_UNTIL(fi_cq_read(node->cq, &entry, 1) == -FI_EAVAIL);
	CHECK_EQ(fi_cq_read(node->cq, &entry, 1), -FI_EAVAIL);
	CHECK_EQ(fi_cq_readerr(node->cq, &error, 0), 1);
	CHECK(error.op_context == in && error.err == FI_ECANCELED);
	CHECK(*fi_cq_strerror(node->cq, error.prov_errno, error.err_data, text, sizeof(text)));
	CHECK_EQ(fi_cq_read(node->cq, &entry, 1), -FI_EAGAIN);
}

/* The queue is not read until far more has completed than it was opened for. */
static void small_cq_loses_nothing(void)
{
	enum {
		COUNT = 200
	};
	struct node *node = NODE(.cq_attr.size = 4, .own_cq = job.rank == 1);
	uint8_t *bufs[COUNT];

	for (uint32_t i = 0; i < COUNT; i++)
		bufs[i] = job.rank ? start_recv(node, SMALL, i) : start_send(node, 1, SMALL, i, i);
	barrier();
	progress_for(QUIET_TIME);
	node->opts.own_cq = false;
	for (uint32_t i = 0; i < COUNT; i++) {
		AWAIT(bufs[i]);
		VERIFY(bufs[i], SMALL, i);
	}
}

/* The harness fails the case if one of the silent operations completes. */
static void selective_completion(void)
{
	struct node *node = NODE(.cq_bind_flags = FI_SELECTIVE_COMPLETION);

	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i];
		uint8_t *silent = start_recv(node, len, TAG), *cut = start_recv(node, 1, TAG);
		struct iovec iov = { buf_new(len), len };
		struct fi_msg_tagged msg = { &iov, NULL, 1, FI_ADDR_UNSPEC, TAG, .context = &iov };
		uint8_t *out = data_new(len, i), *want = data_new(len, i + 10);

		POST(fi_trecvmsg(node->ep, &msg, FI_COMPLETION));
		start_send(node, job.other, len, TAG, i + 10);
		post_send(node, data_new(len, 0), len, TAG, 0);
		post_send(node, out, len, TAG, FI_COMPLETION);
		AWAIT(out);
		AWAIT(&iov);
		VERIFY(iov.iov_base, len, i);
		AWAIT_ERR(cut, FI_ETRUNC);
		PROGRESS_UNTIL(!memcmp(silent, want, len));
	}
}

static void completion_by_default(struct fi_info *hints)
{
	hints->tx_attr->op_flags = FI_COMPLETION;
	hints->rx_attr->op_flags = FI_COMPLETION;
}

/* Open MPI acknowledges synchronous sends with a flagless fi_tsendmsg() that must not complete. */
static void call_flags_override_the_default(void)
{
	struct node *node =
		NODE(.cq_bind_flags = FI_SELECTIVE_COMPLETION, .edit_hints = completion_by_default);
	uint8_t *first = start_recv(node, SMALL, TAG), *second = start_recv(node, 8, TAG);

	post_send(node, data_new(SMALL, 1), SMALL, TAG, 0);
	POST(fi_tinject(node->ep, data_new(8, 2), 8, node->other, TAG));
	finish_recv(first, SMALL, 1);
	finish_recv(second, 8, 2);
	ring_exchange(node, LARGE);
}

static void default_flags_can_change(void)
{
	struct node *node = NODE(.cq_bind_flags = FI_SELECTIVE_COMPLETION);
	static const uint64_t sides[] = { FI_TRANSMIT, FI_RECV };

	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		uint64_t flags = sides[i] | FI_COMPLETION;

		OK(fi_control(&node->ep->fid, FI_SETOPSFLAG, &flags));
		flags = sides[i];
		OK(fi_control(&node->ep->fid, FI_GETOPSFLAG, &flags));
		CHECK(flags & FI_COMPLETION);
	}
	ring_exchange(node, SMALL);
}

/* After a completion at any level, the message must not need its sender again. */
static void completed_send_needs_no_progress(void)
{
	struct node *node = NODE();

	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		if (job.rank == 0) {
			uint8_t *out = data_new(lengths[i], i);

			post_send(node, out, lengths[i], TAG, job.arg);
			AWAIT(out);
			wipe(out, lengths[i]);
			/* The weakest level promises only that the buffer is free. */
			if (job.arg == FI_INJECT_COMPLETE)
				await_notice(1);
			else
				await_notice_stalled(1);
		} else {
			finish_recv(start_recv(node, lengths[i], TAG), lengths[i], i);
			notify(0);
		}
	}
}

static void delivery_by_default(struct fi_info *hints)
{
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
}

enum {
	BY_FLAG,
	BY_DEFAULT
};

/* The receive buffer is shared memory, so the sender sees it as it is on completion. */
static void delivery_complete_means_in_place(void)
{
	struct node *node = NODE(.edit_hints = job.arg == BY_DEFAULT ? delivery_by_default : NULL);

	ring_exchange(node, SMALL);
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i];
		uint8_t *out = data_new(len, i);

		if (job.rank == 1) {
			POST(fi_trecv(node->ep, job.shared, len, NULL, FI_ADDR_UNSPEC, TAG, 0,
				      out));
			notify(0);
			await_notice_stalled(0);
			AWAIT(out);
			continue;
		}
		await_notice(1);
		if (job.arg == BY_DEFAULT)
			POST(fi_tsend(node->ep, out, len, NULL, node->other, TAG, out));
		else
			post_send(node, out, len, TAG, FI_DELIVERY_COMPLETE);
		progress_for(QUIET_TIME);
		CHECK(!completed(out));
		notify(1);
		AWAIT(out);
		VERIFY(job.shared, len, i);
	}
}

static void delivery_complete_needs_no_receive(void)
{
	struct node *node = NODE();
	uint8_t *out = data_new(SMALL, 1);

	post_send(node, out, SMALL, TAG, FI_DELIVERY_COMPLETE);
	AWAIT(out);
	barrier();
	finish_recv(start_recv(node, SMALL, TAG), SMALL, 1);
}

enum {
	RECEIVED,
	DISCARDED
};

static void match_complete_waits_for_the_match(void)
{
	struct node *node = NODE();

	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		if (job.rank == 0) {
			uint8_t *out = data_new(lengths[i], i);

			post_send(node, out, lengths[i], TAG, FI_MATCH_COMPLETE);
			await_notice(1);
			progress_for(QUIET_TIME);
			CHECK(!completed(out));
			notify(1);
			AWAIT(out);
			continue;
		}
		await_arrival(node, TAG, 0, NULL);
		notify(0);
		await_notice(0);
		if (job.arg == DISCARDED)
			await_arrival(node, TAG, FI_DISCARD, NULL);
		else
			finish_recv(start_recv(node, lengths[i], TAG), lengths[i], i);
	}
}

/* Enough rounds to use the credit many times over, so it has to come back. */
static void one_packet_completes_unmatched(void)
{
	struct node *node = NODE();

	ring_exchange(node, SMALL);
	for (uint32_t i = 0; i < 100; i++) {
		if (job.rank == 0)
			AWAIT(start_send(node, 1, MEDIUM, TAG, NOISE | i));
		barrier();
		if (job.rank == 1)
			finish_recv(start_recv(node, MEDIUM, TAG), MEDIUM, NOISE | i);
		ring_exchange(node, SMALL);
	}
}

static const struct test_case cases[] = {
	CASE_ARG(cq_format, FI_CQ_FORMAT_CONTEXT),
	CASE_ARG(cq_format, FI_CQ_FORMAT_MSG),
	CASE_ARG(cq_format, FI_CQ_FORMAT_DATA),
	CASE_ARG(cq_format, FI_CQ_FORMAT_TAGGED),
	CASE(error_entries, .ranks = 1),
	CASE(small_cq_loses_nothing),
	CASE(selective_completion),
	CASE(call_flags_override_the_default),
	CASE(default_flags_can_change),
	CASE_ARG(completed_send_needs_no_progress, 0),
	CASE_ARG(completed_send_needs_no_progress, 0, .codec = "none"),
	CASE_ARG(completed_send_needs_no_progress, FI_INJECT_COMPLETE),
	CASE_ARG(completed_send_needs_no_progress, FI_TRANSMIT_COMPLETE),
	CASE_ARG(delivery_complete_means_in_place, BY_FLAG),
	CASE_ARG(delivery_complete_means_in_place, BY_DEFAULT),
	CASE_ARG(delivery_complete_means_in_place, BY_FLAG, .codec = "none"),
	CASE_ARG(delivery_complete_means_in_place, BY_FLAG, .connected = true),
	CASE(delivery_complete_needs_no_receive),
	CASE_ARG(match_complete_waits_for_the_match, RECEIVED),
	CASE_ARG(match_complete_waits_for_the_match, DISCARDED),
	CASE(one_packet_completes_unmatched),
};

TEST_MAIN(cases)
