/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps that the tests of golden packets share. */
#include "golden.h"

#include <malloc.h>
#include <rdma/fi_tagged.h>
#include <string.h>

char buf[40000];

void open_with(const char *checksum, const char *max_memory)
{
	/* Fresh memory is then full of junk, which shows if any padding is left unwritten. */
	mallopt(M_PERTURB, 0x5a);
	memset(buf, 0, sizeof(buf));
	script_begin((struct settings){ "none", "auto", max_memory, .checksum = checksum });
}

void begin_with(const char *hello)
{
	open_with("0", "32M");
	script_connect(hello);
	expect_message(over_verbs ? "01 00 00 00  " COMPS_HELLO("00 00", FIRST)
				  : "00 81 00 00  " COMPS_HELLO("00 00", FIRST));
}

void begin(void)
{
	begin_with(HELLO);
}

void receive_buf(size_t len)
{
	check(!fi_trecv(nodes[0].ep, buf, len, NULL, PEER, TAG, 0, buf));
}

void send_buf(size_t len)
{
	memset(buf, 'a', len);
	check(!fi_tsend(nodes[0].ep, buf, len, NULL, PEER, TAG, buf));
}

void expect_done(int error)
{
	struct fi_cq_err_entry entry = next_completion();

	check(entry.op_context == buf && entry.err == error);
}

void expect_alarm(int error)
{
	struct fi_cq_err_entry entry = next_completion();

	check(!entry.op_context && entry.flags == FI_RECV && entry.err == error);
}

struct fid_mr *register_buf(size_t len)
{
	struct fid_mr *mr;

	check(!fi_mr_reg(nodes[0].domain, buf, len, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0,
			 &mr, NULL));
	return mr;
}
