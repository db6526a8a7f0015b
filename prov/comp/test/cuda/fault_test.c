/* SPDX-License-Identifier: BSD-2-Clause */
/* The provider where CUDA is missing, busy, out of memory or broken, and given damaged chunks. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "codec/catalog.h"
#include "steps.h"

/* FI_OPT_CUDA_API_PERMITTED, which the headers of libfabric 1.17 lack. */
#define OPT_CUDA_API_PERMITTED 10

static int info_with_hmem(void)
{
	struct fi_info *hints = hints_new(FI_TAGGED | FI_HMEM), *info = NULL;
	int ret = get_info(hints, &info);

	fi_freeinfo(hints);
	fi_freeinfo(info);
	return ret;
}

static bool hmem_is_volunteered(void)
{
	struct fi_info *info;
	bool hmem;

	OK(get_info(NULL, &info));
	hmem = info->caps & FI_HMEM;
	fi_freeinfo(info);
	return hmem;
}

static void only_the_host_is_served(void)
{
	CHECK_EQ(info_with_hmem(), -FI_ENODATA);
	CHECK(!hmem_is_volunteered());
	ring_exchange(NODE(), LARGE);
}

static void no_driver(void)
{
	if (dlopen("libcuda.so.1", RTLD_NOW))
		skip_case("this machine has a CUDA driver");
	only_the_host_is_served();
}

static void no_device(void)
{
	OK(setenv("CUDA_VISIBLE_DEVICES", "", 1));
	gpu_load();
	need_standin();
	only_the_host_is_served();
}

static void host_job_makes_no_context(void)
{
	gpu_load();
	OK(info_with_hmem());
	CHECK(hmem_is_volunteered());
	ring_exchange(NODE(.caps = FI_TAGGED | FI_HMEM), LARGE);
	CHECK(!gpu_has_context(0));
}

static void forbid_cuda_calls(struct node *node)
{
	const bool no = false, yes = true;
	const int required = FI_HMEM_P2P_REQUIRED;
	struct fid *ep = &node->ep->fid;

	CHECK_EQ(fi_setopt(ep, FI_OPT_ENDPOINT, OPT_CUDA_API_PERMITTED, &no, sizeof(no)),
		 node->info->caps & FI_HMEM ? -FI_EOPNOTSUPP : 0);
	OK(fi_setopt(ep, FI_OPT_ENDPOINT, OPT_CUDA_API_PERMITTED, &yes, sizeof(yes)));
	CHECK_EQ(fi_setopt(ep, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &required, sizeof(required)),
		 -FI_EOPNOTSUPP);
}

static void what_cannot_work_is_declined(void)
{
	struct fi_mr_attr attr = { .mr_iov = &(struct iovec){ buf_new(1), 1 },
				   .iov_count = 1,
				   .access = FI_SEND,
				   .iface = FI_HMEM_ROCR };
	struct node *node;
	struct fid_mr *mr;

	gpu_use(0);
	node = NODE(.caps = FI_TAGGED | FI_HMEM, .before_enable = forbid_cuda_calls);
	CHECK_EQ(fi_mr_regattr(node->domain, &attr, 0, &mr), -FI_ENOSYS);
	node = NODE(.caps = FI_TAGGED, .before_enable = forbid_cuda_calls);
	attr.iface = FI_HMEM_CUDA;
	CHECK_EQ(fi_mr_regattr(node->domain, &attr, 0, &mr), -FI_ENOSYS);
}

/* Joins enum waiter: the kernel is running before comp has seen the context. */
#define EARLY 8

