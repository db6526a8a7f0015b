/* SPDX-License-Identifier: BSD-2-Clause */
/* The transport over the connected endpoints of another libfabric provider. */
#ifndef COMP_OFI_H
#define COMP_OFI_H

#include "base/watch.h"
#include "transport/ofi/cm.h"
#include "transport/transport.h"

/* One serves a whole domain, with one CQ and one EQ. lower and watches must outlast it. */
int comp_ofi_open(const struct comp_lower *lower, struct comp_watch_set *watches,
		  struct comp_transport **transport);
void comp_ofi_close(struct comp_transport *transport);

/* For FI_EP_RDM. The port has its name once it listens. */
int comp_ofi_port_open(struct comp_transport *transport, struct fi_info *entry,
		       struct comp_port **port);
int comp_ofi_port_listen(struct comp_port *port);
void comp_ofi_port_close(struct comp_port *port);
/* For fi_getname() and fi_setname(). */
struct fid *comp_ofi_port_fid(struct comp_port *port);

/*
 * For FI_EP_MSG: a connection that is to connect to conn->name or, if entry has the handle of a
 * request, to be accepted. prefix came with that request.
 */
int comp_ofi_conn_open(struct comp_transport *transport, struct fi_info *entry, uint32_t prefix,
		       struct comp_conn **conn);
/* NULL once the connection has ended. */
struct fid_ep *comp_ofi_conn_ep(struct comp_conn *conn);

#endif /* COMP_OFI_H */
