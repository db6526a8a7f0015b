/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's name: an IPv4, IPv6 or InfiniBand socket address. */
#ifndef COMP_NAME_H
#define COMP_NAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COMP_NAME_MAX 48
#define COMP_NAME_TEXT_MAX 128

/* Its padding is cleared, so that equal addresses have equal bytes. */
struct comp_name {
	size_t len;
	uint8_t bytes[COMP_NAME_MAX];
};

/* The size of a socket address, or 0 if its family is unknown. */
size_t comp_sockaddr_size(const void *sockaddr);

/* Returns false if nobody could connect to this address, as with a wildcard. */
bool comp_name_init(struct comp_name *name, const void *sockaddr);
uint16_t comp_name_port(const struct comp_name *name);
void comp_name_set_port(struct comp_name *name, uint16_t port);
uint64_t comp_name_key(const struct comp_name *name);
const char *comp_name_print(const struct comp_name *name, char *buf, size_t len);

static inline bool comp_name_equals(const struct comp_name *a, const struct comp_name *b)
{
	return !memcmp(a, b, sizeof(*a));
}

#endif /* COMP_NAME_H */
