/* SPDX-License-Identifier: BSD-2-Clause */
/* What each packet tells the peer of the link: when it left, and how the peer's are arriving. */
#ifndef COMP_FEEDBACK_H
#define COMP_FEEDBACK_H

#include "engine/peer.h"

/* Polls the link, noting the time and the cost. Returns whether it or a ring brought anything. */
bool comp_feedback_poll(struct comp_engine *engine, struct comp_link_event *events, size_t *filled);

void comp_feedback_reset(struct comp_peer *peer);

/* Before a chunk is queued: queues an empty packet too if the peer's meter needs one. */
void comp_feedback_calibrate(struct comp_peer *peer);

/* Just before and just after the link takes a packet. The first returns what the second needs. */
int64_t comp_feedback_stamp(struct comp_packet *packet);
void comp_feedback_sent(struct comp_packet *packet, int64_t stamped_at);

/* As a packet arrives, in whatever order, and as its turn comes. */
void comp_feedback_measure(struct comp_peer *peer, const struct comp_hdr *hdr, size_t len);
void comp_feedback_take(struct comp_peer *peer, const struct comp_hdr *hdr);
/* As a direct receive completes. */
void comp_feedback_stretch(const struct comp_packet *packet, size_t len);

#endif /* COMP_FEEDBACK_H */
