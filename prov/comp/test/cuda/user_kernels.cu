/* SPDX-License-Identifier: BSD-2-Clause */
/* Kernels that the tests launch in the role of the application. */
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
