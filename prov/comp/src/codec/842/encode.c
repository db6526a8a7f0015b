/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The 842 encoder. Each part of a word is looked for at the one ring slot that its hash last had.
 * Which parts are found is close to random in numeric data, so the choice is made without branches.
 */
#include <stdbool.h>

#include "codec/842/842.h"
#include "codec/state.h"

#define HASH_BITS 12
/* An item, and the eight bytes that a store covers. */
#define ITEM_ROOM 18

struct writer {
	uint8_t *at;
	uint64_t bits;
	uint32_t count; /* of the bits at the bottom that belong to *at */
};

/* A slot of 0 is valid as soon as the rings hold one word. */
struct finder {
	struct rings rings;
	uint8_t pairs[1 << HASH_BITS];
	uint16_t halves[1 << HASH_BITS];
	uint8_t words[1 << HASH_BITS];
};

struct half {
	uint32_t kind;
	uint32_t operands;
};

/* Takes 1 to 56 bits, and leaves zeros after them. */
static inline void put(struct writer *out, uint64_t value, uint32_t count)
{
	uint64_t word;

	out->bits = out->bits << count | value;
	out->count += count;
	word = htobe64(out->bits << (64 - out->count));
	memcpy(out->at, &word, sizeof(word));
	out->at += out->count / 8;
	out->count %= 8;
}

static inline uint32_t hash(uint64_t value)
{
	return value * 0x9e3779b97f4a7c15ULL >> (64 - HASH_BITS);
}

static inline uint32_t choose(bool condition, uint32_t yes, uint32_t no)
{
	return no ^ ((yes ^ no) & -(uint32_t)condition);
}

static inline struct half find_half(const struct finder *finder, uint32_t bytes)
{
	uint32_t first = bytes & 0xffff, second = bytes >> 16, literals = be32toh(bytes);
	uint32_t first_slot = finder->pairs[hash(first)], second_slot = finder->pairs[hash(second)];
	uint32_t slot = finder->halves[hash(bytes)];
	bool has_first = finder->rings.pairs[first_slot] == first;
	bool has_second = finder->rings.pairs[second_slot] == second;
	bool has_whole = finder->rings.halves[slot] == bytes;
	uint32_t pairs = choose(has_first, first_slot, literals >> 16) << (16 - 8 * has_second) |
			 choose(has_second, second_slot, literals & 0xffff);

	return (struct half){
		choose(has_whole, HALF_WHOLE_REF,
		       has_first * HALF_FIRST_REF | has_second * HALF_SECOND_REF),
		choose(has_whole, slot, pairs),
	};
}

static inline void remember(struct finder *finder, size_t number, uint64_t word)
{
	rings_put(&finder->rings, number, word);
#pragma GCC unroll 4
	for (size_t i = 0; i < 4; i++)
		finder->pairs[hash(word >> 16 * i & 0xffff)] = 4 * number + i;
	finder->halves[hash((uint32_t)word)] = 2 * number % (RING_LONG / 4);
	finder->halves[hash(word >> 32)] = 2 * number % (RING_LONG / 4) + 1;
	finder->words[hash(word)] = number;
}

static inline void put_halves(struct writer *out, struct half first, struct half second)
{
	uint64_t opcode = HALF_KINDS * first.kind + second.kind;

	put(out, opcode << half_bits(first.kind) | first.operands, OP_BITS + half_bits(first.kind));
	put(out, second.operands, half_bits(second.kind));
}

static inline void put_word(struct writer *out, const struct finder *finder, uint64_t word)
{
	uint32_t slot = finder->words[hash(word)];

	if (!word)
		put(out, OP_ZEROS, OP_BITS);
	else if (finder->rings.words[slot] == word)
		put(out, OP_WORD_REF << OP_REF_BITS | slot, OP_BITS + OP_REF_BITS);
	else
		put_halves(out, find_half(finder, word), find_half(finder, word >> 32));
}

/* How many of the words at src one item should give as repeats of the word before. */
static inline size_t repeats_at(const uint8_t *src, size_t words)
{
	uint64_t word = load_word(src - 8);
	size_t count = 0;

	while (count < words && count < 1 << OP_REPEAT_BITS && load_word(src + 8 * count) == word)
		count++;
	return word || count * OP_BITS > OP_BITS + OP_REPEAT_BITS ? count : 0;
}

static inline bool put_words(struct writer *out, const uint8_t *end, const uint8_t *src,
			     size_t words)
{
	struct finder finder = { 0 };
	uint64_t word = load_word(src);

	put_halves(out, (struct half){ HALF_LITERALS, be32toh(word) },
		   (struct half){ HALF_LITERALS, be32toh(word >> 32) });
	remember(&finder, 0, word);
	for (size_t number = 1; number < words;) {
		size_t repeats = repeats_at(src + 8 * number, words - number);

		if (end - out->at < ITEM_ROOM)
			return false;
		word = load_word(src + 8 * number);
		if (repeats) {
			put(out, OP_REPEAT << OP_REPEAT_BITS | (repeats - 1),
			    OP_BITS + OP_REPEAT_BITS);
			while (--repeats)
				rings_put(&finder.rings, number++, word);
		} else {
			put_word(out, &finder, word);
		}
		remember(&finder, number++, word);
	}
	return true;
}

size_t comp_842_encode_chunk(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			     size_t cap)
{
	const uint8_t *plain = codec_snapshot(state, src, len), *start = dst, *end = start + cap;
	struct writer out = { .at = dst };
	size_t tail = len % 8;

	if (!plain || !len || cap < ITEM_ROOM ||
	    (len >= 8 && !put_words(&out, end, plain, len / 8)) || end - out.at < 2 * ITEM_ROOM)
		return 0;
	if (tail)
		put(&out, OP_TAIL << OP_TAIL_BITS | tail, OP_BITS + OP_TAIL_BITS);
	for (size_t at = len - tail; at < len; at++)
		put(&out, plain[at], 8);
	put(&out, (uint64_t)OP_END << OP_CRC_BITS | comp_842_crc(plain, len),
	    OP_BITS + OP_CRC_BITS);
	memset(out.at + 1, 0, 7);
	return padded_842(8 * (out.at - start) + out.count);
}
