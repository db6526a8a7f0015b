/* SPDX-License-Identifier: BSD-2-Clause */
/* The receives of Open MPI's btl ofi, which complete in the order of each peer's messages. */
#include <dlfcn.h>

#include "model.h"
#include "trials.h"

#define MESSAGES 24

static void begin_as_btl_ofi(const char *codec)
{
	void *module = dlopen(BUILD_DIR "/prov/comp/test/faults/.libs/mca_btl_ofi.so", RTLD_NOW);
	struct settings settings = { .codec = codec, .max_memory = "4M" };

	check(module);
	settings.open_endpoint = (world_opener *)dlsym(module, "btl_open_endpoint");
	check(settings.open_endpoint);
	model_begin(settings);
}

static struct op *receive_any(void)
{
	return post_receive(0, FI_ADDR_UNSPEC, FI_MSG, 0, 0, PAYLOAD_MAX);
}

/* Nodes 1 and 2 send. Some receives are posted early, and the rest after the last send. */
static void begin_traffic(void)
{
	size_t early = below(MESSAGES + 1);

	world_disturb();
	begin_as_btl_ofi(NULL);
	for (size_t i = 0; i < MESSAGES; i++) {
		if (i < early)
			receive_any();
		post_send(1 + below(2), 0, FI_MSG | some_level(), 0, some_size());
		world_poll(below(NODES));
	}
	for (size_t i = early; i < MESSAGES; i++) {
		receive_any();
		world_poll(below(NODES));
	}
}

static void check_order(void)
{
	size_t latest[NODES] = { 0 };

	for (const struct op *send = ops; send < ops + op_count; send++) {
		if (send->taker && succeeded(send->taker)) {
			check(send->taker->done_at > latest[send->node]);
			latest[send->node] = send->taker->done_at;
		}
	}
}

static void no_message_overtakes(void)
{
	begin_traffic();
	world_settle();
	for (const struct op *op = ops; op < ops + op_count; op++)
		check(succeeded(op));
	check_order();
	model_end();
}

static void break_keeps_the_order(void)
{
	begin_traffic();
	lower_sever(PORT_OF(1));
	model_finish();
	check_order();
	model_check_recovery();
	model_end();
}

/*
 * Node 1 stalls with a long message that is past its credit, and short ones on either side of
 * another. Returns the first of their five receives. Over verbs they would read from it regardless.
 */
static struct op *hold_short_behind_long(void)
{
	static const size_t sizes[] = { PAYLOAD_MAX, 8, PAYLOAD_MAX, 8, 8 };
	struct op *first;

	begin_as_btl_ofi("none");
	for (size_t i = 0; i < COUNT(sizes); i++)
		post_send(1, 0, FI_MSG, 0, sizes[i]);
	world_settle();
	nodes[1].stalled = true;
	first = ops + op_count;
	for (size_t i = 0; i < COUNT(sizes); i++)
		receive_any();
	world_settle();
	for (const struct op *recv = first; recv < ops + op_count; recv++)
		check(!recv->done);
	return first;
}

static void stalled_peer_holds_up_no_other(void)
{
	struct op *held = hold_short_behind_long(), *other = receive_any();

	post_send(2, 0, FI_MSG, 0, 8);
	world_settle();
	check(succeeded(other));
	world_wake();
	world_settle();
	for (const struct op *recv = held; recv < other; recv++)
		check(succeeded(recv));
	model_end();
}

static void break_releases_what_had_arrived(void)
{
	struct op *held = hold_short_behind_long();

	world_kill(1);
	world_settle();
	check(held[0].error == FI_ECONNRESET && held[2].error == FI_ECONNRESET);
	check(succeeded(&held[1]) && succeeded(&held[3]) && succeeded(&held[4]));
	for (const struct op *recv = held + 1; recv < ops + op_count; recv++)
		check(recv[-1].done_at < recv->done_at);
	world_revive(1);
	model_check_recovery();
	model_end();
}

/* The sanitizers and the count of the provider's objects are the judges. */
static void close_frees_what_was_held(void)
{
	hold_short_behind_long();
	world_close_node(0);
	model_end();
}

static const struct CMUnitTest trials[] = {
	TRIAL(no_message_overtakes, 12),
	TRIAL(break_keeps_the_order, 12),
	TRIAL_OVER("tcp", stalled_peer_holds_up_no_other, 1),
	TRIAL_OVER("tcp", break_releases_what_had_arrived, 1),
	TRIAL_OVER("tcp", close_frees_what_was_held, 1),
};

TRIALS_MAIN(trials)
