/* SPDX-License-Identifier: BSD-2-Clause */
/* What a transfer of device memory costs, in copies, driver calls and launches. */
#include "clock.h"
#include "codec/codec.h"
#include "copies.h"
#include "steps.h"

#define KEY 1

/* The ranks are connected, and time stands still, so only what the data needs is counted. */
static struct node *counted_node(void)
{
	struct node *node = gpu_node();

	need_standin();
	ring_exchange(node, SMALL);
	barrier();
	clock_stop();
	copies_watch();
	return node;
}

static void transfer(struct node *node, enum memory from, size_t len, uint32_t seed)
{
	struct buffer buffer =
		job.rank ? buffer_new(DEVICE, 1, NULL, len) : buffer_of_data(from, 2, len, seed);

	if (job.rank == 1)
		recv_buffer(node, &buffer, TAG);
	barrier();
	if (job.rank == 0)
		send_buffer(node, &buffer, TAG);
	AWAIT(buffer.ptr);
	BUFFER_VERIFY(&buffer, seed);
	barrier();
	clock_resume();
}

static void cpu_copies_nothing(void)
{
	transfer(counted_node(), DEVICE, MIB, job.arg | 1);
	CHECK_EQ(copies_seen(), 0);
}

static void cpu_copies_nothing_with_checksums(void)
{
	setting("CHECKSUM", "1");
	cpu_copies_nothing();
}

/* Each chunk shrinks to about 1 KiB, which would fit a packet. */
static void cpu_copies_nothing_of_short_chunks(void)
{
	const uint8_t *zeros = memset(buf_new(MIB), 0, MIB);
	struct buffer buffer;
	struct node *node;

	setting("GPU_DECODE", "1");
	node = counted_node();
	buffer = buffer_new(DEVICE, 0, job.rank ? NULL : zeros, MIB);
	(job.rank ? recv_buffer : send_buffer)(node, &buffer, TAG);
	AWAIT(buffer.ptr);
	clock_resume();
	CHECK(!memcmp(buffer_get(&buffer), zeros, MIB));
	CHECK_EQ(copies_seen(), 0);
	if (job.rank == 1)
		CHECK_LT(stats_of(node).rx_wire_bytes, 8 * KIB);
}

/* The two sides cut at different places, and the sender's first piece is too short for a job. */
static void cpu_copies_nothing_of_an_iovec(void)
{
	const size_t cuts[2][4] = { { 0, 1000, CHUNKS, MIB }, { 0, MEDIUM, 2 * CHUNKS, MIB } };
	const size_t *cut = cuts[job.rank];
	struct node *node = counted_node();
	uint8_t *data = data_new(MIB, job.arg | 1);
	struct buffer pieces[3];
	struct iovec iov[3];

	for (int i = 0; i < 3; i++) {
		pieces[i] =
			buffer_new(DEVICE, i, job.rank ? NULL : data + cut[i], cut[i + 1] - cut[i]);
		iov[i] = (struct iovec){ pieces[i].ptr, pieces[i].len };
	}
	if (job.rank == 0)
		POST(fi_tsendv(node->ep, iov, NULL, 3, node->other, TAG, iov));
	else
		POST(fi_trecvv(node->ep, iov, NULL, 3, FI_ADDR_UNSPEC, TAG, 0, iov));
	AWAIT(iov);
	clock_resume();
	for (int i = 0; i < 3; i++)
		verify(buffer_get(&pieces[i]), pieces[i].len, job.arg | 1, cut[i]);
	CHECK_EQ(copies_seen(), 0);
}

static void cpu_copies_nothing_of_an_unexpected_message(void)
{
	struct node *node = counted_node();
	struct buffer buffer = job.rank ? buffer_new(DEVICE, 1, NULL, MIB)
					: buffer_of_data(DEVICE, 2, MIB, job.arg | 1);

	if (job.rank == 0) {
		send_buffer(node, &buffer, TAG);
		AWAIT(buffer.ptr);
	}
	flush_to_receiver(node);
	if (job.rank == 1) {
		recv_buffer(node, &buffer, TAG);
		AWAIT(buffer.ptr);
	}
	clock_resume();
	BUFFER_VERIFY(&buffer, job.arg | 1);
	CHECK_EQ(copies_seen(), 0);
}

