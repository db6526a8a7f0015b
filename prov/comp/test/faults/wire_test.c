/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Golden packets of wire version 1, good and bad. If one of them has to change, so does
 * COMP_WIRE_VERSION.
 */
#include <malloc.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_ext_comp.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "script.h"
#include "trials.h"

#define PEER 1
#define TAG 0x0102030405060708
#define KEY 9

#define OUR_NAME "63 6f 6d 70  01 00  10 00  00*8  02 00 00 01 7f 00 00 01 00*40"
#define TAG_BYTES "08 07 06 05 04 03 02 01  "
/* The id, no CQ data and one range. */
#define ACCESS(id, datatype, op) id "  00*8  01 " datatype " " op " 00*5  "
#define RANGE(addr, len) addr " 00*7  " len " 00*7  09 00*7  "
#define RAW(len) len " 00 00 00  00 00 00 00  "
/* 32 times 'a', as an LZ4 block. */
#define LZ4_BLOCK "1f 61 01 00 07 50 61*5"
#define LZ4_START(checked) \
	"c7 02 01 00  05 00*7  " TAG_BYTES "00*8  20 00*7  00*8  20 00 00 00  02 " checked \
	" 00 00  " LZ4_BLOCK

#define QUESTION "c7 08 00 00  00*16  01 00*7  ff*24  " RAW("00")
#define ANSWER(error) "c7 06 40 00  00*8  " error " 00*7"

static char buf[3 * 4096];

static void begin(const char *checksum)
{
	/* Fresh memory is then full of junk, which shows if any padding is left unwritten. */
	mallopt(M_PERTURB, 0x5a);
	memset(buf, 0, sizeof(buf));
	script_begin(checksum);
}

static void post_receive(size_t len)
{
	check(!fi_trecv(nodes[0].ep, buf, len, NULL, PEER, TAG, 0, buf));
}

static void expect_done(int error)
{
	struct fi_cq_err_entry entry = next_completion();

	check(entry.op_context == buf && entry.err == error);
}

static void expect_alarm(int error)
{
	struct fi_cq_err_entry entry = next_completion();

	check(!entry.op_context && entry.flags == FI_RECV && entry.err == error);
}

static struct fid_mr *register_buf(size_t len)
{
	struct fid_mr *mr;

	check(!fi_mr_reg(nodes[0].domain, buf, len, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0,
			 &mr, NULL));
	return mr;
}

static void messages_out(void)
{
	struct fid_ep *ep;

	begin("0");
	ep = nodes[0].ep;
	memset(buf, 'a', sizeof(buf));
	check(!fi_tsenddata(ep, buf, 3, NULL, 0xdd, PEER, TAG, buf));
	expect("c7 00 00 00  " OUR_NAME);
	expect("c7 01 03 00  " TAG_BYTES "dd 00*7  61*3");
	expect_done(0);

	check(!fi_send(ep, buf, 4100, NULL, PEER, buf));
	expect("c7 02 00 00  id  00*8  00*8  04 10 00*6  00*8  00 10 00 00 00*4  61*4096");
	say(SCRIPT_HELLO);
	say("c7 03 40 00  id  00 10 00*6  02 10 00*6  00*8  00*8");
	expect("c7 04 00 00  id  " RAW("02") "61*2");
	expect_done(0);

	check(!fi_send(ep, buf, 4100, NULL, PEER, buf));
	expect("c7 02 00 00  id  ..*4136");
	world_wait(4);
	expect("c7 0a 00 00  " OUR_NAME);
	say("c7 0b 00 00");
	expect_done(FI_ECONNRESET);
}

