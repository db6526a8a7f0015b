/* SPDX-License-Identifier: BSD-2-Clause */
/* Locking a domain, driving it, and sleeping on it. */
#ifndef COMP_PROGRESS_H
#define COMP_PROGRESS_H

#include "fid/domain.h"

#define COMP_NEVER INT64_MAX

int comp_progress_start(struct comp_domain *domain);
void comp_progress_stop(struct comp_domain *domain);

/* The rest need the lock. */

void comp_progress(struct comp_domain *domain);
/*
 * Releases the lock until progress may be due, bell_fd is readable or the deadline comes. bell_fd
 * may be -1. Returns false if a signal handler has run.
 */
bool comp_progress_sleep(struct comp_domain *domain, int bell_fd, int64_t deadline);
void comp_progress_wake(struct comp_domain *domain);

/* While there are watchers, a thread drives the domain whenever the application does not. */
int comp_progress_watch(struct comp_domain *domain);
void comp_progress_unwatch(struct comp_domain *domain);
/* The same for a peer's sake, while the application is polling. */
void comp_progress_attend(struct comp_domain *domain, bool on);
/* The application is about to sleep where comp cannot see it. */
void comp_progress_hand_over(struct comp_domain *domain);

/* Whether only a connection request can bring news, which the thread would notice. */
static inline bool comp_progress_is_lonely(const struct comp_domain *domain)
{
	return domain->driver.watchers && !domain->core.network->conn_count &&
	       !domain->core.node->conn_count && LIST_EMPTY(&domain->gpu_endpoints);
}

static inline void comp_lock(struct comp_domain *domain)
{
	comp_mutex_lock(&domain->lock);
	atomic_store_explicit(&domain->driver.idle_cq, NULL, memory_order_relaxed);
}

/* Any call may leave work behind, or take an event, that a sleeper has not planned for. */
static inline void comp_unlock(struct comp_domain *domain)
{
	if (domain->driver.sleepers)
		comp_progress_wake(domain);
	comp_mutex_unlock(&domain->lock);
}

#endif /* COMP_PROGRESS_H */
