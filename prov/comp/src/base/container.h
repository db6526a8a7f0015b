/* SPDX-License-Identifier: BSD-2-Clause */
/* container_of(), which libfabric's headers provide only before 2.0. */
#ifndef COMP_CONTAINER_H
#define COMP_CONTAINER_H

#include <rdma/fabric.h>
#include <stddef.h>

#ifndef container_of
#define container_of(pointer, type, field) ((type *)((char *)(pointer)-offsetof(type, field)))
#endif

#endif /* COMP_CONTAINER_H */
