/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers that hold a chunk on its way to or from a transport, and the account of their memory. */
#ifndef COMP_STAGING_H
#define COMP_STAGING_H

#include <stdlib.h>

#include "mem/device.h"
#include "transport/transport.h"

struct comp_staging {
	SLIST_ENTRY(comp_staging) entry;
	size_t len;
	struct fid_mr *mr; /* NULL if it is not registered */
	char *bytes;
	struct comp_slot *slot; /* NULL unless the bytes are a device's */
};

/* A few blocks for short packets are kept, which is quicker than malloc(). */
#define COMP_SHORT_BLOCK 416
#define COMP_SHORT_BLOCKS 64

struct comp_staging_pool {
	struct comp_transport *network; /* that buffers are registered with */
	SLIST_HEAD(, comp_staging) spare;
	size_t spare_count;
	SLIST_HEAD(, comp_slots_pin) pins;
	struct comp_device *likely; /* to be the next buffer's; NULL while none has been used */
	size_t used, limit;	    /* packets count as used too */
	void *short_blocks[COMP_SHORT_BLOCKS];
	size_t short_count;
};

void comp_staging_pool_init(struct comp_staging_pool *pool, struct comp_transport *network,
			    size_t limit);
void comp_staging_pool_destroy(struct comp_staging_pool *pool);

/* At least len bytes, even past the limit. NULL when out of memory. */
struct comp_staging *comp_staging_get(struct comp_staging_pool *pool, size_t len);
/* Whether the NIC reaches the device's own slots. */
bool comp_staging_is_on_device(struct comp_staging_pool *pool, struct comp_device *device);
/*
 * Staging that the device can reach too, and that its own limit bounds. It is pinned memory if it
 * cannot be on the device. NULL if there is none.
 */
struct comp_staging *comp_staging_get_slot(struct comp_staging_pool *pool,
					   struct comp_device *device, size_t len,
					   unsigned int use);
/* A pinned slot if device is not NULL and has one free, and otherwise as comp_staging_get(). */
struct comp_staging *comp_staging_get_near(struct comp_staging_pool *pool,
					   struct comp_device *device, size_t len);
/* Slots in device memory that no transport is to touch. NULL if there are none. */
struct comp_staging *comp_staging_get_on_device(struct comp_device *device, size_t len);
/* device may be NULL. */
void comp_staging_expect(struct comp_staging_pool *pool, struct comp_device *device);
/* A pinned slot for a chunk whose buffer is not known yet, if the likely device can spare one. */
struct comp_staging *comp_staging_get_spare_slot(struct comp_staging_pool *pool, size_t len);
/* For staging whose job has ended with this slot. */
void comp_staging_set_slot(struct comp_staging_pool *pool, struct comp_staging *staging,
			   struct comp_slot *slot);
/* staging may be NULL. */
void comp_staging_put(struct comp_staging_pool *pool, struct comp_staging *staging);

/* Plain memory that counts as used. NULL when out of memory. */
static inline void *comp_staging_alloc(struct comp_staging_pool *pool, size_t size)
{
	void *block = size == COMP_SHORT_BLOCK && pool->short_count
			      ? pool->short_blocks[--pool->short_count]
			      : malloc(size);

	pool->used += block ? size : 0;
	return block;
}

static inline void comp_staging_free(struct comp_staging_pool *pool, void *block, size_t size)
{
	pool->used -= size;
	if (size == COMP_SHORT_BLOCK && pool->short_count < COMP_SHORT_BLOCKS)
		pool->short_blocks[pool->short_count++] = block;
	else
		free(block);
}

static inline bool comp_staging_is_tight(const struct comp_staging_pool *pool)
{
	return pool->used >= pool->limit;
}

#endif /* COMP_STAGING_H */
