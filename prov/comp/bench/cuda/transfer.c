/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Into device memory through comp, against plain tcp with copies through pinned memory. The case's
 * argument is the sender's kind of memory.
 */
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "../../test/cuda/steps.h"
#include "bench.h"

#define TURNS 3

static const char *wanted;

static void name_provider(struct fi_info *hints)
{
	hints->fabric_attr->prov_name = strdup(wanted);
}

static struct node *open_over(const char *provider, uint64_t caps)
{
	job.provider = wanted = provider;
	return NODE(.caps = caps, .edit_hints = name_provider);
}

/* Under prov/comp/test/beds/two-hosts, rank 1 moves to the far end of the link. */
static bool join_link(void)
{
	int fd;

	if (!getenv("ON_HOST"))
		return false;
	job.addr = job.rank ? "10.77.0.2" : "10.77.0.1";
	if (job.rank == 0)
		return true;
	fd = open("/run/netns/host2", O_RDONLY | O_CLOEXEC);
	CHECK(fd >= 0);
	OK(setns(fd, CLONE_NEWNET));
	close(fd);
	return true;
}

/* Returns the seconds until the bytes are in the receiver's device memory. staging may be NULL. */
static double move(struct node *node, const struct buffer *buffer, const struct buffer *staging)
{
	const struct buffer *message = staging && buffer->memory == DEVICE ? staging : buffer;
	double start;

	if (job.rank == 1)
		recv_buffer(node, message, TAG);
	barrier();
	start = now();
	if (job.rank == 0 && message == staging)
		CU(cuMemcpyDtoH, staging->ptr, (CUdeviceptr)buffer->ptr, buffer->len);
	if (job.rank == 0)
		send_buffer(node, message, TAG);
	AWAIT(message->ptr);
	if (job.rank == 1 && staging) {
		CU(cuMemcpyHtoD, (CUdeviceptr)buffer->ptr, staging->ptr, buffer->len);
		CU(cuStreamSynchronize, NULL);
	}
	barrier();
	return now() - start;
}

void bench_transfer(void)
{
	uint8_t *data = buf_new(payload_len), *back = buf_new(payload_len);
	const bool linked = join_link();
	struct buffer buffer, staging;
	struct node *nodes[2];
	double mean = 1;

	gpu_use(0);
	OK(unsetenv("FI_PROVIDER"));
	nodes[0] = open_over("tcp", FI_TAGGED);
	nodes[1] = open_over("tcp;ofi_comp", FI_TAGGED | FI_HMEM);
	buffer = buffer_new(job.rank ? DEVICE : job.arg, 0, NULL, payload_len);
	staging = buffer_new(PINNED, 0, NULL, payload_len);
	if (job.rank == 0)
		printf("%s to device with %s over %s, on %s\n%-24s %16s %10s %9s %11s\n",
		       job.arg == HOST ? "host" : "device", job.test->codec,
		       nodes[0]->info->fabric_attr->prov_name, linked ? "a link" : "loopback", "",
		       "copy+send GB/s", "comp GB/s", "speed-up", "wire ratio");

	for (size_t i = 0; i < payload_count; i++) {
		const char *name = payload_load(i, data);
		struct fi_comp_stats before = stats_of(nodes[1]), after;
		double best[2] = { INFINITY, INFINITY };

		for (int turn = 0; turn < 2 * turns(TURNS); turn++) {
			const int comp = turn % 2;

			wipe(back, payload_len);
			buffer_put(&buffer, job.rank ? back : data);
			best[comp] = fmin(best[comp],
					  move(nodes[comp], &buffer, comp ? NULL : &staging));
			if (buffer.memory == HOST)
				continue;
			CU(cuMemcpyDtoH, back, (CUdeviceptr)buffer.ptr, payload_len);
			OK(memcmp(back, data, payload_len));
		}
		after = stats_of(nodes[1]);
		mean *= pow(best[0] / best[1], 1 / (double)payload_count);
		if (job.rank == 0)
			printf("%-24s %16.3f %10.3f %9.2f %11.2f\n", name,
			       (double)payload_len / best[0] / 1e9,
			       (double)payload_len / best[1] / 1e9, best[0] / best[1],
			       (double)(after.tx_plain_bytes - before.tx_plain_bytes) /
				       (double)(after.tx_wire_bytes - before.tx_wire_bytes));
	}
	if (job.rank == 0)
		printf("%-24s %37.2f\n", "geometric mean", mean);
}
