/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks the policy and the meter as the provider does, over a link and codecs of invented speeds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "policy/meter.h"
#include "policy/policy.h"

/* In nanoseconds a byte. */
#define GBIT(n) (8.0 / (n))
#define KIB 1024UL
#define MIB (1024 * KIB)
#define WINDOW 8
#define LATENCY 10e3
#define PAUSE 1e6
/* The receiver's clock is far from the sender's, and its timestamps soon wrap. */
#define CLOCK_OFFSET (((int64_t)1 << 38) - 5000000)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define assert_between(value, least, most) \
	assert_in_range((uint64_t)((value)*1000), (uint64_t)((least)*1000), (uint64_t)((most)*1000))

/* By codec: none, pack, lz4, zstd, strong, 842. */
struct data {
	double fraction[COMP_CODEC_COUNT];
	double cost[COMP_CODEC_COUNT];
};

static const struct data field = { { 1, 0.6, 0.98, 0.9, 0.5, 1 }, { 0, 0.15, 0.4, 1, 1.5, 2 } };
static const struct data sparse = { { 1, 0.2, 0.5, 0.3, 0.19, 1 }, { 0, 0.15, 0.4, 1, 1.5, 2 } };
static const struct data repeats = { { 1, 1, 0.1, 0.1, 0.1, 0.3 }, { 0, 0.15, 0.2, 1, 1.5, 2 } };
static const struct data noise = { { 1, 1, 1, 1, 1, 1 }, { 0, 0.05, 0.1, 0.3, 0.5, 2 } };

static size_t samples;

/* A question's data is its description. */
size_t comp_pack_estimate(const void *src, size_t len)
{
	samples++;
	return (size_t)(((const struct data *)src)->fraction[COMP_CODEC_PACK] * (double)len);
}

struct flight {
	double arrives;
	uint64_t sent;
	struct comp_report report;
};

struct world {
	double link, send_cost;
	double cold_time; /* that a codec loses when the last chunk did not use it */
	enum comp_codec_id warm;
	bool device, no_kernel;
	double launch; /* what the device adds to each chunk's time */
	size_t kernels;
	size_t chunk_len;
	struct comp_policy policy;
	struct comp_habits habits;
	struct comp_meter meter;
	double now, link_free_at;
	struct flight flights[WINDOW];
	size_t launched, landed;
	/* Of the latest run. */
	double share[COMP_CODEC_COUNT], reasons[COMP_REASON_COUNT];
	size_t shortest, longest;
};

static struct comp_arrival arrival_at(double time)
{
	return (struct comp_arrival){ .at = (int64_t)time + CLOCK_OFFSET };
}

static struct world world_with(double link, double send_cost)
{
	struct world world = { .link = link, .send_cost = send_cost, .now = PAUSE };

	comp_policy_init(&world.policy, 0, false);
	comp_habits_init(&world.habits);
	comp_meter_mark(&world.meter, arrival_at(LATENCY), comp_timestamp(0));
	return world;
}

/* Takes the reports that have come back, waiting for one if the window is full. */
static void hear(struct world *world)
{
	while (world->landed < world->launched) {
		struct flight *flight = &world->flights[world->landed % WINDOW];

		if (flight->arrives + LATENCY > world->now &&
		    world->launched - world->landed < WINDOW)
			return;
		flight->report.in_flight = world->policy.sent - flight->sent;
		world->now = MAX(world->now, flight->arrives + LATENCY);
		comp_policy_note_report(&world->policy, &flight->report, (int64_t)world->now);
		world->landed++;
	}
}

static void send_packet(struct world *world, size_t len, bool coded)
{
	struct flight *flight = &world->flights[world->launched++ % WINDOW];
	double start = world->now, cpu = (double)len * world->send_cost;

	comp_policy_note_sent(&world->policy, len, (int64_t)start);
	comp_habits_note_work(&world->habits, len, (int64_t)cpu);
	world->now += cpu;
	world->link_free_at =
		MAX(MAX(world->link_free_at, start) + (double)len * world->link, world->now);
	flight->arrives = world->link_free_at + LATENCY;
	comp_meter_packet(&world->meter, arrival_at(flight->arrives),
			  comp_timestamp((int64_t)start), len, coded);
	flight->sent = world->policy.sent;
	flight->report = (struct comp_report){ .pace = comp_meter_pace(&world->meter),
					       .tested = comp_meter_is_tested(&world->meter) };
}

