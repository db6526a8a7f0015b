/* SPDX-License-Identifier: BSD-2-Clause */
/* One of two processes that talk through an ordinary libfabric endpoint. */
#include "pair.h"

#include <errno.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_comp.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	WINDOW = 4,
	KEY = 1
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

static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;
static struct fid_mr *mr;
static fi_addr_t peer;
static size_t pending;
static bool sender;

_Noreturn void die(const char *what, const char *why)
{
	fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, why);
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

void pair_post(bool send, void *data, size_t bytes)
{
	wait_until(WINDOW - 1);
	if (send)
		MUST(fi_send(ep, data, bytes, NULL, peer, NULL));
	else
		MUST(fi_recv(ep, data, bytes, NULL, FI_ADDR_UNSPEC, NULL));
	pending++;
}

void pair_write(void *data, size_t bytes, size_t offset, bool delivered)
{
	struct fi_msg_rma msg = { .msg_iov = &(struct iovec){ data, bytes },
				  .iov_count = 1,
				  .addr = peer,
				  .rma_iov = &(struct fi_rma_iov){ offset, bytes, KEY },
				  .rma_iov_count = 1 };

	wait_until(WINDOW - 1);
	MUST(fi_writemsg(ep, &msg, FI_COMPLETION | (delivered ? FI_DELIVERY_COMPLETE : 0)));
	pending++;
}

void pair_wait(void)
{
	wait_until(0);
}

void pair_barrier(void)
{
	char token = 0;

	pair_wait();
	pair_post(sender, &token, 1);
	pair_wait();
	pair_post(!sender, &token, 1);
	pair_wait();
}

static void open_endpoint(const char *address, bool rma)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_info *hints = fi_allocinfo(), *info;

	if (!hints)
		die("fi_allocinfo", fi_strerror(FI_ENOMEM));
	hints->caps = FI_MSG | (rma ? FI_RMA : 0);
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

void pair_close(void)
{
	MUST(fi_close(&ep->fid));
	if (mr)
		MUST(fi_close(&mr->fid));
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

void pair_open(bool is_sender, const char *dir, const char *address, void *target, size_t bytes)
{
	sender = is_sender;
	if (chdir(dir))
		die(dir, strerror(errno));
	open_endpoint(address, target);
	if (target)
		MUST(fi_mr_reg(domain, target, bytes, FI_REMOTE_WRITE, 0, KEY, 0, &mr, NULL));
	meet_peer();
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* A provider that is not comp has no such operations, and sends the payload as it is. */
double pair_wire_ratio(void)
{
	struct fi_comp_stats stats = { .size = sizeof(stats) };
	struct fi_comp_ops *ops;

	if (fi_open_ops(&ep->fid, FI_COMP_OPS, 0, (void **)&ops, NULL))
		return 1;
	MUST(ops->get_stats(ep, &stats));
	return (double)stats.tx_plain_bytes / (double)stats.tx_wire_bytes;
}
