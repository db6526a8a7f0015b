/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote writes and reads by RDMA, and the notices that give the target CQ data and counts. */
#include "proto/native.h"

#include <assert.h>

#include "proto/leases.h"
#include "proto/rma.h"
#include "stats/report.h"

/* The RDMA requests of one operation, which it holds. */
struct native {
	struct comp_op *op;
	size_t size;
	size_t count, open;
	int error;
	struct comp_packet *notice; /* NULL if none is due */
	struct fid_mr *pins[COMP_IOV_MAX];
	struct comp_rdma requests[];
};

/* Its packet, if it still has one, is dropped. */
static void native_free(struct native *native)
{
	struct comp_peer *peer = &native->op->flow->peer;

	if (native->notice)
		comp_packet_drop(peer, native->notice, 0);
	for (size_t i = 0; i < COMP_IOV_MAX; i++) {
		if (native->pins[i])
			fi_close(&native->pins[i]->fid);
	}
	comp_staging_free(peer->peers->staging, native, native->size);
}

static void notice_done(struct comp_peer *peer, struct comp_packet *packet, int error)
{
	comp_op_release(packet->context, error);
}

static void send_notice(struct native *native)
{
	struct comp_packet *packet = native->notice;
	struct comp_op *op = native->op;

	native->notice = NULL;
	comp_rma_describe(op, COMP_PKT_NOTICE, (struct comp_access *)packet->hdr);
	packet->done = notice_done;
	packet->context = op;
	op->holds++;
	comp_packet_send(&op->flow->peer, packet);
}

/* The target counts nothing, since it sees nothing. */
static void count(const struct native *native)
{
	const struct comp_op *op = native->op;
	struct comp_counters *counters = &op->proto->counters;
	size_t direct = op->copy ? 0 : op->size;

	if (op->flags & FI_READ) {
		comp_count_raw(counters, COMP_RECEIVED, op->size);
		comp_count_wire(counters, COMP_RECEIVED, op->size, false);
		counters->totals.rx_direct_bytes += direct;
	} else {
		comp_flow_count_raw(op->flow, op->size);
		if (op->size > COMP_EAGER_MAX)
			comp_count_sending(counters, op->size,
					   (struct comp_bytes){ op->size, op->size });
		comp_count_reason(counters, op->reason, op->size);
		comp_count_wire(counters, COMP_SENT, op->size, false);
		counters->totals.tx_direct_bytes += direct;
		if (op->flow->peer.counters)
			op->flow->peer.counters->wire += op->size;
	}
	if (op->size > COMP_EAGER_MAX)
		comp_report_renew(counters);
}

/* A packet may overtake a read, so a read's notice waits for its data. */
static void request_done(struct comp_rdma *request, int error)
{
	struct native *native = request->context;
	struct comp_op *op = native->op;

	if (!native->error || error == FI_EACCES)
		native->error = error;
	if (--native->open)
		return;
	error = native->error;
	if (!error)
		count(native);
	if (!error && native->notice)
		send_notice(native);
	/* A refusal says more than the end of the connection, which it caused. */
	if (error == FI_EACCES)
		op->error = error;
	native_free(native);
	comp_op_release(op, error);
}

static void add(struct native *native, struct iovec local, struct fid_mr *mr, bool writes,
		uint64_t addr, uint64_t key)
{
	native->requests[native->count++] = (struct comp_rdma){
		.tx = { .payload = local, .mr = mr, .more = true },
		.writes = writes,
		.addr = addr,
		.key = key,
		.done = request_done,
		.context = native,
	};
}

/*
 * The NIC checks each request alone, and carries out those before the one that it refuses. So an
 * access of several, whose bounds no lease gives, first reads the ends of its ranges.
 */
static void add_tests(struct native *native, const struct comp_place *places)
{
	const struct comp_op *op = native->op;
	const struct iovec byte = { NULL, 1 };

	for (size_t i = 0; i < op->range_count; i++) {
		if (i)
			add(native, byte, NULL, false, places[i].addr, places[i].key);
		add(native, byte, NULL, false, places[i].addr + op->ranges[i].len - 1,
		    places[i].key);
	}
}

static void add_transfers(struct native *native, const struct comp_place *places, size_t len_max)
{
	const struct comp_op *op = native->op;
	size_t segment = 0, used = 0;

	for (size_t i = 0; i < op->range_count; i++) {
		for (size_t done = 0, len; done < op->ranges[i].len; done += len, used += len) {
			const struct comp_segment *local = &op->buffer.segments[segment];

			for (; used == local->len; used = 0)
				local = &op->buffer.segments[++segment];
			len = MIN(MIN(op->ranges[i].len - done, local->len - used), len_max);
			add(native, (struct iovec){ local->base + used, len },
			    native->pins[segment], op->flags & FI_WRITE, places[i].addr + done,
			    places[i].key);
		}
	}
}

