/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * gpu_bench [-m MIB] [-c PATTERN] [FILE]...
 *
 * Times the GPU path on each file, or on generated data, repeated to MIB (256). It fails on wrong
 * bytes and never on speed. COMP_TEST_NVCOMP names nvCOMP 5's library, to time that as well.
 */
#include <errno.h>
#include <error.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "../../test/cuda/jobs.h"
#include "../../test/cuda/samples.h"
#include "bench.h"

#define MIB_MAX 16384
#define NVCOMP_CASES 3

static const struct {
	const char *name;
	enum sample sample;
} generated[] = {
	{ "generated-weights.bf16", SAMPLE_WEIGHTS_BF16 },
	{ "generated-sparse.f32", SAMPLE_SPARSE_F32 },
	{ "generated-wave.f64", SAMPLE_WAVE_F64 },
};

size_t payload_len, payload_count;
static char **paths;

static size_t read_file(const char *path, uint8_t *dst, size_t room)
{
	FILE *file = fopen(path, "rb");
	size_t len = file ? fread(dst, 1, room, file) : 0;

	if (!len)
		error(EXIT_FAILURE, file && feof(file) ? ENODATA : errno, "%s", path);
	fclose(file);
	return len;
}

const char *payload_load(size_t i, uint8_t *dst)
{
	size_t len = MIN(payload_len, 2 * MIB);

	if (paths)
		len = read_file(paths[i], dst, payload_len);
	else
		memcpy(dst, sample_new(generated[i].sample, len), len);
	for (size_t at = len; at < payload_len; at += len)
		memcpy(dst + at, dst, MIN(len, payload_len - at));
	return paths ? basename(paths[i]) : generated[i].name;
}

int turns(int on_a_gpu)
{
	return standin ? 1 : on_a_gpu;
}

CUdeviceptr device_new(const void *data, size_t len)
{
	CUdeviceptr address;

	CU(cuMemAlloc, &address, len);
	if (data)
		CU(cuMemcpyHtoD, address, data, len);
	return address;
}

static void bench_copy(void)
{
	CUdeviceptr src, dst;
	char name[128];
	double start = 0;

	gpu_use(0);
	src = device_new(NULL, payload_len);
	dst = device_new(NULL, payload_len);
	for (int turn = -1; turn < turns(20); turn++) {
		if (!turn) {
			OK(gpu.cuCtxSynchronize());
			start = now();
		}
		CU(cuMemcpyDtoDAsync, dst, src, payload_len, NULL);
	}
	OK(gpu.cuCtxSynchronize());
	start = (now() - start) / turns(20);
	CU(cuDeviceGetName, name, sizeof(name), 0);
	printf("%s: %zu KiB a payload; a device-to-device copy runs at %.1f GB/s\n", name,
	       payload_len / KIB, (double)payload_len / start / 1e9);
}

#define TIMED(function, value) CASE_ARG(function, value, .ranks = 1, .seconds = 600)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		SOLO(bench_copy),
		TIMED(bench_kernels, COMP_CODEC_PACK),
		TIMED(bench_kernels, COMP_CODEC_LZ4),
		TIMED(bench_kernels, COMP_CODEC_842),
		TIMED(bench_kernels, COMP_CODEC_GRID),
		TIMED(bench_kernels, COMP_CODEC_LOSSY),
		CASE_ARG(bench_transfer, DEVICE, .codec = "auto", .seconds = 600),
		CASE_ARG(bench_transfer, HOST, .codec = "842", .seconds = 600),
		CASE_ARG(bench_transfer, DEVICE, .codec = "auto", .shm = true, .seconds = 600),
		AUTO(bench_latency, .seconds = 600),
		AUTO(bench_latency, .shm = true, .seconds = 600),
		TIMED(bench_nvcomp, NVCOMP_LZ4),
		TIMED(bench_nvcomp, NVCOMP_ANS),
		TIMED(bench_nvcomp, NVCOMP_BITCOMP),
	};
	char *args[] = { argv[0], "*" }, *end;
	int option;

	gpu_load();
	payload_len = standin ? COMP_CHUNK_MAX : 256 * MIB;
	while ((option = getopt(argc, argv, "m:c:")) != -1) {
		unsigned long mib;

		if (option == 'c') {
			args[1] = optarg;
			continue;
		}
		if (option != 'm')
			error(2, 0, "usage: gpu_bench [-m MIB] [-c PATTERN] [FILE]...");
		mib = strtoul(optarg, &end, 10);
		if (*end || !mib || mib > MIB_MAX)
			error(2, 0, "-m takes a number from 1 to %d", MIB_MAX);
		payload_len = mib * MIB;
	}
	paths = optind < argc ? argv + optind : NULL;
	payload_count = paths ? (size_t)(argc - optind) : ARRAY_SIZE(generated);
	setlinebuf(stdout);
	return run_cases(ARRAY_SIZE(args), args, cases,
			 ARRAY_SIZE(cases) - (getenv("COMP_TEST_NVCOMP") ? 0 : NVCOMP_CASES));
}
