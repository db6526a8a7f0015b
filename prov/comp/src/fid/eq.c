/* SPDX-License-Identifier: BSD-2-Clause */
/* The event queue: the application's own events, and those of connections below. */
#include "fid/eq.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "fid/cq.h"
#include "fid/progress.h"
#include "fid/unsupported.h"
#include "log.h"

struct comp_event {
	TAILQ_ENTRY(comp_event) entry;
	uint32_t type;
	int error;
	struct comp_eq_source *source; /* NULL if the application wrote it */
	struct fi_info *info;	       /* ours until the event is read */
	size_t len;
	uint8_t bytes[]; /* the entry to be read, or an error's data */
};

static struct comp_eq *eq_of(struct fid_eq *fid)
{
	return container_of(fid, struct comp_eq, fid);
}

static struct comp_event *append(struct comp_eq *eq, uint32_t type, size_t len)
{
	struct comp_event *event = calloc(1, sizeof(*event) + len);

	if (!event)
		return NULL;
	event->type = type;
	event->len = len;
	TAILQ_INSERT_TAIL(&eq->events, event, entry);
	comp_bell_ring(&eq->bell);
	return event;
}

static void pass_on(struct comp_eq_source *source, struct comp_cm_event *cm_event)
{
	struct fi_eq_cm_entry head = { .fid = source->fid };
	size_t head_len = cm_event->error ? 0 : sizeof(head);
	struct comp_event *event = NULL;

	if (!source->notice(source, cm_event, &head.info))
		event = append(source->eq, cm_event->type, head_len + cm_event->data_len);
	if (!event) {
		COMP_WARN("out of memory: a connection event is lost");
		fi_freeinfo(head.info);
		return;
	}
	event->error = cm_event->error;
	event->source = source;
	event->info = head.info;
	memcpy(event->bytes, &head, head_len);
	memcpy(event->bytes + head_len, cm_event->data, cm_event->data_len);
}

/* Returns whether the sources' descriptors will announce their next events, if asked to check. */
static bool poll_sources(struct comp_eq *eq, bool check)
{
	struct comp_eq_source *source;
	struct comp_cm_event event;
	bool quiet = check;

	TAILQ_FOREACH(source, &eq->sources, entry) {
		if (source->domain)
			comp_lock(source->domain);
		while (comp_cm_poll(source->cm, &event))
			pass_on(source, &event);
		quiet = quiet && comp_cm_may_sleep(source->cm);
		if (source->domain)
			comp_unlock(source->domain);
	}
	return quiet;
}

static bool may_sleep(struct comp_eq *eq)
{
	return poll_sources(eq, true) && TAILQ_EMPTY(&eq->events) && comp_wait_arm(&eq->wait);
}

static ssize_t read_locked(struct comp_eq *eq, uint32_t *type, void *buf, size_t len,
			   uint64_t flags)
{
	struct comp_event *event;

	poll_sources(eq, false);
	event = TAILQ_FIRST(&eq->events);
	if (!event)
		return -FI_EAGAIN;
	if (event->error)
		return -FI_EAVAIL;
	/* Connection data may be cut short, but not the entry itself. */
	if (len < (event->source ? sizeof(struct fi_eq_cm_entry) : event->len))
		return -FI_ETOOSMALL;
	len = MIN(len, event->len);
	*type = event->type;
	memcpy(buf, event->bytes, len);
	if (!(flags & FI_PEEK)) {
		TAILQ_REMOVE(&eq->events, event, entry);
		free(event);
		if (TAILQ_EMPTY(&eq->events))
			comp_wait_arm(&eq->wait);
	}
	return (ssize_t)len;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *type, void *buf, size_t len, int timeout,
			uint64_t flags)
{
	struct comp_eq *eq = eq_of(fid);
	int64_t deadline = comp_deadline(timeout);
	ssize_t ret;

	pthread_mutex_lock(&eq->lock);
	do
		ret = read_locked(eq, type, buf, len, flags);
	while (ret == -FI_EAGAIN && timeout &&
	       comp_wait_for_news(&eq->wait, may_sleep(eq), deadline, &eq->lock));
	pthread_mutex_unlock(&eq->lock);
	return ret;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *buf, size_t len, uint64_t flags)
{
	return eq_sread(fid, type, buf, len, 0, flags);
}

