/* SPDX-License-Identifier: BSD-2-Clause */
/* The completion queue. */
#ifndef COMP_CQ_H
#define COMP_CQ_H

#include "fid/wait.h"

struct comp_cq {
	struct fid_cq fid;
	struct comp_domain *domain;
	atomic_size_t users;
	struct comp_queue queue;
	struct comp_wait wait;
	size_t entry_size;
	bool signalled;
	/* btl_ofi.c writes this. */
	struct {
		bool reads;	  /* Open MPI's btl ofi gets its fragments here */
		size_t unhandled; /* of those that it has been given */
	} btl;
};

int comp_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		 void *context);
/* As fi_cq_readfrom(), under the lock and with no progress. */
ssize_t comp_cq_take(struct comp_cq *cq, void *entries, size_t count, fi_addr_t *sources);
int comp_cq_trywait(struct comp_cq *cq);

/* The text of an error, for completion and event queues alike. */
const char *comp_error_text(int prov_errno, char *buf, size_t len);

#endif /* COMP_CQ_H */
