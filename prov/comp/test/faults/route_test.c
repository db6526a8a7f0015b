/* SPDX-License-Identifier: BSD-2-Clause */
/* Which way a write or a read takes, and when it completes. Node 0 acts on node 1's memory. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_ext_comp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "trials.h"

#define TARGET 1
#define KEY 7
#define LEN (600 * KIB)
#define PENDING (-1)

static uint8_t memory[LEN], other[LEN], local[LEN];
static struct fid_mr *mr;
static const uint8_t *base;
static struct fi_cq_err_entry announcement;
static size_t announcements, strays;

/* An operation's context is where its result goes. */
static void take(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	if (entry->op_context) {
		*(int *)entry->op_context = entry->err;
	} else if (entry->flags & FI_REMOTE_WRITE) {
		announcement = *entry;
		announcements++;
	} else {
		strays++;
	}
}

static void expose(void *bytes, size_t len, uint64_t access)
{
	check(!fi_mr_reg(nodes[TARGET].domain, bytes, len, access, 0, KEY, 0, &mr, NULL));
	base = bytes;
}

static void withdraw(void)
{
	world_close_fid(TARGET, &mr->fid);
}

static void send_word(uint64_t flags)
{
	static int sent, received;
	static char word[8];
	struct fi_msg msg = { &(struct iovec){ word, 8 }, NULL, 1, TARGET, &sent, 0 };

	sent = PENDING;
	check(!fi_recv(nodes[TARGET].ep, word, 8, NULL, FI_ADDR_UNSPEC, &received));
	check(!fi_sendmsg(nodes[0].ep, &msg, flags));
	world_settle();
	check(!sent);
}

static void begin_with(struct settings settings)
{
	settings.chunk_size = "auto";
	settings.max_memory = "32M";
	settings.checksum = "0";
	world_open(settings);
	world_listener = take;
	world_guest.close = withdraw;
	announcements = strays = 0;
	memset(memory, BLANK, LEN);
	expose(memory, LEN, FI_REMOTE_READ | FI_REMOTE_WRITE);
	send_word(FI_DELIVERY_COMPLETE);
}

static void begin(const char *codec, bool keyed)
{
	begin_with((struct settings){ codec, .offers = keyed ? VERBS_MODES : NO_MODES });
}

static void randomize(size_t len)
{
	for (size_t i = 0; i < len; i++)
		local[i] = below(256);
}

static void post_at(uint64_t direction, struct fi_rma_iov range, uint64_t flags, int *result)
{
	struct fi_msg_rma msg = {
		&(struct iovec){ local, range.len }, NULL, 1, TARGET, &range, 1, result, 0xdd
	};

	*result = PENDING;
	check(!(direction == FI_WRITE ? fi_writemsg : fi_readmsg)(nodes[0].ep, &msg, flags));
}

static int run_at(uint64_t direction, struct fi_rma_iov range, uint64_t flags)
{
	static int result;

	post_at(direction, range, flags, &result);
	world_settle();
	return result;
}

static struct fi_rma_iov at(size_t offset, size_t len)
{
	return world_range(TARGET, mr, base, offset, len);
}

static int run(uint64_t direction, size_t len, uint64_t flags)
{
	return run_at(direction, at(0, len), flags);
}

/* Returns the requests that the write and the read took. */
static size_t write_and_read_back(size_t len)
{
	size_t requests = lower->requests;

	check(!run(FI_WRITE, len, FI_DELIVERY_COMPLETE) && !memcmp(base, local, len));
	memset(local, 0, len);
	check(!run(FI_READ, len, 0) && !memcmp(base, local, len));
	return lower->requests - requests;
}

static uint64_t coded_bytes(size_t node)
{
	struct fi_comp_stats stats = { .size = sizeof(stats) };
	struct fi_comp_ops *ops;

	check(!fi_open_ops(&nodes[node].ep->fid, FI_COMP_OPS, 0, (void **)&ops, NULL));
	check(!ops->get_stats(nodes[node].ep, &stats));
	return stats.tx_plain_bytes - stats.tx_codec_bytes[0];
}

