/* SPDX-License-Identifier: BSD-2-Clause */
/* The wait object of a completion queue, counter or event queue: an epoll fd around its bell. */
#ifndef COMP_WAIT_H
#define COMP_WAIT_H

#include "engine/completions.h"
#include "fid/domain.h"

struct comp_wait {
	enum fi_wait_obj type; /* FI_WAIT_FD, FI_WAIT_YIELD or FI_WAIT_NONE */
	int epoll_fd;
	struct comp_bell *bell;
	struct comp_domain *domain; /* NULL for an event queue */
	size_t sleepers;
};

int comp_epoll_add(int epoll_fd, int fd);

int comp_wait_open(struct comp_wait *wait, enum fi_wait_obj type, struct comp_bell *bell,
		   struct comp_domain *domain);
void comp_wait_close(struct comp_wait *wait);
int comp_wait_control(const struct comp_wait *wait, int command, void *arg);

/* The rest need the lock that guards the bell. */

/* If this returns true, epoll_fd becomes readable when there may be news. */
bool comp_wait_arm(struct comp_wait *wait);

/* A deadline for a timeout in milliseconds, where a negative one means never. */
int64_t comp_deadline(int timeout_ms);
bool comp_time_left(int64_t deadline);

/*
 * Waits for news with lock, which may be NULL, released. It only yields unless may_sleep is set.
 * Returns false once the deadline has passed or a signal handler has run.
 */
bool comp_wait_for_news(struct comp_wait *wait, bool may_sleep, int64_t deadline,
			pthread_mutex_t *lock);
/* The same for an object of a domain, whose lock is held. */
bool comp_wait_in_domain(struct comp_wait *wait, int64_t deadline);

#endif /* COMP_WAIT_H */
