/* SPDX-License-Identifier: BSD-2-Clause */
/* The passive endpoint, and the connection requests that it hands to the application. */
#include "fid/pep.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>

#include "fid/choice.h"
#include "fid/info.h"
#include "fid/unsupported.h"
#include "peer/wireup.h"

struct comp_pep {
	struct fid_pep fid;
	struct comp_fabric *fabric;
	struct fi_info *info;
	struct comp_settings settings; /* to report with each request */
	struct comp_lower lower;
	struct comp_listener listener;
	struct comp_eq_source source;
	bool complained;
};

/* It may outlive its listener, so it belongs to the application until accepted or rejected. */
struct comp_connreq {
	struct fid fid;
	struct fi_info *lower;
	struct comp_invitation invitation;
};

static struct comp_pep *pep_of(struct fid *fid)
{
	return container_of(fid, struct comp_pep, fid.fid);
}

static int connreq_close(struct fid *fid)
{
	struct comp_connreq *request = container_of(fid, struct comp_connreq, fid);

	fi_freeinfo(request->lower);
	free(request);
	return 0;
}

static struct fi_ops connreq_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = connreq_close,
	.bind = COMP_NOSYS,
	.control = COMP_NOSYS,
	.ops_open = COMP_NOSYS,
};

int comp_handle_lower(struct fid *handle, struct fi_info *entry,
		      const struct comp_invitation **invitation)
{
	const struct comp_connreq *request = container_of(handle, struct comp_connreq, fid);

	if (handle->fclass == FI_CLASS_PEP) {
		entry->handle = &pep_of(handle)->listener.pep->fid;
		return 0;
	}
	if (handle->fclass != FI_CLASS_CONNREQ)
		return -FI_EINVAL;
	entry->handle = request->lower->handle;
	*invitation = &request->invitation;
	return 0;
}

void comp_handle_taken(struct fid *handle)
{
	if (handle->fclass == FI_CLASS_CONNREQ)
		connreq_close(handle);
}

/* Returns false if the request is to be rejected. */
static bool offer(struct comp_pep *pep, const struct comp_cm_event *event)
{
	struct comp_invitation invitation = { .prefix = event->prefix };
	const char *fault =
		comp_hello_parse(event->data, event->len, COMP_HELLO_SHORT, &invitation.hello);
	struct comp_connreq *request;
	struct fi_info *info;

	if (fault) {
		comp_hello_complain(fault, &pep->complained);
		return false;
	}
	request = malloc(sizeof(*request));
	info = comp_make_entry(pep->fabric->fid.api_version, FI_EP_MSG, event->request, pep->info,
			       pep->info->fabric_attr->prov_name, &pep->settings);
	if (!request || !info) {
		fi_freeinfo(info);
		free(request);
		return false;
	}
	*request = (struct comp_connreq){ { FI_CLASS_CONNREQ, NULL, &connreq_fid_ops },
					  event->request,
					  invitation };
	info->handle = &request->fid;
	comp_eq_post(&pep->source, &(struct comp_eq_news){ .type = FI_CONNREQ,
							   .info = info,
							   .data = event->data + COMP_HELLO_SHORT,
							   .len = event->len - COMP_HELLO_SHORT });
	return true;
}

static void take_requests(struct comp_eq_source *source)
{
	struct comp_pep *pep = container_of(source, struct comp_pep, source);
	struct comp_cm_event event;

	while (comp_cm_poll(source->cm, &event)) {
		if (!event.request)
			continue;
		/* A client may ask again once it is connected, and FI_CONNECTED must come first. */
		comp_eq_catch_up(source->eq);
		if (offer(pep, &event))
			continue;
		fi_reject(pep->listener.pep, event.request->handle, NULL, 0);
		fi_freeinfo(event.request);
	}
}

static int pep_reject(struct fid_pep *fid, fid_t handle, const void *data, size_t len)
{
	int ret;

	if (!handle || handle->fclass != FI_CLASS_CONNREQ)
		return -FI_EINVAL;
	ret = fi_reject(pep_of(&fid->fid)->listener.pep,
			container_of(handle, struct comp_connreq, fid)->lower->handle, data, len);
	if (!ret)
		connreq_close(handle);
	return ret;
}

