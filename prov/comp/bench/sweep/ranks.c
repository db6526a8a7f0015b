/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * patterns PATTERN BYTES STEPS WIRE_SECONDS FILE...
 *
 * Ranks 0 and 1 communicate as applications do: from buffers that are not in cache, in both
 * directions at once, and with computing in between. Prints the seconds that STEPS steps took.
 *
 * Each step takes the next file in turn. WIRE_SECONDS is what one raw message takes on the link,
 * and is how long "overlap" computes. Any further rank talks to both once, which opens their
 * network connections, and then sleeps.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define POOL_BYTES (192UL << 20) /* larger than a core's caches, as an application's arrays are */
#define FILE_BYTES_MAX (16UL << 20)
#define CACHE_LINE 64
#define PARTS 5 /* STEPS is a multiple of this */
#define PAUSE_SECONDS 1e-3
#define WINDOW 64

struct pattern {
	const char *name;
	void (*step)(const char *out, char *in);
	int messages; /* that a step takes from its slot */
	bool pauses;  /* before each step and untimed, so that the step finds the link idle */
};

static MPI_Comm pair;
static int rank, other, message_bytes;
static size_t slot_bytes, slots;
static char *sent, *received;
static double wire_seconds;

static void require(bool holds, const char *complaint)
{
	if (holds)
		return;
	fprintf(stderr, "patterns: %s\n", complaint);
	MPI_Abort(MPI_COMM_WORLD, 1);
	exit(1);
}

static void compute(double seconds)
{
	double end = MPI_Wtime() + seconds;

	while (MPI_Wtime() < end)
		;
}

