/* SPDX-License-Identifier: BSD-2-Clause */
/* An intrusive hash table that returns equal keys in order of insertion, as matching requires. */
#ifndef COMP_HASH_H
#define COMP_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/container.h"

struct comp_hash_node {
	TAILQ_ENTRY(comp_hash_node) entry;
	uint64_t key;
};

TAILQ_HEAD(comp_hash_bucket, comp_hash_node);

struct comp_hash {
	struct comp_hash_bucket *buckets;
	unsigned int bits;
	size_t count;
};

int comp_hash_init(struct comp_hash *hash);
void comp_hash_destroy(struct comp_hash *hash);

/* These cannot fail: a table that cannot grow only gets slower. */
void comp_hash_reserve(struct comp_hash *hash, size_t count);
void comp_hash_insert(struct comp_hash *hash, struct comp_hash_node *node, uint64_t key);

/* Folds a second word into a key. Callers still compare the words themselves. */
static inline uint64_t comp_hash_mix(uint64_t key, uint64_t word)
{
	key *= 0x9e3779b97f4a7c15ULL;
	return (key ^ key >> 32) + word;
}

static inline struct comp_hash_bucket *comp_hash_bucket(const struct comp_hash *hash, uint64_t key)
{
	return &hash->buckets[comp_hash_mix(key, 0) * 0x9e3779b97f4a7c15ULL >> (64 - hash->bits)];
}

static inline void comp_hash_remove(struct comp_hash *hash, struct comp_hash_node *node)
{
	TAILQ_REMOVE(comp_hash_bucket(hash, node->key), node, entry);
	hash->count--;
}

static inline struct comp_hash_node *comp_hash_seek(struct comp_hash_node *node, uint64_t key)
{
	while (node && node->key != key)
		node = TAILQ_NEXT(node, entry);
	return node;
}

static inline struct comp_hash_node *comp_hash_first(const struct comp_hash *hash, uint64_t key)
{
	return comp_hash_seek(TAILQ_FIRST(comp_hash_bucket(hash, key)), key);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): node is being declared */
#define comp_hash_for_each(node, hash, wanted) \
	for (struct comp_hash_node *node = comp_hash_first(hash, wanted); (node); \
	     (node) = comp_hash_seek(TAILQ_NEXT(node, entry), (node)->key))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif /* COMP_HASH_H */
