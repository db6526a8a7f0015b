/* SPDX-License-Identifier: BSD-2-Clause */
/* From an application's buffer to a chunk. */
#include "base/checksum.h"
#include "base/clock.h"
#include "pipeline/job.h"

/* Returns 0 if the codec gave up. */
static size_t run_codec(struct comp_coder *coder, const struct comp_plan *plan, const void *plain,
			void *coded, int64_t *time)
{
	struct comp_pipeline *pipeline = coder->pipeline;
	int64_t start = comp_now();
	size_t len;

	comp_codec_state_set_level(pipeline->state, (int)coder->settings->zstd_level);
	len = comp_codec_encode_hinted(plan->codec, pipeline->state, &plan->shape, plan->hint,
				       plain, plan->len, coded, plan->len - 1);
	*time = comp_now() - start;
	pipeline->codec_time += *time;
	comp_count_time(coder->counters, COMP_SENT, plan->codec->id, *time);
	return len;
}

size_t comp_encode_trial(struct comp_coder *coder, const struct comp_plan *plan, const void *plain,
			 int64_t *time)
{
	size_t len = run_codec(coder, plan, plain, coder->pipeline->scratch, time);

	return len ? len : plan->len;
}

static void keep_result(struct comp_chunk_job *job, const void *plain, size_t coded_len)
{
	job->chunk.len = coded_len ? coded_len : job->chunk.plain_len;
	if (coded_len)
		return;
	job->chunk.codec = comp_codec_by_id(COMP_CODEC_NONE);
	memcpy(job->staging->bytes, plain, job->chunk.plain_len);
}

/*
 * The sum is of what the receiver should end up with, which for a lossy chunk is not the source.
 * plain is NULL if the source is not at hand.
 */
static int add_checksum(struct comp_coder *coder, struct comp_chunk *chunk, const void *plain)
{
	struct comp_pipeline *pipeline = coder->pipeline;

	if (!coder->settings->checksum)
		return 0;
	if (!plain || chunk->codec->id == COMP_CODEC_LOSSY) {
		if (chunk->codec->decode(pipeline->state, chunk->bytes, chunk->len,
					 pipeline->scratch, chunk->plain_len))
			return -FI_EIO;
		plain = pipeline->scratch;
	}
	chunk->checked = true;
	chunk->sum = comp_checksum(plain, chunk->plain_len);
	return 0;
}

static void encode_here(struct comp_coder *coder, const void *plain, const struct comp_plan *plan,
			struct comp_chunk_job *job)
{
	bool raw = plan->codec->id == COMP_CODEC_NONE;

	keep_result(job, plain,
		    raw ? 0 : run_codec(coder, plan, plain, job->staging->bytes, &job->time));
}

/* The job's staging has the plain bytes. It gets other staging if they shrink. */
static int encode_gathered(struct comp_coder *coder, struct comp_device *device,
			   const struct comp_plan *plan, struct comp_chunk_job *job)
{
	struct comp_pipeline *pipeline = coder->pipeline;
	struct comp_staging *plain = job->staging;
	struct comp_staging *coded = comp_staging_get_near(&pipeline->staging, device, plan->len);
	size_t len;
	int ret;

	if (!coded)
		return -FI_ENOMEM;
	comp_codec_state_set_still(pipeline->state, true);
	len = run_codec(coder, plan, plain->bytes, coded->bytes, &job->time);
	comp_codec_state_set_still(pipeline->state, false);
	if (len) {
		job->staging = coded;
		job->chunk = (struct comp_chunk){ .codec = plan->codec,
						  .plain_len = plan->len,
						  .bytes = coded->bytes,
						  .len = len };
	}
	ret = add_checksum(coder, &job->chunk, plain->bytes);
	comp_staging_put(&pipeline->staging, len ? plain : coded);
	return ret;
}

static int gather(struct comp_coder *coder, const struct comp_buffer *source, size_t offset,
		  const struct comp_plan *plan, struct comp_chunk_job *job)
{
	int ret = comp_buffer_read(source, offset, job->staging->bytes, plan->len);

	if (ret)
		return ret;
	job->chunk.codec = comp_codec_by_id(COMP_CODEC_NONE);
	job->chunk.len = plan->len;
	if (plan->codec->id == COMP_CODEC_NONE)
		return add_checksum(coder, &job->chunk, job->staging->bytes);
	if (comp_buffer_at(source, offset).device)
		comp_count_device(coder->counters, COMP_SENT, false, plan->len);
	return encode_gathered(coder, comp_chunk_device(source, offset, plan->len), plan, job);
}

