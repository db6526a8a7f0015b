/* SPDX-License-Identifier: BSD-2-Clause */
/* Packets as they arrive: whose they are, putting them back in order, and handing them on. */
#ifndef COMP_INFLOW_H
#define COMP_INFLOW_H

#include "engine/engine.h"

/* packet is untrusted, aligned to 8 bytes, and free for reuse on return. */
void comp_inflow_take(struct comp_engine *engine, const void *packet, size_t len);
void comp_inflow_clear(struct comp_engine *engine);

#endif /* COMP_INFLOW_H */
