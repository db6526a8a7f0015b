/* SPDX-License-Identifier: BSD-2-Clause */
/* What pack's encoder and decoder share. A thread block holds one block in shared memory. */
#ifndef COMP_PACK_BLOCK_CUH
#define COMP_PACK_BLOCK_CUH

#include "codec/cuda/pack_segment.cuh"

namespace pack
{

constexpr u32 THREADS = COMP_PACK_THREADS, WARPS = THREADS / 32;
/* The segments of all planes, in the order of the format. There is one for each lane. */
constexpr u32 SLOTS = PACK_BLOCK / PACK_SEGMENT;

static_assert(SLOTS == 32 && COMP_PACK_PIECES == 32, "a warp scans segments, and blocks, at once");
static_assert(THREADS == PACK_BLOCK / 32, "a thread copies 32 bytes of a block");

/* Room to match the alignment of any address, and for load() to read on a little. */
struct buffer {
	alignas(16) u8 bytes[PACK_BLOCK + 32];
};

DEVICE u8 *aligned_like(u8 *bytes, const u8 *other)
{
	return bytes + (u32)(uintptr_t)other % 16;
}

/* dst and src are aligned alike. Touches no byte outside them. */
DEVICE void block_copy(u8 *dst, const u8 *src, u32 len)
{
	if (len == PACK_BLOCK && (u32)(uintptr_t)dst % 16 == 0) {
		const uint4 *from = reinterpret_cast<const uint4 *>(src) + threadIdx.x;
		uint4 *to = reinterpret_cast<uint4 *>(dst) + threadIdx.x;
		const uint4 a = from[0], b = from[THREADS];

		to[0] = a;
		to[THREADS] = b;
		return;
	}

	u32 head = min((0 - (u32)(uintptr_t)dst) % 16, len);
	u32 tail = head + (len - head) / 16 * 16;
	u32 first = head + 16 * threadIdx.x, second = first + 16 * THREADS;
	u32 odd = threadIdx.x < head ? threadIdx.x : tail + threadIdx.x - head;
	uint4 a = {}, b = {};
	u8 byte = 0;

	/* All the loads come first, so that they share one wait. */
	if (first < tail)
		a = *reinterpret_cast<const uint4 *>(src + first);
	if (second < tail)
		b = *reinterpret_cast<const uint4 *>(src + second);
	if (odd < len)
		byte = src[odd];
	if (first < tail)
		*reinterpret_cast<uint4 *>(dst + first) = a;
	if (second < tail)
		*reinterpret_cast<uint4 *>(dst + second) = b;
	if (odd < len)
		dst[odd] = byte;
}

/* The element that starts so many words after a place in a buffer. */
template <typename T, bool aligned = false> DEVICE T load(const u8 *place, u32 words = 0)
{
	if (aligned || sizeof(T) == 1)
		return *reinterpret_cast<const T *>(place + 4 * words);

	const u32 shift = (u32)(uintptr_t)place % 4;
	const u32 *from = reinterpret_cast<const u32 *>(place - shift) + words;
	const u32 low = __funnelshift_r(from[0], from[1], 8 * shift);

	return sizeof(T) == 8 ? (T)join(low, __funnelshift_r(from[1], from[2], 8 * shift)) : (T)low;
}

/* Element i of an array anywhere, at any alignment. */
template <typename T> DEVICE void store(u8 *array, u32 i, T value)
{
	if ((uintptr_t)array % sizeof(T) == 0) {
		reinterpret_cast<T *>(array)[i] = value;
		return;
	}
#pragma unroll
	for (u32 byte = 0; byte < sizeof(T); byte++)
		array[i * sizeof(T) + byte] = value >> 8 * byte;
}

/* Copies out of a buffer, whatever the alignments. */
DEVICE void block_realign(u8 *dst, const u8 *src, u32 len)
{
	if (((u32)(uintptr_t)dst - (u32)(uintptr_t)src) % 16 == 0) {
		block_copy(dst, src, len);
		return;
	}

	u32 head = min((0 - (u32)(uintptr_t)dst) % 4, len), words = (len - head) / 4;
	u32 odd = threadIdx.x < head ? threadIdx.x : 4 * words + threadIdx.x;

	for (u32 i = threadIdx.x; i < words; i += THREADS)
		reinterpret_cast<u32 *>(dst + head)[i] = load<u32>(src + head, i);
	if (odd < len)
		dst[odd] = src[odd];
}

/* Calls work with a value of the unsigned type of this size. */
template <typename Work> DEVICE void with_type(u32 size, Work work)
{
	if (size == 1)
		work(u8());
	else if (size == 2)
		work(u16());
	else if (size == 4)
		work(u32());
	else
		work(u64());
}

/* A register that holds a T. The bits above the T mean nothing. */
template <typename T> using reg = decltype(T() + 0u);

/* As pack_fold() and pack_unfold() where `by` is 1, and nothing where it is 0. */
template <typename T> DEVICE reg<T> fold(T value, u32 by)
{
	const u32 low = (u32)value * (~0u / (u32)(T)~0ULL), high = (u64)value >> 32;

	return sizeof(T) == 8 ? join(__funnelshift_l(high, low, by), __funnelshift_l(low, high, by))
			      : __funnelshift_l(low, low, by);
}

template <typename T> DEVICE reg<T> unfold(T value, u32 by)
{
	const u32 low = (u32)value * (~0u / (u32)(T)~0ULL), high = (u64)value >> 32;

	return sizeof(T) == 8 ? join(__funnelshift_r(low, high, by), __funnelshift_r(high, low, by))
			      : __funnelshift_r(low, low, by);
}

/* Byte j of word i changes places with byte i of word j. */
DEVICE void transpose(u32 (&words)[4])
{
	const u32 a = __byte_perm(words[0], words[1], 0x5140);
	const u32 b = __byte_perm(words[2], words[3], 0x5140);
	const u32 c = __byte_perm(words[0], words[1], 0x7362);
	const u32 d = __byte_perm(words[2], words[3], 0x7362);

	words[0] = __byte_perm(a, b, 0x5410);
	words[1] = __byte_perm(a, b, 0x7632);
	words[2] = __byte_perm(c, d, 0x5410);
	words[3] = __byte_perm(c, d, 0x7632);
}

/* A quad is four rows of a column: half of what a lane holds of a segment. */
struct planes {
	u32 quads[SLOTS][2][32];
};

DEVICE u64 column_of(const planes &pl, u32 slot)
{
	return join(pl.quads[slot][0][lane_id()], pl.quads[slot][1][lane_id()]);
}

DEVICE void set_column(planes &pl, u32 slot, u64 column)
{
	pl.quads[slot][0][lane_id()] = column;
	pl.quads[slot][1][lane_id()] = column >> 32;
}

/* A word of the bitmap stands for a row of elements. Each warp has this many rows, in one run. */
template <typename T> constexpr u32 WARP_ROWS = PACK_BLOCK / sizeof(T) / PACK_ROW / WARPS;
constexpr u32 BITMAP_WORDS = PACK_BLOCK / 32;

/* Where a block belongs. In grid, pack's chunk is only the body of the task's. */
struct site {
	u32 header;    /* coded bytes before pack's chunk; an even number */
	u32 chunk_len; /* plain bytes in pack's chunk */
	u32 index;
};

DEVICE u32 len_of(const site &block)
{
	return min(block.chunk_len - block.index * PACK_BLOCK, (u32)PACK_BLOCK);
}

} // namespace pack

#endif /* COMP_PACK_BLOCK_CUH */
