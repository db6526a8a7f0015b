/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers and their units as people type them. */
#include "settings/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define ONE_OF(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Moves *text past the first of the words that it starts with, in any letter case. */
static bool take(const char **text, const char *const *words)
{
	for (; *words; words++) {
		if (!strncasecmp(*text, *words, strlen(*words))) {
			*text += strlen(*words);
			return true;
		}
	}
	return false;
}

/* Web pages put a no-break space before a unit. */
const char *comp_skip_blanks(const char *text)
{
	while (take(&text, ONE_OF(" ", "\t", "\r", "\n", "\u00a0", "\u202f")))
		continue;
	return text;
}

bool comp_is_word(const char *text, const char *word)
{
	text = comp_skip_blanks(text);
	return take(&text, ONE_OF(word)) && !*comp_skip_blanks(text);
}

/* Not strtod(), whose decimal point follows the application's locale. */
static const char *parse_decimal(const char *text, double *value)
{
	char *end;
	double place = 1;

	text = comp_skip_blanks(text);
	if (!isdigit((unsigned char)*text))
		return NULL;
	*value = (double)strtoull(text, &end, 10);
	if (*end == '.') {
		while (isdigit((unsigned char)*++end)) {
			place /= 10;
			*value += (*end - '0') * place;
		}
	}
	return comp_skip_blanks(end);
}

/* Applies a k, M, G or T at the start of unit, and returns what follows it. */
static const char *parse_prefix(const char *unit, double step, double *value)
{
	static const char *const prefixes[][4] = {
		{ "kilo", "k" }, { "mega", "m" }, { "giga", "gig", "g" }, { "tera", "t" }
	};
	double factor = 1;

	for (size_t i = 0; i < sizeof(prefixes) / sizeof(prefixes[0]); i++) {
		factor *= step;
		if (take(&unit, prefixes[i])) {
			*value *= factor;
			break;
		}
	}
	return unit;
}

bool comp_parse_count(const char *text, double *value)
{
	const char *rest = parse_decimal(text, value);

	return rest && !*rest && !strchr(text, '.');
}

/* The words that libfabric's own switches take. */
bool comp_parse_switch(const char *text, double *value)
{
	*value = comp_is_word(text, "1") || comp_is_word(text, "yes") || comp_is_word(text, "on") ||
		 comp_is_word(text, "true");
	return *value || comp_is_word(text, "0") || comp_is_word(text, "no") ||
	       comp_is_word(text, "off") || comp_is_word(text, "false");
}

bool comp_parse_size(const char *text, double *bytes)
{
	const char *unit = parse_decimal(text, bytes);

	if (!unit)
		return false;
	unit = parse_prefix(unit, 1024, bytes);
	return comp_is_word(unit, "") || comp_is_word(unit, "b") || comp_is_word(unit, "ib");
}

/* As in 10GBASE-T and 1000baseT/Full. A bare 1000 there counts megabits. */
static bool is_ethernet_medium(const char *unit, bool prefixed, double *bits_per_second)
{
	if (!take(&unit, ONE_OF("base")))
		return false;
	*bits_per_second *= prefixed ? 1 : 1e6;
	return true;
}

/* Whether the rest only names the kind of link, as in "100 Gb/sec (4X EDR)". */
static bool is_remark(const char *rest)
{
	rest = comp_skip_blanks(rest);
	take(&rest, ONE_OF("ethernet", "infiniband", "roce"));
	rest = comp_skip_blanks(rest);
	return !*rest || (*rest == '(' && comp_is_word(rest + strcspn(rest, ")"), ")"));
}

/* "10GB/s" is refused: people write it for bits and for bytes, which are eight times as much. */
bool comp_parse_speed(const char *text, double *bits_per_second)
{
	const char *start, *unit;

	/* ethtool's label, and ibstatus's. */
	text = comp_skip_blanks(text);
	take(&text, ONE_OF("speed:", "rate:"));
	start = parse_decimal(text, bits_per_second);
	if (!start)
		return false;
	unit = parse_prefix(start, 1000, bits_per_second);
	if (is_ethernet_medium(unit, unit != start, bits_per_second))
		return true;
	unit = comp_skip_blanks(unit);
	if (is_remark(unit))
		return true;
	if (take(&unit, ONE_OF("bytes", "byte")))
		*bits_per_second *= 8;
	else if (!take(&unit, ONE_OF("bits", "bit", "be", "e")) && *unit++ != 'b')
		return false;
	take(&unit, ONE_OF("/second", "/sec", "/s", "ps", " per second"));
	return is_remark(unit);
}
