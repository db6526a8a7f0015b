/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells kinds of data apart by two trials, where a search takes more than twenty. */
#include "codec/pack/hint.h"

#include <stdlib.h>

#include "codec/pack/pack.h"

/* An odd number of words, as in the search, that spreads the rows over a block. */
#define SAMPLE_STEP (8 * (((PACK_BLOCK - PACK_HISTORY) / 8 / PACK_THOROUGH_ROWS - 1) | 1))
/* Samples of one kind differ by less than half a bit for each byte. */
#define LIKENESS (PACK_THOROUGH_ROWS * PACK_ROW / 2)

/*
 * A mode without differences weighs smooth data and random data of the same range alike, and this
 * does not. Most records divide its stride.
 */
static const struct pack_mode plain_mode = { .size = 1, .order = 1, .stride = 24 };

static void weigh(const struct pack_form *form, const struct pack_mode *mode, const uint8_t *block,
		  uint16_t weights[8])
{
	struct pack_sample sample = { block + PACK_HISTORY + mode->skip, SAMPLE_STEP,
				      PACK_THOROUGH_ROWS };

	form->weigh(mode, &sample, weights);
}

static bool alike(const uint16_t a[8], const uint16_t b[8])
{
	unsigned int distance = 0;

	for (size_t i = 0; i < 8; i++)
		distance += abs(a[i] - b[i]);
	return distance < LIKENESS;
}

static bool suits(const struct pack_form *form, const struct pack_memory *memory,
		  const uint8_t *block, const uint16_t plain_weights[8])
{
	uint16_t weights[8];

	if (!memory->choice.pays || !alike(memory->plain_weights, plain_weights))
		return false;
	weigh(form, &memory->choice.mode, block, weights);
	return alike(memory->mode_weights, weights);
}

static struct pack_memory *move_to_front(struct comp_hint *hint, size_t place)
{
	struct pack_memory moved = hint->kinds[place];

	for (; place; place--)
		hint->kinds[place] = hint->kinds[place - 1];
	hint->kinds[0] = moved;
	return hint->kinds;
}

struct pack_memory *pack_hint_recall(const struct pack_form *form, struct comp_hint *hint,
				     const uint8_t *block)
{
	size_t spare = PACK_HINT_KINDS - 1;
	uint16_t weights[8];

	weigh(form, &plain_mode, block, weights);
	for (size_t i = 0; i < PACK_HINT_KINDS; i++) {
		if (suits(form, &hint->kinds[i], block, weights))
			return move_to_front(hint, i);
		if (!hint->kinds[i].choice.pays)
			spare = i;
	}
	hint->kinds[spare].choice.pays = false;
	return move_to_front(hint, spare);
}

void pack_hint_learn(const struct pack_form *form, struct pack_memory *memory, const uint8_t *block)
{
	weigh(form, &plain_mode, block, memory->plain_weights);
	weigh(form, &memory->choice.mode, block, memory->mode_weights);
}
