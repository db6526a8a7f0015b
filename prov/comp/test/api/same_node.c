/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers on one node talk through shared memory, and over the link wherever they cannot. */
#include "harness/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define TAG 1
/* FI_OPT_SHARED_MEMORY_PERMITTED, which the oldest headers lack. */
#define OPT_SHARED_MEMORY_PERMITTED 11
#define DEATH_SECONDS 2

/* Around the sizes of an eager message, a ring's packet and a chunk, and longer than a body. */
static const size_t lengths[] = { 0,	     8, 4056,	       4057,  4096,  MEDIUM, 40001,
				  256 * KIB, 8, 256 * KIB + 1, LARGE, SMALL, 9 * MIB };

/* Sends all lengths at once to the next rank, under one tag, so that they must match in order. */
static void exchange_in_order(struct node *node)
{
	uint8_t *in[ARRAY_SIZE(lengths)], *out[ARRAY_SIZE(lengths)];

	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++)
		out[i] = start_send(node, job.other, lengths[i], TAG, i);
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++)
		in[i] = start_recv(node, lengths[i], TAG);
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		finish_recv(in[i], lengths[i], i);
		AWAIT(out[i]);
	}
}

static void check_stayed_on_node(struct node *node)
{
	struct fi_comp_stats stats = stats_of(node);

	CHECK_EQ(stats.tx_codec_bytes[0], stats.tx_plain_bytes);
	CHECK_LT(stats.tx_plain_bytes, stats.tx_shm_bytes);
	CHECK_LT(stats.rx_plain_bytes, stats.rx_shm_bytes);
	CHECK_EQ(stats.tx_wire_bytes, stats.tx_shm_bytes);
}

static size_t lines_with(const char *path, const char *text)
{
	FILE *file = fopen(path, "r");
	char line[1024];
	size_t count = 0;

	CHECK(file);
	while (fgets(line, sizeof(line), file))
		count += !!strstr(line, text);
	OK(fclose(file));
	return count;
}

/* Runs the exchange on two endpoints in turn, and returns how many warnings had the text. */
static size_t exchange_and_count_warnings(struct node **node, const struct node_opts *opts,
					  const char *text)
{
	int log = memfd_create("log", 0), saved = dup(STDERR_FILENO);
	struct node *first;
	char path[32];

	OK(setenv("FI_LOG_LEVEL", "warn", 1));
	CHECK(log >= 0 && saved >= 0 && dup2(log, STDERR_FILENO) >= 0);
	first = node_open(opts);
	*node = node_open(opts);
	ring_exchange(first, SMALL);
	ring_exchange(*node, SMALL);
	exchange_in_order(first);
	exchange_in_order(*node);
	CHECK(dup2(saved, STDERR_FILENO) >= 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", log);
	return lines_with(path, text);
}

static bool has_cross_memory_attach(void)
{
	pid_t mine = getpid(), theirs;
	int value;

	oob_send(job.other, &mine, sizeof(mine));
	oob_recv(job.other, &theirs, sizeof(theirs));
	return process_vm_readv(theirs, &(struct iovec){ &value, sizeof(value) }, 1,
				&(struct iovec){ &job.rank, sizeof(value) }, 1, 0) > 0;
}

static void messages_stay_on_the_node_uncompressed(void)
{
	struct node *node = NODE();

	exchange_in_order(node);
	check_stayed_on_node(node);
}

static void large_messages_are_copied_once(void)
{
	struct node *node = NODE();

	if (!has_cross_memory_attach())
		skip_case("this system forbids cross-memory attach");
	ring_exchange(node, SMALL);
	ring_exchange(node, 9 * MIB);
	CHECK_EQ(stats_of(node).rx_direct_bytes, 9 * MIB);
}

static void forbid_cross_memory_attach(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		  &(struct sock_fprog){ ARRAY_SIZE(filter), filter }))
		skip_case("needs seccomp");
}

static void without_cross_memory_attach_pieces_are_copied(void)
{
	struct node *node;
	size_t warnings;

	if (job.rank == 1)
		forbid_cross_memory_attach();
	warnings = exchange_and_count_warnings(&node, NULL, "cross-memory attach is forbidden");
	check_stayed_on_node(node);
	CHECK_EQ(warnings, job.rank == 1);
}

static void check_took_the_link(struct node *node)
{
	struct fi_comp_stats stats = stats_of(node);

	CHECK_EQ(stats.tx_shm_bytes + stats.rx_shm_bytes, 0);
	CHECK_LT(2 * stats.tx_codec_bytes[0], stats.tx_plain_bytes);
	CHECK_EQ(lines_with("/proc/self/maps", "ofi_comp"), 0);
}

static int permit(struct node *node, bool permitted)
{
	return fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED, &permitted,
			 sizeof(permitted));
}

