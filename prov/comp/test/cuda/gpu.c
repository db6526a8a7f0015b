/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads a CUDA driver for the tests, and gives them guarded buffers and kernels of their own. */
#include "gpu.h"

#include <dlfcn.h>
#include <sys/param.h>
#include <unistd.h>

#define QUOTE(name) #name
#define GUARD 256
#define WAITER_THREADS 128
/* CU_MEM_LOCATION_TYPE_HOST_NUMA, which CUDA 12.1 lacks. */
#define LOCATION_HOST_NUMA ((CUmemLocationType)3)

extern const unsigned char user_kernels_image[];

struct gpu gpu;
struct standin_controls *standin;
static CUstream waiter_stream;
static volatile uint8_t *waiter_flag;

void gpu_load(void)
{
	/* Both have one soname, so the provider's dlopen returns whichever is loaded here. */
	const char *driver = getenv("COMP_TEST_DRIVER");
	void *library = dlopen(driver ? driver : STANDIN_PATH, RTLD_NOW);

	if (!library)
		die("%s", dlerror());
#define LOAD(name) CHECK((*(void **)&gpu.name = dlsym(library, QUOTE(name))));
	GPU_CALLS(LOAD)
#undef LOAD
	standin = dlsym(library, "standin");
}

CUcontext gpu_use(int ordinal)
{
	CUcontext context;
	int count, version;

	gpu_load();
	CU(cuDriverGetVersion, &version);
	if (!standin && version / 1000 < CUDA_VERSION / 1000)
		die("these kernels were built with CUDA %d, and the driver is for CUDA %d",
		    CUDA_VERSION / 1000, version / 1000);
	CU(cuInit, 0);
	CU(cuDeviceGetCount, &count);
	if (ordinal >= count)
		skip_case("too few CUDA devices");
	CU(cuDevicePrimaryCtxRetain, &context, ordinal);
	CU(cuCtxSetCurrent, context);
	return context;
}

void need_standin(void)
{
	if (!standin)
		skip_case("only the stand-in driver can do this");
}

bool gpu_has_context(int ordinal)
{
	unsigned int flags;
	int active = 0;
	CUresult result = gpu.cuDevicePrimaryCtxGetState(ordinal, &flags, &active);

	CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_INITIALIZED);
	return active;
}

unsigned int gpu_blocks_to_fill(CUfunction function, unsigned int threads)
{
	int processors, blocks;

	CU(cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0);
	CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, function, threads, 0);
	return processors * blocks;
}

static CUmemLocation location_of(int ordinal)
{
	if (ordinal == THE_CPU)
		return (CUmemLocation){ .type = LOCATION_HOST_NUMA };
	return (CUmemLocation){ .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal };
}

static CUmemAllocationProp properties_of(int owner)
{
	return (CUmemAllocationProp){ .type = CU_MEM_ALLOCATION_TYPE_PINNED,
				      .location = location_of(owner) };
}

