/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One side of the demo: an ordinary libfabric program, over whichever provider FI_PROVIDER names.
 *
 *   transfer send|receive DIR ADDRESS
 *
 * The sides meet through files in DIR, and each listens on its own ADDRESS. Both run the solver,
 * so that the receiver knows every byte to expect. The sender prints MB/s in the median round and
 * payload bytes for each byte that it passed to the network.
 */
#include "wave.h"

#include <errno.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_comp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	SNAPSHOTS = 48,
	ROUNDS = 5,
	WINDOW = 4
};

/* Retries while the provider is busy. */
#define MUST(call) \
	do { \
		ssize_t ret; \
		while ((ret = (call)) == -FI_EAGAIN) \
			progress(); \
		if (ret < 0) \
			die(#call, fi_strerror((int)-ret)); \
	} while (0)

static struct wave_field computed[SNAPSHOTS], received[SNAPSHOTS];
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;
static fi_addr_t peer;
static size_t pending;
static bool sender;

static _Noreturn void die(const char *what, const char *why)
{
	fprintf(stderr, "demo: %s: %s\n", what, why);
	exit(1);
}

static void progress(void)
{
	struct fi_cq_entry entries[WINDOW];
	struct fi_cq_err_entry error = { 0 };
	ssize_t count = fi_cq_read(cq, entries, WINDOW);

	if (count > 0)
		pending -= count;
	else if (count == -FI_EAVAIL && fi_cq_readerr(cq, &error, 0) == 1)
		die("a transfer failed", fi_strerror(error.err));
	else if (count != -FI_EAGAIN)
		die("fi_cq_read", fi_strerror((int)-count));
}

static void wait_until(size_t most_pending)
{
	while (pending > most_pending)
		progress();
}

static void post(bool send, void *data, size_t bytes)
{
	wait_until(WINDOW - 1);
	if (send)
		MUST(fi_send(ep, data, bytes, NULL, peer, NULL));
	else
		MUST(fi_recv(ep, data, bytes, NULL, FI_ADDR_UNSPEC, NULL));
	pending++;
}

/* The sender returns once the receiver has got this far. */
static void await_receiver(void)
{
	char token = 0;

	wait_until(0);
	post(!sender, &token, 1);
	wait_until(0);
}

static void open_endpoint(const char *address)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_info *hints = fi_allocinfo(), *info;

	if (!hints)
		die("fi_allocinfo", fi_strerror(FI_ENOMEM));
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	MUST(fi_getinfo(FI_VERSION(1, 17), address, NULL, FI_SOURCE, hints, &info));
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_av_open(domain, &av_attr, &av, NULL));
	MUST(fi_cq_open(domain, &cq_attr, &cq, NULL));
	MUST(fi_endpoint(domain, info, &ep, NULL));
	MUST(fi_ep_bind(ep, &av->fid, 0));
	MUST(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(ep));
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

static void close_endpoint(void)
{
	MUST(fi_close(&ep->fid));
	MUST(fi_close(&cq->fid));
	MUST(fi_close(&av->fid));
	MUST(fi_close(&domain->fid));
	MUST(fi_close(&fabric->fid));
}

static void meet_peer(void)
{
	const char *mine = sender ? "sender" : "receiver", *theirs = sender ? "receiver" : "sender";
	const char *draft = sender ? "sender.new" : "receiver.new";
	char name[FI_NAME_MAX] = { 0 };
	size_t length = sizeof(name);
	FILE *file;

	MUST(fi_getname(&ep->fid, name, &length));
	file = fopen(draft, "wb");
	if (!file || fwrite(name, sizeof(name), 1, file) != 1 || fclose(file) ||
	    rename(draft, mine))
		die(mine, strerror(errno));
	while (!(file = fopen(theirs, "rb")))
		usleep(1000);
	if (fread(name, sizeof(name), 1, file) != 1 || fclose(file) ||
	    fi_av_insert(av, name, 1, &peer, 0, NULL) != 1)
		die(theirs, "not an address");
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Returns the seconds until the last snapshot was in the receiver's memory. */
static double run_round(void)
{
	double start, seconds;

	if (!sender)
		memset(received, 0xa5, sizeof(received));
	await_receiver();
	start = now();
	for (size_t i = 0; i < SNAPSHOTS; i++)
		post(sender, sender ? &computed[i] : &received[i], sizeof(computed[i]));
	await_receiver();
	seconds = now() - start;
	if (!sender && memcmp((char *)received, (char *)computed, sizeof(computed)) != 0)
		die("receive", "the bytes differ from those that were sent");
	return seconds;
}

/* A provider that is not comp has no such operations, and sends the payload as it is. */
static double wire_ratio(void)
{
	struct fi_comp_stats stats = { .size = sizeof(stats) };
	struct fi_comp_ops *ops;

	if (fi_open_ops(&ep->fid, FI_COMP_OPS, 0, (void **)&ops, NULL))
		return 1;
	MUST(ops->get_stats(ep, &stats));
	return (double)stats.tx_plain_bytes / (double)stats.tx_wire_bytes;
}

static int compare_doubles(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

int main(int argc, char **argv)
{
	double seconds[ROUNDS];

	if (argc != 4 || (strcmp(argv[1], "send") != 0 && strcmp(argv[1], "receive") != 0))
		die("usage", "transfer send|receive DIR ADDRESS");
	sender = !strcmp(argv[1], "send");
	if (chdir(argv[2]))
		die(argv[2], strerror(errno));

	wave_solve(computed, SNAPSHOTS);
	open_endpoint(argv[3]);
	meet_peer();
	for (int i = 0; i < ROUNDS; i++)
		seconds[i] = run_round();
	await_receiver();

	qsort(seconds, ROUNDS, sizeof(seconds[0]), compare_doubles);
	if (sender)
		printf("%.1f %.3f\n", sizeof(computed) / seconds[ROUNDS / 2] / 1e6, wire_ratio());
	close_endpoint();
	return 0;
}
