/* SPDX-License-Identifier: BSD-2-Clause */
/* The network that the user chose for this process's MPI. */
#ifndef COMP_MPI_NETWORK_H
#define COMP_MPI_NETWORK_H

#include <stdbool.h>

struct comp_mpi_network {
	const char *setting; /* as the user knows it */
	char *list;	     /* of interfaces and subnets; to be freed */
	bool excludes;
	bool binding; /* the MPI's own transport would use no other network either */
};

/* Returns false if no network was chosen. */
bool comp_mpi_network_read(struct comp_mpi_network *network);

#endif /* COMP_MPI_NETWORK_H */
