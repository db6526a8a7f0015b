/* SPDX-License-Identifier: BSD-2-Clause */
/* The device layer: kinds of memory, contexts, staging, a busy device, failures and exit. */
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "clock.h"
#include "jobs.h"
#include "mem/context.h"

#define LEN 20001

/* Takes data out of the device and back in, and returns whether kernels did both. */
static bool round_trip(enum comp_codec_id codec, const struct buffer *src, const struct buffer *dst,
		       uint32_t seed)
{
	struct comp_job work = encode_job(codec, src);
	bool by_kernel;

	OK(job_run(&work, true));
	CHECK_EQ(work.codec, codec);
	check_encoded(&work, data_new(src->len, seed));
	by_kernel = work.by_kernel;
	work.plain = dst->ptr;
	OK(job_run(&work, false));
	return by_kernel && work.by_kernel;
}

static void kernels_work(enum memory memory)
{
	struct buffer src = buffer_of_data(memory, 3, LEN, 1);
	struct buffer dst = buffer_new(memory, 5, NULL, LEN);

	while (!round_trip(COMP_CODEC_LZ4, &src, &dst, 1))
		;
	BUFFER_VERIFY(&dst, 1);
}

static void no_device_is_not_available(void)
{
	struct comp_device *device = NULL;

	OK(setenv("CUDA_VISIBLE_DEVICES", "", 1));
	gpu_load();
	need_standin();
	CHECK(!comp_device_available());
	OK(comp_device_of(&device, &device));
	CHECK(!device);
}

static void host_memory_makes_no_context(void)
{
	struct buffer host = buffer_new(HOST, 0, NULL, 1);

	gpu_load();
	CHECK(!device_of(&host));
	CHECK(comp_device_available());
	comp_device_prepare();
	CHECK(!device_of(&host));
	CHECK(!gpu_has_context(0));
}

/* Otherwise the CPU could do a kernel's work, and no other test would notice. */
static void host_cannot_touch_device_memory(void)
{
	int ends[2];

	gpu_use(0);
	OK(pipe(ends));
	CHECK_EQ(write(ends[1], buffer_new(DEVICE, 0, NULL, 1).ptr, 1), -1);
	CHECK_EQ(errno, EFAULT);
}

static void pinned_memory_is_the_cpus(void)
{
	struct buffer pinned;

	gpu_use(0);
	pinned = buffer_new(PINNED, 0, NULL, 1);
	CHECK(!device_of(&pinned));
}

static void memory_kind(void)
{
	size_t len = 2 * COMP_CHUNK_MAX + 7;
	uint8_t *back = buf_new(len);
	struct buffer buffer;

	gpu_use(0);
	buffer = buffer_new(job.arg, 1, NULL, len);
	OK(comp_device_write(device_of(&buffer), buffer.ptr, data_new(len, NOISE), len));
	BUFFER_VERIFY(&buffer, NOISE);
	OK(comp_device_read(device_of(&buffer), back, buffer.ptr, len));
	VERIFY(back, len, NOISE);
	kernels_work(job.arg);
}

/* cuMemcpyHtoD may return before the bytes have landed. */
static void earlier_memcpy_is_seen(void)
{
	uint8_t *back = buf_new(LEN);
	struct buffer buffer;

	gpu_use(0);
	kernels_work(DEVICE);
	buffer = buffer_new(job.arg, 0, NULL, LEN);
	for (uint32_t seed = 1; seed < 4; seed++) {
		CU(cuMemcpyHtoD, (CUdeviceptr)buffer.ptr, data_new(LEN, seed), LEN);
		OK(comp_device_read(device_of(&buffer), back, buffer.ptr, LEN));
		VERIFY(back, LEN, seed);
	}
}

static void *round_trips_without_context(void *arg)
{
	struct buffer *pair = arg;
	CUcontext context;

	for (int i = 0; i < 5; i++)
		round_trip(i % COMP_CODEC_COUNT, &pair[0], &pair[1], 2);
	CU(cuCtxGetCurrent, &context);
	CHECK(!context);
	return NULL;
}

