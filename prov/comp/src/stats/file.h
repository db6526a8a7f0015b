/* SPDX-License-Identifier: BSD-2-Clause */
/* One process's statistics file: its name, who wrote it, and replacing it whole. */
#ifndef COMP_STATS_FILE_H
#define COMP_STATS_FILE_H

#include "stats/record.h"

/* Makes the folder if its parent exists. Returns the absolute path, to be freed, or NULL. */
char *comp_stats_file_name(const char *setting);

/* The keys that name the format and the process. NULL when out of memory. */
json_t *comp_stats_file_header(void);

/* A reader sees the old record or the new one, never a part. Returns 0 or a negative errno. */
int comp_stats_file_write(const char *path, const json_t *record);

/* Leaves a file that says why this process could not use comp, once. setting may be NULL. */
void comp_stats_file_note_failure(const char *setting, const char *cause);

#endif /* COMP_STATS_FILE_H */
