/* SPDX-License-Identifier: BSD-2-Clause */
/* Making the connection to a peer, and what its end means. */
#include "peer/wireup.h"

#include <assert.h>
#include <stdio.h>

#include "base/log.h"
#include "peer/packet.h"
#include "transport/ofi/cm.h"

static const struct comp_conn_events conn_events;

const char *comp_hello_parse(const void *data, size_t len, size_t need, struct comp_hello *hello)
{
	*hello = (struct comp_hello){ 0 };
	if (len)
		memcpy(hello, data, MIN(len, need));
	if (hello->magic != COMP_WIRE_MAGIC)
		return "does not use comp; set the same FI_PROVIDER on every rank";
	if (hello->version != COMP_WIRE_VERSION || len < need)
		return "speaks another wire version; install the same comp everywhere";
	return NULL;
}

void comp_hello_complain(const char *fault, bool *said)
{
	if (!*said)
		fprintf(stderr, "ofi_comp: ignoring a peer that %s\n", fault);
	*said = true;
}

static size_t hello_len(const struct comp_peers *peers)
{
	return peers->addresses ? sizeof(struct comp_hello) : COMP_HELLO_SHORT;
}

static struct comp_hello make_hello(const struct comp_peers *peers, size_t credit)
{
	return (struct comp_hello){
		.magic = COMP_WIRE_MAGIC,
		.version = COMP_WIRE_VERSION,
		.features = peers->features | (peers->settings->checksum ? COMP_FEATURE_SEALED : 0),
		.credit = credit,
		.port = peers->network ? comp_name_port(&peers->network->name) : 0,
		.id = peers->id,
	};
}

/* This end may not have noticed yet, and what is unread there must not follow newer packets. */
static void close_lost(struct comp_peers *peers, const struct comp_hello *hello)
{
	struct comp_peer *old;

	TAILQ_FOREACH(old, &peers->all, entry) {
		if (old->state >= COMP_PEER_ACCEPTING && old->id == hello->id &&
		    old->remote_serial == hello->lost_serial)
			comp_peer_close(old, FI_ECONNRESET);
	}
}

/* What the old connection still carried is gone, though its sends may have completed. */
static void take_hello(struct comp_peer *peer, const struct comp_hello *hello)
{
	struct comp_peer *source = peer->source;
	bool lost = hello->lost_id == peer->peers->id;

	peer->id = hello->id;
	peer->remote_serial = hello->serial;
	if (lost)
		close_lost(peer->peers, hello);
	if (lost || (source->broke && source->lost_id == hello->id)) {
		COMP_WARN("a connection to a running peer has broken, so messages may be lost");
		peer->peers->events->alarm(peer->peers, FI_ECONNRESET);
	}
	source->broke = false;
	peer->features = hello->features;
	peer->sealed = hello->features & COMP_FEATURE_SEALED;
	comp_credit_receive(&peer->credit, hello->credit);
}

static void attach(struct comp_peer *peer, struct comp_conn *conn)
{
	peer->conn = conn;
	conn->events = &conn_events;
	conn->owner = peer;
}

/* From here until end(), the connection holds the peer. */
static void begin(struct comp_peer *peer, struct comp_conn *conn)
{
	struct comp_peers *peers = peer->peers;
	size_t pinned = peers->settings->link_speed;

	assert(peer->state == COMP_PEER_IDLE && !peer->conn);
	attach(comp_peer_hold(peer), conn);
	comp_credit_open(&peer->credit, &peers->credit);
	comp_link_init(&peer->link, pinned ? pinned : peers->link_bits, pinned);
}

static void end(struct comp_peer *peer, int error, const void *data, size_t len)
{
	/* What comp closed itself, it has raised an alarm for. */
	peer->broke |= peer->traffic.used && peer->state != COMP_PEER_CLOSING;
	if (peer->traffic.used) {
		peer->lost_id = peer->id;
		peer->lost_serial = peer->serial;
	}
	peer->conn = NULL;
	peer->state = COMP_PEER_IDLE;
	peer->epoch++;
	peer->traffic = (struct comp_traffic){ 0 };
	comp_credit_close(&peer->credit, &peer->peers->credit);
	peer->peers->events->down(peer, error, data, len);
	comp_peer_release(peer);
}

void comp_wireup_adopt(struct comp_peer *peer, struct comp_conn *conn)
{
	begin(peer, conn);
}

void comp_wireup_join(struct comp_peer *peer, const struct comp_hello *request, const void *data,
		      size_t len)
{
	const struct comp_transport_ops *ops = peer->conn->transport->ops;
	struct comp_hello hello = make_hello(peer->peers, peer->credit.window);
	size_t used = hello_len(peer->peers);
	uint8_t bytes[COMP_CM_DATA_MAX];

	assert(peer->state <= COMP_PEER_CONNECTING && used + len <= sizeof(bytes));
	hello.lost_id = peer->lost_id;
	hello.lost_serial = peer->lost_serial;
	hello.serial = peer->serial = ++peer->peers->last_serial;
	memcpy(bytes, &hello, used);
	if (len)
		memcpy(bytes + used, data, len);
	peer->state = request ? COMP_PEER_ACCEPTING : COMP_PEER_CONNECTING;
	if (request)
		take_hello(peer, request);
	(request ? ops->accept : ops->connect)(peer->conn, bytes, used + len);
}

int comp_wireup_data_size(struct fid *lower, size_t *size)
{
	int ret = comp_cm_data_size(lower, size);

	if (!ret)
		*size -= COMP_HELLO_SHORT;
	return ret;
}

static int open_conn(struct comp_port *port, const struct comp_name *name, struct comp_conn **conn)
{
	return port->transport->ops->open(port, name, conn);
}

