/* SPDX-License-Identifier: BSD-2-Clause */
/* The hashed matcher against a search from the front of a list. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/match.h"
#include "faulty.h"

#define STEPS 3000
#define SEEDS 24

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
		comp_matcher_destroy(&matcher);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(agrees_with_a_linear_search) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
