/* SPDX-License-Identifier: BSD-2-Clause */
/* Lets a test stop the provider's clock, so that no emulated kernel is overdue. */
#ifndef TEST_CLOCK_H
#define TEST_CLOCK_H

#include <stdint.h>

void clock_stop(void);
void clock_skip(int64_t ns);
void clock_resume(void);

#endif /* TEST_CLOCK_H */
