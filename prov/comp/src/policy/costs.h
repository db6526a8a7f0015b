/* SPDX-License-Identifier: BSD-2-Clause */
/* What this process pays for each codec and for the link, in nanoseconds of CPU a byte. */
#ifndef COMP_COSTS_H
#define COMP_COSTS_H

#include <stdbool.h>
#include <stdint.h>

#include "codec/codec.h"
#include "policy/average.h"

/* Nanoseconds for one more packet, on both sides together. */
#define COMP_PACKET_COST 15e3

/* Assumed for pack's kernel, whose launches overlap and so cannot be timed one by one. */
#define COMP_KERNEL_COST 0.02

enum comp_work_kind {
	COMP_WORK_CODED,
	COMP_WORK_RAW,
	COMP_WORK_KINDS
};

/* CPU time spent in the provider below, and the bytes that it was given. */
struct comp_work {
	size_t bytes;
	int64_t time;
};

/* One set serves all peers. */
struct comp_costs {
	struct comp_average encode[COMP_CODEC_COUNT]; /* 0 for a codec that auto must not pick */
	double decode_share[COMP_CODEC_COUNT];	      /* of the encoding cost */
	struct comp_average send;		      /* for each byte on the wire */
	struct comp_average send_raw; /* the same from the application's memory, which is colder */
	double threads; /* that share the encoding of a flow; 1 if the caller does it */
	double unused;	/* bytes for which these have ruled pack out */
	struct comp_work work[COMP_WORK_KINDS]; /* too little yet to be a sample */
};

void comp_costs_init(struct comp_costs *costs, bool on_device);
void comp_costs_note_encode(struct comp_costs *costs, enum comp_codec_id codec, size_t len,
			    int64_t time);
void comp_costs_note_send(struct comp_costs *costs, size_t len, int64_t time);
void comp_costs_note_send_raw(struct comp_costs *costs, size_t len, int64_t time);
/* Gathers single calls into samples for the two above. */
void comp_costs_note_work(struct comp_costs *costs, enum comp_work_kind kind, size_t len,
			  int64_t time);
/* Compressible data went raw because of these costs. */
void comp_costs_note_unused(struct comp_costs *costs, size_t len);

static inline double comp_encode_cost(const struct comp_costs *costs, enum comp_codec_id codec)
{
	return costs->encode[codec].pace;
}

static inline double comp_decode_cost(const struct comp_costs *costs, enum comp_codec_id codec)
{
	return costs->encode[codec].pace * costs->decode_share[codec];
}

#endif /* COMP_COSTS_H */
