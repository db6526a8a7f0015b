/* SPDX-License-Identifier: BSD-2-Clause */
/* A lower endpoint: packets out, packets in through pre-posted slots, and direct transfers. */
#include "link/link.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cache_line.h"
#include "log.h"

#define CQ_SIZE 4096
/* Shorter packets gain more from being polled in batches than from a slot that is in the cache. */
#define LARGE_PACKET (8 * 1024)
/* Marks a lower tag as comp's. ofi_rxm keeps the top bit for itself. */
#define DIRECT_TAG (1ULL << 62)

static void *desc_of(struct fid_mr *mr)
{
	return mr ? fi_mr_desc(mr) : NULL;
}

/* From 1.18 tcp is other code, and ofi_rxm is over it only if the user asks. */
static bool is_old_tcp(const struct comp_link *link)
{
	return link->stalls && FI_VERSION_LT(fi_version(), FI_VERSION(1, 18));
}

static size_t slot_index(const struct comp_link *link, const void *context)
{
	return ((uintptr_t)context - (uintptr_t)link->slots) / link->slot_stride;
}

/*
 * ofi_rxm fails a receive once for each piece that it was fetching. Each failure changes the slot's
 * context, so that a repeat is recognised and the slot is never posted twice.
 */
static void *slot_context(const struct comp_link *link, size_t index)
{
	return link->slots + index * link->slot_stride + link->slot_failures[index];
}

/* On verbs a refusal may also be flow control, for as long as the peer computes. */
bool comp_link_refusal_tells(const struct comp_link *link)
{
	return !strcmp(link->lower->name, "tcp") || link->stalls;
}

/* Half, since the provider below spends entries of its own. */
bool comp_link_is_crowded(const struct comp_link *link, size_t sends)
{
	return sends >= link->lower->info->tx_attr->size / 2;
}

static int bind_av(struct comp_link *link)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE };
	int ret = fi_av_open(link->lower->domain, &attr, &link->av, NULL);

	return ret ? ret : fi_ep_bind(link->ep, &link->av->fid, 0);
}

int comp_link_open(struct comp_link *link, struct comp_lower *lower, struct fi_info *entry)
{
	int ret;

	*link = (struct comp_link){ .lower = lower, .wait_fd = -1 };
	link->polls_in_kernel = !strncmp(lower->name, "tcp", strlen("tcp"));
	link->stalls = !strcmp(lower->name, "tcp;ofi_rxm");
	link->rests_slots = !strcmp(lower->name, "tcp") && !comp_link_is_connected(link);
	/* A thread of ofi_rxm's own, which raises the threading level, would fill rings unseen. */
	link->has_rings = is_old_tcp(link) && entry->caps & FI_RMA &&
			  entry->domain_attr->threading == FI_THREAD_DOMAIN;
	if (!comp_link_is_connected(link))
		link->max_direct = entry->ep_attr->max_msg_size;
	ret = fi_endpoint(lower->domain, entry, &link->ep, NULL);
	if (ret) {
		COMP_WARN("cannot open a %s endpoint: %s", lower->name, fi_strerror(-ret));
		link->ep = NULL;
		return ret;
	}
	/* Bound now, since ofi_rxm 1.17 crashes on closing an endpoint that has no AV. */
	return comp_link_is_connected(link) ? 0 : bind_av(link);
}

static int bind_cq(struct comp_link *link, bool waitable)
{
	/* A wait object slows every poll, so it is asked for only when someone may sleep. */
	struct fi_cq_attr attr = { .size = CQ_SIZE,
				   .format = FI_CQ_FORMAT_MSG,
				   .wait_obj = waitable ? FI_WAIT_FD : FI_WAIT_NONE };
	int ret = fi_cq_open(link->lower->domain, &attr, &link->cq, NULL);

	if (!ret && waitable)
		ret = fi_control(&link->cq->fid, FI_GETWAIT, &link->wait_fd);
	return ret ? ret : fi_ep_bind(link->ep, &link->cq->fid, FI_TRANSMIT | FI_RECV);
}