static void messages_in(void)
{
	struct fi_cq_err_entry entry;

	begin("0");
	say(SCRIPT_HELLO);
	post_receive(100);
	say("c7 01 03 00  " TAG_BYTES "dd 00*7  61 62 63");
	entry = next_completion();
	check(!entry.err && entry.len == 3 && entry.data == 0xdd && !strcmp(buf, "abc"));
	expect_silence();

	post_receive(100);
	say(LZ4_START("00"));
	check(next_completion().len == 32 && strspn(buf, "a") == 32);

	/* Five bytes with an acknowledgement, of which one is aboard. */
	post_receive(100);
	say("c7 02 05 00  06 00*7  " TAG_BYTES "00*8  05 00*7  00*8  " RAW("01") "76");
	expect("c7 00 00 00  " OUR_NAME);
	expect("c7 03 40 00  06 00*7  01 00*7  05 00*7  00*8  00*8");
	say("c7 04 00 00  06 00*7  " RAW("04") "77 78 79 7a");
	expect("c7 06 40 00  06 00*7  00*8");
	check(next_completion().len == 5 && !memcmp(buf, "vwxyz", 5));

	post_receive(100);
	say("c7 02 01 00  07 00*7  " TAG_BYTES "00*8  40 00*7  00*8  " RAW("00"));
	expect("c7 03 40 00  07 00*7  00*8  40 00*7  00*8  00*8");
	say("c7 05 00 00  07 00*7  30 00*7");
	expect("c7 03 40 00  07 00*7  00*8  40 00*7  30 00*7  ..*8");
	world_close();
	expect("c7 0b 00 00");
}

static void access_out(void)
{
	struct fid_ep *ep;

	begin("0");
	ep = nodes[0].ep;
	say(SCRIPT_HELLO);
	check(!fi_write(ep, "ab", 2, NULL, PEER, 4, KEY, buf));
	expect("c7 00 00 00  " OUR_NAME);
	expect("c7 07 04 00  " ACCESS("id", "00", "00") RANGE("04", "02") RAW("02") "61 62");
	say("c7 06 40 00  id  0d 00*7");
	expect_done(FI_EACCES);

	check(!fi_read(ep, buf, 2, NULL, PEER, 4, KEY, buf));
	expect("c7 08 04 00  " ACCESS("id", "00", "00") RANGE("04", "02") RAW("00"));
	say("c7 04 40 00  id  " RAW("02") "63 64");
	expect_done(0);
	check(!strcmp(buf, "cd"));

	check(!fi_fetch_atomic(ep, "\1", 1, NULL, buf, NULL, PEER, 4, KEY, FI_UINT8, FI_SUM, buf));
	expect("c7 09 84 00  " ACCESS("id", "01", "02") RANGE("04", "01") RAW("01") "01");
	say("c7 04 40 00  id  " RAW("01") "65");
	expect_done(0);
	check(!strcmp(buf, "ed"));
}

static void access_in(void)
{
	struct fid_mr *mr;

	begin("0");
	mr = register_buf(8);
	say(SCRIPT_HELLO);
	say("c7 07 04 00  " ACCESS("01 00*7", "00", "00") RANGE("06", "02") RAW("02") "61 62");
	expect("c7 00 00 00  " OUR_NAME);
	expect("c7 06 40 00  01 00*7  00*8");
	say("c7 09 84 00  " ACCESS("02 00*7", "01", "02") RANGE("07", "01") RAW("01") "01");
	expect("c7 04 40 00  02 00*7  " RAW("01") "62");
	say("c7 08 04 00  " ACCESS("03 00*7", "00", "00") RANGE("06", "02") RAW("00"));
	expect("c7 04 40 00  03 00*7  " RAW("02") "61 63");
	say("c7 07 04 00  " ACCESS("04 00*7", "00", "00") RANGE("07", "02") RAW("02") "78 78");
	expect("c7 06 40 00  04 00*7  0d 00*7");
	check(!strcmp(buf + 6, "ac"));
	check(!fi_close(&mr->fid));
}

static int first_codec;

static void note_first_codec(const void *packet, size_t len)
{
	const uint8_t *bytes = packet;

	if (bytes[1] == 2)
		first_codec = bytes[68];
}

static void expect_codec_after(const char *answer, int codec)
{
	begin("0");
	check(!fi_setopt(&nodes[0].ep->fid, FI_OPT_ENDPOINT, FI_OPT_COMP_CODEC, "842", 4));
	check(!fi_send(nodes[0].ep, buf, 8192, NULL, PEER, buf));
	expect("c7 00 00 00  " OUR_NAME);
	expect(QUESTION);
	expect_silence();
	say(SCRIPT_HELLO);
	lower->sink = note_first_codec;
	say(answer);
	check(first_codec == codec);
	world_close();
}

static void later_codecs(void)
{
	expect_codec_after(ANSWER("00"), 5);
	expect_codec_after(ANSWER("0d"), 1);

	begin("0");
	say(SCRIPT_HELLO);
	say(QUESTION);
	expect("c7 00 00 00  " OUR_NAME);
	expect(ANSWER("00"));
	expect_no_completion();
}

