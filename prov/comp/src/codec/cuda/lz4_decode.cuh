/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Decodes an untrusted LZ4 block with one warp. The format is serial, so every lane parses the same
 * bytes and they share the copying. Input and recent output stay in shared memory, to keep the
 * latency of PCIe and of device memory out of each sequence.
 */
#include "codec/cuda/lz4_format.cuh"

namespace lz4_decoder
{

constexpr u32 WINDOW = 4096;
constexpr u32 RING = 32768;

struct shared {
	uint4 window[WINDOW / 16];
	u8 ring[RING];
};

struct stream {
	const uint4 *src;
	u8 *dst;
	u32 in, in_len;
	u32 out, out_len;
	u32 window_end; /* the window holds the input just before this */
};

/* Returns the next input, of which 32 bytes may be read as far as in_len goes. */
DEVICE const u8 *peek(stream &s, shared &sh)
{
	if (s.in + 32 > s.window_end) {
		u32 first = s.in / 16;

		__syncwarp();
#pragma unroll
		for (u32 round = 0; round < WINDOW / 16 / 32; round++) {
			u32 i = 32 * round + lane_id();

			if (16 * (first + i) < s.in_len)
				sh.window[i] = s.src[first + i];
		}
		s.window_end = 16 * first + WINDOW;
		__syncwarp();
	}
	return reinterpret_cast<const u8 *>(sh.window) + (s.in + WINDOW - s.window_end);
}

/* Completes a length from a token. If the input ends first, no output could hold the result. */
DEVICE u32 read_length(stream &s, shared &sh, u32 len)
{
	if (len < 15)
		return len;
	while (s.in < s.in_len) {
		u32 byte = *peek(s, sh);

		s.in++;
		len += byte;
		if (byte < 255)
			return len;
	}
	return COMP_CHUNK_MAX + 1;
}

DEVICE void put(stream &s, shared &sh, u8 byte)
{
	sh.ring[(s.out + lane_id()) % RING] = byte;
	s.dst[s.out + lane_id()] = byte;
}

DEVICE void copy_literals(stream &s, shared &sh, u32 len)
{
	while (len) {
		const u8 *src = peek(s, sh);
		u32 step = min(len, 32u);

		if (lane_id() < step)
			put(s, sh, src[lane_id()]);
		__syncwarp();
		s.in += step;
		s.out += step;
		len -= step;
	}
}

DEVICE void copy_match(stream &s, shared &sh, u32 offset, u32 len)
{
	/* A match that overlaps itself repeats, so each lane can read from before this step. */
	u32 distance = offset < min(len, 32u) ? offset * (lane_id() / offset + 1) : offset;

	while (len) {
		u32 from = s.out + lane_id() - distance;
		u32 step = min(len, 32u);

		if (lane_id() < step)
			put(s, sh, offset <= RING - 32 ? sh.ring[from % RING] : s.dst[from]);
		__syncwarp();
		s.out += step;
		len -= step;
	}
}

DEVICE bool decode(const comp_task &task, shared &sh)
{
	stream s = { at<const uint4>(task.coded),
		     at<u8>(task.plain),
		     0,
		     task.coded_len,
		     0,
		     task.plain_len,
		     0 };

	while (s.in < s.in_len) {
		u32 token = *peek(s, sh);

		s.in++;
		u32 len = read_length(s, sh, token >> 4);

		if (len > s.in_len - s.in || len > s.out_len - s.out)
			return false;
		copy_literals(s, sh, len);
		if (s.in == s.in_len)
			return s.out == s.out_len;
		if (s.in + 2 > s.in_len || s.out + LZ4_LAST_MATCH_GAP > s.out_len)
			return false;

		const u8 *bytes = peek(s, sh);
		u32 offset = bytes[0] | bytes[1] << 8;

		s.in += 2;
		len = read_length(s, sh, token & 15) + LZ4_MIN_MATCH;
		if (!offset || offset > s.out || s.out + len + LZ4_LAST_LITERALS > s.out_len)
			return false;
		copy_match(s, sh, offset, len);
	}
	return false;
}

} // namespace lz4_decoder