static int make_slots(struct comp_link *link, size_t size, size_t count)
{
	/* An odd number of lines apart, so that the slots' headers use different cache sets. */
	link->slot_stride = ((size + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE;
	link->slot_size = size;
	link->slot_count = link->spare = count;
	link->slots = aligned_alloc(CACHE_LINE, link->slot_stride * count);
	if (!link->slots)
		return -FI_ENOMEM;
	return comp_lower_register(link->lower, link->slots, link->slot_stride * count, FI_RECV,
				   &link->slots_mr);
}

int comp_link_enable(struct comp_link *link, size_t slot_size, size_t slot_count, bool waitable)
{
	int ret;

	if (link->cq)
		return -FI_EOPBADSTATE; /* an earlier attempt failed half way */
	ret = bind_cq(link, waitable);
	if (!ret)
		ret = make_slots(link, slot_size, slot_count);
	if (!ret)
		ret = fi_enable(link->ep);
	if (ret) {
		COMP_WARN("cannot enable a %s endpoint: %s", link->lower->name, fi_strerror(-ret));
		return ret;
	}
	for (size_t i = 0; i < slot_count; i++)
		comp_link_repost(link, link->slots + i * link->slot_stride);
	COMP_INFO("endpoint over %s", link->lower->name);
	return 0;
}

/*
 * Up to libfabric 2.6, ofi_rxm over verbs frees a connection that has ended before it handles what
 * came last on it, and then crashes. Over tcp it reposts to a shared queue, which is safe.
 */
bool comp_link_fears_last_words(const struct comp_link *link)
{
	return strstr(link->lower->name, "ofi_rxm") && !link->stalls;
}

/* While ofi_rxm closes, it starts to fetch into posted receives over connections it has freed. */
bool comp_link_recall_slots(struct comp_link *link)
{
	if (!strstr(link->lower->name, "ofi_rxm"))
		return false;
	link->down = true;
	for (size_t i = 0; i < link->slot_count; i++)
		comp_link_cancel(link, slot_context(link, i));
	return true;
}

bool comp_link_has_all_slots(const struct comp_link *link)
{
	return link->idle_count == link->slot_count;
}

/*
 * tcp before 1.18 crashes if it is closed half way through a fetch. Left open, it is harmless: it
 * touches no buffer unless it is polled.
 */
void comp_link_abandon(struct comp_link *link)
{
	if (!is_old_tcp(link))
		return;
	COMP_WARN("leaving a %s endpoint open, as a peer has stalled in mid-transfer",
		  link->lower->name);
	link->ep = NULL;
	link->av = NULL;
	link->cq = NULL;
}

void comp_link_stop(struct comp_link *link)
{
	if (link->ep)
		fi_close(&link->ep->fid);
	link->ep = NULL;
}

void comp_link_close(struct comp_link *link)
{
	comp_link_stop(link);
	if (link->av)
		fi_close(&link->av->fid);
	if (link->cq)
		fi_close(&link->cq->fid);
	if (link->slots_mr)
		fi_close(&link->slots_mr->fid);
	free(link->slots);
	comp_ring_free_all(link);
}

int comp_link_getname(struct comp_link *link, void *name, size_t *len)
{
	return fi_getname(&link->ep->fid, name, len);
}

int comp_link_setname(struct comp_link *link, void *name, size_t len)
{
	return fi_setname(&link->ep->fid, name, len);
}

int comp_link_resolve(struct comp_link *link, const void *name, fi_addr_t *addr)
{
	int ret;

	if (comp_link_is_connected(link)) {
		*addr = 0;
		return 0;
	}
	ret = fi_av_insert(link->av, name, 1, addr, 0, NULL);
	if (ret == 1)
		return 0;
	*addr = FI_ADDR_NOTAVAIL;
	return ret < 0 ? ret : -FI_EADDRNOTAVAIL;
}

int comp_link_send(struct comp_link *link, fi_addr_t addr, struct iovec head, struct fid_mr *mr,
		   struct iovec tail, void *context)
{
	if (link->down)
		return -FI_ENOTCONN;
	if (!tail.iov_len)
		return fi_send(link->ep, head.iov_base, head.iov_len, desc_of(mr), addr, context);
	return fi_sendv(link->ep, (struct iovec[]){ head, tail }, NULL, 2, addr, context);
}

int comp_link_send_direct(struct comp_link *link, fi_addr_t addr, struct iovec data,
			  struct fid_mr *mr, uint64_t tag, void *context)
{
	return fi_tsend(link->ep, data.iov_base, data.iov_len, desc_of(mr), addr, tag | DIRECT_TAG,
			context);
}

int comp_link_recv_direct(struct comp_link *link, struct iovec data, struct fid_mr *mr,
			  uint64_t tag, void *context)
{
	return fi_trecv(link->ep, data.iov_base, data.iov_len, desc_of(mr), FI_ADDR_UNSPEC,
			tag | DIRECT_TAG, 0, context);
}

void comp_link_cancel(struct comp_link *link, void *context)
{
	fi_cancel(&link->ep->fid, context);
}

static void set_aside(struct comp_link *link, void *slot)
{
	*(void **)slot = link->idle_slots;
	link->idle_slots = slot;
	link->idle_count++;
}

/* The last slot takes the tagged messages of a peer without comp, which would go unnoticed. */
static bool is_sentry(const struct comp_link *link, const void *slot)
{
	return link->max_direct && slot_index(link, slot) == link->slot_count - 1;
}

/* A slot that cannot be posted is set aside. */
static bool post_slot(struct comp_link *link, void *slot)
{
	void *desc = desc_of(link->slots_mr), *context = slot_context(link, slot_index(link, slot));
	ssize_t ret;

	if (link->down)
		ret = -FI_ENOTCONN;
	else if (is_sentry(link, slot))
		ret = fi_trecv(link->ep, slot, link->slot_size, desc, FI_ADDR_UNSPEC, 0,
			       ~DIRECT_TAG, context);
	else
		ret = fi_recv(link->ep, slot, link->slot_size, desc, FI_ADDR_UNSPEC, context);
	if (ret)
		set_aside(link, slot);
	return !ret;
}

/* Slots are filled in turn, so the fewer are posted, the more of them is still in the cache. */
static size_t resting_count(const struct comp_link *link)
{
	size_t posted = link->senders + link->spare + 1; /* with the sentry */

	return link->rests_slots && posted < link->slot_count ? link->slot_count - posted : 0;
}

static void post_idle_slots(struct comp_link *link, size_t leave)
{
	while (link->idle_count > leave) {
		void *slot = link->idle_slots;

		link->idle_slots = *(void **)slot;
		link->idle_count--;
		if (!post_slot(link, slot))
			return;
	}
}

/* One slot may wait for the next poll, which keeps the posting out of a reply's latency. */
void comp_link_repost(struct comp_link *link, void *slot)
{
	if (is_sentry(link, slot)) {
		post_slot(link, slot);
		return;
	}
	set_aside(link, slot);
	post_idle_slots(link, resting_count(link) + 1);
}

void comp_link_note_sender(struct comp_link *link)
{
	link->senders = MIN(link->senders + 1, link->slot_count);
}

static void note_packet(struct comp_link *link, size_t len)
{
	if (len >= LARGE_PACKET)
		link->spare = MAX(link->spare / 2, 1);
	else
		link->spare = MIN(link->spare + 1, link->slot_count);
}

/* Returns how many events it filled: none for a repeat. */
static size_t make_event(struct comp_link *link, void *context, size_t len, int error,
			 struct comp_link_event *event)
{
	size_t index = slot_index(link, context);

	*event = (struct comp_link_event){ .len = len, .error = error };
	if (index >= link->slot_count) {
		event->context = context;
		return 1;
	}
	if (context != slot_context(link, index))
		return 0;
	link->slot_failures[index] += !!error;
	if (error && comp_link_is_connected(link))
		link->down = true;
	note_packet(link, len);
	event->slot = link->slots + index * link->slot_stride;
	return 1;
}

size_t comp_link_poll(struct comp_link *link, struct comp_link_event *events)
{
	struct fi_cq_msg_entry entries[COMP_LINK_BATCH];
	size_t filled = 0;
	ssize_t count;

	post_idle_slots(link, resting_count(link));
	count = fi_cq_read(link->cq, entries, COMP_LINK_BATCH);
	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry failure = { 0 };

		if (fi_cq_readerr(link->cq, &failure, 0) != 1 || !failure.op_context)
			return 0;
		return make_event(link, failure.op_context, 0,
				  failure.err ? abs(failure.err) : FI_EIO, events);
	}
	for (ssize_t i = 0; i < count; i++)
		filled +=
			make_event(link, entries[i].op_context, entries[i].len, 0, events + filled);
	return filled;
}

bool comp_link_may_sleep(struct comp_link *link)
{
	struct fid *cq = &link->cq->fid;

	link->slept = link->wait_fd < 0 || fi_trywait(link->lower->fabric, &cq, 1) != -FI_EAGAIN;
	/* Trying drives the provider below, and a packet that lands in a ring makes no event. */
	link->slept &= !comp_ring_any_unscanned(link);
	return link->slept;
}
