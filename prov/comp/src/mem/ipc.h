/* SPDX-License-Identifier: BSD-2-Clause */
/* CUDA IPC: exporting device memory, and copying from what a process on this node has exported. */
#ifndef COMP_MEM_IPC_H
#define COMP_MEM_IPC_H

#include <stdint.h>

#include "mem/device.h"

#define COMP_IPC_HANDLE_SIZE 64

/* As its owner sees it. The driver never gives two allocations of a process one id, nor any 0. */
struct comp_allocation {
	uint64_t id, base, size;
};

/* Another's allocation, which is opened in a context when that first copies from it. */
struct comp_import;

struct comp_ipc_copy {
	struct comp_device *device;
	struct comp_import *import; /* NULL to copy within the device */
	uint32_t number;	    /* among the device's */
	int64_t due_at;
};

/* Returns false unless the range lies in one allocation of a kind that can be exported. */
bool comp_allocation_find(struct comp_device *device, const void *ptr, size_t len,
			  struct comp_allocation *allocation);
bool comp_allocation_is_live(const struct comp_allocation *allocation);
int comp_allocation_export(struct comp_device *device, const struct comp_allocation *allocation,
			   uint8_t handle[COMP_IPC_HANDLE_SIZE]);

/* handle is NULL for this process's own memory. Returns NULL when out of memory. */
struct comp_import *comp_import_new(const struct comp_allocation *allocation,
				    const uint8_t *handle);
/* Copies from it may still be under way. */
void comp_import_release(struct comp_import *import);

/* Copies from src, an address of the exporter's, to dst in copy->device. */
int comp_ipc_copy_start(struct comp_ipc_copy *copy, void *dst, uint64_t src, size_t len);
/* Returns -FI_EINPROGRESS, or the outcome once neither buffer is touched any more. */
int comp_ipc_copy_poll(struct comp_ipc_copy *copy);

#endif /* COMP_MEM_IPC_H */
