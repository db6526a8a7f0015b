/* SPDX-License-Identifier: BSD-2-Clause */
/* The faulty provider's libfabric objects: as much of a core provider as comp uses. */
#include <malloc.h>
#include <netinet/in.h>
#include <rdma/providers/fi_prov.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "network.h"
#include "transport/transport.h"

#define FIRST_FREE_PORT 32768

EXPORT struct faulty faulty;
bool as_verbs;
static LIST_HEAD(, region) regions;

void faulty_require(bool holds, const char *rule)
{
	if (holds)
		return;
	fprintf(stderr, "faulty: this must hold: %s\n", rule);
	abort();
}

void *faulty_alloc(size_t size)
{
	void *memory = malloc(size);

	faulty_require(memory, "memory suffices");
	faulty.heap += malloc_usable_size(memory);
	return memory;
}

void faulty_free(void *memory)
{
	faulty.heap -= malloc_usable_size(memory);
	free(memory);
}

size_t random_below(size_t limit)
{
	return random_next(&faulty.random) % limit;
}

bool happens(unsigned int chance)
{
	return chance && random_below(FAULTY_ALWAYS) < chance;
}

bool injects(unsigned int chance)
{
	bool fault = happens(chance);

	faulty.faults += fault;
	return fault;
}

void bell_ring(struct bell *bell)
{
	if (!bell->rung)
		eventfd_write(bell->fd, 1);
	bell->rung = true;
}

static void bell_open(struct bell *bell)
{
	bell->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	faulty_require(bell->fd >= 0, "descriptors suffice");
}

static struct bell *bell_of(struct fid *fid)
{
	return fid->fclass == FI_CLASS_CQ ? &((struct cq *)fid)->bell : &((struct eq *)fid)->bell;
}

static int object_close(struct fid *fid)
{
	switch (fid->fclass) {
	case FI_CLASS_EP:
		endpoint_close((struct endpoint *)fid);
		break;
	case FI_CLASS_PEP:
		listener_close((struct listener *)fid);
		break;
	case FI_CLASS_CQ:
		network_clear((struct cq *)fid);
		close(bell_of(fid)->fd);
		break;
	case FI_CLASS_EQ:
		faulty_require(TAILQ_EMPTY(&((struct eq *)fid)->events), "an EQ is closed last");
		close(bell_of(fid)->fd);
		break;
	case FI_CLASS_MR:
		faulty_require(!((struct region *)fid)->users,
			       "a region outlives the transfers that use it");
		LIST_REMOVE((struct region *)fid, entry);
		faulty.pinned -= ((struct region *)fid)->len;
		break;
	default:
		break;
	}
	faulty.objects--;
	faulty_free(fid);
	return 0;
}

/* As verbs 1.17 does. */
static void bind_cq(struct endpoint *ep, struct cq *cq)
{
	faulty_require(!ep->rx_size || ep->rx_size < cq->room, "receive queues leave room in a CQ");
	cq->room -= ep->rx_size;
	ep->cq = cq;
}

static int object_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (fid->fclass == FI_CLASS_PEP)
		((struct listener *)fid)->eq = (struct eq *)other;
	else if (other->fclass == FI_CLASS_EQ)
		((struct endpoint *)fid)->eq = (struct eq *)other;
	else if (other->fclass == FI_CLASS_CQ)
		bind_cq((struct endpoint *)fid, (struct cq *)other);
	else
		((struct endpoint *)fid)->srx = (struct endpoint *)other;
	return 0;
}

static int object_control(struct fid *fid, int command, void *arg)
{
	if (command == FI_GETWAIT)
		*(int *)arg = bell_of(fid)->fd;
	return command == FI_ENABLE || command == FI_GETWAIT ? 0 : -FI_ENOSYS;
}

void *object_new(size_t fclass, size_t size)
{
	static struct fi_ops ops = { .size = sizeof(ops),
				     .close = object_close,
				     .bind = object_bind,
				     .control = object_control };
	struct fid *fid = memset(faulty_alloc(size), 0, size);

	*fid = (struct fid){ .fclass = fclass, .ops = &ops };
	faulty.objects++;
	return fid;
}

