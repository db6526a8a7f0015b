/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory that two endpoints share: a ring of packets each way. A body is read from the
 * sender's own memory by cross-memory attach or, once that has failed, copied through a pipe.
 */
#ifndef COMP_RING_H
#define COMP_RING_H

#include <sys/types.h>

#include "transport/transport.h"

#define COMP_RING_PACKET_MAX (COMP_KB(32) + 256)

/* One side's view. */
struct comp_rings {
	struct comp_conn *conn;
	void *mapping;
	struct ring *out, *in;
	pid_t pid;
	uint64_t token; /* the peer reads it after each body, to see that the body was still ours */

	uint64_t head, known_tail; /* of out */
	bool piping;
	struct comp_tx_list queued, lent, done;

	uint64_t tail; /* of in */
	struct comp_rx *body;
	size_t piped; /* of the body */
	struct comp_rx_list reads;
	bool stopped;
	bool wake_peer; /* for the caller to do, and to clear */
};

void comp_rings_init(struct comp_rings *rings, struct comp_conn *conn);
/* Returns a descriptor of new memory for the two sides to map, or a negative errno. */
int comp_rings_create(void);
int comp_rings_map(struct comp_rings *rings, int fd, bool connector, pid_t peer);

void comp_rings_send(struct comp_rings *rings, struct comp_tx *tx);
bool comp_rings_have_room(struct comp_rings *rings);
void comp_rings_fetch(struct comp_rings *rings, struct comp_rx *rx);
void comp_rings_read(struct comp_rings *rings, struct comp_rx *rx);

/* Returns whether anything moved. Once the peer has gone, a body that is not there fails. */
bool comp_rings_poll(struct comp_rings *rings, bool peer_gone);
/* Asks the peer to wake us, and returns whether there is nothing to do until it does. */
bool comp_rings_may_sleep(struct comp_rings *rings);

/* Nothing is read, written or delivered after this. */
void comp_rings_stop(struct comp_rings *rings);
bool comp_rings_peer_has_stopped(const struct comp_rings *rings);
/* Gives back all that is open, and unmaps the memory. */
void comp_rings_release(struct comp_rings *rings, int error);

#endif /* COMP_RING_H */
