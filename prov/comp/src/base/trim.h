/* SPDX-License-Identifier: BSD-2-Clause */
/* Paths in settings, without what job scripts and launchers' files leave round them. */
#ifndef COMP_TRIM_H
#define COMP_TRIM_H

#include <string.h>

#define COMP_PADDING " \t\r\n'\""

/* Cuts the end off in place, and returns the new start. */
static inline char *comp_trim_path(char *text)
{
	size_t len = strlen(text);

	while (len && strchr(COMP_PADDING, text[len - 1]))
		text[--len] = '\0';
	return text + strspn(text, COMP_PADDING);
}

#endif /* COMP_TRIM_H */