static size_t encode(struct world *world, const struct data *data,
		     const struct comp_decision *decision)
{
	double len = (double)decision->len;
	double cold = decision->codec && decision->codec != world->warm ? world->cold_time : 0;
	bool by_kernel = world->device && !decision->by_cpu && decision->codec;
	double work = len * data->cost[decision->codec];
	double time = by_kernel ? world->launch + work / 10 : cold + work;
	struct comp_outcome outcome = { decision->codec,
					decision->sampled,
					decision->len,
					(size_t)(len * data->fraction[decision->codec]),
					by_kernel	? COMP_BY_KERNEL
					: world->device ? COMP_BY_CPU_FOR_DEVICE
							: COMP_BY_CPU,
					(int64_t)time,
					decision->len };

	world->kernels += by_kernel;
	comp_policy_observe(&world->policy, &world->habits, &outcome);
	world->now += time;
	world->warm = decision->codec;
	return outcome.coded_len;
}

static void send_message(struct world *world, const struct data *data, size_t size, double share)
{
	for (size_t left = size; left;) {
		struct comp_question question = { world->device ? NULL : (const char *)data,
						  left,
						  left,
						  size,
						  world->chunk_len,
						  true,
						  0,
						  world->no_kernel };
		struct comp_decision decision;
		size_t len;

		hear(world);
		question.now = (int64_t)world->now;
		decision = comp_policy_choose(&world->policy, &world->habits, &question);
		assert_in_range(decision.len, 1, left);
		len = encode(world, data, &decision);
		if (decision.trial)
			continue;
		send_packet(world, len, len < decision.len);
		world->share[decision.codec] += share * (double)decision.len / (double)size;
		world->reasons[decision.reason] += share * (double)decision.len / (double)size;
		world->shortest = MIN(world->shortest, decision.len);
		world->longest = MAX(world->longest, decision.len);
		left -= decision.len;
	}
}

/* The kinds of data take turns. A lone message finds the link idle. Returns the speed-up. */
static double run(struct world *world, const struct data *const *kinds, size_t kind_count,
		  size_t size, size_t count, bool lone)
{
	double start = MAX(world->now, world->link_free_at), paused = 0;

	memset(world->share, 0, sizeof(world->share));
	memset(world->reasons, 0, sizeof(world->reasons));
	world->shortest = SIZE_MAX;
	world->longest = 0;
	for (size_t i = 0; i < count; i++) {
		if (lone) {
			world->now = world->link_free_at =
				MAX(world->now, world->link_free_at) + PAUSE;
			paused += PAUSE;
		}
		send_message(world, kinds[i % kind_count], size, 1 / (double)count);
	}
	return (double)(size * count) * MAX(world->link, world->send_cost) /
	       (world->link_free_at - start - paused);
}

static double stream(struct world *world, const struct data *data)
{
	run(world, &data, 1, MIB, 128, false);
	return run(world, &data, 1, MIB, 1024, false);
}

static double lone_messages(struct world *world, const struct data *data, size_t size)
{
	run(world, &data, 1, size, 32, true);
	return run(world, &data, 1, size, 512, true);
}

static void slow_link_gets_the_strong_codec(void **state)
{
	struct world world = world_with(GBIT(1), 0.3);

	assert_between(stream(&world, &field), 1.95, 2.01);
	assert_between(world.share[COMP_CODEC_STRONG], 0.95, 1.01);
}

static void tcp_at_10g_gets_pack(void **state)
{
	struct world world = world_with(GBIT(10), 0.3);

	assert_between(stream(&world, &field), 1.62, 1.7);
	assert_between(world.share[COMP_CODEC_PACK], 0.95, 1.01);
}

