/* SPDX-License-Identifier: BSD-2-Clause */
/* Small copies that the CPU makes through gdrcopy's mappings of device memory. */
#ifndef COMP_GDR_H
#define COMP_GDR_H

#include <stdbool.h>
#include <stddef.h>

/* These return false to leave the whole copy to the driver. */
bool comp_gdr_read(void *host, const void *src, size_t len);
bool comp_gdr_write(void *dst, const void *host, size_t len);

#endif /* COMP_GDR_H */
