/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the provider below, knowing its quirks, and opening its fabric. */
#ifndef COMP_LOWER_H
#define COMP_LOWER_H

#include <rdma/fi_domain.h>
#include <stdbool.h>

struct comp_quirks {
	const char *name;
	uint32_t before; /* the row holds for libfabric versions below this one, or all if 0 */
	/* Packets land in a shared receive queue, and bodies are pulled by RDMA read. */
	bool rdma;
	/* Each read of a CQ visits all its endpoints, even the idle ones. */
	bool walks_endpoints;
	/* The prov_errno of an access that the peer refuses; or 0. */
	int access_errno;
};

struct comp_lower {
	struct fi_info *info;
	struct fid_fabric *fabric;
	const struct comp_quirks *quirks;
	char name[FI_NAME_MAX];
	bool hmem; /* it was opened with FI_HMEM */
};

/*
 * Lists the connected endpoints of core that suit the addresses in hints, which may be NULL. With
 * FI_HMEM among the flags, only those that reach device memory.
 */
int comp_lower_getinfo(const char *core, const char *node, const char *service, uint64_t flags,
		       const struct fi_info *hints, struct fi_info **list);

/* Opens the lower fabric that lies under one of comp's entries. */
int comp_lower_open(struct comp_lower *lower, const char *core, const struct fi_info *upper);
void comp_lower_close(struct comp_lower *lower);

/* The lower entry with the addresses of upper. It borrows from both, so it is not to be freed. */
struct fi_info comp_lower_entry(const struct comp_lower *lower, const struct fi_info *upper);

#endif /* COMP_LOWER_H */
