/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending an operation's bytes as chunks, which leave in order however they are made. */
#include "proto/tx_chunks.h"

#include <stdlib.h>

#include "base/log.h"
#include "pipeline/frame.h"
#include "stats/report.h"

/* A chunk that is being made, or waits behind one that is. */
struct comp_encode {
	STAILQ_ENTRY(comp_encode) entry;
	struct comp_packet *packet; /* holds the operation */
	size_t header_len;
	enum comp_reason reason;
	struct comp_outcome outcome;
	struct comp_chunk_job job;
};

static void chunk_done(struct comp_peer *peer, struct comp_packet *packet, int error)
{
	comp_flow_of(peer)->chunks--;
	comp_op_release(packet->context, error);
}

static void set_raw(struct comp_chunk_job *job, const void *bytes, size_t len)
{
	job->chunk = (struct comp_chunk){ .codec = comp_codec_by_id(COMP_CODEC_NONE),
					  .plain_len = len,
					  .bytes = bytes,
					  .len = len };
}

/* Returns false if the transport cannot send straight from the application's memory. */
static bool lend(struct comp_op *op, size_t len, struct comp_encode *encode)
{
	const struct comp_conn *conn = op->flow->peer.conn;
	struct comp_segment run = comp_buffer_at(&op->buffer, op->offset);
	struct comp_tx *tx = &encode->packet->tx;

	if (run.len < MIN(len, COMP_CHUNK_MAX) || op->proto->settings.checksum)
		return false;
	len = MIN(len, run.len);
	if ((run.device || tx->head_len + len > conn->packet_max) &&
	    comp_reg_source(conn->transport, &run, len, &tx->mr))
		return false;
	tx->apart = run.device;
	set_raw(&encode->job, run.base, len);
	return true;
}

/* The receiver drops what its buffer has no room for, so a stored chunk always goes whole. */
static int copy_from_frame(struct comp_op *op, struct comp_chunk_job *job)
{
	size_t cursor = op->frame_cursor;
	int ret = comp_frame_next(&op->buffer.segments[0], &cursor, &job->chunk);

	if (!ret)
		ret = comp_encode_stored(&op->proto->coder, job);
	if (!ret)
		op->frame_cursor = cursor;
	return ret;
}

static int fill(struct comp_op *op, struct comp_plan plan, bool is_inline,
		struct comp_encode *encode)
{
	char *tail = (char *)encode->packet->hdr + encode->header_len;
	struct comp_segment run = comp_buffer_at(&op->buffer, op->offset);

	if (is_inline) {
		set_raw(&encode->job, tail, plan.len);
		return comp_buffer_read(&op->buffer, op->offset, tail, plan.len);
	}
	if (op->flags & FI_COMP_FRAME)
		return copy_from_frame(op, &encode->job);
	/* A kernel, the copy engine and a NIC each take one piece. */
	if (run.device && run.len > COMP_EAGER_MAX)
		plan.len = MIN(plan.len, run.len);
	if (plan.codec->id == COMP_CODEC_NONE && lend(op, plan.len, encode))
		return 0;
	plan.len = MIN(plan.len, COMP_CHUNK_MAX);
	plan.hint = &op->flow->hint;
	plan.by_nic = comp_p2p_reaches(op->flow->peer.conn->transport, &run);
	/* A device's staging that others hold may never come free. */
	return comp_encode_submit(&op->proto->coder, &op->buffer, op->offset, &plan,
				  STAILQ_EMPTY(&op->flow->encodes) && !op->flow->chunks,
				  &encode->job);
}

static void observe(struct comp_flow *flow, struct comp_encode *encode)
{
	const struct comp_chunk_job *job = &encode->job;
	struct comp_outcome *outcome = &encode->outcome;

	outcome->len = job->chunk.plain_len;
	outcome->coded_len = job->chunk.len;
	outcome->time = job->time;
	outcome->batch_len = job->batch_len;
	if (job->by_kernel)
		outcome->by = COMP_BY_KERNEL;
	comp_policy_observe(&flow->peer.link.policy, &flow->peer.peers->timing->habits, outcome);
}

