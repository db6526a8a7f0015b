/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies by RDMA read both ways, since only a read's completion says that it has landed. */
#include "transport/ofi/loopback.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/limits.h"
#include "base/name.h"
#include "transport/ofi/cm.h"

#define BOUNCE_SIZE COMP_KB(64)
#define QUEUE_SIZE 4
/* verbs 1.17 sets room aside for each end's receive queue, and refuses a read if none is left. */
#define CQ_SIZE ((size_t)(ENDS + 1) * QUEUE_SIZE)
/* The connection manager is the kernel's own, and answers in milliseconds if it is going to. */
#define CONNECT_WAIT (5 * COMP_SECOND)

enum {
	CONNECTOR,
	ACCEPTOR,
	ENDS
};

struct comp_loopback {
	struct fid_domain *domain;
	struct comp_cm cm;
	struct fid_cq *cq;
	struct fid_ep *ends[ENDS];
	struct fid_mr *bounce_mr;
	size_t step;
	char bounce[BOUNCE_SIZE];
};

static int open_end(struct comp_loopback *loopback, struct fi_info *entry, int end)
{
	struct fid_ep *ep;
	int ret = fi_endpoint(loopback->domain, entry, &ep, NULL);

	if (ret)
		return ret;
	loopback->ends[end] = ep;
	ret = fi_ep_bind(ep, &loopback->cq->fid, FI_TRANSMIT | FI_RECV);
	if (!ret)
		ret = fi_ep_bind(ep, &loopback->cm.eq->fid, 0);
	return ret ? ret : fi_enable(ep);
}

static int take_request(struct comp_loopback *loopback, struct comp_listener *listener,
			struct fi_info entry)
{
	struct comp_cm_event event;
	int ret;

	if (!comp_cm_poll(&listener->cm, &event) || !event.request)
		return 0;
	entry.handle = event.request->handle;
	ret = open_end(loopback, &entry, ACCEPTOR);
	if (!loopback->ends[ACCEPTOR])
		fi_reject(listener->pep, entry.handle, NULL, 0);
	fi_freeinfo(event.request);
	return ret ? ret : fi_accept(loopback->ends[ACCEPTOR], NULL, 0);
}

static int join_ends(struct comp_loopback *loopback, struct comp_listener *listener,
		     const struct fi_info *entry)
{
	int64_t deadline = comp_now() + CONNECT_WAIT;
	struct fi_info outward = *entry;
	uint8_t name[COMP_NAME_MAX];
	struct comp_cm_event event;
	int ret = fi_listen(listener->pep);

	outward.dest_addr = name;
	outward.dest_addrlen = sizeof(name);
	if (!ret)
		ret = fi_getname(&listener->pep->fid, name, &outward.dest_addrlen);
	if (!ret)
		ret = open_end(loopback, &outward, CONNECTOR);
	if (!ret)
		ret = fi_connect(loopback->ends[CONNECTOR], name, NULL, 0);
	for (int up = 0; !ret && up < ENDS;) {
		if (comp_now() > deadline)
			return -FI_ETIMEDOUT;
		if (!loopback->ends[ACCEPTOR])
			ret = take_request(loopback, listener, *entry);
		if (ret || !comp_cm_poll(&loopback->cm, &event))
			continue;
		if (event.type != FI_CONNECTED)
			return event.error ? -event.error : -FI_ECONNRESET;
		up++;
	}
	return ret;
}

static int connect_to_self(struct comp_loopback *loopback, const struct comp_lower *lower)
{
	struct fi_info entry = *lower->info;
	struct fi_ep_attr ep = *entry.ep_attr;
	struct fi_tx_attr tx = *entry.tx_attr;
	struct fi_rx_attr rx = *entry.rx_attr;
	struct comp_listener listener;
	int ret;

	ep.rx_ctx_cnt = 1;
	tx.size = rx.size = QUEUE_SIZE;
	entry.ep_attr = &ep;
	entry.tx_attr = &tx;
	entry.rx_attr = &rx;
	ret = comp_listener_open(&listener, lower, &entry);
	if (ret)
		return ret;
	ret = join_ends(loopback, &listener, &entry);
	comp_listener_close(&listener);
	return ret;
}

int comp_loopback_open(const struct comp_lower *lower, struct fid_domain *domain,
		       struct comp_loopback **out)
{
	struct fi_cq_attr attr = { .size = CQ_SIZE, .format = FI_CQ_FORMAT_MSG };
	struct comp_loopback *loopback = calloc(1, sizeof(*loopback));
	struct fid_cq *cq;
	struct fid_mr *mr;
	int ret;

	if (!loopback)
		return -FI_ENOMEM;
	loopback->domain = domain;
	loopback->step = MIN(BOUNCE_SIZE, lower->info->ep_attr->max_msg_size);
	ret = fi_cq_open(domain, &attr, &cq, NULL);
	if (ret)
		goto close;
	loopback->cq = cq;
	ret = fi_mr_reg(domain, loopback->bounce, BOUNCE_SIZE, FI_RECV | FI_READ | FI_REMOTE_READ,
			0, 0, 0, &mr, NULL);
	if (ret)
		goto close;
	loopback->bounce_mr = mr;
	ret = comp_cm_open(&loopback->cm, lower->fabric);
	if (!ret)
		ret = connect_to_self(loopback, lower);
	if (ret)
		goto close;
	*out = loopback;
	return 0;

close:
	comp_loopback_close(loopback);
	return ret;
}

void comp_loopback_close(struct comp_loopback *loopback)
{
	for (int end = 0; end < ENDS; end++) {
		if (loopback->ends[end])
			fi_close(&loopback->ends[end]->fid);
	}
	comp_cm_close(&loopback->cm);
	if (loopback->bounce_mr)
		fi_close(&loopback->bounce_mr->fid);
	if (loopback->cq)
		fi_close(&loopback->cq->fid);
	free(loopback);
}

struct fid_ep *comp_loopback_ep(const struct comp_loopback *loopback)
{
	return loopback->ends[CONNECTOR];
}

/* The NIC's limit on retries ends the wait, if nothing else does. */
static int read_now(struct comp_loopback *loopback, void *dst, struct fid_mr *dst_mr,
		    const void *src, struct fid_mr *src_mr, size_t len)
{
	struct fi_cq_msg_entry entry;
	ssize_t ret = fi_read(loopback->ends[CONNECTOR], dst, len, fi_mr_desc(dst_mr), 0,
			      (uintptr_t)src, fi_mr_key(src_mr), loopback);

	if (ret)
		return -FI_EIO;
	while ((ret = fi_cq_read(loopback->cq, &entry, 1)) == -FI_EAGAIN)
		;
	return ret == 1 ? 0 : -FI_EIO;
}

int comp_loopback_copy(struct comp_loopback *loopback, struct iovec memory, struct fid_mr *mr,
		       void *host, bool out)
{
	for (size_t done = 0; done < memory.iov_len; done += loopback->step) {
		size_t len = MIN(memory.iov_len - done, loopback->step);
		char *there = (char *)memory.iov_base + done, *here = (char *)host + done;
		int ret;

		if (!out)
			memcpy(loopback->bounce, here, len);
		ret = out ? read_now(loopback, loopback->bounce, loopback->bounce_mr, there, mr,
				     len)
			  : read_now(loopback, there, mr, loopback->bounce, loopback->bounce_mr,
				     len);
		if (ret)
			return ret;
		if (out)
			memcpy(here, loopback->bounce, len);
	}
	return 0;
}
