/* SPDX-License-Identifier: BSD-2-Clause */
/* What the writer and the reader of captured messages share. See docs/statistics.md. */
#ifndef COMP_CAPTURE_FORMAT_H
#define COMP_CAPTURE_FORMAT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define COMP_CAPTURE_SUFFIX ".capture"
#define COMP_CAPTURE_MAGIC "fi_comp capture\n"
#define COMP_CAPTURE_VERSION 1
/* The most that a file holds, headers included. */
#define COMP_CAPTURE_MAX ((uint64_t)64 << 20)
#define COMP_CAPTURE_LEVELS 64

/* The file holds each piece that was sent whose level is at least this one: one in 2^level. */
struct comp_capture_header {
	char magic[16];
	uint32_t version;
	uint32_t level;
};

/* Up to one chunk of a message. Its bytes follow. */
struct comp_capture_piece {
	uint64_t message; /* how many the process had sent before */
	uint64_t size;	  /* of the whole message */
	uint64_t offset;
	uint32_t len;
	uint32_t level; /* drawn at random, each half as likely as the one below */
};

static inline bool comp_is_capture(const char *name)
{
	const char *suffix = strrchr(name, '.');

	return suffix && !strcmp(suffix, COMP_CAPTURE_SUFFIX);
}

#endif /* COMP_CAPTURE_FORMAT_H */
