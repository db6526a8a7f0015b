/* SPDX-License-Identifier: BSD-2-Clause */
/* This host's addresses: which interface has one, and whether a peer is across a network. */
#ifndef COMP_STATS_HOST_H
#define COMP_STATS_HOST_H

#include <ifaddrs.h>
#include <stdbool.h>

/* The name of the interface that has the address, or NULL. It lasts as long as interfaces. */
const char *comp_host_interface(const struct ifaddrs *interfaces, const void *sockaddr);

/* Whether bytes from the address own to the address peer stay on this host. */
bool comp_host_keeps(const struct ifaddrs *interfaces, const void *own, const void *peer);

#endif /* COMP_STATS_HOST_H */
