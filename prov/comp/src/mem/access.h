/* SPDX-License-Identifier: BSD-2-Clause */
/* Who may touch a piece of memory: the CPU, which devices, and whether others can map it. */
#ifndef COMP_ACCESS_H
#define COMP_ACCESS_H

#include "mem/driver.h"
#include "mem/ipc.h"

/* Asks the kernel, so it works when the driver does not. */
bool comp_cpu_can_read(const void *ptr);

/* For memory that belongs to no context. pool is NULL if it came from cuMemMap. */
CUmemAccess_flags comp_access_of(const void *ptr, CUmemoryPool pool, int ordinal);

/* The device that should work on such memory, or -FI_EFAULT if none may. */
int comp_accessor_of(const void *ptr, CUmemoryPool pool, CUmemorytype type, int owner);

/* Returns false unless ptr is in memory from cuMemAlloc, the one kind that others can map. */
bool comp_allocation_at(const void *ptr, struct comp_allocation *allocation);

#endif /* COMP_ACCESS_H */
