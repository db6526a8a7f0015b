/* SPDX-License-Identifier: BSD-2-Clause */
/* The endpoint's life: opened, bound, enabled and closed. */
#include "fid/ep.h"

#include <rdma/fi_collective.h>
#include <stdlib.h>

#include "base/clock.h"
#include "fid/btl_ofi.h"
#include "fid/choice.h"
#include "fid/cntr.h"
#include "fid/info.h"
#include "fid/mpi.h"
#include "fid/pep.h"
#include "fid/progress.h"
#include "fid/unsupported.h"

/* may_sleep() can itself take the last event that a drain waits for. */
#define DRAIN_NAP COMP_MS

static bool is_connected(const struct comp_ep *ep)
{
	return ep->base.peer;
}

static int bind_av(struct comp_ep *ep, struct comp_av *av)
{
	if (av->domain != ep->domain || ep->av || is_connected(ep))
		return -FI_EINVAL;
	av->users++;
	ep->av = av;
	ep->base.proto.peers.addresses = &av->addresses;
	return 0;
}

static int bind_cq(struct comp_ep *ep, struct comp_cq *cq, uint64_t flags)
{
	uint64_t always = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;

	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION))
		return -FI_EBADFLAGS;
	if (cq->domain != ep->domain || (flags & FI_TRANSMIT && ep->tx_cq) ||
	    (flags & FI_RECV && ep->rx_cq))
		return -FI_EINVAL;
	if (flags & FI_TRANSMIT) {
		cq->users++;
		ep->tx_cq = cq;
		ep->tx_always = always;
		ep->base.proto.sinks.tx = &cq->queue;
	}
	if (flags & FI_RECV) {
		cq->users++;
		ep->rx_cq = cq;
		ep->rx_always = always;
		ep->base.proto.sinks.rx = &cq->queue;
	}
	return 0;
}

static int bind_cntr(struct comp_ep *ep, struct comp_cntr *cntr, uint64_t flags)
{
	if (flags & ~COMP_DIRECTIONS)
		return -FI_EBADFLAGS;
	if (cntr->domain != ep->domain)
		return -FI_EINVAL;
	for (uint64_t rest = flags; rest; rest &= rest - 1) {
		if (ep->cntrs[comp_direction_index(rest)])
			return -FI_EINVAL;
	}
	for (uint64_t rest = flags; rest; rest &= rest - 1) {
		cntr->users++;
		ep->cntrs[comp_direction_index(rest)] = cntr;
		ep->base.proto.sinks.counters[comp_direction_index(rest)] = &cntr->counter;
	}
	return 0;
}

static int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct comp_ep *ep = comp_ep_of_fid(fid);

	if (ep->enabled)
		return -FI_EOPBADSTATE;
	switch (other->fclass) {
	case FI_CLASS_AV:
		return bind_av(ep, container_of(other, struct comp_av, fid.fid));
	case FI_CLASS_CQ:
		return bind_cq(ep, container_of(other, struct comp_cq, fid.fid), flags);
	case FI_CLASS_CNTR:
		return bind_cntr(ep, container_of(other, struct comp_cntr, fid.fid), flags);
	case FI_CLASS_EQ:
		return comp_eq_attach(container_of(other, struct comp_eq, fid.fid), &ep->source);
	default:
		return -FI_EINVAL;
	}
}

static int enable_locked(struct comp_ep *ep)
{
	int ret;

	if (ep->enabled)
		return 0;
	if (is_connected(ep) ? !ep->source.eq : !ep->av)
		return is_connected(ep) ? -FI_ENOEQ : -FI_ENOAV;
	if (!ep->tx_cq && !ep->rx_cq)
		return -FI_ENOCQ;
	if (ep->domain->keys_show_rdma)
		ep->base.proto.peers.features |= COMP_FEATURE_KEYS;
	ret = comp_endpoint_enable(&ep->base);
	if (ret)
		return ret;
	if (ep->base.proto.caps & FI_HMEM && !ep->base.proto.hmem.cuda_forbidden)
		comp_staging_expect(&ep->domain->core.pipeline.staging, comp_device_prepare());
	TAILQ_INSERT_TAIL(&ep->domain->endpoints, ep, entry);
	ep->enabled = true;
	return 0;
}

int comp_ep_enable(struct comp_ep *ep)
{
	struct comp_domain *domain = ep->domain;
	int ret = !ep->source.eq && domain->eq ? comp_eq_attach(domain->eq, &ep->source) : 0;

	if (ret)
		return ret;
	comp_lock(domain);
	ret = enable_locked(ep);
	comp_unlock(domain);
	return ret;
}

static int access_op_flags(struct comp_ep *ep, uint64_t *flags, bool set)
{
	uint64_t side = *flags & (FI_TRANSMIT | FI_RECV);
	uint64_t *field = side == FI_TRANSMIT ? &ep->tx_op_flags : &ep->rx_op_flags;

	if (side != FI_TRANSMIT && side != FI_RECV)
		return -FI_EINVAL;
	if (!set)
		*flags = *field;
	else if (*flags & ~side & ~(side == FI_TRANSMIT ? COMP_TX_OP_FLAGS : COMP_RX_OP_FLAGS))
		return -FI_EBADFLAGS;
	else
		*field = *flags & ~side;
	return 0;
}

static int ep_control(struct fid *fid, int command, void *arg)
{
	struct comp_ep *ep = comp_ep_of_fid(fid);
	int ret;

	if (command == FI_ENABLE)
		return comp_ep_enable(ep);
	if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG)
		return -FI_ENOSYS;
	comp_lock(ep->domain);
	ret = access_op_flags(ep, arg, command == FI_SETOPSFLAG);
	comp_unlock(ep->domain);
	return ret;
}

