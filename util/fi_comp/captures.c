/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the messages that a job's processes captured. docs/statistics.md has the format. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "sample.h"
#include "stats/capture_format.h"
#include "stats/record.h"

/* The files are read twice: to choose a level at which all of them together fit, and to take it. */
struct reading {
	struct sample *sample; /* NULL the first time */
	uint32_t level;
	uint64_t by_level[COMP_CAPTURE_LEVELS], by_size[COMP_SIZE_CLASSES];
};

static const char *read_header(FILE *file, struct comp_capture_header *header)
{
	if (!fread(header, sizeof(*header), 1, file) ||
	    memcmp(header->magic, COMP_CAPTURE_MAGIC, sizeof(header->magic)) != 0)
		return "it is not a capture of comp's";
	if (header->version != COMP_CAPTURE_VERSION)
		return "it is from another version of comp";
	return header->level < COMP_CAPTURE_LEVELS ? NULL : "it is damaged";
}

static bool may_follow(const struct comp_capture_piece *piece,
		       const struct comp_capture_piece *last)
{
	return piece->len && piece->len <= COMP_CHUNK_MAX && piece->offset < piece->size &&
	       piece->len <= piece->size - piece->offset && piece->level < COMP_CAPTURE_LEVELS &&
	       (piece->message == last->message ? piece->offset >= last->offset + last->len
						: piece->message > last->message);
}

static void take_piece(struct reading *reading, FILE *file, const struct comp_capture_piece *piece)
{
	reading->by_level[piece->level] += piece->len;
	if (!reading->sample || piece->level < reading->level)
		return;
	reading->by_size[comp_size_class(piece->size)] += piece->len;
	if (piece->size > COMP_EAGER_MAX)
		add_piece(reading->sample, file,
			  (struct piece){ .len = piece->len,
					  .size = piece->size,
					  .shape.offset = piece->offset });
}

/* Returns where the whole pieces end. A process that is killed may leave part of one. */
static off_t read_pieces(struct reading *reading, FILE *file, off_t size)
{
	struct comp_capture_piece piece, last = { 0 };
	off_t at = sizeof(struct comp_capture_header);

	while (!fseeko(file, at, SEEK_SET) && fread(&piece, sizeof(piece), 1, file) &&
	       may_follow(&piece, &last) && (off_t)sizeof(piece) + piece.len <= size - at) {
		take_piece(reading, file, &piece);
		at += (off_t)sizeof(piece) + piece.len;
		last = piece;
	}
	return at;
}

/* Returns why the file cannot be used, or NULL. */
static const char *read_capture(struct reading *reading, const char *path)
{
	struct comp_capture_header header;
	const char *problem;
	struct stat status;
	FILE *file;

	if (!stat(path, &status) && !S_ISREG(status.st_mode))
		return "it is not a file";
	file = fopen(path, "rb");
	if (!file)
		return strerror(errno);
	problem = read_header(file, &header);
	if (!problem) {
		off_t end = read_pieces(reading, file, status.st_size);

		reading->level = MAX(reading->level, header.level);
		if (end < status.st_size && reading->sample)
			say("%s is cut short or damaged, so only its first %s are used",
			    printable(path), bytes_text((double)end));
	}
	fclose(file);
	return problem;
}

/* Returns how many files were read. */
static size_t read_all(struct reading *reading, const char *folder, json_t *names)
{
	const char *name;
	size_t count = 0;
	json_t *unused;

	json_object_foreach(names, name, unused) {
		char *path = folder ? format_text("%s/%s", folder, name) : must(strdup(name));
		const char *problem = read_capture(reading, path);

		if (problem && reading->sample)
			say("skipped %s: %s", printable(path), problem);
		count += !problem;
		free(path);
	}
	return count;
}

/* With one level for all files, each process has the share of the sample that it had of the job. */
static uint32_t level_that_fits(const struct reading *reading)
{
	uint32_t level = COMP_CAPTURE_LEVELS;

	for (uint64_t bytes = 0; level > reading->level; level--) {
		bytes += reading->by_level[level - 1];
		if (bytes > SAMPLE_MAX)
			break;
	}
	return level;
}

static void describe(const struct reading *reading, size_t processes, struct sample *sample)
{
	double sent = ldexp((double)(sample->len + sample->small), (int)reading->level);
	json_t *sizes = must(json_object());

	for (unsigned int i = 0; i < COMP_SIZE_CLASSES; i++) {
		if (reading->by_size[i])
			json_object_set_new(sizes, comp_size_class_key(i),
					    json_integer((json_int_t)reading->by_size[i]));
	}
	json_object_update_new(sample->facts,
			       json_pack("{ss sI sI so}", "format", "capture", "bytes",
					 (json_int_t)fmin(sent, 0x1p62), "processes",
					 (json_int_t)processes, "sizes", sizes));
}

json_t *list_captures(const char *folder)
{
	json_t *names = list_folder(folder), *unused;
	const char *name;
	void *next;

	json_object_foreach_safe(names, next, name, unused)
	{
		if (!comp_is_capture(name))
			json_object_del(names, name);
	}
	return names;
}

char *read_captures(const char *path, bool is_folder, struct sample *sample)
{
	json_t *names = is_folder ? list_captures(path) : must(json_object());
	const char *folder = is_folder ? path : NULL;
	struct reading reading = { 0 };
	size_t processes;

	if (!names)
		return format_text("%s", strerror(errno));
	if (!is_folder)
		json_object_set_new_nocheck(names, path, json_null());
	read_all(&reading, folder, names);
	reading = (struct reading){ .sample = sample, .level = level_that_fits(&reading) };
	processes = read_all(&reading, folder, names);
	json_decref(names);
	sample->small = reading.by_size[0];
	if (!sample->len && !sample->small)
		return format_text("it has no messages from 'fi_comp run --capture'%s",
				   is_folder ? ". To measure the files in it, name them" : "");
	describe(&reading, processes, sample);
	return NULL;
}
