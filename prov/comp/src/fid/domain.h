/* SPDX-License-Identifier: BSD-2-Clause */
/* The domain: one lock, and one point of progress, for all its endpoints. */
#ifndef COMP_DOMAIN_H
#define COMP_DOMAIN_H

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <semaphore.h>

#include "base/lock.h"
#include "ep/core.h"
#include "fid/fabric.h"

/* Who drives a domain, and who sleeps on it. fid/progress.c writes this. */
struct comp_driver {
	int wake_fd;
	size_t sleepers;
	bool woken; /* wake_fd is readable */

	size_t watchers; /* that rely on the thread */
	bool attending;	 /* peers rely on it, which makes one watcher */
	size_t attended;
	pthread_t thread;
	sem_t needed;
	bool has_thread, parked, stopping;
	uint64_t polls; /* by the application, since the thread's last or since it meant to sleep */

	/* The queue that the lock's last holder found empty, while there was no connection. */
	struct comp_cq *_Atomic idle_cq;
	atomic_uint idle_reads;
};

struct comp_domain {
	struct fid_domain fid;
	struct comp_fabric *fabric;
	atomic_size_t users;
	struct comp_settings settings;
	uint64_t caps;
	int mr_mode;
	bool keys_show_rdma; /* regions are pinned as they are registered, and need no lease */
	atomic_bool cuda_forbidden; /* by one of its endpoints, and so in registering too */
	struct comp_eq *eq;	    /* for endpoints that are bound to none; may be NULL */

	struct comp_mutex lock;
	uint64_t last_key;
	TAILQ_HEAD(, comp_ep) endpoints; /* the enabled ones */
	LIST_HEAD(, comp_ep) gpu_endpoints;
	struct comp_driver driver;
	struct comp_core core;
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
void comp_mr_pages_changed(struct comp_monitor *monitor);

#endif /* COMP_DOMAIN_H */