static int pep_listen(struct fid_pep *fid)
{
	struct comp_pep *pep = pep_of(&fid->fid);

	return pep->source.eq ? fi_listen(pep->listener.pep) : -FI_ENOEQ;
}

static int pep_getname(fid_t fid, void *name, size_t *len)
{
	return fi_getname(&pep_of(fid)->listener.pep->fid, name, len);
}

static int pep_setname(fid_t fid, void *name, size_t len)
{
	return fi_setname(&pep_of(fid)->listener.pep->fid, name, len);
}

static int pep_getopt(fid_t fid, int level, int option, void *value, size_t *len)
{
	if (level != FI_OPT_ENDPOINT || option != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	if (*len < sizeof(size_t))
		return -FI_ETOOSMALL;
	*len = sizeof(size_t);
	return comp_wireup_data_size(&pep_of(fid)->listener.pep->fid, value);
}

static int pep_setopt(fid_t fid, int level, int option, const void *value, size_t len)
{
	return -FI_ENOPROTOOPT;
}

static int pep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (other->fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	return comp_eq_attach(container_of(other, struct comp_eq, fid.fid), &pep_of(fid)->source);
}

static int pep_control(struct fid *fid, int command, void *arg)
{
	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	return fi_control(&pep_of(fid)->listener.pep->fid, command, arg);
}

static int pep_close(struct fid *fid)
{
	struct comp_pep *pep = pep_of(fid);

	comp_eq_detach(&pep->source);
	comp_listener_close(&pep->listener);
	comp_lower_close(&pep->lower);
	fi_freeinfo(pep->info);
	pep->fabric->users--;
	free(pep);
	return 0;
}

static struct fi_ops pep_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = pep_close,
	.bind = pep_bind,
	.control = pep_control,
	.ops_open = COMP_NOSYS,
};

static struct fi_ops_ep pep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = COMP_NOSYS,
	.getopt = pep_getopt,
	.setopt = pep_setopt,
	.tx_ctx = COMP_NOSYS,
	.rx_ctx = COMP_NOSYS,
	.rx_size_left = COMP_NOSYS,
	.tx_size_left = COMP_NOSYS,
};

static struct fi_ops_cm pep_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = pep_setname,
	.getname = pep_getname,
	.getpeer = COMP_NOSYS,
	.connect = COMP_NOSYS,
	.listen = pep_listen,
	.accept = COMP_NOSYS,
	.reject = pep_reject,
	.shutdown = COMP_NOSYS,
	.join = COMP_NOSYS,
};

static int open_listener(struct comp_pep *pep, const struct fi_info *info)
{
	struct fi_info entry;
	int ret = comp_lower_open(&pep->lower, pep->fabric->route.core, info);

	if (ret)
		return ret;
	entry = comp_lower_entry(&pep->lower, info);
	ret = comp_listener_open(&pep->listener, &pep->lower, &entry);
	if (ret)
		comp_lower_close(&pep->lower);
	return ret;
}

int comp_pep_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **out,
		  void *context)
{
	struct comp_settings settings;
	struct comp_pep *pep;
	int ret = -FI_ENOMEM;

	if (info->ep_attr->type != FI_EP_MSG || comp_check_hints(fabric->api_version, info) ||
	    comp_settings_read(&settings) || comp_choice_apply(info->ep_attr->protocol, &settings))
		return -FI_EINVAL;
	pep = calloc(1, sizeof(*pep));
	if (!pep)
		return -FI_ENOMEM;
	pep->fid =
		(struct fid_pep){ { FI_CLASS_PEP, context, &pep_fid_ops }, &pep_ops, &pep_cm_ops };
	pep->fabric = container_of(fabric, struct comp_fabric, fid);
	pep->source = (struct comp_eq_source){ .fid = &pep->fid.fid,
					       .cm = &pep->listener.cm,
					       .poll = take_requests };
	pep->settings = settings;
	pep->info = fi_dupinfo(info);
	if (pep->info)
		ret = open_listener(pep, info);
	if (ret) {
		fi_freeinfo(pep->info);
		free(pep);
		return ret;
	}
	pep->fabric->users++;
	*out = &pep->fid;
	return 0;
}
