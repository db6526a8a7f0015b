/* SPDX-License-Identifier: BSD-2-Clause */
/* What comp's peers exchange. docs/wire-format.md explains it. All is little-endian. */
#ifndef COMP_WIRE_H
#define COMP_WIRE_H

#include <stddef.h>
#include <stdint.h>

#include "base/limits.h"

#define COMP_WIRE_MAGIC 0x706d6f63 /* "comp" */
#define COMP_WIRE_VERSION 2

enum comp_feature {
	COMP_FEATURE_SEALED = 1 << 0,  /* each of its packets begins with a struct comp_seal */
	COMP_FEATURE_CROSSED = 1 << 1, /* in a refusal: its own request is to serve */
	COMP_FEATURE_KEYS = 1 << 2,    /* its keys say how RDMA reaches their regions */
	COMP_FEATURE_COUNTS = 1 << 3,  /* it wants a NOTICE of each access by RDMA */
};

/* The data of a connection request, and of its answer. */
struct comp_hello {
	uint32_t magic;
	uint16_t version;
	uint16_t features;
	uint32_t credit;
	/* FI_EP_MSG has the application's data in place of the rest. */
	uint16_t port;
	uint16_t zero;
	uint64_t id; /* random, for each endpoint */
	/* The last connection to end after use: its other end, or 0, and the serial that it had. */
	uint64_t lost_id;
	uint32_t lost_serial;
	uint32_t serial; /* of this connection, among the sender's */
};

#define COMP_HELLO_SHORT offsetof(struct comp_hello, port)

enum comp_packet_type {
	COMP_PKT_STATUS = 1, /* a bare header */
	COMP_PKT_EAGER,
	COMP_PKT_RTS,
	COMP_PKT_CTS,
	COMP_PKT_DATA,
	COMP_PKT_ACK,
	COMP_PKT_WRITE,
	COMP_PKT_READ,
	COMP_PKT_ATOMIC,
	COMP_PKT_EXPORT,
	COMP_PKT_OFFER,
	COMP_PKT_COPIED, /* a struct comp_ack */
	COMP_PKT_NOTICE, /* of an access by RDMA */
	COMP_PKT_LEASE,
	COMP_PKT_ATTEND, /* a bare header */
	COMP_PKT_TYPES,
	COMP_PKT_SEAL = 0xff,
};

enum comp_packet_flag {
	COMP_FLAG_TAGGED = 1 << 0,
	COMP_FLAG_CQ_DATA = 1 << 1,
	COMP_FLAG_ACK = 1 << 2,	     /* acknowledge once buffered or in place */
	COMP_FLAG_MATCH = 1 << 3,    /* with ACK: only once in place */
	COMP_FLAG_FENCE = 1 << 4,    /* finish all earlier decoding first */
	COMP_FLAG_REPLY = 1 << 5,    /* it answers what the packet's receiver began */
	COMP_FLAG_FETCH = 1 << 6,    /* on ATOMIC: return the old values. On NOTICE: a read */
	COMP_FLAG_READABLE = 1 << 7, /* on RTS: the message may be read from addr */
	COMP_FLAG_ASK = 1 << 8,	     /* answer at once, with credit and feedback */
	COMP_FLAG_ANSWER = 1 << 9,
	COMP_FLAG_STARVED = 1 << 10,  /* the sender has too little credit */
	COMP_FLAG_CODED = 1 << 11,    /* the payload is compressed */
	COMP_FLAG_QUIET = 1 << 12,    /* on WRITE, and its ACK: acknowledge only a failure */
	COMP_FLAG_END = 1 << 13,      /* on ATTEND: the target is released */
	COMP_FLAG_EXPORTED = 1 << 15, /* on RTS: addr is in the EXPORT that has this key */
};

struct comp_hdr {
	uint8_t type;
	uint8_t confirms; /* more packets of the receiver's that have arrived whole */
	uint16_t flags;
	uint32_t credit;    /* bytes granted to the packet's receiver */
	uint32_t timestamp; /* 0 for none */
	/* Feedback on the packets in the other direction. */
	uint16_t received; /* in COMP_RECEIVED_UNITs, wrapping */
	uint16_t speed;	   /* in units of 4 MB/s, or 0 if unknown; and a flag */
};

