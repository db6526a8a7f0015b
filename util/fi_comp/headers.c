/* SPDX-License-Identifier: BSD-2-Clause */
/* What a file's first bytes say of the rest: NumPy's and safetensors' headers, and compression. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "codec/pack/format.h"
#include "sample.h"

#define NPY_MAGIC "\x93NUMPY"
/* safetensors' own limit. */
#define HEADER_MAX 100000000
/* NumPy's own limit, and one more for the halves of a complex number. */
#define AXES_MAX 65
#define MAGIC(text) text, sizeof(text) - 1

struct axes {
	uint64_t extents[AXES_MAX]; /* the slowest first */
	size_t count;
};

static void add_axis(struct axes *axes, uint64_t extent)
{
	if (extent > 1 && axes->count < AXES_MAX)
		axes->extents[axes->count++] = extent;
}

/* A short last axis is a record, such as x, y and z. The slowest axis needs no extent. */
static struct comp_shape shape_of(enum comp_type type, struct axes axes)
{
	struct comp_shape shape = { .type = type };
	uint32_t *slots[] = { &shape.fields, &shape.nx, &shape.ny };
	size_t slot = axes.count && axes.extents[axes.count - 1] > PACK_STRIDE_MAX;

	while (type && axes.count > 1 && slot < ARRAY_SIZE(slots)) {
		uint64_t extent = axes.extents[--axes.count];

		*slots[slot++] = MIN(extent, UINT32_MAX);
	}
	return shape;
}

/* A file may be the start of a larger one. */
static void add_array(struct contents *contents, uint64_t size, struct array array)
{
	if (array.start >= size || !array.len)
		return;
	array.len = MIN(array.len, size - array.start);
	if (powerof2(contents->count))
		contents->arrays = must(reallocarray(contents->arrays, 2 * contents->count + 1,
						     sizeof(*contents->arrays)));
	contents->arrays[contents->count++] = array;
	contents->len += array.len;
}

/* Counts a type's bytes. name is the file's own, for a type that comp does not know. */
static void note_type(json_t *facts, enum comp_type type, const char *name, uint64_t len)
{
	json_t *types = member(facts, "types");
	const char *key = type ? type_name(type) : printable(name);

	if (len)
		json_object_set_new(
			types, key,
			json_integer(json_integer_value(member(types, key)) + (json_int_t)len));
}

static void note_format(json_t *facts, const char *format)
{
	json_object_update_new(facts, json_pack("{ss s{}}", "format", format, "types"));
}

/* To be freed. NULL if the file is too short. */
static char *read_text(FILE *file, uint64_t at, uint64_t len)
{
	char *text = len && len <= HEADER_MAX ? must(calloc(len + 1, 1)) : NULL;

	if (text && !fseeko(file, (off_t)at, SEEK_SET) && fread(text, len, 1, file))
		return text;
	free(text);
	return NULL;
}

/* In the text of a Python dict. The last counts, since a structured type has names of its own. */
static const char *value_of(const char *dict, const char *key)
{
	const char *value = NULL;

	for (const char *at = dict; (at = strstr(at, key));) {
		at += strlen(key);
		at += strspn(at, "'\" ");
		if (*at == ':')
			value = at + 1 + strspn(at + 1, " ");
	}
	return value;
}

/* descr is such as <f4. Only little-endian numbers have a type for comp. */
static enum comp_type npy_type(const char *descr)
{
	static const char *const codes[] = {
		[COMP_TYPE_I8] = " i1 u1 b1 ", [COMP_TYPE_I16] = " i2 u2 ",
		[COMP_TYPE_I32] = " i4 u4 ",   [COMP_TYPE_I64] = " i8 u8 M8 m8 ",
		[COMP_TYPE_F16] = " f2 ",      [COMP_TYPE_BF16] = "",
		[COMP_TYPE_F32] = " f4 c8 ",   [COMP_TYPE_F64] = " f8 c16 ",
	};
	enum comp_type type = COMP_TYPE_F64;
	char *code;