static int get_cm_data_size(fid_t fid, int level, int name, void *value, size_t *len)
{
	if (name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	*(size_t *)value = CM_DATA_MAX;
	return 0;
}

static int set_option(fid_t fid, int level, int name, const void *value, size_t len)
{
	if (name != COMP_OPT_CUDA_API_PERMITTED)
		return -FI_ENOPROTOOPT;
	return faulty.lacks_cuda ? -FI_EINVAL : 0;
}

static struct fi_ops_ep ep_ops = { .size = sizeof(ep_ops),
				   .getopt = get_cm_data_size,
				   .setopt = set_option };

static int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		   void *context)
{
	struct endpoint *ep = info && info->handle ? (void *)info->handle : endpoint_new();

	ep->domain = (struct domain *)domain;
	ep->port = ep->domain->fabric->port;
	ep->rx_size = info && info->rx_attr ? info->rx_attr->size : 0;
	ep->fid.fid.context = context;
	ep->fid.ops = &ep_ops;
	ep->fid.cm = &cm_ops;
	ep->fid.msg = &msg_ops;
	ep->fid.rma = &rma_ops;
	*out = &ep->fid;
	return 0;
}

static int srx_open(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **srx,
		    void *context)
{
	return ep_open(domain, NULL, srx, context);
}

static int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out,
		   void *context)
{
	struct cq *cq = object_new(FI_CLASS_CQ, sizeof(*cq));

	cq->fid.ops = &cq_ops;
	cq->room = attr ? attr->size : 0;
	bell_open(&cq->bell);
	TAILQ_INIT(&cq->finished);
	*out = &cq->fid;
	return 0;
}

static int region_open(struct fid *domain, const void *buf, size_t len, uint64_t access,
		       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
		       void *context)
{
	static uint64_t last_key;
	struct region *region;

	faulty_require(!(access & FI_REMOTE_WRITE) || flags & MR_NOCACHE,
		       "a key that allows writes does not come from the cache");
	/* comp's own buffers are also for packets. */
	if (!(access & (FI_SEND | FI_RECV)) && injects(faulty.fail_pin))
		return -FI_ENOMEM;
	region = object_new(FI_CLASS_MR, sizeof(*region));
	region->fid.mem_desc = region;
	region->fid.key = ++last_key;
	region->domain = (struct domain *)domain;
	region->base = region->view = (char *)buf;
	region->len = len;
	region->access = access;
	faulty.pinned += len;
	LIST_INSERT_HEAD(&regions, region, entry);
	*mr = &region->fid;
	return 0;
}

static int device_region_open(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
			      struct fid_mr **mr)
{
	const struct comp_dmabuf *dmabuf = (const void *)attr->mr_iov;
	bool is_dmabuf = flags & COMP_MR_DMABUF;
	const char *base = is_dmabuf ? (char *)((uintptr_t)dmabuf->base_addr + dmabuf->offset)
				     : attr->mr_iov->iov_base;
	size_t len = is_dmabuf ? dmabuf->len : attr->mr_iov->iov_len;
	char *view;
	int ret;

	faulty_require(((struct domain *)domain)->hmem,
		       "only a domain with FI_HMEM takes a device's");
	faulty_require(attr->iface == FI_HMEM_CUDA && attr->iov_count == 1, "the region is CUDA's");
	if (faulty.lacks_cuda)
		return -FI_ENOSYS;
	view = faulty.device_memory(is_dmabuf ? faulty.dmabuf + dmabuf->offset : base, len);
	if (!view || injects(faulty.fail_device_pin))
		return -FI_EFAULT;
	ret = region_open(domain, base, len, attr->access, 0, 0, 0, mr, NULL);
	if (ret)
		return ret;
	((struct region *)*mr)->view = view;
	faulty.device_pins++;
	return 0;
}

const struct region *region_by_key(const struct domain *domain, uint64_t key)
{
	const struct region *region;

	LIST_FOREACH(region, &regions, entry) {
		if (region->fid.key == key && region->domain == domain)
			break;
	}
	return region;
}

