/* SPDX-License-Identifier: BSD-2-Clause */
/* Thread blocks on a CPU: what the stand-in driver and the kernels need from each other. */
#ifndef STANDIN_SIMT_H
#define STANDIN_SIMT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SIMT_PARAM_MAX 128

/* Every kernel takes one parameter. */
struct simt_kernel {
	const char *name;
	void (*entry)(const void *param);
	size_t param_size;
	/* It follows device pointers as an application's does, and not through simt_translate(). */
	bool plain_pointers;
};

/* Ends with a NULL name. */
extern const struct simt_kernel simt_kernels[];

enum simt_status {
	SIMT_RUNNING,
	SIMT_DONE,
	SIMT_TRAPPED,
};

/* For the driver, which holds its lock. A block runs for a short, varying while at each call. */
struct simt_block;
struct simt_block *simt_block_new(const struct simt_kernel *kernel, const void *param,
				  unsigned int threads, unsigned int index, unsigned int grid);
enum simt_status simt_block_run(struct simt_block *block);
void simt_block_free(struct simt_block *block);

/* For tests, through dlsym(): how often the lanes of a warp have met, in all blocks so far. */
extern __attribute__((visibility("default"))) size_t simt_meetings;

/* From the driver: the host's view of an address that the running kernel may use, or NULL. */
void *simt_translate(uint64_t address);

/* For kernels. The lanes of a warp must all come to the same kind of operation. */
enum simt_operation {
	SIMT_SYNCWARP,
	SIMT_BALLOT,
	SIMT_MATCH,
	SIMT_REDUCE,
	SIMT_SHUFFLE,
	SIMT_SYNCTHREADS,
	SIMT_SLEEP,
	SIMT_EXIT,
	SIMT_TRAP,
};

extern struct simt_index {
	unsigned int x;
} threadIdx, blockIdx, blockDim, gridDim;

/* Waits for the warp or the block, and returns the value that each lane brought. */
const uint64_t *simt_meet(enum simt_operation operation, uint64_t value);
void *simt_shared(size_t size);

#ifdef __cplusplus
}
#endif

#endif /* STANDIN_SIMT_H */
