/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Takes a chunk through a kernel, which reads or writes the coded bytes in pinned memory, or else
 * through the copy engine and the CPU's codec.
 */
#include <rdma/fi_errno.h>
#include <string.h>

#include "codec/catalog.h"
#include "mem/context.h"

/* Starts the route without a kernel. A decode takes its input from coded. */
static int copy_start(struct comp_device *device, struct comp_job *job, const void *coded)
{
	struct comp_stage *stage = job->stage;
	CUstream stream = stage->encode ? device->to_host : device->to_device;
	CUdeviceptr plain = (CUdeviceptr)job->plain;
	int ret;

	if (stage->encode) {
		ret = COMP_CUDA(cuMemcpyDtoHAsync, stage->pinned, plain, job->plain_len, stream);
	} else {
		ret = comp_codec_by_id(job->codec)
			      ->decode(device->codec_state, coded, job->coded_len, stage->pinned,
				       job->plain_len);
		if (!ret)
			ret = COMP_CUDA(cuMemcpyHtoDAsync, plain, stage->pinned, job->plain_len,
					stream);
	}
	if (ret)
		return ret;
	ret = COMP_CUDA(cuEventRecord, stage->copied, stream);
	if (ret) {
		/* The copy must not outlive the job. */
		comp_cuda.cuStreamSynchronize(stream);
		return ret;
	}
	stage->state = COMP_STAGE_COPYING;
	return -FI_EINPROGRESS;
}

static int copy_finish(struct comp_device *device, struct comp_job *job)
{
	struct comp_stage *stage = job->stage;
	CUresult result = comp_cuda.cuEventQuery(stage->copied);

	if (result == CUDA_ERROR_NOT_READY)
		return -FI_EINPROGRESS;
	if (result != CUDA_SUCCESS || !stage->encode)
		return comp_cuda_check(result, "cuEventQuery");

	job->coded_len = 0;
	if (job->zstd_level)
		comp_codec_state_set_level(device->codec_state, job->zstd_level);
	if (job->codec != COMP_CODEC_NONE)
		job->coded_len = comp_codec_encode(comp_codec_by_id(job->codec),
						   device->codec_state, &job->shape, stage->pinned,
						   job->plain_len, job->coded, job->plain_len - 1);
	if (!job->coded_len) {
		job->codec = COMP_CODEC_NONE;
		job->coded_len = job->plain_len;
		memcpy(job->coded, stage->pinned, job->plain_len);
	}
	return 0;
}

static int kernel_finish(struct comp_device *device, struct comp_job *job)
{
	struct comp_stage *stage = job->stage;
	uint32_t result = stage->task.result;

	job->by_kernel = true;
	if (!stage->encode)
		return result ? -FI_EINVAL : 0;
	if (!result) {
		job->codec = COMP_CODEC_NONE;
		return copy_start(device, job, NULL);
	}
	job->coded_len = result;
	memcpy(job->coded, stage->pinned, result);
	return 0;
}

static int plugged_finish(struct comp_device *device, struct comp_job *job)
{
	int ret = comp_plugged_finish(job);

	if (ret == -FI_ETOOSMALL)
		job->codec = COMP_CODEC_NONE;
	else if (ret != -FI_ENOSYS)
		return ret;
	return copy_start(device, job, NULL);
}

static int job_progress(struct comp_device *device, struct comp_job *job)
{
	struct comp_stage *stage = job->stage;

	comp_lanes_progress(device, stage);
	switch (stage->state) {
	case COMP_STAGE_QUEUED:
	case COMP_STAGE_RUNNING:
		return -FI_EINPROGRESS;
	case COMP_STAGE_CODED:
		return kernel_finish(device, job);
	case COMP_STAGE_RETURNED:
		if (!stage->encode)
			memcpy(device->spare, stage->pinned, job->coded_len);
		return copy_start(device, job, device->spare);
	case COMP_STAGE_PLUGGED:
		return plugged_finish(device, job);
	case COMP_STAGE_COPYING:
		return copy_finish(device, job);
	default:
		return -FI_EIO;
	}
}

/* The slot freed last is the likeliest to be in the CPU's cache. */
static void stage_put(struct comp_device *device, struct comp_job *job)
{
	struct comp_stage *stage = job->stage;

	TAILQ_INSERT_HEAD(&device->free, stage, link);
	job->stage = NULL;
}

static void kernel_queue(struct comp_device *device, struct comp_job *job)
{
	struct comp_stage *stage = job->stage;

	stage->task = (struct comp_task){
		.plain = (uintptr_t)job->plain,
		.coded = (uintptr_t)stage->pinned,
		.plain_len = job->plain_len,
		.coded_len = stage->encode ? job->plain_len - 1 : job->coded_len,
		.codec = job->codec,
	};
	if (stage->encode)
		stage->task.mode = grid_plan_of(&job->shape, job->codec, job->plain_len).mode;
	else
		memcpy(stage->pinned, job->coded, job->coded_len);
	stage->state = COMP_STAGE_QUEUED;
	TAILQ_INSERT_TAIL(&device->queue, stage, link);
}

static int job_start(struct comp_device *device, struct comp_job *job, bool encode)
{
	struct comp_stage *stage;
	int ret;

	if (!comp_codec_by_id(job->codec) || !job->plain_len || job->plain_len > COMP_CHUNK_MAX ||
	    (!encode && job->coded_len > COMP_CHUNK_MAX))
		return -FI_EINVAL;
	ret = comp_device_enter(device);
	if (ret)
		return ret;
	stage = TAILQ_FIRST(&device->free);
	if (!stage) {
		ret = -FI_EAGAIN;
		goto leave;
	}
	TAILQ_REMOVE(&device->free, stage, link);
	stage->encode = encode;
	stage->kernel = comp_kernel_for(job->codec, encode);
	job->stage = stage;
	job->by_kernel = false;

	if (stage->kernel != COMP_KERNEL_COUNT && comp_kernels_ready(device)) {
		kernel_queue(device, job);
		goto leave;
	}
	/* A plug-in's launch cannot be taken back from a device that a waiting kernel fills. */
	ret = device->mappings ? -FI_ENOSYS : comp_plugged_start(device, job);
	if (ret == -FI_ENOSYS)
		ret = copy_start(device, job, job->coded);
	if (ret == -FI_EINPROGRESS)
		ret = 0;
	else
		stage_put(device, job);
leave:
	comp_device_leave(device);
	return ret;
}

int comp_device_encode(struct comp_device *device, struct comp_job *job)
{
	return job_start(device, job, true);
}

int comp_device_decode(struct comp_device *device, struct comp_job *job)
{
	return job_start(device, job, false);
}

int comp_device_poll(struct comp_device *device, struct comp_job *job)
{
	int ret = comp_device_enter(device);

	/* A context that cannot be entered runs nothing any more, and its stages went with it. */
	if (ret)
		return ret;
	ret = job_progress(device, job);
	if (ret != -FI_EINPROGRESS)
		stage_put(device, job);
	comp_device_leave(device);
	return ret;
}