/* A host's packet is filled before its body begins. This also shows that copies are seen. */
static void cpu_copies_only_the_lead_of_a_hosts_chunk(void)
{
	transfer(counted_node(), HOST, MIB, 1);
	CHECK_EQ(copies_seen() > 0, job.rank);
	CHECK_LT(copies_seen(), 33 * KIB);
}

static void launches_take_batches(void)
{
	const size_t len = 16 * MIB;

	transfer(counted_node(), DEVICE, len, 1);
	CHECK_LT(0, standin->launches);
	CHECK_LT(standin->launches * 8 * COMP_CHUNK_MAX, len + 1);
	CHECK_EQ(copies_seen(), 0);
}

/* Rank 0 polls with an encode open, and then rank 1 with a decode. */
static void idle_poll_calls_no_driver(void)
{
	struct node *node = counted_node();
	struct buffer buffer = job.rank ? buffer_new(DEVICE, 0, NULL, MEDIUM)
					: buffer_of_data(DEVICE, 0, MEDIUM, 1);
	size_t calls = standin->calls;

	progress();
	CHECK_EQ(standin->calls, calls);
	standin->paused = true;
	(job.rank ? recv_buffer : send_buffer)(node, &buffer, TAG);
	if (job.rank == 1)
		PROGRESS_UNTIL(stats_of(node).rx_plain_bytes > MEDIUM);
	progress();
	calls = standin->calls;
	for (int i = 0; i < 1000; i++)
		progress();
	CHECK(!completed(buffer.ptr));
	standin->paused = false;
	AWAIT(buffer.ptr);
	CHECK_EQ(standin->calls, calls);
	clock_resume();
	BUFFER_VERIFY(&buffer, 1);
}

static void idle_poll_of_a_peers_copy_calls_no_driver(void)
{
	struct node *node = counted_node();
	struct buffer buffer = job.rank ? buffer_new(DEVICE, 0, NULL, CHUNKS)
					: buffer_of_data(DEVICE, 0, CHUNKS, 1);
	size_t calls;

	standin->paused = true;
	if (job.rank == 0) {
		send_buffer(node, &buffer, TAG);
	} else {
		await_arrival(node, TAG, 0, NULL);
		recv_buffer(node, &buffer, TAG);
	}
	calls = standin->calls;
	for (int i = 0; i < 1000; i++)
		progress();
	CHECK(job.rank == 0 || !completed(buffer.ptr));
	standin->paused = false;
	AWAIT(buffer.ptr);
	CHECK_EQ(standin->calls, calls);
	clock_resume();
	BUFFER_VERIFY(&buffer, 1);
}

/* The kernel is the faster only with many chunks at once, and lz4's not even then. */
static void slow_decoder_is_the_cpus(void)
{
	transfer(counted_node(), HOST, job.arg * COMP_CHUNK_MAX, 1);
	CHECK_EQ(standin->launches > 0,
		 job.rank == 1 && job.arg > 12 && !strcmp(job.test->codec, "842"));
}

static void lone_short_message_launches_nothing(void)
{
	struct node *node;

	gpu_use(0);
	need_standin();
	setting("LINK_SPEED", "10G");
	node = NODE(.caps = FI_TAGGED | FI_HMEM);
	for (uint32_t seed = 0; seed < 20; seed++) {
		carry(node, DEVICE, DEVICE, 8 * KIB, seed);
		barrier();
	}
	CHECK_EQ(standin->launches, 0);
	carry(node, DEVICE, DEVICE, CHUNKS, 1);
	CHECK_LT(0, standin->launches);
}

static void hosts_short_message_launches_nothing(void)
{
	struct node *node = gpu_node();

	need_standin();
	carry(node, HOST, DEVICE, MEDIUM, 1);
	if (job.rank == 1)
		CHECK_LT(stats_of(node).rx_wire_bytes, MEDIUM / 2.0);
	CHECK_EQ(standin->launches, 0);
}

static void meet(struct node *node)
{
	for (int i = 0; i < job.size; i++) {
		uint8_t *in = start_recv(node, SMALL, TAG);

		AWAIT(start_send(node, (job.rank + i) % job.size, SMALL, TAG, 1));
		finish_recv(in, SMALL, 1);
	}
	barrier();
}

