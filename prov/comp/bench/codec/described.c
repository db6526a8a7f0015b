/* SPDX-License-Identifier: BSD-2-Clause */
#include "config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#ifdef HAVE_ZFP
#include <zfp.h>
#endif

#include "described.h"

bool shape_parse(const char *text, struct comp_shape *shape)
{
	static const char *const types[] = { "",    "i8",   "i16", "i32", "i64",
					     "f16", "bf16", "f32", "f64" };
	static const char *const keys[] = { ",fields=", ",nx=", ",ny=" };
	uint32_t *const counts[] = { &shape->fields, &shape->nx, &shape->ny };
	size_t len = strcspn(text, ",");

	*shape = (struct comp_shape){ 0 };
	for (enum comp_type type = COMP_TYPE_I8; type <= COMP_TYPE_F64; type++) {
		if (strlen(types[type]) == len && !strncmp(text, types[type], len))
			shape->type = type;
	}
	text += len;
	for (size_t i = 0; i < 3; i++) {
		unsigned long count;
		char *end;

		if (strncmp(text, keys[i], strlen(keys[i])) != 0)
			continue;
		count = strtoul(text + strlen(keys[i]), &end, 10);
		if (!count || count > UINT32_MAX)
			return false;
		*counts[i] = count;
		text = end;
	}
	return shape->type && !*text;
}

static size_t float_size(const struct comp_shape *shape)
{
	return shape->type == COMP_TYPE_F32 ? sizeof(float) : sizeof(double);
}

static double value_at(const struct comp_shape *shape, const void *data, size_t i)
{
	return shape->type == COMP_TYPE_F32 ? ((const float *)data)[i] : ((const double *)data)[i];
}

double value_range(const struct comp_shape *shape, const void *data, size_t len)
{
	double least = INFINITY, greatest = -INFINITY;

	for (size_t i = 0; i < len / float_size(shape); i++) {
		double value = value_at(shape, data, i);

		if (isfinite(value)) {
			least = MIN(least, value);
			greatest = MAX(greatest, value);
		}
	}
	return fdim(greatest, least);
}

double worst_error(const struct comp_shape *shape, const void *plain, const void *decoded,
		   size_t len)
{
	const size_t size = float_size(shape);
	double worst = 0;

	for (size_t i = 0; i < len / size; i++) {
		double error = fabs(value_at(shape, plain, i) - value_at(shape, decoded, i));

		if (memcmp((const char *)plain + i * size, (const char *)decoded + i * size,
			   size) != 0)
			worst = isnan(error) ? INFINITY : MAX(worst, error);
	}
	return worst;
}

#ifdef HAVE_ZFP

/* ZFP pads each dimension to this, so thinner pieces are given to it with one dimension fewer. */
#define ZFP_EDGE 4
/* Padding and incompressible data make ZFP's output longer than its input. */
#define ZFP_ROOM (8 * COMP_CHUNK_MAX)

/* Cuts each field of a chunk into whole planes, then whole rows, then the rest. */
static bool code_pieces(const struct comp_shape *shape, zfp_stream *zfp, char *data, size_t len,
			bool encode)
{
	const size_t size = float_size(shape), fields = MAX(shape->fields, 1);
	const size_t nx = MAX(shape->nx, 1), ny = MAX(shape->ny, 1);
	const ptrdiff_t sx = (ptrdiff_t)fields, sy = sx * (ptrdiff_t)nx, sz = sy * (ptrdiff_t)ny;
	zfp_field *field = zfp_field_alloc();
	bool ok = field && zfp_field_set_type(field, size == 4 ? zfp_type_float : zfp_type_double);

	for (size_t f = 0; ok && f < MIN(fields, len / size); f++) {
		size_t count = howmany(len / size - f, fields);

		for (size_t done = 0; ok && done < count; done += zfp_field_size(field, NULL)) {
			size_t rows = nx > 1 ? (count - done) / nx : 0,
			       planes = ny > 1 ? rows / ny : 0;

			if (planes >= ZFP_EDGE)
				zfp_field_set_size_3d(field, nx, ny, planes / ZFP_EDGE * ZFP_EDGE);
			else if (rows >= ZFP_EDGE)
				zfp_field_set_size_2d(field, nx, rows);
			else
				zfp_field_set_size_1d(field, count - done);
			zfp_field_set_stride_3d(field, sx, sy, sz);
			zfp_field_set_pointer(field, data + (f + done * fields) * size);
			ok = encode ? zfp_compress(zfp, field) : zfp_decompress(zfp, field);
		}
	}
	zfp_field_free(field);
	return ok;
}

/* Returns the coded length, or 0. */
static size_t code_chunk(const struct comp_shape *shape, void *plain, size_t len, void *coded,
			 size_t room, bool encode)
{
	bitstream *bits = stream_open(coded, room);
	zfp_stream *zfp = zfp_stream_open(bits);
	size_t coded_len = 0;

	if (bits && zfp) {
		zfp_stream_set_accuracy(zfp, shape->bound);
		if (code_pieces(shape, zfp, plain, len, encode))
			coded_len = zfp_stream_compressed_size(zfp);
	}
	zfp_stream_close(zfp);
	stream_close(bits);
	return coded_len;
}

size_t zfp_encode_chunk(const struct comp_shape *shape, const void *src, size_t len, void *dst)
{
	static uint64_t coded[ZFP_ROOM / sizeof(uint64_t)];
	size_t coded_len;

	/* ZFP takes whole, aligned elements, and its stream is read in 8-byte words. */
	if (len % float_size(shape) || shape->offset % sizeof(*coded))
		return 0;
	coded_len = code_chunk(shape, (void *)src, len, coded, sizeof(coded), true);
	if (coded_len >= len)
		return 0;
	memcpy(dst, coded, coded_len);
	return coded_len;
}

bool zfp_decode_chunk(const struct comp_shape *shape, const void *src, size_t len, void *dst,
		      size_t plain_len)
{
	return code_chunk(shape, dst, plain_len, (void *)src, len, false) == len;
}

#endif /* HAVE_ZFP */