#define COMP_RECEIVED_UNIT 4096
#define COMP_SPEED_SCALE 250
#define COMP_SPEED_MAX 0x3fff
#define COMP_SPEED_TESTED 0x4000

/* What a message costs in credit, beside its bytes. */
#define COMP_MESSAGE_COST 192

/* The checksum of the len bytes after it. What is past them is a chunk with a sum of its own. */
struct comp_seal {
	uint32_t type;
	uint32_t len;
	uint64_t sum;
};

enum comp_chunk_flag {
	COMP_CHUNK_CHECKED = 1 << 0,
	COMP_CHUNK_FAILED = 1 << 1, /* the sender could not make it, and sends no more */
};

/* Ends each header that a chunk follows. The chunk is the rest of the packet, with its body. */
struct comp_chunk_hdr {
	uint32_t plain_len;
	uint8_t codec;
	uint8_t flags;
	uint16_t zero;
	uint64_t sum; /* of the plain bytes */
};

/* Followed by the whole message, raw. */
struct comp_eager {
	struct comp_hdr hdr;
	uint64_t id;
	uint64_t tag;
	uint64_t data;
};

/* Announces a message, and begins the prefix of it that follows with no CTS. */
struct comp_rts {
	struct comp_hdr hdr;
	uint64_t id;
	uint64_t tag;
	uint64_t data;
	uint64_t size;
	uint64_t prefix;
	uint64_t addr;
	uint64_t key;
	struct comp_chunk_hdr chunk;
};

/* Asks for the message up to limit. */
struct comp_cts {
	struct comp_hdr hdr;
	uint64_t id;
	uint64_t limit;
};

struct comp_data {
	struct comp_hdr hdr;
	uint64_t id;
	struct comp_chunk_hdr chunk;
};

/* Ends an operation at its initiator. */
struct comp_ack {
	struct comp_hdr hdr;
	uint64_t id;
	uint64_t error; /* positive FI_E* code */
};

#define COMP_EXPORT_SLOTS 256

/* Puts an allocation of device memory in a slot of the receiver's table. Key 0 empties the slot. */
struct comp_export {
	struct comp_hdr hdr;
	uint32_t slot;
	uint32_t pid;
	uint64_t key;
	uint64_t base;
	uint64_t size;
	uint8_t handle[64]; /* CUDA's */
};

/* In place of the DATA of an operation's next len bytes. A COPIED answers it. */
struct comp_offer {
	struct comp_hdr hdr;
	uint64_t id;
	uint64_t addr;
	uint64_t key; /* of an EXPORT */
	uint64_t len;
};

struct comp_range {
	uint64_t addr;
	uint64_t len;
	uint64_t key;
};

/*
 * WRITE, READ, ATOMIC and NOTICE. After the ranges, a WRITE has a struct comp_chunk_hdr and its
 * chunk, and an ATOMIC its operands.
 */
struct comp_access {
	struct comp_hdr hdr;
	uint64_t id;
	uint64_t data;
	uint8_t range_count;
	uint8_t datatype; /* enum fi_datatype */
	uint8_t op;	  /* enum fi_op */
	uint8_t zero[5];
	struct comp_range ranges[];
};

/* What an initiator may do with a region. */
enum comp_right {
	COMP_RIGHT_READ = 1 << 0,
	COMP_RIGHT_WRITE = 1 << 1,
	COMP_RIGHT_RDMA = 1 << 2,
	COMP_RIGHT_COUNTED = 1 << 3, /* a write by RDMA needs a NOTICE */
};

/* The leases that an initiator may hold from one peer. */
#define COMP_LEASES 32

/* Asks what a key stands for. With REPLY it says so, or with no rights ends the lease. */
struct comp_lease {
	struct comp_hdr hdr;
	uint64_t key;
	uint32_t ticket; /* not 0, and new for each request */
	uint16_t slot;
	uint16_t rights;      /* none if no region has the key */
	uint64_t origin, len; /* the region's bounds */
	/* For RDMA: the region or, in a request, the word in which the ticket ends the lease. */
	uint64_t addr, rdma_key;
};

#endif /* COMP_WIRE_H */