enum obstacle {
	SETTING,
	OPTION,
	LATE_OPTION,
	CONTAINER
};

static void forbid_on_rank_1(struct node *node)
{
	OK(permit(node, job.rank != 1));
}

static void one_end_keeps_both_on_the_link(void)
{
	struct node *node;

	if (job.rank == 1 && job.arg == SETTING)
		setting("SHM", "0");
	if (job.rank == 1 && job.arg == CONTAINER && unshare(CLONE_NEWIPC) &&
	    unshare(CLONE_NEWUSER | CLONE_NEWIPC))
		skip_case("needs root or user namespaces");
	node = NODE(.before_enable = job.arg == OPTION ? forbid_on_rank_1 : NULL);
	if (job.arg == LATE_OPTION)
		forbid_on_rank_1(node);
	exchange_in_order(node);
	check_took_the_link(node);
}

static void route_in_use_cannot_be_forbidden(void)
{
	struct node *node = NODE();

	ring_exchange(node, SMALL);
	CHECK_EQ(permit(node, false), -FI_EOPBADSTATE);
}

static void share_a_small_dev_shm(void)
{
	pid_t host = getpid();
	char path[64];

	if (job.rank == 0) {
		if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
		    mount("small", "/dev/shm", "tmpfs", 0, "size=64k"))
			skip_case("needs root, to mount a /dev/shm of its own");
		oob_send(1, &host, sizeof(host));
		return;
	}
	oob_recv(0, &host, sizeof(host));
	snprintf(path, sizeof(path), "/proc/%d/ns/mnt", host);
	OK(setns(open(path, O_RDONLY), CLONE_NEWNS));
}

static void dev_shm_is_not_needed(void)
{
	struct node *node;

	share_a_small_dev_shm();
	node = NODE();
	exchange_in_order(node);
	check_stayed_on_node(node);
}

/* Rank 1 is local to rank 0, and rank 2 is not. */
static struct node *open_three(void)
{
	if (job.rank == 2)
		setting("SHM", "0");
	return NODE(.caps = FI_TAGGED | FI_SOURCE);
}

static void wildcard_sees_both_kinds(void)
{
	struct node *node = open_three();
	uint8_t *bufs[2 * ARRAY_SIZE(lengths)];
	size_t count = ARRAY_SIZE(lengths) - 1, total = 0;
	uint32_t next[MAX_RANKS] = { 0 };

	if (job.rank) {
		for (uint32_t i = 0; i < count; i++)
			bufs[i] = start_send(node, 0, lengths[i], i, 100 * job.rank + i);
		for (size_t i = 0; i < count; i++)
			AWAIT(bufs[i]);
		return;
	}
	for (size_t i = 0; i < 2 * count; i++) {
		bufs[i] = buf_new(LARGE);
		POST(fi_trecv(node->ep, bufs[i], LARGE, NULL, FI_ADDR_UNSPEC, 0, ~0ULL, bufs[i]));
	}
	for (size_t i = 0; i < 2 * count; i++) {
		struct completion done = AWAIT(bufs[i]);
		int rank = done.src == node->peer[1] ? 1 : 2;

		CHECK_EQ(done.src, node->peer[rank]);
		CHECK_EQ(done.tag, next[rank]++);
		CHECK_EQ(done.len, lengths[done.tag]);
		VERIFY(bufs[i], done.len, 100 * rank + done.tag);
		total += done.len;
	}
	CHECK_LT(total, 2 * stats_of(node).rx_shm_bytes);
	CHECK_LT(total, 3 * stats_of(node).rx_codec_bytes[codec_number(node, "pack")]);
}

static void local_flood_does_not_starve_the_link(void)
{
	struct node *node = open_three();
	uint8_t *remote, *local = buf_new(8);

	if (job.rank == 2) {
		await_notice_stalled(0);
		AWAIT(start_send(node, 0, SMALL, 2, 2));
	} else if (job.rank == 1) {
		while (!job.shared[0])
			POST(fi_tinject(node->ep, local, 8, node->peer[0], TAG));
	} else {
		remote = start_recv(node, SMALL, 2);
		for (int i = 0; !completed(remote); i++) {
			POST(fi_trecv(node->ep, local, 8, NULL, FI_ADDR_UNSPEC, TAG, 0, local));
			AWAIT(local);
			if (i == 100)
				notify(2);
		}
		job.shared[0] = true;
		finish_recv(remote, SMALL, 2);
	}
}

