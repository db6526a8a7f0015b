/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages, RMA and atomics on device memory, through libfabric's public calls. */
#include "codec/codec.h"
#include "steps.h"

#define KEY 1

/* The bytes that this rank has sent, or rank 1 has received, under the codec. */
static uint64_t bytes_under(struct node *node, const char *codec)
{
	struct fi_comp_stats stats = stats_of(node);

	return (job.rank ? stats.rx_codec_bytes : stats.tx_codec_bytes)[codec_number(node, codec)];
}

static void four_directions(void)
{
	static const size_t lengths[] = { 1, 4096, 4099, MEDIUM, CHUNKS };
	const char *codec = job.test->codec;
	struct node *node = gpu_node();
	uint32_t seed = 1;

	for (int way = 0; way < 4; way++) {
		uint64_t raw = bytes_under(node, "none");
		uint64_t named = strcmp(codec, "auto") ? bytes_under(node, codec) : 0;

		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
			carry(node, way & 1 ? HOST : DEVICE, way & 2 ? HOST : DEVICE, lengths[i],
			      seed++);
		if (strcmp(codec, "auto") != 0)
			CHECK_LT(MEDIUM + CHUNKS, bytes_under(node, codec) - named);
		else
			CHECK_LT(bytes_under(node, "none") - raw, CHUNKS);
		barrier();
	}
}

static void same_node_is_raw(void)
{
	static const size_t lengths[] = { 1, MEDIUM, CHUNKS, LARGE };
	struct node *node = gpu_node();
	size_t total = 0;

	for (int way = 0; way < 3; way++) {
		for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
			carry(node, way & 1 ? HOST : DEVICE, way & 2 ? HOST : DEVICE, lengths[i],
			      i);
			total += lengths[i];
		}
	}
	CHECK_EQ(bytes_under(node, "none"), total);
	CHECK_LT(total, job.rank ? stats_of(node).rx_shm_bytes : stats_of(node).tx_shm_bytes);
}

static void data_that_does_not_shrink(void)
{
	struct node *node = gpu_node();

	carry(node, DEVICE, DEVICE, CHUNKS, NOISE | 1);
	carry(node, HOST, DEVICE, LARGE, NOISE | 2);
	CHECK_EQ(bytes_under(node, "none"), CHUNKS + LARGE);
}

static void memory_kind(void)
{
	struct node *node = gpu_node();

	carry(node, job.arg, job.arg, SMALL, 1);
	carry(node, job.arg, job.arg, CHUNKS, 2);
	carry(node, job.arg, DEVICE, MEDIUM, 3);
	carry(node, DEVICE, job.arg, MEDIUM, 4);
}

static void both_ways_at_once(void)
{
	struct node *node = gpu_node();
	struct buffer out = buffer_of_data(DEVICE, 1, CHUNKS, job.rank);
	struct buffer in = buffer_new(DEVICE, 2, NULL, CHUNKS);

	recv_buffer(node, &in, TAG);
	send_buffer(node, &out, TAG);
	AWAIT(out.ptr);
	AWAIT(in.ptr);
	BUFFER_VERIFY(&in, job.other);
}

/* Kernels read and write the coded bytes in pinned memory, so copies would mean plain ones. */
static void only_coded_bytes_leave_the_device(void)
{
	struct node *node;

	setting("GPU_DECODE", "1");
	node = gpu_node();
	need_standin();
	carry(node, DEVICE, DEVICE, LARGE, 1);
	CHECK_LT(0, standin->launches);
	CHECK_LT(standin->bytes_copied, LARGE / 10.0);
}

static void kernel_decodes_what_a_host_encodes(void)
{
	struct node *node;

	setting("GPU_DECODE", "1");
	node = gpu_node();
	need_standin();
	carry(node, HOST, DEVICE, LARGE, 1);
	CHECK_EQ(standin->launches > 0, job.rank == 1);
	CHECK_LT(standin->bytes_copied, LARGE / 10.0);
}

