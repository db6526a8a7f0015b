/* SPDX-License-Identifier: BSD-2-Clause */
/* Times codecs from device memory to device memory, and comp's kernels as one of them. */
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "bench.h"
#include "codec/cuda/launch.h"

#define TURNS 10
/* 842 makes noise 8% longer. */
#define CODED_ROOM (COMP_CHUNK_MAX * (size_t)9 / 8)
#define ROW "%-24s %8.3f %10.3f %12.1f %12.1f\n"

/* A file has no shape, so grid and lossy get one generated payload of this shape instead. */
static struct comp_shape shape;

/* The values are whole steps of the bound, so that lossy too gives them back unchanged. */
static const char *grid_load(uint8_t *dst)
{
	const double step = 2 * shape.bound;

	for (size_t i = 0; i < payload_len / sizeof(float); i++) {
		const size_t x = i % shape.nx, y = i / shape.nx;
		const double wave = sin(0.3 * (double)x) * cos(0.02 * (double)(x + y));
		const float value = (float)(step * round((2 + wave) / step));

		memcpy(dst + i * sizeof(value), &value, sizeof(value));
	}
	return "generated-grid.f32";
}

static double host_ratio(const struct comp_codec *codec, const uint8_t *data)
{
	static uint8_t coded[COMP_CHUNK_MAX];
	struct comp_codec_state *state = comp_codec_state_new(1);
	size_t total = 0;

	CHECK(state);
	for (size_t at = 0; at < payload_len; at += COMP_CHUNK_MAX) {
		size_t len = comp_encode_shaped(codec, state, &shape, data + at, COMP_CHUNK_MAX,
						coded, sizeof(coded));

		total += len ? len : COMP_CHUNK_MAX;
	}
	comp_codec_state_free(state);
	return (double)payload_len / (double)total;
}

/* In GB/s of plain bytes. A GPU gets one turn to warm up. On the CPU, ten would take minutes. */
static double speed_of(const struct contender *contender, CUdeviceptr plain, const char *encoded)
{
	const int count = encoded && contender->encodes_on_host ? 1 : turns(TURNS);
	double start = 0;

	for (int turn = count > 1 ? -1 : 0; turn < count; turn++) {
		if (!turn) {
			OK(gpu.cuCtxSynchronize());
			start = now();
		}
		if (encoded)
			contender->encode(plain, encoded);
		else
			contender->decode(plain);
	}
	OK(gpu.cuCtxSynchronize());
	return (double)payload_len * count / (now() - start) / 1e9;
}

void time_contender(const struct contender *contender)
{
	uint8_t *data = buf_new(payload_len), *back = buf_new(payload_len);
	CUdeviceptr plain = device_new(NULL, payload_len);
	double means[4] = { 1, 1, 1, 1 };

	printf("%-24s %8s %10s %12s %12s\n", contender->name, "ratio", "host's", "encode GB/s",
	       "decode GB/s");
	for (size_t i = 0; i < payload_count; i++) {
		const char *name = shape.type ? grid_load(data) : payload_load(i, data);
		double row[4];

		CU(cuMemcpyHtoD, plain, data, payload_len);
		row[2] = speed_of(contender, plain, name);
		row[0] = (double)payload_len / (double)contender->collect();
		row[1] = contender->host_codec ? host_ratio(contender->host_codec, data) : NAN;
		wipe(back, payload_len);
		CU(cuMemcpyHtoD, plain, back, payload_len);
		row[3] = speed_of(contender, plain, NULL);
		CU(cuMemcpyDtoH, back, plain, payload_len);
		OK(memcmp(back, data, payload_len));

		printf(ROW, name, row[0], row[1], row[2], row[3]);
		for (size_t column = 0; column < ARRAY_SIZE(row); column++)
			means[column] *= pow(row[column], 1 / (double)payload_count);
	}
	printf(ROW, "geometric mean", means[0], means[1], means[2], means[3]);
}

/* One launch takes the whole payload. Each chunk has room to grow, so that all are decoded. */
static struct {
	CUfunction function;
	const struct comp_kernel *kernel;
	unsigned int blocks;
} ways[2];
static struct comp_launch launch;
static struct comp_task *tasks;
static CUdeviceptr coded, scratch;
static bool tasks_encode;