/* A test's own domain has no info, and need not register its buffers. */
static int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		       void *context)
{
	static struct fi_ops_domain ops = {
		.size = sizeof(ops), .cq_open = cq_open, .endpoint = ep_open, .srx_ctx = srx_open
	};
	static struct fi_ops_mr mr = { .size = sizeof(mr),
				       .reg = region_open,
				       .regattr = device_region_open };
	struct domain *domain = object_new(FI_CLASS_DOMAIN, sizeof(*domain));

	domain->fid.ops = &ops;
	domain->fid.mr = &mr;
	domain->fabric = (struct fabric *)fabric;
	domain->pins = as_verbs && info;
	domain->hmem = info && info->caps & FI_HMEM;
	*out = &domain->fid;
	return 0;
}

static int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out,
		   void *context)
{
	struct eq *eq = object_new(FI_CLASS_EQ, sizeof(*eq));

	eq->fid.ops = &eq_ops;
	bell_open(&eq->bell);
	TAILQ_INIT(&eq->events);
	*out = &eq->fid;
	return 0;
}

static int listener_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **out,
			 void *context)
{
	static size_t free_port = FIRST_FREE_PORT;
	struct listener *listener = object_new(FI_CLASS_PEP, sizeof(*listener));

	faulty_require(info->src_addr || info->caps & FI_HMEM, "a listener has an address");
	listener->fid.ops = &ep_ops;
	listener->fid.cm = &cm_ops;
	if (info->src_addr) {
		listener->port = ntohs(((const struct sockaddr_in *)info->src_addr)->sin_port);
		((struct fabric *)fabric)->port = listener->port;
	} else {
		listener->port = free_port++;
	}
	*out = &listener->fid;
	return 0;
}

static int trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	struct bell *bell = bell_of(*fids);
	eventfd_t rings;

	faulty_require(count == 1, "one queue is waited for at a time");
	if (bell->rung)
		eventfd_read(bell->fd, &rings);
	bell->rung = false;
	if ((*fids)->fclass == FI_CLASS_CQ)
		network_progress((struct cq *)*fids, 0);
	if ((*fids)->fclass == FI_CLASS_CQ ? !TAILQ_EMPTY(&((struct cq *)*fids)->finished)
					   : !TAILQ_EMPTY(&((struct eq *)*fids)->events))
		bell_ring(bell);
	return bell->rung ? -FI_EAGAIN : 0;
}

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	static struct fi_ops_fabric ops = { .size = sizeof(ops),
					    .domain = domain_open,
					    .passive_ep = listener_open,
					    .eq_open = eq_open,
					    .trywait = trywait };

	*fabric = object_new(FI_CLASS_FABRIC, sizeof(struct fabric));
	(*fabric)->ops = &ops;
	return 0;
}

static int getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		   const struct fi_info *hints, struct fi_info **out)
{
	struct fi_info *info;

	if (!hints || hints->ep_attr->type != FI_EP_MSG)
		return -FI_ENODATA;
	if (hints->caps & FI_HMEM &&
	    !(as_verbs && faulty.device_memory && hints->domain_attr->mr_mode & FI_MR_HMEM))
		return -FI_ENODATA;
	info = fi_dupinfo(&(struct fi_info){
		.caps = hints->caps,
		.addr_format = FI_SOCKADDR_IN,
		.src_addr = hints->src_addr,
		.src_addrlen = hints->src_addrlen,
		.tx_attr = &(struct fi_tx_attr){ .size = faulty.queue_size,
						 .inject_size = INJECT_SIZE,
						 .iov_limit = VERBS_IOV_LIMIT },
		.rx_attr = &(struct fi_rx_attr){ 0 },
		.ep_attr = &(struct fi_ep_attr){ .type = FI_EP_MSG,
						 .max_msg_size = faulty.max_msg_size },
		.domain_attr = &(struct fi_domain_attr){ .name = "faulty",
							 .mr_mode = hints->domain_attr->mr_mode },
		.fabric_attr = &(struct fi_fabric_attr){ .name = "faulty" },
	});
	faulty_require(info, "memory suffices");
	*out = info;
	return 0;
}

EXPORT struct fi_provider *fi_prov_ini(void)
{
	static struct fi_provider provider = { .version = FI_VERSION(999, 0),
					       .getinfo = getinfo,
					       .fabric = fabric_open };

	/* It replaces libfabric's own provider of that name, whose version is lower. */
	provider.name = getenv("FAULTY_NAME");
	provider.fi_version = fi_version();
	faulty_require(provider.name, "FAULTY_NAME is set");
	as_verbs = !strcmp(provider.name, "verbs");
	return &provider;
}
