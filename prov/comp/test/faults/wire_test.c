/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Golden packets of wire version 2, good and bad. If one of them has to change, so does
 * COMP_WIRE_VERSION. A header reads: type, confirms, flags (2) and credit (4).
 */
#include <malloc.h>
#include <rdma/fi_atomic.h>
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
#define SEAL_LEN 16

#define VERSION "63 6f 6d 70  02 00  "
/* No connection has been lost, and this one has the serial 1. */
#define FIRST "00*12  01 00 00 00"
#define PLENTY "00 00 40 00  "
/* The features, the credit and the id. It takes packets of 16 KiB + 256 over tcp. */
#define HELLO_OF(features, credit, id) \
	"00 41 00 00  " VERSION features "  " credit "02 00 00 00  " id
#define HELLO HELLO_OF("00 00", PLENTY, "77*8  " FIRST)
#define COMPS_HELLO(features, lost) VERSION features "  " PLENTY "01 00 00 00  ..*8  " lost
#define REFUSAL(features) VERSION features "  00*4  01 00 00 00  ..*8  00*16"

#define TAG_BYTES "08 07 06 05 04 03 02 01  "
#define EAGER "02 00 01 00 00*4  00*8  " TAG_BYTES "00*8  "
/* The id, the tag, no CQ data, the size, the prefix, and no address or key. */
#define RTS(id, size, prefix) id "  " TAG_BYTES "00*8  " size "  " prefix "  00*16  "
/* The id, no CQ data and one range. */
#define ACCESS(id, datatype, op) id "  00*8  01 " datatype " " op " 00*5  "
#define RANGE(addr, len) addr " 00*7  " len " 00*7  09 00*7  "
/* The key, the ticket 1 and the slot 0. */
#define LEASE(rights) "09 00*7  01 00 00 00  00 00  " rights " 00  "
#define RAW(len) len " 00 00 00  00*12  "
/* 32 times 'a', as an LZ4 block. */
#define LZ4_BLOCK "1f 61 01 00 07 50 61*5"

static char buf[40000];

static void open_with(const char *checksum, const char *max_memory)
{
	/* Fresh memory is then full of junk, which shows if any padding is left unwritten. */
	mallopt(M_PERTURB, 0x5a);
	memset(buf, 0, sizeof(buf));
	script_begin((struct settings){ "none", "auto", max_memory, .checksum = checksum });
}

static void begin_with(const char *hello)
{
	open_with("0", "32M");
	script_connect(hello);
	expect_message(over_verbs ? "01 00 00 00  " COMPS_HELLO("00 00", FIRST)
				  : "00 81 00 00  " COMPS_HELLO("00 00", FIRST));
}

static void begin(void)
{
	begin_with(HELLO);
}

static void post_receive(size_t len)
{
	check(!fi_trecv(nodes[0].ep, buf, len, NULL, PEER, TAG, 0, buf));
}

static void post_send(size_t len)
{
	memset(buf, 'a', len);
	check(!fi_tsend(nodes[0].ep, buf, len, NULL, PEER, TAG, buf));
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
	open_with("0", "32M");
	script_answer(HELLO, false);
	check(!fi_tsenddata(nodes[0].ep, "abc", 3, NULL, 0xdd, PEER, TAG, buf));
	expect_message("..*4  " COMPS_HELLO("00 00", FIRST));
	expect("02 00 03 00 00*4  ..*8  " TAG_BYTES "dd 00*7  61 62 63");
	expect_done(0);

	post_send(4100);
	expect("03 00 01 00 00*4  " RTS("id", "04 10 00*6", "04 10 00*6") "04 10 00*14  61*4100");
	expect_done(0);

	check(!fi_sendmsg(nodes[0].ep, &(struct fi_msg){ .addr = PEER, .context = buf },
			  FI_MATCH_COMPLETE));
	expect("02 00 0c 00 00*4  id  00*16");
	expect_no_completion();
	say("06 03 00 00 00*4  id  00*8");
	expect_done(0);
	expect_silence();
}

static void sender_without_credit(void)
{
	begin_with(HELLO_OF("00 00", "00*4  ", "77*8  " FIRST));
	post_send(5);
	expect("03 00 01 04 00*4  " RTS("id", "05 00*7", "00*8") RAW("00"));
	expect_no_completion();
	say("04 01 00 00 00*4  id  03 00*7");
	expect("05 01 00 00 00*4  id  " RAW("03") "61*3");
	expect_done(0);

	check(fi_tinject(nodes[0].ep, "b", 1, PEER, TAG) == -FI_EAGAIN);
	expect("01 00 00 05 00*4");
	/* A message costs 192 bytes beside its own. */
	say("01 02 00 02  c1 00 00 00");
	check(!fi_tinject(nodes[0].ep, "b", 1, PEER, TAG));
	expect("02 01 01 00 00*4  00*8  " TAG_BYTES "00*8  62");
	check(fi_tinject(nodes[0].ep, NULL, 0, PEER, TAG) == -FI_EAGAIN);
}

