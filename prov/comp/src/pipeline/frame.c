/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing and reading frames: payloads compressed ahead of time. See docs/frame-format.md. */
#include "pipeline/frame.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/checksum.h"
#include "base/log.h"
#include "codec/catalog.h"
#include "pipeline/described.h"

#define MAGIC \
	"\xc7" \
	"compfr\n"
#define FRAME_VERSION 1

struct header {
	char magic[8];
	uint32_t version;
	uint32_t zero;
	uint64_t frame_len;
	uint64_t plain_len;
};

_Static_assert(sizeof(struct header) == 32, "the format is fixed");

/* The coded bytes follow. */
struct record {
	uint32_t plain_len;
	uint32_t coded_len;
	uint8_t codec;
	uint8_t zero[3];
};

struct writer {
	const struct comp_buffer *source;
	const struct comp_codec *codec;
	struct comp_codec_state *state;
	char *copy; /* of a chunk of device memory */
	char *frame;
	size_t room; /* for all but the checksum */
	size_t read, written;
};

/* At worst all is raw, and cut in short gaps and the least pieces that a description makes. */
static size_t longest_frame(size_t plain_len)
{
	size_t records =
		2 * (plain_len / COMP_DESCRIBED_MIN) + plain_len / (COMP_CHUNK_MAX / 2) + 2;

	return sizeof(struct header) + plain_len + records * sizeof(struct record) +
	       COMP_CHECKSUM_SIZE;
}

static const struct comp_codec *codec_for(const struct writer *writer, struct comp_piece *piece)
{
	if (writer->codec) {
		piece->shape.bound = 0;
		return writer->codec;
	}
	return piece->codec ? piece->codec : comp_codec_for_shape(&piece->shape);
}

static int write_chunk(struct writer *writer)
{
	const struct comp_buffer *source = writer->source;
	struct comp_segment memory = comp_buffer_at(source, writer->read);
	struct comp_piece piece = comp_piece_at(source, writer->read, source->len);
	const struct comp_codec *codec = codec_for(writer, &piece);
	size_t len = comp_piece_chunk_len(&piece, COMP_CHUNK_MAX);
	struct record record = { .plain_len = len, .codec = comp_codec_wire_id(codec->id) };
	char *coded = writer->frame + writer->written + sizeof(record);
	int ret = memory.device ? comp_buffer_read(source, writer->read, writer->copy, len) : 0;
	const char *plain = memory.device ? writer->copy : memory.base;

	if (ret)
		return ret;
	/* Descriptions that change meanwhile could cut finer than longest_frame() allows for. */
	if (sizeof(record) + len > writer->room - writer->written)
		return -FI_EAGAIN;
	record.coded_len =
		comp_codec_encode(codec, writer->state, &piece.shape, plain, len, coded, len - 1);
	if (!record.coded_len) {
		record.codec = COMP_CODEC_NONE;
		record.coded_len = len;
		memcpy(coded, plain, len);
	}
	memcpy(coded - sizeof(record), &record, sizeof(record));
	writer->read += len;
	writer->written += sizeof(record) + record.coded_len;
	return 0;
}

static size_t finish(const struct writer *writer)
{
	const struct header header = { .magic = MAGIC,
				       .version = FRAME_VERSION,
				       .frame_len = writer->written + COMP_CHECKSUM_SIZE,
				       .plain_len = writer->read };

	memcpy(writer->frame, &header, sizeof(header));
	comp_checksum_put(writer->frame, writer->written, writer->frame + writer->written);
	return header.frame_len;
}

