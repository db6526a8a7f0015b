/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The application's side of CUDA, for tests and benchmarks. They use the stand-in driver, or the
 * library that COMP_TEST_DRIVER names: libcuda.so.1 for the real one.
 */
#ifndef GPU_H
#define GPU_H

#include "harness/harness.h"
#include "standin/controls.h"

#define GPU_CALLS(X) \
	X(cuCtxGetCurrent) \
	X(cuCtxGetDevice) \
	X(cuCtxSetCurrent) \
	X(cuCtxSynchronize) \
	X(cuDeviceGetAttribute) \
	X(cuDeviceGetCount) \
	X(cuDeviceGetName) \
	X(cuDevicePrimaryCtxGetState) \
	X(cuDevicePrimaryCtxReset) \
	X(cuDevicePrimaryCtxRetain) \
	X(cuDriverGetVersion) \
	X(cuInit) \
	X(cuLaunchKernel) \
	X(cuMemAddressReserve) \
	X(cuMemAlloc) \
	X(cuMemAllocAsync) \
	X(cuMemAllocManaged) \
	X(cuMemCreate) \
	X(cuMemFree) \
	X(cuMemGetAllocationGranularity) \
	X(cuMemHostAlloc) \
	X(cuMemMap) \
	X(cuMemSetAccess) \
	X(cuMemcpyDtoDAsync) \
	X(cuMemcpyDtoH) \
	X(cuMemcpyHtoD) \
	X(cuModuleGetFunction) \
	X(cuModuleLoadData) \
	X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
	X(cuStreamCreateWithPriority) \
	X(cuStreamQuery) \
	X(cuStreamSynchronize)

extern struct gpu {
#define GPU_MEMBER(name) __typeof__(name) *(name);
	GPU_CALLS(GPU_MEMBER)
#undef GPU_MEMBER
} gpu;

#define CU(call, ...) OK(gpu.call(__VA_ARGS__))

/* The watchdog's limit. Emulated kernels are slow, above all under a sanitizer. */
#define GPU_SECONDS 120

/* NULL with a real driver. */
extern struct standin_controls *standin;

/* Loads the driver, which the provider then finds, but does not initialise it. */
void gpu_load(void);
/* Loads and initialises the driver, and makes this device current. Skips if there is none. */
CUcontext gpu_use(int ordinal);
void need_standin(void);
bool gpu_has_context(int ordinal);
/* One of user_kernels.cu, in the current context. */
CUfunction user_kernel(const char *name);
unsigned int gpu_blocks_to_fill(CUfunction function, unsigned int threads);

enum memory {
	HOST,
	DEVICE,
	POOLED,
	MANAGED,
	PINNED,
	MAPPED,	   /* by cuMemMap */
	HOST_NUMA, /* the same, in the host's memory, and closed to the CPU */
};

/* In place of a device's ordinal. */
#define THE_CPU (-1)

/* Mapped memory, step by step. Sizes are multiples of granule(). */
size_t granule(void);
uint8_t *range_reserve(size_t size);
void range_map(uint8_t *ptr, size_t size, int owner);
void range_grant(uint8_t *ptr, size_t size, int ordinal, CUmemAccess_flags access);

/* Memory between guard bytes. */
struct buffer {
	uint8_t *ptr;
	size_t len;
	size_t front;
	enum memory memory;
};

/* Starts offset bytes past an aligned address, and holds a copy of data or else guard bytes. */
struct buffer buffer_new(enum memory memory, size_t offset, const void *data, size_t len);
struct buffer buffer_of_data(enum memory memory, size_t offset, size_t len, uint32_t seed);
void buffer_free(const struct buffer *buffer);
/* Frees it and at once allocates as much again, which is likely to be at the same address. */
void buffer_renew(struct buffer *buffer);
void buffer_put(const struct buffer *buffer, const void *data);
/* Returns a copy that the harness frees, having checked the guards. */
uint8_t *buffer_get(const struct buffer *buffer);
#define BUFFER_VERIFY(buffer, seed) VERIFY(buffer_get(buffer), (buffer)->len, seed)

/* The application's kernel that waits for a message. */
enum waiter {
	ONE_BLOCK = 1,
	FILLS_DEVICE = 2,
	OWN_STREAM = 4, /* else the default stream */
};

/* Starts a kernel that runs until *flag is not 0. With NULL, that is until waiter_release(). */
void waiter_start(unsigned int flags, const void *flag);
bool waiter_running(void);
void waiter_release(void);
/* Leaves the current context unusable, as a crashing kernel does. */
void gpu_crash(void);
/* Leaves the current device too little memory for a pool. */
void gpu_exhaust_memory(void);

#endif /* GPU_H */
