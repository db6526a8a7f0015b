/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's peers. Each lasts while an address, a connection or work needs it. */
#include "peer/peer.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hot.h"
#include "base/log.h"

int comp_peers_init(struct comp_peers *peers)
{
	TAILQ_INIT(&peers->all);
	peers->credit.budget = peers->settings->max_memory / 2;
	if (getentropy(&peers->id, sizeof(peers->id)))
		return -errno;
	return comp_hash_init(&peers->by_name);
}

void comp_peers_destroy(struct comp_peers *peers)
{
	for (size_t i = 0; i < peers->index_count; i++)
		comp_peers_forget(peers, i);
	assert(TAILQ_EMPTY(&peers->all));
	comp_hash_destroy(&peers->by_name);
	free(peers->by_index);
}

struct comp_peer *comp_peer_new(struct comp_peers *peers, const struct comp_name *name)
{
	struct comp_peer *peer = peers->events->make();

	if (!peer)
		return NULL;
	peer->peers = peers;
	peer->source = peer;
	peer->index = FI_ADDR_NOTAVAIL;
	if (name)
		peer->name = *name;
	TAILQ_INSERT_TAIL(&peers->all, peer, entry);
	comp_hash_insert(&peers->by_name, &peer->node, comp_name_key(&peer->name));
	return comp_peer_hold(peer);
}

static void destroy(struct comp_peer *peer)
{
	assert(!peer->conn);
	comp_hash_remove(&peer->peers->by_name, &peer->node);
	TAILQ_REMOVE(&peer->peers->all, peer, entry);
	free(peer);
}

COMP_APART void comp_peer_free(struct comp_peer *peer)
{
	if (peer->source != peer && !--peer->source->refs)
		destroy(peer->source);
	destroy(peer);
}

struct comp_peer *comp_peer_by_name(struct comp_peers *peers, const struct comp_name *name)
{
	comp_hash_for_each(node, &peers->by_name, comp_name_key(name)) {
		struct comp_peer *peer = container_of(node, struct comp_peer, node);

		if (comp_name_equals(&peer->name, name))
			return comp_peer_hold(peer->source);
	}
	return comp_peer_new(peers, name);
}

static int make_room(struct comp_peers *peers, size_t count)
{
	struct comp_peer **table = reallocarray(peers->by_index, count, sizeof(*table));

	if (!table)
		return -FI_ENOMEM;
	memset(table + peers->index_count, 0, (count - peers->index_count) * sizeof(*table));
	peers->by_index = table;
	peers->index_count = count;
	return 0;
}

COMP_APART int comp_peer_look_up(struct comp_peers *peers, fi_addr_t index, struct comp_peer **peer)
{
	struct comp_name name;
	int ret;

	/* A connected endpoint has one peer, whatever the address. */
	if (!peers->addresses) {
		*peer = TAILQ_FIRST(&peers->all);
		return *peer ? 0 : -FI_ENOAV;
	}
	ret = comp_addresses_get(peers->addresses, index, &name);
	if (!ret && index >= peers->index_count)
		ret = make_room(peers, peers->addresses->size);
	if (ret)
		return ret;
	peers->by_index[index] = comp_peer_by_name(peers, &name);
	if (!peers->by_index[index])
		return -FI_ENOMEM;
	*peer = peers->by_index[index];
	return 0;
}

void comp_peers_forget(struct comp_peers *peers, fi_addr_t index)
{
	struct comp_name name;

	if (peers->addresses && !comp_addresses_get(peers->addresses, index, &name)) {
		comp_hash_for_each(node, &peers->by_name, comp_name_key(&name))
			container_of(node, struct comp_peer, node)->index = FI_ADDR_NOTAVAIL;
	}
	if (index >= peers->index_count || !peers->by_index[index])
		return;
	comp_peer_release(peers->by_index[index]);
	peers->by_index[index] = NULL;
}

void comp_peer_close(struct comp_peer *peer, int error)
{
	if (!peer->conn || peer->state == COMP_PEER_CLOSING)
		return;
	peer->state = COMP_PEER_CLOSING;
	peer->error = error;
	peer->conn->transport->ops->close(peer->conn);
}

COMP_APART void comp_peer_fail(struct comp_peer *peer, int error, const char *why)
{
	char name[COMP_NAME_TEXT_MAX];

	if (peer->state == COMP_PEER_CLOSING)
		return;
	COMP_WARN("closing the connection to %s: %s",
		  comp_name_print(&peer->name, name, sizeof(name)), why);
	comp_peer_close(peer, error);
	peer->peers->events->alarm(peer->peers, error);
}