static void describe_error(struct fi_eq_err_entry *out, struct comp_event *event, uint32_t version)
{
	bool sized = FI_VERSION_GE(version, FI_VERSION(1, 5));
	size_t len = event->len;

	out->fid = event->source->fid;
	out->context = out->fid->context;
	out->data = 0;
	out->err = out->prov_errno = event->error;
	if (sized && out->err_data_size) {
		len = MIN(len, out->err_data_size);
		memcpy(out->err_data, event->bytes, len);
	} else {
		out->err_data = len ? event->bytes : NULL;
	}
	out->err_data_size = len;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *buf, uint64_t flags)
{
	struct comp_eq *eq = eq_of(fid);
	struct comp_event *event;
	ssize_t ret = -FI_EAGAIN;

	pthread_mutex_lock(&eq->lock);
	event = TAILQ_FIRST(&eq->events);
	if (event && event->error) {
		describe_error(buf, event, eq->fabric->fid.api_version);
		ret = sizeof(*buf);
		if (!(flags & FI_PEEK)) {
			TAILQ_REMOVE(&eq->events, event, entry);
			free(eq->last_error);
			eq->last_error = event;
		}
	}
	pthread_mutex_unlock(&eq->lock);
	return ret;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *buf, size_t len,
			uint64_t flags)
{
	struct comp_eq *eq = eq_of(fid);
	struct comp_event *event;

	pthread_mutex_lock(&eq->lock);
	event = append(eq, type, len);
	if (event)
		memcpy(event->bytes, buf, len);
	pthread_mutex_unlock(&eq->lock);
	return event ? (ssize_t)len : -FI_ENOMEM;
}

static const char *eq_strerror(struct fid_eq *fid, int prov_errno, const void *err_data, char *buf,
			       size_t len)
{
	return comp_error_text(prov_errno, buf, len);
}

int comp_eq_trywait(struct comp_eq *eq)
{
	bool idle;

	if (eq->wait.type != FI_WAIT_FD)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->lock);
	idle = may_sleep(eq);
	pthread_mutex_unlock(&eq->lock);
	return idle ? 0 : -FI_EAGAIN;
}

int comp_eq_attach(struct comp_eq *eq, struct comp_eq_source *source)
{
	int ret = 0;

	if (source->eq)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->lock);
	if (source->cm && eq->wait.type == FI_WAIT_FD)
		ret = comp_epoll_add(eq->wait.epoll_fd, source->cm->wait_fd);
	if (!ret) {
		if (source->cm)
			TAILQ_INSERT_TAIL(&eq->sources, source, entry);
		source->eq = eq;
		eq->users++;
	}
	pthread_mutex_unlock(&eq->lock);
	return ret;
}

static void drop_events(struct comp_eq *eq, const struct comp_eq_source *source)
{
	for (struct comp_event *event = TAILQ_FIRST(&eq->events), *next; event; event = next) {
		next = TAILQ_NEXT(event, entry);
		if (event->source != source)
			continue;
		TAILQ_REMOVE(&eq->events, event, entry);
		fi_freeinfo(event->info);
		free(event);
	}
}

void comp_eq_detach(struct comp_eq_source *source)
{
	struct comp_eq *eq = source->eq;

	if (!eq)
		return;
	pthread_mutex_lock(&eq->lock);
	if (source->cm) {
		if (eq->wait.type == FI_WAIT_FD)
			epoll_ctl(eq->wait.epoll_fd, EPOLL_CTL_DEL, source->cm->wait_fd, NULL);
		TAILQ_REMOVE(&eq->sources, source, entry);
	}
	drop_events(eq, source);
	pthread_mutex_unlock(&eq->lock);
	source->eq = NULL;
	eq->users--;
}

static int eq_control(struct fid *fid, int command, void *arg)
{
	return comp_wait_control(&container_of(fid, struct comp_eq, fid.fid)->wait, command, arg);
}

static int eq_close(struct fid *fid)
{
	struct comp_eq *eq = container_of(fid, struct comp_eq, fid.fid);

	if (eq->users)
		return -FI_EBUSY;
	drop_events(eq, NULL);
	free(eq->last_error);
	comp_wait_close(&eq->wait);
	pthread_mutex_destroy(&eq->lock);
	eq->fabric->users--;
	free(eq);
	return 0;
}

static struct fi_ops eq_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = eq_close,
	.bind = COMP_NOSYS,
	.control = eq_control,
	.ops_open = COMP_NOSYS,
};

static struct fi_ops_eq eq_ops = {
	.size = sizeof(struct fi_ops_eq),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

int comp_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out,
		 void *context)
{
	struct comp_eq *eq = calloc(1, sizeof(*eq));
	int ret;

	if (!eq)
		return -FI_ENOMEM;
	ret = comp_wait_open(&eq->wait, attr->wait_obj, &eq->bell, NULL);
	if (ret) {
		free(eq);
		return ret;
	}
	eq->fid = (struct fid_eq){ { FI_CLASS_EQ, context, &eq_fid_ops }, &eq_ops };
	eq->fabric = container_of(fabric, struct comp_fabric, fid);
	pthread_mutex_init(&eq->lock, NULL);
	TAILQ_INIT(&eq->events);
	TAILQ_INIT(&eq->sources);
	eq->fabric->users++;
	*out = &eq->fid;
	return 0;
}
