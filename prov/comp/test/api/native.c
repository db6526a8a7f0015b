/* SPDX-License-Identifier: BSD-2-Clause */
/* RMA over a verbs device: targets that make no call, and keys that the NIC checks. */
#include "harness/harness.h"

#include <linux/capability.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEY 5
#define REGION_SIZE (4 * MIB)
/* A whole number of pages, whatever their size. */
#define CHANGING_SIZE (64 * KIB)

enum {
	NO_MODES,
	VERBS_MODES
};

static void offer_modes(struct fi_info *hints)
{
	if (job.arg == VERBS_MODES)
		hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
}

static struct node *open_with(struct node_opts opts)
{
	struct node *node;

	if (!strstr(job.provider, "verbs"))
		skip_case("it needs verbs");
	opts.caps |= FI_MSG | FI_TAGGED | FI_RMA;
	opts.edit_hints = offer_modes;
	node = node_open(&opts);
	CHECK_EQ(!!node->info->domain_attr->mr_mode, job.arg == VERBS_MODES);
	ring_exchange(node, SMALL);
	return node;
}

/* Both call it. Rank 1 registers, and both learn the address and the key. */
static struct fi_rma_iov expose(struct node *node, void *base, size_t len, uint64_t access,
				struct fid_mr **mr)
{
	struct fi_rma_iov region = { job.arg == VERBS_MODES ? (uintptr_t)base : 0, len, 0 };

	if (job.rank == 0) {
		oob_recv(1, &region, sizeof(region));
		return region;
	}
	OK(fi_mr_reg(node->domain, base, len, access, 0, KEY, 0, mr, NULL));
	region.key = fi_mr_key(*mr);
	oob_send(0, &region, sizeof(region));
	return region;
}

static void read_once(struct node *node, struct fi_rma_iov region)
{
	uint8_t *in = buf_new(1);

	post_read(node, in, 1, region.addr, region.key, 0);
	AWAIT(in);
}

/* The shared memory, with its lease taken if it needs one. */
static struct fi_rma_iov expose_shared(struct node *node)
{
	struct fid_mr *mr = NULL;
	struct fi_rma_iov region = expose(node, job.shared, REGION_SIZE, REMOTE_ACCESS, &mr);

	if (mr)
		node_adopt(node, &mr->fid);
	else if (job.arg == NO_MODES)
		read_once(node, region);
	barrier();
	return region;
}

static void write_and_read_back(struct node *node, struct fi_rma_iov region, size_t len,
				uint32_t seed)
{
	uint8_t *out = data_new(len, seed), *in = buf_new(len);

	post_write(node, out, len, region.addr, region.key, FI_DELIVERY_COMPLETE);
	post_read(node, in, len, region.addr, region.key, 0);
	AWAIT(out);
	AWAIT(in);
	VERIFY(in, len, seed);
	VERIFY(job.shared, len, seed);
}

/* A stopped process has no thread that could help. */
static void target_is_stopped(void)
{
	static const size_t lengths[] = { 8, 1000, MEDIUM, LARGE };
	struct node *node = open_with((struct node_opts){ 0 });
	struct fi_rma_iov region = expose_shared(node);
	pid_t target = getpid();

	if (job.rank == 1) {
		oob_send(0, &target, sizeof(target));
		await_notice_stalled(0);
		return;
	}
	oob_recv(1, &target, sizeof(target));
	OK(kill(target, SIGSTOP));
	for (uint32_t i = 0; i < 2 * ARRAY_SIZE(lengths); i++)
		write_and_read_back(node, region, lengths[i / 2], (i % 2 ? NOISE : 0) | i);
	OK(kill(target, SIGCONT));
	notify(1);
}

static uint64_t coded_bytes(struct node *node, bool sent)
{
	struct fi_comp_stats stats = stats_of(node);

	return sent ? stats.tx_plain_bytes - stats.tx_codec_bytes[0]
		    : stats.rx_plain_bytes - stats.rx_codec_bytes[0];
}

