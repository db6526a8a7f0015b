/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Makes plug-ins at run time from a test's own functions. Each is a copy of the blank one, which
 * COMP_TEST_PLUGIN names if the build tree is not at hand.
 */
#ifndef PLUGIN_MAKER_H
#define PLUGIN_MAKER_H

#include "../api/harness/harness.h"

/* One that works, with the codec of runs.h. It lasts as long as the process. */
struct fi_comp_plugin *plugin_calls(const char *name);
/* The path of a new shared object whose entry point returns calls. */
const char *plugin_file(const struct fi_comp_plugin *calls);
/* Adds such a file to FI_OFI_COMP_PLUGINS. */
void plugin_add(const struct fi_comp_plugin *calls);

/* The functions of plugin_calls(), for others to wrap. */
size_t plugin_encode(const struct fi_comp_chunk *chunk);
int plugin_decode(const struct fi_comp_chunk *chunk);

#endif /* PLUGIN_MAKER_H */
