/* SPDX-License-Identifier: BSD-2-Clause */
/* Fills a packet with one chunk of an application's buffer. */
#include "engine/chunk.h"

#include <string.h>

#include "codec/catalog.h"
#include "engine/checksum.h"
#include "engine/frame.h"
#include "engine/local.h"
#include "engine/tally.h"

/* Describes the payload at the end of the header, which is all that packet->len covers so far. */
static void seal(struct comp_packet *packet, enum comp_codec_id codec, size_t plain_len,
		 size_t copied_len)
{
	struct comp_chunk *chunk = (struct comp_chunk *)(packet->data + packet->len) - 1;
	struct fi_comp_stats *stats = &packet->peer->engine->stats;

	chunk->plain_len = plain_len;
	chunk->codec = comp_codec_wire_id(codec);
	packet->coded = codec != COMP_CODEC_NONE;
	packet->len += copied_len;
	comp_tally_chunk(packet->peer->engine, true, codec, plain_len, copied_len);
	packet->peer->plain_sent += plain_len;
	stats->tx_plain_bytes += plain_len;
	stats->tx_codec_bytes[comp_codec_number(codec)] += plain_len;
}

/* A region can be closed and its memory freed while the link still has the packet. */
static bool may_lend_memory(const struct comp_op *op)
{
	return comp_op_is_mine(op) && !op->engine->settings.checksum &&
	       (!comp_lower_needs_registration(op->engine->link.lower) ||
		comp_local_is_up(op->peer));
}

/* The sum is of what the receiver should end up with, which for a lossy chunk is not the source. */
static int add_checksum(struct comp_engine *engine, const struct comp_plan *plan, const char *plain,
			char *payload, size_t *len)
{
	if (plan->codec->id == COMP_CODEC_LOSSY) {
		if (plan->codec->decode(engine->codec_state, payload, *len, engine->scratch,
					plan->len))
			return -FI_EIO;
		plain = engine->scratch;
	}
	((struct comp_chunk *)payload - 1)->checked = true;
	comp_checksum_put(plain, plan->len, payload + *len);
	*len += COMP_CHECKSUM_SIZE;
	return 0;
}

/* A chunk that did not shrink travels raw, so a packet never needs more than its plain length. */
static int fill_from_host(struct comp_op *op, const struct comp_plan *plan, char *plain,
			  struct comp_packet *packet)
{
	struct comp_engine *engine = op->engine;
	char *payload = packet->data + packet->len;
	bool gathered = !plain;
	size_t len = 0;
	int ret;

	if (gathered) {
		plain = plan->codec->id == COMP_CODEC_NONE ? payload : engine->scratch;
		ret = comp_buffer_read(&op->buffer, op->offset, plain, plan->len);
		if (ret)
			return ret;
	}
	if (plan->codec->id != COMP_CODEC_NONE)
		len = comp_plan_encode(op, plan, plain, payload);
	ret = len && engine->settings.checksum ? add_checksum(engine, plan, plain, payload, &len)
					       : 0;
	if (ret)
		return ret;
	if (len) {
		seal(packet, plan->codec->id, plan->len, len);
	} else if (!gathered && packet->bulk && may_lend_memory(op)) {
		packet->tail = (struct iovec){ plain, plan->len };
		seal(packet, COMP_CODEC_NONE, plan->len, 0);
	} else {
		if (plain != payload)
			memcpy(payload, plain, plan->len);
		seal(packet, COMP_CODEC_NONE, plan->len, plan->len);
	}
	return 0;
}

static int fill_from_frame(struct comp_op *op, const struct comp_plan *plan,
			   struct comp_packet *packet)
{
	enum comp_codec_id codec;
	size_t len;
	int ret = comp_frame_fill(op, plan, packet->data + packet->len, &codec, &len);

	if (!ret)
		seal(packet, codec, plan->len, len);
	return ret;
}

static int fill_from_device(const struct comp_plan *plan, const struct comp_segment *source,
			    struct comp_packet *packet)
{
	int ret;

	packet->job =
		(struct comp_job){ .codec = plan->codec->id,
				   .plain = source->base,
				   .plain_len = plan->len,
				   .coded = packet->data + packet->len,
				   .shape = plan->shape,
				   .zstd_level = (int)packet->peer->engine->settings.zstd_level };
	packet->tried = plan->codec->id;
	ret = comp_device_encode(source->device, &packet->job);
	if (!ret)
		packet->device = source->device;
	return ret;
}

