/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory within one node: CUDA IPC, its cache of handles, and its fall-back. */
#include <signal.h>
#include <unistd.h>

#include "copies.h"
#include "peer/wire.h"
#include "steps.h"

/* The shortest round length that does not fit a packet. */
#define SHORT (33 * KIB)
/* Memory without a handle is offered in two whole pieces and a part. */
#define PIECES (4 * MIB + 4099)
#define KEY 1
#define IPC(function, ...) AUTO(function, .shm = true, .seconds = GPU_SECONDS, __VA_ARGS__)
#define IPC_ARG(function, value, ...) \
	{ \
		.name = #function "/" #value, .run = (function), .arg = (value), .codec = "auto", \
		.shm = true, .seconds = GPU_SECONDS, __VA_ARGS__ \
	}

/* The same test, with rank 0's buffer in memory that has no IPC handle. */
#define FROM_A_POOL(function) \
	static void function##_from_a_pool(void) \
	{ \
		source = POOLED; \
		function(); \
	}

static enum memory source = DEVICE;

/* What has left or reached a buffer with no copy. With device memory, only IPC does that. */
static uint64_t direct(struct node *node)
{
	struct fi_comp_stats stats = stats_of(node);

	return stats.tx_direct_bytes + stats.rx_direct_bytes;
}

/* What direct() counts when IPC carries len bytes from rank 0 to rank 1. */
static uint64_t by_ipc(size_t len)
{
	return job.rank || source == DEVICE ? len : 0;
}

static struct buffer own_buffer(size_t len, uint32_t seed)
{
	return job.rank ? buffer_new(DEVICE, 3, NULL, len) : buffer_of_data(source, 5, len, seed);
}

/* Rank 0 sends its buffer, and rank 1 receives into its own. */
static void pass(struct node *node, const struct buffer *buffer, uint32_t seed)
{
	(job.rank ? recv_buffer : send_buffer)(node, buffer, TAG);
	AWAIT(buffer->ptr);
	BUFFER_VERIFY(buffer, seed);
}

static void expose(struct node *node, const struct buffer *buffer, struct fid_mr **mr)
{
	OK(fi_mr_reg(node->domain, buffer->ptr, buffer->len, REMOTE_ACCESS, 0, KEY, 0, mr, NULL));
}

/* Rank 1 exposes the buffer until the end. */
static void expose_on_target(struct node *node, const struct buffer *buffer)
{
	struct fid_mr *mr;

	if (job.rank) {
		expose(node, buffer, &mr);
		node_adopt(node, &mr->fid);
	}
	barrier();
}

static void messages_never_touch_the_host(void)
{
	static const size_t lengths[] = { SHORT, CHUNKS, UNBUFFERED };
	struct node *node = gpu_node();
	size_t total = 0;

	gpu_use(job.rank ? job.arg : 0);
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		carry(node, DEVICE, DEVICE, lengths[i], i + 1);
		total += lengths[i];
	}
	CHECK_EQ(direct(node), total);
	if (!standin)
		return;
	CHECK_EQ(standin->bytes_copied, 0);
	CHECK_EQ(standin->launches, 0);
	CHECK_EQ(standin->ipc_bytes, job.rank ? total : 0);
}

static void any_device_memory_can_receive(void)
{
	struct node *node = gpu_node();

	carry(node, DEVICE, job.arg, CHUNKS, 1);
	CHECK_EQ(direct(node), CHUNKS);
}

static void receiver_needs_no_help(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = own_buffer(LARGE, 1);

	ring_exchange(node, SMALL);
	if (job.rank == 0) {
		send_buffer(node, &buffer, TAG);
		await_notice_stalled(1);
	} else {
		await_arrival(node, TAG, 0, NULL);
		recv_buffer(node, &buffer, TAG);
	}
	AWAIT(buffer.ptr);
	BUFFER_VERIFY(&buffer, 1);
	if (job.rank)
		notify(0);
}

static void short_receive_is_truncated(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = own_buffer(job.rank ? SHORT : CHUNKS, 1);

	(job.rank ? recv_buffer : send_buffer)(node, &buffer, TAG);
	if (job.rank)
		CHECK_EQ(AWAIT_ERR(buffer.ptr, FI_ETRUNC).olen, CHUNKS - SHORT);
	else
		AWAIT(buffer.ptr);
	BUFFER_VERIFY(&buffer, 1);
	CHECK(!job.rank || direct(node) == SHORT);
}

