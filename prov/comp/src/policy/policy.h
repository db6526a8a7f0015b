/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chooses how each chunk to one peer travels. It works on figures alone, with no clock and no I/O.
 * Times are nanoseconds, speeds are bytes a nanosecond, and costs are nanoseconds a plain byte.
 *
 * The one idea: track how long the link still has work for, and spend that time, and no more,
 * on compressing. The link then never waits for a codec, and the CPU never waits for the link.
 */
#ifndef COMP_POLICY_H
#define COMP_POLICY_H

#include <stdbool.h>
#include <stdint.h>

#include "codec/codec.h"

/* What this process pays. One set serves all peers. */
struct comp_costs {
	double encode[COMP_CODEC_COUNT];       /* 0 for a codec that auto must not pick */
	double decode_share[COMP_CODEC_COUNT]; /* of the encoding cost */
	double send;			       /* for each byte on the wire */
	double chunk;			       /* of handling packets */
};

struct comp_policy {
	double speed; /* of the link */
	bool pinned, measured;
	/* Set for a link that stands still while the sender computes. */
	bool stalls;
	double codec_time, codec_bytes; /* recent sums; the bytes are those on the wire */
	/* How much faster than it is we take the link to be, while the receiver cannot keep up. */
	double haste;
	bool behind;

	int64_t dry_at; /* when the link will have sent all that it was given */
	uint64_t sent;

	/* Coded over plain length, and the link time for which that is still news. */
	double fraction[COMP_CODEC_COUNT];
	double fresh_for[COMP_CODEC_COUNT];
};

struct comp_feedback {
	size_t in_flight; /* bytes sent that the receiver had not seen */
	double speed;	  /* 0 if it does not know */
	bool behind;
	bool stale; /* it waited in a queue itself, so less may be in flight by now */
};

void comp_costs_init(struct comp_costs *costs, bool on_device);
void comp_costs_note_encode(struct comp_costs *costs, enum comp_codec_id codec, size_t len,
			    int64_t time);
void comp_costs_note_send(struct comp_costs *costs, size_t len, int64_t time);
void comp_costs_note_unused(struct comp_costs *costs, size_t len);

/* speed is a first guess, or final if pinned. */
void comp_policy_init(struct comp_policy *policy, double speed, bool pinned, bool stalls);
void comp_policy_note_sent(struct comp_policy *policy, size_t wire_len, int64_t now);
void comp_policy_note_feedback(struct comp_policy *policy, const struct comp_feedback *feedback,
			       int64_t now);
/* The provider below has not finished with this many bytes. */
void comp_policy_note_queue(struct comp_policy *policy, size_t len, int64_t now);
void comp_policy_note_codec_time(struct comp_policy *policy, int64_t time);
/* From a sample or from a whole chunk. */
void comp_policy_note_fraction(struct comp_policy *policy, enum comp_codec_id codec, size_t len,
			       size_t coded_len);

/* Whether the link is still unknown. Raw data measures it best, and can never lose. */
bool comp_policy_is_probing(const struct comp_policy *policy);
/* Whether a sample of the data is due, and could change the choice. */
bool comp_policy_wants_sample(const struct comp_policy *policy, const struct comp_costs *costs);
double comp_policy_best_fraction(const struct comp_policy *policy, const struct comp_costs *costs);
/* Whether data that shrinks to fraction is worth the chunk pipeline on this link. */
bool comp_policy_pays(const struct comp_policy *policy, const struct comp_costs *costs,
		      double fraction);
/* The chunk length for a transfer of size that has the link to itself. */
size_t comp_policy_chunk_len(const struct comp_policy *policy, const struct comp_costs *costs,
			     size_t size, int64_t now);
enum comp_codec_id comp_policy_codec(const struct comp_policy *policy,
				     const struct comp_costs *costs, size_t len, int64_t now);

#endif /* COMP_POLICY_H */
