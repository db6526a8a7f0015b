/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packets over verbs. They go inline, or through registered bounce buffers, into a shared receive
 * queue. A packet names its body, which the receiver pulls by RDMA read and then releases. RDMA
 * writes and reads of the peer's regions keep their place among the packets.
 */
#include <assert.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/hash.h"
#include "transport/ofi/conn.h"
#include "transport/ofi/private_flags.h"

#define PACKET_MAX (COMP_KB(16) + 256)
#define RX_COUNT 256
/* Work requests of one connection and, unless it has none, of all; the CQ must hold them. */
#define CONN_DEPTH 64
#define TOTAL_DEPTH 256
/* A read pins no more than this at a time. */
#define READ_MAX COMP_MB(4)
#define ACCESS (FI_SEND | FI_RECV | FI_READ | FI_REMOTE_READ)

enum wr_kind {
	WR_BOUNCE,
	WR_RECV,
	WR_READ,
	WR_PACKET,
	WR_RDMA
};

struct prefix {
	uint32_t conn_id;  /* as the receiver chose it */
	uint32_t releases; /* bodies that the sender has finished reading */
	uint64_t body_len, addr, key;
};

_Static_assert(sizeof(struct prefix) <= COMP_TX_HEADROOM, "an inline packet has it in front");

struct bounce {
	struct comp_wr wr;
	TAILQ_ENTRY(bounce) entry;
	struct fid_mr *mr;
	struct comp_tx *tx; /* done when this is; may be NULL */
	struct prefix prefix;
	char bytes[PACKET_MAX];
};

TAILQ_HEAD(bounce_list, bounce);

/* A packet behind a body. It is copied, since the shared queue must not wait for one peer. */
struct held {
	TAILQ_ENTRY(held) entry;
	size_t len;
	struct prefix prefix;
};

struct rdma {
	struct ofi ofi;
	struct fid_ep *srx;
	struct {
		struct bounce bufs[RX_COUNT];
		char sink; /* for reads that nobody wants */
	} * rx;
	struct fid_mr *rx_mr;
	struct bounce_list spare;
	size_t bounce_count;
	struct comp_hash conns;
	uint32_t last_id;
	size_t depth;
};

struct rdma_conn {
	struct ofi_conn base;
	struct comp_hash_node node;
	size_t depth;
	struct comp_tx_list queued, lent;
	struct comp_tx_list posted; /* with no bounce buffer */
	struct bounce_list sending;
	uint32_t releases;	   /* not yet sent */
	struct comp_rx_list reads; /* not yet posted */
	struct comp_rx_list reading;
	struct comp_rx *body;
	const struct prefix *current; /* of the packet that is being delivered */
	TAILQ_HEAD(, held) held;
};

static struct rdma_conn *conn_of(struct comp_conn *conn)
{
	return container_of(conn, struct rdma_conn, base.conn);
}

static struct rdma *rdma_of(struct ofi *ofi)
{
	return container_of(ofi, struct rdma, ofi);
}

static int reg_with(struct ofi *ofi, struct iovec memory, uint64_t access, uint64_t flags,
		    struct fid_mr **out)
{
	struct fid_mr *mr;
	int ret = fi_mr_reg(ofi->domain, memory.iov_base, memory.iov_len, access, 0, 0, flags, &mr,
			    NULL);

	if (ret)
		ofi_explain_pinning(ofi, ret);
	else
		*out = mr;
	return ret;
}

static int reg(struct ofi *ofi, struct iovec memory, uint64_t access, struct fid_mr **mr)
{
	return reg_with(ofi, memory, access, 0, mr);
}

static int rdma_pin(const struct comp_transport *transport, struct iovec memory, uint64_t access,
		    struct fid_mr **mr)
{
	return reg_with(ofi_of(transport), memory, access,
			access & (FI_REMOTE_READ | FI_REMOTE_WRITE) ? COMP_MR_NOCACHE : 0, mr);
}

/* Staging must be writable by the NIC, which a buffer that is only sent from may not be. */
static int rdma_reg(const struct comp_transport *transport, struct iovec memory, bool writable,
		    struct fid_mr **mr)
{
	return reg(ofi_of(transport), memory, writable ? ACCESS : FI_REMOTE_READ, mr);
}

static struct bounce *get_bounce(struct rdma *rdma)
{
	struct bounce *bounce = TAILQ_FIRST(&rdma->spare);