FROM_A_POOL(short_receive_is_truncated)

static void process_sends_to_itself(void)
{
	struct node *node = gpu_node();
	struct buffer out = buffer_of_data(source, 1, CHUNKS, 1);
	struct buffer in = buffer_new(DEVICE, 2, NULL, CHUNKS);

	recv_buffer(node, &in, TAG);
	send_buffer(node, &out, TAG);
	AWAIT(out.ptr);
	AWAIT(in.ptr);
	BUFFER_VERIFY(&in, 1);
	CHECK_EQ(direct(node), CHUNKS + by_ipc(CHUNKS));
}

FROM_A_POOL(process_sends_to_itself)

static void handle_is_opened_once(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = own_buffer(SHORT, 0);

	need_standin();
	for (uint32_t seed = 1; seed < 6; seed++) {
		if (job.rank == 0)
			buffer_put(&buffer, data_new(SHORT, seed));
		pass(node, &buffer, seed);
	}
	CHECK_EQ(standin->ipc_opens, job.rank);
	CHECK_EQ(direct(node), 5 * SHORT);
}

/* A mapping of the old buffer would deliver the old bytes. */
static void address_is_reused(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = own_buffer(CHUNKS, 0);
	int reuses = 0;

	for (uint32_t seed = 1; seed < 9; seed++) {
		const uint8_t *last = buffer.ptr;

		buffer_renew(&buffer);
		reuses += seed > 1 && buffer.ptr == last;
		if (job.rank == 0)
			buffer_put(&buffer, data_new(CHUNKS, seed));
		pass(node, &buffer, seed);
		CHECK(!standin || standin->ipc_mappings == (size_t)job.rank);
	}
	CHECK_LT(0, reuses);
	CHECK_EQ(direct(node), 8 * CHUNKS);
}

/* The mapping would keep the memory from the sender, which allocates nothing new here. */
static void freed_buffer_is_let_go(void)
{
	struct node *node = gpu_node();
	struct buffer freed = own_buffer(SHORT, 1), kept = own_buffer(SHORT, 2);

	need_standin();
	pass(node, &freed, 1);
	pass(node, &kept, 2);
	CHECK_EQ(standin->ipc_mappings, 2 * job.rank);
	barrier();
	buffer_free(&freed);
	pass(node, &kept, 2);
	pass(node, &kept, 2);
	CHECK_EQ(standin->ipc_mappings, job.rank);
	barrier();
	if (job.rank == 0)
		node_close(node);
	PROGRESS_UNTIL(!standin->ipc_mappings);
}

/* The first ones have left the table before they are received. */
static void more_buffers_than_slots(void)
{
	struct buffer buffers[COMP_EXPORT_SLOTS + 3];
	struct node *node;

	need_descriptors(2 * ARRAY_SIZE(buffers));
	node = gpu_node();
	for (uint32_t i = 0; i < ARRAY_SIZE(buffers); i++) {
		buffers[i] = own_buffer(SHORT, i);
		if (job.rank == 0)
			send_buffer(node, &buffers[i], TAG);
	}
	flush_to_receiver(node);
	for (uint32_t i = 0; i < ARRAY_SIZE(buffers); i++) {
		if (job.rank)
			recv_buffer(node, &buffers[i], TAG);
		AWAIT(buffers[i].ptr);
		BUFFER_VERIFY(&buffers[i], i);
	}
	CHECK_EQ(direct(node), COMP_EXPORT_SLOTS * SHORT);
}

static void other_memory_never_touches_the_host(void)
{
	static const size_t lengths[] = { SHORT, 2 * MIB, PIECES };
	struct node *node = gpu_node();
	size_t total = 0;

	source = job.arg;
	copies_watch();
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		carry(node, source, DEVICE, lengths[i], i + 1);
		total += lengths[i];
	}
	CHECK_EQ(copies_seen(), 0);
	CHECK_EQ(direct(node), by_ipc(total));
	CHECK_EQ(job.rank ? stats_of(node).rx_plain_bytes : stats_of(node).tx_plain_bytes, total);
	if (!standin)
		return;
	CHECK_EQ(standin->bytes_copied, 0);
	CHECK_EQ(standin->ipc_bytes, job.rank ? total : 0);
	CHECK_EQ(standin->ipc_opens, job.rank);
}

