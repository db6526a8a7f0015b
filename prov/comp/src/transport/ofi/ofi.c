/* SPDX-License-Identifier: BSD-2-Clause */
/* The ofi transport of one domain: opening it, polling it and sleeping on it. */
#include <assert.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/hot.h"
#include "base/log.h"
#include "transport/ofi/conn.h"

#define CQ_SIZE 16384
#define BATCH 16
/* Reads of the CQ in one poll, after which the application gets a turn. */
#define ROUNDS 16
/* Visiting this many idle endpoints costs as much as asking their descriptor first. */
#define WALK_MAX 8
#define IDLE_POLL_WEIGHT 32

enum {
	CQ_FD,
	EQ_FD
};

static int error_of(const struct ofi *ofi, const struct fi_cq_err_entry *failure)
{
	if (failure->prov_errno && failure->prov_errno == ofi->lower->quirks->access_errno)
		return FI_EACCES;
	return failure->err ? abs(failure->err) : FI_EIO;
}

/* Returns the number of completions. */
static size_t read_cq(struct ofi *ofi)
{
	struct fi_cq_msg_entry entries[BATCH];
	ssize_t count = fi_cq_read(ofi->cq, entries, BATCH);

	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry failure = { 0 };

		if (fi_cq_readerr(ofi->cq, &failure, 0) == 1 && failure.op_context)
			ofi->carrier->complete(ofi, failure.op_context, 0, error_of(ofi, &failure));
		return 1;
	}
	for (ssize_t i = 0; i < count; i++)
		ofi->carrier->complete(ofi, entries[i].op_context, entries[i].len, 0);
	ofi->again |= count == BATCH;
	return count > 0 ? count : 0;
}

static bool cq_may_sleep(struct ofi *ofi)
{
	struct fid *cq = &ofi->cq->fid;

	return fi_trywait(ofi->lower->fabric, &cq, 1) != -FI_EAGAIN;
}

static bool is_still_quiet(struct ofi *ofi)
{
	struct pollfd news = { .fd = ofi->transport.fds[CQ_FD], .events = POLLIN };

	ofi->quiet = !poll(&news, 1, 0);
	return ofi->quiet;
}

static bool is_eq_due(struct ofi *ofi)
{
	if (!ofi->eq_due)
		return false;
	ofi->eq_due = MAX(ofi->eq_due - (ofi->received ? 1 : IDLE_POLL_WEIGHT), 0);
	return !ofi->eq_due;
}

static COMP_HOT bool ofi_poll(struct comp_transport *transport)
{
	struct ofi *ofi = ofi_of(transport);
	bool burst = ofi->received;
	bool news = (ofi->joining || is_eq_due(ofi)) && ofi_conn_take_events(ofi);
	size_t count, rounds = ROUNDS;

	if (ofi->quiet && is_still_quiet(ofi))
		return news;
	/* A read that finds nothing would delay a lone packet, so only a burst gets another. */
	ofi->received = false;
	do {
		ofi->again = false;
		count = read_cq(ofi);
		news |= count;
	} while (count &&
		 (transport->has_events || ((ofi->again || (burst && ofi->received)) && --rounds)));
	if (transport->has_events && !count) {
		ofi_conn_reap(ofi);
		return true;
	}
	if (!news && transport->conn_count > WALK_MAX && ofi->lower->quirks->walks_endpoints)
		ofi->quiet = cq_may_sleep(ofi);
	return news;
}

static bool ofi_may_sleep(struct comp_transport *transport)
{
	struct ofi *ofi = ofi_of(transport);

	/* Reading the EQ may drive the data path too, so the CQ comes last. */
	return !ofi_conn_take_events(ofi) && comp_cm_may_sleep(&ofi->cm) &&
	       !transport->has_events && cq_may_sleep(ofi);
}