/* Node 1 is there just long enough to be called, and then the script hears for it. */
static void summons(void)
{
	setenv("FI_OFI_COMP_SHM", "1", 1);
	begin("0");
	world_revive(PEER);
	check(!fi_send(nodes[0].ep, "a", 1, NULL, PEER, buf));
	world_kill(PEER);
	expect("c7 7f 00 00");
}

/* Terms for a link that has no rings, and bytes that a later release may add. */
static void longer_marks_are_harmless(void)
{
	begin("0");
	say(SCRIPT_HELLO);
	say("c7 0c 00 00  ff*32");
	say("c7 0c 00 00  ff*3");
	post_receive(100);
	say("c7 01 01 00  " TAG_BYTES "00*8  61");
	expect_done(0);
	expect_silence();
}

static struct {
	uint32_t timestamp;
	uint16_t received, speed;
} feedback;

static void keep_feedback(const void *packet, size_t len)
{
	memcpy(&feedback, (const char *)packet + SCRIPT_HEADER - sizeof(feedback),
	       sizeof(feedback));
}

static void send_and_keep_feedback(size_t len)
{
	lower->sink = keep_feedback;
	check(!fi_send(nodes[0].ep, buf, len, NULL, PEER, buf));
	world_settle();
}

static uint32_t ticks(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint32_t)((now.tv_sec * 1000000000LL + now.tv_nsec) / 64) & ~1U;
}

/* DATA for no operation, which takes 8 ns a byte to reach a node that is polling. */
static void say_at_1_gbit(size_t len)
{
	static uint8_t packet[32768] = { 0xc7, 0x04 };
	uint32_t left_at = ticks();

	memcpy(packet + SCRIPT_HEADER - sizeof(feedback), &left_at, sizeof(left_at));
	do
		world_poll(0);
	while (ticks() - left_at < len / 8);
	say_bytes(packet, len);
	world_settle();
}

/* Two peers that answer each other's reads in step never wait for a MARK. */
static void small_packets_serve_as_marks(void)
{
	begin("0");
	say(SCRIPT_HELLO);
	say_at_1_gbit(64);
	for (int i = 0; i < 8; i++)
		say_at_1_gbit(32768);
	send_and_keep_feedback(1);
	/* 125 MB/s, in units of 4. */
	check((feedback.speed & 0x3fff) >= 28 && (feedback.speed & 0x3fff) <= 34);

	check(!feedback.timestamp);
	send_and_keep_feedback(4100);
	send_and_keep_feedback(1);
	check(feedback.timestamp);
}

static void checksums(void)
{
	uint64_t sum;
	char text[256];

	begin("1");
	check(!fi_send(nodes[0].ep, "a", 1, NULL, PEER, buf));
	expect("c7 80 00 00  " OUR_NAME " ..*8");
	expect("c7 81 00 00  00*16  61  ..*8");
	expect_done(0);

	say_checked(SCRIPT_HELLO, 0);
	memset(buf, 'a', 32);
	sum = XXH3_64bits(buf, 32);
	for (int wrong = 0; wrong < 2; wrong++, sum++) {
		size_t len = snprintf(text, sizeof(text), LZ4_START("01"));

		for (size_t i = 0; i < sizeof(sum); i++)
			len += snprintf(text + len, sizeof(text) - len, " %02x",
					(uint8_t)(sum >> 8 * i));
		post_receive(100);
		say_checked(text, 0);
		expect_done(wrong ? FI_ECRC : 0);
	}
	post_receive(100);
	say_checked("c7 01 01 00  " TAG_BYTES "00*8  62", SCRIPT_HEADER + 16);
	expect_alarm(FI_ECRC);
	expect_no_completion();
}