static void threads_need_no_context(void)
{
	struct buffer pairs[4][2];
	pthread_t threads[4];

	gpu_use(0);
	for (int i = 0; i < 4; i++) {
		pairs[i][0] = buffer_of_data(DEVICE, i, LEN, 2);
		pairs[i][1] = buffer_new(DEVICE, i, NULL, LEN);
	}
	for (int i = 0; i < 4; i++)
		OK(pthread_create(&threads[i], NULL, round_trips_without_context, pairs[i]));
	for (int i = 0; i < 4; i++) {
		OK(pthread_join(threads[i], NULL));
		BUFFER_VERIFY(&pairs[i][1], 2);
	}
}

static void two_devices(void)
{
	struct buffer src, dst;
	CUcontext mine, after;

	gpu_use(1);
	src = buffer_of_data(job.arg, 0, LEN, 3);
	CHECK(device_of(&src));
	CHECK(!gpu_has_context(0));
	mine = gpu_use(0);
	dst = buffer_new(job.arg, 0, NULL, LEN);
	CHECK(device_of(&src) != device_of(&dst));
	while (!round_trip(COMP_CODEC_LZ4, &src, &dst, 3))
		;
	CU(cuCtxGetCurrent, &after);
	CHECK(after == mine);
	BUFFER_VERIFY(&dst, 3);
}

/* Fills the staging with jobs of every sort, and collects them last first. */
static void staging_is_bounded(void)
{
	struct comp_job work[128];
	struct buffer buffers[128];
	struct comp_device *device;
	size_t limit = job.arg * MIB, before;
	int count = 0, ret;

	gpu_use(0);
	comp_device_configure(limit, 1);
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		buffers[i] = buffer_of_data(DEVICE, i, 5000 + i, i % 2 ? i : NOISE);
	before = standin ? standin->bytes_allocated : 0;
	device = device_of(&buffers[0]);
	if (standin)
		CHECK_LT(standin->bytes_allocated - before, limit + 1);

	for (;; count++) {
		enum comp_codec_id codec = count / 2 % COMP_CODEC_COUNT;
		struct buffer *buffer = &buffers[count];

		work[count] = count % 2 ? encode_job(codec, buffer)
					: decode_job(codec, buffer, data_new(buffer->len, count));
		ret = job_start(device, &work[count], count % 2);
		if (ret)
			break;
	}
	CHECK_EQ(ret, -FI_EAGAIN);
	CHECK(count > 0 && (size_t)count < limit / COMP_CHUNK_MAX);
	while (count--) {
		OK(job_wait(device, &work[count]));
		if (count % 2)
			check_encoded(&work[count], data_new(buffers[count].len, count));
		BUFFER_VERIFY(&buffers[count], count);
	}
	kernels_work(DEVICE);
}

static void batch_is_one_launch_and_no_copy(void)
{
	struct comp_job work[16];
	struct buffer src;
	size_t launches, copied;

	gpu_use(0);
	need_standin();
	kernels_work(DEVICE);
	src = buffer_of_data(DEVICE, 0, LEN, 4);
	launches = standin->launches;
	copied = standin->bytes_copied;
	for (size_t i = 0; i < ARRAY_SIZE(work); i++) {
		work[i] = encode_job(COMP_CODEC_PACK, &src);
		OK(job_start(device_of(&src), &work[i], true));
	}
	for (size_t i = 0; i < ARRAY_SIZE(work); i++)
		OK(job_wait(device_of(&src), &work[i]));
	CHECK_EQ(standin->launches - launches, 1);
	CHECK_LT(standin->bytes_copied - copied, LEN);
}

static void first_use_under_a_waiting_kernel(void)
{
	struct buffer src, dst[COMP_CODEC_COUNT];

	gpu_use(0);
	src = buffer_of_data(DEVICE, 0, LEN, 5);
	for (int codec = 0; codec < COMP_CODEC_COUNT; codec++)
		dst[codec] = buffer_new(DEVICE, 0, NULL, LEN);
	waiter_start(job.arg, NULL);
	for (int codec = 0; codec < COMP_CODEC_COUNT; codec++)
		round_trip(codec, &src, &dst[codec], 5);
	CHECK(waiter_running());
	waiter_release();
	for (int codec = 0; codec < COMP_CODEC_COUNT; codec++)
		BUFFER_VERIFY(&dst[codec], 5);
	kernels_work(DEVICE);
}

