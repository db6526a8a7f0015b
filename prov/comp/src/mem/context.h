/* SPDX-License-Identifier: BSD-2-Clause */
/* What comp keeps for each CUDA context: staging slots, copy streams and lanes for kernels. */
#ifndef COMP_CONTEXT_H
#define COMP_CONTEXT_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/queue.h>

#include "codec/cuda/launch.h"
#include "mem/device.h"
#include "mem/driver.h"

#define COMP_LANES 4
#define COMP_LANE_TASKS 16
/* Only a running task needs scratch. */
#define COMP_RUNNING_MAX ((size_t)COMP_LANES * COMP_LANE_TASKS)
#define COMP_BOUNCE_SIZE (COMP_CHUNK_MAX / 2)
#define COMP_GATE_BYTES COMP_GATE_SIZE(COMP_LANE_TASKS)

/*
 * With a kernel:  QUEUED -> RUNNING -> CODED
 * A plug-in's:    PLUGGED, which becomes COPYING when the chunk did not shrink or was declined
 * Without:        COPYING
 * QUEUED and RUNNING become RETURNED, then COPYING, when the kernel cannot run; so does CODED when
 * the chunk did not shrink. RUNNING becomes FAILED when the context does.
 */
enum comp_stage_state {
	COMP_STAGE_QUEUED,
	COMP_STAGE_RUNNING,
	COMP_STAGE_CODED,
	COMP_STAGE_RETURNED,
	COMP_STAGE_PLUGGED,
	COMP_STAGE_COPYING,
	COMP_STAGE_FAILED,
};

/* The staging of one job. */
struct comp_stage {
	TAILQ_ENTRY(comp_stage) link; /* in the device's free list or queue */
	enum comp_stage_state state;
	bool encode;
	bool declined; /* by a plug-in's device function */
	enum comp_kernel_id kernel;
	struct comp_task task;
	struct comp_lane *lane;
	uint8_t *pinned; /* COMP_CHUNK_MAX bytes */
	CUevent copied;
};

TAILQ_HEAD(comp_stage_list, comp_stage);

/* A stream that runs one launch at a time. */
struct comp_lane {
	CUstream stream;
	CUdeviceptr gate;
	bool busy;   /* the stream has not drained */
	bool closed; /* the gate turns blocks away */
	bool gate_ready;
	uint32_t next_ticket;
	uint64_t seen_tickets; /* the sum over all gates, at the last look */
	uint64_t next_look_ns;
	unsigned int count;
	struct comp_stage *stages[COMP_LANE_TASKS];
};

/* Pinned memory, which kernels reach at the same address. */
struct comp_pinned {
	struct comp_task tasks[COMP_LANES][COMP_LANE_TASKS];
	_Alignas(4096) uint8_t bounce[COMP_BOUNCE_SIZE];
	uint8_t slots[][COMP_CHUNK_MAX];
};

enum comp_kernels_state {
	COMP_KERNELS_UNLOADED,
	COMP_KERNELS_LOADING,
	COMP_KERNELS_READY,
	COMP_KERNELS_UNUSABLE,
};

/* Never freed: a context may end at any time, and the driver may be gone before our destructors. */
struct comp_device {
	struct comp_device *next;
	CUcontext context;
	struct comp_pinned *pinned;
	unsigned long long pinned_id;
	atomic_bool retained;
	atomic_uint mappings; /* through which the application's kernels may be waiting for us */

	pthread_mutex_t lock; /* guards the rest */
	CUstreamCaptureMode callers_mode;
	CUstream direct, to_host, to_device;
	CUstream plugged; /* made when a plug-in first needs it */
	struct comp_codec_state *codec_state;
	struct comp_stage_list free, queue;

	/* Until this says READY, what follows belongs to the thread that loads. */
	_Atomic enum comp_kernels_state kernels;
	CUfunction functions[COMP_KERNEL_COUNT];
	CUdeviceptr scratch;
	CUdeviceptr snapshot; /* of a plug-in's source, or 0; may exist without usable kernels */
	struct comp_lane lanes[COMP_LANES];

	uint8_t spare[COMP_CHUNK_MAX];
	unsigned int stage_count;
	struct comp_stage stages[];
};

/* Of the calling thread's context, or -FI_ENODEV if it has none. */
int comp_device_current(struct comp_device **device);
bool comp_device_is_alive(const struct comp_device *device);
/* Returns once no load of the kernels is under way or to come. It waits for running kernels. */
int comp_kernels_settle(struct comp_device *device);

/* Takes the lock and makes the context current. Fails once the context has been destroyed. */
int comp_device_enter(struct comp_device *device);
void comp_device_leave(struct comp_device *device);

/* The calls below are made between those two. */
int comp_stream_create(CUstream *stream);
int comp_bounce_read(struct comp_device *device, void *host, CUdeviceptr src, size_t len);
int comp_bounce_write(struct comp_device *device, CUdeviceptr dst, const void *host, size_t len);

/* Whether the kernels are loaded. Starts loading them if the moment is good. */
bool comp_kernels_ready(struct comp_device *device);

/* Launches queued jobs, and moves this stage on from QUEUED or RUNNING if it can. */
void comp_lanes_progress(struct comp_device *device, struct comp_stage *stage);

/* Returns -FI_EINPROGRESS, or -FI_ENOSYS if no device function of a plug-in takes the job. */
int comp_plugged_start(struct comp_device *device, struct comp_job *job);
/* As comp_device_poll(), or -FI_ETOOSMALL if the chunk did not shrink, or -FI_ENOSYS as above. */
int comp_plugged_finish(struct comp_job *job);

#endif /* COMP_CONTEXT_H */
