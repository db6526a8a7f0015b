/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The parts of golden packets of wire version 2, and the steps that their tests share. If a packet
 * has to change, so does COMP_WIRE_VERSION. A header reads: type, confirms, flags (2), credit (4).
 */
#ifndef FAULTS_GOLDEN_H
#define FAULTS_GOLDEN_H

#include "script.h"

#define PEER 1
#define TAG 0x0102030405060708
#define KEY 9

#define VERSION "63 6f 6d 70  02 00  "
/* No connection has been lost, and this one has the serial 1. */
#define FIRST "00*12  01 00 00 00"
#define PLENTY "00 00 40 00  "
/* The features, the credit and the id. It takes packets of 16 KiB + 256 over tcp. */
#define HELLO_OF(features, credit, id) \
	"00 41 00 00  " VERSION features "  " credit "02 00 00 00  " id
#define HELLO HELLO_OF("00 00", PLENTY, "77*8  " FIRST)
#define COMPS_HELLO(features, lost) VERSION features "  " PLENTY "01 00 00 00  ..*8  " lost
#define REFUSAL(features) VERSION features "  00*4  01 00 00 00  ..*8  00*16"

#define TAG_BYTES "08 07 06 05 04 03 02 01  "
#define EAGER "02 00 01 00 00*4  00*8  " TAG_BYTES "00*8  "
/* The id, the tag, no CQ data, the size, the prefix, and no address or key. */
#define RTS(id, size, prefix) id "  " TAG_BYTES "00*8  " size "  " prefix "  00*16  "
/* The id, no CQ data and one range. */
#define ACCESS(id, datatype, op) id "  00*8  01 " datatype " " op " 00*5  "
#define RANGE(addr, len) addr " 00*7  " len " 00*7  09 00*7  "
/* The key, the ticket 1 and the slot 0. */
#define LEASE(rights) "09 00*7  01 00 00 00  00 00  " rights " 00  "
#define RAW(len) len " 00 00 00  00*12  "
/* 32 times 'a', as an LZ4 block. */
#define LZ4_BLOCK "1f 61 01 00 07 50 61*5"

/* The buffer of node 0's operations, and their context. */
extern char buf[40000];

void open_with(const char *checksum, const char *max_memory);
/* Also connects to node 0 with this hello, or with HELLO. */
void begin_with(const char *hello);
void begin(void);

void receive_buf(size_t len);
/* Fills it with 'a' first. */
void send_buf(size_t len);
struct fid_mr *register_buf(size_t len);

void expect_done(int error);
/* The error entry that belongs to no operation. */
void expect_alarm(int error);

#endif /* FAULTS_GOLDEN_H */