static void messages_in(void)
{
	struct fi_cq_err_entry entry;

	begin();
	post_receive(100);
	say("02 00 03 00 00*4  00*8  " TAG_BYTES "dd 00*7  61 62 63");
	entry = next_completion();
	check(!entry.err && entry.len == 3 && entry.data == 0xdd && !strcmp(buf, "abc"));
	expect_silence();
	say("01 00 00 01 00*4");
	expect("01 02 00 02  c3 00 00 00");

	post_receive(100);
	say("03 00 01 08 00*4  " RTS("05 00*7", "20 00*7",
				     "20 00*7") "20 00 00 00  02 00*11  " LZ4_BLOCK);
	check(next_completion().len == 32 && strspn(buf, "a") == 32);

	/* Five bytes with an acknowledgement, of which one is aboard. */
	post_receive(100);
	say("03 00 05 00 00*4  " RTS("06 00*7", "05 00*7", "01 00*7") RAW("01") "76");
	expect("04 02 00 00  a1 01 00 00  06 00*7  05 00*7");
	say("05 00 00 00 00*4  06 00*7  " RAW("04") "77 78 79 7a");
	expect("06 01 00 00 00*4  06 00*7  00*8");
	check(next_completion().len == 5 && !memcmp(buf, "vwxyz", 5));

	/* A short receive asks for less, and the sender cannot make the chunk. */
	post_receive(16);
	say("03 00 01 00 00*4  " RTS("07 00*7", "40 00*7", "00*8") RAW("00"));
	expect("04 01 00 00 00*4  07 00*7  10 00*7");
	say("05 00 00 00 00*4  07 00*7  00*4  00 02 00*10");
	expect_done(FI_EIO);
	expect_silence();
}

static void bodies_are_pushed(void)
{
	begin();
	post_send(20000);
	expect_message("78 0d 00*6  03 00 01 00 00*4 ..*8  " RTS(
		"id", "20 4e 00*6", "20 4e 00*6") "20 4e 00*14  61*16552");
	expect_message("61*3448");
	expect_done(0);

	post_receive(100);
	say_message("00*12288");
	say_message("03 00*7  03 00 01 00 00*12  " RTS("01 00*7", "05 00*7", "05 00*7")
			    RAW("05") "76 77");
	expect_no_completion();
	say_message("78 79 7a");
	check(next_completion().len == 5 && !memcmp(buf, "vwxyz", 5));

	world_close_node(0);
	expect_message("00*12288");
	check(links[0].ended);
}

static void bodies_are_pulled(void)
{
	const uint8_t *message;

	begin();
	post_send(20000);
	message =
		expect_message("00 41 00 00  00*4  20 4e 00*6  ..*16  03 00 01 00 00*4 ..*8  " RTS(
			"id", "20 4e 00*6", "20 4e 00*6") "20 4e 00*14");
	check(!memcmp(message + 16, &(void *){ buf }, sizeof(void *)));
	expect_no_completion();
	say_message("01 00 00 00  01 00 00 00  00*24");
	expect_done(0);
	world_close();

	/* With no credit, the whole message is offered. */
	begin_with(HELLO_OF("00 00", "00*4  ", "77*8  " FIRST));
	post_send(20000);
	message = expect_message("00 41 00 00  00*28  03 00 81 00 00*4 ..*8  id  " TAG_BYTES
				 "00*8  20 4e 00*6  00*8  ..*16  " RAW("00"));
	check(!memcmp(message + 32 + 56, &(void *){ buf }, sizeof(void *)));
	say("06 01 00 00 00*4  id  00*8");
	expect_done(0);
}

