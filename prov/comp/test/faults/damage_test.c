/* SPDX-License-Identifier: BSD-2-Clause */
/* Checksums, and packets that are damaged, malformed or past their credit. */
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "golden.h"
#include "trials.h"

#define SEAL_LEN 16

/* Seals the first len bytes, and then changes the byte at an offset unless that is negative. */
static void say_sealed(uint8_t *packet, uint32_t len, size_t rest, int damage_at)
{
	memcpy(packet, &(uint32_t){ 0xff }, 4);
	memcpy(packet + 4, &len, 4);
	memcpy(packet + 8, &(uint64_t){ XXH3_64bits(packet + SEAL_LEN, len) }, 8);
	if (damage_at >= 0)
		packet[damage_at] ^= 0xff;
	puppet_send_packet(links, packet, SEAL_LEN + len + rest);
}

static void checksums_out(void)
{
	const uint8_t *packet;

	open_with("1", "32M");
	script_connect(HELLO);
	expect_message("..*4  " COMPS_HELLO("01 00", FIRST));
	send_buf(1);
	packet =
		expect_message("00*8  ff 00 00 00  29 00 00 00  ..*8  02 00 01 00 00*20  " TAG_BYTES
			       "00*8  61") +
		8;
	check(!memcmp(packet + 8, &(uint64_t){ XXH3_64bits(packet + SEAL_LEN, 41) }, 8));
	send_buf(5000);
	packet = expect_message("00*8  ff 00 00 00  58 00 00 00  ..*8  03 00 01 00 00*4 ..*8  " RTS(
			 "id", "88 13 00*6",
			 "88 13 00*6") "88 13 00 00  00 01 00 00  ..*8  61*5000") +
		 8;
	check(!memcmp(packet + 8, &(uint64_t){ XXH3_64bits(packet + SEAL_LEN, 88) }, 8));
	check(!memcmp(packet + SEAL_LEN + 80, &(uint64_t){ XXH3_64bits(buf, 5000) }, 8));
}

static void chunk_with_a_wrong_sum(void)
{
	uint8_t packet[SEAL_LEN + SCRIPT_MAX], *head = packet + SEAL_LEN;
	size_t len = script_compose(
		"03 00 01 08 00*12  " RTS("05 00*7", "20 00*7",
					  "20 00*7") "20 00 00 00  02 01 00*10  " LZ4_BLOCK,
		head);

	begin_with(HELLO_OF("01 00", PLENTY, "77*8  " FIRST));
	memset(buf, 'a', 32);
	for (int wrong = 1; wrong >= 0; wrong--) {
		memcpy(head + 80,
		       &(uint64_t){ XXH3_64bits("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", 32) + wrong },
		       8);
		receive_buf(100);
		say_sealed(packet, 88, len - 88, -1);
		expect_done(wrong ? FI_ECRC : 0);
	}
}

static void every_sealed_byte_is_checked(void)
{
	uint8_t packet[SEAL_LEN + SCRIPT_MAX];

	for (int at = -1; at < SEAL_LEN + 41; at++) {
		size_t len = script_compose("02 00 01 00 00*20  " TAG_BYTES "00*8  62",
					    packet + SEAL_LEN);

		begin_with(HELLO_OF("01 00", PLENTY, "77*8  " FIRST));
		receive_buf(100);
		say_sealed(packet, len, 0, at);
		if (at < 0)
			expect_done(0);
		else
			expect_alarm(FI_ECRC);
		expect_no_completion();
		check(links[0].ended == (at >= 0));
		world_close();
	}
}

static void check_malformed(void (*speak)(const char *text), const char *text, const char *next)
{
	struct fid_mr *mr;

	begin();
	mr = register_buf(8);
	check(!fi_recv(nodes[0].ep, buf, 100, NULL, PEER, buf));
	speak(text);
	if (next) {
		expect_no_completion();
		speak(next);
	}
	if (!links[0].ended)
		fprintf(stderr, "taken: %s\n", text);
	check(links[0].ended && !buf[0]);
	expect_alarm(FI_EIO);
	expect_no_completion();
	check(!fi_close(&mr->fid));
	world_close();
}

#define BAD_RTS(size, prefix) "03 00 01 00 00*4  " RTS("00*8", size, prefix)

