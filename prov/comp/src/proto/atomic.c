/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote atomic operations. Each is one small packet, and so is its answer. */
#include "proto/atomic.h"

#include "proto/arithmetic.h"
#include "proto/rma.h"

_Static_assert(COMP_ATOMIC_MAX <= COMP_EAGER_MAX, "the operands must fit the head of a packet");

/* The operands, unless the operation only reads, and then what to compare with. */
static size_t operands_len(enum fi_op op, size_t len)
{
	return op == FI_ATOMIC_READ ? 0 : comp_atomic_compares(op) ? 2 * len : len;
}

int comp_atomic_prepare(struct comp_op *op, const struct comp_request *request)
{
	const struct comp_atomic_request *atomic = request->atomic;
	struct comp_buffer operand = op->buffer, compare;
	size_t len;
	int ret = comp_proto_buffer(op->proto, &compare, atomic->compare, atomic->compare_desc,
				    atomic->compare_count);

	if (!ret)
		ret = comp_proto_buffer(op->proto, &op->buffer, atomic->result, atomic->result_desc,
					atomic->result_count);
	if (ret)
		return ret;
	len = atomic->op == FI_ATOMIC_READ ? op->buffer.len : operand.len;
	if (len > comp_atomic_max_len(atomic->op))
		return -FI_EMSGSIZE;
	if ((op->flags & FI_READ && op->buffer.len != len) ||
	    (comp_atomic_compares(atomic->op) && compare.len != len))
		return -FI_EINVAL;
	ret = comp_rma_set_ranges(op, request, len);
	if (ret)
		return ret;
	op->size = op->limit = op->buffer.len;
	op->datatype = atomic->datatype;
	op->atomic_op = atomic->op;
	op->operands_len = operands_len(atomic->op, len);
	op->copy = comp_staging_get(op->proto->peers.staging, op->operands_len);
	if (!op->copy)
		return -FI_ENOMEM;
	ret = comp_buffer_read(&operand, 0, op->copy->bytes, operand.len);
	return ret ? ret
		   : comp_buffer_read(&compare, 0, op->copy->bytes + operand.len, compare.len);
}

int comp_atomic_start(struct comp_op *op)
{
	return comp_rma_request(op, COMP_PKT_ATOMIC, op->copy->bytes, op->operands_len);
}

/* The reply is made first, so that no update is left without one. The old values then fill it. */
static int fetch(struct comp_op *op, struct comp_atomic *atomic)
{
	struct comp_peer *peer = &op->flow->peer;
	struct comp_packet *reply = comp_packet_new(peer, COMP_PKT_DATA, COMP_FLAG_REPLY,
						    sizeof(struct comp_data) + op->size);
	struct comp_data *data;
	int ret;

	if (!reply)
		return -FI_ENOMEM;
	data = (struct comp_data *)reply->hdr;
	data->id = op->id;
	data->chunk = (struct comp_chunk_hdr){ .plain_len = op->size };
	atomic->old = data + 1;
	ret = comp_atomic_execute(atomic, &op->buffer);
	if (ret) {
		comp_packet_drop(peer, reply, 0);
		return ret;
	}
	comp_flow_count_raw(op->flow, op->size);
	comp_packet_send(peer, reply);
	return 0;
}

bool comp_on_atomic(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_access *access = packet;
	size_t header_len = comp_access_len(access->range_count);
	bool fetches = access->hdr.flags & COMP_FLAG_FETCH, writes = access->op != FI_ATOMIC_READ;
	struct comp_atomic atomic = { .datatype = access->datatype, .op = access->op };
	struct comp_op *op;

	if (access->range_count > COMP_IOV_MAX || len < header_len ||
	    !comp_atomic_is_valid(access->datatype, access->op) || (!writes && !fetches))
		return false;
	/* With both directions, the endpoint counts a read, and the region a write. */
	op = comp_rma_admit(flow, access,
			    FI_ATOMIC | (fetches ? FI_REMOTE_READ : 0) |
				    (writes ? FI_REMOTE_WRITE : 0));
	if (!op)
		return true;
	if (op->size > comp_atomic_max_len(access->op) ||
	    op->size % comp_atomic_size(access->datatype) ||
	    len - header_len != operands_len(access->op, op->size))
		return false;
	atomic.operands = (const char *)packet + header_len;
	if (comp_atomic_compares(access->op))
		atomic.compare = (const char *)atomic.operands + op->size;
	comp_count_raw(&op->proto->counters, COMP_RECEIVED, len - header_len);
	comp_op_end(op, fetches ? -fetch(op, &atomic) : -comp_atomic_execute(&atomic, &op->buffer));
	return true;
}
