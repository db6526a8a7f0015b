/* SPDX-License-Identifier: BSD-2-Clause */
/* A few comp endpoints over the faulty provider, in one process, on a clock of the test's own. */
#include "world.h"

#include <dlfcn.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000ULL
#define WATCHDOG_SECONDS 60
/* Enough that a completion which is delayed by chance has had its turn. */
#define QUIET_ROUNDS 64
/* Longer than comp goes without looking for connection requests. */
#define QUIET_ROUND_NS 600000
#define GUARD 16
#define GUARD_BYTE 0x3c
#define STRETCH (300 * 1024)

struct faulty *lower;
struct fi_provider *lower_provider;
faulty_sever_fn *lower_sever;
bool over_verbs;
struct guest world_guest;
struct node nodes[NODES];
void (*world_listener)(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source);

static uint64_t random_state, now_ns;
static bool closing;
static struct settings fixed;
static uint32_t payloads[3 * PAYLOAD_MAX / sizeof(uint32_t)];

/* These two replace the C library's, so that a seed repeats exactly and timeouts cost nothing. */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
	if (clock != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock, now);
	now_ns += 1000;
	*now = (struct timespec){ (time_t)(now_ns / NS_PER_SECOND),
				  (long)(now_ns % NS_PER_SECOND) };
	return 0;
}

__attribute__((visibility("default"))) int getentropy(void *buf, size_t len)
{
	for (size_t i = 0; i < len; i++)
		((uint8_t *)buf)[i] = below(256);
	return 0;
}

static void poll_all(void)
{
	for (size_t i = 0; i < NODES; i++)
		world_poll(i);
	if (world_guest.poll)
		world_guest.poll();
}

static void run_others(void)
{
	now_ns += QUIET_ROUND_NS;
	poll_all();
}

/* And these two are how comp waits. */
__attribute__((visibility("default"))) int
ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
	check(closing);
	run_others();
	return poll(fds, count, 0);
}

__attribute__((visibility("default"))) int sched_yield(void)
{
	if (closing)
		run_others();
	return 0;
}

#ifdef __SANITIZE_ADDRESS__
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
size_t __sanitizer_get_current_allocated_bytes(void);

size_t world_heap(void)
{
	return __sanitizer_get_current_allocated_bytes() - lower->heap;
}
#else
size_t world_heap(void)
{
	struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd - lower->heap;
}
#endif

struct sockaddr_in world_address(size_t port, size_t host)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK + host) };
}

struct fi_rma_iov world_range(size_t node, struct fid_mr *mr, const void *base, size_t offset,
			      size_t len)
{
	return (struct fi_rma_iov){ (nodes[node].keyed ? (uintptr_t)base : 0) + offset, len,
				    fi_mr_key(mr) };
}

size_t below(size_t limit)
{
	return random_next(&random_state) % limit;
}

void world_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
	abort();
}

/* Stretches of zeros and of a noisy ramp, and twice as much that no codec can shrink. */
static void make_payloads(void)
{
	uint64_t state = 0;

	for (size_t i = 0; i < sizeof(payloads) / sizeof(payloads[0]); i++) {
		uint32_t noise = random_next(&state);
		size_t kind = i * sizeof(payloads[0]) / STRETCH % 6;

		payloads[i] = kind == 0 ? 0 : kind <= 2 ? i / 4 * 3 + noise % 2 : noise;
	}
}

const uint8_t *some_payload(void)
{
	return (const uint8_t *)payloads + below(sizeof(payloads) - PAYLOAD_MAX);
}

void world_load(const char *lower_name)
{
	void *plugin = dlopen(BUILD_DIR "/prov/comp/test/faults/.libs/libfaulty-fi.so", RTLD_NOW);
	struct fi_provider *(*initialize)(void);
	char filter[FI_NAME_MAX];

	check(plugin);
	lower = dlsym(plugin, "faulty");
	lower_sever = (faulty_sever_fn *)dlsym(plugin, "faulty_sever");
	initialize = (struct fi_provider * (*)(void)) dlsym(plugin, "fi_prov_ini");
	check(lower && lower_sever && initialize);
	setenv("FI_PROVIDER_PATH",
	       BUILD_DIR "/prov/comp/.libs:" BUILD_DIR "/prov/comp/test/faults/.libs", 1);
	snprintf(filter, sizeof(filter), "comp;%s", lower_name);
	setenv("FI_PROVIDER", filter, 1);
	setenv("FI_OFI_COMP_SHM", "0", 1);
	setenv("FAULTY_NAME", lower_name, 1);
	lower_provider = initialize();
	over_verbs = !strcmp(lower_name, "verbs");
	make_payloads();
}

void world_reset(size_t seed)
{
	random_state = seed;
	now_ns = NS_PER_SECOND;
	*lower = (struct faulty){
		.random = ~seed, .window = SIZE_MAX, .max_msg_size = SIZE_MAX, .queue_size = 2048
	};
}

