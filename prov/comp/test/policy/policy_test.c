/* SPDX-License-Identifier: BSD-2-Clause */
/* Drives the policy and the meter through a simulated sender and link, with invented speeds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "policy/meter.h"
#include "policy/policy.h"

#define GBIT(n) ((n) / 8.0)
#define MIB (1024UL * 1024)
#define CHUNK ((size_t)COMP_CHUNK_MAX)
#define WINDOW 8
#define TRIAL_LEN (CHUNK / 4)
#define LATENCY 10e3
/* The receiver's clock is far from the sender's, and its timestamps soon wrap. */
#define CLOCK_OFFSET (((int64_t)1 << 38) - 5000000)

#define assert_between(value, least, most) \
	assert_in_range((uint64_t)((value)*1000), (uint64_t)((least)*1000), (uint64_t)((most)*1000))

/* By codec: none, pack, lz4, zstd, strong, 842. */
struct data {
	double fraction[COMP_CODEC_COUNT];
	double cost[COMP_CODEC_COUNT];
};

static const struct data field = { { 1, 0.6, 0.98, 0.9, 0.5, 1 }, { 0, 0.15, 0.4, 1, 1.5, 2 } };
static const struct data repeats = { { 1, 1, 0.1, 0.1, 0.1, 0.3 }, { 0, 0.15, 0.2, 1, 1.5, 2 } };
static const struct data noise = { { 1, 1, 1, 1, 1, 1 }, { 0, 0.05, 0.1, 0.3, 0.5, 2 } };

struct flight {
	double arrives;
	uint64_t sent;
	struct comp_feedback feedback;
};

struct world {
	double link_speed, send_cost;
	struct comp_policy policy;
	struct comp_costs costs;
	struct comp_meter meter;
	double now, link_free_at;
	struct flight flights[WINDOW];
	size_t launched, landed;
	double share[COMP_CODEC_COUNT]; /* of the bytes in the latest run */
};

static struct comp_arrival arrival_at(double time)
{
	return (struct comp_arrival){ .at = (int64_t)time + CLOCK_OFFSET };
}

static struct world world_with(double link_speed, double send_cost)
{
	struct world world = { .link_speed = link_speed, .send_cost = send_cost, .now = 1e6 };

	comp_policy_init(&world.policy, GBIT(10), false);
	comp_costs_init(&world.costs, false);
	comp_meter_mark(&world.meter, arrival_at(LATENCY), comp_timestamp(0));
	return world;
}

/* Takes the feedback that has come back, waiting for some if the window is full. */
static void hear(struct world *world)
{
	while (world->landed < world->launched) {
		struct flight *flight = &world->flights[world->landed % WINDOW];
		bool full = world->launched - world->landed == WINDOW;

		if (flight->arrives + LATENCY > world->now && !full)
			return;
		flight->feedback.stale = flight->arrives + LATENCY < world->now;
		flight->feedback.in_flight = world->policy.sent - flight->sent;
		world->now = MAX(world->now, flight->arrives + LATENCY);
		comp_policy_note_feedback(&world->policy, &flight->feedback, (int64_t)world->now);
		world->landed++;
	}
}

static void send_packet(struct world *world, size_t len, bool coded)
{
	struct flight *flight = &world->flights[world->launched++ % WINDOW];
	double start = world->now, cpu = (double)len * world->send_cost;

	comp_policy_note_sent(&world->policy, len, (int64_t)start);
	comp_costs_note_send(&world->costs, len, (int64_t)cpu);
	world->now += cpu;
	world->link_free_at =
		MAX(MAX(world->link_free_at, start) + (double)len / world->link_speed, world->now);
	flight->arrives = world->link_free_at + LATENCY;
	comp_meter_packet(&world->meter, arrival_at(flight->arrives),
			  comp_timestamp((int64_t)start), len, coded);
	flight->sent = world->policy.sent;
	flight->feedback = (struct comp_feedback){ .speed = world->meter.speed,
						   .tested = comp_meter_is_tested(&world->meter) };
}

