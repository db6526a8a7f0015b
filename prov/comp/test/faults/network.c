/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The faulty provider's data path. It matches in order, and touches each buffer as late as it may,
 * so that one which is reused too soon shows.
 */
#include "network.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(base, len) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(base, len) ((void)0)
#endif

#define IOV_LIMIT 2
/* Later packets overtake one that is being fetched. */
#define FETCH_POLLS 2
/* Most damage goes here, since that is where lengths and numbers are. */
#define HEAD_BYTES 96

/* A send, a receive, or the bytes on their way from one to the other. */
struct transfer {
	TAILQ_ENTRY(transfer) entry;
	uint64_t flags, tag, ignore;
	void *context;
	struct iovec iov[IOV_LIMIT];
	struct region *region;
	struct port *port;
	fi_addr_t to;
	struct transfer *twin; /* pairs a waiting send with the packet that will fetch it */
	char *bytes;
	size_t len;
	int error;
	bool repeats;
	size_t polls_late;
};

__attribute__((visibility("default"))) struct faulty faulty;
static struct port *ports[PORT_COUNT];

void faulty_require(bool holds, const char *rule)
{
	if (holds)
		return;
	fprintf(stderr, "faulty: this must hold: %s\n", rule);
	abort();
}

static size_t below(size_t limit)
{
	return random_next(&faulty.random) % limit;
}

static bool happens(unsigned int chance)
{
	return below(FAULTY_ALWAYS) < chance;
}

static bool injects(unsigned int chance)
{
	bool fault = happens(chance);

	faulty.faults += fault;
	return fault;
}

static struct transfer *append(struct transfer_list *list, struct transfer model)
{
	struct transfer *transfer = malloc(sizeof(*transfer));

	faulty_require(transfer, "memory suffices");
	*transfer = model;
	TAILQ_INSERT_TAIL(list, transfer, entry);
	return transfer;
}

static void drop(struct transfer_list *list, struct transfer *transfer)
{
	TAILQ_REMOVE(list, transfer, entry);
	if (transfer->region)
		transfer->region->users--;
	if (transfer->twin)
		transfer->twin->twin = NULL;
	free(transfer->bytes);
	free(transfer);
}

static void finish(struct port *port, struct transfer_list *list, struct transfer *transfer)
{
	TAILQ_REMOVE(list, transfer, entry);
	TAILQ_INSERT_TAIL(&port->finished, transfer, entry);
	faulty.moves++;
}

static struct port *port_at(fi_addr_t addr)
{
	return addr < PORT_COUNT ? ports[addr] : NULL;
}

static bool refuses_send(const struct port *port, const struct port *to)
{
	if (port->sends >= faulty.queue_size)
		return true;
	return to ? faulty.window && to->unread >= faulty.window : faulty.refuses_dead;
}

static ssize_t post(struct fid_ep *ep, uint64_t flags, const struct iovec *iov, size_t count,
		    struct region *region, fi_addr_t to, uint64_t tag, void *context)
{
	struct port *port = container_of(ep, struct port, fid);
	struct transfer transfer = { .flags = flags,
				     .tag = tag,
				     .context = context,
				     .region = region,
				     .port = port,
				     .to = to };
	const char *base = iov->iov_base;

	faulty_require(count <= IOV_LIMIT, "iov_limit");
	memcpy(transfer.iov, iov, count * sizeof(*iov));
	transfer.len = transfer.iov[0].iov_len + transfer.iov[1].iov_len;
	faulty_require(transfer.len <= faulty.max_msg_size, "max_msg_size");
	faulty_require(!faulty.needs_registration ||
			       (region && region->access & flags && base >= region->base &&
				base + transfer.len <= region->base + region->len),
		       "every buffer is registered");
	if (happens(faulty.refuse) || (flags & FI_SEND && refuses_send(port, port_at(to))))
		return -FI_EAGAIN;
	port->sends += !!(flags & FI_SEND);
	if (region)
		region->users++;
	append(flags & FI_SEND ? &port->outgoing : &port->posted, transfer);
	return 0;
}

static void damage(struct transfer *packet)
{
	size_t reach = below(4) ? MIN(packet->len, HEAD_BYTES) : packet->len;

	if (!below(5)) {
		packet->len = below(reach);
		return;
	}
	for (size_t n = 1 + below(2); n; n--)
		packet->bytes[below(reach)] ^= (char)(below(2) ? 1U << below(8) : below(256));
}

