/* SPDX-License-Identifier: BSD-2-Clause */
/* One process's statistics file: its name, who wrote it, and replacing it whole. */
#ifndef COMP_STATS_FILE_H
#define COMP_STATS_FILE_H

#include <sys/types.h>

#include "stats/record.h"

/*
 * Makes the folder, with that mode, if its parent exists. Returns an absolute path in it that no
 * other process has, to be freed, or NULL.
 */
char *comp_process_file_name(const char *setting, mode_t mode, const char *suffix);

static inline char *comp_stats_file_name(const char *setting)
{
	return comp_process_file_name(setting, 0777, ".json");
}

/* The keys that name the format and the process. NULL when out of memory. */
json_t *comp_stats_file_header(void);

/* A reader sees the old record or the new one, never a part. Returns 0 or a negative errno. */
int comp_stats_file_write(const char *path, const json_t *record);

/* Leaves a file that says why this process could not use comp, once. setting may be NULL. */
void comp_stats_file_note_failure(const char *setting, const char *cause);

#endif /* COMP_STATS_FILE_H */