	if (bounce) {
		TAILQ_REMOVE(&rdma->spare, bounce, entry);
		return bounce;
	}
	bounce = malloc(sizeof(*bounce));
	if (!bounce || reg(&rdma->ofi, (struct iovec){ bounce, sizeof(*bounce) },
			   FI_SEND | FI_WRITE, &bounce->mr)) {
		free(bounce);
		return NULL;
	}
	rdma->bounce_count++;
	return bounce;
}

static void free_bounce(struct bounce *bounce)
{
	fi_close(&bounce->mr->fid);
	free(bounce);
}

static void put_bounce(struct rdma *rdma, struct bounce *bounce)
{
	if (rdma->bounce_count <= TOTAL_DEPTH) {
		TAILQ_INSERT_HEAD(&rdma->spare, bounce, entry);
		return;
	}
	rdma->bounce_count--;
	free_bounce(bounce);
}

static void count_wr(struct rdma_conn *conn, int change)
{
	conn->depth += change;
	rdma_of(conn->base.ofi)->depth += change;
}

static bool may_post(struct rdma_conn *conn)
{
	size_t most = MIN(CONN_DEPTH, conn->base.ofi->lower->info->tx_attr->size);

	return conn->base.state == OFI_UP &&
	       (!conn->depth ||
		(conn->depth < most && rdma_of(conn->base.ofi)->depth < TOTAL_DEPTH));
}

/* tx may be NULL. */
static void note_posted(struct rdma_conn *conn, struct comp_tx *tx, struct bounce *bounce)
{
	count_wr(conn, 1);
	if (bounce)
		TAILQ_INSERT_TAIL(&conn->sending, bounce, entry);
	if (tx)
		TAILQ_REMOVE(&conn->queued, tx, entry);
	if (tx && !bounce)
		TAILQ_INSERT_TAIL(&conn->posted, tx, entry);
	else if (tx && !bounce->tx)
		TAILQ_INSERT_TAIL(&conn->lent, tx, entry);
}

/* verbs copies what has no descriptor into the work request. */
static int post_inline(struct rdma_conn *conn, struct comp_tx *tx)
{
	struct prefix *prefix = (struct prefix *)tx->head - 1;
	int ret;

	*prefix = (struct prefix){ conn->base.peer_prefix, conn->releases, 0, 0, 0 };
	ret = (int)ofi_send(&conn->base, prefix, sizeof(*prefix) + tx->head_len, NULL, tx->more,
			    &tx->wr);
	if (ret)
		return ret;
	conn->releases = 0;
	note_posted(conn, tx, NULL);
	return 0;
}

static int send_gathered(struct rdma_conn *conn, struct bounce *bounce, const struct comp_tx *tx)
{
	struct iovec parts[] = { { &bounce->prefix, sizeof(bounce->prefix) + tx->head_len },
				 tx->payload };
	void *descs[] = { fi_mr_desc(bounce->mr), fi_mr_desc(tx->mr) };

	return (int)fi_sendv(conn->base.ep, parts, descs, 2, 0, &bounce->wr);
}

/* tx may be NULL, to send releases alone. */
static int post_send(struct rdma_conn *conn, struct comp_tx *tx)
{
	struct bounce *bounce = get_bounce(rdma_of(conn->base.ofi));
	size_t lead = tx ? comp_tx_lead(&conn->base.conn, tx) : 0,
	       len = tx ? tx->head_len + lead : 0;
	int ret;

	if (!bounce)
		return -FI_ENOMEM;
	bounce->wr = (struct comp_wr){ .kind = WR_BOUNCE, .conn = &conn->base.conn };
	bounce->prefix = (struct prefix){ conn->base.peer_prefix, conn->releases, 0, 0, 0 };
	bounce->tx = tx;
	if (tx)
		memcpy(bounce->bytes, tx->head, tx->head_len);
	if (lead && !tx->gathered) {
		memcpy(bounce->bytes + tx->head_len, tx->payload.iov_base, lead);
	} else if (!lead && tx && tx->payload.iov_len) {
		bounce->prefix.body_len = tx->payload.iov_len;
		bounce->prefix.addr = (uintptr_t)tx->payload.iov_base;
		bounce->prefix.key = fi_mr_key(tx->mr);
		bounce->tx = NULL;
	}
	if (tx && tx->gathered)
		ret = send_gathered(conn, bounce, tx);
	else
		ret = (int)ofi_send(&conn->base, &bounce->prefix, sizeof(bounce->prefix) + len,
				    fi_mr_desc(bounce->mr), tx && tx->more, &bounce->wr);
	if (ret) {
		put_bounce(rdma_of(conn->base.ofi), bounce);
		return ret;
	}
	conn->releases = 0;
	note_posted(conn, tx, bounce);
	return 0;
}

