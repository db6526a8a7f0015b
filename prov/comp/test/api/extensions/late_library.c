/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric-comp and the provider find each other, whichever an interpreter loads first. */
#include <dlfcn.h>

#include "support.h"

static void loaded_privately(void)
{
	struct node *node = job.arg ? NODE() : NULL;
	void *library = dlopen(LIBRARY_PATH, RTLD_NOW | RTLD_LOCAL);
	uint8_t *data = data_new(LARGE, 1), *got = buf_new(LARGE);
	__typeof__(fi_comp_describe) *describe;

	CHECK(library);
	*(void **)&describe = dlsym(library, "fi_comp_describe");
	OK(describe(data, LARGE, DESCRIPTION(.codec = "lz4")));
	OK(dlclose(library));
	if (!node)
		node = NODE();
	move(node, BY_SEND, data, got, LARGE);
	VERIFY(job.rank ? got : data, LARGE, 1);
	CHECK_EQ(bytes_by(node, "lz4"), LARGE);
}

enum {
	BEFORE_THE_PROVIDER,
	AFTER_THE_PROVIDER
};

static const struct test_case cases[] = {
	CASE_ARG(loaded_privately, BEFORE_THE_PROVIDER),
	CASE_ARG(loaded_privately, AFTER_THE_PROVIDER),
};

TEST_MAIN(cases)
