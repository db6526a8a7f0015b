/* SPDX-License-Identifier: BSD-2-Clause */
/* The device interface of a build without CUDA: every pointer is the CPU's. */
#include <rdma/fi_errno.h>

#include "mem/ipc.h"
#include "mem/mapping.h"

struct comp_device {
	char unused;
} comp_device_opaque;

bool comp_device_available(void)
{
	return false;
}

void comp_device_configure(size_t staging_bytes, int zstd_level)
{
}

void comp_device_permit_gdrcopy(bool permit)
{
}

struct comp_device *comp_device_prepare(void)
{
	return NULL;
}

int comp_device_of(const void *ptr, struct comp_device **device)
{
	*device = NULL;
	return 0;
}

int comp_device_ordinal_for_p2p(const void *ptr)
{
	return -FI_EOPNOTSUPP;
}

bool comp_device_has_queue(const struct comp_device *device)
{
	return false;
}

int comp_device_read(struct comp_device *device, void *host, const void *src, size_t len)
{
	return -FI_ENODEV;
}

int comp_device_write(struct comp_device *device, void *dst, const void *host, size_t len)
{
	return -FI_ENODEV;
}

void comp_slots_want_on_device(void)
{
}

bool comp_slots_make_on_device(struct comp_device *device)
{
	return false;
}

struct iovec comp_slots_memory(const struct comp_device *device, bool on_device)
{
	return (struct iovec){ NULL, 0 };
}

struct comp_slot *comp_slot_get(struct comp_device *device, size_t len, unsigned int use)
{
	return NULL;
}

void comp_slot_put(struct comp_slot *slot)
{
}

bool comp_slots_abound(const struct comp_device *device)
{
	return false;
}

bool comp_device_launches(struct comp_device *device)
{
	return false;
}

bool comp_device_decodes_sooner(struct comp_device *device, enum comp_codec_id codec, size_t len,
				size_t left)
{
	return false;
}

void comp_device_release(struct comp_device *device, struct comp_job *job)
{
}

int comp_device_encode(struct comp_device *device, struct comp_job *job)
{
	return -FI_ENODEV;
}

int comp_device_decode(struct comp_device *device, struct comp_job *job)
{
	return -FI_ENODEV;
}

int comp_device_poll(struct comp_device *device, struct comp_job *job)
{
	return -FI_ENODEV;
}

int comp_mapping_open(struct comp_mapping *mapping, size_t host_len, size_t device_len)
{
	return -FI_ENODEV;
}

void comp_mapping_close(struct comp_mapping *mapping)
{
}

bool comp_mapping_reaches(const struct comp_mapping *mapping, const void *ptr, size_t len,
			  bool writable)
{
	return false;
}

bool comp_allocation_find(struct comp_device *device, const void *ptr, size_t len,
			  struct comp_allocation *allocation)
{
	return false;
}

bool comp_allocation_is_live(const struct comp_allocation *allocation)
{
	return false;
}

int comp_allocation_export(struct comp_device *device, const struct comp_allocation *allocation,
			   uint8_t handle[COMP_IPC_HANDLE_SIZE])
{
	return -FI_ENODEV;
}

struct comp_import *comp_import_new(const struct comp_allocation *allocation, const uint8_t *handle)
{
	return NULL;
}

void comp_import_release(struct comp_import *import)
{
}

int comp_ipc_copy_start(struct comp_ipc_copy *copy, void *dst, uint64_t src, size_t len)
{
	return -FI_ENODEV;
}

int comp_ipc_copy_poll(struct comp_ipc_copy *copy)
{
	return -FI_ENODEV;
}
