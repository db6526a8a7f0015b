/* SPDX-License-Identifier: BSD-2-Clause */
/* What the MPI tests share: ranks, data that is checked on arrival, and the tables of tests. */
#ifndef MPI_TESTS_H
#define MPI_TESTS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#define WORLD MPI_COMM_WORLD
/* Doubles in a message of several chunks; odd, so that the last chunk is ragged. */
#define LARGE 131101
#define POISON 0xa5

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

struct test {
	const char *name;
	void (*run)(void);
};

/* Each table ends with a NULL name. */
extern const struct test pt2pt_tests[], coll_tests[], rma_tests[];

extern int rank, ranks;
/* Ranks are paired across the link. Those on the first host lead. */
extern int partner;
extern bool leader;

_Noreturn void check_failed(const char *condition, const char *file, int line);

/* Whole numbers, so that their sums are exact in any order. No two seeds give the same data. */
double value(int seed, size_t i);
/* These buffers last until the test ends. */
double *values(int seed, size_t count);
void *poisoned(size_t bytes);

bool has_values(const double *data, int seed, size_t first, size_t count);
bool is_poisoned(const void *data, size_t bytes);
int count_of(const MPI_Status *status, MPI_Datatype type);

#endif /* MPI_TESTS_H */
