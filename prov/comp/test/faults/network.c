/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The faulty provider's data path. As tcp it has a socket of limited size, which each end serves
 * only within its own calls. As verbs it has a NIC, which works whenever anybody polls.
 */
#include "network.h"

#include <string.h>
#include <sys/param.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(base, len) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(base, len) ((void)0)
#endif

#define IOV_LIMIT 4
/* The size of tcp's own buffer for short sends. */
#define HELD_MAX 9000
/* Most damage goes here, since that is where lengths and numbers are. */
#define HEAD_BYTES 128
/* comp leaves its prefix over verbs to the link's own checks. */
#define VERBS_PREFIX 32

/* A send, a receive, a write or a read, and then its completion. */
struct transfer {
	TAILQ_ENTRY(transfer) entry;
	uint64_t flags;
	void *context;
	struct iovec iov[IOV_LIMIT];
	size_t count, len;
	struct region *region, *second; /* of the first two buffers */
	uint64_t addr, key;
	struct segment *segment; /* that a send has begun to write */
	char *held;		 /* the bytes of a send that has been reported already */
	char *inlined;		 /* the bytes of a request that had no descriptor */
	int error;
};

/* A message in a socket. */
struct segment {
	TAILQ_ENTRY(segment) entry;
	size_t len, written, read;
	char bytes[];
};

/* Copies len bytes at an offset in a transfer's buffers, out of them or into them. */
static void copy(const struct transfer *transfer, size_t offset, char *bytes, size_t len)
{
	for (const struct iovec *iov = transfer->iov; len; iov++) {
		size_t skip = MIN(offset, iov->iov_len), part = MIN(len, iov->iov_len - skip);

		if (part && transfer->flags & (FI_SEND | FI_WRITE))
			memcpy(bytes, (char *)iov->iov_base + skip, part);
		else if (part)
			memcpy((char *)iov->iov_base + skip, bytes, part);
		offset -= skip;
		bytes += part;
		len -= part;
	}
}

static void report(struct cq *cq, const struct transfer *transfer, int error)
{
	struct transfer *completion = faulty_alloc(sizeof(*completion));

	*completion = *transfer;
	completion->error = error;
	TAILQ_INSERT_TAIL(&cq->finished, completion, entry);
	bell_ring(&cq->bell);
}

/* cq may be NULL, for no completion. */
static void finish(struct cq *cq, struct transfer_list *list, struct transfer *transfer, int error)
{
	TAILQ_REMOVE(list, transfer, entry);
	if (cq && !transfer->held)
		report(cq, transfer, error);
	if (transfer->region)
		transfer->region->users--;
	if (transfer->second)
		transfer->second->users--;
	faulty_free(transfer->held);
	faulty_free(transfer->inlined);
	faulty_free(transfer);
	faulty.moves++;
}

static void damage(struct transfer *recv)
{
	size_t spared = as_verbs ? VERBS_PREFIX : 0, reach = recv->len - spared;

	if (!random_below(5)) {
		recv->len = spared + 1 + random_below(reach);
		return;
	}
	if (random_below(4))
		reach = MIN(reach, HEAD_BYTES);
	for (size_t n = 1 + random_below(2); n; n--) {
		size_t at = spared + random_below(reach), i = 0;
		char *byte;

		for (; at >= recv->iov[i].iov_len; i++)
			at -= recv->iov[i].iov_len;
		byte = (char *)recv->iov[i].iov_base + at;
		*byte = (char)(random_below(4) ? *byte ^ (int)(1 + random_below(255)) : 0);
	}
}

/* What lies past a packet in its buffer is poisoned, so that reading a cut packet's rest shows. */
static void finish_recv(struct cq *cq, struct transfer_list *list, size_t len)
{
	struct transfer *recv = TAILQ_FIRST(list);

	recv->len = len;
	if (len > (as_verbs ? VERBS_PREFIX : 0) && injects(faulty.damage))
		damage(recv);
	if (recv->flags & FI_MSG)
		ASAN_POISON_MEMORY_REGION((char *)recv->iov->iov_base + recv->len,
					  recv->iov->iov_len - recv->len);
	finish(cq, list, recv, 0);
}

/* Half of a connection's window lies in its sender's kernel. */
void network_reset(struct endpoint *ep)
{
	ep->readable = MIN(ep->readable, faulty.window / 2);
}

/* Returns whether all of it has been written. */
static bool write_some(struct endpoint *to, struct transfer *send)
{
	struct segment *segment = send->segment;
	size_t len;

	if (to->unread >= faulty.window)
		return false;
	if (!segment) {
		segment = send->segment = faulty_alloc(sizeof(*segment) + send->len);
		*segment = (struct segment){ .len = send->len };
		TAILQ_INSERT_TAIL(&to->arrived, segment, entry);
	}
	len = MIN(send->len - segment->written, faulty.window - to->unread);
	copy(send, segment->written, segment->bytes + segment->written, len);
	segment->written += len;
	to->unread += len;
	bell_ring(&to->cq->bell);
	faulty.moves++;
	return segment->written == send->len;
}

