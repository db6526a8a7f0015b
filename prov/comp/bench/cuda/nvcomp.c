/* SPDX-License-Identifier: BSD-2-Clause */
/* nvCOMP 5's batched codecs as contenders. It is loaded at run time, so no build needs it. */
#include <dlfcn.h>
#include <stdio.h>

#include "bench.h"

/* The size that NVIDIA recommends. */
#define CHUNK (64 * KIB)
#define ALIGNMENT 256

/* Every codec's options are 64 bytes, and zeros are the defaults. */
struct options {
	int words[16];
};

/* Bitcomp's second word is an nvcompType_t. */
#define BITCOMP_TYPE 1

static const char *const names[] = { "LZ4", "ANS", "Bitcomp" };

static int (*compress)(CUdeviceptr plain_ptrs, CUdeviceptr plain_lens, size_t chunk, size_t count,
		       CUdeviceptr temp, size_t temp_len, CUdeviceptr coded_ptrs,
		       CUdeviceptr coded_lens, struct options options, CUdeviceptr statuses,
		       CUstream stream);
static int (*decompress)(CUdeviceptr coded_ptrs, CUdeviceptr coded_lens, CUdeviceptr rooms,
			 CUdeviceptr plain_lens, size_t count, CUdeviceptr temp, size_t temp_len,
			 CUdeviceptr plain_ptrs, struct options options, CUdeviceptr statuses,
			 CUstream stream);
typedef int temp_size_fn(size_t count, size_t chunk, struct options options, size_t *len,
			 size_t total);
typedef int max_output_fn(size_t chunk, struct options options, size_t *len);

static size_t count, temp_len;
static CUdeviceptr plain_ptrs, plain_lens, coded_ptrs, coded_lens, decoded_lens, statuses, temp;

static void *find(const char *call)
{
	void *library = dlopen(getenv("COMP_TEST_NVCOMP"), RTLD_NOW), *function;
	char symbol[96];

	snprintf(symbol, sizeof(symbol), "nvcompBatched%s%s", names[job.arg], call);
	function = library ? dlsym(library, symbol) : NULL;
	if (!function)
		die("%s", dlerror());
	return function;
}

/* A device array of first, first + step, and so on. */
static CUdeviceptr series(uint64_t first, uint64_t step)
{
	uint64_t *values = (uint64_t *)buf_new(count * sizeof(*values));

	for (size_t i = 0; i < count; i++)
		values[i] = first + i * step;
	return device_new(values, count * sizeof(*values));
}

/* Unlike pack, Bitcomp has to be told the element's size. A name such as wave.f64 gives it. */
static struct options options_for(const char *payload_name)
{
	static const char *const bits[] = { "16", "32", "64" };
	const char *suffix = strrchr(payload_name, '.');
	struct options options = { { 0 } };

	for (int i = 0; job.arg == NVCOMP_BITCOMP && suffix && i < 3; i++) {
		if (strstr(suffix, bits[i]))
			options.words[BITCOMP_TYPE] = 3 + 2 * i;
	}
	return options;
}

static void encode(CUdeviceptr plain, const char *payload_name)
{
	if (!plain_ptrs)
		plain_ptrs = series(plain, CHUNK);
	OK(compress(plain_ptrs, plain_lens, CHUNK, count, temp, temp_len, coded_ptrs, coded_lens,
		    options_for(payload_name), statuses, NULL));
}

static void decode(CUdeviceptr plain)
{
	OK(decompress(coded_ptrs, coded_lens, plain_lens, decoded_lens, count, temp, temp_len,
		      plain_ptrs, options_for(""), statuses, NULL));
}

static size_t collect(void)
{
	uint64_t *lens = (uint64_t *)buf_new(count * sizeof(*lens));
	size_t total = 0;

	CU(cuMemcpyDtoH, lens, coded_lens, count * sizeof(*lens));
	for (size_t i = 0; i < count; i++)
		total += lens[i] < CHUNK ? lens[i] : CHUNK;
	return total;
}

void bench_nvcomp(void)
{
	static const char *const suffixes[] = { "", ".16", ".32", ".64" };
	temp_size_fn *temp_sizes[] = { find("CompressGetTempSizeAsync"),
				       find("DecompressGetTempSizeAsync") };
	max_output_fn *max_output = find("CompressGetMaxOutputChunkSize");
	size_t room = 0, len;
	char name[32];

	gpu_use(0);
	compress = find("CompressAsync");
	decompress = find("DecompressAsync");
	count = payload_len / CHUNK;
	temp_len = ALIGNMENT;
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		OK(max_output(CHUNK, options_for(suffixes[i]), &len));
		room = len > room ? len : room;
		for (int way = 0; way < 2; way++) {
			OK(temp_sizes[way](count, CHUNK, options_for(way ? "" : suffixes[i]), &len,
					   payload_len));
			temp_len = len > temp_len ? len : temp_len;
		}
	}
	room += -room % ALIGNMENT;
	temp = device_new(NULL, temp_len);
	plain_lens = series(CHUNK, 0);
	coded_ptrs = series(device_new(NULL, count * room), room);
	coded_lens = series(0, 0);
	decoded_lens = series(0, 0);
	statuses = series(0, 0);
	snprintf(name, sizeof(name), "nvCOMP %s", names[job.arg]);
	time_contender(&(struct contender){ name, encode, decode, collect, NULL, false });
}
