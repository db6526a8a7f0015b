/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory that peers on one node show each other, and the copies that they make from it. */
#include "proto/ipc.h"

#include <stdlib.h>
#include <unistd.h>

#include "mem/ipc.h"

_Static_assert(sizeof(((struct comp_export *)0)->handle) == COMP_IPC_HANDLE_SIZE,
	       "an EXPORT carries a whole handle");

/* An id of 0 marks an empty slot. */
struct comp_ipc_tables {
	struct comp_allocation exports[COMP_EXPORT_SLOTS];
	size_t export_count; /* of the slots that have ever been used */
	size_t next_check, next_victim;
	struct {
		uint64_t id;
		struct comp_import *import;
	} imports[COMP_EXPORT_SLOTS];
};

struct comp_ipc_pending {
	STAILQ_ENTRY(comp_ipc_pending) entry;
	struct comp_op *op;
	size_t len;
	comp_ipc_done *done;
	struct comp_ipc_copy copy;
};

static struct comp_ipc_tables *tables_of(struct comp_flow *flow)
{
	if (!flow->ipc.tables)
		flow->ipc.tables = calloc(1, sizeof(*flow->ipc.tables));
	return flow->ipc.tables;
}

/* Changes a slot at both ends, or at neither. */
static bool set_export(struct comp_flow *flow, size_t slot,
		       const struct comp_allocation *allocation, const uint8_t *handle)
{
	struct comp_packet *packet =
		comp_packet_new(&flow->peer, COMP_PKT_EXPORT, 0, sizeof(struct comp_export));
	struct comp_export *export;

	if (!packet)
		return false;
	export = (struct comp_export *)packet->hdr;
	*export = (struct comp_export){ .hdr = export->hdr,
					.slot = slot,
					.pid = getpid(),
					.key = allocation->id,
					.base = allocation->base,
					.size = allocation->size };
	if (handle)
		memcpy(export->handle, handle, sizeof(export->handle));
	flow->ipc.tables->exports[slot] = *allocation;
	comp_packet_send(&flow->peer, packet);
	return true;
}

/* The peer's mapping keeps freed memory in use, and the driver tells nobody of a free. */
static void withdraw_if_freed(struct comp_flow *flow, size_t slot)
{
	const struct comp_allocation *allocation = &flow->ipc.tables->exports[slot];

	if (allocation->id && !comp_allocation_is_live(allocation))
		set_export(flow, slot, &(struct comp_allocation){ 0 }, NULL);
}

static size_t find_export(const struct comp_ipc_tables *tables, uint64_t id)
{
	size_t slot = 0;

	while (slot < tables->export_count && tables->exports[slot].id != id)
		slot++;
	return slot;
}

/* The peer cannot open a new allocation while it has an old one at the same address. */
static bool add_export(struct comp_flow *flow, struct comp_device *device,
		       const struct comp_allocation *allocation)
{
	struct comp_ipc_tables *tables = flow->ipc.tables;
	uint8_t handle[COMP_IPC_HANDLE_SIZE];
	size_t slot;

	for (slot = 0; slot < tables->export_count; slot++)
		withdraw_if_freed(flow, slot);
	if (comp_allocation_export(device, allocation, handle))
		return false;
	slot = find_export(tables, 0);
	if (slot == COMP_EXPORT_SLOTS)
		slot = tables->next_victim++ % COMP_EXPORT_SLOTS;
	tables->export_count = MAX(tables->export_count, slot + 1);
	return set_export(flow, slot, allocation, handle);
}

bool comp_ipc_is_exportable(const struct comp_op *op)
{
	const struct comp_segment *source = op->buffer.segments;
	struct comp_allocation allocation;

	return comp_allocation_find(source->device, source->base, source->len, &allocation);
}

uint64_t comp_ipc_export(struct comp_flow *flow, const struct comp_segment *source)
{
	struct comp_ipc_tables *tables = tables_of(flow);
	struct comp_allocation allocation;

	if (!tables ||
	    !comp_allocation_find(source->device, source->base, source->len, &allocation))
		return 0;
	if (find_export(tables, allocation.id) == tables->export_count)
		return add_export(flow, source->device, &allocation) ? allocation.id : 0;
	withdraw_if_freed(flow, tables->next_check++ % tables->export_count);
	return allocation.id;
}