int comp_frame_encode(const struct comp_buffer *source, const struct comp_codec *codec,
		      int zstd_level, void *frame, size_t *frame_len)
{
	struct writer writer = { .source = source,
				 .codec = codec,
				 .frame = frame,
				 .room = *frame_len - COMP_CHECKSUM_SIZE,
				 .written = sizeof(struct header) };
	int ret;

	if (source->len > SSIZE_MAX)
		return -FI_EMSGSIZE;
	if (!frame || *frame_len < longest_frame(source->len)) {
		*frame_len = longest_frame(source->len);
		return -FI_ETOOSMALL;
	}
	writer.state = comp_codec_state_new(zstd_level);
	writer.copy = malloc(COMP_CHUNK_MAX);
	ret = writer.state && writer.copy ? 0 : -FI_ENOMEM;
	while (!ret && writer.read < source->len)
		ret = write_chunk(&writer);
	if (!ret)
		*frame_len = finish(&writer);
	free(writer.copy);
	comp_codec_state_free(writer.state);
	return ret;
}

static int refuse(int error, const char *why)
{
	COMP_WARN("refusing a frame: %s", why);
	return -error;
}

static int read_chunk(const void *frame, size_t len, size_t at, struct comp_chunk *chunk,
		      size_t *next)
{
	size_t left = len - COMP_CHECKSUM_SIZE - at;
	const char *coded = (const char *)frame + at + sizeof(struct record);
	const struct comp_codec *codec;
	struct record record;

	if (left < sizeof(record))
		return refuse(FI_EINVAL, "it ends within a chunk");
	memcpy(&record, coded - sizeof(record), sizeof(record));
	if (record.zero[0] | record.zero[1] | record.zero[2])
		return refuse(FI_EOPNOTSUPP, "a chunk sets a field that is newer than this comp");
	if (!record.coded_len || record.coded_len > left - sizeof(record) ||
	    record.coded_len > record.plain_len || record.plain_len > COMP_CHUNK_MAX ||
	    (record.codec == COMP_CODEC_NONE && record.coded_len != record.plain_len))
		return refuse(FI_EINVAL, "a chunk has impossible lengths");
	codec = comp_codec_of_chunk(record.codec, coded, record.coded_len);
	if (!codec || codec->id == COMP_CODEC_PLUGIN)
		return refuse(FI_EOPNOTSUPP, "it needs a codec that this process lacks");
	*chunk = (struct comp_chunk){ .codec = codec,
				      .plain_len = record.plain_len,
				      .bytes = coded,
				      .len = record.coded_len };
	*next = at + sizeof(record) + record.coded_len;
	return 0;
}

/* The checksum comes before the version, so that damage is not taken for a later release. */
static int check_header(const char *frame, size_t len, struct header *header)
{
	size_t summed = len - COMP_CHECKSUM_SIZE;

	if (!frame || len < sizeof(header->magic) ||
	    memcmp(frame, MAGIC, sizeof(header->magic)) != 0)
		return refuse(FI_EINVAL, "it does not begin as one");
	if (len < sizeof(*header) + COMP_CHECKSUM_SIZE)
		return refuse(FI_ECRC, "it is cut short");
	memcpy(header, frame, sizeof(*header));
	if (header->frame_len != len)
		return refuse(FI_ECRC, "its length is not the one in its header");
	if (!comp_checksum_holds(frame, summed, frame + summed))
		return refuse(FI_ECRC, "it is damaged");
	if (header->version != FRAME_VERSION || header->zero)
		return refuse(FI_EOPNOTSUPP, "its version is newer than this comp");
	return 0;
}

int comp_frame_check(const void *frame, size_t len, size_t *plain_len)
{
	struct comp_chunk chunk;
	struct header header;
	size_t total = 0;
	int ret = check_header(frame, len, &header);

	if (ret)
		return ret;
	for (size_t at = sizeof(header); at < len - COMP_CHECKSUM_SIZE; total += chunk.plain_len) {
		ret = read_chunk(frame, len, at, &chunk, &at);
		if (ret)
			return ret;
	}
	if (total != header.plain_len)
		return refuse(FI_EINVAL, "its chunks do not add up to its plain length");
	*plain_len = total;
	return 0;
}

int comp_frame_next(const struct comp_segment *frame, size_t *cursor, struct comp_chunk *chunk)
{
	return read_chunk(frame->base, frame->len, MAX(*cursor, sizeof(struct header)), chunk,
			  cursor);
}