static void hold_back(struct endpoint *ep)
{
	struct transfer *send;
	size_t held = 0;

	TAILQ_FOREACH(send, &ep->outgoing, entry) {
		held += send->len;
		if (held > HELD_MAX)
			return;
		if (send->held)
			continue;
		report(ep->cq, send, 0);
		send->held = faulty_alloc(send->len);
		copy(send, 0, send->held, send->len);
		send->iov[0] = (struct iovec){ send->held, send->len };
	}
}

/* Until it notices that its peer is gone, a socket takes what it is given. */
static void write_socket(struct endpoint *ep)
{
	struct transfer *send;

	while ((send = TAILQ_FIRST(&ep->outgoing)) && (!ep->peer || write_some(ep->peer, send))) {
		finish(ep->cq, &ep->outgoing, send, 0);
		if (!ep->peer)
			network_reset(ep);
		else if (injects(faulty.sever))
			endpoint_sever(ep);
	}
	if (faulty.holds_back)
		hold_back(ep);
}

static void read_socket(struct endpoint *ep)
{
	struct segment *segment = TAILQ_FIRST(&ep->arrived);
	struct transfer *recv = TAILQ_FIRST(&ep->posted);
	size_t len;

	if (!recv || !ep->unread || !ep->readable)
		return;
	if (segment->len > recv->len) {
		finish(ep->cq, &ep->posted, recv, FI_ETRUNC);
		endpoint_fail(ep);
		return;
	}
	len = MIN(segment->written - segment->read, ep->readable);
	copy(recv, segment->read, segment->bytes + segment->read, len);
	segment->read += len;
	ep->unread -= len;
	ep->readable -= len;
	faulty.moves++;
	if (ep->peer && !TAILQ_EMPTY(&ep->peer->outgoing))
		bell_ring(&ep->peer->cq->bell);
	if (segment->read < segment->len)
		return;
	finish_recv(ep->cq, &ep->posted, segment->len);
	TAILQ_REMOVE(&ep->arrived, segment, entry);
	faulty_free(segment);
}

static bool covers(const struct region *region, uint64_t access, uint64_t addr, size_t len)
{
	return region && region->access & access && len <= region->len &&
	       addr - (uintptr_t)region->base <= region->len - len;
}

static char *view_of(const struct region *region, uint64_t addr)
{
	return region->view + (addr - (uintptr_t)region->base);
}

/* A remote access error ends the connection. */
static void nic_access(struct endpoint *ep, struct transfer *work)
{
	const struct region *region = region_by_key(ep->peer->domain, work->key);
	uint64_t access = work->flags & FI_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE;

	if (work->len && !covers(region, access, work->addr, work->len)) {
		finish(ep->cq, &ep->outgoing, work, FI_EACCES);
		endpoint_fail(ep);
		return;
	}
	if (work->len)
		copy(work, 0, view_of(region, work->addr), work->len);
	if (work->flags & FI_READ && work->len && region->view != region->base &&
	    work->region->view != work->region->base)
		faulty.direct += work->len;
	finish(ep->cq, &ep->outgoing, work, 0);
}

/* With no receive posted it tries again for ever. The send's completion may be lost alone. */
static bool nic_send(struct endpoint *ep, struct transfer *send)
{
	struct endpoint *to = ep->peer;
	struct transfer_list *posted = to->srx ? &to->srx->posted : &to->posted;
	struct transfer *recv = TAILQ_FIRST(posted);

	if (!recv)
		return false;
	faulty_require(send->len <= recv->len, "no receive is too short");
	copy(send, 0, recv->iov->iov_base, send->len);
	if (send->second && send->second->view != send->second->base)
		faulty.gathered += send->iov[1].iov_len;
	finish_recv(to->cq, posted, send->len);
	if (injects(faulty.sever))
		endpoint_sever(ep);
	else
		finish(ep->cq, &ep->outgoing, send, 0);
	return true;
}

static void run_nic(struct endpoint *ep, unsigned int delay)
{
	struct transfer *work;

	while (ep->peer && (work = TAILQ_FIRST(&ep->outgoing)) && !happens(delay)) {
		if (injects(faulty.sever))
			endpoint_sever(ep);
		else if (work->flags & (FI_READ | FI_WRITE))
			nic_access(ep, work);
		else if (!nic_send(ep, work))
			return;
	}
}