/* There are slots for a dozen pieces. Every other receive is the host's, which declines. */
static void slots_serve_many_messages(void)
{
	struct node *node = gpu_node();
	struct buffer buffers[28];

	source = POOLED;
	for (uint32_t i = 0; i < ARRAY_SIZE(buffers); i++) {
		buffers[i] = job.rank ? buffer_new(i % 2 ? HOST : DEVICE, 0, NULL, 2 * MIB)
				      : buffer_of_data(source, 0, 2 * MIB, i);
		if (job.rank == 0)
			send_buffer(node, &buffers[i], i);
	}
	for (uint32_t i = ARRAY_SIZE(buffers); job.rank && i--;)
		recv_buffer(node, &buffers[i], i);
	for (uint32_t i = 0; i < ARRAY_SIZE(buffers); i++) {
		AWAIT(buffers[i].ptr);
		BUFFER_VERIFY(&buffers[i], i);
	}
	CHECK(!standin || standin->ipc_bytes == by_ipc(ARRAY_SIZE(buffers) * MIB));
}

/* The first piece fits the receive's first part, and the second would cross its end. */
static void chunks_follow_a_declined_piece(void)
{
	const size_t cut = 3 * MIB;
	struct node *node = gpu_node();
	struct buffer parts[2];
	struct iovec iov[2];

	if (job.rank == 0) {
		carry(node, POOLED, DEVICE, PIECES, 1);
		return;
	}
	for (int i = 0; i < 2; i++) {
		parts[i] = buffer_new(DEVICE, i, NULL, i ? PIECES - cut : cut);
		iov[i] = (struct iovec){ parts[i].ptr, parts[i].len };
	}
	POST(fi_trecvv(node->ep, iov, NULL, 2, FI_ADDR_UNSPEC, TAG, 0, iov));
	CHECK_EQ(AWAIT(iov).len, PIECES);
	for (int i = 0; i < 2; i++)
		verify(buffer_get(&parts[i]), parts[i].len, 1, i * cut);
	CHECK_EQ(direct(node), 2 * MIB);
}

static void slots_on_the_device_keep_to_the_limit(void)
{
	struct node *node;

	setting("GPU_MEMORY", "80M");
	node = gpu_node();
	carry(node, POOLED, DEVICE, CHUNKS, 1);
	CHECK_EQ(direct(node), 0);
}

static void full_device_has_no_slots(void)
{
	struct node *node = gpu_node();

	need_standin();
	standin->device_is_full = true;
	carry(node, POOLED, POOLED, CHUNKS, 1);
	CHECK_EQ(direct(node), 0);
}

static void host_receives_without_a_context(void)
{
	struct node *node;

	if (job.rank == 0)
		gpu_use(0);
	else
		gpu_load();
	node = NODE(.caps = FI_TAGGED | FI_HMEM);
	carry(node, DEVICE, HOST, LARGE, 1);
	CHECK_EQ(gpu_has_context(0), job.rank == 0);
}

static void one_end_turns_it_off(void)
{
	struct node *node;

	if (job.rank == (int)job.arg)
		setting("GPU_IPC", "0");
	node = gpu_node();
	carry(node, DEVICE, DEVICE, CHUNKS, 1);
	CHECK_EQ(direct(node), 0);
}

static void disable_p2p(struct node *node)
{
	const int mode = FI_HMEM_P2P_DISABLED;

	if (job.rank == (int)job.arg)
		OK(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &mode,
			     sizeof(mode)));
}

static void one_end_disables_p2p(void)
{
	struct node *node;

	gpu_use(0);
	node = NODE(.caps = FI_TAGGED | FI_HMEM, .before_enable = disable_p2p);
	carry(node, DEVICE, DEVICE, CHUNKS, 1);
	CHECK_EQ(direct(node), 0);
}

static void refusal_is_remembered(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = own_buffer(CHUNKS, 1);

	need_standin();
	standin->no_peer_access = true;
	for (int i = 0; i < 3; i++)
		pass(node, &buffer, 1);
	CHECK_EQ(standin->ipc_refusals, job.rank);
	CHECK_EQ(direct(node), 0);
}

FROM_A_POOL(refusal_is_remembered)

