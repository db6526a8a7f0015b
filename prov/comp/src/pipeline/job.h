/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Turning bytes into a chunk or back, on the calling thread, a worker or a device. A job is
 * submitted and then polled until it ends. Errors are negative FI_E* codes.
 */
#ifndef COMP_JOB_H
#define COMP_JOB_H

#include "mem/buffer.h"
#include "pipeline/chunk.h"
#include "pipeline/staging.h"
#include "pipeline/workers.h"
#include "settings/settings.h"
#include "stats/counters.h"

/* Less than this is coded sooner than it is handed over to a thread or a kernel. */
#define COMP_HAND_OVER_MIN COMP_KB(32)

/* What the endpoints of a domain share. */
struct comp_pipeline {
	struct comp_staging_pool staging;
	struct comp_codec_state *state;
	char *scratch;	    /* one plain chunk */
	int64_t codec_time; /* that the calling threads have spent so far */
};

/* One endpoint's use of the pipeline. */
struct comp_coder {
	struct comp_pipeline *pipeline;
	const struct comp_settings *settings;
	struct comp_counters *counters;
	struct comp_workers *workers; /* NULL if there are none */
};

enum comp_executor {
	COMP_ON_CALLER,
	COMP_ON_WORKER,
	COMP_ON_DEVICE
};

struct comp_chunk_job {
	struct comp_chunk chunk;      /* out of an encode, in to a decode */
	struct comp_staging *staging; /* that holds the chunk, if any; the caller frees it */
	enum comp_executor executor;
	bool by_kernel;
	/* That the codec took on the host, or as struct comp_job has them. */
	int64_t time;
	size_t batch_len;
	size_t left; /* in to a decode: the plain bytes of its transfer, from this chunk on */

	void *plain; /* NULL once the job has ended */
	struct comp_device *device;
	union {
		struct comp_task task;
		struct comp_job on_device;
	};
};

int comp_pipeline_init(struct comp_pipeline *pipeline, struct comp_transport *network,
		       size_t staging_limit);
void comp_pipeline_destroy(struct comp_pipeline *pipeline);

/*
 * Makes plan->len bytes at offset into a chunk in staging. A chunk that does not shrink is raw.
 * Returns -FI_EAGAIN while the device has no room, unless the job is urgent: the CPU then steps in.
 */
int comp_encode_submit(struct comp_coder *coder, const struct comp_buffer *source, size_t offset,
		       const struct comp_plan *plan, bool urgent, struct comp_chunk_job *job);
/* Stages job->chunk, which was made earlier. The job has then ended. */
int comp_encode_stored(struct comp_coder *coder, struct comp_chunk_job *job);
/* Returns -FI_EINPROGRESS, or the outcome. */
int comp_encode_poll(struct comp_coder *coder, struct comp_chunk_job *job);
/* Codes host memory only to see the result. Returns the length that it would travel with. */
size_t comp_encode_trial(struct comp_coder *coder, const struct comp_plan *plan, const void *plain,
			 int64_t *time);

/*
 * Where to fetch a chunk that is to be decoded to offset. Its codec is NULL if only its bytes tell.
 * by_nic says that all of them may go to device memory. NULL when out of memory.
 */
struct comp_staging *comp_decode_staging(struct comp_coder *coder, const struct comp_buffer *target,
					 size_t offset, const struct comp_chunk *chunk, size_t left,
					 bool by_nic);
/*
 * Puts the first len plain bytes of job->chunk at offset. Returns -FI_EINPROGRESS if the job is to
 * be polled; the chunk's bytes are then in job->staging, or no longer needed. A lazy job that has
 * staging leaves even the calling thread's work to the poll.
 */
int comp_decode_submit(struct comp_coder *coder, const struct comp_buffer *target, size_t offset,
		       size_t len, bool lazy, struct comp_chunk_job *job);
int comp_decode_poll(struct comp_coder *coder, struct comp_chunk_job *job);

/* A kernel's chunk waits for those that are to follow, so that they share a launch. */
static inline bool comp_decode_is_held(const struct comp_chunk_job *job)
{
	return job->executor == COMP_ON_DEVICE && job->on_device.held;
}

static inline void comp_decode_release(struct comp_chunk_job *job)
{
	comp_device_release(job->device, &job->on_device);
}

/* The device whose slots a chunk is to pass through, or NULL. A short buffer has none. */
static inline struct comp_device *comp_chunk_device(const struct comp_buffer *buffer, size_t offset,
						    size_t len)
{
	return buffer->len > COMP_EAGER_MAX ? comp_buffer_device(buffer, offset, len) : NULL;
}

static inline bool comp_suits_workers(const struct comp_coder *coder,
				      const struct comp_codec *codec, size_t len)
{
	return coder->workers && codec->id != COMP_CODEC_NONE && len >= COMP_HAND_OVER_MIN;
}

#endif /* COMP_JOB_H */
