/* SPDX-License-Identifier: BSD-2-Clause */
/* The faulty provider's connections: making them, ending them, and their events. */
#include <netinet/in.h>
#include <string.h>
#include <sys/param.h>

#include "network.h"

/* Long enough for the other end to notice first, and to connect again. */
#define POLLS_LATE_MAX 300

struct event {
	TAILQ_ENTRY(event) entry;
	uint32_t type;
	int error;
	struct fid *fid;
	struct endpoint *request;
	size_t len;
	uint8_t data[CM_DATA_MAX];
};

struct endpoint_list endpoints = TAILQ_HEAD_INITIALIZER(endpoints);
static LIST_HEAD(, listener) listeners;

static struct sockaddr_in address_of(size_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static void announce(struct eq *eq, struct event model, const void *data, size_t len)
{
	struct event *event = faulty_alloc(sizeof(*event));

	faulty_require(len <= CM_DATA_MAX, "connection data fits");
	*event = model;
	event->len = len;
	if (len)
		memcpy(event->data, data, len);
	TAILQ_INSERT_TAIL(&eq->events, event, entry);
	bell_ring(&eq->bell);
	faulty.moves++;
}

static void forget(struct eq *eq, struct event *event)
{
	TAILQ_REMOVE(&eq->events, event, entry);
	faulty_free(event);
	faulty.moves++;
}

static void refuse(struct endpoint *ep, const void *data, size_t len)
{
	ep->state = DOWN;
	announce(ep->eq, (struct event){ .error = FI_ECONNREFUSED, .fid = &ep->fid.fid }, data,
		 len);
}

static void come_up(struct endpoint *ep, const void *data, size_t len)
{
	ep->state = UP;
	announce(ep->eq, (struct event){ .type = FI_CONNECTED, .fid = &ep->fid.fid }, data, len);
}

struct endpoint *endpoint_new(void)
{
	struct endpoint *ep = object_new(FI_CLASS_EP, sizeof(*ep));

	TAILQ_INIT(&ep->outgoing);
	TAILQ_INIT(&ep->posted);
	TAILQ_INIT(&ep->arrived);
	ep->readable = SIZE_MAX;
	TAILQ_INSERT_TAIL(&endpoints, ep, entry);
	return ep;
}

static void lose_peer(struct endpoint *ep)
{
	ep->peer = NULL;
	if (ep->state == JOINING)
		refuse(ep, NULL, 0);
	if (ep->cq)
		bell_ring(&ep->cq->bell);
}

static void part(struct endpoint *ep)
{
	if (!ep->peer)
		return;
	if (ep->unread)
		network_reset(ep->peer);
	lose_peer(ep->peer);
	ep->peer = NULL;
}

void endpoint_sever(struct endpoint *ep)
{
	struct endpoint *ends[] = { ep, ep->peer };

	for (size_t i = 0; i < 2 && ends[1]; i++) {
		ends[i]->readable = random_below(ends[i]->unread + 1);
		ends[i]->polls_late = random_below(2) ? random_below(POLLS_LATE_MAX) : 0;
		lose_peer(ends[i]);
	}
}

EXPORT faulty_sever_fn faulty_sever;

void faulty_sever(size_t port)
{
	struct endpoint *ep;

	faulty.faults++;
	TAILQ_FOREACH(ep, &endpoints, entry) {
		if (ep->port == port)
			endpoint_sever(ep);
	}
}

void endpoint_fail(struct endpoint *ep)
{
	part(ep);
	ep->state = DOWN;
	network_flush(ep, true);
	announce(ep->eq, (struct event){ .type = FI_SHUTDOWN, .fid = &ep->fid.fid }, NULL, 0);
}

static struct event *event_of(struct eq *eq, const struct fid *fid)
{
	struct event *event;

	TAILQ_FOREACH(event, &eq->events, entry) {
		if (event->fid == fid)
			break;
	}
	return event;
}

void endpoint_close(struct endpoint *ep)
{
	part(ep);
	network_flush(ep, ep->cq && random_below(2));
	for (struct event *event; ep->eq && (event = event_of(ep->eq, &ep->fid.fid));)
		forget(ep->eq, event);
	TAILQ_REMOVE(&endpoints, ep, entry);
	faulty.connections -= ep->state != IDLE;
}

void listener_close(struct listener *listener)
{
	for (struct event *event; (event = event_of(listener->eq, &listener->fid.fid));) {
		fi_close(&event->request->fid.fid);
		forget(listener->eq, event);
	}
	if (listener->entry.le_prev)
		LIST_REMOVE(listener, entry);
}

static int cm_listen(struct fid_pep *pep)
{
	LIST_INSERT_HEAD(&listeners, (struct listener *)pep, entry);
	return 0;
}

static int cm_getname(fid_t fid, void *name, size_t *len)
{
	struct sockaddr_in address = address_of(((struct listener *)fid)->port);

	faulty_require(fid->fclass == FI_CLASS_PEP && *len >= sizeof(address), "a name has room");
	*len = sizeof(address);
	memcpy(name, &address, *len);
	return 0;
}

static int cm_connect(struct fid_ep *fid, const void *name, const void *data, size_t len)
{
	struct endpoint *ep = (struct endpoint *)fid;
	struct listener *listener;

	faulty_require(ep->state == IDLE, "an endpoint connects once");
	faulty.connections++;
	LIST_FOREACH(listener, &listeners, entry) {
		if (listener->port == ntohs(((const struct sockaddr_in *)name)->sin_port))
			break;
	}
	if (!listener) {
		refuse(ep, NULL, 0);
		return 0;
	}
	ep->state = JOINING;
	ep->peer = endpoint_new();
	ep->peer->state = REQUESTED;
	faulty.connections++;
	ep->peer->port = listener->port;
	ep->peer->peer = ep;
	announce(listener->eq,
		 (struct event){
			 .type = FI_CONNREQ, .fid = &listener->fid.fid, .request = ep->peer },
		 data, len);
	if (injects(faulty.sever))
		endpoint_sever(ep);
	return 0;
}

/* Over verbs the acceptor is up only when the other end has read its own event. */
static int cm_accept(struct fid_ep *fid, const void *data, size_t len)
{
	struct endpoint *ep = (struct endpoint *)fid;

	faulty_require(ep->state == REQUESTED, "a request is accepted once");
	ep->state = JOINING;
	if (ep->peer)
		come_up(ep->peer, data, len);
	if (!as_verbs)
		come_up(ep, NULL, 0);
	else if (!ep->peer)
		refuse(ep, NULL, 0);
	return 0;
}

static int cm_reject(struct fid_pep *pep, fid_t handle, const void *data, size_t len)
{
	struct endpoint *request = (struct endpoint *)handle;

	faulty_require(request->state == REQUESTED, "a request is rejected once");
	if (request->peer)
		refuse(request->peer, data, len);
	return fi_close(handle);
}

static int cm_shutdown(struct fid_ep *fid, uint64_t flags)
{
	part((struct endpoint *)fid);
	return 0;
}

static struct fi_info *describe_request(struct endpoint *request)
{
	struct sockaddr_in source = address_of(UINT16_MAX);
	struct fi_info *info = fi_dupinfo(
		&(struct fi_info){ .dest_addr = &source, .dest_addrlen = sizeof(source) });

	faulty_require(info, "memory suffices");
	info->handle = &request->fid.fid;
	return info;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *buf, size_t len, uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;
	struct event *event = TAILQ_FIRST(&eq->events);
	struct fi_eq_cm_entry *entry = buf;

	if (!event || happens(faulty.delay))
		return -FI_EAGAIN;
	if (event->error)
		return -FI_EAVAIL;
	faulty_require(len >= sizeof(*entry) + event->len, "an event has room");
	len = sizeof(*entry) + event->len;
	*type = event->type;
	entry->fid = event->fid;
	entry->info = event->request ? describe_request(event->request) : NULL;
	memcpy(entry->data, event->data, event->len);
	forget(eq, event);
	if (*type == FI_CONNECTED) {
		struct endpoint *peer = ((struct endpoint *)entry->fid)->peer;

		if (peer && peer->state == JOINING)
			come_up(peer, NULL, 0);
	}
	return (ssize_t)len;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;
	struct event *event = TAILQ_FIRST(&eq->events);

	if (!event || !event->error)
		return -FI_EAGAIN;
	entry->fid = event->fid;
	entry->err = event->error;
	entry->err_data_size = MIN(entry->err_data_size, event->len);
	memcpy(entry->err_data, event->data, entry->err_data_size);
	forget(eq, event);
	return sizeof(*entry);
}

struct fi_ops_cm cm_ops = { .size = sizeof(cm_ops),
			    .getname = cm_getname,
			    .connect = cm_connect,
			    .listen = cm_listen,
			    .accept = cm_accept,
			    .reject = cm_reject,
			    .shutdown = cm_shutdown };
struct fi_ops_eq eq_ops = { .size = sizeof(eq_ops), .read = eq_read, .readerr = eq_readerr };
