/* SPDX-License-Identifier: BSD-2-Clause */
/* Cuts a transfer where the application's descriptions begin and end. */
#ifndef COMP_DESCRIBED_H
#define COMP_DESCRIBED_H

#include "codec/shape.h"
#include "describe/table.h"
#include "mem/buffer.h"

/* A run of a buffer that lies within one described range and one segment, or is not described. */
struct comp_piece {
	size_t len;
	struct comp_shape shape;
	const struct comp_codec *codec; /* that the description insists on, or NULL */
};

/* Finds the application's table, if it has loaded the library. If it does so later, it tells us. */
void comp_described_attach(void);

bool comp_described_any(void);

/* The piece that starts at offset, which must be below limit. */
struct comp_piece comp_piece_at(const struct comp_buffer *buffer, size_t offset, size_t limit);
/* Shortens a chunk at the start of the piece to fit in it, and not to end within an element. */
size_t comp_piece_chunk_len(const struct comp_piece *piece, size_t len);

#endif /* COMP_DESCRIBED_H */
