/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes the place of the C library's memcpy(). */
#undef _FORTIFY_SOURCE
#include "copies.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

#define HEADER_MAX 256

static uintptr_t text;
static size_t text_len, seen;

__attribute__((visibility("default"))) void *memcpy(void *dst, const void *src, size_t len)
{
	/* The compiler would make a direct call one of memcpy() again. */
	static void *(*volatile move)(void *, const void *, size_t) = memmove;

	if (len > HEADER_MAX && (uintptr_t)__builtin_return_address(0) - text < text_len)
		seen += len;
	return move(dst, src, len);
}

static int find_provider(struct dl_phdr_info *object, size_t size, void *unused)
{
	for (int i = 0; strstr(object->dlpi_name, "libcomp-fi") && i < object->dlpi_phnum; i++) {
		if (!(object->dlpi_phdr[i].p_flags & PF_X))
			continue;
		text = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
		text_len = object->dlpi_phdr[i].p_memsz;
		return 1;
	}
	return 0;
}

void copies_watch(void)
{
	if (!dl_iterate_phdr(find_provider, NULL))
		abort();
	seen = 0;
}

size_t copies_seen(void)
{
	return seen;
}