static int post_rdma(struct rdma_conn *conn, struct comp_rdma *work)
{
	struct rdma *rdma = rdma_of(conn->base.ofi);
	struct comp_tx *tx = &work->tx;
	struct iovec local = tx->payload;
	struct fi_rma_iov remote = { work->addr, local.iov_len, work->key };
	struct fi_msg_rma msg = { &local, NULL, 1, 0, &remote, 1, &tx->wr, 0 };
	uint64_t flags = FI_COMPLETION | (tx->more ? FI_MORE : 0);
	struct bounce *bounce = NULL;
	struct fid_mr *mr = tx->mr;
	void *desc;
	int ret;

	if (!mr && !work->writes) {
		local.iov_base = &rdma->rx->sink;
		mr = rdma->rx_mr;
	} else if (!mr && local.iov_len > rdma->ofi.transport.inline_max) {
		bounce = get_bounce(rdma);
		if (!bounce)
			return -FI_ENOMEM;
		bounce->wr = (struct comp_wr){ .kind = WR_BOUNCE, .conn = &conn->base.conn };
		bounce->tx = tx;
		local.iov_base = memcpy(bounce->bytes, local.iov_base, local.iov_len);
		mr = bounce->mr;
		msg.context = &bounce->wr;
	}
	desc = mr ? fi_mr_desc(mr) : NULL;
	msg.desc = mr ? &desc : NULL;
	/* fi_writemsg() copies inline data twice. */
	if (work->writes && !tx->more)
		ret = (int)fi_write(conn->base.ep, local.iov_base, local.iov_len, desc, 0,
				    work->addr, work->key, msg.context);
	else
		ret = (int)(work->writes ? fi_writemsg : fi_readmsg)(conn->base.ep, &msg, flags);
	if (!ret)
		note_posted(conn, tx, bounce);
	else if (bounce)
		put_bounce(rdma, bounce);
	return ret;
}

static int post_next(struct rdma_conn *conn, struct comp_tx *tx)
{
	if (tx && tx->wr.kind == WR_RDMA)
		return post_rdma(conn, container_of(tx, struct comp_rdma, tx));
	if (tx && !tx->payload.iov_len &&
	    sizeof(struct prefix) + tx->head_len <= conn->base.ofi->transport.inline_max)
		return post_inline(conn, tx);
	return post_send(conn, tx);
}

/* What one RDMA read takes of rx, of which wr.mark bytes are there already. */
static struct iovec next_piece(const struct rdma_conn *conn, const struct comp_rx *rx)
{
	size_t most = MIN(READ_MAX, conn->base.ofi->lower->info->ep_attr->max_msg_size);
	size_t skip = rx->wr.mark, i = 0;

	for (; i < rx->count && skip >= rx->iov[i].iov_len; i++)
		skip -= rx->iov[i].iov_len;
	if (i == rx->count)
		return (struct iovec){ NULL, 0 };
	return (struct iovec){ (char *)rx->iov[i].iov_base + skip,
			       MIN(rx->iov[i].iov_len - skip, most) };
}

static void unpin(struct comp_rx *rx)
{
	if (rx->own_mr)
		fi_close(&rx->own_mr->fid);
	rx->own_mr = NULL;
}

/* Memory that cannot be pinned fails only its own read, and wr.error says so. */
static int post_read(struct rdma_conn *conn, struct comp_rx *rx)
{
	struct iovec piece = next_piece(conn, rx);
	struct rdma *rdma = rdma_of(conn->base.ofi);
	struct fid_mr *mr = rx->mr;
	int ret;

	if (piece.iov_len && !mr) {
		rx->wr.error = -reg(&rdma->ofi, piece, FI_READ, &rx->own_mr);
		mr = rx->own_mr;
	}
	/* An empty read still completes, so every rx ends in the same way. */
	if (!piece.iov_len || !mr) {
		piece = (struct iovec){ &rdma->rx->sink, 0 };
		mr = rdma->rx_mr;
	}
	ret = (int)fi_read(conn->base.ep, piece.iov_base, piece.iov_len, fi_mr_desc(mr), 0,
			   rx->addr + rx->wr.mark, rx->key, &rx->wr);
	if (ret) {
		unpin(rx);
		return ret;
	}
	count_wr(conn, 1);
	rx->wr.mark += piece.iov_len;
	TAILQ_REMOVE(&conn->reads, rx, entry);
	TAILQ_INSERT_TAIL(&conn->reading, rx, entry);
	return 0;
}