/* The receiver's kernels are at work while the sender's have much of the message to go. */
static void stages_overlap(void)
{
	const size_t len = 4 * LARGE;
	struct node *node;
	struct buffer buffer;

	setting("CHUNK_SIZE", "16k");
	node = gpu_node();
	need_standin();
	if (job.rank == 1) {
		buffer = buffer_new(DEVICE, 0, NULL, len);
		recv_buffer(node, &buffer, TAG);
		PROGRESS_UNTIL(standin->launches);
		CHECK_LT(stats_of(node).rx_plain_bytes, len);
		notify(0);
	} else {
		buffer = buffer_of_data(DEVICE, 0, len, 1);
		send_buffer(node, &buffer, TAG);
		PROGRESS_UNTIL(stats_of(node).tx_plain_bytes > len / 4);
		await_notice_stalled(1);
		CHECK(!completed(buffer.ptr));
	}
	AWAIT(buffer.ptr);
	BUFFER_VERIFY(&buffer, 1);
}

static void message_outgrows_the_staging(void)
{
	const size_t len = codec_has_kernels() ? 5 * MIB : 64 * MIB;
	struct buffer buffer;
	struct node *node;
	size_t before;

	gpu_use(0);
	buffer = job.rank ? buffer_new(DEVICE, 0, NULL, len) : buffer_of_data(DEVICE, 0, len, 1);
	before = standin ? standin->bytes_allocated : 0;
	setting("GPU_MEMORY", "4M");
	node = gpu_node();
	(job.rank ? recv_buffer : send_buffer)(node, &buffer, TAG);
	AWAIT(buffer.ptr);
	BUFFER_VERIFY(&buffer, 1);
	if (standin)
		CHECK_LT(standin->bytes_allocated - before, 4 * MIB + 1);
}

/* Endpoints share a device's staging, and only its own progress makes one give its part back. */
static void idle_endpoint_holds_the_staging(void)
{
	const size_t len = 8 * (size_t)COMP_CHUNK_MAX;
	struct node *idle, *busy;
	struct buffer buffer;
	struct fid_cq *cq;

	setting("GPU_MEMORY", "4M");
	idle = gpu_node();
	busy = gpu_node();
	need_standin();
	cq = idle->cq;
	buffer = job.rank ? buffer_new(HOST, 0, NULL, len) : buffer_of_data(DEVICE, 0, len, 1);
	(job.rank ? recv_buffer : send_buffer)(idle, &buffer, TAG);
	if (job.rank == 0) {
		/* The launch has all the slots that sends may take. */
		PROGRESS_UNTIL(standin->launches);
		idle->cq = NULL;
	}
	carry(busy, DEVICE, HOST, MEDIUM, 2);
	idle->cq = cq;
	AWAIT(buffer.ptr);
	BUFFER_VERIFY(&buffer, 1);
}

static struct fid_mr *register_buffer(struct node *node, const struct buffer *buffer,
				      uint64_t access)
{
	struct fi_mr_attr attr = {
		.mr_iov = &(struct iovec){ buffer->ptr, buffer->len },
		.iov_count = 1,
		.access = access,
		.requested_key = KEY,
		.iface = buffer->memory == HOST ? FI_HMEM_SYSTEM : FI_HMEM_CUDA,
	};
	struct fid_mr *mr;

	OK(fi_mr_regattr(node->domain, &attr, 0, &mr));
	return mr;
}

static void offer_mr_hmem(struct fi_info *hints)
{
	hints->domain_attr->mr_mode = FI_MR_HMEM | FI_MR_ALLOCATED;
}

static void with_descriptors(void)
{
	struct buffer buffer;
	struct node *node;
	struct fid_mr *mr;

	gpu_use(0);
	node = NODE(.caps = FI_MSG | FI_HMEM, .edit_hints = offer_mr_hmem);
	buffer = job.rank ? buffer_new(DEVICE, 3, NULL, job.arg)
			  : buffer_of_data(DEVICE, 5, job.arg, 1);
	mr = register_buffer(node, &buffer, FI_SEND | FI_RECV);
	node_adopt(node, &mr->fid);
	if (job.rank == 0)
		POST(fi_send(node->ep, buffer.ptr, buffer.len, fi_mr_desc(mr), node->other, mr));
	else
		POST(fi_recv(node->ep, buffer.ptr, buffer.len, fi_mr_desc(mr), FI_ADDR_UNSPEC, mr));
	AWAIT(mr);
	BUFFER_VERIFY(&buffer, 1);
}

