/* SPDX-License-Identifier: BSD-2-Clause */
/* From a chunk to its place in an application's buffer. */
#include "base/checksum.h"
#include "base/clock.h"
#include "pipeline/job.h"

static int verify(const struct comp_chunk *chunk, const void *plain)
{
	return !chunk->checked || chunk->sum == comp_checksum(plain, chunk->plain_len) ? 0
										       : -FI_ECRC;
}

static int decode_here(struct comp_coder *coder, const struct comp_chunk *chunk, void *plain)
{
	int64_t start = comp_now(), time;
	int ret = chunk->codec->decode(coder->pipeline->state, chunk->bytes, chunk->len, plain,
				       chunk->plain_len);

	time = comp_now() - start;
	coder->pipeline->codec_time += time;
	comp_count_time(coder->counters, COMP_RECEIVED, chunk->codec->id, time);
	if (ret)
		return chunk->checked && ret == -FI_EINVAL ? -FI_ECRC : ret;
	return verify(chunk, plain);
}

static bool suits_device(const struct comp_segment *target, const struct comp_chunk *chunk,
			 size_t left)
{
	return target->device && chunk->plain_len <= MIN(target->len, left) &&
	       chunk->plain_len > COMP_EAGER_MAX && !chunk->checked;
}

/* A host cannot tell that it sends to a device, and codes what is too short for a launch. */
static bool wants_kernel(const struct comp_coder *coder, struct comp_device *device,
			 const struct comp_chunk *chunk, size_t offset, size_t left)
{
	if (coder->settings->gpu_decode)
		left = SIZE_MAX;
	else if (!coder->settings->codec && offset + left < COMP_HAND_OVER_MIN)
		return false;
	return comp_device_decodes_sooner(device, chunk->codec->id, chunk->plain_len, left);
}

/* What the CPU is to decode had better not go to the device first. */
static bool stays_on_device(const struct comp_coder *coder, struct comp_device *device,
			    const struct comp_chunk *chunk, size_t offset, size_t left)
{
	return chunk->codec &&
	       (comp_chunk_is_raw(chunk) ||
		(wants_kernel(coder, device, chunk, offset, left) && comp_device_launches(device)));
}

struct comp_staging *comp_decode_staging(struct comp_coder *coder, const struct comp_buffer *target,
					 size_t offset, const struct comp_chunk *chunk, size_t left,
					 bool by_nic)
{
	struct comp_staging_pool *pool = &coder->pipeline->staging;
	struct comp_segment run = comp_buffer_at(target, offset);
	struct comp_device *device = comp_chunk_device(target, offset, MIN(chunk->plain_len, left));
	struct comp_staging *staging = NULL;

	if (device) {
		by_nic = by_nic && suits_device(&run, chunk, left) &&
			 stays_on_device(coder, device, chunk, offset, left);
		staging = comp_staging_get_slot(pool, device, chunk->plain_len,
						by_nic ? COMP_SLOT_ON_DEVICE : 0);
	}
	return staging ? staging : comp_staging_get(pool, chunk->len);
}

/* Returns -FI_EAGAIN if the device has no room. */
static int decode_on_device(struct comp_coder *coder, const struct comp_segment *target,
			    size_t offset, struct comp_chunk_job *job)
{
	struct comp_staging_pool *pool = &coder->pipeline->staging;
	const struct comp_chunk *chunk = &job->chunk;
	struct comp_staging *staging = job->staging;
	int ret;

	if (!staging || !staging->slot || staging->slot->device != target->device)
		staging = comp_staging_get_slot(pool, target->device, chunk->plain_len, 0);
	if (!staging)
		return -FI_EAGAIN;
	job->executor = COMP_ON_DEVICE;
	job->device = target->device;
	job->on_device = (struct comp_job){
		.codec = chunk->codec->id,
		.plain = target->base,
		.plain_len = chunk->plain_len,
		.slot = staging->slot,
		.coded = (void *)chunk->bytes,
		.coded_len = chunk->len,
		.by_cpu = !wants_kernel(coder, job->device, chunk, offset, job->left),
		.held = job->left > chunk->plain_len && comp_slots_abound(job->device),
	};
	ret = comp_device_decode(job->device, &job->on_device);
	if (staging != job->staging)
		comp_staging_put(pool, job->staging);
	job->staging = staging;
	comp_staging_set_slot(pool, staging, job->on_device.slot);
	return ret ? ret : -FI_EINPROGRESS;
}

