/* SPDX-License-Identifier: BSD-2-Clause */
/* Which receive gets which message: tags, order, peek, claim, discard and cancel. */
#include "harness/harness.h"

#define TAG 7
#define CQ_DATA 0x8877665544332211

enum {
	EXPECTED,
	UNEXPECTED
};

static const size_t lengths[] = { LARGE, SMALL, MEDIUM, 0, 300 * KIB, 4 * KIB, 60 * KIB };

static size_t length(size_t turn)
{
	return lengths[turn % ARRAY_SIZE(lengths)];
}

/* Message i has tags[i], length(i) and seed i. */
static void send_series(struct node *node, const uint64_t *tags, size_t count, bool sized)
{
	uint8_t *out[count];

	barrier();
	for (size_t i = 0; i < count; i++)
		out[i] = start_send(node, 1, sized ? length(i) : SMALL, tags[i], i);
	if (job.arg == UNEXPECTED)
		flush_to_receiver(node);
	for (size_t i = 0; i < count; i++)
		AWAIT(out[i]);
}

struct wish {
	uint64_t tag;
	uint64_t ignore;
	/* The message of the series that it must get. */
	size_t gets;
};

static void match_series(const uint64_t *tags, const struct wish *wishes, size_t count, bool sized)
{
	struct node *node = NODE();
	uint8_t *in[count];

	if (job.rank == 0) {
		send_series(node, tags, count, sized);
		return;
	}
	if (job.arg == UNEXPECTED) {
		barrier();
		flush_to_receiver(node);
	}
	for (size_t i = 0; i < count; i++) {
		size_t room = sized ? LARGE : SMALL;

		in[i] = buf_new(room);
		POST(fi_trecv(node->ep, in[i], room, NULL, FI_ADDR_UNSPEC, wishes[i].tag,
			      wishes[i].ignore, in[i]));
	}
	if (job.arg == EXPECTED)
		barrier();
	for (size_t i = 0; i < count; i++) {
		size_t gets = wishes[i].gets;

		CHECK_EQ(finish_recv(in[i], sized ? length(gets) : SMALL, gets).tag, tags[gets]);
	}
}

static void every_tag_bit_counts(void)
{
	uint64_t tags[66] = { [64] = 0, [65] = UINT64_MAX };
	struct wish wishes[ARRAY_SIZE(tags)];

	for (int bit = 0; bit < 64; bit++)
		tags[bit] = 1ULL << bit;
	for (size_t i = 0; i < ARRAY_SIZE(tags); i++) {
		size_t gets = ARRAY_SIZE(tags) - 1 - i;

		wishes[i] = (struct wish){ tags[gets], 0, gets };
	}
	match_series(tags, wishes, ARRAY_SIZE(tags), false);
}

/* Exact and wildcard receives compete, and the one posted first must win. */
static void ignore_masks(void)
{
	static const uint64_t tags[] = { 0x1f0, 0x201, 0x201, 0x201, 1ULL << 63 | 5, 0x300, 0x1f0 };
	static const struct wish wishes[] = {
		{ 0x2ff, 0xff, 1 },   { 0x201, 0, 2 },	   { 5, 1ULL << 63, 4 }, { 0x1f0, 0, 0 },
		{ 9, UINT64_MAX, 3 }, { 0x100, 0x0f0, 6 }, { 0x300, 0, 5 },
	};

	match_series(tags, wishes, ARRAY_SIZE(tags), true);
}

static void order_holds_across_sizes(void)
{
	uint64_t tags[4 * ARRAY_SIZE(lengths)];
	struct wish wishes[ARRAY_SIZE(tags)];

	for (size_t i = 0; i < ARRAY_SIZE(tags); i++) {
		tags[i] = TAG;
		wishes[i] = (struct wish){ TAG, i % 3 ? 0 : UINT64_MAX, i };
	}
	match_series(tags, wishes, ARRAY_SIZE(tags), true);
}

static void tagged_and_untagged_stay_apart(void)
{
	struct node *node = NODE();
	uint8_t *tagged = buf_new(SMALL), *untagged = data_new(SMALL, job.rank);

	if (job.rank == 0) {
		POST(fi_send(node->ep, untagged, SMALL, NULL, node->other, untagged));
		AWAIT(start_send(node, 1, SMALL, 0, 2));
		AWAIT(untagged);
		return;
	}
	POST(fi_trecv(node->ep, tagged, SMALL, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, tagged));
	finish_recv(tagged, SMALL, 2);
	POST(fi_recv(node->ep, untagged, SMALL, NULL, FI_ADDR_UNSPEC, untagged));
	finish_recv(untagged, SMALL, 0);
}

