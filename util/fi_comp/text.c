/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages, sizes, and text from outside made safe to print. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "stats/record.h"
#include "tool.h"

void say(const char *format, ...)
{
	va_list args;

	fflush(stdout);
	fputs("fi_comp: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
}

void *must(void *allocated)
{
	if (allocated)
		return allocated;
	say("out of memory");
	exit(EXIT_FAILURE);
}

char *format_text(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return must(text);
}

/* Frees text some calls later, so that one printf() can take several. */
static const char *lend(char *text)
{
	static char *lent[8];
	static size_t next;

	free(lent[next]);
	lent[next] = text;
	next = (next + 1) % ARRAY_SIZE(lent);
	return text;
}

static bool is_control(const unsigned char *at)
{
	return *at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0);
}

const char *printable(const char *text)
{
	char *safe = must(malloc(4 * strlen(text) + 1)), *end = safe;
	json_t *utf8 = json_string(text);
	bool within = false;

	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (within || is_control(at) || (*at >= 0x80 && !utf8))
			end += sprintf(end, "\\x%02x", *at);
		else
			*end++ = (char)*at;
		within = *at == 0xc2 && is_control(at);
	}
	*end = '\0';
	json_decref(utf8);
	return lend(safe);
}

json_t *json_text(const char *text)
{
	json_t *string = json_string(text);

	return string ? string : must(json_string(printable(text)));
}

const char *quoted(const char *text)
{
	const char *safe = printable(text);
	char *word, *end;

	if (*safe && !strpbrk(safe, " !\"#$&'()*;<>?[\\]^`{|}~"))
		return safe;
	word = end = must(malloc(4 * strlen(safe) + 3));
	*end++ = '\'';
	for (; *safe; safe++) {
		if (*safe == '\'')
			end = stpcpy(end, "'\\'");
		*end++ = *safe;
	}
	memcpy(end, "'", 2);
	return lend(word);
}

const char *html_text(const char *text)
{
	const char *safe = printable(text);
	char *html = must(malloc(strlen("&#60;") * strlen(safe) + 1)), *end = html;

	for (; *safe; safe++) {
		if (strchr("&<>'\"", *safe))
			end += sprintf(end, "&#%d;", *safe);
		else
			*end++ = *safe;
	}
	*end = '\0';
	return lend(html);
}

const char *seconds_text(double seconds)
{
	return lend(format_text("%.*f s", seconds < 100 ? 2 : 1, seconds));
}

const char *size_class_text(unsigned int index)
{
	static const char *const texts[COMP_SIZE_CLASSES] = {
		"up to 4 KiB",	    "4 to 16 KiB", "16 to 64 KiB", "64 to 256 KiB",
		"256 KiB to 1 MiB", "1 to 4 MiB",  "4 to 16 MiB",  "over 16 MiB",
	};

	return texts[index];
}

const char *bytes_text(double bytes)
{
	static const char *const units[] = { "B", "kB", "MB", "GB", "TB", "PB", "EB" };
	size_t unit = 0;

	for (; bytes >= 999.5 && unit < ARRAY_SIZE(units) - 1; unit++)
		bytes /= 1000;
	return lend(format_text("%.3g %s", bytes, units[unit]));
}

void print_json(FILE *file, const json_t *json)
{
	json_dumpf(json, file, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	fputc('\n', file);
}
