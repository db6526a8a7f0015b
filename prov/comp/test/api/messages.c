/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends and receives, untagged and tagged: every call form, size and shape of buffer. */
#include "harness/harness.h"

#define TAG 0x8000000000000001
#define CQ_DATA 0xfedcba9876543210

/* A case's argument is made of these. */
enum {
	UNTAGGED = 0,
	TAGGED = 1,
	UNEXPECTED = 2,
};

enum form {
	BUFFER,
	VECTOR,
	MESSAGE,
	BUFFER_DATA,
	MESSAGE_DATA,
	MESSAGE_INJECT,
	INJECT,
	INJECT_DATA,
	FORMS,
};

static const size_t lengths[] = { SMALL, MEDIUM, LARGE };

static bool has_data(enum form form)
{
	return form == BUFFER_DATA || form == MESSAGE_DATA || form == INJECT_DATA;
}

static uint64_t flags_of(enum form form)
{
	return (has_data(form) ? FI_REMOTE_CQ_DATA : 0) | (form == MESSAGE_INJECT ? FI_INJECT : 0);
}

static ssize_t send_untagged(struct node *node, enum form form, struct pieces *out)
{
	struct fi_msg msg = { out->iov, NULL, out->count, node->other, out, CQ_DATA };
	void *buf = out->iov->iov_base;
	size_t len = out->iov->iov_len;

	switch (form) {
	case BUFFER:
		return fi_send(node->ep, buf, len, NULL, node->other, out);
	case VECTOR:
		return fi_sendv(node->ep, out->iov, NULL, out->count, node->other, out);
	case BUFFER_DATA:
		return fi_senddata(node->ep, buf, len, NULL, CQ_DATA, node->other, out);
	case INJECT:
		return fi_inject(node->ep, buf, len, node->other);
	case INJECT_DATA:
		return fi_injectdata(node->ep, buf, len, CQ_DATA, node->other);
	default:
		return fi_sendmsg(node->ep, &msg, flags_of(form));
	}
}

static ssize_t send_tagged(struct node *node, enum form form, struct pieces *out)
{
	struct fi_msg_tagged msg = {
		out->iov, NULL, out->count, node->other, TAG, 0, out, CQ_DATA
	};
	void *buf = out->iov->iov_base;
	size_t len = out->iov->iov_len;

	switch (form) {
	case BUFFER:
		return fi_tsend(node->ep, buf, len, NULL, node->other, TAG, out);
	case VECTOR:
		return fi_tsendv(node->ep, out->iov, NULL, out->count, node->other, TAG, out);
	case BUFFER_DATA:
		return fi_tsenddata(node->ep, buf, len, NULL, CQ_DATA, node->other, TAG, out);
	case INJECT:
		return fi_tinject(node->ep, buf, len, node->other, TAG);
	case INJECT_DATA:
		return fi_tinjectdata(node->ep, buf, len, CQ_DATA, node->other, TAG);
	default:
		return fi_tsendmsg(node->ep, &msg, flags_of(form));
	}
}

static ssize_t receive(struct node *node, enum form form, struct pieces *in)
{
	const fi_addr_t any = FI_ADDR_UNSPEC;
	struct fi_msg_tagged tagged = { in->iov, NULL, in->count, any, TAG, .context = in };
	struct fi_msg msg = { in->iov, NULL, in->count, any, .context = in };
	void *buf = in->iov->iov_base;
	size_t len = in->iov->iov_len;

	switch (form) {
	case BUFFER:
		return job.arg & TAGGED ? fi_trecv(node->ep, buf, len, NULL, any, TAG, 0, in)
					: fi_recv(node->ep, buf, len, NULL, any, in);
	case VECTOR:
		return job.arg & TAGGED
			       ? fi_trecvv(node->ep, in->iov, NULL, in->count, any, TAG, 0, in)
			       : fi_recvv(node->ep, in->iov, NULL, in->count, any, in);
	default:
		return job.arg & TAGGED ? fi_trecvmsg(node->ep, &tagged, 0)
					: fi_recvmsg(node->ep, &msg, 0);
	}
}

/* One message from rank 0 to rank 1. */
struct trial {
	size_t len;
	size_t room;
	uint32_t seed;
	enum form send_form;
	enum form recv_form;
	int send_layout;
	int recv_layout;
};

static uint64_t kind_flag(void)
{
	return job.arg & TAGGED ? FI_TAGGED : FI_MSG;
}