static void kernels_run_beside_a_small_one(void)
{
	struct buffer src, dst;

	gpu_use(0);
	comp_device_prepare();
	src = buffer_of_data(DEVICE, 0, LEN, 6);
	dst = buffer_new(DEVICE, 0, NULL, LEN);
	waiter_start(ONE_BLOCK, NULL);
	while (!round_trip(COMP_CODEC_LZ4, &src, &dst, 6))
		;
	CHECK(waiter_running());
	waiter_release();
	BUFFER_VERIFY(&dst, 6);
}

/* The job is over, so the application has the buffer back and puts something else there. */
static void reuse(const struct buffer *buffer, uint32_t seed)
{
	uint8_t *back = buf_new(buffer->len);

	OK(comp_device_read(device_of(buffer), back, buffer->ptr, buffer->len));
	VERIFY(back, buffer->len, seed);
	OK(comp_device_write(device_of(buffer), buffer->ptr, data_new(buffer->len, NOISE),
			     buffer->len));
}

static void late_kernel_touches_nothing(void)
{
	struct comp_job work, again;
	struct buffer dst, other;

	gpu_use(0);
	kernels_work(DEVICE);
	dst = buffer_new(DEVICE, 0, NULL, LEN);
	other = buffer_new(DEVICE, 0, NULL, LEN);
	work = decode_job(job.arg, &dst, data_new(LEN, 7));
	again = decode_job(job.arg, &other, data_new(LEN, 8));
	waiter_start(FILLS_DEVICE, NULL);
	OK(job_run(&work, false));
	CHECK(!work.by_kernel);
	/* This leaves a valid chunk in the slot that the late kernel was given. */
	OK(job_run(&again, false));
	reuse(&dst, 7);
	OK(job_run(&again, false));
	again = encode_job(job.arg, &other);
	OK(job_run(&again, true));
	check_encoded(&again, data_new(LEN, 8));
	waiter_release();
	BUFFER_VERIFY(&dst, NOISE);
	kernels_work(DEVICE);
}

static struct comp_job idle_job(enum comp_codec_id codec, struct comp_device **device)
{
	struct buffer src;

	gpu_use(0);
	need_standin();
	kernels_work(DEVICE);
	src = buffer_of_data(DEVICE, 0, LEN, 9);
	*device = device_of(&src);
	clock_stop();
	return encode_job(codec, &src);
}

static void poll_calls_no_driver(void)
{
	struct comp_device *device;
	struct comp_job work = idle_job(job.arg, &device);
	size_t calls;

	standin->paused = true;
	OK(job_start(device, &work, true));
	CHECK_EQ(job_poll(device, &work), -FI_EINPROGRESS);
	calls = standin->calls;
	for (int i = 0; i < 1000; i++)
		CHECK_EQ(job_poll(device, &work), -FI_EINPROGRESS);
	standin->paused = false;
	OK(job_wait(device, &work));
	CHECK_EQ(standin->calls, calls);
	check_encoded(&work, data_new(LEN, 9));
}

/* Pieces of lz4 are whole chunks, and the first is far shorter than the second. */
static void chunk_is_done_before_its_batch(void)
{
	struct comp_device *device;
	struct comp_job first = idle_job(COMP_CODEC_LZ4, &device), second;
	struct buffer src = buffer_of_data(DEVICE, 0, COMP_CHUNK_MAX, 9);
	size_t launches = standin->launches;

	second = encode_job(COMP_CODEC_LZ4, &src);
	first.plain_len = 100;
	standin->paused = true;
	OK(job_start(device, &first, true));
	OK(job_start(device, &second, true));
	/* Each synchronous copy lets the paused device run for a few ticks. */
	while (job_poll(device, &first) == -FI_EINPROGRESS)
		OK(comp_device_read(device, &(char){ 0 }, src.ptr, 1));
	CHECK_EQ(job_poll(device, &second), -FI_EINPROGRESS);
	standin->paused = false;
	OK(job_wait(device, &second));
	CHECK_EQ(standin->launches - launches, 1);
	check_encoded(&second, data_new(src.len, 9));
}

