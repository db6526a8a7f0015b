/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Any packets, to an endpoint that has every kind of operation open. The input is a series of
 * packets, each after two bytes of length. If the top bit of that is set, it is a whole message of
 * tcp's instead: a packet with its prefix, or a body.
 */
#include <dlfcn.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>
#include <sys/param.h>

#include "../faults/puppet.h"
#include "fuzz.h"

#define AS_IT_IS 0x8000
#define PEER 1
#define KEY 1

enum {
	SMALL_RECV,
	LARGE_RECV,
	MULTI_RECV,
	LATE_RECV,
	READ,
	FETCH,
	REGION,
	BUFFERS
};

static const size_t lens[BUFFERS] = { 100, 10000, 9000, 5000, 6000, 8, 8192 };
/* A hello that grants 64 KiB. */
static const uint8_t greeting[44] = { [4] = 'c', 'o', 'm', 'p', 2, [14] = 1, [20] = 1 };
static struct buffer buffers[BUFFERS];
static bool done[BUFFERS + 2];

static void completed(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	bool *flag = entry->op_context;

	if (!flag)
		return;
	check(!*flag);
	*flag = flag != &done[MULTI_RECV] || entry->flags & FI_MULTI_RECV;
}

static void post_receive(size_t which, uint64_t tag, uint64_t ignore)
{
	check(!fi_trecvv(nodes[0].ep, buffers[which].iov, NULL, buffers[which].count,
			 FI_ADDR_UNSPEC, tag, ignore, &done[which]));
}

static void *base_of(size_t which)
{
	return buffers[which].iov[0].iov_base;
}

/* The ids of the last four are 4 to 7. The send is longer than its credit. */
static void post_all(void)
{
	struct fi_msg multi = { buffers[MULTI_RECV].iov, NULL, 1, FI_ADDR_UNSPEC,
				&done[MULTI_RECV],	 0 };
	struct fid_ep *ep = nodes[0].ep;

	post_receive(SMALL_RECV, 0, 0);
	post_receive(LARGE_RECV, 1, 0);
	check(!fi_recvmsg(ep, &multi, FI_MULTI_RECV));
	check(!fi_send(ep, some_payload(), 300000, NULL, PEER, &done[BUFFERS]));
	check(!fi_write(ep, some_payload(), 10, NULL, PEER, 0, KEY, &done[BUFFERS + 1]));
	check(!fi_read(ep, base_of(READ), lens[READ], NULL, PEER, 0, KEY, &done[READ]));
	check(!fi_fetch_atomic(ep, some_payload(), lens[FETCH], NULL, base_of(FETCH), NULL, PEER, 0,
			       KEY, FI_UINT8, FI_SUM, &done[FETCH]));
}

static void deliver(const uint8_t *data, size_t len)
{
	while (len >= 2) {
		size_t word = data[0] | data[1] << 8, size = MIN(word & ~AS_IT_IS, len - 2);

		(word & AS_IT_IS ? puppet_send : puppet_send_packet)(links, data + 2, size);
		world_poll(0);
		world_poll(0);
		data += 2 + size;
		len -= 2 + size;
	}
}

/* Before libFuzzer counts its modules, so that it sees into the plug-in. */
__attribute__((constructor)) static void load(void)
{
	world_load("tcp");
	check(dlopen(BUILD_DIR "/prov/comp/.libs/libcomp-fi.so", RTLD_NOW));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	struct fid_mr *mr;

	world_reset(1);
	world_open((struct settings){ .codec = "none",
				      .chunk_size = "64k",
				      .max_memory = "4M",
				      .checksum = "0",
				      .alone = true });
	puppet_open((struct puppet){
		.port = PORT_OF(PEER), .answer = &greeting, .answer_len = sizeof(greeting) });
	world_listener = completed;
	memset(done, 0, sizeof(done));
	for (size_t i = 0; i < BUFFERS; i++)
		buffer_init(&buffers[i], NULL, lens[i], i <= LARGE_RECV ? SEGMENTS_MAX : 1);
	check(!fi_mr_reg(nodes[0].domain, base_of(REGION), lens[REGION],
			 FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0, &mr, NULL));
	post_all();
	world_settle();
	check(link_count == 1);

	deliver(data, len);
	post_receive(LATE_RECV, 0, ~0ULL);
	world_wait(1);

	/* A body that never comes would keep the region open. */
	lower_sever(PORT_OF(0));
	world_close_fid(0, &mr->fid);
	world_close();
	check(!lower->objects);
	for (size_t i = 0; i < BUFFERS; i++)
		buffer_free(&buffers[i]);
	return 0;
}
