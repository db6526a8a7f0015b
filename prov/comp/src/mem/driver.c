/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads libcuda, and tells whether it has a device. */
#include "mem/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <unistd.h>

#include "base/log.h"
#include "mem/device.h"

#define QUOTE(name) #name

struct comp_cuda comp_cuda;
static bool loaded;

static void load_once(void)
{
#define SYMBOL(name) { QUOTE(name), (void **)&comp_cuda.name },
	static const struct {
		const char *name;
		void **slot;
	} symbols[] = { COMP_CUDA_CALLS(SYMBOL) };
#undef SYMBOL
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return;
	for (size_t i = 0; i < sizeof(symbols) / sizeof(*symbols); i++) {
		*symbols[i].slot = dlsym(library, symbols[i].name);
		if (!*symbols[i].slot) {
			COMP_WARN("no FI_HMEM: libcuda lacks %s; CUDA 12.1 or later is needed",
				  symbols[i].name);
			return;
		}
	}
	loaded = true;
}

bool comp_cuda_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_once);
	return loaded;
}

int comp_cuda_check(CUresult result, const char *call)
{
	const char *name = NULL;

	if (result == CUDA_SUCCESS)
		return 0;
	comp_cuda.cuGetErrorName(result, &name);
	COMP_WARN("%s: %s (%d)", call, name ? name : "unknown error", result);
	return result == CUDA_ERROR_OUT_OF_MEMORY ? -FI_ENOMEM : -FI_EIO;
}

bool comp_device_available(void)
{
	CUresult result;
	int count = 0;

	if (!comp_cuda_load())
		return false;
	result = comp_cuda.cuDeviceGetCount(&count);
	if (result == CUDA_ERROR_NOT_INITIALIZED) {
		/*
		 * cuInit is slow, fixes CUDA_VISIBLE_DEVICES and denies CUDA to forked children,
		 * so leave it to the application wherever the kernel module shows itself.
		 */
		if (!access("/dev/nvidiactl", R_OK | W_OK))
			return true;
		if (comp_cuda.cuInit(0) == CUDA_SUCCESS)
			result = comp_cuda.cuDeviceGetCount(&count);
	}
	return result == CUDA_SUCCESS && count > 0;
}
