/* SPDX-License-Identifier: BSD-2-Clause */
/* What the protocols share: the state of an endpoint, and of its traffic with one peer. */
#ifndef COMP_PROTO_H
#define COMP_PROTO_H

#include <rdma/fi_atomic.h>

#include "base/pool.h"
#include "peer/packet.h"
#include "pipeline/capture.h"
#include "pipeline/job.h"
#include "pipeline/p2p.h"
#include "proto/match.h"
#include "proto/regions.h"

/* Operations that may be open at once. Past that, posting returns -FI_EAGAIN. */
#define COMP_TX_MAX 65536
#define COMP_RX_MAX 262144

/* One counter for each of FI_READ, FI_WRITE, FI_RECV, FI_SEND and the two FI_REMOTE_ flags. */
#define COMP_DIRECTIONS (FI_READ | FI_WRITE | FI_RECV | FI_SEND | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define COMP_DIRECTION_COUNT 6

/* An operation with this flag completes to comp_sinks.from_kernel, not to a CQ or counter. */
#define COMP_FROM_KERNEL (1ULL << 61)
_Static_assert(COMP_FROM_KERNEL != FI_COMP_FRAME, "both are flags of an operation");

TAILQ_HEAD(comp_op_list, comp_op);
TAILQ_HEAD(comp_flow_list, comp_flow);

/* An operation as the application posts it. */
struct comp_request {
	const struct iovec *iov;
	void *const *desc; /* may be NULL */
	size_t iov_count;
	fi_addr_t addr;
	void *context;
	/* The operation's flags, and those that describe it in a completion. */
	uint64_t flags;
	uint64_t tag, ignore, data;
	const struct fi_rma_iov *rma_iov;
	size_t rma_iov_count;
	const struct comp_atomic_request *atomic; /* NULL unless flags has FI_ATOMIC */
};

struct comp_atomic_request {
	enum fi_datatype datatype;
	enum fi_op op;
	const struct iovec *compare, *result;
	void *const *compare_desc, *const *result_desc;
	size_t compare_count, result_count;
};

/* Where completions go. Any may be NULL. */
struct comp_sinks {
	struct comp_queue *tx, *rx;
	struct comp_counter *counters[COMP_DIRECTION_COUNT];
	void (*from_kernel)(void *context, int error);
};

/* op.c writes this. */
struct comp_ops {
	struct comp_pool pool;
	struct comp_hash by_id;
	size_t initiated, targeted; /* receives count as targeted */
	uint64_t last_id;
};

/* recv.c and message.c write this. */
struct comp_inbox {
	struct comp_matcher untagged, tagged;
	struct comp_hash claimed; /* by the context of the peek */
	struct comp_match_list claimed_list;
	size_t bytes; /* of unexpected messages */
};

struct comp_proto {
	/* The endpoint fills these in. */
	uint64_t caps;
	bool capturing;
	bool defers_rma;      /* the application polls before anyone counts on a write or a read */
	bool orders_receives; /* those from one peer complete in the order of their messages */
	size_t min_multi_recv;
	struct comp_settings settings;
	struct comp_sinks sinks;
	struct comp_hash *regions;
	struct comp_monitor *monitor;
	struct comp_flow_list *active; /* the domain's flows that have work */
	struct comp_coder coder;
	struct comp_hmem hmem;
	/* Begins or ends one need for progress that the application may not make. */
	void (*attend)(struct comp_proto *proto, bool on);

	struct comp_peers peers;
	struct comp_counters counters;
	struct comp_ops ops;
	struct comp_inbox inbox;
};

/* The chunk whose body is being fetched. rx_chunks.c writes this. */
struct comp_rx_stream {
	struct comp_rx rx;
	struct comp_chunk chunk;
	uint8_t wire_codec;
	uint64_t id;
	bool reply;
	/* The body goes to one of these three. */
	struct comp_op *direct;
	struct comp_stored *stored;
	struct comp_staging *staging;

	STAILQ_HEAD(, comp_decode) decodes;
};

/*
 * How a remote access travels over a transport that has RDMA. select.c chooses.
 *
 * NONE -> OPEN -> [RAW or CODED ->] NATIVE, PACKETS or FOLLOWS
 * NONE -> PACKETS
 * NATIVE -> PACKETS, if its buffer cannot be pinned
 */
enum comp_rma_route {
	COMP_ROUTE_NONE,
	COMP_ROUTE_OPEN,    /* either way would do */
	COMP_ROUTE_RAW,	    /* waits to go by RDMA */
	COMP_ROUTE_CODED,   /* waits for the target to attend */
	COMP_ROUTE_NATIVE,  /* by RDMA */
	COMP_ROUTE_PACKETS, /* for a reason of its own */
	COMP_ROUTE_FOLLOWS, /* in packets, so as not to overtake others that are */
	COMP_ROUTES
};

