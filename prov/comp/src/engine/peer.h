/* SPDX-License-Identifier: BSD-2-Clause */
/* Another endpoint: the ordered stream of packets to it, and what is open with it. */
#ifndef COMP_PEER_H
#define COMP_PEER_H

#include "engine/op.h"

enum comp_inflow_state {
	COMP_INFLOW_NONE, /* nothing heard yet */
	COMP_INFLOW_OPEN,
	COMP_INFLOW_BROKEN, /* given up; packets are dropped until a HELLO opens a new stream */
};

/* What a peer decodes. See compat.h. */
enum comp_peer_codecs {
	COMP_CODECS_UNKNOWN,
	COMP_CODECS_ASKED,
	COMP_CODECS_FIRST, /* those of the first release */
	COMP_CODECS_ALL,
};

struct comp_peer {
	struct comp_engine *engine;
	TAILQ_ENTRY(comp_peer) entry, active_entry;
	struct comp_hash_node by_name, by_stream;
	struct comp_name name;
	fi_addr_t index; /* the application's, once known */
	fi_addr_t link_addr;
	struct comp_neighbour *neighbour; /* NULL if the link carries the streams */
	bool routed;			  /* that has been settled for this stream */
	bool active;
	int fault; /* positive FI_E* code; the next pump resets the peer */

	struct comp_op_list mine, theirs; /* all that is open, oldest first */
	struct comp_op_list queued;	  /* not yet opened; they leave in order */
	struct comp_op_list sending;

	uint64_t tx_stream;
	uint32_t tx_seq;
	bool greeted;			/* a HELLO is in the stream */
	bool connected;			/* the link has taken a packet */
	bool refused;			/* the link has not taken the latest one */
	struct comp_packet_list outbox; /* not yet with the link */
	struct comp_packet_list sent;	/* with the link */
	struct comp_packet_list posted; /* direct receives */
	size_t packets, bulk_packets;	/* made and not yet done; raw stretches aside */
	size_t speculative;
	size_t credit; /* units that we may spend */
	enum comp_peer_codecs codecs;

	enum comp_inflow_state inflow;
	uint64_t rx_stream;
	uint32_t rx_seq;
	uint32_t era; /* how often its operations were forgotten */
	bool checked; /* its stream has checksums */
	bool retired; /* its address was removed, so another endpoint may take it over */
	size_t credit_window, credit_held, credit_owed; /* the peer's, in units */

	struct comp_loan loan;	/* of the peer's ring, to our stream */
	struct comp_ring *ring; /* ours, lent to its stream; or NULL */
	size_t untold;		/* bytes of its large packets since we last gave it terms */

	uint64_t plain_sent, wire_sent;

	struct comp_policy policy;
	struct comp_meter meter;
	int64_t away; /* the engine's, as of the latest feedback */
	int64_t marked_at;
	unsigned int marks;
	uint16_t acknowledged; /* the latest hdr.received */
	size_t unreported;     /* bytes sent since then */

	bool lost;	      /* the connection has ended, and the link has taken nothing since */
	uint64_t lost_stream; /* ours at that time */
	unsigned int silent_seconds, refused_seconds, stranded_seconds, pinged_seconds, gap_seconds;
	unsigned int knock_seconds;   /* of the engine's knock, if that is at this peer; else 0 */
	unsigned int knocked_at;      /* refused_seconds at the latest knock */
	bool pinged, pinged_past_gap; /* since the last watch */
};

static inline bool comp_peer_is_local(const struct comp_peer *peer)
{
	return peer->neighbour;
}

/* Whether its packets take effect. */
static inline bool comp_peer_is_heard(const struct comp_peer *peer)
{
	return peer->inflow == COMP_INFLOW_OPEN && !peer->fault;
}

int comp_peer_by_index(struct comp_engine *engine, fi_addr_t index, struct comp_peer **peer);
/* Makes the peer if it is new. NULL when out of memory. */
struct comp_peer *comp_peer_by_name(struct comp_engine *engine, const struct comp_name *name);
/* What a completion reports as its source. */
fi_addr_t comp_peer_source(struct comp_peer *peer);

/* Has the next progress pump the peer. */
void comp_peer_activate(struct comp_peer *peer);
/* Safe anywhere, since the reset itself waits for the next pump. */
void comp_peer_fault(struct comp_peer *peer, int error, const char *why);
/* The same, where messages are lost that no operation of ours knows of. */
void comp_peer_lose_messages(struct comp_peer *peer, int error, const char *why);
/* The connection that carried the present stream has ended. Call it before the reset. */
void comp_peer_note_loss(struct comp_peer *peer);
/* Fails what the peer began, and takes back its credit. */
void comp_peer_forget_theirs(struct comp_peer *peer, int error);
/* Fails all that is open with the peer, and starts a new stream to it. */
void comp_peer_reset(struct comp_peer *peer, int error);

/* A packet with a zeroed header of header_len bytes. NULL when out of memory. */
struct comp_packet *comp_peer_packet(struct comp_peer *peer, struct comp_pool *pool,
				     enum comp_packet_type type, size_t header_len);
/* Appends a packet to the stream. It holds op, which may be NULL, until it is done. */
void comp_peer_enqueue(struct comp_packet *packet, struct comp_op *op);
/* Frees a packet that is in no list. */
void comp_peer_drop(struct comp_packet *packet, int error);
void comp_peer_drop_all(struct comp_packet_list *packets, int error);

/* Enqueues a packet that is all header and returns it to fill in, or NULL after a fault. */
void *comp_peer_control(struct comp_peer *peer, enum comp_packet_type type, size_t len);
void comp_peer_ack(struct comp_peer *peer, uint64_t id, uint8_t flags, int error);
void comp_peer_greet(struct comp_peer *peer);
void comp_peer_ping(struct comp_peer *peer, uint8_t flags);
/* Returns whether the link has taken a SUMMONS. */
bool comp_peer_summon(struct comp_peer *peer);

/* Hands the link as much of the outbox as it takes. */
void comp_peer_flush(struct comp_peer *peer);
/* Waits until no device or thread is encoding for the peer. */
void comp_peer_settle(struct comp_peer *peer);
/* Takes back the memory of a sent packet that the link will neither read nor finish. */
void comp_peer_strand(struct comp_packet *packet);
/* The link is done with a packet. */
void comp_peer_packet_done(struct comp_packet *packet, size_t len, int error);

#endif /* COMP_PEER_H */
