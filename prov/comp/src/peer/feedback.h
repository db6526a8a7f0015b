/* SPDX-License-Identifier: BSD-2-Clause */
/* What each packet tells the peer of the link: when it left, and how the peer's are arriving. */
#ifndef COMP_FEEDBACK_H
#define COMP_FEEDBACK_H

#include "peer/wire.h"
#include "policy/meter.h"
#include "policy/policy.h"

/* Where a domain's time goes. */
struct comp_timing {
	struct comp_habits habits;
	const int64_t *codec_time; /* spent so far */
	int64_t polled_at, left_at;
	int64_t idle_at;  /* when a poll last found nothing; 0 if something has come since */
	bool woken;	  /* from a sleep, by what comes next */
	int64_t large_at; /* when a large packet last came or went; 0 if that is long ago */
	bool sending;	  /* one has left, and its transfer may still be open */
	int64_t away;	  /* spent in the application so far */
	/* Large sends since the application last polled, and how long it has been away. */
	size_t posted;
	int64_t posted_away;
};

/* The network between this endpoint and one peer. */
struct comp_link {
	struct comp_policy policy;
	struct comp_meter meter;
	unsigned int marks; /* sent so far */
	int64_t marked_at;
	uint16_t acknowledged;
	size_t unreported; /* bytes sent since the last feedback */
};

/* Small messages are left out of all this, so that they pay nothing for it. */
static inline bool comp_feedback_measures(size_t len)
{
	return len > COMP_EAGER_MAX + 256;
}

/* bits is the link's speed a second, or 0. It is only a first guess, unless pinned. */
void comp_link_init(struct comp_link *link, size_t bits, bool pinned);
/* Whether a small packet should lead the next chunk, so that the peer can set its clock by ours. */
bool comp_feedback_wants_mark(struct comp_link *link, int64_t now);
/* Whether so much has gone unreported that the next packet should ask. */
bool comp_feedback_is_due(struct comp_link *link);

/*
 * Fills a header in. Returns the time, if the packet carries one. A packet that waits for others
 * does not, since its wait would pass for the link's delay.
 */
int64_t comp_feedback_stamp(struct comp_link *link, struct comp_hdr *hdr, size_t len, bool waits);
/* After a measured packet has been handed over. */
void comp_feedback_sent(struct comp_link *link, struct comp_timing *timing, size_t len,
			int64_t stamped_at);
/* A packet of len bytes, with its body, has arrived. */
void comp_feedback_arrived(struct comp_link *link, struct comp_timing *timing,
			   const struct comp_hdr *hdr, size_t len);

/* Around the posting of a large send, and when the application next polls. */
void comp_timing_before_post(struct comp_timing *timing);
void comp_timing_after_post(struct comp_timing *timing, size_t len);
void comp_timing_return(struct comp_timing *timing);

/* Before a poll of the network, after it, and after the work that it led to. */
void comp_timing_begin(struct comp_timing *timing, int64_t now);
void comp_timing_polled(struct comp_timing *timing, bool news, int64_t codec_time_before,
			bool transfers_open);
void comp_timing_worked(struct comp_timing *timing);

#endif /* COMP_FEEDBACK_H */
