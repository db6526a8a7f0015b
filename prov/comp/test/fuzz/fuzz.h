/* SPDX-License-Identifier: BSD-2-Clause */
/* What a fuzz target defines. It aborts on a fault, and returns 0. */
#ifndef FUZZ_H
#define FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

#endif /* FUZZ_H */
