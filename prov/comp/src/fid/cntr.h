/* SPDX-License-Identifier: BSD-2-Clause */
/* The completion counter. */
#ifndef COMP_CNTR_H
#define COMP_CNTR_H

#include "fid/wait.h"

struct comp_cntr {
	struct fid_cntr fid;
	struct comp_domain *domain;
	atomic_size_t users;
	struct comp_counter counter;
	struct comp_wait wait;
	uint64_t seen_value, seen_errors; /* by the application's latest reads */
};

int comp_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		   void *context);
int comp_cntr_trywait(struct comp_cntr *cntr);

static inline struct comp_cntr *comp_cntr_of_counter(struct comp_counter *counter)
{
	return container_of(counter, struct comp_cntr, counter);
}

#endif /* COMP_CNTR_H */