static void link_that_only_costs_cpu_stays_raw(void **state)
{
	struct world world = world_with(GBIT(400), 0.25);

	assert_between(stream(&world, &field), 0.98, 1.01);
	assert_between(world.reasons[COMP_RAW_LINK_TOO_FAST], 0.98, 1.01);
}

static void repeats_get_lz4(void **state)
{
	struct world world = world_with(GBIT(10), 0.3);

	assert_between(stream(&world, &repeats), 3.1, 3.5);
	assert_between(world.share[COMP_CODEC_LZ4], 0.95, 1.01);
}

static void never_slower_and_close_to_the_best_fixed_codec(void **state)
{
	static const double gbits[] = { 0.1, 1, 2.5, 5, 10, 25, 40, 100, 400 };
	static const struct data *const kinds[] = { &field, &sparse, &noise };

	for (size_t i = 0; i < COUNT(gbits) * 3 * 2; i++) {
		const struct data *data = kinds[i % 3];
		struct world world = world_with(GBIT(gbits[i / 6]), i / 3 % 2 ? 0.3 : 0);
		double raw = MAX(world.link, world.send_cost), best = raw;
		double speedup = stream(&world, data);

		for (size_t id = 0; id < COMP_CODEC_COUNT; id++)
			best = MIN(best, MAX(data->cost[id] + world.send_cost * data->fraction[id],
					     world.link * data->fraction[id]));
		if (speedup < 0.98 || speedup < 0.9 * raw / best)
			fail_msg("%g Gb/s, case %zu: %.3fx, where a fixed codec gives %.3fx",
				 gbits[i / 6], i % 6, speedup, raw / best);
	}
}

static void noise_is_left_alone(void **state)
{
	struct world world = world_with(GBIT(1), 0.3);

	assert_between(stream(&world, &noise), 0.99, 1.01);
	assert_between(world.reasons[COMP_RAW_INCOMPRESSIBLE], 0.99, 1.01);
}

static void steady_job_makes_steady_choices(void **state)
{
	struct world world = world_with(GBIT(1), 0.3);

	lone_messages(&world, &sparse, MIB);
	assert_between(world.share[COMP_CODEC_NONE], 0, 0.01);
}

static void kinds_that_alternate_are_judged_apart(void **state)
{
	static const struct data *const kinds[] = { &field, &noise };
	struct world world = world_with(GBIT(2.5), 0.3);

	run(&world, kinds, 2, MIB, 64, true);
	run(&world, kinds, 2, MIB, 64, true);
	assert_between(world.share[COMP_CODEC_NONE], 0.49, 0.53);
}

static void follows_a_change_of_link(void **state)
{
	struct world world = world_with(GBIT(400), 0.25);

	stream(&world, &field);
	world.link = GBIT(1);
	assert_between(stream(&world, &field), 1.9, 2.01);
	world.link = GBIT(400);
	assert_between(stream(&world, &field), 0.97, 1.01);
}

static void pinned_speed_overrides_the_meter(void **state)
{
	struct world world = world_with(GBIT(1), 0.3);

	comp_policy_init(&world.policy, GBIT(400), true);
	stream(&world, &field);
	assert_between(world.share[COMP_CODEC_NONE], 0.999, 1.01);
}

static void device_compresses_where_a_cpu_cannot_keep_up(void **state)
{
	struct world world = world_with(GBIT(100), 0);

	world.device = true;
	assert_between(stream(&world, &field), 1.5, 1.7);
	assert_between(stream(&world, &noise), 0.97, 1.01);
	assert_between(world.share[COMP_CODEC_NONE], 0.9, 1.01);
}

static void nothing_is_launched_that_cannot_pay(void **state)
{
	struct world world = world_with(GBIT(10), 0);

	world.device = true;
	world.launch = 17e3;
	run(&world, &(const struct data *){ &sparse }, 1, 8 * KIB, 10000, true);
	assert_int_equal(world.kernels, 0);
	assert_between(lone_messages(&world, &sparse, 256 * KIB), 2, 5);
	assert_true(world.kernels);
}