static void exchange(const char *out, char *in, double busy_seconds)
{
	MPI_Request requests[2];

	MPI_Irecv(in, message_bytes, MPI_BYTE, other, 0, pair, &requests[0]);
	MPI_Isend(out, message_bytes, MPI_BYTE, other, 0, pair, &requests[1]);
	compute(busy_seconds);
	MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void halo(const char *out, char *in)
{
	exchange(out, in, 0);
}

static void overlap(const char *out, char *in)
{
	exchange(out, in, wire_seconds);
}

/* Both ranks hold the same data, so a bitwise or gives it back, whatever its type. */
static void allreduce(const char *out, char *in)
{
	require(message_bytes % 4 == 0, "allreduce needs a multiple of 4 bytes");
	MPI_Allreduce(out, in, message_bytes / 4, MPI_UINT32_T, MPI_BOR, pair);
}

static void send_from(int sender, const char *out, char *in)
{
	if (rank == sender)
		MPI_Send(out, message_bytes, MPI_BYTE, other, 0, pair);
	else
		MPI_Recv(in, message_bytes, MPI_BYTE, other, 0, pair, MPI_STATUS_IGNORE);
}

static void one_way(const char *out, char *in)
{
	send_from(0, out, in);
}

static void pingpong(const char *out, char *in)
{
	send_from(0, out, in);
	send_from(1, out, in);
}

static void rate(const char *out, char *in)
{
	MPI_Request requests[2 * WINDOW];
	size_t bytes = message_bytes;

	for (int i = 0; i < WINDOW; i++)
		MPI_Irecv(in + i * bytes, message_bytes, MPI_BYTE, other, i, pair, &requests[i]);
	for (int i = 0; i < WINDOW; i++)
		MPI_Isend(out + i * bytes, message_bytes, MPI_BYTE, other, i, pair,
			  &requests[WINDOW + i]);
	MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
}

static const struct pattern *find_pattern(const char *name)
{
	static const struct pattern patterns[] = {
		{ "halo", halo, 1, true },	     { "overlap", overlap, 1, true },
		{ "allreduce", allreduce, 1, true }, { "send", one_way, 1, false },
		{ "pingpong", pingpong, 1, false },  { "rate", rate, WINDOW, false },
	};

	for (size_t i = 0; i < sizeof(patterns) / sizeof(*patterns); i++)
		if (!strcmp(patterns[i].name, name))
			return &patterns[i];
	return NULL;
}

/* The file runs on from each of its slots to the next, and starts again at its end. */
static void fill_slots(const char *path, size_t first, size_t stride)
{
	static char data[FILE_BYTES_MAX];
	FILE *file = fopen(path, "rb");
	size_t len, at = 0;

	require(file, "cannot open a payload");
	len = fread(data, 1, sizeof(data), file) / CACHE_LINE * CACHE_LINE;
	fclose(file);
	require(len, "a payload is shorter than 64 bytes");
	for (size_t slot = first; slot < slots; slot += stride) {
		for (size_t done = 0, n; done < slot_bytes; done += n, at = (at + n) % len) {
			n = MIN(slot_bytes - done, len - at);
			memcpy(sent + slot * slot_bytes + done, data + at, n);
		}
	}
}

/* A short run has few slots, and filling them has left them in cache. */
static void evict_slots(void)
{
	volatile char *filler = malloc(POOL_BYTES);

	require(filler, "out of memory");
	for (size_t at = 0; at < POOL_BYTES; at += CACHE_LINE)
		filler[at] = 1;
	free((void *)filler);
}

static void make_slots(size_t steps, char **files, size_t count)
{
	slots = MIN(POOL_BYTES / slot_bytes, steps) / count * count;
	require(slots, "the messages are too large, or the steps too few, for so many payloads");
	sent = malloc(slots * slot_bytes);
	received = malloc(slots * slot_bytes);
	require(sent && received, "out of memory");
	for (size_t i = 0; i < count; i++)
		fill_slots(files[i], i, count);
	memset(received, 0xa5, slots * slot_bytes);
	evict_slots();
}

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/*
 * Returns the time of the slower rank, at the pace of the median part of the run. A shared host may
 * stop a core for 100 ms, which is as long as a whole run.
 */
static double time_steps(const struct pattern *pattern, size_t warm_up, size_t steps)
{
	double seconds[PARTS] = { 0 };

	MPI_Barrier(pair);
	for (size_t step = 0; step < warm_up + steps; step++) {
		size_t at = step % slots * slot_bytes;
		double start;

		if (pattern->pauses) {
			compute(PAUSE_SECONDS);
			MPI_Barrier(pair);
		}
		start = MPI_Wtime();
		pattern->step(sent + at, received + at);
		if (step >= warm_up)
			seconds[(step - warm_up) * PARTS / steps] += MPI_Wtime() - start;
	}
	if (rank || pattern->step != one_way)
		require(!memcmp(sent, received, slots * slot_bytes), "wrong bytes arrived");
	MPI_Allreduce(MPI_IN_PLACE, seconds, PARTS, MPI_DOUBLE, MPI_MAX, pair);
	qsort(seconds, PARTS, sizeof(*seconds), compare_doubles);
	return seconds[PARTS / 2] * PARTS;
}

static void greet_further_ranks(int ranks)
{
	char byte = 0;

	for (int peer = 0; peer < ranks; peer++)
		if ((rank < 2) != (peer < 2))
			MPI_Sendrecv_replace(&byte, 1, MPI_BYTE, peer, 0, peer, 0, MPI_COMM_WORLD,
					     MPI_STATUS_IGNORE);
}

/* A barrier that leaves the cores to the ranks that are being timed. */
static void sleep_in_barrier(void)
{
	MPI_Request request;
	int done = 0;

	MPI_Ibarrier(MPI_COMM_WORLD, &request);
	while (!done) {
		usleep(20000);
		MPI_Test(&request, &done, MPI_STATUS_IGNORE);
	}
}

int main(int argc, char **argv)
{
	const struct pattern *pattern;
	long bytes, steps;
	int ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	require(argc > 5 && ranks > 1, "usage: patterns PATTERN BYTES STEPS WIRE_SECONDS FILE...");
	pattern = find_pattern(argv[1]);
	require(pattern, "no such pattern");
	bytes = strtol(argv[2], NULL, 10);
	steps = strtol(argv[3], NULL, 10);
	require(bytes > 0 && bytes <= (long)POOL_BYTES && steps > 0, "bad BYTES or STEPS");
	wire_seconds = strtod(argv[4], NULL);
	message_bytes = (int)bytes;
	slot_bytes = bytes * pattern->messages;
	other = !rank;

	MPI_Comm_split(MPI_COMM_WORLD, rank < 2, rank, &pair);
	greet_further_ranks(ranks);
	if (rank < 2) {
		size_t warm_up = steps / 4 + 2;
		double seconds;

		make_slots(warm_up + steps, argv + 5, argc - 5);
		seconds = time_steps(pattern, warm_up, steps);
		if (!rank)
			printf("seconds %.9f\n", seconds);
	}
	sleep_in_barrier();
	MPI_Comm_free(&pair);
	MPI_Finalize();
	return 0;
}
