/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the protocols report finished operations: queues and counters, and waking their readers. */
#ifndef COMP_COMPLETIONS_H
#define COMP_COMPLETIONS_H

#include <rdma/fi_eq.h>
#include <stdbool.h>

/* An eventfd that is written only when someone may be asleep on it. */
struct comp_bell {
	int fd; /* -1 if nobody can sleep */
	bool armed;
};

struct comp_completion {
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
	size_t overflow; /* bytes that a truncated receive lost */
	int error;	 /* positive FI_E* code */
};

/* Grows as needed, so that a transfer never waits for the application to read. */
struct comp_queue {
	struct comp_completion *ring;
	size_t size, head, tail;
	bool overrun;
	struct comp_bell bell;
};

struct comp_counter {
	uint64_t value, errors;
	struct comp_bell bell;
};

void comp_bell_ring(struct comp_bell *bell);

int comp_queue_init(struct comp_queue *queue);
void comp_queue_destroy(struct comp_queue *queue);
/* Returns false, and marks the queue as overrun, when out of memory. */
bool comp_queue_grow(struct comp_queue *queue);

static inline void comp_queue_push(struct comp_queue *queue, struct comp_completion completion)
{
	if (queue->tail - queue->head < queue->size || comp_queue_grow(queue))
		queue->ring[queue->tail++ & (queue->size - 1)] = completion;
	if (queue->bell.armed)
		comp_bell_ring(&queue->bell);
}

/* place is from head up to tail. */
static inline struct comp_completion *comp_queue_at(struct comp_queue *queue, size_t place)
{
	return &queue->ring[place & (queue->size - 1)];
}

/* NULL if the queue is empty. */
static inline struct comp_completion *comp_queue_front(struct comp_queue *queue)
{
	return queue->head == queue->tail ? NULL : comp_queue_at(queue, queue->head);
}

static inline void comp_queue_pop(struct comp_queue *queue)
{
	queue->head++;
}

/* counter may be NULL. */
void comp_counter_count(struct comp_counter *counter, int error);

#endif /* COMP_COMPLETIONS_H */
