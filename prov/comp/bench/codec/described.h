/* SPDX-License-Identifier: BSD-2-Clause */
/* What the benchmark needs for described files: their shapes, their errors, and ZFP as a peer. */
#ifndef CODEC_BENCH_DESCRIBED_H
#define CODEC_BENCH_DESCRIBED_H

#include <stdbool.h>

#include "codec/shape.h"

/* Reads TYPE[,fields=N][,nx=N][,ny=N]. */
bool shape_parse(const char *text, struct comp_shape *shape);

/* From the least finite value to the greatest. */
double value_range(const struct comp_shape *shape, const void *data, size_t len);

/* The greatest error, which is infinite if a value that is not finite has changed. */
double worst_error(const struct comp_shape *shape, const void *plain, const void *decoded,
		   size_t len);

/* ZFP's fixed-accuracy mode on one chunk. The encoder returns 0 if it does not shrink. */
size_t zfp_encode_chunk(const struct comp_shape *shape, const void *src, size_t len, void *dst);
bool zfp_decode_chunk(const struct comp_shape *shape, const void *src, size_t len, void *dst,
		      size_t plain_len);

#endif /* CODEC_BENCH_DESCRIBED_H */
