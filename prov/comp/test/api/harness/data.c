/* SPDX-License-Identifier: BSD-2-Clause */
/* Guarded buffers, and data in which a misplaced or stale byte shows. */
#include "internal.h"

#include <inttypes.h>
#include <stdatomic.h>

#define GUARD_BYTE 0xa5
#define GUARD_LEN 64
/* Longer than the largest chunk, and not a multiple of any. */
#define MIXED_STRETCH_WORDS 75000

struct buffer {
	struct buffer *next;
	size_t len;
	uint8_t bytes[];
};

static struct buffer *_Atomic buffers;

void wipe(void *buf, size_t len)
{
	memset(buf, GUARD_BYTE, len);
}

bool untouched(const void *buf, size_t len)
{
	const uint8_t *bytes = buf;

	return !len || (bytes[0] == GUARD_BYTE && !memcmp(bytes, bytes + 1, len - 1));
}

uint8_t *buf_new(size_t len)
{
	struct buffer *buffer = malloc(sizeof(*buffer) + len + 2 * GUARD_LEN);

	CHECK(buffer);
	buffer->len = len;
	wipe(buffer->bytes, len + 2 * GUARD_LEN);
	buffer->next = atomic_exchange(&buffers, buffer);
	return buffer->bytes + GUARD_LEN;
}

uint8_t *data_new(size_t len, uint32_t seed)
{
	uint8_t *buf = buf_new(len);

	fill(buf, len, seed, 0);
	return buf;
}

void buffers_finish(void)
{
	for (struct buffer *buffer = atomic_exchange(&buffers, NULL), *next; buffer;
	     buffer = next) {
		if (!untouched(buffer->bytes, GUARD_LEN) ||
		    !untouched(buffer->bytes + GUARD_LEN + buffer->len, GUARD_LEN))
			die("bytes outside a buffer of %zu were overwritten", buffer->len);
		next = buffer->next;
		free(buffer);
	}
}

static uint64_t scramble(uint64_t value)
{
	value = (value + 1) * 0x9e3779b97f4a7c15;
	value = (value ^ value >> 32) * 0xd6e8feb86659fd93;
	return value ^ value >> 32;
}

/* A slow ramp suits the numeric codec, and its repeats suit the dictionary ones. */
static inline uint64_t word_at(uint32_t seed, uint64_t index)
{
	if (seed & NOISE || (seed & MIXED && index / MIXED_STRETCH_WORDS % 2))
		return scramble(scramble(seed) + index);
	return scramble(seed) + index / 8;
}

void fill(void *buf, size_t len, uint32_t seed, uint64_t offset)
{
	uint8_t *bytes = buf;

	while (len) {
		uint64_t word = word_at(seed, offset / 8);
		size_t step = 1;

		if (offset % 8 || len < 8) {
			*bytes = word >> offset % 8 * 8;
		} else {
			step = sizeof(word);
			memcpy(bytes, &word, sizeof(word));
		}
		bytes += step;
		offset += step;
		len -= step;
	}
}

void verify(const void *buf, size_t len, uint32_t seed, uint64_t offset)
{
	const uint8_t *bytes = buf;
	uint8_t want[4096];

	for (size_t done = 0; done < len; done += sizeof(want)) {
		size_t step = len - done < sizeof(want) ? len - done : sizeof(want);

		fill(want, step, seed, offset + done);
		if (!memcmp(bytes + done, want, step))
			continue;
		for (size_t i = 0; i < step; i++) {
			if (bytes[done + i] != want[i])
				die("byte %zu of %zu is %#x, not %#x (seed %#x, offset %" PRIu64
				    ")",
				    done + i, len, bytes[done + i], want[i], seed, offset);
		}
	}
}

struct pieces pieces_new(size_t len, int layout)
{
	size_t one = len ? 1 : 0, half = (len - one) / 2;
	const size_t lengths[LAYOUTS][4] = {
		{ len },
		{ len - one, one },
		{ 0, len / 3, len - len / 3 },
		{ one, half, 0, len - one - half },
	};
	struct pieces pieces = { .count = layout + 1 };

	for (size_t i = 0; i < pieces.count; i++) {
		size_t piece = lengths[layout][i];

		pieces.iov[i] = (struct iovec){ piece ? buf_new(piece) : NULL, piece };
	}
	return pieces;
}

void pieces_fill(const struct pieces *pieces, uint32_t seed)
{
	size_t offset = 0;

	for (size_t i = 0; i < pieces->count; offset += pieces->iov[i++].iov_len)
		fill(pieces->iov[i].iov_base, pieces->iov[i].iov_len, seed, offset);
}

void pieces_verify(const struct pieces *pieces, size_t len, uint32_t seed)
{
	size_t offset = 0;

	for (size_t i = 0; i < pieces->count; i++) {
		const uint8_t *bytes = pieces->iov[i].iov_base;
		size_t room = pieces->iov[i].iov_len;
		size_t used = len - offset < room ? len - offset : room;

		verify(bytes, used, seed, offset);
		CHECK(used == room || untouched(bytes + used, room - used));
		offset += used;
	}
	CHECK_EQ(offset, len);
}
