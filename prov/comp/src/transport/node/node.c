/* SPDX-License-Identifier: BSD-2-Clause */
/* Connections between endpoints on one node: making them, polling them and ending them. */
#include "transport/node/node.h"

#include <assert.h>
#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/container.h"
#include "base/log.h"
#include "transport/node/ring.h"
#include "transport/node/socket.h"

#define DATA_MAX 64
/*
 * With more connections than this, one that has been idle for a whole period is parked: it is not
 * polled until its peer wakes us by the socket, which can take as long as a watch's interval.
 */
#define POLLED_MAX 64
#define PARKING_PERIOD (20 * COMP_MS)

/*
 * NEW -> CONNECTING -> UP -> ABANDONED -> ENDED
 * CALLED -> ACCEPTING -> UP
 *
 * Any state may lead to ENDED.
 */
enum node_state {
	NODE_NEW,
	NODE_CALLED, /* its socket has been accepted, and its request is yet to be read */
	NODE_CONNECTING,
	NODE_ACCEPTING,
	NODE_UP,
	NODE_ABANDONED, /* the peer has gone, and what it left in the ring still counts */
	NODE_ENDED,
};

/* The first message each way. Later ones only wake a sleeper. */
struct greeting {
	struct comp_name name; /* of the sender of a request */
	uint32_t accepted, len;
	uint8_t data[DATA_MAX];
};

struct node_conn {
	struct comp_conn conn;
	struct comp_rings rings;
	LIST_ENTRY(node_conn) entry;
	enum node_state state;
	bool busy, parked; /* busy: in this period */
	int error;
	int sock;
	struct comp_watch watch;
	struct node_port *port; /* while it is CALLED */
	struct greeting greeting;
};

struct node_port {
	struct comp_port port;
	int sock;
	struct comp_watch watch;
};

struct node {
	struct comp_transport transport;
	struct comp_watch_set *watches;
	uint64_t id;
	LIST_HEAD(, node_conn) conns; /* those that are not parked */
	int64_t park_at;
};

static struct node *node_of(const struct comp_transport *transport)
{
	return container_of(transport, struct node, transport);
}

static struct node_conn *conn_of(struct comp_conn *conn)
{
	return container_of(conn, struct node_conn, conn);
}

static void unpark(struct node_conn *conn)
{
	conn->busy = true;
	if (conn->parked)
		LIST_INSERT_HEAD(&node_of(conn->conn.transport)->conns, conn, entry);
	conn->parked = false;
}

static void set_state(struct node_conn *conn, enum node_state state)
{
	assert(state > conn->state);
	conn->state = state;
	unpark(conn);
	node_of(conn->conn.transport)->transport.has_events = true;
}

static void close_socket(struct node_conn *conn)
{
	if (conn->sock < 0)
		return;
	comp_watch_remove(node_of(conn->conn.transport)->watches, conn->sock);
	comp_socket_close(conn->sock);
	conn->sock = -1;
}

/* The socket stays until the next poll, since another's watch handler may be the caller. */
static void end(struct node_conn *conn, int error)
{
	if (conn->state == NODE_ENDED)
		return;
	comp_rings_stop(&conn->rings);
	conn->error = error;
	set_state(conn, NODE_ENDED);
}

static void conn_free(struct node_conn *conn)
{
	comp_rings_release(&conn->rings, conn->error);
	close_socket(conn);
	if (conn->conn.events)
		conn->conn.events->closed(&conn->conn, conn->error, conn->greeting.data,
					  conn->error == FI_ECONNREFUSED ? conn->greeting.len : 0);
	LIST_REMOVE(conn, entry);
	node_of(conn->conn.transport)->transport.conn_count--;
	free(conn);
}

static int greet(struct node_conn *conn, bool accepted, const void *data, size_t len, int fd)
{
	assert(len <= DATA_MAX);
	conn->greeting.accepted = accepted;
	conn->greeting.len = len;
	if (len)
		memcpy(conn->greeting.data, data, len);
	return comp_socket_send(conn->sock, &conn->greeting, sizeof(conn->greeting), fd);
}

static void node_reject(struct comp_conn *conn, const void *data, size_t len)
{
	greet(conn_of(conn), false, data, len, -1);
	conn->events = NULL;
	end(conn_of(conn), FI_ECONNREFUSED);
}

/* Without the memory the request is refused, and its sender takes the network. */
static void take_request(struct node_conn *conn, int fd)
{
	struct greeting request = conn->greeting;
	struct comp_port *port = &conn->port->port;

	conn->port = NULL;
	if (fd < 0 || !comp_name_init(&conn->conn.name, request.name.bytes) ||
	    comp_rings_map(&conn->rings, fd, false, comp_socket_pid(conn->sock)))
		node_reject(&conn->conn, NULL, 0);
	else
		port->request(port, &conn->conn, request.data, request.len);
}

