/* SPDX-License-Identifier: BSD-2-Clause */
/* An intrusive hash table that returns equal keys in order of insertion. */
#include "base/hash.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "base/hot.h"

#define FIRST_BITS 6

static int make_buckets(struct comp_hash *hash, unsigned int bits)
{
	struct comp_hash_bucket *buckets = malloc(sizeof(*buckets) << bits);

	if (!buckets)
		return -FI_ENOMEM;
	for (size_t i = 0; i < (size_t)1 << bits; i++)
		TAILQ_INIT(&buckets[i]);
	hash->buckets = buckets;
	hash->bits = bits;
	return 0;
}

int comp_hash_init(struct comp_hash *hash)
{
	hash->count = 0;
	return make_buckets(hash, FIRST_BITS);
}

void comp_hash_destroy(struct comp_hash *hash)
{
	free(hash->buckets);
}

static void grow(struct comp_hash *hash, unsigned int bits)
{
	struct comp_hash old = *hash;

	if (make_buckets(hash, bits))
		return;
	for (size_t i = 0; i < (size_t)1 << old.bits; i++) {
		struct comp_hash_node *node = TAILQ_FIRST(&old.buckets[i]), *next;

		for (; node; node = next) {
			struct comp_hash_bucket *bucket = comp_hash_bucket(hash, node->key);

			next = TAILQ_NEXT(node, entry);
			TAILQ_INSERT_TAIL(bucket, node, entry);
		}
	}
	free(old.buckets);
}

void comp_hash_reserve(struct comp_hash *hash, size_t count)
{
	unsigned int bits = hash->bits;

	while (count > (size_t)1 << bits)
		bits++;
	if (bits > hash->bits)
		grow(hash, bits);
}

COMP_APART void comp_hash_insert(struct comp_hash *hash, struct comp_hash_node *node, uint64_t key)
{
	if (++hash->count > (size_t)1 << hash->bits)
		grow(hash, hash->bits + 1);
	struct comp_hash_bucket *bucket = comp_hash_bucket(hash, key);

	node->key = key;
	TAILQ_INSERT_TAIL(bucket, node, entry);
}