static void drop_import(struct comp_ipc_tables *tables, size_t slot)
{
	if (tables->imports[slot].id)
		comp_import_release(tables->imports[slot].import);
	tables->imports[slot].id = 0;
}

/* Without memory the allocation stays unknown, and what is offered from it is declined. */
bool comp_on_export(struct comp_flow *flow, const void *packet, size_t len, size_t body_len)
{
	const struct comp_export *export = packet;
	struct comp_allocation allocation = { export->key, export->base, export->size };
	struct comp_ipc_tables *tables;
	struct comp_import *import;

	if (!comp_peer_is_local(&flow->peer) || export->slot >= COMP_EXPORT_SLOTS)
		return false;
	tables = tables_of(flow);
	if (!tables)
		return true;
	drop_import(tables, export->slot);
	if (!export->key)
		return true;
	import = comp_import_new(&allocation,
				 (pid_t) export->pid == getpid() ? NULL : export->handle);
	tables->imports[export->slot].import = import;
	tables->imports[export->slot].id = import ? export->key : 0;
	return true;
}

static struct comp_import *find_import(const struct comp_ipc_tables *tables, uint64_t key)
{
	for (size_t slot = 0; tables && key && slot < COMP_EXPORT_SLOTS; slot++) {
		if (tables->imports[slot].id == key)
			return tables->imports[slot].import;
	}
	return NULL;
}

static bool start_copy(struct comp_op *op, const struct comp_segment *target,
		       struct comp_import *import, uint64_t src, comp_ipc_done *done)
{
	struct comp_ipc_pending *pending = malloc(sizeof(*pending));

	if (!pending)
		return false;
	*pending =
		(struct comp_ipc_pending){ .op = op,
					   .len = target->len,
					   .done = done,
					   .copy = { .device = target->device, .import = import } };
	if (comp_ipc_copy_start(&pending->copy, target->base, src, target->len)) {
		free(pending);
		return false;
	}
	op->holds++;
	STAILQ_INSERT_TAIL(&op->flow->ipc.copies, pending, entry);
	comp_flow_activate(op->flow);
	return true;
}

bool comp_ipc_pull(struct comp_op *op, size_t len, uint64_t addr, uint64_t key, comp_ipc_done *done)
{
	struct comp_segment target = comp_buffer_at(&op->buffer, op->offset);
	struct comp_import *import = find_import(op->flow->ipc.tables, key);

	if (!import || !len || target.len < len || !comp_ipc_may_use(op->proto, &target))
		return false;
	target.len = len;
	return start_copy(op, &target, import, addr, done);
}

bool comp_ipc_stage(struct comp_op *op, size_t len, comp_ipc_done *done)
{
	struct comp_segment source = comp_buffer_at(&op->buffer, op->offset);
	struct comp_segment slot = { .base = op->copy->bytes, .len = len, .device = source.device };

	return start_copy(op, &slot, NULL, (uintptr_t)source.base, done);
}

/* A peer that has closed has its buffers back, and may have changed them under the copy. */
static bool source_has_stood(const struct comp_op *op)
{
	const struct comp_peer *peer = &op->flow->peer;

	return op->state != COMP_OP_DONE && peer->state == COMP_PEER_UP &&
	       !peer->conn->transport->ops->is_abandoned(peer->conn);
}

/* Copies to one device end in order, so the first tells for the rest. */
bool comp_ipc_poll(struct comp_flow *flow)
{
	struct comp_ipc_pending *pending;

	while ((pending = STAILQ_FIRST(&flow->ipc.copies))) {
		int ret = comp_ipc_copy_poll(&pending->copy);

		if (ret == -FI_EINPROGRESS)
			return true;
		STAILQ_REMOVE_HEAD(&flow->ipc.copies, entry);
		pending->done(pending->op, pending->len,
			      source_has_stood(pending->op) ? -ret : FI_ECONNRESET);
		free(pending);
	}
	return false;
}

void comp_ipc_forget(struct comp_flow *flow)
{
	for (size_t slot = 0; flow->ipc.tables && slot < COMP_EXPORT_SLOTS; slot++)
		drop_import(flow->ipc.tables, slot);
	free(flow->ipc.tables);
	flow->ipc.tables = NULL;
}
