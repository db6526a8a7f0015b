/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking the chunks that arrive: into their operation's buffer, or into an unexpected message. */
#include "proto/rx_chunks.h"

#include <stdlib.h>

#include "base/log.h"
#include "stats/report.h"

/* Fewer would mean more launches, and more a longer wait after the last chunk. */
#define DECODE_BATCH (COMP_LAUNCH_MAX / 2)

/* A chunk that is being put in place in the background. It holds its operation. */
struct comp_decode {
	STAILQ_ENTRY(comp_decode) entry;
	struct comp_op *op;
	struct comp_chunk_job job;
};

/* Other failures to decode are reported alike, as the application cannot tell them apart. */
static int decode_error(int ret)
{
	if (!ret)
		return 0;
	COMP_WARN("cannot decode a chunk: %s", fi_strerror(-ret));
	return ret == -FI_ENOMEM || ret == -FI_ECRC || ret == -FI_EOPNOTSUPP ? -ret : FI_EIO;
}

static void decode_free(struct comp_flow *flow, struct comp_decode *decode)
{
	comp_staging_put(flow->peer.peers->staging, decode->job.staging);
	free(decode);
}

static void release_held(struct comp_flow *flow)
{
	struct comp_decode *decode;

	STAILQ_FOREACH(decode, &flow->in.decodes, entry) {
		if (comp_decode_is_held(&decode->job))
			comp_decode_release(&decode->job);
	}
}

static bool batch_is_due(const struct comp_flow *flow)
{
	const struct comp_decode *decode;
	size_t held = 0;

	STAILQ_FOREACH(decode, &flow->in.decodes, entry) {
		if (comp_decode_is_held(&decode->job) &&
		    (++held == DECODE_BATCH || decode->op->state == COMP_OP_DONE))
			return true;
	}
	return false;
}

/* Returns whether any are under way. Those that are held need no poll. */
static bool poll_decodes(struct comp_flow *flow)
{
	struct comp_decode *next = STAILQ_FIRST(&flow->in.decodes);
	bool busy = false;

	STAILQ_INIT(&flow->in.decodes);
	while (next) {
		struct comp_decode *decode = next;
		bool held = comp_decode_is_held(&decode->job);
		int ret = held ? -FI_EINPROGRESS
			       : comp_decode_poll(&comp_proto_of(flow)->coder, &decode->job);

		next = STAILQ_NEXT(decode, entry);
		if (ret == -FI_EINPROGRESS) {
			STAILQ_INSERT_TAIL(&flow->in.decodes, decode, entry);
			busy |= !held;
			continue;
		}
		comp_op_release(decode->op, decode_error(ret));
		decode_free(flow, decode);
	}
	return busy;
}

void comp_chunks_progress(struct comp_flow *flow)
{
	struct comp_conn *conn = flow->peer.conn;

	if (batch_is_due(flow))
		release_held(flow);
	if (poll_decodes(flow)) {
		comp_flow_activate(flow);
	} else if (conn && conn->paused) {
		conn->paused = false;
		conn->transport->ops->resume(conn);
	}
}

void comp_chunks_finish_decodes(struct comp_flow *flow)
{
	release_held(flow);
	while (poll_decodes(flow))
		;
}

/* Only this peer's packets wait for its decodes. */
static void pause_for_decodes(struct comp_flow *flow)
{
	release_held(flow);
	if (!poll_decodes(flow))
		return;
	flow->peer.conn->paused = true;
	comp_flow_activate(flow);
}

/* Where the receiver pulls, decoding waits until the next body is on its way. */
static int decode(struct comp_op *op, const struct comp_chunk *chunk, size_t len,
		  struct comp_staging *staging)
{
	struct comp_flow *flow = op->flow;
	struct comp_decode *decode = malloc(sizeof(*decode));
	int ret;

	if (!decode) {
		comp_staging_put(flow->peer.peers->staging, staging);
		return -FI_ENOMEM;
	}
	decode->op = op;
	decode->job.chunk = *chunk;
	decode->job.staging = staging;
	decode->job.left = op->limit - op->offset;
	ret = comp_decode_submit(&op->proto->coder, &op->buffer, op->offset, len,
				 flow->peer.conn && flow->peer.conn->transport->pulls,
				 &decode->job);
	/* A coded chunk that does not wait shows that no more will join the batch. */
	if (!comp_chunk_is_raw(chunk) && !STAILQ_EMPTY(&flow->in.decodes) &&
	    (ret != -FI_EINPROGRESS || !comp_decode_is_held(&decode->job))) {
		release_held(flow);
		comp_flow_activate(flow);
	}
	if (ret != -FI_EINPROGRESS) {
		decode_free(flow, decode);
		return ret;
	}
	op->holds++;
	STAILQ_INSERT_TAIL(&flow->in.decodes, decode, entry);
	comp_flow_activate(flow);
	return 0;
}

static void count(struct comp_proto *proto, const struct comp_chunk *chunk)
{
	comp_count_chunk(&proto->counters, COMP_RECEIVED, chunk->codec->id, chunk->plain_len,
			 chunk->len);
	comp_count_memory(&proto->counters, proto->inbox.bytes + proto->peers.staging->used);
	comp_report_renew(&proto->counters);
}

