/* SPDX-License-Identifier: BSD-2-Clause */
/* Locking and driving a domain, and telling when it is safe to sleep on it. */
#ifndef COMP_PROGRESS_H
#define COMP_PROGRESS_H

#include "fid/domain.h"

/* Sets up the lock and the descriptors, and for FI_PROGRESS_AUTO the thread. */
int comp_progress_start(struct comp_domain *domain, bool automatic);
void comp_progress_stop(struct comp_domain *domain);

/* These need the lock. */
int comp_progress_add(struct comp_ep *ep);
void comp_progress_remove(struct comp_ep *ep);
void comp_progress(struct comp_domain *domain);
/* If this returns true, domain->epoll_fd becomes readable when progress is next due. */
bool comp_progress_may_sleep(struct comp_domain *domain);
void comp_progress_hurry_sleepers(struct comp_domain *domain);

/* Whether only a first peer could bring work, which the progress thread would see. */
bool comp_progress_is_lonely(const struct comp_domain *domain);

static inline void comp_lock(struct comp_domain *domain)
{
	if (!domain->locking)
		return;
	pthread_mutex_lock(&domain->lock);
	atomic_store_explicit(&domain->idle_cq, NULL, memory_order_relaxed);
}

static inline void comp_unlock(struct comp_domain *domain)
{
	if (domain->slept && domain->timer_ms)
		comp_progress_hurry_sleepers(domain);
	if (domain->locking)
		pthread_mutex_unlock(&domain->lock);
}

#endif /* COMP_PROGRESS_H */
