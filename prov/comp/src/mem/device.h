/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Device memory: recognising it, copying it, and coding chunks that live in it. Any thread may
 * call, and its current CUDA context is left as found. Errors are negative FI_E* codes.
 */
#ifndef COMP_DEVICE_H
#define COMP_DEVICE_H

#include <stdbool.h>
#include <stddef.h>

#include "codec/shape.h"

struct comp_device;

/* One chunk on its way out of, or into, device memory. */
struct comp_job {
	/* In: the codec to try or to undo. Out of an encode: NONE if the chunk went raw. */
	enum comp_codec_id codec;
	bool by_kernel; /* out: a kernel did the coding, not the CPU */
	void *plain;	/* device memory */
	size_t plain_len;
	void *coded;	  /* host memory; an encode needs room for plain_len bytes */
	size_t coded_len; /* out of an encode, in to a decode */
	void *stage;	  /* the device's own */
	/* In to an encode, if the buffer is described. */
	struct comp_shape shape;
	int zstd_level; /* in to an encode; 0 for the configured one */
};

/* Whether a driver and a device are present. Creates no context. */
bool comp_device_available(void);

/* Sets the most staging memory that each device may take. Call before any other use. */
void comp_device_configure(size_t staging_bytes, int zstd_level);

/*
 * Sets up the calling thread's current context, if it has one, while no kernel of the application
 * is likely to be in the way. Without this, the first buffer from that context sets it up.
 */
void comp_device_prepare(void);

/* Finds the device that holds ptr: NULL for memory that the CPU should handle. */
int comp_device_of(const void *ptr, struct comp_device **device);

/* These return once the bytes have arrived. They run no kernel. */
int comp_device_read(struct comp_device *device, void *host, const void *src, size_t len);
int comp_device_write(struct comp_device *device, void *dst, const void *host, size_t len);

/*
 * Start a job, or return -FI_EAGAIN while staging is full. A decode has copied job->coded by the
 * time it returns. Jobs are independent and may finish in any order. An encode's source may change
 * meanwhile: the chunk is still valid, and right wherever the source did not change.
 */
int comp_device_encode(struct comp_device *device, struct comp_job *job);
int comp_device_decode(struct comp_device *device, struct comp_job *job);

/*
 * Returns -FI_EINPROGRESS, or the job's outcome once the device has let go of it for good. A job
 * that is polled always ends, even while the application's kernels fill the device. A damaged
 * chunk gives -FI_EINVAL.
 */
int comp_device_poll(struct comp_device *device, struct comp_job *job);

#endif /* COMP_DEVICE_H */
