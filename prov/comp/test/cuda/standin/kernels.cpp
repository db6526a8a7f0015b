/* SPDX-License-Identifier: BSD-2-Clause */
/* Compiles the real kernel source for the CPU, by defining the part of CUDA C++ that it uses. */
#include "simt.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct alignas(16) uint4 {
	unsigned int x, y, z, w;
};

static void __trap()
{
	simt_meet(SIMT_TRAP, 0);
}

template <typename T> static T *at(uint64_t address)
{
	void *host = simt_translate(address);

	if (!host)
		__trap();
	return static_cast<T *>(host);
}

template <typename T> static T &shared_memory()
{
	static_assert(sizeof(T) <= 48 * 1024, "more than a block has without asking");
	return *static_cast<T *>(simt_shared(sizeof(T)));
}

static void __syncthreads()
{
	simt_meet(SIMT_SYNCTHREADS, 0);
}

static void __syncwarp()
{
	simt_meet(SIMT_SYNCWARP, 0);
}

static void __nanosleep(unsigned int)
{
	simt_meet(SIMT_SLEEP, 0);
}

static void __threadfence_system()
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

/* Fibres switch only where they meet, so they always see the same memory. */
static void __threadfence()
{
}

template <typename T> static T atomicAdd(T *word, T value)
{
	return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}

static unsigned int lanes_equal(const uint64_t *values, uint64_t value)
{
	unsigned int mask = 0;

	for (unsigned int i = 0; i < 32; i++)
		mask |= (unsigned int)(values[i] == value) << i;
	return mask;
}

/* The kernels always name the whole warp, so masks are ignored. */
static unsigned int __ballot_sync(unsigned int, bool condition)
{
	return lanes_equal(simt_meet(SIMT_BALLOT, condition), true);
}

static unsigned int __match_any_sync(unsigned int, unsigned int value)
{
	return lanes_equal(simt_meet(SIMT_MATCH, value), value);
}

template <typename T> static T __shfl_sync(unsigned int, T value, unsigned int lane)
{
	return (T)simt_meet(SIMT_SHUFFLE, value)[lane % 32];
}

template <typename T> static T __shfl_up_sync(unsigned int, T value, unsigned int by)
{
	const unsigned int lane = threadIdx.x % 32;

	return (T)simt_meet(SIMT_SHUFFLE, value)[lane < by % 32 ? lane : lane - by % 32];
}

#define REDUCTION(name, step) \
	static unsigned int name(unsigned int, unsigned int value) \
	{ \
		const uint64_t *values = simt_meet(SIMT_REDUCE, value); \
		unsigned int all = values[0]; \
\
		for (int i = 1; i < 32; i++) { \
			unsigned int one = values[i]; \
\
			all = (step); \
		} \
		return all; \
	}

REDUCTION(__reduce_add_sync, all + one)
REDUCTION(__reduce_or_sync, all | one)
REDUCTION(__reduce_xor_sync, all ^ one)
REDUCTION(__reduce_min_sync, one < all ? one : all)

static unsigned int __funnelshift_r(unsigned int low, unsigned int high, unsigned int shift)
{
	return ((uint64_t)high << 32 | low) >> shift % 32;
}

static unsigned int __funnelshift_l(unsigned int low, unsigned int high, unsigned int shift)
{
	return ((uint64_t)high << 32 | low) << shift % 32 >> 32;
}

static unsigned int __byte_perm(unsigned int low, unsigned int high, unsigned int selector)
{
	const uint64_t bytes = (uint64_t)high << 32 | low;
	unsigned int picked = 0;

#pragma GCC unroll 4
	for (int i = 0; i < 4; i++)
		picked |= (unsigned int)(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
	return picked;
}

static unsigned int __brev(unsigned int value)
{
	value = (value & 0x55555555) << 1 | (value >> 1 & 0x55555555);
	value = (value & 0x33333333) << 2 | (value >> 2 & 0x33333333);
	return __builtin_bswap32((value & 0x0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f));
}

static int __ffs(unsigned int value)
{
	return __builtin_ffs(value);
}

static int __popc(unsigned int value)
{
	return __builtin_popcount(value);
}

static int __clz(unsigned int value)
{
	return value ? __builtin_clz(value) : 32;
}

template <typename T> static T min(T a, T b)
{
	return a < b ? a : b;
}

template <typename T> static T max(T a, T b)
{
	return a < b ? b : a;
}

#include "../rma_kernels.cu"
#include "../user_kernels.cu"
#include "codec/cuda/kernels.cu"
#include "gpu_stencil/kernels.cu"

template <typename Param, void kernel(Param)> static void enter(const void *param)
{
	static_assert(sizeof(Param) <= SIMT_PARAM_MAX, "the driver keeps too little");
	kernel(*static_cast<const Param *>(param));
}

#define ENTRY(name, Param) (simt_kernel{ #name, enter<Param, name>, sizeof(Param), false })
#define PLAIN_ENTRY(name, Param) (simt_kernel{ #name, enter<Param, name>, sizeof(Param), true })

const simt_kernel simt_kernels[] = {
	ENTRY(comp_pack_encode, comp_launch),
	ENTRY(comp_pack_decode, comp_launch),
	ENTRY(comp_lz4_encode, comp_launch),
	ENTRY(comp_lz4_decode, comp_launch),
	ENTRY(comp_842_decode, comp_launch),
	ENTRY(comp_grid_encode, comp_launch),
	ENTRY(comp_grid_decode, comp_launch),
	ENTRY(user_wait, u64),
	ENTRY(user_trap, u64),
	PLAIN_ENTRY(user_script, script *),
	PLAIN_ENTRY(user_crowd, script *),
	PLAIN_ENTRY(stencil_step, stencil),
	PLAIN_ENTRY(stencil_persistent, stencil),
	ENTRY(user_encode, runs_task),
	ENTRY(user_decode, runs_task),
	{},
};
