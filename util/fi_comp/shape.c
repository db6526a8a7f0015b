/* SPDX-License-Identifier: BSD-2-Clause */
/* The options of fi_comp bench that describe a file, as fi_comp_describe() does a buffer. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "sample.h"

static const char *const type_names[][3] = {
	[COMP_TYPE_I8] = { "int8", "i8", "uint8" },
	[COMP_TYPE_I16] = { "int16", "i16", "uint16" },
	[COMP_TYPE_I32] = { "int32", "i32", "uint32" },
	[COMP_TYPE_I64] = { "int64", "i64", "uint64" },
	[COMP_TYPE_F16] = { "f16", "half", "float16" },
	[COMP_TYPE_BF16] = { "bf16", "bfloat16", "bf16" },
	[COMP_TYPE_F32] = { "f32", "float", "float32" },
	[COMP_TYPE_F64] = { "f64", "double", "float64" },
};

const char *type_name(enum comp_type type)
{
	return type_names[type][0];
}

static enum comp_type find_type(const char *text)
{
	for (enum comp_type type = COMP_TYPE_I8; type < ARRAY_SIZE(type_names); type++) {
		for (size_t i = 0; i < ARRAY_SIZE(type_names[type]); i++) {
			if (!strcasecmp(text, type_names[type][i]))
				return type;
		}
	}
	return COMP_TYPE_UNKNOWN;
}

static enum comp_type parse_type(const char *text)
{
	if (!find_type(text))
		usage_error(
			"--type takes int8, int16, int32, int64, f16, bf16, f32 or f64, not '%s'",
			printable(text));
	return find_type(text);
}

static double parse_bound(const char *text)
{
	char *end;
	double bound = strtod(text, &end);

	if (*end || !isfinite(bound) || bound <= 0)
		usage_error("--bound takes a number above 0, such as 1e-4, not '%s'",
			    printable(text));
	return bound;
}

void parse_shape_option(int option, const char *text, struct comp_shape *shape)
{
	if (option == 't')
		shape->type = parse_type(text);
	else if (option == 'f')
		shape->fields = parse_count("fields", text);
	else if (option == 'x')
		shape->nx = parse_count("nx", text);
	else if (option == 'y')
		shape->ny = parse_count("ny", text);
	else
		shape->bound = parse_bound(text);
}

static bool takes_bound(enum comp_type type)
{
	return type == COMP_TYPE_F32 || type == COMP_TYPE_F64;
}

void check_shape_options(const struct comp_shape *shape)
{
	if (shape->bound && shape->type && !takes_bound(shape->type))
		usage_error("--bound needs --type f32 or f64");
	if (shape->ny && !shape->nx)
		usage_error("--ny needs --nx; a 2-D grid takes --nx alone");
}

/* Values read as another type are nonsense, which a bound may then wipe out at any ratio. */
static char *find_contradiction(const struct comp_shape *options, const char *path,
				const json_t *facts)
{
	enum comp_type named = strrchr(path, '.') ? find_type(strrchr(path, '.') + 1) : 0;
	const char *format = text_of(facts, "format"), *name;
	json_t *types = member(facts, "types"), *unused;

	if (!options->type && !options->bound && !options->fields && !options->nx)
		return NULL;
	if (text_of(facts, "compressed"))
		return format_text(
			"it is already compressed (%s), so it is no array. Unpack it first",
			text_of(facts, "compressed"));
	if (format && !strcmp(format, "zip"))
		return format_text("it is a zip archive, so it is no array. Unpack it first");
	json_object_foreach(options->type ? types : NULL, name, unused) {
		if (strcmp(name, type_name(options->type)) != 0)
			return format_text("its header says that it holds %s, and not %s. Leave "
					   "--type out",
					   name, type_name(options->type));
	}
	if (options->type && !types && named && named != options->type)
		return format_text("its name says that it holds %s, and not %s. If the name is "
				   "wrong, give the file as standard input",
				   type_name(named), type_name(options->type));
	if (options->bound && types && !member(types, "f32") && !member(types, "f64"))
		return format_text("--bound needs f32 or f64, and its header has neither");
	if (!options->type && !types)
		return format_text("it has no header that gives a type, so %s",
				   options->bound ? "--bound needs --type f32 or f64"
						  : "--fields and --nx need --type");
	return NULL;
}

char *apply_shape(const struct comp_shape *options, const char *path, struct sample *sample)
{
	char *problem = find_contradiction(options, path, sample->facts);

	for (size_t i = 0; i < sample->count && !problem; i++) {
		struct comp_shape *shape = &sample->pieces[i].shape;

		if (options->type)
			shape->type = options->type;
		if (takes_bound(shape->type))
			shape->bound = options->bound;
		if (options->fields || options->nx) {
			shape->fields = options->fields;
			shape->nx = options->nx;
			shape->ny = options->ny;
		}
	}
	return problem;
}

double vanishing_share(const struct sample *sample)
{
	size_t values = 0, vanishing = 0;

	for (size_t i = 0; i < sample->count; i++) {
		const struct piece *piece = &sample->pieces[i];
		size_t size = comp_type_size(piece->shape.type);

		for (size_t at = 0; piece->shape.bound && at + size <= piece->len; at += size) {
			double value = value_at(sample->data + piece->at + at, piece->shape.type);

			values += value != 0;
			vanishing += value != 0 && fabs(value) <= piece->shape.bound;
		}
	}
	return values ? (double)vanishing / (double)values : 0;
}
