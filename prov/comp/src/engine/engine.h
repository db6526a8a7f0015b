/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The protocol behind one endpoint: its state, and the calls that the libfabric objects make.
 * Callers hold the domain's lock.
 */
#ifndef COMP_ENGINE_H
#define COMP_ENGINE_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_ext_comp.h>

#include "engine/addresses.h"
#include "engine/match.h"
#include "engine/packet.h"
#include "engine/records.h"
#include "engine/regions.h"
#include "link/knock.h"
#include "policy/meter.h"
#include "policy/policy.h"
#include "settings.h"

/* Operations that may be open at once. Past that, posting returns -FI_EAGAIN. */
#define COMP_TX_MAX 65536
#define COMP_RX_MAX 262144

/* One counter for each of FI_READ, FI_WRITE, FI_RECV, FI_SEND and the two FI_REMOTE_ flags. */
#define COMP_DIRECTIONS (FI_READ | FI_WRITE | FI_RECV | FI_SEND | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define COMP_DIRECTION_COUNT 6

/* An unexpected message whose record and payload fit in this is kept among the short ones. */
#define COMP_SHORT_MESSAGE_SIZE 256

TAILQ_HEAD(comp_op_list, comp_op);

/* A count of bytes, and when it was last seen to change. */
struct comp_traffic {
	uint64_t bytes;
	int64_t at;
};

/* For the peers on this node. See engine/local.h. */
struct comp_local {
	bool in_use; /* there is a neighbour, or a call to answer */
	bool listening, called;
	bool armed; /* every neighbour will ring with its next news */
	int listener;
	int sockets;  /* an epoll set of the neighbours', once there is space */
	int wait_set; /* the epoll set that the endpoint sleeps on */
	uint64_t node;
	char *space; /* for one lent packet */
	char *lent;  /* its payload, while that has not been fetched */
	struct comp_neighbour *lender;
	TAILQ_HEAD(, comp_neighbour) neighbours;
	int64_t attended_at;
	struct comp_traffic traffic, link_traffic;
};

struct comp_engine {
	/* Filled in by the endpoint before comp_engine_enable(). */
	uint64_t caps;
	struct comp_addresses *addresses; /* NULL on a connected endpoint */
	struct comp_queue *tx_queue, *rx_queue;
	struct comp_counter *counters[COMP_DIRECTION_COUNT];
	size_t min_multi_recv;

	struct comp_settings settings;
	struct comp_hash *regions;
	struct comp_link link;
	struct comp_local local;
	struct comp_name name;
	struct fi_comp_stats stats;
	struct comp_tally *tally;	  /* NULL without FI_OFI_COMP_STATS */
	struct comp_gpu_queue *gpu_queue; /* NULL unless kernels start RMA */

	TAILQ_HEAD(, comp_peer) peers;
	TAILQ_HEAD(, comp_peer) active; /* have work that no event will prompt */
	struct comp_hash peers_by_name, peers_by_stream;
	struct comp_peer **peers_by_index;
	size_t index_count;
	uint64_t last_stream;

	struct comp_hash ops_by_id;
	struct comp_records ops, short_messages;
	size_t tx_ops, rx_ops, peer_ops;
	uint64_t last_id;

	struct comp_matcher untagged, tagged;
	struct comp_hash claimed; /* by the context of the peek */
	struct comp_match_list claimed_list;
	size_t kept_bytes, kept_peak; /* of all unexpected messages */
	size_t unexpected_bytes;      /* kept without credit */
	size_t credit_lent;	      /* beyond each peer's first allowance, in units */

	struct comp_hash early; /* packets that overtook their predecessors */
	TAILQ_HEAD(, comp_early) early_list;
	size_t early_bytes;

	size_t link_sends; /* that the link has taken and not finished */
	struct comp_pool header_pool, small_pool, chunk_pool;
	int64_t drained_at; /* since when chunk_pool has had nothing to give, or 0 */
	struct comp_codec_state *codec_state;
	struct comp_workers *workers; /* NULL if there are none */
	char *scratch;		      /* one plain chunk */
	TAILQ_HEAD(, comp_decode) decodes;

	struct iovec cold;	/* of the latest receive, to bring into the cache while idle */
	size_t first_chunk_len; /* of the latest message */
	bool runnable;		/* more progress would get somewhere at once */
	bool complained;
	bool pinged; /* since the last watch */
	int64_t watched_at;
	uint64_t lonely_polls;	  /* made with no peer */
	int64_t lonely_tick;	  /* when one of them last reached the link */
	struct comp_knock *knock; /* at one peer at a time; NULL for none */