static int encode_on_device(struct comp_coder *coder, const struct comp_segment *source,
			    const struct comp_plan *plan, struct comp_chunk_job *job)
{
	int ret;

	job->on_device = (struct comp_job){ .codec = plan->codec->id,
					    .plain = source->base,
					    .plain_len = plan->len,
					    .slot = job->staging->slot,
					    .by_cpu = plan->by_cpu,
					    .shape = plan->shape,
					    .zstd_level = (int)coder->settings->zstd_level };
	ret = comp_device_encode(source->device, &job->on_device);
	if (ret)
		return ret;
	job->executor = COMP_ON_DEVICE;
	job->device = source->device;
	job->plain = source->base;
	return 0;
}

static void encode_on_worker(struct comp_coder *coder, void *plain, const struct comp_plan *plan,
			     struct comp_chunk_job *job)
{
	job->executor = COMP_ON_WORKER;
	job->plain = plain;
	job->task = (struct comp_task){ .codec = plan->codec,
					.encode = true,
					.plain = plain,
					.plain_len = plan->len,
					.coded = job->staging->bytes,
					.shape = plan->shape,
					.zstd_level = (int)coder->settings->zstd_level };
	comp_workers_submit(coder->workers, &job->task);
}

int comp_encode_submit(struct comp_coder *coder, const struct comp_buffer *source, size_t offset,
		       const struct comp_plan *plan, bool urgent, struct comp_chunk_job *job)
{
	struct comp_segment run = comp_buffer_at(source, offset);
	/* The source may change, and a checksum must be of the very bytes that the codec saw. */
	bool in_place = run.len >= plan->len && !coder->settings->checksum;
	struct comp_device *device = comp_chunk_device(source, offset, plan->len);
	struct comp_staging_pool *pool = &coder->pipeline->staging;

	*job = (struct comp_chunk_job){ .chunk = { .codec = plan->codec, .plain_len = plan->len } };
	if (device) {
		job->staging = comp_staging_get_slot(
			pool, device, plan->len,
			COMP_SLOT_TO_SEND | (in_place && plan->by_nic ? COMP_SLOT_ON_DEVICE : 0));
		if (job->staging && in_place)
			return encode_on_device(coder, &run, plan, job);
		if (!job->staging && !urgent)
			return -FI_EAGAIN;
	}
	if (!job->staging)
		job->staging = comp_staging_get(pool, plan->len);
	if (!job->staging)
		return -FI_ENOMEM;
	job->chunk.bytes = job->staging->bytes;
	if (!in_place || run.device)
		return gather(coder, source, offset, plan, job);
	if (comp_suits_workers(coder, plan->codec, plan->len))
		encode_on_worker(coder, run.base, plan, job);
	else
		encode_here(coder, run.base, plan, job);
	return 0;
}

int comp_encode_stored(struct comp_coder *coder, struct comp_chunk_job *job)
{
	struct comp_chunk *chunk = &job->chunk;

	job->staging = comp_staging_get(&coder->pipeline->staging, chunk->len);
	if (!job->staging)
		return -FI_ENOMEM;
	chunk->bytes = memcpy(job->staging->bytes, chunk->bytes, chunk->len);
	return add_checksum(coder, chunk, NULL);
}

static int poll_device(struct comp_coder *coder, struct comp_chunk_job *job)
{
	int ret = comp_device_poll(job->device, &job->on_device);

	if (ret == -FI_EINPROGRESS)
		return ret;
	comp_staging_set_slot(&coder->pipeline->staging, job->staging, job->on_device.slot);
	if (ret)
		return ret;
	job->by_kernel = job->on_device.by_kernel;
	job->time = job->on_device.time;
	job->batch_len = job->on_device.batch_len;
	job->chunk.bytes = job->staging->bytes;
	if (!comp_chunk_is_raw(&job->chunk))
		comp_count_device(coder->counters, COMP_SENT, job->by_kernel, job->chunk.plain_len);
	job->chunk.codec = comp_codec_by_id(job->on_device.codec);
	job->chunk.len = job->on_device.coded_len;
	return 0;
}

static int poll_worker(struct comp_coder *coder, struct comp_chunk_job *job)
{
	if (!comp_task_is_done(&job->task))
		return -FI_EINPROGRESS;
	job->time = job->task.time;
	comp_count_time(coder->counters, COMP_SENT, job->chunk.codec->id, job->time);
	keep_result(job, job->plain, job->task.coded_len);
	return 0;
}

int comp_encode_poll(struct comp_coder *coder, struct comp_chunk_job *job)
{
	int ret;

	if (!job->plain)
		return 0;
	ret = job->executor == COMP_ON_DEVICE ? poll_device(coder, job) : poll_worker(coder, job);
	if (ret != -FI_EINPROGRESS)
		job->plain = NULL;
	return ret;
}