static void malformed_packets(void)
{
	static const char *const packets[][2] = {
		{ "7f 00*7" },
		{ "00 01 00*6" },
		{ "01 00 00" },
		{ "02 00 00 00 00*4  00*23" },
		{ EAGER "61*4097" },
		/* More aboard than the prefix, more prefix than message, and a false length. */
		{ BAD_RTS("09 00*7", "01 00*7") RAW("02") "61 61" },
		{ BAD_RTS("01 00*7", "02 00*7") RAW("01") "61" },
		{ BAD_RTS("09 00*7", "09 00*7") RAW("09") "61" },
		/* An unknown codec, a chunk that has grown, and one that decodes to 1 MiB. */
		{ BAD_RTS("09 00*7", "09 00*7") "09 00 00 00  7f 00*11  61" },
		{ BAD_RTS("01 00*7", "01 00*7") "01 00 00 00  02 00*11  10 61" },
		{ BAD_RTS("00 00 10 00*5", "00 00 10 00*5") "00 00 10 00  02 00*11  61" },
		{ BAD_RTS("ff*8", "00*8") RAW("00") },
		/* A prefix must be finished before the next message, and not be passed. */
		{ BAD_RTS("09 00*7", "02 00*7") RAW("01") "61", EAGER },
		{ BAD_RTS("09 00*7", "02 00*7") RAW("01") "61",
		  "05 00*7  00*8  " RAW("02") "61 61" },
		{ "06 00*7  00*8  ff*8" },
		{ "07 00*7  00*16  05 00*7  00*120  " RAW("00") },
		{ "07 00*7  " ACCESS("00*8", "00", "00") RANGE("00", "01") RAW("02") "61 61" },
		{ "08 00*7  " ACCESS("00*8", "00", "00") },
		{ "09 00*7  " ACCESS("00*8", "ff", "02") RANGE("00", "01") "61" },
		{ "09 00*7  " ACCESS("00*8", "01", "02") RANGE("00", "08") "61" },
		/* An EXPORT from another node, an EXPORTED prefix, and a COPIED with no OFFER. */
		{ "0a 00*7  00*96" },
		{ "03 00 01 80 00*4  " RTS("00*8", "09 00*7", "01 00*7") RAW("01") "61" },
		{ "07 00*7  " ACCESS("00*8", "00", "00") RANGE("00", "01") RAW("00"),
		  "0c 00*7  00*16" },
		/* An OFFER of more than its write has left. */
		{ "07 00*7  " ACCESS("00*8", "00", "00") RANGE("00", "01") RAW("00"),
		  "0b 00*7  00*24  02 00*7" },
		{ "0d 00*7  " ACCESS("00*8", "00", "00") },
		/* A slot that does not exist, and answers that nobody asked for. */
		{ "0e 00*7  09 00*7  01 00 00 00  20 00  00*34" },
		{ "0e 00 20 00 00*4  " LEASE("03") "00*32" },
		{ "0f 00 20 00 00*4" },
	};

	for (size_t i = 0; i < COUNT(packets); i++)
		check_malformed(say, packets[i][0], packets[i][1]);
}

static void malformed_bodies(void)
{
	static const char *const messages[][2] = {
		{ "00*8" },
		{ "01 00*7  01 00*15" },
		{ "01 00 40 00*5  05 00*15  00*8  01 00 40 00  00*12" },
		{ "02 00*7  05 00*15  00*8  " RAW("02"), "61" },
		{ "02 00*7  05 00*15  00*8  " RAW("02"), "61*3" },
		/* Batches: cut short, with a body, with no length, and with bytes left over. */
		{ "00*4  10 00*3  01 00*7" },
		{ "01 00*3  10 00*3  01 00*15" },
		{ "00*4  10 00*3  01 00*15  00*8  01 00*15" },
		{ "00*4  10 00*3  01 00*15  00*4" },
	};

	for (size_t i = 0; i < COUNT(messages); i++)
		check_malformed(say_message, messages[i][0], messages[i][1]);
}

/* Of 4M, the first peer gets 512 KiB. */
static void credit_cannot_be_overspent(void)
{
	for (int over = 0; over < 2; over++) {
		open_with("0", "4M");
		script_connect(HELLO);
		expect_message("..*4  " VERSION "00 00  00 00 08 00  ..*28");
		for (size_t i = 0; i < 127; i++)
			say(EAGER "61*3904");
		say(over ? EAGER "61*3905" : EAGER "61*3904");
		check(links[0].ended == over);
		if (over)
			expect_alarm(FI_EIO);
		expect_no_completion();
		world_close();
	}
	check_malformed(say, BAD_RTS("00 00 40 00*5", "41 ff 3f 00*5") RAW("01") "61", NULL);
}

static const struct CMUnitTest trials[] = {
	TRIAL_OVER("tcp", checksums_out, 1),	TRIAL(chunk_with_a_wrong_sum, 1),
	TRIAL(every_sealed_byte_is_checked, 1), TRIAL(malformed_packets, 1),
	TRIAL_OVER("tcp", malformed_bodies, 1), TRIAL(credit_cannot_be_overspent, 1),
};

TRIALS_MAIN(trials)
