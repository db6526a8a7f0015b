/* SPDX-License-Identifier: BSD-2-Clause */
/* RMA that kernels start, through the public calls of fi_comp_gpu(3). */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "rma_script.h"
#include "steps.h"

enum {
	KEY = 1,
	SIGNAL_KEY,
	READ_ONLY_KEY,
	NO_SUCH_KEY,
};

extern const unsigned char rma_kernels_image[];

static struct node *node;
static struct fi_comp_gpu_ops *ops;
static struct script *script;
static CUfunction scripted, crowd;
/* Each rank exposes these. The signal starts at 0. */
static struct buffer region, signal_word;

static void expose(const struct buffer *buffer, uint64_t access, uint64_t key)
{
	struct fid_mr *mr;

	OK(fi_mr_reg(node->domain, buffer->ptr, buffer->len, access, 0, key, 0, &mr, NULL));
	node_adopt(node, &mr->fid);
}

static void find_ops(struct node *on)
{
	node = on;
	OK(fi_open_ops(&node->ep->fid, FI_COMP_GPU_OPS, 0, (void **)&ops, NULL));
	CHECK_EQ(ops->size, sizeof(*ops));
}

/* A region holds data with the rank as its seed. Errors have the script as their context. */
static void set_up(struct node *on, size_t depth, enum memory signal_memory)
{
	struct fi_comp_gpu_attr attr = { .size = sizeof(attr), .depth = depth };
	CUmodule module;

	find_ops(on);
	CU(cuModuleLoadData, &module, rma_kernels_image);
	CU(cuModuleGetFunction, &scripted, module, "user_script");
	CU(cuModuleGetFunction, &crowd, module, "user_crowd");
	CU(cuMemHostAlloc, (void **)&script, sizeof(*script), CU_MEMHOSTALLOC_DEVICEMAP);
	script->count = 0;
	attr.context = script;
	OK(ops->open(node->ep, &attr, &script->queue));

	region = buffer_of_data(DEVICE, 3, CHUNKS, job.rank);
	signal_word = buffer_new(signal_memory, 0, &(uint64_t){ 0 }, sizeof(uint64_t));
	expose(&region, REMOTE_ACCESS, KEY);
	expose(&region, FI_REMOTE_READ, READ_ONLY_KEY);
	expose(&signal_word, FI_REMOTE_WRITE, SIGNAL_KEY);
	barrier();
}

static uint64_t signal_value(void)
{
	uint64_t value;

	memcpy(&value, buffer_get(&signal_word), sizeof(value));
	return value;
}

/* Aims at the start of the other rank's region, and at setting its signal to 1. */
static struct step *add_step(enum step_kind kind, const struct buffer *local)
{
	struct step *step = &script->steps[script->count++];

	CHECK_LT(script->count, SCRIPT_STEPS);
	*step = (struct step){ .kind = kind,
			       .local = local ? local->ptr : NULL,
			       .len = local && kind != STEP_WAIT ? local->len : 0,
			       .peer = node->other,
			       .key = KEY,
			       .signal_key = SIGNAL_KEY,
			       .signal_op = FI_COMP_GPU_SIGNAL_SET,
			       .value = 1 };
	return step;
}

static void launch(CUfunction function, unsigned int blocks)
{
	script->done = 0;
	CU(cuLaunchKernel, function, blocks, 1, 1, SCRIPT_THREADS, 1, 1, 0, NULL,
	   (void *[]){ &script }, NULL);
}

static bool kernel_is_done(void)
{
	CUresult result = gpu.cuStreamQuery(NULL);

	CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY);
	return result == CUDA_SUCCESS;
}

/* Waits for the kernel. Its last step must give this error, and an earlier one may not yet. */
static void finish(int error)
{
	PROGRESS_UNTIL(kernel_is_done());
	for (unsigned int i = 0; i < script->count; i++) {
		if (script->steps[i].result || i == script->count - 1)
			CHECK_EQ(script->steps[i].result, -error);
	}
	CHECK_EQ(ops->status(node->ep), -error);
	script->count = 0;
}

static void run(int error)
{
	launch(scripted, 1);
	finish(error);
}

static void kernel_stays_at(unsigned int step, bool with_progress)
{
	while (script->done < step)
		CHECK(!kernel_is_done());
	for (double until = now() + 0.05; now() < until;) {
		CHECK(!kernel_is_done());
		if (with_progress)
			progress();
	}
	CHECK_EQ(script->done, step);
}