/* Rank 0's device is paused under rank 1's write, which holds up that rank's next one alone. */
static void write_waits_only_for_its_own_peer(void)
{
	struct node *node = gpu_node();
	uint8_t *host = region_new(node, 2 * SMALL, FI_REMOTE_WRITE, KEY + 1);
	struct buffer region = buffer_new(DEVICE, 0, NULL, MEDIUM);
	uint8_t *large = data_new(MEDIUM, 1), *small = data_new(SMALL, job.rank);
	struct fid_mr *mr;

	need_standin();
	OK(fi_mr_reg(node->domain, region.ptr, MEDIUM, FI_REMOTE_WRITE, 0, KEY, 0, &mr, NULL));
	node_adopt(node, &mr->fid);
	node->other = node->peer[0];
	meet(node);
	if (job.rank == 1) {
		await_notice(0);
		post_write(node, large, MEDIUM, 0, KEY, FI_DELIVERY_COMPLETE);
		post_write(node, small, SMALL, 0, KEY + 1, FI_DELIVERY_COMPLETE);
		AWAIT(large);
		AWAIT(small);
	} else if (job.rank == 2) {
		await_notice(0);
		post_write(node, small, SMALL, SMALL, KEY + 1, FI_DELIVERY_COMPLETE);
		AWAIT(small);
		notify(0);
	} else {
		standin->paused = true;
		notify(1);
		PROGRESS_UNTIL(stats_of(node).rx_plain_bytes > MEDIUM);
		progress_for(0.02);
		notify(2);
		await_notice(2);
		VERIFY(host + SMALL, SMALL, 2);
		CHECK(untouched(host, SMALL));
		standin->paused = false;
	}
	barrier();
	if (job.rank == 0) {
		VERIFY(host, SMALL, 1);
		BUFFER_VERIFY(&region, 1);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_ARG(cpu_copies_nothing, 0, .codec = "none"),
		CASE_ARG(cpu_copies_nothing, 0, .codec = "pack"),
		CASE_ARG(cpu_copies_nothing, 0, .codec = "lz4"),
		CASE_ARG(cpu_copies_nothing, 0, .codec = "zstd"),
		CASE_ARG(cpu_copies_nothing, 0, .codec = "842"),
		CASE_ARG(cpu_copies_nothing, 0, .codec = "auto"),
		CASE_ARG(cpu_copies_nothing, NOISE, .codec = "pack"),
		CASE_ARG(cpu_copies_nothing_with_checksums, 0, .codec = "none"),
		CASE_ARG(cpu_copies_nothing_with_checksums, 0, .codec = "zstd"),
		CASE_ARG(cpu_copies_nothing_with_checksums, NOISE, .codec = "lz4"),
		CASE(cpu_copies_nothing_of_short_chunks, .codec = "lz4"),
		CASE_ARG(cpu_copies_nothing_of_an_iovec, 0, .codec = "lz4"),
		CASE_ARG(cpu_copies_nothing_of_an_iovec, NOISE, .codec = "auto"),
		CASE_ARG(cpu_copies_nothing_of_an_unexpected_message, 0, .codec = "pack"),
		CASE_ARG(cpu_copies_nothing_of_an_unexpected_message, NOISE, .codec = "auto"),
		CASE(cpu_copies_only_the_lead_of_a_hosts_chunk, .codec = "none"),
		CASE(launches_take_batches),
		CASE(idle_poll_calls_no_driver, .codec = "pack"),
		CASE(idle_poll_calls_no_driver, .codec = "none"),
		CASE(idle_poll_of_a_peers_copy_calls_no_driver, .shm = true),
		CASE_ARG(slow_decoder_is_the_cpus, 14, .codec = "lz4"),
		CASE_ARG(slow_decoder_is_the_cpus, 4, .codec = "842"),
		CASE_ARG(slow_decoder_is_the_cpus, 14, .codec = "842"),
		AUTO(lone_short_message_launches_nothing),
		AUTO(hosts_short_message_launches_nothing),
		CASE(write_waits_only_for_its_own_peer, .ranks = 3),
		CASE(write_waits_only_for_its_own_peer, .ranks = 3, .shm = true),
	};

	return run_for_each_codec(argc, argv, cases, ARRAY_SIZE(cases));
}
