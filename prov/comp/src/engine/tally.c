/* SPDX-License-Identifier: BSD-2-Clause */
/* Why bytes went raw, and an engine's counts in the form of docs/statistics.md. */
#include "engine/tally.h"

#include <string.h>
#include <sys/param.h>

#include "engine/peer.h"
#include "stats/host.h"

#define PEERS_MAX 16
/* Data that pack leaves longer than this is to blame for going raw, and the link is not. */
#define INCOMPRESSIBLE 0.95

static uint64_t *reason_for_raw(const struct comp_op *op)
{
	const struct comp_policy *policy = &op->peer->policy;
	struct comp_engine *engine = op->engine;

	if (comp_peer_is_local(op->peer))
		return &engine->tally->same_node;
	if (engine->settings.codec)
		return &engine->tally->turned_off;
	/* The policy does not look at data where even a perfect ratio would not pay. */
	if (!comp_policy_would_pay(policy, &engine->host_costs, 0))
		return &engine->tally->link_too_fast;
	if (policy->probe_left)
		return &engine->tally->probing;
	if (policy->fraction[COMP_CODEC_PACK] > INCOMPRESSIBLE)
		return &engine->tally->incompressible;
	return &engine->tally->link_too_fast;
}

void comp_tally_plan(const struct comp_op *op, enum comp_codec_id codec, size_t len)
{
	const struct comp_settings *settings = &op->engine->settings;
	struct comp_tally *tally = op->engine->tally;

	if (codec != COMP_CODEC_NONE)
		tally->tried += len;
	else if (op->size > MAX(settings->min_size, COMP_EAGER_MAX))
		*reason_for_raw(op) += len;
	comp_ledger_renew(op->engine);
}

/* Counts that are read while they change, or while a chunk is coded, may disagree a little. */
static json_int_t excess(uint64_t total, uint64_t part)
{
	return total > part ? (json_int_t)(total - part) : 0;
}

static uint64_t coded_bytes(const struct comp_tally_side *side)
{
	uint64_t plain = 0;

	for (size_t id = COMP_CODEC_NONE + 1; id < COMP_TALLY_CODECS; id++)
		plain += side->codecs[id].plain;
	return plain;
}

static json_t *describe_codec(uint64_t plain, uint64_t coded, int64_t time)
{
	return json_pack("{sI sI sI}", "plain_bytes", (json_int_t)plain, "coded_bytes",
			 (json_int_t)coded, "nanoseconds", (json_int_t)time);
}

static json_t *describe_side(const struct comp_tally_side *side, uint64_t plain, uint64_t wire,
			     uint64_t shared)
{
	json_int_t raw = excess(plain, coded_bytes(side));
	json_t *codecs = json_pack("{so}", "none", describe_codec(raw, raw, 0));

	for (size_t id = COMP_CODEC_NONE + 1; id < COMP_TALLY_CODECS; id++) {
		if (side->codecs[id].plain || side->codecs[id].time)
			json_object_set_new(codecs, comp_codec_by_id(id)->name,
					    describe_codec(side->codecs[id].plain,
							   side->codecs[id].coded,
							   side->codecs[id].time));
	}
	return json_pack("{sI sI sI so s{sI sI}}", "plain_bytes", (json_int_t)plain, "wire_bytes",
			 (json_int_t)wire, "shared_memory_bytes", (json_int_t)shared, "codecs",
			 codecs, "device", "kernel_bytes", (json_int_t)side->by_kernel, "cpu_bytes",
			 (json_int_t)side->by_cpu);
}

/* Small messages are not counted as such: they are what is left. */
static json_t *describe_raw(const struct comp_engine *engine)
{
	const struct comp_tally *tally = engine->tally;
	uint64_t planned = tally->tried + tally->same_node + tally->turned_off +
			   tally->incompressible + tally->link_too_fast + tally->probing;

	return json_pack(
		"{sI sI sI sI sI sI}", "small", excess(engine->stats.tx_plain_bytes, planned),
		"same_node", (json_int_t)tally->same_node, "turned_off",
		(json_int_t)tally->turned_off, "incompressible",
		(json_int_t)tally->incompressible + excess(tally->tried, coded_bytes(&tally->sent)),
		"link_too_fast", (json_int_t)tally->link_too_fast, "probing",
		(json_int_t)tally->probing);
}

