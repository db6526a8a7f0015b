/* SPDX-License-Identifier: BSD-2-Clause */
/* The atomic calls, and the questions about them. */
#include <rdma/fi_atomic.h>

#include "fid/post.h"
#include "proto/arithmetic.h"

#define ONE_IOC(buf, count) (&(struct fi_ioc){ (void *)(buf), (count) })

/* A list of values, as the application gives it. */
struct values {
	const struct fi_ioc *ioc;
	void **desc;
	size_t count;
};

static const struct values none;

/* form is 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. */
static int max_count(enum fi_datatype datatype, enum fi_op op, uint64_t form, size_t *count)
{
	if (!comp_atomic_is_valid(datatype, op) ||
	    comp_atomic_compares(op) != (form == FI_COMPARE_ATOMIC) ||
	    (op == FI_ATOMIC_READ && !form))
		return -FI_EOPNOTSUPP;
	*count = comp_atomic_max_len(op) / comp_atomic_size(datatype);
	return 0;
}

int comp_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		      struct fi_atomic_attr *attr, uint64_t flags)
{
	int ret;

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return -FI_EBADFLAGS;
	ret = max_count(datatype, op, flags, &attr->count);
	if (!ret)
		attr->size = comp_atomic_size(datatype);
	return ret;
}

static int to_iov(struct values values, size_t size, struct iovec *iov)
{
	if (values.count > COMP_IOV_MAX)
		return -FI_EINVAL;
	for (size_t i = 0; i < values.count; i++) {
		if (values.ioc[i].count > COMP_EAGER_MAX)
			return -FI_EMSGSIZE;
		iov[i] = (struct iovec){ values.ioc[i].addr, values.ioc[i].count * size };
	}
	return 0;
}

static ssize_t post_msg(struct fid_ep *ep, uint64_t form, const struct fi_msg_atomic *msg,
			struct values compare, struct values result, uint64_t flags)
{
	struct values operands = { msg->msg_iov, msg->desc,
				   msg->op == FI_ATOMIC_READ ? 0 : msg->iov_count };
	struct iovec operand_iov[COMP_IOV_MAX], compare_iov[COMP_IOV_MAX], result_iov[COMP_IOV_MAX];
	struct fi_rma_iov ranges[COMP_IOV_MAX];
	struct comp_request request = { .iov = operand_iov,
					.desc = operands.desc,
					.iov_count = operands.count,
					.addr = msg->addr,
					.context = msg->context,
					.data = flags & FI_REMOTE_CQ_DATA ? msg->data : 0,
					.rma_iov = ranges,
					.rma_iov_count = msg->rma_iov_count };
	struct comp_atomic_request atomic = { .datatype = msg->datatype,
					      .op = msg->op,
					      .compare = compare_iov,
					      .compare_desc = compare.desc,
					      .compare_count = compare.count,
					      .result = result_iov,
					      .result_desc = result.desc,
					      .result_count = result.count };
	size_t most, size;
	int ret = max_count(msg->datatype, msg->op, form, &most);

	if (ret)
		return ret;
	if (msg->rma_iov_count > COMP_IOV_MAX)
		return -FI_EINVAL;
	size = comp_atomic_size(msg->datatype);
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		if (msg->rma_iov[i].count > most)
			return -FI_EMSGSIZE;
		ranges[i] = (struct fi_rma_iov){ msg->rma_iov[i].addr, msg->rma_iov[i].count * size,
						 msg->rma_iov[i].key };
	}
	ret = to_iov(operands, size, operand_iov);
	if (!ret)
		ret = to_iov(compare, size, compare_iov);
	if (!ret)
		ret = to_iov(result, size, result_iov);
	if (ret)
		return ret;
	return comp_transmit(ep, &request, FI_ATOMIC | (form ? FI_READ : FI_WRITE), flags, &atomic);
}

/* For the calls whose remote side is one range, as long as the local side. */
static ssize_t post(struct fid_ep *ep, uint64_t form, struct values operands, struct values compare,
		    struct values result, fi_addr_t peer, uint64_t addr, uint64_t key,
		    enum fi_datatype datatype, enum fi_op op, void *context, uint64_t flags)
{
	struct values sized = op == FI_ATOMIC_READ ? result : operands;
	struct fi_rma_ioc range = { .addr = addr, .key = key };
	struct fi_msg_atomic msg = { .msg_iov = operands.ioc,
				     .desc = operands.desc,
				     .iov_count = operands.count,
				     .addr = peer,
				     .rma_iov = &range,
				     .rma_iov_count = 1,
				     .datatype = datatype,
				     .op = op,
				     .context = context };