void comp_chunks_place(struct comp_op *op, const struct comp_chunk *chunk,
		       struct comp_staging *staging)
{
	size_t len = MIN(chunk->plain_len, op->limit - op->offset);

	count(op->proto, chunk);
	op->coded |= !comp_chunk_is_raw(chunk);
	if (len && !op->error)
		op->error = decode_error(decode(op, chunk, len, staging));
	else
		comp_staging_put(op->proto->peers.staging, staging);
	op->offset += len;
}

void comp_chunks_end_if_complete(struct comp_op *op)
{
	bool complete = op->offset >= op->limit;

	/* What follows a write may count on it being in place, and its own ranges may overlap. */
	if (op->flags & FI_REMOTE_WRITE && (complete || op->range_count > 1))
		pause_for_decodes(op->flow);
	if (complete)
		comp_op_end(op, 0);
}

bool comp_tail_parse(const void *packet, size_t len, size_t header_len, size_t body_len,
		     struct comp_tail *tail)
{
	const struct comp_chunk_hdr *hdr;
	size_t coded_len;

	if (len < header_len)
		return false;
	hdr = (const struct comp_chunk_hdr *)((const char *)packet + header_len) - 1;
	coded_len = len - header_len + body_len;
	*tail = (struct comp_tail){ hdr, len - header_len, body_len };
	if (hdr->flags & COMP_CHUNK_FAILED)
		return !coded_len;
	if (hdr->codec == COMP_CODEC_NONE || !hdr->plain_len)
		return coded_len == hdr->plain_len;
	return coded_len && coded_len <= hdr->plain_len && hdr->plain_len <= COMP_CHUNK_MAX &&
	       (hdr->codec == COMP_CODEC_PLUGIN || comp_codec_of_chunk(hdr->codec, NULL, 0));
}

static bool is_for_filling(const struct comp_flow *flow)
{
	return !flow->in.reply && flow->filling && flow->filling->id == flow->in.id;
}

static struct comp_op *find_target(struct comp_flow *flow)
{
	return comp_op_find(flow, flow->in.id, flow->in.reply);
}

/* All of the chunk is at bytes. Its message may have been matched while the body came. */
static void deliver(struct comp_flow *flow, const void *bytes)
{
	struct comp_rx_stream *in = &flow->in;
	struct comp_op *op = is_for_filling(flow) ? NULL : find_target(flow);

	in->chunk.bytes = bytes;
	in->chunk.codec = comp_codec_of_chunk(in->wire_codec, bytes, in->chunk.len);
	if (!in->chunk.codec) {
		comp_peer_fail(&flow->peer, FI_EIO, "it sent a malformed chunk");
	} else if (op) {
		comp_chunks_place(op, &in->chunk, in->staging);
		in->staging = NULL;
		comp_chunks_end_if_complete(op);
	} else if (in->stored && is_for_filling(flow)) {
		in->stored->chunk = in->chunk;
		in->stored->slot = in->staging;
		comp_message_add(flow, in->stored);
		in->stored = NULL;
		in->staging = NULL;
	}
}

static void clear(struct comp_flow *flow)
{
	comp_staging_put(flow->peer.peers->staging, flow->in.staging);
	free(flow->in.stored);
	flow->in.staging = NULL;
	flow->in.stored = NULL;
}

/* Only a NIC can put a body in device memory, and then all of the chunk must be body. */
static bool reg_device_target(struct comp_op *op, const struct comp_tail *tail, struct fid_mr **mr)
{
	struct comp_segment run = comp_buffer_at(&op->buffer, op->offset);

	return !tail->len && run.len >= tail->body_len &&
	       !comp_p2p_reg(op->flow->peer.conn->transport, &run, tail->body_len, mr);
}

/* Returns false unless the body can go straight to its place. */
static bool fetch_direct(struct comp_op *op, const struct comp_tail *tail)
{
	struct comp_rx_stream *in = &op->flow->in;

	if (in->wire_codec != COMP_CODEC_NONE || in->chunk.checked || op->error ||
	    in->chunk.len > op->limit - op->offset)
		return false;
	in->rx.mr = NULL;
	if (!comp_buffer_is_on_host(&op->buffer) && !reg_device_target(op, tail, &in->rx.mr))
		return false;
	comp_buffer_write(&op->buffer, op->offset, tail->hdr + 1, tail->len);
	in->rx.count =
		comp_buffer_iov(&op->buffer, op->offset + tail->len, tail->body_len, in->rx.iov);
	in->direct = op;
	op->holds++;
	comp_packet_fetch(&op->flow->peer, &in->rx);
	return true;
}

static void fetched_direct(struct comp_op *op, struct comp_chunk *chunk, int error)
{
	chunk->codec = comp_codec_by_id(COMP_CODEC_NONE);
	count(op->proto, chunk);
	op->proto->counters.totals.rx_direct_bytes += chunk->len;
	op->offset += chunk->len;
	if (op->state != COMP_OP_DONE)
		comp_chunks_end_if_complete(op);
	comp_op_release(op, error);
}

