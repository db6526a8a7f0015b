/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Takes a chunk through a kernel, which reads or writes the coded bytes in the job's slot, or else
 * through the copy engine and the CPU's codec.
 */
#include <assert.h>
#include <rdma/fi_errno.h>
#include <sys/param.h>

#include "base/container.h"
#include "codec/catalog.h"
#include "mem/context.h"

/* First guesses, from counts of instructions, which measurements replace. */
static const struct comp_decode_paces first_paces[COMP_KERNEL_COUNT] = {
	[COMP_KERNEL_LZ4_DECODE] = { .kernel = 35, .cpu = 0.3 },
	[COMP_KERNEL_842_DECODE] = { .kernel = 12, .cpu = 1 },
};

static struct comp_stage *stage_of(const struct comp_job *job)
{
	return container_of(job->slot, struct comp_stage, slot);
}

/* NULL unless the codec's decoder gives each chunk a single warp. */
static struct comp_decode_paces *paces_of(struct comp_device *device, enum comp_codec_id codec)
{
	enum comp_kernel_id kernel = comp_kernel_for(codec, false);

	if (kernel == COMP_KERNEL_COUNT || !first_paces[kernel].kernel)
		return NULL;
	if (!device->paces[kernel].kernel)
		device->paces[kernel] = first_paces[kernel];
	return &device->paces[kernel];
}

/* A short chunk's time is mostly its launch, and one slow sample is often a lost time slice. */
static void note_decode(struct comp_device *device, const struct comp_job *job)
{
	struct comp_decode_paces *paces = paces_of(device, job->codec);
	double *pace;

	if (!paces || !job->time || job->plain_len < COMP_CHUNK_MAX / 4)
		return;
	pace = job->by_kernel ? &paces->kernel : &paces->cpu;
	*pace += (MIN((double)job->time / (double)job->plain_len, 2 * *pace) - *pace) / 4;
}

/* Such a kernel is slow to finish one chunk, and wins only by running many at once. */
bool comp_device_decodes_sooner(struct comp_device *device, enum comp_codec_id codec, size_t len,
				size_t left)
{
	size_t at_once = MIN(device->stage_count / 2, COMP_RUNNING_MAX) * len;
	const struct comp_decode_paces *paces;
	bool sooner = comp_kernel_for(codec, false) != COMP_KERNEL_COUNT;

	if (!sooner || left == SIZE_MAX)
		return sooner;
	pthread_mutex_lock(&device->jobs_lock);
	paces = paces_of(device, codec);
	sooner = !paces || paces->kernel * (double)len < paces->cpu * (double)MIN(left, at_once);
	pthread_mutex_unlock(&device->jobs_lock);
	return sooner;
}

bool comp_device_launches(struct comp_device *device)
{
	bool launches = device->kernels == COMP_KERNELS_UNLOADED;

	if (device->kernels == COMP_KERNELS_READY) {
		pthread_mutex_lock(&device->jobs_lock);
		launches = !comp_lanes_are_resting(device);
		pthread_mutex_unlock(&device->jobs_lock);
	}
	return launches;
}

int comp_stage_signal(struct comp_stage *stage, CUstream stream)
{
	uint32_t *done = &comp_stage_words(stage)->done;
	int ret;

	*done = 0;
	stage->due_at = comp_now() + COMP_PATIENCE;
	ret = COMP_CUDA(cuStreamWriteValue32, stream, comp_mapped_address(stage->slot.device, done),
			1, CU_STREAM_WRITE_VALUE_DEFAULT);
	/* The work must not outlive the job. */
	if (ret)
		comp_cuda.cuStreamSynchronize(stream);
	return ret;
}

/* A context that fails sets no word, so the driver is asked now and then. */
static int await_signal(const struct comp_stage *stage)
{
	struct comp_device *device = stage->slot.device;
	int ret;

	if (__atomic_load_n(&comp_stage_words(stage)->done, __ATOMIC_ACQUIRE))
		return 0;
	if (comp_now() < MAX(stage->due_at, device->copies_due_at))
		return -FI_EINPROGRESS;
	ret = comp_stream_check(device, device->to_host);
	if (ret)
		return ret;
	device->copies_due_at = comp_now() + COMP_PATIENCE;
	return -FI_EINPROGRESS;
}

