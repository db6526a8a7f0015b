/* SPDX-License-Identifier: BSD-2-Clause */
/* A lower endpoint: packets out, packets in through pre-posted slots, and direct transfers. */
#ifndef COMP_LINK_H
#define COMP_LINK_H

#include <rdma/fi_endpoint.h>

#include "link/lower.h"
#include "link/ring.h"

#define COMP_LINK_SLOTS_MAX 32

struct comp_link {
	struct comp_lower *lower;
	struct fid_ep *ep;
	struct fid_cq *cq;
	struct fid_av *av; /* NULL on a connected link */
	int wait_fd;	   /* -1 if the link was enabled without one */

	char *slots;
	struct fid_mr *slots_mr;
	size_t slot_size, slot_stride, slot_count;
	uint8_t slot_failures[COMP_LINK_SLOTS_MAX];
	void *idle_slots; /* not posted, the latest first; each holds a pointer to the next */
	size_t idle_count;
	bool rests_slots;      /* a packet that finds none waits in its socket, at little cost */
	size_t senders, spare; /* the slots that are then kept posted */
	bool slept;	       /* so the next event is seen as soon as it comes */
	bool polls_in_kernel;
	/* Large packets move only while the sender polls: ofi_rxm over tcp has them fetched. */
	bool stalls;
	bool down; /* the connection has ended, so slots stay idle */

	size_t max_direct; /* 0 if the link has no tags to steer a direct transfer */

	bool has_rings;
	bool has_borrowed; /* a ring, from any peer */
	size_t ring_count;
	struct comp_ring rings[COMP_RINGS_MAX];
};

struct comp_link_event {
	void *context; /* of a send or a direct receive; NULL for a slot */
	void *slot;    /* to be returned with comp_link_repost() */
	size_t len;
	int error; /* positive FI_E* code */
};

#define COMP_LINK_BATCH 16

static inline bool comp_link_is_connected(const struct comp_link *link)
{
	return link->lower->info->ep_attr->type == FI_EP_MSG;
}

/* entry is the lower provider's own description of the endpoint. */
int comp_link_open(struct comp_link *link, struct comp_lower *lower, struct fi_info *entry);
int comp_link_enable(struct comp_link *link, size_t slot_size, size_t slot_count, bool waitable);

/* Whether the provider below refuses packets to a peer only for want of a connection or a queue. */
bool comp_link_refusal_tells(const struct comp_link *link);
/* Whether sends to all peers together may have filled the queue below. */
bool comp_link_is_crowded(const struct comp_link *link, size_t sends);

/* Whether a packet that is sent just before closing endangers the peer. */
bool comp_link_fears_last_words(const struct comp_link *link);
/* Takes the link down and asks for its slots back. Returns false if closing needs none of that. */
bool comp_link_recall_slots(struct comp_link *link);
bool comp_link_has_all_slots(const struct comp_link *link);
/* For a link whose receives have not all come back. */
void comp_link_abandon(struct comp_link *link);
/* Once this returns, the provider below touches none of the buffers that it was given. */
void comp_link_stop(struct comp_link *link);
void comp_link_close(struct comp_link *link);

int comp_link_getname(struct comp_link *link, void *name, size_t *len);
int comp_link_setname(struct comp_link *link, void *name, size_t len);
int comp_link_resolve(struct comp_link *link, const void *name, fi_addr_t *addr);

/* Sends head followed by tail. A tail needs a provider that takes unregistered memory. */
int comp_link_send(struct comp_link *link, fi_addr_t addr, struct iovec head, struct fid_mr *mr,
		   struct iovec tail, void *context);
int comp_link_send_direct(struct comp_link *link, fi_addr_t addr, struct iovec data,
			  struct fid_mr *mr, uint64_t tag, void *context);
int comp_link_recv_direct(struct comp_link *link, struct iovec data, struct fid_mr *mr,
			  uint64_t tag, void *context);
void comp_link_cancel(struct comp_link *link, void *context);

/* Drives the provider below, and returns how many of the COMP_LINK_BATCH events it filled. */
size_t comp_link_poll(struct comp_link *link, struct comp_link_event *events);
void comp_link_repost(struct comp_link *link, void *slot);
/* Each may stall in the middle of a packet, and so needs a slot of its own. */
void comp_link_note_sender(struct comp_link *link);

/* Whether wait_fd will announce the next event. */
bool comp_link_may_sleep(struct comp_link *link);

#endif /* COMP_LINK_H */
