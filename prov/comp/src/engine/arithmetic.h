/* SPDX-License-Identifier: BSD-2-Clause */
/* What the atomic operations compute, and which of them exist for each datatype. */
#ifndef COMP_ARITHMETIC_H
#define COMP_ARITHMETIC_H

#include <rdma/fi_domain.h>
#include <stdbool.h>

#include "engine/wire.h"

static inline bool comp_atomic_compares(unsigned int op)
{
	return op >= FI_CSWAP && op <= FI_MSWAP;
}

/* An atomic fits one small packet, its values to compare with included. */
static inline size_t comp_atomic_max_len(unsigned int op)
{
	return comp_atomic_compares(op) ? COMP_EAGER_MAX / 2 : COMP_EAGER_MAX;
}

bool comp_atomic_is_valid(unsigned int datatype, unsigned int op);

/* The rest need a valid datatype and op. */
size_t comp_atomic_size(unsigned int datatype);

/* Updates len bytes of values, at any alignment. Returns false if it left them all alone. */
bool comp_atomic_apply(unsigned int datatype, unsigned int op, void *values, const void *operands,
		       const void *compare, size_t len);

#endif /* COMP_ARITHMETIC_H */
