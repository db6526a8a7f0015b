/* SPDX-License-Identifier: BSD-2-Clause */
/* One chunk of payload: from an application's buffer into a packet, and back. */
#include "engine/chunk.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "engine/checksum.h"
#include "engine/peer.h"
#include "log.h"

/* A shorter chunk is coded sooner than it is handed over. */
#define TASK_MIN (32UL * 1024)

/* A chunk that a device or a thread is decoding into an operation's buffer. */
struct comp_decode {
	TAILQ_ENTRY(comp_decode) entry;
	struct comp_op *op;
	struct comp_device *device; /* NULL for a thread */
	struct comp_job job;
	struct comp_task task;
	char coded[]; /* the task's input, since a slot cannot wait for it */
};

static bool is_for_workers(const struct comp_engine *engine, const struct comp_codec *codec,
			   size_t len)
{
	return engine->workers && codec->id != COMP_CODEC_NONE && len >= TASK_MIN;
}

/* Describes the payload at the end of the header, which is all that packet->len covers so far. */
static void seal(struct comp_packet *packet, enum comp_codec_id codec, size_t plain_len,
		 size_t copied_len)
{
	struct comp_chunk *chunk = (struct comp_chunk *)(packet->data + packet->len) - 1;
	struct fi_comp_stats *stats = &packet->peer->engine->stats;

	chunk->plain_len = plain_len;
	chunk->codec = codec;
	packet->coded = codec != COMP_CODEC_NONE;
	packet->len += copied_len;
	stats->tx_plain_bytes += plain_len;
	stats->tx_codec_bytes[codec] += plain_len;
}

/* A region can be closed and its memory freed while the link still has the packet. */
static bool may_lend_memory(const struct comp_op *op)
{
	return comp_op_is_mine(op) && !op->engine->settings.checksum &&
	       !comp_lower_needs_registration(op->engine->link.lower);
}

/* A chunk that did not shrink travels raw, so a packet never needs more than its plain length. */
static int fill_from_host(struct comp_op *op, const struct comp_plan *plan, char *plain,
			  struct comp_packet *packet)
{
	struct comp_engine *engine = op->engine;
	char *payload = packet->data + packet->len;
	bool gathered = !plain;
	size_t len = 0;

	if (gathered) {
		int ret;

		plain = plan->codec->id == COMP_CODEC_NONE ? payload : engine->scratch;
		ret = comp_buffer_read(&op->buffer, op->offset, plain, plan->len);
		if (ret)
			return ret;
	}
	if (plan->codec->id != COMP_CODEC_NONE)
		len = comp_plan_encode(op, plan, plain, payload);
	if (len && engine->settings.checksum) {
		((struct comp_chunk *)payload - 1)->checked = true;
		comp_checksum_put(plain, plan->len, payload + len);
		len += COMP_CHECKSUM_SIZE;
	}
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

static int fill_from_device(const struct comp_plan *plan, const struct comp_segment *source,
			    struct comp_packet *packet)
{
	int ret;

	packet->job = (struct comp_job){ .codec = plan->codec->id,
					 .plain = source->base,
					 .plain_len = plan->len,
					 .coded = packet->data + packet->len };
	packet->tried = plan->codec->id;
	ret = comp_device_encode(source->device, &packet->job);
	if (!ret)
		packet->device = source->device;
	return ret;
}

static void fill_by_worker(const struct comp_plan *plan, void *plain, struct comp_packet *packet)
{
	packet->task = (struct comp_task){ .codec = plan->codec,
					   .encode = true,
					   .plain = plain,
					   .plain_len = plan->len,
					   .coded = packet->data + packet->len };
	comp_workers_submit(packet->peer->engine->workers, &packet->task);
}

static int poll_worker(struct comp_packet *packet)
{
	struct comp_task *task = &packet->task;

	if (!comp_task_is_done(task))
		return -FI_EINPROGRESS;
	comp_plan_note_outcome(packet->peer, task->codec->id, task->plain_len, task->coded_len,
			       task->time);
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
	if (packet->tried != COMP_CODEC_NONE)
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
	bool whole = source.len >= plan->len, bulk = plan->len > COMP_EAGER_MAX;
	bool in_place = whole && (plan->codec->id == COMP_CODEC_NONE || !comp_op_is_live(op));
	bool on_host = in_place && !source.device;
	bool on_device = in_place && source.device && bulk && !engine->settings.checksum;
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
	if (on_host && !engine->settings.checksum && is_for_workers(engine, plan->codec, plan->len))
		fill_by_worker(plan, source.base, packet);
	/* Staging that others hold may never come free, so without its own the CPU steps in. */
	else if (!on_device || (ret == -FI_EAGAIN && TAILQ_EMPTY(&op->peer->outbox)))
		ret = fill_from_host(op, plan, on_host ? source.base : NULL, packet);
	if (ret) {
		comp_peer_drop(packet, 0);
		return ret;
	}
	op->offset += plan->len;
	*made = packet;
	return 0;
}

bool comp_chunk_parse(const void *packet, size_t len, size_t header_len,
		      struct comp_payload *payload)
{
	const char *bytes = (const char *)packet + header_len;
	const struct comp_chunk *chunk = (const struct comp_chunk *)bytes - 1;

