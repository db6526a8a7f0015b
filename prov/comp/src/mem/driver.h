/* SPDX-License-Identifier: BSD-2-Clause */
/* The CUDA driver, loaded at run time so that the provider also runs where there is none. */
#ifndef COMP_DRIVER_H
#define COMP_DRIVER_H

#include <cuda.h>
#include <stdbool.h>

/* cuda.h renames some of these to their current version, in the table and its users alike. */
#define COMP_CUDA_CALLS(X) \
	X(cuCtxGetCurrent) \
	X(cuCtxGetDevice) \
	X(cuCtxGetFlags) \
	X(cuCtxGetStreamPriorityRange) \
	X(cuCtxPopCurrent) \
	X(cuCtxPushCurrent) \
	X(cuCtxSetFlags) \
	X(cuCtxSynchronize) \
	X(cuDeviceGet) \
	X(cuDeviceGetCount) \
	X(cuDevicePrimaryCtxRelease) \
	X(cuDevicePrimaryCtxRetain) \
	X(cuDriverGetVersion) \
	X(cuEventCreate) \
	X(cuEventDestroy) \
	X(cuEventQuery) \
	X(cuEventRecord) \
	X(cuGetErrorName) \
	X(cuInit) \
	X(cuIpcCloseMemHandle) \
	X(cuIpcGetMemHandle) \
	X(cuIpcOpenMemHandle) \
	X(cuLaunchKernel) \
	X(cuMemAlloc) \
	X(cuMemFree) \
	X(cuMemGetAccess) \
	X(cuMemGetAddressRange) \
	X(cuMemHostAlloc) \
	X(cuMemHostGetDevicePointer) \
	X(cuMemHostRegister) \
	X(cuMemHostUnregister) \
	X(cuMemPoolGetAccess) \
	X(cuMemcpyDtoDAsync) \
	X(cuMemcpyDtoHAsync) \
	X(cuMemcpyHtoDAsync) \
	X(cuModuleGetFunction) \
	X(cuModuleLoadData) \
	X(cuPointerGetAttributes) \
	X(cuPointerSetAttribute) \
	X(cuStreamCreateWithPriority) \
	X(cuStreamDestroy) \
	X(cuStreamIsCapturing) \
	X(cuStreamQuery) \
	X(cuStreamSynchronize) \
	X(cuStreamWriteValue32) \
	X(cuThreadExchangeStreamCaptureMode)

struct comp_cuda {
#define COMP_CUDA_MEMBER(name) __typeof__(name) *(name);
	COMP_CUDA_CALLS(COMP_CUDA_MEMBER)
#undef COMP_CUDA_MEMBER
};

extern struct comp_cuda comp_cuda;

/* Fills comp_cuda on first use, without initialising CUDA. False if there is no usable driver. */
bool comp_cuda_load(void);

/* Logs a failure, and returns it as a negative FI_E* code. */
int comp_cuda_check(CUresult result, const char *call);

#define COMP_CUDA(call, ...) comp_cuda_check(comp_cuda.call(__VA_ARGS__), #call)

#endif /* COMP_DRIVER_H */
