/* SPDX-License-Identifier: BSD-2-Clause */
/* Collective tests. Each rank contributes the values whose seed is its rank. */
#include "tests.h"

static double *blocks(int count)
{
	return poisoned(sizeof(double) * LARGE * count);
}

/* One block of the sum over the ranks below end. */
static void check_sum(const double *data, int end, size_t first)
{
	for (size_t i = 0; i < LARGE; i++) {
		double sum = 0;

		for (int from = 0; from < end; from++)
			sum += value(from, first + i);
		CHECK(data[i] == sum);
	}
}

/* One block from each rank. */
static void check_gathered(const double *data, size_t first)
{
	for (int from = 0; from < ranks; from++)
		CHECK(has_values(data + from * LARGE, from, first, LARGE));
}

static void test_bcast(void)
{
	for (int root = 0; root < ranks; root++) {
		double *data = rank == root ? values(root, LARGE) : blocks(1);

		MPI_Bcast(data, LARGE, MPI_DOUBLE, root, WORLD);
		CHECK(has_values(data, root, 0, LARGE));
	}
}

static void test_gather_scatter(void)
{
	double *all = blocks(ranks), *mine = blocks(1);

	MPI_Gather(values(rank, LARGE), LARGE, MPI_DOUBLE, all, LARGE, MPI_DOUBLE, 0, WORLD);
	if (!rank)
		check_gathered(all, 0);
	MPI_Scatter(all, LARGE, MPI_DOUBLE, mine, LARGE, MPI_DOUBLE, 0, WORLD);
	CHECK(has_values(mine, rank, 0, LARGE));
}

static void test_allgather(void)
{
	double *all = blocks(ranks);

	MPI_Allgather(values(rank, LARGE), LARGE, MPI_DOUBLE, all, LARGE, MPI_DOUBLE, WORLD);
	check_gathered(all, 0);
}

static void test_alltoall(void)
{
	double *all = blocks(ranks);

	MPI_Alltoall(values(rank, ranks * LARGE), LARGE, MPI_DOUBLE, all, LARGE, MPI_DOUBLE, WORLD);
	check_gathered(all, rank * LARGE);
}

/* Every pair meets at once, with a word, one packet and several chunks, in little memory. */
static void test_pairs(void)
{
	static const int counts[] = { 1, 2501, 40001 };

	for (size_t i = 0; i < sizeof(counts) / sizeof(*counts); i++) {
		size_t count = counts[i];
		double *all = poisoned(sizeof(double) * count * ranks);

		MPI_Alltoall(values(rank, ranks * count), counts[i], MPI_DOUBLE, all, counts[i],
			     MPI_DOUBLE, WORLD);
		for (int from = 0; from < ranks; from++)
			CHECK(has_values(all + from * count, from, rank * count, count));
	}
}

static void test_allreduce(void)
{
	double *data = values(rank, LARGE);

	MPI_Allreduce(MPI_IN_PLACE, data, LARGE, MPI_DOUBLE, MPI_SUM, WORLD);
	check_sum(data, ranks, 0);
}

static void test_reduce_scatter(void)
{
	double *sum = blocks(1);

	MPI_Reduce_scatter_block(values(rank, ranks * LARGE), sum, LARGE, MPI_DOUBLE, MPI_SUM,
				 WORLD);
	check_sum(sum, ranks, rank * LARGE);
}

static void test_scan(void)
{
	double *sum = blocks(1);

	MPI_Scan(values(rank, LARGE), sum, LARGE, MPI_DOUBLE, MPI_SUM, WORLD);
	check_sum(sum, rank + 1, 0);
}

/* Two collectives are in flight at once, on communicators that must not mix. */
static void test_nonblocking(void)
{
	double *mine = values(rank, LARGE), *sum = blocks(1), *all = blocks(ranks);
	MPI_Request reduce, gather;
	MPI_Comm other;

	MPI_Comm_dup(WORLD, &other);
	MPI_Iallreduce(mine, sum, LARGE, MPI_DOUBLE, MPI_SUM, WORLD, &reduce);
	MPI_Iallgather(mine, LARGE, MPI_DOUBLE, all, LARGE, MPI_DOUBLE, other, &gather);
	MPI_Wait(&gather, MPI_STATUS_IGNORE);
	MPI_Wait(&reduce, MPI_STATUS_IGNORE);
	MPI_Comm_free(&other);
	check_sum(sum, ranks, 0);
	check_gathered(all, 0);
}

const struct test coll_tests[] = {
	{ "bcast", test_bcast },
	{ "gather-scatter", test_gather_scatter },
	{ "allgather", test_allgather },
	{ "alltoall", test_alltoall },
	{ "pairs", test_pairs },
	{ "allreduce", test_allreduce },
	{ "reduce-scatter", test_reduce_scatter },
	{ "scan", test_scan },
	{ "nonblocking", test_nonblocking },
	{ NULL, NULL },
};
