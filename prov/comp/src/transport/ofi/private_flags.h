/* SPDX-License-Identifier: BSD-2-Clause */
/* What comp relies on of libfabric's private flags, unchanged from 1.15 to 2.7. */
#ifndef COMP_PRIVATE_FLAGS_H
#define COMP_PRIVATE_FLAGS_H

/* Ask core providers only. Utility providers set it when they look for what lies below. */
#define COMP_GETINFO_CORE_ONLY (1ULL << 59)
/* Include the providers that FI_PROVIDER hides. */
#define COMP_GETINFO_HIDDEN (1ULL << 60)
/* Any of these marks a query that a provider made, not the application. */
#define COMP_GETINFO_PRIVATE (0xfULL << 58)

/* Register past verbs' cache, whose keys cover more than was asked and outlive fi_close(). */
#define COMP_MR_NOCACHE (1ULL << 60)

#endif /* COMP_PRIVATE_FLAGS_H */