static size_t encode(struct world *world, const struct data *data, enum comp_codec_id codec,
		     size_t len)
{
	size_t coded_len = (size_t)((double)len * data->fraction[codec]);
	double time = (double)len * data->cost[codec];

	if (coded_len < len)
		comp_costs_note_encode(&world->costs, codec, len, (int64_t)time);
	if (codec != COMP_CODEC_NONE)
		comp_policy_note_fraction(&world->policy, codec, len, coded_len, (int64_t)time);
	world->now += time;
	return coded_len;
}

static enum comp_codec_id choose(struct world *world, const struct data *data)
{
	struct comp_policy *policy = &world->policy;

	if (comp_policy_is_probing(policy, &world->costs)) {
		comp_policy_note_probe(policy, CHUNK);
		return COMP_CODEC_NONE;
	}
	if (comp_policy_wants_sample(policy, &world->costs))
		comp_policy_note_fraction(policy, COMP_CODEC_PACK, CHUNK,
					  (size_t)(CHUNK * data->fraction[COMP_CODEC_PACK]), 0);
	encode(world, data, comp_policy_trial(policy, &world->costs), TRIAL_LEN);
	return comp_policy_codec(policy, &world->costs, CHUNK, MIB, (int64_t)world->now);
}

/* Returns the speed-up over sending it all raw. */
static double run(struct world *world, const struct data *data, size_t total)
{
	double start = MAX(world->now, world->link_free_at);

	memset(world->share, 0, sizeof(world->share));
	for (size_t done = 0; done < total; done += CHUNK) {
		enum comp_codec_id codec;
		size_t len;

		hear(world);
		codec = choose(world, data);
		len = encode(world, data, codec, CHUNK);
		send_packet(world, len, len < CHUNK);
		world->share[codec] += (double)CHUNK / (double)total;
	}
	assert_true(world->share[COMP_CODEC_ZSTD] == 0);
	return (double)total * MAX(1 / world->link_speed, world->send_cost) /
	       (world->link_free_at - start);
}

static double settle_and_run(struct world *world, const struct data *data)
{
	run(world, data, 128 * MIB);
	return run(world, data, 1024 * MIB);
}

static void slow_link_gets_the_strong_codec(void **state)
{
	struct world world = world_with(GBIT(1), 0.3);

	assert_between(settle_and_run(&world, &field), 1.95, 2.01);
	assert_between(world.share[COMP_CODEC_STRONG], 0.95, 1.01);
}

static void tcp_at_10g_gets_pack(void **state)
{
	struct world world = world_with(GBIT(10), 0.3);

	assert_between(settle_and_run(&world, &field), 1.62, 1.7);
	assert_between(world.share[COMP_CODEC_PACK], 0.95, 1.01);
}

/* Alone, pack would give 0.53x. The best mixture gives 1.21x. */
static void link_faster_than_pack_gets_a_mixture(void **state)
{
	struct world world = world_with(GBIT(100), 0);

	assert_between(settle_and_run(&world, &field), 1.15, 1.22);
	assert_between(world.share[COMP_CODEC_NONE], 0.4, 0.7);
}

static void link_that_only_costs_cpu_stays_raw(void **state)
{
	struct world world = world_with(GBIT(400), 0.25);

	assert_between(settle_and_run(&world, &field), 0.98, 1.01);
	assert_between(world.share[COMP_CODEC_NONE], 0.98, 1.01);
}

