/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packets to and from a connected peer.
 *
 * A receiver sends credit and feedback only beside other packets, or when asked. A packet to a peer
 * that has closed causes a TCP reset, which drops that peer's unsent data, so a sender must know
 * what is still to come before it closes.
 */
#include "peer/packet.h"

#include <assert.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/hot.h"

/* A receiver that had no credit to give is left alone for this long. */
#define ASK_PAUSE COMP_MS
/* A body that the receiver pulls queues nowhere, and only pins memory. */
#define PULLED_WEIGHT_SHARE 16
/* tcp 2.x takes 16 KiB for each send that it queues, however short, and never frees them. */
#define PUSHED_WEIGHT_MIN COMP_KB(16)

struct comp_packet *comp_packet_new(struct comp_peer *peer, enum comp_packet_type type,
				    uint16_t flags, size_t head_len)
{
	size_t size = MAX(sizeof(struct comp_packet) + head_len, COMP_SHORT_BLOCK);
	struct comp_packet *packet = comp_staging_alloc(peer->peers->staging, size);

	assert(sizeof(struct comp_seal) + head_len <= COMP_HEAD_MAX);
	if (!packet)
		return NULL;
	packet->tx.head = (char *)packet->hdr;
	packet->tx.head_len = head_len;
	packet->tx.payload = (struct iovec){ NULL, 0 };
	packet->tx.mr = NULL;
	packet->tx.apart = false;
	packet->tx.gathered = false;
	packet->tx.more = false;
	packet->done = NULL;
	packet->staging = NULL;
	packet->size = size;
	packet->hdr[0] = (struct comp_hdr){ .type = type, .flags = flags };
	return packet;
}

void comp_packet_drop(struct comp_peer *peer, struct comp_packet *packet, int error)
{
	struct comp_staging_pool *pool = peer->peers->staging;

	if (packet->staging)
		comp_staging_put(pool, packet->staging);
	else if (packet->tx.mr)
		fi_close(&packet->tx.mr->fid);
	if (packet->done)
		packet->done(peer, packet, error);
	comp_staging_free(pool, packet, packet->size);
}

static COMP_APART void seal(struct comp_tx *tx)
{
	struct comp_seal *seal = (struct comp_seal *)tx->head - 1;

	*seal = (struct comp_seal){ COMP_PKT_SEAL, tx->head_len,
				    comp_checksum(tx->head, tx->head_len) };
	tx->head = (char *)seal;
	tx->head_len += sizeof(*seal);
}

static size_t weight_of(const struct comp_conn *conn, const struct comp_packet *packet)
{
	size_t len = packet->tx.payload.iov_len;

	if (packet->staging)
		len = packet->staging->len;
	else if (conn->transport->pulls)
		len /= PULLED_WEIGHT_SHARE;
	return MAX(packet->size + len, conn->transport->pulls ? 0 : PUSHED_WEIGHT_MIN);
}

static void count_sent(struct comp_peer *peer, struct comp_packet *packet, size_t len)
{
	struct comp_traffic *traffic = &peer->traffic;

	packet->weight = weight_of(peer->conn, packet);
	traffic->sent++;
	traffic->packets++;
	traffic->bytes += len;
	traffic->weight += packet->weight;
	traffic->asks += !!(packet->hdr->flags & COMP_FLAG_ASK);
	traffic->used = true;
	comp_count_wire(peer->peers->counters, COMP_SENT, len, peer->conn->transport->local);
	if (peer->counters)
		peer->counters->wire += len;
}

void comp_packet_send(struct comp_peer *peer, struct comp_packet *packet)
{
	struct comp_peers *peers = peer->peers;
	struct comp_conn *conn = peer->conn;
	struct comp_hdr *hdr = packet->hdr;
	size_t len = comp_tx_len(&packet->tx);
	int64_t stamped_at = 0;

	if (peer->state != COMP_PEER_UP) {
		comp_packet_drop(peer, packet, FI_ECONNRESET);
		return;
	}
	hdr->confirms = MIN(peer->traffic.to_confirm, UINT8_MAX);
	peer->traffic.to_confirm -= hdr->confirms;
	hdr->credit = comp_credit_collect(&peer->credit, &peers->credit);
	if (!conn->transport->local)
		stamped_at = comp_feedback_stamp(&peer->link, hdr, len,
						 conn->corked && !packet->tx.payload.iov_len);
	if (peers->settings->checksum)
		seal(&packet->tx);
	count_sent(peer, packet, comp_tx_len(&packet->tx));
	conn->transport->ops->send(conn, &packet->tx);
	if (stamped_at && comp_feedback_measures(len))
		comp_feedback_sent(&peer->link, peers->timing, len, stamped_at);
}

