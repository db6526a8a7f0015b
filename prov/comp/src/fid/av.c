/* SPDX-License-Identifier: BSD-2-Clause */
/* The address vector. Its entries reach the provider below only when they are first used. */
#include "fid/av.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "fid/ep.h"
#include "fid/progress.h"
#include "fid/unsupported.h"

static struct comp_av *av_of(struct fid_av *fid)
{
	return container_of(fid, struct comp_av, fid);
}

static const struct sockaddr *own_address(const struct comp_av *av)
{
	static const struct sockaddr ipv4 = { .sa_family = AF_INET };
	const struct fi_info *lower = av->domain->core.lower.info;

	return lower->src_addr ? lower->src_addr : &ipv4;
}

static int insert_one(struct comp_av *av, const void *addr, size_t size, fi_addr_t *index)
{
	struct comp_name name;

	*index = FI_ADDR_NOTAVAIL;
	if (!addr || comp_sockaddr_size(addr) != size || !comp_name_init(&name, addr))
		return -FI_EADDRNOTAVAIL;
	return comp_addresses_insert(&av->addresses, &name, index);
}

static int av_insert(struct fid_av *fid, const void *addr, size_t count, fi_addr_t *indices,
		     uint64_t flags, void *context)
{
	struct comp_av *av = av_of(fid);
	size_t size = comp_sockaddr_size(own_address(av));
	int *errors = flags & FI_SYNC_ERR ? context : NULL, inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	comp_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t index;
		int ret = insert_one(av, addr ? (const char *)addr + i * size : NULL, size, &index);

		if (indices)
			indices[i] = index;
		if (errors)
			errors[i] = -ret;
		inserted += !ret;
	}
	comp_unlock(av->domain);
	return inserted;
}

static int av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index,
			uint64_t flags, void *context)
{
	struct addrinfo hints = { .ai_family = own_address(av_of(fid))->sa_family }, *found;
	int ret;

	if (getaddrinfo(node, service, &hints, &found))
		return av_insert(fid, NULL, 1, index, flags, context);
	ret = av_insert(fid, found->ai_addr, 1, index, flags, context);
	freeaddrinfo(found);
	return ret;
}

static int av_remove(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
	struct comp_av *av = av_of(fid);
	struct comp_ep *ep;
	int ret = 0;

	if (flags)
		return -FI_EBADFLAGS;
	comp_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		TAILQ_FOREACH(ep, &av->domain->endpoints, entry) {
			if (ep->av == av)
				comp_peers_forget(&ep->base.proto.peers, indices[i]);
		}
		if (comp_addresses_remove(&av->addresses, indices[i]))
			ret = -FI_EINVAL;
	}
	comp_unlock(av->domain);
	return ret;
}

static int av_lookup(struct fid_av *fid, fi_addr_t index, void *addr, size_t *len)
{
	struct comp_av *av = av_of(fid);
	struct comp_name name;
	int ret;

	comp_lock(av->domain);
	ret = comp_addresses_get(&av->addresses, index, &name);
	comp_unlock(av->domain);
	if (ret)
		return ret;
	if (*len)
		memcpy(addr, name.bytes, MIN(*len, name.len));
	*len = name.len;
	return 0;
}

static const char *av_straddr(struct fid_av *fid, const void *addr, char *buf, size_t *len)
{
	char text[COMP_NAME_TEXT_MAX];
	struct comp_name name;

	comp_name_init(&name, addr);
	*len = snprintf(buf, *len, "%s", comp_name_print(&name, text, sizeof(text))) + 1;
	return buf;
}

static int av_close(struct fid *fid)
{
	struct comp_av *av = container_of(fid, struct comp_av, fid.fid);

	if (av->users)
		return -FI_EBUSY;
	comp_addresses_destroy(&av->addresses);
	av->domain->users--;
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = av_close,
	.bind = COMP_NOSYS,
	.control = COMP_NOSYS,
	.ops_open = COMP_NOSYS,
};

static struct fi_ops_av av_ops = {
	.size = sizeof(struct fi_ops_av),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = COMP_NOSYS,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = COMP_NOSYS,
};

int comp_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out,
		 void *context)
{
	struct comp_av *av;

	if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC)
		return -FI_ENOSYS;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (comp_addresses_init(&av->addresses)) {
		free(av);
		return -FI_ENOMEM;
	}
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid = (struct fid_av){ { FI_CLASS_AV, context, &av_fid_ops }, &av_ops };
	av->domain = comp_domain_of(domain);
	av->domain->users++;
	*out = &av->fid;
	return 0;
}