void comp_ep_drain(struct comp_ep *ep)
{
	comp_endpoint_begin_drain(&ep->base);
	while (!comp_endpoint_is_drained(&ep->base)) {
		if (!comp_core_progress(&ep->domain->core))
			comp_progress_sleep(ep->domain, -1, comp_now() + DRAIN_NAP);
	}
}

static void notify(struct comp_endpoint *base, uint32_t event, int error, const void *data,
		   size_t len)
{
	struct comp_ep *ep = container_of(base, struct comp_ep, base);

	if (ep->enabled)
		comp_eq_post(&ep->source, &(struct comp_eq_news){ event, error, NULL, data, len });
}

static void attend(struct comp_proto *proto, bool on)
{
	comp_progress_attend(container_of(proto, struct comp_ep, base.proto)->domain, on);
}

static void close_locked(struct comp_ep *ep)
{
	struct comp_sinks *sinks = &ep->base.proto.sinks;

	*sinks = (struct comp_sinks){ .from_kernel = sinks->from_kernel };
	ep->base.notify = NULL;
	if (ep->gpu_queue) {
		comp_gpu_queue_cancel(ep->gpu_queue);
		LIST_REMOVE(ep, gpu_entry);
	}
	if (ep->enabled) {
		comp_ep_drain(ep);
		TAILQ_REMOVE(&ep->domain->endpoints, ep, entry);
	}
	comp_endpoint_close(&ep->base);
}

static int ep_close(struct fid *fid)
{
	struct comp_ep *ep = comp_ep_of_fid(fid);

	comp_lock(ep->domain);
	close_locked(ep);
	comp_unlock(ep->domain);
	comp_eq_detach(&ep->source);
	if (ep->gpu_queue)
		comp_gpu_queue_close(ep->gpu_queue);

	if (ep->av)
		ep->av->users--;
	if (ep->tx_cq)
		ep->tx_cq->users--;
	if (ep->rx_cq)
		ep->rx_cq->users--;
	for (size_t i = 0; i < COMP_DIRECTION_COUNT; i++) {
		if (ep->cntrs[i])
			ep->cntrs[i]->users--;
	}
	ep->domain->users--;
	free(ep);
	return 0;
}

static struct fi_ops ep_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = ep_close,
	.bind = ep_bind,
	.control = ep_control,
	.ops_open = comp_ep_ops_open,
};

static struct fi_ops_collective no_collectives = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = COMP_NOSYS,
	.broadcast = COMP_NOSYS,
	.alltoall = COMP_NOSYS,
	.allreduce = COMP_NOSYS,
	.allgather = COMP_NOSYS,
	.reduce_scatter = COMP_NOSYS,
	.reduce = COMP_NOSYS,
	.scatter = COMP_NOSYS,
	.gather = COMP_NOSYS,
	.msg = COMP_NOSYS,
	.barrier2 = COMP_NOSYS,
};

static int open_base(struct comp_ep *ep, const struct fi_info *info, struct fi_info *entry,
		     const struct comp_invitation *invitation)
{
	bool connected = info->ep_attr->type == FI_EP_MSG;
	int ret;

	comp_lock(ep->domain);
	ret = comp_endpoint_open(&ep->base, &ep->domain->core, entry, connected, invitation);
	comp_unlock(ep->domain);
	if (ret || !connected)
		return ret;
	if (info->handle)
		comp_handle_taken(info->handle);
	if (info->dest_addr)
		comp_name_init(&ep->dest, info->dest_addr);
	ep->source.domain = ep->domain;
	ep->base.notify = notify;
	return 0;
}

int comp_ep_open(struct fid_domain *domain_fid, struct fi_info *info, struct fid_ep **out,
		 void *context)
{
	struct comp_domain *domain = comp_domain_of(domain_fid);
	struct fi_info entry = comp_lower_entry(&domain->core.lower, info);
	struct comp_settings settings = domain->settings;
	const struct comp_invitation *invitation = NULL;
	struct comp_ep *ep;
	int ret;

	if (!info->ep_attr || !info->ep_attr->type ||
	    comp_check_hints(domain->fabric->fid.api_version, info) ||
	    comp_choice_apply(info->ep_attr->protocol, &settings))
		return -FI_EINVAL;
	if (info->ep_attr->type == FI_EP_MSG && info->handle &&
	    comp_handle_lower(info->handle, &entry, &invitation))
		return -FI_EINVAL;
	ep = calloc(1, sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	ep->fid = (struct fid_ep){ .fid = { FI_CLASS_EP, context, &ep_fid_ops },
				   .ops = &comp_ep_ops,
				   .cm = &comp_cm_ops,
				   .msg = &comp_msg_ops,
				   .rma = &comp_rma_ops,
				   .tagged = &comp_tagged_ops,
				   .atomic = &comp_atomic_ops,
				   .collective = &no_collectives };
	ep->domain = domain;
	ep->tx_op_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	ep->rx_op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	if (comp_mpi_is_btl_ofi(__builtin_return_address(0)))
		comp_btl_adapt(ep);
	ep->source.fid = &ep->fid.fid;
	ep->base.proto.caps = info->caps;
	ep->base.proto.settings = settings;
	ep->base.proto.attend = attend;
	domain->users++;

	ret = open_base(ep, info, &entry, invitation);
	if (ret)
		ep_close(&ep->fid.fid);
	else
		*out = &ep->fid;
	return ret;
}
