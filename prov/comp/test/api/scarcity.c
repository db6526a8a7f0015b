/* SPDX-License-Identifier: BSD-2-Clause */
/* A rank that lacks something takes a slower route or gets an error, and never a signal. */
#include "harness/harness.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#define TAG 1
#define DESCRIPTORS 256

static void exchange_all_sizes(struct node *node)
{
	for (size_t len = 24; len < 8 * MIB; len *= 7)
		ring_exchange(node, len);
}

static void set_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	OK(getrlimit(resource, &limit));
	limit.rlim_cur = value;
	OK(setrlimit(resource, &limit));
}

/* The argument is a mask of the ranks that have the limit. */
static void files_may_not_grow(void)
{
	struct rlimit before;

	OK(getrlimit(RLIMIT_FSIZE, &before));
	if (job.arg >> job.rank & 1)
		set_limit(RLIMIT_FSIZE, 64 * KIB);
	exchange_all_sizes(NODE());
	OK(setrlimit(RLIMIT_FSIZE, &before));
}

struct hoard {
	int fds[DESCRIPTORS];
	size_t count;
};

static void hoard_release(struct hoard *hoard, size_t count)
{
	for (; count; count--)
		close(hoard->fds[--hoard->count]);
}

static void hoard_all_but(struct hoard *hoard, size_t spare)
{
	set_limit(RLIMIT_NOFILE, DESCRIPTORS);
	for (hoard->count = 0; (hoard->fds[hoard->count] = open("/dev/null", O_RDONLY)) >= 0;)
		hoard->count++;
	hoard_release(hoard, spare);
}

/* Returns whether it was sent. */
static bool try_send(struct node *node, uint8_t *data)
{
	ssize_t ret;

	PROGRESS_UNTIL((ret = fi_tsend(node->ep, data, LARGE, NULL, node->other, TAG, data)) !=
		       -FI_EAGAIN);
	return !ret && !await_any(data).err;
}

/* Three are enough for a connection. With fewer a send may fail, and works once there are more. */
static void sender_is_short_of_descriptors(void)
{
	uint8_t *data = data_new(LARGE, 1);
	struct node *node = NODE();
	struct hoard hoard;
	bool sent;

	if (job.rank == 1) {
		finish_recv(start_recv(node, LARGE, TAG), LARGE, 1);
		return;
	}
	hoard_all_but(&hoard, job.arg);
	sent = try_send(node, data);
	hoard_release(&hoard, hoard.count);
	CHECK(sent || job.arg < 3);
	CHECK(sent || try_send(node, data));
}

/* With fewer than three, a request may have to wait in the listener until there are more. */
static void receiver_is_short_of_descriptors(void)
{
	uint8_t *data = data_new(LARGE, 1), *in;
	struct node *node = NODE();
	struct hoard hoard;

	if (job.rank == 0) {
		await_notice(1);
		while (!try_send(node, data))
			CHECK(job.arg < 3);
		return;
	}
	hoard_all_but(&hoard, job.arg);
	in = start_recv(node, LARGE, TAG);
	notify(0);
	progress_for(0.1);
	PROGRESS_UNTIL(completed(in) || job.arg < 3);
	hoard_release(&hoard, hoard.count);
	finish_recv(in, LARGE, 1);
}

static void everyone_meets_with_three_descriptors(void)
{
	struct node *node = NODE();
	struct hoard hoard = { .count = 0 };

	if (job.rank == 1)
		hoard_all_but(&hoard, 3);
	barrier();
	exchange_all_sizes(node);
	hoard_release(&hoard, hoard.count);
}

static bool can_attach(void *memory)
{
	uint8_t byte;

	return process_vm_readv(getpid(), &(struct iovec){ &byte, 1 }, 1,
				&(struct iovec){ memory, 1 }, 1, 0) == 1;
}

/* Once a message has been read from the other rank's memory. */
static struct node *open_attached(void)
{
	struct node *node;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	node = NODE();
	if (!can_attach(node))
		skip_case("cross-memory attach is forbidden here");
	ring_exchange(node, LARGE);
	CHECK(stats_of(node).rx_direct_bytes && stats_of(node).rx_shm_bytes);
	barrier();
	return node;
}

static void attach_is_forbidden_later(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };
	struct node *node = open_attached();

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		skip_case("it needs seccomp");
	CHECK(!can_attach(node));
	ring_exchange(node, job.arg);
	exchange_all_sizes(node);
}