void comp_tally_trim_peers(json_t *peers)
{
	while (json_object_size(peers) > PEERS_MAX) {
		const char *address, *idlest = NULL;
		json_int_t least = INT64_MAX;
		json_t *peer;

		json_object_foreach(peers, address, peer) {
			if (comp_record_count(peer, "plain_bytes") <= least) {
				least = comp_record_count(peer, "plain_bytes");
				idlest = address;
			}
		}
		json_object_del(peers, idlest);
	}
}

static json_t *describe_peers(const struct comp_engine *engine)
{
	json_t *peers = json_object();
	const struct comp_peer *peer;

	TAILQ_FOREACH(peer, &engine->peers, entry) {
		char address[COMP_NAME_TEXT_MAX] = "connected peers";

		if (!peer->plain_sent)
			continue;
		if (peer->name.len)
			comp_name_print(&peer->name, address, sizeof(address));
		json_object_set_new(peers, address,
				    json_pack("{sI sI}", "plain_bytes",
					      (json_int_t)peer->plain_sent, "wire_bytes",
					      (json_int_t)peer->wire_sent));
		comp_tally_trim_peers(peers);
	}
	return peers;
}

/* By address and not by route: a peer may have left its shared memory, or never have had any. */
static json_t *describe_network(const struct comp_engine *engine, const struct ifaddrs *interfaces)
{
	const struct comp_peer *peer;
	json_int_t plain = 0, wire = 0;

	TAILQ_FOREACH(peer, &engine->peers, entry) {
		if (comp_host_keeps(interfaces, engine->name.bytes, peer->name.bytes))
			continue;
		plain += (json_int_t)peer->plain_sent;
		wire += (json_int_t)peer->wire_sent;
	}
	return json_pack("{sI sI}", "plain_bytes", plain, "wire_bytes", wire);
}

/* Any of tcp's domains serves any address, so only the address tells its interface. */
static json_t *describe_interface(const struct comp_engine *engine,
				  const struct ifaddrs *interfaces)
{
	const struct comp_lower *lower = engine->link.lower;
	const char *name = lower->info->domain_attr->name;

	if (!strncmp(lower->name, "tcp", strlen("tcp")))
		name = comp_host_interface(interfaces, engine->name.bytes);
	return name ? json_pack("{si}", name, 1) : NULL;
}

json_t *comp_tally_describe(const struct comp_engine *engine)
{
	const struct fi_comp_stats *stats = &engine->stats;
	const struct comp_tally *tally = engine->tally;
	struct ifaddrs *interfaces;
	json_t *record;

	if (getifaddrs(&interfaces))
		interfaces = NULL;
	record = json_pack("{s{s{si} so* so so so so} so}", "totals", "endpoints",
			   engine->link.lower->name, 1, "interfaces",
			   describe_interface(engine, interfaces), "network",
			   describe_network(engine, interfaces), "sent",
			   describe_side(&tally->sent, stats->tx_plain_bytes, stats->tx_wire_bytes,
					 stats->tx_shm_bytes),
			   "received",
			   describe_side(&tally->received, stats->rx_plain_bytes,
					 stats->rx_wire_bytes, stats->rx_shm_bytes),
			   "raw_bytes", describe_raw(engine), "peers", describe_peers(engine));
	freeifaddrs(interfaces);
	return record;
}

/* Pools never shrink, so only the unexpected messages need a peak of their own. */
size_t comp_tally_memory(const struct comp_engine *engine)
{
	return engine->link.slot_stride * engine->link.slot_count + COMP_CHUNK_MAX +
	       engine->header_pool.bytes + engine->small_pool.bytes + engine->chunk_pool.bytes +
	       engine->kept_peak;
}
