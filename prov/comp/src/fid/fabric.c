/* SPDX-License-Identifier: BSD-2-Clause */
/* The fabric. It only names what lies below: each domain and listener opens its own. */
#include "fid/fabric.h"

#include <stdlib.h>

#include "fid/cntr.h"
#include "fid/cq.h"
#include "fid/eq.h"
#include "fid/names.h"
#include "fid/pep.h"
#include "fid/unsupported.h"

static int fabric_close(struct fid *fid)
{
	struct comp_fabric *fabric = container_of(fid, struct comp_fabric, fid.fid);

	if (fabric->users)
		return -FI_EBUSY;
	free(fabric);
	return 0;
}

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int ret = 0;

	for (int i = 0; i < count && !ret; i++) {
		if (fids[i]->fclass == FI_CLASS_CQ)
			ret = comp_cq_trywait(container_of(fids[i], struct comp_cq, fid.fid));
		else if (fids[i]->fclass == FI_CLASS_CNTR)
			ret = comp_cntr_trywait(container_of(fids[i], struct comp_cntr, fid.fid));
		else if (fids[i]->fclass == FI_CLASS_EQ)
			ret = comp_eq_trywait(container_of(fids[i], struct comp_eq, fid.fid));
		else
			ret = -FI_EINVAL;
	}
	return ret;
}

static int fabric_domain2(struct fid_fabric *fabric, struct fi_info *info,
			  struct fid_domain **domain, uint64_t flags, void *context)
{
	return flags ? -FI_EBADFLAGS : comp_domain_open(fabric, info, domain, context);
}

static struct fi_ops fabric_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = fabric_close,
	.bind = COMP_NOSYS,
	.control = COMP_NOSYS,
	.ops_open = COMP_NOSYS,
};

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(struct fi_ops_fabric),
	.domain = comp_domain_open,
	.passive_ep = comp_pep_open,
	.eq_open = comp_eq_open,
	.wait_open = COMP_NOSYS,
	.trywait = fabric_trywait,
	.domain2 = fabric_domain2,
};

int comp_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	struct comp_fabric *fabric;
	struct comp_route route;

	if (!comp_parse_name(attr->prov_name, &route) || !route.core[0])
		return -FI_EINVAL;
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fabric_fid_ops };
	fabric->fid.ops = &fabric_ops;
	fabric->route = route;
	*out = &fabric->fid;
	return 0;
}
