/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of a user's file, or of a job's captured messages, that bench measures. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <stdint.h>

#include "base/limits.h"
#include "tool.h"

/* Of a larger file, this much is read: chunks from all over it, or the start of a pipe. */
#define SAMPLE_CHUNKS 256
#define SAMPLE_MAX (SAMPLE_CHUNKS * (size_t)COMP_CHUNK_MAX)

/* A chunk of a message. A file counts as one message, and so does each tensor in it. */
struct piece {
	size_t at, len; /* in the sample's data */
	uint64_t size;	/* of the message */
	struct comp_shape shape;
};

struct sample {
	char *data;
	size_t len;
	struct piece *pieces;
	size_t count;
	uint64_t small; /* captured bytes of messages that are never coded, and have no pieces */
	/* What the result says of the source: "bytes", "format" and so on. See fi_comp(1). */
	json_t *facts;
};

/* Those that return a text return the problem, to be freed, or NULL. */

/* sample.c. "-" is standard input. The sample is to be freed after a failure too. */
char *read_sample(const char *path, struct sample *sample);
void free_sample(struct sample *sample);
/* Reads the piece's bytes from where the file stands. Returns false if they are not all there. */
bool add_piece(struct sample *sample, FILE *file, struct piece piece);
/* The share of the sample's data that only repeats one value. */
double constant_share(const struct sample *sample);

/* Files that fi_comp run --capture left, or a folder of them: captures.c */
char *read_captures(const char *path, bool is_folder, struct sample *sample);

/* What a file's first bytes say of the rest: headers.c */

struct array {
	uint64_t start, len;
	struct comp_shape shape;
};

struct contents {
	struct array *arrays; /* in the file's order, within it, and none empty */
	size_t count;
	uint64_t len; /* of all together */
};

char *read_contents(FILE *file, const char *path, uint64_t size, struct contents *contents,
		    json_t *facts);

/* Types and layouts: shape.c */

const char *type_name(enum comp_type type);
/* Takes one of the options --type, --fields, --nx, --ny and --bound, by its first letter. */
void parse_shape_option(int option, const char *text, struct comp_shape *shape);
void check_shape_options(const struct comp_shape *shape);
/* Gives every piece what the options say, unless its file says otherwise. */
char *apply_shape(const struct comp_shape *options, const char *path, struct sample *sample);
/* The share of the values with a bound that lie within it of zero. */
double vanishing_share(const struct sample *sample);

#endif /* SAMPLE_H */