static char *gather(const struct transfer *send)
{
	char *bytes = malloc(send->len + 1);

	faulty_require(bytes, "memory suffices");
	for (size_t i = 0, at = 0; i < IOV_LIMIT && send->iov[i].iov_len;
	     at += send->iov[i++].iov_len)
		memcpy(bytes + at, send->iov[i].iov_base, send->iov[i].iov_len);
	return bytes;
}

static struct transfer *arrive(struct port *to, const struct transfer *send)
{
	to->unread++;
	return append(
		&to->arrived,
		(struct transfer){ .flags = send->flags, .tag = send->tag, .len = send->len });
}

__attribute__((visibility("default"))) faulty_put_fn faulty_put;

void faulty_put(size_t port, const void *packet, size_t len)
{
	struct transfer send = { .flags = FI_MSG, .iov = { { (void *)packet, len } }, .len = len };

	arrive(port_at(port), &send)->bytes = gather(&send);
}

__attribute__((visibility("default"))) faulty_posted_fn faulty_posted;

size_t faulty_posted(size_t port)
{
	const struct transfer *recv;
	size_t count = 0;

	TAILQ_FOREACH(recv, &port_at(port)->posted, entry)
		count += !(recv->flags & FI_TAGGED);
	return count;
}

static void carry(struct port *port, struct transfer *send)
{
	struct port *to = port_at(send->to);
	bool fetched = faulty.fetch_size && send->len > faulty.fetch_size;

	if (!to && faulty.sink && !fetched) {
		char *bytes = gather(send);

		faulty.sink(bytes, send->len);
		free(bytes);
	} else if (to ? injects(faulty.fail_send) : !faulty.sink) {
		send->error = FI_ECONNRESET;
	} else if (fetched) {
		if (to) {
			send->twin = arrive(to, send);
			send->twin->twin = send;
		}
		TAILQ_REMOVE(&port->outgoing, send, entry);
		TAILQ_INSERT_TAIL(&port->waiting, send, entry);
		faulty.moves++;
		return;
	}
	if (to && (!send->error || below(2)))
		arrive(to, send)->bytes = gather(send);
	finish(port, &port->outgoing, send);
}

static void match(struct port *port, struct transfer *packet)
{
	struct transfer *recv;

	TAILQ_FOREACH(recv, &port->posted, entry) {
		if (!((recv->flags ^ packet->flags) & FI_TAGGED) &&
		    !((recv->tag ^ packet->tag) & ~recv->ignore))
			break;
	}
	if (!recv)
		return;
	if (packet->twin) {
		packet->bytes = gather(packet->twin);
		recv->polls_late = FETCH_POLLS;
		finish(packet->twin->port, &packet->twin->port->waiting, packet->twin);
	}
	if (packet->bytes && injects(faulty.damage))
		damage(packet);
	if (packet->len > recv->len) {
		faulty_require(faulty.faults, "no receive is too short");
		recv->error = FI_ETRUNC;
	} else if (!packet->bytes || injects(faulty.fail_recv)) {
		recv->error = FI_ECONNRESET;
		/* ofi_rxm reports each piece that it failed to fetch. */
		recv->repeats = recv->flags & FI_MSG && below(2);
	}
	port->unread--;
	recv->len = MIN(recv->len, packet->len);
	recv->bytes = packet->bytes;
	packet->bytes = NULL;
	drop(&port->arrived, packet);
	finish(port, &port->posted, recv);
}

/* What lies past a packet in its slot is poisoned, so that reading a cut packet's rest shows. */
static void fill(const struct transfer *recv)
{
	char *base = recv->iov[0].iov_base;

	ASAN_UNPOISON_MEMORY_REGION(base, recv->flags & FI_MSG ? recv->iov[0].iov_len : 0);
	memcpy(base, recv->bytes, recv->len);
	if (recv->flags & FI_MSG)
		ASAN_POISON_MEMORY_REGION(base + MAX(recv->len, sizeof(void *)),
					  recv->iov[0].iov_len - MAX(recv->len, sizeof(void *)));
}

