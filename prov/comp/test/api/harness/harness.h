/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs test cases as jobs of freshly forked ranks and reports them through cmocka.
 *
 *	PROGRAM [PATTERN]	runs the cases whose names match; * and ? are wildcards
 *	COMP_TEST_PROVIDER	becomes FI_PROVIDER (default "comp;tcp")
 *	COMP_TEST_ADDR		the local address to bind (default 127.0.0.1)
 *	COMP_TEST_SHM		if 1, ranks talk through shared memory and not over the link
 *	COMP_TEST_SLOWDOWN	multiplies every time limit, for emulators (default 1)
 *
 * Every rank runs the case's function. When it returns, the ranks meet, and the harness fails the
 * case if a completion was left uncollected or a guard byte changed. Then it frees everything.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_comp.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define MAX_RANKS 4
#define SHARED_SIZE (8 * MIB)
#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define ALL_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)

/* Lengths that travel eagerly, in one packet and in many chunks, under the default settings. */
#define SMALL ((size_t)100)
#define MEDIUM ((size_t)20001)
#define LARGE (MIB + 4099)
/* More than a receiver buffers, so that a send stays open until its receive is posted. */
#define UNBUFFERED (17 * MIB)

/* Cases and ranks: job.c */

struct test_case {
	const char *name;
	void (*run)(void);
	uint64_t arg;
	/* FI_OFI_COMP_CODEC. The default is pack, so that the compressed path runs on loopback. */
	const char *codec;
	/* The default is 2. */
	int ranks;
	/* The watchdog's limit. The default is 20. */
	int seconds;
	/* node_open() joins the two ranks with FI_EP_MSG endpoints. */
	bool connected;
	/* As if COMP_TEST_SHM were 1. */
	bool shm;
	/* A mask of the ranks that must die of SIGKILL. */
	unsigned int killed;
};

#define CASE(function, ...) \
	{ \
		.name = #function, .run = (function), __VA_ARGS__ \
	}
#define CASE_ARG(function, value, ...) \
	{ \
		.name = #function "/" #value, .run = (function), .arg = (value), __VA_ARGS__ \
	}
/* Under the default settings. */
#define AUTO(function, ...) CASE(function, .codec = "auto", __VA_ARGS__)
#define AUTO_ARG(function, value, ...) \
	{ \
		.name = #function "/" #value, .run = (function), .arg = (value), .codec = "auto", \
		__VA_ARGS__ \
	}

struct job {
	const struct test_case *test;
	const char *provider;
	const char *addr;
	bool shm;
	int slowdown;
	int rank;
	int size;
	/* The next rank round the ring: the other one, in a job of two. */
	int other;
	uint64_t arg;
	/* SHARED_SIZE bytes that all ranks map, to see what is in place at a given moment. */
	uint8_t *shared;
};

extern struct job job;

/* Returns main()'s exit status. */
int run_cases(int argc, char **argv, const struct test_case *cases, size_t count);

#define TEST_MAIN(cases) \
	int main(int argc, char **argv) \
	{ \
		return run_cases(argc, argv, cases, ARRAY_SIZE(cases)); \
	}

/* Sets FI_OFI_COMP_<name>. Call it before the rank's first libfabric call. */
void setting(const char *name, const char *value);

/* Signals between ranks, outside the fabric. They drive progress while they wait. */
void oob_send(int rank, const void *buf, size_t len);
void oob_recv(int rank, void *buf, size_t len);
void notify(int rank);
void await_notice(int rank);
bool notice_pending(int rank);
/* Does not wait for ranks that have exited. */
void barrier(void);
/* Makes no libfabric call while it waits. */
void await_notice_stalled(int rank);

double now(void);
double cpu_seconds(void);

/* Checks: job.c. Failures and the watchdog report the last check that the case reached. */

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void skip_case(const char *reason);
void mark(const char *file, int line);
void check_equal(int64_t got, int64_t want, const char *what);
void check_less(double small, double large, const char *what);

#ifdef HARNESS_INTERNAL
#define MARK() ((void)0)
#else
#define MARK() mark(__FILE__, __LINE__)
#endif

#define CHECK(condition) (MARK(), (condition) ? (void)0 : die("%s is false", #condition))
#define CHECK_EQ(got, want) (MARK(), check_equal((int64_t)(got), (int64_t)(want), #got))
#define CHECK_LT(small, large) (MARK(), check_less(small, large, #small " < " #large))
#define OK(call) CHECK_EQ(call, 0)