/* Rank 0 writes len bytes, and reads all but the first 7 back. Returns this rank's buffer. */
static struct buffer write_and_read_back(struct node *node, enum memory memory, size_t len)
{
	struct buffer buffer =
		job.rank ? buffer_new(memory, 1, NULL, len) : buffer_of_data(memory, 2, len, 1);

	expose_on_target(node, &buffer);
	if (job.rank == 0) {
		struct buffer back = buffer_new(memory, 3, NULL, len - 7);

		post_write(node, buffer.ptr, len, 0, KEY, 0);
		post_read(node, back.ptr, back.len, 7, KEY, 0);
		AWAIT(buffer.ptr);
		AWAIT(back.ptr);
		verify(buffer_get(&back), back.len, 1, 7);
	}
	return buffer;
}

static void write_and_read(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = write_and_read_back(node, DEVICE, LARGE);

	PROGRESS_UNTIL(direct(node) == 2 * LARGE - 7);
	barrier();
	BUFFER_VERIFY(&buffer, 1);
	CHECK(!standin || !standin->bytes_copied);
}

static void write_and_read_without_handles(void)
{
	struct node *node = gpu_node();
	struct buffer buffer;

	copies_watch();
	buffer = write_and_read_back(node, job.arg, PIECES);
	barrier();
	BUFFER_VERIFY(&buffer, 1);
	CHECK_EQ(copies_seen(), 0);
	CHECK_EQ(direct(node), job.rank ? PIECES : PIECES - 7);
	CHECK(!standin || !standin->bytes_copied);
}

/* A small write and a message follow a large write, which the target takes or declines. */
static void nothing_overtakes_a_write(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = own_buffer(PIECES, 1);
	uint8_t *patch = data_new(SMALL, 2), *image;

	if (job.arg)
		need_standin();
	if (job.arg)
		standin->no_peer_access = true;
	expose_on_target(node, &buffer);
	if (job.rank == 0) {
		post_write(node, buffer.ptr, PIECES, 0, KEY, 0);
		post_write(node, patch, SMALL, PIECES - SMALL, KEY, 0);
		AWAIT(start_send(node, 1, SMALL, TAG, 3));
		AWAIT(buffer.ptr);
		AWAIT(patch);
	} else {
		finish_recv(start_recv(node, SMALL, TAG), SMALL, 3);
		image = buffer_get(&buffer);
		VERIFY(image, PIECES - SMALL, 1);
		VERIFY(image + PIECES - SMALL, SMALL, 2);
	}
	CHECK_EQ(direct(node), job.arg ? 0 : by_ipc(PIECES));
}

FROM_A_POOL(nothing_overtakes_a_write)

static void rma_with_the_host_is_staged(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = job.rank ? buffer_new(job.arg, 1, NULL, CHUNKS)
					: buffer_of_data(DEVICE, 2, CHUNKS, 1);

	expose_on_target(node, &buffer);
	if (job.rank == 0) {
		uint8_t *back = buf_new(CHUNKS);

		post_write(node, buffer.ptr, CHUNKS, 0, KEY, 0);
		post_read(node, back, CHUNKS, 0, KEY, 0);
		AWAIT(buffer.ptr);
		AWAIT(back);
		VERIFY(back, CHUNKS, 1);
	}
	barrier();
	BUFFER_VERIFY(&buffer, 1);
}

static void refused_write_frees_the_queue(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = own_buffer(CHUNKS, 1);

	expose_on_target(node, &buffer);
	if (job.rank == 0) {
		post_write(node, buffer.ptr, CHUNKS, 1, KEY, 0);
		AWAIT_ERR(buffer.ptr, FI_EACCES);
	}
	ring_exchange(node, SMALL);
	CHECK(!job.rank || untouched(buffer_get(&buffer), CHUNKS));
	CHECK_EQ(direct(node), 0);
}

FROM_A_POOL(refused_write_frees_the_queue)

/* The initiator stalls with an offer on its way, and would copy whatever the region held later. */
static void offered_region_does_not_close(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = job.rank ? buffer_of_data(DEVICE, 0, CHUNKS, 1)
					: buffer_new(DEVICE, 0, NULL, CHUNKS);
	struct fid_mr *mr;

	expose(node, &buffer, &mr);
	ring_exchange(node, SMALL);
	barrier();
	if (job.rank == 0) {
		uint64_t tag = TAG;

		node_adopt(node, &mr->fid);
		post_read(node, buffer.ptr, CHUNKS, 0, KEY, 0);
		POST(fi_tinject(node->ep, &tag, sizeof(tag), node->other, TAG));
		await_notice_stalled(1);
		AWAIT(buffer.ptr);
		BUFFER_VERIFY(&buffer, 1);
		notify(1);
		return;
	}
	AWAIT(start_recv(node, sizeof(uint64_t), TAG));
	CHECK_EQ(fi_close(&mr->fid), -FI_EBUSY);
	notify(0);
	await_notice(0);
	OK(fi_close(&mr->fid));
}

