/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packets over tcp. A body is the next lower message after its packet. It stays in the socket until
 * a receive is posted, so each connection has one at a time: its bounce buffer, or the body's
 * place. While a connection is corked, its short packets are copied into one message, a batch,
 * since each message costs a system call at both ends.
 */
#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/hot.h"
#include "transport/ofi/conn.h"

/* A packet that fits saves a segment, and up to this size that costs more than the copy. */
#define PACKET_LARGE (COMP_KB(32) + 256)
/* So that idle peers stay cheap, connections past this many get the smaller buffer. */
#define LARGE_COUNT 64
#define PACKET_SMALL (COMP_KB(16) + 256)
/* Longer than the 9000 bytes that tcp may hold back after it has reported them sent. */
#define FILLER_LEN COMP_KB(12)

enum wr_kind {
	WR_PART,
	WR_TX,
	WR_BATCH,  /* its first packet, whose mark is the copy */
	WR_JOINED, /* the others */
	WR_PACKET,
	WR_BODY,
	WR_FILLER
};

struct prefix {
	uint32_t body_len;
	uint32_t len; /* of a packet in a batch; otherwise 0 */
};

#define BATCHED_SIZE(len) (sizeof(struct prefix) + roundup((size_t)(len), sizeof(struct prefix)))

struct stream {
	struct ofi ofi;
	size_t large_count;
};

struct stream_conn {
	struct ofi_conn base;
	struct comp_tx_list txs;
	size_t backlog;	       /* their bytes */
	struct comp_tx *batch; /* the first of one that is being filled */
	size_t batch_len;
	struct iovec unread; /* what a pause has left of a batch in the bounce buffer */
	struct comp_rx *body;
	struct comp_wr part_wr, packet_wr, filler_wr;
	char *bounce;
	enum {
		NOTHING_SENT,
		UNFLUSHED,
		FLUSHING,
		FLUSHED
	} flush;
};

static const char zeros[FILLER_LEN];

static struct stream_conn *conn_of(struct comp_conn *conn)
{
	return container_of(conn, struct stream_conn, base.conn);
}

static struct stream *stream_of(const struct stream_conn *conn)
{
	return container_of(conn->base.ofi, struct stream, ofi);
}

/*
 * tcp's queues have no limit, so it refuses a post only without memory. It takes one for a
 * connection that has just ended, and never fails it: only the EQ tells of that.
 */
static void check_post(struct stream_conn *conn, ssize_t ret)
{
	struct ofi *ofi = conn->base.ofi;

	ofi->quiet = false;
	if (!ofi->eq_due)
		ofi->eq_due = OFI_EQ_POLLS;
	if (ret)
		ofi_conn_end(&conn->base, ret == -FI_EAGAIN ? FI_ECONNRESET : (int)-ret);
}

static ssize_t post_tx(struct stream_conn *conn, struct comp_tx *tx)
{
	struct prefix *prefix = (struct prefix *)tx->head - 1;
	struct iovec packet[] = { { prefix, sizeof(*prefix) + tx->head_len }, tx->payload };
	struct fid_ep *ep = conn->base.ep;
	ssize_t ret;

	*prefix = (struct prefix){ 0 };
	if (!tx->payload.iov_len)
		return ofi_send(&conn->base, prefix, packet[0].iov_len, NULL, tx->more, &tx->wr);
	packet[1].iov_len = comp_tx_lead(&conn->base.conn, tx);
	prefix->body_len = tx->payload.iov_len - packet[1].iov_len;
	ret = fi_sendv(ep, packet, NULL, 1 + !!packet[1].iov_len, 0,
		       prefix->body_len ? &conn->part_wr : &tx->wr);
	if (ret || !prefix->body_len)
		return ret;
	return fi_send(ep, (char *)tx->payload.iov_base + packet[1].iov_len, prefix->body_len, NULL,
		       0, &tx->wr);
}

static void post_batch(struct stream_conn *conn)
{
	struct comp_tx *first = conn->batch;

	conn->batch = NULL;
	if (first && conn->base.state == OFI_UP)
		check_post(conn, fi_send(conn->base.ep, (void *)first->wr.mark, conn->batch_len,
					 NULL, 0, &first->wr));
}

