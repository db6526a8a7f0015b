/* SPDX-License-Identifier: BSD-2-Clause */
/* What the host and the CUDA kernels agree on: tasks, the gate and the shape of each launch. */
#ifndef COMP_LAUNCH_H
#define COMP_LAUNCH_H

#include <stdbool.h>
#include <stdint.h>

#include "codec/grid/plan.h"

/* Device memory that a task may use: a half for its work, and one for a snapshot of its source. */
#define COMP_SCRATCH_HALF (COMP_CHUNK_MAX + 2048)
#define COMP_SCRATCH_SIZE (2 * (size_t)COMP_SCRATCH_HALF)

/* One chunk. All addresses are ones that the device can reach. */
struct comp_task {
	uint64_t plain;
	uint64_t coded; /* aligned to 16 bytes, and padded to a multiple of 16 */
	uint64_t scratch;
	uint32_t plain_len; /* 1 to COMP_CHUNK_MAX */
	uint32_t coded_len; /* for an encode, the most that it may write */
	/* Starts as 0. An encode that fits sets its length, and a decode that fails sets 1. */
	uint32_t result;
	uint32_t done; /* set once the result and all the bytes can be seen */
	enum comp_codec_id codec;
	struct grid_mode mode; /* for an encode, from grid_plan_of() */
};

/*
 * A task is cut into pieces, and thread blocks draw tickets for the pieces until none is left, so
 * any number of blocks will do. A launch uses up one ticket a piece and one more a block.
 */
struct comp_launch {
	uint64_t tasks;
	uint64_t gate; /* device memory, zeroed before ticket 0 */
	uint32_t first_ticket;
	uint32_t task_count;
	uint64_t admission; /* 0 for a launch that cannot be taken back */
};

enum comp_admission_state {
	COMP_LAUNCH_WAITING,
	COMP_LAUNCH_ENTERED, /* it runs to its end, unless REFUSED follows at once */
	COMP_LAUNCH_REFUSED,
};

/* In mapped memory. Each side writes its word, fences and reads the other's, so one sees both. */
struct comp_admission {
	uint32_t revoked; /* by the host */
	uint32_t state;
};

/*
 * The gate starts with the next ticket, and whether the launch was admitted. A cache line later
 * pack's encoder keeps the modes that it has found, from launch to launch. Then come the words in
 * which the pieces of each task leave each other notes, and count themselves.
 */
#define COMP_GATE_HINT 128
#define COMP_GATE_NOTES 512
#define COMP_NOTES 80
#define COMP_TASK_WORDS (COMP_NOTES + 1)
#define COMP_GATE_SIZE(tasks) (COMP_GATE_NOTES + sizeof(uint64_t) * COMP_TASK_WORDS * (tasks))

#define COMP_PACK_THREADS 256
#define COMP_PACK_PIECES (COMP_CHUNK_MAX / PACK_BLOCK)
#define COMP_GRID_TRIALS 9
#define COMP_GRID_ENCODE_PIECES (COMP_GRID_TRIALS + COMP_PACK_PIECES)
#define COMP_GRID_DECODE_PIECES (COMP_PACK_PIECES + 1)
#define COMP_LZ4_ENCODE_THREADS 512
#define COMP_LZ4_DECODE_THREADS 32
#define COMP_842_DECODE_THREADS 32

enum comp_kernel_id {
	COMP_KERNEL_PACK_ENCODE,
	COMP_KERNEL_PACK_DECODE,
	COMP_KERNEL_LZ4_ENCODE,
	COMP_KERNEL_LZ4_DECODE,
	COMP_KERNEL_842_DECODE,
	COMP_KERNEL_GRID_ENCODE,
	COMP_KERNEL_GRID_DECODE,
	COMP_KERNEL_COUNT,
};

struct comp_kernel {
	const char *name;
	enum comp_codec_id codec;
	bool encodes;
	unsigned int threads;
	unsigned int pieces; /* of each task */
};

static inline const struct comp_kernel *comp_kernel(unsigned int id)
{
	static const struct comp_kernel kernels[COMP_KERNEL_COUNT] = {
		{ "comp_pack_encode", COMP_CODEC_PACK, true, COMP_PACK_THREADS, COMP_PACK_PIECES },
		{ "comp_pack_decode", COMP_CODEC_PACK, false, COMP_PACK_THREADS, COMP_PACK_PIECES },
		{ "comp_lz4_encode", COMP_CODEC_LZ4, true, COMP_LZ4_ENCODE_THREADS, 1 },
		{ "comp_lz4_decode", COMP_CODEC_LZ4, false, COMP_LZ4_DECODE_THREADS, 1 },
		{ "comp_842_decode", COMP_CODEC_842, false, COMP_842_DECODE_THREADS, 1 },
		{ "comp_grid_encode", COMP_CODEC_GRID, true, COMP_PACK_THREADS,
		  COMP_GRID_ENCODE_PIECES },
		{ "comp_grid_decode", COMP_CODEC_GRID, false, COMP_PACK_THREADS,
		  COMP_GRID_DECODE_PIECES },
	};

	return &kernels[id];
}

/* Returns COMP_KERNEL_COUNT if there is none. The kernels of grid serve lossy too. */
static inline enum comp_kernel_id comp_kernel_for(enum comp_codec_id codec, bool encodes)
{
	unsigned int id = 0;

	if (codec == COMP_CODEC_LOSSY)
		codec = COMP_CODEC_GRID;
	while (id < COMP_KERNEL_COUNT &&
	       (comp_kernel(id)->codec != codec || comp_kernel(id)->encodes != encodes))
		id++;
	return (enum comp_kernel_id)id;
}

/* The fatbin of kernels.cu. */
extern const unsigned char comp_kernels_image[];

#endif /* COMP_LAUNCH_H */
