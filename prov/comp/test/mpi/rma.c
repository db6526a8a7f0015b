/* SPDX-License-Identifier: BSD-2-Clause */
/* One-sided tests. Each rank works on its partner's window. */
#include "tests.h"

#include <unistd.h>

#define BLOCKS ((size_t)4096)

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

/* Open MPI 5 makes a put or a get of each block. */
static void test_strided(void)
{
	double *data = poisoned(2 * BLOCKS * sizeof(*data)),
	       *back = poisoned(BLOCKS * sizeof(*back));
	MPI_Win window = expose(data, 2 * BLOCKS);
	MPI_Datatype every_other;

	MPI_Type_vector(BLOCKS, 1, 2, MPI_DOUBLE, &every_other);
	MPI_Type_commit(&every_other);
	MPI_Win_fence(0, window);
	MPI_Put(values(rank, BLOCKS), BLOCKS, MPI_DOUBLE, partner, 0, 1, every_other, window);
	MPI_Win_fence(0, window);
	for (size_t i = 0; i < BLOCKS; i++)
		CHECK(data[2 * i] == value(partner, i) &&
		      is_poisoned(&data[2 * i + 1], sizeof(*data)));
	MPI_Get(back, BLOCKS, MPI_DOUBLE, partner, 0, 1, every_other, window);
	MPI_Win_fence(0, window);
	CHECK(has_values(back, rank, 0, BLOCKS));
	MPI_Type_free(&every_other);
	MPI_Win_free(&window);
}

/* The target's only calls are on its own window, which need not reach the network. */
static void poll_own_window(MPI_Comm comm)
{
	double *data = poisoned((LARGE + 1) * sizeof(*data)), one = 1, flag = 0;
	MPI_Win window;
	int me, size;

	MPI_Comm_rank(comm, &me);
	MPI_Comm_size(comm, &size);
	data[LARGE] = 0;
	MPI_Win_create(data, (LARGE + 1) * sizeof(*data), sizeof(*data), MPI_INFO_NULL, comm,
		       &window);
	MPI_Win_lock_all(0, window);
	MPI_Barrier(comm);
	if (me >= (size + 1) / 2) {
		int target = me - (size + 1) / 2;

		/* Long enough for the target to have left the barrier. */
		usleep(50000);
		MPI_Put(values(target, LARGE), LARGE, MPI_DOUBLE, target, 0, LARGE, MPI_DOUBLE,
			window);
		MPI_Win_flush(target, window);
		MPI_Accumulate(&one, 1, MPI_DOUBLE, target, LARGE, 1, MPI_DOUBLE, MPI_SUM, window);
	} else if (me < size / 2) {
		while (!flag) {
			MPI_Fetch_and_op(NULL, &flag, MPI_DOUBLE, me, LARGE, MPI_NO_OP, window);
			MPI_Win_flush_local(me, window);
		}
		MPI_Win_sync(window);
		CHECK(has_values(data, me, 0, LARGE));
	}
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
}

/* Open MPI treats a window within one host differently. */
static void test_passive(void)
{
	MPI_Comm host;

	poll_own_window(WORLD);
	MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
	poll_own_window(host);
	MPI_Comm_free(&host);
}

/* Open MPI would hand one integer to btl ofi as an atomic, and that has only add and swap. */
static void test_reduce(void)
{
	long *data = poisoned(2 * sizeof(*data)), bit = 1L << rank;
	MPI_Win window;

	data[0] = data[1] = 0;
	MPI_Win_create(data, 2 * sizeof(*data), sizeof(*data), MPI_INFO_NULL, WORLD, &window);
	MPI_Win_fence(0, window);
	for (int target = 0; target < ranks; target++) {
		MPI_Accumulate(&bit, 1, MPI_LONG, target, 0, 1, MPI_LONG, MPI_BOR, window);
		MPI_Accumulate(&bit, 1, MPI_LONG, target, 1, 1, MPI_LONG, MPI_MAX, window);
	}
	MPI_Win_fence(0, window);
	CHECK(data[0] == (1L << ranks) - 1 && data[1] == 1L << (ranks - 1));
	MPI_Win_free(&window);
}

/* Open MPI 4.1's osc rdma hands btl ofi no memory key for a window that is within one host. */
static void test_swap(void)
{
	long word = 1, expected = 1, desired = 2, found = 0;
	MPI_Win window;

	MPI_Win_create(&word, sizeof(word), 1, MPI_INFO_NULL, MPI_COMM_SELF, &window);
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
	MPI_Compare_and_swap(&desired, &expected, &found, MPI_LONG, 0, 0, window);
	MPI_Win_unlock(0, window);
	MPI_Win_free(&window);
	CHECK(found == expected && word == desired);
}

/* Several ranks' swaps reach one target together, as they do in a lock that a program builds. */
static void test_contend(void)
{
	const long rounds = 50;
	long counter = 0, expected = 0, found;
	MPI_Win window;

	MPI_Win_create(&counter, sizeof(counter), 1, MPI_INFO_NULL, WORLD, &window);
	MPI_Win_lock_all(0, window);
	for (long done = 0; rank && done < rounds; expected = found) {
		long desired = expected + 1;

		MPI_Compare_and_swap(&desired, &expected, &found, MPI_LONG, 0, 0, window);
		MPI_Win_flush(0, window);
		done += found == expected;
	}
	MPI_Win_unlock_all(window);
	MPI_Barrier(WORLD);
	MPI_Win_free(&window);
	CHECK(rank || counter == rounds * (ranks - 1));
}

const struct test rma_tests[] = {
	{ "rma-put", test_put },	 { "rma-get", test_get },
	{ "rma-strided", test_strided }, { "rma-passive", test_passive },
	{ "rma-reduce", test_reduce },	 { "rma-swap", test_swap },
	{ "rma-contend", test_contend }, { NULL, NULL },
};
