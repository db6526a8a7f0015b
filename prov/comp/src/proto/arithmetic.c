/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the atomic operations compute, as fi_atomic(3) defines them, and how they reach memory: by
 * compare-and-swap where an element lies within one word of the CPU's, and otherwise under a lock.
 */
#include "proto/arithmetic.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define ELEMENT_MAX sizeof(long double _Complex)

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
	static void apply_##datatype(unsigned int op, char *value, const char *operand, \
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
	}

DATATYPES(DEFINE_APPLY)

#define DESCRIBE(datatype, type, wide, kind) \
	[datatype] = { sizeof(type), kind##_OPS, apply_##datatype },

static const struct {
	size_t size;
	unsigned int ops;
	void (*apply)(unsigned int op, char *value, const char *operand, const char *compare);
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

/* Updates a private copy of the element at this offset in the target. */
static void apply(const struct comp_atomic *atomic, size_t offset, char *value)
{
	const char *compare = atomic->compare;

	if (atomic->old)
		memcpy((char *)atomic->old + offset, value, comp_atomic_size(atomic->datatype));
	if (atomic->op != FI_ATOMIC_READ)
		datatypes[atomic->datatype].apply(
			atomic->op, value, (const char *)atomic->operands + offset,
			comp_atomic_compares(atomic->op) ? compare + offset : NULL);
}

/* The word around a misaligned element may pass the end of an allocation, but never of a page. */
#define WHOLE_WORD __attribute__((no_sanitize("address")))

/* An update that changes nothing takes effect at the load, so read-only memory can be read. */
#define DEFINE_UPDATE(name, type, load, swap) \
	WHOLE_WORD static void name(const struct comp_atomic *atomic, size_t offset, \
				    char *element) \
	{ \
		const size_t inset = (uintptr_t)element % sizeof(type); \
		void *word = element - inset; \
		type seen, next; \
\
		do { \
			next = seen = load((type *)word); \
			apply(atomic, offset, (char *)&next + inset); \
		} while (next != seen && !swap((type *)word, seen, next)); \
	}

#define LOAD(word) __atomic_load_n(word, __ATOMIC_SEQ_CST)
DEFINE_UPDATE(update_1, uint8_t, LOAD, __sync_bool_compare_and_swap)
DEFINE_UPDATE(update_2, uint16_t, LOAD, __sync_bool_compare_and_swap)
DEFINE_UPDATE(update_4, uint32_t, LOAD, __sync_bool_compare_and_swap)
DEFINE_UPDATE(update_8, uint64_t, LOAD, __sync_bool_compare_and_swap)

#ifdef __x86_64__
/* Intel and AMD promise that this load is atomic on every CPU that has AVX. */
WHOLE_WORD static __uint128_t load_16(const __uint128_t *word)
{
	__uint128_t value;

	__asm__ volatile("movdqa %1, %0" : "=x"(value) : "m"(*word) : "memory");
	return value;
}

/* The compiler's own may be a call to libatomic, whose locks are private to a process. */
WHOLE_WORD static bool swap_16(__uint128_t *word, __uint128_t seen, __uint128_t next)
{
	uint64_t low = seen, high = seen >> 64;
	bool swapped;

	__asm__ volatile("lock cmpxchg16b %1"
			 : "=@ccz"(swapped), "+m"(*word), "+a"(low), "+d"(high)
			 : "b"((uint64_t)next), "c"((uint64_t)(next >> 64))
			 : "memory");
	return swapped;
}

DEFINE_UPDATE(update_16, __uint128_t, load_16, swap_16)
#endif

typedef void update_fn(const struct comp_atomic *atomic, size_t offset, char *element);

/*
 * For the least aligned word that holds an element, or NULL. Only the place within a page counts,
 * so all who map the element choose alike. A locked instruction across cache lines would stall
 * every core, and Linux may punish it with a sleep or a signal.
 */
static update_fn *update_for(const char *element, size_t size)
{
	const uintptr_t differing = (uintptr_t)element ^ ((uintptr_t)element + size - 1);

	if (differing < 2)
		return differing ? update_2 : update_1;
	if (differing < 8)
		return differing < 4 ? update_4 : update_8;
#ifdef __x86_64__
	if (differing < 16 && __builtin_cpu_supports("avx"))
		return update_16;
#endif
	return NULL;
}

/* The element's address, if it is in one piece of host memory, even across segments. Else NULL. */
static char *element_at(const struct comp_buffer *target, size_t offset, size_t size)
{
	struct comp_segment run = comp_buffer_at(target, offset);

	while (run.len < size) {
		struct comp_segment next = comp_buffer_at(target, offset + run.len);

		if (next.base != run.base + run.len || next.device)
			return NULL;
		run.len += next.len;
	}
	return run.device ? NULL : run.base;
}

static update_fn *update_at(const struct comp_buffer *target, size_t offset, size_t size)
{
	const char *element = element_at(target, offset, size);

	return element ? update_for(element, size) : NULL;
}

/*
 * One lock for all processes of a user, which have no memory of comp's in common. A lock on a byte
 * of a device leaves no file behind, and the kernel frees it if its holder dies.
 */
static int set_lock(int fd, short type)
{
	struct flock range = { .l_type = type, .l_start = geteuid(), .l_len = 1 };

	while (fcntl(fd, F_OFD_SETLKW, &range)) {
		if (errno != EINTR)
			return -errno;
	}
	return 0;
}

/* Works on a copy of the target from first to end, and writes back each run of changed elements. */
static int update_copy(const struct comp_atomic *atomic, const struct comp_buffer *target,
		       size_t first, size_t end)
{
	const size_t size = comp_atomic_size(atomic->datatype);
	char values[COMP_ATOMIC_MAX], before[ELEMENT_MAX];
	int ret = comp_buffer_read(target, first, values + first, end - first);

	for (size_t at = first; !ret && at < end; at += size) {
		memcpy(before, values + at, size);
		apply(atomic, at, values + at);
		if (!memcmp(before, values + at, size)) {
			ret = comp_buffer_write(target, first, values + first, at - first);
			first = at + size;
		}
	}
	return ret ? ret : comp_buffer_write(target, first, values + first, end - first);
}

/* From the first element that needs the lock, which the caller holds, to the last. */
static int update_rest(const struct comp_atomic *atomic, const struct comp_buffer *target,
		       size_t at)
{
	const size_t size = comp_atomic_size(atomic->datatype);
	int ret = 0;

	while (!ret && at < target->len) {
		const size_t first = at;
		update_fn *update = NULL;

		while (at < target->len && !(update = update_at(target, at, size)))
			at += size;
		ret = update_copy(atomic, target, first, at);
		if (!ret && update)
			update(atomic, at, element_at(target, at, size));
		at += size;
	}
	return ret;
}

/* Each call opens the device anew: threads and children that shared it would share the lock. */
static int update_locked(const struct comp_atomic *atomic, const struct comp_buffer *target,
			 size_t at)
{
	int fd = open("/dev/zero", O_WRONLY | O_CLOEXEC), ret;

	if (fd < 0)
		return -errno;
	ret = set_lock(fd, F_WRLCK);
	if (!ret) {
		ret = update_rest(atomic, target, at);
		/* Closing would not release it if another thread has forked meanwhile. */
		set_lock(fd, F_UNLCK);
	}
	close(fd);
	return ret;
}

int comp_atomic_execute(const struct comp_atomic *atomic, const struct comp_buffer *target)
{
	const size_t size = comp_atomic_size(atomic->datatype);

	for (size_t at = 0; at < target->len; at += size) {
		char *element = element_at(target, at, size);
		update_fn *update = element ? update_for(element, size) : NULL;

		if (!update)
			return update_locked(atomic, target, at);
		update(atomic, at, element);
	}
	return 0;
}