static void raw_access_is_one_request(void)
{
	static const size_t lengths[] = { 8, 300, INJECT_MAX, 64 * KIB, LEN };

	for (int keyed = 0; keyed < 2; keyed++) {
		begin("none", keyed);
		check(keyed || !run(FI_READ, 1, 0));
		nodes[TARGET].stalled = true;
		for (size_t i = 0; i < COUNT(lengths); i++) {
			randomize(lengths[i]);
			check(write_and_read_back(lengths[i]) == 2);
		}
		world_close();
	}
}

/* More than the target's receive queue holds, had comp sent a packet for each. */
static void stalled_target_is_asked_once(void)
{
	size_t requests = 0;

	begin("auto", true);
	nodes[TARGET].stalled = true;
	for (size_t i = 0; i < 300; i++) {
		randomize(i % 2 ? 20 * KIB : 0);
		requests += write_and_read_back(20 * KIB);
		world_skip(1);
	}
	check(requests == 2 * 300 + 1);
}

static void codec_runs_only_for_a_target_that_polls(void)
{
	begin("pack", below(2));
	memset(local, 'a', LEN);
	write_and_read_back(LEN);
	write_and_read_back(LEN);
	check(coded_bytes(0) == 2 * LEN && coded_bytes(TARGET) == 2 * LEN);

	nodes[TARGET].stalled = true;
	memset(local, 'b', LEN);
	write_and_read_back(LEN);
	check(coded_bytes(0) == 2 * LEN);

	world_wake();
	world_settle();
	write_and_read_back(LEN);
	check(coded_bytes(0) == 3 * LEN && coded_bytes(TARGET) == 3 * LEN);
}

static void reads_that_do_not_shrink_go_native(void)
{
	size_t native = 0;

	begin("pack", true);
	randomize(LEN);
	memcpy(memory, local, LEN);
	for (size_t i = 0; i < 100; i++) {
		size_t requests = lower->requests;

		check(!run(FI_READ, 64 * KIB, 0));
		native += lower->requests == requests + 1;
	}
	check(native >= 90);
	memset(memory, 0, LEN);
	for (size_t i = 0; i < 130; i++)
		check(!run(FI_READ, 64 * KIB, 0));
	check(coded_bytes(TARGET));
}

/* The initiator makes no call while the key passes to other memory. */
static void lease_ends_with_its_region(void)
{
	begin("none", false);
	for (size_t round = 0; round < 100; round++) {
		uint8_t *next = round % 2 ? memory : other;

		randomize(100);
		write_and_read_back(100);
		check(write_and_read_back(100) == 2);
		nodes[0].stalled = true;
		withdraw();
		expose(next, LEN, FI_REMOTE_READ | FI_REMOTE_WRITE);
		world_wake();
	}
	check(!strays);
}

static void more_keys_than_leases(void)
{
	struct fid_mr *mrs[100];

	begin("none", false);
	for (size_t i = 0; i < COUNT(mrs); i++)
		check(!fi_mr_reg(nodes[TARGET].domain, other + i, 1, FI_REMOTE_WRITE, 0, 100 + i, 0,
				 &mrs[i], NULL));
	for (size_t i = 0; i < 1000; i++) {
		size_t which = below(COUNT(mrs));

		randomize(1);
		check(!run_at(FI_WRITE, (struct fi_rma_iov){ 0, 1, 100 + which }, 0));
		check(other[which] == local[0]);
	}
	for (size_t i = 0; i < COUNT(mrs); i++) {
		world_close_fid(TARGET, &mrs[i]->fid);
		check(run_at(FI_WRITE, (struct fi_rma_iov){ 0, 1, 100 + i }, 0) == FI_EACCES);
	}
	check(lower->writes && !strays);
}

static bool is_blank(void)
{
	return memory[0] == BLANK && !memcmp(memory, memory + 1, LEN - 1);
}

static void refusal_by_the_target_keeps_the_connection(void)
{
	begin("none", true);
	randomize(8);
	for (size_t bit = 0; bit < 64; bit++) {
		struct fi_rma_iov range = at(0, 8);

		range.key ^= 1ULL << bit;
		check(run_at(FI_WRITE, range, 0) == FI_EACCES);
	}
	withdraw();
	expose(memory, LEN, FI_REMOTE_READ);
	check(run(FI_WRITE, 8, 0) == FI_EACCES && is_blank());
	withdraw();
	expose(memory, LEN, FI_REMOTE_WRITE);
	check(run(FI_READ, 8, 0) == FI_EACCES);
	send_word(FI_DELIVERY_COMPLETE);
	check(!strays);
}