/* The receiver has yet to hear of the close when it copies. */
static void sender_closes_and_reuses_the_buffer(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = own_buffer(CHUNKS, 1);

	/* The handle is open, so that the copy itself succeeds. */
	pass(node, &buffer, 1);
	barrier();
	if (job.rank == 0) {
		send_buffer(node, &buffer, TAG);
		await_notice(1);
		node_close(node);
		buffer_put(&buffer, data_new(CHUNKS, 2));
		notify(1);
		return;
	}
	await_arrival(node, TAG, 0, NULL);
	notify(0);
	await_notice_stalled(0);
	recv_buffer(node, &buffer, TAG);
	AWAIT_ERR(buffer.ptr, FI_ECONNRESET);
}

static void sender_dies(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = own_buffer(CHUNKS, 1);

	if (job.rank == 0) {
		send_buffer(node, &buffer, TAG);
		await_notice(1);
		raise(SIGKILL);
	}
	await_arrival(node, TAG, 0, NULL);
	notify(0);
	usleep(200000);
	recv_buffer(node, &buffer, TAG);
	if (!await_any(buffer.ptr).err)
		BUFFER_VERIFY(&buffer, 1);
}

static void receiver_closes_under_a_copy(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = own_buffer(LARGE, 1);

	if (job.rank == 0) {
		send_buffer(node, &buffer, TAG);
		await_any(buffer.ptr);
		return;
	}
	await_arrival(node, TAG, 0, NULL);
	recv_buffer(node, &buffer, TAG);
	node_close(node);
	buffer_put(&buffer, data_new(LARGE, 2));
	OK(gpu.cuCtxSynchronize());
	BUFFER_VERIFY(&buffer, 2);
	CHECK(!standin || !standin->ipc_mappings);
}

FROM_A_POOL(receiver_closes_under_a_copy)

/* The region's owner would free what the copy into the slots has yet to read. */
static void region_does_not_close_while_it_is_staged(void)
{
	struct node *node = gpu_node();
	struct buffer buffer = job.rank ? buffer_of_data(POOLED, 0, CHUNKS, 1)
					: buffer_new(DEVICE, 0, NULL, CHUNKS);
	struct fid_mr *mr;
	int ret;

	need_standin();
	expose(node, &buffer, &mr);
	standin->paused = job.rank;
	barrier();
	if (job.rank == 0) {
		node_adopt(node, &mr->fid);
		post_read(node, buffer.ptr, CHUNKS, 0, KEY, 0);
		AWAIT(start_send(node, 1, SMALL, TAG, 2));
		AWAIT_ERR(buffer.ptr, FI_EACCES);
		CHECK(untouched(buffer_get(&buffer), CHUNKS));
	} else {
		finish_recv(start_recv(node, SMALL, TAG), SMALL, 2);
		progress();
		CHECK_EQ(fi_close(&mr->fid), -FI_EBUSY);
		standin->paused = false;
		while ((ret = fi_close(&mr->fid)) == -FI_EBUSY)
			progress();
		OK(ret);
	}
	barrier();
}

enum transfer {
	MESSAGE,
	WRITE,
	READ,
};

/* Returns whether the failure struck. The bytes go from rank 0 to rank 1, and always arrive. */
static bool try_transfer(struct node *node, int failing, unsigned int skip)
{
	struct buffer buffer = own_buffer(SHORT, skip);
	bool is_target = job.arg != MESSAGE && job.rank == (job.arg == WRITE), struck;
	struct fid_mr *mr = NULL;

	if (is_target)
		expose(node, &buffer, &mr);
	standin->fail_after = skip;
	standin->fail_result = job.rank == failing ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
	barrier();
	if (job.arg == MESSAGE)
		(job.rank ? recv_buffer : send_buffer)(node, &buffer, TAG);
	else if (!is_target)
		(job.rank ? post_read : post_write)(node, buffer.ptr, SHORT, 0, KEY, 0);
	if (!is_target)
		AWAIT(buffer.ptr);
	barrier();
	struck = !standin->fail_result;
	standin->fail_result = CUDA_SUCCESS;
	BUFFER_VERIFY(&buffer, skip);
	if (mr)
		OK(fi_close(&mr->fid));
	if (job.rank == failing)
		oob_send(job.other, &struck, sizeof(struck));
	else
		oob_recv(job.other, &struck, sizeof(struck));
	return struck;
}

