/* SPDX-License-Identifier: BSD-2-Clause */
/* Packets to and from a connected peer: their headers, credit, feedback and checksums. */
#ifndef COMP_PACKET_H
#define COMP_PACKET_H

#include "peer/peer.h"

struct comp_packet {
	struct comp_tx tx;
	/* Called, if set, when the transport has finished with the packet. */
	void (*done)(struct comp_peer *peer, struct comp_packet *packet, int error);
	void *context;
	uint64_t flags;
	/* What holds the payload, which is freed with the packet; or NULL, if that is lent. */
	struct comp_staging *staging;
	size_t size, weight;
	char headroom[COMP_TX_HEADROOM + sizeof(struct comp_seal)];
	struct comp_hdr hdr[];
};

/* The head has a header of this type, and is otherwise not cleared. NULL when out of memory. */
struct comp_packet *comp_packet_new(struct comp_peer *peer, enum comp_packet_type type,
				    uint16_t flags, size_t head_len);
/* For a packet that is not sent. */
void comp_packet_drop(struct comp_peer *peer, struct comp_packet *packet, int error);
/* If the peer is not UP, the packet fails. */
void comp_packet_send(struct comp_peer *peer, struct comp_packet *packet);

/* For a packet that opens a message, and will be sent. */
static inline void comp_packet_pay(struct comp_peer *peer, struct comp_packet *packet, size_t cost)
{
	if (comp_credit_spend(&peer->credit, cost, peer->traffic.asks))
		packet->hdr->flags |= COMP_FLAG_ASK;
}

/* Sends a bare header. */
void comp_packet_status(struct comp_peer *peer, uint16_t flags);
/* For a sender that cannot go on without credit. */
void comp_packet_ask_for_credit(struct comp_peer *peer);
/* Fetches the body of the packet that is being delivered. */
void comp_packet_fetch(struct comp_peer *peer, struct comp_rx *rx);

/* The events of a connection. */
void comp_packet_arrived(struct comp_conn *conn, const void *bytes, size_t len, size_t body_len);
void comp_packet_sent(struct comp_conn *conn, struct comp_tx *tx, int error);
void comp_packet_fetched(struct comp_conn *conn, struct comp_rx *rx, int error);

#endif /* COMP_PACKET_H */
