/* SPDX-License-Identifier: BSD-2-Clause */
/* The event queue: the application's own events, and those of connections below. */
#ifndef COMP_EQ_H
#define COMP_EQ_H

#include "fid/wait.h"
#include "link/connect.h"

/* An endpoint or listener whose connection events go to an event queue. */
struct comp_eq_source {
	TAILQ_ENTRY(comp_eq_source) entry;
	struct comp_eq *eq;
	struct fid *fid;
	struct comp_cm *cm;
	struct comp_domain *domain; /* whose lock guards cm; NULL for a listener */
	/* Acts on an event. For a request it sets *info to what the application is to get. */
	int (*notice)(struct comp_eq_source *source, struct comp_cm_event *event,
		      struct fi_info **info);
};

struct comp_eq {
	struct fid_eq fid;
	struct comp_fabric *fabric;
	atomic_size_t users;
	pthread_mutex_t lock; /* taken before any domain's */
	TAILQ_HEAD(, comp_event) events;
	TAILQ_HEAD(, comp_eq_source) sources;
	struct comp_event *last_error; /* owns the err_data that the application was lent */
	struct comp_bell bell;
	struct comp_wait wait;
};

int comp_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
		 void *context);
int comp_eq_trywait(struct comp_eq *eq);

/* source->cm may be NULL for an endpoint that has no connection. */
int comp_eq_attach(struct comp_eq *eq, struct comp_eq_source *source);
/* Also drops the source's unread events. Does nothing if it was never attached. */
void comp_eq_detach(struct comp_eq_source *source);

#endif /* COMP_EQ_H */
