/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One of two processes that talk through an ordinary libfabric endpoint, over whichever provider
 * FI_PROVIDER names. Any failure ends the process with a message.
 */
#ifndef PAIR_H
#define PAIR_H

#include <stdbool.h>
#include <stddef.h>

_Noreturn void die(const char *what, const char *why);
double now(void);

/*
 * Listens on address, and meets the other side through files in dir. If target is given, the other
 * side may write to it.
 */
void pair_open(bool is_sender, const char *dir, const char *address, void *target, size_t bytes);
void pair_close(void);

/* These wait while four operations are open. */
void pair_post(bool send, void *data, size_t bytes);
void pair_write(void *data, size_t bytes, size_t offset, bool delivered);
void pair_wait(void);
/* Returns once both sides have got this far; the sender, a one-way trip later. */
void pair_barrier(void);

/* Payload bytes for each byte that was passed to the network. */
double pair_wire_ratio(void);

#endif /* PAIR_H */
