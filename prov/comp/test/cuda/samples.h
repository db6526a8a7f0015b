/* SPDX-License-Identifier: BSD-2-Clause */
/* Generated data in shapes that reach the different parts of the codecs. */
#ifndef SAMPLES_H
#define SAMPLES_H

#include <stddef.h>
#include <stdint.h>

enum sample {
	SAMPLE_ZEROS,
	SAMPLE_NOISE,
	SAMPLE_TEXT,
	SAMPLE_REPEATS, /* copies of every length and distance, between stretches of noise */
	SAMPLE_WALK_U8,
	SAMPLE_WEIGHTS_BF16,
	SAMPLE_INDICES_I32,
	SAMPLE_SPARSE_F32,
	SAMPLE_COARSE_F32, /* the low bits are zero */
	SAMPLE_WAVE_F64,
	SAMPLE_VECTORS_F64, /* three fields interleaved */
	SAMPLE_COUNT,
};

/* Returns memory that the harness frees. */
uint8_t *sample_new(enum sample sample, size_t len);
uint32_t sample_random(void);

#endif /* SAMPLES_H */
