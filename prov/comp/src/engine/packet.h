/* SPDX-License-Identifier: BSD-2-Clause */
/* Outgoing packets, and the pools of registered memory that they come from. */
#ifndef COMP_PACKET_H
#define COMP_PACKET_H

#include <sys/queue.h>

#include "engine/wire.h"
#include "engine/workers.h"
#include "link/lower.h"
#include "mem/device.h"

enum comp_packet_role {
	COMP_ROLE_PACKET,      /* data, then the uncopied tail, to a slot of the peer's */
	COMP_ROLE_DIRECT_SEND, /* the tail alone, to a buffer that the peer has posted */
	COMP_ROLE_DIRECT_RECV, /* the other end of that */
	COMP_ROLE_STRANDED,    /* the link never finished it; only its address is left */
};

struct comp_packet {
	TAILQ_ENTRY(comp_packet) entry;
	struct comp_pool *pool;
	char *data;
	struct fid_mr *data_mr;

	enum comp_packet_role role;
	bool bulk; /* counts against the peer's window */
	bool coded;
	bool cancelled;
	bool local;   /* a channel has it, and not the link */
	uint64_t due; /* the cells that must be taken before a local one is done */
	size_t len;
	struct iovec tail; /* application memory */
	struct fid_mr *tail_mr;
	uint64_t direct_tag;
	int64_t posted_at; /* when the link took it, unless it is small */

	struct comp_peer *peer;
	uint64_t stream;    /* the peer's stream when the packet was made */
	struct comp_op *op; /* held until the packet is done; may be NULL */

	struct comp_device *device; /* set while the job is running */
	struct comp_job job;
	uint32_t seal;		  /* follows it into a ring */
	enum comp_codec_id tried; /* the job forgets it if the chunk goes raw */
	struct comp_task task;	  /* its codec is set while a thread has it */
};

static inline bool comp_packet_is_filling(const struct comp_packet *packet)
{
	return packet->device || packet->task.codec;
}

static inline size_t comp_packet_wire_len(const struct comp_packet *packet)
{
	return packet->len + packet->tail.iov_len;
}

TAILQ_HEAD(comp_packet_list, comp_packet);

struct comp_pool {
	struct comp_lower *lower;
	struct comp_packet_list free; /* most recently used first, for the cache's sake */
	struct comp_slab *slabs;
	size_t data_size;
	size_t used;
	size_t bytes; /* of all its slabs */
};

void comp_pool_init(struct comp_pool *pool, struct comp_lower *lower, size_t data_size);
void comp_pool_destroy(struct comp_pool *pool);

/* NULL when out of memory. */
struct comp_packet *comp_pool_get(struct comp_pool *pool);
void comp_pool_put(struct comp_packet *packet);
/*
 * Returns a packet that takes over this one's data and all else, so that the original can stay
 * with the link as a mere context. NULL when out of memory.
 */
struct comp_packet *comp_pool_replace(struct comp_packet *packet);

#endif /* COMP_PACKET_H */