static void fill_by_worker(const struct comp_plan *plan, void *plain, struct comp_packet *packet)
{
	struct comp_engine *engine = packet->peer->engine;

	packet->task = (struct comp_task){ .codec = plan->codec,
					   .encode = true,
					   .plain = plain,
					   .plain_len = plan->len,
					   .coded = packet->data + packet->len,
					   .shape = plan->shape,
					   .zstd_level = (int)engine->settings.zstd_level };
	comp_workers_submit(engine->workers, &packet->task);
}

static int poll_worker(struct comp_packet *packet)
{
	struct comp_task *task = &packet->task;

	if (!comp_task_is_done(task))
		return -FI_EINPROGRESS;
	comp_plan_note_outcome(packet->peer, task->codec->id, task->plain_len, task->coded_len,
			       task->time);
	comp_tally_time(packet->peer->engine, true, task->codec->id, task->time);
	if (task->coded_len) {
		seal(packet, task->codec->id, task->plain_len, task->coded_len);
	} else {
		memcpy(task->coded, task->plain, task->plain_len);
		seal(packet, COMP_CODEC_NONE, task->plain_len, task->plain_len);
	}
	task->codec = NULL;
	return 0;
}

static int poll_device(struct comp_packet *packet)
{
	struct comp_job *job = &packet->job;
	int ret = comp_device_poll(packet->device, job);

	if (ret == -FI_EINPROGRESS)
		return ret;
	packet->device = NULL;
	if (ret)
		return ret;
	seal(packet, job->codec, job->plain_len, job->coded_len);
	if (packet->tried == COMP_CODEC_NONE)
		return 0;
	comp_tally_device(packet->peer->engine, true, job->by_kernel, job->plain_len);
	comp_plan_note_job(packet->op, packet->tried, job);
	return 0;
}

int comp_chunk_poll_encode(struct comp_packet *packet)
{
	return packet->device ? poll_device(packet) : poll_worker(packet);
}

int comp_chunk_make(struct comp_op *op, const struct comp_plan *plan, enum comp_packet_type type,
		    size_t header_len, struct comp_packet **made)
{
	struct comp_engine *engine = op->engine;
	struct comp_segment source = comp_buffer_at(&op->buffer, op->offset);
	bool framed = op->flags & FI_COMP_FRAME && plan->len;
	bool whole = !framed && source.len >= plan->len, bulk = plan->len > COMP_EAGER_MAX;
	/* The source may change, and a checksum must be of the very bytes that the codec saw. */
	bool in_place = whole && !engine->settings.checksum;
	bool on_host = in_place && !source.device;
	bool on_device = in_place && source.device && bulk;
	bool lent = bulk && on_host && plan->codec->id == COMP_CODEC_NONE && may_lend_memory(op);
	struct comp_packet *packet =
		comp_peer_packet(op->peer, comp_pool_for(engine, header_len, lent ? 0 : plan->len),
				 type, header_len);
	int ret;

	if (!packet)
		return -FI_ENOMEM;
	/* An empty chunk only announces; any other piece of a large transfer takes up window. */
	packet->bulk = plan->len && op->size > COMP_EAGER_MAX;
	op->peer->bulk_packets += packet->bulk;
	ret = on_device ? fill_from_device(plan, &source, packet) : 0;
	if (framed)
		ret = fill_from_frame(op, plan, packet);
	else if (on_host && comp_chunk_suits_workers(engine, plan->codec, plan->len))
		fill_by_worker(plan, source.base, packet);
	/* Staging that others hold may never come free, so without its own the CPU steps in. */
	else if (!on_device || (ret == -FI_EAGAIN && TAILQ_EMPTY(&op->peer->outbox)))
		ret = fill_from_host(op, plan, on_host ? source.base : NULL, packet);
	if (ret) {
		comp_peer_drop(packet, 0);
		return ret;
	}
	if (engine->tally)
		comp_tally_plan(op, plan->codec->id, plan->len);
	if (source.device && !packet->device && plan->codec->id != COMP_CODEC_NONE)
		comp_tally_device(engine, true, false, plan->len);
	op->offset += plan->len;
	*made = packet;
	return 0;
}
