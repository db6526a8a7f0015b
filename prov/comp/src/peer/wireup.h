/* SPDX-License-Identifier: BSD-2-Clause */
/* Making the connection to a peer, and what its end means. */
#ifndef COMP_WIREUP_H
#define COMP_WIREUP_H

#include "peer/peer.h"

/* For FI_EP_RDM: takes the requests that come to port. */
void comp_wireup_serve(struct comp_peers *peers, struct comp_port *port);
/* For an IDLE peer: through shared memory if it is on this node, and otherwise over the network. */
int comp_wireup_connect(struct comp_peer *peer);

/* For FI_EP_MSG: gives an IDLE peer the one connection that it will have. */
void comp_wireup_adopt(struct comp_peer *peer, struct comp_conn *conn);
/* Connects or, given the hello of a request, accepts. data is the application's. */
void comp_wireup_join(struct comp_peer *peer, const struct comp_hello *request, const void *data,
		      size_t len);
/* How much data the application may give. lower is an endpoint or a listener below. */
int comp_wireup_data_size(struct fid *lower, size_t *size);

/* Reads the first need bytes of a hello. Returns what is wrong with its sender, or NULL. */
const char *comp_hello_parse(const void *data, size_t len, size_t need, struct comp_hello *hello);
/* To stderr, unless *said: a job that mixes providers would otherwise hang without a word. */
void comp_hello_complain(const char *fault, bool *said);

#endif /* COMP_WIREUP_H */
