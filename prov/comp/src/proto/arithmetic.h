/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomic operations: which of them exist for each datatype, and carrying them out. */
#ifndef COMP_ARITHMETIC_H
#define COMP_ARITHMETIC_H

#include <rdma/fi_domain.h>
#include <stdbool.h>

#include "mem/buffer.h"

/* The most bytes of operands and values to compare with, together. */
#define COMP_ATOMIC_MAX 4096

static inline bool comp_atomic_compares(unsigned int op)
{
	return op >= FI_CSWAP && op <= FI_MSWAP;
}

static inline size_t comp_atomic_max_len(unsigned int op)
{
	return comp_atomic_compares(op) ? COMP_ATOMIC_MAX / 2 : COMP_ATOMIC_MAX;
}

bool comp_atomic_is_valid(unsigned int datatype, unsigned int op);

/* The rest need a valid datatype and op. */
size_t comp_atomic_size(unsigned int datatype);

/* Each array is in host memory, at any alignment, and as long as the target. */
struct comp_atomic {
	unsigned int datatype, op;
	const void *operands; /* unused by FI_ATOMIC_READ */
	const void *compare;  /* used only if the op compares */
	void *old;	      /* receives the values from before; may be NULL */
};

/*
 * The target holds whole elements, and at most comp_atomic_max_len() bytes. Each element is fetched
 * and updated in one step, also against other threads and processes that call this, and is written
 * only if it changes. Fails only if a device does, or for lack of a file descriptor.
 */
int comp_atomic_execute(const struct comp_atomic *atomic, const struct comp_buffer *target);

#endif /* COMP_ARITHMETIC_H */
