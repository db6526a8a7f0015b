/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What one raw transfer costs both ranks together on soft-RoCE, under any provider. Each case
 * prints "counts OPERATION BYTES REQUESTS COPIED", as medians. The codec is none, since auto
 * measures by the clock, and in an emulator each transfer would pay for that.
 */
#include "harness/harness.h"

#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ROUNDS 11
#define TAG 1

enum {
	SEND,
	WRITE,
	READ
};

static struct cost {
	size_t requests, copied;
} so_far;

/* These replace the C library's. A copy of a few bytes that a compiler has inlined is not seen. */
#define REPLACES(name) __asm__(name) __attribute__((visibility("default"), used))
ssize_t counted_write(int fd, const void *buf, size_t len) REPLACES("write");
void *counted_memcpy(void *to, const void *from, size_t len) REPLACES("memcpy");
void *counted_memcpy_chk(void *to, const void *from, size_t len, size_t room)
	REPLACES("__memcpy_chk");

/* soft-RoCE's doorbell is a write(), and verbs rings it for each work request. */
ssize_t counted_write(int fd, const void *buf, size_t len)
{
	const struct ib_uverbs_cmd_hdr *command = buf;

	so_far.requests += len == sizeof(*command) + sizeof(struct ib_uverbs_post_send) &&
			   command->command == IB_USER_VERBS_CMD_POST_SEND;
	return syscall(SYS_write, fd, buf, len);
}

void *counted_memcpy(void *to, const void *from, size_t len)
{
	static void *(*volatile copy)(void *, const void *, size_t) = memmove;

	so_far.copied += len;
	return copy(to, from, len);
}

void *counted_memcpy_chk(void *to, const void *from, size_t len, size_t room)
{
	CHECK(len <= room);
	return counted_memcpy(to, from, len);
}

static void offer_modes(struct fi_info *hints)
{
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
}

static struct cost transfer(struct node *node, uint8_t *buf, struct fi_rma_iov region)
{
	struct cost own, other;

	if (job.rank == 1 && job.arg == SEND)
		POST(fi_trecv(node->ep, buf, region.len, NULL, FI_ADDR_UNSPEC, TAG, 0, buf));
	so_far = (struct cost){ 0 };
	barrier();
	if (job.rank == 0 && job.arg == SEND)
		POST(fi_tsend(node->ep, buf, region.len, NULL, node->other, TAG, buf));
	else if (job.rank == 0 && job.arg == WRITE)
		POST(fi_write(node->ep, buf, region.len, NULL, node->other, region.addr, region.key,
			      buf));
	else if (job.rank == 0)
		POST(fi_read(node->ep, buf, region.len, NULL, node->other, region.addr, region.key,
			     buf));
	if (job.rank == 0 || job.arg == SEND)
		AWAIT(buf);
	progress_for(0.002);
	barrier();
	own = so_far;
	oob_send(job.other, &own, sizeof(own));
	oob_recv(job.other, &other, sizeof(other));
	return (struct cost){ own.requests + other.requests, own.copied + other.copied };
}

static int compare(const void *a, const void *b)
{
	return (*(const size_t *)a > *(const size_t *)b) -
	       (*(const size_t *)a < *(const size_t *)b);
}

static size_t median(size_t *values)
{
	qsort(values, ROUNDS, sizeof(*values), compare);
	return values[ROUNDS / 2];
}

static void cost_of(void)
{
	static const char *const names[] = { "send", "write", "read" };
	static const size_t lengths[] = { 8, 64 * KIB, 4 * MIB };
	struct node *node = NODE(.caps = FI_TAGGED | FI_RMA, .edit_hints = offer_modes);
	uint8_t *buf = data_new(4 * MIB, NOISE | 1);
	struct fi_rma_iov own = { .addr = (uintptr_t)buf }, region;
	struct fid_mr *mr;

	OK(fi_mr_reg(node->domain, buf, 4 * MIB, REMOTE_ACCESS, 0, 0, 0, &mr, NULL));
	node_adopt(node, &mr->fid);
	own.key = fi_mr_key(mr);
	oob_send(job.other, &own, sizeof(own));
	oob_recv(job.other, &region, sizeof(region));
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t requests[ROUNDS], copied[ROUNDS];

		region.len = lengths[i];
		for (size_t round = 0; round < ROUNDS; round++) {
			struct cost cost = transfer(node, buf, region);

			requests[round] = cost.requests;
			copied[round] = cost.copied;
		}
		CHECK(median(requests));
		if (job.rank == 0)
			dprintf(STDOUT_FILENO, "counts %s %zu %zu %zu\n", names[job.arg],
				lengths[i], median(requests), median(copied));
	}
}

static const struct test_case cases[] = {
	CASE_ARG(cost_of, SEND, .codec = "none", .seconds = 60),
	CASE_ARG(cost_of, WRITE, .codec = "none", .seconds = 60),
	CASE_ARG(cost_of, READ, .codec = "none", .seconds = 60),
};

TEST_MAIN(cases)
