/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Encodes one block of pack and writes it straight to its place in the chunk. A block knows its
 * length before it packs any bits, and posts it then, so those after it seldom wait.
 */
#ifndef COMP_PACK_ENCODE_CUH
#define COMP_PACK_ENCODE_CUH

#include "codec/cuda/pack_hint.cuh"

namespace pack
{

/* The first of so many blocks chooses the mode for all. */
constexpr u32 MODE_BLOCKS = 4;
/* The notes of a task: the length of each block, then a mode word and a base for each search. */
constexpr u32 MODE_NOTES = 3;
constexpr u32 NOTES = COMP_PACK_PIECES + COMP_PACK_PIECES / MODE_BLOCKS * MODE_NOTES;

static_assert(NOTES <= COMP_NOTES, "the gate has too few notes");

/* Where a segment goes in the coded block. */
struct alignas(8) slot_plan {
	u32 body_and_escapes; /* 16 bits each */
	u32 verdict;	      /* from classify() */
};

struct encoder {
	buffer plain;
	/* Lends its first planes to the block, and its kept values' room to the coded bytes. */
	searcher search;
	recollection recalled;
	slot_plan slots[SLOTS];
	u32 notes[MODE_NOTES];
	u32 start, coded_len; /* in the chunk */
};

/* The blocks that start in the first lead_in bytes are unlike the rest, and serve no others. */
DEVICE bool must_search(u32 index, u32 lead_in)
{
	return index % MODE_BLOCKS == 0 || (index - index % MODE_BLOCKS) * PACK_BLOCK < lead_in;
}

/* Passes on the mode that a block has found, or fetches one for a block that did not search. */
DEVICE void share_mode(const comp_launch &launch, const piece &p, encoder &sh, u32 index,
		       bool searched, pack_mode &mode)
{
	const u32 note = COMP_PACK_PIECES + index / MODE_BLOCKS * MODE_NOTES + threadIdx.x;

	if (searched) {
		if (index % MODE_BLOCKS == 0 && threadIdx.x < MODE_NOTES)
			note_post(launch, p, note,
				  threadIdx.x < 2 ? mode.base >> 32 * threadIdx.x
						  : pack_mode_word(&mode));
		return;
	}
	if (threadIdx.x < MODE_NOTES)
		sh.notes[threadIdx.x] = note_await(launch, p, note);
	__syncthreads();
	pack_mode_parse(sh.notes[2], &mode);
	mode.base = sh.notes[0] | (u64)sh.notes[1] << 32;
}

/* Fills the planes and judges each segment. Returns the number of values. */
DEVICE u32 analyse(encoder &sh, const u8 *plain, u32 len, pack_mode &mode)
{
	const u32 warp = uniform_warp_id();
	u8 *spare = sh.search.kept.values.bytes;
	const values elements = elements_of(plain, len, mode);
	const bool moves = mode.zeros || (u32)(uintptr_t)elements.bytes & (mode.size - 1);
	u32 count = elements.count;

	if (mode.zeros) {
		count = drop_zeros(sh.search.kept, elements, mode.size);
	} else if (moves) {
		block_realign(spare, elements.bytes, count * mode.size);
		__syncthreads();
	}

	/* As an offset, or nvcc forgets that this is shared memory. */
	const values v = { plain + (int)(moves ? spare - plain : mode.skip), count };
	const u32 segments = pack_segments(v.count);

	with_type(mode.size, [&](auto type) {
		using T = decltype(type);

		if (mode.order)
			mode.base = v.count ? (T)value_of(load<T, true>(v.bytes), mode) : 0;
#pragma unroll 1
		for (u32 segment = warp; segment < segments; segment += WARPS) {
			const u32 first = segment * PACK_SEGMENT;
			const u32 digits = pack_segment_digits(v.count, first);
			u64 columns[sizeof(T)];

			split<T, true>(v, mode, first, PACK_ROW, columns);
#pragma unroll
			for (u32 plane = 0; plane < sizeof(T); plane++) {
				const u32 slot = plane * segments + segment;
				const u32 verdict = classify(columns[plane], digits);

				set_column(sh.search.pl[0], slot, columns[plane]);
				if (lane_id() == 0)
					sh.slots[slot].verdict = verdict;
			}
		}
	});
	__syncthreads();
	return v.count;
}

/*
 * Settles mode.noise and the place of each segment, and returns the coded length. One warp does it,
 * in which lane i looks after slot i.
 */
DEVICE u32 make_plan(encoder &sh, pack_mode &mode, u32 count, u32 start)
{
	const u32 segments = pack_segments(count), slots = mode.size * segments;
	const u32 verdict = lane_id() < slots ? sh.slots[lane_id()].verdict : 0;
	const u32 body_len = pack_body_len(verdict & 0xff, verdict >> 8);
	const u32 lens = body_len | ((verdict >> 8) - body_len) << 16; /* two sums in one scan */
	const u32 ends = warp_scan(lens), totals = from_lane(ends, 31);

	mode.noise = warp_run((verdict & 0xff) == PACK_RAW) / max(segments, 1u);

	const u32 noise_slots = mode.noise * segments, kind_count = slots - noise_slots;
	const u32 bodies = start + (lane_id() < noise_slots ? 0 : kind_count);
	const u32 escapes = start + kind_count + (totals & 0xffff);

	sh.slots[lane_id()].body_and_escapes = (bodies | escapes << 16) + ends - lens;
	return escapes + (totals >> 16);
}

/* One warp writes all but the bitmap and the segments. */
DEVICE void put_header(const encoder &sh, const pack_mode &mode, u32 count, const u8 *plain,
		       u32 len, u8 *dst)
{
	const pack_layout parts = pack_layout_of(&mode, len);
	const u32 segments = pack_segments(count), noise_slots = mode.noise * segments;
	const u32 i = lane_id();

	if (i < 2)
		dst[i] = pack_mode_word(&mode) >> 8 * i;
	if (i < mode.size)
		dst[2 + i] = mode.base >> 8 * i;
	if (i < mode.skip)
		dst[parts.head + i] = plain[i];
	if (i < parts.tail_len)
		dst[parts.tail + i] = plain[len - parts.tail_len + i];
	if (i >= noise_slots && i < mode.size * segments)
		dst[parts.noise + mode.noise * count + i - noise_slots] = sh.slots[i].verdict;
}

DEVICE void put_segments(const encoder &sh, u32 slots, u8 *dst)
{
#pragma unroll 1
	for (u32 slot = uniform_warp_id(); slot < slots; slot += WARPS) {
		const slot_plan plan = sh.slots[slot];
		const u32 kind = plan.verdict & 0xff, len = plan.verdict >> 8;

		if (kind == PACK_SPARSE)
			continue;
		put_segment(column_of(sh.search.pl[0], slot), kind, len,
			    dst + (plan.body_and_escapes & 0xffff),
			    dst + (plan.body_and_escapes >> 16));
	}
}

/* One warp finds where this block starts in the chunk. The last block also finishes the chunk. */
DEVICE u32 place(const comp_launch &launch, const piece &p, const site &block, u32 len)
{
	const u32 blocks = pack_blocks(block.chunk_len);

	if (lane_id() == 0)
		note_post(launch, p, block.index, len);

	const u32 entry = lane_id() < block.index ? note_await(launch, p, lane_id()) : 0;
	const u32 start = block.header + 2 * blocks + warp_sum(entry);

	if (block.index == blocks - 1 && start + len <= p.task.coded_len) {
		if (lane_id() < blocks)
			at<u16>(p.task.coded + block.header)[lane_id()] =
				lane_id() < block.index ? entry : len;
		if (lane_id() == 0)
			set_result(launch, p, start + len);
	}
	return start;
}

/* plain lies in sh.plain. A block that has not chosen a mode needs no barrier first. */
DEVICE void encode_block(const comp_launch &launch, const piece &p, encoder &sh, const site &block,
			 const u8 *plain, bool searched, pack_mode &mode)
{
	const u32 len = len_of(block);
	u8 *const room = sh.search.kept.values.bytes, *const chunk = at<u8>(p.task.coded);

	share_mode(launch, p, sh, block.index, searched, mode);
	/* A short last block may inherit a skip that it has no bytes for. */
	mode.skip = min((u32)mode.skip, len);

	const u32 count = analyse(sh, plain, len, mode);

	if (uniform_warp_id() == 0) {
		const u32 coded_len =
			min(make_plan(sh, mode, count, pack_layout_of(&mode, len).noise), len);
		const u32 start = place(launch, p, block, coded_len);

		if (lane_id() == 0) {
			sh.start = start;
			sh.coded_len = coded_len;
		}
		if (coded_len < len)
			put_header(sh, mode, count, plain, len, aligned_like(room, chunk + start));
	}
	__syncthreads();

	const u32 start = sh.start, coded_len = sh.coded_len;

	if (start + coded_len > p.task.coded_len)
		return;

	u8 *dst = chunk + start, *coded = aligned_like(room, dst);

	if (coded_len == len) {
		block_realign(dst, plain, len);
		return;
	}
	if (mode.zeros) {
		const pack_layout parts = pack_layout_of(&mode, len);

#pragma unroll 1
		for (u32 i = threadIdx.x; i < parts.noise - parts.bitmap; i += THREADS)
			coded[parts.bitmap + i] = reinterpret_cast<u8 *>(sh.search.kept.bitmap)[i];
	}
	put_segments(sh, mode.size * pack_segments(count), coded);
	__syncthreads();
	block_copy(dst, coded, coded_len);
}

DEVICE void encode(const comp_launch &launch, const piece &p, encoder &sh)
{
	const site block = { 0, p.task.plain_len, p.index };
	const u8 *src = at<const u8>(p.task.plain) + p.index * PACK_BLOCK;
	const bool chooses = must_search(p.index, 0);
	u8 *plain = aligned_like(sh.plain.bytes, src);
	pack_mode mode;

	block_copy(plain, src, len_of(block));
	if (chooses) {
		__syncthreads();
		choose_mode(launch, p.task, sh.recalled, sh.search, plain, len_of(block), mode);
	}
	encode_block(launch, p, sh, block, plain, chooses, mode);
}

} // namespace pack

#endif /* COMP_PACK_ENCODE_CUH */
