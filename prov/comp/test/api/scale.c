/* SPDX-License-Identifier: BSD-2-Clause */
/* Very large messages, and very many: nothing wraps, and memory stays bounded. */
#include "harness/harness.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define TAG 1
#define KEY 1

#define HUGE_LEN (4096 * MIB + 64 * KIB)
/* An odd multiple of any page size, so that an offset cut to 31 or 32 bits finds other data. */
#define PERIOD (67 * 64 * KIB)
#define WINDOW (128 * KIB)
#define WINDOW_STEP (128 * MIB)
/* Windows straddle each multiple of the step, which puts them across 2 GiB and 4 GiB too. */
#define FIRST_WINDOW (WINDOW_STEP - WINDOW / 2)

static uint8_t *map(uint8_t *at, size_t len, int prot, int flags, int fd)
{
	uint8_t *mapped = mmap(at, len, prot, flags | (at ? MAP_FIXED : 0), fd, 0);

	CHECK(mapped != MAP_FAILED);
	return mapped;
}

/* One small file mapped over and over, with windows of real memory that hold data of their own. */
static uint8_t *huge_new(bool filled)
{
	const int rw = PROT_READ | PROT_WRITE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
	uint8_t *buf = map(NULL, HUGE_LEN + PERIOD, PROT_NONE, anonymous | MAP_NORESERVE, -1);
	int fd = memfd_create("period", 0);

	OK(ftruncate(fd, PERIOD));
	for (size_t at = 0; at < HUGE_LEN; at += PERIOD)
		map(buf + at, PERIOD, rw, MAP_SHARED | MAP_POPULATE, fd);
	OK(close(fd));
	OK(mprotect(buf + HUGE_LEN, PERIOD, PROT_NONE));
	if (filled)
		fill(buf, PERIOD, 1, 0);
	for (size_t at = FIRST_WINDOW; at < HUGE_LEN; at += WINDOW_STEP) {
		map(buf + at, WINDOW, rw, anonymous, -1);
		if (filled)
			fill(buf + at, WINDOW, 2, at);
	}
	return buf;
}

static void message_beyond_4_gib(void)
{
	uint8_t *buf = huge_new(job.rank == 0);
	struct node *node = NODE();

	if (job.rank == 0) {
		post_send(node, buf, HUGE_LEN, TAG, 0);
		AWAIT(buf);
		return;
	}
	CHECK_EQ(await_arrival(node, TAG, 0, NULL).len, HUGE_LEN);
	POST(fi_trecv(node->ep, buf, HUGE_LEN, NULL, FI_ADDR_UNSPEC, TAG, 0, buf));
	CHECK_EQ(AWAIT(buf).len, HUGE_LEN);
	VERIFY(buf, PERIOD, 1);
	for (size_t at = FIRST_WINDOW; at < HUGE_LEN; at += WINDOW_STEP)
		verify(buf + at, WINDOW, 2, at);
	CHECK_EQ(stats_of(node).rx_plain_bytes, HUGE_LEN);
}

static void rma_offset_beyond_4_gib(void)
{
	const size_t offset = HUGE_LEN - WINDOW;
	struct node *node = NODE(.caps = FI_RMA);
	uint8_t *region = map(NULL, HUGE_LEN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	uint8_t *out = data_new(WINDOW, job.rank), *in = buf_new(KIB);
	struct fid_mr *mr;

	OK(mprotect(region + offset, WINDOW, PROT_READ | PROT_WRITE));
	OK(fi_mr_reg(node->domain, region, HUGE_LEN, REMOTE_ACCESS, 0, KEY, 0, &mr, NULL));
	node_adopt(node, &mr->fid);
	barrier();
	post_write(node, out, WINDOW, offset, KEY, FI_DELIVERY_COMPLETE);
	AWAIT(out);
	post_read(node, in, KIB, HUGE_LEN - KIB, KEY, 0);
	AWAIT(in);
	verify(in, KIB, job.rank, WINDOW - KIB);
	barrier();
	VERIFY(region + offset, WINDOW, job.other);
}

static double peak_memory(void)
{
	struct rusage usage;

	OK(getrusage(RUSAGE_SELF, &usage));
	return (double)usage.ru_maxrss * KIB;
}

/* Zeros would take gigabytes if they were decoded on arrival, and noise if it were all sent. */
static void unexpected_messages_stay_bounded(void)
{
	enum {
		COUNT = 2000
	};
	/* The default of FI_OFI_COMP_MAX_MEMORY. */
	const size_t cap = 32 * MIB, len = job.arg;
	struct node *node = NODE();
	uint8_t *data = data_new(len, NOISE), *in = buf_new(len);
	double before;

	if (len > MIB)
		memset(data, 0, len);
	ring_exchange(node, LARGE);
	before = peak_memory();
	barrier();
	if (job.rank == 0) {
		for (uint64_t tag = 0; tag < COUNT; tag++)
			post_send(node, data, len, tag, 0);
		for (uint64_t tag = 0; tag < COUNT; tag++)
			AWAIT(data);
	}
	for (uint64_t tag = COUNT; job.rank == 1 && tag--;) {
		if (tag % 100 != 99) {
			CHECK_EQ(await_arrival(node, tag, FI_DISCARD, NULL).len, len);
			continue;
		}
		wipe(in, len);
		POST(fi_trecv(node->ep, in, len, NULL, FI_ADDR_UNSPEC, tag, 0, in));
		AWAIT(in);
		OK(memcmp(in, data, len));
	}
	CHECK_LT(peak_memory() - before, cap);
}

static void queues_hold_what_they_advertise(void)
{
	struct node *node = NODE();
	size_t tx = node->info->tx_attr->size, rx = node->info->rx_attr->size;
	size_t count = tx < rx ? tx : rx;
	uint8_t *out = data_new(8 * count, NOISE), *in = buf_new(8 * count);

	ring_exchange(node, SMALL);
	for (size_t i = 0; i < count; i++)
		OK(fi_recv(node->ep, in + 8 * i, 8, NULL, FI_ADDR_UNSPEC, in));
	barrier();
	for (size_t i = 0; i < count; i++)
		POST(fi_send(node->ep, out + 8 * i, 8, NULL, node->other, out));
	for (size_t i = 0; i < 2 * count; i++)
		AWAIT(i % 2 ? in : out);
	VERIFY(in, 8 * count, NOISE);
}

static const struct test_case cases[] = {
	CASE(message_beyond_4_gib, .seconds = 180),
	CASE(message_beyond_4_gib, .codec = "none", .seconds = 180),
	CASE(rma_offset_beyond_4_gib),
	CASE_ARG(unexpected_messages_stay_bounded, 4 * MIB),
	CASE_ARG(unexpected_messages_stay_bounded, 4 * MIB, .codec = "none"),
	CASE_ARG(unexpected_messages_stay_bounded, 60 * KIB),
	CASE(queues_hold_what_they_advertise),
};

TEST_MAIN(cases)
