/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote reads and writes: call forms, protection and order. Rank 0 acts on rank 1's memory. */
#include "harness/harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_FENCE)
#define KEY 0x8000000000000001
#define TAG 1
#define CQ_DATA 0xa1b2c3d4e5f60718
#define OFFSET 13
#define REGION_SIZE (2 * MIB)

enum form {
	BUFFER,
	VECTOR,
	MESSAGE,
	BUFFER_DATA,
	MESSAGE_DATA,
	MESSAGE_INJECT,
	INJECT,
	INJECT_DATA
};

static const size_t lengths[] = { SMALL, MEDIUM, LARGE };

/* The target's region is shared memory, so the initiator can see it at any moment. */
static struct node *open_with_region(void (*edit_hints)(struct fi_info *))
{
	struct node *node = NODE(.caps = CAPS, .edit_hints = edit_hints);
	struct fid_mr *mr;

	if (job.rank == 1) {
		wipe(job.shared, REGION_SIZE + KIB);
		OK(fi_mr_reg(node->domain, job.shared, REGION_SIZE, REMOTE_ACCESS, 0, KEY, 0, &mr,
			     NULL));
		node_adopt(node, &mr->fid);
	}
	barrier();
	return node;
}

static ssize_t write_in_form(struct node *node, enum form form, void *buf, size_t len)
{
	struct iovec iov = { buf, len };
	struct fi_rma_iov remote = { OFFSET, len, KEY };
	struct fi_msg_rma msg = { &iov, NULL, 1, node->other, &remote, 1, buf, CQ_DATA };

	switch (form) {
	case BUFFER:
		return fi_write(node->ep, buf, len, NULL, node->other, OFFSET, KEY, buf);
	case VECTOR:
		return fi_writev(node->ep, &iov, NULL, 1, node->other, OFFSET, KEY, buf);
	case MESSAGE:
		return fi_writemsg(node->ep, &msg, 0);
	case BUFFER_DATA:
		return fi_writedata(node->ep, buf, len, NULL, CQ_DATA, node->other, OFFSET, KEY,
				    buf);
	case MESSAGE_DATA:
		return fi_writemsg(node->ep, &msg, FI_REMOTE_CQ_DATA);
	case MESSAGE_INJECT:
		return fi_writemsg(node->ep, &msg, FI_INJECT);
	case INJECT:
		return fi_inject_write(node->ep, buf, len, node->other, OFFSET, KEY);
	default:
		return fi_inject_writedata(node->ep, buf, len, CQ_DATA, node->other, OFFSET, KEY);
	}
}

static void check_write(struct node *node, enum form form, size_t len, uint32_t seed)
{
	const uint64_t remote_flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;

	if (job.rank == 0) {
		uint8_t *out = data_new(len, seed);

		POST(write_in_form(node, form, out, len));
		if (form >= MESSAGE_INJECT)
			wipe(out, len);
		flush_to_receiver(node);
		if (form < INJECT)
			CHECK_EQ(AWAIT(out).flags & ~FI_REMOTE_CQ_DATA, FI_RMA | FI_WRITE);
		return;
	}
	if (form == BUFFER_DATA || form == MESSAGE_DATA || form == INJECT_DATA) {
		struct completion done = AWAIT(NULL);

		VERIFY(job.shared + OFFSET, len, seed);
		CHECK_EQ(done.flags, remote_flags);
		CHECK_EQ(done.data, CQ_DATA);
	}
	flush_to_receiver(node);
	VERIFY(job.shared + OFFSET, len, seed);
	CHECK(untouched(job.shared, OFFSET) && untouched(job.shared + OFFSET + len, KIB));
	wipe(job.shared + OFFSET, len);
}

static void ordered(struct fi_info *hints)
{
	hints->tx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_WAW | FI_ORDER_WAS |
				    FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_RAR;
	hints->rx_attr->msg_order = hints->tx_attr->msg_order;
}

static void write_forms(void)
{
	struct node *node = open_with_region(ordered);
	const size_t sizes[] = { 0, 1, node->info->tx_attr->inject_size, MEDIUM, LARGE };

	for (enum form form = BUFFER; form <= INJECT_DATA; form++) {
		for (size_t i = 0; i < (form < MESSAGE_INJECT ? ARRAY_SIZE(sizes) : 3); i++) {
			check_write(node, form, sizes[i], (form % 2 ? MIXED : 0) | (form << 4 | i));
			barrier();
		}
	}
}

