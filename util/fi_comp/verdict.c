/* SPDX-License-Identifier: BSD-2-Clause */
/* What `fi_comp compare` makes of its runs' times. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

/* The normal distribution passes this one time in twenty. */
#define ONE_IN_TWENTY 1.645

/* To be freed. In the order of the runs, so that the nth of each transport ran side by side. */
static double *times_of(const json_t *runs, const char *transport)
{
	double *times = must(calloc(json_array_size(runs), sizeof(*times))), *next = times;
	json_t *run;
	size_t i;

	json_array_foreach(runs, i, run) {
		if (!strcmp(text_of(run, "transport"), transport))
			*next++ = number_of(run, "seconds");
	}
	return times;
}

static int by_value(const void *one, const void *other)
{
	double a = *(const double *)one, b = *(const double *)other;

	return (a > b) - (a < b);
}

/* Sorts the values. */
static json_t *spread_of(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), by_value);
	return must(json_pack("{sf sf sf}", "median",
			      (values[(count - 1) / 2] + values[count / 2]) / 2, "least", values[0],
			      "most", values[count - 1]));
}

/*
 * Mann and Whitney's test, which one freak run cannot sway: of all pairings of a run of each, so
 * many must go one way that chance would do it one time in twenty. Up to three runs, that is all.
 */
static bool is_shorter(const double *one, const double *other, size_t count)
{
	double pairings = (double)count * (double)count, wins = 0;

	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < count; j++)
			wins += one[i] < other[j];
	}
	return wins >=
	       fmin(pairings,
		    pairings / 2 + ONE_IN_TWENTY * sqrt(pairings * (2 * (double)count + 1) / 12));
}

void add_verdict(json_t *result, const json_t *summary)
{
	const json_t *runs = member(result, "runs"),
		     *network = member(member(summary, "totals"), "network");
	double *plain = times_of(runs, "default"), *comp = times_of(runs, "comp");
	double least = INFINITY, most = 0, speedup;
	size_t count = json_array_size(runs) / 2;
	const char *verdict = "no difference";

	for (size_t i = 0; i < count; i++) {
		least = fmin(least, plain[i] / comp[i]);
		most = fmax(most, plain[i] / comp[i]);
	}
	json_object_set_new(result, "default_seconds", spread_of(plain, count));
	json_object_set_new(result, "comp_seconds", spread_of(comp, count));
	speedup = number_of(member(result, "default_seconds"), "median") /
		  number_of(member(result, "comp_seconds"), "median");
	if (speedup >= LEAST_CHANGE && is_shorter(comp, plain, count))
		verdict = "leave it on";
	if (speedup <= 1 / LEAST_CHANGE && is_shorter(plain, comp, count))
		verdict = "leave it off";
	json_object_update_new(result, json_pack("{s{sf sf sf} sO sI ss}", "speedup", "median",
						 speedup, "least", least, "most", most, "network",
						 network, "saved_bytes",
						 (json_int_t)(number_of(network, "plain_bytes") -
							      number_of(network, "wire_bytes")),
						 "verdict", verdict));
	free(plain);
	free(comp);
}
