/* SPDX-License-Identifier: BSD-2-Clause */
/* The completion queue. */
#include "fid/cq.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hot.h"
#include "fid/btl_ofi.h"
#include "fid/progress.h"
#include "fid/unsupported.h"

/* Reads of an idle queue for each that takes the lock. */
#define IDLE_READS 64

/* Each format is a prefix of the next. */
static const size_t entry_sizes[] = {
	[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
	[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
	[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
};

static struct comp_cq *cq_of(struct fid_cq *fid)
{
	return container_of(fid, struct comp_cq, fid);
}

ssize_t comp_cq_take(struct comp_cq *cq, void *entries, size_t count, fi_addr_t *sources)
{
	struct comp_completion *done;
	char *buf = entries;
	size_t n = 0;

	while ((done = comp_queue_front(&cq->queue)) && !done->error && n < count) {
		if (cq->entry_size == sizeof(done->entry))
			memcpy(buf + n * sizeof(done->entry), &done->entry, sizeof(done->entry));
		else
			memcpy(buf + n * cq->entry_size, &done->entry, cq->entry_size);
		if (sources)
			sources[n] = done->source;
		comp_queue_pop(&cq->queue);
		n++;
	}
	if (n || (done && !done->error))
		return (ssize_t)n;
	if (done)
		return -FI_EAVAIL;
	return cq->queue.overrun ? -FI_EOVERRUN : -FI_EAGAIN;
}

static ssize_t read_locked(struct comp_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	comp_progress(cq->domain);
	return cq->btl.reads ? comp_btl_take(cq, buf, count, sources)
			     : comp_cq_take(cq, buf, count, sources);
}

/*
 * Open MPI reads this queue while it waits on its own shared memory, where the lock alone adds a
 * tenth to the latency. One read in IDLE_READS still takes it, for the thread may be standing by.
 */
static bool is_still_idle(struct comp_cq *cq)
{
	struct comp_driver *driver = &cq->domain->driver;
	unsigned int reads;

	if (atomic_load_explicit(&driver->idle_cq, memory_order_relaxed) != cq)
		return false;
	reads = atomic_load_explicit(&driver->idle_reads, memory_order_relaxed) + 1;
	atomic_store_explicit(&driver->idle_reads, reads, memory_order_relaxed);
	return reads % IDLE_READS;
}

static COMP_HOT ssize_t cq_readfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	struct comp_cq *cq = cq_of(fid);
	ssize_t ret;

	if (is_still_idle(cq))
		return -FI_EAGAIN;
	comp_lock(cq->domain);
	ret = read_locked(cq, buf, count, sources);
	if (ret == -FI_EAGAIN && comp_progress_is_lonely(cq->domain))
		atomic_store_explicit(&cq->domain->driver.idle_cq, cq, memory_order_relaxed);
	comp_unlock(cq->domain);
	return ret;
}

static COMP_HOT ssize_t cq_read(struct fid_cq *fid, void *buf, size_t count)
{
	return cq_readfrom(fid, buf, count, NULL);
}

/* The application's struct ends where its API version says, whatever our headers have. */
static void describe_error(struct fi_cq_err_entry *out, const struct comp_completion *done,
			   uint32_t version)
{
	memcpy(out, &done->entry, sizeof(done->entry));
	out->olen = done->overflow;
	out->err = out->prov_errno = done->error;
	if (FI_VERSION_LT(version, FI_VERSION(1, 5)) || !out->err_data_size)
		out->err_data = NULL;
	if (FI_VERSION_GE(version, FI_VERSION(1, 5)))
		out->err_data_size = 0;
	if (FI_VERSION_GE(version, FI_VERSION(1, 20)))
		memcpy((char *)out + offsetof(struct fi_cq_err_entry, err_data_size) +
			       sizeof(size_t),
		       &done->source, sizeof(done->source));
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *buf, uint64_t flags)
{
	struct comp_cq *cq = cq_of(fid);
	struct comp_completion *done;
	ssize_t ret = -FI_EAGAIN;

	comp_lock(cq->domain);
	done = comp_queue_front(&cq->queue);
	if (done && done->error) {
		describe_error(buf, done, cq->domain->fabric->fid.api_version);
		comp_queue_pop(&cq->queue);
		ret = 1;
	}
	comp_unlock(cq->domain);
	return ret;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			    const void *cond, int timeout)
{
	struct comp_cq *cq = cq_of(fid);
	int64_t deadline = comp_deadline(timeout);
	ssize_t ret;

	comp_lock(cq->domain);
	while ((ret = read_locked(cq, buf, count, sources)) == -FI_EAGAIN) {
		if (cq->signalled) {
			cq->signalled = false;
			break;
		}
		if (!comp_wait_in_domain(&cq->wait, deadline))
			break;
	}
	comp_unlock(cq->domain);
	return ret;
}

static ssize_t cq_sread(struct fid_cq *fid, void *buf, size_t count, const void *cond, int timeout)
{
	return cq_sreadfrom(fid, buf, count, NULL, cond, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
	struct comp_cq *cq = cq_of(fid);

	comp_lock(cq->domain);
	cq->signalled = true;
	comp_bell_ring(&cq->queue.bell);
	comp_unlock(cq->domain);
	return 0;
}

int comp_cq_trywait(struct comp_cq *cq)
{
	bool idle;

	if (cq->wait.type != FI_WAIT_FD)
		return -FI_EINVAL;
	comp_lock(cq->domain);
	comp_progress(cq->domain);
	idle = !comp_queue_front(&cq->queue) && comp_wait_try(&cq->wait);
	comp_unlock(cq->domain);
	return idle ? 0 : -FI_EAGAIN;
}

const char *comp_error_text(int prov_errno, char *buf, size_t len)
{
	if (!buf || !len)
		return fi_strerror(prov_errno);
	snprintf(buf, len, "%s", fi_strerror(prov_errno));
	return buf;
}

static const char *cq_strerror(struct fid_cq *fid, int prov_errno, const void *err_data, char *buf,
			       size_t len)
{
	return comp_error_text(prov_errno, buf, len);
}

static int cq_control(struct fid *fid, int command, void *arg)
{
	return comp_wait_control(&container_of(fid, struct comp_cq, fid.fid)->wait, command, arg);
}

static int cq_close(struct fid *fid)
{
	struct comp_cq *cq = container_of(fid, struct comp_cq, fid.fid);

	if (cq->users)
		return -FI_EBUSY;
	comp_wait_close(&cq->wait);
	comp_queue_destroy(&cq->queue);
	cq->domain->users--;
	free(cq);
	return 0;
}

static struct fi_ops cq_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = cq_close,
	.bind = COMP_NOSYS,
	.control = cq_control,
	.ops_open = COMP_NOSYS,
};

static struct fi_ops_cq cq_ops = {
	.size = sizeof(struct fi_ops_cq),
	.read = cq_read,
	.readfrom = cq_readfrom,
	.readerr = cq_readerr,
	.sread = cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

int comp_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out,
		 void *context)
{
	struct comp_cq *cq;
	int ret;

	if ((size_t)attr->format >= sizeof(entry_sizes) / sizeof(entry_sizes[0]))
		return -FI_ENOSYS;
	if (attr->flags & ~FI_AFFINITY)
		return -FI_EBADFLAGS;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &cq_fid_ops }, &cq_ops };
	cq->domain = comp_domain_of(domain);
	cq->entry_size = entry_sizes[attr->format];
	ret = comp_queue_init(&cq->queue);
	if (!ret)
		ret = comp_wait_open(&cq->wait, attr->wait_obj, &cq->queue.bell, cq->domain);
	if (ret) {
		comp_queue_destroy(&cq->queue);
		free(cq);
		return ret;
	}
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;
	cq->domain->users++;
	*out = &cq->fid;
	return 0;
}
