/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's name: an IPv4, IPv6 or InfiniBand socket address. */
#include "base/name.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdio.h>

#include "base/hash.h"

/* In struct sockaddr_ib the port is the low half-word of the big-endian service id. */
#define SOCKADDR_IB_SIZE 48
#define SOCKADDR_IB_PKEY 2
#define SOCKADDR_IB_PORT_SPACE 28
#define SOCKADDR_IB_PORT 30
#define SOCKADDR_IB_SCOPE 47

union address {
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
	union address ip = { .bytes = { 0 } };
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

static size_t port_offset(const struct comp_name *name)
{
	return name->len == SOCKADDR_IB_SIZE ? SOCKADDR_IB_PORT
					     : offsetof(struct sockaddr_in, sin_port);
}

static uint16_t half_word_at(const struct comp_name *name, size_t offset)
{
	return name->bytes[offset] << 8 | name->bytes[offset + 1];
}

uint16_t comp_name_port(const struct comp_name *name)
{
	return half_word_at(name, port_offset(name));
}

void comp_name_set_port(struct comp_name *name, uint16_t port)
{
	memcpy(name->bytes + port_offset(name), &(uint16_t){ htons(port) }, sizeof(port));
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
	union address ip;

	memcpy(&ip, name->bytes, sizeof(name->bytes));
	/* A GID lies where an IPv6 address does. */
	if (ip.any.sa_family == AF_INET)
		inet_ntop(AF_INET, &ip.v4.sin_addr, host, sizeof(host));
	else
		inet_ntop(AF_INET6, &ip.v6.sin6_addr, host, sizeof(host));
	switch (ip.any.sa_family) {
	case AF_INET:
		snprintf(buf, len, "fi_sockaddr_in://%s:%u", host, comp_name_port(name));
		break;
	case AF_INET6:
		snprintf(buf, len, "fi_sockaddr_in6://[%s]:%u", host, comp_name_port(name));
		break;
	case AF_IB:
		snprintf(buf, len, "fi_sockaddr_ib://[%s]:0x%x:0x%x:0x%x:%u", host,
			 half_word_at(name, SOCKADDR_IB_PKEY),
			 half_word_at(name, SOCKADDR_IB_PORT_SPACE), name->bytes[SOCKADDR_IB_SCOPE],
			 comp_name_port(name));
		break;
	default:
		snprintf(buf, len, "(no address)");
	}
	return buf;
}
