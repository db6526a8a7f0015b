/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the protocol asks of a transport: reliable, ordered connections that carry packets.
 *
 * A packet that is longer than the receiver's bounce buffer arrives as its first bytes and a body.
 * The receiver says where the body goes, so it is not copied on the way, and sees no later packet
 * until the body is there.
 *
 * A transport reports by events, and only from poll() or from the handlers of its watch set.
 * Whatever it was given comes back through an event, with an error if need be, before closed().
 */
#ifndef COMP_TRANSPORT_H
#define COMP_TRANSPORT_H

#include <rdma/fi_domain.h>
#include <sys/queue.h>
#include <sys/uio.h>

#include "base/limits.h"
#include "base/name.h"

/* Bytes in front of a packet that are the transport's to fill. */
#define COMP_TX_HEADROOM 32
/* Every transport delivers this much of a packet without a body. */
#define COMP_HEAD_MAX (COMP_EAGER_MAX + 256)
/* A transport that cannot pull takes no longer body, since the receiver may have to stage it. */
#define COMP_BODY_MAX COMP_MB(4)
#define COMP_TRANSPORT_FDS 2

/* libfabric's names for these are newer than the oldest headers that comp builds against. */
#define COMP_OPT_CUDA_API_PERMITTED 10
#define COMP_MR_DMABUF (1ULL << 40)

struct comp_dmabuf {
	int fd;
	uint64_t offset;
	size_t len;
	void *base_addr;
};

struct comp_device_memory {
	struct iovec range;
	enum fi_hmem_iface iface;
	int ordinal;
	const struct comp_dmabuf *dmabuf; /* may be NULL */
};

struct comp_conn;

/* The transport's own part of a request. It is also the context of the operations below. */
struct comp_wr {
	int kind, error;
	struct comp_conn *conn;
	uint64_t mark;
};

/* A packet: head, of COMP_HEAD_MAX at most and not starting with 0, then payload, uncopied. */
struct comp_tx {
	struct comp_wr wr;
	TAILQ_ENTRY(comp_tx) entry;
	char *head;
	size_t head_len;
	struct iovec payload;
	struct fid_mr *mr; /* of the payload, from reg() */
	bool apart;	   /* all of the payload is to be a body, so that neither CPU copies it */
	bool gathered;	   /* the NIC is to take the payload from device memory into the packet */
	bool more;	   /* FI_MORE */
};

TAILQ_HEAD(comp_tx_list, comp_tx);

/*
 * One RDMA write or read of tx.payload, which takes its turn among the packets. tx.mr is from
 * pin(). Without it a write is copied, and may have COMP_EAGER_MAX bytes; a read has one, which is
 * dropped.
 */
struct comp_rdma {
	struct comp_tx tx;
	bool writes;
	uint64_t addr, key;
	/* An event. FI_EACCES says that the peer's NIC refused, which ends the connection. */
	void (*done)(struct comp_rdma *rdma, int error);
	void *context;
};

/* Where a body, or what read() finds, is to go. */
struct comp_rx {
	struct comp_wr wr;
	TAILQ_ENTRY(comp_rx) entry;
	struct iovec iov[COMP_IOV_MAX];
	size_t count;
	struct fid_mr *mr;  /* from reg(), of all of iov; or NULL, to leave it to the transport */
	uint64_t addr, key; /* in the peer's memory */
	struct fid_mr *own_mr;
};

TAILQ_HEAD(comp_rx_list, comp_rx);

/* Errors are positive FI_E* codes. */
struct comp_conn_events {
	/* data is what the acceptor gave to accept(), and empty at the acceptor. */
	void (*connected)(struct comp_conn *conn, const void *data, size_t len);
	/* If there is a body, this must call fetch() or close(). */
	void (*packet)(struct comp_conn *conn, const void *bytes, size_t len, size_t body_len);
	/* The packet will arrive with no further call, and its memory is free. */
	void (*sent)(struct comp_conn *conn, struct comp_tx *tx, int error);
	void (*fetched)(struct comp_conn *conn, struct comp_rx *rx, int error);
	/* The last event; the transport then frees conn. data is what reject() was given. */
	void (*closed)(struct comp_conn *conn, int error, const void *data, size_t len);
};

struct comp_conn {
	const struct comp_transport *transport;
	struct comp_name name; /* of the other end, as the connection shows it */
	size_t packet_max;     /* the longest packet that has no body */
	/*
	 * The user may set this in an event that leaves no body to fetch. Unless the connection
	 * ends, no packet is then delivered until it clears this and calls resume().
	 */
	bool paused;
	/*
	 * Short packets wait for uncork() while this is set. The user may set it if there is such a
	 * call, and the transport does while it delivers packets that came together.
	 */
	bool corked;
	/* The user sets these before it connects or accepts. */
	const struct comp_conn_events *events;
	void *owner;
};

