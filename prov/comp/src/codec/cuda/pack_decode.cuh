/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Decodes one untrusted block of pack. One warp reads and checks its layout for all, so they give
 * up together.
 */
#ifndef COMP_PACK_DECODE_CUH
#define COMP_PACK_DECODE_CUH

#include "codec/cuda/pack_block.cuh"

namespace pack
{

/* Each thread sums a run of this many values. An odd length starts the runs in different banks. */
template <typename T> constexpr u32 RUN = PACK_BLOCK / sizeof(T) / THREADS + 1;

/* What the header and the kinds of a valid block say. */
struct outline {
	pack_mode mode;
	u32 elements, count;
	u32 escapes;	/* where they start */
	u32 reciprocal; /* 2^16 / stride, rounded up */
};

struct decoder {
	/* The coded block, and later the values. The last runs end beyond those. */
	alignas(16) u8 bytes[(THREADS + PACK_STRIDE_MAX) * RUN<u64> * sizeof(u64)];
	/* The planes, and later the elements if zeros were dropped. */
	alignas(16) planes pl;
	outline block;
	u32 slots[SLOTS]; /* the kind, and above it the start of the body */
	u32 escapes[SLOTS];
	u32 bitmap[BITMAP_WORDS];
	u32 kept_before[32]; /* each 32nd of the bitmap */
	u64 totals[PACK_ORDER_MAX][WARPS][PACK_STRIDE_MAX];
	u32 start, len; /* in the chunk */
	bool located, outlined;
};

static_assert(sizeof(decoder::bytes) >= sizeof(buffer) + PACK_SEGMENT, "get_rows() reads on");

DEVICE u8 &digit_at(planes &pl, u32 slot, u32 row, u32 column)
{
	return reinterpret_cast<u8 *>(&pl.quads[slot][row / 4][column])[row % 4];
}

/* Copies the bitmap to whole words, and returns the number of bits set. */
DEVICE u32 get_bitmap(decoder &sh, const u8 *bitmap, u32 elements, u32 size)
{
	const u32 words = BITMAP_WORDS / 32 >> pack_size_log(size);
	u32 kept = 0;

#pragma unroll 1
	for (u32 i = lane_id() * words; i < (lane_id() + 1) * words; i++) {
		const u32 bits = elements - min(elements, 32 * i);
		const u32 word = load<u32>(bitmap, i) & (bits < 32 ? (1u << bits) - 1 : ~0u);

		sh.bitmap[i] = word;
		kept += __popc(word);
	}

	const u32 end = warp_scan(kept);

	sh.kept_before[lane_id()] = end - kept;
	return from_lane(end, 31);
}

/* Finds each segment, and returns where the bodies end. Lane i looks after slot i. */
DEVICE u32 get_kinds(decoder &sh, const pack_mode &mode, u32 count, const u8 *src, u32 start,
		     u32 len)
{
	const u32 segments = pack_segments(count), slots = mode.size * segments;
	const u32 noise_slots = mode.noise * segments, kinds = start + mode.noise * count;
	u32 kind = PACK_SPARSE, size = 0;

	if (kinds + slots - noise_slots > len)
		return ~0u;
	if (lane_id() < slots) {
		kind = lane_id() < noise_slots ? (u32)PACK_RAW
					       : src[kinds + lane_id() - noise_slots];
		size = pack_body_len(
			kind, pack_segment_digits(count, lane_id() % segments * PACK_SEGMENT));
	}

	const u32 end =
		start + warp_scan(size) + (lane_id() < noise_slots ? 0 : slots - noise_slots);

	sh.slots[lane_id()] = (end - size) << 8 | kind;
	sh.escapes[lane_id()] = 0;
	return __ballot_sync(ALL_LANES, !pack_kind_valid(kind)) ? ~0u : from_lane(end, 31);
}

/* One warp checks all that comes before the bodies, and puts the head and the tail in place. */
DEVICE bool get_outline(decoder &sh, const u8 *src, u32 len, u8 *dst, u32 plain_len)
{
	pack_mode mode;

	if (len < 2 || !pack_mode_parse(load<u16>(src), &mode) || mode.skip > plain_len)
		return false;

	const pack_layout parts = pack_layout_of(&mode, plain_len);
	u32 count = parts.elements;

	if (parts.noise > len)
		return false;
	if (mode.zeros) {
		if (count % 8 && src[parts.noise - 1] >> count % 8)
			return false;
		count = get_bitmap(sh, src + parts.bitmap, count, mode.size);
	}

	const u32 escapes = get_kinds(sh, mode, count, src, parts.noise, len);

	if (escapes > len)
		return false;
	mode.base = load<u64>(src + 2);
	if (lane_id() == 0)
		sh.block = { mode, parts.elements, count, escapes, 0xffffu / mode.stride + 1 };
	if (lane_id() < mode.skip)
		dst[lane_id()] = src[parts.head + lane_id()];
	if (lane_id() < parts.tail_len)
		dst[plain_len - parts.tail_len + lane_id()] = src[parts.tail + lane_id()];
	return true;
}

/* Returns whether the positions rise. */
DEVICE bool get_sparse(planes &pl, u32 slot, u32 pairs, const u8 *body)
{
	const u8 *pair = body + 2 * lane_id();
	const bool listed = lane_id() < pairs;

	if (__ballot_sync(ALL_LANES, listed && lane_id() && pair[0] <= pair[-2]))
		return false;
	__syncwarp();
	if (listed)
		digit_at(pl, slot, pair[0] / PACK_ROW, pair[0] % PACK_ROW) = pair[1];
	return true;
}

/*
 * Fills a slot. One that has escapes is left as codes, with their number noted. A bad slot asks for
 * more than a block has.
 */
DEVICE void get_slot(decoder &sh, u32 slot, const u8 *src)
{
	const u32 kind = sh.slots[slot] & 0xff, width = kind & PACK_NUMBER_MASK;
	const u8 *body = src + (sh.slots[slot] >> 8);

	if (kind < PACK_LOW) {
		set_column(sh.pl, slot, 0);
		if (kind != PACK_SPARSE && !get_sparse(sh.pl, slot, kind, body) && lane_id() == 0)
			sh.escapes[slot] = PACK_BLOCK;
		return;
	}

	u64 column = get_rows(body);

	if (kind != PACK_RAW) {
		column = spread(column, width);
		if (kind > PACK_HIGH) {
			column <<= 8 - width;
		} else {
			const u64 marks = mark_escapes(column, width);
			const u32 escapes = warp_sum(__popc((u32)marks | (u32)(marks >> 32) >> 1));

			if (!escapes)
				column = low_digits(column, width);
			else if (lane_id() == 0)
				sh.escapes[slot] = escapes;
		}
	}
	set_column(sh.pl, slot, column);
}

DEVICE void get_escapes(planes &pl, u32 slot, u32 width, const u8 *escapes)
{
	const u64 codes = column_of(pl, slot);

	set_column(pl, slot, low_digits(codes, width));
	for_each_mark(mark_escapes(codes, width), [&](u32 row, u32 rank) {
		digit_at(pl, slot, row, lane_id()) = escapes[rank];
	});
}

DEVICE bool get_planes(decoder &sh, const u8 *src, u32 len)
{
	const u32 warp = uniform_warp_id();
	const u32 slots = sh.block.mode.size * pack_segments(sh.block.count);

#pragma unroll 1
	for (u32 slot = warp; slot < slots; slot += WARPS)
		get_slot(sh, slot, src);
	__syncthreads();

	const u32 escapes = sh.escapes[lane_id()], total = warp_sum(escapes);

	if (sh.block.escapes + total != len)
		return false;
	if (!total)
		return true;
	/* The slots of this warp that have any. */
	for (u32 left = __ballot_sync(ALL_LANES, escapes) & ONES << warp; left; left &= left - 1) {
		const u32 slot = __ffs(left) - 1;

		get_escapes(sh.pl, slot, sh.slots[slot] & PACK_NUMBER_MASK,
			    src + sh.block.escapes + warp_sum(lane_id() < slot ? escapes : 0));
	}
	__syncthreads();
	return true;
}

/* From planes of digits to residuals, or at order 0 to the values themselves. */
template <typename T> DEVICE void merge(decoder &sh, T *values)
{
	const pack_mode &mode = sh.block.mode;
	const u32 segments = pack_segments(sh.block.count);
	const bool unfolds = !mode.order && mode.fold;
	const reg<T> offset = (mode.order ? 0 : (T)mode.base) - (reg<T>)PACK_DIGIT_BIAS;

#pragma unroll 1
	for (u32 quad = uniform_warp_id(); quad < 2 * segments; quad += WARPS) {
		const u32 *digits = &sh.pl.quads[0][0][0] + quad * 32 + lane_id();
		u32 words[2][4] = {};
		reg<T> rows[4];

#pragma unroll
		for (u32 plane = 0; plane < sizeof(T); plane++)
			words[plane / 4][plane % 4] = digits[plane * segments * 64] ^ TOPS;
		if (sizeof(T) > 1) {
			transpose(words[0]);
			transpose(words[1]);
		}
#pragma unroll
		for (u32 row = 0; row < 4; row++)
			rows[row] =
				offset + (sizeof(T) > 1 ? (reg<T>)join(words[0][row], words[1][row])
							: words[0][0] >> 8 * row);
		if (unfolds) {
#pragma unroll
			for (u32 row = 0; row < 4; row++)
				rows[row] = unfold<T>(rows[row], 1);
		}
#pragma unroll
		for (u32 row = 0; row < 4; row++)
			values[(4 * quad + row) * PACK_ROW + lane_id()] = rows[row];
	}
	__syncthreads();
}

/*
 * From residuals to values. Each thread holds a run of them that lie a stride apart. What lies past
 * the last residual is summed too, and comes into no value.
 */
template <typename T> DEVICE void integrate(decoder &sh, T *values)
{
	const pack_mode &mode = sh.block.mode;
	const u32 stride = mode.stride, orders = mode.order, warp = uniform_warp_id();
	const u32 run = threadIdx.x * sh.block.reciprocal >> 16, phase = threadIdx.x - run * stride;
	reg<T> sums[RUN<T>], before = 0;

	values += run * stride * RUN<T> + phase;
#pragma unroll
	for (u32 i = 0; i < RUN<T>; i++)
		sums[i] = values[i * stride];
#pragma unroll 1
	for (u32 order = 0; order < orders; order++) {
		/* The runs so far lack what came before them in the last round. */
		sums[0] += before;
#pragma unroll
		for (u32 i = 1; i < RUN<T>; i++)
			sums[i] += sums[i - 1] + before;

		const reg<T> end = warp_scan(sums[RUN<T> - 1], stride);

		if (lane_id() + stride >= 32)
			sh.totals[order][warp][phase] = end;
		__syncthreads();
		before = end - sums[RUN<T> - 1];
#pragma unroll 1
		for (u32 earlier = 0; earlier < warp; earlier++)
			before += (reg<T>)sh.totals[order][earlier][phase];
	}
	before += (T)mode.base;
#pragma unroll
	for (u32 i = 0; i < RUN<T>; i++)
		sums[i] += before;
	if (mode.fold) {
#pragma unroll
		for (u32 i = 0; i < RUN<T>; i++)
			sums[i] = unfold<T>(sums[i], 1);
	}
#pragma unroll
	for (u32 i = 0; i < RUN<T>; i++)
		values[i * stride] = sums[i];
	__syncthreads();
}

/* Puts the zeros back. */
template <typename T> DEVICE void scatter(const decoder &sh, const T *values, T *elements)
{
	const u32 first = warp_id() * WARP_ROWS<T>, own = 1u << lane_id();
	u32 before = sh.kept_before[warp_id() * (32 / WARPS)];

#pragma unroll
	for (u32 row = 0; row < WARP_ROWS<T>; row++) {
		const u32 word = sh.bitmap[first + row];

		elements[(first + row) * PACK_ROW + lane_id()] =
			word & own ? values[before + __popc(word & (own - 1))] : 0;
		before += __popc(word);
	}
	__syncthreads();
}

DEVICE bool decode_block(decoder &sh, const u8 *src, u32 len, u8 *dst, u32 plain_len)
{
	const pack_mode &mode = sh.block.mode;
	u8 *const scattered = reinterpret_cast<u8 *>(&sh.pl);

	if (uniform_warp_id() == 0) {
		const bool outlined = get_outline(sh, src, len, dst, plain_len);

		if (lane_id() == 0)
			sh.outlined = outlined;
	}
	__syncthreads();
	if (!sh.outlined || !get_planes(sh, src, len))
		return false;
	with_type(mode.size, [&](auto type) {
		using T = decltype(type);
		T *values = reinterpret_cast<T *>(sh.bytes);

		merge(sh, values);
		if (mode.order)
			integrate(sh, values);
		if (mode.zeros)
			scatter(sh, values, reinterpret_cast<T *>(scattered));
	});
	block_realign(dst + mode.skip, mode.zeros ? scattered : sh.bytes,
		      sh.block.elements * mode.size);
	return true;
}

/* One warp finds the block in the table, which may lie across PCIe. */
DEVICE void locate(decoder &sh, const u8 *chunk, u32 coded_len, const site &block)
{
	const u32 blocks = pack_blocks(block.chunk_len);
	const u32 entry = lane_id() < blocks && 2 * blocks <= coded_len
				  ? reinterpret_cast<const u16 *>(chunk)[lane_id()]
				  : 0;
	const u32 total = 2 * blocks + warp_sum(entry);
	const u32 start = 2 * blocks + warp_sum(lane_id() < block.index ? entry : 0);

	if (lane_id() == block.index) {
		sh.located = total == coded_len && entry <= len_of(block);
		sh.start = start;
		sh.len = entry;
	}
}

/* Puts the block in its place among the plain bytes of the chunk. */
DEVICE bool decode(const comp_task &task, decoder &sh, const site &block, u8 *plain)
{
	const u8 *chunk = at<const u8>(task.coded) + block.header;

	if (uniform_warp_id() == 0)
		locate(sh, chunk, task.coded_len - block.header, block);
	__syncthreads();
	if (!sh.located)
		return false;

	const u32 len = sh.len, plain_len = len_of(block);
	const u8 *src = chunk + sh.start;
	u8 *coded = aligned_like(sh.bytes, src), *dst = plain + block.index * PACK_BLOCK;

	block_copy(coded, src, len);
	__syncthreads();
	if (len < plain_len)
		return decode_block(sh, coded, len, dst, plain_len);
	block_realign(dst, coded, len);
	return true;
}

} // namespace pack

#endif /* COMP_PACK_DECODE_CUH */