static void malformed_packets(void)
{
	static const char *const packets[] = {
		"c7 7f 00 00",
		"c7 01 01 00  00*15",
		"c7 01 01 00  " TAG_BYTES "00*8  61*4097",
		/* More aboard than the message holds, a false length, and an unknown codec. */
		"c7 02 01 00  00*8  " TAG_BYTES "00*8  01 00*7  00*8  " RAW("02") "61 61",
		"c7 02 01 00  00*8  " TAG_BYTES "00*8  09 00*7  00*8  " RAW("09") "61",
		"c7 02 01 00  00*8  " TAG_BYTES "00*8  09 00*7  00*8  09 00 00 00 7f 00*3  61",
		/* A chunk of 4 GiB, and credit that was never lent. */
		"c7 02 01 00  00*8  " TAG_BYTES "00*8  ff*8  00*8  ff*4 02 00*3  61",
		"c7 02 11 00  00*8  " TAG_BYTES "00*8  ff*7 00  00*8  " RAW("01") "61",
		"c7 07 04 00  00*16  05 00*7  00*120  " RAW("00"),
		"c7 07 04 00  " ACCESS("00*8", "00", "00") RANGE("00", "01") RAW("02") "61 61",
		"c7 09 04 00  " ACCESS("00*8", "ff", "02") RANGE("00", "01") RAW("01") "61",
		"c7 09 04 00  " ACCESS("00*8", "01", "02") RANGE("00", "08") RAW("01") "61",
	};

	for (size_t i = 0; i < COUNT(packets); i++) {
		struct fid_mr *mr;

		begin("0");
		mr = register_buf(8);
		post_receive(100);
		say(SCRIPT_HELLO);
		say(packets[i]);
		expect_alarm(FI_EIO);
		expect_no_completion();
		check(!buf[0]);
		say("c7 01 01 00  " TAG_BYTES "00*8");
		expect("c7 00 00 00  63 6f 6d 70  01 00  10 00  88 77 66 55 44 33 22 11  ..*48");
		check(!fi_close(&mr->fid));
		world_close();
	}
}

static void check_complaint(const char *packet, const char *words)
{
	int real_stderr = dup(STDERR_FILENO), ends[2];
	char said[256] = "";

	begin("0");
	check(!pipe(ends) && dup2(ends[1], STDERR_FILENO) >= 0 && !close(ends[1]));
	say(packet);
	check(dup2(real_stderr, STDERR_FILENO) >= 0);
	check(read(ends[0], said, sizeof(said) - 1) > 0 && strstr(said, words));
	expect_silence();
}

static void peer_without_comp(void)
{
	check_complaint("68 65 6c 6c  6f*100", "does not use comp");
}

static void peer_of_another_version(void)
{
	check_complaint("c7 00 00 00  63 6f 6d 70  02 00  00*200", "another wire version");
}

static uint64_t wire_hash;

static void hash_packet(const void *packet, size_t len)
{
	wire_hash += XXH3_64bits((const char *)packet + SCRIPT_HEADER, len - SCRIPT_HEADER);
}

static uint64_t hash_of_a_write(const char *codec, const void *data, size_t len, int junk)
{
	mallopt(M_PERTURB, junk);
	script_begin_deaf((struct settings){
		.codec = codec, .chunk_size = "64k", .max_memory = "32M", .checksum = "0" });
	lower->sink = hash_packet;
	wire_hash = 0;
	check(!fi_write(nodes[0].ep, data, len, NULL, PEER, 0, KEY, buf));
	say(SCRIPT_HELLO);
	say(ANSWER("00"));
	world_close();
	return wire_hash;
}

static void coded_chunks_carry_no_stale_memory(void)
{
	static const char *const codecs[] = { "pack", "lz4", "zstd", "strong", "842" };
	const uint8_t *data = some_payload();
	size_t len = 5000 + below(200000), seed = below(SIZE_MAX);

	for (size_t i = 0; i < COUNT(codecs); i++) {
		uint64_t first;

		world_reset(seed);
		first = hash_of_a_write(codecs[i], data, len, 0x5a);
		world_reset(seed);
		check(first == hash_of_a_write(codecs[i], data, len, 0xff));
	}
}

static const struct CMUnitTest trials[] = {
	TRIAL(messages_out, .seeds = 1),
	TRIAL(messages_in, .seeds = 1),
	TRIAL(access_out, .seeds = 1),
	TRIAL(access_in, .seeds = 1),
	TRIAL(later_codecs, .seeds = 1),
	TRIAL(summons, .seeds = 1),
	TRIAL(longer_marks_are_harmless, .seeds = 1),
	TRIAL(small_packets_serve_as_marks, .seeds = 1),
	TRIAL(checksums, .seeds = 1),
	TRIAL(malformed_packets, .seeds = 1),
	TRIAL(peer_without_comp, .seeds = 1),
	TRIAL(peer_of_another_version, .seeds = 1),
	TRIAL(coded_chunks_carry_no_stale_memory, .seeds = 8),
};

TRIALS_MAIN(trials)