/* Each rank's kernel puts to the other, and itself reads what it is sent, before and after. */
static struct buffer script_an_exchange(uint32_t seed)
{
	struct buffer out = buffer_of_data(DEVICE, 1, CHUNKS, seed + job.rank);
	struct buffer seen = buffer_new(DEVICE, 0, NULL, CHUNKS);

	add_step(STEP_COPY, &seen)->source = region.ptr;
	add_step(STEP_PUT_SIGNAL, &out)->value = seed;
	add_step(STEP_WAIT, &signal_word)->value = seed;
	add_step(STEP_COPY, &seen)->source = region.ptr;
	add_step(STEP_QUIET, NULL);
	return seen;
}

static void exchange(uint32_t seed, unsigned int blocks)
{
	struct buffer seen = script_an_exchange(seed);

	launch(scripted, blocks);
	finish(0);
	BUFFER_VERIFY(&seen, seed + job.other);
	barrier();
}

static void put_and_get_are_compressed(void)
{
	struct buffer in, seen, out;
	struct fi_comp_stats stats;

	set_up(gpu_node(), 0, PINNED);
	in = buffer_new(job.arg, 5, NULL, CHUNKS);
	seen = buffer_new(DEVICE, 0, NULL, CHUNKS);
	out = buffer_of_data(job.arg, 7, CHUNKS, 9);
	if (job.rank == 0) {
		add_step(STEP_GET, &in);
		add_step(STEP_QUIET, NULL);
		add_step(STEP_COPY, &seen)->source = in.ptr;
		add_step(STEP_PUT, &out);
		add_step(STEP_QUIET, NULL);
		run(0);
		BUFFER_VERIFY(&seen, 1);
	}
	barrier();
	BUFFER_VERIFY(&region, job.rank ? 9 : 0);
	stats = stats_of(node);
	CHECK_EQ(stats.tx_plain_bytes, CHUNKS);
	CHECK_LT(stats.tx_wire_bytes, CHUNKS / 2.0);
}

static void signal_follows_the_data(void)
{
	set_up(gpu_node(), 0, job.arg);
	for (uint32_t seed = 10; seed <= 30; seed += 10)
		exchange(seed, 1);
}

static void add_signal_to_self(uint64_t value)
{
	struct step *step = add_step(STEP_PUT_SIGNAL, NULL);

	step->peer = node->peer[job.rank];
	step->value = value;
}

/* The signal has no data of its own, and goes to a peer that would take it at once. */
static void signal_follows_earlier_requests(void)
{
	struct buffer out;

	set_up(gpu_node(), 0, PINNED);
	out = buffer_of_data(DEVICE, 0, SMALL, 9);
	if (job.rank == 1) {
		await_notice_stalled(0);
		return;
	}
	/* A first one makes the connection. */
	add_signal_to_self(1);
	add_step(STEP_QUIET, NULL);
	run(0);
	add_step(STEP_PUT, &out);
	add_signal_to_self(2);
	add_step(STEP_WAIT, &signal_word)->value = 2;
	add_step(STEP_QUIET, NULL);
	launch(scripted, 1);
	kernel_stays_at(2, true);
	CHECK_EQ(signal_value(), 1);
	notify(1);
	finish(0);
	CHECK_EQ(signal_value(), 2);
}

/* comp's own kernels get no room on either side. */
static void kernels_fill_the_devices(void)
{
	struct fi_comp_stats stats;

	set_up(gpu_node(), 0, DEVICE);
	exchange(10, gpu_blocks_to_fill(scripted, SCRIPT_THREADS));
	exchange(20, gpu_blocks_to_fill(scripted, SCRIPT_THREADS));
	stats = stats_of(node);
	CHECK_LT(stats.tx_wire_bytes, stats.tx_plain_bytes / 2.0);
}

static void full_queue_makes_the_kernel_wait(void)
{
	const size_t depth = 4, count = 5 * depth;
	struct buffer out;

	set_up(gpu_node(), depth, PINNED);
	out = buffer_of_data(DEVICE, 0, count * SMALL, 9);
	if (job.rank == 1) {
		await_notice_stalled(0);
		barrier();
		VERIFY(buffer_get(&region), out.len, 9);
		return;
	}
	for (size_t at = 0; at < out.len; at += SMALL)
		add_step(STEP_PUT, &(struct buffer){ out.ptr + at, .len = SMALL })->offset = at;
	add_step(STEP_QUIET, NULL);
	launch(scripted, 1);
	kernel_stays_at(depth, false);
	/* Taking a request does not free its place; the target's answer does. */
	kernel_stays_at(depth, true);
	notify(1);
	finish(0);
	barrier();
}

