/* SPDX-License-Identifier: BSD-2-Clause */
/* The codec in an fi_info: asked for by ep_attr->protocol, and reported by nic->prov_attr. */
#ifndef COMP_CHOICE_H
#define COMP_CHOICE_H

#include <rdma/fabric.h>

#include "settings/settings.h"

/* Provider-specific, and with no choice of codec. */
#define COMP_PROTOCOL (1U << 31)

/* Puts the protocol's choice, if any, in settings. Logs and returns -FI_ENODATA if unknown. */
int comp_choice_apply(uint32_t protocol, struct comp_settings *settings);

/* A copy of lower, which may be NULL, that also reports the settings. NULL when out of memory. */
struct fid_nic *comp_choice_nic(struct fid_nic *lower, const struct comp_settings *settings);

#endif /* COMP_CHOICE_H */
