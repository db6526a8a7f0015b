/* SPDX-License-Identifier: BSD-2-Clause */
/* The statistics of all endpoints of the process, kept in one file under FI_OFI_COMP_STATS. */
#ifndef COMP_REPORT_H
#define COMP_REPORT_H

#include "stats/counters.h"

/* Sets counters->details, unless folder is NULL. Trouble with the file never fails a job. */
int comp_report_join(const char *folder, struct comp_counters *counters,
		     const struct comp_identity *identity);
/* Now and then rewrites the file, so that a process that is killed leaves recent figures. */
void comp_report_renew(struct comp_counters *counters);
void comp_report_leave(struct comp_counters *counters);

#endif /* COMP_REPORT_H */
