/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of tcp's interfaces comp offers, and in what order. An MPI takes the first. */
#ifndef COMP_INTERFACES_H
#define COMP_INTERFACES_H

#include "fid/names.h"

/*
 * For a query that names no address or interface. Keeps those of route's entries that are on the
 * network chosen for the MPI, and puts the likeliest first. *list may end up empty.
 */
void comp_interfaces_arrange(const struct comp_route *route, struct fi_info **list);

/* For such a query that has found nothing on any route, of which this was the last. */
void comp_interfaces_explain_none(const struct comp_route *route);

#endif /* COMP_INTERFACES_H */
