/* SPDX-License-Identifier: BSD-2-Clause */
/* What the atomic operations compute, as fi_atomic(3) defines them. */
#include "engine/arithmetic.h"

#include <string.h>

#define OP(op) (1U << (op))
#define ANY_OPS \
	(OP(FI_SUM) | OP(FI_PROD) | OP(FI_LOR) | OP(FI_LAND) | OP(FI_LXOR) | OP(FI_ATOMIC_READ) | \
	 OP(FI_ATOMIC_WRITE) | OP(FI_CSWAP) | OP(FI_CSWAP_NE))
#define ORDERED_OPS \
	(ANY_OPS | OP(FI_MIN) | OP(FI_MAX) | OP(FI_CSWAP_LE) | OP(FI_CSWAP_LT) | OP(FI_CSWAP_GE) | \
	 OP(FI_CSWAP_GT))
#define INTEGER_OPS (ORDERED_OPS | OP(FI_BOR) | OP(FI_BAND) | OP(FI_BXOR) | OP(FI_MSWAP))

/* Cases of a switch on the operation, for the value v, the operand x and c to compare with. */
/* clang-format off */
#define ANY_CASES(wide) \
	case FI_SUM: v = (wide)v + (wide)x; break; \
	case FI_PROD: v = (wide)v * (wide)x; break; \
	case FI_LOR: v = v != 0 || x != 0; break; \
	case FI_LAND: v = v != 0 && x != 0; break; \
	case FI_LXOR: v = (v != 0) != (x != 0); break; \
	case FI_ATOMIC_WRITE: v = x; break; \
	case FI_CSWAP: store = c == v; v = x; break; \
	case FI_CSWAP_NE: store = c != v; v = x; break;
#define ORDERED_CASES(wide) \
	ANY_CASES(wide) \
	case FI_MIN: store = x < v; v = x; break; \
	case FI_MAX: store = x > v; v = x; break; \
	case FI_CSWAP_LE: store = c <= v; v = x; break; \
	case FI_CSWAP_LT: store = c < v; v = x; break; \
	case FI_CSWAP_GE: store = c >= v; v = x; break; \
	case FI_CSWAP_GT: store = c > v; v = x; break;
#define INTEGER_CASES(wide) \
	ORDERED_CASES(wide) \
	case FI_BOR: v |= x; break; \
	case FI_BAND: v &= x; break; \
	case FI_BXOR: v ^= x; break; \
	case FI_MSWAP: v = (x & c) | (v & ~c); break;

/* Integers are summed and multiplied in an unsigned type, where overflow wraps. */
#define DATATYPES(X) \
	X(FI_INT8, int8_t, uint64_t, INTEGER) \
	X(FI_UINT8, uint8_t, uint64_t, INTEGER) \
	X(FI_INT16, int16_t, uint64_t, INTEGER) \
	X(FI_UINT16, uint16_t, uint64_t, INTEGER) \
	X(FI_INT32, int32_t, uint64_t, INTEGER) \
	X(FI_UINT32, uint32_t, uint64_t, INTEGER) \
	X(FI_INT64, int64_t, uint64_t, INTEGER) \
	X(FI_UINT64, uint64_t, uint64_t, INTEGER) \
	X(FI_INT128, __int128_t, __uint128_t, INTEGER) \
	X(FI_UINT128, __uint128_t, __uint128_t, INTEGER) \
	X(FI_FLOAT, float, float, ORDERED) \
	X(FI_DOUBLE, double, double, ORDERED) \
	X(FI_LONG_DOUBLE, long double, long double, ORDERED) \
	X(FI_FLOAT_COMPLEX, float _Complex, float _Complex, ANY) \
	X(FI_DOUBLE_COMPLEX, double _Complex, double _Complex, ANY) \
	X(FI_LONG_DOUBLE_COMPLEX, long double _Complex, long double _Complex, ANY)
/* clang-format on */

#define DEFINE_APPLY(datatype, type, wide, kind) \
	static bool apply_##datatype(unsigned int op, char *value, const char *operand, \
				     const char *compare) \
	{ \
		type v, x, c = 0; \
		bool store = true; \
\
		memcpy(&v, value, sizeof(v)); \
		memcpy(&x, operand, sizeof(x)); \
		if (comp_atomic_compares(op)) \
			memcpy(&c, compare, sizeof(c)); \
		switch (op) { \
			kind##_CASES(wide) \
		} \
		if (store) \
			memcpy(value, &v, sizeof(v)); \
		return store; \
	}

DATATYPES(DEFINE_APPLY)

#define DESCRIBE(datatype, type, wide, kind) \
	[datatype] = { sizeof(type), kind##_OPS, apply_##datatype },

static const struct {
	size_t size;
	unsigned int ops;
	bool (*apply)(unsigned int op, char *value, const char *operand, const char *compare);
} datatypes[] = { DATATYPES(DESCRIBE) };

bool comp_atomic_is_valid(unsigned int datatype, unsigned int op)
{
	return datatype < sizeof(datatypes) / sizeof(datatypes[0]) && op <= FI_MSWAP &&
	       datatypes[datatype].ops & OP(op);
}

size_t comp_atomic_size(unsigned int datatype)
{
	return datatypes[datatype].size;
}

bool comp_atomic_apply(unsigned int datatype, unsigned int op, void *values, const void *operands,
		       const void *compare, size_t len)
{
	bool changed = false;

	for (size_t at = 0; at < len; at += datatypes[datatype].size)
		changed |= datatypes[datatype].apply(op, (char *)values + at,
						     (const char *)operands + at,
						     (const char *)compare + at);
	return changed;
}