/* The transport copies a short write that has no pin. */
static bool pin_buffer(struct native *native, const struct comp_transport *transport)
{
	const struct comp_op *op = native->op;
	bool writes = op->flags & FI_WRITE;

	for (size_t i = 0; i < op->buffer.count && !op->copy; i++) {
		struct iovec memory = { op->buffer.segments[i].base, op->buffer.segments[i].len };

		if (memory.iov_len > (writes ? transport->inline_max : 0) &&
		    transport->ops->pin(transport, memory, writes ? FI_WRITE : FI_READ,
					&native->pins[i]) &&
		    (!writes || memory.iov_len > COMP_EAGER_MAX))
			return false;
	}
	return true;
}

static bool needs_notice(const struct comp_op *op, uint16_t rights)
{
	return op->flags & FI_REMOTE_CQ_DATA || op->flow->peer.features & COMP_FEATURE_COUNTS ||
	       (op->flags & FI_WRITE && rights & COMP_RIGHT_COUNTED);
}

static struct native *native_new(struct comp_op *op, const struct comp_place *places,
				 uint16_t rights)
{
	struct comp_peer *peer = &op->flow->peer;
	const struct comp_transport *transport = peer->conn->transport;
	size_t pieces =
		op->buffer.count + op->range_count - 1 + (op->size - 1) / transport->rdma_max;
	bool tests = pieces > 1 && peer->features & COMP_FEATURE_KEYS;
	size_t size = sizeof(struct native) +
		      (pieces + (tests ? 2 * op->range_count : 0)) * sizeof(struct comp_rdma);
	struct native *native;

	size = MAX(size, COMP_SHORT_BLOCK);
	native = comp_staging_alloc(peer->peers->staging, size);
	if (!native)
		return NULL;
	*native = (struct native){ .op = op, .size = size };
	if (needs_notice(op, rights))
		native->notice =
			comp_packet_new(peer, COMP_PKT_NOTICE, 0, comp_access_len(op->range_count));
	if ((needs_notice(op, rights) && !native->notice) || !pin_buffer(native, transport)) {
		native_free(native);
		return NULL;
	}
	if (tests)
		add_tests(native, places);
	add_transfers(native, places, transport->rdma_max);
	native->requests[native->count - 1].tx.more = op->flags & FI_MORE;
	native->open = native->count;
	return native;
}

bool comp_native_start(struct comp_op *op)
{
	struct comp_conn *conn = op->flow->peer.conn;
	struct comp_place places[COMP_IOV_MAX];
	uint16_t rights = comp_leases_locate(op, places);
	struct native *native = rights & COMP_RIGHT_RDMA ? native_new(op, places, rights) : NULL;

	if (!native)
		return false;
	op->holds++;
	comp_op_end(op, 0);
	op->flow->peer.traffic.used = true;
	assert(native->count);
	for (size_t i = 0; i < native->count; i++)
		conn->transport->ops->rdma(conn, &native->requests[i]);
	if (native->notice && op->flags & FI_WRITE)
		send_notice(native);
	return true;
}

/* The access has happened, so it is reported even if a region has been closed since. */
bool comp_on_notice(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_access *access = packet;
	struct comp_proto *proto = comp_proto_of(flow);
	uint64_t flags =
		FI_RMA | (access->hdr.flags & COMP_FLAG_FETCH ? FI_REMOTE_READ : FI_REMOTE_WRITE);
	struct comp_op *op;

	if (access->range_count > COMP_IOV_MAX || len != comp_access_len(access->range_count) ||
	    !flow->peer.conn->transport->ops->rdma)
		return false;
	if (access->hdr.flags & COMP_FLAG_CQ_DATA)
		flags |= FI_REMOTE_CQ_DATA | FI_COMPLETION;
	op = comp_op_new(proto, flags);
	if (!op) {
		comp_peer_fail(&flow->peer, FI_ENOMEM, "there is no memory for its data");
		return true;
	}
	op->buffer.count = 0;
	for (size_t i = 0; i < access->range_count; i++) {
		const struct comp_range *range = &access->ranges[i];
		struct comp_region *region = comp_region_find(proto->regions, range->key);

		op->size += range->len;
		if (!region || !comp_range_is_within(range, region->origin, region->memory.len))
			continue;
		op->regions[op->range_count++] = region;
		if (!i)
			op->buffer.segments[op->buffer.count++].base =
				region->memory.base + (range->addr - region->origin);
	}
	op->limit = op->size;
	op->context = NULL;
	op->tag = 0;
	op->data = access->data;
	comp_op_attach(op, flow);
	comp_op_end(op, 0);
	return true;
}
