/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's counts in the form of docs/statistics.md. */
#ifndef COMP_SNAPSHOT_H
#define COMP_SNAPSHOT_H

#include "stats/counters.h"

/* A record's "totals", "peers" and "timeline". Needs the details. NULL when out of memory. */
json_t *comp_snapshot_take(const struct comp_counters *counters);
/* Drops all but the busiest from a record's "peers". */
void comp_snapshot_trim_peers(json_t *peers);

#endif /* COMP_SNAPSHOT_H */
