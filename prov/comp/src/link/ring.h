/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rings: memory that one peer writes its large packets into, which spares each the handshake of
 * ofi_rxm over tcp. A write has no CQ data, since ofi_rxm 1.17 crashes if such a one is cut short.
 * It ends with a seal instead, which tcp places last.
 */
#ifndef COMP_RING_H
#define COMP_RING_H

#include <sys/uio.h>

#include "link/lower.h"

/* ofi_rxm sends up to this much with no handshake. */
#define COMP_UNFETCHED_MAX 16384
#define COMP_RING_UNIT 4096
/* Room for all that credit allows, and for the messages that then wait for more. */
#define COMP_RING_UNITS 608
#define COMP_RINGS_MAX 32

struct comp_link;

/* Positions count units from the start of a loan, and never wrap. */
struct comp_ring {
	uint32_t *seals;   /* one for each unit; the packets follow */
	struct fid_mr *mr; /* NULL unless it is lent */
	void *borrower;	   /* NULL if it may be lent */
	uint64_t taken, landed;
};

/* The borrower's view of a ring. */
struct comp_loan {
	uint64_t addr, key;
	uint64_t written, limit;
};

bool comp_ring_is_wanted(const struct comp_link *link, size_t len);
size_t comp_ring_size(const struct comp_link *link);

/* NULL if `most` rings are out already. */
struct comp_ring *comp_ring_lend(struct comp_link *link, void *borrower, size_t most);
/* What the borrower is to know. */
struct comp_loan comp_ring_terms(const struct comp_link *link, const struct comp_ring *ring);
/* It is lent again only if no write to it can still be under way. */
void comp_ring_reclaim(struct comp_ring *ring, bool is_quiet);
/* For a link that has stopped. */
void comp_ring_free_all(struct comp_link *link);

/* Returns the bytes that have landed in all rings since the last call. */
size_t comp_ring_scan_all(struct comp_link *link);
bool comp_ring_any_unscanned(const struct comp_link *link);
/* The oldest packet that a scan has found; its base is NULL if there is none. */
struct iovec comp_ring_peek(const struct comp_link *link, const struct comp_ring *ring);
void comp_ring_release(struct comp_ring *ring, size_t len);

bool comp_loan_has_room(const struct comp_loan *loan, size_t len);
/* Writes head followed by tail. Like them, *seal stays in use until the write is done. */
int comp_loan_write(struct comp_link *link, struct comp_loan *loan, fi_addr_t addr,
		    struct iovec head, struct iovec tail, uint32_t *seal, void *context);

#endif /* COMP_RING_H */