	if (len < header_len)
		return false;
	*payload = (struct comp_payload){ .codec = comp_codec_by_id(chunk->codec),
					  .plain_len = chunk->plain_len,
					  .bytes = bytes,
					  .len = len - header_len,
					  .checked = chunk->checked };
	if (payload->checked) {
		if (payload->len < COMP_CHECKSUM_SIZE || chunk->codec == COMP_CODEC_NONE)
			return false;
		payload->len -= COMP_CHECKSUM_SIZE;
		memcpy(payload->checksum, bytes + payload->len, COMP_CHECKSUM_SIZE);
	}
	if (!payload->codec || payload->plain_len > COMP_CHUNK_MAX)
		return false;
	if (payload->codec->id == COMP_CODEC_NONE)
		return payload->len == payload->plain_len;
	return payload->len && payload->len <= payload->plain_len;
}

static int decode_on_device(struct comp_op *op, const struct comp_payload *payload,
			    const struct comp_segment *target)
{
	struct comp_decode *decode = malloc(sizeof(*decode));
	int ret;

	if (!decode)
		return -FI_EAGAIN;
	decode->op = op;
	decode->device = target->device;
	decode->job = (struct comp_job){ .codec = payload->codec->id,
					 .plain = target->base,
					 .plain_len = payload->plain_len,
					 .coded = (void *)payload->bytes,
					 .coded_len = payload->len };
	ret = comp_device_decode(target->device, &decode->job);
	if (ret) {
		free(decode);
		return ret;
	}
	op->holds++;
	TAILQ_INSERT_TAIL(&op->engine->decodes, decode, entry);
	return 0;
}

/* Returns false if the caller had better decode it. */
static bool decode_by_worker(struct comp_op *op, const struct comp_payload *payload, void *plain)
{
	struct comp_engine *engine = op->engine;
	struct comp_decode *decode;

	if (payload->checked || !is_for_workers(engine, payload->codec, payload->plain_len) ||
	    comp_workers_are_busy(engine->workers, false))
		return false;
	decode = malloc(sizeof(*decode) + payload->len);
	if (!decode)
		return false;
	*decode = (struct comp_decode){ .op = op,
					.task = { .codec = payload->codec,
						  .plain = plain,
						  .plain_len = payload->plain_len,
						  .coded = decode->coded,
						  .coded_len = payload->len } };
	memcpy(decode->coded, payload->bytes, payload->len);
	comp_workers_submit(engine->workers, &decode->task);
	op->holds++;
	TAILQ_INSERT_TAIL(&engine->decodes, decode, entry);
	return true;
}

/* Other failures to decode are reported alike, as the application cannot tell them apart. */
static int decode_error(int ret)
{
	COMP_WARN("cannot decode a chunk: %s", fi_strerror(-ret));
	return ret == -FI_ENOMEM || ret == -FI_ECRC ? -ret : FI_EIO;
}

static int decode_on_host(struct comp_engine *engine, const struct comp_payload *payload,
			  void *plain)
{
	int ret = payload->codec->decode(engine->codec_state, payload->bytes, payload->len, plain,
					 payload->plain_len);

	if (ret || !payload->checked)
		return ret;
	return comp_checksum_holds(plain, payload->plain_len, payload->checksum) ? 0 : -FI_ECRC;
}

static int place(struct comp_op *op, const struct comp_payload *payload, size_t len)
{
	struct comp_engine *engine = op->engine;
	struct comp_segment target = comp_buffer_at(&op->buffer, op->offset);
	bool fits = len == payload->plain_len && target.len >= len;
	int ret;

	if (fits && target.device && len > COMP_EAGER_MAX && !payload->checked) {
		ret = decode_on_device(op, payload, &target);
		/* A slot cannot wait for staging, so the CPU steps in. */
		if (ret != -FI_EAGAIN)
			return ret;
	}
	if (payload->codec->id == COMP_CODEC_NONE)
		return comp_buffer_write(&op->buffer, op->offset, payload->bytes, len);
	if (fits && !target.device)
		return decode_by_worker(op, payload, target.base)
			       ? 0
			       : decode_on_host(engine, payload, target.base);
	ret = decode_on_host(engine, payload, engine->scratch);
	return ret ? ret : comp_buffer_write(&op->buffer, op->offset, engine->scratch, len);
}

void comp_chunk_place(struct comp_op *op, const struct comp_payload *payload)
{
	struct fi_comp_stats *stats = &op->engine->stats;
	size_t len = MIN(payload->plain_len, op->limit - op->offset);
	int ret = len && !op->error ? place(op, payload, len) : 0;

	if (ret)
		op->error = decode_error(ret);
	op->offset += len;
	stats->rx_plain_bytes += payload->plain_len;
	stats->rx_codec_bytes[payload->codec->id] += payload->plain_len;
}

static int poll_decode(struct comp_decode *decode)
{
	if (decode->device)
		return comp_device_poll(decode->device, &decode->job);
	return comp_task_is_done(&decode->task) ? decode->task.error : -FI_EINPROGRESS;
}

void comp_chunk_poll_decodes(struct comp_engine *engine)
{
	struct comp_decode *next = TAILQ_FIRST(&engine->decodes);

	TAILQ_INIT(&engine->decodes);
	while (next) {
		struct comp_decode *decode = next;
		int ret = poll_decode(decode);

		next = TAILQ_NEXT(decode, entry);
		if (ret == -FI_EINPROGRESS) {
			TAILQ_INSERT_TAIL(&engine->decodes, decode, entry);
			continue;
		}
		comp_op_release(decode->op, ret ? decode_error(ret) : 0);
		free(decode);
	}
}

void comp_chunk_finish_decodes(struct comp_engine *engine)
{
	while (!TAILQ_EMPTY(&engine->decodes))
		comp_chunk_poll_decodes(engine);
}