static void push(struct rdma_conn *conn)
{
	int ret = 0;

	while (!ret && may_post(conn)) {
		if (!TAILQ_EMPTY(&conn->reads))
			ret = post_read(conn, TAILQ_FIRST(&conn->reads));
		else if (conn->releases || !TAILQ_EMPTY(&conn->queued))
			ret = post_next(conn, TAILQ_FIRST(&conn->queued));
		else
			return;
	}
	/* With work outstanding, a completion tries again. */
	if (ret && !conn->depth)
		ofi_conn_end(&conn->base, ret == -FI_EAGAIN ? FI_ECONNRESET : -ret);
}

static void enqueue(struct comp_conn *conn, struct comp_tx *tx, enum wr_kind kind)
{
	tx->wr = (struct comp_wr){ .kind = kind, .conn = conn };
	TAILQ_INSERT_TAIL(&conn_of(conn)->queued, tx, entry);
	push(conn_of(conn));
}

static void rdma_send(struct comp_conn *conn, struct comp_tx *tx)
{
	enqueue(conn, tx, WR_PACKET);
}

static void rdma_access(struct comp_conn *conn, struct comp_rdma *work)
{
	enqueue(conn, &work->tx, WR_RDMA);
}

static bool rdma_has_room(struct comp_conn *conn)
{
	return TAILQ_EMPTY(&conn_of(conn)->queued) && may_post(conn_of(conn));
}

static bool rdma_flush(struct comp_conn *conn)
{
	return conn_of(conn)->base.state != OFI_UP || TAILQ_EMPTY(&conn_of(conn)->sending);
}

static void rdma_read(struct comp_conn *conn, struct comp_rx *rx)
{
	rx->wr = (struct comp_wr){ .kind = WR_READ, .conn = conn };
	rx->own_mr = NULL;
	TAILQ_INSERT_TAIL(&conn_of(conn)->reads, rx, entry);
	push(conn_of(conn));
}

static void rdma_fetch(struct comp_conn *base, struct comp_rx *rx)
{
	struct rdma_conn *conn = conn_of(base);

	assert(conn->current && !conn->body);
	conn->body = rx;
	rx->addr = conn->current->addr;
	rx->key = conn->current->key;
	rdma_read(base, rx);
}

static void deliver(struct rdma_conn *conn, const struct prefix *prefix, size_t len)
{
	if (conn->base.muted)
		return;
	conn->current = prefix;
	conn->base.conn.events->packet(&conn->base.conn, prefix + 1, len, prefix->body_len);
	conn->current = NULL;
}

static bool must_hold(const struct rdma_conn *conn)
{
	return conn->body || (conn->base.conn.paused && conn->base.state == OFI_UP);
}

static void deliver_held(struct rdma_conn *conn)
{
	for (struct held *held = TAILQ_FIRST(&conn->held), *next; held && !must_hold(conn);
	     held = next) {
		next = TAILQ_NEXT(held, entry);
		TAILQ_REMOVE(&conn->held, held, entry);
		deliver(conn, &held->prefix, held->len);
		free(held);
	}
}

static void rdma_resume(struct comp_conn *conn)
{
	deliver_held(conn_of(conn));
}

static void hold(struct rdma_conn *conn, const struct prefix *prefix, size_t len)
{
	struct held *held = malloc(sizeof(*held) + len);

	if (!held) {
		ofi_conn_end(&conn->base, FI_ENOMEM);
		conn->base.muted = true;
		return;
	}
	held->len = len;
	memcpy(&held->prefix, prefix, sizeof(*prefix) + len);
	TAILQ_INSERT_TAIL(&conn->held, held, entry);
}

static void give_back(struct rdma_conn *conn, struct comp_tx *tx, int error)
{
	struct comp_rdma *work = container_of(tx, struct comp_rdma, tx);

	if (tx->wr.kind == WR_RDMA)
		work->done(work, tx->wr.error ? tx->wr.error : error);
	else
		conn->base.conn.events->sent(&conn->base.conn, tx, error);
}

static void finish_first(struct rdma_conn *conn, struct comp_tx_list *list, int error)
{
	struct comp_tx *tx = TAILQ_FIRST(list);

	TAILQ_REMOVE(list, tx, entry);
	give_back(conn, tx, error);
}

