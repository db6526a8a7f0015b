/* SPDX-License-Identifier: BSD-2-Clause */
/* Provider names: whether the user asked for comp, over what, and what to call the result. */
#ifndef COMP_NAMES_H
#define COMP_NAMES_H

#include <rdma/fabric.h>
#include <stdbool.h>

#define COMP_PROV_NAME "ofi_comp"
#define COMP_CHOICES_MAX 8

/* What a name says lies below. ofi_rxm is only repeated in the label: comp does not use it. */
struct comp_route {
	char core[FI_NAME_MAX];
	bool rxm;
};

struct comp_choice {
	struct comp_route route;
	/* The entry's prov_name, to which libfabric appends ";ofi_comp". */
	char label[3 * FI_NAME_MAX];
};

/* Reads a name such as "comp;tcp", which ends at a comma. Returns whether it names comp. */
bool comp_parse_name(const char *name, struct comp_route *route);

/* What FI_PROVIDER and the hinted name, which may be NULL, select. Returns the count. */
size_t comp_choose(const char *hinted, struct comp_choice *choices);
/* For a route that gave no entry. Speaks up if its lower provider is probably misspelt. */
void comp_explain_no_core(const struct comp_route *route);

#endif /* COMP_NAMES_H */
