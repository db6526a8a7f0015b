/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A pool of objects of one size. In a long queue, objects from malloc() would each cost a miss of
 * the TLB, and freeing one would touch its neighbours.
 */
#ifndef COMP_POOL_H
#define COMP_POOL_H

#include <stddef.h>
#include <sys/queue.h>

struct comp_pool {
	size_t size;
	LIST_HEAD(, comp_pool_block) roomy; /* the blocks that are not full */
	size_t block_size;		    /* of the next one */
};

void comp_pool_init(struct comp_pool *pool, size_t size);
/* All objects must have been put back. */
void comp_pool_destroy(struct comp_pool *pool);

/* NULL when out of memory. */
void *comp_pool_get(struct comp_pool *pool);
void comp_pool_put(struct comp_pool *pool, void *object);

#endif /* COMP_POOL_H */