/* The link seems to leave time for a mixture, but raw chunks take all of it. */
static void cheap_coded_sends_do_not_argue_for_a_mixture(void **state)
{
	struct world world = world_with(0, 0);

	comp_policy_init(&world.policy, 1 / 0.36, true);
	comp_policy_note_fraction(&world.policy, COMP_CODEC_PACK, 1000, 600, 0);
	comp_costs_note_encode(&world.costs, COMP_CODEC_PACK, 64 * MIB, 64 * MIB * 3 / 10);
	comp_costs_note_send(&world.costs, MIB, MIB / 8);
	assert_true(comp_policy_pays(&world.policy, &world.costs));
	comp_costs_note_send_raw(&world.costs, MIB, MIB * 35 / 100);
	assert_false(comp_policy_pays(&world.policy, &world.costs));
}

static void repeats_get_lz4(void **state)
{
	struct world world = world_with(GBIT(10), 0.3);

	assert_between(settle_and_run(&world, &repeats), 3.1, 3.5);
	assert_between(world.share[COMP_CODEC_LZ4], 0.95, 1.01);
}

static void never_slower_and_close_to_the_best_fixed_codec(void **state)
{
	static const double gbits[] = { 0.1, 1, 2.5, 5, 10, 25, 40, 100, 400 };
	static const struct data *const kinds[] = { &field, &repeats, &noise };

	for (size_t i = 0; i < sizeof(gbits) / sizeof(gbits[0]) * 3 * 2; i++) {
		const struct data *data = kinds[i % 3];
		struct world world = world_with(GBIT(gbits[i / 6]), i / 3 % 2 ? 0.3 : 0);
		double link = 1 / world.link_speed, raw = MAX(link, world.send_cost), best = raw;
		double speedup = settle_and_run(&world, data);

		for (size_t id = 0; id < COMP_CODEC_COUNT; id++)
			best = MIN(best, MAX(data->cost[id] + world.send_cost * data->fraction[id],
					     link * data->fraction[id]));
		if (speedup < 0.98 || speedup < 0.95 * raw / best)
			fail_msg("%g Gb/s, case %zu: %.3fx, where a fixed codec gives %.3fx",
				 gbits[i / 6], i % 6, speedup, raw / best);
	}
}

static void noise_is_left_alone(void **state)
{
	struct world world = world_with(GBIT(10), 0.3);

	assert_between(settle_and_run(&world, &noise), 0.99, 1.01);
	assert_between(world.share[COMP_CODEC_NONE], 0.98, 1.01);
}

static void follows_a_change_of_data(void **state)
{
	struct world world = world_with(GBIT(10), 0.3);

	run(&world, &noise, 256 * MIB);
	assert_between(run(&world, &field, 16 * MIB), 1.55, 1.7);
	assert_between(run(&world, &noise, 16 * MIB), 0.98, 1.01);
	run(&world, &repeats, 128 * MIB);
	assert_between(run(&world, &repeats, 128 * MIB), 3, 3.5);
}

static void follows_a_change_of_link(void **state)
{
	struct world world = world_with(GBIT(400), 0.25);

	run(&world, &field, 256 * MIB);
	world.link_speed = GBIT(1);
	run(&world, &field, 16 * MIB);
	assert_between(run(&world, &field, 64 * MIB), 1.9, 2.01);
	world.link_speed = GBIT(400);
	run(&world, &field, 512 * MIB);
	assert_between(run(&world, &field, 512 * MIB), 0.97, 1.01);
}

static void sender_that_was_away_does_not_blame_the_link(void **state)
{
	struct world world = world_with(0, 0);
	struct comp_feedback slow = { .speed = GBIT(2), .away = 4 * MIB * 4 };

	comp_policy_note_sent(&world.policy, 4 * MIB, 0);
	comp_policy_note_feedback(&world.policy, &slow, 0);
	assert_between(world.policy.speed, 1.24, 1.26);
	/* The same absence explains only half of this. */
	slow = (struct comp_feedback){ .speed = GBIT(1) };
	comp_policy_note_feedback(&world.policy, &slow, 0);
	assert_between(world.policy.speed, 0.245, 0.255);
}

