/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the kernels share: addresses, warp operations and the loop that draws tickets.
 *
 * nvcc 13.0 may never finish compiling a function that returns a struct from several places, so
 * the kernels fill structs through references. Nor does it finish an unrolled loop that keeps
 * adding to a pointer, so they add to an index.
 */
#ifndef COMP_SIMT_CUH
#define COMP_SIMT_CUH

#include "codec/cuda/launch.h"

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define DEVICE static __device__ __forceinline__
#define ALL_LANES 0xffffffffu

/* The tests compile the kernels for a CPU, with their own versions of these two. */
#ifdef __CUDACC__
template <typename T> DEVICE T *at(u64 address)
{
	return static_cast<T *>(__cvta_global_to_generic(address));
}

/* A kernel calls this once. */
template <typename T> DEVICE T &shared_memory()
{
	__shared__ T memory;

	return memory;
}
#endif

DEVICE u32 lane_id()
{
	return threadIdx.x % 32;
}

DEVICE u32 warp_id()
{
	return threadIdx.x / 32;
}

DEVICE u32 lanes_below()
{
	return (1u << lane_id()) - 1;
}

template <typename T> DEVICE T from_lane(T value, u32 lane)
{
	return __shfl_sync(ALL_LANES, value, lane);
}

/* As warp_id(), but the compiler knows that the lanes agree on it. They must all call. */
DEVICE u32 uniform_warp_id()
{
	return from_lane(warp_id(), 0);
}

DEVICE u32 warp_sum(u32 value)
{
	return __reduce_add_sync(ALL_LANES, value);
}

/* The sum over this lane and those a multiple of stride below it. */
template <typename T> DEVICE T warp_scan(T value, u32 stride = 1)
{
#pragma unroll
	for (u32 step = 0; step < 5; step++) {
		T below = __shfl_up_sync(ALL_LANES, value, stride << step);

		if (lane_id() >= stride << step)
			value += below;
	}
	return value;
}

/* The number of lanes, from lane 0 on, for which the condition holds. */
DEVICE u32 warp_run(bool condition)
{
	return __clz(__brev(__ballot_sync(ALL_LANES, !condition)));
}

DEVICE u32 load_unaligned(const u8 *src)
{
	return src[0] | src[1] << 8 | src[2] << 16 | (u32)src[3] << 24;
}

/* Stores whole words where it can, since dst may lie across PCIe. */
DEVICE void warp_copy(u8 *__restrict__ dst, const u8 *__restrict__ src, u32 len)
{
	u32 head = min((u32)(-(uintptr_t)dst % 4), len);
	u32 tail = head + (len - head) / 4 * 4;

	if (lane_id() < head)
		dst[lane_id()] = src[lane_id()];
#pragma unroll 4
	for (u32 i = head + 4 * lane_id(); i < tail; i += 4 * 32)
		*reinterpret_cast<u32 *>(dst + i) = load_unaligned(src + i);
	if (tail + lane_id() < len)
		dst[tail + lane_id()] = src[tail + lane_id()];
}

/*
 * The source may change under a kernel, so one that reads a byte twice reads this copy of it, which
 * is aligned alike.
 */
DEVICE u8 *snapshot_of(const comp_task &task)
{
	return at<u8>(task.scratch + COMP_SCRATCH_HALF + task.plain % 16);
}

/* So many threads, numbered from 0, fill the snapshot together. */
DEVICE void take_snapshot(const comp_task &task, u32 thread, u32 threads)
{
	const u8 *__restrict__ src = at<const u8>(task.plain);
	u8 *__restrict__ dst = snapshot_of(task);
	const u32 head = min((0 - (u32)task.plain) % 16, task.plain_len);
	const u32 tail = head + (task.plain_len - head) / 16 * 16;
	const u32 odd = thread < head ? thread : tail + thread - head;

#pragma unroll 4
	for (u32 i = head + 16 * thread; i < tail; i += 16 * threads)
		*reinterpret_cast<uint4 *>(dst + i) = *reinterpret_cast<const uint4 *>(src + i);
	if (odd < task.plain_len)
		dst[odd] = src[odd];
}