void world_disturb(void)
{
	lower->window = PICK(3000, 64 * KIB, MIB, SIZE_MAX);
	lower->max_msg_size = PICK(100 * KIB, SIZE_MAX);
	lower->queue_size = PICK(2, 2048);
	lower->refuse = PICK(0, 20, 300);
	lower->delay = PICK(0, 100, 500);
}

static void try_seeds(const struct trial *trial, volatile size_t *seed, size_t count)
{
	world_load(trial->lower_name);
	for (size_t end = *seed + count; *seed < end; ++*seed) {
		alarm(WATCHDOG_SECONDS);
		world_reset(*seed);
		trial->body();
		world_close();
		check(!lower->objects);
	}
}

static size_t setting(const char *name, size_t fallback)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 0) : fallback;
}

/* In a child, so that the seed is known even if a sanitizer or the watchdog ends the run. */
bool world_try(const struct trial *trial)
{
	size_t *seed = mmap(NULL, sizeof(*seed), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			    -1, 0);
	size_t first = setting("COMP_TEST_SEED", 1);
	size_t count = trial->seeds > 1 ? setting("COMP_TEST_SEEDS", trial->seeds) : 1;
	int status;
	pid_t child;

	check(seed != MAP_FAILED);
	*seed = first;
	fflush(NULL);
	child = fork();
	if (!child) {
		signal(SIGSEGV, SIG_DFL);
		try_seeds(trial, seed, count);
		exit(0);
	}
	check(child > 0 && waitpid(child, &status, 0) == child);
	if (status && *seed < first + count)
		fprintf(stderr, "repeat with COMP_TEST_SEED=%zu COMP_TEST_SEEDS=1\n", *seed);
	else if (status)
		fprintf(stderr, "failed at exit, after seeds %zu to %zu\n", first, *seed - 1);
	munmap(seed, sizeof(*seed));
	return !status;
}

static void pick_setting(const char *name, const char *given, const char *const *choices,
			 size_t count)
{
	setenv(name, given ? given : choices[below(count)], 1);
}