	if (!*descr || !strchr("<|=", *descr))
		return COMP_TYPE_UNKNOWN;
	code = format_text(" %.*s ", (int)strcspn(descr + 1, "["), descr + 1);
	while (type && !strstr(codes[type], code))
		type--;
	free(code);
	return type;
}

static struct axes npy_axes(const char *tuple, bool fortran_order)
{
	struct axes listed = { 0 }, axes = { 0 };
	char *end;

	for (tuple += strspn(tuple, "( "); isdigit((unsigned char)*tuple);
	     tuple = end + strspn(end, "L, "))
		add_axis(&listed, strtoull(tuple, &end, 10));
	for (size_t i = listed.count; i; i--)
		add_axis(&axes, listed.extents[i - 1]);
	return fortran_order ? axes : listed;
}

static char *parse_npy(const char *dict, struct array *array, json_t *facts)
{
	const char *descr = value_of(dict, "descr"), *order = value_of(dict, "fortran_order");
	const char *tuple = value_of(dict, "shape");
	struct axes axes;
	char *name;

	if (!descr || !*descr || !order || !tuple)
		return format_text("its NumPy header is damaged");
	if (!strncmp(descr + 1, "|O", 2))
		return format_text("it holds pickled Python objects, and not an array of numbers");
	name = must(*descr == '[' ? strdup("records")
				  : strndup(descr + 1, strcspn(descr + 1, "'\"")));
	axes = npy_axes(tuple, *order == 'T');
	if (*name && name[1] == 'c')
		add_axis(&axes, 2);
	array->shape = shape_of(npy_type(name), axes);
	note_format(facts, "npy");
	note_type(facts, array->shape.type, name, array->len);
	free(name);
	return NULL;
}

static char *read_npy(FILE *file, const unsigned char *head, uint64_t size,
		      struct contents *contents, json_t *facts)
{
	/* The header's length has two bytes in version 1, and four since. */
	size_t width = head[6] == 1 ? 2 : 4;
	struct array array;
	char *dict, *problem;
	uint32_t len = 0;

	memcpy(&len, head + 8, width);
	dict = read_text(file, 8 + width, len);
	if (!dict)
		return format_text("its NumPy header is cut short");
	array = (struct array){ .start = 8 + width + len, .len = size - 8 - width - len };
	problem = parse_npy(dict, &array, facts);
	add_array(contents, size, array);
	free(dict);
	return problem;
}

static enum comp_type tensor_type(const char *dtype)
{
	static const char *const dtypes[][2] = {
		[COMP_TYPE_I8] = { "I8", "U8" },    [COMP_TYPE_I16] = { "I16", "U16" },
		[COMP_TYPE_I32] = { "I32", "U32" }, [COMP_TYPE_I64] = { "I64", "U64" },
		[COMP_TYPE_F16] = { "F16", "F16" }, [COMP_TYPE_BF16] = { "BF16", "BF16" },
		[COMP_TYPE_F32] = { "F32", "F32" }, [COMP_TYPE_F64] = { "F64", "F64" },
	};
	enum comp_type type = COMP_TYPE_F64;

	while (type && strcmp(dtype, dtypes[type][0]) != 0 && strcmp(dtype, dtypes[type][1]) != 0)
		type--;
	return type;
}

static bool add_tensor(const json_t *tensor, uint64_t base, uint64_t size,
		       struct contents *contents, json_t *facts)
{
	uint64_t before = contents->len;
	struct axes axes = { 0 };
	json_t *extents, *extent;
	json_int_t start, end;
	const char *dtype;
	size_t i;

	if (json_unpack((json_t *)tensor, "{ss so s[II]}", "dtype", &dtype, "shape", &extents,
			"data_offsets", &start, &end) ||
	    start < 0 || end < start)
		return false;
	json_array_foreach(extents, i, extent)
		add_axis(&axes, json_integer_value(extent));
	add_array(contents, size,
		  (struct array){ base + start, end - start, shape_of(tensor_type(dtype), axes) });
	note_type(facts, tensor_type(dtype), dtype, contents->len - before);
	return contents->len <= size - base;
}

