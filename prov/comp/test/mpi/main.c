/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs the named MPI tests on an even number of ranks under two-hosts, and prints for each
 * "passed NAME BYTES PACKETS", with what crossed the link. A failed check aborts the job.
 */
#include "tests.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct buffer {
	struct buffer *next;
	double data[];
};

struct traffic {
	unsigned long long bytes, packets;
};

static const struct test *const tables[] = { pt2pt_tests, coll_tests, rma_tests, NULL };
static struct buffer *buffers;

int rank, ranks, partner;
bool leader;

void check_failed(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: rank %d: %s is false\n", file, line, rank, condition);
	MPI_Abort(WORLD, 1);
	exit(1);
}

double value(int seed, size_t i)
{
	size_t noise = (i + seed) * 2654435761U >> 13 & 0xff;

	return (double)(((size_t)seed << 24) + 3 * i + noise);
}

void *poisoned(size_t bytes)
{
	struct buffer *buffer = malloc(sizeof(*buffer) + bytes);

	CHECK(buffer);
	buffer->next = buffers;
	buffers = buffer;
	return memset(buffer->data, POISON, bytes);
}

double *values(int seed, size_t count)
{
	double *data = poisoned(count * sizeof(*data));

	for (size_t i = 0; i < count; i++)
		data[i] = value(seed, i);
	return data;
}

bool has_values(const double *data, int seed, size_t first, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (data[i] != value(seed, first + i))
			return false;
	return true;
}

bool is_poisoned(const void *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		if (((const unsigned char *)data)[i] != POISON)
			return false;
	return true;
}

int count_of(const MPI_Status *status, MPI_Datatype type)
{
	int count;

	MPI_Get_count(status, type, &count);
	return count;
}

static unsigned long long read_counter(const char *direction, const char *unit)
{
	unsigned long long count;
	char path[64];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/class/net/link0/statistics/%s_%s", direction, unit);
	file = fopen(path, "r");
	CHECK(file);
	CHECK(fscanf(file, "%llu", &count) == 1);
	fclose(file);
	return count;
}

/* The barriers keep one test's traffic out of the next one's count. */
static struct traffic link_traffic(void)
{
	struct traffic traffic;

	MPI_Barrier(WORLD);
	traffic.bytes = read_counter("rx", "bytes") + read_counter("tx", "bytes");
	traffic.packets = read_counter("rx", "packets") + read_counter("tx", "packets");
	MPI_Barrier(WORLD);
	return traffic;
}

static void run(const struct test *test)
{
	struct traffic before = link_traffic(), after;

	test->run();
	after = link_traffic();
	if (!rank) {
		printf("passed %s %llu %llu\n", test->name, after.bytes - before.bytes,
		       after.packets - before.packets);
		fflush(stdout);
	}
	while (buffers) {
		struct buffer *next = buffers->next;

		free(buffers);
		buffers = next;
	}
}

static const struct test *find(const char *name)
{
	for (const struct test *const *table = tables; *table; table++)
		for (const struct test *test = *table; test->name; test++)
			if (!strcmp(test->name, name))
				return test;
	fprintf(stderr, "There is no test '%s'; --list names them\n", name);
	exit(2);
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "--list")) {
		for (const struct test *const *table = tables; *table; table++)
			for (const struct test *test = *table; test->name; test++)
				puts(test->name);
		return 0;
	}

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	CHECK(ranks % 2 == 0);
	partner = (rank + ranks / 2) % ranks;
	leader = rank < partner;
	for (int i = 1; i < argc; i++)
		run(find(argv[i]));
	MPI_Finalize();
	return 0;
}