static void pinned_speed_overrides_the_meter(void **state)
{
	struct world world = world_with(GBIT(1), 0.3);

	comp_policy_init(&world.policy, GBIT(400), true);
	settle_and_run(&world, &field);
	assert_true(world.policy.speed == GBIT(400));
	assert_between(world.share[COMP_CODEC_NONE], 0.99, 1.01);
}

static void device_compresses_where_a_cpu_cannot_keep_up(void **state)
{
	static const struct data on_device = { { 1, 0.6, 1, 1, 1 }, { 0, 0.002, 9, 9, 9 } };
	struct world world = world_with(GBIT(100), 0);

	comp_costs_init(&world.costs, true);
	assert_between(settle_and_run(&world, &on_device), 1.6, 1.67);
}

static void busy_receiver_gets_less_to_decode(void **state)
{
	struct world world = world_with(GBIT(10), 0.3);
	struct comp_feedback feedback = { .behind = true };

	run(&world, &field, 64 * MIB);
	assert_true(comp_policy_pays(&world.policy, &world.costs));
	for (int round = 0; round < 2; round++, feedback.behind = false) {
		comp_policy_note_feedback(&world.policy, &feedback, (int64_t)world.now);
		for (int i = 0; i < 128; i++)
			comp_policy_note_sent(&world.policy, CHUNK, (int64_t)world.now);
		assert_int_equal(comp_policy_pays(&world.policy, &world.costs), !feedback.behind);
	}
}

/* Nothing hides the codec's time from a lone message, so it must pay on latency alone. */
static void lone_message_is_compressed_only_if_it_arrives_sooner(void **state)
{
	struct world world = world_with(0, 0);

	for (int slow = 0; slow < 2; slow++) {
		comp_policy_init(&world.policy, slow ? GBIT(1) : GBIT(25), true);
		comp_policy_note_fraction(&world.policy, COMP_CODEC_PACK, 1000, 600, 0);
		assert_int_equal(
			comp_policy_codec(&world.policy, &world.costs, CHUNK, CHUNK, 1000000000),
			slow ? COMP_CODEC_PACK : COMP_CODEC_NONE);
	}
}

static size_t chunk_len(struct world *world, size_t done, size_t size)
{
	return comp_policy_chunk_len(&world->policy, &world->costs, done, size, 0);
}

static void chunks_are_short_only_if_the_link_was_idle(void **state)
{
	struct world world = world_with(0, 0);

	assert_int_equal(chunk_len(&world, 0, CHUNK), CHUNK);
	assert_int_equal(chunk_len(&world, 0, 2 * CHUNK), CHUNK / 2);
	assert_int_equal(chunk_len(&world, 0, MIB), CHUNK / 2);
	assert_int_equal(chunk_len(&world, 0, 64 * MIB), CHUNK);
	comp_policy_note_sent(&world.policy, MIB / 2, 0);
	assert_int_equal(chunk_len(&world, 0, MIB), CHUNK);
	/* The same backlog, if the transfer made it itself. */
	assert_int_equal(chunk_len(&world, MIB / 2, MIB), CHUNK / 2);
}

static void samples_are_rarer_where_the_cpu_is_the_limit(void **state)
{
	for (int busy = 0; busy < 2; busy++) {
		struct world world = world_with(0, 0);

		comp_policy_init(&world.policy, GBIT(25), true);
		comp_costs_note_encode(&world.costs, COMP_CODEC_PACK, 64 * MIB, 6 * MIB);
		comp_costs_note_send_raw(&world.costs, MIB, busy ? MIB * 3 / 10 : MIB / 10);
		comp_policy_note_fraction(&world.policy, COMP_CODEC_PACK, 1000, 1000, 0);
		comp_policy_note_sent(&world.policy, MIB, 0);
		assert_int_equal(comp_policy_wants_sample(&world.policy, &world.costs), !busy);
		comp_policy_note_sent(&world.policy, 3 * MIB, 0);
		assert_true(comp_policy_wants_sample(&world.policy, &world.costs));
	}
}