/* More blocks than the stand-in runs at once, and more requests than the engine takes at once. */
static void every_thread_puts(void)
{
	const size_t blocks = 6, threads = blocks * SCRIPT_THREADS, len = 24;
	struct buffer out;
	struct step *step;

	set_up(gpu_node(), job.arg, DEVICE);
	out = buffer_of_data(DEVICE, 0, threads * len, NOISE | job.rank);
	step = add_step(STEP_PUT_SIGNAL, &out);
	step->len = len;
	step->signal_op = FI_COMP_GPU_SIGNAL_ADD;
	step->value = 3;
	add_step(STEP_QUIET, NULL);
	launch(crowd, blocks);
	finish(0);
	barrier();
	CHECK_EQ(signal_value(), 3 * threads);
	VERIFY(buffer_get(&region), out.len, NOISE | job.other);
}

static void progress_thread_serves(void)
{
	struct buffer seen;

	gpu_use(0);
	set_up(NODE(.caps = FI_RMA | FI_HMEM, .progress = FI_PROGRESS_AUTO), 0, PINNED);
	seen = script_an_exchange(10);
	/* The thread has gone to sleep by then, and nothing on the link will wake it. */
	usleep(100000);
	launch(scripted, 1);
	OK(gpu.cuCtxSynchronize());
	finish(0);
	BUFFER_VERIFY(&seen, 10 + job.other);
}

/* The stand-in runs kernels only during calls. */
static void *release_kernel_later(void *context)
{
	usleep(50000);
	__atomic_store_n((uint64_t *)signal_word.ptr, 1, __ATOMIC_RELEASE);
	CU(cuCtxSetCurrent, context);
	OK(gpu.cuCtxSynchronize());
	return NULL;
}

/* A sleeper in fi_cq_sread() is all the progress there is, and the kernel's failure wakes it. */
static void blocking_wait_serves(void)
{
	struct fi_cq_tagged_entry entry;
	CUcontext context = gpu_use(0);
	pthread_t thread;

	set_up(NODE(.caps = FI_RMA | FI_HMEM, .cq_attr.wait_obj = FI_WAIT_UNSPEC), 0, PINNED);
	if (job.rank == 1)
		return;
	add_step(STEP_WAIT, &signal_word);
	add_step(STEP_PUT, &region)->key = NO_SUCH_KEY;
	add_step(STEP_QUIET, NULL);
	launch(scripted, 1);
	OK(pthread_create(&thread, NULL, release_kernel_later, context));
	CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, -1), -FI_EAVAIL);
	OK(pthread_join(thread, NULL));
	finish(FI_EACCES);
	AWAIT_ERR(script, FI_EACCES);
}

/* The endpoint is enabled at a bad moment for loading, and no good one comes before the launch. */
static void open_loads_the_codecs(void)
{
	size_t before;

	gpu_use(0);
	need_standin();
	waiter_start(ONE_BLOCK, NULL);
	node = NODE(.caps = FI_RMA | FI_HMEM);
	waiter_release();
	set_up(node, 0, PINNED);
	before = standin->launches;
	exchange(10, 1);
	CHECK_LT(before + 1, standin->launches);
}

enum fault {
	WRONG_KEY,
	PAST_THE_REGION,
	NO_ACCESS,
	GET_PAST_THE_REGION,
	WRONG_SIGNAL_KEY,
	UNALIGNED_SIGNAL,
	WRONG_SIGNAL_OP,
	UNKNOWN_PEER,
	PAST_THE_BUFFER,
	PAST_THE_MAPPING,
	NOT_CUDA_MEMORY,
};

