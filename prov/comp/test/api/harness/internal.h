/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of the harness share. */
#ifndef HARNESS_INTERNAL_H
#define HARNESS_INTERNAL_H

#define HARNESS_INTERNAL
#include "harness.h"

#define MAX_NODES 2048

/* In order of opening; closed ones are NULL. */
extern struct node *open_nodes[MAX_NODES];
extern _Atomic size_t node_count;

struct node *node_new(const struct node_opts *opts, enum fi_ep_type type);
struct node *node_connect(const struct node_opts *opts);
void nodes_close_all(void);
void completions_finish(void);
void buffers_finish(void);

#endif /* HARNESS_INTERNAL_H */