static void costs_that_rule_pack_out_fade(void **state)
{
	struct world world = world_with(0, 0);

	comp_policy_note_fraction(&world.policy, COMP_CODEC_PACK, 1000, 600, 0);
	comp_costs_note_send(&world.costs, MIB, 2 * MIB);
	assert_false(comp_policy_pays(&world.policy, &world.costs));
	for (int i = 0; i < 256; i++)
		comp_costs_note_unused(&world.costs, MIB);
	assert_true(comp_policy_pays(&world.policy, &world.costs));
}

/* Returns how many MiB go raw before pack's cost has faded by a quarter. */
static size_t mib_until_retry(struct comp_costs *costs)
{
	size_t mib = 0;

	costs->encode[COMP_CODEC_PACK].pace = 0.2;
	for (; comp_encode_cost(costs, COMP_CODEC_PACK) > 0.15 && mib < 4096; mib++)
		comp_costs_note_unused(costs, MIB);
	comp_costs_note_encode(costs, COMP_CODEC_PACK, CHUNK, CHUNK / 5);
	return mib;
}

static void retries_come_more_rarely_until_pack_is_in_use_again(void **state)
{
	struct world world = world_with(0, 0);

	assert_in_range(mib_until_retry(&world.costs), 35, 40);
	for (int i = 0; i < 32; i++)
		mib_until_retry(&world.costs);
	assert_in_range(mib_until_retry(&world.costs), 280, 300);
	for (int i = 0; i < 256; i++)
		comp_costs_note_encode(&world.costs, COMP_CODEC_PACK, CHUNK, CHUNK / 5);
	assert_in_range(mib_until_retry(&world.costs), 35, 40);
}

/* Packing would gain 8%. */
static void small_gain_keeps_pack_but_does_not_bring_it_back(void **state)
{
	for (int busy = 0; busy < 2; busy++) {
		struct world world = world_with(0, 0);

		comp_policy_init(&world.policy, GBIT(25), true);
		comp_policy_note_fraction(&world.policy, COMP_CODEC_PACK, 1000, 920, 0);
		world.costs.encode[COMP_CODEC_PACK].pace = 0.1;
		comp_costs_note_send_raw(&world.costs, MIB, busy ? MIB * 3 / 10 : MIB / 10);
		assert_true(comp_policy_pays(&world.policy, &world.costs));
		comp_costs_note_unused(&world.costs, MIB);
		assert_int_equal(comp_policy_pays(&world.policy, &world.costs), !busy);
	}
}

static void raw_sends_correct_a_bad_figure_for_coded_ones(void **state)
{
	struct world world = world_with(0, 0);

	comp_policy_note_fraction(&world.policy, COMP_CODEC_PACK, 1000, 600, 0);
	comp_costs_note_send(&world.costs, MIB, 3 * MIB);
	assert_false(comp_policy_pays(&world.policy, &world.costs));
	comp_costs_note_send_raw(&world.costs, MIB, MIB / 2);
	assert_true(comp_policy_pays(&world.policy, &world.costs));
}

/* Each retry renews pack's cost, and so lets it fade again, but sends too little to renew more. */
static void sending_never_comes_to_seem_free(void **state)
{
	struct world world = world_with(0, 0);

	comp_costs_note_send(&world.costs, MIB, MIB / 5);
	comp_costs_note_send_raw(&world.costs, MIB, MIB / 5);
	for (int i = 0; i < 4096; i++) {
		comp_costs_note_unused(&world.costs, MIB);
		if (i % 64 == 0)
			comp_costs_note_encode(&world.costs, COMP_CODEC_PACK, CHUNK, CHUNK / 8);
	}
	assert_between(world.costs.send.pace, 0.15, 0.17);
}

