/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Credit: the bytes of messages that a peer may send before their receives are posted. It bounds
 * what a receiver buffers, so that it can always go on reading a connection.
 */
#ifndef COMP_CREDIT_H
#define COMP_CREDIT_H

#include <stdbool.h>

#include "peer/wire.h"

/* What an endpoint has to grant. */
struct comp_credit_pool {
	size_t budget, granted;
	size_t peers;
	bool warned;
};

struct comp_credit {
	/* As a sender. */
	size_t available;
	size_t spent; /* since credit last came, or was asked for */
	/* As a receiver. The peer has what is neither held nor owed. */
	size_t window, held, owed;
};

/* Injects cannot wait for a CTS, so other messages leave them this much. */
#define COMP_CREDIT_RESERVE COMP_KB(32)
/* Credit is asked for in steps of this much, long before it runs out. */
#define COMP_CREDIT_STEP COMP_MB(1)

void comp_credit_open(struct comp_credit *credit, struct comp_credit_pool *pool);
/* What is still held stays granted, until comp_credit_forget(). */
void comp_credit_close(struct comp_credit *credit, struct comp_credit_pool *pool);
/* For a peer that has run short. */
void comp_credit_grow(struct comp_credit *credit, struct comp_credit_pool *pool);
void comp_credit_shrink(struct comp_credit *credit, struct comp_credit_pool *pool);

static inline void comp_credit_forget(struct comp_credit_pool *pool, size_t cost)
{
	pool->granted -= cost;
}

static inline bool comp_credit_is_tight(const struct comp_credit_pool *pool)
{
	return pool->granted > pool->budget - pool->budget / 4;
}

/* A message that finds no credit waits for its receive, so the window must grow before then. */
static inline bool comp_credit_is_filling(const struct comp_credit *credit)
{
	return credit->held > credit->window / 2;
}

/* Returns false if the peer has spent more than it had. */
static inline bool comp_credit_hold(struct comp_credit *credit, size_t cost)
{
	if (cost > credit->window - credit->held - credit->owed)
		return false;
	credit->held += cost;
	return true;
}

static inline void comp_credit_release(struct comp_credit *credit, size_t cost)
{
	credit->held -= cost;
	credit->owed += cost;
}

/* What the next packet is to grant. */
static inline uint32_t comp_credit_collect(struct comp_credit *credit,
					   struct comp_credit_pool *pool)
{
	size_t owed;

	if (comp_credit_is_tight(pool))
		comp_credit_shrink(credit, pool);
	owed = credit->owed;
	credit->owed = 0;
	return (uint32_t)owed;
}

static inline size_t comp_credit_spendable(const struct comp_credit *credit, bool inject)
{
	size_t reserve = inject ? 0 : COMP_CREDIT_RESERVE;

	return credit->available > reserve ? credit->available - reserve : 0;
}

/* Returns whether to ask for more. asking says that an answer is still to come. */
static inline bool comp_credit_spend(struct comp_credit *credit, size_t cost, bool asking)
{
	bool due =
		credit->spent >= COMP_CREDIT_STEP || (!asking && credit->spent > credit->available);

	credit->available -= cost;
	credit->spent = due ? 0 : credit->spent + cost;
	return due;
}

static inline void comp_credit_receive(struct comp_credit *credit, uint32_t granted)
{
	credit->available += granted;
	credit->spent -= granted < credit->spent ? granted : credit->spent;
}

#endif /* COMP_CREDIT_H */
