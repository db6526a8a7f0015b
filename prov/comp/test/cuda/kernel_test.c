/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernels against the CPU's codecs: each side decodes the other, and damage is contained. */
#include <dlfcn.h>
#include <sys/param.h>

#include "../codec/streams_842.h"
#include "codec/cuda/launch.h"
#include "codec/pack/pack.h"
#include "jobs.h"
#include "samples.h"

/* Codes data both ways. Returns the device's coded length over the CPU's. */
static double cross_check(const uint8_t *data, size_t len, size_t offset)
{
	struct buffer src = buffer_new(DEVICE, offset, data, len);
	struct buffer dst = buffer_new(DEVICE, offset * 3 % 16, NULL, len);
	struct comp_job out = encode_job(job.arg, &src), in = decode_job(job.arg, &dst, data);

	OK(job.arg == COMP_CODEC_842 ? job_run(&out, true) : job_run_kernel(&out, true));
	check_encoded(&out, data);
	OK(in.codec == COMP_CODEC_NONE ? job_run(&in, false) : job_run_kernel(&in, false));
	OK(memcmp(buffer_get(&dst), data, len));
	return (double)out.coded_len / (double)in.coded_len;
}

static void whole_chunks(void)
{
	gpu_use(0);
	for (int sample = 0; sample < SAMPLE_COUNT; sample++) {
		double size = cross_check(sample_new(sample, COMP_CHUNK_MAX), COMP_CHUNK_MAX, 0);

		/*
		 * The LZ4 kernel looks less far back than liblz4. The pack kernel searches at fixed
		 * intervals, so it lags where the data changes from block to block.
		 */
		if (job.arg == COMP_CODEC_LZ4)
			CHECK_LT(size, 1.25);
		else
			CHECK_LT(size, sample == SAMPLE_REPEATS ? 1.05 : 1.03);
	}
}

static void odd_lengths_and_offsets(void)
{
	static const size_t lengths[] = { 1,	 2,	7,     12,    13,    17,   31,	 33,
					  255,	 257,	1023,  4099,  8191,  8192, 8193, 16383,
					  16384, 16385, 16395, 16396, 16397, 32771 };
	size_t offset = 0;

	gpu_use(0);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		for (int sample = 0; sample < SAMPLE_COUNT; sample += sample ? 3 : 1 + i % 3)
			cross_check(sample_new(sample, lengths[i]), lengths[i], offset++ % 17);
	}
	cross_check(sample_new(SAMPLE_REPEATS, COMP_CHUNK_MAX - 1), COMP_CHUNK_MAX - 1, 1);
}

static size_t meetings_so_far(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	const size_t *meetings = driver ? dlsym(driver, "simt_meetings") : NULL;

	CHECK(meetings);
	dlclose(driver);
	return *meetings;
}

/* Encodes, and returns how often the warps met: a measure of the kernel's work. */
static double meetings_to_encode(const uint8_t *data, size_t len, size_t *coded_len)
{
	struct buffer src = buffer_new(DEVICE, 0, data, len);
	struct comp_job work = encode_job(COMP_CODEC_PACK, &src);
	const size_t before = meetings_so_far();

	OK(job_run_kernel(&work, true));
	check_encoded(&work, data);
	*coded_len = work.coded_len;
	return (double)(meetings_so_far() - before);
}

/* Kinds of data take turns, and each message is new. */
static void stream_is_spared_the_search(void)
{
	static const enum sample kinds[] = { SAMPLE_WEIGHTS_BF16, SAMPLE_SPARSE_F32,
					     SAMPLE_INDICES_I32 };
	const size_t len = PACK_BLOCK, messages = 8 * ARRAY_SIZE(kinds);
	double first[ARRAY_SIZE(kinds)], work = 0, growth = 0;
	size_t first_len[ARRAY_SIZE(kinds)], coded_len;

	gpu_use(0);
	need_standin();
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		first[i] = meetings_to_encode(sample_new(kinds[i], len), len, &first_len[i]);
	for (size_t message = 0; message < messages; message++) {
		const size_t i = message % ARRAY_SIZE(kinds);

		work += meetings_to_encode(sample_new(kinds[i], len), len, &coded_len) / first[i];
		growth += (double)coded_len / (double)first_len[i];
	}
	CHECK_LT(work, 0.7 * (double)messages);
	CHECK_LT(growth, 1.02 * (double)messages);
}

