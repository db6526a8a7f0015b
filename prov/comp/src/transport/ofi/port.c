/* SPDX-License-Identifier: BSD-2-Clause */
/* Where an FI_EP_RDM endpoint listens for connections, and makes its own from. */
#include <rdma/fi_cm.h>
#include <stdlib.h>

#include "base/log.h"
#include "transport/ofi/conn.h"

struct ofi_port {
	struct comp_port port;
	struct comp_listener listener;
	struct comp_watch watch;
};

static struct ofi_port *port_of(struct comp_port *port)
{
	return container_of(port, struct ofi_port, port);
}

static void take_request(struct ofi_port *port, const struct comp_cm_event *event)
{
	struct ofi_conn *conn = ofi_conn_new(ofi_of(port->port.transport));

	if (!conn) {
		fi_reject(port->listener.pep, event->request->handle, NULL, 0);
		return;
	}
	if (event->request->dest_addr)
		comp_name_init(&conn->conn.name, event->request->dest_addr);
	conn->peer_prefix = event->prefix;
	conn->pep = port->listener.pep;
	conn->handle = event->request->handle;
	port->port.request(&port->port, &conn->conn, event->data, event->len);
}

static void take_requests(struct comp_watch *watch)
{
	struct ofi_port *port = container_of(watch, struct ofi_port, watch);
	struct comp_cm_event event;

	/* tcp accepts a socket in one read of the queue, and reads its request in the next. */
	for (int empty = 0; empty < 2;) {
		if (!comp_cm_poll(&port->listener.cm, &event)) {
			empty++;
		} else if (event.request) {
			take_request(port, &event);
			fi_freeinfo(event.request);
		}
	}
	comp_cm_may_sleep(&port->listener.cm);
}

int comp_ofi_port_open(struct comp_transport *transport, struct fi_info *entry,
		       struct comp_port **out)
{
	const struct comp_lower *lower = ofi_of(transport)->lower;
	struct ofi_port *port = calloc(1, sizeof(*port));
	struct fi_info local = *entry;
	int ret;

	local.dest_addr = NULL;
	local.dest_addrlen = 0;
	ret = port ? comp_listener_open(&port->listener, lower, &local) : -FI_ENOMEM;
	if (ret) {
		COMP_WARN("cannot open a %s listener: %s", lower->name, fi_strerror(-ret));
		free(port);
		return ret;
	}
	port->port.transport = transport;
	*out = &port->port;
	return 0;
}

int comp_ofi_port_listen(struct comp_port *base)
{
	struct ofi_port *port = port_of(base);
	uint8_t name[COMP_NAME_MAX];
	size_t len = sizeof(name);
	int ret;

	if (port->watch.readable)
		return 0;
	ret = fi_listen(port->listener.pep);
	if (!ret)
		ret = fi_getname(&port->listener.pep->fid, name, &len);
	if (!ret)
		ret = comp_watch_add(ofi_of(base->transport)->watches, port->listener.cm.wait_fd,
				     &port->watch);
	if (ret)
		return ret;
	comp_name_init(&base->name, name);
	port->watch.readable = take_requests;
	return 0;
}

void comp_ofi_port_close(struct comp_port *base)
{
	struct ofi_port *port = port_of(base);

	if (port->watch.readable)
		comp_watch_remove(ofi_of(base->transport)->watches, port->listener.cm.wait_fd);
	comp_listener_close(&port->listener);
	free(port);
}

struct fid *comp_ofi_port_fid(struct comp_port *port)
{
	return &port_of(port)->listener.pep->fid;
}

/* It leaves from the listener's address, which is how the peer knows whose it is. */
int ofi_port_open_conn(struct comp_port *port, const struct comp_name *name,
		       struct comp_conn **conn)
{
	struct fi_info entry = *ofi_of(port->transport)->lower->info;
	struct comp_name source = port->name;

	comp_name_set_port(&source, 0);
	entry.src_addr = source.bytes;
	entry.src_addrlen = source.len;
	entry.dest_addr = (void *)name->bytes;
	entry.dest_addrlen = name->len;
	return comp_ofi_conn_open(port->transport, &entry, 0, conn);
}
