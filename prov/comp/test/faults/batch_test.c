/* SPDX-License-Identifier: BSD-2-Clause */
/* Short packets that share one message of tcp's. */
#define TRIALS_NEED_THREADS
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "golden.h"
#include "trials.h"

/* Each packet is written whole here: the prefix with its length, the feedback, and the padding. */
#define BATCHED(len) "00*4  " len " 00*3  "
#define LETTER(byte) BATCHED("29") "02 00 01 00 00*4 ..*16  " TAG_BYTES "00*8  " byte " 00*7  "
#define WRITE(id, at, bytes) \
	BATCHED("52") \
	"07 00*15  " ACCESS(id " 00*7", "00", "00") at "  02 00*7  09 00*7  " RAW("02") bytes \
		" 00*6  "
#define ACK(id) BATCHED("20") "06 01 00*6 ..*8  " id " 00*7  00*8  "

static void waiting_sends_leave_together(void)
{
	open_with("0", "32M");
	script_answer(HELLO, false);
	for (const char *letter = "abc"; *letter; letter++)
		check(!fi_tsend(nodes[0].ep, letter, 1, NULL, PEER, TAG, buf));
	expect_message("..*4  " COMPS_HELLO("00 00", FIRST));
	expect_message(LETTER("61") LETTER("62") LETTER("63"));
	for (int i = 0; i < 3; i++)
		expect_done(0);

	send_buf(1);
	expect_message("00*8  02 00 01 00 00*4 ..*8  00*8  " TAG_BYTES "00*8  61");
}

/* The peer takes 16 KiB + 256, which holds four of these. */
static void batch_fits_the_bounce_buffer(void)
{
#define PAGE "00*4  28 10 00 00  02 00 01 00 00*4 ..*16  " TAG_BYTES "00*8  61*4096  "
	open_with("0", "32M");
	script_answer(HELLO, false);
	for (int i = 0; i < 5; i++)
		send_buf(4096);
	expect_message("..*4  " COMPS_HELLO("00 00", FIRST));
	expect_message(PAGE PAGE PAGE PAGE);
	expect_message(PAGE);
}

static void answers_leave_together(void)
{
	struct fid_mr *mr;

	begin();
	mr = register_buf(8);
	say_message(WRITE("01", "00*8", "61 62") WRITE("02", "01 00*7", "63 64"));
	expect_message(ACK("01") ACK("02"));
	check(!strcmp(buf, "acd") && !fi_close(&mr->fid));
}

/* 256 KiB of 'a', as an LZ4 block. A worker decodes it, and the connection is paused meanwhile. */
#define LONG_WRITE \
	"00*4  5e 04 00 00  07 00*15  " ACCESS( \
		"01 00*7", "00", \
		"00") "00*8  00 00 04 00*5  09 00*7  " \
		      "00 00 04 00  02 00*11  1f 61 01 00 ff*1027 ea 50 61*5  00*2  "

static void *(*worker)(void *);

static void *start_late(void *arg)
{
	usleep(100000);
	return worker(arg);
}

/* This replaces the C library's, so that the pause lasts. */
__attribute__((visibility("default"))) int
pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg)
{
	worker = run;
	return ((typeof(pthread_create) *)dlsym(RTLD_NEXT, "pthread_create"))(thread, attr,
									      start_late, arg);
}

static void pause_within_a_batch(bool reset)
{
	static char region[256 * KIB];
	struct fid_mr *mr;

	setenv("FI_OFI_COMP_THREADS", "1", 1);
	begin();
	check(!fi_mr_reg(nodes[0].domain, region, sizeof(region), FI_REMOTE_WRITE, 0, KEY, 0, &mr,
			 NULL));
	say_message(LONG_WRITE WRITE("02", "fe ff 03 00*5", "62 63"));
	if (reset) {
		lower_sever(PORT_OF(0));
		world_settle();
		/* With no receive posted, only a send finds that out. */
		send_buf(1);
	}
	while (__atomic_load_n(&region[sizeof(region) - 1], __ATOMIC_RELAXED) != 'c')
		world_settle();
	check(strspn(region, "a") == sizeof(region) - 2 && !fi_close(&mr->fid));
}

static void pause_loses_no_packet(void)
{
	pause_within_a_batch(false);
}

static void reset_during_a_pause_loses_none(void)
{
	pause_within_a_batch(true);
}

static const struct CMUnitTest trials[] = {
	TRIAL_OVER("tcp", waiting_sends_leave_together, 1),
	TRIAL_OVER("tcp", batch_fits_the_bounce_buffer, 1),
	TRIAL_OVER("tcp", answers_leave_together, 1),
	TRIAL_OVER("tcp", pause_loses_no_packet, 1),
	TRIAL_OVER("tcp", reset_during_a_pause_loses_none, 1),
};

TRIALS_MAIN(trials)
