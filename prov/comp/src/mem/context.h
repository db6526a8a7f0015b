/* SPDX-License-Identifier: BSD-2-Clause */
/* What comp keeps for each CUDA context: staging slots, copy streams and lanes for kernels. */
#ifndef COMP_CONTEXT_H
#define COMP_CONTEXT_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "codec/cuda/launch.h"
#include "mem/device.h"
#include "mem/driver.h"

#define COMP_LANES 4
#define COMP_LANE_TASKS COMP_LAUNCH_MAX
/* Only a running task needs scratch. */
#define COMP_RUNNING_MAX ((size_t)COMP_LANES * COMP_LANE_TASKS)
#define COMP_BOUNCE_SIZE (COMP_CHUNK_MAX / 2)
#define COMP_GATE_BYTES COMP_GATE_SIZE(COMP_LANE_TASKS)
/* Enough for two peers at full speed both ways; more would only pin memory. */
#define COMP_STAGES_MAX 128
/* Work that takes longer is overdue. It is about what the CPU would need for a batch. */
#define COMP_PATIENCE COMP_MS

/*
 * With a kernel:  IDLE -> [HELD ->] QUEUED -> RUNNING -> CODED -> IDLE
 * A plug-in's:    IDLE -> PLUGGED -> IDLE
 * Without:        IDLE -> [FETCHING ->] COPYING -> IDLE
 *
 * QUEUED and RUNNING become RETURNED when the kernel cannot run. The job then goes on without, as
 * it does after a kernel that did not shrink the chunk. RUNNING becomes FAILED with the context.
 */
enum comp_stage_state {
	COMP_STAGE_FREE,
	COMP_STAGE_IDLE, /* somebody has its slot */
	COMP_STAGE_HELD,
	COMP_STAGE_QUEUED,
	COMP_STAGE_RUNNING,
	COMP_STAGE_CODED,
	COMP_STAGE_RETURNED,
	COMP_STAGE_PLUGGED,
	COMP_STAGE_FETCHING, /* coded bytes are on their way from the device to the CPU's codec */
	COMP_STAGE_COPYING,
	COMP_STAGE_FAILED,
};

/* A slot, and the job that uses it. */
struct comp_stage {
	struct comp_slot slot;
	unsigned int span; /* a long slot also has the memory of the stages that follow */
	enum comp_stage_state state;
	struct comp_job *job;
	const void *coded;	      /* where a decode's chunk is now */
	TAILQ_ENTRY(comp_stage) link; /* in the device's queue */
	enum comp_kernel_id kernel;
	struct comp_lane *lane;
	uint32_t result;
	int error;
	bool declined; /* by a plug-in's device function */
	int64_t due_at;
};

TAILQ_HEAD(comp_stage_list, comp_stage);

/*
 * IDLE -> LAUNCHED -> [REVOKING -> [ABANDONED ->]] IDLE
 *
 * A launch that is REVOKING may yet have slipped in. An ABANDONED one has given its jobs back.
 */
enum comp_lane_state {
	COMP_LANE_IDLE,
	COMP_LANE_LAUNCHED,
	COMP_LANE_REVOKING,
	COMP_LANE_ABANDONED,
};

/* A stream that runs one launch at a time. */
struct comp_lane {
	CUstream stream;
	CUdeviceptr gate;
	enum comp_lane_state state;
	bool gate_ready;
	uint32_t next_ticket;
	unsigned int seen_headway;
	int64_t launched_at, polled_at, due_at;
	unsigned int count, open;
	size_t len;
	struct comp_stage *stages[COMP_LANE_TASKS]; /* NULL once done */
};

/* The driver's own pinned memory, which ends with the context. */
struct comp_pinned {
	uint8_t bounce[COMP_BOUNCE_SIZE];
};

/* Our own pages, which the device maps. Polls and transports may use them after a reset. */
struct comp_mapped {
	struct comp_admission admissions[COMP_LANES];
	struct comp_task tasks[COMP_LANES][COMP_LANE_TASKS];
	struct comp_stage_words {
		uint32_t done;	 /* a stream sets it after the stage's copy or plug-in */
		uint32_t result; /* of a plug-in */
	} words[COMP_STAGES_MAX];
	uint32_t peer_copies_done;
	uint8_t zeros[COMP_GATE_BYTES];
	_Alignas(4096) char slots[][COMP_CHUNK_MAX];
};

/* In ns a byte of one chunk, for a kernel that gives each chunk a single warp. */
struct comp_decode_paces {
	double kernel, cpu;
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

