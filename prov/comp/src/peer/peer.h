/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's peers: finding them, and the life of the connection to each. */
#ifndef COMP_PEER_H
#define COMP_PEER_H

#include "peer/addresses.h"
#include "peer/credit.h"
#include "peer/feedback.h"
#include "pipeline/staging.h"
#include "settings/settings.h"

/*
 * IDLE -> CONNECTING -> UP -> CLOSING -> IDLE
 * IDLE -> ACCEPTING  -> UP
 * CONNECTING -> ACCEPTING, when two requests cross and the peer's serves
 *
 * Any state may lead to CLOSING, and the end of the connection leads from any state to IDLE.
 */
enum comp_peer_state {
	COMP_PEER_IDLE,
	COMP_PEER_CONNECTING,
	COMP_PEER_ACCEPTING,
	COMP_PEER_UP,
	COMP_PEER_CLOSING,
};

struct comp_peer;
struct comp_peers;

/* Errors are positive FI_E* codes. */
struct comp_peer_events {
	/* Returns zeroed memory from malloc() that begins with a peer, or NULL. */
	struct comp_peer *(*make)(void);
	/* data is the application's, on an FI_EP_MSG endpoint. */
	void (*up)(struct comp_peer *peer, const void *data, size_t len);
	/* Returns false if the packet is malformed. Otherwise a body must have been fetched. */
	bool (*packet)(struct comp_peer *peer, const struct comp_hdr *hdr, size_t len,
		       size_t body_len);
	void (*fetched)(struct comp_peer *peer, struct comp_rx *rx, int error);
	/* The transport has finished with a packet. */
	void (*room)(struct comp_peer *peer);
	/* All packets have been given back. data is what the request was rejected with. */
	void (*down)(struct comp_peer *peer, int error, const void *data, size_t len);
	/* Something may have been lost that belongs to no operation of the application's. */
	void (*alarm)(struct comp_peers *peers, int error);
};

struct comp_peers {
	/* The endpoint fills these in. */
	const struct comp_peer_events *events;
	const struct comp_settings *settings;
	struct comp_counters *counters;
	struct comp_staging_pool *staging;
	struct comp_timing *timing;
	size_t link_bits;		  /* a second, as the NIC states them; or 0 */
	struct comp_addresses *addresses; /* NULL for FI_EP_MSG */
	struct comp_port *network, *node; /* may be NULL */
	uint16_t features;		  /* KEYS and COUNTS, for its hellos */

	uint64_t id;
	uint32_t last_serial;
	struct comp_credit_pool credit;
	TAILQ_HEAD(, comp_peer) all;
	struct comp_hash by_name;
	struct comp_peer **by_index;
	size_t index_count;
	bool closing, complained;
};

/* The packets between the two ends. peer/packet.c writes it. */
struct comp_traffic {
	size_t packets;	   /* that the transport has */
	size_t bytes;	   /* of those */
	size_t weight;	   /* of the window, that they take */
	unsigned int asks; /* not yet answered */
	int64_t ask_at;	   /* the earliest time to ask for credit again */
	bool used;	   /* a packet has passed, either way */
	uint64_t sent, confirmed;
	size_t to_confirm;
	/* Of the packet whose body is being fetched. */
	struct comp_rx *body;
	struct comp_hdr hdr;
	size_t len;
};

struct comp_peer {
	struct comp_peers *peers;
	struct comp_conn *conn;
	enum comp_peer_state state;
	int error;	   /* that it is CLOSING for */
	bool sealed;	   /* its packets carry checksums */
	bool broke;	   /* a connection that was in use has ended */
	uint16_t features; /* of its hello */
	uint32_t epoch;	   /* counts its connections */
	size_t refs;
	/* The source of its messages: itself, unless it is a name's second connection. */
	struct comp_peer *source;
	fi_addr_t index;		     /* FI_ADDR_NOTAVAIL if not known */
	struct comp_peer_counters *counters; /* may be NULL */

	struct comp_credit credit;
	struct comp_traffic traffic;
	struct comp_link link;

	uint64_t id; /* of the endpoint that it was last connected to */
	/* As in a hello. */
	uint64_t lost_id;
	uint32_t lost_serial, serial, remote_serial;
	struct comp_name name;
	TAILQ_ENTRY(comp_peer) entry;
	struct comp_hash_node node;
};

/* The table. peers must be zeroed but for what the endpoint fills in. */
int comp_peers_init(struct comp_peers *peers);
/* No peer may have a connection or an operation. */
void comp_peers_destroy(struct comp_peers *peers);
/* These return a peer that the caller holds, or NULL when out of memory. name may be NULL. */
struct comp_peer *comp_peer_new(struct comp_peers *peers, const struct comp_name *name);
struct comp_peer *comp_peer_by_name(struct comp_peers *peers, const struct comp_name *name);
/* The table holds this one until the address is forgotten. */
int comp_peer_look_up(struct comp_peers *peers, fi_addr_t index, struct comp_peer **peer);
void comp_peers_forget(struct comp_peers *peers, fi_addr_t index);
void comp_peer_free(struct comp_peer *peer);

static inline int comp_peer_by_index(struct comp_peers *peers, fi_addr_t index,
				     struct comp_peer **peer)
{
	if (index >= peers->index_count || !peers->by_index[index])
		return comp_peer_look_up(peers, index, peer);
	*peer = peers->by_index[index];
	return 0;
}

static inline struct comp_peer *comp_peer_hold(struct comp_peer *peer)
{
	peer->refs++;
	return peer;
}

static inline void comp_peer_release(struct comp_peer *peer)
{
	if (!--peer->refs)
		comp_peer_free(peer);
}

/* The address that the application knows a source by, or FI_ADDR_NOTAVAIL. */
static inline fi_addr_t comp_peer_index(struct comp_peer *source)
{
	if (source->index == FI_ADDR_NOTAVAIL && source->peers->addresses)
		source->index = comp_addresses_find(source->peers->addresses, &source->name);
	return source->index;
}

static inline bool comp_peer_is_local(const struct comp_peer *peer)
{
	return peer->conn && peer->conn->transport->local;
}

/* The connection is closed, and down() follows. error is a positive FI_E* code. */
void comp_peer_close(struct comp_peer *peer, int error);
/* The same for a peer whose packets cannot be taken. The application gets an alarm. */
void comp_peer_fail(struct comp_peer *peer, int error, const char *why);

#endif /* COMP_PEER_H */
