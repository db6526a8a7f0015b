/* SPDX-License-Identifier: BSD-2-Clause */
/* The event queues and passive endpoints of the provider below. */
#include "transport/ofi/cm.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

int comp_cm_open(struct comp_cm *cm, struct fid_fabric *fabric)
{
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_FD };
	struct fid_eq *eq;
	int ret = fi_eq_open(fabric, &attr, &eq, NULL);

	if (ret)
		return ret;
	*cm = (struct comp_cm){ .fabric = fabric, .eq = eq };
	return fi_control(&eq->fid, FI_GETWAIT, &cm->wait_fd);
}

void comp_cm_close(struct comp_cm *cm)
{
	if (cm->eq)
		fi_close(&cm->eq->fid);
}

static bool read_failure(struct comp_cm *cm, struct comp_cm_event *event)
{
	struct fi_eq_err_entry failure = { .err_data = event->data,
					   .err_data_size = sizeof(event->data) };

	if (fi_eq_readerr(cm->eq, &failure, 0) <= 0)
		return false;
	event->type = FI_SHUTDOWN;
	event->error = failure.err ? abs(failure.err) : FI_EIO;
	event->fid = failure.fid;
	event->len = failure.err_data ? MIN(failure.err_data_size, sizeof(event->data)) : 0;
	if (event->len)
		memmove(event->data, failure.err_data, event->len);
	return true;
}

bool comp_cm_poll(struct comp_cm *cm, struct comp_cm_event *event)
{
	union {
		struct fi_eq_cm_entry entry;
		char room[sizeof(struct fi_eq_cm_entry) + COMP_CM_DATA_MAX];
	} buf;
	const char *data = buf.room + sizeof(buf.entry);
	ssize_t len = fi_eq_read(cm->eq, &event->type, &buf, sizeof(buf), 0);

	event->error = 0;
	event->request = NULL;
	event->prefix = 0;
	event->len = 0;
	if (len == -FI_EAVAIL)
		return read_failure(cm, event);
	if (len < (ssize_t)sizeof(buf.entry))
		return false;
	event->fid = buf.entry.fid;
	if (event->type == FI_CONNREQ)
		event->request = buf.entry.info;
	if ((size_t)len >= sizeof(buf.entry) + COMP_CM_PREFIX) {
		event->len = len - sizeof(buf.entry) - COMP_CM_PREFIX;
		memcpy(&event->prefix, data, COMP_CM_PREFIX);
		memcpy(event->data, data + COMP_CM_PREFIX, event->len);
	}
	return true;
}

bool comp_cm_may_sleep(struct comp_cm *cm)
{
	struct fid *eq = &cm->eq->fid;

	return fi_trywait(cm->fabric, &eq, 1) != -FI_EAGAIN;
}

int comp_cm_data_size(struct fid *fid, size_t *size)
{
	size_t len = sizeof(*size);
	int ret = fi_getopt(fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, size, &len);

	if (!ret)
		*size = MIN(*size, COMP_CM_DATA_MAX) - COMP_CM_PREFIX;
	return ret;
}

int comp_listener_open(struct comp_listener *listener, const struct comp_lower *lower,
		       struct fi_info *entry)
{
	struct fid_pep *pep;
	int ret = fi_passive_ep(lower->fabric, entry, &pep, NULL);

	if (ret)
		return ret;
	*listener = (struct comp_listener){ .pep = pep };
	ret = comp_cm_open(&listener->cm, lower->fabric);
	if (!ret)
		ret = fi_pep_bind(pep, &listener->cm.eq->fid, 0);
	if (ret)
		comp_listener_close(listener);
	return ret;
}

void comp_listener_close(struct comp_listener *listener)
{
	fi_close(&listener->pep->fid);
	comp_cm_close(&listener->cm);
}