static void access_out(void)
{
	struct fid_ep *ep;

	begin();
	ep = nodes[0].ep;
	check(!fi_write(ep, "ab", 2, NULL, PEER, 4, KEY, buf));
	expect(over_verbs ? "0e 00*7  " LEASE("00") "00*16  ..*16"
			  : "0e 00*7  " LEASE("00") "00*32");
	expect("07 00 00 00 00*4  " ACCESS("id", "00", "00") RANGE("04", "02") RAW("02") "61 62");
	say("06 01 00 00 00*4  id  0d 00*7");
	expect_done(FI_EACCES);

	check(!fi_read(ep, buf, 2, NULL, PEER, 4, KEY, buf));
	expect("08 01 00 00 00*4  " ACCESS("id", "00", "00") RANGE("04", "02"));
	say("05 01 20 00 00*4  id  " RAW("02") "63 64");
	expect_done(0);
	check(!strcmp(buf, "cd"));

	check(!fi_fetch_atomic(ep, "\1", 1, NULL, buf, NULL, PEER, 4, KEY, FI_UINT8, FI_SUM, buf));
	expect("09 01 40 00 00*4  " ACCESS("id", "01", "02") RANGE("04", "01") "01");
	say("05 01 20 00 00*4  id  " RAW("01") "65");
	expect_done(0);
	check(!strcmp(buf, "ed"));
}

static void access_in(void)
{
	struct fid_mr *mr;

	begin();
	mr = register_buf(8);
	say("07 00*7  " ACCESS("01 00*7", "00", "00") RANGE("06", "02") RAW("02") "61 62");
	expect("06 01 00*6  01 00*7  00*8");
	say("09 00 40 00 00*4  " ACCESS("02 00*7", "01", "02") RANGE("07", "01") "01");
	expect("05 01 20 00 00*4  02 00*7  " RAW("01") "62");
	say("08 00*7  " ACCESS("03 00*7", "00", "00") RANGE("06", "02"));
	expect("05 01 20 00 00*4  03 00*7  " RAW("02") "61 63");
	say("07 00*7  " ACCESS("04 00*7", "00", "00") RANGE("07", "02") RAW("02") "78 78");
	expect("06 01 00*6  04 00*7  0d 00*7");
	check(!strcmp(buf + 6, "ac"));
	check(!fi_close(&mr->fid));
}

static void read_back(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	check(!fi_read(nodes[0].ep, buf, 2, NULL, PEER, 4, KEY, buf));
}

/* Each side announces its data, and reads the other's on hearing of it. */
static void exchange_by_reads_runs_both_ways_at_once(void)
{
	struct fid_mr *mr;

	begin();
	mr = register_buf(0x2000);
	post_receive(1);
	world_listener = read_back;
	say_ahead("01 00*7");
	say_ahead(EAGER "00");
	say("08 00*7  " ACCESS("03 00*7", "00", "00") "00*8  00 20 00*6  09 00*7");
	if (over_verbs)
		expect("0e .. 00 00 ..*4  " LEASE("00") "00*16  ..*16");
	expect("08 .. 00 00 ..*4  " ACCESS("id", "00", "00") RANGE("04", "02"));
	expect("05 .. 20 00 ..*4  03 00*7  00 20 00 00  00*12  00*8192");
	check(!fi_close(&mr->fid));
}

/* A peer on another node has exported nothing. */
static void offer_is_declined(void)
{
	struct fid_mr *mr;

	begin();
	mr = register_buf(8);
	say("07 00*7  " ACCESS("01 00*7", "00", "00") RANGE("06", "02") RAW("00"));
	say("0b 00*7  01 00*7  00 10 00*6  01 00*7");
	expect("0c 02 20 00 00*4  01 00*7  5f 00*7");
	say("05 00*7  01 00*7  " RAW("02") "61 62");
	expect("06 01 00*6  01 00*7  00*8");
	check(!strcmp(buf + 6, "ab"));
	check(!fi_close(&mr->fid));
}

static void quiet_writes_out(void)
{
	struct fi_cq_err_entry entry;

	begin();
	check(!fi_write(nodes[0].ep, "ab", 2, NULL, PEER, 4, KEY, buf));
	expect("0e 00*7  " LEASE("00") "00*32");
	expect("07 00*7  " ACCESS("id", "00", "00") RANGE("04", "02") RAW("02") "61 62");
	say("0e 01 20 00 00*4  " LEASE("03") "00*8  08 00*7  00*16");
	say("06 01 00 00 00*4  id  00*8");
	expect_done(0);

	check(!fi_write(nodes[0].ep, "ab", 2, NULL, PEER, 4, KEY, buf));
	expect("07 02 00 10 00*4  " ACCESS("id", "00", "00") RANGE("04", "02") RAW("02") "61 62");
	expect_done(0);
	say("06 01 00 10 00*4  id  0d 00*7");
	entry = next_completion();
	check(!entry.op_context && entry.flags == (FI_RMA | FI_WRITE) && entry.err == FI_EACCES);
}

