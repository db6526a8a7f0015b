/* SPDX-License-Identifier: BSD-2-Clause */
/* The fabric. It only names what lies below: each domain and listener opens its own. */
#ifndef COMP_FABRIC_H
#define COMP_FABRIC_H

#include <stdatomic.h>

#include "fid/names.h"

struct comp_fabric {
	struct fid_fabric fid;
	struct comp_route route;
	atomic_size_t users;
};

int comp_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);

#endif /* COMP_FABRIC_H */
