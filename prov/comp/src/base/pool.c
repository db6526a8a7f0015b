/* SPDX-License-Identifier: BSD-2-Clause */
/* Objects are cut from blocks that double in size until they are huge pages, which are not kept. */
#include "base/pool.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/cache_line.h"
#include "base/hot.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(base, len) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(base, len) ((void)0)
#endif

#define FIRST_BLOCK (16UL * 1024)
#define HUGE_PAGE (2UL * 1024 * 1024)

/* Its objects follow it, and each ends with a pointer to it. */
struct comp_pool_block {
	LIST_ENTRY(comp_pool_block) entry;
	void *spare; /* each holds a pointer to the next */
	char *fresh; /* what has never been used */
	size_t size, room, count;
};

_Static_assert(sizeof(struct comp_pool_block) <= CACHE_LINE, "objects start at the next line");

static struct comp_pool_block **block_of(const struct comp_pool *pool, void *object)
{
	return (struct comp_pool_block **)((char *)object + pool->size) - 1;
}

void comp_pool_init(struct comp_pool *pool, size_t size)
{
	*pool = (struct comp_pool){ .size = roundup(size + sizeof(void *), CACHE_LINE),
				    .block_size = FIRST_BLOCK };
}

void comp_pool_destroy(struct comp_pool *pool)
{
	for (struct comp_pool_block *block = LIST_FIRST(&pool->roomy), *next; block; block = next) {
		next = LIST_NEXT(block, entry);
		assert(block->room == block->count);
		free(block);
	}
}

static COMP_APART struct comp_pool_block *grow(struct comp_pool *pool)
{
	size_t size = pool->block_size, count = (size - CACHE_LINE) / pool->size;
	struct comp_pool_block *block =
		aligned_alloc(size == HUGE_PAGE ? HUGE_PAGE : CACHE_LINE, size);

	if (!block)
		return NULL;
	if (size == HUGE_PAGE)
		madvise(block, size, MADV_HUGEPAGE);
	*block = (struct comp_pool_block){
		.fresh = (char *)block + CACHE_LINE, .size = size, .room = count, .count = count
	};
	LIST_INSERT_HEAD(&pool->roomy, block, entry);
	pool->block_size = MIN(2 * size, HUGE_PAGE);
	ASAN_POISON_MEMORY_REGION(block->fresh, size - CACHE_LINE);
	return block;
}

void *comp_pool_get(struct comp_pool *pool)
{
	struct comp_pool_block *block = LIST_FIRST(&pool->roomy);
	void **object;

	if (!block && !(block = grow(pool)))
		return NULL;
	object = block->spare ? block->spare : block->fresh;
	ASAN_UNPOISON_MEMORY_REGION(object, pool->size);
	if (block->spare) {
		block->spare = *object;
	} else {
		block->fresh += pool->size;
		*block_of(pool, object) = block;
	}
	if (!--block->room)
		LIST_REMOVE(block, entry);
	return object;
}

/* An empty huge page stays while all other blocks are full, since the next object would need it. */
void comp_pool_put(struct comp_pool *pool, void *object)
{
	struct comp_pool_block *block = *block_of(pool, object);

	*(void **)object = block->spare;
	block->spare = object;
	ASAN_POISON_MEMORY_REGION(object, pool->size);
	if (!block->room++)
		LIST_INSERT_HEAD(&pool->roomy, block, entry);
	if (block->size < HUGE_PAGE || block->room < block->count ||
	    (block == LIST_FIRST(&pool->roomy) && !LIST_NEXT(block, entry)))
		return;
	LIST_REMOVE(block, entry);
	free(block);
}