/* The write takes several requests, of which only the last is out of bounds. */
static void refusal_by_the_nic_touches_nothing(void)
{
	struct fi_rma_iov stale;

	lower->max_msg_size = 100 * KIB;
	begin("none", true);
	randomize(LEN);
	check(run_at(FI_WRITE, at(1, LEN), 0) == FI_EACCES && is_blank());
	stale = at(0, 8);
	withdraw();
	expose(memory, LEN, FI_REMOTE_READ | FI_REMOTE_WRITE);
	check(run_at(FI_WRITE, stale, 0) == FI_EACCES && is_blank());
	write_and_read_back(LEN);
}

static void target_learns_of_native_writes(void)
{
	struct fid_cntr *cntr;

	begin_with((struct settings){ "none", .offers = PICK(NO_MODES, VERBS_MODES),
				      .caps = PICK(0, FI_RMA_EVENT) });
	check(!fi_cntr_open(nodes[TARGET].domain, &(struct fi_cntr_attr){ 0 }, &cntr, NULL));
	check(!run(FI_READ, 1, 0) && !fi_mr_bind(mr, &cntr->fid, FI_REMOTE_WRITE));
	world_settle();
	check(!run(FI_READ, 1, 0));
	nodes[TARGET].stalled = true;
	randomize(LEN);
	check(!run(FI_WRITE, 8, 0) && !run_at(FI_WRITE, at(8, LEN - 8), FI_REMOTE_CQ_DATA));
	world_wake();
	world_settle();
	check(fi_cntr_read(cntr) == 2 && announcements == 1);
	check(announcement.data == 0xdd && announcement.len == LEN - 8 &&
	      announcement.buf == memory + 8);
	withdraw();
	world_guest.close = NULL;
	check(!fi_close(&cntr->fid));
}

static void rdma_does_not_overtake_packets(void)
{
	struct fi_rma_iov range;
	int summed = PENDING, written, fenced;

	begin("none", true);
	range = at(0, 1);
	nodes[TARGET].stalled = true;
	check(!fi_atomic(nodes[0].ep, "\1", 1, NULL, TARGET, range.addr, range.key, FI_UINT8,
			 FI_SUM, &summed));
	local[0] = 'w';
	post_at(FI_WRITE, range, 0, &written);
	world_settle();
	check(written == PENDING && is_blank());
	world_wake();
	world_settle();
	check(!summed && !written && memory[0] == 'w');

	/* The send completes, but only the target can say that it has been delivered. */
	nodes[TARGET].stalled = true;
	send_word(0);
	post_at(FI_WRITE, range, FI_FENCE | FI_DELIVERY_COMPLETE, &fenced);
	world_settle();
	check(fenced == PENDING);
	world_wake();
	world_settle();
	nodes[TARGET].stalled = true;
	check(!fenced && !run(FI_WRITE, 1, FI_FENCE));
}

