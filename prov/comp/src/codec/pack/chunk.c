/* SPDX-License-Identifier: BSD-2-Clause */
/* A chunk of pack: the table of blocks, when to search for a mode, and which form runs. */
#include <errno.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/cache_line.h"
#include "codec/pack/pack.h"
#include "codec/state.h"

/* The most blocks that a mode serves with the coded length drifting, and with it steady. */
#define HOLD_MAX 8
#define AGE_MAX 32
#define ZERO_PROBES 16
/* Below this a thorough search costs more time than it saves bytes. */
#define THOROUGH_MIN (48 * 1024)

const struct pack_form *const pack_forms[] = {
	&pack_form_scalar,
#ifdef __x86_64__
	&pack_form_avx2,
	&pack_form_avx512,
#endif
#ifdef __aarch64__
	&pack_form_neon,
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

static bool same_shape(const struct pack_mode *a, const struct pack_mode *b)
{
	return a->size == b->size && a->stride == b->stride && a->skip == b->skip &&
	       a->zeros == b->zeros && !a->order == !b->order;
}

static void tracker_search(struct pack_tracker *track, const struct pack_form *form,
			   const uint8_t *src, size_t len)
{
	struct pack_choice *choice = &track->choice;
	struct pack_mode old = choice->mode;
	bool paid = choice->pays;

	choice->expected = pack_search(form, src, len, track->effort, track->known, &choice->mode);
	choice->pays = choice->expected < len;
	if (!choice->hold || choice->pays != paid || (paid && !same_shape(&old, &choice->mode)))
		choice->hold = 2;
	else if (paid && choice->hold < HOLD_MAX)
		choice->hold *= 4;
	choice->age = 0;
}

static unsigned int blocks_to_wait(const struct pack_choice *choice)
{
	if (choice->drifted)
		return choice->hold;
	return choice->hold < HOLD_MAX ? AGE_MAX / 2 : AGE_MAX;
}

/* Zeros that set in can leave the coded length as it was, so a few words are watched for them. */
static bool zeros_set_in(struct pack_choice *choice, const uint8_t *src, size_t len)
{
	unsigned int zeros = 0;

	if (choice->mode.zeros || len < PACK_BLOCK) {
		choice->zeros = 0;
		return false;
	}
#pragma GCC unroll 16
	for (size_t i = 0; i < ZERO_PROBES; i++)
		zeros += !pack_load(src + i * (PACK_BLOCK / ZERO_PROBES + 8), 4);
	if (zeros < (unsigned int)choice->zeros + ZERO_PROBES / 4)
		return false;
	choice->zeros = zeros;
	return true;
}

static size_t tracker_encode(struct pack_tracker *track, const struct pack_form *form,
			     struct pack_work *work, const uint8_t *src, size_t len, uint8_t *dst)
{
	struct pack_choice *choice = &track->choice;
	size_t coded, margin;

	if (zeros_set_in(choice, src, len) || choice->age >= blocks_to_wait(choice) ||
	    track->known.changes & 1)
		tracker_search(track, form, src, len);
	track->known.changes >>= 1;
	coded = choice->pays ? pack_block_encode(form, work, &choice->mode, src, len, dst) : len;

	if (!choice->age++)
		choice->first_len = coded;
	/* Behind a bitmap the length follows the share of zeros, which is no reason to search. */
	if (choice->mode.zeros)
		margin = choice->first_len / 2 + 64;
	else
		margin = MIN(choice->first_len, PACK_BLOCK - choice->first_len) / 8 + 64;
	choice->drifted = coded == len || coded > choice->first_len + margin ||
			  coded + margin < choice->first_len || coded > 2U * choice->expected;
	/* A change this large is another kind of data, and is not made to wait. */
	if (coded > (size_t)choice->first_len + PACK_BLOCK / 4)
		choice->hold = 1;
	return coded;
}

static enum pack_effort effort_for(size_t len)
{
	return len < THOROUGH_MIN ? PACK_QUICK : PACK_THOROUGH;
}

/*
 * A chunk that starts where the last one ended is more of one message, and keeps its mode. Any
 * other looks in the hint. Returns the place there for the choice of its first block, if it has
 * one.
 */
static struct pack_memory *tracker_start(struct pack_tracker *track, const struct pack_form *form,
					 struct pack_known known, struct comp_hint *hint,
					 const uint8_t *src, size_t len)
{
	struct pack_memory *memory = NULL;

	if (track->next == (uintptr_t)src && track->known.size == known.size &&
	    track->known.skip == known.skip) {
		track->effort = PACK_THOROUGH;
	} else {
		*track = (struct pack_tracker){ .effort = effort_for(len), .choice.drifted = true };
		if (hint && len >= PACK_BLOCK)
			memory = pack_hint_recall(form, hint, src);
	}
	/* Later messages will live with what a search finds now. */
	if (memory)
		track->effort = PACK_THOROUGH;
	if (memory && memory->choice.pays)
		track->choice = memory->choice;
	track->known = known;
	track->next = len % PACK_BLOCK ? 0 : (uintptr_t)src + len;
	return memory;
}

/*
 * The next message will start as this one did, however this one goes on. The whole chunk counts
 * towards the age, so that short messages are searched as often as a long one.
 */
static void remember(struct pack_memory *memory, const struct pack_form *form,
		     const struct pack_choice *choice, const uint8_t *src, size_t len)
{
	memory->choice = *choice;
	memory->choice.age += pack_blocks(len) - 1;
	if (choice->age == 1 && choice->pays)
		pack_hint_learn(form, memory, src);
}

static size_t block_len(size_t plain_len, size_t offset)
{
	return plain_len - offset < PACK_BLOCK ? plain_len - offset : PACK_BLOCK;
}

size_t pack_encode_hinted(const struct pack_form *form, struct pack_work *work,
			  struct pack_known known, struct comp_hint *hint, const void *src,
			  size_t len, void *dst, size_t cap)
{
	/* Stored blocks are copied late, so that a chunk that is refused costs no copy. */
	size_t pos = 2 * (size_t)pack_blocks(len), owed = 0;
	struct pack_memory *memory;
	const uint8_t *in = src;
	uint8_t *out = dst;

	if (!len || len > COMP_CHUNK_MAX || pos > cap)
		return 0;
	memory = tracker_start(&work->track, form, known, hint, in, len);
	for (size_t offset = 0; offset < len; offset += PACK_BLOCK) {
		size_t plain = block_len(len, offset);
		uint8_t *to = cap - pos >= PACK_BLOCK_ROOM(plain) ? out + pos : work->coded;
		uint16_t coded = tracker_encode(&work->track, form, work, in + offset, plain, to);

		if (memory && !offset)
			remember(memory, form, &work->track.choice, in, len);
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

size_t pack_encode_known(const struct pack_form *form, struct pack_work *work,
			 struct pack_known known, const void *src, size_t len, void *dst,
			 size_t cap)
{
	return pack_encode_hinted(form, work, known, NULL, src, len, dst, cap);
}

size_t pack_encode(const struct pack_form *form, struct pack_work *work, const void *src,
		   size_t len, void *dst, size_t cap)
{
	return pack_encode_known(form, work, (struct pack_known){ 0 }, src, len, dst, cap);
}

/* The block at this offset of a chunk, if there is one. Its coded length has yet to be checked. */
static struct pack_next block_at(const uint8_t *in, size_t pos, const uint8_t *out,
				 size_t plain_len, size_t offset)
{
	struct pack_next next = { .src = in, .dst = out };

	if (offset >= plain_len)
		return next;
	next.src += pos;
	next.dst += offset;
	next.src_len = MIN(pack_load(in + offset / PACK_BLOCK * 2, 2), PACK_BLOCK);
	next.dst_len = block_len(plain_len, offset);
	return next;
}

int pack_decode(const struct pack_form *form, struct pack_work *work, const void *src, size_t len,
		void *dst, size_t plain_len)
{
	size_t pos = 2 * (size_t)pack_blocks(plain_len);
	const uint8_t *in = src;
	struct pack_next next;
	uint8_t *out = dst;

	if (plain_len > COMP_CHUNK_MAX || pos > len)
		return -EINVAL;
	/* No block comes before the first to fetch it, and its planes are read out of order. */
	next = block_at(in, pos, out, plain_len, 0);
	for (size_t line = 0; line < next.src_len; line += CACHE_LINE)
		__builtin_prefetch(next.src + line, 0, 2);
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
		if (plain_len - offset - plain < PACK_SLACK &&
		    !pack_block_is_exact(from, coded, plain))
			to = work->plain;
		next = block_at(in, pos, out, plain_len, offset + PACK_BLOCK);
		if (!pack_block_decode(form, work, from, coded, to, plain, &next))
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
	return pack_search(pack_best_form(), src, len, effort_for(len), (struct pack_known){ 0 },
			   NULL);
}

const char *comp_pack_isa(void)
{
	return pack_best_form()->name;
}
