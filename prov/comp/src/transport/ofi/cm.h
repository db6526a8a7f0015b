/* SPDX-License-Identifier: BSD-2-Clause */
/* The event queues and passive endpoints of the provider below. */
#ifndef COMP_OFI_CM_H
#define COMP_OFI_CM_H

#include <rdma/fi_endpoint.h>

#include "transport/ofi/lower.h"

#define COMP_CM_DATA_MAX 256
/* The data of a request or an acceptance begins with this many bytes of the transport's own. */
#define COMP_CM_PREFIX sizeof(uint32_t)

struct comp_cm {
	struct fid_fabric *fabric;
	struct fid_eq *eq;
	int wait_fd;
};

struct comp_cm_event {
	uint32_t type; /* FI_CONNREQ, FI_CONNECTED or FI_SHUTDOWN, unless error is set */
	int error;     /* positive FI_E* code */
	struct fid *fid;
	struct fi_info *request; /* of FI_CONNREQ; the caller frees it */
	uint32_t prefix;
	size_t len;
	uint8_t data[COMP_CM_DATA_MAX];
};

/* Each has a queue of its own: tcp goes on using a closed one while its queue is being read. */
struct comp_listener {
	struct comp_cm cm;
	struct fid_pep *pep;
};

int comp_cm_open(struct comp_cm *cm, struct fid_fabric *fabric);
void comp_cm_close(struct comp_cm *cm);
bool comp_cm_poll(struct comp_cm *cm, struct comp_cm_event *event);
/* If this returns true, wait_fd stays quiet until there is news. */
bool comp_cm_may_sleep(struct comp_cm *cm);
/* What is left for the callers of connect() and accept(). fid is a lower endpoint of any kind. */
int comp_cm_data_size(struct fid *fid, size_t *size);

int comp_listener_open(struct comp_listener *listener, const struct comp_lower *lower,
		       struct fi_info *entry);
void comp_listener_close(struct comp_listener *listener);

#endif /* COMP_OFI_CM_H */