/* The CPU can read a page that is mapped for writing only, but the kernel will not lend it. */
static void one_buffer_cannot_be_attached(void)
{
	const size_t len = job.arg, page = getpagesize();
	struct node *node = open_attached();
	uint8_t *data = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *in = start_recv(node, len, TAG), *last;

	CHECK(data != MAP_FAILED);
	fill(data, len, job.other, 0);
	last = data + (len - 1) / page * page;
	OK(mprotect(last, page, PROT_WRITE));
	if (can_attach(last))
		skip_case("this kernel lends write-only pages");
	post_send(node, data, len, TAG, 0);
	finish_recv(in, len, job.rank);
	AWAIT(data);
	exchange_all_sizes(node);
}

static struct {
	struct node *node;
	uint8_t *in, *out;
} small_stack;

/* Data is made and checked on the main stack, so that only the provider's use is measured. */
static void exchange_on_small_stack(int len)
{
	struct node *node = small_stack.node;

	POST(fi_trecv(node->ep, small_stack.in, len, NULL, FI_ADDR_UNSPEC, TAG, 0, small_stack.in));
	post_send(node, small_stack.out, len, TAG, 0);
	AWAIT(small_stack.in);
	AWAIT(small_stack.out);
}

/* The argument says that the link is slow, so that the codecs run. */
static void stack_of_16_kib_is_enough(void)
{
	const size_t room = 256 * KIB;
	uint8_t *stack = buf_new(room);
	ucontext_t home, away;
	size_t unused = 0;

#ifdef __SANITIZE_ADDRESS__
	skip_case("AddressSanitizer enlarges stack frames");
#endif
	if (job.arg)
		setting("LINK_SPEED", "10M");
	small_stack.node = NODE();
	for (size_t len = 24; len < 8 * MIB; len *= 7) {
		small_stack.in = buf_new(len);
		small_stack.out = data_new(len, MIXED);
		OK(getcontext(&away));
		away.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = room };
		away.uc_link = &home;
		makecontext(&away, (void (*)(void))exchange_on_small_stack, 1, (int)len);
		OK(swapcontext(&home, &away));
		VERIFY(small_stack.in, len, MIXED);
	}
	while (untouched(stack + unused, 1))
		unused++;
	printf("%zu bytes of stack\n", room - unused);
	CHECK_LT(room - unused, 16 * KIB);
	if (job.arg)
		CHECK_LT(stats_of(small_stack.node).tx_wire_bytes,
			 0.9 * stats_of(small_stack.node).tx_plain_bytes);
}

static const struct test_case cases[] = {
	AUTO_ARG(files_may_not_grow, 1, .shm = true),
	AUTO_ARG(files_may_not_grow, 3, .shm = true),
	AUTO_ARG(sender_is_short_of_descriptors, 0, .shm = true),
	AUTO_ARG(sender_is_short_of_descriptors, 1, .shm = true),
	AUTO_ARG(sender_is_short_of_descriptors, 2, .shm = true),
	AUTO_ARG(sender_is_short_of_descriptors, 3, .shm = true),
	AUTO_ARG(sender_is_short_of_descriptors, 0),
	AUTO_ARG(sender_is_short_of_descriptors, 3),
	AUTO_ARG(receiver_is_short_of_descriptors, 0, .shm = true),
	AUTO_ARG(receiver_is_short_of_descriptors, 1, .shm = true),
	AUTO_ARG(receiver_is_short_of_descriptors, 3, .shm = true),
	AUTO_ARG(receiver_is_short_of_descriptors, 0),
	AUTO_ARG(receiver_is_short_of_descriptors, 3),
	AUTO(everyone_meets_with_three_descriptors, .shm = true),
	AUTO(everyone_meets_with_three_descriptors),
	AUTO_ARG(attach_is_forbidden_later, 200 * KIB, .shm = true),
	AUTO_ARG(attach_is_forbidden_later, LARGE, .shm = true),
	AUTO_ARG(one_buffer_cannot_be_attached, 200 * KIB, .shm = true),
	AUTO_ARG(one_buffer_cannot_be_attached, LARGE, .shm = true),
	AUTO_ARG(stack_of_16_kib_is_enough, 0),
	AUTO_ARG(stack_of_16_kib_is_enough, 0, .shm = true),
	AUTO_ARG(stack_of_16_kib_is_enough, 1),
	CASE_ARG(stack_of_16_kib_is_enough, 1, .codec = "pack"),
	CASE_ARG(stack_of_16_kib_is_enough, 1, .codec = "lz4"),
	CASE_ARG(stack_of_16_kib_is_enough, 1, .codec = "strong"),
};

TEST_MAIN(cases)