/* Returns false if the packet is to go on its own. All before it have then been posted. */
static COMP_APART bool join_batch(struct stream_conn *conn, struct comp_tx *tx)
{
	size_t size = BATCHED_SIZE(tx->head_len);
	struct prefix *prefix;

	if (tx->payload.iov_len || conn->batch_len + size > PACKET_SMALL)
		post_batch(conn);
	if (tx->payload.iov_len)
		return false;
	if (!conn->batch) {
		tx->wr.mark = (uintptr_t)malloc(PACKET_SMALL);
		if (!tx->wr.mark)
			return false;
		conn->batch = tx;
		conn->batch_len = 0;
	}
	tx->wr.kind = tx == conn->batch ? WR_BATCH : WR_JOINED;
	prefix = (struct prefix *)(conn->batch->wr.mark + conn->batch_len);
	conn->batch_len += size;
	/* The last word may end in padding. */
	prefix[size / sizeof(*prefix) - 1] = (struct prefix){ 0 };
	*prefix = (struct prefix){ .len = tx->head_len };
	memcpy(prefix + 1, tx->head, tx->head_len);
	return true;
}

static void stream_send(struct comp_conn *base, struct comp_tx *tx)
{
	struct stream_conn *conn = conn_of(base);

	tx->wr = (struct comp_wr){ .kind = WR_TX, .conn = base };
	TAILQ_INSERT_TAIL(&conn->txs, tx, entry);
	conn->backlog += comp_tx_len(tx);
	conn->flush = UNFLUSHED;
	if (base->corked && join_batch(conn, tx))
		return;
	if (conn->base.state == OFI_UP)
		check_post(conn, post_tx(conn, tx));
}

static void stream_uncork(struct comp_conn *base)
{
	base->corked = false;
	post_batch(conn_of(base));
}

/* Only a completion shows that the socket took a packet, and asking for each would be slow. */
static bool stream_has_room(struct comp_conn *base)
{
	return conn_of(base)->backlog <= COMP_EAGER_MAX;
}

/* What tcp has held back has reached the kernel once a longer message behind it completes. */
static bool stream_flush(struct comp_conn *base)
{
	struct stream_conn *conn = conn_of(base);

	if (conn->base.state != OFI_UP)
		return true;
	if (conn->flush == UNFLUSHED) {
		conn->flush = FLUSHING;
		check_post(conn,
			   fi_send(conn->base.ep, zeros, sizeof(zeros), NULL, 0, &conn->filler_wr));
	}
	return conn->flush != FLUSHING;
}

static void post_bounce(struct stream_conn *conn)
{
	if (conn->base.state == OFI_UP && !conn->base.conn.paused)
		check_post(conn, fi_recv(conn->base.ep, conn->bounce,
					 sizeof(struct prefix) + conn->base.prefix, NULL, 0,
					 &conn->packet_wr));
}

static void deliver_batched(struct stream_conn *conn)
{
	const struct prefix *prefix = conn->unread.iov_base;
	size_t left = conn->unread.iov_len;

	conn->unread.iov_len = 0;
	if (left < sizeof(*prefix) || prefix->body_len || !prefix->len ||
	    BATCHED_SIZE(prefix->len) > left) {
		ofi_conn_end(&conn->base, FI_EIO);
		return;
	}
	conn->unread = (struct iovec){ (char *)prefix + BATCHED_SIZE(prefix->len),
				       left - BATCHED_SIZE(prefix->len) };
	if (!conn->base.muted)
		conn->base.conn.events->packet(&conn->base.conn, prefix + 1, prefix->len, 0);
}

/* The answers to a batch make a batch too. */
static COMP_APART void deliver_unread(struct stream_conn *conn)
{
	struct comp_conn *base = &conn->base.conn;

	base->corked = true;
	while (conn->unread.iov_len && (!base->paused || conn->base.state != OFI_UP))
		deliver_batched(conn);
	stream_uncork(base);
}

static void stream_resume(struct comp_conn *base)
{
	assert(!conn_of(base)->body);
	deliver_unread(conn_of(base));
	post_bounce(conn_of(base));
}

static void stream_fetch(struct comp_conn *base, struct comp_rx *rx)
{
	struct stream_conn *conn = conn_of(base);

	assert(!conn->body);
	rx->wr = (struct comp_wr){ .kind = WR_BODY, .conn = base };
	conn->body = rx;
	conn->base.ofi->again = true;
	if (conn->base.state == OFI_UP)
		check_post(conn, fi_recvv(conn->base.ep, rx->iov, NULL, rx->count, 0, &rx->wr));
}

static void take_packet(struct stream_conn *conn, size_t len)
{
	const struct prefix *prefix = (const struct prefix *)conn->bounce;

	if (len <= sizeof(*prefix) || prefix->body_len > COMP_BODY_MAX) {
		ofi_conn_end(&conn->base, FI_EIO);
		return;
	}
	conn->base.ofi->received = true;
	if (prefix->len) {
		conn->unread = (struct iovec){ conn->bounce, len };
		deliver_unread(conn);
	} else if (!conn->base.muted && (len != FILLER_LEN || memcmp(prefix, zeros, len) != 0)) {
		conn->base.conn.events->packet(&conn->base.conn, prefix + 1, len - sizeof(*prefix),
					       prefix->body_len);
	}
	if (!conn->body)
		post_bounce(conn);
}

