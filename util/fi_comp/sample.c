/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of a user's file that is measured. */
#include "sample.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "stats/capture_format.h"

/* A multiple of the size of every common element and record of up to three. */
#define PERIOD 48

bool add_piece(struct sample *sample, FILE *file, struct piece piece)
{
	piece.at = sample->len;
	if (piece.len > SAMPLE_MAX - piece.at ||
	    !fread(sample->data + piece.at, piece.len, 1, file))
		return false;
	if (powerof2(sample->count))
		sample->pieces = must(reallocarray(sample->pieces, 2 * sample->count + 1,
						   sizeof(*sample->pieces)));
	sample->pieces[sample->count++] = piece;
	sample->len += piece.len;
	return true;
}

/* Each chunk starts where one would if the array were sent whole, so values stay aligned. */
static bool add_chunk(struct sample *sample, FILE *file, const struct array *array, uint64_t within)
{
	struct piece piece = { .size = array->len, .shape = array->shape };

	piece.shape.offset = within - within % COMP_CHUNK_MAX;
	piece.len = MIN(array->len - piece.shape.offset, COMP_CHUNK_MAX);
	return !fseeko(file, (off_t)(array->start + piece.shape.offset), SEEK_SET) &&
	       add_piece(sample, file, piece);
}

static bool add_all(struct sample *sample, FILE *file, const struct contents *contents)
{
	for (size_t i = 0; i < contents->count; i++) {
		for (uint64_t at = 0; at < contents->arrays[i].len; at += COMP_CHUNK_MAX) {
			if (!add_chunk(sample, file, &contents->arrays[i], at))
				return false;
		}
	}
	return true;
}

static bool add_spread(struct sample *sample, FILE *file, const struct contents *contents)
{
	const struct array *array = contents->arrays;
	uint64_t step = (contents->len - 1) / (SAMPLE_CHUNKS - 1), passed = 0;

	for (uint64_t at = 0; sample->count < SAMPLE_CHUNKS; at += step) {
		while (at - passed >= array->len)
			passed += array++->len;
		if (!add_chunk(sample, file, array, at - passed))
			return false;
	}
	return true;
}

static char *read_seekable(FILE *file, const char *path, uint64_t size, struct sample *sample)
{
	struct contents contents = { 0 };
	char *problem = read_contents(file, path, size, &contents, sample->facts);

	if (!problem && !contents.len)
		problem = format_text("it has no data after its header");
	if (!problem &&
	    !(contents.len <= SAMPLE_MAX ? add_all : add_spread)(sample, file, &contents))
		problem = format_text("%s", ferror(file) ? strerror(errno) : "it has shrunk");
	json_object_set_new(sample->facts, "data_bytes", json_integer((json_int_t)contents.len));
	free(contents.arrays);
	return problem;
}

static char *read_stream(FILE *stream, const char *path, struct sample *sample)
{
	char *start = must(malloc(SAMPLE_MAX)), *problem;
	size_t len = fread(start, 1, SAMPLE_MAX, stream);

	if (ferror(stream) || !len) {
		problem = format_text("%s", ferror(stream) ? strerror(errno) : "it is empty");
	} else {
		FILE *file = must(fmemopen(start, len, "rb"));
		bool more = len == SAMPLE_MAX && getc(stream) != EOF;

		json_object_set_new(sample->facts, "bytes",
				    more ? json_null() : json_integer((json_int_t)len));
		problem = read_seekable(file, path, len, sample);
		fclose(file);
	}
	free(start);
	return problem;
}

char *read_sample(const char *path, struct sample *sample)
{
	FILE *file = strcmp(path, "-") != 0 ? fopen(path, "rb") : stdin;
	struct stat status = { 0 };
	char *problem;

	*sample = (struct sample){ 0 };
	if (!file)
		return format_text("%s", strerror(errno));
	sample->data = must(malloc(SAMPLE_MAX));
	sample->facts = must(json_object());
	fstat(fileno(file), &status);
	if (file != stdin && (S_ISDIR(status.st_mode) || comp_is_capture(path))) {
		problem = read_captures(path, S_ISDIR(status.st_mode), sample);
	} else if (S_ISREG(status.st_mode) && (size_t)status.st_size > SAMPLE_MAX) {
		json_object_set_new(sample->facts, "bytes", json_integer(status.st_size));
		problem = read_seekable(file, path, status.st_size, sample);
	} else {
		problem = read_stream(file, path, sample);
	}
	if (file != stdin)
		fclose(file);
	return problem;
}

void free_sample(struct sample *sample)
{
	free(sample->data);
	free(sample->pieces);
	json_decref(sample->facts);
}

/* By blocks, since a benchmark may stamp its buffer, and an MPI puts its header in front. */
double constant_share(const struct sample *sample)
{
	size_t blocks = sample->len / COMP_EAGER_MAX, constant = 0;

	for (size_t i = 0; i < blocks; i++) {
		const char *block = sample->data + i * COMP_EAGER_MAX;

		constant += !memcmp(block, block + PERIOD, COMP_EAGER_MAX - PERIOD);
	}
	return blocks ? (double)constant / (double)blocks : 0;
}
