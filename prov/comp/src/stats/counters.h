/* SPDX-License-Identifier: BSD-2-Clause */
/* What an endpoint counts: its totals always, and the details with FI_OFI_COMP_STATS. */
#ifndef COMP_COUNTERS_H
#define COMP_COUNTERS_H

#include <rdma/fi_ext_comp.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/name.h"
#include "codec/catalog.h"
#include "stats/timeline.h"

/* One for each number that a chunk can carry. */
#define COMP_COUNTED_CODECS (UINT8_MAX + 1)

/* Why a chunk travels as it does. */
enum comp_reason {
	COMP_TRIED, /* a codec ran on it */
	COMP_RAW_SMALL,
	COMP_RAW_SAME_NODE,
	COMP_RAW_TURNED_OFF,
	COMP_RAW_INCOMPRESSIBLE,
	COMP_RAW_LINK_TOO_FAST,
	COMP_RAW_PROBING,
	COMP_RAW_TARGET_AWAY,
	COMP_REASON_COUNT
};

enum comp_side {
	COMP_SENT,
	COMP_RECEIVED
};

struct comp_side_counters {
	struct {
		uint64_t plain, coded;
		int64_t time;
	} codecs[COMP_COUNTED_CODECS];
	/* Plain bytes of device memory that a codec ran on. */
	uint64_t by_kernel, by_cpu;
};

/* What was sent to one address. It outlasts the peer. */
struct comp_peer_counters {
	STAILQ_ENTRY(comp_peer_counters) entry;
	struct comp_hash_node node;
	struct comp_name name;
	uint64_t plain, wire;
};

/* Which endpoint the counts are of. The texts must outlast them. */
struct comp_identity {
	struct comp_name name;
	const char *provider;
	const char *device; /* NULL if only the address tells the interface */
	bool connected;	    /* FI_EP_MSG */
};

struct comp_details {
	struct comp_identity identity;
	struct comp_side_counters sides[2];
	uint64_t reasons[COMP_REASON_COUNT]; /* plain bytes */
	/* Of what was sent. Both lack the latest small messages, which only the totals count. */
	struct comp_bytes sizes[COMP_SIZE_CLASSES];
	struct comp_timeline timeline;
	STAILQ_HEAD(, comp_peer_counters) peers;
	struct comp_hash peers_by_name;
	size_t peak_memory;
};

struct comp_counters {
	struct fi_comp_stats totals;
	struct comp_details *details; /* may be NULL */
};

static inline void comp_count_raw(struct comp_counters *counters, enum comp_side side, size_t len)
{
	struct fi_comp_stats *totals = &counters->totals;

	*(side == COMP_SENT ? &totals->tx_plain_bytes : &totals->rx_plain_bytes) += len;
	(side == COMP_SENT ? totals->tx_codec_bytes : totals->rx_codec_bytes)[0] += len;
}

static inline void comp_count_wire(struct comp_counters *counters, enum comp_side side, size_t len,
				   bool local)
{
	struct fi_comp_stats *totals = &counters->totals;

	*(side == COMP_SENT ? &totals->tx_wire_bytes : &totals->rx_wire_bytes) += len;
	if (local)
		*(side == COMP_SENT ? &totals->tx_shm_bytes : &totals->rx_shm_bytes) += len;
}

static inline void comp_count_memory(struct comp_counters *counters, size_t bytes)
{
	if (counters->details)
		counters->details->peak_memory = MAX(counters->details->peak_memory, bytes);
}

void comp_count_chunk(struct comp_counters *counters, enum comp_side side, enum comp_codec_id codec,
		      size_t plain_len, size_t coded_len);
/* Notes when bytes that the totals have just counted were sent, and the size of their message. */
void comp_count_sending(struct comp_counters *counters, size_t size, struct comp_bytes bytes);
void comp_count_reason(struct comp_counters *counters, enum comp_reason reason, size_t plain_len);
void comp_count_time(struct comp_counters *counters, enum comp_side side, enum comp_codec_id codec,
		     int64_t time);
void comp_count_device(struct comp_counters *counters, enum comp_side side, bool by_kernel,
		       size_t plain_len);
/* NULL without details, or without memory. */
struct comp_peer_counters *comp_counters_of_peer(struct comp_counters *counters,
						 const struct comp_name *name);

#endif /* COMP_COUNTERS_H */
