/* SPDX-License-Identifier: BSD-2-Clause */
/* Logging through libfabric, so that FI_LOG_LEVEL and FI_LOG_PROV apply. */
#ifndef COMP_LOG_H
#define COMP_LOG_H

#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

extern struct fi_provider comp_prov;

#define COMP_WARN(fmt, ...) FI_WARN(&comp_prov, FI_LOG_CORE, fmt "\n", ##__VA_ARGS__)
#define COMP_INFO(fmt, ...) FI_INFO(&comp_prov, FI_LOG_CORE, fmt "\n", ##__VA_ARGS__)

#endif /* COMP_LOG_H */
