/* SPDX-License-Identifier: BSD-2-Clause */
/* Speaks to node 0 as node 1, byte by byte. */
#include "script.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define PACKET_MAX 8192
#define KEPT_MAX 64
#define SEQ_AT 4
#define STREAM_AT 8
#define TYPE_MASK 0x7f
#define TYPE_MARK 12
#define ANY_BYTE (-1)
#define ID_BYTE (-2)

static struct {
	uint8_t bytes[PACKET_MAX];
	size_t len;
} heard[KEPT_MAX];
static struct fi_cq_err_entry completions[KEPT_MAX];
static size_t heard_count, heard_taken, completion_count, completions_taken;
static uint32_t said, next_seq;
static uint8_t id[8];

static void hear(const void *packet, size_t len)
{
	const uint8_t *bytes = packet;

	check(len >= SCRIPT_HEADER && len <= PACKET_MAX && heard_count < KEPT_MAX);
	if (!(bytes[1] & TYPE_MASK))
		next_seq = 0;
	check(!memcmp(bytes + SEQ_AT, &next_seq, sizeof(next_seq)));
	next_seq++;
	if ((bytes[1] & TYPE_MASK) == TYPE_MARK)
		return;
	memcpy(heard[heard_count].bytes, packet, len);
	heard[heard_count++].len = len;
}

static void keep_completion(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	check(completion_count < KEPT_MAX);
	completions[completion_count++] = *entry;
}

static void drop_packet(const void *packet, size_t len)
{
}

static void drop_completion(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
}

void script_begin_deaf(struct settings settings)
{
	settings.alone = true;
	world_open(settings);
	lower->sink = drop_packet;
	world_listener = drop_completion;
	said = 0;
}

void script_begin(const char *checksum)
{
	script_begin_deaf((struct settings){
		.codec = "none", .chunk_size = "4k", .max_memory = "32M", .checksum = checksum });
	lower->sink = hear;
	world_listener = keep_completion;
	heard_count = heard_taken = completion_count = completions_taken = 0;
}

static size_t parse(const char *text, int *items)
{
	size_t len = 0;

	while (*(text += strspn(text, " "))) {
		char *end = (char *)text + 2;
		int item = *text == '.'	  ? ANY_BYTE
			   : *text == 'i' ? ID_BYTE
					  : (int)strtol(text, &end, 16);
		size_t repeats = item == ID_BYTE ? sizeof(id) : 1;

		if (*end == '*')
			repeats = strtoul(end + 1, &end, 10);
		check(end > text && len + repeats + SCRIPT_HEADER < PACKET_MAX);
		while (repeats--)
			items[len++] = item;
		while (len >= SEQ_AT && len < SCRIPT_HEADER)
			items[len++] = ANY_BYTE;
		text = end;
	}
	return len;
}

static void number(uint8_t *packet)
{
	const uint64_t stream = 0x1122334455667788;

	memcpy(packet + SEQ_AT, &said, sizeof(said));
	memcpy(packet + STREAM_AT, &stream, sizeof(stream));
	said++;
}

static size_t compose(const char *text, uint8_t *packet)
{
	int items[PACKET_MAX];
	size_t len = parse(text, items);

	for (size_t i = 0, id_at = 0; i < len; i++)
		packet[i] = items[i] == ID_BYTE ? id[id_at++] : items[i] == ANY_BYTE ? 0 : items[i];
	return len;
}

void say_bytes(uint8_t *packet, size_t len)
{
	if (len >= SCRIPT_HEADER)
		number(packet);
	lower_put(PORT_OF(0), packet, len);
}

void say(const char *text)
{
	uint8_t packet[PACKET_MAX];

	say_bytes(packet, compose(text, packet));
	world_settle();
}

void say_checked(const char *text, size_t damage_at)
{
	uint8_t packet[PACKET_MAX];
	size_t len = compose(text, packet);
	uint64_t sum;

	check(len >= SCRIPT_HEADER);
	packet[1] |= ~TYPE_MASK;
	number(packet);
	sum = XXH3_64bits(packet, len);
	memcpy(packet + len, &sum, sizeof(sum));
	packet[damage_at] ^= !!damage_at;
	lower_put(PORT_OF(0), packet, len + sizeof(sum));
	world_settle();
}

void expect(const char *text)
{
	int items[PACKET_MAX];
	size_t len = parse(text, items), id_at = 0;
	const uint8_t *bytes = heard[heard_taken].bytes;
	bool same;

	world_settle();
	check(heard_taken < heard_count);
	same = len == heard[heard_taken].len;
	for (size_t i = 0; same && i < len; i++) {
		if (items[i] == ID_BYTE)
			id[id_at++] = bytes[i];
		same = items[i] < 0 || items[i] == bytes[i];
	}
	if (!same) {
		fprintf(stderr, "expected %s\nbut got ", text);
		for (size_t i = 0; i < heard[heard_taken].len && i < 160; i++)
			fprintf(stderr, " %02x", bytes[i]);
		fputc('\n', stderr);
	}
	check(same);
	heard_taken++;
}

void expect_silence(void)
{
	world_settle();
	check(heard_taken == heard_count);
}

struct fi_cq_err_entry next_completion(void)
{
	world_settle();
	check(completions_taken < completion_count);
	return completions[completions_taken++];
}

void expect_no_completion(void)
{
	world_settle();
	check(completions_taken == completion_count);
}