/* The kernel, on the default stream, spins on the last byte of the message. */
static void kernel_waits_for_the_message(void)
{
	uint8_t *data = data_new(CHUNKS, 1);
	struct node *node = job.arg & EARLY ? NULL : gpu_node();
	struct buffer buffer;

	gpu_use(0);
	data[CHUNKS - 1] = 1;
	buffer =
		buffer_new(DEVICE, 0, job.rank ? memset(buf_new(CHUNKS), 0, CHUNKS) : data, CHUNKS);
	waiter_start(job.arg, job.rank ? buffer.ptr + CHUNKS - 1 : NULL);
	if (!node)
		node = gpu_node();
	(job.rank ? recv_buffer : send_buffer)(node, &buffer, TAG);
	AWAIT(buffer.ptr);
	if (job.rank == 0)
		CHECK(waiter_running());
	waiter_release();
	OK(memcmp(buffer_get(&buffer), data, CHUNKS));
}

struct errand {
	struct node *node;
	struct buffer buffer;
};

static void *transfer_without_context(void *arg)
{
	struct errand *errand = arg;
	CUcontext context;

	(job.rank ? recv_buffer : send_buffer)(errand->node, &errand->buffer, TAG);
	AWAIT(errand->buffer.ptr);
	CU(cuCtxGetCurrent, &context);
	CHECK(!context);
	return NULL;
}

static void device_is_chosen_late(void)
{
	struct errand errand;
	CUcontext mine, after;
	pthread_t thread;

	gpu_load();
	errand.node = NODE(.caps = FI_TAGGED | FI_HMEM, .threading = FI_THREAD_SAFE);
	mine = gpu_use(job.arg);
	errand.buffer = job.rank ? buffer_new(DEVICE, 0, NULL, CHUNKS)
				 : buffer_of_data(DEVICE, 0, CHUNKS, 1);
	OK(pthread_create(&thread, NULL, transfer_without_context, &errand));
	OK(pthread_join(thread, NULL));
	BUFFER_VERIFY(&errand.buffer, 1);

	carry(errand.node, DEVICE, DEVICE, MEDIUM, 2);
	CU(cuCtxGetCurrent, &after);
	CHECK(after == mine);
	CHECK(job.arg == 0 || !gpu_has_context(0));
}

/* The coded chunk to look for on its way into a socket. Cleared once it has been damaged. */
static struct iovec victim;

static void damage_victim(const void *bytes, size_t len)
{
	void *found = victim.iov_len ? memmem(bytes, len, victim.iov_base, victim.iov_len) : NULL;

	if (!found)
		return;
	memset(found, 0xff, victim.iov_len);
	victim.iov_len = 0;
}

/* These two take the place of libc's for the tcp provider. */
__attribute__((visibility("default"))) ssize_t send(int fd, const void *buf, size_t len, int flags)
{
	damage_victim(buf, len);
	return syscall(SYS_sendto, fd, buf, len, flags, NULL, 0);
}

__attribute__((visibility("default"))) ssize_t sendmsg(int fd, const struct msghdr *msg, int flags)
{
	for (size_t i = 0; i < msg->msg_iovlen; i++)
		damage_victim(msg->msg_iov[i].iov_base, msg->msg_iov[i].iov_len);
	return syscall(SYS_sendmsg, fd, msg, flags);
}

/* Codes both chunks as the provider will, since an encoder may learn from the first. */
static void aim_at_second_chunk(const uint8_t *message)
{
	const struct comp_codec *codec = comp_codec_choose(job.test->codec);
	struct comp_codec_state *state = comp_codec_state_new(1);
	const size_t len = CHUNKS - COMP_CHUNK_MAX;
	uint8_t *coded = buf_new(COMP_CHUNK_MAX);

	CHECK(state);
	CHECK(codec->encode(state, message, COMP_CHUNK_MAX, coded, COMP_CHUNK_MAX - 1));
	victim.iov_base = coded;
	victim.iov_len = codec->encode(state, message + COMP_CHUNK_MAX, len, coded, len - 1);
	CHECK(victim.iov_len);
	comp_codec_state_free(state);
}