static void inject_frees_the_buffer(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = buffer_new(DEVICE, 1, NULL, node->info->tx_attr->inject_size);

	for (uint32_t seed = 0; seed < 10; seed++) {
		if (job.rank == 0) {
			buffer_put(&buffer, data_new(buffer.len, seed));
			POST(fi_tinject(node->ep, buffer.ptr, buffer.len, node->other, TAG));
			continue;
		}
		recv_buffer(node, &buffer, TAG);
		AWAIT(buffer.ptr);
		BUFFER_VERIFY(&buffer, seed);
	}
}

/* The two sides cut at different places, and each mixes kinds of memory. */
static void iovecs(void)
{
	static const enum memory kinds[2][4] = { { DEVICE, HOST, DEVICE, MANAGED },
						 { DEVICE, DEVICE, PINNED, DEVICE } };
	const size_t len = job.arg;
	const size_t cuts[2][5] = { { 0, len / 2 + 1, len / 2 + 8, len - 3, len },
				    { 0, 1, len / 3, len / 3 + 5, len } };
	const size_t *cut = cuts[job.rank];
	uint8_t *data = data_new(len, 1);
	struct buffer pieces[4];
	struct iovec iov[4];
	struct node *node;

	setting("CHUNK_SIZE", "32k");
	node = gpu_node();
	for (int i = 0; i < 4; i++) {
		pieces[i] = buffer_new(kinds[job.rank][i], i, job.rank ? NULL : data + cut[i],
				       cut[i + 1] - cut[i]);
		iov[i] = (struct iovec){ pieces[i].ptr, pieces[i].len };
	}
	if (job.rank == 0)
		POST(fi_tsendv(node->ep, iov, NULL, 4, node->other, TAG, iov));
	else
		POST(fi_trecvv(node->ep, iov, NULL, 4, FI_ADDR_UNSPEC, TAG, 0, iov));
	AWAIT(iov);
	for (int i = 0; i < 4; i++)
		verify(buffer_get(&pieces[i]), pieces[i].len, 1, cut[i]);
}

static void truncation(void)
{
	struct node *node = gpu_node();
	const size_t room = job.arg, len = 2 * CHUNKS;

	for (uint32_t late = 0; late < 2; late++) {
		struct buffer buffer = job.rank ? buffer_new(DEVICE, 1, NULL, room)
						: buffer_of_data(DEVICE, 2, len, late);
		struct completion done;

		if (job.rank == 0) {
			barrier();
			send_buffer(node, &buffer, TAG);
			AWAIT(buffer.ptr);
			continue;
		}
		if (!late)
			recv_buffer(node, &buffer, TAG);
		barrier();
		if (late) {
			CHECK_EQ(await_arrival(node, TAG, 0, NULL).len, len);
			recv_buffer(node, &buffer, TAG);
		}
		done = AWAIT_ERR(buffer.ptr, FI_ETRUNC);
		CHECK_EQ(done.len, room);
		CHECK_EQ(done.olen, len - room);
		BUFFER_VERIFY(&buffer, late);
	}
	carry(node, DEVICE, DEVICE, MEDIUM, 3);
}

static void unexpected_messages_last_first(void)
{
	static const size_t lengths[] = { SMALL, MEDIUM, 70001 };
	struct buffer buffers[24];
	struct node *node;

	setting("CHUNK_SIZE", "32k");
	node = gpu_node();
	for (uint32_t i = 0; i < ARRAY_SIZE(buffers); i++) {
		size_t len = lengths[i % ARRAY_SIZE(lengths)];

		buffers[i] = job.rank ? buffer_new(DEVICE, i, NULL, len)
				      : buffer_of_data(DEVICE, i, len, i);
		if (job.rank == 0)
			send_buffer(node, &buffers[i], i);
	}
	flush_to_receiver(node);
	for (uint32_t i = ARRAY_SIZE(buffers); i--;) {
		if (job.rank == 1)
			recv_buffer(node, &buffers[i], i);
		AWAIT(buffers[i].ptr);
		BUFFER_VERIFY(&buffers[i], i);
	}
}

