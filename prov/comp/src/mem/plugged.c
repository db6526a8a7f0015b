/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes a chunk through a plug-in's device function, which has the coded bytes in pinned memory. */
#include <rdma/fi_errno.h>
#include <string.h>

#include "codec/plugin.h"
#include "mem/context.h"

#define LABEL_SIZE sizeof(struct comp_plugin_label)

static bool queue_work(struct comp_stage *stage, const struct fi_comp_plugin *calls)
{
	const struct comp_device *device = stage->slot.device;
	const struct comp_job *job = stage->job;
	size_t len = job->encodes ? job->plain_len - 1 : job->coded_len;
	struct fi_comp_chunk chunk = { .size = sizeof(chunk),
				       .plain =
					       job->encodes ? (void *)device->snapshot : job->plain,
				       .plain_len = job->plain_len,
				       .coded = stage->slot.bytes + LABEL_SIZE,
				       .coded_len = len - LABEL_SIZE,
				       .stream = device->plugged,
				       .result = &comp_stage_words(stage)->result };
	struct fi_comp_description description;

	if (len <= LABEL_SIZE)
		return false;
	/* Work that leaves no result has failed. */
	*chunk.result = !job->encodes;
	if (!job->encodes)
		return !calls->device_decode(&chunk);
	comp_plugin_describe(&chunk, &job->shape, &description);
	return !calls->device_encode(&chunk);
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

static int start_in_context(struct comp_stage *stage, const struct fi_comp_plugin *calls)
{
	struct comp_device *device = stage->slot.device;
	const struct comp_job *job = stage->job;
	int ret;

	/* On a stream of its own, a plug-in that waits for room cannot hold up our copies. */
	if (!device->plugged && comp_stream_create(&device->plugged))
		return -FI_ENOSYS;
	if (job->encodes && !queue_snapshot(device, job))
		return -FI_ENOSYS;
	stage->declined = !queue_work(stage, calls);
	/* An encode has its copy to wait for, even so. */
	if (stage->declined && !job->encodes)
		return -FI_ENOSYS;
	ret = comp_stage_signal(stage, device->plugged);
	stage->state = COMP_STAGE_PLUGGED;
	return ret ? ret : -FI_EINPROGRESS;
}

int comp_plugged_start(struct comp_stage *stage)
{
	const struct comp_job *job = stage->job;
	const struct comp_plugin *plugin = comp_plugin_of(job->codec);
	struct comp_device *device = stage->slot.device;
	int ret;

	if (!plugin || !(job->encodes ? plugin->calls.device_encode : plugin->calls.device_decode))
		return -FI_ENOSYS;
	/* A plug-in's launch cannot be taken back from a device that a waiting kernel fills. */
	if (device->mappings)
		return -FI_ENOSYS;
	/* A plug-in is promised pointers that hold on both sides. */
	if (device->mapped_on_device != (uintptr_t)device->mapped)
		return -FI_ENOSYS;
	comp_stage_take_coded(stage);
	comp_slot_move_to_host(stage);
	ret = comp_device_enter(device);
	if (ret)
		return ret;
	ret = start_in_context(stage, &plugin->calls);
	comp_device_leave(device);
	return ret;
}

int comp_plugged_finish(struct comp_stage *stage)
{
	size_t result = comp_stage_words(stage)->result;
	struct comp_job *job = stage->job;

	if (stage->declined)
		return -FI_ENOSYS;
	job->by_kernel = true;
	if (!job->encodes)
		return result ? -FI_EINVAL : 0;
	if (!result || LABEL_SIZE + result >= job->plain_len)
		return -FI_ETOOSMALL;
	memcpy(stage->slot.bytes, &comp_plugin_of(job->codec)->label, LABEL_SIZE);
	job->coded_len = LABEL_SIZE + result;
	return 0;
}
