/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Speaks to node 0 as node 1, byte by byte and with no help from comp's own headers. A packet is
 * written in hexadecimal: "00*7" repeats a byte, ".." is any byte, and "id" is the eight bytes that
 * stood there in the last packet expected. Bytes 4 to 23 of the header are left out: the number,
 * the stream and the feedback.
 */
#ifndef FAULTS_SCRIPT_H
#define FAULTS_SCRIPT_H

#include "world.h"

#define SCRIPT_HEADER 24
#define SCRIPT_HELLO "c7 00 00 00  63 6f 6d 70  01 00  10 00  00*8  02 00 00 02 7f 00 00 01 00*40"

/* Opens node 0. Its packets are kept for expect(), and its completions for next_completion(). */
void script_begin(const char *checksum);
/* The same, but both are dropped. */
void script_begin_deaf(struct settings settings);

/* Fills in the number and the stream, and delivers the packet. */
void say_bytes(uint8_t *packet, size_t len);
void say(const char *text);
/* Ends the packet with its checksum, and then changes the byte at an offset unless that is 0. */
void say_checked(const char *text, size_t damage_at);
/* MARKs are passed over, since when they come is the sender's own affair. */
void expect(const char *text);
void expect_silence(void);

struct fi_cq_err_entry next_completion(void);
void expect_no_completion(void);

#endif /* FAULTS_SCRIPT_H */