static void count(struct comp_flow *flow, const struct comp_encode *encode)
{
	const struct comp_chunk *chunk = &encode->job.chunk;
	struct comp_proto *proto = comp_proto_of(flow);
	struct comp_counters *counters = &proto->counters;
	const struct comp_tx *tx = &encode->packet->tx;
	const struct comp_op *op = encode->packet->context;

	comp_count_chunk(counters, COMP_SENT, chunk->codec->id, chunk->plain_len, chunk->len);
	comp_count_sending(counters, op->size, (struct comp_bytes){ chunk->plain_len, chunk->len });
	comp_count_reason(counters, comp_chunk_is_raw(chunk) ? encode->reason : COMP_TRIED,
			  chunk->plain_len);
	comp_count_memory(counters, proto->inbox.bytes + proto->peers.staging->used);
	if (!encode->job.staging && flow->peer.conn &&
	    (tx->apart || comp_tx_len(tx) > flow->peer.conn->packet_max))
		counters->totals.tx_direct_bytes += chunk->len;
	if (flow->peer.counters)
		flow->peer.counters->plain += chunk->plain_len;
	comp_report_renew(counters);
}

static struct comp_chunk_hdr *chunk_hdr_of(const struct comp_encode *encode)
{
	return (struct comp_chunk_hdr *)((char *)encode->packet->hdr + encode->header_len) - 1;
}

static void describe(struct comp_flow *flow, struct comp_encode *encode)
{
	const struct comp_chunk *chunk = &encode->job.chunk;
	struct comp_packet *packet = encode->packet;

	*chunk_hdr_of(encode) =
		(struct comp_chunk_hdr){ .plain_len = chunk->plain_len,
					 .codec = comp_codec_wire_id(chunk->codec->id),
					 .flags = chunk->checked ? COMP_CHUNK_CHECKED : 0,
					 .sum = chunk->sum };
	if (packet->tx.head_len == encode->header_len)
		packet->tx.payload = (struct iovec){ (void *)chunk->bytes, chunk->len };
	/* The receiver is likely to want it in a slot too. On the node, a body is a copy anyway. */
	if (packet->staging && packet->staging->slot && !comp_peer_is_local(&flow->peer))
		packet->tx.apart = true;
	if (!comp_chunk_is_raw(chunk))
		packet->hdr->flags |= COMP_FLAG_CODED;
	if (!comp_proto_of(flow)->settings.codec && !flow->peer.link.policy.pinned &&
	    comp_feedback_is_due(&flow->peer.link))
		packet->hdr->flags |= COMP_FLAG_ASK;
	if (encode->outcome.codec != COMP_CODEC_NONE)
		observe(flow, encode);
	count(flow, encode);
}

static void finish(struct comp_flow *flow, struct comp_encode *encode, int error)
{
	struct comp_packet *packet = encode->packet;
	struct comp_op *op = packet->context;

	packet->staging = encode->job.staging;
	if (packet->staging)
		packet->tx.mr = packet->staging->mr;
	if (!error) {
		describe(flow, encode);
	} else {
		COMP_WARN("cannot encode a chunk: %s", fi_strerror(error));
		*chunk_hdr_of(encode) = (struct comp_chunk_hdr){ .flags = COMP_CHUNK_FAILED };
		if (op->state != COMP_OP_DONE)
			comp_op_end(op, error);
		op->error = op->error ? op->error : error;
	}
	if (comp_op_is_initiated(op) && op->state == COMP_OP_DONE && !op->ack) {
		flow->last_unacked = flow->peer.traffic.sent + 1;
		flow->routes.pushed = true;
	}
	flow->chunks++;
	comp_packet_send(&flow->peer, packet);
	free(encode);
}

void comp_chunks_flush(struct comp_flow *flow)
{
	struct comp_encode *encode;

	while ((encode = STAILQ_FIRST(&flow->encodes))) {
		int ret = comp_encode_poll(&comp_proto_of(flow)->coder, &encode->job);

		if (ret == -FI_EINPROGRESS)
			return;
		STAILQ_REMOVE_HEAD(&flow->encodes, entry);
		flow->encoding -= encode->job.chunk.plain_len;
		finish(flow, encode, -ret);
	}
}

