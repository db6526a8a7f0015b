/* SPDX-License-Identifier: BSD-2-Clause */
/* Matching messages with receives, in order, at a cost that does not grow with the queues. */
#include "engine/match.h"

#include <rdma/fabric.h>
#include <string.h>

int comp_matcher_init(struct comp_matcher *matcher)
{
	int ret;

	memset(matcher, 0, sizeof(*matcher));
	TAILQ_INIT(&matcher->hashed);
	TAILQ_INIT(&matcher->odd);
	TAILQ_INIT(&matcher->arrived);
	ret = comp_hash_init(&matcher->receives);
	return ret ? ret : comp_hash_init(&matcher->messages);
}

void comp_matcher_destroy(struct comp_matcher *matcher)
{
	comp_hash_destroy(&matcher->receives);
	comp_hash_destroy(&matcher->messages);
}

static bool matches(const struct comp_match *receive, const struct comp_match *message)
{
	return !((receive->tag ^ message->tag) & ~receive->ignore) &&
	       (!receive->peer || receive->peer == message->peer);
}

static bool follows(const struct comp_match *receive, const struct comp_pattern *pattern)
{
	return pattern->ignore == receive->ignore && pattern->directed == !!receive->peer;
}

static uint64_t key_of(const struct comp_match *match, const struct comp_pattern *pattern)
{
	return comp_hash_mix(match->tag | pattern->ignore,
			     pattern->directed ? (uintptr_t)match->peer : 0);
}

static struct comp_pattern *pattern_for(struct comp_matcher *matcher,
					const struct comp_match *receive)
{
	struct comp_pattern *spare = NULL;

	for (size_t i = 0; i < COMP_PATTERNS; i++) {
		if (follows(receive, &matcher->patterns[i]))
			return &matcher->patterns[i];
		if (!spare && !matcher->patterns[i].users)
			spare = &matcher->patterns[i];
	}
	if (spare)
		*spare = (struct comp_pattern){ receive->ignore, receive->peer != NULL, 0 };
	return spare;
}

void comp_match_add_receive(struct comp_matcher *matcher, struct comp_match *receive)
{
	receive->turn = matcher->turns++;
	receive->pattern = pattern_for(matcher, receive);
	if (!receive->pattern) {
		TAILQ_INSERT_TAIL(&matcher->odd, receive, entry);
		return;
	}
	receive->pattern->users++;
	TAILQ_INSERT_TAIL(&matcher->hashed, receive, entry);
	comp_hash_insert(&matcher->receives, &receive->node, key_of(receive, receive->pattern));
}

void comp_match_remove_receive(struct comp_matcher *matcher, struct comp_match *receive)
{
	if (!receive->pattern) {
		TAILQ_REMOVE(&matcher->odd, receive, entry);
		return;
	}
	receive->pattern->users--;
	TAILQ_REMOVE(&matcher->hashed, receive, entry);
	comp_hash_remove(&matcher->receives, &receive->node);
}

static struct comp_match *first_hashed_receive(struct comp_matcher *matcher,
					       const struct comp_match *message)
{
	struct comp_match *best = TAILQ_FIRST(&matcher->hashed);

	if (!best || matches(best, message))
		return best;
	best = NULL;
	for (size_t i = 0; i < COMP_PATTERNS; i++) {
		if (!matcher->patterns[i].users)
			continue;
		comp_hash_for_each(node, &matcher->receives,
				   key_of(message, &matcher->patterns[i])) {
			struct comp_match *receive = container_of(node, struct comp_match, node);

			if (!matches(receive, message))
				continue;
			if (!best || receive->turn < best->turn)
				best = receive;
			break;
		}
	}
	return best;
}

struct comp_match *comp_match_find_receive(struct comp_matcher *matcher,
					   const struct comp_match *message)
{
	struct comp_match *best = first_hashed_receive(matcher, message), *receive;

	TAILQ_FOREACH(receive, &matcher->odd, entry) {
		if (best && best->turn < receive->turn)
			break;
		if (matches(receive, message))
			return receive;
	}
	return best;
}

void comp_match_add_message(struct comp_matcher *matcher, struct comp_match *message)
{
	TAILQ_INSERT_TAIL(&matcher->arrived, message, entry);
	comp_hash_insert(&matcher->messages, &message->node, key_of(message, &matcher->index));
}

void comp_match_remove_message(struct comp_matcher *matcher, struct comp_match *message)
{
	TAILQ_REMOVE(&matcher->arrived, message, entry);
	comp_hash_remove(&matcher->messages, &message->node);
}

/* Costs about one walk of the queue, which is what the search would cost with no index. */
static void reindex(struct comp_matcher *matcher, const struct comp_match *receive)
{
	struct comp_match *message;

	matcher->index = (struct comp_pattern){ receive->ignore, receive->peer != NULL, 0 };
	TAILQ_FOREACH(message, &matcher->arrived, entry) {
		comp_hash_remove(&matcher->messages, &message->node);
		comp_hash_insert(&matcher->messages, &message->node,
				 key_of(message, &matcher->index));
	}
}

struct comp_match *comp_match_find_message(struct comp_matcher *matcher,
					   const struct comp_match *receive)
{
	struct comp_match *message = TAILQ_FIRST(&matcher->arrived);

	if (!message || matches(receive, message))
		return message;
	if (!follows(receive, &matcher->index))
		reindex(matcher, receive);
	comp_hash_for_each(node, &matcher->messages, key_of(receive, &matcher->index)) {
		message = container_of(node, struct comp_match, node);
		if (matches(receive, message))
			return message;
	}
	return NULL;
}
