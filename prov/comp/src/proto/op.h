/* SPDX-License-Identifier: BSD-2-Clause */
/* An operation, from its posting or arrival to its completion. */
#ifndef COMP_OP_H
#define COMP_OP_H

#include "proto/proto.h"

/*
 * send:          NEW -> QUEUED -> PUSHING -> [ANNOUNCED -> SENDING ->] [WAITING ->] DONE
 * write:         NEW -> QUEUED -> PUSHING -> [WAITING ->] DONE
 * by RDMA:       NEW -> QUEUED -> DONE
 * atomic:        NEW -> QUEUED -> WAITING -> DONE
 * read, fetch:   NEW -> QUEUED -> RECEIVING -> DONE
 * receive:       NEW -> [POSTED ->] [PULLING ->] RECEIVING -> DONE
 * remote write:  NEW -> RECEIVING -> DONE
 * remote read:   NEW -> SENDING -> DONE
 *
 * States are only ever skipped, never gone back to. A DONE operation completes when nothing holds
 * it and, where receives are ordered, no earlier one is open.
 */
enum comp_op_state {
	COMP_OP_NEW,
	COMP_OP_POSTED,	   /* in a matcher */
	COMP_OP_QUEUED,	   /* in flow->queued, and unknown to the peer */
	COMP_OP_PUSHING,   /* first in flow->queued, and sending what needs no CTS */
	COMP_OP_ANNOUNCED, /* awaits a CTS, or the ACK of a receiver that reads it */
	COMP_OP_SENDING,   /* in flow->sending */
	COMP_OP_WAITING,   /* awaits an ACK */
	COMP_OP_PULLING,   /* reads the message from the sender's memory */
	COMP_OP_RECEIVING,
	COMP_OP_DONE,
};

/*
 * Of the OFFERs that may stand in for an operation's DATA.
 *
 * with the bytes:  NONE -> [DUE ->] [STAGING ->] OPEN -> DUE or OVER
 * without:         NONE -> COPYING -> NONE
 */
enum __attribute__((packed)) comp_offer_state {
	COMP_OFFER_NONE,
	COMP_OFFER_DUE,
	COMP_OFFER_STAGING,
	COMP_OFFER_OPEN,
	COMP_OFFER_OVER,
	COMP_OFFER_COPYING,
};

struct comp_op {
	struct comp_proto *proto;
	struct comp_flow *flow; /* NULL until a receive is matched */
	enum comp_op_state state;
	int error;	/* positive FI_E* code */
	uint32_t holds; /* packets, fetches, decodes and, for a multi-receive, its messages */
	bool ack;	/* one is to be awaited or, on the peer's operation, sent */
	bool published; /* packets find it by its id */
	bool offered;	/* the receiver may read it */
	enum comp_offer_state offer;
	bool quiet;    /* a write whose target acknowledges only a failure */
	bool coded;    /* a chunk of it has arrived compressed */
	uint8_t route; /* enum comp_rma_route */
	uint8_t range_count;
	struct comp_op *parent;	   /* the multi-receive that this message lands in */
	struct comp_staging *copy; /* of what may be reused at once, or of the piece on offer */
	struct fid_mr *mr;	   /* of a message that the receiver reads */
	size_t size;		   /* of the message */
	size_t limit;		   /* bytes to move: the size after truncation */
	size_t offset;		   /* bytes moved, or under way */

	/* comp_op_new() clears only what comes before this. */
	void *context;
	uint64_t id, flags, tag, data;
	size_t allowed; /* how far a sender may go without hearing from the peer */
	struct comp_buffer buffer;
	TAILQ_ENTRY(comp_op) entry, flow_entry;
	struct comp_hash_node by_id;
	union {
		struct comp_match match;
		struct comp_region *regions[COMP_IOV_MAX];
		struct {
			struct comp_range ranges[COMP_IOV_MAX];
			size_t frame_cursor;
			enum comp_reason reason; /* that it was offered for */
			uint8_t datatype, atomic_op;
			uint16_t operands_len;
		};
	};
};

/* Whether this side began the exchange, and so chose its id. */
static inline bool comp_op_is_initiated(const struct comp_op *op)
{
	return op->flags & (FI_SEND | FI_READ | FI_WRITE);
}

static inline struct comp_matcher *comp_matcher_for(struct comp_proto *proto, uint64_t flags)
{
	return flags & FI_TAGGED ? &proto->inbox.tagged : &proto->inbox.untagged;
}

int comp_ops_init(struct comp_ops *ops);
void comp_ops_destroy(struct comp_ops *ops);

/* NULL when out of memory. */
struct comp_op *comp_op_new(struct comp_proto *proto, uint64_t flags);
/* Returns -FI_EAGAIN at the limit of open operations. */
int comp_op_from_request(struct comp_proto *proto, const struct comp_request *request,
			 struct comp_op **op);
/* Frees an operation that nothing refers to, with no completion. */
void comp_op_discard(struct comp_op *op);

void comp_op_attach(struct comp_op *op, struct comp_flow *flow);
void comp_op_set_state(struct comp_op *op, enum comp_op_state state);

static inline void comp_op_set_route(struct comp_op *op, enum comp_rma_route route)
{
	op->flow->routes.open[op->route] -= op->route != COMP_ROUTE_NONE;
	op->flow->routes.open[route] += route != COMP_ROUTE_NONE;
	op->route = route;
}

/* Lets packets that carry op->id find the operation, until it is DONE. */
void comp_op_publish(struct comp_op *op);
struct comp_op *comp_op_find(struct comp_flow *flow, uint64_t id, bool initiated);

/* These may free op. error is a positive FI_E* code, or 0. */
void comp_op_end(struct comp_op *op, int error);
void comp_op_release(struct comp_op *op, int error);
/* A short cut from POSTED to a success that needs no ACK. Frees op. */
void comp_op_receive_whole(struct comp_op *op, struct comp_completion done);
/* Moves on an operation that has sent all that it may. */
void comp_op_sent_all(struct comp_op *op);
/* Ends all operations with a peer whose connection has ended. */
void comp_op_fail_all(struct comp_flow *flow, int error);

/* Reports a transmit that had no operation. */
void comp_report_transmit(struct comp_proto *proto, void *context, uint64_t flags, int error);

void comp_send_ack(struct comp_flow *flow, uint64_t id, int error, bool quiet);

#endif /* COMP_OP_H */
