/* SPDX-License-Identifier: BSD-2-Clause */
/* A message as its first packet describes it, and keeping one until its receive is posted. */
#ifndef COMP_MESSAGE_H
#define COMP_MESSAGE_H

#include "proto/op.h"

/* A chunk of an unexpected message, as it arrived. */
struct comp_stored {
	STAILQ_ENTRY(comp_stored) entry;
	struct comp_chunk chunk;
	struct comp_staging *slot; /* that holds it in place of bytes[]; may be NULL */
	char bytes[];
};

struct comp_message {
	struct comp_match match;
	struct comp_flow *flow;
	uint32_t epoch; /* the peer's on arrival; another one means that the sender has given up */
	uint16_t flags; /* of the packet */
	bool eager;
	bool failed; /* the sender could not finish it */
	uint64_t id, data;
	size_t size, prefix;
	union {
		const void *bytes; /* of an eager one */
		struct {
			uint64_t addr, key;
		};
	};
	size_t arrived; /* plain bytes */
	STAILQ_HEAD(, comp_stored) chunks;
};

/* Of the completion, for those of the packet. */
static inline uint64_t comp_received_flags(uint16_t flags)
{
	return FI_RECV | (flags & COMP_FLAG_TAGGED ? FI_TAGGED : FI_MSG) |
	       (flags & COMP_FLAG_CQ_DATA ? FI_REMOTE_CQ_DATA : 0);
}

/* An RTS alone is free: its sender waits, and can have only so many operations open. */
static inline size_t comp_message_cost(const struct comp_message *message)
{
	return message->eager || message->prefix ? COMP_MESSAGE_COST + message->prefix : 0;
}

/* Copies a message into its matcher. Returns false when out of memory. */
bool comp_message_keep(const struct comp_message *message);
/* Adds a chunk to flow->filling, which takes stored over. NULL says that the sender has failed. */
void comp_message_add(struct comp_flow *flow, struct comp_stored *stored);
/* Gives the sender its credit back. */
void comp_message_refund(const struct comp_message *message);
/* For a kept message that has left its matcher. */
void comp_message_free(struct comp_message *message);

#endif /* COMP_MESSAGE_H */