static void only_a_busy_link_that_costs_cpu_interrupts(void **state)
{
	static const struct {
		double send_cost;
		size_t queued;
		int64_t interrupted;
	} cases[] = { { 0.2, 0, 0 },
		      { 0, MIB, 0 },
		      { 0.2, MIB, 10000 },
		      { 0.2, 10000, 2000 },
		      { 0.8, MIB, 20000 } };

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct world world = world_with(0, 0);

		world.costs.send.pace = cases[i].send_cost;
		comp_policy_note_sent(&world.policy, cases[i].queued, 0);
		assert_int_equal(comp_policy_interrupted(&world.policy, &world.costs, 0, 40000),
				 cases[i].interrupted);
	}
}

static void one_chunk_overturns_a_faded_cost(void **state)
{
	struct world world = world_with(0, 0);

	comp_costs_note_encode(&world.costs, COMP_CODEC_PACK, 64 * MIB, 16 * MIB);
	for (int i = 0; i < 64; i++)
		comp_costs_note_unused(&world.costs, MIB);
	assert_between(comp_encode_cost(&world.costs, COMP_CODEC_PACK), 0.14, 0.16);
	comp_costs_note_encode(&world.costs, COMP_CODEC_PACK, CHUNK, CHUNK / 4);
	assert_between(comp_encode_cost(&world.costs, COMP_CODEC_PACK), 0.18, 0.25);
}

static void feed_slowly(struct world *world, size_t packets)
{
	for (size_t i = 0; i < packets; i++) {
		world->now = MAX(world->now, world->link_free_at) + 5e6;
		send_packet(world, CHUNK, false);
	}
}

static void meter_reads_an_idle_link_and_survives_a_stall(void **state)
{
	struct world world = world_with(GBIT(10), 0);

	assert_true(world.meter.speed == 0);
	feed_slowly(&world, 32);
	assert_between(world.meter.speed, 1.24, 1.26);
	world.link_speed /= 50;
	feed_slowly(&world, 1);
	assert_between(world.meter.speed, 1.2, 1.26);
}

static void meter_ignores_what_a_busy_receiver_saw_late(void **state)
{
	struct world world = world_with(GBIT(10), 0);
	struct comp_arrival late;

	feed_slowly(&world, 32);
	late = (struct comp_arrival){ world.meter.last.at, COMP_UNKNOWN };
	assert_false(comp_meter_is_behind(&world.meter));
	for (int i = 0; i < 32; i++) {
		late.at += 10000000;
		comp_meter_packet(&world.meter, late, 0, CHUNK, false);
	}
	assert_between(world.meter.speed, 1.24, 1.26);
	assert_true(comp_meter_is_behind(&world.meter));
	/* One that found nothing and then lost its CPU is late, but not behind. */
	late = (struct comp_arrival){ late.at + 10000000, 8000000 };
	comp_meter_packet(&world.meter, late, 0, CHUNK, false);
	assert_false(comp_meter_is_behind(&world.meter));
}

/* The packets pass at 40 Gb/s, on tokens that the pauses between them saved up. */
static void meter_is_not_fooled_by_a_shaper_within_a_flow(void **state)
{
	for (int lone = 0; lone < 2; lone++) {
		struct world world = world_with(GBIT(10), 0);

		feed_slowly(&world, 32);
		world.link_speed = GBIT(40);
		for (int i = 0; i < 512; i++) {
			world.now = world.link_free_at + (lone ? 5e6 : CHUNK / 4.0 / GBIT(10));
			send_packet(&world, CHUNK / 4, true);
		}
		assert_between(world.meter.speed, lone ? 3 : 1.24, lone ? 5 : 1.26);
	}
}

/* Packets leave the link evenly, but every third is late, so that the next is not waited for. */
static void meter_reads_a_queue_through_jitter(void **state)
{
	struct world world = world_with(GBIT(10), 0);
	double each = CHUNK / 4.0 / GBIT(10);

	feed_slowly(&world, 32);
	for (int i = 0; i < 900; i++) {
		double left = world.link_free_at + 5e6 + i * each;
		struct comp_arrival seen = arrival_at(left + LATENCY + (i % 3 ? 0 : each * 0.45));

		seen.doubt = i % 3 == 1 ? COMP_UNKNOWN : 0;
		comp_meter_packet(&world.meter, seen, comp_timestamp((int64_t)(left - 6 * each)),
				  CHUNK / 4, true);
	}
	assert_between(world.meter.speed, 1.22, 1.28);
}

