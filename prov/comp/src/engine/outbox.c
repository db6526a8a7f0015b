/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a packet to a peer: made, queued in order, numbered, sent and freed. */
#include <string.h>
#include <sys/param.h>

#include "engine/checksum.h"
#include "engine/chunk.h"
#include "engine/feedback.h"
#include "engine/lending.h"
#include "engine/local.h"

struct comp_packet *comp_peer_packet(struct comp_peer *peer, struct comp_pool *pool,
				     enum comp_packet_type type, size_t header_len)
{
	struct comp_packet *packet = comp_pool_get(pool);
	struct comp_hdr *hdr;

	if (!packet)
		return NULL;
	hdr = memset(packet->data, 0, MAX(header_len, sizeof(*hdr)));
	hdr->mark = COMP_WIRE_MARK;
	hdr->type = type;
	packet->len = header_len;
	packet->peer = peer;
	packet->stream = peer->tx_stream;
	peer->packets++;
	return packet;
}

void comp_peer_drop(struct comp_packet *packet, int error)
{
	struct comp_peer *peer = packet->peer;
	struct comp_op *op = packet->op;

	peer->packets -= packet->role == COMP_ROLE_PACKET;
	if (packet->bulk) {
		peer->bulk_packets--;
		comp_peer_activate(peer);
	}
	comp_pool_put(packet);
	if (op)
		comp_op_release(op, error);
}

void comp_peer_drop_all(struct comp_packet_list *packets, int error)
{
	struct comp_packet *packet;

	while ((packet = TAILQ_FIRST(packets))) {
		TAILQ_REMOVE(packets, packet, entry);
		comp_peer_drop(packet, error);
	}
}

static struct comp_packet *control_packet(struct comp_peer *peer, enum comp_packet_type type,
					  size_t len)
{
	struct comp_packet *packet = comp_peer_packet(peer, &peer->engine->header_pool, type, len);

	if (!packet)
		comp_peer_fault(peer, FI_ENOMEM, "cannot make a packet");
	return packet;
}

static void introduce(const struct comp_peer *peer, struct comp_hello *hello)
{
	hello->magic = COMP_WIRE_MAGIC;
	hello->version = COMP_WIRE_VERSION;
	hello->dropped = peer->inflow == COMP_INFLOW_BROKEN ? peer->rx_stream : 0;
	hello->name_len = peer->engine->name.len;
	memcpy(hello->name, peer->engine->name.bytes, sizeof(hello->name));
}

void comp_peer_greet(struct comp_peer *peer)
{
	struct comp_packet *packet;

	if (peer->greeted)
		return;
	packet = control_packet(peer, COMP_PKT_HELLO, sizeof(struct comp_hello));
	if (!packet)
		return;
	introduce(peer, (struct comp_hello *)packet->data);
	TAILQ_INSERT_TAIL(&peer->outbox, packet, entry);
	peer->greeted = true;
	comp_peer_activate(peer);
}

void comp_peer_ping(struct comp_peer *peer, uint8_t flags)
{
	struct comp_hello *ping = comp_peer_control(peer, COMP_PKT_PING, sizeof(*ping));

	if (!ping)
		return;
	ping->hdr.flags = flags;
	introduce(peer, ping);
}

void comp_peer_enqueue(struct comp_packet *packet, struct comp_op *op)
{
	struct comp_peer *peer = packet->peer;

	comp_peer_greet(peer);
	/* Only beside another packet: one that finds the peer closed discards what it queued. */
	if (peer->untold)
		comp_lending_tell(peer);
	if (packet->bulk)
		comp_feedback_calibrate(peer);
	packet->op = op;
	if (op)
		op->holds++;
	TAILQ_INSERT_TAIL(&peer->outbox, packet, entry);
	comp_peer_activate(peer);
}

void *comp_peer_control(struct comp_peer *peer, enum comp_packet_type type, size_t len)
{
	struct comp_packet *packet = control_packet(peer, type, len);

	if (!packet)
		return NULL;
	comp_peer_enqueue(packet, NULL);
	return packet->data;
}

void comp_peer_ack(struct comp_peer *peer, uint64_t id, uint8_t flags, int error)
{
	struct comp_ack *ack = comp_peer_control(peer, COMP_PKT_ACK, sizeof(*ack));

	if (!ack)
		return;
	ack->hdr.flags = flags;
	ack->id = id;
	ack->error = error;
}

/* Turns a chunk that could not be made into the news that its operation has failed. */
static void abort_chunk(struct comp_packet *packet, int error)
{
	struct comp_op *op = packet->op;

	*(struct comp_ack *)packet->data = (struct comp_ack){
		.hdr = { .mark = COMP_WIRE_MARK,
			 .type = COMP_PKT_ACK,
			 .flags = comp_op_is_mine(op) ? 0 : COMP_FLAG_REPLY },
		.id = op->id,
		.error = error,
	};
	packet->len = sizeof(struct comp_ack);
	op->ack = false;
	if (op->state != COMP_OP_DONE)
		comp_op_end(op, error);
	else if (!op->error)
		op->error = error;
}

static bool is_encoded(struct comp_packet *packet)
{
	int ret = comp_packet_is_filling(packet) ? comp_chunk_poll_encode(packet) : 0;

	if (ret && ret != -FI_EINPROGRESS)
		abort_chunk(packet, -ret);
	return ret != -FI_EINPROGRESS;
}

void comp_peer_settle(struct comp_peer *peer)
{
	struct comp_packet *packet;

	TAILQ_FOREACH(packet, &peer->outbox, entry) {
		while (!is_encoded(packet))
			;
	}
}

