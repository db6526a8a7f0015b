/* SPDX-License-Identifier: BSD-2-Clause */
/* An operation, from its posting or arrival to its completion. */
#ifndef COMP_OP_H
#define COMP_OP_H

#include "engine/engine.h"

/*
 * send:          NEW -> QUEUED -> DONE                          one packet, no answer needed
 *                NEW -> QUEUED -> ANNOUNCED -> DONE             one packet, then an ACK
 *                NEW -> QUEUED -> ANNOUNCED -> SENDING -> [WAITING ->] DONE
 *                                    ^------------'             an OFFER of a raw stretch
 * write, atomic: NEW -> QUEUED -> WAITING -> DONE               a write sends all while QUEUED
 * read, fetch:   NEW -> QUEUED -> RECEIVING -> DONE
 * receive:       NEW -> [POSTED ->] [RECEIVING ->] DONE
 * remote write:  NEW -> [RECEIVING ->] DONE
 * remote read:   NEW -> SENDING -> DONE
 *
 * An error leads from any state to DONE. A DONE operation completes when nothing holds it.
 */
enum comp_op_state {
	COMP_OP_NEW,
	COMP_OP_POSTED,	   /* in a matcher */
	COMP_OP_QUEUED,	   /* in peer->queued */
	COMP_OP_ANNOUNCED, /* awaits a GRANT or an ACK */
	COMP_OP_SENDING,   /* in peer->sending */
	COMP_OP_WAITING,   /* awaits an ACK */
	COMP_OP_RECEIVING,
	COMP_OP_DONE,
};

struct comp_op {
	struct comp_engine *engine;
	struct comp_peer *peer; /* NULL until a receive is matched */
	enum comp_op_state state;
	int error;	  /* positive FI_E* code */
	size_t holds;	  /* packets, decodes and, for a multi-receive, its messages */
	bool ack;	  /* one is to be awaited or, on the peer's operation, sent */
	bool speculative; /* its payload went out before the receiver asked for it */
	bool no_direct;	  /* the receiver has declined a raw stretch */
	bool published;	  /* it is in ops_by_id */
	uint64_t id;
	struct comp_packet *parked; /* an opening packet, or a raw stretch on offer */
	struct comp_op *parent;	    /* the multi-receive that this message lands in */

	void *context;
	uint64_t flags, tag, data;
	size_t size;   /* of the message */
	size_t limit;  /* bytes to move: the size after truncation */
	size_t offset; /* bytes moved, or under way */

	/* comp_op_new() clears only what comes before this. */
	struct comp_buffer buffer;
	TAILQ_ENTRY(comp_op) entry, peer_entry;
	struct comp_hash_node by_id;
	struct {
		size_t at, offset; /* of its current chunk, in the frame and in the payload */
	} frame;
	size_t range_count;
	union {
		struct comp_match match;
		struct comp_range ranges[COMP_IOV_MAX];
		struct comp_region *regions[COMP_IOV_MAX];
	};
};

/* Whether this side began the exchange, and so chose its id. */
static inline bool comp_op_is_mine(const struct comp_op *op)
{
	return op->flags & (FI_SEND | FI_READ | FI_WRITE);
}

int comp_op_new(struct comp_engine *engine, uint64_t flags, struct comp_op **op);
/* Returns -FI_EAGAIN at the limit of open operations. */
int comp_op_from_request(struct comp_engine *engine, const struct comp_request *request,
			 struct comp_op **op);
/* Frees a NEW operation, which nothing refers to yet, with no completion. */
void comp_op_discard(struct comp_op *op);

void comp_op_attach(struct comp_op *op, struct comp_peer *peer);
void comp_op_set_state(struct comp_op *op, enum comp_op_state state);

/* Lets packets that carry op->id find the operation, until it is DONE. */
void comp_op_publish(struct comp_op *op);
struct comp_op *comp_op_find(struct comp_peer *peer, const struct comp_hdr *hdr, uint64_t id);

/* These may free op. error is a positive FI_E* code, or 0. */
void comp_op_end(struct comp_op *op, int error);
void comp_op_release(struct comp_op *op, int error);

static inline struct comp_matcher *comp_matcher_for(struct comp_engine *engine, uint64_t flags)
{
	return flags & FI_TAGGED ? &engine->tagged : &engine->untagged;
}

#endif /* COMP_OP_H */
