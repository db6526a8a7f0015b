/* SPDX-License-Identifier: BSD-2-Clause */
/* A few comp endpoints over the faulty provider, in one process, on a clock of the test's own. */
#ifndef FAULTS_WORLD_H
#define FAULTS_WORLD_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "faulty.h"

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
};

/* Each segment is an allocation of its own, between guard bytes. */
struct buffer {
	struct iovec iov[SEGMENTS_MAX];
	size_t count, len;
};

/* Values of FI_OFI_COMP_*. Each node picks its own for those that are NULL. */
struct settings {
	const char *codec, *chunk_size, *max_memory, *checksum;
	bool alone; /* only node 0 opens, and the test speaks for the others */
};

struct trial {
	void (*body)(void);
	size_t seeds;		/* 1 if the body does not depend on chance */
	const char *lower_name; /* what the faulty provider calls itself, if not "faulty" */
};

extern struct faulty *lower;
extern faulty_put_fn *lower_put;
extern faulty_posted_fn *lower_posted;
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
void world_close_node(size_t node);
/* Closes those that are still open. */
void world_close(void);
/* Closes a node so that its peers hear nothing of it. */
void world_kill(size_t node);
/* Opens a killed node again, at the same address. */
void world_revive(size_t node);

void world_poll(size_t node);
/* Polls all nodes until nothing moves. */
void world_settle(void);
/* Lets time pass, and settles after each second. */
void world_wait(size_t seconds);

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