static ssize_t queue_read(struct fid_cq *cq, void *buf, size_t count)
{
	struct queue *queue = container_of(cq, struct queue, fid);
	struct fi_cq_msg_entry *entries = buf;
	struct port *port = queue->port;
	struct transfer *transfer, *next;
	size_t n = 0;

	faulty.polls++;
	for (transfer = TAILQ_FIRST(&port->outgoing); transfer && !happens(faulty.delay);
	     transfer = next) {
		next = TAILQ_NEXT(transfer, entry);
		carry(port, transfer);
	}
	for (transfer = TAILQ_FIRST(&port->arrived); transfer; transfer = next) {
		next = TAILQ_NEXT(transfer, entry);
		match(port, transfer);
	}
	for (transfer = TAILQ_FIRST(&port->finished);
	     transfer && n < count && !queue->failure.err && !happens(faulty.delay);
	     transfer = next) {
		next = TAILQ_NEXT(transfer, entry);
		if (transfer->polls_late) {
			transfer->polls_late--;
			continue;
		}
		if (happens(faulty.reorder))
			continue;
		if (transfer->bytes)
			fill(transfer);
		if (transfer->error)
			queue->failure = (struct fi_cq_err_entry){ .op_context = transfer->context,
								   .err = transfer->error };
		else
			entries[n++] = (struct fi_cq_msg_entry){ transfer->context, transfer->flags,
								 transfer->len };
		port->sends -= !!(transfer->flags & FI_SEND);
		if (transfer->repeats)
			append(&port->finished, (struct transfer){ .context = transfer->context,
								   .error = transfer->error });
		drop(&port->finished, transfer);
		faulty.moves++;
	}
	if (n)
		return (ssize_t)n;
	return queue->failure.err ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t queue_readerr(struct fid_cq *cq, struct fi_cq_err_entry *buf, uint64_t flags)
{
	struct queue *queue = container_of(cq, struct queue, fid);

	if (!queue->failure.err)
		return -FI_EAGAIN;
	buf->op_context = queue->failure.op_context;
	buf->err = queue->failure.err;
	queue->failure.err = 0;
	return 1;
}

static ssize_t port_cancel(fid_t fid, void *context)
{
	struct port *port = container_of(fid, struct port, fid.fid);
	struct transfer *recv;

	TAILQ_FOREACH(recv, &port->posted, entry) {
		if (recv->context == context) {
			recv->error = FI_ECANCELED;
			finish(port, &port->posted, recv);
			break;
		}
	}
	return 0;
}

static ssize_t port_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t from,
			 void *context)
{
	return post(ep, FI_MSG | FI_RECV, &(struct iovec){ buf, len }, 1, desc, 0, 0, context);
}

static ssize_t port_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t to, void *context)
{
	return post(ep, FI_MSG | FI_SEND, iov, count, desc ? *desc : NULL, to, 0, context);
}

static ssize_t port_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t to,
			 void *context)
{
	return port_sendv(ep, &(struct iovec){ (void *)buf, len }, &desc, 1, to, context);
}

static ssize_t port_trecv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t from,
			  uint64_t tag, uint64_t ignore, void *context)
{
	struct port *port = container_of(ep, struct port, fid);
	ssize_t ret = post(ep, FI_TAGGED | FI_RECV, &(struct iovec){ buf, len }, 1, desc, 0, tag,
			   context);

	if (!ret)
		TAILQ_LAST(&port->posted, transfer_list)->ignore = ignore;
	return ret;
}

static ssize_t port_tsend(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t to,
			  uint64_t tag, void *context)
{
	return post(ep, FI_TAGGED | FI_SEND, &(struct iovec){ (void *)buf, len }, 1, desc, to, tag,
		    context);
}

/* Only what comp uses is filled in. */
struct fi_ops_ep port_ops = { .size = sizeof(port_ops), .cancel = port_cancel };
struct fi_ops_msg port_msg_ops = {
	.size = sizeof(port_msg_ops), .recv = port_recv, .send = port_send, .sendv = port_sendv
};
struct fi_ops_tagged port_tagged_ops = { .size = sizeof(port_tagged_ops),
					 .recv = port_trecv,
					 .send = port_tsend };
struct fi_ops_cq queue_ops = { .size = sizeof(queue_ops),
			       .read = queue_read,
			       .readerr = queue_readerr };

void port_attach(struct port *port)
{
	port->number = 1;
	while (ports[port->number])
		faulty_require(++port->number < PORT_COUNT, "few endpoints are open");
	ports[port->number] = port;
	TAILQ_INIT(&port->outgoing);
	TAILQ_INIT(&port->waiting);
	TAILQ_INIT(&port->arrived);
	TAILQ_INIT(&port->posted);
	TAILQ_INIT(&port->finished);
}

void port_detach(struct port *port)
{
	struct transfer_list *lists[] = { &port->outgoing, &port->waiting, &port->arrived,
					  &port->posted, &port->finished };

	ports[port->number] = NULL;
	for (size_t i = 0; i < sizeof(lists) / sizeof(lists[0]); i++) {
		for (struct transfer *at = TAILQ_FIRST(lists[i]), *next; at; at = next) {
			next = TAILQ_NEXT(at, entry);
			drop(lists[i], at);
		}
	}
}
