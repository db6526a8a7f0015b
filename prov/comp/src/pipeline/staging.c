/* SPDX-License-Identifier: BSD-2-Clause */
/* Staging buffers. A few of a whole chunk's length are kept, as they are costly to come by. */
#include "pipeline/staging.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/cache_line.h"
#include "base/hot.h"
#include "base/log.h"
#include "codec/codec.h"

#define SPARE_MAX 16
#define HEADER_SIZE roundup(sizeof(struct comp_staging), CACHE_LINE)
/* malloc() serves this much from its heap, and every transport sends it without registration. */
#define SHORT_MAX COMP_KB(16)

/* The registration of all of a device's slots of one kind. */
struct comp_slots_pin {
	SLIST_ENTRY(comp_slots_pin) entry;
	const struct comp_device *device;
	bool on_device;
	struct fid_mr *mr; /* NULL if it failed */
};

void comp_staging_pool_init(struct comp_staging_pool *pool, struct comp_transport *network,
			    size_t limit)
{
	*pool = (struct comp_staging_pool){ .network = network, .limit = limit };
}

static void destroy(struct comp_staging *staging)
{
	if (staging->mr)
		fi_close(&staging->mr->fid);
	free(staging);
}

void comp_staging_pool_destroy(struct comp_staging_pool *pool)
{
	for (struct comp_staging *staging = SLIST_FIRST(&pool->spare), *next; staging;
	     staging = next) {
		next = SLIST_NEXT(staging, entry);
		destroy(staging);
	}
	for (struct comp_slots_pin *pin = SLIST_FIRST(&pool->pins), *next; pin; pin = next) {
		next = SLIST_NEXT(pin, entry);
		if (pin->mr)
			fi_close(&pin->mr->fid);
		free(pin);
	}
	while (pool->short_count)
		free(pool->short_blocks[--pool->short_count]);
}

static struct comp_staging *create(const struct comp_transport *network, size_t len)
{
	struct comp_staging *staging = malloc(HEADER_SIZE + CACHE_LINE + len);
	int ret;

	if (!staging)
		return NULL;
	*staging = (struct comp_staging){ .len = len, .bytes = (char *)staging + HEADER_SIZE };
	staging->bytes += -(uintptr_t)staging->bytes % CACHE_LINE;
	/* Page faults would pass for the time of the first codec that writes here. */
	if (len == COMP_CHUNK_MAX)
		memset(staging->bytes, 0, len);
	if (len <= SHORT_MAX || !network->ops->reg)
		return staging;
	ret = network->ops->reg(network, (struct iovec){ staging->bytes, len }, true, &staging->mr);
	if (!ret)
		return staging;
	COMP_WARN("cannot register a staging buffer (%s); see ulimit -l", fi_strerror(-ret));
	free(staging);
	return NULL;
}

struct comp_staging *comp_staging_get(struct comp_staging_pool *pool, size_t len)
{
	struct comp_staging *staging = SLIST_FIRST(&pool->spare);

	if (len > SHORT_MAX)
		len = MAX(len, COMP_CHUNK_MAX);
	if (staging && len == COMP_CHUNK_MAX) {
		SLIST_REMOVE_HEAD(&pool->spare, entry);
		pool->spare_count--;
	} else {
		staging = create(pool->network, len);
	}
	if (staging)
		pool->used += len;
	return staging;
}

static void reg_slots(struct comp_transport *network, struct iovec range,
		      struct comp_slots_pin *pin)
{
	struct comp_device_memory memory = { .range = range, .iface = FI_HMEM_CUDA };
	int ret;

	if (!pin->on_device) {
		ret = network->ops->reg(network, range, true, &pin->mr);
		if (ret)
			COMP_WARN("cannot register a GPU's pinned staging (%s), so the CPU copies",
				  fi_strerror(-ret));
		return;
	}
	memory.ordinal = comp_device_ordinal_for_p2p(range.iov_base);
	ret = memory.ordinal < 0 ? memory.ordinal
				 : network->ops->reg_device(network, &memory, &pin->mr);
	if (ret)
		COMP_WARN("no GPUDirect (%s), so device data goes through pinned memory",
			  fi_strerror(-ret));
}

