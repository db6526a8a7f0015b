/* SPDX-License-Identifier: BSD-2-Clause */
/* A context's staging slots. Each has pinned memory and, if need be, a twin on the device. */
#include <assert.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/container.h"
#include "mem/context.h"

/* One to use, and the spare. */
#define STAGES_MIN 2

struct comp_device comp_device_opaque = { .lock = PTHREAD_MUTEX_INITIALIZER,
					  .jobs_lock = PTHREAD_MUTEX_INITIALIZER,
					  .kernels = COMP_KERNELS_UNUSABLE };
static atomic_bool wanted_on_device;

void comp_slots_want_on_device(void)
{
	wanted_on_device = true;
}

bool comp_slots_are_wanted_on_device(void)
{
	return wanted_on_device;
}

unsigned int comp_stages_allowed(size_t limit, bool on_device)
{
	size_t fixed = sizeof(struct comp_pinned) + sizeof(struct comp_mapped) +
		       COMP_LANES * COMP_GATE_BYTES + COMP_CHUNK_MAX;
	size_t room = limit > fixed ? limit - fixed : 0;
	size_t slot = (size_t)COMP_CHUNK_MAX * (1 + on_device);
	size_t count = room / (slot + COMP_SCRATCH_SIZE);

	if (count > COMP_RUNNING_MAX)
		count = (room - COMP_RUNNING_MAX * COMP_SCRATCH_SIZE) / slot;
	return MIN(MAX(count, STAGES_MIN), COMP_STAGES_MAX);
}

static int map(struct comp_device *device)
{
	size_t size = sizeof(struct comp_mapped) + (size_t)device->stage_count * COMP_CHUNK_MAX;
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int ret;

	if (pages == MAP_FAILED)
		return -FI_ENOMEM;
	/* Copy-on-write after a fork would part us from the pages that the device has. */
	madvise(pages, size, MADV_DONTFORK);
	ret = COMP_CUDA(cuMemHostRegister, pages, size, CU_MEMHOSTREGISTER_DEVICEMAP);
	if (ret)
		goto unmap;
	ret = COMP_CUDA(cuMemHostGetDevicePointer, &device->mapped_on_device, pages, 0);
	if (!ret) {
		device->mapped = pages;
		return 0;
	}
	comp_cuda.cuMemHostUnregister(pages);
unmap:
	munmap(pages, size);
	return ret;
}

/* Settles for fewer stages when pinned memory is short. */
void comp_slots_open(struct comp_device *device)
{
	pthread_mutex_init(&device->jobs_lock, NULL);
	TAILQ_INIT(&device->queue);
	while (map(device)) {
		if (device->stage_count == STAGES_MIN) {
			device->stage_count = 0;
			return;
		}
		device->stage_count = MAX(device->stage_count / 4, STAGES_MIN);
	}
	for (unsigned int i = 0; i < device->stage_count; i++)
		device->stages[i].slot.device = device;
	device->free_count = device->stage_count - 1;
	device->spare = &device->stages[device->free_count];
	device->spare->state = COMP_STAGE_IDLE;
	device->spare->span = 1;
	comp_slot_move_to_host(device->spare);
}

void comp_slots_allocate_on_device(struct comp_device *device)
{
	CUdeviceptr slots;

	if (COMP_CUDA(cuMemAlloc, &slots, (size_t)device->stage_count * COMP_CHUNK_MAX))
		device->may_have_slots_on_device = false;
	else
		device->slots_on_device = slots;
}

/* An allocation would wait for kernels that are waiting for their RMA queue. */
bool comp_slots_make_on_device(struct comp_device *device)
{
	if (!comp_slots_memory(device, true).iov_len && !device->mappings &&
	    !comp_device_enter(device)) {
		if (comp_kernels_ready(device) && device->may_have_slots_on_device &&
		    !device->slots_on_device)
			comp_slots_allocate_on_device(device);
		comp_device_leave(device);
	}
	return comp_slots_memory(device, true).iov_len;
}

struct iovec comp_slots_memory(const struct comp_device *device, bool on_device)
{
	size_t len = (size_t)device->stage_count * COMP_CHUNK_MAX;

	if (!len ||
	    (on_device && (device->kernels != COMP_KERNELS_READY || !device->slots_on_device)))
		return (struct iovec){ NULL, 0 };
	return (struct iovec){ on_device ? (void *)device->slots_on_device : device->mapped->slots,
			       len };
}

void comp_slot_move_to_host(struct comp_stage *stage)
{
	stage->slot.bytes = stage->slot.device->mapped->slots[comp_stage_index(stage)];
	stage->slot.on_device = false;
}

/* The first that fits, which keeps the memory in use small, and so in the CPU's cache. */
static struct comp_stage *find_free(struct comp_device *device, unsigned int span)
{
	for (unsigned int i = 0, run = 0; i < device->stage_count; i++) {
		run = device->stages[i].state == COMP_STAGE_FREE ? run + 1 : 0;
		if (run == span)
			return &device->stages[i + 1 - span];
	}
	return NULL;
}

/* A send can wait for a slot and an arrival cannot, so sends leave a quarter of them. */
struct comp_slot *comp_slot_get(struct comp_device *device, size_t len, unsigned int use)
{
	unsigned int span = howmany(len, COMP_CHUNK_MAX);
	struct comp_stage *stage = NULL;

	assert(span);
	pthread_mutex_lock(&device->jobs_lock);
	if (!(use & COMP_SLOT_TO_SEND) || device->free_count > device->stage_count / 4)
		stage = find_free(device, span);
	if (stage) {
		for (unsigned int i = 0; i < span; i++)
			stage[i].state = COMP_STAGE_IDLE;
		stage->span = span;
		device->free_count -= span;
	}
	pthread_mutex_unlock(&device->jobs_lock);
	if (!stage)
		return NULL;
	comp_slot_move_to_host(stage);
	if (use & COMP_SLOT_ON_DEVICE) {
		stage->slot.bytes =
			(char *)device->slots_on_device + comp_stage_index(stage) * COMP_CHUNK_MAX;
		stage->slot.on_device = true;
	}
	return &stage->slot;
}

void comp_slot_put(struct comp_slot *slot)
{
	struct comp_stage *stage = container_of(slot, struct comp_stage, slot);
	struct comp_device *device = slot->device;

	pthread_mutex_lock(&device->jobs_lock);
	assert(stage->state == COMP_STAGE_IDLE);
	for (unsigned int i = 0; i < stage->span; i++)
		stage[i].state = COMP_STAGE_FREE;
	device->free_count += stage->span;
	pthread_mutex_unlock(&device->jobs_lock);
}

bool comp_slots_abound(const struct comp_device *device)
{
	return device->free_count > device->stage_count / 2;
}

struct comp_stage *comp_stage_exchange(struct comp_stage *stage)
{
	struct comp_device *device = stage->slot.device;
	struct comp_stage *spare = device->spare;

	assert(stage->span == 1 && !stage->slot.on_device);
	spare->job = stage->job;
	spare->coded = stage->coded;
	spare->job->slot = &spare->slot;
	stage->state = COMP_STAGE_IDLE;
	device->spare = stage;
	return spare;
}

void comp_stage_take_coded(struct comp_stage *stage)
{
	const struct comp_job *job = stage->job;

	if (job->encodes || stage->coded == stage->slot.bytes)
		return;
	comp_slot_move_to_host(stage);
	stage->coded = memcpy(stage->slot.bytes, stage->coded, job->coded_len);
}
