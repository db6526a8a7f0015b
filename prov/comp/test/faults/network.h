/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of the faulty provider share. */
#ifndef FAULTY_NETWORK_H
#define FAULTY_NETWORK_H

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_rma.h>
#include <sys/queue.h>

#include "base/container.h"
#include "faulty.h"

#define EXPORT __attribute__((visibility("default")))
/* What InfiniBand leaves of a connection request. */
#define CM_DATA_MAX 56
/* Of verbs. */
#define INJECT_SIZE 256
#define VERBS_IOV_LIMIT 2
#define MR_NOCACHE (1ULL << 60)
#define REMOTE_ACCESS_ERROR 10

TAILQ_HEAD(transfer_list, transfer);
TAILQ_HEAD(endpoint_list, endpoint);

/* The descriptor becomes readable at the first news after fi_trywait(). */
struct bell {
	int fd;
	bool rung;
};

struct fabric {
	struct fid_fabric fid;
	size_t port; /* of its listener */
};

struct domain {
	struct fid_domain fid;
	struct fabric *fabric;
	bool pins; /* its buffers must be registered */
	bool hmem;
};

struct region {
	struct fid_mr fid;
	LIST_ENTRY(region) entry;
	const struct domain *domain;
	const char *base;
	char *view; /* the NIC's of base, which differs for device memory */
	size_t len;
	uint64_t access;
	size_t users;
};

struct cq {
	struct fid_cq fid;
	struct bell bell;
	struct transfer_list finished;
	size_t room; /* that no receive queue has set aside */
};

struct eq {
	struct fid_eq fid;
	struct bell bell;
	TAILQ_HEAD(, event) events;
};

struct listener {
	struct fid_pep fid;
	LIST_ENTRY(listener) entry;
	struct eq *eq;
	size_t port;
};

/* A shared receive queue is one too, and stays IDLE. */
struct endpoint {
	struct fid_ep fid;
	TAILQ_ENTRY(endpoint) entry;
	enum {
		IDLE,
		REQUESTED,
		JOINING,
		UP,
		DOWN
	} state;
	struct domain *domain;
	size_t port; /* of its fabric's listener */
	struct cq *cq;
	struct eq *eq;
	struct endpoint *srx;
	struct endpoint *peer; /* NULL once that has closed, or the connection has broken */
	size_t polls_late;     /* until it notices that */
	struct transfer_list outgoing, posted;
	size_t rx_size;

	/* Its socket, as tcp. */
	TAILQ_HEAD(, segment) arrived;
	size_t unread;
	size_t readable; /* before a reset cuts the stream off */
};

extern struct faulty faulty;
extern bool as_verbs;
extern struct endpoint_list endpoints;

/* provider.c */
/* Ends the process if comp has broken a rule of libfabric. */
void faulty_require(bool holds, const char *rule);
void *faulty_alloc(size_t size);
void faulty_free(void *memory);
size_t random_below(size_t limit);
bool happens(unsigned int chance);
/* The same, for what counts as a fault. */
bool injects(unsigned int chance);
void bell_ring(struct bell *bell);
void *object_new(size_t fclass, size_t size);
const struct region *region_by_key(const struct domain *domain, uint64_t key);

/* cm.c */
extern struct fi_ops_cm cm_ops;
extern struct fi_ops_eq eq_ops;
struct endpoint *endpoint_new(void);
void endpoint_sever(struct endpoint *ep);
/* Tells its owner that the connection has ended. */
void endpoint_fail(struct endpoint *ep);
void endpoint_close(struct endpoint *ep);
void listener_close(struct listener *listener);

/* network.c */
extern struct fi_ops_msg msg_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_cq cq_ops;
/* Moves what a call on cq would. delay is the chance that something waits. */
void network_progress(struct cq *cq, unsigned int delay);
/* Gives up all that is posted, with error completions or silently. */
void network_flush(struct endpoint *ep, bool report);
/* What ep's closed peer had not yet put on the wire is lost. */
void network_reset(struct endpoint *ep);
void network_clear(struct cq *cq);

#endif /* FAULTY_NETWORK_H */
