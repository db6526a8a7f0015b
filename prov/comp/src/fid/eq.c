/* SPDX-License-Identifier: BSD-2-Clause */
/* The event queue: the application's own events, and those of listeners and connections. */
#include "fid/eq.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "fid/cq.h"
#include "fid/progress.h"
#include "fid/unsupported.h"

/* A domain that has connected endpoints on the queue. */
struct comp_eq_domain {
	LIST_ENTRY(comp_eq_domain) entry;
	struct comp_domain *domain;
	size_t sources;
	bool watched;
};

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

void comp_eq_post(struct comp_eq_source *source, const struct comp_eq_news *news)
{
	struct fi_eq_cm_entry head = { .fid = source->fid, .info = news->info };
	size_t head_len = news->error ? 0 : sizeof(head);
	struct comp_event *event;

	pthread_mutex_lock(&source->eq->lock);
	event = append(source->eq, news->type, head_len + news->len);
	if (event) {
		event->error = news->error;
		event->source = source;
		event->info = news->info;
		memcpy(event->bytes, &head, head_len);
		if (news->len)
			memcpy(event->bytes + head_len, news->data, news->len);
	} else {
		COMP_WARN("out of memory: a connection event is lost");
		fi_freeinfo(news->info);
	}
	pthread_mutex_unlock(&source->eq->lock);
}

/* Returns whether each has a thread that watches it, which takes over at once if asked to. */
static bool poll_domains(struct comp_eq *eq, bool hand_over)
{
	struct comp_eq_domain *link;
	bool watched = true;

	LIST_FOREACH(link, &eq->domains, entry) {
		comp_lock(link->domain);
		comp_progress(link->domain);
		if (hand_over)
			comp_progress_hand_over(link->domain);
		watched = watched && link->watched;
		comp_unlock(link->domain);
	}
	return watched;
}

void comp_eq_catch_up(struct comp_eq *eq)
{
	poll_domains(eq, false);
}

/* Returns whether the listeners' descriptors will announce their next events, if asked to check. */
static bool poll_sources(struct comp_eq *eq, bool check)
{
	struct comp_eq_source *listener;
	bool quiet = check;

	pthread_mutex_lock(&eq->sources_lock);
	TAILQ_FOREACH(listener, &eq->listeners, entry) {
		listener->poll(listener);
		quiet = quiet && comp_cm_may_sleep(listener->cm);
	}
	quiet = poll_domains(eq, check) && quiet;
	pthread_mutex_unlock(&eq->sources_lock);
	return quiet;
}

/* A domain whose thread cannot start is not watched, and nobody then sleeps on the queue. */
static void set_watched(struct comp_eq_domain *link, bool watched)
{
	comp_lock(link->domain);
	if (watched && !link->watched) {
		link->watched = !comp_progress_watch(link->domain);
	} else if (!watched && link->watched) {
		comp_progress_unwatch(link->domain);
		link->watched = false;
	}
	comp_unlock(link->domain);
}

static void count_watcher(struct comp_eq *eq, int change)
{
	struct comp_eq_domain *link;

	pthread_mutex_lock(&eq->sources_lock);
	eq->watchers += change;
	LIST_FOREACH(link, &eq->domains, entry)
		set_watched(link, eq->watchers);
	pthread_mutex_unlock(&eq->sources_lock);
}

/* Counts the caller as a sleeper, if it may sleep and will_sleep says that it will. */
static bool may_sleep(struct comp_eq *eq, bool will_sleep)
{
	bool quiet = poll_sources(eq, true);

	pthread_mutex_lock(&eq->lock);
	quiet = quiet && TAILQ_EMPTY(&eq->events) && comp_wait_arm(&eq->wait);
	eq->wait.sleepers += quiet && will_sleep;
	pthread_mutex_unlock(&eq->lock);
	return quiet;
}

/* Returns false once the deadline has passed or a signal handler has run. */
static bool wait_for_news(struct comp_eq *eq, int64_t deadline)
{
	struct pollfd news = { .fd = eq->epoll_fd, .events = POLLIN };
	int64_t left = deadline - comp_now();
	int ret;

	if (left <= 0)
		return false;
	if (!may_sleep(eq, true))
		return !sched_yield();
	ret = poll(&news, 1, deadline == COMP_NEVER ? -1 : (int)((left - 1) / COMP_MS + 1));
	pthread_mutex_lock(&eq->lock);
	eq->wait.sleepers--;
	pthread_mutex_unlock(&eq->lock);
	return ret >= 0;
}