/* What keeps the routes to one peer in order. */
struct comp_routes {
	uint32_t open[COMP_ROUTES];
	bool blocked;	  /* the first queued operation waits for one of those, or for the target */
	bool must_follow; /* a write has failed here, and its chunks may be under way */
	bool pushed;	  /* a send has completed whose chunks may be undecoded */
	/* Only the target sees whether a read compresses. These count reads that are not to try. */
	uint8_t read_pause, read_back_off;
};

/*
 * attention.c writes this.
 *
 * NONE -> ASKED -> [OVERDUE ->] HELD -> NONE
 */
struct comp_attention {
	enum comp_attention_state {
		COMP_ATTENTION_NONE,
		COMP_ATTENTION_ASKED,
		COMP_ATTENTION_OVERDUE,
		COMP_ATTENTION_HELD
	} state;
	bool given; /* to the peer */
	int64_t asked_at, waits_from;
	int64_t quickest; /* of the peer's answers; 0 before the first */
};

/* The protocols' state for one peer. */
struct comp_flow {
	struct comp_peer peer;
	TAILQ_ENTRY(comp_flow) entry;
	bool active;

	/* op.c writes these. */
	struct comp_op_list initiated, targeted;
	struct comp_op_list queued;  /* in the order of posting; only the first has begun */
	struct comp_op_list sending; /* what the peer has asked for */

	/* transmit.c writes these. */
	enum comp_pause {
		COMP_PAUSE_IDLE,
		COMP_PAUSE_FULL,
		COMP_PAUSE_BUSY
	} pause;
	bool queued_next; /* the two lists take turns */
	uint8_t deferred; /* operations that have been posted since the last pump */

	/* rma.c and transmit.c set this, and core.c clears it: the flow sits out one poll. */
	bool yields;

	/* tx_chunks.c writes these. */
	STAILQ_HEAD(, comp_encode) encodes;
	size_t encoding; /* their plain bytes */
	struct comp_hint hint;
	size_t chunks; /* that the transport has */

	struct comp_routes routes;
	struct comp_attention attention;
	/* leases.c writes these. They are NULL until there is a lease. */
	struct comp_held *held;
	struct comp_grant *grants;

	/* For closing. */
	size_t injects;	       /* that the transport has */
	uint64_t last_unacked; /* the number of the last packet of what completes with no ACK */

	struct comp_message *filling; /* the unexpected message whose prefix is arriving */
	struct comp_rx_stream in;

	/* ipc.c writes these. */
	struct {
		struct comp_ipc_tables *tables; /* NULL until device memory is exported */
		STAILQ_HEAD(, comp_ipc_pending) copies;
	} ipc;
};

static inline struct comp_flow *comp_flow_of(struct comp_peer *peer)
{
	return container_of(peer, struct comp_flow, peer);
}

static inline struct comp_proto *comp_proto_of(const struct comp_flow *flow)
{
	return container_of(flow->peer.peers, struct comp_proto, peers);
}

static inline int comp_proto_buffer(const struct comp_proto *proto, struct comp_buffer *buffer,
				    const struct iovec *iov, void *const *desc, size_t count)
{
	return proto->caps & FI_HMEM ? comp_hmem_buffer(&proto->hmem, buffer, iov, desc, count)
				     : comp_buffer_init(buffer, iov, count, false);
}

/* The domain's next progress will serve the flow, and holds it until then. */
static inline void comp_flow_activate(struct comp_flow *flow)
{
	if (flow->active)
		return;
	flow->active = true;
	comp_peer_hold(&flow->peer);
	TAILQ_INSERT_TAIL(comp_proto_of(flow)->active, flow, entry);
}

static inline size_t comp_direction_index(uint64_t flags)
{
	return __builtin_ctzll(flags & COMP_DIRECTIONS) - __builtin_ctzll(FI_READ);
}

/* With no completion to wait for, the application may never call again. */
static inline bool comp_is_inject(uint64_t flags)
{
	return (flags & (FI_INJECT | FI_COMPLETION)) == FI_INJECT;
}

#define COMP_ACKED_LEVELS (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/* The flags of the packet that opens an operation. */
static inline uint16_t comp_opening_flags(uint64_t flags)
{
	return (flags & FI_TAGGED ? COMP_FLAG_TAGGED : 0) |
	       (flags & FI_REMOTE_CQ_DATA ? COMP_FLAG_CQ_DATA : 0) |
	       (flags & COMP_ACKED_LEVELS ? COMP_FLAG_ACK : 0) |
	       (flags & FI_MATCH_COMPLETE ? COMP_FLAG_MATCH : 0) |
	       (flags & FI_FENCE ? COMP_FLAG_FENCE : 0);
}

/* Counts payload that is copied into a packet. */
static inline void comp_flow_count_raw(struct comp_flow *flow, size_t len)
{
	comp_count_raw(flow->peer.peers->counters, COMP_SENT, len);
	if (flow->peer.counters)
		flow->peer.counters->plain += len;
}

/* Once for each message, write and reply to a read. */
static inline void comp_flow_capture(const struct comp_flow *flow, const struct comp_buffer *source)
{
	if (comp_proto_of(flow)->capturing)
		comp_capture_message(source);
}

#endif /* COMP_PROTO_H */