static void damaged_chunk(void)
{
	struct buffer buffer;
	struct node *node;

	setting("GPU_DECODE", "1");
	node = gpu_node();
	buffer = job.rank ? buffer_new(job.arg, 1, NULL, CHUNKS)
			  : buffer_of_data(HOST, 0, CHUNKS, 1);
	if (job.rank == 0) {
		aim_at_second_chunk(buffer.ptr);
		post_send(node, buffer.ptr, buffer.len, TAG, FI_DELIVERY_COMPLETE);
	} else {
		recv_buffer(node, &buffer, TAG);
	}
	AWAIT_ERR(buffer.ptr, FI_EIO);
	CHECK_EQ(victim.iov_len, 0);
	VERIFY(buffer_get(&buffer), COMP_CHUNK_MAX, 1);
	carry(node, DEVICE, DEVICE, CHUNKS, 2);
}

/* Comes before or after the endpoint has made its pool. */
static void device_memory_is_exhausted(void)
{
	struct node *node = job.arg ? NULL : gpu_node();
	struct buffer buffer;

	gpu_use(0);
	/* Both ranks would hoard the memory of one real device, and starve each other. */
	need_standin();
	buffer = job.rank ? buffer_new(DEVICE, 0, NULL, CHUNKS)
			  : buffer_of_data(DEVICE, 0, CHUNKS, 1);
	gpu_exhaust_memory();
	if (!node)
		node = gpu_node();
	(job.rank ? recv_buffer : send_buffer)(node, &buffer, TAG);
	AWAIT(buffer.ptr);
	BUFFER_VERIFY(&buffer, 1);
	CHECK_EQ(standin->launches == 0, job.arg);
	CHECK_LT(job.rank ? stats_of(node).rx_wire_bytes : stats_of(node).tx_wire_bytes,
		 CHUNKS / 2.0);
}

enum {
	SENDER,
	RECEIVER,
};

/* The message has been announced when one side's context dies. Both hear of it, and carry on. */
static void context_crashes(void)
{
	/* More than the receiver buffers, so that most of it waits for the receive. */
	const size_t len = 3 * MIB;
	struct buffer buffer;
	struct node *node;
	int error;

	setting("MAX_MEMORY", "4M");
	node = gpu_node();
	buffer = job.rank ? buffer_new(DEVICE, 0, NULL, len) : buffer_of_data(DEVICE, 0, len, 1);
	if (job.rank == 0)
		post_send(node, buffer.ptr, buffer.len, TAG, FI_DELIVERY_COMPLETE);
	else
		await_arrival(node, TAG, 0, NULL);
	barrier();
	if (job.rank == 0) {
		if (job.arg == SENDER)
			gpu_crash();
		notify(1);
		await_notice_stalled(1);
	} else {
		await_notice(0);
		/* Posted first, since a dead context's buffer may be refused outright. */
		recv_buffer(node, &buffer, TAG);
		if (job.arg == RECEIVER)
			gpu_crash();
		notify(0);
	}
	/* A real driver may answer as if the context were gone. */
	error = await_any(buffer.ptr).err;
	CHECK(error == FI_EIO || (!standin && error == FI_ENODEV));
	ring_exchange(node, LARGE);
}

/* Returns the message's error on the receiver, whose buffer must be right unless there is one. */
static int try_message(struct node *node, uint32_t seed)
{
	const size_t len = 3 * MEDIUM;
	struct buffer buffer =
		job.rank ? buffer_new(DEVICE, 0, NULL, len) : buffer_of_data(DEVICE, 0, len, seed);
	int error;

	if (job.rank == 0) {
		send_buffer(node, &buffer, seed);
		error = await_any(buffer.ptr).err;
		flush_to_receiver(node);
		oob_send(1, &error, sizeof(error));
		return error;
	}
	recv_buffer(node, &buffer, seed);
	flush_to_receiver(node);
	oob_recv(0, &error, sizeof(error));
	/* A message whose first chunk failed was never announced. */
	if (error)
		OK(fi_cancel(&node->ep->fid, buffer.ptr));
	error = await_any(buffer.ptr).err;
	if (!error)
		BUFFER_VERIFY(&buffer, seed);
	return error;
}

