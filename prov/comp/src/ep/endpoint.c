/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening an endpoint, posting to it, and closing it without loss. */
#include "ep/endpoint.h"

#include <inttypes.h>
#include <rdma/fi_cm.h>

#include "base/hot.h"
#include "base/log.h"
#include "peer/wireup.h"
#include "proto/recv.h"
#include "proto/transmit.h"
#include "stats/report.h"
#include "transport/node/node.h"

/* As tcp has it. */
#define MIN_MULTI_RECV COMP_KB(16)
/* A flow has few chunks open at once, and the receiver may have no threads at all. */
#define USEFUL_THREADS 4

static int init_proto(struct comp_proto *proto, struct comp_core *core)
{
	const struct fid_nic *nic = core->lower.info->nic;
	int ret;

	proto->min_multi_recv = MIN_MULTI_RECV;
	proto->regions = &core->regions;
	proto->monitor = &core->monitor;
	proto->active = &core->active;
	proto->coder = (struct comp_coder){ .pipeline = &core->pipeline,
					    .settings = &proto->settings,
					    .counters = &proto->counters };
	comp_hmem_init(&proto->hmem, &core->pipeline.staging);
	proto->peers = (struct comp_peers){
		.events = &comp_dispatch,
		.settings = &proto->settings,
		.counters = &proto->counters,
		.staging = &core->pipeline.staging,
		.timing = &core->timing,
		.link_bits = nic && nic->link_attr ? nic->link_attr->speed : 0,
	};
	ret = comp_peers_init(&proto->peers);
	if (!ret)
		ret = comp_ops_init(&proto->ops);
	if (!ret)
		ret = comp_inbox_init(&proto->inbox);
	if (!ret)
		ret = comp_workers_start(proto->settings.threads, (int)proto->settings.zstd_level,
					 &proto->coder.workers);
	if (proto->coder.workers)
		core->timing.habits.threads = (double)MIN(proto->settings.threads, USEFUL_THREADS);
	return ret;
}

int comp_endpoint_open(struct comp_endpoint *ep, struct comp_core *core, struct fi_info *entry,
		       bool connected, const struct comp_invitation *invitation)
{
	struct comp_peers *peers = &ep->proto.peers;
	struct comp_conn *conn;
	int ret;

	ep->core = core;
	ret = init_proto(&ep->proto, core);
	if (ret)
		return ret;
	if (!connected)
		return comp_ofi_port_open(core->network, entry, &peers->network);
	ep->peer = comp_peer_new(peers, NULL);
	if (!ep->peer)
		return -FI_ENOMEM;
	ret = comp_ofi_conn_open(core->network, entry, invitation ? invitation->prefix : 0, &conn);
	if (ret)
		return ret;
	comp_wireup_adopt(ep->peer, conn);
	ep->invited = invitation;
	if (invitation)
		ep->request = invitation->hello;
	return 0;
}

struct fid *comp_endpoint_lower(struct comp_endpoint *ep)
{
	struct fid_ep *lower;

	if (!ep->peer)
		return comp_ofi_port_fid(ep->proto.peers.network);
	lower = ep->peer->conn ? comp_ofi_conn_ep(ep->peer->conn) : NULL;
	return lower ? &lower->fid : NULL;
}

/* Without the node's port, peers on this node take the network. */
static int listen_for_peers(struct comp_endpoint *ep)
{
	struct comp_peers *peers = &ep->proto.peers;
	struct comp_name name;
	int ret;

	comp_wireup_serve(peers, peers->network);
	ret = comp_ofi_port_listen(peers->network);
	if (ret || peers->node || !ep->proto.settings.shm ||
	    !comp_name_init(&name, peers->network->name.bytes))
		return ret;
	ret = comp_node_port_open(ep->core->node, &name, &peers->node);
	if (ret)
		COMP_WARN("cannot listen for peers on this node: %s", fi_strerror(-ret));
	else
		comp_wireup_serve(peers, peers->node);
	return 0;
}