static void finish_posted(struct rdma_conn *conn, struct comp_tx *tx, int error)
{
	count_wr(conn, -1);
	TAILQ_REMOVE(&conn->posted, tx, entry);
	give_back(conn, tx, error);
}

static void take_packet(struct rdma *rdma, const struct prefix *prefix, size_t len)
{
	struct comp_hash_node *node = comp_hash_first(&rdma->conns, prefix->conn_id);
	struct rdma_conn *conn;

	if (!node)
		return;
	conn = container_of(node, struct rdma_conn, node);
	/* A packet may overtake the event that says that its connection is up. */
	if (conn->base.state == OFI_ACCEPTING)
		ofi_conn_up(&conn->base, NULL, 0);
	for (uint32_t i = 0; i < prefix->releases && !TAILQ_EMPTY(&conn->lent); i++)
		finish_first(conn, &conn->lent, 0);
	if (len && (must_hold(conn) || !TAILQ_EMPTY(&conn->held)))
		hold(conn, prefix, len);
	else if (len)
		deliver(conn, prefix, len);
}

static int post_recv(struct rdma *rdma, struct bounce *bounce)
{
	bounce->wr.kind = WR_RECV;
	return (int)fi_recv(rdma->srx, &bounce->prefix, sizeof(bounce->prefix) + PACKET_MAX,
			    fi_mr_desc(rdma->rx_mr), FI_ADDR_UNSPEC, &bounce->wr);
}

static void finish_send(struct rdma_conn *conn, struct bounce *bounce, int error)
{
	struct comp_tx *tx = bounce->tx;

	count_wr(conn, -1);
	TAILQ_REMOVE(&conn->sending, bounce, entry);
	put_bounce(rdma_of(conn->base.ofi), bounce);
	if (tx)
		give_back(conn, tx, error);
}

static void requeue_read(struct rdma_conn *conn, struct comp_rx *rx)
{
	count_wr(conn, -1);
	unpin(rx);
	TAILQ_REMOVE(&conn->reading, rx, entry);
	TAILQ_INSERT_HEAD(&conn->reads, rx, entry);
}

static void finish_read(struct rdma_conn *conn, struct comp_rx *rx, int error)
{
	bool is_body = rx == conn->body;

	TAILQ_REMOVE(&conn->reads, rx, entry);
	if (is_body) {
		conn->body = NULL;
		conn->releases++;
	}
	conn->base.conn.events->fetched(&conn->base.conn, rx, error);
	if (is_body)
		deliver_held(conn);
}

/* What fails is given back with the rest, once the connection has ended. */
static void rdma_complete(struct ofi *ofi, struct comp_wr *wr, size_t len, int error)
{
	struct bounce *bounce = container_of(wr, struct bounce, wr);
	struct comp_rx *rx = container_of(wr, struct comp_rx, wr);
	struct rdma_conn *conn;

	if (wr->kind == WR_RECV) {
		if (!error && len >= sizeof(bounce->prefix))
			take_packet(rdma_of(ofi), &bounce->prefix, len - sizeof(bounce->prefix));
		post_recv(rdma_of(ofi), bounce);
		return;
	}
	conn = conn_of(wr->conn);
	if (error) {
		if (wr->kind == WR_BOUNCE && bounce->tx)
			wr = &bounce->tx->wr;
		if (wr->kind == WR_RDMA && error == FI_EACCES)
			wr->error = error;
		ofi_conn_end(&conn->base, FI_ECONNRESET);
	} else if (wr->kind == WR_BOUNCE) {
		finish_send(conn, bounce, 0);
	} else if (wr->kind != WR_READ) {
		finish_posted(conn, container_of(wr, struct comp_tx, wr), 0);
	} else {
		requeue_read(conn, rx);
		if (wr->error || !next_piece(conn, rx).iov_len)
			finish_read(conn, rx, wr->error);
	}
	push(conn);
}

/* The prefix of the connection data is the id that packets to its sender are to carry. */
static int rdma_attach(struct ofi_conn *base)
{
	struct rdma_conn *conn = conn_of(&base->conn);
	struct rdma *rdma = rdma_of(base->ofi);

	TAILQ_INIT(&conn->queued);
	TAILQ_INIT(&conn->lent);
	TAILQ_INIT(&conn->posted);
	TAILQ_INIT(&conn->sending);
	TAILQ_INIT(&conn->reads);
	TAILQ_INIT(&conn->reading);
	TAILQ_INIT(&conn->held);
	do
		base->prefix = ++rdma->last_id;
	while (!base->prefix || comp_hash_first(&rdma->conns, base->prefix));
	comp_hash_insert(&rdma->conns, &conn->node, base->prefix);
	return fi_ep_bind(base->ep, &rdma->srx->fid, 0);
}