static void notice_end(struct endpoint *ep)
{
	if (ep->peer || ep->state != UP || (ep->unread && ep->readable))
		return;
	faulty.moves++;
	bell_ring(&ep->cq->bell);
	if (!ep->polls_late--)
		endpoint_fail(ep);
}

void network_progress(struct cq *cq, unsigned int delay)
{
	struct endpoint *ep;

	TAILQ_FOREACH(ep, &endpoints, entry) {
		if (ep->state != UP)
			continue;
		if (as_verbs) {
			run_nic(ep, delay);
		} else if (ep->cq == cq && !happens(delay)) {
			write_socket(ep);
			read_socket(ep);
		}
		if (ep->cq == cq)
			notice_end(ep);
	}
}

void network_flush(struct endpoint *ep, bool report)
{
	struct transfer_list *lists[] = { &ep->outgoing, &ep->posted };

	for (size_t i = 0; i < 2; i++) {
		for (struct transfer *at = TAILQ_FIRST(lists[i]), *next; at; at = next) {
			next = TAILQ_NEXT(at, entry);
			finish(report ? ep->cq : NULL, lists[i], at, FI_ECANCELED);
		}
	}
	for (struct segment *at = TAILQ_FIRST(&ep->arrived), *next; at; at = next) {
		next = TAILQ_NEXT(at, entry);
		faulty_free(at);
	}
	TAILQ_INIT(&ep->arrived);
	ep->unread = 0;
}

void network_clear(struct cq *cq)
{
	for (struct transfer *at = TAILQ_FIRST(&cq->finished), *next; at; at = next) {
		next = TAILQ_NEXT(at, entry);
		faulty_free(at);
	}
}

static bool refuses(const struct endpoint *ep, const struct transfer *work)
{
	const struct transfer *other;
	size_t depth = 0;

	TAILQ_FOREACH(other, &ep->outgoing, entry)
		depth++;
	faulty_require(depth < faulty.queue_size, "the size of the send queue");
	faulty_require(work->len <= faulty.max_msg_size, "max_msg_size");
	return depth && happens(faulty.refuse);
}

static ssize_t post(struct fid_ep *fid, struct transfer model, const struct iovec *iov)
{
	struct endpoint *ep = (struct endpoint *)fid;
	struct transfer_list *list = model.flags & FI_RECV ? &ep->posted : &ep->outgoing;
	bool inlined = ep->domain->pins && !model.region && model.flags & (FI_SEND | FI_WRITE);
	struct transfer *transfer;

	faulty_require(model.count <= (as_verbs ? VERBS_IOV_LIMIT : IOV_LIMIT), "iov_limit");
	faulty_require(model.flags & FI_RECV || ep->state >= UP, "only a connection sends");
	for (size_t i = 0; i < model.count; i++) {
		model.iov[i] = iov[i];
		model.len += iov[i].iov_len;
	}
	faulty_require(!inlined || model.len <= INJECT_SIZE, "inject_size");
	faulty_require(
		!ep->domain->pins || inlined ||
			covers(model.region, model.flags, (uintptr_t)iov->iov_base, iov->iov_len),
		"every buffer is registered");
	if (as_verbs && model.count > 1) {
		faulty_require(covers(model.second, model.flags, (uintptr_t)iov[1].iov_base,
				      iov[1].iov_len),
			       "every buffer is registered");
		faulty_require(model.len > INJECT_SIZE, "the CPU is not to copy from a device");
		model.iov[1].iov_base = view_of(model.second, (uintptr_t)iov[1].iov_base);
	}
	if (as_verbs ? list == &ep->outgoing && refuses(ep, &model) : ep->state == DOWN)
		return -FI_EAGAIN;
	if (model.region)
		model.iov->iov_base = view_of(model.region, (uintptr_t)iov->iov_base);
	transfer = faulty_alloc(sizeof(*transfer));
	*transfer = model;
	if (inlined)
		transfer->iov->iov_base = transfer->inlined =
			memcpy(faulty_alloc(model.len), iov->iov_base, model.len);
	faulty.requests += list == &ep->outgoing;
	faulty.writes += !!(model.flags & FI_WRITE);
	faulty.inlined += inlined;
	if (model.region)
		model.region->users++;
	if (model.second)
		model.second->users++;
	TAILQ_INSERT_TAIL(list, transfer, entry);
	if (ep->state == DOWN)
		finish(ep->cq, list, transfer, FI_ECANCELED);
	else if (!as_verbs && transfer == TAILQ_FIRST(&ep->outgoing))
		write_socket(ep);
	return 0;
}

static ssize_t ep_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t from,
		       void *context)
{
	ASAN_UNPOISON_MEMORY_REGION(buf, len);
	return post(
		ep,
		(struct transfer){
			.flags = FI_MSG | FI_RECV, .context = context, .count = 1, .region = desc },
		&(struct iovec){ buf, len });
}

