/* SPDX-License-Identifier: BSD-2-Clause */
/* A chunk of pack: the table of blocks, when to search for a mode, and which form runs. */
#include <errno.h>
#include <stdatomic.h>

#include "codec/pack/pack.h"
#include "codec/state.h"

/* The most blocks that a mode serves with the coded length drifting, and with it steady. */
#define HOLD_MAX 8
#define AGE_MAX 16
/* Below this a thorough search costs more time than it saves bytes. */
#define THOROUGH_MIN (48 * 1024)

const struct pack_form *const pack_forms[] = {
	&pack_form_scalar,
#ifdef __x86_64__
	&pack_form_avx2,
	&pack_form_avx512,
#endif
	NULL,
};

const struct pack_form *pack_best_form(void)
{
	static const struct pack_form *_Atomic known;
	const struct pack_form *best = atomic_load_explicit(&known, memory_order_relaxed);

	if (best)
		return best;
	best = &pack_form_scalar;
	for (size_t i = 1; pack_forms[i]; i++) {
		if (pack_forms[i]->usable())
			best = pack_forms[i];
	}
	atomic_store_explicit(&known, best, memory_order_relaxed);
	return best;
}

/*
 * A search costs about as much as coding a block, so a mode is kept until the coded length drifts,
 * which is how a change of data shows. Each search that changes nothing lengthens the wait.
 */
struct tracker {
	struct pack_mode mode;
	enum pack_effort effort;
	bool pays;
	bool drifted;
	unsigned int age; /* blocks since the search */
	unsigned int hold;
	size_t expected;  /* what the search promised */
	size_t first_len; /* coded length of the block that was searched */
};

static bool same_shape(const struct pack_mode *a, const struct pack_mode *b)
{
	return a->size == b->size && a->stride == b->stride && a->skip == b->skip &&
	       a->zeros == b->zeros && !a->order == !b->order;
}

static void tracker_search(struct tracker *track, const struct pack_form *form, const uint8_t *src,
			   size_t len)
{
	struct pack_mode old = track->mode;
	bool paid = track->pays;

	track->expected = pack_search(form, src, len, track->effort, &track->mode);
	track->pays = track->expected < len;
	if (!track->hold || track->pays != paid || (paid && !same_shape(&old, &track->mode)))
		track->hold = 2;
	else if (paid && track->hold < HOLD_MAX)
		track->hold *= 4;
	track->age = 0;
}

static size_t tracker_encode(struct tracker *track, const struct pack_form *form,
			     struct pack_work *work, const uint8_t *src, size_t len, uint8_t *dst)
{
	size_t coded, margin;

	if (track->age >= (track->drifted ? track->hold : AGE_MAX))
		tracker_search(track, form, src, len);
	coded = track->pays ? pack_block_encode(form, work, &track->mode, src, len, dst) : len;

	if (!track->age++)
		track->first_len = coded;
	/* Behind a bitmap the length follows the share of zeros, which is no reason to search. */
	margin = track->first_len / (track->mode.zeros ? 2 : 16) + 64;
	track->drifted = coded == len || coded > track->first_len + margin ||
			 coded + margin < track->first_len || coded > 2 * track->expected;
	/* A change this large is another kind of data, and is not made to wait. */
	if (coded > track->first_len + PACK_BLOCK / 4)
		track->hold = 1;
	return coded;
}

static enum pack_effort effort_for(size_t len)
{
	return len < THOROUGH_MIN ? PACK_QUICK : PACK_THOROUGH;
}

static size_t block_len(size_t plain_len, size_t offset)
{
	return plain_len - offset < PACK_BLOCK ? plain_len - offset : PACK_BLOCK;
}

size_t pack_encode(const struct pack_form *form, struct pack_work *work, const void *src,
		   size_t len, void *dst, size_t cap)
{
	struct tracker track = {
		.effort = effort_for(len),
		.drifted = true,
	};
	/* Stored blocks are copied late, so that a chunk that is refused costs no copy. */
	size_t pos = 2 * (size_t)pack_blocks(len), owed = 0;
	const uint8_t *in = src;
	uint8_t *out = dst;

	if (!len || len > COMP_CHUNK_MAX || pos > cap)
		return 0;
	for (size_t offset = 0; offset < len; offset += PACK_BLOCK) {
		size_t plain = block_len(len, offset);
		uint8_t *to = cap - pos >= PACK_BLOCK_ROOM(plain) ? out + pos : work->coded;
		uint16_t coded = tracker_encode(&track, form, work, in + offset, plain, to);

		if (coded > cap - pos)
			return 0;
		memcpy(out + offset / PACK_BLOCK * sizeof(coded), &coded, sizeof(coded));
		if (coded == plain) {
			owed += plain;
		} else {
			if (to == work->coded)
				memcpy(out + pos, to, coded);
			if (owed)
				memcpy(out + pos - owed, in + offset - owed, owed);
			owed = 0;
		}
		pos += coded;
	}
	if (owed)
		memcpy(out + pos - owed, in + len - owed, owed);
	return pos;
}

int pack_decode(const struct pack_form *form, struct pack_work *work, const void *src, size_t len,
		void *dst, size_t plain_len)
{
	size_t pos = 2 * (size_t)pack_blocks(plain_len);
	const uint8_t *in = src;
	uint8_t *out = dst;

	if (plain_len > COMP_CHUNK_MAX || pos > len)
		return -EINVAL;
	for (size_t offset = 0; offset < plain_len; offset += PACK_BLOCK) {
		size_t coded = pack_load(in + offset / PACK_BLOCK * 2, 2);
		size_t plain = block_len(plain_len, offset);
		const uint8_t *from = in + pos;
		uint8_t *to = out + offset;

		if (coded > plain || coded > len - pos)
			return -EINVAL;
		pos += coded;
		if (coded == plain) {
			memcpy(to, from, plain);
			continue;
		}
		if (len - pos < PACK_SLACK)
			from = memcpy(work->coded, from, coded);
		if (plain_len - offset - plain < PACK_SLACK)
			to = work->plain;
		if (!pack_block_decode(form, work, from, coded, to, plain))
			return -EINVAL;
		if (to == work->plain)
			memcpy(out + offset, to, plain);
	}
	return pos == len ? 0 : -EINVAL;
}

static size_t codec_encode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			   size_t cap)
{
	return pack_encode(pack_best_form(), &state->pack, src, len, dst, cap);
}

static int codec_decode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			size_t plain_len)
{
	return pack_decode(pack_best_form(), &state->pack, src, len, dst, plain_len);
}

const struct comp_codec comp_codec_pack = { "pack", COMP_CODEC_PACK, codec_encode, codec_decode };

size_t comp_pack_estimate(const void *src, size_t len)
{
	struct pack_mode mode;

	return pack_search(pack_best_form(), src, len, effort_for(len), &mode);
}

const char *comp_pack_isa(void)
{
	return pack_best_form()->name;
}
