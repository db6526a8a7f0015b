/* SPDX-License-Identifier: BSD-2-Clause */
/* Counts what the provider copies with the CPU, from outside it. */
#ifndef COPIES_H
#define COPIES_H

#include <stddef.h>

/* Starts from 0. The provider must have been loaded. */
void copies_watch(void);
/* The bytes of its calls to memcpy(), other than those too short to be more than a header. */
size_t copies_seen(void);

#endif /* COPIES_H */