static int by_start(const void *one, const void *other)
{
	uint64_t a = ((const struct array *)one)->start, b = ((const struct array *)other)->start;

	return (a > b) - (a < b);
}

static char *read_tensors(json_t *header, uint64_t base, uint64_t size, struct contents *contents,
			  json_t *facts)
{
	const char *name;
	json_t *tensor;

	note_format(facts, "safetensors");
	json_object_del(header, "__metadata__");
	json_object_foreach(header, name, tensor) {
		if (!add_tensor(tensor, base, size, contents, facts))
			return format_text("its safetensors header is damaged at '%s'",
					   printable(name));
	}
	if (contents->count)
		qsort(contents->arrays, contents->count, sizeof(*contents->arrays), by_start);
	return NULL;
}

/* The format has no magic number: it starts with the length of a JSON object. */
static json_t *safetensors_header(FILE *file, const unsigned char *head, uint64_t *len)
{
	json_t *header;
	char *text;

	memcpy(len, head, sizeof(*len));
	text = head[sizeof(*len)] == '{' ? read_text(file, sizeof(*len), *len) : NULL;
	header = text ? json_loads(text, 0, NULL) : NULL;
	free(text);
	return header;
}

static const char *compression_of(const unsigned char *head)
{
	static const struct {
		const char *name, *magic;
		size_t len;
	} formats[] = {
		{ "gzip", MAGIC("\x1f\x8b\x08") },     { "zstd", MAGIC("\x28\xb5\x2f\xfd") },
		{ "xz", MAGIC("\xfd\x37zXZ") },	       { "lz4", MAGIC("\x04\x22\x4d\x18") },
		{ "7z", MAGIC("7z\xbc\xaf\x27\x1c") }, { "PNG", MAGIC("\x89PNG\r\n") },
		{ "JPEG", MAGIC("\xff\xd8\xff\xe0") }, { "JPEG", MAGIC("\xff\xd8\xff\xe1") },
		{ "JPEG", MAGIC("\xff\xd8\xff\xdb") },
	};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (!memcmp(head, formats[i].magic, formats[i].len))
			return formats[i].name;
	}
	if (!memcmp(head, MAGIC("BZh")) && !memcmp(head + 4, MAGIC("1AY&SY")))
		return "bzip2";
	/* Byte 8 is the first member's method. numpy.savez() and torch.save() only store. */
	return !memcmp(head, MAGIC("PK\3\4")) && head[8] ? "zip" : NULL;
}

static char *read_plain(const char *path, const unsigned char *head, uint64_t size,
			struct contents *contents, json_t *facts)
{
	const char *suffix = strrchr(path, '.'), *compression = compression_of(head);

	if (compression)
		json_object_set_new(facts, "compressed", json_string(compression));
	else if (!memcmp(head, MAGIC("PK\3\4")))
		json_object_set_new(facts, "format", json_string("zip"));
	else if (suffix && (!strcasecmp(suffix, ".npy") || !strcasecmp(suffix, ".safetensors")))
		return format_text(
			"it has no whole %s header%s", suffix,
			memcmp(head, MAGIC("version http")) != 0
				? "; to measure it as raw bytes, give it as standard input"
				: ": it is a pointer of Git LFS, so run 'git lfs pull'");
	add_array(contents, size, (struct array){ .len = size });
	return NULL;
}

char *read_contents(FILE *file, const char *path, uint64_t size, struct contents *contents,
		    json_t *facts)
{
	unsigned char head[16] = { 0 };
	json_t *header;
	char *problem;
	uint64_t len;

	rewind(file);
	if (fread(head, 1, sizeof(head), file) >= strlen(NPY_MAGIC) &&
	    !memcmp(head, MAGIC(NPY_MAGIC)))
		return read_npy(file, head, size, contents, facts);
	header = safetensors_header(file, head, &len);
	if (!header)
		return read_plain(path, head, size, contents, facts);
	problem = read_tensors(header, sizeof(len) + len, size, contents, facts);
	json_decref(header);
	return problem;
}
