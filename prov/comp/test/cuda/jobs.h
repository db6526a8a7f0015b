/* SPDX-License-Identifier: BSD-2-Clause */
/* Drives the device layer directly, with the CPU's codecs as the judge. */
#ifndef JOBS_H
#define JOBS_H

#include "gpu.h"
#include "mem/device.h"

/* A case that runs in one process. */
#define SOLO(function) CASE(function, .ranks = 1, .seconds = GPU_SECONDS)
#define SOLO_ARG(function, value) \
	{ \
		.name = #function "/" #value, .run = (function), .arg = (value), .ranks = 1, \
		.seconds = GPU_SECONDS \
	}

struct comp_device *device_of(const struct buffer *buffer);
/*
 * These give a job a slot, and take it back. So an encode's chunk ends up in work->coded, and a
 * decode's is copied from there. Starting gives -FI_EAGAIN if there is no slot.
 */
int job_start(struct comp_device *device, struct comp_job *work, bool encode);
int job_poll(struct comp_device *device, struct comp_job *work);
int job_wait(struct comp_device *device, struct comp_job *work);

/* A job that would encode the buffer. */
struct comp_job encode_job(enum comp_codec_id codec, const struct buffer *src);
/* A job that would decode into the buffer what the CPU makes of data; raw if that is no shorter. */
struct comp_job decode_job(enum comp_codec_id codec, const struct buffer *dst, const void *data);
int host_decode(const struct comp_job *work, void *plain);
/* Checks that the CPU decodes a finished encode to data. */
void check_encoded(const struct comp_job *work, const void *data);

/* Starts a job and waits for its outcome. */
int job_run(struct comp_job *work, bool encode);
/* Repeats that until a kernel has done it, since a slow start hands the job to the CPU. */
int job_run_kernel(struct comp_job *work, bool encode);

#endif /* JOBS_H */