static void kernel_is_timed(void)
{
	struct comp_device *device;
	struct comp_job asked = idle_job(COMP_CODEC_PACK, &device), work = asked;

	for (int polled = 0; polled < 2; polled++, work = asked) {
		standin->paused = true;
		OK(job_start(device, &work, true));
		CHECK_EQ(job_poll(device, &work), -FI_EINPROGRESS);
		clock_skip(300 * COMP_US);
		if (polled)
			CHECK_EQ(job_poll(device, &work), -FI_EINPROGRESS);
		OK(gpu.cuCtxSynchronize());
		OK(job_wait(device, &work));
		CHECK_EQ(work.time, polled ? 300 * COMP_US : 0);
		CHECK_EQ(work.batch_len, LEN);
	}
}

/* The application's blocks last 2 ms, and no priority preempts them. */
static void busy_device_is_remembered(void)
{
	struct comp_device *device;
	const struct comp_job asked = idle_job(COMP_CODEC_PACK, &device);
	struct comp_job work;
	size_t launches = 0;

	for (int round = 0; round < 40; round++) {
		size_t before;
		int ret;

		waiter_start(FILLS_DEVICE, NULL);
		before = standin->launches;
		work = asked;
		OK(job_start(device, &work, true));
		ret = job_poll(device, &work);
		clock_skip(2 * COMP_MS);
		OK(ret == -FI_EINPROGRESS ? job_wait(device, &work) : ret);
		CHECK(!work.by_kernel);
		launches += standin->launches - before;
		waiter_release();
	}
	/* It rests for 4, 8, 16, 32 and 64 ms. */
	CHECK_EQ(launches, 5);
	clock_skip(COMP_SECOND);
	CHECK(comp_device_launches(device));
	work = asked;
	OK(job_run(&work, true));
	CHECK(work.by_kernel);
}

/* The copy that stands in for the kernel is stuck behind it, but no poll is. */
static void polls_return_with_one_hardware_queue(void)
{
	struct comp_device *device;
	struct comp_job work = idle_job(COMP_CODEC_PACK, &device);

	standin->one_queue = true;
	waiter_start(FILLS_DEVICE, NULL);
	OK(job_start(device, &work, true));
	for (int i = 0; i < 20; i++) {
		CHECK_EQ(job_poll(device, &work), -FI_EINPROGRESS);
		clock_skip(COMP_PATIENCE);
	}
	CHECK(!comp_device_launches(device));
	waiter_release();
	OK(job_wait(device, &work));
	CHECK(!work.by_kernel);
	check_encoded(&work, data_new(LEN, 9));
}

static void device_memory_exhausted(void)
{
	struct comp_device *device;
	struct buffer src, dst;

	gpu_use(0);
	src = buffer_of_data(DEVICE, 0, LEN, 10);
	dst = buffer_new(DEVICE, 0, NULL, LEN);
	gpu_exhaust_memory();
	/* A real driver needs device memory even for streams. */
	if (!standin && comp_device_of(src.ptr, &device) == -FI_ENOMEM)
		return;
	CHECK(!round_trip(COMP_CODEC_PACK, &src, &dst, 10));
	BUFFER_VERIFY(&dst, 10);
}

/* Fails each driver call in turn, from setting up on. No job may hang or deliver wrong bytes. */
static void any_call_may_fail(void)
{
	uint8_t *data = data_new(3000, 11);
	int errors = 0;

	comp_device_configure(4 * MIB, 1);
	for (unsigned int skip = 0;; skip++) {
		struct buffer src, dst;

		gpu_use(0);
		need_standin();
		src = buffer_new(DEVICE, 0, data, 3000);
		dst = buffer_new(DEVICE, 0, NULL, 3000);
		standin->fail_after = skip;
		standin->fail_result = job.arg;
		for (int codec = 0; codec < COMP_CODEC_COUNT; codec++) {
			struct comp_job out = encode_job(codec, &src);
			struct comp_job in = decode_job(codec, &dst, data);

			if (job_run(&out, true))
				errors++;
			else
				check_encoded(&out, data);
			if (job_run(&in, false))
				errors++;
			else
				BUFFER_VERIFY(&dst, 11);
			buffer_put(&dst, buf_new(dst.len));
		}
		CHECK(errors <= (int)skip + 1);
		if (standin->fail_result)
			break;
		CU(cuDevicePrimaryCtxReset, 0);
	}
	CHECK(errors > 0);
}

static struct comp_device *start_jobs(struct comp_job *work)
{
	struct comp_device *device;
	struct buffer src;

