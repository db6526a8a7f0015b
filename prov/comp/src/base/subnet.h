/* SPDX-License-Identifier: BSD-2-Clause */
/* IPv4 and IPv6 subnets, and which socket addresses lie in them. */
#ifndef COMP_SUBNET_H
#define COMP_SUBNET_H

#include <stdbool.h>
#include <stdint.h>

struct comp_subnet {
	int family;
	unsigned int bits;
	uint8_t bytes[16];
};

/* From CIDR notation. An address with no prefix length stands for itself. */
bool comp_subnet_parse(struct comp_subnet *subnet, const char *text);

/* In these a socket address may be NULL, or of another family, and is then in no subnet. */
bool comp_subnet_has(const struct comp_subnet *subnet, const void *sockaddr);
bool comp_is_loopback(const void *sockaddr);
bool comp_is_link_local(const void *sockaddr);
/* Whether the two differ in their ports at most. An InfiniBand address counts too. */
bool comp_is_same_host(const void *sockaddr, const void *other);

#endif /* COMP_SUBNET_H */