static void rdma_start(struct ofi_conn *conn)
{
	conn->conn.packet_max = PACKET_MAX;
}

/* Packets behind a body that never came still count: their sends have completed. */
static void rdma_detach(struct ofi_conn *base)
{
	struct rdma_conn *conn = conn_of(&base->conn);

	if (!base->prefix)
		return;
	comp_hash_remove(&rdma_of(base->ofi)->conns, &conn->node);
	deliver_held(conn);
	while (!TAILQ_EMPTY(&conn->reading))
		requeue_read(conn, TAILQ_FIRST(&conn->reading));
	for (;;) {
		if (!TAILQ_EMPTY(&conn->reads))
			finish_read(conn, TAILQ_FIRST(&conn->reads), base->error);
		else if (!TAILQ_EMPTY(&conn->sending))
			/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it has left the list */
			finish_send(conn, TAILQ_FIRST(&conn->sending), base->error);
		else if (!TAILQ_EMPTY(&conn->posted))
			finish_posted(conn, TAILQ_FIRST(&conn->posted), base->error);
		else if (!TAILQ_EMPTY(&conn->lent))
			finish_first(conn, &conn->lent, base->error);
		else if (!TAILQ_EMPTY(&conn->queued))
			finish_first(conn, &conn->queued, base->error);
		else
			return;
	}
}

static int rdma_open(struct ofi *ofi)
{
	struct fi_rx_attr attr = *ofi->lower->info->rx_attr;
	struct rdma *rdma = rdma_of(ofi);
	struct fid_ep *srx;
	int ret;

	TAILQ_INIT(&rdma->spare);
	attr.size = RX_COUNT;
	ofi->transport.rdma_max = ofi->lower->info->ep_attr->max_msg_size;
	ofi->transport.inline_max = ofi->lower->info->tx_attr->inject_size;
	/* verbs goes by the first descriptor, and has the CPU copy all of a short request. */
	if (ofi->lower->info->tx_attr->iov_limit > 1)
		ofi->transport.gather_min = ofi->transport.inline_max + 1;
	rdma->rx = calloc(1, sizeof(*rdma->rx));
	if (!rdma->rx || comp_hash_init(&rdma->conns))
		return -FI_ENOMEM;
	ret = reg(ofi, (struct iovec){ rdma->rx, sizeof(*rdma->rx) }, FI_RECV | FI_READ,
		  &rdma->rx_mr);
	if (!ret)
		ret = fi_srx_context(ofi->domain, &attr, &srx, NULL);
	if (!ret)
		rdma->srx = srx;
	for (size_t i = 0; i < RX_COUNT && !ret; i++)
		ret = post_recv(rdma, &rdma->rx->bufs[i]);
	return ret;
}

static void rdma_close(struct ofi *ofi)
{
	struct rdma *rdma = rdma_of(ofi);

	if (rdma->srx)
		fi_close(&rdma->srx->fid);
	if (rdma->rx_mr)
		fi_close(&rdma->rx_mr->fid);
	free(rdma->rx);
	for (struct bounce *bounce = TAILQ_FIRST(&rdma->spare), *next; bounce; bounce = next) {
		next = TAILQ_NEXT(bounce, entry);
		free_bounce(bounce);
	}
	comp_hash_destroy(&rdma->conns);
}

static void rdma_fill(struct comp_transport *transport, struct comp_transport_ops *ops)
{
	transport->pulls = true;
	ops->send = rdma_send;
	ops->has_room = rdma_has_room;
	ops->flush = rdma_flush;
	ops->fetch = rdma_fetch;
	ops->resume = rdma_resume;
	ops->read = rdma_read;
	ops->reg = rdma_reg;
	ops->rdma = rdma_access;
	ops->pin = rdma_pin;
}

const struct ofi_carrier ofi_rdma = {
	.size = sizeof(struct rdma),
	.conn_size = sizeof(struct rdma_conn),
	.fill = rdma_fill,
	.open = rdma_open,
	.close = rdma_close,
	.attach = rdma_attach,
	.start = rdma_start,
	.detach = rdma_detach,
	.complete = rdma_complete,
};
