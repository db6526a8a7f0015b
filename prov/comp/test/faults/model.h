/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting random operations, and judging their completions by libfabric's rules. */
#ifndef FAULTS_MODEL_H
#define FAULTS_MODEL_H

#include "world.h"

/* Sends and writes carry their own index as CQ data, which is how the other side knows them. */
struct op {
	uint64_t flags; /* its kind, as a completion would give it, and its own flags */
	size_t node;
	fi_addr_t peer;
	uint64_t tag, ignore;
	size_t len;
	const uint8_t *bytes; /* what is sent, or should be read */
	struct buffer buffer;
	bool done;
	bool injected;	/* it has no completion */
	bool cancelled; /* or at least asked to be */
	bool claiming;	/* a probe has reserved a message, and not yet asked for it */
	int error;
	size_t posted_at, done_at; /* like taken_at, the count of completions by then */

	/* A message. */
	struct op *taker;
	size_t taken_at, taken_offset;

	/* A receive or a probe. */
	struct op *found;

	/* A remote access. */
	struct target *target;
	uint8_t *expected; /* owns what bytes points to */
	bool astray, doomed, misread, announced;
};

extern struct op ops[];
extern size_t op_count;
/* Errors that told a node of lost messages. */
extern size_t alarms[NODES];
/* Packets are being damaged, so only memory safety and single completions can be asked for. */
extern bool lenient;
/* Accesses may reach a NIC that has to refuse them, which breaks the connection. */
extern bool reckless;
/* Refusals of writes that had completed already. */
extern size_t late_refusals[NODES];

/* Opens the world. */
void model_begin(struct settings settings);
/* Closes the world and frees all operations, whatever their state. */
void model_end(void);

/* Posts one random operation, polls a node, or lets one stop calling or start again. */
void model_step(void);
/* The sender stops calling, and still its peers must get every send that has completed. */
void model_check_arrival(size_t sender);
/* Receives what is left and cancels the rest. Then all must have completed, as the rules say. */
void model_finish(void);
/* Every pair of nodes must be able to work together, and have been told of any loss. */
void model_check_recovery(void);

static inline bool succeeded(const struct op *op)
{
	return op->done && !op->error;
}

static inline bool was_cancelled(const struct op *op)
{
	return op->cancelled && op->error == FI_ECANCELED;
}

struct op *op_new(size_t node, fi_addr_t peer, uint64_t flags, size_t len);
size_t some_size(void);
uint64_t some_level(void);

/* Retries while the call is busy. A call that never gets through meets the watchdog. */
#define POST(call) \
	for (ssize_t posted; (posted = (call)) != 0; world_wake(), world_settle()) \
	check(posted == -FI_EAGAIN)

/* messages.c */
struct op *post_send(size_t node, fi_addr_t peer, uint64_t flags, uint64_t tag, size_t len);
struct op *post_receive(size_t node, fi_addr_t peer, uint64_t flags, uint64_t tag, uint64_t ignore,
			size_t len);
void post_claim(struct op *op);
void random_message_op(size_t node);
void receive_completed(struct op *op, const struct fi_cq_err_entry *entry, fi_addr_t source);
void check_matching(void);

/* access.c */
void random_access_op(size_t node);
void access_completed(struct op *op);
void check_targets(void);
void close_targets(void);

#endif /* FAULTS_MODEL_H */
