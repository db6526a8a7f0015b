/* SPDX-License-Identifier: BSD-2-Clause */
/* The hashed matcher against a search from the front of a list. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <time.h>

#include "faulty.h"
#include "proto/match.h"

#define STEPS 3000
#define SEEDS 24
#define DEEP 20000

/* Entries in order of arrival. */
struct side {
	struct comp_match entries[STEPS];
	bool waiting[STEPS];
	size_t count;
};

static struct side receives, messages;
static uint64_t random_state;

static size_t below(size_t limit)
{
	return random_next(&random_state) % limit;
}

static struct comp_match *first_match(struct side *side, const struct comp_match *other)
{
	for (size_t i = 0; i < side->count; i++) {
		const struct comp_match *receive = side == &receives ? &side->entries[i] : other;
		const struct comp_match *message = side == &receives ? other : &side->entries[i];

		if (side->waiting[i] && (!receive->peer || receive->peer == message->peer) &&
		    (receive->tag | receive->ignore) == (message->tag | receive->ignore))
			return &side->entries[i];
	}
	return NULL;
}

static struct comp_match *new_entry(struct side *side, size_t tags)
{
	static max_align_t peers[4];
	struct comp_match *entry = &side->entries[side->count];

	side->waiting[side->count++] = false;
	*entry = (struct comp_match){ .peer = (struct comp_peer *)&peers[below(4)],
				      .tag = below(tags) | below(2) << 63 };
	return entry;
}

static void set_waiting(struct comp_matcher *matcher, struct side *side, struct comp_match *entry,
			bool waiting)
{
	side->waiting[entry - side->entries] = waiting;
	if (side == &receives)
		(waiting ? comp_match_add_receive : comp_match_remove_receive)(matcher, entry);
	else
		(waiting ? comp_match_add_message : comp_match_remove_message)(matcher, entry);
}

static bool step(struct comp_matcher *matcher, size_t tags, size_t masks)
{
	struct side *side = below(2) ? &receives : &messages;
	struct side *other = side == &receives ? &messages : &receives;
	struct comp_match *entry = new_entry(side, tags), *found;
	size_t cancelled = below(STEPS);

	if (side == &receives) {
		entry->ignore = below(masks) | below(2) << 63;
		entry->peer = below(3) ? entry->peer : NULL;
		found = comp_match_find_message(matcher, entry);
	} else {
		found = comp_match_find_receive(matcher, entry);
	}
	if (found != first_match(other, entry))
		return false;
	set_waiting(matcher, found ? other : side, found ? found : entry, !found);
	if (cancelled < receives.count && receives.waiting[cancelled])
		set_waiting(matcher, &receives, &receives.entries[cancelled], false);
	return true;
}

/* With many masks the patterns run out, and with many tags the queues and tables grow. */
static void agrees_with_a_linear_search(void **state)
{
	for (size_t seed = 0; seed < SEEDS; seed++) {
		struct comp_matcher matcher;

		random_state = seed;
		receives.count = messages.count = 0;
		assert_int_equal(comp_matcher_init(&matcher), 0);
		for (size_t i = 0; i < STEPS; i++) {
			if (!step(&matcher, 4 << seed % 4 * 3, 1 + seed % 3 * 4))
				fail_msg("seed %zu differs at step %zu", seed, i);
		}
		while (!TAILQ_EMPTY(&matcher.arrived))
			comp_match_remove_message(&matcher, TAILQ_FIRST(&matcher.arrived));
		comp_matcher_destroy(&matcher);
	}
}

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Probes from any source, with and without a mask, and then receives from the one it found. */
static double time_per_message(size_t depth)
{
	static struct comp_match backlog[DEEP];
	static max_align_t peers[4];
	struct comp_matcher matcher;
	double start = cpu_seconds();

	assert_int_equal(comp_matcher_init(&matcher), 0);
	for (size_t done = 0; done < DEEP; done += depth) {
		for (size_t i = 0; i < depth; i++) {
			backlog[i] = (struct comp_match){ .peer = (struct comp_peer *)&peers[i % 4],
							  .tag = 2 * i };
			comp_match_add_message(&matcher, &backlog[i]);
		}
		for (size_t i = depth; i--;) {
			for (size_t kind = 0; kind < 4; kind++) {
				struct comp_match wanted = { .peer = kind / 2 ? backlog[i].peer
									      : NULL,
							     .tag = 2 * i,
							     .ignore = kind % 2 };

				assert_ptr_equal(comp_match_find_message(&matcher, &wanted),
						 &backlog[i]);
			}
			comp_match_remove_message(&matcher, &backlog[i]);
		}
	}
	comp_matcher_destroy(&matcher);
	return (cpu_seconds() - start) / DEEP;
}

/* A walk of the queue for each search would cost 400 times as much, and cache misses a few. */
static void a_mix_of_patterns_stays_flat(void **state)
{
	assert_true(time_per_message(DEEP) < 20 * time_per_message(DEEP / 400));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(agrees_with_a_linear_search),
					    cmocka_unit_test(a_mix_of_patterns_stays_flat) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
