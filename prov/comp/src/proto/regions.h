/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that peers may read or write, by key. */
#ifndef COMP_REGIONS_H
#define COMP_REGIONS_H

#include "base/hash.h"
#include "mem/buffer.h"
#include "mem/monitor.h"
#include "peer/wire.h"
#include "proto/completions.h"
#include "transport/transport.h"

struct comp_region {
	struct comp_hash_node node;
	struct comp_segment memory;
	uint64_t origin; /* the address by which peers know the first byte */
	uint64_t access;
	struct comp_counter *counter; /* counts remote writes; may be NULL */
	bool counted;		      /* it has a counter, or may be given one */
	struct fid_mr *pin;	      /* NULL unless RDMA reaches it */
	struct comp_monitored pages;  /* while it is pinned without FI_MR_ALLOCATED */
	size_t leases;		      /* that peers hold */
	size_t endings;		      /* of leases, which have yet to reach their holders */
};

/* NULL if no region has the key. */
static inline struct comp_region *comp_region_find(const struct comp_hash *regions, uint64_t key)
{
	struct comp_hash_node *node = comp_hash_first(regions, key);

	return node ? container_of(node, struct comp_region, node) : NULL;
}

static inline bool comp_range_is_within(const struct comp_range *range, uint64_t origin,
					uint64_t len)
{
	return range->addr >= origin && range->len <= len &&
	       range->addr - origin <= len - range->len;
}

/* Opens it to RDMA if that can be done. */
void comp_region_pin(struct comp_region *region, const struct comp_transport *transport);
/* The same without FI_MR_ALLOCATED. It faults in no more than new_max bytes. */
void comp_region_pin_monitored(struct comp_region *region, const struct comp_transport *transport,
			       struct comp_monitor *monitor, size_t new_max);
void comp_region_unpin(struct comp_region *region);
/* As enum comp_right has them. */
uint16_t comp_region_rights(const struct comp_region *region);

/* A key of comp's own choice. That of a pinned region holds its rights and its key for RDMA. */
uint64_t comp_key_make(const struct comp_region *region, uint64_t serial);
/* None, unless it is the key of a pinned region. */
uint16_t comp_key_rights(uint64_t key);

static inline uint64_t comp_key_for_rdma(uint64_t key)
{
	return (uint32_t)key;
}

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
