/* SPDX-License-Identifier: BSD-2-Clause */
/* What the sending side asks of the policy for each chunk, and what it tells the policy afterwards.
 */
#ifndef COMP_CHOOSE_H
#define COMP_CHOOSE_H

#include "policy/policy.h"
#include "stats/counters.h"

/* What coding costs this process, for each kind of memory. */
struct comp_prices {
	struct comp_costs host, device;
};

/* A transfer that has bytes to send. */
struct comp_question {
	const char *data; /* the next of them; NULL in device memory */
	size_t run;	  /* how many lie there in one piece */
	size_t done, left, size;
	size_t chunk_len; /* that the user insists on, or 0 */
	size_t queued;	  /* bytes that the transport has held for a while */
	bool alone;	  /* no other transfer to the peer is open */
	bool after_trial;
	int64_t now;
};

struct comp_decision {
	enum comp_codec_id codec;
	size_t len;
	enum comp_reason reason;
	bool trial;   /* run the codec only to observe it, and ask again */
	bool lasting; /* raw, and not just for this chunk */
};

/* What a codec made of a chunk. */
struct comp_outcome {
	enum comp_codec_id codec;
	size_t len, coded_len; /* the same, if it gave up */
	size_t done, left;     /* of the transfer, before this chunk */
	enum {
		COMP_BY_CALLER,
		COMP_BY_WORKER,
		COMP_BY_KERNEL,
		COMP_BY_CPU_FOR_DEVICE
	} by;
	int64_t time, now;
};

struct comp_decision comp_policy_choose(struct comp_policy *policy, struct comp_prices *prices,
					const struct comp_question *question);
void comp_policy_observe(struct comp_policy *policy, struct comp_prices *prices,
			 const struct comp_outcome *outcome);

#endif /* COMP_CHOOSE_H */