static ssize_t read_locked(struct comp_eq *eq, uint32_t *type, void *buf, size_t len,
			   uint64_t flags)
{
	struct comp_event *event = TAILQ_FIRST(&eq->events);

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

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *buf, size_t len, uint64_t flags)
{
	struct comp_eq *eq = eq_of(fid);
	ssize_t ret;

	poll_sources(eq, false);
	pthread_mutex_lock(&eq->lock);
	ret = read_locked(eq, type, buf, len, flags);
	pthread_mutex_unlock(&eq->lock);
	return ret;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *type, void *buf, size_t len, int timeout,
			uint64_t flags)
{
	struct comp_eq *eq = eq_of(fid);
	int64_t deadline = comp_deadline(timeout);
	ssize_t ret = eq_read(fid, type, buf, len, flags);
	int sleeps = eq->wait.type == FI_WAIT_FD;

	if (ret != -FI_EAGAIN || !timeout)
		return ret;
	count_watcher(eq, sleeps);
	while (ret == -FI_EAGAIN && wait_for_news(eq, deadline))
		ret = eq_read(fid, type, buf, len, flags);
	count_watcher(eq, -sleeps);
	return ret;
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
	if (eq->wait.type != FI_WAIT_FD)
		return -FI_EINVAL;
	return may_sleep(eq, false) ? 0 : -FI_EAGAIN;
}

static int add_fd(const struct comp_eq *eq, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return eq->epoll_fd >= 0 && epoll_ctl(eq->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static struct comp_eq_domain *link_to(const struct comp_eq *eq, const struct comp_domain *domain)
{
	struct comp_eq_domain *link = LIST_FIRST(&eq->domains);

	while (link && link->domain != domain)
		link = LIST_NEXT(link, entry);
	return link;
}

static int add_domain(struct comp_eq *eq, struct comp_domain *domain)
{
	struct comp_eq_domain *link = link_to(eq, domain);

	if (!link) {
		link = calloc(1, sizeof(*link));
		if (!link)
			return -FI_ENOMEM;
		link->domain = domain;
		LIST_INSERT_HEAD(&eq->domains, link, entry);
		set_watched(link, eq->watchers);
	}
	link->sources++;
	return 0;
}

static void remove_domain(struct comp_eq_domain *link)
{
	if (--link->sources)
		return;
	set_watched(link, false);
	LIST_REMOVE(link, entry);
	free(link);
}

int comp_eq_attach(struct comp_eq *eq, struct comp_eq_source *source)
{
	int ret = 0;

	if (source->eq)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->sources_lock);
	if (source->cm)
		ret = add_fd(eq, source->cm->wait_fd);
	else if (source->domain)
		ret = add_domain(eq, source->domain);
	if (!ret) {
		if (source->cm)
			TAILQ_INSERT_TAIL(&eq->listeners, source, entry);
		source->eq = eq;
		eq->users++;
	}
	pthread_mutex_unlock(&eq->sources_lock);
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
	pthread_mutex_lock(&eq->sources_lock);
	if (source->cm) {
		if (eq->epoll_fd >= 0)
			epoll_ctl(eq->epoll_fd, EPOLL_CTL_DEL, source->cm->wait_fd, NULL);
		TAILQ_REMOVE(&eq->listeners, source, entry);
	} else if (source->domain) {
		remove_domain(link_to(eq, source->domain));
	}
	pthread_mutex_unlock(&eq->sources_lock);
	pthread_mutex_lock(&eq->lock);
	drop_events(eq, source);
	pthread_mutex_unlock(&eq->lock);
	source->eq = NULL;
	eq->users--;
}

static int eq_control(struct fid *fid, int command, void *arg)
{
	struct comp_eq *eq = container_of(fid, struct comp_eq, fid.fid);
	int ret = comp_wait_control(&eq->wait, command, arg);

	if (ret || command != FI_GETWAIT)
		return ret;
	*(int *)arg = eq->epoll_fd;
	if (!atomic_exchange(&eq->exported, true))
		count_watcher(eq, 1);
	return 0;
}

static int eq_close(struct fid *fid)
{
	struct comp_eq *eq = container_of(fid, struct comp_eq, fid.fid);

	if (eq->users)
		return -FI_EBUSY;
	drop_events(eq, NULL);
	free(eq->last_error);
	comp_wait_close(&eq->wait);
	if (eq->epoll_fd >= 0)
		close(eq->epoll_fd);
	pthread_mutex_destroy(&eq->lock);
	pthread_mutex_destroy(&eq->sources_lock);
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
	pthread_mutex_init(&eq->sources_lock, NULL);
	TAILQ_INIT(&eq->listeners);
	eq->fabric->users++;
	eq->epoll_fd = -1;
	if (eq->wait.type == FI_WAIT_FD) {
		eq->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
		ret = eq->epoll_fd < 0 ? -errno : add_fd(eq, eq->bell.fd);
	}
	if (ret)
		eq_close(&eq->fid.fid);
	else
		*out = &eq->fid;
	return ret;
}
