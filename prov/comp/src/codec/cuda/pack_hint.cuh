/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The modes that pack's searches found, kept from launch to launch. A block tries those that served
 * data like its own, one in each warp, and searches only if the best does not do as it did before.
 *
 * Blocks read and write the hint with no order among them. Any mix of its words is a valid hint,
 * and it sways the length of a chunk, never its meaning.
 */
#ifndef COMP_PACK_HINT_CUH
#define COMP_PACK_HINT_CUH

#include "codec/cuda/pack_search.cuh"

namespace pack
{

constexpr u32 HINT_MODES = WARPS;
/* One choice in so many searches anyway, as new data may look like old and have a better mode. */
constexpr u32 SEARCH_PERIOD = 32;
constexpr u32 NO_PRICE = 0xffffff;
/* A mode that saves less is neither remembered nor trusted. */
constexpr u32 PRICE_MAX = PACK_BLOCK - PACK_BLOCK / 12;

/* A grade is a bit, one of 32 along a scale. These sets lie around what searches have seen. */
struct memory {
	u64 base;
	u32 word;
	u32 textures[2]; /* none marks a free place */
	u32 prices;
	u32 last_used;
};

struct hint {
	memory modes[HINT_MODES];
	u32 clock; /* counts the choices */
};

static_assert(COMP_GATE_HINT + sizeof(hint) <= COMP_GATE_NOTES, "the hint overlaps the notes");

/* A block's own copy of the hint, and what it has found out. */
struct recollection {
	hint seen;
	u32 texture[2];
	u32 prices[HINT_MODES];
};

DEVICE u32 grade(u32 value, u32 scale)
{
	return 1u << min(value * 32 / scale, 31u);
}

/* The grade and so many of its neighbours. */
DEVICE u32 around(u32 grade, u32 below, u32 above)
{
	return (grade << above << 1) - max(grade >> below, 1u);
}

/*
 * Counts the bits of a sample that change from one record to the next, in the lower and in the
 * upper halves of words. That tells smooth data from random data of the same range, and wide
 * elements from narrow ones. Most records divide the lag.
 */
DEVICE u32 count_changes(const u8 *plain)
{
	constexpr u32 LAG = 24 / 4, PITCH = PACK_BLOCK / 4 / PACK_ROWS;
	const u8 *first = plain + (0 - (u32)(uintptr_t)plain) % 4 + 4 * lane_id();
	u32 counts = 0;

#pragma unroll
	for (u32 row = 0; row < PACK_ROWS; row++) {
		const u32 changes = load<u32, true>(first, row * PITCH) ^
				    load<u32, true>(first, row * PITCH + LAG);

		counts += __popc(changes & 0xffff) + (__popc(changes >> 16) << 16);
	}
	return warp_sum(counts);
}

/* Noise changes half of the bits. */
constexpr u32 NOISE_CHANGES = PACK_SEGMENT * 16 / 2;

/* For the first warp. */
DEVICE void recall(hint *kept, recollection &r, const u8 *plain)
{
	constexpr u32 WORDS = HINT_MODES * sizeof(memory) / sizeof(u64);
	const u32 changes = count_changes(plain);

	static_assert(WORDS <= 32, "a lane for each word");
	if (lane_id() < WORDS)
		reinterpret_cast<u64 *>(r.seen.modes)[lane_id()] =
			reinterpret_cast<volatile u64 *>(kept->modes)[lane_id()];
	if (threadIdx.x == 0) {
		r.seen.clock = atomicAdd(&kept->clock, 1u) + 1;
		r.texture[0] = grade(changes & 0xffff, NOISE_CHANGES);
		r.texture[1] = grade(changes >> 16, NOISE_CHANGES);
	}
}

DEVICE void mode_of(const memory &m, pack_mode &mode)
{
	pack_mode_parse(m.word, &mode);
	mode.base = m.base;
}

/* Modes that agree in this code the same values. */
DEVICE u32 values_key(const pack_mode &mode)
{
	return mode.zeros ? mode.size << 8 | mode.skip : 0;
}

/* Returns the least price of a mode that served this texture, above 8 bits for its place. */
DEVICE u32 audition(recollection &r, searcher &sh, const u8 *plain)
{
	const u32 warp = uniform_warp_id();
	const memory &lanes_memory = r.seen.modes[lane_id() % HINT_MODES];
	const u32 alike = __ballot_sync(
		ALL_LANES, lane_id() < HINT_MODES && lanes_memory.textures[0] & r.texture[0] &&
				   lanes_memory.textures[1] & r.texture[1]);
	pack_mode mode;

	mode_of(lanes_memory, mode);

	const u32 lanes_key = values_key(mode);

#pragma unroll 1
	for (u32 left = alike; left;) {
		const u32 first = __ffs(left) - 1, key = from_lane(lanes_key, first);
		const u32 group = left & __ballot_sync(ALL_LANES, lanes_key == key);
		const bool takes_part = group >> warp & 1;

		left ^= group;
		if (!key && !takes_part)
			continue;
		mode_of(r.seen.modes[takes_part ? warp : first], mode);

		values v = elements_of(plain, PACK_BLOCK, mode);
		const u32 bitmap_len = key ? v.count / 8 : 0;

		if (key)
			v = { sh.kept.values.bytes, drop_zeros(sh.kept, v, mode.size) };
		if (takes_part) {
			const u32 price = trial(sh, v, mode, false) + bitmap_len;

			if (lane_id() == 0)
				r.prices[warp] = price;
		}
	}
	__syncthreads();
	return __reduce_min_sync(ALL_LANES,
				 (alike >> lane_id() & 1 ? r.prices[lane_id()] : NO_PRICE) << 8 |
					 lane_id());
}

/* Adds to what is known of the mode, or else puts it in the place that was used longest ago. */
DEVICE void remember(volatile hint *kept, const recollection &r, const pack_mode &mode, u32 price)
{
	const memory &m = r.seen.modes[lane_id() % HINT_MODES];
	const u32 word = pack_mode_word(&mode);
	const bool same = m.word == word && (mode.order || m.base == mode.base);
	const u32 idle = m.textures[0] ? min(r.seen.clock - m.last_used, 0xfffffeu) : 0xfffffe;
	const u32 rank = same ? 0 : 0xffffff - idle;

	if (lane_id() != __reduce_min_sync(ALL_LANES, rank << 8 | lane_id()) % 256)
		return;

	/* Behind a bitmap both grades follow the share of zeros, which is no reason to search. */
	const u32 reach = mode.zeros ? 3 : 2;
	/* Without differences, a higher price means that the base has gone stale. */
	const u32 rise = mode.order || mode.zeros ? reach : 0;
	volatile memory &place = kept->modes[lane_id()];

	place.base = mode.base;
	place.word = word;
	for (u32 i = 0; i < 2; i++)
		place.textures[i] = (same ? m.textures[i] : 0) | around(r.texture[i], reach, reach);
	place.prices = (same ? m.prices : 0) | around(grade(price, PACK_BLOCK), reach, rise);
	place.last_used = r.seen.clock;
}

/* Every thread comes to the same mode. As on the host, only a whole block uses the hint. */
DEVICE void choose_mode(const comp_launch &launch, const comp_task &task, recollection &r,
			searcher &sh, const u8 *plain, u32 len, pack_mode &mode)
{
	hint *kept = at<hint>(launch.gate + COMP_GATE_HINT);
	const bool hinted = len == PACK_BLOCK;
	u32 price = NO_PRICE, place = 0;

	if (hinted) {
		if (uniform_warp_id() == 0)
			recall(kept, r, plain);
		__syncthreads();

		const u32 least = audition(r, sh, plain);

		price = least >> 8;
		place = least & 0xff;
		if (price < PRICE_MAX && r.seen.clock % SEARCH_PERIOD &&
		    r.seen.modes[place].prices & grade(price, PACK_BLOCK)) {
			mode_of(r.seen.modes[place], mode);
			if (threadIdx.x == 0)
				static_cast<volatile hint *>(kept)->modes[place].last_used =
					r.seen.clock;
			return;
		}
	}

	const u32 found = search(sh, plain, len, task.mode.size, task.mode.skip, mode);

	/* The best of many trials on one sample owes something to luck. */
	if (price <= found + found / 48)
		mode_of(r.seen.modes[place], mode);
	else
		price = found;
	/* Any data may look like noise under the wrong mode, so that is no likeness. */
	if (hinted && price < PRICE_MAX && uniform_warp_id() == 0)
		remember(kept, r, mode, price);
}

} // namespace pack

#endif /* COMP_PACK_HINT_CUH */
