/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes a chunk through a plug-in's device function, which has the coded bytes in pinned memory. */
#include <rdma/fi_errno.h>
#include <string.h>

#include "codec/plugin.h"
#include "mem/context.h"

#define LABEL_SIZE sizeof(struct comp_plugin_label)

/* The label stays with the CPU, which leaves the end of the slot free. */
static uint32_t *result_of(const struct comp_stage *stage)
{
	return (uint32_t *)(stage->pinned + COMP_CHUNK_MAX) - 1;
}

static bool queue_work(struct comp_device *device, const struct comp_job *job,
		       const struct fi_comp_plugin *calls)
{
	const struct comp_stage *stage = job->stage;
	size_t len = stage->encode ? job->plain_len - 1 : job->coded_len;
	struct fi_comp_chunk chunk = { .size = sizeof(chunk),
				       .plain = stage->encode ? (void *)device->snapshot
							      : job->plain,
				       .plain_len = job->plain_len,
				       .coded = stage->pinned,
				       .coded_len = len - LABEL_SIZE,
				       .stream = device->plugged,
				       .result = result_of(stage) };
	struct fi_comp_description description;

	if (len <= LABEL_SIZE)
		return false;
	/* Work that leaves no result has failed. */
	*chunk.result = !stage->encode;
	if (stage->encode) {
		comp_plugin_describe(&chunk, &job->shape, &description);
		return !calls->device_encode(&chunk);
	}
	memcpy(chunk.coded, (char *)job->coded + LABEL_SIZE, chunk.coded_len);
	return !calls->device_decode(&chunk);
}

/* The source may change under a plug-in's kernel. Jobs run in turn, so one buffer serves all. */
static bool queue_snapshot(struct comp_device *device, const struct comp_job *job)
{
	if (!comp_kernels_ready(device) && device->kernels != COMP_KERNELS_UNUSABLE)
		return false;
	return device->snapshot &&
	       !COMP_CUDA(cuMemcpyDtoDAsync, device->snapshot, (CUdeviceptr)job->plain,
			  job->plain_len, device->plugged);
}

int comp_plugged_start(struct comp_device *device, struct comp_job *job)
{
	const struct comp_plugin *plugin = comp_plugin_of(job->codec);
	struct comp_stage *stage = job->stage;
	int ret;

	if (!plugin || !(stage->encode ? plugin->calls.device_encode : plugin->calls.device_decode))
		return -FI_ENOSYS;
	/* On a stream of its own, a plug-in that waits for room cannot hold up our copies. */
	if (!device->plugged && comp_stream_create(&device->plugged))
		return -FI_ENOSYS;
	if (stage->encode && !queue_snapshot(device, job))
		return -FI_ENOSYS;
	stage->declined = !queue_work(device, job, &plugin->calls);
	/* An encode has its copy to wait for, even so. */
	if (stage->declined && !stage->encode)
		return -FI_ENOSYS;
	ret = COMP_CUDA(cuEventRecord, stage->copied, device->plugged);
	if (ret) {
		/* The work must not outlive the job. */
		comp_cuda.cuStreamSynchronize(device->plugged);
		return ret;
	}
	stage->state = COMP_STAGE_PLUGGED;
	return -FI_EINPROGRESS;
}

int comp_plugged_finish(struct comp_job *job)
{
	const struct comp_stage *stage = job->stage;
	CUresult status = comp_cuda.cuEventQuery(stage->copied);
	size_t result;

	if (status == CUDA_ERROR_NOT_READY)
		return -FI_EINPROGRESS;
	if (status != CUDA_SUCCESS)
		return comp_cuda_check(status, "cuEventQuery");
	if (stage->declined)
		return -FI_ENOSYS;
	result = *result_of(stage);
	job->by_kernel = true;
	if (!stage->encode)
		return result ? -FI_EINVAL : 0;
	if (!result || LABEL_SIZE + result >= job->plain_len)
		return -FI_ETOOSMALL;
	memcpy(job->coded, &comp_plugin_of(job->codec)->label, LABEL_SIZE);
	memcpy((char *)job->coded + LABEL_SIZE, stage->pinned, result);
	job->coded_len = LABEL_SIZE + result;
	return 0;
}