	gpu_use(0);
	src = buffer_of_data(DEVICE, 0, COMP_CHUNK_MAX, 12);
	device = device_of(&src);
	if (standin)
		standin->paused = true;
	for (int codec = 0; codec < COMP_CODEC_COUNT; codec++) {
		work[codec] = encode_job(codec, &src);
		OK(job_start(device, &work[codec], true));
	}
	return device;
}

static void crashed_context_fails_jobs(void)
{
	struct comp_job work[COMP_CODEC_COUNT];
	struct comp_device *device = start_jobs(work);
	uint8_t byte;

	gpu_crash();
	/* A copy may have been quicker than the crash. No kernel was launched before it. */
	for (int codec = 0; codec < COMP_CODEC_COUNT; codec++)
		CHECK(job_wait(device, &work[codec]) < 0 ||
		      comp_kernel_for(codec, true) == COMP_KERNEL_COUNT);
	CHECK(comp_device_read(device, &byte, work->plain, 1) < 0);
}

static void reset_fails_jobs_and_starts_afresh(void)
{
	struct comp_job work[COMP_CODEC_COUNT];
	struct comp_device *device = start_jobs(work);

	CHECK_EQ(job_poll(device, &work[COMP_CODEC_LZ4]), -FI_EINPROGRESS);
	CU(cuDevicePrimaryCtxReset, 0);
	if (standin)
		standin->paused = false;
	gpu_use(0);
	kernels_work(DEVICE);
	/* A GPU cannot be paused, and may have finished some. */
	for (int codec = 0; codec < COMP_CODEC_COUNT; codec++) {
		int ret = job_wait(device, &work[codec]);

		CHECK(ret == -FI_ENODEV || (!standin && !ret));
	}
}

static void exit_with_work_open(void)
{
	struct comp_job work[COMP_CODEC_COUNT];
	struct comp_device *device = start_jobs(work);

	CHECK_EQ(job_poll(device, &work[COMP_CODEC_LZ4]), -FI_EINPROGRESS);
	if (job.arg)
		CU(cuDevicePrimaryCtxReset, 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		SOLO(no_device_is_not_available),
		SOLO(host_memory_makes_no_context),
		SOLO(host_cannot_touch_device_memory),
		SOLO(pinned_memory_is_the_cpus),
		SOLO_ARG(memory_kind, DEVICE),
		SOLO_ARG(memory_kind, POOLED),
		SOLO_ARG(memory_kind, MANAGED),
		SOLO_ARG(earlier_memcpy_is_seen, DEVICE),
		SOLO_ARG(earlier_memcpy_is_seen, POOLED),
		SOLO(threads_need_no_context),
		SOLO_ARG(two_devices, DEVICE),
		SOLO_ARG(two_devices, POOLED),
		SOLO_ARG(staging_is_bounded, 2),
		SOLO_ARG(staging_is_bounded, 4),
		SOLO_ARG(staging_is_bounded, 32),
		SOLO_ARG(staging_is_bounded, 56),
		SOLO(batch_is_one_launch_and_no_copy),
		SOLO_ARG(first_use_under_a_waiting_kernel, ONE_BLOCK),
		SOLO_ARG(first_use_under_a_waiting_kernel, FILLS_DEVICE),
		SOLO_ARG(first_use_under_a_waiting_kernel, FILLS_DEVICE | OWN_STREAM),
		SOLO(kernels_run_beside_a_small_one),
		SOLO_ARG(late_kernel_touches_nothing, COMP_CODEC_PACK),
		SOLO_ARG(late_kernel_touches_nothing, COMP_CODEC_LZ4),
		SOLO_ARG(poll_calls_no_driver, COMP_CODEC_PACK),
		SOLO_ARG(poll_calls_no_driver, COMP_CODEC_NONE),
		SOLO(chunk_is_done_before_its_batch),
		SOLO(kernel_is_timed),
		SOLO(busy_device_is_remembered),
		SOLO(polls_return_with_one_hardware_queue),
		SOLO(device_memory_exhausted),
		SOLO_ARG(any_call_may_fail, CUDA_ERROR_OUT_OF_MEMORY),
		SOLO_ARG(any_call_may_fail, CUDA_ERROR_UNKNOWN),
		SOLO(crashed_context_fails_jobs),
		SOLO(reset_fails_jobs_and_starts_afresh),
		SOLO_ARG(exit_with_work_open, false),
		SOLO_ARG(exit_with_work_open, true),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