/* Posts an operation, with progress for as long as the provider answers -FI_EAGAIN. */
#define POST(call) \
	do { \
		ssize_t posted; \
		MARK(); \
		while ((posted = (call)) == -FI_EAGAIN) \
			progress(); \
		check_equal(posted, 0, #call); \
	} while (0)

#define PROGRESS_UNTIL(condition) \
	for (MARK(); !(condition);) \
	progress()

/* Endpoints: node.c */

struct node;

/* Zero gives the default of each. */
struct node_opts {
	/* The default is FI_MSG | FI_TAGGED. */
	uint64_t caps;
	enum fi_threading threading;
	enum fi_progress progress;
	enum fi_av_type av_type;
	/* The default format is FI_CQ_FORMAT_TAGGED. */
	struct fi_cq_attr cq_attr;
	/* Added to FI_TRANSMIT | FI_RECV. */
	uint64_t cq_bind_flags;
	/* The case reads the CQ itself, so progress() takes nothing from it. */
	bool own_cq;
	/* The case fills in peer[] itself, with node_insert(). */
	bool no_insert;
	/* Use this node's fabric and domain, and perhaps its CQ and AV too. */
	struct node *parent;
	bool share_cq;
	bool share_av;
	void (*edit_hints)(struct fi_info *hints);
	void (*before_enable)(struct node *node);
};

/* An endpoint and what it is bound to. One CQ serves both directions. */
struct node {
	struct node_opts opts;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	/* Only when connected; rank 0 listens. */
	struct fid_eq *eq;
	struct fid_pep *pep;
	char name[MAX_RANKS][FI_NAME_MAX];
	fi_addr_t peer[MAX_RANKS];
	/* peer[job.other] */
	fi_addr_t other;
};

struct completion {
	void *context;
	uint64_t flags;
	size_t len;
	void *buf;
	uint64_t data;
	uint64_t tag;
	size_t olen;
	int err;
	fi_addr_t src;
	/* Its place among all the completions that the rank has read. */
	size_t order;
};

/* Every rank calls it together. NULL gives the defaults. */
struct node *node_open(const struct node_opts *opts);
#define NODE(...) (MARK(), node_open(&(struct node_opts){ __VA_ARGS__ }))
void node_insert(struct node *node, int rank);
/* Optional: the harness closes what is left. */
void node_close(struct node *node);
/* Closes an object of the case's own at the end, after the endpoint and before the domain. */
void node_adopt(struct node *node, struct fid *fid);

/* The hints that node_open() starts from, and fi_getinfo() on the job's address. */
struct fi_info *hints_new(uint64_t caps);
int get_info(const struct fi_info *hints, struct fi_info **info);
uint32_t api_version(void);

/* Skips the case if the provider is not comp. */
struct fi_comp_ops *comp_ops(struct node *node);
struct fi_comp_stats stats_of(struct node *node);
unsigned int codec_number(struct node *node, const char *name);

/* Connection steps: connect.c */

struct cm_event {
	uint32_t type;
	int err;
	fid_t fid;
	struct fi_info *info;
	/* The connection data, or an error's data. */
	size_t len;
	uint8_t data[1024];
};

/* Opens the fabric and the EQ. Rank 0 listens, and rank 1 learns where, in name[0]. */
struct node *node_listen(const struct node_opts *opts);
/* Opens the domain, CQ and endpoint, for a connection request's info or else the node's own. */
void node_endpoint(struct node *node, struct fi_info *request);
struct cm_event await_cm(struct node *node);

/* Completions: completion.c. They are collected from every CQ and looked up by context. */

void progress(void);
void progress_for(double seconds);
bool completed(const void *context);
/* Takes the oldest completion with this context, which must have this error (0 for success). */
struct completion await_status(const void *context, int err);
/* The same, whatever its status. */
struct completion await_any(const void *context);
/* Takes successes with this context until a moment passes with none, and returns their number. */
size_t settle(const void *context);
#define AWAIT(context) (MARK(), await_status(context, 0))
#define AWAIT_ERR(context, err) (MARK(), await_status(context, err))

/* Buffers and data: data.c */

/* A seed is a number below 1 << 24, plus one of these. Alone, it gives data every codec shrinks. */
#define NOISE (1U << 24)
/* Stretches of compressible data and of noise. */
#define MIXED (2U << 24)

/* Filled with, and fenced by, guard bytes. The harness frees it. */
uint8_t *buf_new(size_t len);
uint8_t *data_new(size_t len, uint32_t seed);
void wipe(void *buf, size_t len);
bool untouched(const void *buf, size_t len);
/* Each byte depends on the seed and on its offset in the stream. */
void fill(void *buf, size_t len, uint32_t seed, uint64_t offset);
void verify(const void *buf, size_t len, uint32_t seed, uint64_t offset);
#define VERIFY(buf, len, seed) (MARK(), verify(buf, len, seed, 0))

/* A buffer in separate pieces. The layouts cut at different places, and some leave empty pieces. */
#define LAYOUTS 4

struct pieces {
	struct iovec iov[4];
	size_t count;
};

struct pieces pieces_new(size_t len, int layout);
void pieces_fill(const struct pieces *pieces, uint32_t seed);
/* Checks the first len bytes, and that the rest are untouched. */
void pieces_verify(const struct pieces *pieces, size_t len, uint32_t seed);

/* Common steps: transfer.c. A transfer's context is its buffer. */

uint8_t *start_send(struct node *node, int rank, size_t len, uint64_t tag, uint32_t seed);
uint8_t *start_recv(struct node *node, size_t len, uint64_t tag);
/* Waits for the receive, and checks its length and bytes. */
struct completion finish_recv(uint8_t *buf, size_t len, uint32_t seed);
/* Each rank sends len bytes to the next and checks what it gets, which shows that all is well. */
void ring_exchange(struct node *node, size_t len);
/* fi_tsendmsg() of a buffer of the caller's. */
void post_send(struct node *node, void *buf, size_t len, uint64_t tag, uint64_t flags);
/* Returns on rank 1 once all that rank 0 sent before has been announced there. Both call it. */
void flush_to_receiver(struct node *node);
/* fi_trecvmsg() with no buffer. */
void post_probe(struct node *node, uint64_t tag, uint64_t flags, struct fi_context *context);
/* Peeks until a message with this tag is there. */
struct completion await_arrival(struct node *node, uint64_t tag, uint64_t flags,
				struct fi_context *context);

/* Returns a buffer that stays registered until the node closes. */
uint8_t *region_new(struct node *node, size_t len, uint64_t access, uint64_t key);
/* fi_writemsg() or fi_readmsg() on the other rank's region. */
void post_write(struct node *node, void *buf, size_t len, uint64_t offset, uint64_t key,
		uint64_t flags);
void post_read(struct node *node, void *buf, size_t len, uint64_t offset, uint64_t key,
	       uint64_t flags);

/* Many peers in few processes: crowd.c */

/* An endpoint that the other ranks know nothing of. It has its own name, and no peer. */
struct node *node_alone(const struct node_opts *opts);
fi_addr_t address_of(struct node *node, const void *name);
/* Skips the case unless the process may open this many. */
void need_descriptors(size_t count);

/* Endpoints of rank 1, each of which has exchanged a message with rank 0's hub. */
struct crowd {
	size_t count;
	struct node **members; /* on rank 1; peer[0] and other are the hub */
	fi_addr_t *addresses;  /* on rank 0 */
};

/* Both ranks call it. The new members share the domain and queue of rank 1's own hub. */
void crowd_grow(struct crowd *crowd, struct node *hub, size_t count);

/* A port forward on loopback, run by threads of the calling rank: relay.c */

/* Returns a socket that is bound to a free port of loopback. Skips the case unless tcp is below. */
int loopback_socket(struct sockaddr_in *address);
/* Returns the address that leads to target. A rank can have one relay. */
struct sockaddr_in relay_start(const struct sockaddr_in *target);
/* Flips a bit of the byte that lies this far ahead in the stream to the target. */
void relay_damage(size_t distance);
/* Drops what is sent to the target, from now until relay_cut(). */
void relay_swallow(void);
size_t relay_swallowed(void);
/* Ends the latest connection. The next one passes again. */
void relay_cut(void);

/* What the rank uses: usage.c */

/* Bytes that malloc() has handed out. */
double heap_in_use(void);

struct work {
	size_t instructions; /* outside the kernel */
	size_t system_calls;
	size_t descriptors; /* given to poll() */
};

/* Counts by single steps, up to limit instructions. Skips the case where it cannot. */
struct work work_of(void (*function)(void *arg), void *arg, size_t limit);

#endif /* HARNESS_H */
