/* SPDX-License-Identifier: BSD-2-Clause */
/* The demo's data: sound waves in layered rock, as a seismic code computes them. */
#ifndef DEMO_WAVE_H
#define DEMO_WAVE_H

#include <stddef.h>

#define WAVE_SIDE 512

struct wave_field {
	float at[WAVE_SIDE][WAVE_SIDE];
};

/* Fills the snapshots with the pressure at successive times. Every run gives the same bytes. */
void wave_solve(struct wave_field *snapshots, size_t count);

#endif /* DEMO_WAVE_H */