static void multi_receive(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = job.rank ? buffer_new(DEVICE, 0, NULL, 3 * MEDIUM)
					: buffer_of_data(DEVICE, 0, 3 * MEDIUM, 1);
	struct iovec iov = { buffer.ptr, buffer.len };
	struct fi_msg msg = { &iov, NULL, 1, FI_ADDR_UNSPEC, .context = &iov };

	if (job.rank == 1)
		POST(fi_recvmsg(node->ep, &msg, FI_MULTI_RECV));
	for (size_t i = 0; job.rank == 0 && i < 3; i++)
		POST(fi_send(node->ep, buffer.ptr + i * MEDIUM, MEDIUM, NULL, node->other, &iov));
	for (int i = 0; i < 3; i++)
		CHECK_EQ(!!(AWAIT(&iov).flags & FI_MULTI_RECV), job.rank == 1 && i == 2);
	BUFFER_VERIFY(&buffer, 1);
}

/* No event on the link says that a kernel has finished, so a sleeper must keep looking. */
static void blocking_wait(void)
{
	struct fi_cq_tagged_entry entry;
	struct buffer buffer;
	struct node *node;

	gpu_use(0);
	node = NODE(.caps = FI_TAGGED | FI_HMEM, .cq_attr.wait_obj = FI_WAIT_UNSPEC,
		    .progress = job.arg, .own_cq = true);
	buffer = job.rank ? buffer_new(DEVICE, 0, NULL, CHUNKS)
			  : buffer_of_data(DEVICE, 0, CHUNKS, 1);
	(job.rank ? recv_buffer : send_buffer)(node, &buffer, TAG);
	CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, -1), 1);
	BUFFER_VERIFY(&buffer, 1);
}

static void two_devices(void)
{
	struct node *node = gpu_node();
	CUcontext contexts[2], after;
	struct buffer buffers[2];
	size_t before;

	for (int i = 0; i < 2; i++) {
		contexts[i] = gpu_use(i);
		buffers[i] = job.rank ? buffer_new(DEVICE, i, NULL, CHUNKS)
				      : buffer_of_data(DEVICE, i, CHUNKS, i);
	}
	before = standin ? standin->bytes_allocated : 0;
	for (int i = 0; i < 2; i++)
		(job.rank ? recv_buffer : send_buffer)(node, &buffers[i], i ^ job.rank);
	for (int i = 0; i < 2; i++)
		AWAIT(buffers[i].ptr);
	CU(cuCtxGetCurrent, &after);
	CHECK(after == contexts[1]);
	/* The second device has a pool of its own, within the default limit. */
	if (standin) {
		CHECK_LT(before, standin->bytes_allocated);
		CHECK_LT(standin->bytes_allocated - before, 256 * MIB);
	}
	for (int i = 0; i < 2; i++) {
		CU(cuCtxSetCurrent, contexts[i]);
		BUFFER_VERIFY(&buffers[i], i ^ job.rank);
	}
}

/* Rank 1 exposes a buffer, which holds a copy of data. */
static struct buffer expose(struct node *node, enum memory memory, const void *data, size_t len)
{
	struct buffer region = buffer_new(memory, 3, data, len);

	node_adopt(node, &register_buffer(node, &region, REMOTE_ACCESS)->fid);
	barrier();
	return region;
}

/* The read is posted at once, so it must wait for the kernels that decode the write. */
static void write_then_read(void)
{
	const enum memory local = job.arg & 1 ? HOST : DEVICE, remote = job.arg & 2 ? HOST : DEVICE;
	struct node *node = gpu_node();
	struct buffer region = expose(node, remote, NULL, CHUNKS + SMALL + 5);
	const size_t lengths[] = { CHUNKS, SMALL }, offsets[] = { 5, 5 + CHUNKS };
	const uint8_t *after;

	for (uint32_t i = 0; job.rank == 0 && i < 2; i++) {
		struct buffer out = buffer_of_data(local, 1, lengths[i], i);
		struct buffer in = buffer_new(local, 2, NULL, lengths[i]);

		post_write(node, out.ptr, out.len, offsets[i], KEY, 0);
		post_read(node, in.ptr, in.len, offsets[i], KEY, 0);
		AWAIT(out.ptr);
		AWAIT(in.ptr);
		BUFFER_VERIFY(&in, i);
	}
	barrier();
	if (job.rank == 0)
		return;
	after = buffer_get(&region);
	CHECK(untouched(after, offsets[0]));
	for (uint32_t i = 0; i < 2; i++)
		VERIFY(after + offsets[i], lengths[i], i);
}

