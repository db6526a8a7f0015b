/* SPDX-License-Identifier: BSD-2-Clause */
/* Sharing an endpoint's credit among its peers. */
#include "peer/credit.h"

#include <sys/param.h>

#include "base/hot.h"
#include "base/log.h"

/* Every peer gets this much, whatever the others hold. */
#define WINDOW_MIN COMP_KB(128)
/* What a tcp socket takes with Linux's default limits. */
#define FIRST_WINDOW_MAX COMP_MB(4)
#define WINDOW_MAX COMP_MB(1024)

static size_t left_under(const struct comp_credit_pool *pool, size_t limit)
{
	return limit > pool->granted ? limit - pool->granted : 0;
}

static size_t fair_share(const struct comp_credit_pool *pool)
{
	return MAX(pool->budget / pool->peers, WINDOW_MIN);
}

void comp_credit_open(struct comp_credit *credit, struct comp_credit_pool *pool)
{
	size_t window = MIN(left_under(pool, pool->budget) / 4, FIRST_WINDOW_MAX);

	*credit = (struct comp_credit){ .window = MAX(window, WINDOW_MIN) };
	pool->granted += credit->window;
	pool->peers++;
}

void comp_credit_close(struct comp_credit *credit, struct comp_credit_pool *pool)
{
	pool->granted -= credit->window - credit->held;
	pool->peers--;
	*credit = (struct comp_credit){ 0 };
}

/* The last quarter of the budget is for peers that are new, below their share or held up. */
COMP_APART void comp_credit_grow(struct comp_credit *credit, struct comp_credit_pool *pool)
{
	bool held_up = credit->held > credit->window - credit->window / 4;
	size_t more = left_under(pool, held_up ? pool->budget : pool->budget - pool->budget / 4);

	if (pool->peers > 1 && credit->window < fair_share(pool))
		more = MAX(more,
			   MIN(fair_share(pool) - credit->window, left_under(pool, pool->budget)));
	more = MIN(MIN(more, credit->window), WINDOW_MAX - credit->window);
	credit->window += more;
	credit->owed += more;
	pool->granted += more;
	if (more || !held_up || pool->warned)
		return;
	pool->warned = true;
	COMP_INFO("unexpected messages have reached FI_OFI_COMP_MAX_MEMORY, so senders wait");
}

COMP_APART void comp_credit_shrink(struct comp_credit *credit, struct comp_credit_pool *pool)
{
	size_t excess = credit->window - MIN(fair_share(pool), credit->window);

	excess = MIN(excess, credit->owed);
	credit->window -= excess;
	credit->owed -= excess;
	pool->granted -= excess;
}
