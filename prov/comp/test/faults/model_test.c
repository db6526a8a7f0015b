/* SPDX-License-Identifier: BSD-2-Clause */
/* Random operations through the faulty provider. COMP_TEST_SEEDS=1000 makes a long run. */
#include "model.h"
#include "trials.h"

#define STEPS 400

static void wander(const char *checksum)
{
	world_disturb();
	model_begin((struct settings){ .checksum = checksum });
	lenient = lower->damage && !(checksum && *checksum == '1');
	for (size_t i = 0; i < STEPS; i++)
		model_step();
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

static void send_errors(void)
{
	lower->fail_send = PICK(2, 10, 100);
	wander_and_finish(NULL);
}

static void lost_packets(void)
{
	lower->fail_recv = PICK(2, 10, 50);
	lower->fail_send = PICK(0, 5);
	wander_and_finish(NULL);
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
	lower->fail_send = PICK(0, 10);
	wander(NULL);
	model_end();
}

static const struct CMUnitTest trials[] = {
	TRIAL(disorder, .seeds = 12),
	TRIAL(send_errors, .seeds = 12),
	TRIAL(lost_packets, .seeds = 12),
	TRIAL(damaged_packets, .seeds = 12),
	TRIAL(damaged_packets_with_checksums, .seeds = 12),
	TRIAL(closing_mid_flight, .seeds = 8),
};

TRIALS_MAIN(trials)
