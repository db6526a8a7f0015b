/* SPDX-License-Identifier: BSD-2-Clause */
/* Every codec, built in or loaded, as the user, the statistics and the wire know it. */
#ifndef COMP_CATALOG_H
#define COMP_CATALOG_H

#include "codec/plugin.h"

/* Statistics count by number, since ids are too far apart for their arrays. */
#define COMP_NUMBER_SHAPED 8
#define COMP_NUMBER_PLUGIN 10
#define COMP_NUMBER_COUNT (COMP_NUMBER_PLUGIN + 1 + COMP_PLUGINS_MAX)

static inline unsigned int comp_codec_number(unsigned int id)
{
	if (id < COMP_CODEC_GRID)
		return id;
	return id < COMP_CODEC_PLUGIN ? id - COMP_CODEC_GRID + COMP_NUMBER_SHAPED
				      : id - COMP_CODEC_PLUGIN + COMP_NUMBER_PLUGIN;
}

/* NULL if no codec has it. */
const struct comp_codec *comp_codec_by_number(unsigned int number);

/* The codecs that can be asked for by name, none of which loses anything. NULL after the last. */
const struct comp_codec *comp_codec_choice(unsigned int index);
/* The one of those with this name, in any letter case, or NULL. */
const struct comp_codec *comp_codec_choose(const char *name);

/* "auto" and their names, with commas between. */
#define COMP_CHOICES_TEXT_MAX 256
void comp_codec_list_choices(char text[COMP_CHOICES_TEXT_MAX]);

bool comp_codec_name_is_taken(const char *name);

/* As comp_encode_hinted(), for plug-ins too. */
static inline size_t comp_codec_encode_hinted(const struct comp_codec *codec,
					      struct comp_codec_state *state,
					      const struct comp_shape *shape,
					      struct comp_hint *hint, const void *src, size_t len,
					      void *dst, size_t cap)
{
	if (codec->id >= COMP_CODEC_PLUGIN)
		return comp_plugin_encode(codec, state, shape, src, len, dst, cap);
	return comp_encode_hinted(codec, state, shape, hint, src, len, dst, cap);
}

static inline size_t comp_codec_encode(const struct comp_codec *codec,
				       struct comp_codec_state *state,
				       const struct comp_shape *shape, const void *src, size_t len,
				       void *dst, size_t cap)
{
	return comp_codec_encode_hinted(codec, state, shape, NULL, src, len, dst, cap);
}

static inline uint8_t comp_codec_wire_id(unsigned int id)
{
	return id < COMP_CODEC_PLUGIN ? id : COMP_CODEC_PLUGIN;
}

/* The codec of a chunk from a peer or a frame, or NULL if there is no such thing. */
static inline const struct comp_codec *comp_codec_of_chunk(uint8_t wire_id, const void *coded,
							   size_t len)
{
	if (wire_id < COMP_CODEC_PLUGIN)
		return comp_codec_by_id(wire_id);
	return wire_id == COMP_CODEC_PLUGIN ? comp_plugin_for_chunk(coded, len) : NULL;
}

#endif /* COMP_CATALOG_H */