/* An endpoint's presence on a transport. */
struct comp_port {
	struct comp_transport *transport;
	struct comp_name name;
	/* This must call accept() or reject(). */
	void (*request)(struct comp_port *port, struct comp_conn *conn, const void *data,
			size_t len);
	void *owner;
};

struct comp_transport_ops {
	/* Makes a connection to name, which is then to be connected. */
	int (*open)(struct comp_port *port, const struct comp_name *name, struct comp_conn **conn);
	/* A failure of these two comes as closed(). */
	void (*connect)(struct comp_conn *conn, const void *data, size_t len);
	void (*accept)(struct comp_conn *conn, const void *data, size_t len);
	/* Frees conn, with no event. */
	void (*reject)(struct comp_conn *conn, const void *data, size_t len);
	/* No buffer is touched afterwards, and no packet is delivered. */
	void (*close)(struct comp_conn *conn);

	void (*send)(struct comp_conn *conn, struct comp_tx *tx);
	/* NULL unless short packets are cheaper together. Clears conn->corked, and sends them. */
	void (*uncork)(struct comp_conn *conn);
	/* Whether a packet with no payload would leave now, and not wait for a later poll. */
	bool (*has_room)(struct comp_conn *conn);
	/* Before close(), once all is sent(): true when closing would lose none of it. */
	bool (*flush)(struct comp_conn *conn);
	/* A transport that pulls also takes less than the whole body. */
	void (*fetch)(struct comp_conn *conn, struct comp_rx *rx);
	/* It may report the packets that have waited, so it is not to be called from an event. */
	void (*resume)(struct comp_conn *conn);
	/* Only if it pulls. A failure leaves the connection up where it can. */
	void (*read)(struct comp_conn *conn, struct comp_rx *rx);
	/* Only if it is local: whether the peer has closed, even if closed() is yet to come. */
	bool (*is_abandoned)(struct comp_conn *conn);
	/* NULL if memory needs no registration. The key of *mr lets the peer read it. */
	int (*reg)(const struct comp_transport *transport, struct iovec memory, bool writable,
		   struct fid_mr **mr);
	/* These two are NULL unless it has RDMA. */
	void (*rdma)(struct comp_conn *conn, struct comp_rdma *rdma);
	/*
	 * With FI_REMOTE_READ or FI_REMOTE_WRITE, the key of *mr covers just this memory and ends
	 * with *mr. It may allow both.
	 */
	int (*pin)(const struct comp_transport *transport, struct iovec memory, uint64_t access,
		   struct fid_mr **mr);

	/* These three are NULL unless its NIC may reach device memory. */
	int (*reg_device)(struct comp_transport *transport, const struct comp_device_memory *memory,
			  struct fid_mr **mr);
	/* Out of such memory to host, or in from there. Returns once the bytes have arrived. */
	int (*copy)(struct comp_transport *transport, struct iovec memory, struct fid_mr *mr,
		    void *host, bool out);
	/* Whether transfers of such memory, and copy(), make no call to CUDA. */
	bool (*works_without_cuda)(struct comp_transport *transport);

	/* Returns whether there was any event. */
	bool (*poll)(struct comp_transport *transport);
	/* If this returns true, fds or the watch set become readable before poll() has news. */
	bool (*may_sleep)(struct comp_transport *transport);
};

struct comp_transport {
	const struct comp_transport_ops *ops;
	bool local;   /* its peers are on this node */
	bool pulls;   /* the receiver reads bodies from the sender's memory */
	bool lingers; /* a packet to a closed peer destroys what that peer still had under way */
	bool polls_in_kernel;
	bool reaches_devices; /* until reg_device() has shown that it does not */
	bool has_events;      /* that the next poll will report */
	size_t conn_count;
	size_t rdma_max;	     /* the longest write or read */
	size_t inline_max;	     /* the longest write that its work request holds */
	size_t gather_min;	     /* the shortest packet that can be gathered; 0 if none can */
	int fds[COMP_TRANSPORT_FDS]; /* -1 for none */
};

static inline size_t comp_tx_len(const struct comp_tx *tx)
{
	return tx->head_len + tx->payload.iov_len;
}

/* How much of the payload travels with the head. */
static inline size_t comp_tx_lead(const struct comp_conn *conn, const struct comp_tx *tx)
{
	if (tx->apart)
		return 0;
	if (comp_tx_len(tx) <= conn->packet_max)
		return tx->payload.iov_len;
	/* A pushed body starts a new segment, so the packet had better fill its own. */
	return conn->transport->pulls ? 0 : conn->packet_max - tx->head_len;
}

static inline size_t comp_rx_len(const struct comp_rx *rx)
{
	size_t len = 0;

	for (size_t i = 0; i < rx->count; i++)
		len += rx->iov[i].iov_len;
	return len;
}

#endif /* COMP_TRANSPORT_H */
