/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One side of the demo: an ordinary libfabric program, over whichever provider FI_PROVIDER names.
 *
 *   transfer send|receive DIR ADDRESS
 *
 * The sides meet through files in DIR, and each listens on its own ADDRESS. Both run the solver,
 * so that the receiver knows every byte to expect. The sender prints MB/s in the median round and
 * payload bytes for each byte that it passed to the network.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pair.h"
#include "wave.h"

enum {
	SNAPSHOTS = 48,
	ROUNDS = 5
};

static struct wave_field computed[SNAPSHOTS], received[SNAPSHOTS];
static bool sender;

/* Returns the seconds until the last snapshot was in the receiver's memory. */
static double run_round(void)
{
	double start, seconds;

	if (!sender)
		memset(received, 0xa5, sizeof(received));
	pair_barrier();
	start = now();
	for (size_t i = 0; i < SNAPSHOTS; i++)
		pair_post(sender, sender ? &computed[i] : &received[i], sizeof(computed[i]));
	pair_barrier();
	seconds = now() - start;
	if (!sender && memcmp((char *)received, (char *)computed, sizeof(computed)) != 0)
		die("receive", "the bytes differ from those that were sent");
	return seconds;
}

static int compare_doubles(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

int main(int argc, char **argv)
{
	double seconds[ROUNDS];

	if (argc != 4 || (strcmp(argv[1], "send") != 0 && strcmp(argv[1], "receive") != 0))
		die("usage", "transfer send|receive DIR ADDRESS");
	sender = !strcmp(argv[1], "send");

	wave_solve(computed, SNAPSHOTS);
	pair_open(sender, argv[2], argv[3], NULL, 0);
	for (int i = 0; i < ROUNDS; i++)
		seconds[i] = run_round();
	pair_barrier();

	qsort(seconds, ROUNDS, sizeof(seconds[0]), compare_doubles);
	if (sender)
		printf("%.1f %.3f\n", sizeof(computed) / seconds[ROUNDS / 2] / 1e6,
		       pair_wire_ratio());
	pair_close();
	return 0;
}
