/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs a thread block with a fibre for each thread. Lanes and warps take their turns in a varying
 * order, and a warp runs ahead as far as barriers let it, so a missing barrier gives wrong data.
 */
#include "simt.h"

#include <error.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define STACK_SIZE (64 * 1024)
#define LANES 32

struct fibre {
	void *registers[5];
	struct fibre *next_idle;
	enum simt_operation at;
};

struct warp {
	struct fibre *lanes[LANES];
	/* Two sets, since one lane reaches the next meeting before another has read the last. */
	uint64_t values[2][LANES];
	unsigned int meetings;
	bool asleep; /* some lanes are, and the rest wait for them */
	enum simt_operation at;
};

struct simt_block {
	const struct simt_kernel *kernel;
	const void *param;
	void *shared;
	unsigned int index, grid;
	unsigned int warp_count;
	struct warp warps[];
};

struct simt_index threadIdx, blockIdx, blockDim, gridDim;
size_t simt_meetings;
static struct simt_block *current;
static struct fibre *running, *idle;
static void *scheduler[5];

static unsigned int random_number(void)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005ULL + 1442695040888963407ULL;
	return state >> 40;
}

static void *need(void *memory)
{
	if (!memory || memory == MAP_FAILED)
		error(EXIT_FAILURE, 0, "CUDA stand-in: out of memory");
	return memory;
}

/*
 * swapcontext makes a system call, which is far too slow. Sanitizers must not see these jumps:
 * every frame that they leave is returned to later. Nor may gcc look inside, or it concludes that
 * a switch leaves registers and variables as they were.
 */
#if __has_attribute(noipa)
#define UNSEEN __attribute__((noipa, no_sanitize("address", "thread", "undefined")))
#else
#define UNSEEN __attribute__((noinline, no_sanitize("address", "thread", "undefined")))
#endif

static UNSEEN void jump(void **registers)
{
	__builtin_longjmp(registers, 1);
}

static UNSEEN void switch_to(void **save, void **registers)
{
	if (!__builtin_setjmp(save))
		jump(registers);
}

const uint64_t *simt_meet(enum simt_operation operation, uint64_t value)
{
	struct warp *warp = &current->warps[threadIdx.x / LANES];
	uint64_t *values = warp->values[warp->meetings % 2];

	values[threadIdx.x % LANES] = value;
	running->at = operation;
	switch_to(running->registers, scheduler);
	return values;
}

/* On the heap, so that AddressSanitizer knows its end, and dirty, as on a GPU. */
void *simt_shared(size_t size)
{
	if (!current->shared)
		current->shared = memset(need(malloc(size)), (int)random_number() | 1, size);
	return current->shared;
}

static UNSEEN void fibre_main(void)
{
	switch_to(running->registers, scheduler);
	for (;;) {
		current->kernel->entry(current->param);
		simt_meet(SIMT_EXIT, 0);
	}
}

static UNSEEN void fibre_start(ucontext_t *context)
{
	if (!__builtin_setjmp(scheduler))
		setcontext(context);
}

static struct fibre *fibre_get(void)
{
	ucontext_t context;
	char *stack;

	if (idle) {
		running = idle;
		idle = idle->next_idle;
		return running;
	}
	stack = need(
		mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	/* Stacks that all began at one offset in a page would share a few cache sets. */
	running = (struct fibre *)(stack + STACK_SIZE - 64 * (1 + random_number() % 64));
	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = (char *)running - stack };
	context.uc_link = NULL;
	makecontext(&context, fibre_main, 0);
	fibre_start(&context);
	return running;
}

struct simt_block *simt_block_new(const struct simt_kernel *kernel, const void *param,
				  unsigned int threads, unsigned int index, unsigned int grid)
{
	unsigned int warps = threads / LANES;
	struct simt_block *block = need(calloc(1, sizeof(*block) + warps * sizeof(struct warp)));

	block->kernel = kernel;
	block->param = param;
	block->index = index;
	block->grid = grid;
	block->warp_count = warps;
	for (unsigned int i = 0; i < threads; i++)
		block->warps[i / LANES].lanes[i % LANES] = fibre_get();
	return block;
}

/* A fibre that stopped inside a kernel cannot be used again. */
void simt_block_free(struct simt_block *block)
{
	for (unsigned int i = 0; i < block->warp_count * LANES; i++) {
		struct fibre *fibre = block->warps[i / LANES].lanes[i % LANES];

		if (fibre->at == SIMT_EXIT) {
			fibre->next_idle = idle;
			idle = fibre;
		}
	}
	free(block->shared);
	free(block);
}

/* Runs each lane to its next meeting. */
static void warp_step(struct warp *warp)
{
	unsigned int order = random_number() % LANES, reached = 0;

	for (unsigned int i = 0; i < LANES; i++) {
		running = warp->lanes[i ^ order];
		threadIdx.x = (warp - current->warps) * LANES + (i ^ order);
		if (!warp->asleep || running->at == SIMT_SLEEP)
			switch_to(scheduler, running->registers);
		reached |= 1U << running->at;
	}
	warp->at = 31 - __builtin_clz(reached);
	warp->asleep = reached & 1U << SIMT_SLEEP;
	if (warp->at == SIMT_TRAP)
		return;
	if (warp->asleep) {
		warp->at = SIMT_SLEEP;
		return;
	}
	if (reached != 1U << warp->at)
		error(EXIT_FAILURE, 0, "CUDA stand-in: a warp of %s diverged at a barrier",
		      current->kernel->name);
	warp->meetings++;
	simt_meetings++;
}

/* Lets the warps go on once all have come to the block's barrier. */
static enum simt_status block_settle(struct simt_block *block)
{
	unsigned int reached = 0;

	for (unsigned int i = 0; i < block->warp_count; i++)
		reached |= 1U << block->warps[i].at;
	if (reached & 1U << SIMT_TRAP)
		return SIMT_TRAPPED;
	if (reached == 1U << SIMT_EXIT)
		return SIMT_DONE;
	if (reached == (1U << SIMT_EXIT | 1U << SIMT_SYNCTHREADS))
		error(EXIT_FAILURE, 0, "CUDA stand-in: a warp of %s skipped a barrier",
		      block->kernel->name);
	for (unsigned int i = 0; reached == 1U << SIMT_SYNCTHREADS && i < block->warp_count; i++)
		block->warps[i].at = SIMT_SYNCWARP;
	return SIMT_RUNNING;
}

enum simt_status simt_block_run(struct simt_block *block)
{
	enum simt_status status = SIMT_RUNNING;
	int steps = 1 + (int)(random_number() % 512);

	current = block;
	blockIdx.x = block->index;
	blockDim.x = block->warp_count * LANES;
	gridDim.x = block->grid;
	while (steps-- > 0 && status == SIMT_RUNNING) {
		struct warp *warp = &block->warps[random_number() % block->warp_count];

		if (warp->asleep && warp->at != SIMT_TRAP) {
			warp_step(warp);
			steps -= 64;
		}
		for (; warp->at < SIMT_SYNCTHREADS && steps >= 0; steps--)
			warp_step(warp);
		status = block_settle(block);
	}
	return status;
}