int comp_endpoint_enable(struct comp_endpoint *ep)
{
	const struct comp_lower *lower = &ep->core->lower;
	struct comp_identity identity = {
		.provider = lower->name,
		.device = lower->quirks->rdma ? lower->info->domain_attr->name : NULL,
		.connected = ep->peer,
	};
	struct comp_counter *const *counters = ep->proto.sinks.counters;
	int ret;

	if (lower->quirks->rdma && (counters[comp_direction_index(FI_REMOTE_READ)] ||
				    counters[comp_direction_index(FI_REMOTE_WRITE)]))
		ep->proto.peers.features |= COMP_FEATURE_COUNTS;
	ret = ep->peer ? 0 : listen_for_peers(ep);
	if (ret)
		return ret;
	if (!ep->peer)
		identity.name = ep->proto.peers.network->name;
	COMP_INFO("endpoint over %s", lower->name);
	ep->proto.capturing = comp_capture_start(comp_settings_capture_folder());
	return comp_report_join(comp_settings_stats_folder(), &ep->proto.counters, &identity);
}

int comp_endpoint_join(struct comp_endpoint *ep, const void *name, const void *data, size_t len)
{
	struct comp_peer *peer = ep->peer;
	size_t most;
	int ret;

	if (peer->state != COMP_PEER_IDLE || !comp_endpoint_lower(ep) || ep->invited == !!name)
		return -FI_EOPBADSTATE;
	ret = comp_wireup_data_size(comp_endpoint_lower(ep), &most);
	if (ret)
		return ret;
	if (name)
		comp_name_init(&peer->conn->name, name);
	peer->name = peer->conn->name;
	/* As fi_cm(3) allows, what does not fit is cut off. */
	comp_wireup_join(peer, name ? NULL : &ep->request, data, MIN(len, most));
	return 0;
}

bool comp_endpoint_has_local_peer(const struct comp_endpoint *ep)
{
	const struct comp_peer *peer;

	TAILQ_FOREACH(peer, &ep->proto.peers.all, entry) {
		if (comp_peer_is_local(peer))
			return true;
	}
	return false;
}

static bool should_fill(const struct comp_core *core, const struct comp_flow *flow)
{
	return flow->pause == COMP_PAUSE_FULL ||
	       (flow->pause == COMP_PAUSE_BUSY && comp_habits_overlap(&core->timing.habits));
}

/* The provider below takes what its socket has room for at once, so comp hands it that much. */
static COMP_APART void fill_transport(struct comp_core *core, struct comp_flow *flow)
{
	const uint64_t *sent = &flow->peer.peers->counters->totals.tx_wire_bytes;
	uint64_t before;

	do {
		before = *sent;
		comp_core_progress(core);
	} while (should_fill(core, flow) && *sent != before);
}

int comp_endpoint_transmit(struct comp_endpoint *ep, const struct comp_request *request)
{
	struct comp_peer *peer;
	struct comp_flow *flow;
	bool timed;
	int ret = comp_peer_by_index(&ep->proto.peers, request->addr, &peer);

	if (ret)
		return ret;
	flow = comp_flow_of(peer);
	timed = request->iov_count && comp_feedback_measures(request->iov->iov_len) &&
		!(request->flags & FI_READ) && !comp_peer_is_local(peer);
	if (timed)
		comp_timing_before_post(&ep->core->timing);
	ret = comp_transmit_post(flow, request);
	if (ret == -FI_EAGAIN) {
		comp_core_progress(ep->core);
		ret = comp_transmit_post(flow, request);
	}
	if (!ret && should_fill(ep->core, flow))
		fill_transport(ep->core, flow);
	if (!ret && timed)
		comp_timing_after_post(&ep->core->timing, request->iov->iov_len);
	return ret;
}

int comp_endpoint_receive(struct comp_endpoint *ep, const struct comp_request *request)
{
	/* A loop of probes must see a late message even if it never finds the queue empty. */
	if (request->flags & FI_PEEK)
		comp_core_progress(ep->core);
	return comp_recv_post(&ep->proto, request);
}