static void run_sender(struct node *node, const struct trial *trial)
{
	struct pieces out = pieces_new(trial->len, trial->send_layout);
	enum form form = trial->send_form;

	pieces_fill(&out, trial->seed);
	barrier();
	POST(job.arg & TAGGED ? send_tagged(node, form, &out) : send_untagged(node, form, &out));
	if (form >= MESSAGE_INJECT)
		pieces_fill(&out, NOISE);
	if (job.arg & UNEXPECTED)
		flush_to_receiver(node);
	if (form < INJECT)
		CHECK_EQ(AWAIT(&out).flags & ~FI_REMOTE_CQ_DATA, FI_SEND | kind_flag());
	if (form < MESSAGE_INJECT) {
		pieces_verify(&out, trial->len, trial->seed);
		/* The buffer is the application's again, whatever is still on its way. */
		pieces_fill(&out, NOISE);
	}
}

static void run_receiver(struct node *node, const struct trial *trial)
{
	struct pieces in = pieces_new(trial->room, trial->recv_layout);
	size_t fits = trial->len < trial->room ? trial->len : trial->room;
	struct completion done;

	if (job.arg & UNEXPECTED) {
		barrier();
		flush_to_receiver(node);
		POST(receive(node, trial->recv_form, &in));
	} else {
		POST(receive(node, trial->recv_form, &in));
		barrier();
	}
	done = AWAIT_ERR(&in, fits < trial->len ? FI_ETRUNC : 0);
	CHECK_EQ(done.len, fits);
	CHECK_EQ(done.olen, trial->len - fits);
	CHECK_EQ(done.flags, FI_RECV | kind_flag() | (flags_of(trial->send_form) & ~FI_INJECT));
	if (has_data(trial->send_form))
		CHECK_EQ(done.data, CQ_DATA);
	if (job.arg & TAGGED)
		CHECK_EQ(done.tag, TAG);
	pieces_verify(&in, fits, trial->seed);
}

static void run(struct node *node, struct trial trial)
{
	static uint32_t serial;

	trial.seed |= ++serial;
	if (job.rank == 0)
		run_sender(node, &trial);
	else
		run_receiver(node, &trial);
}

static void call_forms(void)
{
	struct node *node = NODE();
	size_t inject_size = node->info->tx_attr->inject_size;

	for (enum form form = 0; form < FORMS; form++) {
		const size_t sizes[] = { 0, 1, inject_size, MEDIUM, LARGE };

		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			if (form >= MESSAGE_INJECT && sizes[i] > inject_size)
				continue;
			run(node, (struct trial){ sizes[i], sizes[i] + i, .send_form = form,
						  .recv_form = (form + i) % BUFFER_DATA });
		}
	}
}

/* Every limit that comp has, or that a setting can give it, is a power of two. */
static void sizes_around_limits(void)
{
	static const uint32_t kinds[] = { 0, NOISE, MIXED };
	struct node *node = NODE();

	for (size_t limit = 2 * KIB, turn = 0; limit <= MIB; limit *= 2, turn++) {
		for (size_t len = limit - 1; len <= limit + 1; len++)
			run(node, (struct trial){ len, len, .seed = kinds[(len + turn) % 3] });
	}
	run(node, (struct trial){ 3 * MIB + 5, 4 * MIB, .seed = MIXED });
}

static void iovecs_split_differently(void)
{
	struct node *node = NODE();

	CHECK(node->info->tx_attr->iov_limit >= LAYOUTS);
	CHECK(node->info->rx_attr->iov_limit >= LAYOUTS);
	for (int pair = 0; pair < LAYOUTS * LAYOUTS; pair++) {
		struct trial trial = { .send_form = VECTOR + pair % 2,
				       .recv_form = VECTOR + pair / 2 % 2,
				       .send_layout = pair / LAYOUTS,
				       .recv_layout = pair % LAYOUTS,
				       .seed = pair % 3 ? 0 : MIXED };

		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
			trial.len = lengths[i];
			trial.room = trial.len + pair % 5;
			run(node, trial);
		}
		trial.send_form = MESSAGE_INJECT;
		trial.len = node->info->tx_attr->inject_size;
		run(node, trial);
	}
}

