/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Any frame, to the calls that check and send one. Its length and checksum are put right, and its
 * last bytes first say how much of it the receiver has room for.
 */
#include <dlfcn.h>
#include <rdma/fi_ext_comp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "../faults/world.h"
#include "fuzz.h"

#define LENGTH_AT 16
#define SUM_SIZE 8

static size_t sends, receives;

static void completed(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	check(entry->op_context);
	++*(size_t *)entry->op_context;
}

/* Before libFuzzer counts its modules, so that it sees into the plug-in. */
__attribute__((constructor)) static void load(void)
{
	world_load("tcp");
	check(dlopen(BUILD_DIR "/prov/comp/.libs/libcomp-fi.so", RTLD_NOW));
}

static void seal(uint8_t *frame, uint64_t len)
{
	uint64_t sum;

	memcpy(frame + LENGTH_AT, &len, sizeof(len));
	sum = XXH3_64bits(frame, len - SUM_SIZE);
	memcpy(frame + len - SUM_SIZE, &sum, SUM_SIZE);
}

/* What passes the check must be taken, and then end on both sides. */
static void try_frame(struct iovec frame, size_t room)
{
	struct fi_msg msg = { &frame, NULL, 1, 1, &sends, 0 };
	struct fi_comp_ops *ops;
	struct buffer target;
	size_t plain_len;
	int verdict;

	check(!fi_open_ops(&nodes[0].ep->fid, FI_COMP_OPS, 0, (void **)&ops, NULL));
	verdict = ops->frame_check(frame.iov_base, frame.iov_len, &plain_len);
	sends = receives = 0;
	check(fi_sendmsg(nodes[0].ep, &msg, FI_COMP_FRAME | FI_COMPLETION) == verdict);
	if (verdict)
		return;
	buffer_init(&target, NULL, MIN(room, plain_len), 1);
	check(!fi_recvv(nodes[1].ep, target.iov, NULL, target.count, FI_ADDR_UNSPEC, &receives));
	world_settle();
	check(sends == 1 && receives == 1);
	buffer_free(&target);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	static bool is_open;
	struct iovec frame = { malloc(len), len };
	uint32_t room = 0;

	if (!is_open) {
		world_reset(1);
		world_open((struct settings){ .checksum = "0" });
		world_listener = completed;
		is_open = true;
	}
	check(frame.iov_base);
	memcpy(frame.iov_base, data, len);
	try_frame(frame, PAYLOAD_MAX);
	if (len >= LENGTH_AT + sizeof(uint64_t) + SUM_SIZE) {
		memcpy(&room, data + len - sizeof(room), sizeof(room));
		seal(frame.iov_base, len);
		try_frame(frame, room % PAYLOAD_MAX);
	}
	free(frame.iov_base);
	return 0;
}
