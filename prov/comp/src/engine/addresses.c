/* SPDX-License-Identifier: BSD-2-Clause */
/* The addresses that the application has inserted, by index and by name. */
#include "engine/addresses.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SOCKADDR_IB_SIZE 48

/* Kept small, since a job has one for every peer, idle or not. */
struct comp_address {
	struct comp_hash_node node;
	uint32_t index;
	uint32_t len;
	uint8_t bytes[];
};

union ip_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	uint8_t bytes[COMP_NAME_MAX];
};

size_t comp_sockaddr_size(const void *sockaddr)
{
	sa_family_t family;

	memcpy(&family, sockaddr, sizeof(family));
	switch (family) {
	case AF_INET:
		return sizeof(struct sockaddr_in);
	case AF_INET6:
		return sizeof(struct sockaddr_in6);
	case AF_IB:
		return SOCKADDR_IB_SIZE;
	default:
		return 0;
	}
}

bool comp_name_init(struct comp_name *name, const void *sockaddr)
{
	union ip_address ip = { .bytes = { 0 } };
	bool valid;

	name->len = comp_sockaddr_size(sockaddr);
	valid = name->len;
	memcpy(&ip, sockaddr, name->len);
	if (ip.any.sa_family == AF_INET) {
		memset(ip.v4.sin_zero, 0, sizeof(ip.v4.sin_zero));
		valid = ip.v4.sin_port && ip.v4.sin_addr.s_addr;
	} else if (ip.any.sa_family == AF_INET6) {
		ip.v6.sin6_flowinfo = 0;
		valid = ip.v6.sin6_port && !IN6_IS_ADDR_UNSPECIFIED(&ip.v6.sin6_addr);
	}
	memcpy(name->bytes, &ip, sizeof(name->bytes));
	return valid;
}

uint64_t comp_name_key(const struct comp_name *name)
{
	uint64_t key = 0, word;

	for (size_t at = 0; at < sizeof(name->bytes); at += sizeof(word)) {
		memcpy(&word, name->bytes + at, sizeof(word));
		key = comp_hash_mix(key, word);
	}
	return key;
}

const char *comp_name_print(const struct comp_name *name, char *buf, size_t len)
{
	char host[INET6_ADDRSTRLEN];
	union ip_address ip;

	memcpy(&ip, name->bytes, sizeof(name->bytes));
	switch (ip.any.sa_family) {
	case AF_INET:
		inet_ntop(AF_INET, &ip.v4.sin_addr, host, sizeof(host));
		snprintf(buf, len, "fi_sockaddr_in://%s:%u", host, ntohs(ip.v4.sin_port));
		break;
	case AF_INET6:
	case AF_IB: /* its GID lies where an IPv6 address does */
		inet_ntop(AF_INET6, &ip.v6.sin6_addr, host, sizeof(host));
		if (ip.any.sa_family == AF_IB)
			snprintf(buf, len, "fi_sockaddr_ib://[%s]", host);
		else
			snprintf(buf, len, "fi_sockaddr_in6://[%s]:%u", host,
				 ntohs(ip.v6.sin6_port));
		break;
	default:
		snprintf(buf, len, "(no address)");
	}
	return buf;
}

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

fi_addr_t comp_addresses_find(const struct comp_addresses *addresses, const struct comp_name *name)
{
	comp_hash_for_each(node, &addresses->by_name, comp_name_key(name)) {
		const struct comp_address *address = container_of(node, struct comp_address, node);

		if (address->len == name->len && !memcmp(address->bytes, name->bytes, name->len))
			return address->index;
	}
	return FI_ADDR_NOTAVAIL;
}