static int resolve(struct comp_peer *peer)
{
	if (peer->link_addr != FI_ADDR_NOTAVAIL)
		return 0;
	return comp_link_resolve(&peer->engine->link, peer->name.bytes, &peer->link_addr);
}

static int send_on_link(struct comp_packet *packet, struct iovec head)
{
	struct comp_peer *peer = packet->peer;
	struct comp_link *link = &peer->engine->link;
	size_t len = head.iov_len + packet->tail.iov_len;
	int ret = resolve(peer);

	if (ret)
		return ret;
	if (packet->role == COMP_ROLE_DIRECT_SEND)
		return comp_link_send_direct(link, peer->link_addr, packet->tail, packet->tail_mr,
					     packet->direct_tag, packet);
	if (comp_ring_is_wanted(link, len) && comp_loan_has_room(&peer->loan, len))
		return comp_loan_write(link, &peer->loan, peer->link_addr, head, packet->tail,
				       &packet->seal, packet);
	return comp_link_send(link, peer->link_addr, head, packet->data_mr, packet->tail, packet);
}

static int send_on_route(struct comp_packet *packet, struct iovec head)
{
	return comp_peer_is_local(packet->peer) ? comp_local_send(packet, head)
						: send_on_link(packet, head);
}

static void count_sent(const struct comp_packet *packet)
{
	struct comp_peer *peer = packet->peer;

	peer->connected = true;
	peer->lost = false;
	peer->engine->stats.tx_wire_bytes += comp_packet_wire_len(packet);
	peer->wire_sent += comp_packet_wire_len(packet);
}

static void leave_with_link(struct comp_packet *packet)
{
	packet->peer->engine->link_sends++;
	TAILQ_INSERT_TAIL(&packet->peer->sent, packet, entry);
}

bool comp_peer_summon(struct comp_peer *peer)
{
	struct comp_packet *packet =
		control_packet(peer, COMP_PKT_SUMMONS, sizeof(struct comp_hdr));
	int ret;

	if (!packet)
		return false;
	ret = send_on_link(packet, (struct iovec){ packet->data, packet->len });
	if (ret) {
		comp_peer_drop(packet, 0);
		if (ret != -FI_EAGAIN)
			comp_peer_fault(peer, -ret, "cannot send");
		return false;
	}
	packet->posted_at = 0;
	count_sent(packet);
	leave_with_link(packet);
	return true;
}

/* Numbering a packet only now leaves no gap when one is dropped or refused. */
static int transmit(struct comp_peer *peer, struct comp_packet *packet)
{
	struct comp_hdr *hdr = (struct comp_hdr *)packet->data;
	struct iovec head = { packet->data, packet->len };
	int ret;

	if (packet->role == COMP_ROLE_DIRECT_SEND)
		return send_on_route(packet, head);
	hdr->credit = MIN(peer->credit_owed, UINT8_MAX);
	hdr->seq = peer->tx_seq;
	hdr->stream = peer->tx_stream;
	if (peer->engine->settings.checksum) {
		hdr->checked = true;
		comp_checksum_put(packet->data, packet->len, packet->data + packet->len);
		head.iov_len += COMP_CHECKSUM_SIZE;
	}
	ret = send_on_route(packet, head);
	if (ret)
		return ret;
	peer->credit_owed -= hdr->credit;
	peer->tx_seq++;
	packet->len = head.iov_len;
	return 0;
}

void comp_peer_flush(struct comp_peer *peer)
{
	struct comp_packet *packet;

	while (!peer->fault && (packet = TAILQ_FIRST(&peer->outbox)) && is_encoded(packet)) {
		int64_t stamped_at = comp_feedback_stamp(packet);
		int ret = transmit(peer, packet);

		peer->refused = ret;
		if (ret) {
			if (ret != -FI_EAGAIN)
				comp_peer_fault(peer, -ret, "cannot send");
			return;
		}
		TAILQ_REMOVE(&peer->outbox, packet, entry);
		count_sent(packet);
		if (comp_peer_is_local(peer)) {
			comp_local_sent(packet);
		} else {
			comp_feedback_sent(packet, stamped_at);
			leave_with_link(packet);
		}
	}
}

void comp_peer_strand(struct comp_packet *packet)
{
	struct comp_packet *heir = comp_pool_replace(packet);

	if (!heir)
		return;
	TAILQ_REMOVE(&packet->peer->sent, packet, entry);
	comp_peer_drop(heir, FI_ECONNRESET);
}

void comp_peer_packet_done(struct comp_packet *packet, size_t len, int error)
{
	struct comp_peer *peer = packet->peer;

	peer->engine->link_sends -= packet->role != COMP_ROLE_DIRECT_RECV;
	if (packet->role == COMP_ROLE_STRANDED)
		return;
	if (packet->role == COMP_ROLE_DIRECT_RECV) {
		TAILQ_REMOVE(&peer->posted, packet, entry);
		peer->engine->stats.rx_wire_bytes += len;
		peer->silent_seconds = 0;
		comp_feedback_stretch(packet, len);
		comp_lending_count(peer, len, true);
		if (!error && len != packet->tail.iov_len)
			error = FI_EIO;
	} else {
		TAILQ_REMOVE(&peer->sent, packet, entry);
		if (error && packet->stream == peer->tx_stream)
			comp_peer_note_loss(peer);
	}
	if (error && packet->stream == peer->tx_stream && !packet->cancelled)
		comp_peer_fault(peer, error, "a transfer failed");
	/* The application did not cancel anything: its peer went away. */
	comp_peer_drop(packet, error == FI_ECANCELED ? FI_ECONNRESET : error);
}