static void kernels_code_the_reply_to_a_read(void)
{
	struct node *node = gpu_node();
	uint8_t *in = buf_new(LARGE);

	need_standin();
	expose(node, DEVICE, data_new(LARGE, 1), LARGE);
	if (job.rank == 0) {
		post_read(node, in, LARGE, 0, KEY, 0);
		AWAIT(in);
		VERIFY(in, LARGE, 1);
	}
	barrier();
	CHECK_EQ(standin->launches > 0, job.rank == 1);
	CHECK_LT(standin->bytes_copied, LARGE / 10.0);
}

/* The small write needs no kernel, and must still land last. */
static void writes_land_in_order(void)
{
	struct node *node = gpu_node();
	struct buffer region = expose(node, DEVICE, NULL, MEDIUM);
	struct buffer first = buffer_of_data(DEVICE, 0, MEDIUM, 1);
	struct buffer second = buffer_of_data(DEVICE, 0, SMALL, 2);
	const uint8_t *after;

	if (job.rank == 0) {
		post_write(node, first.ptr, MEDIUM, 0, KEY, 0);
		POST(fi_inject_writedata(node->ep, second.ptr, SMALL, 7, node->other, 0, KEY));
		AWAIT(first.ptr);
		return;
	}
	CHECK_EQ(AWAIT(NULL).data, 7);
	after = buffer_get(&region);
	VERIFY(after, SMALL, 2);
	verify(after + SMALL, MEDIUM - SMALL, 1, SMALL);
}

/* Once fi_close() returns, the memory is the application's again. */
static void region_closes_under_a_write(void)
{
	struct buffer buffer;
	struct node *node;
	struct fid_mr *mr;

	setting("CHUNK_SIZE", "16k");
	node = gpu_node();
	if (job.rank == 0) {
		buffer = buffer_of_data(DEVICE, 0, LARGE, 1);
		barrier();
		post_write(node, buffer.ptr, buffer.len, 0, KEY, 0);
		PROGRESS_UNTIL(stats_of(node).tx_plain_bytes > 100 * KIB);
		await_notice_stalled(1);
		AWAIT_ERR(buffer.ptr, FI_EACCES);
		barrier();
		return;
	}
	buffer = buffer_new(DEVICE, 0, NULL, LARGE);
	mr = register_buffer(node, &buffer, FI_REMOTE_WRITE);
	barrier();
	PROGRESS_UNTIL(stats_of(node).rx_plain_bytes);
	OK(fi_close(&mr->fid));
	buffer_put(&buffer, data_new(LARGE, NOISE));
	notify(0);
	barrier();
	OK(gpu.cuCtxSynchronize());
	BUFFER_VERIFY(&buffer, NOISE);
}

static void atomics(void)
{
	const uint64_t start[] = { 10, 20, 30 }, add[] = { 1, 2, 3 }, compare[] = { 12, 0, 36 };
	const uint64_t once[] = { 11, 22, 33 }, twice[] = { 12, 24, 36 }, end[] = { 1, 24, 3 };
	struct node *node = gpu_node();
	struct buffer region = expose(node, DEVICE, start, sizeof(start));
	struct buffer operands = buffer_new(DEVICE, 0, add, sizeof(add));
	struct buffer compares = buffer_new(DEVICE, 0, compare, sizeof(compare));
	struct buffer results = buffer_new(DEVICE, 0, NULL, sizeof(start));

	if (job.rank == 0) {
		POST(fi_inject_atomic(node->ep, operands.ptr, 3, node->other, 0, KEY, FI_UINT64,
				      FI_SUM));
		POST(fi_fetch_atomic(node->ep, operands.ptr, 3, NULL, results.ptr, NULL,
				     node->other, 0, KEY, FI_UINT64, FI_SUM, node));
		AWAIT(node);
		OK(memcmp(buffer_get(&results), once, sizeof(once)));
		POST(fi_compare_atomic(node->ep, operands.ptr, 3, NULL, compares.ptr, NULL,
				       results.ptr, NULL, node->other, 0, KEY, FI_UINT64, FI_CSWAP,
				       node));
		AWAIT(node);
		OK(memcmp(buffer_get(&results), twice, sizeof(twice)));
	}
	barrier();
	if (job.rank == 1)
		OK(memcmp(buffer_get(&region), end, sizeof(end)));
}

