/* SPDX-License-Identifier: BSD-2-Clause */
/* The unit for alignment and prefetching. A wrong guess costs only speed. */
#ifndef COMP_CACHE_LINE_H
#define COMP_CACHE_LINE_H

#define CACHE_LINE 64

#endif /* COMP_CACHE_LINE_H */
