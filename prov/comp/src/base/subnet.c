/* SPDX-License-Identifier: BSD-2-Clause */
/* IPv4 and IPv6 subnets, and which socket addresses lie in them. */
#include "base/subnet.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool comp_subnet_parse(struct comp_subnet *subnet, const char *text)
{
	size_t len = strcspn(text, "/");
	char address[INET6_ADDRSTRLEN], *end;
	unsigned long bits;

	if (len >= sizeof(address))
		return false;
	snprintf(address, sizeof(address), "%.*s", (int)len, text);
	subnet->family = strchr(address, ':') ? AF_INET6 : AF_INET;
	subnet->bits = subnet->family == AF_INET ? 32 : 128;
	if (inet_pton(subnet->family, address, subnet->bytes) != 1)
		return false;
	if (!text[len])
		return true;
	bits = strtoul(text + len + 1, &end, 10);
	if (!isdigit((unsigned char)text[len + 1]) || *end || bits > subnet->bits)
		return false;
	subnet->bits = (unsigned int)bits;
	return true;
}

/* The subnet of just this address. Bytes are copied, since it need not be aligned. */
static bool subnet_of(struct comp_subnet *subnet, const char *sockaddr)
{
	sa_family_t family;

	if (!sockaddr)
		return false;
	memcpy(&family, sockaddr, sizeof(family));
	*subnet = (struct comp_subnet){ .family = family, .bits = family == AF_INET ? 32 : 128 };
	if (family == AF_INET)
		memcpy(subnet->bytes, sockaddr + offsetof(struct sockaddr_in, sin_addr), 4);
	else if (family == AF_INET6 || family == AF_IB) /* a GID lies where an IPv6 address does */
		memcpy(subnet->bytes, sockaddr + offsetof(struct sockaddr_in6, sin6_addr), 16);
	else
		return false;
	return true;
}

bool comp_subnet_has(const struct comp_subnet *subnet, const void *sockaddr)
{
	unsigned int whole = subnet->bits / 8, rest = subnet->bits % 8;
	struct comp_subnet host;

	return subnet_of(&host, sockaddr) && host.family == subnet->family &&
	       !memcmp(host.bytes, subnet->bytes, whole) &&
	       (!rest || !((host.bytes[whole] ^ subnet->bytes[whole]) >> (8 - rest)));
}

bool comp_is_loopback(const void *sockaddr)
{
	static const struct comp_subnet v4 = { AF_INET, 8, { 127 } };
	static const struct comp_subnet v6 = { AF_INET6, 128, { [15] = 1 } };

	return comp_subnet_has(&v4, sockaddr) || comp_subnet_has(&v6, sockaddr);
}

bool comp_is_link_local(const void *sockaddr)
{
	static const struct comp_subnet v6 = { AF_INET6, 10, { 0xfe, 0x80 } };

	return comp_subnet_has(&v6, sockaddr);
}

bool comp_is_same_host(const void *sockaddr, const void *other)
{
	struct comp_subnet host;

	return subnet_of(&host, sockaddr) && comp_subnet_has(&host, other);
}
