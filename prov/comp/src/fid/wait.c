/* SPDX-License-Identifier: BSD-2-Clause */
/* The wait object of a completion queue or a counter. */
#include "fid/wait.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "fid/progress.h"

int comp_wait_open(struct comp_wait *wait, enum fi_wait_obj type, struct comp_bell *bell,
		   struct comp_domain *domain)
{
	*wait = (struct comp_wait){ .type = type, .bell = bell, .domain = domain };
	*bell = (struct comp_bell){ .fd = -1 };
	if (type == FI_WAIT_NONE || type == FI_WAIT_YIELD)
		return 0;
	if (type != FI_WAIT_FD && type != FI_WAIT_UNSPEC)
		return -FI_ENOSYS;
	wait->type = FI_WAIT_FD;
	bell->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	bell->armed = true;
	return bell->fd < 0 ? -errno : 0;
}

void comp_wait_close(struct comp_wait *wait)
{
	if (wait->exported) {
		comp_lock(wait->domain);
		comp_progress_unwatch(wait->domain);
		comp_unlock(wait->domain);
	}
	if (wait->type == FI_WAIT_FD)
		close(wait->bell->fd);
}

static int export(struct comp_wait *wait)
{
	int ret;

	comp_lock(wait->domain);
	ret = wait->exported ? 0 : comp_progress_watch(wait->domain);
	wait->exported = !ret;
	comp_unlock(wait->domain);
	return ret;
}

int comp_wait_control(struct comp_wait *wait, int command, void *arg)
{
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)arg = wait->type;
		return 0;
	}
	if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	if (wait->type != FI_WAIT_FD)
		return -FI_ENODATA;
	*(int *)arg = wait->bell->fd;
	return wait->domain ? export(wait) : 0;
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
	return true;
}

bool comp_wait_try(struct comp_wait *wait)
{
	comp_progress_hand_over(wait->domain);
	return comp_wait_arm(wait);
}

int64_t comp_deadline(int timeout_ms)
{
	return timeout_ms < 0 ? COMP_NEVER : comp_now() + timeout_ms * COMP_MS;
}

bool comp_time_left(int64_t deadline)
{
	return comp_now() < deadline;
}

bool comp_wait_in_domain(struct comp_wait *wait, int64_t deadline)
{
	bool armed, uninterrupted;

	if (!comp_time_left(deadline))
		return false;
	armed = comp_wait_arm(wait);
	wait->sleepers += armed;
	uninterrupted = comp_progress_sleep(wait->domain, wait->bell->fd, armed ? deadline : 0);
	wait->sleepers -= armed;
	return uninterrupted;
}
