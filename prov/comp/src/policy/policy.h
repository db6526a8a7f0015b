/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chooses how each chunk to one peer travels. It works on figures alone, with no clock and no I/O.
 * Times are nanoseconds, speeds are bytes a nanosecond, and paces are nanoseconds a byte.
 *
 * The main idea: track how long the link still has work for, and spend that time, and no more,
 * on compressing. The link then never waits for a codec, and the CPU never waits for the link.
 */
#ifndef COMP_POLICY_H
#define COMP_POLICY_H

#include "policy/costs.h"

struct comp_policy {
	double speed; /* of the link */
	bool pinned;
	/* How much faster than it is we take the link to be, while the receiver cannot keep up. */
	double haste;
	bool behind;

	int64_t dry_at; /* when the link will have sent all that it was given */
	uint64_t sent;
	uint64_t tested_at; /* what sent was when the speed was last put to the test */
	double away;	    /* recent, fading over COMP_HORIZON bytes */
	size_t probe_left;

	/* Coded over plain length, and the link time for which that is still news. */
	double fraction[COMP_CODEC_COUNT];
	double fresh_for[COMP_CODEC_COUNT];
	double usual_fraction; /* pack's, over COMP_HORIZON bytes; 0 until there is one */
};

struct comp_feedback {
	size_t in_flight; /* bytes sent that the receiver had not seen */
	double speed;	  /* 0 if it does not know */
	bool tested, behind;
	int64_t away; /* for which the sender has left transfers standing since the last one */
	bool stale;   /* it waited somewhere itself, so less may be in flight by now */
};

/* speed is a first guess, or final if pinned. */
void comp_policy_init(struct comp_policy *policy, double speed, bool pinned);
void comp_policy_note_sent(struct comp_policy *policy, size_t wire_len, int64_t now);
/* In place of that, for a packet too small for the receiver to measure. */
void comp_policy_age(struct comp_policy *policy, size_t wire_len);
void comp_policy_note_feedback(struct comp_policy *policy, const struct comp_feedback *feedback,
			       int64_t now);
/* The provider below has not finished with this many bytes. */
void comp_policy_note_queue(struct comp_policy *policy, size_t len, int64_t now);
/* How much of the time from `start` the kernel took, to send what the link had queued. */
int64_t comp_policy_interrupted(const struct comp_policy *policy, const struct comp_costs *costs,
				int64_t start, int64_t time);
/* From a sample or from a whole chunk, whose coding kept the link waiting for `delay`. */
void comp_policy_note_fraction(struct comp_policy *policy, enum comp_codec_id codec, size_t len,
			       size_t coded_len, int64_t delay);

/* Whether data is to go raw now, to learn whether the link is faster than it seems. */
bool comp_policy_is_probing(struct comp_policy *policy, const struct comp_costs *costs);
void comp_policy_note_probe(struct comp_policy *policy, size_t len);
/* Whether an estimate of what pack would do is due, and could change the choice. */
bool comp_policy_wants_sample(const struct comp_policy *policy, const struct comp_costs *costs);
/* A codec that can be judged only by running it, and is due for that; or COMP_CODEC_NONE. */
enum comp_codec_id comp_policy_trial(const struct comp_policy *policy,
				     const struct comp_costs *costs);

/* Whether data that pack shrinks to fraction is worth the chunk pipeline on this link. */
bool comp_policy_would_pay(const struct comp_policy *policy, const struct comp_costs *costs,
			   double fraction);
/* The same for the present data and any codec. */
bool comp_policy_pays(const struct comp_policy *policy, const struct comp_costs *costs);
/* The chunk length for a transfer of size that has the link to itself, after `done` of it. */
size_t comp_policy_chunk_len(const struct comp_policy *policy, const struct comp_costs *costs,
			     size_t done, size_t size, int64_t now);
/* For the next len bytes of a transfer of size. */
enum comp_codec_id comp_policy_codec(const struct comp_policy *policy,
				     const struct comp_costs *costs, size_t len, size_t size,
				     int64_t now);

#endif /* COMP_POLICY_H */
