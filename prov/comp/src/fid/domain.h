/* SPDX-License-Identifier: BSD-2-Clause */
/* The domain: one lock, and one point of progress, for all its endpoints. */
#ifndef COMP_DOMAIN_H
#define COMP_DOMAIN_H

#include <pthread.h>
#include <rdma/fi_domain.h>

#include "engine/engine.h"
#include "fid/fabric.h"

struct comp_domain {
	struct fid_domain fid;
	struct comp_fabric *fabric;
	atomic_size_t users;
	struct comp_lower lower;
	struct comp_settings settings;
	uint64_t caps;
	int mr_mode;
	struct comp_hash regions;
	uint64_t last_key;

	pthread_mutex_t lock;
	bool locking;
	TAILQ_HEAD(, comp_ep) endpoints; /* the enabled ones */

	int epoll_fd; /* readable when progress is due: holds each link's fd and the timer */
	int timer_fd;
	int timer_ms;	 /* what the timer was last set to; -1 for never */
	bool slept;	 /* someone has been told that they may sleep */
	size_t sleepers; /* objects and threads that may do so */

	pthread_t thread;
	bool has_thread, stopping;
	atomic_uint polls; /* calls of comp_progress() */
	/* The queue that the lock's last holder found empty, while no endpoint had a peer. */
	struct comp_cq *_Atomic idle_cq;
	atomic_uint idle_reads;
};

int comp_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		     void *context);

static inline struct comp_domain *comp_domain_of(struct fid_domain *fid)
{
	return container_of(fid, struct comp_domain, fid);
}

int comp_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		      struct fi_atomic_attr *attr, uint64_t flags);
extern struct fi_ops_mr comp_mr_ops;

#endif /* COMP_DOMAIN_H */
