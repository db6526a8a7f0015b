/* SPDX-License-Identifier: BSD-2-Clause */
/* The provider's registry of codecs, as the tool uses it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tool.h"

bool load_plugins(void)
{
	const char *list = getenv("FI_OFI_COMP_PLUGINS");

	return !comp_plugin_load_all(list ? list : "");
}

const char *parse_codec(const char *text)
{
	char names[COMP_CHOICES_TEXT_MAX];

	if (!strcasecmp(text, "auto") || comp_codec_choose(text))
		return text;
	if (!strcasecmp(text, "grid") || !strcasecmp(text, "lossy"))
		usage_error("%s is only for buffers that the program describes; see "
			    "fi_comp_describe(3)",
			    text);
	/* A login node may lack a library that a plug-in needs, and that the job's hosts have. */
	if (!load_plugins()) {
		say("so it is left to the ranks to find the codec '%s'", printable(text));
		return text;
	}
	if (comp_codec_choose(text))
		return text;
	comp_codec_list_choices(names);
	usage_error("there is no codec '%s'; use one of %s, or name its plug-in in "
		    "FI_OFI_COMP_PLUGINS",
		    printable(text), names);
}

double value_at(const char *bytes, enum comp_type type)
{
	double wide;
	float narrow;

	if (type == COMP_TYPE_F64)
		return *(double *)memcpy(&wide, bytes, sizeof(wide));
	return *(float *)memcpy(&narrow, bytes, sizeof(narrow));
}

bool is_faithful(const struct comp_shape *shape, const char *plain, const char *copy, size_t len)
{
	size_t size = comp_type_size(shape->type), at = 0;

	for (; shape->bound && at + size <= len; at += size) {
		double error = value_at(plain + at, shape->type) - value_at(copy + at, shape->type);

		if (!(fabs(error) <= shape->bound) && memcmp(plain + at, copy + at, size) != 0)
			return false;
	}
	return !memcmp(plain + at, copy + at, len - at);
}