static void put_tasks(CUdeviceptr plain)
{
	for (size_t i = 0; i < launch.task_count; i++)
		tasks[i] = (struct comp_task){
			.plain = plain + i * COMP_CHUNK_MAX,
			.coded = coded + i * CODED_ROOM,
			.scratch = scratch + i * COMP_SCRATCH_SIZE,
			.plain_len = COMP_CHUNK_MAX,
			.coded_len = tasks_encode ? COMP_SCRATCH_HALF : tasks[i].result,
			.codec = job.arg,
			.mode = grid_plan_of(&shape, job.arg, COMP_CHUNK_MAX).mode,
		};
	CU(cuMemcpyHtoD, launch.tasks, tasks, launch.task_count * sizeof(*tasks));
}

static void run(CUdeviceptr plain, bool encode)
{
	const struct comp_kernel *kernel = ways[encode].kernel;
	void *params[] = { &launch };

	if (tasks_encode != encode) {
		tasks_encode = encode;
		put_tasks(plain);
	}
	CU(cuLaunchKernel, ways[encode].function, ways[encode].blocks, 1, 1, kernel->threads, 1, 1,
	   0, NULL, params, NULL);
	launch.first_ticket += launch.task_count * kernel->pieces + ways[encode].blocks;
}

static void encode(CUdeviceptr plain, const char *payload_name)
{
	run(plain, true);
}

/* For a codec whose only kernel decodes. */
static void encode_on_host(CUdeviceptr plain, const char *payload_name)
{
	static uint8_t chunk[COMP_CHUNK_MAX], bytes[CODED_ROOM];
	struct comp_codec_state *state = comp_codec_state_new(1);

	CHECK(state);
	for (size_t i = 0; i < launch.task_count; i++) {
		CU(cuMemcpyDtoH, chunk, plain + i * sizeof(chunk), sizeof(chunk));
		tasks[i].result = comp_codec_by_id(job.arg)->encode(state, chunk, sizeof(chunk),
								    bytes, sizeof(bytes));
		CU(cuMemcpyHtoD, coded + i * CODED_ROOM, bytes, tasks[i].result);
	}
	comp_codec_state_free(state);
	CU(cuMemcpyHtoD, launch.tasks, tasks, launch.task_count * sizeof(*tasks));
	tasks_encode = true;
}

static void decode(CUdeviceptr plain)
{
	run(plain, false);
}

/* A chunk that grew would travel raw. */
static size_t collect(void)
{
	size_t total = 0;

	CU(cuMemcpyDtoH, tasks, launch.tasks, launch.task_count * sizeof(*tasks));
	for (size_t i = 0; i < launch.task_count; i++) {
		CHECK(tasks[i].result);
		total += MIN(tasks[i].result, COMP_CHUNK_MAX);
	}
	return total;
}

void bench_kernels(void)
{
	const size_t count = payload_len / COMP_CHUNK_MAX, gate_size = COMP_GATE_SIZE(count);
	const char *name = comp_codec_by_id(job.arg)->name;
	CUmodule module;

	gpu_use(0);
	CU(cuModuleLoadData, &module, comp_kernels_image);
	for (int encodes = 0; encodes < 2; encodes++) {
		const enum comp_kernel_id id = comp_kernel_for(job.arg, encodes);
		CUfunction *function = &ways[encodes].function;

		if (id == COMP_KERNEL_COUNT)
			continue;
		CU(cuModuleGetFunction, function, module, comp_kernel(id)->name);
		ways[encodes].kernel = comp_kernel(id);
		ways[encodes].blocks = gpu_blocks_to_fill(*function, comp_kernel(id)->threads);
	}
	if (job.arg == COMP_CODEC_GRID || job.arg == COMP_CODEC_LOSSY) {
		shape = (struct comp_shape){ COMP_TYPE_F32, .nx = 1024, .bound = 0x1p-13 };
		payload_count = 1;
	}
	tasks = (struct comp_task *)buf_new(count * sizeof(*tasks));
	coded = device_new(NULL, count * CODED_ROOM);
	scratch = device_new(NULL, count * COMP_SCRATCH_SIZE);
	launch.tasks = device_new(NULL, count * sizeof(*tasks));
	launch.gate = device_new(memset(buf_new(gate_size), 0, gate_size), gate_size);
	launch.task_count = count;
	if (!ways[true].kernel)
		printf("%s is encoded by the CPU, with a copy each way\n", name);
	time_contender(&(struct contender){ name, ways[true].kernel ? encode : encode_on_host,
					    decode, collect, comp_codec_by_id(job.arg),
					    !ways[true].kernel });
}
