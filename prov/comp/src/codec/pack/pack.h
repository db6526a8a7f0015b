/* SPDX-License-Identifier: BSD-2-Clause */
/* pack above its forms: chunks, blocks and the search for a mode. */
#ifndef COMP_PACK_H
#define COMP_PACK_H

#include <stdalign.h>

#include "codec/pack/form.h"
#include "codec/pack/hint.h"

/* The room that coding a block of len bytes takes, whatever the outcome. */
#define PACK_BLOCK_ROOM(len) ((len) + (len) / 8 + PACK_SLACK)

/* A thorough search takes twice the sample. */
enum pack_effort {
	PACK_QUICK,
	PACK_THOROUGH,
};
#define PACK_THOROUGH_ROWS 16

/* What a description settles of the mode. All zero leaves everything to the search. */
struct pack_known {
	uint8_t size;
	uint8_t skip;
	uint8_t stride;	  /* only 1 and its multiples are tried */
	uint32_t changes; /* a bit for each block that is unlike the one before */
};

/*
 * A search costs about as much as coding a block, so a mode is kept until the coded length drifts,
 * which is how a change of data shows. Each search that changes nothing lengthens the wait.
 */
struct pack_tracker {
	uintptr_t next; /* where the last chunk ended */
	struct pack_known known;
	enum pack_effort effort;
	struct pack_choice choice;
};

/* Starts zeroed. */
struct pack_work {
	alignas(64) uint8_t values[PACK_HISTORY + PACK_BLOCK + PACK_SLACK];
	alignas(64) uint8_t planes[PACK_BLOCK + PACK_SLACK];
	/* These stand in for the caller's buffers where those leave no slack. */
	alignas(64) uint8_t coded[PACK_BLOCK_ROOM(PACK_BLOCK)];
	alignas(64) uint8_t plain[PACK_BLOCK + PACK_SLACK];
	struct pack_tracker track;
};

/* Every form in this build, slowest first, ending with NULL. */
extern const struct pack_form *const pack_forms[];

/* The fastest form that this CPU can run. */
const struct pack_form *pack_best_form(void);

/* As encode and decode in struct comp_codec. The hint may be NULL. */
size_t pack_encode(const struct pack_form *form, struct pack_work *work, const void *src,
		   size_t len, void *dst, size_t cap);
size_t pack_encode_known(const struct pack_form *form, struct pack_work *work,
			 struct pack_known known, const void *src, size_t len, void *dst,
			 size_t cap);
size_t pack_encode_hinted(const struct pack_form *form, struct pack_work *work,
			  struct pack_known known, struct comp_hint *hint, const void *src,
			  size_t len, void *dst, size_t cap);
int pack_decode(const struct pack_form *form, struct pack_work *work, const void *src, size_t len,
		void *dst, size_t plain_len);

/*
 * Returns the coded length, or len if the block is better stored. dst has PACK_BLOCK_ROOM(len)
 * bytes. mode->noise is taken on trust and left as a guess for a block that follows.
 */
size_t pack_block_encode(const struct pack_form *form, struct pack_work *work,
			 struct pack_mode *mode, const uint8_t *src, size_t len, uint8_t *dst);

/* Whether a coded block decodes in whole steps, and so needs no slack after its plain bytes. */
bool pack_block_is_exact(const uint8_t *src, size_t len, size_t plain_len);

/* Bytes that the block after this one will read and write. Either length may be 0. */
struct pack_next {
	const uint8_t *src;
	const uint8_t *dst;
	size_t src_len;
	size_t dst_len;
};

/* Decodes a block with len < plain_len. Both buffers need PACK_SLACK bytes after them. */
bool pack_block_decode(const struct pack_form *form, struct pack_work *work, const uint8_t *src,
		       size_t len, uint8_t *dst, size_t plain_len, const struct pack_next *next);

/* The parts of a block that the strong codec shares. src and dst are whole blocks. */

/* Also picks the base where the mode takes differences, and fills the history before values. */
size_t pack_gather(const struct pack_form *form, struct pack_mode *mode, const uint8_t *src,
		   size_t elements, uint8_t *bitmap, uint8_t *values);
/* The header is the mode, base, head and tail. */
void pack_put_header(const struct pack_mode *mode, const uint8_t *src, size_t plain_len,
		     uint8_t *dst);
/* Fails unless the header is valid and within len. */
bool pack_get_header(const uint8_t *src, size_t len, size_t plain_len, struct pack_mode *mode,
		     struct pack_layout *at);
/* Copies the head and the tail to their places. */
void pack_get_edges(const struct pack_mode *mode, const uint8_t *src, uint8_t *dst,
		    size_t plain_len);
/* Counts the elements that a bitmap keeps. Fails if it marks any past the last. */
bool pack_count_kept(const uint8_t *bitmap, size_t elements, size_t *count);

/*
 * Picks a mode from a sample of src, and returns the length expected of it: len if none pays.
 * mode may be NULL.
 */
size_t pack_search(const struct pack_form *form, const uint8_t *src, size_t len,
		   enum pack_effort effort, struct pack_known known, struct pack_mode *mode);

/* The bits that the search expects a mode to make of 256 bytes, from PACK_THOROUGH_ROWS rows. */
unsigned int pack_sample_cost(const struct pack_form *form, const struct pack_mode *mode,
			      const struct pack_sample *sample);

#endif /* COMP_PACK_H */