static void read_forms(void)
{
	struct node *node = open_with_region(NULL);

	if (job.rank == 1)
		return;
	fill(job.shared, REGION_SIZE, MIXED, 0);
	for (size_t limit = 1; limit <= MIB; limit *= 4) {
		for (enum form form = BUFFER; form <= MESSAGE; form++) {
			size_t len = limit - 1 + form;
			/* The read ends on the region's last byte. */
			uint64_t offset = REGION_SIZE - len;
			struct iovec iov = { buf_new(len), len };
			void *in = iov.iov_base;

			if (form == BUFFER)
				POST(fi_read(node->ep, in, len, NULL, node->other, offset, KEY,
					     in));
			else if (form == VECTOR)
				POST(fi_readv(node->ep, &iov, NULL, 1, node->other, offset, KEY,
					      in));
			else
				post_read(node, in, len, offset, KEY, 0);
			CHECK_EQ(AWAIT(in).flags, FI_RMA | FI_READ);
			verify(in, len, MIXED, offset);
		}
	}
}

/* The remote pieces lie in falling order with gaps between them. */
static void scatter_and_gather(struct node *node, size_t len, int local_layout, int remote_layout)
{
	uint32_t seed = MIXED | (local_layout << 4 | remote_layout);
	struct pieces out = pieces_new(len, local_layout), there = pieces_new(len, remote_layout);
	struct pieces in = pieces_new(len, LAYOUTS - 1 - local_layout);
	struct fi_rma_iov remote[ARRAY_SIZE(there.iov)];
	struct fi_msg_rma msg = { out.iov, NULL,	out.count,	node->other,
				  remote,  there.count, .context = &msg };
	size_t offset = REGION_SIZE;

	for (size_t i = 0; i < there.count; i++) {
		offset -= there.iov[i].iov_len + OFFSET;
		remote[i] = (struct fi_rma_iov){ offset, there.iov[i].iov_len, KEY };
		there.iov[i].iov_base = job.shared + offset;
	}
	pieces_fill(&out, seed);
	POST(fi_writemsg(node->ep, &msg, FI_DELIVERY_COMPLETE));
	AWAIT(&msg);
	pieces_verify(&there, len, seed);

	msg.msg_iov = in.iov;
	msg.iov_count = in.count;
	POST(fi_readmsg(node->ep, &msg, 0));
	AWAIT(&msg);
	pieces_verify(&in, len, seed);

	for (size_t i = 0; i < there.count; i++)
		wipe(there.iov[i].iov_base, there.iov[i].iov_len);
	CHECK(untouched(job.shared, REGION_SIZE + KIB));
}

static void iovecs_on_both_sides(void)
{
	struct node *node = open_with_region(NULL);

	for (int pair = 0; job.rank == 0 && pair < LAYOUTS * LAYOUTS; pair++) {
		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
			scatter_and_gather(node, lengths[i], pair / LAYOUTS, pair % LAYOUTS);
	}
}

static void delivery_complete_waits_for_the_target(void)
{
	struct node *node = open_with_region(NULL);

	ring_exchange(node, SMALL);
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint8_t *out = data_new(lengths[i], i);

		if (job.rank == 1) {
			notify(0);
			await_notice_stalled(0);
		} else {
			await_notice(1);
			post_write(node, out, lengths[i], 0, KEY, FI_DELIVERY_COMPLETE);
			progress_for(0.03);
			CHECK(!completed(out));
			notify(1);
			AWAIT(out);
			VERIFY(job.shared, lengths[i], i);
		}
		barrier();
	}
}

enum {
	READ_ONLY = 10,
	WRITE_ONLY,
	CLOSED,
	UNKNOWN
};

static void expect_refusal(struct node *node, bool write, struct fi_rma_iov at)
{
	uint8_t *buf = write ? data_new(at.len, 1) : buf_new(at.len);

	(write ? post_write : post_read)(node, buf, at.len, at.addr, at.key, 0);
	CHECK(await_any(buf).err);
	CHECK(write || untouched(buf, at.len));
}

/* The first piece is allowed, and must stay untouched all the same. */
static void expect_refusal_of_second_piece(struct node *node, size_t len)
{
	struct iovec iov = { data_new(len, 1), len };
	struct fi_rma_iov remote[] = { { 0, len - 1, KEY }, { 0, 1, UNKNOWN } };
	struct fi_msg_rma msg = { &iov, NULL, 1, node->other, remote, 2, &msg, CQ_DATA };

	POST(fi_writemsg(node->ep, &msg, FI_REMOTE_CQ_DATA));
	CHECK(await_any(&msg).err);
}

