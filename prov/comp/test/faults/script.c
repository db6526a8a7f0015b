/* SPDX-License-Identifier: BSD-2-Clause */
/* Speaks to node 0 as node 1, byte by byte. */
#include "script.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT_MAX 64
#define FEEDBACK_AT 8
#define HEADER_LEN 16
#define ANY_BYTE (-1)
#define ID_BYTE (-2)

static struct {
	uint8_t bytes[SCRIPT_MAX];
	size_t len;
} heard[KEPT_MAX];
static struct fi_cq_err_entry completions[KEPT_MAX];
static size_t heard_count, heard_taken, completion_count, completions_taken;
static int items[SCRIPT_MAX];
static uint8_t id[8];

static void hear(struct link *link, const uint8_t *bytes, size_t len)
{
	check(len <= SCRIPT_MAX && heard_count < KEPT_MAX);
	memcpy(heard[heard_count].bytes, bytes, len);
	heard[heard_count++].len = len;
}

static void keep_completion(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	check(completion_count < KEPT_MAX);
	completions[completion_count++] = *entry;
}

void script_begin(struct settings settings)
{
	settings.alone = true;
	world_open(settings);
	puppet_open((struct puppet){ .port = PORT_OF(1), .greeted = hear, .heard = hear });
	world_listener = keep_completion;
	heard_count = heard_taken = completion_count = completions_taken = 0;
}

static size_t parse(const char *text, bool is_packet)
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
		check(end > text && len + repeats + HEADER_LEN < SCRIPT_MAX);
		while (repeats--) {
			items[len++] = item;
			while (is_packet && len >= FEEDBACK_AT && len < HEADER_LEN)
				items[len++] = ANY_BYTE;
		}
		text = end;
	}
	return len;
}

static size_t fill(uint8_t *bytes, size_t len)
{
	for (size_t i = 0, id_at = 0; i < len; i++) {
		if (items[i] == ID_BYTE)
			bytes[i] = id[id_at++ % sizeof(id)];
		else
			bytes[i] = items[i] == ANY_BYTE ? 0 : items[i];
	}
	return len;
}

size_t script_compose(const char *text, uint8_t *bytes)
{
	return fill(bytes, parse(text, false));
}

void script_connect(const char *text)
{
	uint8_t data[SCRIPT_MAX];

	puppet_connect(data, script_compose(text, data));
}

void script_answer(const char *text, bool rejects)
{
	static uint8_t data[SCRIPT_MAX];

	puppet.answer = data;
	puppet.answer_len = script_compose(text, data);
	puppet.rejects = rejects;
}

void say_message(const char *text)
{
	uint8_t message[SCRIPT_MAX];

	puppet_send(&links[link_count - 1], message, script_compose(text, message));
	world_settle();
}

void say_ahead(const char *text)
{
	uint8_t packet[SCRIPT_MAX];

	puppet_send_packet(&links[link_count - 1], packet, fill(packet, parse(text, true)));
}

void say(const char *text)
{
	say_ahead(text);
	world_settle();
}

static const uint8_t *compare(const char *text, bool is_packet)
{
	size_t len = parse(text, is_packet), skip = is_packet ? PACKET_PREFIX : 0;
	const uint8_t *bytes = heard[heard_taken].bytes;
	bool same;

	world_settle();
	if (heard_taken == heard_count)
		fprintf(stderr, "expected %s\n", text);
	check(heard_taken < heard_count);
	same = skip + len == heard[heard_taken].len;
	for (size_t i = 0, id_at = 0; same && i < len; i++) {
		if (items[i] == ID_BYTE)
			id[id_at++] = bytes[skip + i];
		same = items[i] < 0 || items[i] == bytes[skip + i];
	}
	if (!same) {
		fprintf(stderr, "expected %s\nbut got %zu bytes:", text, heard[heard_taken].len);
		for (size_t i = skip; i < heard[heard_taken].len && i < 160; i++)
			fprintf(stderr, " %02x", bytes[i]);
		fputc('\n', stderr);
	}
	check(same);
	heard_taken++;
	return bytes;
}

const uint8_t *expect_message(const char *text)
{
	return compare(text, false);
}

void expect(const char *text)
{
	compare(text, true);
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
