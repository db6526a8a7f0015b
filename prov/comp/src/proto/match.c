/* SPDX-License-Identifier: BSD-2-Clause */
/* Matching messages with receives, in order, at a cost that does not grow with the queues. */
#include "proto/match.h"

#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>

#include "base/hot.h"

/* A message's entry in one view. */
struct comp_listing {
	struct comp_hash_node node;
	struct comp_match *message;
	const struct comp_match_view *view;
	struct comp_listing *next;
};

int comp_matcher_init(struct comp_matcher *matcher)
{
	int ret;

	memset(matcher, 0, sizeof(*matcher));
	TAILQ_INIT(&matcher->hashed);
	TAILQ_INIT(&matcher->odd);
	TAILQ_INIT(&matcher->arrived);
	ret = comp_hash_init(&matcher->receives.hash);
	return ret ? ret : comp_hash_init(&matcher->listings);
}

void comp_matcher_destroy(struct comp_matcher *matcher)
{
	comp_hash_destroy(&matcher->receives.hash);
	comp_hash_destroy(&matcher->listings);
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

static void append(struct comp_match_list *list, struct comp_match_index *index,
		   struct comp_match *match)
{
	TAILQ_INSERT_TAIL(list, match, entry);
	index->length++;
	if (!index->pending)
		index->pending = match;
}

static void unlink_from(struct comp_match_list *list, struct comp_match_index *index,
			struct comp_match *match)
{
	if (match == index->pending)
		index->pending = TAILQ_NEXT(match, entry);
	else if (!index->pending || match->turn < index->pending->turn)
		comp_hash_remove(&index->hash, &match->node);
	TAILQ_REMOVE(list, match, entry);
	index->length--;
}

/* The table is kept half empty, since in a long list each entry that is passed over misses the
 * cache. */
static COMP_APART void catch_up(struct comp_match_index *index)
{
	comp_hash_reserve(&index->hash, 2 * index->length);
	for (struct comp_match *match = index->pending; match; match = TAILQ_NEXT(match, entry))
		comp_hash_insert(&index->hash, &match->node, key_of(match, match->pattern));
	index->pending = NULL;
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
	append(&matcher->hashed, &matcher->receives, receive);
}

void comp_match_remove_receive(struct comp_matcher *matcher, struct comp_match *receive)
{
	if (!receive->pattern) {
		TAILQ_REMOVE(&matcher->odd, receive, entry);
		return;
	}
	receive->pattern->users--;
	unlink_from(&matcher->hashed, &matcher->receives, receive);
}

static struct comp_match *first_hashed_receive(struct comp_matcher *matcher,
					       const struct comp_match *message)
{
	struct comp_match *best = TAILQ_FIRST(&matcher->hashed);

	if (!best || matches(best, message))
		return best;
	best = NULL;
	catch_up(&matcher->receives);
	for (size_t i = 0; i < COMP_PATTERNS; i++) {
		if (!matcher->patterns[i].users)
			continue;
		comp_hash_for_each(node, &matcher->receives.hash,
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
	message->listings = NULL;
	TAILQ_INSERT_TAIL(&matcher->arrived, message, entry);
	for (size_t i = 0; i < matcher->view_count; i++) {
		if (!matcher->views[i].pending)
			matcher->views[i].pending = message;
	}
}

/* Takes a message out of one view, or out of all if view is NULL. */
static void unlist(struct comp_matcher *matcher, struct comp_match *message,
		   const struct comp_match_view *view)
{
	for (struct comp_listing **at = &message->listings, *listing; (listing = *at);) {
		if (view && listing->view != view) {
			at = &listing->next;
			continue;
		}
		*at = listing->next;
		comp_hash_remove(&matcher->listings, &listing->node);
		free(listing);
	}
}

COMP_APART void comp_match_remove_message(struct comp_matcher *matcher, struct comp_match *message)
{
	unlist(matcher, message, NULL);
	for (size_t i = 0; i < matcher->view_count; i++) {
		if (matcher->views[i].pending == message)
			matcher->views[i].pending = TAILQ_NEXT(message, entry);
	}
	TAILQ_REMOVE(&matcher->arrived, message, entry);
	if (TAILQ_EMPTY(&matcher->arrived))
		matcher->view_count = 0;
}

/* Replacing a view costs about one walk of the queue, as the search would with no view. */
static COMP_APART struct comp_match_view *view_for(struct comp_matcher *matcher,
						   const struct comp_match *receive)
{
	struct comp_match_view *view = matcher->views;
	struct comp_match *message;

	for (size_t i = 0; i < matcher->view_count; i++) {
		if (follows(receive, &matcher->views[i].pattern))
			return &matcher->views[i];
		if (matcher->views[i].used_at < view->used_at)
			view = &matcher->views[i];
	}
	if (matcher->view_count < COMP_PATTERNS) {
		view = &matcher->views[matcher->view_count++];
	} else {
		TAILQ_FOREACH(message, &matcher->arrived, entry)
			unlist(matcher, message, view);
	}
	view->pattern = (struct comp_pattern){ receive->ignore, receive->peer != NULL, 0 };
	view->pending = TAILQ_FIRST(&matcher->arrived);
	return view;
}

static uint64_t key_in_view(const struct comp_match *match, const struct comp_match_view *view)
{
	return comp_hash_mix(key_of(match, &view->pattern), (uintptr_t)view);
}

static COMP_APART bool list_pending(struct comp_matcher *matcher, struct comp_match_view *view)
{
	struct comp_match *message = view->pending;
	struct comp_listing *listing = malloc(sizeof(*listing));

	if (!listing)
		return false;
	*listing = (struct comp_listing){ .message = message,
					  .view = view,
					  .next = message->listings };
	message->listings = listing;
	comp_hash_insert(&matcher->listings, &listing->node, key_in_view(message, view));
	view->pending = TAILQ_NEXT(message, entry);
	return true;
}

/* A search lists the messages that it passes, so no search of that pattern passes them again. */
struct comp_match *comp_match_find_message(struct comp_matcher *matcher,
					   const struct comp_match *receive)
{
	struct comp_match *message = TAILQ_FIRST(&matcher->arrived);
	struct comp_match_view *view;
	bool listing = true;

	if (!message || matches(receive, message))
		return message;
	view = view_for(matcher, receive);
	view->used_at = matcher->turns++;
	comp_hash_for_each(node, &matcher->listings, key_in_view(receive, view)) {
		const struct comp_listing *found = container_of(node, struct comp_listing, node);

		if (found->view == view && matches(receive, found->message))
			return found->message;
	}
	for (message = view->pending; message && !matches(receive, message);
	     message = TAILQ_NEXT(message, entry))
		listing = listing && list_pending(matcher, view);
	return message;
}
