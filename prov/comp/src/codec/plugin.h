/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Codecs that are loaded at run time. Their ids follow COMP_CODEC_PLUGIN in the order of loading,
 * and so mean nothing to a peer. Every chunk of theirs travels as COMP_CODEC_PLUGIN, behind a
 * label that says whose it is. As a local id, that one stands for a plug-in that is missing.
 */
#ifndef COMP_PLUGIN_H
#define COMP_PLUGIN_H

#include <rdma/fi_comp.h>
#include <stdbool.h>

#include "codec/shape.h"

#define COMP_PLUGINS_MAX 5

struct comp_plugin_label {
	char name[FI_COMP_NAME_MAX]; /* padded with zeros */
	uint32_t format;
};

struct comp_plugin {
	struct comp_codec codec; /* it encodes only through comp_codec_encode() */
	struct comp_plugin_label label;
	struct fi_comp_plugin calls;
	void *library;
};

/*
 * Loads for good those in a value of FI_OFI_COMP_PLUGINS that are not loaded yet. Returns 0 or a
 * negative errno, having said why on standard error.
 */
int comp_plugin_load_all(const char *list);

/* NULL unless this is the id of a loaded plug-in. */
const struct comp_plugin *comp_plugin_of(unsigned int id);
/* For comp_codec_by_id(). */
const struct comp_codec *comp_plugin_codec(unsigned int id);
/* The codec of a labelled chunk; NULL if it has no label. A missing one gives -EOPNOTSUPP. */
const struct comp_codec *comp_plugin_for_chunk(const void *coded, size_t len);

/* For comp_codec_encode(). */
size_t comp_plugin_encode(const struct comp_codec *codec, struct comp_codec_state *state,
			  const struct comp_shape *shape, const void *src, size_t len, void *dst,
			  size_t cap);
/* Tells an encoder of a shape, which may be NULL. *room must last as long as the chunk. */
void comp_plugin_describe(struct fi_comp_chunk *chunk, const struct comp_shape *shape,
			  struct fi_comp_description *room);

#endif /* COMP_PLUGIN_H */
