/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Into device memory through comp, against the plain way: copies through pinned memory, and
 * libfabric's tcp between them, or its shm for a case on one node.
 */
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "../../test/cuda/steps.h"
#include "bench.h"

#define TURNS 3
#define ROUND_TRIPS 201
#define LATENCY_LEN_MAX (2 * MIB)

enum way {
	PLAIN,
	COMP,
	WAYS,
};

static struct node *nodes[WAYS];
static struct buffer staging;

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

/* Opens both ways, and starts the title of a table. */
static void start(enum memory source)
{
	static char shm_name[32];
	const bool linked = !job.test->shm && join_link();
	int gpus;

	/* Processes that share a GPU take turns on it. */
	CU(cuInit, 0);
	CU(cuDeviceGetCount, &gpus);
	gpu_use(gpus > 1 ? job.rank : 0);
	OK(unsetenv("FI_PROVIDER"));
	nodes[COMP] = open_over("tcp;ofi_comp", FI_TAGGED | FI_HMEM);
	/* To shm an address is the name of a file, which must be this rank's alone. */
	snprintf(shm_name, sizeof(shm_name), "gpu_bench.%d", (int)getpid());
	if (job.test->shm)
		job.addr = shm_name;
	nodes[PLAIN] = open_over(job.test->shm ? "shm" : "tcp", FI_TAGGED);
	staging = buffer_new(PINNED, 0, NULL, payload_len);
	if (job.rank == 0)
		printf("%s to device with %s, %s, %s, against copies and %s\n",
		       source == HOST ? "host" : "device", job.test->codec,
		       job.test->shm ? "on one node" : (linked ? "on a link" : "on loopback"),
		       gpus > 1 ? "with a GPU each" : "sharing a GPU",
		       nodes[PLAIN]->info->fabric_attr->prov_name);
}

/* What libfabric is given in place of the buffer. */
static struct buffer message_of(enum way way, const struct buffer *buffer)
{
	struct buffer message = way == PLAIN && buffer->memory == DEVICE ? staging : *buffer;

	message.len = buffer->len;
	return message;
}

static void send_by(enum way way, const struct buffer *buffer)
{
	const struct buffer message = message_of(way, buffer);

	if (message.ptr != buffer->ptr)
		CU(cuMemcpyDtoH, message.ptr, (CUdeviceptr)buffer->ptr, buffer->len);
	send_buffer(nodes[way], &message, TAG);
	AWAIT(message.ptr);
}

static void post_by(enum way way, const struct buffer *buffer)
{
	const struct buffer message = message_of(way, buffer);

	recv_buffer(nodes[way], &message, TAG);
}

/* Returns once the bytes are in device memory. */
static void receive_by(enum way way, const struct buffer *buffer)
{
	const struct buffer message = message_of(way, buffer);

	AWAIT(message.ptr);
	if (message.ptr != buffer->ptr) {
		CU(cuMemcpyHtoD, (CUdeviceptr)buffer->ptr, message.ptr, buffer->len);
		CU(cuStreamSynchronize, NULL);
	}
}

static double seconds_to_move(enum way way, const struct buffer *buffer)
{
	double begun;

	if (job.rank == 1)
		post_by(way, buffer);
	barrier();
	begun = now();
	if (job.rank == 0)
		send_by(way, buffer);
	else
		receive_by(way, buffer);
	barrier();
	return now() - begun;
}

/* The case's argument is the sender's kind of memory. */
void bench_transfer(void)
{
	uint8_t *data = buf_new(payload_len), *back = buf_new(payload_len);
	struct buffer buffer;
	double mean = 1;

	start(job.arg);
	buffer = buffer_new(job.rank ? DEVICE : job.arg, 0, NULL, payload_len);
	if (job.rank == 0)
		printf("%-24s %16s %10s %9s %11s\n", "", "copy+send GB/s", "comp GB/s", "speed-up",
		       "wire ratio");

	for (size_t i = 0; i < payload_count; i++) {
		const char *name = payload_load(i, data);
		struct fi_comp_stats before = stats_of(nodes[COMP]), after;
		double best[WAYS] = { INFINITY, INFINITY };

		for (int turn = 0; turn < WAYS * turns(TURNS); turn++) {
			const enum way way = turn % WAYS;

			wipe(back, payload_len);
			buffer_put(&buffer, job.rank ? back : data);
			best[way] = fmin(best[way], seconds_to_move(way, &buffer));
			if (buffer.memory == HOST)
				continue;
			CU(cuMemcpyDtoH, back, (CUdeviceptr)buffer.ptr, payload_len);
			OK(memcmp(back, data, payload_len));
		}
		after = stats_of(nodes[COMP]);
		mean *= pow(best[PLAIN] / best[COMP], 1 / (double)payload_count);
		if (job.rank == 0)
			printf("%-24s %16.3f %10.3f %9.2f %11.2f\n", name,
			       (double)payload_len / best[PLAIN] / 1e9,
			       (double)payload_len / best[COMP] / 1e9, best[PLAIN] / best[COMP],
			       (double)(after.tx_plain_bytes - before.tx_plain_bytes) /
				       (double)(after.tx_wire_bytes - before.tx_wire_bytes));
	}
	if (job.rank == 0)
		printf("%-24s %37.2f\n", "geometric mean", mean);
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Half of the median round trip, in microseconds. Rank 1 sends back what it gets. */
static double latency_of(enum way way, const uint8_t *data, size_t len)
{
	const struct buffer out = buffer_new(DEVICE, 0, data, len);
	const struct buffer in = buffer_new(DEVICE, 0, NULL, len);
	const int count = turns(ROUND_TRIPS);
	double times[ROUND_TRIPS];

	barrier();
	for (int i = 0; i < count; i++) {
		const double begun = now();

		if (job.rank == 0)
			send_by(way, &out);
		post_by(way, &in);
		receive_by(way, &in);
		if (job.rank == 1)
			send_by(way, &in);
		times[i] = now() - begun;
	}
	OK(memcmp(buffer_get(&in), data, len));
	qsort(times, count, sizeof(*times), by_value);
	return times[count / 2] / 2 * 1e6;
}

void bench_latency(void)
{
	uint8_t *data = buf_new(payload_len);
	const char *name = payload_load(0, data);

	start(DEVICE);
	if (job.rank == 0)
		printf("%-24s %16s %10s %9s\n", name, "copy+send us", "comp us", "speed-up");
	for (size_t len = 8; len <= MIN(payload_len, LATENCY_LEN_MAX); len *= 8) {
		const double plain = latency_of(PLAIN, data, len),
			     comp = latency_of(COMP, data, len);

		if (job.rank == 0)
			printf("%18zu bytes %16.1f %10.1f %9.2f\n", len, plain, comp, plain / comp);
	}
}
