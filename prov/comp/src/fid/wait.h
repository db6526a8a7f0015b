/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The wait object of a completion queue or a counter. It is only a bell: a descriptor that nested
 * those of the provider below would soon pass the kernel's limits on epoll. So comp's own waits
 * sleep on the domain too, and a descriptor that the application takes is rung by the progress
 * thread.
 */
#ifndef COMP_WAIT_H
#define COMP_WAIT_H

#include "fid/domain.h"

struct comp_wait {
	enum fi_wait_obj type; /* FI_WAIT_FD, FI_WAIT_YIELD or FI_WAIT_NONE */
	struct comp_bell *bell;
	struct comp_domain *domain; /* NULL for an event queue */
	size_t sleepers;
	bool exported;
};

int comp_wait_open(struct comp_wait *wait, enum fi_wait_obj type, struct comp_bell *bell,
		   struct comp_domain *domain);
void comp_wait_close(struct comp_wait *wait);
int comp_wait_control(struct comp_wait *wait, int command, void *arg);

/* A deadline for a timeout in milliseconds, where a negative one means never. */
int64_t comp_deadline(int timeout_ms);
bool comp_time_left(int64_t deadline);

/* The rest need the lock that guards the bell. */

/* If this returns true, the bell is silent, and rings with the next news. */
bool comp_wait_arm(struct comp_wait *wait);
/* The same before the application sleeps on the descriptor itself. */
bool comp_wait_try(struct comp_wait *wait);
/*
 * Waits for news with the domain's lock released. Returns false once the deadline has passed or a
 * signal handler has run.
 */
bool comp_wait_in_domain(struct comp_wait *wait, int64_t deadline);

#endif /* COMP_WAIT_H */