size_t granule(void)
{
	CUmemAllocationProp properties = properties_of(0);
	size_t size;

	CU(cuMemGetAllocationGranularity, &size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
	return size;
}

uint8_t *range_reserve(size_t size)
{
	CUdeviceptr address;

	CU(cuMemAddressReserve, &address, size, 0, 0, 0);
	return (uint8_t *)address;
}

void range_map(uint8_t *ptr, size_t size, int owner)
{
	CUmemAllocationProp properties = properties_of(owner);
	CUmemGenericAllocationHandle handle;

	if (gpu.cuMemCreate(&handle, size, &properties, 0))
		skip_case("the driver has no such memory");
	CU(cuMemMap, (CUdeviceptr)ptr, size, 0, handle, 0);
}

void range_grant(uint8_t *ptr, size_t size, int ordinal, CUmemAccess_flags access)
{
	CUmemAccessDesc grant = { location_of(ordinal), access };

	CU(cuMemSetAccess, (CUdeviceptr)ptr, size, &grant, 1);
}

/* A mapping for each granule, so that a long buffer spans several. */
static uint8_t *mapped_new(size_t len, bool on_host)
{
	size_t step = granule(), size = roundup(len, step);
	uint8_t *ptr = range_reserve(size);
	CUdevice device;

	CU(cuCtxGetDevice, &device);
	for (size_t offset = 0; offset < size; offset += step)
		range_map(ptr + offset, step, on_host ? THE_CPU : device);
	range_grant(ptr, size, device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
	return ptr;
}

static uint8_t *memory_new(enum memory memory, size_t size)
{
	CUdeviceptr address = 0;

	switch (memory) {
	case HOST:
		return buf_new(size);
	case DEVICE:
		CU(cuMemAlloc, &address, size);
		break;
	case POOLED:
		CU(cuMemAllocAsync, &address, size, NULL);
		break;
	case MANAGED:
		CU(cuMemAllocManaged, &address, size, CU_MEM_ATTACH_GLOBAL);
		break;
	case PINNED:
		CU(cuMemHostAlloc, (void **)&address, size, CU_MEMHOSTALLOC_DEVICEMAP);
		break;
	case MAPPED:
	case HOST_NUMA:
		return mapped_new(size, memory == HOST_NUMA);
	}
	return (uint8_t *)address;
}

static void put(enum memory memory, uint8_t *dst, const void *src, size_t len)
{
	if (memory == HOST || memory == PINNED) {
		memcpy(dst, src, len);
		return;
	}
	CU(cuMemcpyHtoD, (CUdeviceptr)dst, src, len);
	CU(cuStreamSynchronize, NULL);
}

struct buffer buffer_new(enum memory memory, size_t offset, const void *data, size_t len)
{
	size_t front = GUARD + offset, size = front + len + GUARD;
	uint8_t *base = memory_new(memory, size), *image = buf_new(size);

	if (data)
		memcpy(image + front, data, len);
	put(memory, base, image, size);
	return (struct buffer){ base + front, len, front, memory };
}

struct buffer buffer_of_data(enum memory memory, size_t offset, size_t len, uint32_t seed)
{
	return buffer_new(memory, offset, data_new(len, seed), len);
}

void buffer_free(const struct buffer *buffer)
{
	CU(cuMemFree, (CUdeviceptr)(buffer->ptr - buffer->front));
}

void buffer_renew(struct buffer *buffer)
{
	size_t size = buffer->front + buffer->len + GUARD;
	uint8_t *base;

	buffer_free(buffer);
	base = memory_new(buffer->memory, size);
	put(buffer->memory, base, buf_new(size), size);
	buffer->ptr = base + buffer->front;
}

void buffer_put(const struct buffer *buffer, const void *data)
{
	put(buffer->memory, buffer->ptr, data, buffer->len);
}

uint8_t *buffer_get(const struct buffer *buffer)
{
	size_t size = buffer->front + buffer->len + GUARD;
	uint8_t *base = buffer->ptr - buffer->front, *image = buf_new(size);

	if (buffer->memory == HOST || buffer->memory == PINNED)
		memcpy(image, base, size);
	else
		CU(cuMemcpyDtoH, image, (CUdeviceptr)base, size);
	if (!untouched(image, buffer->front) || !untouched(image + size - GUARD, GUARD))
		die("bytes outside a device buffer of %zu were overwritten", buffer->len);
	return image + buffer->front;
}

CUfunction user_kernel(const char *name)
{
	CUfunction function;
	CUmodule module;

	CU(cuModuleLoadData, &module, user_kernels_image);
	CU(cuModuleGetFunction, &function, module, name);
	return function;
}

void waiter_start(unsigned int flags, const void *flag)
{
	CUfunction function = user_kernel("user_wait");
	unsigned int blocks =
		flags & FILLS_DEVICE ? gpu_blocks_to_fill(function, WAITER_THREADS) : 1;
	void *params[] = { &flag };

	waiter_flag = NULL;
	if (!flag) {
		flag = memory_new(PINNED, 1);
		waiter_flag = (uint8_t *)flag;
		*waiter_flag = 0;
	}
	waiter_stream = NULL;
	if (flags & OWN_STREAM)
		CU(cuStreamCreateWithPriority, &waiter_stream, CU_STREAM_NON_BLOCKING, 0);
	CU(cuLaunchKernel, function, blocks, 1, 1, WAITER_THREADS, 1, 1, 0, waiter_stream, params,
	   NULL);
	/* Gives its blocks time to take their places. */
	for (int polls = 0; polls < 10; polls++) {
		usleep(standin ? 0 : 1000);
		CHECK(waiter_running());
	}
}

bool waiter_running(void)
{
	return gpu.cuStreamQuery(waiter_stream) == CUDA_ERROR_NOT_READY;
}

void waiter_release(void)
{
	if (waiter_flag)
		*waiter_flag = 1;
	OK(gpu.cuCtxSynchronize());
}

void gpu_crash(void)
{
	uint64_t unused = 0;
	void *params[] = { &unused };

	CU(cuLaunchKernel, user_kernel("user_trap"), 1, 1, 1, 32, 1, 1, 0, NULL, params, NULL);
	CHECK(gpu.cuCtxSynchronize() != CUDA_SUCCESS);
}

void gpu_exhaust_memory(void)
{
	CUdeviceptr hoard;

	for (size_t size = (size_t)1 << 40; size >= 16 * MIB; size /= 2)
		while (gpu.cuMemAlloc(&hoard, size) == CUDA_SUCCESS)
			;
}
