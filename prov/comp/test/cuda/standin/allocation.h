/* SPDX-License-Identifier: BSD-2-Clause */
/* The stand-in's record of a piece of memory. Every call here needs the driver's lock. */
#ifndef STANDIN_ALLOCATION_H
#define STANDIN_ALLOCATION_H

#include <stdlib.h>
#include <sys/mman.h>

#include "driver.h"

struct allocation {
	LIST_ENTRY(allocation) link;
	CUcontext context; /* NULL for MEMORY_MAPPED */
	enum memory_kind kind;
	uint64_t address;
	size_t size;
	char *bytes;
	unsigned long long id;
	unsigned int sync_memops;
	bool registered; /* the memory is the caller's */

	/* Of MEMORY_MAPPED. */
	const struct reservation *reservation;
	CUmemLocation location;
	CUmemAccess_flags access[DEVICE_COUNT];
	bool host_access;

	/* Of MEMORY_DEVICE that is shared with another process. */
	int fd; /* at the exporter, or 0 */
	CUipcMemHandle handle;
	unsigned int opens; /* at the importer */
};

struct reservation {
	LIST_ENTRY(reservation) link;
	uint64_t address;
	size_t size;
	char *bytes;
};

LIST_HEAD(allocation_list, allocation);
extern struct allocation_list allocations;

struct allocation *allocation_at(uint64_t address);
/* In the current context. */
struct allocation *allocation_new(void *range, void *bytes, size_t size, enum memory_kind kind);
void allocation_free(struct allocation *old);
const struct reservation *reservation_at(uint64_t address);

static inline void *need(void *memory)
{
	if (!memory || memory == MAP_FAILED)
		abort();
	return memory;
}

/* A second address for shared memory, at which the host faults. */
static inline void *device_view(void *bytes, size_t size)
{
	void *range = need(mremap(bytes, 0, size, MREMAP_MAYMOVE));

	mprotect(range, size, PROT_NONE);
	return range;
}

#endif /* STANDIN_ALLOCATION_H */
