/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 0 frees the request of a send and finalizes. Rank 1 comes late, and must get the message. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#define COUNT (1 << 18)
#define LATE_SECONDS 8

static unsigned int data[COUNT];

static unsigned int value(unsigned int i)
{
	return i * 2654435761U;
}

int main(int argc, char **argv)
{
	MPI_Request request;
	int rank, wrong = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank) {
		sleep(LATE_SECONDS);
		MPI_Recv(data, COUNT, MPI_UNSIGNED, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		for (unsigned int i = 0; i < COUNT; i++)
			wrong += data[i] != value(i);
		puts(wrong ? "damaged" : "arrived");
	} else {
		for (unsigned int i = 0; i < COUNT; i++)
			data[i] = value(i);
		MPI_Isend(data, COUNT, MPI_UNSIGNED, 1, 0, MPI_COMM_WORLD, &request);
		MPI_Request_free(&request);
	}
	/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): not waiting is the point */
	MPI_Finalize();
	return wrong != 0;
}
