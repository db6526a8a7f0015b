/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for libcuda.so.1 that runs kernels on the CPU. It shows logic, never speed. Work moves
 * on in a thread and inside the calls that query or wait, and always late, so a missing wait shows.
 */
#ifndef STANDIN_DRIVER_H
#define STANDIN_DRIVER_H

#pragma GCC visibility push(default)
#include "controls.h"
extern struct standin_controls standin;
/* For gdrcopy: the host's view of memory from cuMemAlloc and the id of its buffer, or NULL. */
void *standin_peek(uint64_t address, size_t len, unsigned long long *id);
#pragma GCC visibility pop

#include <sys/queue.h>

#include "simt.h"

#define DEVICE_COUNT 2
#define DEVICE_MEMORY (1UL << 30)
/* A device runs so many thread blocks at once, whatever their size. */
#define DEVICE_BLOCKS 4

struct CUstream_st {
	LIST_ENTRY(CUstream_st) link;
	CUcontext context;
	unsigned int context_life;
	STAILQ_HEAD(, operation) operations;
	uint64_t queued, finished;
};

/* Each device has its primary context and no other. */
struct CUctx_st {
	bool active;
	unsigned int life; /* counts resets, which kill every handle */
	unsigned int references;
	unsigned int flags;
	CUresult fault; /* lasts until a reset */
	size_t memory_used;
	unsigned int blocks_running;
	CUstream default_stream;
	LIST_HEAD(, CUstream_st) streams;
};

/* Holds the driver's lock to the end of the scope, and gives the error to fail with, if any. */
#define DRIVER_CALL(result, needs) \
	CUresult result __attribute__((cleanup(call_end))) = call_begin(needs)

enum call_needs {
	NEEDS_NOTHING,
	NEEDS_INIT,
	NEEDS_CONTEXT,
	/* As NEEDS_CONTEXT, for calls that may fail on a healthy context: tests can fail them. */
	NEEDS_RESOURCES,
};

CUresult call_begin(enum call_needs needs);
void call_end(const CUresult *result);
/* Lets other threads in while a call waits. */
void call_yield(void);
/* Ticks each context once, under the driver's lock. Returns whether any has work left. */
bool contexts_run(bool (*tick)(CUcontext context));

CUcontext current_context(void);
int context_ordinal(CUcontext context);
CUresult any_fault(void);

CUstream stream_new(CUcontext context);
CUresult context_drain(CUcontext context);
/* Does not wait for what is queued meanwhile. */
CUresult context_finish_queued(CUcontext context);
void context_drop_work(CUcontext context);
/* Lands the bytes of synchronous copies that have returned early. */
void context_land_copies(CUcontext context);

enum memory_kind {
	MEMORY_DEVICE = 1,
	MEMORY_POOLED = 2, /* device memory that names no context, as from a pool */
	MEMORY_MANAGED = 4,
	MEMORY_PINNED = 8,
	MEMORY_MAPPED = 16, /* by cuMemMap */
	MEMORY_ANY = 31,
};

/* The host's view of a range within one allocation that the context may use, or NULL. */
void *memory_find(CUcontext context, uint64_t address, size_t len, unsigned int kinds);
bool memory_is_known(uint64_t address);
bool memory_is_imported(uint64_t address);
bool memory_copies_synchronously(CUcontext context, uint64_t address);
/* Makes the context's device addresses usable as pointers, or makes them fault again. */
void context_expose_memory(CUcontext context, bool exposed);
void context_drop_memory(CUcontext context);

#endif /* STANDIN_DRIVER_H */
