/* SPDX-License-Identifier: BSD-2-Clause */
/* What each packet tells the peer of the link: when it left, and how the peer's are arriving. */
#ifndef COMP_FEEDBACK_H
#define COMP_FEEDBACK_H

#include "peer/wire.h"
#include "policy/choose.h"
#include "policy/meter.h"

/* What a domain's polls of the network have shown of its own timing. */
struct comp_timing {
	struct comp_prices prices;
	int64_t polled_at;
	int64_t idle_at;   /* when a poll last found nothing; 0 if something has come since */
	bool woken;	   /* from a sleep, by what comes next */
	int64_t active_at; /* when a chunk was last sent; 0 once no transfer is open */
	int64_t away;	   /* for which the application has left open transfers standing */
	size_t received;   /* by the present poll */
};

/* The network between this endpoint and one peer. */
struct comp_link {
	struct comp_policy policy;
	struct comp_meter meter;
	unsigned int marks; /* sent so far */
	int64_t marked_at;
	uint16_t acknowledged;
	size_t unreported; /* bytes sent since the last feedback */
	int64_t away;	   /* the domain's, at that time */
	size_t fresh;	   /* bytes sent since the poll at fresh_at */
	int64_t fresh_at;
};

/* Small messages are left out of all this, so that they pay nothing for it. */
static inline bool comp_feedback_measures(size_t len)
{
	return len > COMP_EAGER_MAX + 256;
}

/* bits is the link's speed a second, or 0. It is only a first guess, unless pinned. */
void comp_link_init(struct comp_link *link, const struct comp_timing *timing, size_t bits,
		    bool pinned);
/* Whether a small packet should lead the next chunk, so that the peer can set its clock by ours. */
bool comp_feedback_wants_mark(struct comp_link *link, int64_t now);
/* Whether so much has gone unreported that the next packet should ask. */
bool comp_feedback_is_due(struct comp_link *link);

/* Fills a header in. Returns the time, if the packet carries one. */
int64_t comp_feedback_stamp(struct comp_link *link, struct comp_hdr *hdr, size_t len);
/* After a measured packet has been handed over. lent: from the application's memory. */
void comp_feedback_sent(struct comp_link *link, struct comp_timing *timing, size_t len, bool lent,
			int64_t stamped_at);
/* A packet of len bytes, with its body, has arrived. */
void comp_feedback_arrived(struct comp_link *link, struct comp_timing *timing,
			   const struct comp_hdr *hdr, size_t len);

/* Before a poll of the network, and after it. work is the time that the poll itself took. */
void comp_timing_begin(struct comp_timing *timing, int64_t now);
void comp_timing_end(struct comp_timing *timing, bool news, int64_t work, bool staging);

#endif /* COMP_FEEDBACK_H */