static struct comp_encode *encode_new(struct comp_op *op, const struct comp_hdr *header,
				      size_t header_len, size_t inline_len)
{
	struct comp_encode *encode = calloc(1, sizeof(*encode));

	if (!encode)
		return NULL;
	encode->packet = comp_packet_new(&op->flow->peer, header->type, 0, header_len + inline_len);
	if (!encode->packet) {
		free(encode);
		return NULL;
	}
	memcpy(encode->packet->hdr, header, header_len);
	encode->header_len = header_len;
	return encode;
}

static void enqueue(struct comp_op *op, struct comp_encode *encode)
{
	encode->packet->done = chunk_done;
	encode->packet->context = op;
	op->holds++;
	STAILQ_INSERT_TAIL(&op->flow->encodes, encode, entry);
	op->flow->encoding += encode->job.chunk.plain_len;
}

static bool suits_header(const struct comp_op *op, const struct comp_plan *plan)
{
	return !plan->len || (plan->codec->id == COMP_CODEC_NONE && plan->len <= COMP_EAGER_MAX &&
			      !(op->flags & FI_COMP_FRAME) &&
			      !comp_chunk_device(&op->buffer, op->offset, plan->len));
}

int comp_chunks_send(struct comp_op *op, const struct comp_step *step,
		     const struct comp_hdr *header, size_t header_len, size_t cost)
{
	const struct comp_plan *plan = &step->plan;
	bool is_inline = suits_header(op, plan);
	struct comp_encode *encode = encode_new(op, header, header_len, is_inline ? plan->len : 0);
	struct comp_flow *flow = op->flow;
	int ret = encode ? fill(op, *plan, is_inline, encode) : -FI_ENOMEM;

	if (ret && encode) {
		encode->packet->staging = encode->job.staging;
		comp_packet_drop(&flow->peer, encode->packet, 0);
		free(encode);
	}
	if (ret)
		return ret;
	encode->reason = step->reason;
	encode->outcome = (struct comp_outcome){
		.codec = is_inline ? COMP_CODEC_NONE : plan->codec->id,
		.sampled = step->sampled,
		.by = comp_buffer_at(&op->buffer, op->offset).device ? COMP_BY_CPU_FOR_DEVICE
								     : COMP_BY_CPU,
	};
	if (cost)
		comp_packet_pay(&flow->peer, encode->packet, cost);
	enqueue(op, encode);
	op->offset += encode->job.chunk.plain_len;
	if (op->state == COMP_OP_QUEUED) {
		comp_op_publish(op);
		comp_op_set_state(op, COMP_OP_PUSHING);
	}
	if (op->offset >= op->allowed)
		comp_op_sent_all(op);
	/* A poll would launch its kernel before the rest of the batch is there. */
	if (encode->job.executor != COMP_ON_DEVICE)
		comp_chunks_flush(flow);
	return 0;
}

static void give_up(struct comp_op *op, const struct comp_data *data, int error)
{
	struct comp_packet *packet =
		comp_packet_new(&op->flow->peer, COMP_PKT_DATA, 0, sizeof(*data));

	if (packet) {
		memcpy(packet->hdr, data, sizeof(*data));
		((struct comp_data *)packet->hdr)->chunk.flags = COMP_CHUNK_FAILED;
		comp_packet_send(&op->flow->peer, packet);
	} else {
		comp_peer_fail(&op->flow->peer, error, "there is no memory to send to it");
	}
	comp_op_end(op, error);
}

int comp_chunks_send_next(struct comp_op *op)
{
	struct comp_data data = {
		.hdr = { .type = COMP_PKT_DATA,
			 .flags = comp_op_is_initiated(op) ? 0 : COMP_FLAG_REPLY },
		.id = op->id,
	};
	struct comp_step step = comp_select_step(op);
	int ret = comp_chunks_send(op, &step, &data.hdr, sizeof(data), 0);

	/* The earlier chunks must go first, since one of them may carry the RTS. */
	if (ret == -FI_EAGAIN || (ret && !STAILQ_EMPTY(&op->flow->encodes)))
		return -FI_EAGAIN;
	if (ret)
		give_up(op, &data, -ret);
	return 0;
}
