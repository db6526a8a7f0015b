/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint below libfabric's interface. Callers hold the domain's lock. */
#ifndef COMP_ENDPOINT_H
#define COMP_ENDPOINT_H

#include "ep/core.h"

/* How an FI_EP_MSG endpoint comes by its connection. */
struct comp_invitation {
	uint32_t prefix; /* the transport's part of the request */
	struct comp_hello hello;
};

struct comp_endpoint {
	struct comp_proto proto;
	struct comp_core *core;
	/* The rest is for FI_EP_MSG. */
	struct comp_peer *peer;
	bool invited;
	struct comp_hello request;
	/* event is FI_CONNECTED or FI_SHUTDOWN, unless the positive error is set. */
	void (*notify)(struct comp_endpoint *ep, uint32_t event, int error, const void *data,
		       size_t len);
	bool was_up;
};

/*
 * ep must be zeroed but for proto.caps and proto.settings. entry is the lower one, and invitation
 * may be NULL. After a failure ep is still to be closed.
 */
int comp_endpoint_open(struct comp_endpoint *ep, struct comp_core *core, struct fi_info *entry,
		       bool connected, const struct comp_invitation *invitation);
int comp_endpoint_enable(struct comp_endpoint *ep);
/* The lower object that has the endpoint's name; NULL once its connection has ended. */
struct fid *comp_endpoint_lower(struct comp_endpoint *ep);
/* Connects to name or, if that is NULL, accepts. */
int comp_endpoint_join(struct comp_endpoint *ep, const void *name, const void *data, size_t len);
bool comp_endpoint_has_local_peer(const struct comp_endpoint *ep);

/*
 * Closing takes three steps. After the first the endpoint takes no new peer. The second is
 * repeated, with progress between, until it returns true: closing then loses nothing that the
 * application counts as sent. The third ends the connections, and fails what is still open.
 */
void comp_endpoint_begin_drain(struct comp_endpoint *ep);
bool comp_endpoint_is_drained(struct comp_endpoint *ep);
void comp_endpoint_disconnect(struct comp_endpoint *ep);
void comp_endpoint_close(struct comp_endpoint *ep);

int comp_endpoint_transmit(struct comp_endpoint *ep, const struct comp_request *request);
int comp_endpoint_receive(struct comp_endpoint *ep, const struct comp_request *request);
void comp_endpoint_cancel(struct comp_endpoint *ep, void *context);

extern const struct comp_peer_events comp_dispatch;

#endif /* COMP_ENDPOINT_H */
