/* SPDX-License-Identifier: BSD-2-Clause */
/* The completion counter. */
#include "fid/cntr.h"

#include <stdlib.h>

#include "fid/progress.h"
#include "fid/unsupported.h"

static struct comp_cntr *cntr_of(struct fid_cntr *fid)
{
	return container_of(fid, struct comp_cntr, fid);
}

static uint64_t read_field(struct comp_cntr *cntr, const uint64_t *field, uint64_t *seen)
{
	uint64_t value;

	comp_lock(cntr->domain);
	comp_progress(cntr->domain);
	value = *seen = *field;
	comp_unlock(cntr->domain);
	return value;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	struct comp_cntr *cntr = cntr_of(fid);

	return read_field(cntr, &cntr->counter.value, &cntr->seen_value);
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	struct comp_cntr *cntr = cntr_of(fid);

	return read_field(cntr, &cntr->counter.errors, &cntr->seen_errors);
}

static int change(struct comp_cntr *cntr, uint64_t *field, bool add, uint64_t value)
{
	comp_lock(cntr->domain);
	*field = add ? *field + value : value;
	comp_bell_ring(&cntr->counter.bell);
	comp_unlock(cntr->domain);
	return 0;
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	return change(cntr_of(fid), &cntr_of(fid)->counter.value, true, value);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	return change(cntr_of(fid), &cntr_of(fid)->counter.value, false, value);
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
	return change(cntr_of(fid), &cntr_of(fid)->counter.errors, true, value);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	return change(cntr_of(fid), &cntr_of(fid)->counter.errors, false, value);
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct comp_cntr *cntr = cntr_of(fid);
	int64_t deadline = comp_deadline(timeout);
	uint64_t errors;
	int ret;

	comp_lock(cntr->domain);
	errors = cntr->counter.errors;
	for (;;) {
		comp_progress(cntr->domain);
		if (cntr->counter.value >= threshold)
			ret = 0;
		else if (cntr->counter.errors != errors)
			ret = -FI_EAVAIL;
		else if (comp_wait_in_domain(&cntr->wait, deadline) || comp_time_left(deadline))
			continue;
		else
			ret = -FI_ETIMEDOUT;
		break;
	}
	cntr->seen_value = cntr->counter.value;
	comp_unlock(cntr->domain);
	return ret;
}

/* Refuses once for each change that the application has not read, since it may be the last. */
int comp_cntr_trywait(struct comp_cntr *cntr)
{
	bool idle;

	if (cntr->wait.type != FI_WAIT_FD)
		return -FI_EINVAL;
	comp_lock(cntr->domain);
	comp_progress(cntr->domain);
	idle = cntr->seen_value == cntr->counter.value &&
	       cntr->seen_errors == cntr->counter.errors && comp_wait_try(&cntr->wait);
	cntr->seen_value = cntr->counter.value;
	cntr->seen_errors = cntr->counter.errors;
	comp_unlock(cntr->domain);
	return idle ? 0 : -FI_EAGAIN;
}

static int cntr_control(struct fid *fid, int command, void *arg)
{
	return comp_wait_control(&container_of(fid, struct comp_cntr, fid.fid)->wait, command, arg);
}

static int cntr_close(struct fid *fid)
{
	struct comp_cntr *cntr = container_of(fid, struct comp_cntr, fid.fid);

	if (cntr->users)
		return -FI_EBUSY;
	comp_wait_close(&cntr->wait);
	cntr->domain->users--;
	free(cntr);
	return 0;
}

static struct fi_ops cntr_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = cntr_close,
	.bind = COMP_NOSYS,
	.control = cntr_control,
	.ops_open = COMP_NOSYS,
};

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(struct fi_ops_cntr),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

int comp_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		   void *context)
{
	struct comp_cntr *cntr;
	int ret;

	if (attr->events != FI_CNTR_EVENTS_COMP)
		return -FI_ENOSYS;
	if (attr->flags)
		return -FI_EBADFLAGS;
	cntr = calloc(1, sizeof(*cntr));
	if (!cntr)
		return -FI_ENOMEM;
	cntr->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &cntr_fid_ops }, &cntr_ops };
	cntr->domain = comp_domain_of(domain);
	ret = comp_wait_open(&cntr->wait, attr->wait_obj, &cntr->counter.bell, cntr->domain);
	if (ret) {
		free(cntr);
		return ret;
	}
	cntr->domain->users++;
	*out = &cntr->fid;
	return 0;
}