/* NULL if the slots cannot be registered, which is tried only once. */
static struct fid_mr *slots_mr(struct comp_staging_pool *pool, struct comp_device *device,
			       bool on_device)
{
	struct iovec memory = comp_slots_memory(device, on_device);
	struct comp_slots_pin *pin;

	SLIST_FOREACH(pin, &pool->pins, entry) {
		if (pin->device == device && pin->on_device == on_device)
			return pin->mr;
	}
	pin = memory.iov_len ? malloc(sizeof(*pin)) : NULL;
	if (!pin)
		return NULL;
	*pin = (struct comp_slots_pin){ .device = device, .on_device = on_device };
	SLIST_INSERT_HEAD(&pool->pins, pin, entry);
	reg_slots(pool->network, memory, pin);
	return pin->mr;
}

bool comp_staging_is_on_device(struct comp_staging_pool *pool, struct comp_device *device)
{
	return pool->network->reaches_devices && slots_mr(pool, device, true);
}

void comp_staging_set_slot(struct comp_staging_pool *pool, struct comp_staging *staging,
			   struct comp_slot *slot)
{
	staging->slot = slot;
	staging->bytes = slot->bytes;
	staging->mr =
		pool->network->ops->reg ? slots_mr(pool, slot->device, slot->on_device) : NULL;
}

static struct comp_staging *take_slot(struct comp_device *device, size_t len, unsigned int use)
{
	struct comp_slot *slot = comp_slot_get(device, len, use);
	struct comp_staging *staging = slot ? malloc(sizeof(*staging)) : NULL;

	if (staging)
		*staging = (struct comp_staging){ .len = len, .bytes = slot->bytes, .slot = slot };
	else if (slot)
		comp_slot_put(slot);
	return staging;
}

struct comp_staging *comp_staging_get_on_device(struct comp_device *device, size_t len)
{
	return comp_slots_make_on_device(device)
		       ? take_slot(device, len, COMP_SLOT_TO_SEND | COMP_SLOT_ON_DEVICE)
		       : NULL;
}

struct comp_staging *comp_staging_get_slot(struct comp_staging_pool *pool,
					   struct comp_device *device, size_t len, unsigned int use)
{
	struct comp_staging *staging;

	/* Any job may move its slot to the host. */
	if (pool->network->ops->reg && !slots_mr(pool, device, false))
		return NULL;
	if (use & COMP_SLOT_ON_DEVICE && !comp_staging_is_on_device(pool, device))
		use &= ~COMP_SLOT_ON_DEVICE;
	staging = take_slot(device, len, use);
	if (!staging)
		return NULL;
	pool->likely = device;
	comp_staging_set_slot(pool, staging, staging->slot);
	return staging;
}

struct comp_staging *comp_staging_get_near(struct comp_staging_pool *pool,
					   struct comp_device *device, size_t len)
{
	struct comp_staging *staging = device ? comp_staging_get_slot(pool, device, len, 0) : NULL;

	return staging ? staging : comp_staging_get(pool, len);
}

void comp_staging_expect(struct comp_staging_pool *pool, struct comp_device *device)
{
	if (device)
		pool->likely = device;
}

struct comp_staging *comp_staging_get_spare_slot(struct comp_staging_pool *pool, size_t len)
{
	return pool->likely && comp_slots_abound(pool->likely)
		       ? comp_staging_get_slot(pool, pool->likely, len, 0)
		       : NULL;
}

COMP_APART void comp_staging_put(struct comp_staging_pool *pool, struct comp_staging *staging)
{
	if (!staging)
		return;
	if (staging->slot) {
		comp_slot_put(staging->slot);
		free(staging);
		return;
	}
	pool->used -= staging->len;
	if (staging->len != COMP_CHUNK_MAX || pool->spare_count == SPARE_MAX ||
	    pool->used + pool->spare_count * COMP_CHUNK_MAX >= pool->limit) {
		destroy(staging);
		return;
	}
	SLIST_INSERT_HEAD(&pool->spare, staging, entry);
	pool->spare_count++;
}
