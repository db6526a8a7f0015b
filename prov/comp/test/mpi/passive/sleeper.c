/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 0 acts on rank 1's window while that sleeps. It prints which calls finished meanwhile. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LEN (1 << 20)

enum call {
	PUT_GET,
	LARGE_PUT_GET,
	FETCH_AND_OP,
	LOCK,
	CALLS
};

static const char *const names[] = { "put-get", "large-put-get", "fetch-and-op", "lock" };

static void put_and_get(MPI_Win win, int len)
{
	char *out = malloc(len), *in = calloc(1, len);

	memset(out, len % 251, len);
	MPI_Put(out, len, MPI_BYTE, 1, 0, len, MPI_BYTE, win);
	MPI_Win_flush(1, win);
	MPI_Get(in, len, MPI_BYTE, 1, 0, len, MPI_BYTE, win);
	MPI_Win_flush(1, win);
	if (memcmp(in, out, len) != 0)
		MPI_Abort(MPI_COMM_WORLD, 1);
	free(out);
	free(in);
}

static void make(enum call call, MPI_Win win)
{
	int one = 1, old;

	if (call == FETCH_AND_OP) {
		MPI_Fetch_and_op(&one, &old, MPI_INT, 1, 0, MPI_SUM, win);
		MPI_Win_flush(1, win);
		return;
	}
	if (call == LOCK) {
		MPI_Win_unlock(1, win);
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
	}
	put_and_get(win, call == LARGE_PUT_GET ? LEN : 8);
}

/* The argument is the length of each sleep, in seconds. */
int main(int argc, char **argv)
{
	int rank, seconds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 4;
	char *memory = calloc(1, LEN);
	MPI_Win win;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Win_create(memory, LEN, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
	if (rank == 0) {
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
		put_and_get(win, 8);
	}
	for (enum call call = 0; call < CALLS; call++) {
		double start;

		MPI_Barrier(MPI_COMM_WORLD);
		start = MPI_Wtime();
		sleep(rank ? seconds : 1);
		if (rank)
			continue;
		make(call, win);
		printf("passive %s %s\n", names[call],
		       MPI_Wtime() - start < seconds - 1 ? "before" : "after");
		fflush(stdout);
	}
	if (rank == 0)
		MPI_Win_unlock(1, win);
	MPI_Win_free(&win);
	free(memory);
	return MPI_Finalize();
}
