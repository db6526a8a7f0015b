/* SPDX-License-Identifier: BSD-2-Clause */
/* Times the codecs, and tcp, on memory that is not in a cache, as most of a job's is not. */
#include <math.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/cache_line.h"
#include "bench.h"

/* A short sample is coded again and again for this long, and the fastest time counts. */
#define LEAST_SECONDS 0.05
#define TCP_CHUNKS 64

#if defined(__x86_64__)
#define EVICT "clflush (%0)"
#define FENCE "mfence"
#elif defined(__aarch64__)
#define EVICT "dc civac, %0"
#define FENCE "dsb sy"
#else
#define EVICT ""
#define FENCE ""
#endif

const bool measures_cold = sizeof(EVICT) > 1;

struct coder {
	const struct comp_codec *codec;
	struct comp_codec_state *state;
	struct comp_hint hint;
	char coded[COMP_CHUNK_MAX], decoded[COMP_CHUNK_MAX];
};

static void evict(const char *bytes, size_t len)
{
	for (size_t at = 0; at < len; at += CACHE_LINE)
		__asm__ volatile(EVICT : : "r"(bytes + at) : "memory");
	__asm__ volatile(FENCE : : : "memory");
}

/* Not the wall clock, since this often runs on a busy login node. */
static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* As the provider does: raw if the piece does not shrink. False on a mismatch. */
static bool try_piece(struct coder *coder, const char *plain, const struct piece *piece,
		      struct cost *cost)
{
	const struct comp_codec *codec = coder->codec;
	struct comp_shape shape = piece->shape;
	size_t len = piece->len, coded_len;
	double start, middle;
	int ret = 0;

	if (codec->id != COMP_CODEC_LOSSY)
		shape.bound = 0;
	/* Tensors differ, and these two codecs may have no use for one's shape. */
	if (codec->id == COMP_CODEC_GRID || codec->id == COMP_CODEC_LOSSY)
		codec = comp_codec_for_shape(&shape);
	evict(plain, len);
	evict(coder->decoded, len);
	start = cpu_seconds();
	coded_len = comp_codec_encode_hinted(codec, coder->state, shape.type ? &shape : NULL,
					     &coder->hint, plain, len, coder->coded, len - 1);
	middle = cpu_seconds();
	if (coded_len)
		ret = codec->decode(coder->state, coder->coded, coded_len, coder->decoded, len);
	else
		memcpy(coder->decoded, plain, len);
	*cost = (struct cost){ coded_len ? coded_len : len, middle - start,
			       cpu_seconds() - middle };
	return !ret && is_faithful(&shape, plain, coder->decoded, len);
}

struct cost *measure(const struct comp_codec *codec, const struct sample *sample, double done,
		     double span)
{
	struct cost *costs = must(calloc(sample->count, sizeof(*costs))), again;
	struct coder *coder = must(calloc(1, sizeof(*coder)));
	double until = cpu_seconds() + LEAST_SECONDS;
	bool faithful = true;

	coder->codec = codec;
	coder->state = must(comp_codec_state_new(1));
	for (size_t i = 0; i < sample->count && faithful; i++) {
		const struct piece *piece = &sample->pieces[i];

		faithful = try_piece(coder, sample->data + piece->at, piece, &costs[i]);
		show_progress(done + span * (double)i / (double)sample->count, codec->name);
	}
	for (size_t i = 0; faithful && cpu_seconds() < until; i = (i + 1) % sample->count) {
		const struct piece *piece = &sample->pieces[i];

		faithful = try_piece(coder, sample->data + piece->at, piece, &again);
		costs[i].encoding = fmin(costs[i].encoding, again.encoding);
		costs[i].decoding = fmin(costs[i].decoding, again.decoding);
	}
	comp_codec_state_free(coder->state);
	free(coder);
	if (faithful)
		return costs;
	free(costs);
	return NULL;
}

static bool connect_to_self(int ends[2])
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr *name = (struct sockaddr *)&address;
	socklen_t len = sizeof(address);

	ends[0] = socket(AF_INET, SOCK_STREAM, 0);
	ends[1] = -1;
	if (listener < 0)
		return false;
	if (ends[0] >= 0 && !bind(listener, name, len) && !listen(listener, 1) &&
	    !getsockname(listener, name, &len) && !connect(ends[0], name, len))
		ends[1] = accept(listener, NULL, NULL);
	close(listener);
	return ends[1] >= 0;
}

/* The time for a chunk at both ends together, or 0. */
static double time_chunk(const int ends[2], char *from, char *to)
{
	ssize_t len = COMP_CHUNK_MAX, sent = 0, received = 0, count;
	double start;

	evict(from, len);
	evict(to, len);
	start = cpu_seconds();
	for (; received < len; received += count) {
		count = send(ends[0], from + sent, len - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
		sent += count > 0 ? count : 0;
		count = sent > received ? recv(ends[1], to + received, sent - received, 0) : 0;
		if (count <= 0)
			return 0;
	}
	return cpu_seconds() - start;
}

double measure_tcp(void)
{
	char *buffers = must(malloc(2 * (size_t)COMP_CHUNK_MAX));
	double least = 0;
	int ends[2];

	memset(buffers, 1, 2 * (size_t)COMP_CHUNK_MAX);
	if (connect_to_self(ends)) {
		least = INFINITY;
		for (int i = 0; i < TCP_CHUNKS && least; i++)
			least = fmin(least, time_chunk(ends, buffers, buffers + COMP_CHUNK_MAX));
		close(ends[1]);
	}
	if (ends[0] >= 0)
		close(ends[0]);
	free(buffers);
	return least / 2 / COMP_CHUNK_MAX;
}
