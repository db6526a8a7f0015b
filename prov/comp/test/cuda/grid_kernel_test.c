/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernels that are told a shape, against the CPU's codecs. */
#include <math.h>
#include <sys/param.h>

#include "../codec/churn.h"
#include "../codec/fields.h"
#include "../codec/support.h"
#include "codec/grid/plan.h"
#include "jobs.h"
#include "samples.h"

static void start(void)
{
	gpu_use(0);
	random_rewind(true);
}

/* Decodes on both sides, which must come to one verdict and the same bytes. */
static int decode_alike(struct comp_job work, size_t offset, uint8_t *plain)
{
	struct buffer dst = buffer_new(DEVICE, offset, NULL, work.plain_len);
	int ret = host_decode(&work, plain);
	const uint8_t *got;

	work.plain = dst.ptr;
	CHECK_EQ(job_run_kernel(&work, false), ret);
	got = buffer_get(&dst);
	CHECK(ret || !memcmp(got, plain, work.plain_len));
	return ret;
}

/* With room to grow, so that any data gives a chunk. */
static struct comp_job host_encode(enum comp_codec_id codec, const struct comp_shape *shape,
				   const uint8_t *data, size_t len)
{
	struct comp_job work = { .codec = codec, .plain_len = len, .coded = buf_new(len + 100) };
	struct comp_codec_state *state = comp_codec_state_new(1);

	CHECK(state);
	work.coded_len = comp_encode_shaped(comp_codec_by_id(codec), state, shape, data, len,
					    work.coded, len + 100);
	comp_codec_state_free(state);
	CHECK(work.coded_len);
	return work;
}

static struct comp_job device_encode(enum comp_codec_id codec, const struct comp_shape *shape,
				     const uint8_t *data, size_t len, size_t offset)
{
	struct buffer src = buffer_new(DEVICE, offset, data, len);
	struct comp_job work = encode_job(codec, &src);

	work.shape = *shape;
	OK(job_run_kernel(&work, true));
	OK(memcmp(buffer_get(&src), data, len));
	return work;
}

/* Both encoders must round alike. Returns the device's chunk. */
static struct comp_job cross_check(enum comp_codec_id codec, const struct comp_shape *shape,
				   const uint8_t *data, size_t len, size_t offset)
{
	struct comp_job work = device_encode(codec, shape, data, len, offset);
	uint8_t *want = buf_new(len);

	OK(decode_alike(host_encode(codec, shape, data, len), offset * 3 % 16, want));
	CHECK(codec == COMP_CODEC_LOSSY ? within_bound(shape, data, want, len)
					: !memcmp(data, want, len));
	check_encoded(&work, work.codec == COMP_CODEC_NONE ? data : want);
	if (work.codec != COMP_CODEC_NONE)
		OK(decode_alike(work, offset * 5 % 16, want));
	return work;
}

static uint8_t *field_new(const struct comp_shape *shape, size_t len)
{
	uint8_t *data = buf_new(len);

	field_fill(shape, data, len);
	return data;
}

/* Also with a bound, which only lossy may use. */
static void odd_lengths_offsets_and_shapes(void)
{
	unsigned int orders = 0;

	start();
	for (size_t i = 0; i < 40; i++) {
		const struct comp_shape shape = random_shape();
		const size_t len = 15 + (i % 3 ? random_below(20000) : random_length(20000));
		const uint8_t *data = i % 4 ? field_new(&shape, len) : sample_new(i % 11, len);
		struct comp_job work = cross_check(job.arg, &shape, data, len, i % 17);

		if (work.codec != COMP_CODEC_NONE)
			orders |= ((uint8_t *)work.coded)[1];
	}
	CHECK(job.arg == COMP_CODEC_PACK || (orders & 3 && orders >> 2));
}