static void slow_first_packet_does_not_set_the_speed(void **state)
{
	struct world world = world_with(GBIT(2), 0);

	send_packet(&world, CHUNK / 4, false);
	world.link_speed = GBIT(10);
	world.now = world.link_free_at;
	for (int i = 0; i < 256; i++) {
		world.now += CHUNK / 4.0 / GBIT(2);
		send_packet(&world, CHUNK / 4, true);
	}
	assert_between(world.meter.speed, 0.75, 1.3);
}

static void bad_patch_prompts_a_sample_and_no_probe(void **state)
{
	struct world world = world_with(GBIT(10), 0.5);
	struct comp_policy *policy = &world.policy;

	run(&world, &field, 256 * MIB);
	policy->tested_at = policy->sent - 16 * MIB;
	encode(&world, &noise, COMP_CODEC_PACK, CHUNK);
	assert_true(comp_policy_wants_sample(policy, &world.costs));
	assert_false(comp_policy_is_probing(policy, &world.costs));
	for (int i = 0; i < 64; i++)
		encode(&world, &noise, COMP_CODEC_PACK, CHUNK);
	assert_false(comp_policy_wants_sample(policy, &world.costs));
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(slow_link_gets_the_strong_codec),
		cmocka_unit_test(tcp_at_10g_gets_pack),
		cmocka_unit_test(link_faster_than_pack_gets_a_mixture),
		cmocka_unit_test(link_that_only_costs_cpu_stays_raw),
		cmocka_unit_test(cheap_coded_sends_do_not_argue_for_a_mixture),
		cmocka_unit_test(repeats_get_lz4),
		cmocka_unit_test(never_slower_and_close_to_the_best_fixed_codec),
		cmocka_unit_test(noise_is_left_alone),
		cmocka_unit_test(follows_a_change_of_data),
		cmocka_unit_test(follows_a_change_of_link),
		cmocka_unit_test(sender_that_was_away_does_not_blame_the_link),
		cmocka_unit_test(pinned_speed_overrides_the_meter),
		cmocka_unit_test(device_compresses_where_a_cpu_cannot_keep_up),
		cmocka_unit_test(busy_receiver_gets_less_to_decode),
		cmocka_unit_test(lone_message_is_compressed_only_if_it_arrives_sooner),
		cmocka_unit_test(chunks_are_short_only_if_the_link_was_idle),
		cmocka_unit_test(samples_are_rarer_where_the_cpu_is_the_limit),
		cmocka_unit_test(costs_that_rule_pack_out_fade),
		cmocka_unit_test(retries_come_more_rarely_until_pack_is_in_use_again),
		cmocka_unit_test(small_gain_keeps_pack_but_does_not_bring_it_back),
		cmocka_unit_test(raw_sends_correct_a_bad_figure_for_coded_ones),
		cmocka_unit_test(sending_never_comes_to_seem_free),
		cmocka_unit_test(only_a_busy_link_that_costs_cpu_interrupts),
		cmocka_unit_test(one_chunk_overturns_a_faded_cost),
		cmocka_unit_test(meter_reads_an_idle_link_and_survives_a_stall),
		cmocka_unit_test(meter_ignores_what_a_busy_receiver_saw_late),
		cmocka_unit_test(meter_is_not_fooled_by_a_shaper_within_a_flow),
		cmocka_unit_test(meter_reads_a_queue_through_jitter),
		cmocka_unit_test(slow_first_packet_does_not_set_the_speed),
		cmocka_unit_test(bad_patch_prompts_a_sample_and_no_probe),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
