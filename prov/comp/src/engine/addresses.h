/* SPDX-License-Identifier: BSD-2-Clause */
/* The addresses that the application has inserted, by index and by name. */
#ifndef COMP_ADDRESSES_H
#define COMP_ADDRESSES_H

#include <rdma/fabric.h>
#include <stdbool.h>

#include "engine/hash.h"
#include "engine/wire.h"

/* A socket address with its padding cleared, so that equal addresses have equal bytes. */
struct comp_name {
	size_t len;
	uint8_t bytes[COMP_NAME_MAX];
};

struct comp_addresses {
	struct comp_address **table;
	size_t size;
	size_t lowest_free;
	struct comp_hash by_name;
};

/* The size of a socket address, or 0 if its family is unknown. */
size_t comp_sockaddr_size(const void *sockaddr);

/* Returns false if no endpoint could have this address. */
bool comp_name_init(struct comp_name *name, const void *sockaddr);
uint64_t comp_name_key(const struct comp_name *name);
const char *comp_name_print(const struct comp_name *name, char *buf, size_t len);
#define COMP_NAME_TEXT_MAX 128

int comp_addresses_init(struct comp_addresses *addresses);
void comp_addresses_destroy(struct comp_addresses *addresses);
int comp_addresses_insert(struct comp_addresses *addresses, const struct comp_name *name,
			  fi_addr_t *index);
int comp_addresses_remove(struct comp_addresses *addresses, fi_addr_t index);
int comp_addresses_get(const struct comp_addresses *addresses, fi_addr_t index,
		       struct comp_name *name);
fi_addr_t comp_addresses_find(const struct comp_addresses *addresses, const struct comp_name *name);

#endif /* COMP_ADDRESSES_H */
