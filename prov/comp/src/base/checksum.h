/* SPDX-License-Identifier: BSD-2-Clause */
/* The checksum of frames and, with FI_OFI_COMP_CHECKSUM, of packets and chunks. */
#ifndef COMP_CHECKSUM_H
#define COMP_CHECKSUM_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

#define COMP_CHECKSUM_SIZE 8

static inline uint64_t comp_checksum(const void *bytes, size_t len)
{
	return XXH3_64bits(bytes, len);
}

/* Both take an unaligned sum. */
static inline void comp_checksum_put(const void *bytes, size_t len, void *sum)
{
	memcpy(sum, &(uint64_t){ comp_checksum(bytes, len) }, COMP_CHECKSUM_SIZE);
}

static inline bool comp_checksum_holds(const void *bytes, size_t len, const void *sum)
{
	return !memcmp(sum, &(uint64_t){ comp_checksum(bytes, len) }, COMP_CHECKSUM_SIZE);
}

#endif /* COMP_CHECKSUM_H */
