/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The search for the mode that codes a block best. It settles one part of the mode at a time. Each
 * warp tries a candidate by coding a segment's worth of samples.
 */
#ifndef COMP_PACK_SEARCH_CUH
#define COMP_PACK_SEARCH_CUH

#include "codec/cuda/pack_split.cuh"

namespace pack
{

constexpr u32 CANDIDATES_MAX = 16;

struct searcher {
	kept_values kept;
	planes pl[WARPS * PACK_SIZE_MAX / SLOTS]; /* a segment of each plane, for each warp */
	u32 costs[CANDIDATES_MAX];
	u64 bases[CANDIDATES_MAX];
	u32 zeros[WARPS][2];
};

/* The median of 32 values, ordered around the first, since values wrap. */
template <typename T> DEVICE T median(const values &v, const pack_mode &mode)
{
	T value = value_at<T>(v, mode, lane_id() * (v.count - 1) / 31);
	T first = from_lane<u64>(value, 0);
	T key = value - first + ((T)1 << (8 * sizeof(T) - 1));
	u32 running = ALL_LANES, rank = 16;

	/* From the top bit down, keep the side that holds the wanted rank. */
#pragma unroll 1
	for (int bit = 8 * sizeof(T) - 1; bit >= 0 && running & (running - 1); bit--) {
		u32 low = running & __ballot_sync(ALL_LANES, !(key >> bit & 1));
		u32 lows = __popc(low);

		running = rank < lows ? low : running ^ low;
		rank -= rank < lows ? 0 : lows;
	}
	return from_lane<u64>(value, __ffs(running) - 1);
}

enum stage {
	STAGE_SHAPE, /* size and stride */
	STAGE_SKIP,
	STAGE_STRIDE,	 /* in place of those two, once the elements are settled */
	STAGE_PREDICTOR, /* order and fold */
	STAGE_CENTRE,	 /* the base, for order 0 */
	STAGE_DONE,
};

DEVICE u32 candidates(u32 stage, const pack_mode &best, bool settled)
{
	switch (stage) {
	case STAGE_SHAPE:
		return settled ? 0 : 16;
	case STAGE_SKIP:
		return settled ? 0 : best.size - 1;
	case STAGE_STRIDE:
		return settled ? PACK_STRIDE_MAX : 0;
	case STAGE_PREDICTOR:
		return (best.size > 1 ? 2 : 1) * (PACK_ORDER_MAX + 1);
	default:
		return best.order ? 0 : 8;
	}
}

/* Turns the best mode so far into candidate i. */
DEVICE void vary(pack_mode &mode, u32 stage, u32 i)
{
	if (stage == STAGE_SHAPE) {
		/* Sizes 1, 2, 8, 4: a warp that gets a large one also gets a small one. */
		mode.size = 0x4821 >> i / 4 * 4 & 15;
		mode.stride = i % 4 + 1;
		mode.fold = mode.size > 1;
	} else if (stage == STAGE_SKIP) {
		mode.skip = i + 1;
	} else if (stage == STAGE_STRIDE) {
		mode.stride = i + 1;
	} else if (stage == STAGE_PREDICTOR) {
		mode.order = i % (PACK_ORDER_MAX + 1);
		mode.fold = i / (PACK_ORDER_MAX + 1);
	} else {
		/* With 0x80 in the byte below, its noise never carries into the top one. */
		u32 top = 8 * mode.size - 8;
		u64 one = 1ULL << top;

		mode.base = (mode.base & ~(one - (one >> 8))) + one / 2 + (i - 4ULL) * one;
	}
}

/*
 * Returns the length to expect of the values, plus what speaks against the mode. For order 0 it may
 * first choose the base.
 */
DEVICE u32 trial(searcher &sh, const values &v, pack_mode &mode, bool choose_base)
{
	const u32 pitch = max(v.count / PACK_ROWS / 4 * 4, (u32)PACK_ROW);
	const u32 digits = min(v.count, (u32)PACK_SEGMENT);
	const u32 first_slot = warp_id() * PACK_SIZE_MAX % SLOTS;
	planes &pl = sh.pl[warp_id() * PACK_SIZE_MAX / SLOTS];
	u32 len = 0;

	if (digits) {
		with_type(mode.size, [&](auto type) {
			using T = decltype(type);
			u64 columns[sizeof(T)];

			if (choose_base && !mode.order)
				mode.base = median<T>(v, mode);
			split<T, false>(v, mode, 0, pitch, columns);
#pragma unroll
			for (u32 plane = 0; plane < sizeof(T); plane++)
				set_column(pl, first_slot + plane, columns[plane]);
		});
#pragma unroll 1
		for (u32 plane = 0; plane < mode.size; plane++)
			len += classify(column_of(pl, first_slot + plane), digits) >> 8;
		len = len * max(v.count, (u32)PACK_SEGMENT) / PACK_SEGMENT;
	}
	/* A sample is no proof, so what decodes slower must win clearly. */
	return len + mode.order * 8 + mode.fold * 4 + mode.stride * 4 +
	       (mode.skip ? 16 + len / 64 : 0);
}

/* Runs the stages on the plain block, or with best.zeros on the count values in sh.kept. */
DEVICE u32 refine(searcher &sh, const u8 *plain, u32 len, u32 count, bool told, pack_mode &best)
{
	u32 best_cost = ~0u;

#pragma unroll 1
	for (u32 stage = 0; stage < STAGE_DONE; stage++) {
		const u32 n = candidates(stage, best, told || best.zeros);

		if (!n)
			continue;
#pragma unroll 1
		for (u32 i = uniform_warp_id(); i < n; i += WARPS) {
			pack_mode mode = best;

			vary(mode, stage, i);
			values v = mode.zeros ? values{ sh.kept.values.bytes, count }
					      : elements_of(plain, len, mode);
			u32 cost = trial(sh, v, mode, stage == STAGE_PREDICTOR);

			if (lane_id() == 0) {
				sh.costs[i] = cost;
				sh.bases[i] = mode.base;
			}
		}
		__syncthreads();

		u32 least = __reduce_min_sync(
			ALL_LANES, lane_id() < n ? sh.costs[lane_id()] << 8 | lane_id() : ~0u);

		if (least >> 8 < best_cost) {
			best_cost = least >> 8;
			vary(best, stage, least & 0xff);
			best.base = sh.bases[least & 0xff];
		}
		__syncthreads();
	}
	return best_cost;
}

/* Returns the sizes, as a mask, at which dropping zeros may pay. */
DEVICE u32 sizes_with_zeros(searcher &sh, const u8 *plain, u32 len, const pack_mode &mode)
{
	u32 narrow = 0, wide = 0; /* zero elements of 1 and 2 bytes, and of 4 and 8 */

	for (u32 i = threadIdx.x; i < (len - mode.skip) / 8; i += THREADS) {
		const u64 word = load<u64>(plain + mode.skip, 2 * i);
		/* The two halves side by side, as the top two bits of each byte. */
		const u32 zero = 0xc0c0c0c0 ^ (mark_nonzero(word) | mark_nonzero(word >> 32) >> 1);

		narrow += __popc(zero) + (__popc(zero & zero >> 8 & 0x00ff00ff) << 16);
		wide += !(u32)word + !(word >> 32) + (!word << 16);
	}
	narrow = warp_sum(narrow);
	wide = warp_sum(wide);
	if (lane_id() == 0) {
		sh.zeros[warp_id()][0] = narrow;
		sh.zeros[warp_id()][1] = wide;
	}
	__syncthreads();
	narrow = warp_sum(lane_id() < WARPS ? sh.zeros[lane_id()][0] : 0);
	wide = warp_sum(lane_id() < WARPS ? sh.zeros[lane_id()][1] : 0);

	u32 sizes = 0;

#pragma unroll
	for (u32 size = 1; size <= PACK_SIZE_MAX; size *= 2) {
		u32 bytes = size * ((size < 4 ? narrow : wide) >> (size & 10 ? 16 : 0) & 0xffff);
		/* Zeros blur the shape, so sizes that account for most zero bytes count as well. */
		bool likely = size == mode.size || 8 * bytes >= 7 * (narrow & 0xffff);

		if (likely && bytes > len / 32 + len / 8 / size && bytes + 8 < len)
			sizes |= size;
	}
	return sizes;
}

/*
 * Every thread comes to the same mode, and returns the length to expect of it. A size that is not
 * 0 settles the elements, with the skip.
 */
DEVICE u32 search(searcher &sh, const u8 *plain, u32 len, u32 size, u32 skip, pack_mode &best)
{
	const pack_mode start = { 1, 1, 1, 0, 0, false, false, 0 };
	pack_mode mode = start;
	u32 best_cost = ~0u, count = 0, bitmap_len = 0, sizes = 0;

	best = start;
	if (len < 2 * PACK_SIZE_MAX)
		return len;
	if (size) {
		mode.size = size;
		mode.skip = skip;
		mode.fold = size > 1;
	}
#pragma unroll 1
	for (;;) {
		u32 cost = refine(sh, plain, len, count, size, mode) + bitmap_len;

		if (cost < best_cost) {
			best_cost = cost;
			best = mode;
		}
		if (!mode.zeros) {
			sizes = sizes_with_zeros(sh, plain, len, mode);
			skip = mode.skip;
		}
		if (!sizes)
			return best_cost;

		mode = start;
		mode.size = sizes & -sizes;
		mode.skip = skip & (mode.size - 1);
		mode.fold = mode.size > 1;
		mode.zeros = true;
		sizes ^= mode.size;

		values elements = elements_of(plain, len, mode);

		count = drop_zeros(sh.kept, elements, mode.size);
		bitmap_len = elements.count / 8;
	}
}

} // namespace pack

#endif /* COMP_PACK_SEARCH_CUH */
