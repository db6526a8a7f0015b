/* SPDX-License-Identifier: BSD-2-Clause */
/* What the endpoints of a domain share, and driving it all. Callers hold the domain's lock. */
#ifndef COMP_CORE_H
#define COMP_CORE_H

#include <poll.h>

#include "proto/proto.h"
#include "transport/ofi/ofi.h"

#define COMP_CORE_FDS (1 + COMP_TRANSPORT_FDS)

struct comp_core {
	struct comp_lower lower;
	struct comp_watch_set watches;
	struct comp_transport *network, *node;
	struct comp_pipeline pipeline;
	struct comp_timing timing;
	struct comp_hash regions;
	struct comp_monitor monitor;
	struct comp_flow_list active;
	int64_t network_news_at, node_news_at;
};

/* lower_name is that of the provider below, and info is one of comp's entries. */
int comp_core_open(struct comp_core *core, const char *lower_name, const struct fi_info *info,
		   const struct comp_settings *settings);
void comp_core_close(struct comp_core *core);

/* Returns whether anything happened. */
bool comp_core_progress(struct comp_core *core);
/* If this returns true, one of fds becomes readable when progress is next due. */
bool comp_core_may_sleep(struct comp_core *core, struct pollfd fds[COMP_CORE_FDS]);
/* After a sleep on fds. */
void comp_core_wake(struct comp_core *core, const struct pollfd fds[COMP_CORE_FDS]);

#endif /* COMP_CORE_H */
