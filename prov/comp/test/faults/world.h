/* SPDX-License-Identifier: BSD-2-Clause */
/* A few comp endpoints over the faulty provider, in one process, on a clock of the test's own. */
#ifndef FAULTS_WORLD_H
#define FAULTS_WORLD_H

#include <netinet/in.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include "faulty.h"

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define NODES 3
#define PORT_OF(node) ((node) + 1)
#define SEGMENTS_MAX 4
#define INJECT_MAX 4096
#define PAYLOAD_MAX (1200 * 1024)
#define BLANK 0xa5

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define check(condition) ((condition) ? (void)0 : world_fail(__FILE__, __LINE__, #condition))
#define PICK(...) \
	((const uint64_t[]){ __VA_ARGS__ })[below(sizeof((const uint64_t[]){ __VA_ARGS__ }) / \
						  sizeof(uint64_t))]

/* Every node knows node i by the address i. */
struct node {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_cntr *cntr; /* counts sends, reads and writes */
	struct fid_ep *ep;
	bool stalled; /* it makes no calls */
	bool keyed;   /* it has verbs' mr_mode */
};

/* Each segment is an allocation of its own, between guard bytes. */
struct buffer {
	struct iovec iov[SEGMENTS_MAX];
	size_t count, len;
};

typedef bool world_opener(struct node *node, struct fi_info *info);

/* Values of FI_OFI_COMP_*. Each node picks its own for those that are NULL. */
struct settings {
	const char *codec, *chunk_size, *max_memory, *checksum;
	bool alone; /* only node 0 opens, and the test speaks for the others */
	bool hmem;
	world_opener *open_endpoint; /* in place of fi_endpoint */
	void (*before_enable)(size_t node);
	enum {
		NO_MODES,
		VERBS_MODES,
		ANY_MODES
	} offers;      /* of mr_mode */
	uint64_t caps; /* beside the usual */
};

/* Something beside the nodes. It runs whenever they all do, and is closed before them. */
struct guest {
	void (*poll)(void);
	void (*close)(void);
};

struct trial {
	void (*body)(void);
	size_t seeds;		/* 1 if the body does not depend on chance */
	const char *lower_name; /* "tcp" or "verbs" */
};

extern struct faulty *lower;
extern struct fi_provider *lower_provider;
extern faulty_sever_fn *lower_sever;
extern bool over_verbs;
extern struct guest world_guest;
extern struct node nodes[NODES];
/* Takes each completion. err is 0 for a success. */
extern void (*world_listener)(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source);

/*
 * Runs the body in a new world for each of its seeds, or for as many as COMP_TEST_SEEDS says, from
 * COMP_TEST_SEED on. Returns false, having printed the seed, if one fails, hangs or leaks.
 */
bool world_try(const struct trial *trial);
/* The steps of that: once in a process, and once for each seed. */
void world_load(const char *lower_name);
void world_reset(size_t seed);
/* Lets the provider do, at random, what any sound one may. Call it before opening. */
void world_disturb(void);
__attribute__((noreturn)) void world_fail(const char *file, int line, const char *condition);

void world_open(struct settings settings);
/* Closes one of a node's objects. While that waits, the other nodes run. */
void world_close_fid(size_t node, struct fid *fid);
void world_close_node(size_t node);
/* Closes those that are still open. */
void world_close(void);
/* Breaks all connections of a node, and closes it. */
void world_kill(size_t node);
/* Opens a killed node again, at the same address. */
void world_revive(size_t node);

void world_poll(size_t node);
/* Ends all stalls. */
void world_wake(void);
/* Polls all nodes until nothing moves. */
void world_settle(void);
void world_skip(size_t seconds);
/* Skips time, and settles. */
void world_wait(size_t seconds);

/* The faulty provider goes by the port alone, so each host number is another name for it. */
struct sockaddr_in world_address(size_t port, size_t host);
/* Bytes allocated in this process, less those of the faulty provider. */
size_t world_heap(void);

/* For len bytes at an offset in a node's region, which begins at base. */
struct fi_rma_iov world_range(size_t node, struct fid_mr *mr, const void *base, size_t offset,
			      size_t len);

size_t below(size_t limit);
/* PAYLOAD_MAX bytes that last as long as the process, of a random kind. */
const uint8_t *some_payload(void);

/* Holds bytes, or BLANK if that is NULL, in up to max_count segments. */
void buffer_init(struct buffer *buffer, const void *bytes, size_t len, size_t max_count);
/* Whether it starts with len bytes, and is BLANK after them. */
bool buffer_holds(const struct buffer *buffer, const void *bytes, size_t len);
/* Checks the guards. Does nothing the second time. */
void buffer_free(struct buffer *buffer);

#endif /* FAULTS_WORLD_H */
