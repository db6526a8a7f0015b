/* SPDX-License-Identifier: BSD-2-Clause */
/* Cuts a transfer where the application's descriptions begin and end. */
#include "pipeline/described.h"

#include <stdio.h>
#include <sys/param.h>

#include "codec/catalog.h"

_Static_assert((int)FI_COMP_F64 == (int)COMP_TYPE_F64, "the two lists of types must agree");

static const struct comp_table no_table;
static const struct comp_table *_Atomic table = &no_table;

void fi_comp_attach_v1(const struct comp_table *found)
{
	table = found;
}

void comp_described_attach(void)
{
	const struct comp_table *found =
		comp_loaded_symbol("libfabric-comp.so.1", "fi_comp_table_v1");

	if (found)
		table = found;
}

bool comp_described_any(void)
{
	return table->count;
}

/* The library cannot check a name, as it may be called before any plug-in is loaded. */
static const struct comp_codec *codec_named(const char *name)
{
	static atomic_flag explained = ATOMIC_FLAG_INIT;
	const struct comp_codec *codec = comp_codec_choose(name);
	char choices[COMP_CHOICES_TEXT_MAX];

	if (codec || atomic_flag_test_and_set(&explained))
		return codec;
	comp_codec_list_choices(choices);
	fprintf(stderr, "ofi_comp: ignoring the codec '%s' in a buffer's description; use %s\n",
		name, choices);
	return NULL;
}

/* Returns whether the first piece of [start, end) is described. */
static bool first_piece(uintptr_t start, uintptr_t end, struct comp_piece *piece)
{
	struct comp_described range;

	*piece = (struct comp_piece){ .len = end - start };
	if (!table->count || !table->find(start, end, &range))
		return false;
	piece->len = (range.start > start ? range.start : MIN(range.end, end)) - start;
	if (range.start > start || piece->len <= COMP_DESCRIBED_MIN)
		return false;
	piece->shape = (struct comp_shape){ .type = (enum comp_type)range.type,
					    .fields = range.fields,
					    .nx = range.nx,
					    .ny = range.ny,
					    .offset = start - range.start,
					    .bound = range.error_bound };
	if (range.error_bound > 0)
		piece->codec = comp_codec_for_shape(&piece->shape);
	else if (range.codec[0])
		piece->codec = codec_named(range.codec);
	return true;
}

struct comp_piece comp_piece_at(const struct comp_buffer *buffer, size_t offset, size_t limit)
{
	struct comp_piece piece;
	size_t at = offset;

	while (at < limit) {
		struct comp_segment segment = comp_buffer_at(buffer, at);
		uintptr_t start = (uintptr_t)segment.base;

		if (first_piece(start, start + MIN(segment.len, limit - at), &piece)) {
			if (at == offset)
				return piece;
			break;
		}
		at += piece.len;
	}
	return (struct comp_piece){ .len = at - offset };
}

size_t comp_piece_chunk_len(const struct comp_piece *piece, size_t len)
{
	size_t element = comp_type_size(piece->shape.type);

	if (len >= piece->len)
		return piece->len;
	return element && len > element ? len - (piece->shape.offset + len) % element : len;
}