/* Copies between the slot and other device memory. */
static int copy_start(struct comp_stage *stage, const void *other, size_t len, bool to_slot,
		      enum comp_stage_state state)
{
	struct comp_device *device = stage->slot.device;
	CUstream stream = to_slot ? device->to_host : device->to_device;
	CUdeviceptr there = (CUdeviceptr)other, here = (CUdeviceptr)stage->slot.bytes;
	int ret = comp_device_enter(device);

	if (ret)
		return ret;
	if (stage->slot.on_device)
		ret = COMP_CUDA(cuMemcpyDtoDAsync, to_slot ? here : there, to_slot ? there : here,
				len, stream);
	else if (to_slot)
		ret = COMP_CUDA(cuMemcpyDtoHAsync, stage->slot.bytes, there, len, stream);
	else
		ret = COMP_CUDA(cuMemcpyHtoDAsync, there, stage->slot.bytes, len, stream);
	if (!ret)
		ret = comp_stage_signal(stage, stream);
	comp_device_leave(device);
	stage->state = state;
	return ret ? ret : -FI_EINPROGRESS;
}

static int cpu_decode(struct comp_stage *stage)
{
	struct comp_device *device = stage->slot.device;
	struct comp_job *job = stage->job;
	int64_t start = comp_now();
	int ret;

	if (stage->coded == stage->slot.bytes)
		stage = comp_stage_exchange(stage);
	ret = comp_codec_by_id(job->codec)
		      ->decode(device->codec_state, stage->coded, job->coded_len, stage->slot.bytes,
			       job->plain_len);
	if (ret)
		return ret;
	job->time = comp_now() - start;
	note_decode(device, job);
	return copy_start(stage, job->plain, job->plain_len, false, COMP_STAGE_COPYING);
}

static void cpu_encode(struct comp_stage *stage)
{
	struct comp_device *device = stage->slot.device;
	struct comp_job *job = stage->job;
	int64_t start = comp_now();
	size_t len;

	if (job->zstd_level)
		comp_codec_state_set_level(device->codec_state, job->zstd_level);
	len = comp_codec_encode(comp_codec_by_id(job->codec), device->codec_state, &job->shape,
				stage->slot.bytes, job->plain_len, device->spare->slot.bytes,
				job->plain_len - 1);
	job->time = comp_now() - start;
	if (!len) {
		job->codec = COMP_CODEC_NONE;
		return;
	}
	job->coded_len = len;
	comp_stage_exchange(stage);
}

static int start_without_kernel(struct comp_stage *stage)
{
	struct comp_job *job = stage->job;
	bool raw = job->codec == COMP_CODEC_NONE;
	bool in_slot = !job->encodes && stage->coded == stage->slot.bytes;
	bool must_fetch = in_slot && stage->slot.on_device;
	const void *coded = stage->coded;

	if (raw && (job->encodes || in_slot))
		return copy_start(stage, job->plain, job->plain_len, job->encodes,
				  COMP_STAGE_COPYING);
	comp_slot_move_to_host(stage);
	if (job->encodes)
		return copy_start(stage, job->plain, job->plain_len, true, COMP_STAGE_COPYING);
	if (!must_fetch)
		return cpu_decode(stage);
	stage->coded = stage->slot.bytes;
	return copy_start(stage, coded, job->coded_len, true, COMP_STAGE_FETCHING);
}

static int copy_finish(struct comp_stage *stage)
{
	struct comp_job *job = stage->job;

	if (!job->encodes)
		return 0;
	job->coded_len = job->plain_len;
	if (job->codec != COMP_CODEC_NONE)
		cpu_encode(stage);
	return 0;
}

static int kernel_finish(struct comp_stage *stage)
{
	struct comp_job *job = stage->job;

	job->by_kernel = true;
	if (!job->encodes) {
		if (!stage->result)
			note_decode(stage->slot.device, job);
		return stage->result ? -FI_EINVAL : 0;
	}
	job->coded_len = stage->result;
	if (stage->result)
		return 0;
	job->codec = COMP_CODEC_NONE;
	return start_without_kernel(stage);
}

