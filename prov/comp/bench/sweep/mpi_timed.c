/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * mpi_timed pingpong|exchange FILE BYTES STEPS
 *
 * Times messages between ranks 0 and 1, and prints the microseconds of one way or of one exchange.
 * That is the median of several batches of STEPS, so a batch that lost its core does not count.
 * Any further rank talks to both once, which opens their network connections, and then sleeps.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define BATCHES 21

static char payload[2 << 20], received[sizeof(payload)];
static int rank, ranks;

static void require(bool holds, const char *complaint)
{
	if (holds)
		return;
	fprintf(stderr, "mpi_timed: %s\n", complaint);
	MPI_Abort(WORLD, 1);
	exit(1);
}

/* Returns the number of whole messages in the file. */
static size_t load(const char *path, int bytes)
{
	FILE *file = fopen(path, "rb");
	size_t messages;

	require(file, "cannot open the file");
	messages = fread(payload, 1, sizeof(payload), file) / bytes;
	fclose(file);
	require(messages, "the file is shorter than a message");
	return messages;
}

static void exchange(const char *data, int bytes, int peer)
{
	MPI_Sendrecv(data, bytes, MPI_BYTE, peer, 0, received, bytes, MPI_BYTE, peer, 0, WORLD,
		     MPI_STATUS_IGNORE);
}

static void ping_pong(const char *data, int bytes, int peer)
{
	if (rank < peer)
		MPI_Send(data, bytes, MPI_BYTE, peer, 0, WORLD);
	MPI_Recv(received, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
	if (rank > peer)
		MPI_Send(data, bytes, MPI_BYTE, peer, 0, WORLD);
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double time_step(bool both_ways, size_t messages, int bytes, long steps)
{
	double seconds[BATCHES];
	const char *data = payload;
	size_t sent = 0;

	for (int batch = 0; batch < BATCHES; batch++) {
		double start = MPI_Wtime();

		for (long step = 0; step < steps; step++) {
			data = payload + sent++ % messages * bytes;
			(both_ways ? exchange : ping_pong)(data, bytes, !rank);
		}
		seconds[batch] = (MPI_Wtime() - start) / (double)steps;
		require(!memcmp(received, data, bytes), "wrong data arrived");
	}
	qsort(seconds, BATCHES, sizeof(*seconds), by_value);
	return seconds[BATCHES / 2] / (both_ways ? 1 : 2);
}

/* A barrier that leaves the cores to the ranks that are being timed. */
static void sleep_in_barrier(void)
{
	MPI_Request request;
	int done = 0;

	MPI_Ibarrier(WORLD, &request);
	while (!done) {
		usleep(20000);
		MPI_Test(&request, &done, MPI_STATUS_IGNORE);
	}
}

int main(int argc, char **argv)
{
	long bytes, steps;
	size_t messages;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	require(argc == 5 && ranks > 1, "usage: mpi_timed pingpong|exchange FILE BYTES STEPS");
	bytes = strtol(argv[3], NULL, 10);
	steps = strtol(argv[4], NULL, 10);
	require(bytes > 0 && bytes <= (long)sizeof(payload) && steps > 0, "bad BYTES or STEPS");
	messages = load(argv[2], (int)bytes);

	for (int peer = 0; peer < ranks; peer++)
		if ((rank < 2) != (peer < 2))
			exchange(payload, 1, peer);
	if (rank < 2) {
		double seconds =
			time_step(!strcmp(argv[1], "exchange"), messages, (int)bytes, steps);

		if (!rank)
			printf("%.3f\n", seconds * 1e6);
	}
	sleep_in_barrier();
	MPI_Finalize();
	return 0;
}
