/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls that are unsupported, out of turn or beyond a limit fail cleanly and do no harm. */
#include "harness/harness.h"

#include <rdma/fi_collective.h>
#include <rdma/fi_trigger.h>

static void unsupported_calls(void)
{
	struct node *node = NODE();
	struct fi_collective_attr collective = { .op = FI_SUM, .datatype = FI_INT32 };
	struct fi_poll_attr poll_attr = { 0 };
	struct fid_poll *poll_set;
	struct fid_stx *stx;
	struct fid_ep *ep;
	struct fid_mc *mc;
	size_t value = 0, len = sizeof(value);
	void *ops;

	CHECK_EQ(fi_scalable_ep(node->domain, node->info, &ep, NULL), -FI_ENOSYS);
	CHECK_EQ(fi_stx_context(node->domain, node->info->tx_attr, &stx, NULL), -FI_ENOSYS);
	CHECK_EQ(fi_srx_context(node->domain, node->info->rx_attr, &ep, NULL), -FI_ENOSYS);
	CHECK_EQ(fi_tx_context(node->ep, 0, NULL, &ep, NULL), -FI_ENOSYS);
	CHECK_EQ(fi_rx_context(node->ep, 0, NULL, &ep, NULL), -FI_ENOSYS);
	/* fi_poll_open() is this call, but newer headers warn of its use. */
	CHECK_EQ(node->domain->ops->poll_open(node->domain, &poll_attr, &poll_set), -FI_ENOSYS);
	CHECK_EQ(fi_query_collective(node->domain, FI_ALLREDUCE, &collective, 0), -FI_ENOSYS);
	CHECK_EQ(fi_join(node->ep, node->name[0], 0, &mc, NULL), -FI_ENOSYS);
	CHECK_EQ(fi_connect(node->ep, node->name[0], NULL, 0), -FI_ENOSYS);
	CHECK_EQ(fi_open_ops(&node->ep->fid, "absent", 0, &ops, NULL), -FI_ENOSYS);
	CHECK_EQ(fi_control(&node->ep->fid, -1, NULL), -FI_ENOSYS);
	CHECK_EQ(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, 9999, &value, &len), -FI_ENOPROTOOPT);
	CHECK_EQ(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, 9999, &value, len), -FI_ENOPROTOOPT);
	ring_exchange(node, SMALL);
}

#define REFUSED(call) \
	do { \
		ssize_t ret; \
		PROGRESS_UNTIL((ret = (call)) != -FI_EAGAIN); \
		CHECK(ret < 0); \
	} while (0)

static void unsupported_flags(void)
{
	struct node *node = NODE();
	struct fi_triggered_context trigger = { .event_type = FI_TRIGGER_THRESHOLD };
	struct fi_msg msg = { .addr = node->other, .context = &trigger };
	struct fi_context unclaimed = { 0 };
	struct fi_msg_tagged claim = { .context = &unclaimed };

	REFUSED(fi_sendmsg(node->ep, &msg, FI_TRIGGER));
	REFUSED(fi_sendmsg(node->ep, &msg, FI_MULTICAST));
	REFUSED(fi_trecvmsg(node->ep, &claim, FI_CLAIM));
	ring_exchange(node, SMALL);
}

static void limits_are_enforced(void)
{
	struct node *node = NODE(.caps = ALL_CAPS);
	const struct fi_tx_attr *tx = node->info->tx_attr;
	size_t len = tx->inject_size + 1;
	uint8_t *buf = buf_new(len);
	struct iovec iov[16];
	struct fi_rma_iov remote[16];
	struct fi_msg msg = { iov, NULL, 1, .addr = node->other };
	struct fi_msg_rma rma = { iov,	       NULL,   1,
				  node->other, remote, .rma_iov_count = tx->rma_iov_limit + 1 };

	CHECK(tx->iov_limit < ARRAY_SIZE(iov) && tx->rma_iov_limit < ARRAY_SIZE(remote));
	for (size_t i = 0; i < ARRAY_SIZE(iov); i++) {
		iov[i] = (struct iovec){ buf, len };
		remote[i] = (struct fi_rma_iov){ .len = i ? 0 : len };
	}
	REFUSED(fi_inject(node->ep, buf, len, node->other));
	REFUSED(fi_tinject(node->ep, buf, len, node->other, 0));
	REFUSED(fi_inject_write(node->ep, buf, len, node->other, 0, 0));
	REFUSED(fi_sendmsg(node->ep, &msg, FI_INJECT));
	REFUSED(fi_sendv(node->ep, iov, NULL, tx->iov_limit + 1, node->other, NULL));
	REFUSED(fi_recvv(node->ep, iov, NULL, node->info->rx_attr->iov_limit + 1, 0, NULL));
	REFUSED(fi_writemsg(node->ep, &rma, 0));
	REFUSED(fi_readmsg(node->ep, &rma, 0));
	ring_exchange(node, SMALL);
}

static void unknown_addresses_are_refused(void)
{
	struct node *node = NODE();
	fi_addr_t unknown[] = { 1000, FI_ADDR_NOTAVAIL, node->other };
	char name[FI_NAME_MAX];
	size_t len = sizeof(name);

	OK(fi_av_remove(node->av, &node->other, 1, 0));
	for (size_t i = 0; i < ARRAY_SIZE(unknown); i++) {
		REFUSED(fi_send(node->ep, name, 1, NULL, unknown[i], NULL));
		REFUSED(fi_av_lookup(node->av, unknown[i], name, &len));
	}
}

static void endpoint_needs_its_resources(void)
{
	struct node *node = NODE();
	struct fid_ep *no_av, *no_cq;

	OK(fi_endpoint(node->domain, node->info, &no_av, NULL));
	OK(fi_ep_bind(no_av, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK_EQ(fi_enable(no_av), -FI_ENOAV);
	OK(fi_close(&no_av->fid));

	OK(fi_endpoint(node->domain, node->info, &no_cq, NULL));
	OK(fi_ep_bind(no_cq, &node->av->fid, 0));
	CHECK_EQ(fi_enable(no_cq), -FI_ENOCQ);
	CHECK_EQ(fi_send(no_cq, NULL, 0, NULL, node->other, NULL), -FI_EOPBADSTATE);
	OK(fi_close(&no_cq->fid));
	ring_exchange(node, SMALL);
}

static void objects_in_use_stay_open(void)
{
	struct node *node = NODE();

	CHECK_EQ(fi_close(&node->cq->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&node->av->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&node->domain->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&node->fabric->fid), -FI_EBUSY);
	ring_exchange(node, LARGE);
}

static const struct test_case cases[] = {
	CASE(unsupported_calls, .ranks = 1),
	CASE(unsupported_flags),
	CASE(limits_are_enforced),
	CASE(unknown_addresses_are_refused, .ranks = 1),
	CASE(endpoint_needs_its_resources, .ranks = 1),
	CASE(objects_in_use_stay_open, .ranks = 1),
};

TEST_MAIN(cases)
