/* SPDX-License-Identifier: BSD-2-Clause */
/* GPUDirect: which of an endpoint's device buffers the NIC may reach, and registering them. */
#include "pipeline/p2p.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "base/container.h"
#include "base/log.h"

/* The application's region below. Transfers get loan, and close it as they would their own. */
struct registration {
	struct comp_p2p p2p;
	struct fid_mr *mr;
	struct fid_mr loan;
	size_t refs;
};

int comp_p2p_reg(const struct comp_transport *transport, const struct comp_segment *segment,
		 size_t len, struct fid_mr **mr)
{
	struct comp_device_memory memory = { .range = { segment->base, len },
					     .iface = FI_HMEM_CUDA };
	const struct comp_p2p *p2p = segment->p2p;

	if (!comp_p2p_reaches(transport, segment))
		return -FI_EOPNOTSUPP;
	if (p2p->mr) {
		container_of(p2p->mr, struct registration, loan)->refs++;
		*mr = p2p->mr;
		return 0;
	}
	memory.ordinal = comp_device_ordinal_for_p2p(segment->base);
	return memory.ordinal < 0 ? memory.ordinal
				  : transport->ops->reg_device(p2p->network, &memory, mr);
}

static int copy_by_nic(const struct comp_segment *piece, void *host, bool out)
{
	struct comp_transport *network = piece->p2p->network;
	struct fid_mr *mr;
	int ret = comp_p2p_reg(network, piece, piece->len, &mr);

	if (ret)
		return ret;
	ret = network->ops->copy(network, (struct iovec){ piece->base, piece->len }, mr, host, out);
	fi_close(&mr->fid);
	return ret;
}

static int loan_close(struct fid *fid)
{
	struct registration *registration = container_of(fid, struct registration, loan.fid);

	if (--registration->refs)
		return 0;
	fi_close(&registration->mr->fid);
	free(registration);
	return 0;
}

int comp_p2p_open(struct comp_transport *network, const struct comp_device_memory *memory,
		  const struct comp_p2p **p2p)
{
	static struct fi_ops loan_ops = { .size = sizeof(loan_ops), .close = loan_close };
	struct registration *registration;
	struct fid_mr *mr;
	int ret = network->ops->reg_device ? network->ops->reg_device(network, memory, &mr)
					   : -FI_EOPNOTSUPP;

	if (ret)
		return ret;
	registration = malloc(sizeof(*registration));
	if (!registration) {
		fi_close(&mr->fid);
		return -FI_ENOMEM;
	}
	*registration = (struct registration){
		.p2p = { copy_by_nic, network, &registration->loan },
		.mr = mr,
		.loan = { { FI_CLASS_MR, NULL, &loan_ops }, fi_mr_desc(mr), fi_mr_key(mr) },
		.refs = 1,
	};
	*p2p = &registration->p2p;
	return 0;
}

void comp_p2p_close(const struct comp_p2p *p2p)
{
	fi_close(&p2p->mr->fid);
}

void comp_hmem_init(struct comp_hmem *hmem, struct comp_staging_pool *staging)
{
	*hmem = (struct comp_hmem){ .p2p = { copy_by_nic, staging->network, NULL },
				    .staging = staging,
				    .mode = FI_HMEM_P2P_ENABLED };
}

static int insist_on_p2p(const struct comp_hmem *hmem, struct comp_segment *segment)
{
	struct fid_mr *mr;
	int ret = comp_p2p_reg(hmem->p2p.network, segment, segment->len, &mr);

	if (ret) {
		COMP_WARN("the NIC cannot reach %zu bytes at %p (%s), and there is no other way",
			  segment->len, (void *)segment->base, fi_strerror(-ret));
		return -FI_EOPNOTSUPP;
	}
	fi_close(&mr->fid);
	/* A kernel's chunks would go through pinned memory, so the data goes raw. */
	if (hmem->cuda_forbidden || !comp_staging_is_on_device(hmem->staging, segment->device))
		segment->device = &comp_device_opaque;
	return 0;
}

/*
 * Only a launch is promised to see what a NIC has written, and a kernel that uses the queue is
 * running already.
 */
int comp_hmem_restrict(const struct comp_hmem *hmem, struct comp_buffer *buffer)
{
	for (size_t i = 0; i < buffer->count; i++) {
		struct comp_segment *segment = &buffer->segments[i];
		int ret = 0;

		if (!segment->device || !segment->len)
			continue;
		if (hmem->cuda_forbidden || hmem->mode == FI_HMEM_P2P_REQUIRED)
			ret = insist_on_p2p(hmem, segment);
		else if (segment->device != &comp_device_opaque &&
			 (hmem->mode == FI_HMEM_P2P_DISABLED ||
			  comp_device_has_queue(segment->device)))
			segment->p2p = NULL;
		if (ret)
			return ret;
	}
	return 0;
}

static bool covers(const struct comp_segment *region, const struct comp_segment *segment)
{
	return segment->len <= region->len &&
	       (uintptr_t)segment->base - (uintptr_t)region->base <= region->len - segment->len;
}

/* A NIC that cannot reach our own staging would fail each of the application's buffers in turn. */
static bool is_worth_registering(const struct comp_hmem *hmem, struct comp_device *device)
{
	return hmem->p2p.network->reaches_devices &&
	       (hmem->mode == FI_HMEM_P2P_REQUIRED || !comp_slots_memory(device, true).iov_len ||
		comp_staging_is_on_device(hmem->staging, device));
}

/* Without CUDA, memory that has no descriptor is the host's, as FI_MR_HMEM has it. */
static int locate(const struct comp_hmem *hmem, struct comp_segment *segment,
		  const struct comp_segment *region)
{
	int ret;

	if (region && covers(region, segment)) {
		segment->device = region->device;
		segment->p2p = region->p2p;
		return 0;
	}
	if (hmem->cuda_forbidden)
		return region ? -FI_EINVAL : 0;
	ret = comp_device_of(segment->base, &segment->device);
	if (!ret && segment->device && is_worth_registering(hmem, segment->device))
		segment->p2p = &hmem->p2p;
	return ret;
}

/* Where descriptors tell nothing new they are ignored, as they may be anything before API 1.22. */
int comp_hmem_buffer(const struct comp_hmem *hmem, struct comp_buffer *buffer,
		     const struct iovec *iov, void *const *desc, size_t count)
{
	int ret = comp_buffer_init(buffer, iov, count, false);

	if (!hmem->p2p.network->ops->reg_device)
		desc = NULL;
	for (size_t i = 0; !ret && i < count; i++) {
		if (buffer->segments[i].len)
			ret = locate(hmem, &buffer->segments[i], desc ? desc[i] : NULL);
	}
	return ret ? ret : comp_hmem_restrict(hmem, buffer);
}
