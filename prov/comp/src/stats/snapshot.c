/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's counts in the form of docs/statistics.md. */
#include "stats/snapshot.h"

#include "stats/host.h"

#define PEERS_MAX 16

/* Counts that are read while they change, or while a chunk is coded, may disagree a little. */
static json_int_t excess(uint64_t total, uint64_t part)
{
	return total > part ? (json_int_t)(total - part) : 0;
}

static uint64_t coded_bytes(const struct comp_side_counters *side)
{
	uint64_t plain = 0;

	for (size_t id = COMP_CODEC_NONE + 1; id < COMP_COUNTED_CODECS; id++)
		plain += side->codecs[id].plain;
	return plain;
}

static json_t *describe_codec(uint64_t plain, uint64_t coded, int64_t time)
{
	return json_pack("{sI sI sI}", "plain_bytes", (json_int_t)plain, "coded_bytes",
			 (json_int_t)coded, "nanoseconds", (json_int_t)time);
}

static json_t *describe_side(const struct comp_side_counters *side, uint64_t plain, uint64_t wire,
			     uint64_t shared)
{
	json_int_t raw = excess(plain, coded_bytes(side));
	json_t *codecs = json_pack("{so}", "none", describe_codec(raw, raw, 0));

	for (size_t id = COMP_CODEC_NONE + 1; id < COMP_COUNTED_CODECS; id++) {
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
static json_t *describe_raw(const struct comp_counters *counters)
{
	const uint64_t *reasons = counters->details->reasons;
	json_int_t unshrunk =
		excess(reasons[COMP_TRIED], coded_bytes(&counters->details->sides[COMP_SENT]));
	uint64_t planned = 0;

	for (size_t i = 0; i < COMP_REASON_COUNT; i++)
		planned += i == COMP_RAW_SMALL ? 0 : reasons[i];
	return json_pack("{sI sI sI sI sI sI sI}", "small",
			 excess(counters->totals.tx_plain_bytes, planned), "same_node",
			 (json_int_t)reasons[COMP_RAW_SAME_NODE], "turned_off",
			 (json_int_t)reasons[COMP_RAW_TURNED_OFF], "incompressible",
			 (json_int_t)reasons[COMP_RAW_INCOMPRESSIBLE] + unshrunk, "link_too_fast",
			 (json_int_t)reasons[COMP_RAW_LINK_TOO_FAST], "probing",
			 (json_int_t)reasons[COMP_RAW_PROBING], "target_away",
			 (json_int_t)reasons[COMP_RAW_TARGET_AWAY]);
}

static json_t *describe_sizes(const struct comp_counters *counters)
{
	const struct comp_bytes *sizes = counters->details->sizes;
	json_t *classes = json_object();
	uint64_t large = 0, small;

	for (unsigned int i = 1; i < COMP_SIZE_CLASSES; i++)
		large += sizes[i].plain;
	small = excess(counters->totals.tx_plain_bytes, large);
	json_object_set_new(classes, comp_size_class_key(0), comp_record_of_bytes(small, small));
	for (unsigned int i = 1; i < COMP_SIZE_CLASSES; i++) {
		if (sizes[i].plain)
			json_object_set_new(classes, comp_size_class_key(i),
					    comp_record_of_bytes(sizes[i].plain, sizes[i].coded));
	}
	return classes;
}

static json_t *describe_timeline(const struct comp_counters *counters)
{
	struct comp_timeline timeline = counters->details->timeline;
	uint64_t small = excess(counters->totals.tx_plain_bytes, timeline.plain);

	comp_timeline_add(&timeline, (struct comp_bytes){ small, small });
	return comp_timeline_describe(&timeline);
}

void comp_snapshot_trim_peers(json_t *peers)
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

static json_t *describe_bytes(uint64_t plain, uint64_t wire)
{
	return json_pack("{sI sI}", "plain_bytes", (json_int_t)plain, "wire_bytes",
			 (json_int_t)wire);
}

static json_t *describe_peers(const struct comp_details *details)
{
	const struct comp_peer_counters *peer;
	json_t *peers = json_object();

	STAILQ_FOREACH(peer, &details->peers, entry) {
		char address[COMP_NAME_TEXT_MAX] = "connected peers";

		if (!peer->plain)
			continue;
		if (!details->identity.connected)
			comp_name_print(&peer->name, address, sizeof(address));
		json_object_set_new(peers, address, describe_bytes(peer->plain, peer->wire));
		comp_snapshot_trim_peers(peers);
	}
	return peers;
}

/* By address and not by route: a peer may have left its shared memory, or never have had any. */
static json_t *describe_network(const struct comp_details *details,
				const struct ifaddrs *interfaces)
{
	const struct comp_peer_counters *peer;
	uint64_t plain = 0, wire = 0;

	STAILQ_FOREACH(peer, &details->peers, entry) {
		if (comp_host_keeps(interfaces, details->identity.name.bytes, peer->name.bytes))
			continue;
		plain += peer->plain;
		wire += peer->wire;
	}
	return describe_bytes(plain, wire);
}

static json_t *describe_interface(const struct comp_identity *identity,
				  const struct ifaddrs *interfaces)
{
	const char *name = identity->device ? identity->device
					    : comp_host_interface(interfaces, identity->name.bytes);

	return name ? json_pack("{si}", name, 1) : NULL;
}

json_t *comp_snapshot_take(const struct comp_counters *counters)
{
	const struct fi_comp_stats *totals = &counters->totals;
	const struct comp_details *details = counters->details;
	struct ifaddrs *interfaces;
	json_t *record;

	if (getifaddrs(&interfaces))
		interfaces = NULL;
	record = json_pack("{s{s{si} so* so so so so so} so so}", "totals", "endpoints",
			   details->identity.provider, 1, "interfaces",
			   describe_interface(&details->identity, interfaces), "network",
			   describe_network(details, interfaces), "sent",
			   describe_side(&details->sides[COMP_SENT], totals->tx_plain_bytes,
					 totals->tx_wire_bytes, totals->tx_shm_bytes),
			   "received",
			   describe_side(&details->sides[COMP_RECEIVED], totals->rx_plain_bytes,
					 totals->rx_wire_bytes, totals->rx_shm_bytes),
			   "raw_bytes", describe_raw(counters), "sizes", describe_sizes(counters),
			   "peers", describe_peers(details), "timeline",
			   describe_timeline(counters));
	freeifaddrs(interfaces);
	return record;
}