	for (size_t i = 0; i < sized.count && i < COMP_IOV_MAX; i++)
		range.count += sized.ioc[i].count;
	return post_msg(ep, form, &msg, compare, result, flags);
}

static ssize_t writev_atomic(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t count,
			     fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			     enum fi_op op, void *context)
{
	return post(ep, 0, (struct values){ ioc, desc, count }, none, none, peer, addr, key,
		    datatype, op, context, COMP_DEFAULTS);
}

static ssize_t write_atomic(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	return writev_atomic(ep, ONE_IOC(buf, count), &desc, 1, peer, addr, key, datatype, op,
			     context);
}

static ssize_t writemsg_atomic(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return post_msg(ep, 0, msg, none, none, flags);
}

static ssize_t inject_atomic(struct fid_ep *ep, const void *buf, size_t count, fi_addr_t peer,
			     uint64_t addr, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	return post(ep, 0, (struct values){ ONE_IOC(buf, count), NULL, 1 }, none, none, peer, addr,
		    key, datatype, op, NULL, COMP_INJECT);
}

static ssize_t fetchv(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t count,
		      struct fi_ioc *result, void **result_desc, size_t result_count,
		      fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
		      enum fi_op op, void *context)
{
	return post(ep, FI_FETCH_ATOMIC, (struct values){ ioc, desc, count }, none,
		    (struct values){ result, result_desc, result_count }, peer, addr, key, datatype,
		    op, context, COMP_DEFAULTS);
}

static ssize_t fetch(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result,
		     void *result_desc, fi_addr_t peer, uint64_t addr, uint64_t key,
		     enum fi_datatype datatype, enum fi_op op, void *context)
{
	return fetchv(ep, ONE_IOC(buf, count), &desc, 1, ONE_IOC(result, count), &result_desc, 1,
		      peer, addr, key, datatype, op, context);
}

static ssize_t fetchmsg(struct fid_ep *ep, const struct fi_msg_atomic *msg, struct fi_ioc *result,
			void **result_desc, size_t result_count, uint64_t flags)
{
	return post_msg(ep, FI_FETCH_ATOMIC, msg, none,
			(struct values){ result, result_desc, result_count }, flags);
}

static ssize_t comparev(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t count,
			const struct fi_ioc *compare, void **compare_desc, size_t compare_count,
			struct fi_ioc *result, void **result_desc, size_t result_count,
			fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			enum fi_op op, void *context)
{
	return post(ep, FI_COMPARE_ATOMIC, (struct values){ ioc, desc, count },
		    (struct values){ compare, compare_desc, compare_count },
		    (struct values){ result, result_desc, result_count }, peer, addr, key, datatype,
		    op, context, COMP_DEFAULTS);
}

static ssize_t compare_one(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			   const void *compare, void *compare_desc, void *result, void *result_desc,
			   fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			   enum fi_op op, void *context)
{
	return comparev(ep, ONE_IOC(buf, count), &desc, 1, ONE_IOC(compare, count), &compare_desc,
			1, ONE_IOC(result, count), &result_desc, 1, peer, addr, key, datatype, op,
			context);
}

static ssize_t comparemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			  const struct fi_ioc *compare, void **compare_desc, size_t compare_count,
			  struct fi_ioc *result, void **result_desc, size_t result_count,
			  uint64_t flags)
{
	return post_msg(ep, FI_COMPARE_ATOMIC, msg,
			(struct values){ compare, compare_desc, compare_count },
			(struct values){ result, result_desc, result_count }, flags);
}

static int write_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return max_count(datatype, op, 0, count);
}

static int fetch_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return max_count(datatype, op, FI_FETCH_ATOMIC, count);
}

static int compare_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return max_count(datatype, op, FI_COMPARE_ATOMIC, count);
}

struct fi_ops_atomic comp_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = write_atomic,
	.writev = writev_atomic,
	.writemsg = writemsg_atomic,
	.inject = inject_atomic,
	.readwrite = fetch,
	.readwritev = fetchv,
	.readwritemsg = fetchmsg,
	.compwrite = compare_one,
	.compwritev = comparev,
	.compwritemsg = comparemsg,
	.writevalid = write_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
