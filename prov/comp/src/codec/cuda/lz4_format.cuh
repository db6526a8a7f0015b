/* SPDX-License-Identifier: BSD-2-Clause */
/* The limits that the LZ4 block format sets. */
#ifndef COMP_LZ4_FORMAT_CUH
#define COMP_LZ4_FORMAT_CUH

#include "codec/cuda/simt.cuh"

constexpr u32 LZ4_MIN_MATCH = 4;
constexpr u32 LZ4_LAST_LITERALS = 5;   /* a block with a match ends in at least so many */
constexpr u32 LZ4_LAST_MATCH_GAP = 12; /* no match starts nearer to the end */

#endif /* COMP_LZ4_FORMAT_CUH */
