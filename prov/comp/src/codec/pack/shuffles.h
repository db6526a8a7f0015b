/* SPDX-License-Identifier: BSD-2-Clause */
/* The tables of the forms that have no instruction to compress or expand a vector. */
#ifndef COMP_PACK_SHUFFLES_H
#define COMP_PACK_SHUFFLES_H

#include <stdint.h>

/*
 * Shuffles, by a mask of eight lanes, that close up the marked lanes and spread them out again.
 * An unmarked lane spreads from 0xc0, whose top bit gives a zero even once it is doubled.
 */
#define RANK(mask, lane) __builtin_popcount((mask) & ((1 << (lane)) - 1))
#define CLOSE(mask, lane) ((uint64_t)((mask) >> (lane)&1) * (lane) << 8 * RANK(mask, lane))
#define SPREAD(mask, lane) ((uint64_t)((mask) >> (lane)&1 ? RANK(mask, lane) : 0xc0) << 8 * (lane))
#define SHUFFLE(f, m) \
	(f(m, 0) | f(m, 1) | f(m, 2) | f(m, 3) | f(m, 4) | f(m, 5) | f(m, 6) | f(m, 7))
#define TABLE4(f, m) SHUFFLE(f, m), SHUFFLE(f, (m) + 1), SHUFFLE(f, (m) + 2), SHUFFLE(f, (m) + 3)
#define TABLE16(f, m) TABLE4(f, m), TABLE4(f, (m) + 4), TABLE4(f, (m) + 8), TABLE4(f, (m) + 12)
#define TABLE64(f, m) \
	TABLE16(f, m), TABLE16(f, (m) + 16), TABLE16(f, (m) + 32), TABLE16(f, (m) + 48)
#define TABLE(f) TABLE64(f, 0), TABLE64(f, 64), TABLE64(f, 128), TABLE64(f, 192)

/* One entry more, since they are loaded 16 bytes at a time. */
static const uint64_t close_up[257] = { TABLE(CLOSE) };
static const uint64_t spread_out[257] = { TABLE(SPREAD) };

#endif /* COMP_PACK_SHUFFLES_H */
