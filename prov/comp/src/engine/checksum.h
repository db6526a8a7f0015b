/* SPDX-License-Identifier: BSD-2-Clause */
/* The optional checksums: of each packet as it travels, and of the plain bytes of a coded chunk. */
#ifndef COMP_CHECKSUM_H
#define COMP_CHECKSUM_H

#include <stdbool.h>
#include <string.h>
#include <xxhash.h>

#include "engine/wire.h"

/* Both take an unaligned sum. */
static inline void comp_checksum_put(const void *bytes, size_t len, void *sum)
{
	uint64_t hash = XXH3_64bits(bytes, len);

	memcpy(sum, &hash, COMP_CHECKSUM_SIZE);
}

static inline bool comp_checksum_holds(const void *bytes, size_t len, const void *sum)
{
	uint64_t hash = XXH3_64bits(bytes, len);

	return !memcmp(sum, &hash, COMP_CHECKSUM_SIZE);
}

/* Checks the sum that ends a packet, and takes it off *len. */
static inline bool comp_checksum_strip(const void *packet, size_t *len)
{
	if (*len < sizeof(struct comp_hdr) + COMP_CHECKSUM_SIZE)
		return false;
	*len -= COMP_CHECKSUM_SIZE;
	return comp_checksum_holds(packet, *len, (const char *)packet + *len);
}

#endif /* COMP_CHECKSUM_H */