static int plugged_finish(struct comp_stage *stage)
{
	int ret = comp_plugged_finish(stage);

	if (ret == -FI_ETOOSMALL)
		stage->job->codec = COMP_CODEC_NONE;
	else if (ret != -FI_ENOSYS)
		return ret;
	return start_without_kernel(stage);
}

static int job_progress(struct comp_stage *stage)
{
	int ret;

	comp_lanes_progress(stage);
	switch (stage->state) {
	case COMP_STAGE_HELD:
	case COMP_STAGE_QUEUED:
	case COMP_STAGE_RUNNING:
		return -FI_EINPROGRESS;
	case COMP_STAGE_CODED:
		return kernel_finish(stage);
	case COMP_STAGE_RETURNED:
		return start_without_kernel(stage);
	case COMP_STAGE_PLUGGED:
		ret = await_signal(stage);
		return ret ? ret : plugged_finish(stage);
	case COMP_STAGE_FETCHING:
		ret = await_signal(stage);
		return ret ? ret : cpu_decode(stage);
	case COMP_STAGE_COPYING:
		ret = await_signal(stage);
		return ret ? ret : copy_finish(stage);
	default:
		assert(stage->state == COMP_STAGE_FAILED);
		return stage->error;
	}
}

static void enqueue(struct comp_stage *stage)
{
	stage->job->held = false;
	stage->state = COMP_STAGE_QUEUED;
	TAILQ_INSERT_TAIL(&stage->slot.device->queue, stage, link);
}

static bool may_launch(struct comp_device *device)
{
	if (device->kernels == COMP_KERNELS_UNLOADED && !comp_device_enter(device)) {
		comp_kernels_ready(device);
		comp_device_leave(device);
	}
	return device->kernels == COMP_KERNELS_READY && !comp_lanes_are_resting(device);
}

static int job_route(struct comp_stage *stage)
{
	struct comp_job *job = stage->job;
	int ret;

	stage->kernel = comp_kernel_for(job->codec, job->encodes);
	if (stage->kernel != COMP_KERNEL_COUNT && !job->by_cpu && may_launch(stage->slot.device)) {
		comp_stage_take_coded(stage);
		stage->state = COMP_STAGE_HELD;
		if (!job->held)
			enqueue(stage);
		return -FI_EINPROGRESS;
	}
	job->held = false;
	ret = comp_plugged_start(stage);
	return ret == -FI_ENOSYS ? start_without_kernel(stage) : ret;
}

static int job_start(struct comp_device *device, struct comp_job *job, bool encodes)
{
	struct comp_stage *stage = stage_of(job);
	size_t room = (size_t)COMP_CHUNK_MAX * (job->codec == COMP_CODEC_NONE ? stage->span : 1);
	int ret;

	assert(job->slot->device == device);
	if (!comp_codec_by_id(job->codec) || !job->plain_len || job->plain_len > room ||
	    (!encodes && job->coded_len > room))
		return -FI_EINVAL;
	job->encodes = encodes;
	job->by_kernel = false;
	job->time = 0;
	pthread_mutex_lock(&device->jobs_lock);
	assert(stage->state == COMP_STAGE_IDLE);
	stage->job = job;
	stage->coded = job->coded;
	ret = job_route(stage);
	if (ret != -FI_EINPROGRESS)
		stage_of(job)->state = COMP_STAGE_IDLE;
	pthread_mutex_unlock(&device->jobs_lock);
	return ret == -FI_EINPROGRESS ? 0 : ret;
}

int comp_device_encode(struct comp_device *device, struct comp_job *job)
{
	return job_start(device, job, true);
}

int comp_device_decode(struct comp_device *device, struct comp_job *job)
{
	return job_start(device, job, false);
}

void comp_device_release(struct comp_device *device, struct comp_job *job)
{
	pthread_mutex_lock(&device->jobs_lock);
	assert(stage_of(job)->state == COMP_STAGE_HELD);
	enqueue(stage_of(job));
	pthread_mutex_unlock(&device->jobs_lock);
}

int comp_device_poll(struct comp_device *device, struct comp_job *job)
{
	int ret;

	pthread_mutex_lock(&device->jobs_lock);
	ret = job_progress(stage_of(job));
	if (ret != -FI_EINPROGRESS)
		stage_of(job)->state = COMP_STAGE_IDLE;
	pthread_mutex_unlock(&device->jobs_lock);
	return ret;
}