static void truncation_spares_the_connection(void)
{
	static const size_t cuts[][2] = {
		{ SMALL, SMALL - 1 }, { SMALL, 0 },	 { MEDIUM, 5001 }, { MEDIUM, 0 },
		{ MIB, 100001 },      { MIB, 7 },	 { MIB, 0 },	   { MIB, MIB - 1 },
		{ MIB, 256 * KIB },   { LARGE, 700001 },
	};
	struct node *node = NODE();

	for (size_t i = 0; i < 2 * ARRAY_SIZE(cuts); i++) {
		const size_t *cut = cuts[i / 2];

		run(node, (struct trial){ cut[0], cut[1], .seed = i % 2 ? NOISE : 0,
					  .send_form = i % 3 ? BUFFER : BUFFER_DATA,
					  .recv_form = VECTOR, .recv_layout = i % 5 % LAYOUTS });
		run(node, (struct trial){ cut[0], .room = cut[0] });
	}
}

/* More injects than any queue holds, from one buffer that changes after each. */
static void inject_burst(void)
{
	enum {
		COUNT = 3000
	};
	struct node *node = NODE();
	size_t len = node->info->tx_attr->inject_size;
	uint8_t *buf = buf_new(len);

	for (uint32_t i = 0; job.rank == 0 && i < COUNT; i++) {
		fill(buf, len, i, 0);
		POST(fi_inject(node->ep, buf, len, node->other));
	}
	barrier();
	for (uint32_t i = 0; job.rank == 1 && i < COUNT; i++) {
		POST(fi_recv(node->ep, buf, len, NULL, FI_ADDR_UNSPEC, buf));
		finish_recv(buf, len, i);
	}
}

/* All ranks send to all at once, themselves too, so that streams compete for staging memory. */
static void all_to_all(void)
{
	enum {
		EACH = 6
	};
	uint8_t *in[MAX_RANKS * EACH], *out[MAX_RANKS * EACH];
	struct node *node = NODE();
	int count = job.size * EACH;

	for (int i = 0; i < count; i++) {
		uint32_t id = job.rank * EACH + i % EACH;

		out[i] = start_send(node, i / EACH, lengths[i % 3], id,
				    MIXED | (id << 8 | i / EACH));
	}
	for (int i = count; i--;)
		in[i] = start_recv(node, LARGE, i);
	for (int i = 0; i < count; i++) {
		finish_recv(in[i], lengths[i % 3], MIXED | (i << 8 | job.rank));
		AWAIT(out[i]);
	}
}

static const struct test_case cases[] = {
	CASE_ARG(call_forms, UNTAGGED),
	CASE_ARG(call_forms, TAGGED),
	CASE_ARG(call_forms, UNTAGGED | UNEXPECTED),
	CASE_ARG(call_forms, TAGGED | UNEXPECTED),
	CASE_ARG(call_forms, UNTAGGED, .connected = true),
	CASE_ARG(call_forms, TAGGED | UNEXPECTED, .connected = true),
	CASE_ARG(sizes_around_limits, TAGGED, .codec = "pack"),
	CASE_ARG(sizes_around_limits, TAGGED, .codec = "lz4"),
	CASE_ARG(sizes_around_limits, TAGGED, .codec = "zstd"),
	CASE_ARG(sizes_around_limits, TAGGED, .codec = "none"),
	CASE_ARG(sizes_around_limits, TAGGED, .codec = "auto"),
	CASE_ARG(sizes_around_limits, UNEXPECTED, .codec = "pack"),
	CASE_ARG(sizes_around_limits, UNEXPECTED, .codec = "lz4"),
	CASE_ARG(sizes_around_limits, UNEXPECTED, .codec = "zstd"),
	CASE_ARG(sizes_around_limits, UNEXPECTED, .codec = "none"),
	CASE_ARG(sizes_around_limits, UNEXPECTED, .codec = "auto"),
	CASE_ARG(sizes_around_limits, UNTAGGED, .connected = true),
	CASE_ARG(sizes_around_limits, UNTAGGED, .codec = "none", .connected = true),
	CASE_ARG(iovecs_split_differently, TAGGED),
	CASE_ARG(iovecs_split_differently, UNEXPECTED, .codec = "lz4"),
	CASE_ARG(iovecs_split_differently, TAGGED, .codec = "none"),
	CASE_ARG(truncation_spares_the_connection, TAGGED),
	CASE_ARG(truncation_spares_the_connection, UNEXPECTED),
	CASE_ARG(truncation_spares_the_connection, UNTAGGED, .codec = "none"),
	CASE_ARG(truncation_spares_the_connection, TAGGED | UNEXPECTED, .codec = "none"),
	CASE_ARG(truncation_spares_the_connection, TAGGED, .codec = "zstd", .connected = true),
	CASE(inject_burst),
	CASE(inject_burst, .connected = true),
	CASE(all_to_all, .ranks = 4),
	CASE(all_to_all, .ranks = 4, .codec = "auto"),
};

TEST_MAIN(cases)
