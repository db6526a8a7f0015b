/* SPDX-License-Identifier: BSD-2-Clause */
/* Raw stretches, which the provider below moves between the application's buffers uncopied. */
#ifndef COMP_DIRECT_H
#define COMP_DIRECT_H

#include "engine/peer.h"

/* Sender: readies up to len bytes at op->offset, and returns how many may be offered. */
size_t comp_direct_prepare(struct comp_op *op, size_t len);
/* Sender: offers them in a packet of their own, in the middle of a message. */
void comp_direct_offer(struct comp_op *op, size_t len);
/* Sender: sends as much as was granted. Returns false if that is more than was offered. */
bool comp_direct_send(struct comp_op *op, const struct comp_grant *grant);

/*
 * Receiver: asks for the message from offset on, and takes what it can of the offered bytes
 * directly. Returns how many that is.
 */
size_t comp_direct_grant(struct comp_op *op, size_t offset, size_t offered);
/* Receiver: withdraws the buffers of a message that will not come. */
void comp_direct_cancel(struct comp_op *op);

#endif /* COMP_DIRECT_H */
