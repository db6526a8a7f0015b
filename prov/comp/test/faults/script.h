/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Speaks to node 0 as node 1, byte by byte and with no help from comp's own headers. Bytes are
 * written in hexadecimal: "00*7" repeats a byte, ".." is any byte, and "id" is the eight bytes that
 * stood there in what was last expected.
 */
#ifndef FAULTS_SCRIPT_H
#define FAULTS_SCRIPT_H

#include "puppet.h"

#define SCRIPT_MAX (20 * KIB)

/*
 * Opens node 0 and the puppet. What comp sends, connection data included, is kept for expect(), and
 * its completions for next_completion().
 */
void script_begin(struct settings settings);
/* Returns the length. bytes has room for SCRIPT_MAX. */
size_t script_compose(const char *text, uint8_t *bytes);

/* The puppet connects with this data. */
void script_connect(const char *text);
/* It will accept requests, or reject them, with this data. */
void script_answer(const char *text, bool rejects);

/* A whole message of the provider below, on the latest link. */
void say_message(const char *text);
/* A packet with no body. The text leaves out the prefix, and the feedback in bytes 8 to 15. */
void say(const char *text);
/* The same, but comp does not run before the next packet is said. */
void say_ahead(const char *text);

/* Connection data, or a whole message. Returns its bytes. */
const uint8_t *expect_message(const char *text);
/* A packet, written as for say(). */
void expect(const char *text);
void expect_silence(void);

struct fi_cq_err_entry next_completion(void);
void expect_no_completion(void);

#endif /* FAULTS_SCRIPT_H */