/* To stderr, since libfabric's log is off by default, and the error says only "no memory". */
COMP_APART void ofi_explain_pinning(const struct ofi *ofi, int ret)
{
	static atomic_bool said;
	struct rlimit limit;

	if (!ofi->lower->quirks->rdma || (ret != -FI_ENOMEM && ret != -FI_EPERM) ||
	    getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY ||
	    atomic_exchange(&said, true))
		return;
	fprintf(stderr,
		"ofi_comp: %s cannot pin memory, and RLIMIT_MEMLOCK is %zu KiB; "
		"raise it, as with 'ulimit -l unlimited'\n",
		ofi->lower->name, (size_t)(limit.rlim_cur / COMP_KB(1)));
}

static void take_events(struct comp_watch *watch)
{
	struct ofi *ofi = container_of(watch, struct ofi, watch);

	ofi_conn_take_events(ofi);
	comp_cm_may_sleep(&ofi->cm);
}

static int open_queues(struct ofi *ofi)
{
	struct fi_cq_attr attr = { .size = CQ_SIZE,
				   .format = FI_CQ_FORMAT_MSG,
				   .wait_obj = FI_WAIT_FD };
	struct fid_domain *domain;
	struct fid_cq *cq;
	int ret = fi_domain(ofi->lower->fabric, ofi->lower->info, &domain, NULL);

	if (ret)
		return ret;
	ofi->domain = domain;
	ret = fi_cq_open(domain, &attr, &cq, NULL);
	if (ret)
		return ret;
	ofi->cq = cq;
	ret = fi_control(&cq->fid, FI_GETWAIT, &ofi->transport.fds[CQ_FD]);
	if (!ret)
		ret = comp_cm_open(&ofi->cm, ofi->lower->fabric);
	ofi->transport.fds[EQ_FD] = ofi->cm.wait_fd;
	/* A stream that ends fails its receive. With a shared queue only the EQ tells. */
	if (!ret && ofi->lower->quirks->rdma)
		ret = comp_watch_add(ofi->watches, ofi->cm.wait_fd, &ofi->watch);
	return ret;
}

int comp_ofi_open(const struct comp_lower *lower, struct comp_watch_set *watches,
		  struct comp_transport **out)
{
	const struct ofi_carrier *carrier = lower->quirks->rdma ? &ofi_rdma : &ofi_stream;
	struct ofi *ofi = calloc(1, carrier->size);
	int ret;

	if (!ofi)
		return -FI_ENOMEM;
	*ofi = (struct ofi){
		.transport.ops = &ofi->ops,
		.ops = { .open = ofi_port_open_conn, .poll = ofi_poll, .may_sleep = ofi_may_sleep },
		.carrier = carrier,
		.lower = lower,
		.watch.readable = take_events,
		.watches = watches,
	};
	TAILQ_INIT(&ofi->ended);
	ofi_conn_fill(&ofi->ops);
	carrier->fill(&ofi->transport, &ofi->ops);
	if (lower->hmem)
		ofi_hmem_fill(&ofi->transport, &ofi->ops);
	ret = open_queues(ofi);
	if (!ret && carrier->open)
		ret = carrier->open(ofi);
	if (ret) {
		COMP_WARN("cannot open a %s domain: %s", lower->name, fi_strerror(-ret));
		ofi_explain_pinning(ofi, ret);
		comp_ofi_close(&ofi->transport);
		return ret;
	}
	*out = &ofi->transport;
	return 0;
}

void comp_ofi_close(struct comp_transport *transport)
{
	struct ofi *ofi = ofi_of(transport);

	while (transport->has_events)
		ofi_poll(transport);
	assert(!transport->conn_count);
	ofi_hmem_close(ofi);
	if (ofi->carrier->close)
		ofi->carrier->close(ofi);
	comp_cm_close(&ofi->cm);
	if (ofi->cq)
		fi_close(&ofi->cq->fid);
	if (ofi->domain)
		fi_close(&ofi->domain->fid);
	free(ofi);
}
