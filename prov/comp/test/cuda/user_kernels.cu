/* SPDX-License-Identifier: BSD-2-Clause */
/* Kernels that the tests launch in the role of the application, or of a plug-in. */
#include "../plugin/runs.h"
#include "codec/cuda/simt.cuh"

/* Holds its place on the device until a byte is no longer 0. */
extern "C" __global__ void user_wait(u64 flag)
{
	while (threadIdx.x == 0 && !*at<volatile u8>(flag))
		__nanosleep(1000);
	__syncthreads();
}

extern "C" __global__ void user_trap(u64)
{
	__trap();
}

extern "C" __global__ void user_encode(runs_task task)
{
	if (threadIdx.x == 0)
		*at<u32>(task.result) = runs_encode(at<u8>(task.plain), task.plain_len,
						    at<u8>(task.coded), task.coded_len);
}

extern "C" __global__ void user_decode(runs_task task)
{
	if (threadIdx.x == 0)
		*at<u32>(task.result) = runs_decode(at<u8>(task.coded), task.coded_len,
						    at<u8>(task.plain), task.plain_len);
}
