/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Encodes a chunk as one LZ4 block. Each warp finds the matches in one segment and writes their
 * sequences to scratch memory. A segment's first literals continue those left over before it, so
 * its first token waits until all warps are done and the segments are joined.
 */
#include "codec/cuda/lz4_format.cuh"

namespace lz4_encoder
{

constexpr u32 WARPS = COMP_LZ4_ENCODE_THREADS / 32;
constexpr u32 SEGMENT = COMP_CHUNK_MAX / WARPS;
constexpr u32 BODY_MAX = COMP_SCRATCH_HALF / WARPS;
constexpr u32 HISTORY = 2048; /* of the segment before, which matches may refer to */
constexpr u32 TABLE = 1504;   /* as many entries as fit in shared memory */

static_assert(BODY_MAX > SEGMENT + SEGMENT / 255 + 16, "sequences may outgrow their scratch");
static_assert(SEGMENT + HISTORY <= 0xffff, "positions and offsets have 16 bits");

struct segment {
	u32 first_start, first_len; /* of the first match */
	u32 last_end;		    /* of the last match */
	u32 body_len;		    /* from the first match's offset on; 0 without a match */
};

struct shared {
	u16 tables[WARPS][TABLE];
	segment segments[WARPS];
};

/* The bytes that a length needs beyond its half of the token. */
DEVICE u32 extra_bytes(u32 len)
{
	return (len + 255 - 15) / 255;
}

DEVICE u32 put_extra(u8 *dst, u32 len)
{
	u32 count = extra_bytes(len);

	for (u32 i = lane_id(); i < count; i += 32)
		dst[i] = min(len - 15 - 255 * i, 255u);
	return count;
}

DEVICE u32 literals_size(u32 len)
{
	return 1 + extra_bytes(len) + len;
}

/* The first half of a sequence: the token and the literals. */
DEVICE u32 put_literals(u8 *dst, const u8 *src, u32 len, u32 match_len)
{
	if (lane_id() == 0)
		dst[0] = min(len, 15u) << 4 | min(match_len - LZ4_MIN_MATCH, 15u);
	warp_copy(dst + 1 + put_extra(dst + 1, len), src, len);
	return literals_size(len);
}

DEVICE u32 put_match(u8 *dst, u32 offset, u32 len)
{
	if (lane_id() < 2)
		dst[lane_id()] = offset >> 8 * lane_id();
	return 2 + put_extra(dst + 2, len - LZ4_MIN_MATCH);
}

/* 32 neighbouring positions, one a lane. */
struct probe {
	u32 bytes;
	u32 hash;
	u32 peers; /* the lanes with the same hash */
};

DEVICE probe probe_at(const u8 *src, u32 pos, bool valid)
{
	probe p;

	p.bytes = valid ? load_unaligned(src + pos) : 0;
	p.hash = (p.bytes * 2654435761u >> 16) * TABLE >> 16;
	p.peers = __match_any_sync(ALL_LANES, p.hash);
	return p;
}

/* Enters the first count lanes in the table. Among equal hashes, the last lane wins. */
DEVICE void remember(u16 *table, const probe &p, u32 entry, u32 count)
{
	u32 entering = p.peers & ALL_LANES >> (32 - count);

	__syncwarp();
	if (entering >> lane_id() == 1)
		table[p.hash] = entry;
	__syncwarp();
}

/* Where the bytes from pos on stop equalling those offset before. */
DEVICE u32 match_end(const u8 *src, u32 pos, u32 offset, u32 limit)
{
	u32 run;

	do {
		u32 i = pos + lane_id();

		run = warp_run(i < limit && src[i] == src[i - offset]);
		pos += run;
	} while (run == 32);
	return pos;
}

DEVICE void encode_segment(const u8 *src, u32 len, u16 *table, u8 *body, segment &seg)
{
	const u32 begin = warp_id() * SEGMENT;
	const u32 base = begin - min(begin, HISTORY);

	seg = { 0, 0, begin, 0 };
	if (begin + LZ4_LAST_MATCH_GAP > len)
		return;
	const u32 end_limit = min(begin + SEGMENT, len - LZ4_LAST_LITERALS);
	const u32 start_limit = min(end_limit - LZ4_MIN_MATCH, len - LZ4_LAST_MATCH_GAP) + 1;

	for (u32 i = lane_id(); i < TABLE; i += 32)
		table[i] = 0;
	__syncwarp();
	for (u32 pos = base + lane_id(); pos < begin; pos += 32)
		remember(table, probe_at(src, pos, true), pos - base, 32);

	for (u32 next = begin; next < start_limit;) {
		u32 pos = next + lane_id();
		bool valid = pos < start_limit;
		probe p = probe_at(src, pos, valid);
		u32 earlier = p.peers & lanes_below();
		u32 from = earlier ? next + 31 - __clz(earlier) : base + table[p.hash];
		u32 misses =
			warp_run(!valid || from >= pos || load_unaligned(src + from) != p.bytes);

		remember(table, p, pos - base, min(misses + 1, 32u));
		next += misses;
		if (misses == 32)
			continue;

		u32 offset = from_lane(pos - from, misses);
		u32 back = lane_id() + 1;
		u32 start = next - warp_run(back <= min(next - seg.last_end, next - offset) &&
					    src[next - back] == src[next - back - offset]);

		next = match_end(src, next + LZ4_MIN_MATCH, offset, end_limit);
		if (seg.body_len) {
			seg.body_len += put_literals(body + seg.body_len, src + seg.last_end,
						     start - seg.last_end, next - start);
		} else {
			seg.first_start = start;
			seg.first_len = next - start;
		}
		seg.body_len += put_match(body + seg.body_len, offset, next - start);
		seg.last_end = next;
	}
}

/* Returns the coded length, or 0 if it would not fit. */
DEVICE u32 encode(const comp_task &task, shared &sh)
{
	const u8 *src = snapshot_of(task);
	u8 *dst = at<u8>(task.coded);
	u8 *body = at<u8>(task.scratch) + warp_id() * BODY_MAX;
	segment seg;

	take_snapshot(task, threadIdx.x, COMP_LZ4_ENCODE_THREADS);
	__syncthreads();
	encode_segment(src, task.plain_len, sh.tables[warp_id()], body, seg);
	if (lane_id() == 0)
		sh.segments[warp_id()] = seg;
	__syncthreads();

	/* Lane i works out where segment i goes. The next lane stands for the last literals. */
	segment other = { task.plain_len, 0, 0, 0 };

	if (lane_id() < WARPS)
		other = sh.segments[lane_id()];
	u32 matched = __ballot_sync(ALL_LANES, other.body_len) & lanes_below();
	u32 from = matched ? sh.segments[31 - __clz(matched)].last_end : 0;
	u32 size = other.body_len || lane_id() == WARPS
			   ? literals_size(other.first_start - from) + other.body_len
			   : 0;
	u32 end = warp_scan(size);
	u32 total = from_lane(end, WARPS);
	u32 pos = from_lane(end - size, warp_id()), last_pos = from_lane(end - size, WARPS);
	u32 first = from_lane(from, warp_id()), last = from_lane(from, WARPS);

	if (total > task.coded_len)
		return 0;
	if (seg.body_len) {
		pos += put_literals(dst + pos, src + first, seg.first_start - first, seg.first_len);
		warp_copy(dst + pos, body, seg.body_len);
	}
	if (warp_id() == WARPS - 1)
		put_literals(dst + last_pos, src + last, task.plain_len - last, LZ4_MIN_MATCH);
	return total;
}

} // namespace lz4_encoder
