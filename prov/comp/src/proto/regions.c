/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that peers may read or write, by key. */
#include "proto/regions.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/log.h"

/*
 * Above the key for RDMA come a serial number, a check and the rights. A wrong key is unlikely to
 * pass the check, so the target refuses it, where the NIC would end the connection.
 */
#define SERIAL_SHIFT 32
#define SERIAL_MASK (0xfffULL << SERIAL_SHIFT)
#define CHECK_MASK (0xffffULL << 44)
#define RIGHTS_SHIFT 60
#define PAGES_AT_ONCE 1024

static uint64_t with_check(uint64_t key)
{
	key &= ~CHECK_MASK;
	return key | (comp_hash_mix(comp_hash_mix(key, 0), 0) << 44 & CHECK_MASK);
}

uint64_t comp_key_make(const struct comp_region *region, uint64_t serial)
{
	if (!region->pin)
		return serial;
	return with_check((uint64_t)comp_region_rights(region) << RIGHTS_SHIFT |
			  (serial << SERIAL_SHIFT & SERIAL_MASK) | fi_mr_key(region->pin));
}

uint16_t comp_key_rights(uint64_t key)
{
	return key == with_check(key) ? key >> RIGHTS_SHIFT : 0;
}

uint16_t comp_region_rights(const struct comp_region *region)
{
	bool rdma = region->pin && !comp_monitor_doubts(&region->pages);

	return (region->access & FI_REMOTE_READ ? COMP_RIGHT_READ : 0) |
	       (region->access & FI_REMOTE_WRITE ? COMP_RIGHT_WRITE : 0) |
	       (rdma ? COMP_RIGHT_RDMA : 0) | (region->counted ? COMP_RIGHT_COUNTED : 0);
}

/* Whether it is all mapped, and at most new_max bytes of it are not in memory. */
static bool is_backed(const struct comp_segment *memory, size_t new_max)
{
	size_t page = sysconf(_SC_PAGESIZE), skew = (uintptr_t)memory->base % page, absent = 0;
	unsigned char present[PAGES_AT_ONCE];

	if (memory->len > SSIZE_MAX)
		return false;
	for (size_t at = 0; at < skew + memory->len && absent <= new_max;) {
		size_t len = MIN(skew + memory->len - at, PAGES_AT_ONCE * page);

		if (mincore(memory->base - skew + at, len, present))
			return false;
		for (size_t i = 0; i < howmany(len, page); i++)
			absent += present[i] & 1 ? 0 : page;
		at += len;
	}
	return absent <= new_max;
}

static bool awaits_pin(const struct comp_region *region, const struct comp_transport *transport)
{
	return !region->pin && transport->ops->pin && !region->memory.device && region->memory.len;
}

/* An access that takes several requests reads the ends of its ranges first, to test them. */
void comp_region_pin(struct comp_region *region, const struct comp_transport *transport)
{
	const struct comp_segment *memory = &region->memory;
	int ret;

	if (!awaits_pin(region, transport))
		return;
	ret = transport->ops->pin(transport, (struct iovec){ memory->base, memory->len },
				  FI_REMOTE_READ | (region->access & FI_REMOTE_WRITE),
				  &region->pin);
	if (ret)
		COMP_WARN("cannot pin a region of %zu bytes (%s), so its target must poll",
			  memory->len, fi_strerror(-ret));
	else if (fi_mr_key(region->pin) > UINT32_MAX)
		comp_region_unpin(region);
}

/* The monitor comes first, so that no change falls between the two. */
void comp_region_pin_monitored(struct comp_region *region, const struct comp_transport *transport,
			       struct comp_monitor *monitor, size_t new_max)
{
	const struct comp_segment *memory = &region->memory;

	if (!awaits_pin(region, transport) || !is_backed(memory, new_max) ||
	    !comp_monitor_add(monitor, &region->pages, (struct iovec){ memory->base, memory->len }))
		return;
	comp_region_pin(region, transport);
	if (!region->pin)
		comp_monitor_remove(&region->pages);
}

void comp_region_unpin(struct comp_region *region)
{
	comp_monitor_remove(&region->pages);
	if (region->pin)
		fi_close(&region->pin->fid);
	region->pin = NULL;
}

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
	if (!comp_range_is_within(range, region->origin, region->memory.len))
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
		struct comp_region *region = comp_region_find(regions, ranges[i].key);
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
