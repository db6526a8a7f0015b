/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of the ofi transport share: its state, and the life of a connection. */
#ifndef COMP_OFI_CONN_H
#define COMP_OFI_CONN_H

#include <rdma/fi_errno.h>

#include "base/container.h"
#include "transport/ofi/ofi.h"

/*
 * NEW -> CONNECTING -> UP -> ENDED
 * NEW -> ACCEPTING  -> UP -> ENDED
 *
 * Any state may lead to ENDED. The lower endpoint is then closed, and the connection is freed once
 * the CQ has run empty, since that may still hold its last packets.
 */
enum ofi_state {
	OFI_NEW,
	OFI_CONNECTING,
	OFI_ACCEPTING,
	OFI_UP,
	OFI_ENDED,
};

struct ofi_conn {
	struct comp_conn conn;
	struct ofi *ofi;
	TAILQ_ENTRY(ofi_conn) entry; /* among the ended */
	struct fid_ep *ep;
	enum ofi_state state;
	bool muted; /* its user has closed it */
	int error;
	void *refusal; /* the data that the peer rejected it with */
	size_t refusal_len;
	/* The first bytes of each side's connection data, which mean what the carrier says. */
	uint32_t prefix, peer_prefix;
	/* Of a request that has been neither accepted nor rejected. */
	struct fid_pep *pep;
	struct fid *handle;
};

/* How packets and bodies move: pushed through a byte stream, or pulled by RDMA. */
struct ofi_carrier {
	size_t size, conn_size; /* of its structs, which begin with struct ofi and ofi_conn */
	void (*fill)(struct comp_transport *transport, struct comp_transport_ops *ops);
	int (*open)(struct ofi *ofi);
	void (*close)(struct ofi *ofi);
	/* Before the lower endpoint is enabled. Sets conn->prefix. */
	int (*attach)(struct ofi_conn *conn);
	void (*start)(struct ofi_conn *conn);
	/* Gives back all that is open, and frees what attach() made, if it ran. */
	void (*detach)(struct ofi_conn *conn);
	void (*complete)(struct ofi *ofi, struct comp_wr *wr, size_t len, int error);
};

struct ofi {
	struct comp_transport transport;
	struct comp_transport_ops ops;
	const struct ofi_carrier *carrier;
	const struct comp_lower *lower;
	struct fid_domain *domain;
	struct fid_cq *cq;
	struct comp_cm cm;
	struct comp_watch watch;
	struct comp_watch_set *watches;
	struct comp_loopback *loopback; /* NULL until it is needed */
	int loopback_error;
	TAILQ_HEAD(, ofi_conn) ended;
	size_t joining; /* connections that are CONNECTING or ACCEPTING */
	int eq_due;	/* counts polls down to a read of the EQ; 0 if none is needed */
	bool again;	/* a completion is likely to be there already */
	bool received;	/* the latest poll brought a packet */
	bool quiet;	/* the CQ's descriptor is known to tell of any news */
};

/* The EQ is read after this many busy polls, or a few idle ones, since a read is a system call. */
#define OFI_EQ_POLLS 1024

extern const struct ofi_carrier ofi_stream, ofi_rdma;

static inline struct ofi *ofi_of(const struct comp_transport *transport)
{
	return container_of(transport, struct ofi, transport);
}

static inline struct ofi_conn *ofi_conn_of(struct comp_conn *conn)
{
	return container_of(conn, struct ofi_conn, conn);
}

/* Sends one piece, with FI_MORE if asked. */
static inline ssize_t ofi_send(struct ofi_conn *conn, void *bytes, size_t len, void *desc,
			       bool more, struct comp_wr *wr)
{
	if (!more)
		return fi_send(conn->ep, bytes, len, desc, 0, wr);
	return fi_sendmsg(conn->ep,
			  &(struct fi_msg){ .msg_iov = &(struct iovec){ bytes, len },
					    .desc = desc ? &desc : NULL,
					    .iov_count = 1,
					    .context = wr },
			  FI_COMPLETION | FI_MORE);
}

/* Once, if ret may be the failure of a call that has met the limit on locked memory. */
void ofi_explain_pinning(const struct ofi *ofi, int ret);

/* NULL when out of memory. */
struct ofi_conn *ofi_conn_new(struct ofi *ofi);
void ofi_conn_up(struct ofi_conn *conn, const void *data, size_t len);
/* error is a positive FI_E* code. */
void ofi_conn_end(struct ofi_conn *conn, int error);
/* Reports and frees the connections that have ended. The CQ must hold nothing of theirs. */
void ofi_conn_reap(struct ofi *ofi);
/* Returns whether there were any. */
bool ofi_conn_take_events(struct ofi *ofi);
/* The operations of connecting and closing. */
void ofi_conn_fill(struct comp_transport_ops *ops);

/* The operations on device memory. */
void ofi_hmem_fill(struct comp_transport *transport, struct comp_transport_ops *ops);
void ofi_hmem_close(struct ofi *ofi);

int ofi_port_open_conn(struct comp_port *port, const struct comp_name *name,
		       struct comp_conn **conn);

#endif /* COMP_OFI_CONN_H */
