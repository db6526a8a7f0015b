/* SPDX-License-Identifier: BSD-2-Clause */
/* What the endpoints of a domain share, and driving it all. */
#include "ep/core.h"

#include <assert.h>

#include "base/clock.h"
#include "base/hot.h"
#include "proto/ipc.h"
#include "proto/rx_chunks.h"
#include "proto/transmit.h"
#include "transport/node/node.h"

/*
 * A system call takes longer than a message through shared memory. So while peers on the node are
 * busy and the network has long been silent, that is polled only every few microseconds.
 */
#define NODE_BUSY_NS (10 * COMP_US)
#define NETWORK_SILENT_NS COMP_MS
#define NETWORK_POLL_NS (5 * COMP_US)

int comp_core_open(struct comp_core *core, const char *lower_name, const struct fi_info *info,
		   const struct comp_settings *settings)
{
	int ret = comp_lower_open(&core->lower, lower_name, info);

	if (ret)
		return ret;
	TAILQ_INIT(&core->active);
	comp_habits_init(&core->timing.habits);
	core->timing.codec_time = &core->pipeline.codec_time;
	ret = comp_watch_set_open(&core->watches);
	if (!ret)
		ret = comp_hash_init(&core->regions);
	if (!ret)
		ret = comp_ofi_open(&core->lower, &core->watches, &core->network);
	if (!ret)
		ret = comp_pipeline_init(&core->pipeline, core->network, settings->max_memory / 2);
	if (!ret && core->network->reaches_devices)
		comp_slots_want_on_device();
	if (!ret && !(core->node = comp_node_open(&core->watches)))
		ret = -FI_ENOMEM;
	if (ret)
		comp_core_close(core);
	return ret;
}

void comp_core_close(struct comp_core *core)
{
	assert(TAILQ_EMPTY(&core->active));
	comp_pipeline_destroy(&core->pipeline);
	if (core->node)
		comp_node_close(core->node);
	if (core->network)
		comp_ofi_close(core->network);
	comp_hash_destroy(&core->regions);
	if (core->watches.fd >= 0)
		comp_watch_set_close(&core->watches);
	comp_lower_close(&core->lower);
}

/* Serves each active flow once. */
static COMP_APART void pump(struct comp_core *core)
{
	const struct comp_flow *last = TAILQ_LAST(&core->active, comp_flow_list);

	for (bool more = last; more;) {
		struct comp_flow *flow = TAILQ_FIRST(&core->active);

		more = flow != last;
		TAILQ_REMOVE(&core->active, flow, entry);
		flow->active = false;
		comp_chunks_progress(flow);
		if (!STAILQ_EMPTY(&flow->ipc.copies) && comp_ipc_poll(flow))
			comp_flow_activate(flow);
		if (flow->yields)
			comp_flow_activate(flow);
		else
			comp_transmit_pump(flow);
		flow->yields = false;
		comp_peer_release(&flow->peer);
	}
}

static bool network_can_wait(const struct comp_core *core, int64_t now)
{
	return now - core->node_news_at < NODE_BUSY_NS &&
	       now - core->network_news_at > NETWORK_SILENT_NS &&
	       now - core->timing.polled_at < NETWORK_POLL_NS && core->network->polls_in_kernel &&
	       !core->network->has_events;
}

static bool poll_network(struct comp_core *core, int64_t now)
{
	int64_t codec_time = core->pipeline.codec_time;
	bool news;

	comp_timing_begin(&core->timing, now);
	news = core->network->ops->poll(core->network);
	comp_timing_polled(&core->timing, news, codec_time,
			   core->pipeline.staging.used || !TAILQ_EMPTY(&core->active));
	if (news)
		core->network_news_at = now;
	return news;
}

COMP_HOT COMP_APART bool comp_core_progress(struct comp_core *core)
{
	int64_t now = comp_now();
	bool news = comp_watch_poll(&core->watches, now);

	if (core->node->conn_count && core->node->ops->poll(core->node)) {
		core->node_news_at = now;
		news = true;
	}
	if (core->network->conn_count && !network_can_wait(core, now))
		news |= poll_network(core, now);
	if (TAILQ_EMPTY(&core->active))
		return news;
	pump(core);
	comp_timing_worked(&core->timing);
	return true;
}

bool comp_core_may_sleep(struct comp_core *core, struct pollfd fds[COMP_CORE_FDS])
{
	fds[0] = (struct pollfd){ .fd = core->watches.fd, .events = POLLIN };
	for (size_t i = 0; i < COMP_TRANSPORT_FDS; i++)
		fds[1 + i] = (struct pollfd){ .fd = core->network->fds[i], .events = POLLIN };
	return core->node->ops->may_sleep(core->node) &&
	       core->network->ops->may_sleep(core->network) && TAILQ_EMPTY(&core->active) &&
	       !core->node->has_events;
}

void comp_core_wake(struct comp_core *core, const struct pollfd fds[COMP_CORE_FDS])
{
	core->timing.woken = true;
	core->node_news_at = 0;
	if (fds[0].revents)
		comp_watch_hurry(&core->watches);
}
