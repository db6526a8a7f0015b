/* SPDX-License-Identifier: BSD-2-Clause */
/* The 2-D acoustic wave equation, by second-order finite differences in single precision. */
#include "wave.h"

#include <stdlib.h>

/* The waves cross the grid before the first snapshot, so that no part of it is at rest. */
enum {
	SOURCES = 12,
	LAYERS = 6,
	FIRST_STEPS = 800,
	STEPS_BETWEEN = 8
};

static void add_pulse(struct wave_field *field, float x0, float y0, float width)
{
	for (int y = 1; y < WAVE_SIDE - 1; y++) {
		for (int x = 1; x < WAVE_SIDE - 1; x++) {
			float dx = ((float)x - x0) / width, dy = ((float)y - y0) / width;
			float spread = 1 + dx * dx + dy * dy;

			field->at[y][x] += 1 / (spread * spread);
		}
	}
}

/* Overwrites the previous field with the next one. The edges stay at zero, and reflect. */
static void step(struct wave_field *restrict previous, const struct wave_field *restrict now)
{
	for (int y = 1; y < WAVE_SIDE - 1; y++) {
		int layer = y * LAYERS / WAVE_SIDE;
		/* Sound is faster with depth. The scheme is stable below 0.707. */
		float courant = 0.35F + 0.06F * (float)layer;

		for (int x = 1; x < WAVE_SIDE - 1; x++) {
			float here = now->at[y][x];
			float curvature = now->at[y][x - 1] + now->at[y][x + 1] +
					  now->at[y - 1][x] + now->at[y + 1][x] - 4 * here;

			previous->at[y][x] =
				2 * here - previous->at[y][x] + courant * courant * curvature;
		}
	}
}

void wave_solve(struct wave_field *snapshots, size_t count)
{
	static struct wave_field even, odd;
	unsigned short seed[3] = { 1, 2, 3 };

	for (int i = 0; i < SOURCES; i++) {
		float x = (float)(WAVE_SIDE * (0.1 + 0.8 * erand48(seed)));
		float y = (float)(WAVE_SIDE * (0.1 + 0.8 * erand48(seed)));

		add_pulse(&even, x, y, (float)(8 + 16 * erand48(seed)));
	}
	odd = even;
	for (size_t i = 0; i < count; i++) {
		for (int done = 0; done < (i ? STEPS_BETWEEN : FIRST_STEPS); done += 2) {
			step(&odd, &even);
			step(&even, &odd);
		}
		snapshots[i] = even;
	}
}
