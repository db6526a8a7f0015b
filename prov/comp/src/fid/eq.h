/* SPDX-License-Identifier: BSD-2-Clause */
/* The event queue: the application's own events, and those of listeners and connections. */
#ifndef COMP_EQ_H
#define COMP_EQ_H

#include "fid/wait.h"

/* An endpoint or a listener whose events go to an event queue. */
struct comp_eq_source {
	struct comp_eq *eq;
	struct fid *fid;
	/* Of a connected endpoint: the domain whose progress brings the events. */
	struct comp_domain *domain;
	/* Of a listener: its lower queue, and what posts the requests in that. */
	struct comp_cm *cm;
	void (*poll)(struct comp_eq_source *source);
	TAILQ_ENTRY(comp_eq_source) entry;
};

struct comp_eq {
	struct fid_eq fid;
	struct comp_fabric *fabric;
	atomic_size_t users;

	pthread_mutex_t sources_lock; /* taken before any domain's */
	TAILQ_HEAD(, comp_eq_source) listeners;
	LIST_HEAD(, comp_eq_domain) domains;
	size_t watchers; /* sleepers, and the application once it has the descriptor */
	atomic_bool exported;
	int epoll_fd; /* of the bell and the listeners; -1 if nobody can sleep */

	pthread_mutex_t lock; /* taken after any domain's */
	TAILQ_HEAD(, comp_event) events;
	struct comp_event *last_error; /* owns the err_data that the application was lent */
	struct comp_bell bell;
	struct comp_wait wait;
};

struct comp_eq_news {
	uint32_t type;
	int error;	      /* positive FI_E* code */
	struct fi_info *info; /* of a request; the queue takes it over */
	const void *data;
	size_t len;
};

int comp_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
		 void *context);
int comp_eq_trywait(struct comp_eq *eq);

/* No domain's lock may be held for these two. */
int comp_eq_attach(struct comp_eq *eq, struct comp_eq_source *source);
/* Also drops the source's unread events. Does nothing if it was never attached. */
void comp_eq_detach(struct comp_eq_source *source);

void comp_eq_post(struct comp_eq_source *source, const struct comp_eq_news *news);
/* For a listener's poll: posts what has happened to the queue's endpoints so far. */
void comp_eq_catch_up(struct comp_eq *eq);

#endif /* COMP_EQ_H */
