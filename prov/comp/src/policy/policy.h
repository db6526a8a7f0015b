/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chooses how each chunk to one peer travels, so that the application waits least. It works on
 * figures alone, with no clock and no I/O. Times are nanoseconds, and paces are nanoseconds a byte.
 */
#ifndef COMP_POLICY_H
#define COMP_POLICY_H

#include "policy/average.h"
#include "stats/counters.h"

/* Data is judged apart by what a sample says of it. Device memory is one more kind. */
#define COMP_KINDS 16

enum comp_level {
	COMP_RAW,
	COMP_PACK,
	COMP_LZ4,
	COMP_STRONG,
	COMP_LEVELS
};

/* From the launch of pack's kernel to its result, a batch takes launch + pace * len. */
struct comp_kernel_cost {
	double launch, pace;
};

/* How a process spends its time. One serves all its peers. */
struct comp_habits {
	struct comp_average pack; /* encoding */
	struct comp_kernel_cost kernel;
	struct comp_average transport; /* CPU, for each byte sent or received */
	size_t work_len;	       /* too little yet to be a sample of that */
	int64_t work_time;
	double threads; /* that share the encoding; 1 if the caller does it */
	double duplex;	/* the share of sending during which data comes in too */
	/* The pace at which the application computes between posting and polling. */
	double hidden, last_hidden;
};

/* What a level has made of one kind of data. Both are 0 until it has run. */
struct comp_result {
	float fraction; /* coded over plain length */
	float pace;	/* of encoding */
};

struct comp_policy {
	double link; /* the receiver's wait for a byte */
	bool pinned, tested;
	int64_t dry_at; /* when the link will have sent all that it was given */
	uint64_t sent;
	struct comp_result results[COMP_KINDS + 1][COMP_LEVELS];
	enum comp_level last;
	enum comp_reason last_reason;
	double sample_pause;

	double savings; /* of time, to spend on trying other levels */
	double back_off;
	enum comp_level next_try;
};

/* A transfer that has bytes to send. */
struct comp_question {
	const char *data; /* the next of them; NULL in device memory */
	size_t run;	  /* how many lie there in one piece */
	size_t left, size;
	size_t chunk_len; /* that the user insists on, or 0 */
	bool alone;	  /* no other transfer to the peer is open */
	int64_t now;
	bool no_kernel; /* the device has no room for one, or cannot run it */
};

struct comp_decision {
	enum comp_codec_id codec;
	size_t len;
	enum comp_reason reason;
	bool trial;    /* run the codec only to observe it, and ask again */
	bool lasting;  /* raw, and not just for this chunk */
	float sampled; /* the share of the data that pack should leave; 0 if nobody looked */
	bool by_cpu;   /* though the data is in device memory */
};

/* What a codec made of a chunk. */
struct comp_outcome {
	enum comp_codec_id codec;
	float sampled;	       /* from the decision */
	size_t len, coded_len; /* the same, if it gave up */
	enum {
		COMP_BY_CPU,
		COMP_BY_KERNEL,
		COMP_BY_CPU_FOR_DEVICE
	} by;
	int64_t time;	  /* of a kernel, that of its whole batch; or 0 if unknown */
	size_t batch_len; /* the plain bytes of that */
};

/* What the receiver says. */
struct comp_report {
	size_t in_flight; /* bytes sent that it had not seen */
	double pace;	  /* 0 if it does not know */
	bool tested;
};

void comp_habits_init(struct comp_habits *habits);
/* The transport took this much CPU time over len bytes. Either may be 0. */
void comp_habits_note_work(struct comp_habits *habits, size_t len, int64_t time);
/* A packet has arrived, which left its sender while data went the other way, or not. */
void comp_habits_note_duplex(struct comp_habits *habits, size_t len, bool simultaneous);
/* The application posted len bytes, and then stayed away for time before it polled. */
void comp_habits_note_overlap(struct comp_habits *habits, size_t len, int64_t time);
/* A batch of batch_len bytes took time. Each of its chunks, of len bytes, reports that. */
void comp_habits_note_kernel(struct comp_habits *habits, size_t len, size_t batch_len,
			     int64_t time);
/* Whether a send had better be coded whole when it is posted, so that it moves meanwhile. */
bool comp_habits_overlap(const struct comp_habits *habits);

/* pace is the link's as a first guess, or 0; or final, if pinned. */
void comp_policy_init(struct comp_policy *policy, double pace, bool pinned);
struct comp_decision comp_policy_choose(struct comp_policy *policy, struct comp_habits *habits,
					const struct comp_question *question);
void comp_policy_observe(struct comp_policy *policy, struct comp_habits *habits,
			 const struct comp_outcome *outcome);
void comp_policy_note_sent(struct comp_policy *policy, size_t wire_len, int64_t now);
void comp_policy_note_report(struct comp_policy *policy, const struct comp_report *report,
			     int64_t now);

#endif /* COMP_POLICY_H */