static void take_answer(struct node_conn *conn)
{
	if (!conn->greeting.accepted) {
		end(conn, FI_ECONNREFUSED);
		return;
	}
	set_state(conn, NODE_UP);
	conn->conn.events->connected(&conn->conn, conn->greeting.data, conn->greeting.len);
}

static void read_socket(struct comp_watch *watch)
{
	struct node_conn *conn = container_of(watch, struct node_conn, watch);
	bool greeted = conn->state > NODE_CONNECTING;
	struct greeting greeting;
	int fd;
	ssize_t len = comp_socket_receive(conn->sock, &greeting, sizeof(greeting), &fd);

	unpark(conn);
	if (len == sizeof(greeting) && !greeted && greeting.len <= DATA_MAX) {
		conn->greeting = greeting;
		if (conn->state == NODE_CALLED)
			take_request(conn, fd);
		else
			take_answer(conn);
	} else if (len <= 0 && len != -EAGAIN && conn->state == NODE_UP) {
		close_socket(conn);
		set_state(conn, NODE_ABANDONED);
	} else if (len != -EAGAIN && !greeted) {
		end(conn, FI_ECONNRESET);
	}
	if (fd >= 0)
		close(fd);
}

/* Takes sock over. NULL when out of memory. */
static struct node_conn *conn_new(struct node *node, int sock)
{
	struct node_conn *conn = calloc(1, sizeof(*conn));

	if (!conn || comp_watch_add(node->watches, sock, &conn->watch)) {
		free(conn);
		close(sock);
		return NULL;
	}
	conn->conn.transport = &node->transport;
	conn->conn.packet_max = COMP_RING_PACKET_MAX;
	conn->sock = sock;
	conn->watch.readable = read_socket;
	comp_rings_init(&conn->rings, &conn->conn);
	LIST_INSERT_HEAD(&node->conns, conn, entry);
	node->transport.conn_count++;
	comp_watch_hurry(node->watches);
	return conn;
}

static int node_open(struct comp_port *port, const struct comp_name *name, struct comp_conn **out)
{
	struct node *node = node_of(port->transport);
	int sock = comp_socket_connect(node->id, name);
	struct node_conn *conn = sock < 0 ? NULL : conn_new(node, sock);

	if (!conn)
		return sock < 0 ? sock : -FI_ENOMEM;
	conn->conn.name = *name;
	conn->greeting.name = port->name;
	*out = &conn->conn;
	return 0;
}

static void node_connect(struct comp_conn *base, const void *data, size_t len)
{
	struct node_conn *conn = conn_of(base);
	int fd = comp_rings_create();
	int ret = fd < 0 ? fd : comp_rings_map(&conn->rings, fd, true, comp_socket_pid(conn->sock));

	set_state(conn, NODE_CONNECTING);
	if (ret)
		COMP_WARN("cannot share memory with a peer on this node: %s", fi_strerror(-ret));
	else
		ret = greet(conn, false, data, len, fd);
	if (fd >= 0)
		close(fd);
	if (ret)
		end(conn, -ret);
}

static void node_accept(struct comp_conn *base, const void *data, size_t len)
{
	set_state(conn_of(base), NODE_ACCEPTING);
	if (greet(conn_of(base), true, data, len, -1))
		end(conn_of(base), FI_ECONNRESET);
}

static void node_close(struct comp_conn *conn)
{
	end(conn_of(conn), FI_ECANCELED);
}

/* A full socket is readable already, and a closed one is noticed elsewhere. */
static void wake_peer(struct node_conn *conn)
{
	if (conn->rings.wake_peer && conn->sock >= 0)
		comp_socket_send(conn->sock, "", 1, -1);
	conn->rings.wake_peer = false;
}

static void node_send(struct comp_conn *conn, struct comp_tx *tx)
{
	unpark(conn_of(conn));
	comp_rings_send(&conn_of(conn)->rings, tx);
	wake_peer(conn_of(conn));
	node_of(conn->transport)->transport.has_events = true;
}

static bool node_has_room(struct comp_conn *conn)
{
	return comp_rings_have_room(&conn_of(conn)->rings);
}

static bool node_is_abandoned(struct comp_conn *conn)
{
	return comp_rings_peer_has_stopped(&conn_of(conn)->rings);
}

/* The rings outlive the side that wrote them. */
static bool node_flush(struct comp_conn *conn)
{
	return true;
}

static void node_fetch(struct comp_conn *conn, struct comp_rx *rx)
{
	comp_rings_fetch(&conn_of(conn)->rings, rx);
}

static void node_read(struct comp_conn *conn, struct comp_rx *rx)
{
	unpark(conn_of(conn));
	comp_rings_read(&conn_of(conn)->rings, rx);
	node_of(conn->transport)->transport.has_events = true;
}

