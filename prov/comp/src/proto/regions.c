/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that peers may read or write, by key. */
#include "proto/regions.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"

int comp_region_add(struct comp_hash *regions, struct comp_region *region, uint64_t key)
{
	if (comp_hash_first(regions, key))
		return -FI_ENOKEY;
	comp_hash_insert(regions, &region->node, key);
	return 0;
}

static const char *objection(const struct comp_region *region, const struct comp_range *range,
			     uint64_t access)
{
	if (!region)
		return "no region has this key";
	if ((region->access & access) != access)
		return "the region does not allow it";
	if (range->addr < region->origin || range->len > region->memory.len ||
	    range->addr - region->origin > region->memory.len - range->len)
		return "it passes the region's bounds";
	return NULL;
}

int comp_region_resolve(const struct comp_hash *regions, const struct comp_range *ranges,
			size_t count, uint64_t access, struct comp_buffer *buffer,
			struct comp_region **found)
{
	struct comp_region *checked[COMP_IOV_MAX];
	struct comp_buffer result = { .count = count };

	for (size_t i = 0; i < count; i++) {
		struct comp_hash_node *node = comp_hash_first(regions, ranges[i].key);
		struct comp_region *region =
			node ? container_of(node, struct comp_region, node) : NULL;
		const char *why = objection(region, &ranges[i], access);

		if (why) {
			COMP_WARN("refused access to %" PRIu64 " bytes at 0x%" PRIx64
				  " with key 0x%" PRIx64 ": %s",
				  ranges[i].len, ranges[i].addr, ranges[i].key, why);
			return -FI_EACCES;
		}
		checked[i] = region;
		result.segments[i] = region->memory;
		result.segments[i].base += ranges[i].addr - region->origin;
		result.segments[i].len = ranges[i].len;
		result.len += ranges[i].len;
	}
	*buffer = result;
	memcpy(found, checked, count * sizeof(*found));
	return 0;
}
