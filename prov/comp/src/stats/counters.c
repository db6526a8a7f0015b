/* SPDX-License-Identifier: BSD-2-Clause */
/* What an endpoint counts. */
#include "stats/counters.h"

#include <stdlib.h>

void comp_count_chunk(struct comp_counters *counters, enum comp_side side, enum comp_codec_id codec,
		      size_t plain_len, size_t coded_len)
{
	struct fi_comp_stats *totals = &counters->totals;
	uint64_t *by_codec = side == COMP_SENT ? totals->tx_codec_bytes : totals->rx_codec_bytes;

	*(side == COMP_SENT ? &totals->tx_plain_bytes : &totals->rx_plain_bytes) += plain_len;
	by_codec[comp_codec_number(codec)] += plain_len;
	if (!counters->details)
		return;
	counters->details->sides[side].codecs[codec].plain += plain_len;
	counters->details->sides[side].codecs[codec].coded += coded_len;
}

/* Small messages read no clock, so they count at the time of the next chunk. */
void comp_count_sending(struct comp_counters *counters, size_t size, struct comp_bytes bytes)
{
	struct comp_details *details = counters->details;
	uint64_t plain;

	if (!details)
		return;
	details->sizes[comp_size_class(size)].plain += bytes.plain;
	details->sizes[comp_size_class(size)].coded += bytes.coded;
	plain = counters->totals.tx_plain_bytes - details->timeline.plain;
	comp_timeline_add(&details->timeline,
			  (struct comp_bytes){ plain, plain - bytes.plain + bytes.coded });
}

void comp_count_reason(struct comp_counters *counters, enum comp_reason reason, size_t plain_len)
{
	if (counters->details)
		counters->details->reasons[reason] += plain_len;
}

void comp_count_time(struct comp_counters *counters, enum comp_side side, enum comp_codec_id codec,
		     int64_t time)
{
	if (counters->details)
		counters->details->sides[side].codecs[codec].time += time;
}

void comp_count_device(struct comp_counters *counters, enum comp_side side, bool by_kernel,
		       size_t plain_len)
{
	if (counters->details && by_kernel)
		counters->details->sides[side].by_kernel += plain_len;
	else if (counters->details)
		counters->details->sides[side].by_cpu += plain_len;
}

struct comp_peer_counters *comp_counters_of_peer(struct comp_counters *counters,
						 const struct comp_name *name)
{
	struct comp_details *details = counters->details;
	struct comp_peer_counters *peer;

	if (!details)
		return NULL;
	comp_hash_for_each(node, &details->peers_by_name, comp_name_key(name)) {
		peer = container_of(node, struct comp_peer_counters, node);
		if (comp_name_equals(&peer->name, name))
			return peer;
	}
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->name = *name;
	comp_hash_insert(&details->peers_by_name, &peer->node, comp_name_key(name));
	STAILQ_INSERT_TAIL(&details->peers, peer, entry);
	return peer;
}
