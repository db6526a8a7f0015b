/* SPDX-License-Identifier: BSD-2-Clause */
/* Timing packets at both ends of a link, for the policy. */
#include "peer/feedback.h"

#include "base/clock.h"
#include "base/hot.h"

/* A link of one bit a second takes this many nanoseconds a byte. */
#define PACE_OF_A_BIT 8e9

#define MARK_INTERVAL (20 * COMP_MS)
#define FIRST_MARKS 4
#define REPORT_BYTES COMP_MB(1)
/* A poll, or a pause between two, that took longer than this did some work. */
#define IDLE_NS (4 * COMP_US)
/* Polls are timed for this long after a large packet. */
#define TIMED_NS (10 * COMP_MS)
/* After longer, the application may have been busy and not asleep. */
#define SLEEP_MAX (50 * COMP_MS)

void comp_link_init(struct comp_link *link, size_t bits, bool pinned)
{
	*link = (struct comp_link){ 0 };
	comp_policy_init(&link->policy, bits ? PACE_OF_A_BIT / (double)bits : 0, pinned);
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
int64_t comp_feedback_stamp(struct comp_link *link, struct comp_hdr *hdr, size_t len, bool waits)
{
	const struct comp_meter *meter = &link->meter;
	int64_t now = !waits && (link->marks || comp_feedback_measures(len)) ? comp_now() : 0;
	double pace;

	hdr->timestamp = now ? comp_timestamp(now) | 1 : 0;
	if (!meter->received)
		return now;
	hdr->received = (uint16_t)(meter->received / COMP_RECEIVED_UNIT);
	pace = comp_meter_pace(meter);
	if (pace)
		hdr->speed = (uint16_t)MIN(MAX(COMP_SPEED_SCALE / pace + 0.5, 1), COMP_SPEED_MAX);
	if (comp_meter_is_tested(meter))
		hdr->speed |= COMP_SPEED_TESTED;
	return now;
}

COMP_APART void comp_feedback_sent(struct comp_link *link, struct comp_timing *timing, size_t len,
				   int64_t stamped_at)
{
	timing->large_at = comp_now();
	timing->sending = true;
	timing->idle_at = 0;
	link->unreported += len;
	comp_policy_note_sent(&link->policy, len, stamped_at);
	comp_habits_note_work(&timing->habits, len, timing->large_at - stamped_at);
}

static size_t in_flight(const struct comp_link *link, const struct comp_hdr *hdr)
{
	uint16_t sent = (uint16_t)(link->policy.sent / COMP_RECEIVED_UNIT);

	return (size_t)MAX((int16_t)(sent - hdr->received), 0) * COMP_RECEIVED_UNIT;
}

static void take_report(struct comp_link *link, const struct comp_hdr *hdr, int64_t now)
{
	unsigned int speed = hdr->speed & COMP_SPEED_MAX;
	struct comp_report report = { .in_flight = in_flight(link, hdr),
				      .pace = speed ? (double)COMP_SPEED_SCALE / speed : 0,
				      .tested = hdr->speed & COMP_SPEED_TESTED };

	link->acknowledged = hdr->received;
	link->unreported = 0;
	comp_policy_note_report(&link->policy, &report, now);
}

static COMP_APART void time_arrival(struct comp_link *link, struct comp_timing *timing,
				    const struct comp_hdr *hdr, size_t len)
{
	struct comp_arrival arrival = { comp_now(), COMP_UNKNOWN, timing->away,
					*timing->codec_time };

	if (timing->woken || timing->idle_at)
		arrival.doubt = timing->woken ? 0 : arrival.at - timing->idle_at;
	if (hdr->received != link->acknowledged)
		take_report(link, hdr, arrival.at);
	if (!comp_feedback_measures(len)) {
		if (hdr->timestamp)
			comp_meter_mark(&link->meter, arrival, hdr->timestamp);
		return;
	}
	comp_meter_packet(&link->meter, arrival, hdr->timestamp, len, hdr->flags & COMP_FLAG_CODED);
	comp_habits_note_duplex(&timing->habits, len, timing->sending || in_flight(link, hdr));
	if (timing->large_at)
		comp_habits_note_work(&timing->habits, len, 0);
	timing->large_at = arrival.at;
	/* Whatever else this poll brings came at no known time. */
	timing->idle_at = 0;
	timing->woken = false;
}

void comp_feedback_arrived(struct comp_link *link, struct comp_timing *timing,
			   const struct comp_hdr *hdr, size_t len)
{
	if (hdr->timestamp || hdr->received != link->acknowledged)
		time_arrival(link, timing, hdr, len);
}

static void note_absence(struct comp_timing *timing, int64_t now)
{
	int64_t gap = now - timing->left_at;

	timing->away += gap > IDLE_NS && !timing->woken ? gap : 0;
	timing->left_at = now;
}

COMP_APART void comp_timing_before_post(struct comp_timing *timing)
{
	int64_t now = comp_now();

	if (timing->posted)
		timing->posted_away += now - timing->left_at;
	note_absence(timing, now);
}

COMP_APART void comp_timing_after_post(struct comp_timing *timing, size_t len)
{
	timing->posted += len;
	timing->left_at = comp_now();
}

COMP_APART void comp_timing_return(struct comp_timing *timing)
{
	comp_timing_before_post(timing);
	comp_habits_note_overlap(&timing->habits, timing->posted, timing->posted_away);
	timing->posted = 0;
	timing->posted_away = 0;
}

void comp_timing_begin(struct comp_timing *timing, int64_t now)
{
	timing->woken &= now - timing->polled_at < SLEEP_MAX;
	timing->polled_at = now;
	note_absence(timing, now);
}

/* A transport moves bytes when it is polled, as well as when it is given them. */
void comp_timing_polled(struct comp_timing *timing, bool news, int64_t codec_time_before,
			bool transfers_open)
{
	int64_t work;

	if (!news)
		timing->idle_at = timing->polled_at;
	timing->woken = false;
	if (!timing->large_at)
		return;
	timing->sending &= transfers_open;
	timing->left_at = comp_now();
	work = timing->left_at - timing->polled_at - (*timing->codec_time - codec_time_before);
	if (work > IDLE_NS)
		comp_habits_note_work(&timing->habits, 0, work);
	if (timing->left_at - timing->large_at > TIMED_NS)
		timing->large_at = 0;
}

void comp_timing_worked(struct comp_timing *timing)
{
	timing->idle_at = 0;
	timing->left_at = comp_now();
}
