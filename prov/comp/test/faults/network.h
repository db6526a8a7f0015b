/* SPDX-License-Identifier: BSD-2-Clause */
/* The faulty provider's data path, as its libfabric objects see it. */
#ifndef FAULTY_NETWORK_H
#define FAULTY_NETWORK_H

#include <rdma/fi_domain.h>
#include <rdma/fi_tagged.h>
#include <sys/queue.h>

#include "container.h"
#include "faulty.h"

#define PORT_COUNT 16

struct region {
	struct fid_mr fid;
	const char *base;
	size_t len;
	uint64_t access;
	size_t users;
};

TAILQ_HEAD(transfer_list, transfer);

/* An endpoint's fi_addr_t is its port. */
struct port {
	struct fid_ep fid;
	size_t number;
	struct transfer_list outgoing, waiting, arrived, posted, finished;
	size_t sends, unread;
};

struct queue {
	struct fid_cq fid;
	struct port *port;
	struct fi_cq_err_entry failure; /* err is 0 if there is none */
};

extern struct faulty faulty;
extern struct fi_ops_ep port_ops;
extern struct fi_ops_msg port_msg_ops;
extern struct fi_ops_tagged port_tagged_ops;
extern struct fi_ops_cq queue_ops;

/* Takes the lowest free number, so an endpoint that is reopened gets its address back. */
void port_attach(struct port *port);
void port_detach(struct port *port);

/* Ends the process if comp has broken a rule of libfabric. */
void faulty_require(bool holds, const char *rule);

#endif /* FAULTY_NETWORK_H */
