/* SPDX-License-Identifier: BSD-2-Clause */
/* The queue through which an application's kernels start RMA, and serving it. */
#ifndef COMP_GPU_QUEUE_H
#define COMP_GPU_QUEUE_H

#include <rdma/fi_ext_comp_gpu.h>

#include "ep/endpoint.h"

struct comp_gpu_queue;

/* These two are called without the domain's lock, as CUDA may wait for running kernels. */
int comp_gpu_queue_open(struct comp_endpoint *ep, size_t depth, void *context,
			struct comp_gpu_queue **queue);
/* The endpoint must have no operation of the queue's left. */
void comp_gpu_queue_close(struct comp_gpu_queue *queue);

/* What kernels take. */
struct fi_comp_gpu *comp_gpu_queue_handle(const struct comp_gpu_queue *queue);
int comp_gpu_queue_status(struct comp_gpu_queue *queue);
int comp_gpu_queue_cancel(struct comp_gpu_queue *queue);
int comp_gpu_queue_reset(struct comp_gpu_queue *queue);

/* Posts operations, which may drive the domain, so that must not call it. */
void comp_gpu_queue_serve(struct comp_gpu_queue *queue);
/* The nanoseconds until the queue should be served again. */
int64_t comp_gpu_queue_timeout(const struct comp_gpu_queue *queue);

/* For comp_sinks.from_kernel. */
void comp_gpu_queue_complete(void *context, int error);

#endif /* COMP_GPU_QUEUE_H */