static void leases_in(void)
{
	struct fid_mr *mr;

	begin();
	mr = register_buf(8);
	say("0e 00*7  " LEASE("00") "00*32");
	expect("0e 01 20 00 00*4  " LEASE("03") "00*8  08 00*7  00*16");
	say("07 00 00 10 00*4  " ACCESS("01 00*7", "00", "00") RANGE("06", "02") RAW("02") "61 62");
	expect_silence();
	check(!strcmp(buf + 6, "ab") && !fi_close(&mr->fid));
	expect("0e 01 20 00 00*4  " LEASE("00") "00*32");
	say("07 00 00 10 00*4  " ACCESS("02 00*7", "00", "00") RANGE("06", "02") RAW("02") "61 62");
	expect("06 01 00 10 00*4  02 00*7  0d 00*7");
}

static void notice_and_attention_in(void)
{
	struct fi_cq_err_entry entry;

	begin();
	say("0d 00 02 00 00*4  01 00*7  dd 00*7  01 00*7  " RANGE("06", "02"));
	entry = next_completion();
	check(entry.flags & FI_REMOTE_WRITE && entry.data == 0xdd && entry.len == 2);
	say("0f 00*7");
	expect("0f 02 20 00 00*4");
	say("0f 00 00 20 00*4");
	expect_silence();
}

/* comp's own request stays unanswered meanwhile. */
static void cross_with(const char *hello)
{
	void (*poll)(void);

	open_with("0", "32M");
	script_answer(HELLO, false);
	post_send(1);
	poll = world_guest.poll;
	world_guest.poll = NULL;
	script_connect(hello);
	world_guest.poll = poll;
	expect_message("..*4  " COMPS_HELLO("00 00", FIRST));
}

static void the_higher_id_wins_a_crossing(void)
{
	cross_with(HELLO_OF("00 00", PLENTY, "01 00*7  " FIRST));
	expect_message(REFUSAL("02 00"));
	expect("02 00 01 00 00*4  ..*8  " TAG_BYTES "00*8  61");
	check(links[0].ended && !links[1].ended);
	world_close();

	cross_with(HELLO_OF("00 00", PLENTY, "ff*8  " FIRST));
	expect_message("..*4  " COMPS_HELLO("00 00", "00*12  02 00 00 00"));
	expect("02 00 01 00 00*4  ..*8  " TAG_BYTES "00*8  61");
	check(!links[0].ended && links[1].ended);
}

static void hello_names_a_broken_connection(void)
{
	begin();
	post_receive(1);
	say("01 00*7");
	lower_sever(PORT_OF(0));
	expect_no_completion();
	script_answer(HELLO, false);
	post_send(1);
	expect_message("..*4  " COMPS_HELLO("00 00", "77*8  01 00 00 00  02 00 00 00"));
	expect_alarm(FI_ECONNRESET);
	expect_done(0);
	world_close();

	/* The same from a peer, though comp has never seen a packet of it. */
	open_with("0", "32M");
	script_connect(HELLO);
	expect_message("..*4  " VERSION "00 00  " PLENTY "01 00 00 00  id  " FIRST);
	script_connect(HELLO_OF("00 00", PLENTY, "77*8  66*8  01 00 00 00  02 00 00 00"));
	expect_no_completion();
	check(!links[0].ended);
	script_connect(HELLO_OF("00 00", PLENTY, "77*8  id  01 00 00 00  03 00 00 00"));
	expect_alarm(FI_ECONNRESET);
	check(links[0].ended && !links[1].ended && !links[2].ended);
}

static struct {
	uint32_t timestamp;
	uint16_t received, speed;
} feedback;

static void keep_feedback(struct link *link, const uint8_t *message, size_t len)
{
	memcpy(&feedback, message + PACKET_PREFIX + 8, sizeof(feedback));
}

static uint32_t ticks(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint32_t)((now.tv_sec * 1000000000LL + now.tv_nsec) / 64) | 1;
}

/* DATA for no operation, which takes 8 ns a byte to reach a node that is polling. */
static void say_at_1_gbit(uint32_t len)
{
	static uint8_t packet[32768] = { 0x05 };
	uint32_t left_at = ticks();

	memcpy(packet + 8, &left_at, sizeof(left_at));
	memcpy(packet + 24, &(uint32_t){ len - 40 }, sizeof(len));
	do
		world_poll(0);
	while (ticks() - left_at < len / 8);
	puppet_send_packet(links, packet, len);
	world_settle();
}

