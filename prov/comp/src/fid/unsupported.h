/* SPDX-License-Identifier: BSD-2-Clause */
/* What fills the entries of libfabric's operation tables that comp does not offer. */
#ifndef COMP_UNSUPPORTED_H
#define COMP_UNSUPPORTED_H

#include <rdma/fabric.h>

static inline ssize_t comp_nosys(void)
{
	return -FI_ENOSYS;
}

/* One function serves all signatures: on every 64-bit ABI the caller cleans up its arguments. */
#define COMP_NOSYS ((void *)comp_nosys)

#endif /* COMP_UNSUPPORTED_H */
