/* SPDX-License-Identifier: BSD-2-Clause */
/* What `fi_comp compare` prints. */
#include <math.h>
#include <string.h>

#include "job.h"

#define FEW_RUNS 3
#define SHORT_SECONDS 20
/* Of real data, only the sparsest shrinks by as much. */
#define SUSPECT_RATIO 20

static void print_times(const char *label, const json_t *spread, bool repeated)
{
	printf("%-18s %9s", label, seconds_text(number_of(spread, "median")));
	if (repeated)
		printf("   (%s to %s)", seconds_text(number_of(spread, "least")),
		       seconds_text(number_of(spread, "most")));
	putchar('\n');
}

static void print_caveats(const json_t *result)
{
	const json_t *network = member(result, "network");
	double speedup = number_of(member(result, "speedup"), "median");

	if (json_array_size(member(result, "runs")) / 2 < FEW_RUNS)
		puts("So few runs may differ by chance. --repeat 3 or more can tell.");
	else if (!strcmp(text_of(result, "verdict"), "no difference") &&
		 fmax(speedup, 1 / speedup) >= LEAST_CHANGE)
		puts("The times scatter too much to show one. A higher --repeat may.");
	if (number_of(member(result, "default_seconds"), "median") < SHORT_SECONDS)
		puts("In runs this short, starting and ending count heavily: Open MPI takes a "
		     "second\n"
		     "more to end over libfabric. Try one of a minute or so.");
	if (number_of(network, "plain_bytes") > SUSPECT_RATIO * number_of(network, "wire_bytes"))
		puts("WARNING: the data shrank as a benchmark's constant buffers do. A job with "
		     "real\n"
		     "data will gain far less.");
}

void print_comparison(const json_t *result, const json_t *summary)
{
	const json_t *speedup = member(result, "speedup");
	bool repeated = json_array_size(member(result, "runs")) > 2;

	print_times("default transport", member(result, "default_seconds"), repeated);
	print_times("with comp", member(result, "comp_seconds"), repeated);
	printf("%-18s %8.2fx", "speed-up", number_of(speedup, "median"));
	if (repeated)
		printf("   (%.2fx to %.2fx)", number_of(speedup, "least"),
		       number_of(speedup, "most"));
	puts("\n");
	print_figures(stdout, "", summary);
	print_gaps(stdout, "", summary);
	printf("\nverdict: %s\n", text_of(result, "verdict"));
	print_caveats(result);
}
