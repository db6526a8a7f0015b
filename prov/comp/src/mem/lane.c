/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Launches queued jobs in batches, and takes them back from a launch that gets no room to run.
 *
 * CUDA cannot cancel a launch. Instead a launch asks for admission, in mapped memory, before it
 * touches anything else. Once that is revoked it is harmless, whenever it runs. So neither its
 * results nor taking it back need a call that could wait for the device.
 */
#include <rdma/fi_errno.h>
#include <sys/param.h>

#include "base/log.h"
#include "mem/context.h"

/* Priorities do not preempt, so a device that had no room once is likely to have none again. */
#define REST_MIN (4 * COMP_PATIENCE)
#define REST_MAX (256 * COMP_PATIENCE)

static struct comp_task *tasks_of(struct comp_device *device, const struct comp_lane *lane)
{
	return device->mapped->tasks[lane - device->lanes];
}

static struct comp_admission *admission_of(struct comp_device *device, const struct comp_lane *lane)
{
	return &device->mapped->admissions[lane - device->lanes];
}

static enum comp_admission_state admission_state(struct comp_device *device,
						 const struct comp_lane *lane)
{
	return __atomic_load_n(&admission_of(device, lane)->state, __ATOMIC_SEQ_CST);
}

int comp_stream_check(struct comp_device *device, CUstream stream)
{
	CUresult result;
	int ret = comp_device_enter(device);

	if (ret)
		return ret;
	result = comp_cuda.cuStreamQuery(stream);
	comp_device_leave(device);
	return result == CUDA_ERROR_NOT_READY ? 0 : comp_cuda_check(result, "cuStreamQuery");
}

/* Without an error, the jobs go on without a kernel. */
static void give_back(struct comp_lane *lane, int error)
{
	for (unsigned int i = 0; i < lane->count; i++) {
		if (!lane->stages[i])
			continue;
		lane->stages[i]->state = error ? COMP_STAGE_FAILED : COMP_STAGE_RETURNED;
		lane->stages[i]->error = error;
	}
	lane->count = lane->open = 0;
	lane->gate_ready = false;
}

/* A result that waited long for its poll says nothing of the kernel's time. */
static void collect(struct comp_device *device, struct comp_lane *lane, int64_t now)
{
	const struct comp_task *tasks = tasks_of(device, lane);
	int64_t time = now - lane->launched_at;

	for (unsigned int i = 0; i < lane->count; i++) {
		struct comp_stage *stage = lane->stages[i];

		if (!stage || !__atomic_load_n(&tasks[i].done, __ATOMIC_ACQUIRE))
			continue;
		stage->state = COMP_STAGE_CODED;
		stage->result = tasks[i].result;
		stage->job->time = 4 * (now - lane->polled_at) < time ? time : 0;
		stage->job->batch_len = lane->len;
		lane->stages[i] = NULL;
		lane->open--;
		device->headway++;
	}
	lane->polled_at = now;
	if (lane->open)
		return;
	if (lane->state == COMP_LANE_LAUNCHED)
		device->rest /= 2;
	lane->state = COMP_LANE_IDLE;
	lane->count = 0;
}

/* Whether any launch of ours has run since this lane last asked. Its room then comes free. */
static bool kernels_get_room(struct comp_device *device, struct comp_lane *asking)
{
	unsigned int before = asking->seen_headway;

	for (struct comp_lane *lane = device->lanes; lane < device->lanes + COMP_LANES; lane++) {
		if (!lane->open || admission_state(device, lane) != COMP_LAUNCH_ENTERED)
			continue;
		if (lane == asking)
			return true;
		device->headway++;
		collect(device, lane, comp_now());
	}
	asking->seen_headway = device->headway;
	return device->headway != before;
}

static void revoke_launch(struct comp_device *device, struct comp_lane *lane, int64_t now)
{
	__atomic_store_n(&admission_of(device, lane)->revoked, 1, __ATOMIC_SEQ_CST);
	lane->state = COMP_LANE_REVOKING;
	if (now < device->rest_until)
		return;
	COMP_INFO("the device is full; the CPU codes until there is room");
	device->rest = MIN(MAX(2 * device->rest, REST_MIN), REST_MAX);
	device->rest_until = now + device->rest;
}

static void look_at_overdue(struct comp_device *device, struct comp_lane *lane, int64_t now)
{
	int ret = comp_stream_check(device, lane->stream);

	lane->due_at = comp_now() + COMP_PATIENCE;
	if (ret) {
		give_back(lane, ret);
		lane->state = COMP_LANE_IDLE;
	} else if (lane->state == COMP_LANE_LAUNCHED && !kernels_get_room(device, lane)) {
		revoke_launch(device, lane, now);
	}
}

static void follow_revoked(struct comp_device *device, struct comp_lane *lane)
{
	enum comp_admission_state state = admission_state(device, lane);

	if (state == COMP_LAUNCH_ENTERED)
		return;
	give_back(lane, 0);
	lane->state = state == COMP_LAUNCH_REFUSED ? COMP_LANE_IDLE : COMP_LANE_ABANDONED;
}

static void lane_progress(struct comp_device *device, struct comp_lane *lane, int64_t now)
{
	if (lane->open)
		collect(device, lane, now);
	if (lane->open && now >= lane->due_at)
		look_at_overdue(device, lane, now);
	if (lane->state >= COMP_LANE_REVOKING)
		follow_revoked(device, lane);
}

