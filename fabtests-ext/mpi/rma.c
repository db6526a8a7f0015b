/* SPDX-License-Identifier: BSD-2-Clause */
/* One-sided tests. Each rank works on its partner's window. */
#include "tests.h"

static MPI_Win expose(double *data, size_t count)
{
	MPI_Win window;

	MPI_Win_create(data, count * sizeof(*data), sizeof(*data), MPI_INFO_NULL, WORLD, &window);
	return window;
}

static void test_put(void)
{
	double *data = poisoned((LARGE + 2) * sizeof(*data));
	MPI_Win window = expose(data, LARGE + 2);

	MPI_Win_fence(0, window);
	MPI_Put(values(rank, LARGE), LARGE, MPI_DOUBLE, partner, 1, LARGE, MPI_DOUBLE, window);
	MPI_Win_fence(0, window);
	CHECK(has_values(data + 1, partner, 0, LARGE));
	CHECK(is_poisoned(data, sizeof(*data)) && is_poisoned(data + LARGE + 1, sizeof(*data)));
	MPI_Win_free(&window);
}

/* The read must see the atomic update that was flushed before it. */
static void test_get(void)
{
	double *data = poisoned(LARGE * sizeof(*data)), step = 5, before;
	MPI_Win window = expose(values(rank, LARGE), LARGE);

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, partner, 0, window);
	MPI_Fetch_and_op(&step, &before, MPI_DOUBLE, partner, 0, MPI_SUM, window);
	MPI_Win_flush(partner, window);
	MPI_Get(data, LARGE, MPI_DOUBLE, partner, 0, LARGE, MPI_DOUBLE, window);
	MPI_Win_unlock(partner, window);
	CHECK(before == value(partner, 0) && data[0] == before + step);
	CHECK(has_values(data + 1, partner, 1, LARGE - 1));
	MPI_Win_free(&window);
}

const struct test rma_tests[] = {
	{ "rma-put", test_put },
	{ "rma-get", test_get },
	{ NULL, NULL },
};
