/* SPDX-License-Identifier: BSD-2-Clause */
/* Marks the way of a small message, on which a call costs as much as the work that it does. */
#ifndef COMP_HOT_H
#define COMP_HOT_H

/* All that such a function calls becomes part of it, except what is COMP_APART. */
#define COMP_HOT __attribute__((flatten))
#define COMP_APART __attribute__((noinline))

#endif /* COMP_HOT_H */
