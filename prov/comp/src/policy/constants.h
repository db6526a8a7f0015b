/* SPDX-License-Identifier: BSD-2-Clause */
/* Every number that the policy rests on. Times are in ns, and paces in ns a byte. */
#ifndef COMP_POLICY_CONSTANTS_H
#define COMP_POLICY_CONSTANTS_H

#include "base/limits.h"

/* clang-format off */
/* First guesses, which measurements replace. */
#define FIRST_LINK_PACE	0.8		/* pace	  10 Gb/s, if the NIC states no speed */
#define FIRST_PACK_PACE	0.2		/* pace	  of encoding with pack */
#define FIRST_SLOW_PACE	1.5		/* pace	  of encoding with lz4 or strong */
#define FIRST_LAUNCH	17e3		/* time	  from a launch to a short chunk's result */
#define FIRST_GPU_PACE	0.02		/* pace	  of pack's kernel */
#define FIRST_GAIN	0.9		/* share  of pack's length that strong leaves */

/* What is not measured. */
#define DECODE_SHARE	0.6		/* share  of the encoding time */
#define PACKET_TIME	10e3		/* time	  of one more packet, at both ends together */
#define CLOCK_DRIFT	200e-6		/* share  by which two crystals may differ */

/* Choosing. */
#define LEAST_GAIN	0.04		/* share  of the raw time that a codec must save */
#define CPU_WEIGHT	0.05		/* share  of a codec's time that counts even if hidden */
#define RAW_RUN		COMP_MB(1)	/* bytes  that go raw on one decision */
#define CHUNK_MIN	COMP_KB(16)	/* bytes  of the shortest chunk that is cut */

/* Learning. */
#define TRY_SHARE	0.01		/* share  of the time for trying other levels */
#define BACK_OFF_MAX	8		/* factor by which that shrinks while nothing changes */
#define TRY_LEN		COMP_KB(32)	/* bytes  that are enough for a first figure */
#define HORIZON		COMP_MB(4)	/* bytes  over which figures are averaged */
#define SAMPLE_PAUSE	200e3		/* time	  on the link, after a sample that found nothing */
#define PROMPT		30e3		/* time	  between two polls of a process that is waiting */
/* clang-format on */

#endif /* COMP_POLICY_CONSTANTS_H */
