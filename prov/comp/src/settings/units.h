/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers and their units as people type them, for the settings and for fi_comp's options. */
#ifndef COMP_UNITS_H
#define COMP_UNITS_H

#include <stdbool.h>

#define COMP_SPEED_LEAST 1000000
#define COMP_SPEED_MOST 10000000000000
#define COMP_SPEED_HELP "bits a second from 1M to 10T, such as 25G, 10GbE or 9.41 Gbits/sec"

const char *comp_skip_blanks(const char *text);
/* Whether text is word, give or take letter case and surrounding blanks. */
bool comp_is_word(const char *text, const char *word);

/* Each returns whether the whole text is of its kind. */
bool comp_parse_count(const char *text, double *value);
bool comp_parse_switch(const char *text, double *value);
bool comp_parse_size(const char *text, double *bytes);
bool comp_parse_speed(const char *text, double *bits_per_second);

#endif /* COMP_UNITS_H */
