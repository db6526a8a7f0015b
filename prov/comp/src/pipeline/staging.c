/* SPDX-License-Identifier: BSD-2-Clause */
/* Staging buffers. A few of a whole chunk's length are kept, as they are costly to come by. */
#include "pipeline/staging.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/cache_line.h"
#include "base/hot.h"
#include "base/log.h"
#include "codec/codec.h"

#define SPARE_MAX 16
#define HEADER_SIZE roundup(sizeof(struct comp_staging), CACHE_LINE)
/* malloc() serves this much from its heap, and every transport sends it without registration. */
#define SHORT_MAX COMP_KB(16)

void comp_staging_pool_init(struct comp_staging_pool *pool, const struct comp_transport *network,
			    size_t limit)
{
	*pool = (struct comp_staging_pool){ .network = network, .limit = limit };
}

static void destroy(struct comp_staging *staging)
{
	if (staging->mr)
		fi_close(&staging->mr->fid);
	free(staging);
}

void comp_staging_pool_destroy(struct comp_staging_pool *pool)
{
	for (struct comp_staging *staging = SLIST_FIRST(&pool->spare), *next; staging;
	     staging = next) {
		next = SLIST_NEXT(staging, entry);
		destroy(staging);
	}
	while (pool->short_count)
		free(pool->short_blocks[--pool->short_count]);
}

static struct comp_staging *create(const struct comp_transport *network, size_t len)
{
	struct comp_staging *staging = malloc(HEADER_SIZE + CACHE_LINE + len);
	int ret;

	if (!staging)
		return NULL;
	*staging = (struct comp_staging){ .len = len, .bytes = (char *)staging + HEADER_SIZE };
	staging->bytes += -(uintptr_t)staging->bytes % CACHE_LINE;
	/* Page faults would pass for the time of the first codec that writes here. */
	if (len == COMP_CHUNK_MAX)
		memset(staging->bytes, 0, len);
	if (len <= SHORT_MAX || !network->ops->reg)
		return staging;
	ret = network->ops->reg(network, (struct iovec){ staging->bytes, len }, true, &staging->mr);
	if (!ret)
		return staging;
	COMP_WARN("cannot register a staging buffer (%s); see ulimit -l", fi_strerror(-ret));
	free(staging);
	return NULL;
}

struct comp_staging *comp_staging_get(struct comp_staging_pool *pool, size_t len)
{
	struct comp_staging *staging = SLIST_FIRST(&pool->spare);

	if (len > SHORT_MAX)
		len = MAX(len, COMP_CHUNK_MAX);
	if (staging && len == COMP_CHUNK_MAX) {
		SLIST_REMOVE_HEAD(&pool->spare, entry);
		pool->spare_count--;
	} else {
		staging = create(pool->network, len);
	}
	if (staging)
		pool->used += len;
	return staging;
}

COMP_APART void comp_staging_put(struct comp_staging_pool *pool, struct comp_staging *staging)
{
	if (!staging)
		return;
	pool->used -= staging->len;
	if (staging->len != COMP_CHUNK_MAX || pool->spare_count == SPARE_MAX ||
	    pool->used + pool->spare_count * COMP_CHUNK_MAX >= pool->limit) {
		destroy(staging);
		return;
	}
	SLIST_INSERT_HEAD(&pool->spare, staging, entry);
	pool->spare_count++;
}
