/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking the chunks that arrive: into their operation's buffer, or into an unexpected message. */
#ifndef COMP_RX_CHUNKS_H
#define COMP_RX_CHUNKS_H

#include "proto/message.h"

/* The end of a packet, from its struct comp_chunk_hdr on. */
struct comp_tail {
	const struct comp_chunk_hdr *hdr;
	size_t len; /* of the chunk's bytes in the packet */
	size_t body_len;
};

/* Returns false unless the packet has header_len bytes, which end in a sound chunk header. */
bool comp_tail_parse(const void *packet, size_t len, size_t header_len, size_t body_len,
		     struct comp_tail *tail);
/*
 * Takes the chunk for the operation with this id, and fetches its body. One that nobody wants any
 * more is dropped. Returns false if it does not fit its operation.
 */
bool comp_chunks_take(struct comp_flow *flow, uint64_t id, bool reply,
		      const struct comp_tail *tail);
bool comp_on_data(struct comp_flow *flow, const void *packet, size_t len, size_t body_len);
void comp_chunks_fetched(struct comp_flow *flow, int error);

/* Puts as much as fits under op->limit in place. A failure goes in op->error. Frees staging. */
void comp_chunks_place(struct comp_op *op, const struct comp_chunk *chunk,
		       struct comp_staging *staging);
/* May free op. */
void comp_chunks_end_if_complete(struct comp_op *op);

/* Polls the decodes, and lets the packets in that have waited for them. Not from an event. */
void comp_chunks_progress(struct comp_flow *flow);
void comp_chunks_finish_decodes(struct comp_flow *flow);

#endif /* COMP_RX_CHUNKS_H */
