/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing and reading frames: payloads compressed ahead of time. See docs/frame-format.md. */
#ifndef COMP_FRAME_H
#define COMP_FRAME_H

#include "mem/buffer.h"
#include "pipeline/chunk.h"

/* What fi_comp_frame(3) says of frame_encode(). codec may be NULL. */
int comp_frame_encode(const struct comp_buffer *source, const struct comp_codec *codec,
		      int zstd_level, void *frame, size_t *frame_len);

/* Logs what is wrong with a frame. It does not decode the chunks. */
int comp_frame_check(const void *frame, size_t len, size_t *plain_len);

/* Reads the next chunk of a frame that has passed the check. *cursor starts at 0. */
int comp_frame_next(const struct comp_segment *frame, size_t *cursor, struct comp_chunk *chunk);

#endif /* COMP_FRAME_H */
