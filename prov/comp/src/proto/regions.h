/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that peers may read or write, by key. */
#ifndef COMP_REGIONS_H
#define COMP_REGIONS_H

#include "base/hash.h"
#include "mem/buffer.h"
#include "peer/wire.h"
#include "proto/completions.h"

struct comp_region {
	struct comp_hash_node node;
	struct comp_segment memory;
	uint64_t origin; /* the address by which peers know the first byte */
	uint64_t access;
	struct comp_counter *counter; /* counts remote writes; may be NULL */
};

/* Returns -FI_ENOKEY if the key is taken. */
int comp_region_add(struct comp_hash *regions, struct comp_region *region, uint64_t key);

/*
 * Checks a peer's ranges against key, bounds and access, and describes them as a buffer. Each
 * range's region goes in found. Returns -FI_EACCES, with no output, unless every range passes.
 */
int comp_region_resolve(const struct comp_hash *regions, const struct comp_range *ranges,
			size_t count, uint64_t access, struct comp_buffer *buffer,
			struct comp_region **found);

#endif /* COMP_REGIONS_H */
