/* SPDX-License-Identifier: BSD-2-Clause */
/* The address vector. Its entries reach the provider below only when they are first used. */
#ifndef COMP_AV_H
#define COMP_AV_H

#include "fid/domain.h"

struct comp_av {
	struct fid_av fid;
	struct comp_domain *domain;
	atomic_size_t users;
	struct comp_addresses addresses;
};

int comp_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		 void *context);

#endif /* COMP_AV_H */