static ssize_t ep_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t from, void *context)
{
	return post(ep, (struct transfer){ .flags = FI_RECV, .context = context, .count = count },
		    iov);
}

static ssize_t ep_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t to, void *context)
{
	return post(ep,
		    (struct transfer){ .flags = FI_SEND,
				       .context = context,
				       .count = count,
				       .region = desc ? desc[0] : NULL,
				       .second = desc && count > 1 ? desc[1] : NULL },
		    iov);
}

static ssize_t ep_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t to,
		       void *context)
{
	return ep_sendv(ep, &(struct iovec){ (void *)buf, len }, &desc, 1, to, context);
}

static void take_flags(uint64_t flags)
{
	faulty_require((flags & ~FI_MORE) == FI_COMPLETION, "every request completes");
	faulty.hinted += !!(flags & FI_MORE);
}

static ssize_t ep_sendmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	take_flags(flags);
	return ep_sendv(ep, msg->msg_iov, msg->desc, msg->iov_count, msg->addr, msg->context);
}

static ssize_t post_access(struct fid_ep *ep, uint64_t direction, struct iovec local, void *desc,
			   uint64_t addr, uint64_t key, void *context)
{
	return post(ep,
		    (struct transfer){ .flags = direction,
				       .context = context,
				       .count = 1,
				       .region = desc,
				       .addr = addr,
				       .key = key },
		    &local);
}

static ssize_t ep_read(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t from,
		       uint64_t addr, uint64_t key, void *context)
{
	return post_access(ep, FI_READ, (struct iovec){ buf, len }, desc, addr, key, context);
}

static ssize_t ep_write(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t to,
			uint64_t addr, uint64_t key, void *context)
{
	return post_access(ep, FI_WRITE, (struct iovec){ (void *)buf, len }, desc, addr, key,
			   context);
}

static ssize_t post_msg(struct fid_ep *ep, uint64_t direction, const struct fi_msg_rma *msg,
			uint64_t flags)
{
	take_flags(flags);
	faulty_require(msg->iov_count == 1 && msg->rma_iov_count == 1 &&
			       msg->msg_iov->iov_len == msg->rma_iov->len,
		       "an access has one piece");
	return post_access(ep, direction, *msg->msg_iov, msg->desc ? *msg->desc : NULL,
			   msg->rma_iov->addr, msg->rma_iov->key, msg->context);
}

static ssize_t ep_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_msg(ep, FI_READ, msg, flags);
}

static ssize_t ep_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_msg(ep, FI_WRITE, msg, flags);
}

/* It may return fewer than there are, but finds the queue empty only if it is. */
static ssize_t cq_read(struct fid_cq *fid, void *buf, size_t count)
{
	struct cq *cq = (struct cq *)fid;
	struct fi_cq_msg_entry *entries = buf;
	struct transfer *done, *next;
	size_t n = 0;

	faulty.polls++;
	network_progress(cq, faulty.delay);
	for (done = TAILQ_FIRST(&cq->finished);
	     done && !done->error && n < count && !(n && happens(faulty.delay)); done = next) {
		next = TAILQ_NEXT(done, entry);
		entries[n++] = (struct fi_cq_msg_entry){ done->context, done->flags, done->len };
		TAILQ_REMOVE(&cq->finished, done, entry);
		faulty_free(done);
		faulty.moves++;
	}
	if (n)
		return (ssize_t)n;
	return done ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct cq *cq = (struct cq *)fid;
	struct transfer *done = TAILQ_FIRST(&cq->finished);

	if (!done || !done->error)
		return -FI_EAGAIN;
	entry->op_context = done->context;
	entry->err = done->error == FI_EACCES ? FI_EIO : done->error;
	entry->prov_errno = done->error == FI_EACCES ? REMOTE_ACCESS_ERROR : 0;
	TAILQ_REMOVE(&cq->finished, done, entry);
	faulty_free(done);
	faulty.moves++;
	return 1;
}

/* Only what comp uses is filled in. */
struct fi_ops_msg msg_ops = { .size = sizeof(msg_ops),
			      .recv = ep_recv,
			      .recvv = ep_recvv,
			      .send = ep_send,
			      .sendv = ep_sendv,
			      .sendmsg = ep_sendmsg };
struct fi_ops_rma rma_ops = { .size = sizeof(rma_ops),
			      .read = ep_read,
			      .readmsg = ep_readmsg,
			      .write = ep_write,
			      .writemsg = ep_writemsg };
struct fi_ops_cq cq_ops = { .size = sizeof(cq_ops), .read = cq_read, .readerr = cq_readerr };