/* Fails each driver call of a transfer in turn. */
static void any_call_may_fail(void)
{
	const bool mine = job.rank == (int)job.arg;
	bool struck = true;
	struct node *node;
	int errors = 0;

	setting("CHUNK_SIZE", "16k");
	node = gpu_node();
	need_standin();
	for (unsigned int skip = 0; struck; skip++) {
		/* The first call is the test's own allocation. */
		standin->fail_after = 1 + skip;
		standin->fail_result = mine ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
		errors += try_message(node, skip) != 0;
		struck = !standin->fail_result;
		standin->fail_result = CUDA_SUCCESS;
		CHECK(skip || struck);
		if (mine)
			oob_send(job.other, &struck, sizeof(struck));
		else
			oob_recv(job.other, &struck, sizeof(struck));
	}
	/* A launch that fails leaves the work to the CPU, but a copy has no other route. */
	if (job.rank == 1 && !codec_has_kernels())
		CHECK_LT(0, errors);
	carry(node, DEVICE, DEVICE, MEDIUM, 1);
}

enum {
	EXIT,
	RESET_AND_EXIT,
	CLOSE,
	RESET_AND_CLOSE,
};

static void ending_with_work_in_flight(void)
{
	struct node *node = gpu_node();
	struct buffer out = buffer_of_data(DEVICE, 0, CHUNKS, 1);
	struct buffer in = buffer_new(DEVICE, 0, NULL, CHUNKS);

	ring_exchange(node, SMALL);
	barrier();
	recv_buffer(node, &in, TAG);
	send_buffer(node, &out, TAG);
	if (job.arg == RESET_AND_EXIT || job.arg == RESET_AND_CLOSE)
		CU(cuDevicePrimaryCtxReset, 0);
	if (job.arg >= CLOSE)
		node_close(node);
	exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(no_driver),
		CASE(no_device),
		CASE(host_job_makes_no_context),
		CASE(what_cannot_work_is_declined),
		CASE_ARG(kernel_waits_for_the_message, ONE_BLOCK, .codec = EACH),
		CASE_ARG(kernel_waits_for_the_message, FILLS_DEVICE, .codec = EACH),
		CASE_ARG(kernel_waits_for_the_message, FILLS_DEVICE | EARLY, .codec = EACH),
		CASE_ARG(device_is_chosen_late, 0),
		CASE_ARG(device_is_chosen_late, 1),
		CASE_ARG(damaged_chunk, DEVICE, .codec = "pack"),
		CASE_ARG(damaged_chunk, DEVICE, .codec = "lz4"),
		CASE_ARG(damaged_chunk, DEVICE, .codec = "zstd"),
		CASE_ARG(damaged_chunk, DEVICE, .codec = "strong"),
		CASE_ARG(damaged_chunk, DEVICE, .codec = "842"),
		CASE_ARG(damaged_chunk, HOST, .codec = "pack"),
		CASE_ARG(device_memory_is_exhausted, false),
		CASE_ARG(device_memory_is_exhausted, true),
		CASE_ARG(context_crashes, SENDER),
		CASE_ARG(context_crashes, RECEIVER),
		CASE_ARG(any_call_may_fail, SENDER, .codec = "pack"),
		CASE_ARG(any_call_may_fail, SENDER, .codec = "zstd"),
		CASE_ARG(any_call_may_fail, RECEIVER, .codec = "pack"),
		CASE_ARG(any_call_may_fail, RECEIVER, .codec = "zstd"),
		CASE_ARG(ending_with_work_in_flight, EXIT),
		CASE_ARG(ending_with_work_in_flight, RESET_AND_EXIT),
		CASE_ARG(ending_with_work_in_flight, CLOSE),
		CASE_ARG(ending_with_work_in_flight, RESET_AND_CLOSE),
	};

	return run_for_each_codec(argc, argv, cases, ARRAY_SIZE(cases));
}
