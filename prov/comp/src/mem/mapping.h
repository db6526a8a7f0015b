/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that comp shares with the application's kernels, and checking the addresses they give. */
#ifndef COMP_MAPPING_H
#define COMP_MAPPING_H

#include "mem/device.h"

struct comp_mapping {
	struct comp_device *device;
	/* Our own pages, which the device maps. They outlive a reset of its context. */
	void *host;
	void *host_on_device;
	void *on_device; /* device memory */
};

/* In the current context, or -FI_ENODEV if there is none. Neither part is cleared. */
int comp_mapping_open(struct comp_mapping *mapping, size_t host_len, size_t device_len);
/* Waits for the context's kernels, so hold no lock that they may depend on. */
void comp_mapping_close(struct comp_mapping *mapping);

/*
 * Whether the range lies within one allocation of device, managed or pinned memory, or within
 * adjoining mappings of one reserved range that all allow the access.
 */
bool comp_mapping_reaches(const struct comp_mapping *mapping, const void *ptr, size_t len,
			  bool writable);

#endif /* COMP_MAPPING_H */