/* Under the mode that suits random values of one range, a slow ramp over it costs the same. */
static void remembered_mode_gives_way(void)
{
	uint32_t values[PACK_BLOCK / sizeof(uint32_t)];
	size_t coded_len;

	gpu_use(0);
	need_standin();
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = sample_random() >> 8;
	meetings_to_encode((uint8_t *)values, sizeof(values), &coded_len);
	CHECK_LT(0.7 * PACK_BLOCK, (double)coded_len);
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = i * 8191;
	meetings_to_encode((uint8_t *)values, sizeof(values), &coded_len);
	CHECK_LT((double)coded_len, 0.1 * PACK_BLOCK);
}

/* Few bits at any height, with zeros and outliers, so that every kind of segment turns up. */
static void fill_for_mode(const struct pack_mode *mode, uint8_t *data, size_t len)
{
	const unsigned int shift = sample_random() % (8 * mode->size),
			   bits = 1 + sample_random() % 5;
	const unsigned int rarity = 1 << sample_random() % 6;

	for (size_t at = mode->skip; at + mode->size <= len; at += mode->size) {
		uint64_t value =
			sample_random() % 64 ? sample_random() % (1 << bits) : sample_random();

		value = sample_random() % rarity ? 0 : value << shift;
		memcpy(data + at, &value, mode->size);
	}
}

/* Fills a block with data to suit the mode word, and returns its coded length. */
static uint16_t block_in_mode(unsigned int word, uint8_t *data, size_t len, uint8_t *coded)
{
	static struct pack_work scratch;
	struct pack_mode mode = { 0 };
	size_t coded_len;

	CHECK(pack_mode_parse(word, &mode));
	mode.skip = sample_random() % mode.size;
	mode.base = sample_random() % 3;
	fill_for_mode(&mode, data, len);
	coded_len = pack_block_encode(pack_best_form(), &scratch, &mode, data, len, coded);
	if (coded_len == len)
		memcpy(coded, data, len);
	return coded_len;
}

/* The host's search picks only some of the modes that a peer may send. */
static void every_pack_mode(void)
{
	/* The low nine bits of the mode word are size, order, stride, fold and zeros. */
	const size_t modes = 512, blocks = 8;
	size_t stored = 0;

	gpu_use(0);
	for (size_t first = 0; first < modes / blocks; first++) {
		const size_t len = blocks * PACK_BLOCK - sample_random() % 7000;
		struct buffer dst = buffer_new(DEVICE, first % 13, NULL, len);
		struct comp_job work = encode_job(COMP_CODEC_PACK, &dst);
		uint8_t *data = sample_new(SAMPLE_NOISE, len), *coded = buf_new(2 * len);

		work.coded = coded;
		work.coded_len = 2 * blocks;
		for (size_t i = 0; i < blocks; i++) {
			const size_t plain_len = MIN(len - i * PACK_BLOCK, PACK_BLOCK);
			const uint16_t entry =
				block_in_mode(first + i * (modes / blocks), data + i * PACK_BLOCK,
					      plain_len, coded + work.coded_len);

			memcpy(coded + 2 * i, &entry, 2);
			work.coded_len += entry;
			stored += entry == plain_len;
		}
		OK(job_run_kernel(&work, false));
		OK(memcmp(buffer_get(&dst), data, len));
	}
	CHECK_LT(stored, 0.1 * modes);
}

static int decode_stream_842(struct stream_842 *stream, size_t offset)
{
	struct buffer dst = buffer_new(DEVICE, offset, NULL, stream->plain_len);
	struct comp_job work = encode_job(COMP_CODEC_842, &dst);
	const uint8_t *got;
	int ret;

	work.coded = stream->coded;
	work.coded_len = stream->len;
	ret = job_run_kernel(&work, false);
	got = buffer_get(&dst);
	CHECK(ret || !memcmp(got, stream->plain, stream->plain_len));
	return ret;
}

/* The long streams wrap both rings, and those of mostly references make the longest chains. */
static void every_842_opcode_and_fault(void)
{
	static struct stream_842 stream;

	gpu_use(0);
	for (unsigned int i = 0; i < 4 * (ANY_OPCODE + 1); i++) {
		stream_842_random(&stream, i / 4, i % 2 ? STREAM_842_PLAIN_MAX - i : 1 + 5 * i, i);
		OK(decode_stream_842(&stream, i % 3));
	}
	for (unsigned int i = 0; stream_842_faulty(&stream, i, false); i++) {
		OK(decode_stream_842(&stream, 0));
		stream_842_faulty(&stream, i, true);
		CHECK_EQ(decode_stream_842(&stream, 0), -FI_EINVAL);
	}
}

