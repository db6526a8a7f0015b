/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps of `fi_comp bench` that follow the reading of a sample. */
#ifndef BENCH_H
#define BENCH_H

#include "sample.h"

/* Less is lost in the copy and the packets that coding adds. */
#define LEAST_GAIN 1.05

/* What one codec makes of one piece. */
struct cost {
	size_t coded_len;
	double encoding, decoding; /* seconds */
};

/* Timing: measure.c */

/* Whether measure() can put data out of this CPU's caches. */
extern const bool measures_cold;

/*
 * A cost for each piece, to be freed, or NULL if the data did not come back as it was. The progress
 * bar moves by span from done.
 */
struct cost *measure(const struct comp_codec *codec, const struct sample *sample, double done,
		     double span);
/* The CPU time for a byte at one end of a tcp connection, in seconds; 0 if it cannot be had. */
double measure_tcp(void);

/* The verdict for a link: estimate.c */

struct link {
	double speed; /* bits a second; 0 if none was named */
	uint32_t ranks;
	const char *lower;
	double cpu; /* seconds for a byte at each end */
};

/* costs has those of each codec, by its number. */
json_t *estimate(const struct link *link, const struct sample *sample, struct cost *const *costs);

/* The result for one file, in words: bench_text.c */
void print_result(const json_t *result);
void print_legend(const struct link *link);

#endif /* BENCH_H */