static void expect_no_message(struct node *node, uint64_t flags)
{
	struct fi_context context;

	post_probe(node, TAG, FI_PEEK | flags, &context);
	AWAIT_ERR(&context, FI_ENOMSG);
}

static void check_envelope(struct node *node, struct completion done, size_t len)
{
	CHECK_EQ(done.len, len);
	CHECK_EQ(done.tag, TAG);
	CHECK_EQ(done.flags & (FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA),
		 FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
	CHECK_EQ(done.data, CQ_DATA);
	CHECK_EQ(done.src, node->other);
}

/* Open MPI gives address 0 whoever sent the message, so only the context can identify it. */
static uint8_t *start_claim(struct node *node, size_t room, struct fi_context *context)
{
	struct iovec iov = { buf_new(room), room };
	struct fi_msg_tagged msg = { &iov, NULL, 1, 0, TAG, .context = context };

	POST(fi_trecvmsg(node->ep, &msg, FI_CLAIM));
	return iov.iov_base;
}

static void peek_then_receive(struct node *node, size_t len, uint32_t seed)
{
	check_envelope(node, await_arrival(node, TAG, 0, NULL), len);
	check_envelope(node, await_arrival(node, TAG, 0, NULL), len);
	check_envelope(node, finish_recv(start_recv(node, len, TAG), len, seed), len);
}

static void claim_then_receive(struct node *node, size_t len, uint32_t seed)
{
	struct fi_context context;
	uint8_t *in;

	check_envelope(node, await_arrival(node, TAG, FI_CLAIM, &context), len);
	expect_no_message(node, 0);
	in = start_claim(node, len, &context);
	check_envelope(node, AWAIT(&context), len);
	VERIFY(in, len, seed);
}

static void claim_then_truncate(struct node *node, size_t len, uint32_t seed)
{
	struct fi_context context;
	uint8_t *in;

	await_arrival(node, TAG, FI_CLAIM, &context);
	in = start_claim(node, len / 2, &context);
	CHECK_EQ(AWAIT_ERR(&context, len ? FI_ETRUNC : 0).olen, len - len / 2);
	VERIFY(in, len / 2, seed);
}

static void claim_then_discard(struct node *node, size_t len, uint32_t seed)
{
	struct fi_context context;

	await_arrival(node, TAG, FI_CLAIM, &context);
	post_probe(node, TAG, FI_CLAIM | FI_DISCARD, &context);
	AWAIT(&context);
}

static void peek_and_discard(struct node *node, size_t len, uint32_t seed)
{
	check_envelope(node, await_arrival(node, TAG, FI_DISCARD, NULL), len);
}

/* Each message is sent only once the receiver is in its peek loop, which must drive progress. */
static void probes_consume_a_message_once(void)
{
	static void (*const ways[])(struct node *, size_t, uint32_t) = {
		peek_then_receive,  claim_then_receive, claim_then_truncate,
		claim_then_discard, peek_and_discard,
	};
	struct node *node = NODE(.caps = FI_TAGGED | FI_SOURCE | FI_DIRECTED_RECV);

	for (uint32_t i = 0; i < ARRAY_SIZE(ways) * ARRAY_SIZE(lengths); i++) {
		size_t len = length(i);

		if (job.rank == 0) {
			uint8_t *out = data_new(len, i);

			await_notice(1);
			POST(fi_tsenddata(node->ep, out, len, NULL, CQ_DATA, node->other, TAG,
					  out));
			AWAIT(out);
		} else {
			notify(0);
			ways[i / ARRAY_SIZE(lengths)](node, len, i);
			expect_no_message(node, 0);
			expect_no_message(node, i % 2 ? FI_CLAIM : FI_DISCARD);
		}
	}
}

/* Each peek leaves an entry, so the queue is never found empty. */
static void probe_loop_sees_a_late_message(void)
{
	struct node *node = NODE(.own_cq = job.rank == 1);
	struct fi_cq_err_entry entry = { 0 };
	struct fi_context context;

	if (job.rank == 0) {
		await_notice(1);
		AWAIT(start_send(node, 1, LARGE, 7, 1));
		return;
	}
	for (size_t peeks = 0;; peeks++) {
		post_probe(node, 7, FI_PEEK, &context);
		if (fi_cq_read(node->cq, &entry, 1) == 1)
			break;
		CHECK_EQ(fi_cq_readerr(node->cq, &entry, 0), 1);
		CHECK_EQ(entry.err, FI_ENOMSG);
		if (peeks == 100)
			notify(0);
	}
	CHECK_EQ(entry.len, LARGE);
	node->opts.own_cq = false;
	finish_recv(start_recv(node, LARGE, 7), LARGE, 1);
}

static void claims_are_found_by_context(void)
{
	struct node *node = NODE(.caps = FI_TAGGED | FI_DIRECTED_RECV);
	struct fi_context contexts[3];
	uint8_t *out[ARRAY_SIZE(contexts)] = { NULL };

	/* Rank 1 sends, so that the claim's address 0 is not the sender's. */
	for (size_t i = 0; i < ARRAY_SIZE(contexts); i++) {
		if (job.rank == 1)
			out[i] = start_send(node, 0, length(i), TAG, i);
		else
			await_arrival(node, TAG, FI_CLAIM, &contexts[i]);
	}
	for (size_t i = ARRAY_SIZE(contexts); i--;) {
		if (job.rank == 1) {
			AWAIT(out[i]);
		} else {
			uint8_t *in = start_claim(node, LARGE, &contexts[i]);

			CHECK_EQ(AWAIT(&contexts[i]).len, length(i));
			VERIFY(in, length(i), i);
		}
	}
}

static void cancel_removes_one_receive(void)
{
	struct node *node = NODE();
	uint8_t *first = start_recv(node, LARGE, TAG), *second = start_recv(node, LARGE, TAG);
	uint8_t *untagged = buf_new(SMALL), *out;

	POST(fi_recv(node->ep, untagged, SMALL, NULL, FI_ADDR_UNSPEC, untagged));
	OK(fi_cancel(&node->ep->fid, untagged));
	OK(fi_cancel(&node->ep->fid, first));
	CHECK_EQ(AWAIT_ERR(untagged, FI_ECANCELED).flags, FI_RECV | FI_MSG);
	CHECK_EQ(AWAIT_ERR(first, FI_ECANCELED).flags, FI_RECV | FI_TAGGED);
	barrier();
	out = start_send(node, job.other, LARGE, TAG, 1);
	finish_recv(second, LARGE, 1);
	AWAIT(out);
	CHECK(untouched(first, LARGE));
	/* Too late: the harness would report a second completion as a stray. */
	fi_cancel(&node->ep->fid, second);
}

/* Once a receive has taken a message, a cancel must not lose that message. */
static void cancel_after_match_completes_normally(void)
{
	struct node *node = NODE();
	uint8_t *in;

	if (job.rank == 0) {
		AWAIT(start_send(node, 1, 4 * MIB, TAG, 1));
		return;
	}
	await_arrival(node, TAG, 0, NULL);
	in = start_recv(node, 4 * MIB, TAG);
	fi_cancel(&node->ep->fid, in);
	finish_recv(in, 4 * MIB, 1);
}

static const struct test_case cases[] = {
	CASE_ARG(every_tag_bit_counts, EXPECTED),
	CASE_ARG(every_tag_bit_counts, UNEXPECTED),
	CASE_ARG(ignore_masks, EXPECTED),
	CASE_ARG(ignore_masks, UNEXPECTED),
	CASE_ARG(order_holds_across_sizes, EXPECTED),
	CASE_ARG(order_holds_across_sizes, UNEXPECTED),
	CASE_ARG(order_holds_across_sizes, EXPECTED, .codec = "none"),
	CASE_ARG(order_holds_across_sizes, UNEXPECTED, .connected = true),
	CASE(tagged_and_untagged_stay_apart),
	CASE(probes_consume_a_message_once),
	CASE(probes_consume_a_message_once, .codec = "none"),
	CASE(probe_loop_sees_a_late_message),
	CASE(claims_are_found_by_context),
	CASE(cancel_removes_one_receive),
	CASE(cancel_after_match_completes_normally),
};

TEST_MAIN(cases)
