/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the protocols report finished operations: queues and counters, and waking their readers. */
#include "proto/completions.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/hot.h"
#include "base/log.h"

#define FIRST_SIZE 64

COMP_APART void comp_bell_ring(struct comp_bell *bell)
{
	if (!bell->armed)
		return;
	bell->armed = false;
	eventfd_write(bell->fd, 1);
}

int comp_queue_init(struct comp_queue *queue)
{
	*queue = (struct comp_queue){ .size = FIRST_SIZE, .bell.fd = -1 };
	queue->ring = calloc(queue->size, sizeof(*queue->ring));
	return queue->ring ? 0 : -FI_ENOMEM;
}

void comp_queue_destroy(struct comp_queue *queue)
{
	free(queue->ring);
}

COMP_APART bool comp_queue_grow(struct comp_queue *queue)
{
	size_t size = 2 * queue->size;
	struct comp_completion *ring = calloc(size, sizeof(*ring));

	if (!ring) {
		COMP_WARN("out of memory: a completion queue has overrun");
		queue->overrun = true;
		return false;
	}
	for (size_t i = queue->head; i != queue->tail; i++)
		ring[i & (size - 1)] = queue->ring[i & (queue->size - 1)];
	free(queue->ring);
	queue->ring = ring;
	queue->size = size;
	return true;
}

void comp_counter_count(struct comp_counter *counter, int error)
{
	if (!counter)
		return;
	if (error)
		counter->errors++;
	else
		counter->value++;
	comp_bell_ring(&counter->bell);
}
