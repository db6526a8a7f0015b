/* SPDX-License-Identifier: BSD-2-Clause */
/* Steps for tests that move device buffers through the provider. */
#include "steps.h"

#include "codec/codec.h"

int run_for_each_codec(int argc, char **argv, const struct test_case *cases, size_t count)
{
	struct test_case all[count * (COMP_CODEC_COUNT + 1)];
	size_t total = 0;

	for (size_t i = 0; i < count; i++) {
		struct test_case test = cases[i];

		test.seconds = GPU_SECONDS;
		if (test.codec && !strcmp(test.codec, EACH)) {
			for (unsigned int id = 0; id < COMP_CODEC_COUNT; id++) {
				test.codec = comp_codec_by_id(id)->name;
				all[total++] = test;
			}
			test.codec = "auto";
		}
		all[total++] = test;
	}
	return run_cases(argc, argv, all, total);
}

struct node *gpu_node(void)
{
	gpu_use(0);
	/* On loopback, auto would find that nothing pays. */
	if (job.test->codec && !strcmp(job.test->codec, "auto"))
		setting("LINK_SPEED", "1G");
	return NODE(.caps = ALL_CAPS | FI_HMEM);
}

bool codec_has_kernels(void)
{
	const char *codec = job.test->codec;

	return !codec || !strcmp(codec, "pack") || !strcmp(codec, "lz4");
}

void send_buffer(struct node *node, const struct buffer *buffer, uint64_t tag)
{
	POST(fi_tsend(node->ep, buffer->ptr, buffer->len, NULL, node->other, tag, buffer->ptr));
}

void recv_buffer(struct node *node, const struct buffer *buffer, uint64_t tag)
{
	POST(fi_trecv(node->ep, buffer->ptr, buffer->len, NULL, FI_ADDR_UNSPEC, tag, 0,
		      buffer->ptr));
}

void carry(struct node *node, enum memory from, enum memory to, size_t len, uint32_t seed)
{
	struct buffer buffer;

	if (job.rank == 0) {
		buffer = buffer_of_data(from, seed % 16, len, seed);
		send_buffer(node, &buffer, TAG);
		AWAIT(buffer.ptr);
	} else {
		buffer = buffer_new(to, seed * 7 % 16, NULL, len);
		recv_buffer(node, &buffer, TAG);
		CHECK_EQ(AWAIT(buffer.ptr).len, len);
	}
	BUFFER_VERIFY(&buffer, seed);
}
