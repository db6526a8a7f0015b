/* SPDX-License-Identifier: BSD-2-Clause */
/* This host's addresses: which interface has one, and whether a peer is across a network. */
#include "stats/host.h"

#include <stddef.h>

#include "base/subnet.h"

const char *comp_host_interface(const struct ifaddrs *interfaces, const void *sockaddr)
{
	for (; interfaces; interfaces = interfaces->ifa_next) {
		if (comp_is_same_host(sockaddr, interfaces->ifa_addr))
			return interfaces->ifa_name;
	}
	return NULL;
}

bool comp_host_keeps(const struct ifaddrs *interfaces, const void *own, const void *peer)
{
	return comp_is_loopback(own) || comp_is_loopback(peer) || comp_is_same_host(own, peer) ||
	       comp_host_interface(interfaces, peer);
}
