/* SPDX-License-Identifier: BSD-2-Clause */
/* Of the statistics files that one process wrote, finds the one to be summed. */
#include <stdlib.h>
#include <string.h>

#include "tool.h"

/* A file with no id is known only by its whole text, which has ports and times in it. */
static char *identity_of(const json_t *record)
{
	if (text_of(record, "id"))
		return format_text("%s %s", text_of(record, "host"), text_of(record, "id"));
	return must(json_dumps(record, JSON_COMPACT | JSON_SORT_KEYS));
}

/* A copy may have been made while the process ran. Counts only grow. */
static double progress_of(const json_t *record)
{
	const json_t *totals = member(record, "totals");

	return number_of(member(totals, "sent"), "wire_bytes") +
	       number_of(member(totals, "received"), "wire_bytes") +
	       (json_is_true(member(record, "complete")) ? 0.5 : 0);
}

/* Of equals the shorter name wins, as that of a copy has usually been added to. */
void note_original(json_t *originals, const char *name, const json_t *record)
{
	char *identity = identity_of(record);
	const json_t *rival = member(originals, identity);
	double lead = progress_of(record) - number_of(rival, "progress");

	if (!rival || lead > 0 || (lead == 0 && strlen(name) < strlen(text_of(rival, "name"))))
		json_object_set_new(originals, identity,
				    json_pack("{so sf}", "name", json_string_nocheck(name),
					      "progress", progress_of(record)));
	free(identity);
}

const char *original_of(const json_t *originals, const json_t *record)
{
	char *identity = identity_of(record);
	const char *name = text_of(member(originals, identity), "name");

	free(identity);
	return name;
}
