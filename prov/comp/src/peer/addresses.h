/* SPDX-License-Identifier: BSD-2-Clause */
/* The addresses that the application has inserted, by index and by name. */
#ifndef COMP_ADDRESSES_H
#define COMP_ADDRESSES_H

#include <rdma/fabric.h>
#include <stdbool.h>

#include "base/hash.h"
#include "base/name.h"

struct comp_addresses {
	struct comp_address **table;
	size_t size;
	size_t lowest_free;
	struct comp_hash by_name;
};

int comp_addresses_init(struct comp_addresses *addresses);
void comp_addresses_destroy(struct comp_addresses *addresses);
int comp_addresses_insert(struct comp_addresses *addresses, const struct comp_name *name,
			  fi_addr_t *index);
int comp_addresses_remove(struct comp_addresses *addresses, fi_addr_t index);
int comp_addresses_get(const struct comp_addresses *addresses, fi_addr_t index,
		       struct comp_name *name);
fi_addr_t comp_addresses_find(const struct comp_addresses *addresses, const struct comp_name *name);

#endif /* COMP_ADDRESSES_H */