/* The work that a thread block has drawn. */
struct piece {
	comp_task task;
	u32 task_number;
	u32 index; /* within the task */
};

DEVICE void set_result(const comp_launch &launch, const piece &p, u32 result)
{
	at<comp_task>(launch.tasks)[p.task_number].result = result;
}

/* Notes from one piece to later ones of its task. Each is stamped with the launch. */
DEVICE volatile u64 *note_at(const comp_launch &launch, const piece &p, u32 note)
{
	return at<volatile u64>(launch.gate + COMP_GATE_NOTES) + p.task_number * COMP_TASK_WORDS +
	       note;
}

DEVICE void note_post(const comp_launch &launch, const piece &p, u32 note, u32 value)
{
	*note_at(launch, p, note) = (u64)~launch.first_ticket << 32 | value;
}

DEVICE u32 note_await(const comp_launch &launch, const piece &p, u32 note)
{
	volatile u64 *word = note_at(launch, p, note);
	u64 seen;

	while ((seen = *word) >> 32 != ~launch.first_ticket)
		__nanosleep(100);
	return (u32)seen;
}

/* The holder of the launch's first ticket asks the host, and passes the answer on. */
DEVICE bool is_admitted(const comp_launch &launch, u32 ticket)
{
	volatile u64 *answer = at<volatile u64>(launch.gate) + 1;
	u64 seen;

	if (!launch.admission)
		return true;
	if (!ticket) {
		volatile comp_admission *admission = at<volatile comp_admission>(launch.admission);

		admission->state = COMP_LAUNCH_ENTERED;
		__threadfence_system();

		const bool admitted = !admission->revoked;

		if (!admitted)
			admission->state = COMP_LAUNCH_REFUSED;
		*answer = (u64)~launch.first_ticket << 32 | admitted;
	}
	while ((seen = *answer) >> 32 != ~launch.first_ticket)
		__nanosleep(100);
	return seen & 1;
}

/* Fences are cumulative, so only the last piece of a task needs one that reaches the host. */
DEVICE void finish_piece(const comp_launch &launch, const piece &p, u32 pieces)
{
	u64 *count = const_cast<u64 *>(note_at(launch, p, COMP_NOTES));

	__threadfence();
	if (atomicAdd(count, 1ULL) != pieces - 1)
		return;
	*count = 0;
	__threadfence_system();
	at<volatile comp_task>(launch.tasks)[p.task_number].done = 1;
}

/*
 * Calls work(piece, shared) with the whole block for each ticket that it draws. Tickets go out in
 * order and only to running blocks, so a piece may wait for an earlier one. Without a piece a
 * block touches only the gate: the host may have given the tasks' memory back to its owners.
 */
template <u32 pieces, typename Shared, typename Work>
DEVICE void for_each_piece(const comp_launch &launch, Work work)
{
	struct block {
		Shared shared;
		piece drawn;
	} &block = shared_memory<struct block>();

	for (;;) {
		if (threadIdx.x == 0) {
			u32 ticket =
				(u32)atomicAdd(at<u64>(launch.gate), 1ULL) - launch.first_ticket;
			piece &p = block.drawn;

			/* Tasks take turns, so that what a piece waits for is long done. */
			p.task_number = ticket % launch.task_count;
			p.index = ticket / launch.task_count;
			if (p.index < pieces && is_admitted(launch, ticket))
				p.task = at<const comp_task>(launch.tasks)[p.task_number];
			else
				p.index = pieces;
		}
		__syncthreads();
		if (block.drawn.index >= pieces)
			break;
		work(block.drawn, block.shared);
		__syncthreads();
		if (threadIdx.x == 0)
			finish_piece(launch, block.drawn, pieces);
	}
}

#endif /* COMP_SIMT_CUH */
