/* SPDX-License-Identifier: BSD-2-Clause */
/* Golden packets of each protocol, both ways. */
#include <malloc.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xxhash.h>

#include "golden.h"
#include "trials.h"

static void messages_out(void)
{
	open_with("0", "32M");
	script_answer(HELLO, false);
	check(!fi_tsenddata(nodes[0].ep, "abc", 3, NULL, 0xdd, PEER, TAG, buf));
	expect_message("..*4  " COMPS_HELLO("00 00", FIRST));
	expect("02 00 03 00 00*4  ..*8  " TAG_BYTES "dd 00*7  61 62 63");
	expect_done(0);

	send_buf(4100);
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
	send_buf(5);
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
	receive_buf(100);
	say("02 00 03 00 00*4  00*8  " TAG_BYTES "dd 00*7  61 62 63");
	entry = next_completion();
	check(!entry.err && entry.len == 3 && entry.data == 0xdd && !strcmp(buf, "abc"));
	expect_silence();
	say("01 00 00 01 00*4");
	expect("01 02 00 02  c3 00 00 00");

	receive_buf(100);
	say("03 00 01 08 00*4  " RTS("05 00*7", "20 00*7",
				     "20 00*7") "20 00 00 00  02 00*11  " LZ4_BLOCK);
	check(next_completion().len == 32 && strspn(buf, "a") == 32);

	/* Five bytes with an acknowledgement, of which one is aboard. */
	receive_buf(100);
	say("03 00 05 00 00*4  " RTS("06 00*7", "05 00*7", "01 00*7") RAW("01") "76");
	expect("04 02 00 00  a1 01 00 00  06 00*7  05 00*7");
	say("05 00 00 00 00*4  06 00*7  " RAW("04") "77 78 79 7a");
	expect("06 01 00 00 00*4  06 00*7  00*8");
	check(next_completion().len == 5 && !memcmp(buf, "vwxyz", 5));

	/* A short receive asks for less, and the sender cannot make the chunk. */
	receive_buf(16);
	say("03 00 01 00 00*4  " RTS("07 00*7", "40 00*7", "00*8") RAW("00"));
	expect("04 01 00 00 00*4  07 00*7  10 00*7");
	say("05 00 00 00 00*4  07 00*7  00*4  00 02 00*10");
	expect_done(FI_EIO);
	expect_silence();
}

static void bodies_are_pushed(void)
{
	begin();
	send_buf(20000);
	expect_message("78 0d 00*6  03 00 01 00 00*4 ..*8  " RTS(
		"id", "20 4e 00*6", "20 4e 00*6") "20 4e 00*14  61*16552");
	expect_message("61*3448");
	expect_done(0);

	receive_buf(100);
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
	send_buf(20000);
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
	send_buf(20000);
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
	receive_buf(1);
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
	say("0b 00*7  01 00*7  00 10 00*6  01 00*7  02 00*7");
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
	send_buf(8000);
	world_settle();
	check(feedback.timestamp);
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
	TRIAL_OVER("tcp", feedback_gives_the_speed, 1),
	TRIAL_OVER("tcp", coded_chunks_carry_no_stale_memory, 8),
};

TRIALS_MAIN(trials)
