/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One side of one point of the sweep.
 *
 *   timed send|receive DIR ADDRESS stream|write|put|pingpong FILE MESSAGE_BYTES COUNT
 *
 * A write is delivery-complete, and a put names no level.
 * Messages come from, and go to, rings that are too large for a core's own cache. After half as
 * many to warm up, the sender prints the MB/s of COUNT messages and the compression ratio of all.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "pair.h"

#define RING_BYTES (16UL << 20)
#define RING_MESSAGES_MIN 8
/*
 * Zen 3 copies several times more slowly to a place just after the source's within a page. Plain
 * tcp's header would put every lone message there, which would flatter comp.
 */
#define SOURCE_OFFSET 1024

static char *source, *target;
static size_t message_bytes, ring_messages;
static bool sender, delivered;

static size_t offset_of(size_t message)
{
	return message % ring_messages * message_bytes;
}

static void stream(size_t message)
{
	pair_post(sender, (sender ? source : target) + offset_of(message), message_bytes);
}

static void write_remote(size_t message)
{
	if (sender)
		pair_write(source + offset_of(message), message_bytes, offset_of(message),
			   delivered);
}

static void pingpong(size_t message)
{
	pair_post(false, target + offset_of(message), message_bytes);
	if (!sender)
		pair_wait();
	pair_post(true, source + offset_of(message), message_bytes);
	pair_wait();
}

/* A short file is repeated, and of a long one only the start is used. */
static void load(const char *path, size_t bytes)
{
	FILE *file = fopen(path, "rb");

	source = malloc(SOURCE_OFFSET + bytes);
	target = malloc(bytes);
	if (!file || !source || !target)
		die(path, strerror(errno));
	source += SOURCE_OFFSET;
	for (size_t at = 0, got; at < bytes; at += got) {
		rewind(file);
		got = fread(source + at, 1, bytes - at, file);
		if (!got)
			die(path, "nothing to read");
	}
	fclose(file);
}

static double run(void (*transfer)(size_t), size_t count)
{
	double start;

	memset(target, 0xa5, ring_messages * message_bytes);
	pair_barrier();
	start = now();
	for (size_t i = 0; i < count; i++)
		transfer(i);
	pair_barrier();
	return now() - start;
}

int main(int argc, char **argv)
{
	void (*transfer)(size_t) = stream;
	size_t count;
	double seconds;

	if (argc != 8)
		die("usage", "timed send|receive DIR ADDRESS OPERATION FILE MESSAGE_BYTES COUNT");
	sender = !strcmp(argv[1], "send");
	if (strcmp(argv[4], "stream") != 0)
		transfer = strcmp(argv[4], "pingpong") != 0 ? write_remote : pingpong;
	delivered = !strcmp(argv[4], "write");
	message_bytes = strtoull(argv[6], NULL, 10);
	count = strtoull(argv[7], NULL, 10);
	if (!message_bytes || !count)
		die("usage", "MESSAGE_BYTES and COUNT must be positive");
	ring_messages = MAX(RING_BYTES / message_bytes, RING_MESSAGES_MIN);
	load(argv[5], ring_messages * message_bytes);
	pair_open(sender, argv[2], argv[3], transfer == write_remote ? target : NULL,
		  ring_messages * message_bytes);

	run(transfer, count / 2);
	seconds = run(transfer, count);
	if ((!sender || transfer == pingpong) &&
	    memcmp(source, target, MIN(count, ring_messages) * message_bytes) != 0)
		die(argv[5], "the bytes differ from those that were sent");
	pair_barrier();
	if (sender)
		printf("%.6g %.4f\n", (double)(count * message_bytes) / seconds / 1e6,
		       pair_wire_ratio());
	pair_close();
	return 0;
}