/* Every rank connects to every other at once, and itself. */
static void requests_that_cross_make_one_connection(void)
{
	struct node *node = NODE();
	uint8_t *in[MAX_RANKS] = { 0 }, *out[MAX_RANKS] = { 0 };

	for (int rank = 0; rank < job.size; rank++) {
		in[rank] = start_recv(node, LARGE, rank);
		out[rank] = start_send(node, rank, LARGE, job.rank, job.rank);
	}
	for (int rank = 0; rank < job.size; rank++) {
		finish_recv(in[rank], LARGE, rank);
		AWAIT(out[rank]);
	}
	check_stayed_on_node(node);
	/* It has both ends of the connection to itself. */
	PROGRESS_UNTIL(lines_with("/proc/self/maps", "memfd:ofi_comp") == (size_t)job.size + 1);
	barrier();
}

static void endpoint_outlives_another_in_its_process(void)
{
	struct node *sender = NODE(), *receiver = NODE();

	CHECK_EQ(fi_av_insert(sender->av, receiver->name[0], 1, &sender->peer[0], 0, NULL), 1);
	for (uint32_t i = 0; i < 2; i++)
		AWAIT(start_send(sender, 0, 4000, TAG, i));
	/* No progress follows this one until its sender has closed. */
	POST(fi_tinject(sender->ep, data_new(4000, 2), 4000, sender->peer[0], TAG));
	CHECK_LT(3 * 4000, stats_of(sender).tx_shm_bytes);
	node_close(sender);
	for (uint32_t i = 0; i < 3; i++)
		finish_recv(start_recv(receiver, 4000, TAG), 4000, i);
	PROGRESS_UNTIL(!lines_with("/proc/self/maps", "ofi_comp"));
}

static long naps(void)
{
	struct rusage usage;

	OK(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_nvcsw;
}

enum sleep {
	SREAD,
	WAIT_FD,
	THREAD
};

static void sleep_for_completion(struct node *node)
{
	struct pollfd news = { .events = POLLIN };
	struct fi_cq_tagged_entry entry;
	ssize_t count;

	if (job.arg != WAIT_FD) {
		CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, -1), 1);
		return;
	}
	OK(fi_control(&node->cq->fid, FI_GETWAIT, &news.fd));
	while ((count = fi_cq_read(node->cq, &entry, 1)) == -FI_EAGAIN) {
		if (!fi_trywait(node->fabric, (struct fid *[]){ &node->cq->fid }, 1))
			CHECK_EQ(poll(&news, 1, -1), 1);
	}
	CHECK_EQ(count, 1);
}

/* Nothing but the peer's ring can end these sleeps, and a lost one stops the game for good. */
static void sleeper_wakes_for_each_message_and_not_between(void)
{
	struct node *node = NODE(.cq_attr.wait_obj = FI_WAIT_FD, .own_cq = true,
				 .progress = job.arg == THREAD ? FI_PROGRESS_AUTO : 0);
	uint8_t *buf = data_new(LARGE, 1);
	double cpu = 0;
	long woken = 0;

	for (int i = 0; i < 102; i++) {
		size_t len = i % 10 < 8 ? 8 : LARGE;

		if (i == 100 && job.rank == 0)
			usleep(200000);
		if (i == 100) {
			cpu = cpu_seconds();
			woken = naps();
		}
		if (i % 2 == job.rank)
			POST(fi_tsend(node->ep, buf, len, NULL, node->other, TAG, NULL));
		else
			POST(fi_trecv(node->ep, buf, len, NULL, FI_ADDR_UNSPEC, TAG, 0, NULL));
		sleep_for_completion(node);
	}
	if (job.rank == 1) {
		CHECK_LT(cpu_seconds() - cpu, 0.02);
		CHECK_LT(naps() - woken, 30);
	}
	VERIFY(buf, LARGE, 1);
	check_stayed_on_node(node);
}

static void on_signal(int signal)
{
}

static void signals_stay_with_the_application(void)
{
	static const int signals[] = { SIGBUS, SIGSEGV, SIGTERM, SIGINT };
	struct sigaction action = { .sa_handler = on_signal };
	struct node *node = NODE();

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		OK(sigaction(signals[i], &action, NULL));
	ring_exchange(node, SMALL);
	check_stayed_on_node(node);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		OK(sigaction(signals[i], NULL, &action));
		CHECK(action.sa_handler == on_signal);
		signal(signals[i], SIG_DFL);
	}
}

/* Rank 0 asks for a connection, and rank 1 has not yet seen that. */
static uint8_t *stop_half_way(struct node *node)
{
	uint8_t *out;

	if (job.rank == 1) {
		job.shared[sizeof(pid_t)] = true;
		await_notice_stalled(0);
		return NULL;
	}
	PROGRESS_UNTIL(job.shared[sizeof(pid_t)]);
	out = start_send(node, 1, SMALL, TAG, 1);
	notify(1);
	return out;
}

