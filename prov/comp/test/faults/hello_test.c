/* SPDX-License-Identifier: BSD-2-Clause */
/* Golden hellos: requests that cross, broken connections, and peers that are refused. */
#include <string.h>
#include <unistd.h>

#include "golden.h"
#include "trials.h"

/* comp's own request stays unanswered meanwhile. */
static void cross_with(const char *hello)
{
	void (*poll)(void);

	open_with("0", "32M");
	script_answer(HELLO, false);
	send_buf(1);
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
	receive_buf(1);
	say("01 00*7");
	lower_sever(PORT_OF(0));
	expect_no_completion();
	script_answer(HELLO, false);
	send_buf(1);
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
		send_buf(1);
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

static const struct CMUnitTest trials[] = {
	TRIAL(the_higher_id_wins_a_crossing, 1),
	TRIAL(hello_names_a_broken_connection, 1),
	TRIAL(peer_without_comp, 1),
	TRIAL(peer_of_another_version, 1),
};

TRIALS_MAIN(trials)
