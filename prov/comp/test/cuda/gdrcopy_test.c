/* SPDX-License-Identifier: BSD-2-Clause */
/* Small device buffers through gdrcopy: the stand-in's beside the stand-in driver, or else any. */
#include <dlfcn.h>
#include <stdio.h>

#include "jobs.h"
#include "mem/mapping.h"
#include "steps.h"

#define GPU_PAGE (64 * KIB)
/* More uses than a page needs to be mapped, even one that has to displace another. */
#define ROUNDS 100

static void use_gdrcopy(void)
{
	char path[4096] = "libgdrapi.so.2";
	Dl_info driver;

	gpu_use(0);
	if (standin) {
		CHECK(dladdr(standin, &driver));
		snprintf(path, sizeof(path), "%.*s/libgdrapi.so.2",
			 (int)(strrchr(driver.dli_fname, '/') - driver.dli_fname),
			 driver.dli_fname);
	}
	if (dlopen(path, RTLD_NOW))
		return;
	CHECK(!standin);
	skip_case("gdrcopy is not installed");
}

/* Both ways, each checked by the driver's own copy. */
static void exercise(const struct buffer *buffer, uint32_t rounds)
{
	uint8_t *back = buf_new(buffer->len);

	for (uint32_t seed = 1; seed <= rounds; seed++) {
		OK(comp_device_write(device_of(buffer), buffer->ptr, data_new(buffer->len, seed),
				     buffer->len));
		BUFFER_VERIFY(buffer, seed);
		buffer_put(buffer, data_new(buffer->len, NOISE | seed));
		OK(comp_device_read(device_of(buffer), back, buffer->ptr, buffer->len));
		VERIFY(back, buffer->len, NOISE | seed);
	}
}

/* How many bytes of one more round go through gdrcopy, once the buffer is in steady use. */
static size_t steady_bytes(const struct buffer *buffer)
{
	size_t before;

	exercise(buffer, ROUNDS);
	if (!standin)
		skip_case("the bytes are right, but only the stand-in can tell their route");
	before = standin->gdr_bytes;
	exercise(buffer, 1);
	return standin->gdr_bytes - before;
}

/* arg is the setting. */
static void messages_need_no_copy_engine(void)
{
	struct buffer buffer;
	struct node *node;
	size_t copied = 0;

	use_gdrcopy();
	if (!job.arg)
		setting("GDRCOPY", "0");
	node = gpu_node();
	buffer = buffer_new(DEVICE, 1, NULL, SMALL);
	for (uint32_t seed = 1; seed <= ROUNDS; seed++) {
		copied = standin ? standin->bytes_copied : 0;
		if (job.rank == 0)
			buffer_put(&buffer, data_new(SMALL, seed));
		(job.rank ? recv_buffer : send_buffer)(node, &buffer, TAG);
		AWAIT(buffer.ptr);
		BUFFER_VERIFY(&buffer, seed);
	}
	if (standin)
		CHECK_EQ(standin->bytes_copied - copied, job.arg ? 0 : SMALL);
}

static void long_reads_take_the_copy_engine(void)
{
	struct buffer buffer;

	use_gdrcopy();
	buffer = buffer_new(DEVICE, 0, NULL, 2 * KIB);
	CHECK_EQ(steady_bytes(&buffer), 2 * buffer.len);
	buffer = buffer_new(DEVICE, 0, NULL, 4 * KIB);
	CHECK_EQ(steady_bytes(&buffer), buffer.len);
	buffer = buffer_new(DEVICE, 0, NULL, 4 * KIB + 1);
	CHECK_EQ(steady_bytes(&buffer), 0);
}

static void copy_spans_two_pages(void)
{
	struct buffer buffer;
	size_t skip;

	use_gdrcopy();
	buffer = buffer_new(DEVICE, 0, NULL, 2 * GPU_PAGE);
	skip = GPU_PAGE - (uintptr_t)(buffer.ptr + 7) % GPU_PAGE;
	buffer = (struct buffer){ buffer.ptr + skip, SMALL, buffer.front + skip, DEVICE };
	CHECK_EQ(steady_bytes(&buffer), 2 * SMALL);
}

static void pages_that_are_seldom_used_are_not_pinned(void)
{
	struct buffer buffer;
	uint8_t byte;

	use_gdrcopy();
	need_standin();
	buffer = buffer_new(DEVICE, 0, NULL, 64 * MIB);
	for (int pass = 0; pass < 20; pass++) {
		for (size_t offset = 0; offset < buffer.len; offset += GPU_PAGE)
			OK(comp_device_read(device_of(&buffer), &byte, buffer.ptr + offset, 1));
	}
	CHECK_EQ(standin->gdr_attempts, 0);
}

static void freed_buffer_is_unpinned(void)
{
	use_gdrcopy();
	for (int i = 0; i < 5; i++) {
		struct buffer buffer = buffer_new(DEVICE, 0, NULL, 8);

		exercise(&buffer, ROUNDS);
		CHECK(!standin || standin->gdr_pins == 1);
		buffer_free(&buffer);
	}
	CHECK(!standin || standin->gdr_attempts == 5);
}

static void other_memory_takes_the_driver(void)
{
	struct buffer buffer;

	use_gdrcopy();
	buffer = buffer_new(job.arg, 0, NULL, SMALL);
	CHECK_EQ(steady_bytes(&buffer), 0);
	CHECK_EQ(standin->gdr_attempts, 0);
}

static void failure_leaves_it_to_the_driver(void)
{
	struct buffer buffer;

	use_gdrcopy();
	need_standin();
	standin->gdr_fails = job.arg;
	buffer = buffer_new(DEVICE, 0, NULL, 8);
	CHECK_EQ(steady_bytes(&buffer), 0);
	CHECK_EQ(standin->gdr_attempts, job.arg != GDR_OPEN);
	CHECK_EQ(standin->gdr_pins, 0);
}

static void not_while_kernels_wait_for_rma(void)
{
	struct comp_mapping mapping;
	struct buffer buffer;

	use_gdrcopy();
	buffer = buffer_new(DEVICE, 0, NULL, SMALL);
	OK(comp_mapping_open(&mapping, 1, 1));
	CHECK_EQ(steady_bytes(&buffer), 0);
	comp_mapping_close(&mapping);
	CHECK_EQ(steady_bytes(&buffer), 2 * SMALL);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		AUTO_ARG(messages_need_no_copy_engine, true),
		AUTO_ARG(messages_need_no_copy_engine, false),
		SOLO(long_reads_take_the_copy_engine),
		SOLO(copy_spans_two_pages),
		SOLO(pages_that_are_seldom_used_are_not_pinned),
		SOLO(freed_buffer_is_unpinned),
		SOLO_ARG(other_memory_takes_the_driver, POOLED),
		SOLO_ARG(other_memory_takes_the_driver, MANAGED),
		SOLO_ARG(failure_leaves_it_to_the_driver, GDR_OPEN),
		SOLO_ARG(failure_leaves_it_to_the_driver, GDR_PIN),
		SOLO_ARG(failure_leaves_it_to_the_driver, GDR_MAP),
		SOLO(not_while_kernels_wait_for_rma),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
