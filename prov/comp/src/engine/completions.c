/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the engine reports finished operations: queues and counters, and waking their readers. */
#include "engine/completions.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "log.h"

#define FIRST_SIZE 64

void comp_bell_ring(struct comp_bell *bell)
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

static bool grow(struct comp_queue *queue)
{
	size_t size = 2 * queue->size;
	struct comp_completion *ring = calloc(size, sizeof(*ring));

	if (!ring)
		return false;
	for (size_t i = queue->head; i != queue->tail; i++)
		ring[i & (size - 1)] = queue->ring[i & (queue->size - 1)];
	free(queue->ring);
	queue->ring = ring;
	queue->size = size;
	return true;
}

void comp_queue_push(struct comp_queue *queue, const struct comp_completion *completion)
{
	if (queue->tail - queue->head < queue->size || grow(queue)) {
		queue->ring[queue->tail++ & (queue->size - 1)] = *completion;
	} else {
		COMP_WARN("out of memory: a completion queue has overrun");
		queue->overrun = true;
	}
	comp_bell_ring(&queue->bell);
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