static void node_resume(struct comp_conn *conn)
{
	unpark(conn_of(conn));
}

static bool poll_conn(struct node_conn *conn)
{
	bool moved;

	switch (conn->state) {
	case NODE_ACCEPTING:
		set_state(conn, NODE_UP);
		conn->conn.events->connected(&conn->conn, NULL, 0);
		return true;
	case NODE_UP:
		moved = comp_rings_poll(&conn->rings, false);
		conn->busy |= moved;
		wake_peer(conn);
		return moved;
	case NODE_ABANDONED:
		if (!comp_rings_poll(&conn->rings, true))
			end(conn, FI_ECONNRESET);
		return true;
	case NODE_ENDED:
		conn_free(conn);
		return true;
	default:
		return false;
	}
}

static void park_idle(struct node *node)
{
	int64_t now = comp_now();

	if (now < node->park_at)
		return;
	node->park_at = now + PARKING_PERIOD;
	for (struct node_conn *conn = LIST_FIRST(&node->conns), *next; conn; conn = next) {
		next = LIST_NEXT(conn, entry);
		conn->parked =
			conn->state == NODE_UP && !conn->busy && comp_rings_may_sleep(&conn->rings);
		conn->busy = false;
		wake_peer(conn);
		if (conn->parked)
			LIST_REMOVE(conn, entry);
	}
}

static bool node_poll(struct comp_transport *transport)
{
	bool news = false;

	transport->has_events = false;
	for (struct node_conn *conn = LIST_FIRST(&node_of(transport)->conns), *next; conn;
	     conn = next) {
		next = LIST_NEXT(conn, entry);
		news |= poll_conn(conn);
	}
	if (transport->conn_count > POLLED_MAX)
		park_idle(node_of(transport));
	return news;
}

static bool node_may_sleep(struct comp_transport *transport)
{
	struct node_conn *conn;

	LIST_FOREACH(conn, &node_of(transport)->conns, entry) {
		bool idle = conn->state == NODE_UP ? comp_rings_may_sleep(&conn->rings)
						   : conn->state < NODE_ACCEPTING;

		wake_peer(conn);
		if (!idle)
			return false;
	}
	return !transport->has_events;
}

static const struct comp_transport_ops node_ops = {
	.open = node_open,
	.connect = node_connect,
	.accept = node_accept,
	.reject = node_reject,
	.close = node_close,
	.send = node_send,
	.has_room = node_has_room,
	.flush = node_flush,
	.fetch = node_fetch,
	.resume = node_resume,
	.read = node_read,
	.is_abandoned = node_is_abandoned,
	.poll = node_poll,
	.may_sleep = node_may_sleep,
};

struct comp_transport *comp_node_open(struct comp_watch_set *watches)
{
	struct node *node = calloc(1, sizeof(*node));

	if (!node)
		return NULL;
	node->transport = (struct comp_transport){
		.ops = &node_ops, .local = true, .pulls = true, .fds = { -1, -1 }
	};
	node->watches = watches;
	node->id = comp_node_identify();
	return &node->transport;
}

void comp_node_close(struct comp_transport *transport)
{
	node_poll(transport);
	assert(!transport->conn_count);
	free(node_of(transport));
}

static void take_call(struct comp_watch *watch)
{
	struct node_port *port = container_of(watch, struct node_port, watch);
	int sock = comp_socket_accept(port->sock);
	struct node_conn *conn = sock < 0 ? NULL : conn_new(node_of(port->port.transport), sock);

	if (!conn)
		return;
	conn->state = NODE_CALLED;
	conn->port = port;
	read_socket(&conn->watch);
}

int comp_node_port_open(struct comp_transport *transport, const struct comp_name *name,
			struct comp_port **out)
{
	struct node *node = node_of(transport);
	struct node_port *port = malloc(sizeof(*port));
	int ret;

	if (!port)
		return -FI_ENOMEM;
	*port = (struct node_port){ .port = { .transport = transport, .name = *name },
				    .sock = comp_socket_listen(node->id, name),
				    .watch.readable = take_call };
	ret = port->sock < 0 ? port->sock : comp_watch_add(node->watches, port->sock, &port->watch);
	if (!ret) {
		*out = &port->port;
		return 0;
	}
	if (port->sock >= 0)
		close(port->sock);
	free(port);
	return ret;
}

void comp_node_port_close(struct comp_port *base)
{
	struct node_port *port = container_of(base, struct node_port, port);
	struct node *node = node_of(base->transport);
	struct node_conn *conn;

	LIST_FOREACH(conn, &node->conns, entry) {
		if (conn->port == port)
			end(conn, FI_ECANCELED);
	}
	comp_watch_remove(node->watches, port->sock);
	comp_socket_close(port->sock);
	free(port);
}
