/* SPDX-License-Identifier: BSD-2-Clause */
/* Rings: lending them, finding the packets in them, and writing into a peer's. */
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "link/link.h"

/* In a seal's last byte, beside the packet's length, so that half a seal is none. */
#define SEALED (1U << 31)
#define SEALS_SIZE (COMP_RING_UNITS * sizeof(uint32_t))

static size_t units_of(size_t len)
{
	return howmany(len, COMP_RING_UNIT);
}

static size_t packet_offset(uint64_t position)
{
	return SEALS_SIZE + position % COMP_RING_UNITS * COMP_RING_UNIT;
}

bool comp_ring_is_wanted(const struct comp_link *link, size_t len)
{
	return len > COMP_UNFETCHED_MAX && link->has_rings;
}

/* A packet that starts near the end runs on past it, and the units that it skips lie unused. */
size_t comp_ring_size(const struct comp_link *link)
{
	return packet_offset(COMP_RING_UNITS - 1) + link->slot_size;
}

static struct comp_ring *find_free(struct comp_link *link, size_t most)
{
	struct comp_ring *ring;

	for (ring = link->rings; ring < link->rings + link->ring_count; ring++) {
		if (!ring->borrower)
			return ring;
	}
	if (link->ring_count >= MIN(most, COMP_RINGS_MAX))
		return NULL;
	ring->seals = aligned_alloc(COMP_RING_UNIT, roundup(comp_ring_size(link), COMP_RING_UNIT));
	if (!ring->seals)
		return NULL;
	link->ring_count++;
	return ring;
}

/* The key is random, so that one from an earlier loan or endpoint opens nothing. */
struct comp_ring *comp_ring_lend(struct comp_link *link, void *borrower, size_t most)
{
	struct comp_ring *ring = find_free(link, most);
	struct fid_mr *mr;
	uint64_t key;

	if (!ring || getentropy(&key, sizeof(key)) ||
	    fi_mr_reg(link->lower->domain, ring->seals, comp_ring_size(link), FI_REMOTE_WRITE, 0,
		      key, 0, &mr, NULL))
		return NULL;
	memset(ring->seals, 0, SEALS_SIZE);
	*ring = (struct comp_ring){ .seals = ring->seals, .mr = mr, .borrower = borrower };
	return ring;
}

struct comp_loan comp_ring_terms(const struct comp_link *link, const struct comp_ring *ring)
{
	bool by_address = link->lower->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;

	return (struct comp_loan){ .addr = by_address ? (uintptr_t)ring->seals : 0,
				   .key = fi_mr_key(ring->mr),
				   .limit = ring->taken + COMP_RING_UNITS };
}

/* The memory stays, since tcp checks the key only when a write begins. */
void comp_ring_reclaim(struct comp_ring *ring, bool is_quiet)
{
	if (ring->mr)
		fi_close(&ring->mr->fid);
	ring->mr = NULL;
	if (is_quiet)
		ring->borrower = NULL;
}

void comp_ring_free_all(struct comp_link *link)
{
	for (size_t i = 0; i < link->ring_count; i++) {
		comp_ring_reclaim(&link->rings[i], true);
		free(link->rings[i].seals);
	}
	link->ring_count = 0;
}

/* 0 if there is no packet. Whatever the seal claims, the packet lies within the ring. */
static size_t sealed_len(const struct comp_link *link, const struct comp_ring *ring,
			 uint64_t position)
{
	uint32_t seal = ring->seals[position % COMP_RING_UNITS];

	if (!ring->mr || !(seal & SEALED) || position >= ring->taken + COMP_RING_UNITS)
		return 0;
	return MIN(seal & ~SEALED, link->slot_size);
}

size_t comp_ring_scan_all(struct comp_link *link)
{
	size_t bytes = 0, len;

	for (struct comp_ring *ring = link->rings; ring < link->rings + link->ring_count; ring++) {
		while ((len = sealed_len(link, ring, ring->landed))) {
			ring->landed += units_of(len);
			bytes += len;
		}
	}
	return bytes;
}

bool comp_ring_any_unscanned(const struct comp_link *link)
{
	for (size_t i = 0; i < link->ring_count; i++) {
		if (sealed_len(link, &link->rings[i], link->rings[i].landed))
			return true;
	}
	return false;
}

struct iovec comp_ring_peek(const struct comp_link *link, const struct comp_ring *ring)
{
	size_t len = ring->taken < ring->landed ? sealed_len(link, ring, ring->taken) : 0;

	return (struct iovec){ len ? (char *)ring->seals + packet_offset(ring->taken) : NULL, len };
}

void comp_ring_release(struct comp_ring *ring, size_t len)
{
	ring->seals[ring->taken % COMP_RING_UNITS] = 0;
	ring->taken += units_of(len);
}

bool comp_loan_has_room(const struct comp_loan *loan, size_t len)
{
	return loan->written + units_of(len) <= loan->limit;
}

int comp_loan_write(struct comp_link *link, struct comp_loan *loan, fi_addr_t addr,
		    struct iovec head, struct iovec tail, uint32_t *seal, void *context)
{
	size_t len = head.iov_len + tail.iov_len;
	struct iovec from[] = { head, tail, { seal, sizeof(*seal) } };
	const struct fi_rma_iov to[] = {
		{ loan->addr + packet_offset(loan->written), len, loan->key },
		{ loan->addr + loan->written % COMP_RING_UNITS * sizeof(*seal), sizeof(*seal),
		  loan->key },
	};
	struct fi_msg_rma msg = { .msg_iov = from,
				  .iov_count = tail.iov_len ? 3 : 2,
				  .addr = addr,
				  .rma_iov = to,
				  .rma_iov_count = 2,
				  .context = context };
	int ret;

	if (link->down)
		return -FI_ENOTCONN;
	if (!tail.iov_len)
		from[1] = from[2];
	*seal = len | SEALED;
	ret = fi_writemsg(link->ep, &msg, FI_COMPLETION);
	if (!ret)
		loan->written += units_of(len);
	return ret;
}
