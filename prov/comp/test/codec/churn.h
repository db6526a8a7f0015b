/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeps changing scattered words of a buffer. A timer's signal does it, which lands in the middle
 * of an encoder even where a second thread would get no core.
 */
#ifndef COMP_TEST_CHURN_H
#define COMP_TEST_CHURN_H

#include <stddef.h>
#include <stdint.h>

/* One buffer at a time. */
void churn_start(uint8_t *buf, size_t len);
void churn_stop(void);
/* How often the words have changed since the start. */
unsigned int churn_count(void);

/* Changes the words once. Some become zero, and some what they were in an earlier round. */
void churn_once(uint8_t *buf, size_t len, unsigned int round);
/* Copies just the words that change, so that two buffers can be compared. */
void churn_mask(uint8_t *dst, const uint8_t *src, size_t len);

#endif /* COMP_TEST_CHURN_H */
