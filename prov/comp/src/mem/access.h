/* SPDX-License-Identifier: BSD-2-Clause */
/* Who may touch memory from cuMemMap or from a pool, which belongs to no context. */
#ifndef COMP_ACCESS_H
#define COMP_ACCESS_H

#include "mem/driver.h"

/* Asks the kernel, so it works when the driver does not. */
bool comp_cpu_can_read(const void *ptr);

/* pool is NULL for mapped memory. */
CUmemAccess_flags comp_access_of(const void *ptr, CUmemoryPool pool, int ordinal);

/* The device that should work on the memory, or -FI_EFAULT if none may. */
int comp_accessor_of(const void *ptr, CUmemoryPool pool, CUmemorytype type, int owner);

#endif /* COMP_ACCESS_H */
