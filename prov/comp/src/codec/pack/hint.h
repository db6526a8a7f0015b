/* SPDX-License-Identifier: BSD-2-Clause */
/* The modes that pack found for earlier messages, and how it tells which suits the next one. */
#ifndef COMP_PACK_HINT_H
#define COMP_PACK_HINT_H

#include "codec/pack/format.h"

#define PACK_HINT_KINDS 4

/* What a search found, and how that has fared since. Lengths are those of one block. */
struct pack_choice {
	struct pack_mode mode;
	bool pays;
	bool drifted;
	uint16_t age; /* blocks since the search */
	uint16_t hold;
	uint16_t zeros;	    /* the most probes that met a zero, since a bitmap was last in use */
	uint16_t expected;  /* what the search promised */
	uint16_t first_len; /* coded length of the block that was searched */
};

/* A kind of data is known by what a sample of it weighs, at each byte position modulo 8. */
struct pack_memory {
	struct pack_choice choice; /* one that does not pay marks a free place */
	uint16_t plain_weights[8]; /* as differences of bytes */
	uint16_t mode_weights[8];
};

/*
 * Only pack looks inside. A hint starts zeroed, owns nothing, and may be copied, zeroed or dropped
 * between calls. One call uses it at a time. It sways the length of a chunk, never its meaning.
 */
struct comp_hint {
	struct pack_memory kinds[PACK_HINT_KINDS]; /* the latest first */
};

struct pack_form;

/*
 * Returns the memory of data like this whole block, now the latest. If there is none, that is a
 * new one whose choice does not pay.
 */
struct pack_memory *pack_hint_recall(const struct pack_form *form, struct comp_hint *hint,
				     const uint8_t *block);

/* Takes the block that was searched for memory->choice as the likeness of its kind. */
void pack_hint_learn(const struct pack_form *form, struct pack_memory *memory,
		     const uint8_t *block);

#endif /* COMP_PACK_HINT_H */