COMP_HOT void comp_packet_sent(struct comp_conn *conn, struct comp_tx *tx, int error)
{
	struct comp_packet *packet = container_of(tx, struct comp_packet, tx);
	struct comp_peer *peer = conn->owner;

	peer->traffic.packets--;
	peer->traffic.bytes -= comp_tx_len(tx);
	peer->traffic.weight -= packet->weight;
	comp_packet_drop(peer, packet,
			 error && peer->state == COMP_PEER_CLOSING ? peer->error : error);
	peer->peers->events->room(peer);
}

COMP_APART void comp_packet_status(struct comp_peer *peer, uint16_t flags)
{
	struct comp_packet *packet =
		comp_packet_new(peer, COMP_PKT_STATUS, flags, sizeof(struct comp_hdr));

	if (packet)
		comp_packet_send(peer, packet);
	else if (flags & COMP_FLAG_ANSWER)
		comp_peer_fail(peer, FI_ENOMEM, "there is no memory to answer it");
}

void comp_packet_ask_for_credit(struct comp_peer *peer)
{
	if (!peer->traffic.asks && comp_now() >= peer->traffic.ask_at)
		comp_packet_status(peer, COMP_FLAG_ASK | COMP_FLAG_STARVED);
}

/* Returns the header that the seal vouches for, or NULL. */
static COMP_APART const struct comp_hdr *unseal(const struct comp_seal *seal, size_t len)
{
	if (len < sizeof(*seal) || seal->type != COMP_PKT_SEAL || seal->len > len - sizeof(*seal) ||
	    seal->sum != comp_checksum(seal + 1, seal->len))
		return NULL;
	return (const struct comp_hdr *)(seal + 1);
}

static void take_header(struct comp_peer *peer, const struct comp_hdr *hdr)
{
	peer->traffic.used = true;
	peer->traffic.confirmed += hdr->confirms;
	comp_credit_receive(&peer->credit, hdr->credit);
	if (hdr->flags & COMP_FLAG_STARVED ||
	    (hdr->flags & COMP_FLAG_ASK && comp_credit_is_filling(&peer->credit)))
		comp_credit_grow(&peer->credit, &peer->peers->credit);
	if (!(hdr->flags & COMP_FLAG_ANSWER) || !peer->traffic.asks)
		return;
	peer->traffic.asks--;
	peer->traffic.ask_at = hdr->credit ? 0 : comp_now() + ASK_PAUSE;
}

static void note_whole(struct comp_peer *peer, const struct comp_hdr *hdr, size_t len)
{
	peer->traffic.to_confirm++;
	if (!peer->conn->transport->local)
		comp_feedback_arrived(&peer->link, peer->peers->timing, hdr, len);
}

COMP_HOT void comp_packet_arrived(struct comp_conn *conn, const void *bytes, size_t len,
				  size_t body_len)
{
	struct comp_peer *peer = conn->owner;
	const struct comp_hdr *hdr = bytes;

	comp_count_wire(peer->peers->counters, COMP_RECEIVED, len + body_len,
			conn->transport->local);
	if (peer->sealed) {
		hdr = unseal(bytes, len);
		if (!hdr) {
			comp_peer_fail(peer, FI_ECRC, "a packet arrived damaged");
			return;
		}
		len -= sizeof(struct comp_seal);
	}
	if (len < sizeof(*hdr) || body_len > COMP_BODY_MAX)
		goto malformed;
	take_header(peer, hdr);
	if (body_len) {
		peer->traffic.hdr = *hdr;
		peer->traffic.len = len + body_len;
	} else {
		note_whole(peer, hdr, len);
	}
	if (!peer->peers->events->packet(peer, hdr, len, body_len))
		goto malformed;
	assert(!body_len || peer->traffic.body || peer->state == COMP_PEER_CLOSING);
	if (!body_len && hdr->flags & COMP_FLAG_ASK)
		comp_packet_status(peer, COMP_FLAG_ANSWER);
	return;

malformed:
	comp_peer_fail(peer, FI_EIO, "it sent a malformed packet");
}

void comp_packet_fetch(struct comp_peer *peer, struct comp_rx *rx)
{
	assert(!peer->traffic.body);
	peer->traffic.body = rx;
	peer->conn->transport->ops->fetch(peer->conn, rx);
}

void comp_packet_fetched(struct comp_conn *conn, struct comp_rx *rx, int error)
{
	struct comp_peer *peer = conn->owner;

	if (rx == peer->traffic.body) {
		peer->traffic.body = NULL;
		note_whole(peer, &peer->traffic.hdr, peer->traffic.len);
		if (peer->traffic.hdr.flags & COMP_FLAG_ASK)
			comp_packet_status(peer, COMP_FLAG_ANSWER);
	}
	peer->peers->events->fetched(
		peer, rx, error && peer->state == COMP_PEER_CLOSING ? peer->error : error);
}