/* Fails each driver call of the route in turn, at each end. */
static void any_call_may_fail(void)
{
	struct node *node = gpu_node();

	need_standin();
	/* The slots are allocated only once, whatever comes of it. */
	carry(node, POOLED, DEVICE, SHORT, 1);
	for (int failing = 0; failing < 2; failing++) {
		uint64_t before = direct(node);
		unsigned int skip = 0;

		while (try_transfer(node, failing, skip))
			skip++;
		CHECK_LT(0, skip);
		PROGRESS_UNTIL(direct(node) == before + by_ipc(SHORT));
	}
}

FROM_A_POOL(any_call_may_fail)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		IPC_ARG(messages_never_touch_the_host, 0),
		IPC_ARG(messages_never_touch_the_host, 1),
		IPC_ARG(any_device_memory_can_receive, POOLED),
		IPC_ARG(any_device_memory_can_receive, MANAGED),
		IPC_ARG(any_device_memory_can_receive, MAPPED),
		IPC(receiver_needs_no_help),
		IPC(short_receive_is_truncated),
		IPC(short_receive_is_truncated_from_a_pool),
		IPC(process_sends_to_itself, .ranks = 1),
		IPC(process_sends_to_itself_from_a_pool, .ranks = 1),
		IPC(handle_is_opened_once),
		IPC(address_is_reused),
		IPC(freed_buffer_is_let_go),
		IPC(more_buffers_than_slots),
		IPC_ARG(other_memory_never_touches_the_host, POOLED),
		IPC_ARG(other_memory_never_touches_the_host, MANAGED),
		IPC_ARG(other_memory_never_touches_the_host, MAPPED),
		IPC(slots_serve_many_messages),
		IPC(chunks_follow_a_declined_piece),
		IPC(slots_on_the_device_keep_to_the_limit),
		IPC(full_device_has_no_slots),
		IPC(host_receives_without_a_context),
		IPC_ARG(one_end_turns_it_off, 0),
		IPC_ARG(one_end_turns_it_off, 1),
		IPC_ARG(one_end_disables_p2p, 0),
		IPC_ARG(one_end_disables_p2p, 1),
		IPC(refusal_is_remembered),
		IPC(refusal_is_remembered_from_a_pool),
		IPC(write_and_read),
		IPC_ARG(write_and_read_without_handles, POOLED),
		IPC_ARG(write_and_read_without_handles, MANAGED),
		IPC_ARG(write_and_read_without_handles, MAPPED),
		IPC_ARG(nothing_overtakes_a_write, false),
		IPC_ARG(nothing_overtakes_a_write, true),
		IPC_ARG(nothing_overtakes_a_write_from_a_pool, false),
		IPC_ARG(nothing_overtakes_a_write_from_a_pool, true),
		IPC_ARG(rma_with_the_host_is_staged, HOST),
		IPC_ARG(rma_with_the_host_is_staged, DEVICE),
		IPC(refused_write_frees_the_queue),
		IPC(refused_write_frees_the_queue_from_a_pool),
		IPC(offered_region_does_not_close),
		IPC(sender_closes_and_reuses_the_buffer),
		IPC(sender_dies, .killed = 1),
		IPC(receiver_closes_under_a_copy),
		IPC(receiver_closes_under_a_copy_from_a_pool),
		IPC(region_does_not_close_while_it_is_staged),
		IPC_ARG(any_call_may_fail, MESSAGE),
		IPC_ARG(any_call_may_fail, WRITE),
		IPC_ARG(any_call_may_fail, READ),
		IPC_ARG(any_call_may_fail_from_a_pool, MESSAGE),
		IPC_ARG(any_call_may_fail_from_a_pool, WRITE),
		IPC_ARG(any_call_may_fail_from_a_pool, READ),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