static void sparse_region_is_not_pinned(void)
{
	const size_t len = 1024 * MIB;
	void *sparse = mmap(NULL, len, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	check(sparse != MAP_FAILED);
	begin("none", false);
	withdraw();
	expose(sparse, len, FI_REMOTE_READ | FI_REMOTE_WRITE);
	randomize(8);
	write_and_read_back(8);
	write_and_read_back(8);
	check(!lower->writes && lower->pinned < len);
}

static void setting_keeps_rma_in_packets(void)
{
	setenv("FI_OFI_COMP_NATIVE_RMA", "0", 1);
	begin("none", true);
	write_and_read_back(8);
	write_and_read_back(8);
	check(!nodes[TARGET].keyed && !lower->writes);
}

static void write_completes_at_its_level(void)
{
	begin("none", false);
	check(!run(FI_WRITE, 8, 0));
	nodes[TARGET].stalled = true;
	randomize(64 * KIB);
	check(!run(FI_WRITE, 64 * KIB, 0) && !run(FI_WRITE, 64 * KIB, FI_INJECT_COMPLETE));
	for (int i = 0; i < 3; i++) {
		/* What the lease does not cover waits for the target's verdict too. */
		struct fi_rma_iov range = at(i == 2 ? LEN : 0, 8);
		int result;

		nodes[TARGET].stalled = true;
		post_at(FI_WRITE, range,
			(uint64_t[]){ FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE, 0 }[i], &result);
		world_settle();
		check(result == PENDING);
		world_wake();
		world_settle();
		check(result == (i == 2 ? FI_EACCES : 0) && !memcmp(memory, local, 64 * KIB));
	}
}

static void inject_has_the_level_of_its_endpoint(void)
{
	uint64_t count;

	begin("none", false);
	check(!run(FI_WRITE, 8, 0));
	check(!fi_control(&nodes[0].ep->fid, FI_SETOPSFLAG,
			  &(uint64_t){ FI_TRANSMIT | FI_DELIVERY_COMPLETE }));
	count = fi_cntr_read(nodes[0].cntr);
	nodes[TARGET].stalled = true;
	check(!fi_inject_write(nodes[0].ep, "a", 1, TARGET, 0, KEY));
	world_settle();
	check(fi_cntr_read(nodes[0].cntr) == count);
	world_wake();
	world_settle();
	check(fi_cntr_read(nodes[0].cntr) == count + 1);
}

/* The end of the lease is a packet, which would reset a socket that has been closed. */
static void close_delivers_a_completed_write(void)
{
	struct fid_mr *second;
	int result;

	lower->window = 128 * KIB;
	begin("none", false);
	check(!fi_mr_reg(nodes[TARGET].domain, other, 8, FI_REMOTE_WRITE, 0, KEY + 1, 0, &second,
			 NULL));
	check(!run(FI_WRITE, 8, 0) && !run_at(FI_WRITE, (struct fi_rma_iov){ 0, 8, KEY + 1 }, 0));
	randomize(120 * KIB);
	post_at(FI_WRITE, at(0, 120 * KIB), 0, &result);
	world_poll(0);
	check(!result);
	world_close_node(0);
	world_close_fid(TARGET, &second->fid);
	world_settle();
	check(!memcmp(memory, local, 120 * KIB));
}

static void hints_reach_the_provider_below(void)
{
	size_t inlined;

	begin("none", true);
	inlined = lower->inlined;
	check(!lower->hinted);
	send_word(FI_MORE);
	check(lower->hinted == 1);
	if (!over_verbs)
		return;
	check(!run(FI_WRITE, 8, FI_MORE) && !run(FI_READ, 8, FI_MORE));
	check(lower->hinted == 3 && lower->inlined == inlined + 2);
}

static const struct CMUnitTest trials[] = {
	TRIAL_OVER("verbs", raw_access_is_one_request, 1),
	TRIAL_OVER("verbs", stalled_target_is_asked_once, 4),
	TRIAL_OVER("verbs", codec_runs_only_for_a_target_that_polls, 4),
	TRIAL_OVER("verbs", reads_that_do_not_shrink_go_native, 1),
	TRIAL_OVER("verbs", lease_ends_with_its_region, 1),
	TRIAL_OVER("verbs", more_keys_than_leases, 1),
	TRIAL_OVER("verbs", refusal_by_the_target_keeps_the_connection, 1),
	TRIAL_OVER("verbs", refusal_by_the_nic_touches_nothing, 1),
	TRIAL_OVER("verbs", target_learns_of_native_writes, 12),
	TRIAL_OVER("verbs", rdma_does_not_overtake_packets, 1),
	TRIAL_OVER("verbs", sparse_region_is_not_pinned, 1),
	TRIAL_OVER("verbs", setting_keeps_rma_in_packets, 1),
	TRIAL_OVER("tcp", write_completes_at_its_level, 1),
	TRIAL_OVER("tcp", inject_has_the_level_of_its_endpoint, 1),
	TRIAL_OVER("tcp", close_delivers_a_completed_write, 1),
	TRIAL(hints_reach_the_provider_below, 1),
};

TRIALS_MAIN(trials)
