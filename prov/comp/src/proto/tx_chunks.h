/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending an operation's bytes as chunks, which leave in order however they are made. */
#ifndef COMP_TX_CHUNKS_H
#define COMP_TX_CHUNKS_H

#include "proto/select.h"

/*
 * Sends op's next chunk behind header, which ends in a struct comp_chunk_hdr, and moves op on. It
 * may free op. cost is the credit that the packet spends. After an error nothing has changed;
 * -FI_EAGAIN says that a device has no room yet.
 */
int comp_chunks_send(struct comp_op *op, const struct comp_step *step,
		     const struct comp_hdr *header, size_t header_len, size_t cost);
/* The same in a DATA packet. Any error but -FI_EAGAIN ends op, on both sides. */
int comp_chunks_send_next(struct comp_op *op);

/* Sends the chunks that devices and workers have finished. */
void comp_chunks_flush(struct comp_flow *flow);

#endif /* COMP_TX_CHUNKS_H */
