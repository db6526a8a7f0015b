/* SPDX-License-Identifier: BSD-2-Clause */
/* The packets that comp exchanges. docs/wire-format.md explains them. All is little-endian. */
#ifndef COMP_WIRE_H
#define COMP_WIRE_H

#include <stdint.h>

#include "codec/codec.h"

#define COMP_WIRE_VERSION 1
/* The first byte of every packet, in this and in any later version. */
#define COMP_WIRE_MARK 0xc7
#define COMP_WIRE_MAGIC 0x706d6f63 /* "comp" */

#define COMP_NAME_MAX 48
#define COMP_IOV_MAX 4
/* Payloads up to this size need neither credit nor a codec. */
#define COMP_EAGER_MAX 4096
#define COMP_HEADER_MAX 192
/* XXH3, 64 bits. The longest header leaves room for two. */
#define COMP_CHECKSUM_SIZE 8
#define COMP_PACKET_MAX (COMP_HEADER_MAX + COMP_CHUNK_MAX)

/* Credit lets a sender complete a one-packet message without hearing from the receiver. */
#define COMP_CREDIT_UNIT 4096
#define COMP_CREDIT_FIRST 32

enum comp_packet_type {
	COMP_PKT_HELLO,
	COMP_PKT_EAGER,
	COMP_PKT_START,
	COMP_PKT_GRANT,
	COMP_PKT_DATA,
	COMP_PKT_OFFER,
	COMP_PKT_ACK,
	COMP_PKT_WRITE,
	COMP_PKT_READ,
	COMP_PKT_ATOMIC,
	COMP_PKT_PING,
	COMP_PKT_BYE,
	COMP_PKT_MARK,
	COMP_PKT_TYPES,
	/* A bare header outside any stream: the sender is on this node, and has called. */
	COMP_PKT_SUMMONS = 0x7f,
};

enum comp_packet_flag {
	COMP_FLAG_TAGGED = 1 << 0,
	COMP_FLAG_CQ_DATA = 1 << 1,
	COMP_FLAG_ACK = 1 << 2,	   /* acknowledge once buffered or in place */
	COMP_FLAG_MATCH = 1 << 3,  /* with ACK: only once in place */
	COMP_FLAG_CREDIT = 1 << 4, /* paid for with credit, so it must be buffered */
	COMP_FLAG_FENCE = 1 << 5,  /* finish all earlier decoding first */
	COMP_FLAG_REPLY = 1 << 6,  /* the id is one that the packet's receiver chose */
	COMP_FLAG_FETCH = 1 << 7,  /* on ATOMIC: return the old values */
	COMP_FLAG_REPORT = 1 << 7, /* on DATA: answer with a MARK, for its feedback */
};

struct comp_hdr {
	uint8_t mark;
	uint8_t type : 7;
	uint8_t checked : 1; /* a checksum of all the rest ends the packet */
	uint8_t flags;
	uint8_t credit; /* units returned to the packet's receiver */
	uint32_t seq;
	uint64_t stream; /* random; names the sender's side of this pair of endpoints */
	uint32_t timestamp;
	/* Feedback on the stream in the other direction. */
	uint16_t received; /* in COMP_RECEIVED_UNITs, wrapping */
	uint16_t speed;	   /* in units of 4 MB/s, or 0 if unknown; and two flags */
};

#define COMP_TIMESTAMP_CODED 1U /* the lowest bit says that the payload is compressed */
#define COMP_RECEIVED_UNIT 4096
#define COMP_SPEED_SCALE 250
#define COMP_SPEED_MAX 0x3fff
#define COMP_SPEED_TESTED 0x4000
#define COMP_SPEED_BEHIND 0x8000

/* Ends each header that payload follows. The payload is the rest of the packet. */
struct comp_chunk {
	uint32_t plain_len;
	uint8_t codec;
	uint8_t checked; /* a checksum of the plain bytes ends the payload */
	uint8_t zero[2];
};

/* HELLO and PING */
struct comp_hello {
	struct comp_hdr hdr;
	uint32_t magic;
	uint16_t version;
	uint16_t name_len;
	uint64_t dropped; /* the stream to us that we gave up on, or 0 */
	uint8_t name[COMP_NAME_MAX];
};

/* Followed by the whole message, raw. */
struct comp_eager {
	struct comp_hdr hdr;
	uint64_t tag;
	uint64_t data;
};

struct comp_start {
	struct comp_hdr hdr;
	uint64_t id;
	uint64_t tag;
	uint64_t data;
	uint64_t size;
	uint64_t direct_len; /* raw bytes on offer right after the chunk */
	struct comp_chunk chunk;
};

/* Asks for bytes [offset, limit), the first direct_len of them as one lower tagged message. */
struct comp_grant {
	struct comp_hdr hdr;
	uint64_t id;
	uint64_t offset;
	uint64_t limit;
	uint64_t direct_len;
	uint64_t direct_tag;
};

struct comp_data {
	struct comp_hdr hdr;
	uint64_t id;
	struct comp_chunk chunk;
};

struct comp_offer {
	struct comp_hdr hdr;
	uint64_t id;
	uint64_t direct_len;
};

/* Ends an operation. With an error it may come from either side at any time. */
struct comp_ack {
	struct comp_hdr hdr;
	uint64_t id;
	uint32_t error; /* positive FI_E* code */
	uint32_t zero;
};

/* A MARK that lends a ring to one stream, or says how much of the ring is free again. */
struct comp_terms {
	struct comp_hdr hdr;
	uint64_t stream;
	uint64_t addr;
	uint64_t key;
	uint64_t limit; /* on the units written since the loan began */
};

struct comp_range {
	uint64_t addr;
	uint64_t len;
	uint64_t key;
};

/* No operation has this id. A READ with it asks whether the later codecs are understood. */
#define COMP_QUESTION_ID 0

/* WRITE, READ and ATOMIC. Followed by range_count ranges, a struct comp_chunk and payload. */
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

#endif /* COMP_WIRE_H */