static void whole_chunks_gain_as_on_the_host(void)
{
	static const struct comp_shape shapes[] = {
		{ COMP_TYPE_I16, .nx = 300 },
		{ COMP_TYPE_I32, .nx = 20, .ny = 30 },
		{ COMP_TYPE_F32, .fields = 7 },
		{ COMP_TYPE_F32, .nx = 5000, .bound = 0.01 },
		{ COMP_TYPE_F64, .nx = 40, .ny = 40, .offset = 3, .bound = 0.01 },
	};

	start();
	for (const struct comp_shape *shape = shapes; shape < shapes + ARRAY_SIZE(shapes);
	     shape++) {
		const enum comp_codec_id codec = comp_codec_for_shape(shape)->id;
		const uint8_t *data = field_new(shape, COMP_CHUNK_MAX);
		const struct comp_job work = cross_check(codec, shape, data, COMP_CHUNK_MAX, 0);

		CHECK_LT(work.coded_len,
			 1.08 * (double)host_encode(codec, shape, data, COMP_CHUNK_MAX).coded_len);
	}
}

static void a_false_grid_costs_little(void)
{
	static const enum sample samples[] = { SAMPLE_INDICES_I32, SAMPLE_SPARSE_F32,
					       SAMPLE_COARSE_F32 };
	const struct comp_shape shape = { COMP_TYPE_F32, .nx = 100, .ny = 20 }, none = { 0 };
	const size_t len = COMP_CHUNK_MAX / 4;

	start();
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		const uint8_t *data = sample_new(samples[i], len);

		CHECK_LT(device_encode(COMP_CODEC_GRID, &shape, data, len, 0).coded_len,
			 1.03 * (double)device_encode(COMP_CODEC_PACK, &none, data, len, 0)
					 .coded_len);
	}
}

/* Zeros follow the values, so that the chunk shrinks and does not go raw. */
static void bound_holds_for_every_value(void)
{
	static const int exponents[] = {
		-1030, -1022, -140, -126, -20, 0, 30, 103, 127, 970, 1023
	};
	const size_t len = PACK_BLOCK + 2048;

	start();
	for (size_t i = 0; i < 2 * ARRAY_SIZE(exponents); i++) {
		const struct comp_shape shape = { COMP_TYPE_F32 + i % 2, .nx = 24,
						  .bound = ldexp(i % 3 ? 1 : 1.9,
								 exponents[i / 2]) };
		uint8_t *data = memset(buf_new(len), 0, len);

		awkward_fill(&shape, data, PACK_BLOCK);
		CHECK_EQ(cross_check(COMP_CODEC_LOSSY, &shape, data, len, i % 5).codec,
			 COMP_CODEC_LOSSY);
	}
}

/* A peer may send orders and lags that no encoder here would pick. */
static void every_order_and_kind_of_lag(void)
{
	static const uint32_t lags[] = { 1, 2, 7, 100, 128, 129, 255, 256, 257, 700, 2999, 5999 };
	const size_t len = 6000;
	const uint8_t *data;

	start();
	data = sample_new(SAMPLE_WALK_U8, len);
	for (size_t i = 0; i < 6 * ARRAY_SIZE(lags); i++) {
		const struct grid_mode mode = { .size = 1 << random_below(4),
						.orders = { i / ARRAY_SIZE(lags) % 3,
							    random_below(3) } };
		const uint32_t header[] = { grid_mode_word(&mode), lags[i % ARRAY_SIZE(lags)],
					    lags[random_below(ARRAY_SIZE(lags))] };
		struct comp_job work = host_encode(COMP_CODEC_PACK, NULL, data, len);

		memmove((char *)work.coded + GRID_HEADER, work.coded, work.coded_len);
		memcpy(work.coded, header, GRID_HEADER);
		work.coded_len += GRID_HEADER;
		work.codec = COMP_CODEC_GRID;
		OK(decode_alike(work, i % 9, buf_new(len)));
	}
}

static void damaged_chunks(void)
{
	const size_t len = 9001;
	int refused = 0;

	start();
	for (int round = 0; round < 200; round++) {
		const struct comp_shape shape = random_shape();
		struct comp_job work =
			host_encode(COMP_CODEC_LOSSY, &shape, field_new(&shape, len), len);

		/* The host gives so short a chunk its lags and no orders. */
		((uint8_t *)work.coded)[1] = round % 3 | round / 3 % 2 << 2;
		if (round % 8 == 0)
			work.coded_len = random_length(work.coded_len) - 1;
		else if (round % 8 == 1)
			work.plain_len = random_length(len);
		else if (round % 8 == 2)
			work.codec = COMP_CODEC_GRID;
		else
			random_damage(work.coded, work.coded_len);
		refused += decode_alike(work, round % 16, buf_new(len)) != 0;
	}
	CHECK_LT(80, refused);
	CHECK_LT(refused, 180);
}