/* The target makes its last call while a compressed write is arriving. */
static void target_leaves_during_a_coded_write(void)
{
	struct node *node = open_with((struct node_opts){ 0 });
	struct fi_rma_iov region = expose_shared(node);

	if (job.rank == 1) {
		PROGRESS_UNTIL(coded_bytes(node, false));
		CHECK_LT(coded_bytes(node, false), REGION_SIZE);
		await_notice_stalled(0);
		return;
	}
	for (uint32_t seed = 0; !coded_bytes(node, true); seed++) {
		uint8_t *out = data_new(REGION_SIZE, seed);

		post_write(node, out, REGION_SIZE, region.addr, region.key, 0);
		AWAIT(out);
		VERIFY(job.shared, REGION_SIZE, seed);
	}
	notify(1);
}

/* A connection that the NIC has broken raises an alarm at each end. */
static void expect_service(struct node *node, bool broke)
{
	barrier();
	if (job.rank == 0)
		AWAIT(start_send(node, 1, SMALL, 1, 1));
	else
		finish_recv(start_recv(node, SMALL, 1), SMALL, 1);
	if (broke)
		AWAIT_ERR(NULL, FI_ECONNRESET);
}

static void expect_refusal(struct node *node, struct fi_rma_iov at, bool breaks)
{
	if (job.rank == 0) {
		uint8_t *out = data_new(at.len, NOISE);

		post_write(node, out, at.len, at.addr, at.key, 0);
		AWAIT_ERR(out, FI_EACCES);
	}
	expect_service(node, breaks);
}

/* verbs' cache would give a key that covers the larger region, allows writes and outlives both. */
static void key_opens_only_its_own_region(void)
{
	struct node *node = open_with((struct node_opts){ 0 });
	bool keyed = job.arg == VERBS_MODES;
	struct fid_mr *mr = NULL, *larger = NULL;
	struct fi_rma_iov region;

	wipe(job.shared, REGION_SIZE);
	OK(fi_mr_reg(node->domain, job.shared, REGION_SIZE, REMOTE_ACCESS, 0, KEY + 1, 0, &larger,
		     NULL));
	node_adopt(node, &larger->fid);
	region = expose(node, job.shared + KIB, MEDIUM, REMOTE_ACCESS, &mr);
	if (job.rank == 0)
		read_once(node, region);
	expect_refusal(node, (struct fi_rma_iov){ region.addr, SMALL, region.key + 1000 }, false);
	expect_refusal(node, (struct fi_rma_iov){ region.addr + 1, MEDIUM, region.key }, keyed);
	if (mr)
		OK(fi_close(&mr->fid));
	barrier();
	expect_refusal(node, region, keyed);

	region = expose(node, job.shared + KIB, MEDIUM, FI_REMOTE_READ, &mr);
	if (mr)
		node_adopt(node, &mr->fid);
	else
		read_once(node, region);
	expect_refusal(node, region, false);
	CHECK(untouched(job.shared, REGION_SIZE));
}