static void forbidden_access_fails_and_touches_nothing(void)
{
	struct node *node = open_with_region(NULL);
	uint8_t *read_only = region_new(node, LARGE, FI_REMOTE_READ, READ_ONLY);
	uint8_t *closed = buf_new(LARGE);
	struct fid_mr *mr;

	fill(region_new(node, LARGE, FI_REMOTE_WRITE, WRITE_ONLY), LARGE, 2, 0);
	OK(fi_mr_reg(node->domain, closed, LARGE, REMOTE_ACCESS, 0, CLOSED, 0, &mr, NULL));
	OK(fi_close(&mr->fid));
	barrier();
	for (size_t i = 0; job.rank == 0 && i < 2 * ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i / 2];
		bool write = i % 2;
		const struct fi_rma_iov forbidden[] = {
			{ 0, len, UNKNOWN },
			{ 0, len, (uint32_t)KEY },
			{ 0, len, CLOSED },
			{ 0, len, write ? READ_ONLY : WRITE_ONLY },
			{ REGION_SIZE - len + 1, len, KEY },
			{ REGION_SIZE, len, KEY },
			{ UINT64_MAX - len / 2, len, KEY },
		};

		for (size_t j = 0; j < ARRAY_SIZE(forbidden); j++)
			expect_refusal(node, write, forbidden[j]);
		expect_refusal_of_second_piece(node, len);
	}
	barrier();
	CHECK(untouched(job.shared, REGION_SIZE + KIB));
	CHECK(untouched(read_only, LARGE) && untouched(closed, LARGE));
	ring_exchange(node, LARGE);
}

enum {
	WRITE,
	READ
};

/* The memory is then protected, so any later access by the provider is a crash. */
static void region_closed_during_transfer(void)
{
	const size_t len = 64 * MIB;
	struct node *node = NODE(.caps = CAPS);
	uint8_t *buf = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct fid_mr *mr;
	int ret;

	CHECK(buf != MAP_FAILED);
	OK(fi_mr_reg(node->domain, buf, len, REMOTE_ACCESS, 0, KEY, 0, &mr, NULL));
	ring_exchange(node, SMALL);
	barrier();
	if (job.rank == 0) {
		(job.arg == WRITE ? post_write : post_read)(node, buf, len, 0, KEY, 0);
		progress_for(0.002);
		notify(1);
		await_notice_stalled(1);
		/* The transfer may have won the race, so either outcome is right. */
		await_any(buf);
	} else {
		await_notice(0);
		notify(0);
	}
	PROGRESS_UNTIL((ret = fi_close(&mr->fid)) != -FI_EBUSY);
	OK(ret);
	OK(mprotect(buf, len, PROT_NONE));
	ring_exchange(node, LARGE);
}

static void keys_are_unique_until_closed(void)
{
	struct node *node = NODE(.caps = CAPS);
	struct iovec iov = { buf_new(SMALL), SMALL };
	struct fi_mr_attr attr = { .mr_iov = &iov, .iov_count = 1, .access = REMOTE_ACCESS };
	struct fid_mr *first, *second;

	/* Small keys are the likeliest to collide with any that the provider uses itself. */
	for (; attr.requested_key < 16; attr.requested_key++) {
		OK(fi_mr_regattr(node->domain, &attr, 0, &first));
		CHECK_EQ(fi_mr_regattr(node->domain, &attr, 0, &second), -FI_ENOKEY);
		OK(fi_close(&first->fid));
		OK(fi_mr_regv(node->domain, &iov, 1, REMOTE_ACCESS, 0, attr.requested_key, 0,
			      &second, NULL));
		CHECK_EQ(fi_mr_key(second), attr.requested_key);
		OK(fi_close(&second->fid));
	}
}

/* One process plays both parts, so that a thousand rounds need no meetings. */
static void memory_remapped_at_one_address_is_fresh(void)
{
	const size_t len = 80 * KIB;
	struct node *target = NODE(.caps = CAPS), *node = NODE(.caps = CAPS, .no_insert = true);
	uint8_t *in = buf_new(len), *out = data_new(SMALL, NOISE), *page = NULL;

	CHECK_EQ(fi_av_insert(node->av, target->name[0], 1, &node->other, 0, NULL), 1);
	for (uint32_t key = 1; key <= 1000; key++) {
		struct fid_mr *mr;

		page = mmap(page, len, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | (page ? MAP_FIXED : 0), -1, 0);
		CHECK(page != MAP_FAILED);
		fill(page, len, key, 0);
		OK(fi_mr_reg(target->domain, page, len, REMOTE_ACCESS, 0, key, 0, &mr, NULL));
		post_write(node, out, SMALL, 0, key - 1, 0);
		post_read(node, in, len, 0, key, 0);
		CHECK(await_any(out).err);
		AWAIT(in);
		VERIFY(in, len, key);
		OK(fi_close(&mr->fid));
	}
}