/* Returns the error that the step will give. */
static int spoil(struct step *step, enum fault fault)
{
	switch (fault) {
	case WRONG_KEY:
		step->key = NO_SUCH_KEY;
		return FI_EACCES;
	case GET_PAST_THE_REGION:
		step->kind = STEP_GET;
		/* fall through */
	case PAST_THE_REGION:
		step->offset = CHUNKS - step->len + 1;
		return FI_EACCES;
	case NO_ACCESS:
		step->key = READ_ONLY_KEY;
		return FI_EACCES;
	case WRONG_SIGNAL_KEY:
		step->len = 0;
		step->signal_key = NO_SUCH_KEY;
		return FI_EACCES;
	case UNALIGNED_SIGNAL:
		step->signal_offset = 4;
		return FI_EINVAL;
	case WRONG_SIGNAL_OP:
		step->signal_op = FI_COMP_GPU_GET;
		return FI_EINVAL;
	case UNKNOWN_PEER:
		step->peer = 1000;
		return FI_EINVAL;
	case PAST_THE_BUFFER:
		step->len = (size_t)1 << 40;
		return FI_EFAULT;
	case PAST_THE_MAPPING: {
		uint8_t *range = range_reserve(2 * granule());

		range_map(range, granule(), 0);
		range_grant(range, granule(), 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
		step->local = range + granule() - 1;
		return FI_EFAULT;
	}
	default:
		step->local = buf_new(step->len);
		return FI_EFAULT;
	}
}

/* No signal is sent for the failed put, no wait outlasts the failure, and a reset mends it all. */
static void failure_stops_the_queue(void)
{
	struct buffer local;

	set_up(gpu_node(), 0, PINNED);
	local = buffer_of_data(DEVICE, 0, MEDIUM, 9);
	if (job.rank == 0) {
		int error = spoil(add_step(STEP_PUT_SIGNAL, &local), job.arg);

		add_step(STEP_WAIT, &signal_word);
		add_step(STEP_QUIET, NULL);
		add_step(STEP_PUT_SIGNAL, &local);
		run(error);
		CHECK_EQ(AWAIT_ERR(script, error).flags,
			 FI_RMA | (job.arg == GET_PAST_THE_REGION ? FI_READ : FI_WRITE));
		progress_for(0.01);
		OK(ops->reset(node->ep));
	}
	barrier();
	CHECK_EQ(signal_value(), 0);
	BUFFER_VERIFY(&region, job.rank);
	barrier();
	exchange(10, 1);
}

static void peer_dies(void)
{
	struct buffer out;
	int error;

	set_up(gpu_node(), 0, PINNED);
	exchange(10, 1);
	if (job.rank == 1)
		raise(SIGKILL);
	out = buffer_of_data(DEVICE, 0, CHUNKS, 9);
	usleep(100000);
	add_step(STEP_PUT_SIGNAL, &out);
	add_step(STEP_WAIT, &signal_word)->value = 11;
	launch(scripted, 1);
	PROGRESS_UNTIL(kernel_is_done());
	error = await_any(script).err;
	CHECK(error);
	finish(error);
}

static void cancel_ends_a_wait(void)
{
	struct buffer out;

	set_up(gpu_node(), 0, PINNED);
	out = buffer_of_data(DEVICE, 0, SMALL, 9);
	if (job.rank == 1) {
		await_notice_stalled(0);
	} else {
		add_step(STEP_PUT_SIGNAL, &out);
		add_step(STEP_QUIET, NULL);
		launch(scripted, 1);
		kernel_stays_at(1, true);
		OK(ops->cancel(node->ep));
		finish(FI_ECANCELED);
		CHECK_EQ(ops->reset(node->ep), -FI_EBUSY);
		notify(1);
		PROGRESS_UNTIL(!ops->reset(node->ep));
	}
	barrier();
	CHECK_EQ(signal_value(), 0);
	barrier();
	exchange(10, 1);
}

static void close_ends_a_wait(void)
{
	size_t before;

	set_up(gpu_node(), 0, PINNED);
	add_step(STEP_WAIT, &signal_word);
	launch(scripted, 1);
	kernel_stays_at(0, true);
	before = standin ? standin->bytes_allocated : 0;
	node_close(node);
	CHECK(kernel_is_done());
	CHECK_EQ(script->steps[0].result, -FI_ECANCELED);
	if (standin)
		CHECK_LT(standin->bytes_allocated, before);
}

/* Progress goes on reading the queue, so its memory must not go with the context. */
static void context_is_reset(void)
{
	struct fi_comp_gpu *queue;

	find_ops(gpu_node());
	OK(ops->open(node->ep, NULL, &queue));
	CU(cuDevicePrimaryCtxReset, 0);
	ring_exchange(node, MEDIUM);
	CHECK_EQ(ops->reset(node->ep), -FI_ENODEV);
}

static void open_too_soon(struct node *disabled)
{
	struct fi_comp_gpu *queue;

	find_ops(disabled);
	CHECK_EQ(ops->open(node->ep, NULL, &queue), -FI_EOPBADSTATE);
	CHECK_EQ(ops->status(node->ep), -FI_EOPBADSTATE);
}

static void misuse_is_refused(void)
{
	struct {
		struct fi_comp_gpu_attr attr;
		uint64_t newer;
	} longer = { .attr.size = sizeof(longer), .newer = 1 };
	const struct fi_comp_gpu_attr wrong[] = {
		{ .size = sizeof(size_t) },
		{ .size = sizeof(*wrong), .depth = 3 },
		{ .size = sizeof(*wrong), .depth = 2 * (size_t)FI_COMP_GPU_DEPTH_MAX },
	};
	CUcontext context = gpu_use(0);
	struct fi_comp_gpu *queue;

	find_ops(NODE(.caps = FI_RMA));
	CHECK_EQ(ops->open(node->ep, NULL, &queue), -FI_EOPNOTSUPP);
	NODE(.caps = FI_RMA | FI_HMEM, .before_enable = open_too_soon);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		CHECK_EQ(ops->open(node->ep, &wrong[i], &queue), -FI_EINVAL);
	CHECK_EQ(ops->open(node->ep, &longer.attr, &queue), -FI_EINVAL);
	longer.newer = 0;
	CU(cuCtxSetCurrent, NULL);
	CHECK_EQ(ops->open(node->ep, &longer.attr, &queue), -FI_ENODEV);
	CU(cuCtxSetCurrent, context);
	OK(ops->open(node->ep, &longer.attr, &queue));
	CHECK_EQ(ops->open(node->ep, NULL, &queue), -FI_EALREADY);
}

static void each_step_of_opening_may_fail(void)
{
	struct fi_comp_gpu *queue;
	unsigned int calls = 0;
	size_t before;

	find_ops(gpu_node());
	need_standin();
	before = standin->bytes_allocated;
	for (;; calls++) {
		int ret;

		standin->fail_after = calls;
		standin->fail_result = CUDA_ERROR_OUT_OF_MEMORY;
		ret = ops->open(node->ep, NULL, &queue);
		if (!ret)
			break;
		CHECK_EQ(ret, -FI_ENOMEM);
		CHECK_EQ(standin->bytes_allocated, before);
	}
	standin->fail_result = CUDA_SUCCESS;
	CHECK_LT(2, calls);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_ARG(put_and_get_are_compressed, DEVICE),
		CASE_ARG(put_and_get_are_compressed, DEVICE, .codec = "zstd", .connected = true),
		CASE_ARG(put_and_get_are_compressed, POOLED),
		CASE_ARG(put_and_get_are_compressed, PINNED),
		CASE_ARG(signal_follows_the_data, PINNED),
		CASE_ARG(signal_follows_the_data, DEVICE),
		CASE_ARG(signal_follows_the_data, DEVICE, .shm = true),
		CASE(signal_follows_earlier_requests),
		CASE(kernels_fill_the_devices),
		CASE(kernels_fill_the_devices, .codec = "842"),
		CASE(full_queue_makes_the_kernel_wait),
		CASE_ARG(every_thread_puts, 8),
		CASE_ARG(every_thread_puts, 1024),
		CASE(progress_thread_serves),
		CASE(blocking_wait_serves),
		CASE(open_loads_the_codecs),
		CASE_ARG(failure_stops_the_queue, WRONG_KEY),
		CASE_ARG(failure_stops_the_queue, PAST_THE_REGION),
		CASE_ARG(failure_stops_the_queue, NO_ACCESS),
		CASE_ARG(failure_stops_the_queue, GET_PAST_THE_REGION),
		CASE_ARG(failure_stops_the_queue, WRONG_SIGNAL_KEY),
		CASE_ARG(failure_stops_the_queue, UNALIGNED_SIGNAL),
		CASE_ARG(failure_stops_the_queue, WRONG_SIGNAL_OP),
		CASE_ARG(failure_stops_the_queue, UNKNOWN_PEER),
		CASE_ARG(failure_stops_the_queue, PAST_THE_BUFFER),
		CASE_ARG(failure_stops_the_queue, PAST_THE_MAPPING),
		CASE_ARG(failure_stops_the_queue, NOT_CUDA_MEMORY),
		CASE(peer_dies, .killed = 1 << 1, .connected = true),
		CASE(cancel_ends_a_wait),
		CASE(close_ends_a_wait),
		CASE(context_is_reset),
		CASE(misuse_is_refused),
		CASE(each_step_of_opening_may_fail),
	};

	return run_for_each_codec(argc, argv, cases, ARRAY_SIZE(cases));
}
