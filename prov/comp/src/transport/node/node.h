/* SPDX-License-Identifier: BSD-2-Clause */
/* The transport between endpoints on one node. See docs/same-node.md. */
#ifndef COMP_NODE_H
#define COMP_NODE_H

#include "base/watch.h"
#include "transport/transport.h"

/* NULL when out of memory. watches must outlast it. */
struct comp_transport *comp_node_open(struct comp_watch_set *watches);
void comp_node_close(struct comp_transport *transport);

/* Listens under the name that the endpoint has on the network. */
int comp_node_port_open(struct comp_transport *transport, const struct comp_name *name,
			struct comp_port **port);
void comp_node_port_close(struct comp_port *port);

#endif /* COMP_NODE_H */