static int poll_device(struct comp_coder *coder, struct comp_chunk_job *job)
{
	int ret = comp_device_poll(job->device, &job->on_device);

	if (ret == -FI_EINPROGRESS)
		return ret;
	comp_staging_set_slot(&coder->pipeline->staging, job->staging, job->on_device.slot);
	if (!comp_chunk_is_raw(&job->chunk))
		comp_count_device(coder->counters, COMP_RECEIVED, job->on_device.by_kernel,
				  job->chunk.plain_len);
	return ret;
}

/* A bounce buffer cannot wait for a worker. */
static bool keep_bytes(struct comp_coder *coder, struct comp_chunk_job *job)
{
	if (job->staging)
		return true;
	job->staging = comp_staging_get(&coder->pipeline->staging, job->chunk.len);
	if (job->staging)
		job->chunk.bytes = memcpy(job->staging->bytes, job->chunk.bytes, job->chunk.len);
	return job->staging;
}

static int decode_to_host(struct comp_coder *coder, void *plain, bool lazy,
			  struct comp_chunk_job *job)
{
	const struct comp_chunk *chunk = &job->chunk;

	job->plain = plain;
	job->executor = COMP_ON_CALLER;
	if (chunk->checked || !comp_suits_workers(coder, chunk->codec, chunk->plain_len) ||
	    comp_workers_are_busy(coder->workers, false) || !keep_bytes(coder, job))
		return lazy && job->staging ? -FI_EINPROGRESS : decode_here(coder, chunk, plain);
	job->executor = COMP_ON_WORKER;
	job->task = (struct comp_task){ .codec = chunk->codec,
					.plain = plain,
					.plain_len = chunk->plain_len,
					.coded = (void *)chunk->bytes,
					.coded_len = chunk->len };
	comp_workers_submit(coder->workers, &job->task);
	return -FI_EINPROGRESS;
}

/* For a chunk that cannot be decoded in place. */
static int decode_and_scatter(struct comp_coder *coder, const struct comp_chunk *chunk,
			      const struct comp_buffer *target, size_t offset, size_t len)
{
	struct comp_staging_pool *pool = &coder->pipeline->staging;
	struct comp_device *device = comp_chunk_device(target, offset, len);
	struct comp_staging *slot =
		device ? comp_staging_get_slot(pool, device, chunk->plain_len, 0) : NULL;
	char *plain = slot ? slot->bytes : coder->pipeline->scratch;
	int ret = decode_here(coder, chunk, plain);

	if (!ret)
		ret = comp_buffer_write(target, offset, plain, len);
	comp_staging_put(pool, slot);
	return ret;
}

int comp_decode_submit(struct comp_coder *coder, const struct comp_buffer *target, size_t offset,
		       size_t len, bool lazy, struct comp_chunk_job *job)
{
	const struct comp_chunk *chunk = &job->chunk;
	struct comp_segment run = comp_buffer_at(target, offset);
	bool fits = len == chunk->plain_len && run.len >= len;
	int ret;

	if (suits_device(&run, chunk, len)) {
		ret = decode_on_device(coder, &run, offset, job);
		/* The connection cannot wait for the device's staging, so the CPU steps in. */
		if (ret != -FI_EAGAIN)
			return ret;
	}
	if (comp_chunk_is_raw(chunk)) {
		ret = verify(chunk, chunk->bytes);
		return ret ? ret : comp_buffer_write(target, offset, chunk->bytes, len);
	}
	if (fits && !run.device)
		return decode_to_host(coder, run.base, lazy, job);
	if (run.device)
		comp_count_device(coder->counters, COMP_RECEIVED, false, chunk->plain_len);
	return decode_and_scatter(coder, chunk, target, offset, len);
}

int comp_decode_poll(struct comp_coder *coder, struct comp_chunk_job *job)
{
	switch (job->executor) {
	case COMP_ON_DEVICE:
		return poll_device(coder, job);
	case COMP_ON_WORKER:
		if (!comp_task_is_done(&job->task))
			return -FI_EINPROGRESS;
		comp_count_time(coder->counters, COMP_RECEIVED, job->chunk.codec->id,
				job->task.time);
		return job->task.error;
	default:
		return decode_here(coder, &job->chunk, job->plain);
	}
}
