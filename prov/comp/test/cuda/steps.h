/* SPDX-License-Identifier: BSD-2-Clause */
/* Steps for tests that move device buffers through the provider. A context is its buffer. */
#ifndef STEPS_H
#define STEPS_H

#include "gpu.h"

#define TAG 1
/* Two chunks, the second short and odd. */
#define CHUNKS ((size_t)300007)

/* As a case's codec, this repeats the case for every codec and for auto. */
#define EACH "each"
int run_for_each_codec(int argc, char **argv, const struct test_case *cases, size_t count);

/* Makes device 0 current, and opens an endpoint that can do everything with its memory. */
struct node *gpu_node(void);
/* Whether the case names a codec that has kernels. */
bool codec_has_kernels(void);

void send_buffer(struct node *node, const struct buffer *buffer, uint64_t tag);
void recv_buffer(struct node *node, const struct buffer *buffer, uint64_t tag);
/* Rank 0 sends from one kind of memory, and rank 1 receives into another and checks. */
void carry(struct node *node, enum memory from, enum memory to, size_t len, uint32_t seed);

#endif /* STEPS_H */
