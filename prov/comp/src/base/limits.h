/* SPDX-License-Identifier: BSD-2-Clause */
/* The limits that comp advertises, and that several layers size things by. */
#ifndef COMP_LIMITS_H
#define COMP_LIMITS_H

#define COMP_KB(count) ((size_t)(count) << 10)
#define COMP_MB(count) ((size_t)(count) << 20)

#define COMP_IOV_MAX 4
/* Payloads up to this size are copied into their packet, and never compressed. */
#define COMP_EAGER_MAX 4096

#endif /* COMP_LIMITS_H */
