/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Vector types and the arithmetic that the compiler can supply by itself. A vec_t is VEC_BYTES.
 * A row_t is a row of the format, or as many of its columns as a vec_t holds. Wherever a size or a
 * width is passed, it is a constant.
 */
#ifndef COMP_PACK_VEC_H
#define COMP_PACK_VEC_H

#include <sys/param.h>

#include "base/cache_line.h"
#include "codec/pack/form.h"

/* A test that brings its own intrinsics brings these too. */
#ifndef VEC_INLINE
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define VEC_INLINE static inline __attribute__((always_inline)) VEC_TARGET
#define UNROLL _Pragma("GCC unroll 8")
#else
/* With checks in every copy of every stage, the compiler would take minutes. */
#define VEC_INLINE static inline VEC_TARGET
#define UNROLL
#endif
/* Makes the compiler finish a vector here, where it would interleave many and spill them. */
#ifdef __aarch64__
#define VEC_SETTLE(vec) __asm__ volatile("" : "+w"(vec))
#else
#define VEC_SETTLE(vec) __asm__ volatile("" : "+v"(vec))
#endif
#endif
#define VEC_STAGE static VEC_TARGET
#if VEC_BYTES < 32
#define ROW_BYTES VEC_BYTES
#else
#define ROW_BYTES PACK_ROW
#endif
#define VEC_ROWS (VEC_BYTES / ROW_BYTES)

typedef uint16_t words_t __attribute__((vector_size(16)));
typedef uint8_t row_t __attribute__((vector_size(ROW_BYTES)));
typedef uint16_t row16_t __attribute__((vector_size(ROW_BYTES)));
typedef uint8_t vec_t __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t vec32_t __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t vec64_t __attribute__((vector_size(VEC_BYTES)));

/* GCC splits a vector that memcpy moves, where it keeps an unaligned access whole. */
typedef row_t row_unaligned_t __attribute__((aligned(1), may_alias));
typedef vec_t vec_unaligned_t __attribute__((aligned(1), may_alias));

VEC_INLINE row_t row_load(const uint8_t *src)
{
	return *(const row_unaligned_t *)src;
}

VEC_INLINE void row_store(uint8_t *dst, row_t row)
{
	*(row_unaligned_t *)dst = row;
}

/* These two shift pairs of bytes, so the caller masks whatever crosses over. */
VEC_INLINE row_t row_shl(row_t row, unsigned int bits)
{
	return (row_t)((row16_t)row << bits);
}

VEC_INLINE row_t row_shr(row_t row, unsigned int bits)
{
	return (row_t)((row16_t)row >> bits);
}

VEC_INLINE vec_t vec_load(const uint8_t *src)
{
	return *(const vec_unaligned_t *)src;
}

/* As pack_load_once(). */
VEC_INLINE vec_t vec_load_once(const uint8_t *src)
{
	return *(const volatile vec_unaligned_t *)src;
}

VEC_INLINE void vec_store(uint8_t *dst, vec_t vec)
{
	*(vec_unaligned_t *)dst = vec;
}

/* Asks for len bytes that will be wanted soon, and that need not exist. */
VEC_INLINE void fetch(const uint8_t *at, size_t len)
{
	UNROLL
	for (size_t pos = 0; pos < len; pos += CACHE_LINE)
		__builtin_prefetch(at + pos, 0, 2);
}

VEC_INLINE void fetch_ahead(struct pack_ahead *ahead, size_t len, size_t step)
{
	fetch(ahead->src, len);
	fetch(ahead->dst, len);
	ahead->src += step;
	ahead->dst += step;
}

/* Takes the share of len bytes of work, which are at most a cache line. */
VEC_INLINE void fetch_share(struct pack_pace *pace, size_t len)
{
	fetch(pace->src, CACHE_LINE);
	fetch(pace->dst, CACHE_LINE);
	pace->src += howmany(pace->src_step * len, CACHE_LINE);
	pace->dst += howmany(pace->dst_step * len, CACHE_LINE);
}

VEC_INLINE void fetch_paced(struct pack_pace *pace, size_t len)
{
	UNROLL
	for (size_t pos = 0; pos < len; pos += CACHE_LINE)
		fetch_share(pace, MIN(len, CACHE_LINE));
}

VEC_INLINE vec_t vec_repeat(uint64_t value, unsigned int size)
{
	return (vec_t)((vec64_t){ 0 } + pack_repeat(value, size));
}

/* Evaluates `result` with x and y as a and b, two rows or two vecs, in elements of `size` bytes. */
#define BY_SIZE(element, a, b, result) \
	({ \
		typedef element elements_t __attribute__((vector_size(sizeof(a)))); \
		elements_t x = (elements_t)(a), y = (elements_t)(b); \
		(__typeof__(a))(result); \
	})
#define ELEMENTWISE(size, a, b, result) \
	((size) == 1   ? BY_SIZE(uint8_t, a, b, result) \
	 : (size) == 2 ? BY_SIZE(uint16_t, a, b, result) \
	 : (size) == 4 ? BY_SIZE(uint32_t, a, b, result) \
		       : BY_SIZE(uint64_t, a, b, result))

VEC_INLINE row_t row_add(row_t a, row_t b, unsigned int size)
{
	return ELEMENTWISE(size, a, b, x + y);
}

VEC_INLINE row_t row_unfold(row_t row, unsigned int size)
{
	return ELEMENTWISE(size, row, row, x >> 1 | y << (8 * sizeof(y[0]) - 1));
}

VEC_INLINE vec_t vec_add(vec_t a, vec_t b, unsigned int size)
{
	return ELEMENTWISE(size, a, b, x + y);
}

VEC_INLINE vec_t vec_sub(vec_t a, vec_t b, unsigned int size)
{
	return ELEMENTWISE(size, a, b, x - y);
}

VEC_INLINE vec_t vec_fold(vec_t vec, unsigned int size)
{
	return ELEMENTWISE(size, vec, vec, x << 1 | y >> (8 * sizeof(y[0]) - 1));
}

VEC_INLINE vec_t vec_unfold(vec_t vec, unsigned int size)
{
	return ELEMENTWISE(size, vec, vec, x >> 1 | y << (8 * sizeof(y[0]) - 1));
}

/* As WITH_SIZE, for the order. */
#define WITH_ORDER(order, fn, ...) \
	((order) == 0	? fn(__VA_ARGS__, 0) \
	 : (order) == 1 ? fn(__VA_ARGS__, 1) \
	 : (order) == 2 ? fn(__VA_ARGS__, 2) \
			: fn(__VA_ARGS__, 3))

/* The members of a struct pack_form that vec_planes.h, vec_values.h and vec_stages.h supply. */
#define VEC_STAGES \
	.splits_in_place = VEC_SLIDES, .weigh = vec_weigh, .gather = vec_gather, \
	.split = vec_split, .classify = vec_classify, .put = vec_put, .get = vec_get, \
	.merge = vec_merge, .scatter = vec_scatter, .quantise = vec_quantise, \
	.dequantise = vec_dequantise, .differ = vec_differ, .sum = vec_sum

#endif /* COMP_PACK_VEC_H */
