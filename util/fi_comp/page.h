/* SPDX-License-Identifier: BSD-2-Clause */
/* The page of `fi_comp report --html`. It has no script, and refers to nothing outside itself. */
#ifndef PAGE_H
#define PAGE_H

#include "tool.h"

/* page.c. processes is what summarise() lists. */
void write_page(FILE *file, const char *folder, const json_t *summary, const json_t *processes);

/* The drawings, in SVG: charts.c */

/* Returns false if there is nothing to draw. */
bool draw_timeline(FILE *file, const json_t *summary);
void draw_pairs(FILE *file, const json_t *processes);

#endif /* PAGE_H */