/* With no guard bytes, a memory checker sees even a read beyond either end. */
static void reads_stay_inside(void)
{
	gpu_use(0);
	for (size_t len = 8190; len < 8210; len++) {
		uint8_t *data = sample_new(len % SAMPLE_COUNT, len);
		struct buffer src = { .len = len - len % 5, .memory = DEVICE };
		struct comp_job work;

		CU(cuMemAlloc, (CUdeviceptr *)&src.ptr, len);
		src.ptr += len % 5;
		buffer_put(&src, data);
		work = encode_job(job.arg, &src);
		OK(job_run_kernel(&work, true));
		check_encoded(&work, data);
	}
}

static void noise_goes_raw(void)
{
	struct comp_job work;
	struct buffer src;

	gpu_use(0);
	src = buffer_of_data(DEVICE, 0, 50000, NOISE);
	work = encode_job(job.arg, &src);
	OK(job_run_kernel(&work, true));
	CHECK_EQ(work.codec, COMP_CODEC_NONE);
	CHECK_EQ(work.coded_len, src.len);
	VERIFY(work.coded, src.len, NOISE);
}

static void damage(struct comp_job *work, int round)
{
	uint8_t *coded = work->coded;

	switch (round % 6) {
	case 0:
		work->coded_len = sample_random() % work->coded_len;
		break;
	case 1:
		work->coded_len += work->coded_len < work->plain_len;
		break;
	case 2:
		work->plain_len -= 1 + sample_random() % 300;
		break;
	case 3:
		coded[sample_random() % 24 % work->coded_len] = sample_random();
		break;
	case 4:
		coded[sample_random() % 200 % work->coded_len] ^= 1 << round % 8;
		break;
	default:
		coded[sample_random() % work->coded_len] = round % 4 == 1 ? 0 : 0xff;
	}
}

/* Damage may go unnoticed, but then both sides must make the same of it. */
static void damaged_chunks(void)
{
	const size_t len = 9000;
	int refused = 0;

	gpu_use(0);
	for (int round = 0; round < 400; round++) {
		struct buffer dst = buffer_new(DEVICE, round % 16, NULL, len);
		struct comp_job work =
			decode_job(job.arg, &dst, sample_new(round % SAMPLE_COUNT, len));
		uint8_t *want = buf_new(len), *got;
		int ret, host_ret;

		if (work.codec == COMP_CODEC_NONE)
			continue;
		damage(&work, round);
		host_ret = host_decode(&work, want);
		ret = job_run_kernel(&work, false);
		got = buffer_get(&dst);
		CHECK(untouched(got + work.plain_len, len - work.plain_len));
		/* liblz4 lets some invalid blocks through, such as those with an offset of 0. */
		if (job.arg != COMP_CODEC_LZ4 || !ret)
			CHECK_EQ(ret, host_ret);
		if (ret)
			CHECK_EQ(ret, -FI_EINVAL);
		else
			OK(memcmp(got, want, work.plain_len));
		refused += ret != 0;
	}
	CHECK_LT(100, refused);
	cross_check(sample_new(SAMPLE_TEXT, len), len, 0);
}

/* The start of an entry in a fatbin, as nvcc 12 and 13 write it. */
struct fatbin_entry {
	uint16_t kind; /* 1 for PTX, 2 for machine code */
	uint16_t version;
	uint32_t header_len;
	uint64_t body_len;
	uint32_t unused[3];
	uint32_t architecture;
};

static bool image_has(unsigned int kind, unsigned int architecture)
{
	struct fatbin_entry entry;
	uint64_t len;

	memcpy(&len, comp_kernels_image + 8, sizeof(len));
	for (size_t at = 0; at < len; at += entry.header_len + entry.body_len) {
		memcpy(&entry, comp_kernels_image + 16 + at, sizeof(entry));
		if (entry.kind == kind && entry.architecture == architecture)
			return true;
	}
	return false;
}

static void embedded_architectures(void)
{
	CHECK(image_has(2, 80));
	CHECK(image_has(2, 90));
	/* Blackwell came with CUDA 12.8. */
	CHECK_EQ(image_has(2, 100), CUDA_VERSION >= 12080);
	CHECK_EQ(image_has(2, 120), CUDA_VERSION >= 12080);
	CHECK(image_has(1, 80));
}

#define BOTH(function) SOLO_ARG(function, COMP_CODEC_PACK), SOLO_ARG(function, COMP_CODEC_LZ4)
#define ALL(function) BOTH(function), SOLO_ARG(function, COMP_CODEC_842)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		ALL(whole_chunks),
		ALL(odd_lengths_and_offsets),
		BOTH(reads_stay_inside),
		BOTH(noise_goes_raw),
		ALL(damaged_chunks),
		SOLO(stream_is_spared_the_search),
		SOLO(remembered_mode_gives_way),
		SOLO(every_pack_mode),
		SOLO(every_842_opcode_and_fault),
		SOLO(embedded_architectures),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
