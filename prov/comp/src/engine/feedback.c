/* SPDX-License-Identifier: BSD-2-Clause */
/* What each packet tells the peer of the link: when it left, and how the peer's are arriving. */
#include "engine/feedback.h"

#include <sys/param.h>

#include "engine/clock.h"

/* In bytes a nanosecond: 10 Gb/s, for a link that does not state its speed. */
#define SPEED_GUESS 1.25
#define BITS_PER_SECOND 8e9

#define MARK_INTERVAL (20 * COMP_MS)
#define FIRST_MARKS 4
/* A poll that took longer than this did some work. */
#define IDLE_POLL_NS 4000
/* Longer than the engine itself takes between two polls. */
#define ABSENCE_NS COMP_MS
/* After longer, the application may have been busy and not asleep. */
#define SLEEP_MAX (50 * COMP_MS)

void comp_feedback_reset(struct comp_peer *peer)
{
	const struct comp_engine *engine = peer->engine;
	const struct fid_nic *nic = engine->link.lower->info->nic;
	size_t bits = engine->settings.link_speed;

	if (!bits && nic && nic->link_attr)
		bits = nic->link_attr->speed;
	comp_policy_init(&peer->policy, bits ? (double)bits / BITS_PER_SECOND : SPEED_GUESS,
			 engine->settings.link_speed);
	peer->policy.stalls = engine->link.stalls;
	peer->marks = 0;
	peer->away = engine->away;
	peer->acknowledged = 0;
	peer->unreported = 0;
}

void comp_feedback_calibrate(struct comp_peer *peer)
{
	int64_t now = comp_now();

	if (peer->marks >= FIRST_MARKS && now - peer->marked_at < MARK_INTERVAL)
		return;
	peer->marks++;
	peer->marked_at = now;
	comp_peer_control(peer, COMP_PKT_MARK, sizeof(struct comp_hdr));
}

/* Small messages are left out of all this, so that they pay nothing for it. */
static bool is_measured(size_t len)
{
	return len > COMP_HEADER_MAX + COMP_EAGER_MAX;
}

static bool is_mark(const struct comp_hdr *hdr)
{
	return hdr->type == COMP_PKT_MARK || hdr->type == COMP_PKT_GRANT;
}

/*
 * A mark helps only if the peer was waiting for it. One that leads a chunk never finds the peer so
 * when both answer each other's reads in step, and the link's speed would stay unknown. So once
 * chunks go to a peer, every packet to it carries the time.
 */
static bool is_stamped(const struct comp_packet *packet)
{
	return (packet->peer->marks && !comp_peer_is_local(packet->peer)) ||
	       is_measured(comp_packet_wire_len(packet)) ||
	       is_mark((const struct comp_hdr *)packet->data);
}

int64_t comp_feedback_stamp(struct comp_packet *packet)
{
	const struct comp_meter *meter = &packet->peer->meter;
	struct comp_hdr *hdr = (struct comp_hdr *)packet->data;
	int64_t now = is_stamped(packet) ? comp_now() : 0;
	double speed = meter->speed * COMP_SPEED_SCALE;

	hdr->timestamp = (comp_timestamp(now) & ~COMP_TIMESTAMP_CODED) | packet->coded;
	hdr->received = (uint16_t)(meter->received / COMP_RECEIVED_UNIT);
	hdr->speed = speed ? (uint16_t)MIN(MAX(speed + 0.5, 1), COMP_SPEED_MAX) : 0;
	if (comp_meter_is_tested(meter))
		hdr->speed |= COMP_SPEED_TESTED;
	if (comp_meter_is_behind(meter))
		hdr->speed |= COMP_SPEED_BEHIND;
	return now;
}

/* is_raw: the link reads the application's memory. Over ofi_rxm only a ring is written at once. */
static void note_link_work(struct comp_engine *engine, bool is_raw, size_t len, int64_t time)
{
	enum comp_work_kind kind = is_raw ? COMP_WORK_RAW : COMP_WORK_CODED;

	if (engine->link.stalls && !engine->link.has_borrowed)
		kind = COMP_WORK_DEFERRED;
	else if (engine->link.stalls && is_raw)
		kind = COMP_WORK_DEFERRED_RAW;
	comp_costs_note_work(&engine->host_costs, kind, len, time);
}

static size_t received_len(const struct comp_link_event *event)
{
	const struct comp_packet *packet = event->context;

	return event->slot || packet->role == COMP_ROLE_DIRECT_RECV ? event->len : 0;
}