	struct comp_costs host_costs, device_costs;
	int64_t active_at; /* when a chunk was last sent; 0 once no transmit is open */
	int64_t away;	   /* for which the application has left open transfers standing */
	struct comp_arrival arrival; /* of what the latest poll brought */
	int64_t idle_at;	     /* when a poll last found nothing, if nothing was done since */
	bool idle_twice;	     /* and the poll before that found nothing either */
};

/* An operation as the application posts it. */
struct comp_request {
	const struct iovec *iov;
	size_t iov_count;
	fi_addr_t addr;
	void *context;
	/* The operation's flags, and those that describe it in a completion. */
	uint64_t flags;
	uint64_t tag, ignore, data;
	const struct fi_rma_iov *rma_iov;
	size_t rma_iov_count;
};

struct comp_atomic_request {
	enum fi_datatype datatype;
	enum fi_op op;
	const struct iovec *compare, *result;
	size_t compare_count, result_count;
};

static inline size_t comp_direction_index(uint64_t flags)
{
	return __builtin_ctzll(flags & COMP_DIRECTIONS) - __builtin_ctzll(FI_READ);
}

/* Of max_memory, slots take a quarter, outgoing packets half, and unexpected messages the rest. */
static inline size_t comp_chunk_pool_max(const struct comp_engine *engine)
{
	return engine->settings.max_memory / 16 * 7 / COMP_PACKET_MAX;
}

static inline size_t comp_small_pool_max(const struct comp_engine *engine)
{
	return engine->settings.max_memory / 16 / (COMP_HEADER_MAX + COMP_EAGER_MAX);
}

/* Applies twice: to what is lent as credit, and to what is kept without. */
static inline size_t comp_unexpected_max(const struct comp_engine *engine)
{
	return engine->settings.max_memory / 8;
}

/* Packets that wait for their turn may take max_memory again, and rings take half of that. */
static inline size_t comp_rings_max(const struct comp_engine *engine)
{
	return engine->settings.max_memory / 2 / comp_ring_size(&engine->link);
}

static inline struct comp_pool *comp_pool_for(struct comp_engine *engine, size_t header_len,
					      size_t payload_len)
{
	if (header_len + payload_len <= COMP_HEADER_MAX - 2 * COMP_CHECKSUM_SIZE)
		return &engine->header_pool;
	return payload_len <= COMP_EAGER_MAX ? &engine->small_pool : &engine->chunk_pool;
}

/* engine must be zeroed. After a failure it is still to be closed. */
int comp_engine_open(struct comp_engine *engine, const struct comp_settings *settings,
		     struct comp_hash *regions, struct comp_lower *lower, struct fi_info *entry);
int comp_engine_enable(struct comp_engine *engine, bool waitable);
/* Delivers what the application already counts as sent, for a bounded time. */
void comp_engine_flush(struct comp_engine *engine, bool closing);
/* Drops all open operations without completions. */
void comp_engine_close(struct comp_engine *engine);

void comp_engine_progress(struct comp_engine *engine);
/* The sending half of progress. */
void comp_engine_pump(struct comp_engine *engine);
/* Milliseconds until progress is due even if the link stays silent; -1 for never. */
int comp_engine_patience(const struct comp_engine *engine);

/* Tells the application of a loss that belongs to none of its operations. */
void comp_engine_alarm(struct comp_engine *engine, int error);
void comp_engine_forget_address(struct comp_engine *engine, fi_addr_t index);
void comp_engine_forget_region(struct comp_engine *engine, const struct comp_region *region);
/* Fails what is still open on a connected endpoint whose connection has ended. */
void comp_engine_disconnected(struct comp_engine *engine);

/* A send, write or read, as request->flags say. */
int comp_post_transmit(struct comp_engine *engine, const struct comp_request *request);
int comp_post_atomic(struct comp_engine *engine, const struct comp_request *request,
		     const struct comp_atomic_request *atomic);
/* A receive, peek, claim or discard, as request->flags say. */
int comp_post_receive(struct comp_engine *engine, const struct comp_request *request);
void comp_cancel_receive(struct comp_engine *engine, void *context);

#endif /* COMP_ENGINE_H */