/* Too short for an element, for the header or for the table of blocks; and noise. */
static void what_cannot_shrink_goes_raw(void)
{
	static const size_t lengths[] = { 1, 7, 8, 12, 13, 16, 23, 20000 };
	const struct comp_shape shape = { COMP_TYPE_F64, .nx = 30, .bound = 1e-300 };

	start();
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		const uint8_t *data = sample_new(SAMPLE_NOISE, lengths[i]);
		struct comp_job work = device_encode(COMP_CODEC_LOSSY, &shape, data, lengths[i], i);

		CHECK_EQ(work.codec, COMP_CODEC_NONE);
		check_encoded(&work, data);
	}
}

/* With no guard bytes, a memory checker sees even a read beyond either end. */
static void reads_stay_inside(void)
{
	start();
	for (size_t len = 20000; len < 20008; len++) {
		const struct comp_shape shape = { COMP_TYPE_I64 - len % 4, .nx = 20, .ny = 10,
						  .offset = len % 3 };
		struct buffer src = { .len = len - len % 5, .memory = DEVICE };
		const uint8_t *data = field_new(&shape, src.len);
		struct comp_job work;

		CU(cuMemAlloc, (CUdeviceptr *)&src.ptr, len);
		src.ptr += len % 5;
		buffer_put(&src, data);
		work = encode_job(COMP_CODEC_GRID, &src);
		work.shape = shape;
		OK(job_run_kernel(&work, true));
		check_encoded(&work, data);
	}
}

/* The application rewrites scattered words of the buffer for as long as the kernel runs. */
static void changing_source_spoils_no_other_word(void)
{
	const size_t len = 8 * PACK_BLOCK + 1003;
	const struct comp_shape shape = { .type = COMP_TYPE_F64,
					  .nx = 50,
					  .bound = job.arg == COMP_CODEC_LOSSY ? 1e-3 : 0 };
	uint8_t *data = buf_new(len), *got = buf_new(len);

	start();
	field_fill(&shape, data, len);
	for (size_t at = 1000; job.arg == COMP_CODEC_LZ4 && at < len; at++)
		data[at] = data[at - 1000];
	for (unsigned int changes = 0, offset = 0; changes < 100; offset++) {
		struct buffer src = buffer_new(DEVICE, offset % 16, data, len);
		struct comp_job work = encode_job(job.arg, &src);
		int ret;

		work.shape = shape;
		memcpy(got, data, len);
		OK(job_start(device_of(&src), &work, true));
		while ((ret = job_poll(device_of(&src), &work)) == -FI_EINPROGRESS) {
			churn_once(got, len, changes++);
			buffer_put(&src, got);
		}
		OK(ret);
		CHECK(work.by_kernel || !standin);
		CHECK_EQ(work.codec, job.arg);
		OK(host_decode(&work, got));
		churn_mask(got, data, len);
		CHECK(shape.bound ? within_bound(&shape, data, got, len) : !memcmp(data, got, len));
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		SOLO_ARG(odd_lengths_offsets_and_shapes, COMP_CODEC_PACK),
		SOLO_ARG(odd_lengths_offsets_and_shapes, COMP_CODEC_GRID),
		SOLO_ARG(odd_lengths_offsets_and_shapes, COMP_CODEC_LOSSY),
		SOLO(whole_chunks_gain_as_on_the_host),
		SOLO(a_false_grid_costs_little),
		SOLO(bound_holds_for_every_value),
		SOLO(every_order_and_kind_of_lag),
		SOLO(damaged_chunks),
		SOLO(what_cannot_shrink_goes_raw),
		SOLO(reads_stay_inside),
		SOLO_ARG(changing_source_spoils_no_other_word, COMP_CODEC_PACK),
		SOLO_ARG(changing_source_spoils_no_other_word, COMP_CODEC_LZ4),
		SOLO_ARG(changing_source_spoils_no_other_word, COMP_CODEC_GRID),
		SOLO_ARG(changing_source_spoils_no_other_word, COMP_CODEC_LOSSY),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
