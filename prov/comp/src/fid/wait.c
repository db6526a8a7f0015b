/* SPDX-License-Identifier: BSD-2-Clause */
/* The wait object of a completion queue, counter or event queue: an epoll fd around its bell. */
#include "fid/wait.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "engine/clock.h"
#include "fid/progress.h"

#define NEVER INT64_MAX

int comp_epoll_add(int epoll_fd, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static void count_in_domain(struct comp_domain *domain, int change)
{
	if (!domain)
		return;
	comp_lock(domain);
	domain->sleepers += change;
	comp_unlock(domain);
}

int comp_wait_open(struct comp_wait *wait, enum fi_wait_obj type, struct comp_bell *bell,
		   struct comp_domain *domain)
{
	int ret;

	*wait = (struct comp_wait){ .type = type, .epoll_fd = -1, .bell = bell, .domain = domain };
	*bell = (struct comp_bell){ .fd = -1 };
	if (type == FI_WAIT_NONE || type == FI_WAIT_YIELD)
		return 0;
	if (type != FI_WAIT_FD && type != FI_WAIT_UNSPEC)
		return -FI_ENOSYS;

	wait->type = FI_WAIT_FD;
	count_in_domain(domain, 1);
	wait->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	bell->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	bell->armed = true;
	ret = wait->epoll_fd < 0 || bell->fd < 0 ? -errno
						 : comp_epoll_add(wait->epoll_fd, bell->fd);
	if (!ret && domain)
		ret = comp_epoll_add(wait->epoll_fd, domain->epoll_fd);
	if (ret)
		comp_wait_close(wait);
	return ret;
}

void comp_wait_close(struct comp_wait *wait)
{
	if (wait->type != FI_WAIT_FD)
		return;
	count_in_domain(wait->domain, -1);
	if (wait->bell->fd >= 0)
		close(wait->bell->fd);
	if (wait->epoll_fd >= 0)
		close(wait->epoll_fd);
}

int comp_wait_control(const struct comp_wait *wait, int command, void *arg)
{
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)arg = wait->type;
		return 0;
	}
	if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	if (wait->type != FI_WAIT_FD)
		return -FI_ENODATA;
	*(int *)arg = wait->epoll_fd;
	return 0;
}

bool comp_wait_arm(struct comp_wait *wait)
{
	eventfd_t rings;

	if (wait->type != FI_WAIT_FD)
		return false;
	if (!wait->bell->armed) {
		/* Silencing the bell now would leave the others asleep. */
		if (wait->sleepers)
			return false;
		eventfd_read(wait->bell->fd, &rings);
		wait->bell->armed = true;
	}
	return !wait->domain || comp_progress_may_sleep(wait->domain);
}

int64_t comp_deadline(int timeout_ms)
{
	return timeout_ms < 0 ? NEVER : comp_now() + timeout_ms * COMP_MS;
}

bool comp_time_left(int64_t deadline)
{
	return comp_now() < deadline;
}

bool comp_wait_for_news(struct comp_wait *wait, bool may_sleep, int64_t deadline,
			pthread_mutex_t *lock)
{
	struct pollfd news = { .fd = wait->epoll_fd, .events = POLLIN };
	int64_t left = deadline - comp_now();
	int ret;

	if (left <= 0)
		return false;
	wait->sleepers += may_sleep;
	if (lock)
		pthread_mutex_unlock(lock);
	if (may_sleep)
		ret = poll(&news, 1, deadline == NEVER ? -1 : (int)((left - 1) / COMP_MS + 1));
	else
		ret = sched_yield();
	if (lock)
		pthread_mutex_lock(lock);
	wait->sleepers -= may_sleep;
	return ret >= 0;
}

bool comp_wait_in_domain(struct comp_wait *wait, int64_t deadline)
{
	struct comp_domain *domain = wait->domain;

	return comp_time_left(deadline) &&
	       comp_wait_for_news(wait, comp_wait_arm(wait), deadline,
				  domain->locking ? &domain->lock : NULL);
}