static void launch_and_pace_are_measured(void **state)
{
	struct comp_habits habits;

	comp_habits_init(&habits);
	for (size_t i = 0; i < 200; i++) {
		size_t len = i % 2 ? 32 * KIB : 4096 * KIB;

		comp_habits_note_kernel(&habits, len, len, 60000 + (int64_t)len / 200);
	}
	assert_between(habits.kernel.launch / 60000, 0.95, 1.05);
	assert_between(habits.kernel.pace * 200, 0.95, 1.05);
}

/* Each launch waits behind the application's blocks, but never so long as to be taken back. */
static void busy_device_is_left_alone_and_tried_again(void **state)
{
	struct world world = world_with(GBIT(100), 0);

	world.device = true;
	world.launch = 800e3;
	stream(&world, &field);
	assert_between(stream(&world, &field), 0.97, 1.01);
	world.launch = 0;
	for (int i = 0; i < 200 && world.share[COMP_CODEC_PACK] < 0.9; i++)
		stream(&world, &field);
	assert_between(stream(&world, &field), 1.5, 1.7);
}

static void cpu_codes_for_a_full_device_where_that_pays(void **state)
{
	struct world slow = world_with(GBIT(1), 0), fast = world_with(GBIT(100), 0);

	slow.device = slow.no_kernel = fast.device = fast.no_kernel = true;
	assert_between(stream(&slow, &field), 1.5, 1.7);
	assert_between(stream(&fast, &field), 0.97, 1.01);
	assert_int_equal(slow.kernels + fast.kernels, 0);
}

static void lone_message_is_compressed_only_where_it_arrives_sooner(void **state)
{
	for (size_t size = 8 * KIB; size <= 256 * KIB; size *= 2) {
		struct world slow = world_with(GBIT(1), 0.2), fast = world_with(GBIT(25), 0.2);

		assert_between(lone_messages(&slow, &field, size), 1.5, 2);
		lone_messages(&fast, &field, size);
		assert_between(fast.share[COMP_CODEC_NONE], size < 128 * KIB ? 0.97 : 0, 1.01);
	}
}

static void chunks_are_short_only_at_the_ends(void **state)
{
	struct world world = world_with(GBIT(1), 0.3);

	lone_messages(&world, &field, 2 * MIB);
	assert_in_range(world.shortest, 16 * KIB, 128 * KIB);
	assert_in_range(world.longest, 256 * KIB, MIB);
	world.chunk_len = 4 * KIB;
	comp_policy_init(&world.policy, GBIT(1), true);
	lone_messages(&world, &field, 64 * KIB);
	assert_int_equal(world.longest, 4 * KIB);
}

static void hide(struct world *world, double pace)
{
	comp_habits_note_overlap(&world->habits, MIB, (int64_t)(pace * MIB));
}

static void job_that_hides_its_transfers_goes_raw(void **state)
{
	struct world world = world_with(GBIT(1), 0.3);

	hide(&world, GBIT(1));
	assert_false(comp_habits_overlap(&world.habits));
	hide(&world, GBIT(1));
	lone_messages(&world, &field, MIB);
	assert_between(world.share[COMP_CODEC_NONE], 0.999, 1.01);

	/* Hiding a quarter leaves a wait that is worth shortening. */
	hide(&world, GBIT(4));
	assert_true(comp_habits_overlap(&world.habits));
	lone_messages(&world, &field, MIB);
	assert_between(world.share[COMP_CODEC_PACK], 0.95, 1.01);
}

static void core_that_also_receives_is_the_limit_sooner(void **state)
{
	for (int both_ways = 0; both_ways < 2; both_ways++) {
		struct world world = world_with(GBIT(16), 0.25);

		comp_habits_note_duplex(&world.habits, 1024 * MIB, both_ways);
		lone_messages(&world, &field, MIB);
		assert_between(world.share[COMP_CODEC_NONE], both_ways ? 0.9 : 0,
			       both_ways ? 1.01 : 0.2);
	}
}

static void bad_figure_for_pack_is_corrected(void **state)
{
	struct world world = world_with(GBIT(10), 0.3);

	world.cold_time = 30e3;
	world.habits.pack = (struct comp_average){ .pace = 5, .weight = 4 * MIB };
	stream(&world, &field);
	assert_between(stream(&world, &field), 1.62, 1.7);
}

