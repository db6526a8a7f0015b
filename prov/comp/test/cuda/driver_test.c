/* SPDX-License-Identifier: BSD-2-Clause */
/* What NVIDIA's documentation allows a driver and an application, beyond the usual. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "jobs.h"
#include "mem/mapping.h"
#include "steps.h"

#define LEN 20001
#define READ CU_MEM_ACCESS_FLAGS_PROT_READ
#define READWRITE CU_MEM_ACCESS_FLAGS_PROT_READWRITE

static bool is_encoded_by_kernel(const struct buffer *src, uint32_t seed)
{
	struct comp_job work = encode_job(COMP_CODEC_PACK, src);

	OK(job_run(&work, true));
	check_encoded(&work, data_new(src->len, seed));
	return work.by_kernel;
}

/* Returns what using both devices prints, under a driver for this version of CUDA. */
static const char *use_driver(int version, bool kernels_load)
{
	int saved = dup(STDERR_FILENO), file = memfd_create("stderr", 0);
	static char text[1024];

	gpu_load();
	need_standin();
	standin->driver_version = version;
	CHECK(dup2(file, STDERR_FILENO) >= 0);
	for (int ordinal = 0; ordinal < 2; ordinal++) {
		struct buffer src;

		gpu_use(ordinal);
		src = buffer_of_data(DEVICE, 0, LEN, 1);
		while (!is_encoded_by_kernel(&src, 1) && kernels_load)
			;
	}
	CHECK(dup2(saved, STDERR_FILENO) >= 0);
	CHECK_EQ(standin->launches > 0, kernels_load);
	CHECK(pread(file, text, sizeof(text) - 1, 0) >= 0);
	return text;
}

static void older_driver_is_named_once(void)
{
	const char *text = use_driver(CUDA_VERSION / 1000 * 1000 - 960, false);
	char wanted[64];

	snprintf(wanted, sizeof(wanted), "built with CUDA %d and the driver is for CUDA %d.4;",
		 CUDA_VERSION / 1000, CUDA_VERSION / 1000 - 1);
	CHECK(strstr(text, wanted));
	CHECK(strchr(text, '\n') == strrchr(text, '\n'));
}

static void first_driver_of_the_major_version_serves(void)
{
	CHECK(!*use_driver(CUDA_VERSION / 1000 * 1000, true));
}

static void launch_waiter(CUfunction function, const uint8_t *flag)
{
	void *params[] = { &flag };

	CU(cuLaunchKernel, function, 1, 1, 1, 32, 1, 1, 0, NULL, params, NULL);
}

/* Each kernel is let go only once the next is queued, so the default stream is never idle. */
static void kernels_load_under_constant_overlap(void)
{
	struct buffer src, flags;
	CUfunction function;
	size_t step = 0;

	gpu_use(0);
	src = buffer_of_data(DEVICE, 0, LEN, 2);
	flags = buffer_new(PINNED, 0, NULL, 1000);
	memset(flags.ptr, 0, flags.len);
	function = user_kernel("user_wait");
	launch_waiter(function, flags.ptr);
	for (; !is_encoded_by_kernel(&src, 2); step++) {
		CHECK_LT(step + 1, flags.len);
		launch_waiter(function, flags.ptr + step + 1);
		flags.ptr[step] = 1;
		usleep(10000);
	}
	CHECK_LT(0, step);
	CHECK_EQ(gpu.cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);
	flags.ptr[step] = 1;
	OK(gpu.cuCtxSynchronize());
}

static void no_load_starts_behind_an_endless_kernel(void)
{
	struct buffer src;
	size_t allocated;

	gpu_use(0);
	need_standin();
	src = buffer_of_data(DEVICE, 0, LEN, 3);
	waiter_start(ONE_BLOCK, NULL);
	CHECK(device_of(&src));
	/* A load would begin by allocating. */
	allocated = standin->bytes_allocated;
	for (int i = 0; i < 10; i++, usleep(10000))
		CHECK(!is_encoded_by_kernel(&src, 3));
	CHECK_EQ(standin->bytes_allocated, allocated);
	waiter_release();
}

