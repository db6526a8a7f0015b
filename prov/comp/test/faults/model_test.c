/* SPDX-License-Identifier: BSD-2-Clause */
/* Random operations through the faulty provider. COMP_TEST_SEEDS=1000 makes a long run. */
#include "model.h"
#include "trials.h"

#define STEPS 400

static void wander(const char *checksum)
{
	bool sound = !lower->sever && !lower->damage && !lower->fail_pin && !reckless;

	world_disturb();
	model_begin((struct settings){ .checksum = checksum, .offers = ANY_MODES });
	lenient = lower->damage && !(checksum && *checksum == '1');
	for (size_t i = 1; i <= STEPS; i++) {
		model_step();
		if (sound && i % (STEPS / 4) == 0)
			model_check_arrival(below(NODES));
	}
}

static void wander_and_finish(const char *checksum)
{
	wander(checksum);
	model_finish();
	if (!lenient)
		model_check_recovery();
	model_end();
}

static void disorder(void)
{
	wander_and_finish(NULL);
}

/* Checksums would keep every access in packets. */
static void both_routes(void)
{
	wander_and_finish("0");
	check(lower->writes);
}

static void accesses_that_the_nic_refuses(void)
{
	reckless = true;
	wander_and_finish("0");
}

static void broken_connections(void)
{
	reckless = true;
	lower->sever = PICK(2, 10, 50);
	wander_and_finish(NULL);
}

static void memory_that_cannot_be_pinned(void)
{
	lower->fail_pin = PICK(100, 500, FAULTY_ALWAYS);
	wander_and_finish("0");
}

static void damaged_packets(void)
{
	lower->damage = PICK(5, 20, 100);
	wander_and_finish("0");
}

static void damaged_packets_with_checksums(void)
{
	lower->damage = PICK(5, 20, 100);
	wander_and_finish("1");
}

static void closing_mid_flight(void)
{
	reckless = true;
	lower->sever = PICK(0, 10);
	wander(NULL);
	model_end();
}

static const struct CMUnitTest trials[] = {
	TRIAL(disorder, 30),
	TRIAL_OVER("verbs", both_routes, 12),
	TRIAL_OVER("verbs", accesses_that_the_nic_refuses, 8),
	TRIAL(broken_connections, 30),
	TRIAL_OVER("verbs", memory_that_cannot_be_pinned, 4),
	TRIAL(damaged_packets, 6),
	TRIAL(damaged_packets_with_checksums, 12),
	TRIAL(closing_mid_flight, 6),
};

TRIALS_MAIN(trials)
