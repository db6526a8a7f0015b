/* SPDX-License-Identifier: BSD-2-Clause */
/* Two processes that update one element at once lose no update, wherever the element lies. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/arithmetic.h"

/* A case runs until the processes have come between each other's steps this often. */
#define OVERTAKINGS 12
#define STEPS_MIN 2000
#define SECONDS 120
#define GUARD 0xa5

struct place {
	unsigned int datatype;
	size_t offset;
	size_t cut; /* if not 0, the second process has the element in two segments */
	size_t gap; /* between the segments, which then both processes have */
};

static struct {
	_Alignas(64) char bytes[192];
	atomic_uint overtakings;
	uint64_t steps[2], sum_of_fetched[2];
} * shared;

/* The real part of a complex number comes first. */
union number {
	uint32_t u32;
	uint64_t u64;
	__uint128_t u128;
	double f64[2];
	long double wide[2];
};

/* Every part of the element counts, so that a torn one shows. */
static union number one_of(unsigned int datatype)
{
	if (datatype == FI_DOUBLE_COMPLEX)
		return (union number){ .f64 = { 1, 1 } };
	if (datatype == FI_LONG_DOUBLE || datatype == FI_LONG_DOUBLE_COMPLEX)
		return (union number){ .wide = { 1, 1 } };
	return (union number){ .u128 = (__uint128_t)1 << 64 | 1 };
}

/* Gives a count that no step can have if the parts disagree. */
static uint64_t steps_in(unsigned int datatype, const union number *number)
{
	switch (datatype) {
	case FI_UINT32:
		return number->u32;
	case FI_UINT64:
		return number->u64;
	case FI_UINT128:
		return number->u128 >> 64 == number->u64 ? number->u64 : UINT32_MAX;
	case FI_DOUBLE_COMPLEX:
		return number->f64[0] == number->f64[1] ? (uint64_t)number->f64[0] : UINT32_MAX;
	case FI_LONG_DOUBLE:
		return (uint64_t)number->wide[0];
	default:
		return number->wide[0] == number->wide[1] ? (uint64_t)number->wide[0] : UINT32_MAX;
	}
}

static struct comp_buffer target_of(const struct place *place, int who)
{
	size_t size = comp_atomic_size(place->datatype), cut = who || place->gap ? place->cut : 0;
	char *base = shared->bytes + place->offset;

	return (struct comp_buffer){ size,
				     2,
				     { { .base = base, .len = cut },
				       { .base = base + cut + place->gap, .len = size - cut } } };
}

static int keep_adding(const struct place *place, int who)
{
	const struct comp_buffer target = target_of(place, who);
	union number one = one_of(place->datatype), old;
	const struct comp_atomic add = { place->datatype, FI_SUM, &one, NULL, &old };
	uint64_t steps = 0, sum = 0, expected = 0;

	alarm(SECONDS);
	for (; steps < STEPS_MIN || shared->overtakings < OVERTAKINGS; steps++) {
		uint64_t count;

		if (comp_atomic_execute(&add, &target))
			return 1;
		count = steps_in(place->datatype, &old);
		if (count != expected)
			shared->overtakings++;
		expected = count + 1;
		sum += count;
	}
	shared->steps[who] = steps;
	shared->sum_of_fetched[who] = sum;
	return 0;
}

static void no_update_is_lost(void **state)
{
	const struct place *place = *state;
	const struct comp_buffer target = target_of(place, 0);
	union number end = { 0 }, guard;
	uint64_t steps;
	int status;

	memset(shared, 0, sizeof(*shared));
	memset(shared->bytes, GUARD, sizeof(shared->bytes));
	comp_buffer_write(&target, 0, &end, target.len);
	for (int who = 0; who < 2; who++) {
		if (!fork())
			_exit(keep_adding(place, who));
	}
	for (int who = 0; who < 2; who++) {
		assert_true(wait(&status) > 0);
		assert_int_equal(status, 0);
	}

	steps = shared->steps[0] + shared->steps[1];
	comp_buffer_read(&target, 0, &end, target.len);
	assert_int_equal(steps_in(place->datatype, &end), steps);
	/* Each count was fetched once. */
	assert_int_equal(shared->sum_of_fetched[0] + shared->sum_of_fetched[1],
			 steps * (steps - 1) / 2);
	comp_buffer_write(&target, 0, memset(&guard, GUARD, sizeof(guard)), target.len);
	for (size_t i = 0; i < sizeof(shared->bytes); i++)
		assert_int_equal((uint8_t)shared->bytes[i], GUARD);
}

/* Some of these lie within a word and some do not, so one call takes both routes by turns. */
static void misaligned_vector_changes_where_it_should(void **state)
{
	enum {
		COUNT = 24
	};

	for (size_t offset = 0; offset < 16; offset++) {
		uint32_t start[COUNT], compare[COUNT], operands[COUNT], old[COUNT], end[COUNT];
		const struct comp_atomic swap = { FI_UINT32, FI_CSWAP, operands, compare, old };
		char *base = shared->bytes + offset;
		const struct comp_buffer target = { sizeof(start),
						    2,
						    { { .base = base, .len = 41 },
						      { .base = base + 50,
							.len = sizeof(start) - 41 } } };

		for (uint32_t i = 0; i < COUNT; i++) {
			start[i] = 0x01010101 * i;
			compare[i] = start[i] + (i % 3 == 0);
			operands[i] = ~start[i];
		}
		comp_buffer_write(&target, 0, start, sizeof(start));
		assert_int_equal(comp_atomic_execute(&swap, &target), 0);
		comp_buffer_read(&target, 0, end, sizeof(end));
		assert_memory_equal(old, start, sizeof(start));
		for (size_t i = 0; i < COUNT; i++)
			assert_int_equal(end[i], i % 3 ? operands[i] : start[i]);
	}
}

#define AT(type, ...) \
	{ \
		.name = "no_update_is_lost/" #type ", " #__VA_ARGS__, \
		.test_func = no_update_is_lost, .initial_state = &(struct place) \
		{ \
			.datatype = (type), .offset = __VA_ARGS__ \
		} \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		AT(FI_UINT32, 0),
		AT(FI_UINT32, 1),
		AT(FI_UINT32, 6),
		AT(FI_UINT32, 62),
		AT(FI_UINT64, 0),
		AT(FI_UINT64, 4),
		AT(FI_UINT64, 61),
		AT(FI_UINT64, 0, .cut = 3),
		AT(FI_UINT64, 0, .cut = 1, .gap = 64),
		AT(FI_UINT128, 0),
		AT(FI_UINT128, 56),
		AT(FI_LONG_DOUBLE, 16),
		AT(FI_DOUBLE_COMPLEX, 0),
		AT(FI_DOUBLE_COMPLEX, 8),
		AT(FI_LONG_DOUBLE_COMPLEX, 0),
		AT(FI_LONG_DOUBLE_COMPLEX, 48, .cut = 16),
		cmocka_unit_test(misaligned_vector_changes_where_it_should),
	};

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	return shared == MAP_FAILED ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