static int open_best(struct comp_peer *peer, bool may_be_local, struct comp_conn **conn)
{
	struct comp_peers *peers = peer->peers;

	if (may_be_local && peers->node && peers->settings->shm &&
	    !open_conn(peers->node, &peer->name, conn))
		return 0;
	return open_conn(peers->network, &peer->name, conn);
}

int comp_wireup_connect(struct comp_peer *peer)
{
	struct comp_conn *conn;
	int ret = open_best(peer, true, &conn);

	if (ret)
		return ret;
	begin(peer, conn);
	comp_wireup_join(peer, NULL, NULL, 0);
	return 0;
}

static void refuse(struct comp_peers *peers, struct comp_conn *conn, uint16_t features)
{
	struct comp_hello hello = make_hello(peers, 0);

	hello.features = features;
	conn->transport->ops->reject(conn, &hello, sizeof(hello));
}

/*
 * A peer that is connected already gets a second record, which only answers. It may be this very
 * endpoint, or a new one at the address of one whose end has not been noticed yet.
 */
static struct comp_peer *peer_for_request(struct comp_peer *named, const struct comp_hello *hello)
{
	struct comp_peer *second;

	if (named->state == COMP_PEER_IDLE ||
	    (named->state == COMP_PEER_CONNECTING && hello->id != named->peers->id))
		return comp_peer_hold(named);
	second = comp_peer_new(named->peers, &named->name);
	if (second)
		second->source = comp_peer_hold(named);
	return second;
}

static void accept_request(struct comp_peer *peer, struct comp_conn *conn,
			   const struct comp_hello *hello)
{
	if (peer->state == COMP_PEER_IDLE) {
		begin(peer, conn);
	} else {
		peer->conn->owner = NULL;
		peer->conn->transport->ops->close(peer->conn);
		attach(peer, conn);
	}
	comp_wireup_join(peer, hello, NULL, 0);
}

/* Of two requests that cross, the one from the endpoint with the higher id serves. */
static void take_request(struct comp_port *port, struct comp_conn *conn, const void *data,
			 size_t len)
{
	struct comp_peers *peers = port->owner;
	struct comp_peer *named, *peer;
	struct comp_hello hello;
	const char *fault = comp_hello_parse(data, len, sizeof(hello), &hello);

	if (fault)
		comp_hello_complain(fault, &peers->complained);
	if (fault || peers->closing || (conn->transport->local && !peers->settings->shm)) {
		refuse(peers, conn, 0);
		return;
	}
	comp_name_set_port(&conn->name, hello.port);
	named = comp_peer_by_name(peers, &conn->name);
	peer = named ? peer_for_request(named, &hello) : NULL;
	if (!peer)
		refuse(peers, conn, 0);
	else if (peer->state == COMP_PEER_CONNECTING && peers->id > hello.id)
		refuse(peers, conn, COMP_FEATURE_CROSSED);
	else
		accept_request(peer, conn, &hello);
	if (peer)
		comp_peer_release(peer);
	if (named)
		comp_peer_release(named);
}

void comp_wireup_serve(struct comp_peers *peers, struct comp_port *port)
{
	port->owner = peers;
	port->request = take_request;
}

static void on_connected(struct comp_conn *conn, const void *data, size_t len)
{
	struct comp_peer *peer = conn->owner;
	char name[COMP_NAME_TEXT_MAX];
	size_t used = 0;

	if (!peer || peer->state == COMP_PEER_CLOSING)
		return;
	if (peer->state == COMP_PEER_CONNECTING) {
		struct comp_hello hello;
		const char *fault;

		used = hello_len(peer->peers);
		fault = comp_hello_parse(data, len, used, &hello);
		if (fault) {
			comp_hello_complain(fault, &peer->peers->complained);
			comp_peer_close(peer, FI_ECONNREFUSED);
			return;
		}
		take_hello(peer, &hello);
	}
	if (conn->transport->local)
		COMP_INFO("peer %s is reached through shared memory",
			  comp_name_print(&peer->name, name, sizeof(name)));
	peer->state = COMP_PEER_UP;
	peer->counters = comp_counters_of_peer(peer->peers->counters, &conn->name);
	peer->peers->events->up(peer, used ? (const char *)data + used : NULL, len - used);
}

/* After a crossing the peer's own request is on its way, but may fail; so this one goes again. */
static bool try_again(struct comp_peer *peer, const void *refusal, size_t len)
{
	struct comp_hello hello;
	const char *fault = comp_hello_parse(refusal, len, sizeof(hello), &hello);
	bool crossed = !fault && hello.features & COMP_FEATURE_CROSSED;
	struct comp_conn *conn;

	if (fault && len)
		comp_hello_complain(fault, &peer->peers->complained);
	if ((!crossed && !comp_peer_is_local(peer)) || open_best(peer, crossed, &conn))
		return false;
	attach(peer, conn);
	comp_wireup_join(peer, NULL, NULL, 0);
	return true;
}

static void on_closed(struct comp_conn *conn, int error, const void *data, size_t len)
{
	struct comp_peer *peer = conn->owner;

	if (!peer)
		return;
	if (peer->state == COMP_PEER_CONNECTING && peer->peers->addresses) {
		if (try_again(peer, data, len))
			return;
		len = 0;
	}
	if (peer->state == COMP_PEER_UP && error == FI_EIO)
		comp_peer_fail(peer, error, "it sent a malformed packet");
	end(peer, peer->state == COMP_PEER_CLOSING ? peer->error : error, data, len);
}

static const struct comp_conn_events conn_events = {
	.connected = on_connected,
	.packet = comp_packet_arrived,
	.sent = comp_packet_sent,
	.fetched = comp_packet_fetched,
	.closed = on_closed,
};
