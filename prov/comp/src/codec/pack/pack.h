/* SPDX-License-Identifier: BSD-2-Clause */
/* pack above its forms: chunks, blocks and the search for a mode. */
#ifndef COMP_PACK_H
#define COMP_PACK_H

#include <stdalign.h>

#include "codec/pack/form.h"

/* The room that coding a block of len bytes takes, whatever the outcome. */
#define PACK_BLOCK_ROOM(len) ((len) + (len) / 8 + PACK_SLACK)

struct pack_work {
	alignas(64) uint8_t values[PACK_HISTORY + PACK_BLOCK + PACK_SLACK];
	alignas(64) uint8_t planes[PACK_BLOCK + PACK_SLACK];
	/* These stand in for the caller's buffers where those leave no slack. */
	alignas(64) uint8_t coded[PACK_BLOCK_ROOM(PACK_BLOCK)];
	alignas(64) uint8_t plain[PACK_BLOCK + PACK_SLACK];
};

/* Every form in this build, slowest first, ending with NULL. */
extern const struct pack_form *const pack_forms[];

/* The fastest form that this CPU can run. */
const struct pack_form *pack_best_form(void);

/* As encode and decode in struct comp_codec. */
size_t pack_encode(const struct pack_form *form, struct pack_work *work, const void *src,
		   size_t len, void *dst, size_t cap);
int pack_decode(const struct pack_form *form, struct pack_work *work, const void *src, size_t len,
		void *dst, size_t plain_len);

/*
 * Returns the coded length, or len if the block is better stored. dst has PACK_BLOCK_ROOM(len)
 * bytes. mode->noise is taken on trust and left as a guess for a block that follows.
 */
size_t pack_block_encode(const struct pack_form *form, struct pack_work *work,
			 struct pack_mode *mode, const uint8_t *src, size_t len, uint8_t *dst);

/* Decodes a block with len < plain_len. Both buffers need PACK_SLACK bytes after them. */
bool pack_block_decode(const struct pack_form *form, struct pack_work *work, const uint8_t *src,
		       size_t len, uint8_t *dst, size_t plain_len);

/* Each step up takes about twice the time. */
enum pack_effort {
	PACK_QUICK,
	PACK_THOROUGH,
};

/* Picks a mode from a sample of src. Returns the length expected of it: len if none pays. */
size_t pack_search(const struct pack_form *form, const uint8_t *src, size_t len,
		   enum pack_effort effort, struct pack_mode *mode);

#endif /* COMP_PACK_H */