static uint8_t *map_at(void *address, size_t len)
{
	uint8_t *pages = mmap(address, len, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	CHECK(pages != MAP_FAILED);
	return pages;
}

static void key_passes_to_fresh_memory(void)
{
	struct node *node = open_with((struct node_opts){ 0 });
	uint8_t *in = buf_new(MEDIUM), *page = NULL;

	for (uint32_t round = 0; round < 20; round++) {
		struct fid_mr *mr = NULL;
		struct fi_rma_iov region;

		page = map_at(page, MEDIUM);
		fill(page, MEDIUM, round, 0);
		region = expose(node, page, MEDIUM, REMOTE_ACCESS, &mr);
		for (int i = 0; i < 2 && !mr; i++) {
			post_read(node, in, MEDIUM, region.addr, region.key, 0);
			AWAIT(in);
			VERIFY(in, MEDIUM, round);
		}
		barrier();
		if (mr)
			OK(fi_close(&mr->fid));
	}
}

enum change {
	MAP_OVER,
	DISCARD,
	MOVE_AWAY
};

static void change_pages(uint8_t *pages, size_t len, enum change change)
{
	if (change == MOVE_AWAY)
		CHECK(mremap(pages, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, map_at(NULL, len)) !=
		      MAP_FAILED);
	if (change == DISCARD)
		OK(madvise(pages, len, MADV_DONTNEED));
	else
		map_at(pages, len);
}

/* Both call it. The second read finishes while the target makes no call. */
static void take_native_lease(struct node *node, struct fi_rma_iov region)
{
	if (job.rank == 0)
		read_once(node, region);
	barrier();
	if (job.rank == 1) {
		notify(0);
		await_notice_stalled(0);
		return;
	}
	await_notice(1);
	read_once(node, region);
	notify(1);
}

/* A region that shared the pages has been closed before, which must not end the monitoring. */
static void follow_change(uint8_t *pages, enum change change)
{
	const size_t len = CHANGING_SIZE;
	struct node *node = open_with((struct node_opts){ 0 });
	uint8_t *in = buf_new(len), *out = data_new(len, NOISE | 2);
	struct fid_mr *mr = NULL, *sharer = NULL;
	struct fi_rma_iov region = expose(node, pages, len, REMOTE_ACCESS, &mr);

	if (mr) {
		node_adopt(node, &mr->fid);
		OK(fi_mr_reg(node->domain, pages, len, REMOTE_ACCESS, 0, KEY + 1, 0, &sharer,
			     NULL));
	}
	barrier();
	take_native_lease(node, (struct fi_rma_iov){ 0, len, KEY + 1 });
	take_native_lease(node, region);
	if (mr) {
		OK(fi_close(&sharer->fid));
		change_pages(pages, len, change);
		fill(pages, len, NOISE | 1, 0);
	}
	barrier();
	if (!mr) {
		post_read(node, in, len, region.addr, region.key, 0);
		AWAIT(in);
		VERIFY(in, len, NOISE | 1);
		post_write(node, out, len, region.addr, region.key, FI_DELIVERY_COMPLETE);
		AWAIT(out);
	}
	barrier();
	if (mr)
		VERIFY(pages, len, NOISE | 2);
}

static void region_follows_a_new_mapping(void)
{
	follow_change(map_at(NULL, CHANGING_SIZE), MAP_OVER);
}

static void region_follows_discarded_pages(void)
{
	follow_change(map_at(NULL, CHANGING_SIZE), DISCARD);
}

static void region_stays_when_its_pages_move(void)
{
	follow_change(map_at(NULL, CHANGING_SIZE), MOVE_AWAY);
}

/* free() gives the pages back while it holds malloc's lock. */
static void memory_is_freed_before_its_region(void)
{
	struct node *node = open_with((struct node_opts){ 0 });
	struct fid_mr *mr = NULL;
	uint8_t *block;

	mallopt(M_MMAP_THRESHOLD, 2 * REGION_SIZE);
	block = calloc(1, REGION_SIZE);
	take_native_lease(node, expose(node, block, REGION_SIZE, REMOTE_ACCESS, &mr));
	free(block);
	malloc_trim(0);
	if (mr)
		OK(fi_close(&mr->fid));
	ring_exchange(node, MEDIUM);
}

/* They are a mapping of the executable's file, which userfaultfd does not monitor. */
static void region_follows_static_pages(void)
{
	static uint8_t data[2 * CHANGING_SIZE] = { 1 };

	follow_change(data + -(uintptr_t)data % CHANGING_SIZE, MAP_OVER);
}

/* The holder's receive queue is full, so the end of its lease waits behind the target's sends. */
static void stale_lease_loses_no_write(void)
{
	const size_t len = CHANGING_SIZE, flood = 400;
	struct node *node = open_with((struct node_opts){ 0 });
	uint8_t *pages = map_at(NULL, len), *out = data_new(SMALL, 2);
	struct fid_mr *mr = NULL;
	struct fi_rma_iov region = expose(node, pages, len, REMOTE_ACCESS, &mr);

	take_native_lease(node, region);
	if (mr) {
		node_adopt(node, &mr->fid);
		await_notice(0);
		for (size_t i = 0; i < flood; i++)
			post_send(node, out, SMALL, 1, 0);
		change_pages(pages, len, MAP_OVER);
		notify(0);
		for (size_t i = 0; i < flood; i++)
			await_any(out);
	} else {
		notify(1);
		await_notice_stalled(1);
		post_write(node, out, SMALL, region.addr, region.key, FI_DELIVERY_COMPLETE);
		AWAIT_ERR(out, FI_EACCES);
	}
	expect_service(node, true);
}

static struct fid_cntr *remote_accesses;

static void bind_counter(struct node *node)
{
	OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ 0 }, &remote_accesses, NULL));
	OK(fi_ep_bind(node->ep, &remote_accesses->fid, REMOTE_ACCESS));
	node_adopt(node, &remote_accesses->fid);
}