static bool is_resting(struct comp_device *device, int64_t now)
{
	bool resting = now < device->rest_until;

	for (struct comp_lane *lane = device->lanes; lane < device->lanes + COMP_LANES; lane++) {
		if (lane->state < COMP_LANE_REVOKING)
			continue;
		lane_progress(device, lane, now);
		resting |= lane->state >= COMP_LANE_REVOKING;
	}
	return resting;
}

bool comp_lanes_are_resting(struct comp_device *device)
{
	return is_resting(device, comp_now());
}

/* Tickets count on from launch to launch, which saves clearing the gate for each. */
static int gate_prepare(struct comp_device *device, struct comp_lane *lane)
{
	int ret;

	if (lane->gate_ready && lane->next_ticket < INT32_MAX)
		return 0;
	ret = COMP_CUDA(cuMemcpyHtoDAsync, lane->gate, device->mapped->zeros, COMP_GATE_BYTES,
			lane->stream);
	lane->gate_ready = !ret;
	lane->next_ticket = 0;
	return ret;
}

static int lane_launch(struct comp_device *device, struct comp_lane *lane, enum comp_kernel_id id)
{
	const struct comp_kernel *kernel = comp_kernel(id);
	unsigned int blocks = lane->count * kernel->pieces;
	struct comp_launch launch = {
		.tasks = comp_mapped_address(device, tasks_of(device, lane)),
		.gate = lane->gate,
		.task_count = lane->count,
		.admission = comp_mapped_address(device, admission_of(device, lane)),
	};
	void *params[] = { &launch };
	int ret;

	*admission_of(device, lane) = (struct comp_admission){ .state = COMP_LAUNCH_WAITING };
	lane->launched_at = lane->polled_at = comp_now();
	ret = comp_device_enter(device);
	if (ret)
		return ret;
	ret = gate_prepare(device, lane);
	launch.first_ticket = lane->next_ticket;
	if (!ret)
		ret = COMP_CUDA(cuLaunchKernel, device->functions[id], blocks, 1, 1,
				kernel->threads, 1, 1, 0, lane->stream, params, NULL);
	comp_device_leave(device);
	if (ret)
		return ret;
	lane->state = COMP_LANE_LAUNCHED;
	lane->seen_headway = device->headway;
	lane->next_ticket += 2 * blocks;
	lane->due_at = comp_now() + COMP_PATIENCE;
	return 0;
}

/* Scratch belongs to the stages or to the places in the lanes, whichever are fewer. */
static CUdeviceptr scratch_for(const struct comp_device *device, const struct comp_lane *lane,
			       const struct comp_stage *stage)
{
	size_t index = comp_stage_index(stage);

	if (device->stage_count > COMP_RUNNING_MAX)
		index = (lane - device->lanes) * COMP_LANE_TASKS + lane->count;
	return device->scratch + index * COMP_SCRATCH_SIZE;
}

static void lane_add(struct comp_device *device, struct comp_lane *lane, struct comp_stage *stage)
{
	struct comp_task *task = &tasks_of(device, lane)[lane->count];
	const struct comp_slot *slot = &stage->slot;
	const struct comp_job *job = stage->job;

	*task = (struct comp_task){
		.plain = (uintptr_t)job->plain,
		.coded = slot->on_device ? (uintptr_t)slot->bytes
					 : comp_mapped_address(device, slot->bytes),
		.scratch = scratch_for(device, lane, stage),
		.plain_len = job->plain_len,
		.coded_len = job->encodes ? job->plain_len - 1 : job->coded_len,
		.codec = job->codec,
	};
	if (job->encodes)
		task->mode = grid_plan_of(&job->shape, job->codec, job->plain_len).mode;
	stage->state = COMP_STAGE_RUNNING;
	stage->lane = lane;
	lane->stages[lane->count++] = stage;
	lane->open++;
	lane->len += job->plain_len;
}

/* Gives an idle lane the oldest queued job and those that need the same kernel. */
static void lane_fill(struct comp_device *device, struct comp_lane *lane)
{
	struct comp_stage *stage = TAILQ_FIRST(&device->queue), *next;
	enum comp_kernel_id kernel = stage->kernel;

	lane->len = 0;
	for (; stage && lane->count < COMP_LANE_TASKS; stage = next) {
		next = TAILQ_NEXT(stage, link);
		if (stage->kernel != kernel)
			continue;
		TAILQ_REMOVE(&device->queue, stage, link);
		lane_add(device, lane, stage);
	}
	if (lane_launch(device, lane, kernel))
		give_back(lane, 0);
}

static void queue_progress(struct comp_device *device, int64_t now)
{
	struct comp_lane *end = device->lanes + COMP_LANES;
	struct comp_stage *stage;
	bool resting;

	/* Lanes must drain even if the owners of their jobs are not polling. */
	for (struct comp_lane *lane = device->lanes; lane < end; lane++)
		lane_progress(device, lane, now);
	resting = is_resting(device, now);
	while (resting && (stage = TAILQ_FIRST(&device->queue))) {
		TAILQ_REMOVE(&device->queue, stage, link);
		stage->state = COMP_STAGE_RETURNED;
	}
	for (struct comp_lane *lane = device->lanes; lane < end; lane++)
		if (lane->state == COMP_LANE_IDLE && !TAILQ_EMPTY(&device->queue))
			lane_fill(device, lane);
}

void comp_lanes_progress(struct comp_stage *stage)
{
	struct comp_device *device = stage->slot.device;

	/* Any poll launches what is queued, so that new jobs need not wait for the oldest. */
	if (!TAILQ_EMPTY(&device->queue))
		queue_progress(device, comp_now());
	else if (stage->state == COMP_STAGE_RUNNING)
		lane_progress(device, stage->lane, comp_now());
}
