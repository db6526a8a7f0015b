/* SPDX-License-Identifier: BSD-2-Clause */
/* A plug-in's device functions, and the CPU's in their absence. */
#include <rdma/fi_ext_comp_gpu.h>

#include "../plugin/maker.h"
#include "../plugin/runs.h"
#include "steps.h"

#define WARP 32

enum device_side {
	WORKS,
	ABSENT,
	DECLINES,
	LEAVES_NO_RESULT,
	CLAIMS_TOO_MUCH,
};

static CUfunction encoder, decoder;
static int on_host, on_device;

static size_t encode(const struct fi_comp_chunk *chunk)
{
	on_host++;
	return plugin_encode(chunk);
}

static int decode(const struct fi_comp_chunk *chunk)
{
	on_host++;
	return plugin_decode(chunk);
}

static int launch(CUfunction kernel, const struct fi_comp_chunk *chunk)
{
	struct runs_task task = { (uintptr_t)chunk->plain, chunk->plain_len,
				  (uintptr_t)chunk->coded, chunk->coded_len,
				  (uintptr_t)chunk->result };
	void *params[] = { &task };

	on_device++;
	CHECK(chunk->stream);
	if (job.arg == CLAIMS_TOO_MUCH)
		*chunk->result = chunk->coded_len + 1;
	if (job.arg != WORKS)
		return job.arg == DECLINES;
	return gpu.cuLaunchKernel(kernel, 1, 1, 1, WARP, 1, 1, 0, chunk->stream, params, NULL);
}

static int device_encode(const struct fi_comp_chunk *chunk)
{
	return launch(encoder, chunk);
}

static int device_decode(const struct fi_comp_chunk *chunk)
{
	return launch(decoder, chunk);
}

static struct node *plugged_node(void)
{
	struct fi_comp_plugin *calls = plugin_calls("runs");
	struct node *node;

	calls->encode = encode;
	calls->decode = decode;
	calls->device_encode = device_encode;
	calls->device_decode = device_decode;
	/* As a plug-in that was built before the struct had them. */
	if (job.arg == ABSENT)
		calls->size = offsetof(struct fi_comp_plugin, device_encode);
	plugin_add(calls);
	node = gpu_node();
	encoder = user_kernel("user_encode");
	decoder = user_kernel("user_decode");
	return node;
}

static uint64_t bytes_under(struct node *node, const char *codec)
{
	struct fi_comp_stats stats = stats_of(node);

	return (job.rank ? stats.rx_codec_bytes : stats.tx_codec_bytes)[codec_number(node, codec)];
}

static void between_devices(void)
{
	struct node *node = plugged_node();

	carry(node, DEVICE, DEVICE, CHUNKS, 1);
	CHECK_EQ(bytes_under(node, "runs"), CHUNKS);
	CHECK_EQ(on_host > 0, job.arg != WORKS);
	CHECK_EQ(on_device > 0, job.arg != ABSENT);
	if (standin && job.arg == WORKS)
		CHECK_LT(standin->bytes_copied, CHUNKS / 10.0);
}

static void between_host_and_device(void)
{
	struct node *node = plugged_node();

	carry(node, DEVICE, HOST, CHUNKS, 1);
	CHECK_EQ(job.rank ? on_device : on_host, 0);
	barrier();
	carry(node, HOST, DEVICE, CHUNKS, 2);
	CHECK_EQ(on_host, on_device);
	CHECK_EQ(bytes_under(node, "runs"), 2 * CHUNKS);
}

/* A kernel that uses the queue may fill the device, and wait for these very chunks. */
static void beside_a_kernel_queue(void)
{
	struct node *node = plugged_node(), *owner = NODE(.caps = FI_RMA | FI_HMEM);
	struct fi_comp_gpu_ops *ops;
	struct fi_comp_gpu *queue;

	OK(fi_open_ops(&owner->ep->fid, FI_COMP_GPU_OPS, 0, (void **)&ops, NULL));
	OK(ops->open(owner->ep, NULL, &queue));
	carry(node, DEVICE, DEVICE, CHUNKS, 1);
	CHECK_EQ(bytes_under(node, "runs"), CHUNKS);
	CHECK_EQ(on_device, 0);
	node_close(owner);
	carry(node, DEVICE, DEVICE, CHUNKS, 2);
	CHECK(on_device);
}

static void goes_raw(void)
{
	struct node *node = plugged_node();

	carry(node, DEVICE, DEVICE, CHUNKS, job.arg == WORKS ? NOISE : 1);
	CHECK_EQ(bytes_under(node, "none"), CHUNKS);
	CHECK(job.rank || on_device);
}

static struct buffer source, noise;

/* Changes the application's buffer at the last moment before the kernel reads the chunk. */
static int encode_after_a_change(const struct fi_comp_chunk *chunk)
{
	CU(cuMemcpyDtoDAsync, (CUdeviceptr)source.ptr, (CUdeviceptr)noise.ptr, source.len,
	   chunk->stream);
	return device_encode(chunk);
}

static void kernel_reads_a_copy(void)
{
	struct node *node;
	struct fi_comp_plugin *calls = plugin_calls("runs");

	calls->device_encode = encode_after_a_change;
	plugin_add(calls);
	node = gpu_node();
	encoder = user_kernel("user_encode");
	if (job.rank == 1) {
		finish_recv(start_recv(node, MEDIUM, TAG), MEDIUM, 1);
		return;
	}
	source = buffer_of_data(DEVICE, 0, MEDIUM, 1);
	noise = buffer_of_data(DEVICE, 0, MEDIUM, NOISE);
	send_buffer(node, &source, TAG);
	AWAIT(source.ptr);
	BUFFER_VERIFY(&source, NOISE);
}

static void fail_to_carry(struct node *node, int error)
{
	struct buffer buffer = buffer_of_data(job.rank ? DEVICE : HOST, 0, CHUNKS, job.rank);

	(job.rank ? recv_buffer : send_buffer)(node, &buffer, TAG);
	AWAIT_ERR(buffer.ptr, job.rank ? error : 0);
	BUFFER_VERIFY(&buffer, job.rank);
}

static void decoder_fails(void)
{
	fail_to_carry(plugged_node(), FI_EIO);
}

static void receiver_lacks_it(void)
{
	if (job.rank == 1)
		setting("CODEC", "pack");
	fail_to_carry(job.rank ? gpu_node() : plugged_node(), FI_EOPNOTSUPP);
}

#define RUNS(function, value) \
	{ \
		.name = #function "/" #value, .run = (function), .arg = (value), .codec = "runs" \
	}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		RUNS(between_devices, WORKS),
		RUNS(between_devices, ABSENT),
		RUNS(between_devices, DECLINES),
		RUNS(between_host_and_device, WORKS),
		RUNS(goes_raw, WORKS),
		RUNS(goes_raw, LEAVES_NO_RESULT),
		RUNS(goes_raw, CLAIMS_TOO_MUCH),
		RUNS(decoder_fails, LEAVES_NO_RESULT),
		RUNS(receiver_lacks_it, WORKS),
		RUNS(beside_a_kernel_queue, WORKS),
		RUNS(kernel_reads_a_copy, WORKS),
	};

	return run_for_each_codec(argc, argv, cases, ARRAY_SIZE(cases));
}