static void host_sends_outlive_a_crash(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = buffer_new(DEVICE, 0, NULL, LEN);

	if (standin)
		standin->queries_see_faults = true;
	gpu_crash();
	ring_exchange(node, SMALL);
	ring_exchange(node, LARGE);
	/* To take it for the host's would be a segmentation fault. */
	if (standin)
		CHECK_EQ(fi_tsend(node->ep, buffer.ptr, SMALL, NULL, node->other, TAG, NULL),
			 -FI_EIO);
}

static void copies_both_ways(uint8_t *ptr)
{
	struct comp_device *device;
	uint8_t *back = buf_new(LEN);

	OK(comp_device_of(ptr, &device));
	CHECK(device);
	OK(comp_device_write(device, ptr, data_new(LEN, 4), LEN));
	OK(comp_device_read(device, back, ptr, LEN));
	VERIFY(back, LEN, 4);
}

static void host_numa_memory_follows_its_grants(void)
{
	struct comp_device *device;
	uint8_t *ptr;

	gpu_use(0);
	ptr = range_reserve(granule());
	range_map(ptr, granule(), THE_CPU);
	range_grant(ptr, granule(), 0, READWRITE);
	copies_both_ways(ptr);
	range_grant(ptr, granule(), THE_CPU, READWRITE);
	OK(comp_device_of(ptr, &device));
	CHECK(!device);
	VERIFY(ptr, LEN, 4);
}

static void host_numa_memory_takes_the_callers_device(void)
{
	uint8_t *ptr;

	gpu_use(1);
	ptr = range_reserve(granule());
	range_map(ptr, granule(), THE_CPU);
	range_grant(ptr, granule(), 0, READWRITE);
	range_grant(ptr, granule(), 1, READWRITE);
	copies_both_ways(ptr);
	CHECK(!gpu_has_context(0));
}

static void owner_may_have_no_access(void)
{
	struct comp_device *device;
	uint8_t *ptr;

	gpu_use(1);
	/* Real devices need not reach each other. */
	need_standin();
	gpu_use(0);
	ptr = range_reserve(granule());
	range_map(ptr, granule(), 0);
	CHECK_EQ(comp_device_of(ptr, &device), -FI_EFAULT);
	range_grant(ptr, granule(), 1, READWRITE);
	copies_both_ways(ptr);
}

/* Granules 0 and 1 are open, 2 is for reading, 3 has no grant, 4 is a hole, and 5 is open. */
static void reserved_is_not_mapped(void)
{
	struct comp_mapping mapping;
	uint8_t *ptr;
	size_t step;

	gpu_use(0);
	step = granule();
	ptr = range_reserve(6 * step);
	for (size_t i = 0; i < 6; i++) {
		if (i != 4)
			range_map(ptr + i * step, step, 0);
		if (i != 3 && i != 4)
			range_grant(ptr + i * step, step, 0, i == 2 ? READ : READWRITE);
	}
	OK(comp_mapping_open(&mapping, 1, 1));
	CHECK(comp_mapping_reaches(&mapping, ptr + 1, 2 * step - 1, true));
	CHECK(!comp_mapping_reaches(&mapping, ptr + 1, 2 * step, true));
	CHECK(comp_mapping_reaches(&mapping, ptr, 3 * step, false));
	CHECK(!comp_mapping_reaches(&mapping, ptr, 3 * step + 1, false));
	CHECK(!comp_mapping_reaches(&mapping, ptr + 4 * step, 1, false));
	range_grant(ptr + 3 * step, step, 0, READ);
	CHECK(comp_mapping_reaches(&mapping, ptr, 4 * step, false));
	CHECK(!comp_mapping_reaches(&mapping, ptr, 6 * step, false));
	CHECK(comp_mapping_reaches(&mapping, ptr + 5 * step, step, true));
	comp_mapping_close(&mapping);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		SOLO(older_driver_is_named_once),
		SOLO(first_driver_of_the_major_version_serves),
		SOLO(kernels_load_under_constant_overlap),
		SOLO(no_load_starts_behind_an_endless_kernel),
		CASE(host_sends_outlive_a_crash),
		SOLO(host_numa_memory_follows_its_grants),
		SOLO(host_numa_memory_takes_the_callers_device),
		SOLO(owner_may_have_no_access),
		SOLO(reserved_is_not_mapped),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