static struct comp_staging *staging_for(struct comp_op *op, const struct comp_tail *tail)
{
	struct comp_rx_stream *in = &op->flow->in;
	struct comp_segment run = comp_buffer_at(&op->buffer, op->offset);

	if (in->wire_codec != COMP_CODEC_PLUGIN)
		in->chunk.codec = comp_codec_by_id(in->wire_codec);
	return comp_decode_staging(
		&op->proto->coder, &op->buffer, op->offset, &in->chunk, op->limit - op->offset,
		!tail->len && comp_p2p_reaches(op->flow->peer.conn->transport, &run));
}

/* A chunk that is all body may be a device's, and its receive is then likely to be one's too. */
static void make_room_to_keep(struct comp_flow *flow, const struct comp_tail *tail)
{
	struct comp_rx_stream *in = &flow->in;

	if (!tail->len && comp_proto_of(flow)->caps & FI_HMEM)
		in->staging =
			comp_staging_get_spare_slot(flow->peer.peers->staging, in->chunk.plain_len);
	in->stored = malloc(sizeof(*in->stored) + (in->staging ? 0 : in->chunk.len));
}

static char *room_of(struct comp_rx_stream *in)
{
	return in->staging ? in->staging->bytes : in->stored->bytes;
}

/* op is NULL if nobody wants the chunk, or not yet. */
static void gather(struct comp_flow *flow, struct comp_op *op, const struct comp_tail *tail,
		   bool to_keep)
{
	struct comp_rx_stream *in = &flow->in;
	char *bytes;

	if (to_keep)
		make_room_to_keep(flow, tail);
	else if (op)
		in->staging = staging_for(op, tail);
	else
		in->staging = comp_staging_get(flow->peer.peers->staging, in->chunk.len);
	if (to_keep ? !in->stored : !in->staging) {
		comp_peer_fail(&flow->peer, FI_ENOMEM, "there is no memory for its data");
		return;
	}
	bytes = memcpy(room_of(in), tail->hdr + 1, tail->len);
	if (!tail->body_len) {
		deliver(flow, bytes);
		clear(flow);
		return;
	}
	in->rx.iov[0] = (struct iovec){ bytes + tail->len, tail->body_len };
	in->rx.count = 1;
	in->rx.mr = in->staging ? in->staging->mr : NULL;
	comp_packet_fetch(&flow->peer, &in->rx);
}

/* The connection has ended, but sends that have completed may wait behind the body. */
static void abandon(struct comp_flow *flow)
{
	struct comp_op *op = find_target(flow);

	if (is_for_filling(flow))
		comp_message_add(flow, NULL);
	else if (op)
		comp_op_end(op, FI_ECONNRESET);
}

void comp_chunks_fetched(struct comp_flow *flow, int error)
{
	struct comp_rx_stream *in = &flow->in;
	struct comp_op *op = in->direct;

	in->direct = NULL;
	if (op && in->rx.mr)
		fi_close(&in->rx.mr->fid);
	if (op)
		fetched_direct(op, &in->chunk, error);
	else if (!error)
		deliver(flow, room_of(in));
	else if (error == FI_ECONNRESET)
		abandon(flow);
	else
		comp_peer_fail(&flow->peer, error, "its data cannot be fetched");
	clear(flow);
}

bool comp_chunks_take(struct comp_flow *flow, uint64_t id, bool reply, const struct comp_tail *tail)
{
	const struct comp_chunk_hdr *hdr = tail->hdr;
	struct comp_rx_stream *in = &flow->in;
	struct comp_message *message;
	struct comp_op *op;

	in->id = id;
	in->reply = reply;
	in->wire_codec = hdr->plain_len ? hdr->codec : COMP_CODEC_NONE;
	in->chunk = (struct comp_chunk){ .plain_len = hdr->plain_len,
					 .len = tail->len + tail->body_len,
					 .checked = hdr->flags & COMP_CHUNK_CHECKED,
					 .sum = hdr->sum };
	message = is_for_filling(flow) ? flow->filling : NULL;
	op = message ? NULL : find_target(flow);
	if (op && (op->state != COMP_OP_RECEIVING || op->offer == COMP_OFFER_COPYING ||
		   hdr->plain_len > op->size - op->offset))
		return false;
	if (message && hdr->plain_len > message->prefix - message->arrived)
		return false;
	if (hdr->flags & COMP_CHUNK_FAILED && message)
		comp_message_add(flow, NULL);
	else if (hdr->flags & COMP_CHUNK_FAILED && op)
		comp_op_end(op, FI_EIO);
	else if (!tail->body_len && (!message || !hdr->plain_len))
		deliver(flow, hdr + 1);
	else if (!op || !fetch_direct(op, tail))
		gather(flow, op, tail, message);
	return true;
}

bool comp_on_data(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_data *data = packet;
	struct comp_tail tail;

	return comp_tail_parse(packet, len, sizeof(*data), body_len, &tail) &&
	       comp_chunks_take(flow, data->id, data->hdr.flags & COMP_FLAG_REPLY, &tail);
}