/* Each write is shorter than the one before, so it could easily overtake it. */
static void writes_and_reads_follow_writes(void)
{
	static const size_t falling[] = { REGION_SIZE, LARGE, 300 * KIB, MEDIUM, SMALL, 1 };
	struct node *node = open_with_region(ordered);
	uint8_t *out[ARRAY_SIZE(falling)], *want = buf_new(REGION_SIZE);
	uint8_t *in = buf_new(REGION_SIZE), *tail = buf_new(SMALL);

	CHECK(node->info->ep_attr->max_order_waw_size >= REGION_SIZE);
	CHECK(node->info->ep_attr->max_order_raw_size >= REGION_SIZE);
	if (job.rank == 1)
		return;
	for (uint32_t i = 0; i < ARRAY_SIZE(falling); i++) {
		out[i] = data_new(falling[i], MIXED | i);
		memcpy(want + REGION_SIZE - falling[i], out[i], falling[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(falling); i++)
		post_write(node, out[i], falling[i], REGION_SIZE - falling[i], KEY, 0);
	post_read(node, tail, SMALL, REGION_SIZE - SMALL, KEY, 0);
	post_read(node, in, REGION_SIZE, 0, KEY, 0);
	AWAIT(tail);
	AWAIT(in);
	OK(memcmp(tail, want + REGION_SIZE - SMALL, SMALL));
	OK(memcmp(in, want, REGION_SIZE));
	for (size_t i = 0; i < ARRAY_SIZE(falling); i++)
		AWAIT(out[i]);
}

/* A message that nobody has asked for yet must not hold up the RMA behind it. */
static void rma_passes_an_unmatched_message(void)
{
	struct node *node = open_with_region(ordered);

	if (job.rank == 0) {
		uint8_t *message = start_send(node, 1, LARGE, TAG, 1), *out = data_new(LARGE, 2);

		post_write(node, out, LARGE, 0, KEY, FI_DELIVERY_COMPLETE);
		AWAIT(out);
		notify(1);
		AWAIT(message);
	} else {
		await_notice(0);
		finish_recv(start_recv(node, LARGE, TAG), LARGE, 1);
	}
}

static void fenced_write_follows_a_read(void)
{
	struct node *node = open_with_region(NULL);
	uint8_t *in = buf_new(REGION_SIZE), *fenced = data_new(SMALL, 2),
		*later = data_new(SMALL, 3);

	if (job.rank == 1)
		return;
	fill(job.shared, REGION_SIZE, MIXED, 0);
	post_read(node, in, REGION_SIZE, 0, KEY, 0);
	post_write(node, fenced, SMALL, REGION_SIZE - SMALL, KEY, FI_FENCE | FI_DELIVERY_COMPLETE);
	post_write(node, later, SMALL, REGION_SIZE - 2 * SMALL, KEY, FI_DELIVERY_COMPLETE);
	CHECK(AWAIT(in).order < AWAIT(fenced).order);
	AWAIT(later);
	VERIFY(in, REGION_SIZE, MIXED);
	VERIFY(job.shared + REGION_SIZE - SMALL, SMALL, 2);
	VERIFY(job.shared + REGION_SIZE - 2 * SMALL, SMALL, 3);
}

/* The message tells the target that it may reuse its region. */
static void fenced_send_follows_a_read(void)
{
	struct node *node = open_with_region(NULL);
	uint8_t *in = buf_new(REGION_SIZE), *out = data_new(8, 2);

	if (job.rank == 1) {
		finish_recv(start_recv(node, 8, TAG), 8, 2);
		wipe(job.shared, REGION_SIZE);
		finish_recv(start_recv(node, 8, TAG), 8, 3);
		return;
	}
	fill(job.shared, REGION_SIZE, MIXED, 0);
	post_read(node, in, REGION_SIZE, 0, KEY, 0);
	post_send(node, out, 8, TAG, FI_FENCE | FI_INJECT);
	/* Both are held back, so both must have been copied. */
	fill(out, 8, 3, 0);
	POST(fi_tinject(node->ep, out, 8, node->other, TAG));
	wipe(out, 8);
	AWAIT(in);
	AWAIT(out);
	VERIFY(in, REGION_SIZE, MIXED);
}

static void both_sides_read_and_write_at_once(void)
{
	enum {
		COUNT = 48,
		LEN = 200001
	};
	struct node *node = NODE(.caps = CAPS);
	uint8_t *inbox = region_new(node, COUNT * LEN, FI_REMOTE_WRITE, 1);
	uint8_t *outbox = region_new(node, COUNT * LEN, FI_REMOTE_READ, 2);
	uint8_t *in = buf_new(COUNT * LEN);

	fill(outbox, COUNT * LEN, MIXED | job.rank, 0);
	barrier();
	for (size_t at = 0; at < COUNT * LEN; at += LEN) {
		post_read(node, in + at, LEN, at, 2, 0);
		post_write(node, outbox + at, LEN, at, 1, FI_DELIVERY_COMPLETE);
	}
	for (size_t at = 0; at < COUNT * LEN; at += LEN) {
		AWAIT(in + at);
		AWAIT(outbox + at);
	}
	barrier();
	VERIFY(in, COUNT * LEN, MIXED | job.other);
	VERIFY(inbox, COUNT * LEN, MIXED | job.other);
}

#define LIVE_WORDS (MIB / sizeof(uint64_t))
#define LIVE_EVERY 1024

static atomic_bool reads_are_over;

static uint64_t quiet_word(size_t i)
{
	return i * 1000003;
}

static void *keep_counting(void *arg)
{
	volatile uint64_t *words = arg;

	for (uint64_t count = 0; !reads_are_over; count++) {
		for (size_t i = LIVE_EVERY / 2; i < LIVE_WORDS; i += LIVE_EVERY)
			words[i] = quiet_word(i) + count % 100;
	}
	return NULL;
}

/* A word that changes during a read may arrive old or new, but its neighbours must be right. */
static void read_of_changing_memory_spoils_nothing_else(void)
{
	struct node *node = open_with_region(NULL);
	uint64_t *region = (void *)job.shared, *in = (void *)buf_new(MIB);
	pthread_t counter;

	for (size_t i = 0; job.rank == 1 && i < LIVE_WORDS; i++)
		region[i] = quiet_word(i);
	barrier();
	if (job.rank == 0) {
		OK(pthread_create(&counter, NULL, keep_counting, region));
		for (int round = 0; round < 200; round++) {
			post_read(node, in, MIB, 0, KEY, 0);
			AWAIT(in);
			for (size_t i = 0; i < LIVE_WORDS; i++)
				CHECK(i % LIVE_EVERY == LIVE_EVERY / 2 || in[i] == quiet_word(i));
		}
		reads_are_over = true;
		OK(pthread_join(counter, NULL));
	}
	barrier();
}

static const struct test_case cases[] = {
	CASE(write_forms),
	CASE(write_forms, .codec = "none"),
	CASE(write_forms, .codec = "zstd", .connected = true),
	CASE(read_forms),
	CASE(read_forms, .codec = "none"),
	CASE(read_forms, .codec = "lz4", .connected = true),
	CASE(read_of_changing_memory_spoils_nothing_else, .seconds = 120),
	CASE(iovecs_on_both_sides),
	CASE(iovecs_on_both_sides, .codec = "none"),
	CASE(delivery_complete_waits_for_the_target),
	CASE(forbidden_access_fails_and_touches_nothing),
	CASE(forbidden_access_fails_and_touches_nothing, .codec = "none"),
	CASE(forbidden_access_fails_and_touches_nothing, .connected = true),
	CASE_ARG(region_closed_during_transfer, WRITE),
	CASE_ARG(region_closed_during_transfer, READ),
	CASE_ARG(region_closed_during_transfer, WRITE, .codec = "none"),
	CASE_ARG(region_closed_during_transfer, READ, .codec = "none"),
	CASE(keys_are_unique_until_closed, .ranks = 1),
	CASE(memory_remapped_at_one_address_is_fresh, .ranks = 1, .seconds = 60),
	CASE(writes_and_reads_follow_writes),
	CASE(writes_and_reads_follow_writes, .codec = "none"),
	CASE(writes_and_reads_follow_writes, .codec = "auto"),
	CASE(rma_passes_an_unmatched_message),
	CASE(fenced_write_follows_a_read),
	CASE(fenced_write_follows_a_read, .codec = "none"),
	CASE(fenced_send_follows_a_read),
	CASE(both_sides_read_and_write_at_once),
	CASE(both_sides_read_and_write_at_once, .codec = "auto"),
	CASE(both_sides_read_and_write_at_once, .connected = true),
};

TEST_MAIN(cases)