bool comp_feedback_poll(struct comp_engine *engine, struct comp_link_event *events, size_t *filled)
{
	/* Some links move a chunk when they are polled, and not when they are given it. */
	int64_t start = engine->chunk_pool.used || engine->active_at ? comp_now() : 0;
	size_t count = comp_link_poll(&engine->link, events);
	size_t received = comp_ring_scan_all(&engine->link);
	bool has_news = count || received;
	int64_t now = comp_now();
	int64_t away = start - MAX(engine->active_at, engine->arrival.at);
	bool woken = engine->link.slept && now - engine->arrival.at < SLEEP_MAX;
	/* tcp takes two polls over a write into a ring, even if all of it is there. */
	bool waited = engine->idle_at && (engine->idle_twice || !received);

	if (engine->active_at && !woken && away > ABSENCE_NS)
		engine->away += away;
	engine->arrival =
		(struct comp_arrival){ now, waited ? now - engine->idle_at : COMP_UNKNOWN };
	if (woken)
		engine->arrival.doubt = 0;
	engine->link.slept = false;
	engine->idle_twice = engine->idle_at;
	engine->idle_at = has_news ? 0 : now;
	if (start && now - start > IDLE_POLL_NS) {
		for (size_t i = 0; i < count; i++)
			received += received_len(&events[i]);
		note_link_work(engine, !engine->chunk_pool.used, received, now - start);
	}
	*filled = count;
	return has_news;
}

void comp_feedback_sent(struct comp_packet *packet, int64_t stamped_at)
{
	struct comp_peer *peer = packet->peer;
	struct comp_engine *engine = peer->engine;
	size_t len = comp_packet_wire_len(packet);

	packet->posted_at = stamped_at;
	if (is_mark((struct comp_hdr *)packet->data))
		peer->marked_at = stamped_at;
	if (!is_measured(len)) {
		if (packet->bulk)
			comp_policy_age(&peer->policy, len);
		return;
	}
	engine->active_at = comp_now();
	comp_policy_note_sent(&peer->policy, len, stamped_at);
	peer->unreported += len;
	note_link_work(engine, packet->tail.iov_len, len, engine->active_at - stamped_at);
}

void comp_feedback_measure(struct comp_peer *peer, const struct comp_hdr *hdr, size_t len)
{
	struct comp_arrival *arrival = &peer->engine->arrival;

	if (is_measured(len)) {
		comp_meter_packet(&peer->meter, *arrival, hdr->timestamp, len,
				  hdr->timestamp & COMP_TIMESTAMP_CODED);
		/* Whatever else this poll brought came at no known time. */
		arrival->doubt = COMP_UNKNOWN;
	} else if (hdr->timestamp & ~COMP_TIMESTAMP_CODED) {
		comp_meter_mark(&peer->meter, *arrival, hdr->timestamp);
	}
}

void comp_feedback_stretch(const struct comp_packet *packet, size_t len)
{
	struct comp_arrival *arrival = &packet->peer->engine->arrival;

	if (!is_measured(len))
		return;
	comp_meter_stretch(&packet->peer->meter, *arrival, packet->posted_at, len);
	arrival->doubt = COMP_UNKNOWN;
}

void comp_feedback_take(struct comp_peer *peer, const struct comp_hdr *hdr)
{
	uint16_t sent = (uint16_t)(peer->policy.sent / COMP_RECEIVED_UNIT);
	struct comp_feedback feedback = {
		.in_flight = (size_t)MAX((int16_t)(sent - hdr->received), 0) * COMP_RECEIVED_UNIT,
		.speed = (double)(hdr->speed & COMP_SPEED_MAX) / COMP_SPEED_SCALE,
		.tested = hdr->speed & COMP_SPEED_TESTED,
		.behind = hdr->speed & COMP_SPEED_BEHIND,
	};

	if (hdr->received == peer->acknowledged)
		return;
	peer->acknowledged = hdr->received;
	feedback.away = peer->engine->away - peer->away;
	peer->away = peer->engine->away;
	peer->unreported = 0;
	feedback.stale = !comp_arrival_is_prompt(peer->engine->arrival) ||
			 hdr->type == COMP_PKT_START || hdr->type == COMP_PKT_DATA ||
			 hdr->type == COMP_PKT_WRITE;
	comp_policy_note_feedback(&peer->policy, &feedback, peer->engine->arrival.at);
}