static void forked_child_disturbs_nothing(void)
{
	struct node *node = NODE();
	uint8_t *out = stop_half_way(node);

	if (job.rank == 0) {
		await_notice_stalled(1);
		AWAIT(out);
	} else {
		pid_t child = fork();

		if (!child)
			exit(EXIT_SUCCESS);
		CHECK_EQ(waitpid(child, NULL, 0), child);
		notify(0);
		finish_recv(start_recv(node, SMALL, TAG), SMALL, 1);
	}
	exchange_in_order(node);
	check_stayed_on_node(node);
}

/* Makes no libfabric call while it waits. */
static void await_exit(pid_t pid)
{
	while (!kill(pid, 0))
		usleep(1000);
}

enum end {
	EXIT,
	KILL
};

static void end_half_way_fails_the_send(void)
{
	struct node *node = NODE();
	pid_t *victim = (pid_t *)job.shared;
	uint8_t *out;

	if (job.rank == 1)
		*victim = getpid();
	barrier();
	out = stop_half_way(node);
	if (job.rank == 1 && job.arg == KILL)
		raise(SIGKILL);
	if (job.rank == 1)
		exit(EXIT_SUCCESS);
	await_exit(*victim);
	CHECK(await_any(out).err);
}

static void kill_soon(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	timer_t timer;

	OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	OK(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 20000000 }, NULL));
}

/* Each victim dies in the middle of traffic, so at times while it writes a packet. */
static void peers_killed_at_full_speed_fail_at_once(void)
{
	struct node *node = NODE(.own_cq = true);
	uint8_t *out = data_new(UNBUFFERED, 1), *in = buf_new(4 * KIB);
	struct fi_cq_tagged_entry entries[16];
	double *last_alive = (double *)job.shared;
	int failed = 0, timed = 0;

	for (int rank = 1; rank < job.size && !job.rank; rank++)
		POST(fi_tsend(node->ep, out, UNBUFFERED, NULL, node->peer[rank], 2, out));
	while (job.rank || failed < job.size - 1) {
		struct fi_cq_err_entry error = { 0 };

		for (int rank = !job.rank; rank < (job.rank ? 1 : job.size); rank++)
			fi_tinject(node->ep, out, 4000, node->peer[rank], TAG);
		fi_trecv(node->ep, in, 4 * KIB, NULL, FI_ADDR_UNSPEC, TAG, 0, in);
		if (fi_cq_read(node->cq, entries, ARRAY_SIZE(entries)) == -FI_EAVAIL) {
			CHECK_EQ(fi_cq_readerr(node->cq, &error, 0), 1);
			CHECK(error.op_context != out || error.err == FI_ECONNRESET);
			failed += error.op_context == out;
		}
		if (job.rank && stats_of(node).rx_shm_bytes > LARGE / 8 && !timed++)
			kill_soon();
		if (job.rank)
			*last_alive = now();
	}
	CHECK_LT(now() - *last_alive, DEATH_SECONDS * job.slowdown);
	node_close(node);
}

static const struct test_case cases[] = {
	CASE(messages_stay_on_the_node_uncompressed, .shm = true),
	CASE(large_messages_are_copied_once, .shm = true),
	CASE(without_cross_memory_attach_pieces_are_copied, .shm = true),
	CASE_ARG(one_end_keeps_both_on_the_link, SETTING, .shm = true),
	CASE_ARG(one_end_keeps_both_on_the_link, OPTION, .shm = true),
	CASE_ARG(one_end_keeps_both_on_the_link, LATE_OPTION, .shm = true),
	CASE_ARG(one_end_keeps_both_on_the_link, CONTAINER, .shm = true),
	CASE(route_in_use_cannot_be_forbidden, .shm = true),
	CASE(dev_shm_is_not_needed, .shm = true),
	CASE(wildcard_sees_both_kinds, .shm = true, .ranks = 3),
	CASE(local_flood_does_not_starve_the_link, .shm = true, .ranks = 3),
	CASE(requests_that_cross_make_one_connection, .shm = true, .ranks = 4),
	CASE(endpoint_outlives_another_in_its_process, .shm = true, .ranks = 1),
	CASE_ARG(sleeper_wakes_for_each_message_and_not_between, SREAD, .shm = true),
	CASE_ARG(sleeper_wakes_for_each_message_and_not_between, WAIT_FD, .shm = true),
	CASE_ARG(sleeper_wakes_for_each_message_and_not_between, THREAD, .shm = true),
	CASE(signals_stay_with_the_application, .shm = true),
	CASE(forked_child_disturbs_nothing, .shm = true),
	CASE_ARG(end_half_way_fails_the_send, EXIT, .shm = true),
	CASE_ARG(end_half_way_fails_the_send, KILL, .shm = true, .killed = 1 << 1),
	CASE(peers_killed_at_full_speed_fail_at_once, .shm = true, .ranks = 4, .killed = 0xe),
};

TEST_MAIN(cases)
