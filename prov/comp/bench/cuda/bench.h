/* SPDX-License-Identifier: BSD-2-Clause */
/* What the GPU benchmarks share: the payloads, and timing a codec that works in device memory. */
#ifndef BENCH_H
#define BENCH_H

#include "../../test/cuda/gpu.h"
#include "codec/codec.h"

/* Of every payload; a multiple of the chunk size. */
extern size_t payload_len;
extern size_t payload_count;

/* Repeats payload i to fill dst, and returns its name. */
const char *payload_load(size_t i, uint8_t *dst);

/* How often to time something. The stand-in's times mean nothing, so it gets one turn. */
int turns(int on_a_gpu);
CUdeviceptr device_new(const void *data, size_t len);

struct contender {
	const char *name;
	/* These only queue work on the default stream. */
	void (*encode)(CUdeviceptr plain, const char *payload_name);
	void (*decode)(CUdeviceptr plain);
	/* Called between the two, once the encode has finished. Returns the coded length. */
	size_t (*collect)(void);
	/* The host's codec of the same format, if there is one. */
	const struct comp_codec *host_codec;
	bool encodes_on_host;
};

/* Prints a row for each payload, having checked that it comes back unchanged. */
void time_contender(const struct contender *contender);

void bench_kernels(void);
void bench_latency(void);
void bench_nvcomp(void);
void bench_transfer(void);

enum nvcomp_codec {
	NVCOMP_LZ4,
	NVCOMP_ANS,
	NVCOMP_BITCOMP,
};

#endif /* BENCH_H */