static void finish_body(struct stream_conn *conn, int error)
{
	struct comp_rx *rx = conn->body;

	conn->body = NULL;
	conn->base.conn.events->fetched(&conn->base.conn, rx, error);
}

static void finish_tx(struct stream_conn *conn, struct comp_tx *tx, int error)
{
	TAILQ_REMOVE(&conn->txs, tx, entry);
	conn->backlog -= comp_tx_len(tx);
	conn->base.conn.events->sent(&conn->base.conn, tx, error);
}

static COMP_APART void finish_batch(struct stream_conn *conn, struct comp_tx *tx, int error)
{
	free((void *)tx->wr.mark);
	for (struct comp_tx *next; tx; tx = next) {
		next = TAILQ_NEXT(tx, entry);
		if (next && next->wr.kind != WR_JOINED)
			next = NULL;
		finish_tx(conn, tx, error);
	}
}

/* What fails is given back with the rest, once the connection has ended. */
static COMP_HOT void stream_complete(struct ofi *ofi, struct comp_wr *wr, size_t len, int error)
{
	struct stream_conn *conn = conn_of(wr->conn);

	if (!error && wr->kind == WR_BODY && len != comp_rx_len(conn->body))
		error = FI_EIO;
	if (error) {
		ofi_conn_end(&conn->base,
			     error == FI_ETRUNC || error == FI_EIO ? FI_EIO : FI_ECONNRESET);
		return;
	}
	switch (wr->kind) {
	case WR_TX:
		finish_tx(conn, container_of(wr, struct comp_tx, wr), 0);
		break;
	case WR_BATCH:
		finish_batch(conn, container_of(wr, struct comp_tx, wr), 0);
		break;
	case WR_PACKET:
		take_packet(conn, len);
		break;
	case WR_BODY:
		finish_body(conn, 0);
		post_bounce(conn);
		break;
	case WR_FILLER:
		if (conn->flush == FLUSHING)
			conn->flush = FLUSHED;
		break;
	default:
		break;
	}
}

/* The prefix of the connection data is the longest packet that its sender takes. */
static int stream_attach(struct ofi_conn *base)
{
	struct stream_conn *conn = conn_of(&base->conn);
	bool large = stream_of(conn)->large_count < LARGE_COUNT;

	TAILQ_INIT(&conn->txs);
	conn->part_wr = (struct comp_wr){ .kind = WR_PART, .conn = &base->conn };
	conn->packet_wr = (struct comp_wr){ .kind = WR_PACKET, .conn = &base->conn };
	conn->filler_wr = (struct comp_wr){ .kind = WR_FILLER, .conn = &base->conn };
	stream_of(conn)->large_count += large;
	base->prefix = large ? PACKET_LARGE : PACKET_SMALL;
	conn->bounce = malloc(sizeof(struct prefix) + base->prefix);
	return conn->bounce ? 0 : -FI_ENOMEM;
}

static void stream_start(struct ofi_conn *base)
{
	base->conn.packet_max = base->peer_prefix == PACKET_LARGE ? PACKET_LARGE : PACKET_SMALL;
	post_bounce(conn_of(&base->conn));
}

/* The rest of a batch still counts: its sends have completed. */
static void stream_detach(struct ofi_conn *base)
{
	struct stream_conn *conn = conn_of(&base->conn);
	struct comp_tx *tx;

	deliver_unread(conn);
	if (conn->body)
		finish_body(conn, base->error);
	while ((tx = TAILQ_FIRST(&conn->txs)))
		(tx->wr.kind == WR_BATCH ? finish_batch : finish_tx)(conn, tx, base->error);
	stream_of(conn)->large_count -= base->prefix == PACKET_LARGE;
	free(conn->bounce);
}

static void stream_fill(struct comp_transport *transport, struct comp_transport_ops *ops)
{
	transport->lingers = true;
	transport->polls_in_kernel = true;
	ops->send = stream_send;
	ops->uncork = stream_uncork;
	ops->has_room = stream_has_room;
	ops->flush = stream_flush;
	ops->fetch = stream_fetch;
	ops->resume = stream_resume;
}

const struct ofi_carrier ofi_stream = {
	.size = sizeof(struct stream),
	.conn_size = sizeof(struct stream_conn),
	.fill = stream_fill,
	.attach = stream_attach,
	.start = stream_start,
	.detach = stream_detach,
	.complete = stream_complete,
};
