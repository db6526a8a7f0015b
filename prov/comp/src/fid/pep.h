/* SPDX-License-Identifier: BSD-2-Clause */
/* The passive endpoint, and the connection requests that it hands to the application. */
#ifndef COMP_PEP_H
#define COMP_PEP_H

#include "ep/endpoint.h"
#include "fid/eq.h"

int comp_pep_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
		  void *context);

/*
 * Points a lower entry at what lies under an fi_info's handle: a listener, or a request, whose
 * invitation lasts until the handle is taken.
 */
int comp_handle_lower(struct fid *handle, struct fi_info *entry,
		      const struct comp_invitation **invitation);
/* An endpoint has taken the handle over. */
void comp_handle_taken(struct fid *handle);

#endif /* COMP_PEP_H */
