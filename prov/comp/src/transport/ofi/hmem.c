/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory over a provider that has FI_HMEM: registering it, and copying it by the NIC. */
#include "base/log.h"
#include "transport/ofi/conn.h"
#include "transport/ofi/loopback.h"

#define ACCESS (FI_SEND | FI_RECV | FI_READ | FI_REMOTE_READ)
/* That of the providers of libfabric 1.20. Older ones would take a dmabuf for an iovec. */
#define DMABUF_VERSION FI_VERSION(120, 0)

static int hmem_reg(struct comp_transport *transport, const struct comp_device_memory *memory,
		    struct fid_mr **out)
{
	const struct comp_lower *lower = ofi_of(transport)->lower;
	bool dmabuf = memory->dmabuf && lower->info->fabric_attr->prov_version >= DMABUF_VERSION;
	struct fi_mr_attr attr = {
		.mr_iov = dmabuf ? (const void *)memory->dmabuf : &memory->range,
		.iov_count = 1,
		.access = ACCESS,
		.iface = memory->iface,
		.device.cuda = memory->ordinal,
	};
	struct fid_mr *mr;
	int ret;

	if (!dmabuf &&
	    (!transport->reaches_devices || (memory->dmabuf && !memory->dmabuf->base_addr)))
		return -FI_ENOSYS;
	ret = fi_mr_regattr(ofi_of(transport)->domain, &attr, dmabuf ? COMP_MR_DMABUF : 0, &mr);
	if (!ret)
		*out = mr;
	/* verbs offers FI_HMEM for what the kernel can do, even in a libfabric without CUDA. */
	if (ret == -FI_ENOSYS && !dmabuf) {
		COMP_INFO("%s cannot register CUDA memory", lower->name);
		transport->reaches_devices = false;
	}
	return ret;
}

/* One that has worked is made again after a failure. */
static int need_loopback(struct ofi *ofi)
{
	if (ofi->loopback || ofi->loopback_error)
		return ofi->loopback_error;
	ofi->loopback_error = comp_loopback_open(ofi->lower, ofi->domain, &ofi->loopback);
	if (ofi->loopback_error)
		COMP_WARN("%s cannot connect to itself: %s", ofi->lower->name,
			  fi_strerror(-ofi->loopback_error));
	return ofi->loopback_error;
}

void ofi_hmem_close(struct ofi *ofi)
{
	if (ofi->loopback)
		comp_loopback_close(ofi->loopback);
	ofi->loopback = NULL;
}

static int hmem_copy(struct comp_transport *transport, struct iovec memory, struct fid_mr *mr,
		     void *host, bool out)
{
	struct ofi *ofi = ofi_of(transport);
	int ret = need_loopback(ofi);

	if (!ret)
		ret = comp_loopback_copy(ofi->loopback, memory, mr, host, out);
	if (ret)
		ofi_hmem_close(ofi);
	return ret;
}

/* verbs calls CUDA only to register, and did so before there was an option to ask it by. */
static bool hmem_works_without_cuda(struct comp_transport *transport)
{
	struct ofi *ofi = ofi_of(transport);
	const bool permitted = false;
	int ret;

	if (!transport->reaches_devices || need_loopback(ofi))
		return false;
	ret = fi_setopt(&comp_loopback_ep(ofi->loopback)->fid, FI_OPT_ENDPOINT,
			COMP_OPT_CUDA_API_PERMITTED, &permitted, sizeof(permitted));
	return !ret || ret == -FI_ENOPROTOOPT;
}

void ofi_hmem_fill(struct comp_transport *transport, struct comp_transport_ops *ops)
{
	transport->reaches_devices = true;
	ops->reg_device = hmem_reg;
	ops->copy = hmem_copy;
	ops->works_without_cuda = hmem_works_without_cuda;
}