	pthread_mutex_t lock; /* guards the streams and the bounce buffer */
	CUstreamCaptureMode callers_mode;
	CUstream direct, to_host, to_device;
	CUstream plugged;		      /* made when a plug-in first needs it */
	CUstream from_peers;		      /* made for the first copy by IPC */
	uint32_t peer_copies;		      /* that it has been given */
	SLIST_HEAD(, comp_view) unused_views; /* of peers' memory, to be closed */
	CUevent busy_mark; /* in the default stream, if that kept the kernels from loading */

	/* Until this says READY, what follows belongs to the thread that loads. */
	_Atomic enum comp_kernels_state kernels;
	CUfunction functions[COMP_KERNEL_COUNT];
	CUdeviceptr scratch;
	CUdeviceptr snapshot; /* of a plug-in's source, or 0; may exist without usable kernels */
	_Atomic CUdeviceptr slots_on_device; /* or 0 */
	bool may_have_slots_on_device;	     /* the limit covers them, and they have yet to fail */
	struct comp_lane lanes[COMP_LANES];

	pthread_mutex_t jobs_lock; /* guards the lanes and what follows; taken before lock */
	struct comp_codec_state *codec_state;
	struct comp_mapped *mapped;
	CUdeviceptr mapped_on_device;
	bool wants_slots_on_device;
	struct comp_stage_list queue;
	unsigned int headway; /* counts the signs that our kernels get room */
	int64_t rest, rest_until, copies_due_at;
	struct comp_decode_paces paces[COMP_KERNEL_COUNT];
	struct comp_stage *spare; /* what the CPU's codec writes to */
	atomic_uint free_count;
	unsigned int stage_count;
	struct comp_stage stages[];
};

/* Of the calling thread's context, or -FI_ENODEV if it has none. */
int comp_device_current(struct comp_device **device);
bool comp_device_is_alive(const struct comp_device *device);
/* Returns once no load of the kernels is under way or to come. It waits for running kernels. */
int comp_kernels_settle(struct comp_device *device);

/* Returns an error if the context has failed or ended, and its work will never be done. */
int comp_stream_check(struct comp_device *device, CUstream stream);

/* Takes the lock and makes the context current. Fails once the context has been destroyed. */
int comp_device_enter(struct comp_device *device);
void comp_device_leave(struct comp_device *device);

/* The calls below are made between those two. */
int comp_stream_create(CUstream *stream);

/* Whether the kernels are loaded. Starts loading them if the moment is good. */
bool comp_kernels_ready(struct comp_device *device);

/* Without memory for them, there are no slots. */
void comp_slots_open(struct comp_device *device);
void comp_slots_allocate_on_device(struct comp_device *device);
/* Has the stream set the stage's done word after the work that it has now. */
int comp_stage_signal(struct comp_stage *stage, CUstream stream);

/* The calls below are made under jobs_lock, outside the context. */

/* Gives the job the spare stage in place of its own, which becomes the spare. */
struct comp_stage *comp_stage_exchange(struct comp_stage *stage);
void comp_slot_move_to_host(struct comp_stage *stage);
/* Copies a decode's chunk into the slot, unless it is there. */
void comp_stage_take_coded(struct comp_stage *stage);

/* Launches queued jobs, and moves this stage on from QUEUED or RUNNING if it can. */
void comp_lanes_progress(struct comp_stage *stage);
/* Whether the application's kernels have lately left ours no room. */
bool comp_lanes_are_resting(struct comp_device *device);

/* Returns -FI_EINPROGRESS, or -FI_ENOSYS if no device function of a plug-in takes the job. */
int comp_plugged_start(struct comp_stage *stage);
/* As comp_device_poll(), or -FI_ETOOSMALL if the chunk did not shrink, or -FI_ENOSYS as above. */
int comp_plugged_finish(struct comp_stage *stage);

bool comp_slots_are_wanted_on_device(void);
/* How many stages a context gets for this much memory. */
unsigned int comp_stages_allowed(size_t limit, bool on_device);

static inline size_t comp_stage_index(const struct comp_stage *stage)
{
	return stage - stage->slot.device->stages;
}

static inline struct comp_stage_words *comp_stage_words(const struct comp_stage *stage)
{
	return &stage->slot.device->mapped->words[comp_stage_index(stage)];
}

static inline CUdeviceptr comp_mapped_address(const struct comp_device *device, const void *host)
{
	return device->mapped_on_device + ((const char *)host - (const char *)device->mapped);
}

#endif /* COMP_CONTEXT_H */