static void atomic_writes_back_only_what_changed(void)
{
	enum {
		COUNT = 256
	};
	const uint64_t zeros[COUNT] = { 0 }, add[COUNT] = { [5] = 1, [6] = 2, [COUNT - 1] = 3 };
	struct node *node = gpu_node();
	struct buffer region = expose(node, DEVICE, zeros, sizeof(zeros));

	need_standin();
	standin->bytes_copied = 0;
	barrier();
	if (job.rank == 0) {
		POST(fi_atomic(node->ep, add, COUNT, NULL, node->other, 0, KEY, FI_UINT64, FI_SUM,
			       node));
		AWAIT(node);
	}
	barrier();
	if (job.rank == 1) {
		CHECK_EQ(standin->bytes_copied, sizeof(zeros) + 3 * sizeof(add[0]));
		OK(memcmp(buffer_get(&region), add, sizeof(add)));
	}
}

/* For write_then_read. */
enum {
	DEVICE_ON_DEVICE,
	HOST_ON_DEVICE,
	DEVICE_ON_HOST,
};

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(four_directions, .codec = EACH),
		CASE(four_directions, .codec = "pack", .connected = true),
		CASE(same_node_is_raw, .shm = true),
		CASE(data_that_does_not_shrink, .codec = EACH),
		CASE_ARG(memory_kind, POOLED),
		CASE_ARG(memory_kind, MAPPED),
		CASE_ARG(memory_kind, HOST_NUMA),
		CASE_ARG(memory_kind, MANAGED),
		CASE_ARG(memory_kind, PINNED),
		CASE(both_ways_at_once),
		CASE(only_coded_bytes_leave_the_device, .codec = "pack"),
		CASE(only_coded_bytes_leave_the_device, .codec = "lz4"),
		CASE(kernel_decodes_what_a_host_encodes, .codec = "842"),
		CASE(stages_overlap),
		CASE(message_outgrows_the_staging, .codec = "pack"),
		CASE(message_outgrows_the_staging, .codec = "zstd"),
		CASE(idle_endpoint_holds_the_staging),
		CASE_ARG(with_descriptors, SMALL),
		CASE_ARG(with_descriptors, CHUNKS),
		CASE(inject_frees_the_buffer),
		CASE_ARG(iovecs, SMALL),
		CASE_ARG(iovecs, CHUNKS, .codec = EACH),
		CASE_ARG(truncation, 100001),
		CASE_ARG(truncation, CHUNKS),
		CASE_ARG(truncation, CHUNKS, .codec = "none"),
		CASE(unexpected_messages_last_first),
		CASE(multi_receive),
		CASE_ARG(blocking_wait, FI_PROGRESS_MANUAL),
		CASE_ARG(blocking_wait, FI_PROGRESS_AUTO),
		CASE(two_devices),
		CASE_ARG(write_then_read, DEVICE_ON_DEVICE, .codec = EACH),
		CASE_ARG(write_then_read, HOST_ON_DEVICE),
		CASE_ARG(write_then_read, DEVICE_ON_HOST),
		CASE_ARG(write_then_read, DEVICE_ON_DEVICE, .shm = true),
		CASE(kernels_code_the_reply_to_a_read, .codec = "pack"),
		CASE(kernels_code_the_reply_to_a_read, .codec = "lz4"),
		CASE(writes_land_in_order),
		CASE(region_closes_under_a_write),
		CASE(atomics),
		CASE(atomic_writes_back_only_what_changed),
	};

	return run_for_each_codec(argc, argv, cases, ARRAY_SIZE(cases));
}
