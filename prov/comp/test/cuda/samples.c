/* SPDX-License-Identifier: BSD-2-Clause */
/* Generates the sample data. */
#include "samples.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "harness/harness.h"

union item {
	char text[64];
	uint8_t u8;
	uint16_t u16;
	uint32_t u32;
	float f32;
	double f64;
};

uint32_t sample_random(void)
{
	static uint64_t state;

	state = state * 2862933555777941757ULL + 3037000493;
	return state >> 32;
}

static float bell(void)
{
	return (float)(sample_random() % 9973 + sample_random() % 9973) / 9973 - 1;
}

/* Makes item number i, and returns its size. */
static size_t item_at(enum sample sample, size_t i, union item *item)
{
	size_t point = i / 3;
	double x = (double)i;

	switch (sample) {
	case SAMPLE_TEXT:
		return snprintf(item->text, sizeof(item->text), "station %zu,2013,%zu,%.2f,NA\n",
				i / 700, i % 24, 40 + bell());
	case SAMPLE_WALK_U8:
		item->u8 = (uint8_t)(128 + 100 * sin(x / 50) + 3 * bell());
		return 1;
	case SAMPLE_WEIGHTS_BF16:
		item->f32 = bell();
		item->u16 = item->u32 >> 16;
		return 2;
	case SAMPLE_INDICES_I32:
		item->u32 = i + sample_random() % 500;
		return 4;
	case SAMPLE_SPARSE_F32:
		item->f32 = fmaxf(bell() - 0.2F, 0);
		return 4;
	case SAMPLE_COARSE_F32:
		item->f32 = roundf(64 * (280 + 9 * sinf((float)x / 40) + bell())) / 64;
		return 4;
	case SAMPLE_WAVE_F64:
		item->f64 = sin(x / 900);
		return 8;
	case SAMPLE_VECTORS_F64:
		item->f64 = pow(-30, (double)(i % 3)) * (2 + cos((double)point / 500));
		return 8;
	default:
		item->u32 = sample == SAMPLE_ZEROS ? 0 : sample_random();
		return 4;
	}
}

/* Below 1 << bits, with every order of magnitude as likely. */
static size_t any_size(unsigned int bits)
{
	size_t limit = (size_t)1 << sample_random() % bits;

	return sample_random() % limit;
}

static void add_repeats(uint8_t *data, size_t len)
{
	for (size_t at = 1; at < len; at += any_size(11)) {
		size_t distance = 1 + any_size(18) % at;
		size_t end = at + 4 + any_size(12);

		for (; at < MIN(end, len); at++)
			data[at] = data[at - distance];
	}
}

uint8_t *sample_new(enum sample sample, size_t len)
{
	uint8_t *data = buf_new(len);
	union item item;

	for (size_t at = 0, i = 0; at < len; i++) {
		size_t size = item_at(sample, i, &item);

		memcpy(data + at, &item, MIN(size, len - at));
		at += size;
	}
	if (sample == SAMPLE_REPEATS)
		add_repeats(data, len);
	return data;
}
