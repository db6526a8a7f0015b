/* SPDX-License-Identifier: BSD-2-Clause */
/* The MPI that this process runs, if any. */
#ifndef COMP_MPI_H
#define COMP_MPI_H

#include <stdbool.h>

struct comp_mpi_network {
	const char *setting; /* as the user knows it */
	char *list;	     /* of interfaces and subnets; to be freed */
	bool excludes;
	bool binding; /* the MPI's own transport would use no other network either */
};

/* Returns false if no network was chosen. */
bool comp_mpi_network_read(struct comp_mpi_network *network);
/* Whether the code at this address is that of Open MPI's btl ofi. */
bool comp_mpi_is_btl_ofi(const void *code);
/* Whether btl_ofi_progress_threshold is 0. */
bool comp_mpi_btl_reads_after_each_send(void);
/* Makes Open MPI heed btl_ofi_latency. It must come before btl ofi opens a device. */
void comp_mpi_register_latency(void);

#endif /* COMP_MPI_H */