static void target_gets_data_and_counts(void)
{
	const uint64_t data = 0xa1b2c3d4e5f60718;
	struct node *node = open_with(
		(struct node_opts){ .caps = FI_RMA_EVENT, .before_enable = bind_counter });
	struct fi_rma_iov region = expose_shared(node);
	uint64_t expected = 3 + (job.arg == NO_MODES);
	uint8_t *out = data_new(SMALL, 2);

	if (job.rank == 1) {
		await_notice_stalled(0);
		CHECK_EQ(AWAIT(NULL).data, data);
		VERIFY(job.shared, SMALL, 2);
		PROGRESS_UNTIL(fi_cntr_read(remote_accesses) >= expected);
		CHECK_EQ(fi_cntr_read(remote_accesses), expected);
		return;
	}
	write_and_read_back(node, region, MEDIUM, NOISE);
	POST(fi_writedata(node->ep, out, SMALL, NULL, data, node->other, region.addr, region.key,
			  out));
	AWAIT(out);
	notify(1);
}

/* Root is exempt from the limit until it gives up CAP_IPC_LOCK. */
static void limit_locked_memory(size_t bytes)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }));
	OK(syscall(SYS_capset, &header, none));
}

static void low_limit_is_named(void)
{
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fi_info *info;
	FILE *said = tmpfile();
	int saved = dup(STDERR_FILENO), ret;
	char text[4096] = "";

	OK(get_info(NULL, &info));
	OK(fi_fabric(info->fabric_attr, &fabric, NULL));
	limit_locked_memory(64 * KIB);
	CHECK(said && dup2(fileno(said), STDERR_FILENO) >= 0);
	ret = fi_domain(fabric, info, &domain, NULL);
	dup2(saved, STDERR_FILENO);
	CHECK_EQ(ret, -FI_ENOMEM);
	CHECK(pread(fileno(said), text, sizeof(text) - 1, 0) > 0);
	CHECK(strstr(text, "RLIMIT_MEMLOCK is 64 KiB"));
	OK(fi_close(&fabric->fid));
	fi_freeinfo(info);
}

/* comp's own buffers fit in the usual limit, and the region does not. */
static void region_past_the_limit_still_works(void)
{
	struct node *node;

	limit_locked_memory(8 * MIB);
	node = open_with((struct node_opts){ 0 });
	struct fi_rma_iov region = expose_shared(node);

	if (job.rank == 0)
		write_and_read_back(node, region, LARGE, NOISE);
	barrier();
	CHECK(job.rank == 0 || stats_of(node).rx_plain_bytes >= LARGE);
}

#define BOTH_MODES(function, ...) \
	CASE_ARG(function, NO_MODES, __VA_ARGS__), CASE_ARG(function, VERBS_MODES, __VA_ARGS__)

static const struct test_case cases[] = {
	BOTH_MODES(target_is_stopped, .codec = "auto"),
	CASE_ARG(target_is_stopped, VERBS_MODES, .connected = true),
	CASE_ARG(target_leaves_during_a_coded_write, VERBS_MODES),
	BOTH_MODES(key_opens_only_its_own_region, .codec = "none"),
	BOTH_MODES(key_passes_to_fresh_memory, .codec = "none"),
	AUTO(region_follows_a_new_mapping),
	AUTO(region_follows_discarded_pages),
	AUTO(region_stays_when_its_pages_move),
	AUTO(region_follows_static_pages),
	AUTO(stale_lease_loses_no_write),
	AUTO(memory_is_freed_before_its_region),
	BOTH_MODES(target_gets_data_and_counts, .codec = "none"),
	CASE(low_limit_is_named, .ranks = 1),
	CASE_ARG(region_past_the_limit_still_works, VERBS_MODES, .codec = "none"),
};

TEST_MAIN(cases)
