/* SPDX-License-Identifier: BSD-2-Clause */
/* What comp advertises, and checking an application's hints against it. */
#ifndef COMP_INFO_H
#define COMP_INFO_H

#include <rdma/fabric.h>

#include "settings/settings.h"

/* The memory registration modes of libfabric 1.4, whose names later headers warn about. */
#define COMP_MR_BASIC (1 << 0)
#define COMP_MR_SCALABLE (1 << 1)
/* With these, a key can say how RDMA reaches its region. */
#define COMP_MR_RDMA (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

#define COMP_TX_OP_FLAGS \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
	 FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define COMP_RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

int comp_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		 const struct fi_info *hints, struct fi_info **info);

/* Returns -FI_ENODATA, and logs why, if comp cannot meet hints, which may be NULL. */
int comp_check_hints(uint32_t version, const struct fi_info *hints);

/* Makes comp's entry for a lower one. NULL when out of memory. */
struct fi_info *comp_make_entry(uint32_t version, enum fi_ep_type type, const struct fi_info *lower,
				const struct fi_info *hints, const char *prov_name,
				const struct comp_settings *settings);

#endif /* COMP_INFO_H */