static void open_node(size_t index)
{
	static const char *const codecs[] = { "auto", "auto", "none",	"pack",
					      "lz4",  "zstd", "strong", "842" };
	static const char *const chunks[] = { "auto", "256k", "64k", "5001" };
	static const char *const memories[] = { "4M", "32M" };
	static const char *const speeds[] = { "auto", "1G" };
	static const char *const checksums[] = { "0", "0", "0", "1" };
	struct fi_info *hints = fi_allocinfo(), *info;
	struct sockaddr_in name = world_address(PORT_OF(index), 0);
	struct node *node = &nodes[index];

	pick_setting("FI_OFI_COMP_CODEC", fixed.codec, codecs, COUNT(codecs));
	pick_setting("FI_OFI_COMP_CHUNK_SIZE", fixed.chunk_size, chunks, COUNT(chunks));
	pick_setting("FI_OFI_COMP_MAX_MEMORY", fixed.max_memory, memories, COUNT(memories));
	pick_setting("FI_OFI_COMP_LINK_SPEED", NULL, speeds, COUNT(speeds));
	pick_setting("FI_OFI_COMP_CHECKSUM", fixed.checksum, checksums, COUNT(checksums));
	check(hints);
	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE |
		      FI_MULTI_RECV | FI_FENCE | fixed.caps;
	if (fixed.offers == ANY_MODES ? below(2) : fixed.offers == VERBS_MODES)
		hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	if (fixed.hmem) {
		hints->caps |= FI_HMEM;
		hints->domain_attr->mr_mode |= FI_MR_HMEM;
	}
	hints->ep_attr->type = FI_EP_RDM;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->src_addr = &name;
	hints->src_addrlen = sizeof(name);
	check(!fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	hints->src_addr = NULL;
	node->keyed = info->domain_attr->mr_mode & FI_MR_PROV_KEY;
	check(!fi_fabric(info->fabric_attr, &node->fabric, NULL));
	check(!fi_domain(node->fabric, info, &node->domain, NULL));
	check(!fi_av_open(node->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &node->av,
			  NULL));
	check(!fi_cq_open(node->domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED },
			  &node->cq, NULL));
	check(!fi_cntr_open(node->domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_NONE },
			    &node->cntr, NULL));
	check(fixed.open_endpoint ? fixed.open_endpoint(node, info)
				  : !fi_endpoint(node->domain, info, &node->ep, NULL));
	check(!fi_ep_bind(node->ep, &node->av->fid, 0));
	check(!fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	check(!fi_ep_bind(node->ep, &node->cntr->fid, FI_SEND | FI_READ | FI_WRITE));
	if (fixed.before_enable)
		fixed.before_enable(index);
	check(!fi_enable(node->ep));
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

static void introduce(size_t index)
{
	for (size_t i = 0; i < NODES; i++) {
		struct sockaddr_in name = world_address(PORT_OF(i), 0);

		check(fi_av_insert(nodes[index].av, &name, 1, NULL, 0, NULL) == 1);
	}
}

void world_open(struct settings settings)
{
	fixed = settings;
	for (size_t i = 0; i < (settings.alone ? 1 : NODES); i++)
		world_revive(i);
}

void world_close_fid(size_t node, struct fid *fid)
{
	bool stalled = nodes[node].stalled;

	closing = nodes[node].stalled = true;
	check(!fi_close(fid));
	closing = false;
	nodes[node].stalled = stalled;
}

void world_close_node(size_t index)
{
	struct node *node = &nodes[index];

	if (!node->ep)
		return;
	world_close_fid(index, &node->ep->fid);
	check(!fi_close(&node->cntr->fid));
	check(!fi_close(&node->cq->fid));
	check(!fi_close(&node->av->fid));
	check(!fi_close(&node->domain->fid));
	check(!fi_close(&node->fabric->fid));
	*node = (struct node){ 0 };
}

void world_close(void)
{
	if (world_guest.close)
		world_guest.close();
	world_guest = (struct guest){ 0 };
	world_wake();
	for (size_t i = 0; i < NODES; i++)
		world_close_node(i);
}

void world_kill(size_t node)
{
	lower_sever(PORT_OF(node));
	world_close_node(node);
}

void world_revive(size_t node)
{
	open_node(node);
	introduce(node);
}

void world_poll(size_t node)
{
	while (nodes[node].ep && !nodes[node].stalled) {
		struct fi_cq_err_entry entry = { 0 };
		fi_addr_t source = FI_ADDR_NOTAVAIL;
		ssize_t ret = fi_cq_readfrom(nodes[node].cq, &entry, 1, &source);

		if (ret == -FI_EAGAIN)
			return;
		if (ret == -FI_EAVAIL)
			ret = fi_cq_readerr(nodes[node].cq, &entry, 0);
		check(ret == 1);
		world_listener(node, &entry, source);
	}
}

void world_wake(void)
{
	for (size_t i = 0; i < NODES; i++)
		nodes[i].stalled = false;
}

void world_settle(void)
{
	for (size_t quiet = 0; quiet < QUIET_ROUNDS;) {
		size_t moves = lower->moves;

		poll_all();
		quiet = moves == lower->moves ? quiet + 1 : 0;
		now_ns += quiet % 2 ? QUIET_ROUND_NS : 0;
	}
}

void world_skip(size_t seconds)
{
	now_ns += seconds * NS_PER_SECOND;
}

void world_wait(size_t seconds)
{
	world_skip(seconds);
	world_settle();
}

void buffer_init(struct buffer *buffer, const void *bytes, size_t len, size_t max_count)
{
	buffer->len = len;
	buffer->count = below(2) ? 1 : 1 + below(max_count);
	for (size_t i = 0, at = 0; i < buffer->count; i++) {
		size_t left = len - at, part = i + 1 == buffer->count ? left : below(left + 1);
		char *base = malloc(GUARD + part + GUARD);

		check(base);
		memset(base, GUARD_BYTE, GUARD);
		base += GUARD;
		memset(base + part, GUARD_BYTE, GUARD);
		if (bytes)
			memcpy(base, (const char *)bytes + at, part);
		else
			memset(base, BLANK, part);
		buffer->iov[i] = (struct iovec){ base, part };
		at += part;
	}
}

static bool is_all(const uint8_t *bytes, uint8_t value, size_t len)
{
	return !len || (*bytes == value && !memcmp(bytes, bytes + 1, len - 1));
}

bool buffer_holds(const struct buffer *buffer, const void *bytes, size_t len)
{
	for (size_t i = 0, at = 0; i < buffer->count; i++) {
		const uint8_t *base = buffer->iov[i].iov_base;
		size_t part = MIN(buffer->iov[i].iov_len, len - at);

		if (memcmp(base, (const char *)bytes + at, part) != 0 ||
		    !is_all(base + part, BLANK, buffer->iov[i].iov_len - part))
			return false;
		at += part;
	}
	return true;
}

void buffer_free(struct buffer *buffer)
{
	for (size_t i = 0; i < buffer->count; i++) {
		uint8_t *base = buffer->iov[i].iov_base;

		check(is_all(base - GUARD, GUARD_BYTE, GUARD));
		check(is_all(base + buffer->iov[i].iov_len, GUARD_BYTE, GUARD));
		/* A late read then gives wrong bytes, also where no sanitizer watches. */
		explicit_bzero(base, buffer->iov[i].iov_len);
		free(base - GUARD);
	}
	buffer->count = 0;
}