static void feedback_gives_the_speed(void)
{
	begin();
	say_at_1_gbit(64);
	for (int i = 0; i < 8; i++)
		say_at_1_gbit(32768);
	puppet.heard = keep_feedback;
	say("01 00 00 01 00*4");
	/* 125 MB/s, in units of 4. */
	check((feedback.speed & 0x3fff) >= 28 && (feedback.speed & 0x3fff) <= 34);
	check(feedback.received == 8 * 32768 / 4096 && !feedback.timestamp);
	post_send(8000);
	world_settle();
	check(feedback.timestamp);
}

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
	post_send(1);
	packet =
		expect_message("00*8  ff 00 00 00  29 00 00 00  ..*8  02 00 01 00 00*20  " TAG_BYTES
			       "00*8  61") +
		8;
	check(!memcmp(packet + 8, &(uint64_t){ XXH3_64bits(packet + SEAL_LEN, 41) }, 8));
	post_send(5000);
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
		post_receive(100);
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
		post_receive(100);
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

static int log_end, real_stderr;

static void capture_stderr(void)
{
	int ends[2];

	real_stderr = dup(STDERR_FILENO);
	check(!pipe(ends) && dup2(ends[1], STDERR_FILENO) >= 0 && !close(ends[1]));
	log_end = ends[0];
}

static void expect_complaint(const char *words)
{
	char said[256] = "";

	world_settle();
	check(dup2(real_stderr, STDERR_FILENO) >= 0 && !close(real_stderr));
	check(read(log_end, said, sizeof(said) - 1) > 0 && strstr(said, words) && !close(log_end));
}

/* It may come as a request, an acceptance or, with no prefix, a rejection. */
static void check_refused(const char *hello, const char *words)
{
	open_with("0", "32M");
	capture_stderr();
	script_connect(hello);
	expect_complaint(words);
	expect_message(REFUSAL("00 00"));
	check(links[0].ended);
	world_close();

	for (int rejects = 0; rejects < 2; rejects++) {
		open_with("0", "32M");
		script_answer(rejects ? hello + strlen("00*4") : hello, rejects);
		capture_stderr();
		post_send(1);
		expect_complaint(words);
		expect_message("..*4  " COMPS_HELLO("00 00", FIRST));
		expect_silence();
		expect_done(FI_ECONNREFUSED);
		world_close();
	}
}

static void peer_without_comp(void)
{
	check_refused("00*4  68 65 6c 6c 6f*20", "does not use comp");
}

static void peer_of_another_version(void)
{
	check_refused("00*4  63 6f 6d 70  03 00  00*38", "another wire version");
}

static uint64_t wire_hash;
static size_t wire_len;

static void hash_message(struct link *link, const uint8_t *message, size_t len)
{
	wire_hash += XXH3_64bits(message, len);
	wire_len += len;
}

static uint64_t hash_of_a_write(const char *codec, const void *data, size_t len, int junk)
{
	mallopt(M_PERTURB, junk);
	script_begin((struct settings){ codec, "64k", "32M", .checksum = "0" });
	puppet.heard = hash_message;
	wire_hash = wire_len = 0;
	check(!fi_write(nodes[0].ep, data, len, NULL, PEER, 0, KEY, buf));
	world_settle();
	check(wire_len);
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
	TRIAL(messages_out, 1),
	TRIAL(sender_without_credit, 1),
	TRIAL(messages_in, 1),
	TRIAL_OVER("tcp", bodies_are_pushed, 1),
	TRIAL_OVER("verbs", bodies_are_pulled, 1),
	TRIAL(access_out, 1),
	TRIAL(access_in, 1),
	TRIAL(offer_is_declined, 1),
	TRIAL_OVER("tcp", exchange_by_reads_runs_both_ways_at_once, 32),
	TRIAL_OVER("tcp", quiet_writes_out, 1),
	TRIAL_OVER("tcp", leases_in, 1),
	TRIAL_OVER("verbs", notice_and_attention_in, 1),
	TRIAL(the_higher_id_wins_a_crossing, 1),
	TRIAL(hello_names_a_broken_connection, 1),
	TRIAL_OVER("tcp", feedback_gives_the_speed, 1),
	TRIAL_OVER("tcp", checksums_out, 1),
	TRIAL(chunk_with_a_wrong_sum, 1),
	TRIAL(every_sealed_byte_is_checked, 1),
	TRIAL(malformed_packets, 1),
	TRIAL_OVER("tcp", malformed_bodies, 1),
	TRIAL(credit_cannot_be_overspent, 1),
	TRIAL(peer_without_comp, 1),
	TRIAL(peer_of_another_version, 1),
	TRIAL_OVER("tcp", coded_chunks_carry_no_stale_memory, 8),
};

TRIALS_MAIN(trials)
