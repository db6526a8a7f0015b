/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Launches queued jobs in batches, and takes them back from a launch that gets no room to run.
 *
 * CUDA cannot cancel a launch. Instead each block passes a gate in device memory before it touches
 * anything else. The copy engine, which works even on a full device, closes the gate and then
 * watches it until no block is inside. From then on the launch is harmless, whenever it runs.
 */
#include <rdma/fi_errno.h>
#include <string.h>
#include <time.h>

#include "base/log.h"
#include "mem/context.h"

/* Giving up takes two looks, and so about as long as the CPU would need for the batch. */
#define PATIENCE_NS 1000000

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static struct comp_task *lane_tasks(struct comp_device *device, const struct comp_lane *lane)
{
	return device->pinned->tasks[lane - device->lanes];
}

static void lane_release(struct comp_device *device, struct comp_lane *lane,
			 enum comp_stage_state state)
{
	for (unsigned int i = 0; i < lane->count; i++) {
		lane->stages[i]->task.result = lane_tasks(device, lane)[i].result;
		lane->stages[i]->state = state;
	}
	lane->count = 0;
}

/* Whether any launch of ours has run since this lane last asked. Its room then comes free. */
static bool kernels_get_room(struct comp_device *device, struct comp_lane *asking)
{
	uint64_t tickets = 0, before = asking->seen_tickets, gate;

	for (struct comp_lane *lane = device->lanes; lane < device->lanes + COMP_LANES; lane++) {
		if (!lane->count)
			continue;
		if (comp_bounce_read(device, &gate, lane->gate, sizeof(gate)) ||
		    COMP_GATE_INSIDE(gate))
			return true;
		tickets += COMP_GATE_TICKET(gate);
	}
	asking->seen_tickets = tickets;
	return tickets != before;
}

/* A failed copy changes nothing: either the next look works, or the stream fails as well. */
static void lane_look(struct comp_device *device, struct comp_lane *lane)
{
	const uint8_t closed = 1;
	uint64_t gate;

	if (!lane->closed) {
		if (kernels_get_room(device, lane))
			return;
		COMP_INFO("the device is full; the CPU codes until there is room");
		lane->closed = true;
		lane->gate_ready = false;
	}
	if (comp_bounce_read(device, &gate, lane->gate, sizeof(gate)))
		return;
	if (!COMP_GATE_CLOSED(gate))
		comp_bounce_write(device, lane->gate + COMP_GATE_CLOSED_BYTE, &closed, 1);
	else if (!COMP_GATE_INSIDE(gate))
		lane_release(device, lane, COMP_STAGE_RETURNED);
}

static void lane_progress(struct comp_device *device, struct comp_lane *lane)
{
	CUresult result;

	if (!lane->busy)
		return;
	result = comp_cuda.cuStreamQuery(lane->stream);
	if (result == CUDA_ERROR_NOT_READY) {
		if (lane->count && (lane->closed || now_ns() >= lane->next_look_ns)) {
			lane_look(device, lane);
			lane->next_look_ns = now_ns() + PATIENCE_NS;
		}
		return;
	}
	if (comp_cuda_check(result, "cuStreamQuery")) {
		lane->gate_ready = false;
		lane_release(device, lane, COMP_STAGE_FAILED);
	} else {
		lane_release(device, lane, lane->closed ? COMP_STAGE_RETURNED : COMP_STAGE_CODED);
	}
	lane->busy = false;
	lane->closed = false;
}

/* Tickets count on from launch to launch, which saves clearing the gate for each. */
static int gate_prepare(struct comp_device *device, struct comp_lane *lane)
{
	int ret;

	if (lane->gate_ready && lane->next_ticket < INT32_MAX)
		return 0;
	memset(device->spare, 0, COMP_GATE_BYTES);
	ret = comp_bounce_write(device, lane->gate, device->spare, COMP_GATE_BYTES);
	lane->gate_ready = !ret;
	lane->next_ticket = 0;
	return ret;
}

static int lane_launch(struct comp_device *device, struct comp_lane *lane, enum comp_kernel_id id)
{
	const struct comp_kernel *kernel = comp_kernel(id);
	unsigned int blocks = lane->count * kernel->pieces;
	struct comp_launch launch = {
		.tasks = (uintptr_t)lane_tasks(device, lane),
		.gate = lane->gate,
		.task_count = lane->count,
	};
	void *params[] = { &launch };
	int ret = gate_prepare(device, lane);

	if (ret)
		return ret;
	launch.first_ticket = lane->next_ticket;
	ret = COMP_CUDA(cuLaunchKernel, device->functions[id], blocks, 1, 1, kernel->threads, 1, 1,
			0, lane->stream, params, NULL);
	if (ret)
		return ret;
	lane->busy = true;
	lane->seen_tickets = UINT64_MAX;
	lane->next_ticket += 2 * blocks;
	lane->next_look_ns = now_ns() + PATIENCE_NS;
	return 0;
}

/* Scratch belongs to the stages or to the places in the lanes, whichever are fewer. */
static CUdeviceptr scratch_for(const struct comp_device *device, const struct comp_lane *lane,
			       const struct comp_stage *stage)
{
	size_t index = stage - device->stages;

	if (device->stage_count > COMP_RUNNING_MAX)
		index = (lane - device->lanes) * COMP_LANE_TASKS + lane->count;
	return device->scratch + index * COMP_SCRATCH_SIZE;
}

/* Gives an idle lane the oldest queued job and those that need the same kernel. */
static void lane_fill(struct comp_device *device, struct comp_lane *lane)
{
	struct comp_stage *stage = TAILQ_FIRST(&device->queue), *next;
	enum comp_kernel_id kernel = stage->kernel;

	for (; stage && lane->count < COMP_LANE_TASKS; stage = next) {
		next = TAILQ_NEXT(stage, link);
		if (stage->kernel != kernel)
			continue;
		TAILQ_REMOVE(&device->queue, stage, link);
		stage->state = COMP_STAGE_RUNNING;
		stage->lane = lane;
		stage->task.scratch = scratch_for(device, lane, stage);
		lane_tasks(device, lane)[lane->count] = stage->task;
		lane->stages[lane->count++] = stage;
	}
	if (lane_launch(device, lane, kernel))
		lane_release(device, lane, COMP_STAGE_RETURNED);
}

static void queue_progress(struct comp_device *device)
{
	struct comp_lane *end = device->lanes + COMP_LANES;
	struct comp_stage *stage;
	bool full = false;

	/* Lanes must drain even if the owners of their jobs are not polling. */
	for (struct comp_lane *lane = device->lanes; lane < end; lane++) {
		lane_progress(device, lane);
		full |= lane->closed;
	}
	while (full && (stage = TAILQ_FIRST(&device->queue))) {
		TAILQ_REMOVE(&device->queue, stage, link);
		stage->state = COMP_STAGE_RETURNED;
	}
	for (struct comp_lane *lane = device->lanes; lane < end; lane++)
		if (!lane->busy && !TAILQ_EMPTY(&device->queue))
			lane_fill(device, lane);
}

void comp_lanes_progress(struct comp_device *device, struct comp_stage *stage)
{
	/* Any poll launches what is queued, so that new jobs need not wait for the oldest. */
	if (!TAILQ_EMPTY(&device->queue))
		queue_progress(device);
	else if (stage->state == COMP_STAGE_RUNNING)
		lane_progress(device, stage->lane);
}
