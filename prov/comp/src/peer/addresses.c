/* SPDX-License-Identifier: BSD-2-Clause */
/* The addresses that the application has inserted, by index and by name. */
#include "peer/addresses.h"

#include <stdlib.h>
#include <string.h>

#include "base/hot.h"

/* Kept small, since a job has one for every peer, idle or not. */
struct comp_address {
	struct comp_hash_node node;
	uint32_t index;
	uint32_t len;
	uint8_t bytes[];
};

int comp_addresses_init(struct comp_addresses *addresses)
{
	memset(addresses, 0, sizeof(*addresses));
	return comp_hash_init(&addresses->by_name);
}

void comp_addresses_destroy(struct comp_addresses *addresses)
{
	for (size_t i = 0; i < addresses->size; i++)
		free(addresses->table[i]);
	free(addresses->table);
	comp_hash_destroy(&addresses->by_name);
}

static int grow(struct comp_addresses *addresses)
{
	size_t size = addresses->size + addresses->size / 2 + 64;
	struct comp_address **table;

	if (size > UINT32_MAX)
		return -FI_ENOSPC;
	table = reallocarray(addresses->table, size, sizeof(*table));
	if (!table)
		return -FI_ENOMEM;
	memset(table + addresses->size, 0, (size - addresses->size) * sizeof(*table));
	addresses->table = table;
	addresses->size = size;
	return 0;
}

int comp_addresses_insert(struct comp_addresses *addresses, const struct comp_name *name,
			  fi_addr_t *index)
{
	size_t at = addresses->lowest_free;
	struct comp_address *address;

	while (at < addresses->size && addresses->table[at])
		at++;
	if (at == addresses->size) {
		int ret = grow(addresses);

		if (ret)
			return ret;
	}
	address = malloc(sizeof(*address) + name->len);
	if (!address)
		return -FI_ENOMEM;
	address->index = at;
	address->len = name->len;
	memcpy(address->bytes, name->bytes, name->len);
	comp_hash_insert(&addresses->by_name, &address->node, comp_name_key(name));
	addresses->table[at] = address;
	addresses->lowest_free = at + 1;
	*index = at;
	return 0;
}

int comp_addresses_remove(struct comp_addresses *addresses, fi_addr_t index)
{
	if (index >= addresses->size || !addresses->table[index])
		return -FI_EINVAL;
	comp_hash_remove(&addresses->by_name, &addresses->table[index]->node);
	free(addresses->table[index]);
	addresses->table[index] = NULL;
	if (index < addresses->lowest_free)
		addresses->lowest_free = index;
	return 0;
}

int comp_addresses_get(const struct comp_addresses *addresses, fi_addr_t index,
		       struct comp_name *name)
{
	if (index >= addresses->size || !addresses->table[index])
		return -FI_EINVAL;
	*name = (struct comp_name){ .len = addresses->table[index]->len };
	memcpy(name->bytes, addresses->table[index]->bytes, name->len);
	return 0;
}

COMP_APART fi_addr_t comp_addresses_find(const struct comp_addresses *addresses,
					 const struct comp_name *name)
{
	comp_hash_for_each(node, &addresses->by_name, comp_name_key(name)) {
		const struct comp_address *address = container_of(node, struct comp_address, node);

		if (address->len == name->len && !memcmp(address->bytes, name->bytes, name->len))
			return address->index;
	}
	return FI_ADDR_NOTAVAIL;
}
