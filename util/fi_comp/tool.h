/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_comp's commands, and what they share. See fi_comp(1). */
#ifndef TOOL_H
#define TOOL_H

#include <getopt.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "codec/catalog.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define EXIT_USAGE 2

struct command {
	const char *name, *summary, *help;
	/* argv[0] is the command's name. Returns the exit status. */
	int (*main)(int argc, char **argv);
};

extern const struct command run_command, compare_command, check_command, bench_command,
	report_command;

/* Arguments: main.c */

/* Ends every table of options. */
#define COMMON_OPTIONS \
	{ "json", no_argument, NULL, 'j' }, { "help", no_argument, NULL, 'h' }, \
		{ "version", no_argument, NULL, 'V' }, \
	{ \
		0 \
	}

extern bool as_json;

/* As getopt_long(), but deals with the common options and with mistakes itself. */
int next_option(int argc, char **argv, const struct option *options);
_Noreturn void usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The value of --option, which is at least 1, or a usage error. */
uint32_t parse_count(const char *option, const char *text);

/* Output: text.c. Returned strings last for the next few calls only. */

/* A line on standard error. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Text from outside, with what a terminal would obey written as \xNN. */
const char *printable(const char *text);
/* The same for JSON, where only bytes that are not UTF-8 need it. */
json_t *json_text(const char *text);
/* As printable(), and as one word for a shell. */
const char *quoted(const char *text);
/* As printable(), and as text in HTML. */
const char *html_text(const char *text);
const char *bytes_text(double bytes);
const char *seconds_text(double seconds);
/* The sizes in a class of comp_size_class(). */
const char *size_class_text(unsigned int index);
void print_json(FILE *file, const json_t *json);
/* Returns its argument, or exits if that is NULL for want of memory. */
void *must(void *allocated);
/* To be freed. */
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The progress bar: progress.c */

double wall_seconds(void);
void show_progress(double fraction, const char *label);
void hide_progress(void);

/* The registry: codecs.c */

/* Those of FI_OFI_COMP_PLUGINS. Says why if one does not load. */
bool load_plugins(void);
/* What FI_OFI_COMP_CODEC may be set to, or a usage error. */
const char *parse_codec(const char *text);
/* Whether copy is the same, or within the shape's bound if it has one. */
bool is_faithful(const struct comp_shape *shape, const char *plain, const char *copy, size_t len);
/* An f32 or f64. */
double value_at(const char *bytes, enum comp_type type);

/* Selecting the provider: provider.c */

/* "tcp" or "verbs", or a usage error. */
const char *parse_lower(const char *text);
/*
 * Sets FI_PROVIDER_PATH and FI_PROVIDER for this process and its children. lower may be NULL.
 * So may words, those of the job. Returns the provider's folder, or NULL with what to do in
 * *advice.
 */
const char *select_provider(const char *lower, const json_t *words, const char **advice);

/* Intel MPI: intel.c */

/* The folder of its libfabric's plug-ins, to be freed, or NULL if the job has no such thing. */
char *find_intel_plugins(const json_t *words);
void adopt_intel_provider(void);
void load_beside_intel_plugins(const char *plugins, const char *provider_folder);

/* Opening the provider in this process: load.c */

#define ADVICE_TO_LOAD "Install the library that is named, or install comp again"
#define ADVICE_TO_LOG "FI_LOG_LEVEL=warn shows what libfabric and comp have to say"

/* Returns the problem, to be freed, or NULL. */
char *load_provider(const char *folder);
/* For a negative FI_E* code. */
const char *advice_for(int error);

/* Has every MPI that it knows use libfabric and pass FI_* to its ranks: launchers.c */
void prepare_launchers(char **command);

/* Summing a folder of statistics: summary.c */

/* The names in a folder, as the keys of an object. NULL with errno set if it cannot be read. */
json_t *list_folder(const char *folder);
/*
 * What `report --json` prints, from the files that are the keys of names. If step is not NULL,
 * only those of that Slurm step count. If processes is not NULL, it gets the "label", "number",
 * "addresses" and "peers" of each.
 */
json_t *summarise(const char *folder, json_t *names, const char *step, json_t *processes);
/* As list_folder(), for the files of captured messages: captures.c */
json_t *list_captures(const char *folder);

/* Files that were copied: copies.c. originals is an object that starts empty. */

void note_original(json_t *originals, const char *name, const json_t *record);
/* The name of the latest file noted for the record's process, or NULL. */
const char *original_of(const json_t *originals, const json_t *record);

/* The summary in words: report.c */

/* For a key of "raw_bytes". */
const char *reason_text(const char *key);
void name_skipped_files(const json_t *summary);
/* In these each line starts with lead. First, who took part and the bytes saved. */
void print_figures(FILE *file, const char *lead, const json_t *summary);
/* What the figures leave out. */
void print_gaps(FILE *file, const char *lead, const json_t *summary);
/* Why processes could not open comp. Returns whether any had said. */
bool print_failures(FILE *file, const char *lead, const json_t *summary);

static inline const char *plural(double count, const char *ending)
{
	return count == 1 ? "" : ending;
}

static inline double percent(double part, double whole)
{
	return whole ? 100 * part / whole : 0;
}

static inline double ratio(double plain, double coded)
{
	return coded ? plain / coded : 1;
}

static inline json_t *member(const json_t *object, const char *key)
{
	return json_object_get(object, key);
}

static inline const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static inline double number_of(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

#endif /* TOOL_H */
