/* SPDX-License-Identifier: BSD-2-Clause */
/* The test's own end of connections to comp: a plain user of the faulty provider. */
#ifndef FAULTS_PUPPET_H
#define FAULTS_PUPPET_H

#include "world.h"

#define LINKS_MAX 1000
#define LINK_BUFFER (72 * KIB)
/* The transport's part of connection data, and of a packet. */
#define CM_PREFIX 4
#define PACKET_PREFIX (over_verbs ? 32U : 8U)

struct link {
	struct fid_ep *ep;
	uint32_t prefix; /* of comp's connection data */
	bool ended;
	uint8_t buffer[LINK_BUFFER];
};

struct puppet {
	size_t port;
	/* What it answers requests with. If that is NULL, with a hello that grants 4 MiB. */
	const void *answer;
	size_t answer_len;
	bool rejects;
	bool deaf; /* it posts no receives */
	/* These may be NULL. Both get the prefix too. */
	void (*greeted)(struct link *link, const uint8_t *data, size_t len);
	void (*heard)(struct link *link, const uint8_t *message, size_t len);
};

extern struct puppet puppet;
/* In the order in which they were made. */
extern struct link links[LINKS_MAX];
extern size_t link_count;

/* It then runs whenever the world settles, until that closes. */
void puppet_open(struct puppet model);
/* Makes node 0 know the puppet by another address, as a new peer. */
fi_addr_t puppet_alias(size_t host);
/* To node 0. If data is NULL, with the hello of a new peer. */
struct link *puppet_connect(const void *data, size_t len);
/* Both do nothing once the link has ended. A packet is given a prefix that names no body. */
void puppet_send(struct link *link, const void *message, size_t len);
void puppet_send_packet(struct link *link, const void *packet, size_t len);

#endif /* FAULTS_PUPPET_H */