void comp_endpoint_cancel(struct comp_endpoint *ep, void *context)
{
	if (!comp_recv_cancel(&ep->proto, context))
		comp_transmit_cancel(&ep->proto, context);
}

/* Whether a reset, which a packet to a closed socket causes, could destroy a completed send. */
static bool is_exposed(const struct comp_flow *flow)
{
	return flow->peer.state == COMP_PEER_UP && flow->peer.conn->transport->lingers &&
	       flow->last_unacked > flow->peer.traffic.confirmed;
}

/* Open sends are abandoned, but as much of them leaves as the transport will take. */
void comp_endpoint_begin_drain(struct comp_endpoint *ep)
{
	const uint64_t *sent = &ep->proto.counters.totals.tx_plain_bytes;
	struct comp_peer *peer;
	uint64_t before;

	ep->proto.peers.closing = true;
	do {
		before = *sent;
		comp_core_progress(ep->core);
	} while (*sent != before && ep->proto.ops.initiated);
	/* A peer with an open transfer or a lease may send, so it must first have read it all. */
	TAILQ_FOREACH(peer, &ep->proto.peers.all, entry) {
		struct comp_flow *flow = comp_flow_of(peer);

		if (is_exposed(flow) &&
		    (!TAILQ_EMPTY(&flow->initiated) || !TAILQ_EMPTY(&flow->targeted) ||
		     flow->filling || flow->held))
			comp_packet_status(peer, COMP_FLAG_ASK);
	}
}

static bool has_open_inject(const struct comp_flow *flow)
{
	const struct comp_op *op;

	TAILQ_FOREACH(op, &flow->initiated, flow_entry) {
		if (comp_is_inject(op->flags))
			return true;
	}
	return flow->injects;
}

static bool is_drained(struct comp_flow *flow)
{
	const struct comp_traffic *traffic = &flow->peer.traffic;
	struct comp_conn *conn = flow->peer.conn;

	if (flow->peer.state != COMP_PEER_UP)
		return true;
	if (has_open_inject(flow) || (traffic->asks && is_exposed(flow)))
		return false;
	/* What waits behind the chunks of an open operation is abandoned with it. */
	return flow->chunks || (!traffic->packets && conn->transport->ops->flush(conn));
}

bool comp_endpoint_is_drained(struct comp_endpoint *ep)
{
	struct comp_peer *peer;
	bool drained = true;

	TAILQ_FOREACH(peer, &ep->proto.peers.all, entry)
		drained &= is_drained(comp_flow_of(peer));
	return drained;
}

static bool is_in_use(const struct comp_endpoint *ep)
{
	struct comp_peer *peer;

	TAILQ_FOREACH(peer, &ep->proto.peers.all, entry) {
		if (peer->conn || comp_flow_of(peer)->active)
			return true;
	}
	return false;
}

void comp_endpoint_disconnect(struct comp_endpoint *ep)
{
	struct comp_peer *peer;

	ep->proto.peers.closing = true;
	TAILQ_FOREACH(peer, &ep->proto.peers.all, entry)
		comp_peer_close(peer, FI_ECANCELED);
	while (is_in_use(ep))
		comp_core_progress(ep->core);
}

void comp_endpoint_close(struct comp_endpoint *ep)
{
	struct comp_proto *proto = &ep->proto;
	const struct fi_comp_stats *totals = &proto->counters.totals;

	if (totals->tx_plain_bytes)
		COMP_INFO("sent %" PRIu64 " plain bytes as %" PRIu64 " over %s",
			  totals->tx_plain_bytes, totals->tx_wire_bytes, ep->core->lower.name);
	if (proto->peers.node)
		comp_node_port_close(proto->peers.node);
	if (proto->peers.network)
		comp_ofi_port_close(proto->peers.network);
	comp_endpoint_disconnect(ep);
	comp_inbox_destroy(&proto->inbox);
	if (ep->peer)
		comp_peer_release(ep->peer);
	comp_peers_destroy(&proto->peers);
	comp_ops_destroy(&proto->ops);
	comp_report_leave(&proto->counters);
	if (proto->coder.workers)
		comp_workers_stop(proto->coder.workers);
}
