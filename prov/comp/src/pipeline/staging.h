/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers that hold a chunk on its way to or from a transport, and the account of their memory. */
#ifndef COMP_STAGING_H
#define COMP_STAGING_H

#include <stdlib.h>

#include "transport/transport.h"

struct comp_staging {
	SLIST_ENTRY(comp_staging) entry;
	size_t len;
	struct fid_mr *mr; /* NULL if it is not registered */
	char *bytes;
};

/* A few blocks for short packets are kept, which is quicker than malloc(). */
#define COMP_SHORT_BLOCK 384
#define COMP_SHORT_BLOCKS 64

struct comp_staging_pool {
	const struct comp_transport *network; /* that buffers are registered with */
	SLIST_HEAD(, comp_staging) spare;
	size_t spare_count;
	size_t used, limit; /* packets count as used too */
	void *short_blocks[COMP_SHORT_BLOCKS];
	size_t short_count;
};

void comp_staging_pool_init(struct comp_staging_pool *pool, const struct comp_transport *network,
			    size_t limit);
void comp_staging_pool_destroy(struct comp_staging_pool *pool);

/* At least len bytes, even past the limit. NULL when out of memory. */
struct comp_staging *comp_staging_get(struct comp_staging_pool *pool, size_t len);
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
