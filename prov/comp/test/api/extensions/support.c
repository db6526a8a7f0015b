/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of the extensions share. */
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

uint64_t bytes_by(struct node *node, const char *codec)
{
	struct fi_comp_stats stats = stats_of(node);
	unsigned int number = codec_number(node, codec);

	return stats.tx_codec_bytes[number] + stats.rx_codec_bytes[number];
}

void move(struct node *node, enum route route, void *source, void *target, size_t len)
{
	void *mine = job.rank ? target : source;
	struct fid_mr *mr = NULL;

	if (route != BY_SEND && job.rank == (route == BY_WRITE))
		OK(fi_mr_reg(node->domain, mine, len, REMOTE_ACCESS, 0, DATA_KEY, 0, &mr, NULL));
	barrier();
	if (route == BY_SEND && job.rank)
		POST(fi_trecv(node->ep, mine, len, NULL, FI_ADDR_UNSPEC, DATA_TAG, 0, mine));
	else if (route == BY_SEND)
		post_send(node, mine, len, DATA_TAG, 0);
	else if (!mr)
		(route == BY_WRITE ? post_write : post_read)(node, mine, len, 0, DATA_KEY,
							     FI_DELIVERY_COMPLETE);
	if (!mr)
		AWAIT(mine);
	barrier();
	if (mr)
		OK(fi_close(&mr->fid));
}

void move_data(struct node *node, size_t len, uint32_t seed)
{
	uint8_t *buf = job.rank ? buf_new(len) : data_new(len, seed);

	move(node, BY_SEND, buf, buf, len);
	VERIFY(buf, len, seed);
}

static size_t size_of(enum fi_comp_type type)
{
	return type == FI_COMP_F32 ? sizeof(float) : sizeof(double);
}

static double value_at(const void *field, enum fi_comp_type type, size_t index)
{
	double wide;
	float narrow;

	memcpy(type == FI_COMP_F32 ? (void *)&narrow : &wide,
	       (const char *)field + index * size_of(type), size_of(type));
	return type == FI_COMP_F32 ? narrow : wide;
}

/* Each column has a level of its own, so only the row above predicts a value well. */
void *field_new(enum fi_comp_type type, size_t len)
{
	uint8_t *field = data_new(len, NOISE);

	for (size_t i = 0; i < len / size_of(type); i++) {
		size_t x = i % FIELD_NX, y = i / FIELD_NX;
		double wide = 5 + sin((double)(x * x)) + 1e-4 * (double)y;
		float narrow = (float)wide;

		memcpy(field + i * size_of(type), type == FI_COMP_F32 ? (void *)&narrow : &wide,
		       size_of(type));
	}
	return field;
}

void field_add_oddities(void *field, enum fi_comp_type type, size_t len)
{
	static const uint64_t doubles[] = {
		0x7ff8000000000000, 0xfff8dead0000beef, 0x7ff0000000000001, 0x7ff0000000000000,
		0xfff0000000000000, 0x8000000000000000, 0x0000000000000001, 0x800fffffffffffff,
		0x7fefffffffffffff, 0xffefffffffffffff,
	};
	static const uint32_t floats[] = { 0x7fc00000, 0xffc0beef, 0x7f800001, 0x7f800000,
					   0xff800000, 0x80000000, 0x00000001, 0x807fffff,
					   0x7f7fffff, 0xff7fffff };
	const char *oddities = type == FI_COMP_F32 ? (const void *)floats : doubles;
	size_t size = size_of(type);

	for (size_t i = 0; 997 * i < len / size; i++)
		memcpy((char *)field + 997 * i * size, oddities + i % ARRAY_SIZE(floats) * size,
		       size);
}

size_t field_verify(const void *got, const void *want, enum fi_comp_type type, size_t len)
{
	size_t size = size_of(type), changed = 0;

	for (size_t i = 0; i < len / size; i++) {
		double value = value_at(got, type, i), source = value_at(want, type, i);

		if (!memcmp((const char *)got + i * size, (const char *)want + i * size, size))
			continue;
		if (!isfinite(source) || !(fabs(value - source) <= FIELD_BOUND))
			die("value %zu is %a, and was %a", i, value, source);
		changed++;
	}
	return changed;
}

static int capture = -1, real_stderr = -1;

void capture_stderr(void)
{
	capture = memfd_create("stderr", 0);
	real_stderr = dup(STDERR_FILENO);
	CHECK(capture >= 0 && real_stderr >= 0 && dup2(capture, STDERR_FILENO) >= 0);
}

const char *captured_stderr(void)
{
	static char text[16384];
	ssize_t len = pread(capture, text, sizeof(text) - 1, 0);

	CHECK(dup2(real_stderr, STDERR_FILENO) >= 0 && len >= 0);
	close(real_stderr);
	close(capture);
	text[len] = '\0';
	return text;
}
