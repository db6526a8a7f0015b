/* SPDX-License-Identifier: BSD-2-Clause */
/* Timing packets at both ends of a link, for the policy. */
#include "peer/feedback.h"

#include "base/clock.h"
#include "base/hot.h"

/* In bytes a nanosecond: 10 Gb/s, for a link that does not state its speed. */
#define SPEED_GUESS 1.25
#define BITS_PER_SECOND 8e9

#define MARK_INTERVAL (20 * COMP_MS)
#define FIRST_MARKS 4
#define REPORT_BYTES COMP_MB(1)
/* A poll that took longer than this did some work. */
#define IDLE_POLL_NS 4000
/* Longer than comp itself takes between two polls. */
#define ABSENCE_NS COMP_MS
/* After longer, the application may have been busy and not asleep. */
#define SLEEP_MAX (50 * COMP_MS)

void comp_link_init(struct comp_link *link, const struct comp_timing *timing, size_t bits,
		    bool pinned)
{
	*link = (struct comp_link){ .away = timing->away };
	comp_policy_init(&link->policy, bits ? (double)bits / BITS_PER_SECOND : SPEED_GUESS,
			 pinned);
}

bool comp_feedback_wants_mark(struct comp_link *link, int64_t now)
{
	if (link->policy.pinned ||
	    (link->marks >= FIRST_MARKS && now - link->marked_at < MARK_INTERVAL))
		return false;
	link->marks++;
	link->marked_at = now;
	return true;
}

bool comp_feedback_is_due(struct comp_link *link)
{
	if (link->unreported <= REPORT_BYTES + COMP_CHUNK_MAX / 2)
		return false;
	link->unreported = 0;
	return true;
}

/*
 * A mark helps only if the peer was waiting for it, which one that leads a chunk may never find. So
 * once there are marks, every packet carries the time, and any small one serves as a mark.
 */
int64_t comp_feedback_stamp(struct comp_link *link, struct comp_hdr *hdr, size_t len)
{
	const struct comp_meter *meter = &link->meter;
	int64_t now = link->marks || comp_feedback_measures(len) ? comp_now() : 0;

	hdr->timestamp = now ? comp_timestamp(now) | 1 : 0;
	if (!meter->received)
		return now;
	hdr->received = (uint16_t)(meter->received / COMP_RECEIVED_UNIT);
	if (meter->speed)
		hdr->speed = (uint16_t)MIN(MAX(meter->speed * COMP_SPEED_SCALE + 0.5, 1),
					   COMP_SPEED_MAX);
	if (comp_meter_is_tested(meter))
		hdr->speed |= COMP_SPEED_TESTED;
	if (comp_meter_is_behind(meter))
		hdr->speed |= COMP_SPEED_BEHIND;
	return now;
}

COMP_APART void comp_feedback_sent(struct comp_link *link, struct comp_timing *timing, size_t len,
				   bool lent, int64_t stamped_at)
{
	timing->active_at = comp_now();
	timing->idle_at = 0;
	link->unreported += len;
	link->fresh = len + (link->fresh_at == timing->polled_at ? link->fresh : 0);
	link->fresh_at = timing->polled_at;
	comp_policy_note_sent(&link->policy, len, stamped_at);
	comp_costs_note_work(&timing->prices.host, lent ? COMP_WORK_RAW : COMP_WORK_CODED, len,
			     timing->active_at - stamped_at);
}

static void take_report(struct comp_link *link, const struct comp_timing *timing,
			const struct comp_hdr *hdr, struct comp_arrival arrival, bool behind_data)
{
	uint16_t sent = (uint16_t)(link->policy.sent / COMP_RECEIVED_UNIT);
	struct comp_feedback feedback = {
		.in_flight = (size_t)MAX((int16_t)(sent - hdr->received), 0) * COMP_RECEIVED_UNIT,
		.speed = (double)(hdr->speed & COMP_SPEED_MAX) / COMP_SPEED_SCALE,
		.tested = hdr->speed & COMP_SPEED_TESTED,
		.behind = hdr->speed & COMP_SPEED_BEHIND,
		.away = timing->away - link->away,
		.stale = behind_data || !comp_arrival_is_prompt(arrival),
	};

	link->acknowledged = hdr->received;
	link->away = timing->away;
	link->unreported = 0;
	comp_policy_note_feedback(&link->policy, &feedback, arrival.at);
}

static COMP_APART void time_arrival(struct comp_link *link, struct comp_timing *timing,
				    const struct comp_hdr *hdr, size_t len)
{
	bool measured = comp_feedback_measures(len);
	struct comp_arrival arrival;

	arrival.at = comp_now();
	arrival.doubt = timing->woken	  ? 0
			: timing->idle_at ? arrival.at - timing->idle_at
					  : COMP_UNKNOWN;
	if (hdr->received != link->acknowledged)
		take_report(link, timing, hdr, arrival, measured);
	if (measured) {
		comp_meter_packet(&link->meter, arrival, hdr->timestamp, len,
				  hdr->flags & COMP_FLAG_CODED);
		timing->received += len;
		/* Whatever else this poll brings came at no known time. */
		timing->idle_at = 0;
		timing->woken = false;
	} else if (hdr->timestamp) {
		comp_meter_mark(&link->meter, arrival, hdr->timestamp);
	}
}

void comp_feedback_arrived(struct comp_link *link, struct comp_timing *timing,
			   const struct comp_hdr *hdr, size_t len)
{
	if (hdr->timestamp || hdr->received != link->acknowledged)
		time_arrival(link, timing, hdr, len);
}

void comp_timing_begin(struct comp_timing *timing, int64_t now)
{
	timing->woken &= now - timing->polled_at < SLEEP_MAX;
	if (timing->active_at && !timing->woken) {
		int64_t away = now - MAX(timing->active_at, timing->polled_at);

		timing->away += away > ABSENCE_NS ? away : 0;
	}
	timing->polled_at = now;
}

/* A link may move a chunk when it is polled, and not when it is given it. */
void comp_timing_end(struct comp_timing *timing, bool news, int64_t work, bool staging)
{
	if (!news)
		timing->idle_at = timing->polled_at;
	timing->woken = false;
	if (work > IDLE_POLL_NS)
		comp_costs_note_work(&timing->prices.host,
				     staging ? COMP_WORK_CODED : COMP_WORK_RAW, timing->received,
				     work);
	timing->received = 0;
}