static void data_is_not_sampled_where_no_ratio_would_pay(void **state)
{
	struct world world = world_with(GBIT(400), 0.1);

	lone_messages(&world, &field, 32 * KIB);
	samples = 0;
	lone_messages(&world, &field, 32 * KIB);
	assert_in_range(samples, 0, 2);
}

/* Raw packets that were all sent long ago, and that the receiver takes one after another. */
static double pace_when_late(struct world *world, int64_t working, int64_t away)
{
	struct comp_arrival late = world->meter.last;
	uint32_t timestamp = comp_timestamp((int64_t)world->now - (int64_t)PAUSE);

	late.doubt = COMP_UNKNOWN;
	for (int i = 0; i < 64; i++) {
		late.at += working + away;
		late.away += away;
		comp_meter_packet(&world->meter, late, timestamp, MIB, false);
	}
	return comp_meter_pace(&world->meter);
}

/* In an exchange the send takes its time at once, and the arrival's comes after its bytes. */
static void transport_cost_of_an_exchange_is_kept(void **state)
{
	const size_t len = COMP_MB(1);
	struct comp_habits habits;

	comp_habits_init(&habits);
	for (int step = 0; step < 100; step++) {
		comp_habits_note_work(&habits, len, (int64_t)(0.4 * (double)len));
		comp_habits_note_work(&habits, len, 0);
		comp_habits_note_work(&habits, 0, (int64_t)(0.2 * (double)len));
	}
	assert_in_range(100 * habits.transport.pace, 28, 32);
}

static void meter_counts_a_busy_receiver_but_not_an_absent_one(void **state)
{
	struct world world = world_with(GBIT(10), 0);

	lone_messages(&world, &noise, MIB);
	assert_between(comp_meter_pace(&world.meter), 0.79, 0.81);
	assert_between(pace_when_late(&world, MIB / 4, 10 * MIB), 0.79, 0.81);
	assert_between(pace_when_late(&world, MIB / 4, 0), 0.24, 0.26);
}

static void meter_survives_a_stall(void **state)
{
	struct world world = world_with(GBIT(10), 0);

	lone_messages(&world, &noise, MIB);
	world.link = GBIT(0.1);
	run(&world, (const struct data *[]){ &noise }, 1, MIB, 1, true);
	assert_between(comp_meter_pace(&world.meter), 0.8, 0.9);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(slow_link_gets_the_strong_codec),
		cmocka_unit_test(tcp_at_10g_gets_pack),
		cmocka_unit_test(link_that_only_costs_cpu_stays_raw),
		cmocka_unit_test(repeats_get_lz4),
		cmocka_unit_test(never_slower_and_close_to_the_best_fixed_codec),
		cmocka_unit_test(noise_is_left_alone),
		cmocka_unit_test(steady_job_makes_steady_choices),
		cmocka_unit_test(kinds_that_alternate_are_judged_apart),
		cmocka_unit_test(follows_a_change_of_link),
		cmocka_unit_test(pinned_speed_overrides_the_meter),
		cmocka_unit_test(device_compresses_where_a_cpu_cannot_keep_up),
		cmocka_unit_test(nothing_is_launched_that_cannot_pay),
		cmocka_unit_test(launch_and_pace_are_measured),
		cmocka_unit_test(busy_device_is_left_alone_and_tried_again),
		cmocka_unit_test(cpu_codes_for_a_full_device_where_that_pays),
		cmocka_unit_test(lone_message_is_compressed_only_where_it_arrives_sooner),
		cmocka_unit_test(chunks_are_short_only_at_the_ends),
		cmocka_unit_test(job_that_hides_its_transfers_goes_raw),
		cmocka_unit_test(core_that_also_receives_is_the_limit_sooner),
		cmocka_unit_test(bad_figure_for_pack_is_corrected),
		cmocka_unit_test(data_is_not_sampled_where_no_ratio_would_pay),
		cmocka_unit_test(transport_cost_of_an_exchange_is_kept),
		cmocka_unit_test(meter_counts_a_busy_receiver_but_not_an_absent_one),
		cmocka_unit_test(meter_survives_a_stall),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
