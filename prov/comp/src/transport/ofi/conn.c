/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a connection over the provider below. */
#include "transport/ofi/conn.h"

#include <assert.h>
#include <rdma/fi_cm.h>
#include <stdlib.h>

#include "base/hot.h"
#include "base/log.h"

struct ofi_conn *ofi_conn_new(struct ofi *ofi)
{
	struct ofi_conn *conn = calloc(1, ofi->carrier->conn_size);

	if (!conn)
		return NULL;
	conn->conn.transport = &ofi->transport;
	conn->ofi = ofi;
	ofi->transport.conn_count++;
	return conn;
}

static void conn_free(struct ofi_conn *conn)
{
	conn->ofi->transport.conn_count--;
	free(conn->refusal);
	free(conn);
}

static void set_state(struct ofi_conn *conn, enum ofi_state state)
{
	assert(state > conn->state);
	conn->ofi->joining -= conn->state == OFI_CONNECTING || conn->state == OFI_ACCEPTING;
	conn->ofi->joining += state == OFI_CONNECTING || state == OFI_ACCEPTING;
	conn->ofi->quiet = false;
	conn->state = state;
}

static int open_ep(struct ofi_conn *conn, struct fi_info *entry)
{
	struct ofi *ofi = conn->ofi;
	struct fid_ep *ep;
	int ret = fi_endpoint(ofi->domain, entry, &ep, conn);

	if (ret) {
		COMP_WARN("cannot open a %s endpoint: %s", ofi->lower->name, fi_strerror(-ret));
		ofi_explain_pinning(ofi, ret);
		return ret;
	}
	/* The CQ comes first, since tcp cannot close an endpoint that has none. */
	ret = fi_ep_bind(ep, &ofi->cq->fid, FI_TRANSMIT | FI_RECV);
	if (!ret)
		ret = fi_ep_bind(ep, &ofi->cm.eq->fid, 0);
	if (ret)
		fi_close(&ep->fid);
	else
		conn->ep = ep;
	return ret;
}

int comp_ofi_conn_open(struct comp_transport *transport, struct fi_info *entry, uint32_t prefix,
		       struct comp_conn **out)
{
	struct ofi_conn *conn = ofi_conn_new(ofi_of(transport));
	int ret = conn ? open_ep(conn, entry) : -FI_ENOMEM;

	if (ret) {
		if (conn)
			conn_free(conn);
		return ret;
	}
	if (entry->dest_addr)
		comp_name_init(&conn->conn.name, entry->dest_addr);
	conn->peer_prefix = prefix;
	*out = &conn->conn;
	return 0;
}

struct fid_ep *comp_ofi_conn_ep(struct comp_conn *conn)
{
	return ofi_conn_of(conn)->ep;
}

COMP_APART void ofi_conn_end(struct ofi_conn *conn, int error)
{
	if (conn->state == OFI_ENDED)
		return;
	/* A forked child may hold the socket too, and would keep it open. */
	if (conn->state == OFI_UP)
		fi_shutdown(conn->ep, 0);
	if (conn->ep)
		fi_close(&conn->ep->fid);
	conn->ep = NULL;
	/* What the provider below flushes is cancelled from its point of view only. */
	conn->error = error == FI_ECANCELED && !conn->muted ? FI_ECONNRESET : error;
	set_state(conn, OFI_ENDED);
	TAILQ_INSERT_TAIL(&conn->ofi->ended, conn, entry);
	conn->ofi->transport.has_events = true;
}

COMP_APART void ofi_conn_reap(struct ofi *ofi)
{
	/* Those that the events end in turn have yet to see the CQ run empty. */
	struct ofi_conn *conn = TAILQ_FIRST(&ofi->ended), *next;

	TAILQ_INIT(&ofi->ended);
	ofi->transport.has_events = false;
	for (; conn; conn = next) {
		next = TAILQ_NEXT(conn, entry);
		ofi->carrier->detach(conn);
		conn->conn.events->closed(&conn->conn, conn->error, conn->refusal,
					  conn->refusal_len);
		conn_free(conn);
	}
}

static void join(struct ofi_conn *conn, enum ofi_state state, const void *data, size_t len)
{
	uint8_t bytes[COMP_CM_DATA_MAX];
	int ret = conn->ofi->carrier->attach(conn);

	assert(COMP_CM_PREFIX + len <= sizeof(bytes));
	memcpy(bytes, &conn->prefix, COMP_CM_PREFIX);
	memcpy(bytes + COMP_CM_PREFIX, data, len);
	len += COMP_CM_PREFIX;
	set_state(conn, state);
	if (!ret)
		ret = fi_enable(conn->ep);
	if (!ret)
		ret = state == OFI_CONNECTING
			      ? fi_connect(conn->ep, conn->conn.name.bytes, bytes, len)
			      : fi_accept(conn->ep, bytes, len);
	if (!ret)
		return;
	ofi_explain_pinning(conn->ofi, ret);
	ofi_conn_end(conn, -ret);
}

static void conn_connect(struct comp_conn *conn, const void *data, size_t len)
{
	join(ofi_conn_of(conn), OFI_CONNECTING, data, len);
}

static void conn_accept(struct comp_conn *base, const void *data, size_t len)
{
	struct ofi_conn *conn = ofi_conn_of(base);
	struct fi_info entry = *conn->ofi->lower->info;
	int ret;

	entry.handle = conn->handle;
	ret = conn->ep ? 0 : open_ep(conn, &entry);
	if (!ret) {
		join(conn, OFI_ACCEPTING, data, len);
		return;
	}
	fi_reject(conn->pep, conn->handle, NULL, 0);
	ofi_conn_end(conn, -ret);
}

static void conn_reject(struct comp_conn *base, const void *data, size_t len)
{
	struct ofi_conn *conn = ofi_conn_of(base);

	fi_reject(conn->pep, conn->handle, data, len);
	conn_free(conn);
}

static void conn_close(struct comp_conn *conn)
{
	ofi_conn_of(conn)->muted = true;
	ofi_conn_end(ofi_conn_of(conn), FI_ECANCELED);
}

void ofi_conn_fill(struct comp_transport_ops *ops)
{
	ops->connect = conn_connect;
	ops->accept = conn_accept;
	ops->reject = conn_reject;
	ops->close = conn_close;
}

void ofi_conn_up(struct ofi_conn *conn, const void *data, size_t len)
{
	set_state(conn, OFI_UP);
	conn->ofi->carrier->start(conn);
	conn->conn.events->connected(&conn->conn, data, len);
}

static void take_event(struct ofi_conn *conn, const struct comp_cm_event *event)
{
	if (event->type != FI_CONNECTED) {
		if (event->error && event->len && (conn->refusal = malloc(event->len))) {
			memcpy(conn->refusal, event->data, event->len);
			conn->refusal_len = event->len;
		}
		ofi_conn_end(conn, event->error ? event->error : FI_ECONNRESET);
	} else if (conn->state == OFI_CONNECTING) {
		conn->peer_prefix = event->prefix;
		ofi_conn_up(conn, event->data, event->len);
	} else if (conn->state == OFI_ACCEPTING) {
		ofi_conn_up(conn, NULL, 0);
	}
}

/* Closing a lower endpoint takes its events out of the queue, so each names a live one. */
COMP_APART bool ofi_conn_take_events(struct ofi *ofi)
{
	struct comp_cm_event event;
	bool any = false;

	while (comp_cm_poll(&ofi->cm, &event)) {
		any = true;
		if (event.fid && event.fid->fclass == FI_CLASS_EP)
			take_event(event.fid->context, &event);
	}
	return any;
}
